"""A webhook receiver that records requests and sends scripted responses."""

import collections
import threading
import time
from dataclasses import dataclass, field

from .server import Server, reset_on_close
from .waiting import TIMEOUT_S, wait_until
from .web import Content, Headers, encode_body

HANG = "hang"  # no response until `release_requests`, which sends 200
RESET = "reset"  # read the request, then reset the connection


@dataclass
class Reply:
    status: int = 200
    body: object = b""
    headers: dict = field(default_factory=dict)
    delay: float = 0

    def to_bytes(self):
        body = encode_body(self.body)
        headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        return f"HTTP/1.1 {self.status} -\r\nContent-Length: {len(body)}\r\n{headers}\r\n".encode() + body


@dataclass
class Request(Content):
    method: str
    path: str  # with the query
    headers: Headers
    body: bytes
    time: float  # time.monotonic()
    status: int = None  # of the response, once it is chosen


def read_request(stream):
    """Returns the next Request, or None at the end of the connection."""
    lines = []
    while line := stream.readline().rstrip(b"\r\n"):
        lines.append(line.decode(errors="surrogateescape"))
    if not lines:
        return None
    method, path, _ = lines[0].split(" ")
    headers = Headers((name, value.strip()) for name, _, value in (line.partition(":") for line in lines[1:]))
    size = int(headers.get("content-length", 0))
    body = stream.read(size)
    return Request(method, path, headers, body, time.monotonic()) if len(body) == size else None


class Endpoint(Server):
    """A response is a status, a Reply, HANG, RESET, or a function from the Request to one of those.
    It may also be an iterator of bytes, which are sent unchanged before the connection closes."""

    def __init__(self, tls=None):
        super().__init__()
        self.origin = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/hook"
        self.received = []
        self._tls = tls
        self._responses, self._default_response = collections.deque(), 200
        self._lock, self._released = threading.Lock(), threading.Event()

    def set_responses(self, *responses):
        """Appends `responses` to the scripted responses, each of which is used for one request."""
        self._responses.extend(responses)

    def set_default_response(self, response):
        """Sets the response for when no scripted response is left. The initial default is 200."""
        self._default_response = response

    def release_requests(self):
        """Sends 200 to the requests that are currently blocked by HANG."""
        with self._lock:
            self._released.set()
            self._released = threading.Event()

    def wait_for_requests(self, count, timeout_s=TIMEOUT_S):
        """Waits for `count` requests, and returns all received requests, so that a test detects extra ones."""
        return self._wait_for_count(lambda: list(self.received), count, timeout_s)

    def wait_for_accepted(self, count, timeout_s=TIMEOUT_S):
        """Like `wait_for_requests`, but counts and returns only requests that got a 2xx response."""
        return self._wait_for_count(
            lambda: [request for request in self.received if 200 <= (request.status or 0) < 300], count, timeout_s)

    def wait_for_bodies(self, count, timeout_s=TIMEOUT_S):
        """Like `wait_for_requests`, but returns each body parsed as JSON."""
        return [request.json for request in self.wait_for_requests(count, timeout_s)]

    def _wait_for_count(self, select, count, timeout_s):
        try:
            wait_until(lambda: len(select()) >= count, timeout_s=timeout_s)
        except TimeoutError:
            last_bodies = [request.body[:200] for request in self.received[-3:]]
            raise TimeoutError(
                f"received {len(select())} of {count} requests in {timeout_s} s; last bodies: {last_bodies}") from None
        return select()

    def wrap_connection(self, connection):
        if not self._tls:
            return connection
        return self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)

    def serve(self, connection):
        with connection.makefile("rb") as stream:
            while request := read_request(stream):
                response = self._choose_response(request)
                if response == RESET:
                    return reset_on_close(connection)
                if not isinstance(response, Reply):
                    for chunk in response:
                        connection.sendall(chunk)
                    return
                request.status = response.status
                if response.delay:
                    time.sleep(response.delay)
                connection.sendall(response.to_bytes())

    def _choose_response(self, request):
        with self._lock:
            self.received.append(request)
            response, released = self._responses.popleft() if self._responses \
                else self._default_response, self._released
        if callable(response):
            response = response(request)
        if response == HANG:
            released.wait()
            return Reply()
        return Reply(response) if isinstance(response, int) else response

    def __exit__(self, *_):
        self.stop()
        self.release_requests()
