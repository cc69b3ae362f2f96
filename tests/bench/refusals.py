"""`make refusals`: how fast gerouter rejects requests over each limit, with capped memory. Exits 1 on a wrong
status."""

import contextlib
import itertools
import pathlib
import resource
import select
import socket
import sys
import tempfile
import time

from support import KEY, PUBLISHER, allocate_port
from support.settings import EVENT
from support.suite import Suite

CAP_MB, TIMEOUT_S, MAX_CONNECTIONS, MAX_BODY = 200, 5, 1000, 8 << 20
HEAD = (f"POST /inbox/{EVENT}/{PUBLISHER}?key={KEY} HTTP/1.1\r\n"
        "Host: webr\r\nContent-Type: application/json\r\n").encode()
FILLER = b"x" * 0x10000


def make_head(size, padding=0):
    return HEAD + b"X-Padding: %s\r\nContent-Length: %d\r\n\r\n" % (FILLER[:padding], size)


def repeat_chunk(start, chunk, interval_s=0):
    yield start
    while True:
        time.sleep(interval_s)
        yield chunk


LARGE_PARTIAL_REQUEST = make_head(MAX_BODY) + b" " * (MAX_BODY - 1)
SMALL_PARTIAL_REQUEST = make_head(16 << 10, padding=31 << 10) + b" " * ((16 << 10) - 1)
COMPLETE_REQUEST = make_head(1) + b"1"
# Description, expected status, partial requests held open on other connections, and the chunks to send.
CASES = [
    ("A body that announces 1 TiB", 413, [], [make_head(1 << 40)]),
    ("An endless chunked body", 413, [],
     repeat_chunk(HEAD + b"Transfer-Encoding: chunked\r\n\r\n", b"10000\r\n%s\r\n" % FILLER)),
    ("An endless header", 431, [], repeat_chunk(HEAD + b"X-Long: ", FILLER)),
    ("Endless headers", 431, [], repeat_chunk(HEAD, b"X-Many: 1\r\n" * 1000)),
    ("8 MiB of `[`", 400, [], [make_head(MAX_BODY) + b"[" * MAX_BODY]),
    ("A body of 8 MiB beside 100 unfinished ones", 503, [LARGE_PARTIAL_REQUEST] * 100, [LARGE_PARTIAL_REQUEST + b"1"]),
    ("A connection beside 1,000 that announce 8 MiB", 503, [make_head(MAX_BODY)] * MAX_CONNECTIONS, [COMPLETE_REQUEST]),
    ("A connection beside 1,000 that hold all they may", 503,
     [LARGE_PARTIAL_REQUEST] * 4 + [SMALL_PARTIAL_REQUEST] * (MAX_CONNECTIONS - 4), [COMPLETE_REQUEST]),
    (f"A byte every 0.1 s, with a `request_timeout` of {TIMEOUT_S} s", 408, [],
     repeat_chunk(make_head(1000), b" ", 0.1)),
]


def send_chunks(suite, chunks):
    """Sends `chunks` until a response arrives, and returns the connection."""
    connection = socket.create_connection(tuple(suite.settings["ingest"]["listen"].split(":")), timeout=60)
    with contextlib.suppress(ConnectionError):
        for chunk in itertools.takewhile(lambda _: not has_response(connection), chunks):
            connection.sendall(chunk)
    return connection


def has_response(connection):
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def measure_rejection(partial_requests, chunks):
    """Returns the response status, the latency in milliseconds, and the peak memory in MB."""
    unreachable_uri = f"amqp://127.0.0.1:{allocate_port()}"
    with tempfile.TemporaryDirectory() as directory, Suite(pathlib.Path(directory), unreachable_uri) as suite:
        suite.start(only=["gerouter"], ingest={"request_timeout": "1m" if partial_requests else f"{TIMEOUT_S}s"})
        resource.prlimit(suite.gerouter.pid, resource.RLIMIT_DATA, (CAP_MB << 20,) * 2)
        with contextlib.ExitStack() as stack:
            for request in partial_requests:
                stack.enter_context(send_chunks(suite, [request]))
            start = time.monotonic()
            status = int(stack.enter_context(send_chunks(suite, chunks)).recv(12).split()[1])
            return status, (time.monotonic() - start) * 1000, suite.gerouter.get_peak_mb()


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print("| Request | Answer | After, ms | Peak MB |\n|---|---:|---:|---:|")
    has_failed = False
    for description, expected_status, partial_requests, chunks in CASES:
        status, milliseconds, peak_mb = measure_rejection(partial_requests, chunks)
        print(f"| {description} | {status} | {milliseconds:,.0f} | {peak_mb:.0f} |", flush=True)
        has_failed |= status != expected_status
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
