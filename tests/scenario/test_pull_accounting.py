"""A pulled event is in the backlog until it is acknowledged, and becomes a dead letter if it is lost or orphaned."""

import pytest

from support import get_program_path, make_subscriber, wait_until
from support.operations import get_json
from support.webrctl import wait_for_dead_letters, wait_for_status
from upgrade.release import COMMIT, get_release_binaries, set_binaries

PULL_KEY, QUEUE = "subscriber-key-0123456789", "webr.pull.shop.shop"
LOST, REMOVED = "lost by the broker", "its pull:// subscription was deleted or given another url"
EVENTS = [{"name": "orders", "input_schema": "CloudEventSchemaV1_0"}]


def make_shop(url="pull://", **keys):
    return make_subscriber("shop", event="orders", url=url, key=PULL_KEY, **keys)


def publish_events(suite, ids):
    events = [{"specversion": "1.0", "id": event_id, "source": "/shop", "type": "order.placed"} for event_id in ids]
    assert suite.post_ingest("/topics/orders:publish", events).json == {}


def call_action(suite, action, body=None):
    return suite.post_ingest(f"/topics/orders/eventsubscriptions/shop:{action}", body, key=PULL_KEY)


def receive_events(suite, count):
    """Returns the lock tokens by event id, in the order of receipt."""
    tokens = {}
    while len(tokens) < count:
        items = call_action(suite, f"receive?maxWaitTime=10&maxEvents={count - len(tokens)}").json["value"]
        assert items, f"received only {list(tokens)}"
        tokens.update((item["event"]["id"], item["brokerProperties"]["lockToken"]) for item in items)
    return tokens


def settle_events(suite, action, *tokens):
    assert call_action(suite, action, {"lockTokens": tokens}).json["succeededLockTokens"] == list(tokens)


def start_with_backlog(suite, broker, ids, **keys):
    suite.start(make_shop(**keys), events=EVENTS)
    publish_events(suite, ids)
    wait_until(lambda: broker.get_depth(QUEUE) == len(ids), "the events to reach the pull queue")


def wait_for_letters(suite, count, reason):
    assert {letter["deadLetterReason"] for letter in wait_for_dead_letters(suite, count)} == {reason}


def wait_for_states(suite, expected):
    wait_until(lambda: sorted(item["state"] for item in get_json(suite, "history")["items"]) == expected,
               f"states {expected}")


def assert_replay_is_pulled(suite, ids):
    suite.run_webrctl("dead", "replay", "--all")
    tokens = receive_events(suite, len(ids))
    assert list(tokens) == list(ids)
    settle_events(suite, "acknowledge", *tokens.values())
    wait_for_dead_letters(suite, 0)
    wait_for_status(suite, "shop", backlog=0, missing=0)
    suite.run_webrctl("status", "--check")


def test_an_event_waits_until_it_is_acknowledged_or_rejected(suite, broker):
    start_with_backlog(suite, broker, "abc")
    suite.stop()
    suite.start()
    tokens = receive_events(suite, 2)
    assert wait_for_status(suite, "shop", backlog=3, delivered=0)["oldest_waiting"]
    wait_for_states(suite, ["waiting"] * 3)
    settle_events(suite, "acknowledge", tokens["a"])
    settle_events(suite, "reject", tokens["b"])
    wait_for_status(suite, "shop", backlog=1, delivered=1, dead=1)
    wait_for_states(suite, ["dead", "delivered", "waiting"])


@pytest.mark.parametrize("removal", ["purge_queue", "delete_queue"])
def test_a_removed_backlog_becomes_dead_letters(suite, broker, removal):
    start_with_backlog(suite, broker, "abc")
    getattr(broker, removal)(QUEUE)
    wait_for_letters(suite, 3, LOST)
    assert_replay_is_pulled(suite, "abc")


def test_a_purge_spares_locked_and_later_events(suite, broker):
    start_with_backlog(suite, broker, "abcd")
    locked = receive_events(suite, 1)
    broker.purge_queue(QUEUE)
    publish_events(suite, "ef")
    wait_for_letters(suite, 3, LOST)
    wait_for_status(suite, "shop", backlog=3, missing=0)
    later = receive_events(suite, 2)
    assert list(later) == ["e", "f"]
    settle_events(suite, "acknowledge", locked["a"], *later.values())
    assert_replay_is_pulled(suite, "bcd")


@pytest.mark.long
def test_an_empty_broker_makes_dead_letters(suite, broker, new_broker):
    start_with_backlog(suite, broker, "abc")
    wait_for_status(suite, "shop", backlog=3)
    suite.stop()
    suite.start(broker_uri=new_broker().uri)
    wait_for_letters(suite, 3, LOST)
    assert_replay_is_pulled(suite, "abc")


@pytest.mark.long
def test_locks_and_a_kill_of_gerouter_raise_no_alarm(suite, broker):
    def wait_for_audits(count):
        expected = count_journal_messages() + count
        wait_until(lambda: count_journal_messages() >= expected, "audits to be journalled")

    def count_journal_messages():
        return broker.get_depth("webr.journal")

    start_with_backlog(suite, broker, "abc", timeout="1s")
    tokens = receive_events(suite, 3)
    wait_for_status(suite, "shop", backlog=3)
    wait_for_audits(10)
    wait_for_status(suite, "shop", backlog=3, missing=0, dead=0, state="flowing")
    suite.run_webrctl("status", "--check")

    settle_events(suite, "acknowledge", tokens["a"])
    wait_for_status(suite, "shop", delivered=1)
    wait_for_audits(2)
    suite.gerouter.kill()
    suite.start()
    tokens = receive_events(suite, 2)
    wait_for_audits(6)
    settle_events(suite, "acknowledge", tokens["b"], tokens["c"])
    wait_for_status(suite, "shop", backlog=0, delivered=3, dead=0)
    assert LOST not in suite.dispatch.log


@pytest.mark.parametrize("is_running", [True, False])
def test_the_backlog_of_a_repointed_subscription_replays_in_order(suite, broker, endpoint, is_running):
    ids = [f"event-{index}" for index in range(40)]
    start_with_backlog(suite, broker, ids)
    receive_events(suite, 2)
    if is_running:
        suite.reload(make_shop(endpoint.url))
    else:
        suite.stop()
        suite.start(make_shop(endpoint.url))
    wait_for_letters(suite, len(ids), REMOVED)
    wait_for_status(suite, "shop", backlog=0)
    suite.run_webrctl("dead", "replay", "--all")
    assert [body["id"] for body in endpoint.wait_for_bodies(len(ids))] == ids


def test_a_later_subscription_of_the_same_name_gets_no_old_events(suite, broker):
    def create_subscription():
        reply = suite.request_admin("POST", "/api/v1/registrations/subscriptions",
                                    {"subscriber": "shop", "name": "shop", "event": "orders", "url": "pull://"})
        assert reply.status == 201, reply.json
        return reply.json["id"]

    suite.start(events=EVENTS)
    assert suite.request_admin("POST", "/api/v1/registrations/subscribers",
                               {"name": "shop", "key": PULL_KEY}).status == 201
    subscription_id = create_subscription()
    publish_events(suite, "abc")
    receive_events(suite, 1)
    wait_until(lambda: broker.get_depth(QUEUE) == 2, "the events to reach the pull queue")
    assert suite.request_admin("DELETE", f"/api/v1/registrations/subscriptions/{subscription_id}").status < 300
    create_subscription()
    publish_events(suite, "d")
    tokens = receive_events(suite, 1)
    assert list(tokens) == ["d"]
    settle_events(suite, "acknowledge", tokens["d"])
    wait_for_letters(suite, 3, REMOVED)
    assert_replay_is_pulled(suite, "abc")


@pytest.mark.long
def test_events_that_the_previous_release_stranded_become_dead_letters(suite, broker, endpoint):
    release_directory = get_release_binaries()
    if not release_directory:
        pytest.skip(f"git lacks commit {COMMIT}")
    set_binaries(release_directory, *suite.daemons)
    start_with_backlog(suite, broker, "abc")
    wait_for_states(suite, ["delivered"] * 3)
    suite.reload(make_shop(endpoint.url))
    suite.stop()
    set_binaries(get_program_path("gerouter").parent, *suite.daemons)
    suite.start()
    wait_for_letters(suite, 3, REMOVED)
    suite.run_webrctl("dead", "replay", "--all")
    assert [body["id"] for body in endpoint.wait_for_bodies(3)] == list("abc")
