"""The listeners' limits and TLS, and the worker's HTTP client with TLS, proxies and misbehaving endpoints."""

import contextlib
import itertools
import select
import shutil
import socket
import ssl
import threading

import pytest

from support import KEY, PUBLISHER, RESET, Reply, make_subscriber, send_request, wait_until
from support.certificates import Certificates
from support.endpoint import Endpoint, read_request
from support.server import Server

EVENT, SHORT_RETRY = "Build.Finished", {"delays": ["10ms"]}
HEAD = f"POST /inbox/{EVENT}/{PUBLISHER}?key={KEY} HTTP/1.1\r\nHost: webr\r\nContent-Type: text/plain\r\n"


def connect_to_ingest(suite):
    return socket.create_connection(tuple(suite.settings["ingest"]["listen"].split(":")), timeout=10)


def send_raw_request(suite, text):
    """Returns all bytes received until the listener closes the connection."""
    with connect_to_ingest(suite) as connection:
        connection.sendall(text.encode())
        return connection.makefile("rb").read().decode()


def test_a_request_past_a_limit_gets_the_cause(suite):
    suite.start(only=["gerouter"], ingest={"max_body": "1KiB", "request_timeout": "300ms"})
    for status, cause, request_tail in [
            (400, "differ", "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"),
            (400, "both", "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
            (408, "time limit", "Content-Length: 2\r\n\r\na"),
            (413, "1024 bytes", "Content-Length: 2000\r\nExpect: 100-continue\r\n\r\n"),
            (413, "1024 bytes", "Transfer-Encoding: chunked\r\n\r\n" + f"300\r\n{'x' * 0x300}\r\n" * 2),
            (431, "32 KiB", f"Connection: close\r\nX-Long: {'x' * 33000}\r\n\r\n")]:
        response = send_raw_request(suite, HEAD + request_tail)
        assert response.startswith(f"HTTP/1.1 {status}") and cause in response, response
    assert send_raw_request(suite, HEAD) == send_raw_request(suite, "POST /in") == ""
    suite.publish_events(EVENT, {"n": 1})


def test_connections_and_held_bodies_have_a_limit(suite):
    suite.start(only=["gerouter"], ingest={"max_connections": 8})
    size = 8 << 20
    held = [connect_to_ingest(suite) for _ in range(5)]
    for connection in held:
        connection.sendall(f"{HEAD}Content-Length: {size}\r\n\r\n".encode() + b"x" * (size - 1))
    [refused], _, _ = select.select(held, [], [], 10)
    assert b"too many large requests" in refused.makefile("rb").read()
    suite.publish_events(EVENT, {"small": True})

    held += [connect_to_ingest(suite) for _ in range(4)]
    assert "max_connections" in send_raw_request(suite, HEAD + "\r\n")
    for connection in held:
        connection.close()
    wait_until(lambda: suite.post_ingest(f"/inbox/{EVENT}/{PUBLISHER}", {"n": 1}).status == 200)


def test_both_listeners_serve_tls_and_take_a_new_certificate_on_reload(suite, certificates, tmp_path):
    tls = {"cert": shutil.copy(certificates.cert, suite.directory),
           "key": shutil.copy(certificates.key, suite.directory)}
    suite.ca = certificates.ca
    suite.start(only=["gerouter", "webr-dispatch"], ingest={"tls": tls}, admin={"tls": tls})
    suite.publish_events(EVENT, {"text": "x" * 300000})

    renewed = Certificates(tmp_path)
    shutil.copy(renewed.cert, tls["cert"])
    shutil.copy(renewed.key, tls["key"])
    suite.reload()
    for listener in "ingest", "admin":
        assert send_request("GET", suite.get_url(listener, "/livez"), ca=renewed.ca).status == 200
        with pytest.raises(ssl.SSLCertVerificationError):
            send_request("GET", suite.get_url(listener, "/livez"), ca=certificates.ca)


def test_endpoints_are_verified_and_can_ask_for_a_certificate(suite, new_endpoint, certificates):
    plain = new_endpoint(certificates.make_server_context())
    strict = new_endpoint(certificates.make_server_context(require_client=True))
    private = {"ca": certificates.ca}
    settings = {"mutual": (strict, {**private, "cert": certificates.client_cert, "key": certificates.client_key}),
                "anonymous": (strict, private), "private": (plain, private), "unverified": (plain, {"verify": False}),
                "default": (plain, {})}
    suite.start(*({**make_subscriber(name, url=f"{endpoint.origin}/{name}"), **({"tls": tls} if tls else {})}
                  for name, (endpoint, tls) in settings.items()))
    suite.publish_events(EVENT, {"n": 1})

    suite.worker.wait_for_log("default.*certificate is not trusted")
    suite.worker.wait_for_log("anonymous.*connection")
    assert [request.path for request in strict.wait_for_requests(1)] == ["/mutual"]
    assert sorted(request.path for request in plain.wait_for_requests(2)) == ["/private", "/unverified"]


class Tunnel(Server):
    """A CONNECT proxy that forwards to one endpoint, whatever the requested host."""

    def __init__(self, endpoint):
        super().__init__()
        self.endpoint, self.connect_requests = endpoint, []

    def serve(self, connection):
        self.connect_requests.append(read_request(connection.makefile("rb")))
        with socket.create_connection(("127.0.0.1", self.endpoint.port)) as upstream:
            connection.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            threading.Thread(target=self.copy_stream, args=[upstream, connection], daemon=True).start()
            self.copy_stream(connection, upstream)

    @staticmethod
    def copy_stream(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)


def test_the_proxy_is_used_unless_a_host_is_excepted(suite, endpoint, new_endpoint, certificates, servers):
    secure = new_endpoint(certificates.make_server_context())
    secure.set_responses(503)
    proxy = servers.enter_context(Tunnel(secure))
    suite.start({**make_subscriber("far", url=secure.url, retry=SHORT_RETRY), "tls": {"ca": certificates.ca}},
                make_subscriber("near", url=endpoint.url),
                proxy={"url": f"http://user:word@127.0.0.1:{proxy.port}", "no_proxy": ["127.0.0.1"]})
    suite.publish_events(EVENT, {"n": 1})

    assert secure.wait_for_bodies(2) == endpoint.wait_for_bodies(1) * 2
    [connect_request] = proxy.connect_requests
    assert (connect_request.method, connect_request.path) == ("CONNECT", f"localhost:{secure.port}")
    assert "Proxy-Authorization" in connect_request.headers and "webhook-id" not in connect_request.headers
    assert "Proxy-Authorization" not in secure.received[0].headers


def test_no_request_is_repeated_unannounced_and_no_reply_is_endless(suite, endpoint):
    endless = itertools.chain([b"HTTP/1.1 200 -\r\n\r\n"], itertools.repeat(b"x" * 65536))
    endpoint.set_responses(200, RESET, endless, Reply(body=b"x" * 20000))
    suite.start(make_subscriber("ci", url=endpoint.url, retry=SHORT_RETRY))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2}, {"n": 3}, {"n": 4, "text": "x" * (2 << 20)})

    requests = endpoint.wait_for_requests(5)
    assert [(request.json["n"], request.headers["X-Webr-Attempt"]) for request in requests] == [
        (1, "1"), (2, "1"), (2, "2"), (3, "1"), (4, "1")]
    assert endpoint.connection_count <= 4  # the last two requests shared a connection
    assert {name for name in requests[4].headers if not name.startswith(("webhook-", "x-webr-"))} == {
        "host", "user-agent", "content-type", "content-length", "idempotency-key"}


class IdleClosingEndpoint(Endpoint):
    """Sends 408 on its idle connection on request, as some servers do before they close one."""

    def serve(self, connection):
        self.connection = connection
        super().serve(connection)

    def send_408(self):
        self.connection.sendall(Reply(408).to_bytes())


def count_delivered(suite):
    return sum(value for name, value in suite.get_metrics("worker").items() if "worker_delivered_total" in name)


def test_a_connection_given_up_while_idle_costs_no_attempt(suite, servers):
    endpoint = servers.enter_context(IdleClosingEndpoint())
    suite.start(make_subscriber("ci", url=endpoint.url))
    for count, close_idle in enumerate([endpoint.send_408, endpoint.close_connections, endpoint.close_connections], 1):
        suite.publish_events(EVENT, {"n": count})
        wait_until(lambda: count_delivered(suite) == count)
        close_idle()
        wait_until(lambda: endpoint.open_connection_count == 0)
    assert [request.headers["X-Webr-Attempt"] for request in endpoint.wait_for_requests(3)] == ["1"] * 3
