"""A small HTTP client that uses no proxy, follows no redirect and raises for no status."""

import base64
import http.client
import json
import ssl
from dataclasses import dataclass
from urllib.parse import urlsplit

from .waiting import TIMEOUT_S


class Headers(dict):
    """A case-insensitive mapping. The values of a repeated name are joined with commas."""

    def __init__(self, pairs):
        for name, value in pairs:
            self[name.lower()] = f"{self[name]}, {value}" if name in self else value

    def __getitem__(self, name):
        return super().__getitem__(name.lower())

    def __contains__(self, name):
        return super().__contains__(name.lower())

    def get(self, name, default=None):
        return super().get(name.lower(), default)


class Content:
    """Decodes the `body` attribute, which is bytes, as text or JSON."""

    @property
    def text(self):
        return self.body.decode()

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Response(Content):
    status: int
    headers: Headers
    body: bytes


def encode_body(body):
    """Returns bytes unchanged, a string as UTF-8, and any other value as JSON."""
    if isinstance(body, bytes):
        return body
    return (body if isinstance(body, str) else json.dumps(body)).encode()


def make_basic_auth(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def create_connection(url, ca=None, timeout=TIMEOUT_S):
    parts = urlsplit(url)
    if parts.scheme == "https":
        return http.client.HTTPSConnection(parts.netloc, timeout=timeout, context=ssl.create_default_context(cafile=ca))
    return http.client.HTTPConnection(parts.netloc, timeout=timeout)


def send_on_connection(connection, method, target, body=None, headers=None):
    """Sends a request on a persistent connection. Content-Type defaults to JSON; a header set to None is omitted."""
    defaults = {} if body is None or "content-type" in Headers((headers or {}).items()) else {
        "Content-Type": "application/json"}
    headers = {name: value for name, value in {**defaults, **(headers or {})}.items() if value is not None}
    if not connection.sock:
        connection.connect()  # so that a reset at this stage is raised
    try:
        connection.request(method, target, None if body is None else encode_body(body), headers)
    except (BrokenPipeError, ConnectionResetError):
        pass  # an error response can arrive before the whole body is sent
    response = connection.getresponse()
    return Response(response.status, Headers(response.getheaders()), response.read())


def send_request(method, url, body=None, headers=None, ca=None, timeout=TIMEOUT_S):
    connection = create_connection(url, ca, timeout)
    try:
        return send_on_connection(connection, method, "/" + "".join(url.split("/", 3)[3:]), body, headers)
    finally:
        connection.close()


def returns_200(url, ca=None):
    try:
        return send_request("GET", url, ca=ca).status == 200
    except (OSError, http.client.HTTPException):
        return False
