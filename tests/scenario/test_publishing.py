"""The inbox: which requests it accepts or refuses, and the resulting messages on the exchange."""

import base64
import hashlib
import hmac
import socket
import time
from urllib.parse import quote

import pytest

from support import KEY, PASSWORD, PUBLISHER, make_subscriber, send_request
from support.settings import EVENT, make_broker
from support.web import make_basic_auth

INBOX = f"/inbox/v4/{EVENT}/{PUBLISHER}"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


@pytest.fixture
def consume_exchange(broker):
    """Waits for the next messages on the exchange of HTTP events."""
    queue = broker.bind_queue("webr.event")
    return lambda count: broker.consume_messages(queue, count)


def test_an_event_reaches_the_exchange_with_its_digest_and_stamp(suite, consume_exchange):
    suite.start(only=["gerouter"])
    body = b'{"n": 1.0, "big": 12345678901234567890 }\n'
    first, second = suite.publish_events(EVENT.upper(), body), suite.publish_events(EVENT, body)

    message, duplicate = consume_exchange(2)
    digest = hashlib.sha256(body).hexdigest()
    stamp = f',"provider":{{"name":"{PUBLISHER}","scheme":"http","event_id":"{digest}"}}'
    assert message.body == body[:-2] + stamp.encode() + b"}\n"
    assert message.routing_key == EVENT
    assert {"event_id": digest, "event-name": EVENT, "publisher": PUBLISHER}.items() <= message.headers.items()
    assert (message.properties.delivery_mode, message.properties.content_type) == (2, "application/json")
    assert message.properties.message_id != duplicate.properties.message_id
    assert first.json["Success"] and second.json["Response"]["Int"] == first.json["Response"]["Int"] + 1


def test_a_raw_broker_gets_no_stamp(suite, broker, consume_exchange):
    suite.start(only=["gerouter"], brokers=[make_broker(broker.uri, mode="raw")])
    suite.publish_events(EVENT, b'{"n": 1}')
    assert consume_exchange(1)[0].body == b'{"n": 1}'


def test_every_valid_json_text_is_delivered_byte_for_byte(suite, endpoint, samples):
    bodies = [path.read_bytes() for path in sorted((samples / "json-valid").glob("*.json"))]
    suite.start(make_subscriber("all", url=endpoint.url))
    suite.publish_events(EVENT, *bodies)
    assert bodies and [request.body for request in endpoint.wait_for_requests(len(bodies))] == bodies


def test_bodies_pass_as_people_send_them(suite, consume_exchange):
    suite.start(only=["gerouter"])
    sent = [(b"\xef\xbb\xbf[1]\r\n", "application/json", "application/json"),
            (b"[2]", "Application/JSON; charset=UTF-8", "Application/JSON; charset=UTF-8"),
            (b"[3]", FORM["Content-Type"], "application/json"),
            (b"[4]", None, "application/json"),
            (b"payload=%7B%22n%22%3A5%7D", FORM["Content-Type"], FORM["Content-Type"]),
            (b"{not: json}", "text/plain", "text/plain"),
            (bytes(range(256)), "application/octet-stream", "application/octet-stream")]
    for body, content_type, _ in sent:
        suite.publish_events(EVENT, body, headers={"Content-Type": content_type})
    assert [(message.body, message.properties.content_type) for message in consume_exchange(len(sent))] == [
        (body, kept_type) for body, _, kept_type in sent]


def test_bad_requests_get_their_status_and_cause_and_later_events_flow(suite, consume_exchange):
    publishers = [{"name": PUBLISHER, "key": KEY}, {"name": "narrow", "key": "narrow-key", "events": ["Deploy.*"]}]
    suite.start(only=["gerouter"], ingest={"max_body": "100KiB"}, publishers=publishers)
    rejections = [(suite.post_ingest(INBOX, "{'a': 1}"), 400, "not valid JSON"),
                  (suite.post_ingest(INBOX, "{'a': 1}", FORM), 400, "not valid JSON"),
                  (suite.post_ingest(INBOX, '{"a": 1,}'), 400, "line 1"),
                  (suite.post_ingest(INBOX, ""), 400, "not valid JSON"),
                  (suite.post_ingest(INBOX, "[" * 300 + "]" * 300), 400, "256"),
                  (suite.post_ingest(INBOX, {}, {"Content-Encoding": "gzip"}), 415, "uncompressed"),
                  (suite.post_ingest(INBOX, {}, key="a-mistaken-secret"), 401, "wrong"),
                  (suite.post_ingest(INBOX, {}, key=None), 401, "no key"),
                  (suite.post_ingest(f"/inbox/v4/{EVENT}/a-mistaken-secret", {}), 401, "publisher"),
                  (suite.post_ingest(f"/inbox/v4/No.Such/{PUBLISHER}", {}), 404, "No.Such"),
                  (suite.post_ingest(f"/inbox/v4/Gerrit.change-merged/{PUBLISHER}", {}), 403, "may not send"),
                  (suite.post_ingest(f"/inbox/v4/{EVENT}/narrow", {}, key="narrow-key"), 403, "may not send"),
                  (suite.post_ingest(f"/inbox/v4/{EVENT}", {}), 404, "EVENT/PUBLISHER"),
                  (suite.post_ingest("/", {}), 404, "/inbox"),
                  (send_request("GET", suite.get_url("ingest", INBOX)), 405, "POST"),
                  (suite.post_ingest(INBOX, ["x" * 200_000]), 413, "")]
    for response, status, cause in rejections:
        assert (response.status, response.json["Success"]) == (status, False), response
        assert cause in response.json["ErrorText"]

    suite.publish_events(EVENT, ["later"])
    assert consume_exchange(1)[0].json == ["later"]
    assert "a-mistaken-secret" not in suite.gerouter.log and KEY not in suite.gerouter.log
    assert suite.get_metrics("ingest")[f'webr_ingest_requests_total{{publisher="{PUBLISHER}",status="401"}}'] == 2


def test_an_unauthenticated_client_is_refused_before_sending_a_large_body(suite):
    suite.start(only=["gerouter"])
    host, port = suite.settings["ingest"]["listen"].split(":")
    with socket.create_connection((host, int(port)), timeout=10) as connection:
        connection.sendall(f"POST {INBOX} HTTP/1.1\r\nHost: x\r\nContent-Length: 5000000\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


def test_each_form_of_path_and_key_is_taken(suite, consume_exchange):
    key = "a+key/with=odd-characters"
    suite.start(only=["gerouter"], publishers=[{"name": "ci", "id": 1007, "key": key, "events": ["#", "Gerrit.*"]}])
    variants = [(f"/inbox/{EVENT}/ci", {"Authorization": f"bearer {key}"}),
                (f"/webr/inbox/v4/{EVENT}/1007/", {"Authorization": key}),
                (f"/inbox/v4/{EVENT}/ci", {"aeg-sas-key": key}),
                (f"/inbox/v4/{EVENT}/ci?key={key}", {"Authorization": "Basic cHJveHk6c2VjcmV0"}),
                (f"/inbox/v4/Gerrit.change-merged/ci?x=1&key={quote(key)}", {})]
    assert [suite.post_ingest(path, [path], headers, key=None).status for path, headers in variants] == [
        200] * len(variants)
    assert [message.json for message in consume_exchange(len(variants))] == [[path] for path, _ in variants]


def test_a_login_token_outlives_a_restart_but_not_its_key(suite):
    suite.start(only=["gerouter"])
    assert suite.post_ingest("/login", {"Username": PUBLISHER, "Password": "wrong"}, key=None).status == 401
    login = suite.post_ingest("/webr/login", {"Username": PUBLISHER, "Password": KEY}, FORM, key=None)
    token = {"Authorization": login.json["Response"]["SessionToken"]}

    suite.gerouter.restart()
    assert suite.post_ingest(INBOX, {}, token).status == 200
    suite.reload(publishers=[{"name": PUBLISHER, "key": "another-key-0123456789"}])
    assert suite.post_ingest(INBOX, {}, token).status == 401


def test_a_retry_with_the_same_key_is_delivered_once(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, {"n": 1}, headers={"Idempotency-Key": "first"})
    suite.gerouter.restart()
    suite.publish_events(EVENT.lower(), {"n": 1}, headers={"Idempotency-Key": "first"})
    suite.publish_events(EVENT, {"n": 2}, {"n": 2}, headers={"X-GitHub-Delivery": "not a key"})
    assert endpoint.wait_for_bodies(3) == [{"n": 1}, {"n": 2}, {"n": 2}]


def test_no_credential_reaches_a_script(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, script="$outmessage = $inheader;"))
    secrets = {"Cookie": "hush", "X-Api-Key": "hush", "X-Original-URI": "/x?key=hush", "CallbackURL": "http://hush/"}
    suite.publish_events(EVENT, {}, headers={"X-Team": "tools", **secrets})
    seen = endpoint.wait_for_requests(1)[0].text
    assert "tools" in seen and "hush" not in seen and KEY not in seen


def sign_github(secret, body):
    return {"X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()}


def sign_gitlab(secret, _):
    return {"X-Gitlab-Token": secret}


def sign_standard_webhooks(secret, body, age_s=0):
    identifier, sent = f"msg_{time.time_ns()}", int(time.time()) - age_s
    key = base64.b64decode(secret.removeprefix("whsec_"))
    signature = base64.b64encode(hmac.digest(key, f"{identifier}.{sent}.".encode() + body, "sha256")).decode()
    return {"webhook-id": identifier, "webhook-timestamp": str(sent), "webhook-signature": f"v1,{signature}"}


@pytest.mark.parametrize("auth, sign", [("github", sign_github), ("gitlab", sign_gitlab),
                                        ("standard-webhooks", sign_standard_webhooks)])
def test_signatures_are_checked_through_a_rotation(suite, consume_exchange, auth, sign):
    old, new = ("whsec_" + base64.b64encode(seed * 8).decode() for seed in (b"old", b"new"))
    body = b"payload=" + b"x" * 100_000

    def get_statuses():
        return [suite.post_ingest(f"/inbox/v4/{EVENT}/forge", body, {**FORM, **sign(secret, body)}, key=None).status
                for secret in (old, new)]

    suite.start(only=["gerouter"], publishers=[{"name": "forge", "auth": auth, "key": old}])
    assert get_statuses() == [200, 401]
    suite.reload(publishers=[{"name": "forge", "auth": auth, "key": [new, old]}])
    assert get_statuses() == [200, 200]
    suite.reload(publishers=[{"name": "forge", "auth": auth, "key": new}])
    assert get_statuses() == [401, 200]
    assert suite.post_ingest(f"/inbox/v4/{EVENT}/forge", body, FORM, key=new).status == 401
    assert [message.body for message in consume_exchange(4)] == [body] * 4


def test_a_changed_body_and_a_stale_signature_are_refused(suite):
    secret = "whsec_" + base64.b64encode(b"s" * 24).decode()
    suite.start(only=["gerouter"], publishers=[{"name": "hub", "auth": "github", "key": secret},
                                               {"name": "std", "auth": "standard-webhooks", "key": secret}])
    assert suite.post_ingest(f"/inbox/v4/{EVENT}/hub", b"[2]", sign_github(secret, b"[1]"), key=None).status == 401
    assert suite.post_ingest(f"/inbox/v4/{EVENT}/std", b"[2]", sign_standard_webhooks(secret, b"[1]"),
                             key=None).status == 401
    assert suite.post_ingest(f"/inbox/v4/{EVENT}/std", b"[1]", sign_standard_webhooks(secret, b"[1]", 600),
                             key=None).status == 401


def test_metrics_need_a_login_from_beyond_this_machine(suite):
    suite.start(only=["gerouter"])
    url, proxied = suite.get_url("ingest", "/metrics"), {"X-Forwarded-For": "192.0.2.7"}
    assert send_request("GET", url).status == 200
    assert send_request("GET", url, headers=proxied).status == 401
    assert send_request("GET", url, headers={**proxied, **make_basic_auth("admin", PASSWORD)}).status == 200
    assert send_request("GET", url, headers={**proxied, **make_basic_auth("admin", "a guess")}).status == 401
    assert send_request("GET", suite.get_url("ingest", "/livez"), headers=proxied).status == 200
