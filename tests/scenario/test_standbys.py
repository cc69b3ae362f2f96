"""Several instances of each daemon on one broker, each with its own state directory."""

import contextlib
import sqlite3
import time

import pytest

from support import HANG, Reply, make_subscriber, wait_until
from support.deliveries import deduplicate_requests, wait_for_all_deliveries
from support.journal import encode_delivery_batch
from support.queue_creation import get_marker_name
from support.settings import EVENT, make_broker
from support.traffic import Traffic

WORKER, DISPATCHER = ["webr-worker"], ["webr-dispatch"]


@pytest.fixture
def standby(suite, broker, new_suite, endpoint):
    """A second machine with a worker, started once the first owns the subscriber. It uses the URL path /standby."""
    suite.start(make_subscriber("ci", url=f"{endpoint.origin}/first"))
    return new_suite(broker.uri).start(make_subscriber("ci", url=f"{endpoint.origin}/standby"), only=WORKER)


def test_shards_divide_the_subscribers_and_each_is_served_once(suite, broker, new_suite, endpoint):
    names = [f"s{number}" for number in range(9)]

    def make_subscribers(shard):
        return [make_subscriber(name, url=f"{endpoint.origin}/{name}/{shard}") for name in names]

    suite.start(*make_subscribers("none"), only=["gerouter", "webr-dispatch"])
    for shard in 1, 2, 3:
        machine = new_suite(broker.uri)
        machine.worker.command += ["--shard", f"{shard}/3"]
        machine.start(*make_subscribers(shard), only=WORKER)
    suite.publish_events(EVENT, 1, 2, 3)

    served = {}
    for request in endpoint.wait_for_requests(27):
        served.setdefault(tuple(request.path.split("/")[1:]), []).append(request.json)
    assert sorted(name for name, _ in served) == names
    assert {shard for _, shard in served} == {"1", "2", "3"}
    assert list(served.values()) == [[1, 2, 3]] * 9


@pytest.mark.parametrize("keyed", [True, False])
def test_a_standby_takes_over_after_a_stop_with_no_repeat(suite, standby, endpoint, keyed):
    endpoint.set_default_response(Reply(delay=0.002))
    with Traffic(suite, events_per_publisher=100, is_keyed=keyed) as traffic:
        endpoint.wait_for_requests(100)
        suite.worker.stop()
    requests = wait_for_all_deliveries(suite, endpoint)
    traffic.assert_delivered_in_order(requests)
    assert (requests[0].path, endpoint.received[-1].path) == ("/first", "/standby")


def test_a_standby_takes_over_after_kill_9_and_repeats_only_the_last_second(suite, standby, endpoint):
    suite.dispatch.stop()
    with Traffic(suite, events_per_publisher=100, is_keyed=False) as traffic:
        endpoint.set_default_response(Reply(delay=0.02))
    suite.dispatch.start()  # so the packs are large, and none is acknowledged before the kill
    endpoint.wait_for_requests(150)
    suite.worker.kill()
    endpoint.set_default_response(200)

    requests = wait_for_all_deliveries(suite, endpoint)
    traffic.assert_delivered_in_order(deduplicate_requests(requests))
    before = {request.body: request.time for request in requests if request.path == "/first"}
    repeated = [before[request.body] for request in requests if request.path == "/standby" and request.body in before]
    assert all(max(before.values()) - sent < 1.5 for sent in repeated)


def test_a_keyed_retry_is_suppressed_by_a_worker_that_never_saw_the_event(suite, broker, new_suite, endpoint):
    ci = make_subscriber("ci", url=endpoint.url)
    suite.start(ci).publish_events(EVENT, 1, headers={"Idempotency-Key": "build-1"})
    endpoint.wait_for_requests(1)
    suite.stop()

    replacement = new_suite(broker.uri).start(ci)
    replacement.publish_events(EVENT, 1, headers={"Idempotency-Key": "build-1"})
    assert [request.json for request in wait_for_all_deliveries(replacement, endpoint)] == [1]


def test_a_new_worker_has_read_the_journal_before_it_stands_by(suite, broker, new_suite, endpoint):
    ci = make_subscriber("ci", url=endpoint.url)
    suite.start(ci).stop()
    batches = [encode_delivery_batch("ci", range(first, first + 500)) for first in range(0, 50_000, 500)]
    broker.publish_messages("", "webr.journal", *batches)
    new_instance = new_suite(broker.uri).start(ci, only=WORKER)
    new_instance.stop()
    with contextlib.closing(sqlite3.connect(next(new_instance.state_dir.rglob("ledger.db")))) as ledger:
        assert ledger.execute("SELECT count(*) FROM settled").fetchone() == (50_000,)


@pytest.mark.parametrize("fault", ["frozen", "cut off"])
def test_a_worker_that_was_replaced_starts_no_request_until_it_is_the_owner_again(
        suite, broker, relay, new_suite, endpoint, fault):
    old = new_suite().start(make_subscriber("ci", url=f"{endpoint.origin}/old"), only=WORKER,
                            brokers=[make_broker(relay.uri, heartbeat="2s")])
    suite.start(make_subscriber("ci", url=f"{endpoint.origin}/new"))
    endpoint.set_responses(HANG)
    suite.publish_events(EVENT, 1, 2, 3)
    wait_until(lambda: old.get_metrics("worker")['webr_worker_requests_in_flight{subscriber="ci"}'],
               "the first request")
    endpoint.wait_for_requests(1)

    old.worker.freeze() if fault == "frozen" else relay.drop_traffic()
    endpoint.wait_for_requests(4)
    endpoint.release_requests()  # the old worker now has its response, and holds events 2 and 3
    old.worker.thaw()
    wait_until(lambda: not old.get_metrics("worker")['webr_worker_requests_in_flight{subscriber="ci"}'],
               "the old worker to process the response")
    relay.restore()
    old.worker.wait_for_log(r"\(reader\): connected")
    old.worker.wait_until_healthy()
    suite.publish_events(EVENT, 4)
    endpoint.wait_for_requests(5)
    suite.worker.stop()
    suite.publish_events(EVENT, 5)

    assert [(request.path, request.json) for request in endpoint.wait_for_requests(6)] == [
        ("/old", 1), ("/new", 1), ("/new", 2), ("/new", 3), ("/new", 4), ("/old", 5)]


def test_a_worker_that_is_cut_off_stops_before_its_standby_starts(suite, broker, relay, new_suite, endpoint):
    new_suite().start(make_subscriber("ci", url=f"{endpoint.origin}/old", retry={"delays": ["20ms"]}), only=WORKER,
                      brokers=[make_broker(relay.uri, heartbeat="2s")])
    suite.start(make_subscriber("ci", url=f"{endpoint.origin}/new"))
    endpoint.set_default_response(lambda request: 503 if request.path == "/old" else 200)
    suite.publish_events(EVENT, 1)
    endpoint.wait_for_requests(3)
    relay.drop_traffic()

    [accepted] = endpoint.wait_for_accepted(1)
    time.sleep(0.2)  # ten retry delays of the old worker
    assert endpoint.received[-1] is accepted


def test_a_worker_that_is_cut_off_in_a_backlog_has_only_its_last_second_repeated(suite, relay, new_suite, endpoint):
    ci = make_subscriber("ci", url=f"{endpoint.origin}/new")
    suite.start(ci, only=["gerouter", "webr-dispatch"]).publish_events(EVENT, *range(200))
    endpoint.set_default_response(lambda request: Reply(delay=0.03) if request.path == "/old" else 200)
    new_suite().start(make_subscriber("ci", url=f"{endpoint.origin}/old"), only=WORKER,
                      brokers=[make_broker(relay.uri, heartbeat="3s")])
    endpoint.wait_for_requests(5)
    relay.drop_traffic()
    suite.start()

    requests = wait_for_all_deliveries(suite, endpoint)
    assert [request.json for request in deduplicate_requests(requests)] == list(range(200))
    before = {request.body: request.time for request in requests if request.path == "/old"}
    repeated = [before[request.body] for request in requests if request.path == "/new" and request.body in before]
    assert repeated and max(repeated) - min(repeated) < 2


def test_a_journal_that_stalls_on_a_broker_that_answers_does_not_stop_delivery(suite, broker, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url), brokers=[make_broker(broker.uri, heartbeat="10m")])
    endpoint.set_default_response(Reply(delay=0.03))
    suite.publish_events(EVENT, *range(100))
    endpoint.wait_for_requests(1)
    with broker.connect() as connection:
        channel = connection.channel()
        # So that no daemon can recreate the journal.
        channel.queue_declare(get_marker_name("webr.journal"), exclusive=True)
        channel.queue_delete("webr.journal")
        assert endpoint.wait_for_bodies(100) == list(range(100))


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_standby_dispatcher_takes_over_with_no_repeat(suite, broker, new_suite, endpoint, end):
    subscribers = [make_subscriber("ci", url=endpoint.url)]
    suite.start(*subscribers)
    new_suite(broker.uri).start(*subscribers, only=DISPATCHER)
    with Traffic(suite, is_keyed=False) as traffic:
        endpoint.wait_for_requests(200)
        getattr(suite.dispatch, end)()
        traffic.wait_for_more()
    traffic.assert_delivered_in_order(wait_for_all_deliveries(suite, endpoint))


def test_the_daemons_move_along_the_list_of_nodes(suite, broker, new_relay, endpoint):
    dead, first, second = relays = [new_relay(broker.port) for _ in range(3)]
    dead.refuse_connections()
    suite.start(make_subscriber("ci", url=endpoint.url),
                broker_uri=[broker.get_uri_for_port(relay.port) for relay in relays])
    with Traffic(suite, is_keyed=False) as traffic:
        endpoint.wait_for_requests(100)
        assert first.connection_count > 0
        first.refuse_connections()
        endpoint.wait_for_requests(traffic.total + 100)
        dead.restore()
        second.refuse_connections()
        endpoint.wait_for_requests(traffic.total + 100)
    traffic.assert_delivered_in_order(wait_for_all_deliveries(suite, endpoint))
