"""The subscribers' endpoint. It is fast enough for millions of requests, and records each in the checker."""

import asyncio
import contextlib
import re
import sys
import threading
import time

from support import allocate_port, wait_until
from support.server import reset_on_close
from support.syn_drop import SynDropper

from . import workload
from .checker import Response

HEAD = re.compile(rb"POST /(\w+) .*?\r\nwebhook-id: (\S+)\r\n.*?\r\nContent-Length: (\d+)\r\n(?:.+?\r\n)??\r\n", re.S)
EVENT = re.compile(rb'\{"p":"([^"]+)","n":(\d+)')


def _make_response(status):
    return b"HTTP/1.1 %d -\r\nContent-Length: 0\r\n\r\n" % status


class Connection(asyncio.Protocol):
    """Each kind of response is a method that returns the Response value to record in the checker."""

    def __init__(self, sink):
        self._sink, self._input = sink, b""

    def connection_made(self, transport):
        self._transport = transport
        self._sink.connections.add(self)

    def connection_lost(self, _):
        self._sink.connections.discard(self)

    def data_received(self, data):
        self._input += data
        head = HEAD.match(self._input)
        if head and len(self._input) - head.end() == int(head[3]):
            body, self._input = self._input[head.end():], b""
            self._sink.handle_request(self, sys.intern(head[1].decode()), head[2].decode(), body)

    def accept(self, reply=_make_response(200)):
        self._transport.write(reply)
        return Response.ACCEPTED

    def reject(self):
        self._transport.write(_make_response(400))
        return Response.REJECTED

    def request_retry(self):
        self._transport.write(_make_response(503))
        return Response.RETRYABLE

    def request_delay(self):
        self._transport.write(b"HTTP/1.1 503 -\r\nRetry-After: 1\r\nContent-Length: 0\r\n\r\n")
        return Response.RETRYABLE

    def reset(self):
        reset_on_close(self._transport.get_extra_info("socket"))
        self._transport.abort()
        return Response.NONE

    def stall(self):
        return Response.NONE

    def send_endless_body(self):
        self._write_endlessly(b"HTTP/1.1 200 -\r\n\r\n", b"x" * 16384)
        return Response.ACCEPTED_ENDLESS_BODY

    def send_endless_head(self):
        self._write_endlessly(b"", b"HTTP/1.1 100 -\r\n\r\n" * 800)
        return Response.NONE

    def _write_endlessly(self, prefix, chunk):
        if not self._transport.is_closing():
            if self._transport.get_write_buffer_size() == 0:
                self._transport.write(prefix + chunk)
            asyncio.get_running_loop().call_later(0.001, self._write_endlessly, b"", chunk)


class Sink:
    """`lock` guards the checker."""

    def __init__(self, checker, lock):
        self._checker, self._lock, self._port = checker, lock, allocate_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.connections = set()
        self._injected_responses = {}
        self._forced_response = None
        self._loop = asyncio.new_event_loop()

    def inject_responses(self, method, count):
        """Responds to each subscriber's next `count` requests with `method`, a method of Connection."""
        self._injected_responses = {subscriber.name: [method] * count for subscriber in workload.SUBSCRIBERS}

    @contextlib.contextmanager
    def force_response(self, method):
        """Responds to every request with `method`, a method of Connection, until the block ends."""
        self._forced_response = method
        try:
            yield
        finally:
            self._forced_response = None

    @contextlib.contextmanager
    def drop_syns(self):
        """An open connection is reset at its next request, so that no response is lost in transit."""
        async def close_listener():
            self._server.close()
        self._run(close_listener())
        with SynDropper(self._port), self.force_response(Connection.reset):
            yield
        self._listen()

    def _listen(self):
        self._server = self._run(self._loop.create_server(lambda: Connection(self), "127.0.0.1", self._port))

    def handle_request(self, connection, name, webhook_id, body):
        match = EVENT.search(body)
        publisher, number = sys.intern(match[1].decode()), int(match[2])
        injected = self._injected_responses.get(name)
        if forced_response := self._forced_response:
            response = forced_response(connection)
        elif workload.is_rejected(name, number):
            response = connection.reject()
        else:
            response = injected.pop()(connection) if injected else connection.accept()
        with self._lock:
            self._checker.record_request(name, publisher, number, webhook_id, response, time.monotonic())
            if workload.make_data(publisher, number) not in body:
                self._checker.add_violation("changed", name, (publisher, number), f"has the body {body}")

    def wait_for_disconnect(self):
        """After the worker exits, waits until all its requests are read, including on unaccepted connections."""
        async def is_disconnected():
            for _ in range(5):
                await asyncio.sleep(0)
            return not self.connections
        wait_until(lambda: self._run(is_disconnected()), "the worker's connections to end")

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def __enter__(self):
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._listen()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._server.close()
        self._loop.close()
