"""pull://, Event Grid's pull delivery for consumers that cannot receive webhooks."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

from support import KEY, make_subscriber, wait_until
from support.clients import run_client
from support.queue_creation import wait_until_created

PULL_KEY, QUEUE = "subscriber-key-0123456789", "webr.pull.shop.shop"


def start_suite(suite, settings=None, **keys):
    suite.start(make_subscriber("shop", event="orders", url="pull://", key=PULL_KEY, **keys),
                events=[{"name": "orders", "input_schema": "CloudEventSchemaV1_0"}], **settings or {})


def publish_orders(suite, *ids):
    events = [{"specversion": "1.0", "id": event_id, "source": "/shop", "type": "order.placed"} for event_id in ids]
    assert suite.post_ingest("/topics/orders:publish", events).json == {}


def call_action(suite, action, body=None, key=PULL_KEY):
    return suite.post_ingest(f"/topics/orders/eventsubscriptions/shop:{action}", body, key=key)


def receive_events(suite, query="maxWaitTime=10"):
    """Returns the id, the delivery count and the lock token of each received event."""
    return [(item["event"]["id"], item["brokerProperties"]["deliveryCount"], item["brokerProperties"]["lockToken"])
            for item in call_action(suite, f"receive?{query}").json["value"]]


def settle_event(suite, action, token):
    return call_action(suite, action, {"lockTokens": [token]}).json["succeededLockTokens"] == [token]


def consume_dead_letter(broker):
    wait_until_created(broker, "webr.dead")
    return broker.consume_messages("webr.dead", 1)[0]


def test_azures_client_publishes_receives_and_settles(suite, broker):
    start_suite(suite)
    client_result = run_client("namespaceRound", url=suite.get_url("ingest"), topic="orders", subscription="shop",
                               publisherKey=KEY, subscriberKey=PULL_KEY)

    def get_delivery_counts(details):
        return [(detail["event"]["data"]["id"], detail["brokerProperties"]["deliveryCount"]) for detail in details]

    assert get_delivery_counts(client_result["first"]) == [("kept", 1), ("released", 1), ("rejected", 1)]
    assert [(len(result["succeededLockTokens"]), len(result["failedLockTokens"]))
            for result in client_result["results"]] == [(1, 0), (1, 1), (1, 0), (1, 0)]
    assert get_delivery_counts(client_result["second"]) == [("released", 2)]
    assert b'"id":"rejected"' in consume_dead_letter(broker).body


def test_an_event_comes_back_until_it_is_acknowledged(suite, broker):
    start_suite(suite)
    publish_orders(suite, "a", "b", "c")
    [(_, _, token)] = receive_events(suite)
    assert settle_event(suite, "acknowledge", token) and not settle_event(suite, "acknowledge", token)
    [(name, count, token)] = receive_events(suite)
    assert (name, count) == ("b", 1)
    wait_until(lambda: broker.get_depth(QUEUE) == 1, "the unrequested event to be in the queue")

    suite.gerouter.kill()
    wait_until(lambda: broker.get_depth(QUEUE) == 2, "the locked event to be requeued")
    suite.start()
    assert not settle_event(suite, "acknowledge", token)
    assert [item[:2] for item in receive_events(suite) + receive_events(suite)] == [("b", 2), ("c", 1)]


def test_a_lock_expires_and_that_counts_as_an_attempt(suite, broker):
    start_suite(suite, {"worker": {"consumer_timeout": "2s"}}, retry={"max_attempts": 2})
    publish_orders(suite, "a")
    [(_, _, expired_token)] = receive_events(suite)
    [(_, count, _)] = receive_events(suite)
    assert count == 2 and not settle_event(suite, "renewLock", expired_token)

    def is_dead():
        assert receive_events(suite, "maxWaitTime=1") == []
        return "is now a dead letter" in suite.gerouter.log
    wait_until(is_dead, "the second lock expiry")
    assert b'"id": "a"' in consume_dead_letter(broker).body


def test_a_release_waits_as_asked_and_the_attempts_run_out(suite, broker):
    start_suite(suite, retry={"max_attempts": 2})
    publish_orders(suite, "a")
    [(_, _, token)] = receive_events(suite)
    released = time.monotonic()
    assert settle_event(suite, "release?releaseDelayInSeconds=1", token) and not settle_event(
        suite, "acknowledge", token)
    [(_, count, token)] = receive_events(suite)
    assert time.monotonic() - released > 0.9
    assert count == 2 and settle_event(suite, "release", token)
    assert receive_events(suite, "maxWaitTime=0") == []
    assert b'"id": "a"' in consume_dead_letter(broker).body


def test_waiting_and_refusals(suite):
    start_suite(suite)
    assert call_action(suite, "receive", key=KEY).status == 401
    assert "maxEvents" in call_action(suite, "receive?maxEvents=101").json["error"]["message"]
    assert call_action(suite, "acknowledge", {"lockTokens": "a"}).status == 400
    assert call_action(suite, "peek").status == 404

    host, port = suite.settings["ingest"]["listen"].split(":")
    with socket.create_connection((host, port)) as early_disconnect:
        early_disconnect.sendall(f"POST /topics/orders/eventsubscriptions/shop:receive?key={PULL_KEY} HTTP/1.1\r\n"
                                 "Host: webr\r\n\r\n".encode())
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(receive_events, suite, "maxWaitTime=120") for _ in range(2)]
        publish_orders(suite, "a")
        wait_until(lambda: any(future.done() for future in waiting))
        assert suite.gerouter.stop() == 0
        assert [event[:2] for future in waiting for event in future.result()] == [("a", 1)]


def test_large_events_wait_in_the_broker_for_capacity(suite):
    start_suite(suite)
    for name in "abcdef":
        event = {"specversion": "1.0", "id": name, "source": "/shop", "type": "t", "data": "x" * (3 << 20)}
        assert suite.post_ingest("/topics/orders:publish", event).status == 200
    names = []
    while len(names) < 6:
        events = receive_events(suite, "maxEvents=100")
        assert 1 <= len(events) <= 3
        names += [name for name, _, token in events if settle_event(suite, "acknowledge", token)]
    assert sorted(names) == list("abcdef")


def test_locks_end_with_the_link_to_the_broker(suite, relay):
    start_suite(suite, {"broker_uri": relay.uri})
    publish_orders(suite, "a")
    [(_, _, token)] = receive_events(suite)
    relay.refuse_connections()
    assert call_action(suite, "receive?maxWaitTime=0").status == 503
    assert not settle_event(suite, "acknowledge", token)
    relay.restore()
    assert [delivery[:2] for delivery in receive_events(suite, "maxWaitTime=20")] == [("a", 2)]
