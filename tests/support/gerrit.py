"""A fake Gerrit SSH server. A test file imports the fixtures that it uses: `gerrit`, `new_gerrit`."""

import asyncio
import contextlib
import itertools
import json
import threading
import time

import asyncssh
import pytest

from .ports import allocate_port
from .process import ROOT
from .waiting import TIMEOUT_S, wait_until

USER, VERSION = "bot", "3.9.0-rc1"
STREAMING_MESSAGE = "streaming events from"  # gerouter logs this for each stream that it opens
# For the daemons' environment, in the few tests that trigger leaks in libssh2.
LIBSSH2_LEAK_SUPPRESSIONS = {
    "LSAN_OPTIONS": f"suppressions={ROOT}/tests/support/gerrit_leaks.supp:fast_unwind_on_malloc=0"}


def make_event(number, created=None, **members):
    """Returns a comment-added event for change `number`. `created` defaults to the current time."""
    return {"author": {"name": "A Reviewer", "email": "reviewer@example.org"}, "comment": "Looks <good> to me",
            "change": {"project": "tools", "branch": "main", "number": number}, "project": "tools",
            "changeKey": {"id": f"I{number:040x}"}, "type": "comment-added",
            "eventCreatedOn": created or int(time.time()), **members}


def encode_event(item):
    """Encodes `item` as Gerrit does, without the newline. Bytes are returned unchanged."""
    if isinstance(item, bytes):
        return item
    text = json.dumps(item, separators=(",", ":"), ensure_ascii=False)
    return text.replace("<", "\\u003c").replace(">", "\\u003e").encode()


def get_change_numbers(bodies):
    return [body["change"]["number"] for body in bodies]


def generate_key(algorithm="ssh-ed25519"):
    return asyncssh.generate_private_key(algorithm)


def format_public_key(key):
    """Returns the key type and the key, as in known_hosts and authorized_keys."""
    return " ".join(key.export_public_key().decode().split()[:2])


class _Connection(asyncssh.SSHServer):
    def __init__(self, gerrit):
        self.gerrit = gerrit

    def connection_made(self, conn):
        self.connection = conn
        self.gerrit.connections.add(conn)

    def connection_lost(self, exc):
        self.gerrit.connections.discard(self.connection)

    def public_key_auth_supported(self):
        return True

    def validate_public_key(self, username, key):
        return username == USER and format_public_key(key) in self.gerrit.authorized


class Gerrit:
    """`options` go to asyncssh. `host_keys` apply from the next `start`, and the other attributes immediately."""

    def __init__(self, directory, name="review", **options):
        directory.mkdir(parents=True, exist_ok=True)
        self.name, self.port, self.options = name, allocate_port(), options
        self.key_file, self.known_hosts = directory / "id_ed25519", directory / "known_hosts"
        key = generate_key()
        key.write_private_key(self.key_file)
        self.authorized, self.host_keys = {format_public_key(key)}, [generate_key()]
        self.version, self.may_stream = VERSION, True
        self.log = None  # an EventsLog
        self.connections, self.streams, self.stream_count = set(), set(), 0
        self._loop, self._listener = asyncio.new_event_loop(), None

    def make_settings(self, **keys):
        """Returns this server's entry for the `gerrits` setting. A value of None removes a key."""
        entry = {"name": self.name, "uri": f"ssh://{USER}@127.0.0.1:{self.port}", "weburl": "https://review.test/",
                 "ssh_keys": [str(self.key_file)], "known_hosts": str(self.known_hosts),
                 "events_log": self.log and self.log.make_settings(), **keys}
        return {key: value for key, value in entry.items() if value is not None}

    def wait_for_stream(self, count=1):
        """Waits until `count` streams have been opened in total, and one is open."""
        wait_until(lambda: self.stream_count >= count and self.streams, f"stream {count} of {self.name}")

    def emit_events(self, *events):
        """Stores `events` in the events-log, and writes them to the open streams."""
        if self.log:
            self.log.store_events(*events)
        self.send_chunks(b"".join(encode_event(event) + b"\n" for event in events))

    def send_chunks(self, *chunks):
        """Writes each chunk to the open streams, in separate packets."""
        async def write_chunks():
            for chunk, stream in itertools.product(chunks, list(self.streams)):
                with contextlib.suppress(OSError, asyncssh.Error):
                    for start in range(0, len(chunk), 1 << 18):
                        stream.stdout.write(chunk[start:start + (1 << 18)])
                        await stream.stdout.drain()
        self._run(write_chunks())

    def end_streams(self):
        """Ends the open streams with exit status 0."""
        async def exit_streams():
            while self.streams:
                self.streams.pop().exit(0)
        self._run(exit_streams())

    def start(self):
        """Like Gerrit, it accepts RSA with SHA-1, the only RSA signature that libssh2 1.10 makes."""
        async def start_listener():
            return await asyncssh.listen("127.0.0.1", self.port, server_factory=lambda: _Connection(self),
                                         server_host_keys=self.host_keys, process_factory=self._serve, encoding=None,
                                         reuse_address=True, signature_algs="+ssh-rsa", **self.options)
        self._listener = self._run(start_listener())
        return self

    def stop(self):
        """Flushes and closes the connections, and refuses new ones until `start`."""
        async def close_connections():
            self._listener.close()
            self.streams.clear()
            for connection in list(self.connections):
                connection.close()
                await connection.wait_closed()
        self._run(close_connections())

    async def _serve(self, process):
        if process.command == "gerrit version" and self.version:
            process.stdout.write(f"gerrit version {self.version}\n".encode())
            process.exit(0)
        elif process.command == "gerrit stream-events" and self.may_stream:
            self.streams.add(process)
            self.stream_count += 1
            await process.wait_closed()
            self.streams.discard(process)
        else:
            process.stderr.write(b"stream events not permitted\n" if "stream" in process.command else b"fatal\n")
            process.exit(1)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(10 * TIMEOUT_S)

    def __enter__(self):
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self.start()

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


@pytest.fixture
def new_gerrit(tmp_path, servers):
    return lambda name="review", **options: servers.enter_context(Gerrit(tmp_path / name, name, **options))


@pytest.fixture
def gerrit(tmp_path, servers):
    return servers.enter_context(Gerrit(tmp_path / "review"))
