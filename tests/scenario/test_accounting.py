"""What the broker loses becomes a dead letter or an incident, and nothing else does."""

import pytest

from support import HANG, make_padding, make_subscriber, wait_until
from support.operations import get_json, wait_for_items
from support.webrctl import run_suggested_command, wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
QUEUE = "webr.deliver.ci"
LOST = "lost by the broker"
OLD_EVENT_COUNT = 30
NO_WORKER = ["gerouter", "webr-dispatch"]


def make_ci(endpoint):
    return make_subscriber("ci", event=EVENT, url=endpoint.url)


def make_bodies(first, count):
    return [{"n": number} for number in range(first, first + count)]


def call_broker(broker, method, queue):
    with broker.connect() as connection:
        getattr(connection.channel(), method)(queue)


def queue_backlog(suite, count, first=0):
    suite.publish_events(EVENT, *make_bodies(first, count))
    wait_for_status(suite, "ci", backlog=first + count)


def assert_lost_letters_replay(suite, endpoint, bodies):
    seen_count = len(endpoint.wait_for_accepted(0))
    assert {letter["deadLetterReason"] for letter in wait_for_dead_letters(suite, len(bodies))} == {LOST}
    wait_for_status(suite, "ci", backlog=0, missing=0, stuck=None)
    assert len(endpoint.wait_for_accepted(0)) == seen_count, "no delivery is replayed automatically"
    assert suite.run_webrctl("status", "--check", check=False).returncode == 1
    endpoint.set_default_response(200)
    suite.start()
    suite.run_webrctl("dead", "replay", "--all")
    assert [request.json for request in endpoint.wait_for_accepted(seen_count + len(bodies))][seen_count:] == bodies
    wait_for_dead_letters(suite, 0)
    wait_for_status(suite, "ci", backlog=0)
    suite.run_webrctl("status", "--check")


@pytest.mark.parametrize("removal", ["queue_purge", "queue_delete"])
def test_a_backlog_removed_while_no_worker_runs_becomes_dead_letters(suite, endpoint, broker, removal):
    suite.start(make_ci(endpoint), only=NO_WORKER)
    queue_backlog(suite, 20)
    call_broker(broker, removal, QUEUE)
    assert_lost_letters_replay(suite, endpoint, make_bodies(0, 20))


def test_a_gap_before_later_events_becomes_dead_letters_even_after_a_kill(suite, endpoint, broker):
    suite.start(make_ci(endpoint), only=NO_WORKER)
    queue_backlog(suite, 300)
    suite.dispatch.kill()
    call_broker(broker, "queue_purge", QUEUE)
    suite.start()
    suite.publish_events(EVENT, {"n": "later"})
    wait_until(lambda: {"n": "later"} in endpoint.wait_for_bodies(1), "the later event")
    # What the killed dispatcher had not acknowledged is routed again, and so is not lost.
    delivered = endpoint.wait_for_bodies(1)
    assert_lost_letters_replay(suite, endpoint, [body for body in make_bodies(0, 300) if body not in delivered])


def test_a_message_ttl_policy_makes_dead_letters(suite, endpoint, broker):
    broker.node.call_api("PUT", f"/policies/{broker.name}/expiry",
                         {"pattern": "^webr.deliver", "definition": {"message-ttl": 200}})
    suite.start(make_ci(endpoint), only=NO_WORKER)
    suite.publish_events(EVENT, *make_bodies(0, 10))
    wait_until(lambda: suite.count_routed_events() == 10 and broker.get_depth(QUEUE) == 0, "the packs to expire")
    suite.start()
    assert_lost_letters_replay(suite, endpoint, make_bodies(0, 10))


def test_a_purge_behind_a_full_prefetch_takes_only_what_the_worker_does_not_hold(suite, endpoint, broker):
    suite.start(make_ci(endpoint))
    suite.run_webrctl("pause", "ci")
    count = 0
    while broker.get_depth(QUEUE) < 3:
        for _ in range(20):
            suite.publish_events(EVENT, {"n": count})
            count += 1
            wait_until(lambda: suite.count_routed_events() == count, "the event to be routed as a separate pack")
    # An audit's marker occupies part of the prefetch until the worker acknowledges it.
    wait_until(lambda: broker.get_depth(QUEUE) == count - 256, "the worker to hold 256 packs")
    call_broker(broker, "queue_purge", QUEUE)
    wait_for_dead_letters(suite, count - 256)
    wait_for_status(suite, "ci", backlog=256, state="paused")
    suite.run_webrctl("resume", "ci")
    assert endpoint.wait_for_bodies(256) == make_bodies(0, 256)
    assert_lost_letters_replay(suite, endpoint, make_bodies(256, count - 256))


def test_an_empty_broker_makes_dead_letters_and_status_and_retry_still_work(suite, endpoint, new_broker):
    failing = make_subscriber("ci", event=EVENT, url=endpoint.url, retry={"delays": ["1h"]})
    suite.start(failing)
    for number in range(8):  # makes the journal longer than its replacement will be
        suite.publish_events(EVENT, {"old": number})
        wait_for_status(suite, "ci", delivered=number + 1)
    endpoint.set_default_response(503)
    queue_backlog(suite, 10)
    suite.stop()
    suite.start(broker_uri=new_broker().uri)
    assert_lost_letters_replay(suite, endpoint, make_bodies(0, 10))

    endpoint.set_responses(503)
    suite.publish_events(EVENT, {"n": "new"})
    wait_for_status(suite, "ci", state="retrying", backlog=1)
    suite.run_webrctl("retry", "ci", check=False)  # 409 if the delay has ended by itself
    wait_for_status(suite, "ci", state="flowing", backlog=0, delivered=19)
    assert get_json(suite, "history", state="waiting")["items"] == []


def fill_journal(suite):
    """Makes the journal longer than its replacement will be."""
    for number in range(OLD_EVENT_COUNT):
        suite.publish_events(EVENT, {"old": number})
        wait_for_status(suite, "ci", delivered=number + 1)


def test_a_failing_subscriber_is_not_flowing_after_the_broker_is_replaced(suite, endpoint, new_broker):
    suite.start(make_subscriber("ci", event=EVENT, url=endpoint.url, retry={"delays": ["1h"]}))
    fill_journal(suite)
    suite.stop()
    suite.start(broker_uri=new_broker().uri)
    endpoint.set_responses(503)
    suite.publish_events(EVENT, {"n": "new"})
    wait_for_status(suite, "ci", state="retrying", backlog=1)
    suite.run_webrctl("retry", "ci")
    wait_for_status(suite, "ci", state="flowing", backlog=0, delivered=OLD_EVENT_COUNT + 1)


def test_a_clean_stop_repeats_nothing_after_the_broker_is_replaced(suite, endpoint, broker, new_suite, new_broker):
    ci = make_subscriber("ci", event=EVENT, url=endpoint.url, retry={"delays": ["100ms"], "max_attempts": 1000})
    suite.start(ci)
    standby = new_suite(broker.uri).start(ci, only=["webr-worker"])
    fill_journal(suite)
    standby.stop()
    suite.stop()
    broker_uri = new_broker().uri
    suite.start(broker_uri=broker_uri, only=["gerouter"])
    suite.publish_events(EVENT, *make_bodies(0, 5))
    wait_until(lambda: suite.get_metrics("ingest")['webr_outbox_sent_total{outbox="@http"}'] == 5,
               "the broker's confirms")
    suite.dispatch.start()  # routes them together, so the stop returns a pack that is partly delivered
    wait_until(lambda: suite.count_routed_events() == 5, "the events to be routed")
    endpoint.set_default_response(lambda request: 503 if request.json["n"] == 4 else 200)
    suite.worker.start()
    endpoint.wait_for_accepted(OLD_EVENT_COUNT + 4)
    standby.start(broker_uri=broker_uri, only=["webr-worker"])
    suite.worker.stop()
    endpoint.set_default_response(200)
    wait_until(lambda: endpoint.wait_for_accepted(0)[-1].json == {"n": 4}, "the last event")
    assert [request.json for request in endpoint.wait_for_accepted(0)][OLD_EVENT_COUNT:] == make_bodies(0, 5)


def test_a_vhost_wiped_under_running_daemons_makes_dead_letters(suite, endpoint, broker):
    endpoint.set_default_response(503)
    suite.start(make_ci(endpoint))
    queue_backlog(suite, 10)
    wait_for_status(suite, "ci", state="retrying")
    broker.delete()
    broker.node.create_vhost(broker.name)
    assert_lost_letters_replay(suite, endpoint, make_bodies(0, 10))


def test_outcomes_lost_with_the_journal_are_no_loss(suite, endpoint, broker):
    suite.start(make_ci(endpoint), only=NO_WORKER)
    queue_backlog(suite, 30)
    suite.dispatch.stop()
    suite.worker.start()
    endpoint.wait_for_bodies(30)
    suite.worker.stop()
    call_broker(broker, "queue_delete", "webr.journal")
    suite.start()
    wait_for_status(suite, "ci", backlog=0, dead=0)
    assert get_json(suite, "history", state="waiting")["items"] == []
    suite.run_webrctl("status", "--check")
    assert len(endpoint.wait_for_requests(30)) == 30


@pytest.mark.parametrize("has_worker", [True, False])
def test_lost_repeats_make_one_letter_and_none_for_a_delivered_event(suite, endpoint, broker, has_worker):
    suite.start(make_ci(endpoint))
    suite.publish_events(EVENT, {"n": "delivered"}, headers={"Idempotency-Key": "first"})
    wait_for_status(suite, "ci", delivered=1)
    suite.worker.stop()
    suite.publish_events(EVENT, {"n": "delivered"}, headers={"Idempotency-Key": "first"})
    suite.publish_events(EVENT, *[{"n": "lost"}] * 3, headers={"Idempotency-Key": "second"})
    wait_for_status(suite, "ci", backlog=4)
    call_broker(broker, "queue_purge", QUEUE)
    if has_worker:
        suite.worker.start()
    wait_for_status(suite, "ci", backlog=0)
    assert_lost_letters_replay(suite, endpoint, [{"n": "lost"}])


def test_large_lost_events_keep_their_bodies(suite, endpoint, broker):
    bodies = [{"n": number, "text": make_padding(1 << 20)} for number in range(7)]
    suite.start(make_ci(endpoint), only=NO_WORKER)
    suite.publish_events(EVENT, *bodies)
    wait_for_status(suite, "ci", backlog=7)
    call_broker(broker, "queue_purge", QUEUE)
    assert_lost_letters_replay(suite, endpoint, bodies)


def assert_loss_is_reported(suite, source, count):
    wait_until(lambda: suite.run_webrctl("status", "--check", check=False).returncode == 1, "status --check to fail")
    incident, = wait_for_items(suite, "incidents", 1, kind="lost")
    assert (incident["source"], incident["count"]) == (source, count)
    assert incident["since"] <= incident["until"] <= incident["time"]
    result = suite.run_webrctl("status", "--check", check=False)
    assert result.returncode == 1 and f"No copy is left of {count} accepted events" in result.stdout
    run_suggested_command(suite, result, "Then clear this")
    suite.run_webrctl("status", "--check")


@pytest.mark.parametrize("has_later_event", [True, False])
def test_events_purged_from_the_dispatch_queue_become_an_incident(suite, endpoint, broker, has_later_event):
    suite.start(make_ci(endpoint))
    suite.publish_events(EVENT, {"n": "before"})
    wait_for_status(suite, "ci", delivered=1)
    suite.dispatch.stop()
    suite.publish_events(EVENT, *make_bodies(0, 7))
    call_broker(broker, "queue_purge", "webr.dispatch")
    if has_later_event:
        suite.publish_events(EVENT, {"n": "later"})
    suite.dispatch.start()
    assert_loss_is_reported(suite, "webr.dispatch", 7)


def test_a_loss_that_the_history_does_not_cover_becomes_an_incident(suite, endpoint, broker):
    suite.start(make_ci(endpoint), only=NO_WORKER, history={"enabled": False})
    queue_backlog(suite, 9)
    suite.reload(history={"enabled": True})
    call_broker(broker, "queue_purge", QUEUE)
    suite.start()
    assert_loss_is_reported(suite, "ci", 9)
    wait_for_status(suite, "ci", backlog=0, dead=0)


def test_requeues_kills_and_a_standby_raise_no_false_alarm(suite, endpoint, new_suite, broker):
    endpoint.set_default_response(HANG)
    slow = make_subscriber("ci", event=EVENT, url=endpoint.url, timeout="500ms",
                           retry={"delays": ["100ms"], "max_attempts": 1000})
    suite.start(slow, worker={"consumer_timeout": "2s"})
    standby = new_suite(broker.uri).start(slow, only=["webr-dispatch", "webr-worker"],
                                          worker={"consumer_timeout": "2s"})
    queue_backlog(suite, 40)
    wait_for_status(standby, "ci", backlog=40)
    for daemon in [suite.worker, suite.dispatch, standby.worker]:
        endpoint.wait_for_requests(len(endpoint.wait_for_requests(0)) + 5)
        daemon.kill()
        daemon.start()
    endpoint.set_default_response(200)
    for instance in [suite, standby]:
        wait_for_status(instance, "ci", backlog=0, dead=0, missing=0)
        instance.run_webrctl("status", "--check")
    assert {request.json["n"] for request in endpoint.wait_for_accepted(40)} == set(range(40))


def count_consumers(broker, queue):
    with broker.connect() as connection:
        return connection.channel().queue_declare(queue, passive=True).method.consumer_count


def remove_subscriber_with_backlog(suite, endpoint):
    other = make_subscriber("other", event=EVENT, url=endpoint.url, filter="false")
    suite.start(other, only=NO_WORKER)
    owner = suite.request_admin("POST", "/api/v1/registrations/subscribers", {"name": "ci"}).json
    registration = {"subscriber": "ci", "name": "hook", "event": EVENT, "url": endpoint.url}
    hook = suite.request_admin("POST", "/api/v1/registrations/subscriptions", registration).json
    queue_backlog(suite, 4)
    for path in [f"subscriptions/{hook['id']}", f"subscribers/{owner['id']}"]:
        assert suite.request_admin("DELETE", f"/api/v1/registrations/{path}").status < 300


def test_status_shows_the_backlog_of_a_removed_subscriber(suite, endpoint):
    remove_subscriber_with_backlog(suite, endpoint)
    wait_for_status(suite, "ci", state="removed", backlog=4)


def test_the_backlog_of_a_subscriber_that_no_worker_knew_is_found(suite, endpoint, broker):
    remove_subscriber_with_backlog(suite, endpoint)
    suite.start()
    wait_until(lambda: len(suite.run_webrctl_json("dead", "list")) == 4, "four dead letters", 90)
    wait_until(lambda: count_consumers(broker, QUEUE) == 0, "the subscriber's channel to close")
    assert [subscriber["name"] for subscriber in get_json(suite, "status")["subscribers"]] == ["other"]


def test_a_deleted_subscriber_keeps_no_channel(suite, endpoint, broker):
    other = make_subscriber("other", event=EVENT, url=endpoint.url)
    suite.start(make_ci(endpoint), other)
    assert count_consumers(broker, QUEUE) == 1
    suite.reload(other)
    wait_until(lambda: count_consumers(broker, QUEUE) == 0, "the subscriber's channel to close")


def test_a_backlog_that_its_worker_does_not_move_is_stalled(suite, endpoint):
    suite.start(make_subscriber("ci", event=EVENT, url=endpoint.url, timeout="200ms"))
    suite.worker.freeze()
    try:
        suite.publish_events(EVENT, {"n": 1})
        wait_for_status(suite, "ci", state="stalled", backlog=1)
        assert suite.run_webrctl("status", "--check", check=False).returncode == 1
    finally:
        suite.worker.thaw()
    wait_for_status(suite, "ci", state="flowing", backlog=0, dead=0)
