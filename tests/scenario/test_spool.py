"""A destination's queue that takes no packs delays no other destination: its packs wait in the dispatcher's spool."""

import contextlib

import pika
import pytest

from support import make_subscriber, wait_until
from support.queue_creation import ORDERED_QUEUE_ARGUMENTS, begin_queue_creation, get_marker_name, wait_until_created

QUEUE = "webr.deliver.blocked"
EVENT_COUNT = 300  # each is a pack of its own, so these exceed the dispatcher's prefetch


def make_subscribers(endpoint):
    return [make_subscriber("blocked", event="Blocked", url=f"{endpoint.origin}/blocked"),
            make_subscriber("other", event="Other", url=f"{endpoint.origin}/other")]


def wait_for_bodies(endpoint, path, count):
    def get_bodies():
        return [request.json for request in endpoint.received if request.path == path]
    wait_until(lambda: len(get_bodies()) >= count, f"{count} requests to {path}")
    return get_bodies()


def wait_until_spooled(suite, count):
    wait_until(lambda: suite.get_metrics().get("webr_dispatch_spooled_deliveries") == count,
               f"{count} spooled deliveries")


def list_spool(suite):
    return sorted((suite.state_dir / "dispatch/spool").iterdir())


@contextlib.contextmanager
def refuse_packs(suite, broker, endpoint):
    """Starts the suite without its worker, and fills QUEUE beyond a `reject-publish` limit with empty packs."""
    suite.start(*make_subscribers(endpoint), only=["gerouter", "webr-dispatch"])
    with broker.connect() as connection:
        connection.channel().queue_declare(QUEUE, durable=True, arguments=ORDERED_QUEUE_ARGUMENTS)
    wait_until_created(broker, QUEUE)
    path = f"/policies/{broker.name}/limit"
    broker.node.call_api("PUT", path, {"pattern": f"^{QUEUE}$", "apply-to": "queues",
                                       "definition": {"max-length": 1, "overflow": "reject-publish"}})
    with broker.connect() as connection:
        holder = connection.channel()
        holder.basic_qos(prefetch_count=1)
        holder.basic_consume(QUEUE, lambda *_: None)  # the active consumer, so that the worker receives nothing

        def is_refused():
            try:
                broker.publish_messages("", QUEUE, b"WEBRPACK\x01\x00", content_type="application/vnd.webr.pack")
            except pika.exceptions.NackError:
                return True
            return False
        wait_until(is_refused, "the queue to refuse")
        suite.start()
        yield
        broker.node.call_api("DELETE", path)


def test_a_queue_that_refuses_delays_no_other(suite, broker, endpoint):
    with refuse_packs(suite, broker, endpoint):
        suite.publish_events("Blocked", *range(EVENT_COUNT))
        suite.publish_events("Other", 1)
        assert wait_for_bodies(endpoint, "/other", 1) == [1]
        wait_until_spooled(suite, EVENT_COUNT)
        assert suite.get_metrics()["webr_dispatch_failing_queues"] == 1
    suite.publish_events("Blocked", EVENT_COUNT)
    assert wait_for_bodies(endpoint, "/blocked", EVENT_COUNT + 1) == list(range(EVENT_COUNT + 1))
    wait_until_spooled(suite, 0)
    assert list_spool(suite) == []


def test_a_queue_that_is_being_created_delays_no_other(suite, broker, endpoint):
    with broker.connect() as connection:
        channel = connection.channel()
        channel.queue_declare(get_marker_name(QUEUE), exclusive=True)
        begin_queue_creation(channel, QUEUE, ORDERED_QUEUE_ARGUMENTS)
        suite.start(*make_subscribers(endpoint), wait=False)
        suite.gerouter.wait_until_healthy()
        suite.publish_events("Other", 0)
        wait_for_bodies(endpoint, "/other", 1)  # until then, gerouter's outbox gathers events into few packs
        suite.publish_events("Blocked", *range(EVENT_COUNT))
        suite.publish_events("Other", 1)
        assert wait_for_bodies(endpoint, "/other", 2) == [0, 1]
        channel.exchange_delete(get_marker_name(QUEUE))
    assert wait_for_bodies(endpoint, "/blocked", EVENT_COUNT) == list(range(EVENT_COUNT))


def test_the_spool_survives_a_stop_and_a_kill(suite, broker, endpoint):
    with refuse_packs(suite, broker, endpoint):
        suite.publish_events("Blocked", 0, 1)
        wait_until_spooled(suite, 2)
        suite.dispatch.restart()
        assert broker.get_depth("webr.dispatch") == 0
        suite.publish_events("Blocked", 2, 3)
        wait_until_spooled(suite, 4)
        suite.dispatch.kill()
        suite.publish_events("Blocked", 4)
    suite.dispatch.start()
    assert wait_for_bodies(endpoint, "/blocked", 5) == list(range(5))


@pytest.mark.parametrize("damaged_index", [0, 1])
def test_a_damaged_pack_is_skipped_and_reported(suite, broker, endpoint, damaged_index):
    with refuse_packs(suite, broker, endpoint):
        for number in range(3):
            suite.publish_events("Blocked", number)
            wait_until_spooled(suite, number + 1)
        suite.dispatch.stop()
        path = list_spool(suite)[damaged_index]
        path.write_bytes(path.read_bytes()[:-8] + b"\xff" * 8)
    suite.dispatch.start()
    assert wait_for_bodies(endpoint, "/blocked", 2) == [number for number in range(3) if number != damaged_index]
    wait_until(lambda: path.name in suite.request_admin("GET", "/api/v1/incidents").text, "the incident")


def test_an_unwritable_spool_falls_back_on_back_pressure(suite, broker, endpoint):
    (suite.state_dir / "dispatch").mkdir(parents=True)
    (suite.state_dir / "dispatch/spool").touch()
    with refuse_packs(suite, broker, endpoint):
        suite.publish_events("Blocked", 0, 1, 2)
        suite.dispatch.wait_for_log("cannot spool the deliveries for blocked")
        wait_until(lambda: suite.get_metrics()["webr_dispatch_unconfirmed_deliveries"] == 3, "the deliveries in memory")
        suite.dispatch.kill()
    suite.dispatch.start()
    assert wait_for_bodies(endpoint, "/blocked", 3) == [0, 1, 2]


def test_a_standby_waits_for_the_spool_of_the_dispatcher_that_it_replaces(suite, broker, endpoint, new_suite):
    standby = new_suite(broker.uri)
    with refuse_packs(suite, broker, endpoint):
        standby.start(*make_subscribers(endpoint), only=["webr-dispatch"])
        suite.publish_events("Blocked", 0, 1)
        wait_until_spooled(suite, 2)
        suite.dispatch.stop()
        suite.publish_events("Blocked", 2, 3)
        wait_until_spooled(standby, 2)
    suite.publish_events("Other", 1)
    assert wait_for_bodies(endpoint, "/other", 1) == [1]
    standby.dispatch.wait_for_log("another dispatcher has earlier packs")
    suite.dispatch.start()
    assert wait_for_bodies(endpoint, "/blocked", 4) == [0, 1, 2, 3]
