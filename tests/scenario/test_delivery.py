"""Webhook delivery: which events are sent, in what format, and how often."""

import base64
import hashlib
import hmac

from support import HANG, PUBLISHER, make_padding, make_subscriber, wait_until
from support.dead_letters import read_dead_letter_headers
from support.operations import wait_for_items
from support.settings import EVENT
from support.traffic import Traffic


def test_a_request_has_the_original_bytes_and_is_signed(suite, endpoint):
    secret = b"a secret of thirty-two bytes ..."
    suite.start(make_subscriber("ci", url=endpoint.url, secret="whsec_" + base64.b64encode(secret).decode()))
    body = b'{ "b":1.0,\n"a":12345678901234567890, "c":"\\u003c" }'
    suite.publish_events(EVENT, body, headers={"traceparent": "00-ab-cd-01", "X-Private": "no"})
    [request] = endpoint.wait_for_requests(1)
    headers = request.headers
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert request.body == body
    assert headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(secret, signed, "sha256")).decode()
    assert headers["Idempotency-Key"] == headers["webhook-id"]
    assert [headers[f"X-Webr-{name}"] for name in ["Event", "Event-Id", "Publisher", "Attempt"]] == [
        EVENT, hashlib.sha256(body).hexdigest(), PUBLISHER, "1"]
    assert headers["traceparent"] == "00-ab-cd-01"
    assert "X-Private" not in headers and "Authorization" not in headers


def test_subscriptions_filter_and_transform_in_one_order(suite, endpoint):
    suite.start({"name": "chat", "subscriptions": [
        {"name": "red", "event": "build.*", "url": endpoint.url, "filter": "$$->'Body'->>'ok' = 'false'",
         "script": "$outmessage = {text: 'broke ' + $inmessage.n}; $method = 'PUT'; $param = 'a b';"
                   "$outheader['X-Team'] = $inheader['X-Team'];"},
        {"name": "deploys", "event": "Deploy.Done", "url": endpoint.url,
         "filter": "$$->'Header'->>'x-team' = 'web'", "script": "$drop = $inmessage.n == 3;"},
    ]})
    team = {"X-Team": "web"}
    suite.publish_events("Deploy.Done", {"n": 1}, headers={"X-Team": "other"})
    suite.publish_events("Deploy.Done", {"n": 2}, {"n": 3}, headers=team)
    suite.publish_events(EVENT, {"n": 4, "ok": True}, {"n": 5, "ok": False}, headers=team)
    suite.publish_events("Deploy.Done", {"n": 6}, headers=team)
    assert endpoint.wait_for_bodies(3) == [{"n": 2}, {"text": "broke 5"}, {"n": 6}]
    changed = endpoint.received[1]
    assert (changed.method, changed.path, changed.headers["X-Team"]) == ("PUT", "/hook/a%20b", "web")


def test_equal_bodies_are_two_events_unless_they_share_a_key(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, {"n": 1}, {"n": 1})
    suite.publish_events(EVENT, {"n": 2}, {"n": 2}, headers={"Idempotency-Key": "k"})
    assert endpoint.wait_for_bodies(3)
    suite.stop()
    suite.start()
    suite.publish_events(EVENT, {"n": 2}, headers={"Idempotency-Key": "k"})
    suite.publish_events(EVENT, {"n": 3})
    assert endpoint.wait_for_bodies(4) == [{"n": 1}, {"n": 1}, {"n": 2}, {"n": 3}]


def test_what_other_clients_publish_is_dispatched_and_gerouters_own_only_once(suite, endpoint, broker):
    suite.start(make_subscriber("all", event="#", url=endpoint.url))
    suite.publish_events(EVENT, {"n": 1})
    broker.publish_messages("webr.event", "Made.Elsewhere", {"n": 2}, {"n": 3}, message_id="always the same")
    broker.publish_messages("gerrit.event", "gerrit.event.old", {"type": "ref-updated"})
    assert [(request.headers["X-Webr-Event"], request.json) for request in endpoint.wait_for_requests(4)] == [
        (EVENT, {"n": 1}), ("Made.Elsewhere", {"n": 2}), ("Made.Elsewhere", {"n": 3}),
        ("Gerrit.ref-updated", {"type": "ref-updated"})]


def test_events_wait_whichever_daemon_starts_first(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url), only=["gerouter"])
    suite.publish_events(EVENT, {"n": 1})
    suite.start(only=["webr-dispatch"])
    suite.publish_events(EVENT, {"n": 2})
    suite.start()
    assert endpoint.wait_for_bodies(2) == [{"n": 1}, {"n": 2}]


def test_order_by_lets_other_keys_pass_a_stuck_one(suite, endpoint):
    stuck = {0, 1, 2}
    endpoint.set_default_response(lambda request: 500 if request.json["publisher"] in stuck else 200)
    suite.start(make_subscriber("ci", url=endpoint.url, concurrency=2, order_by="$$->'Body'->>'publisher'",
                                retry={"delays": ["100ms"], "max_attempts": 1000}))
    with Traffic(suite, publisher_count=6, events_per_publisher=30, is_keyed=False) as traffic:
        assert {request.json["publisher"] for request in endpoint.wait_for_accepted(90)} == {3, 4, 5}
    stuck.clear()
    traffic.assert_delivered_in_order(endpoint.wait_for_accepted(180))


def test_concurrency_is_reached_and_not_exceeded(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, concurrency=4, order_by="none"))
    endpoint.set_responses(*[HANG] * 4)
    suite.publish_events(EVENT, *[{"n": n} for n in range(9)])
    endpoint.wait_for_requests(4)
    assert suite.get_metrics("worker")['webr_worker_requests_in_flight{subscriber="ci"}'] == 4
    endpoint.release_requests()
    assert sorted(body["n"] for body in endpoint.wait_for_bodies(9)) == list(range(9))


def test_a_dead_endpoint_and_an_endless_script_delay_nobody_else(suite, endpoint, new_endpoint):
    silent = new_endpoint()
    silent.set_default_response(HANG)
    suite.start(make_subscriber("silent", url=silent.url, timeout="1h"),
                make_subscriber("endless", url=silent.url, script="for (;;) 'abc'.indexOf('x');"),
                make_subscriber("ci", url=endpoint.url, script="$outmessage = $inmessage;"),
                worker={"script_timeout": "1h"})
    with Traffic(suite, events_per_publisher=100, is_keyed=False) as traffic:
        pass
    traffic.assert_delivered_in_order(endpoint.wait_for_requests(400))
    assert len(silent.received) == 1
    suite.worker.kill()


def test_a_backlog_beyond_the_memory_budget_spills_and_arrives_whole(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url), worker={"memory": "4KiB"})
    endpoint.set_responses(HANG)
    bodies = [{"n": n, "text": str(n) * 40 * n} for n in range(100)] + [{"text": make_padding(5_000_000)}]
    suite.publish_events(EVENT, *bodies)
    endpoint.wait_for_requests(1)
    endpoint.release_requests()
    assert endpoint.wait_for_bodies(len(bodies)) == bodies


def test_failing_scripts_and_filters_give_dead_letters_and_the_next_event_flows(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, filter="($$->'Body'->>'n')::int > 0",
                                script="if ($inmessage.n == 1) nothing.here; while ($inmessage.n == 2) {}"
                                "if ($inmessage.n == 3) $url = 'http://127.0.0.1:1/elsewhere';"),
                worker={"script_timeout": "200ms"})
    suite.publish_events(EVENT, {"n": "text"}, {"n": 1}, {"n": 2}, {"n": 3}, {"n": 4})
    assert endpoint.wait_for_bodies(1) == [{"n": 4}]
    reasons = [letter["deadLetterReason"] for letter in wait_for_items(suite, "dead", 4)]
    for reason, cause in zip(reasons, ["text", "nothing", "limit", "allow_urls"]):
        assert cause in reason


def test_a_message_that_cannot_be_decoded_becomes_a_dead_letter(suite, endpoint, broker):
    suite.start(make_subscriber("ci", url=endpoint.url))
    broker.publish_messages("", "webr.deliver.ci", b"rubbish")
    broker.publish_messages("", "webr.dispatch", b"WEBRPACK\x09", content_type="application/vnd.webr.pack")
    suite.publish_events(EVENT, {"n": 1})
    assert endpoint.wait_for_bodies(1) == [{"n": 1}]
    assert [letter["reason"] for letter in read_dead_letter_headers(broker, 2)] == [
        "the message is not a pack", "the pack has format version 9, and this release reads up to 2"]


def test_a_rate_limit_spaces_requests(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, rate_limit="20/s", concurrency=8, order_by="none"),
                only=["gerouter"])
    suite.publish_events(EVENT, *range(11))
    suite.start()
    timestamps = [request.time for request in endpoint.wait_for_requests(11)]
    assert timestamps[-1] - timestamps[0] > 0.3


def test_a_deleted_queue_is_made_again(suite, endpoint, broker):
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, {"n": 1})
    endpoint.wait_for_requests(1)
    with broker.connect() as connection:
        connection.channel().queue_delete("webr.deliver.ci")
    wait_until(lambda: "cancelled the consumer" in suite.worker.log, "the worker to detect the deleted queue")
    suite.publish_events(EVENT, {"n": 2})
    assert endpoint.wait_for_bodies(2) == [{"n": 1}, {"n": 2}]
