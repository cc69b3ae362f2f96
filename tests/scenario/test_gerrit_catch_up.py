"""Events that Gerrit emits while gerouter is disconnected are fetched from the events-log plugin."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

import hashlib
import time

import pytest

from support import make_subscriber, wait_until
from support.gerrit import STREAMING_MESSAGE, encode_event, gerrit, get_change_numbers, make_event
from support.gerrit_events_log import PASSWORD, EventsLog

CAUGHT_UP_MESSAGE = "caught up, with"


@pytest.fixture
def log(gerrit, servers):
    gerrit.log = servers.enter_context(EventsLog(utc_offset_hours=5.75))
    return gerrit.log


@pytest.fixture
def consume_numbers(suite, broker, gerrit, log):
    """Starts gerouter, passes event 0 through it, and returns a function that consumes the next events' numbers."""
    def consume_numbers(count):
        return get_change_numbers(message.json for message in broker.consume_messages(queue, count))

    queue = broker.bind_queue("gerrit.event")
    suite.start(only=["gerouter"], gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    gerrit.emit_events(make_event(0))
    assert consume_numbers(1) == [0]
    return consume_numbers


@pytest.mark.parametrize("count, row_limit", [(600, 250), pytest.param(12_000, 5000, marks=pytest.mark.long)])
def test_an_outage_reaches_a_webhook_once_each_and_before_live_events(suite, broker, gerrit, log, endpoint, count,
                                                                      row_limit):
    log.row_limit, start = row_limit, int(time.time()) - 1000
    queue = broker.bind_queue("gerrit.event")
    suite.start(make_subscriber("ci", event="Gerrit.*", url=endpoint.url), gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    log.store_events(make_event(-1, start - 5))
    gerrit.emit_events(make_event(0, start))
    endpoint.wait_for_requests(1)
    gerrit.stop()
    missed = [make_event(n, start + n * 20 // count) for n in range(1, count)]
    gerrit.emit_events(*missed)
    log.store_events(*(make_event(-2, event["eventCreatedOn"]) for event in missed[::10]), hidden=True)
    gerrit.start()
    gerrit.wait_for_stream(2)
    gerrit.emit_events(make_event(count), make_event(count + 1))
    endpoint.wait_for_requests(count + 2, timeout_s=30 + count // 50)
    log.store_events(make_event(count + 2, start + 3), delay_s=0)
    bodies = endpoint.wait_for_bodies(count + 3)
    assert sorted(get_change_numbers(bodies[:count])) == list(range(count))
    assert get_change_numbers(bodies[count:]) == [count, count + 1, count + 2]
    created_times = [body["eventCreatedOn"] for body in bodies[:-1]]
    assert created_times == sorted(created_times)
    assert {body["provider"]["event_id"] for body in bodies[1:count]} == {
        hashlib.sha256(encode_event(event)).hexdigest() for event in missed}
    gerrit.emit_events(make_event(count + 3))
    assert get_change_numbers(message.json for message in broker.consume_messages(queue, count + 4)) == [
        *get_change_numbers(bodies), count + 3]
    assert PASSWORD not in suite.gerouter.log


def test_equal_events_and_waiting_ones_survive_a_kill_during_a_catch_up(suite, gerrit, log, consume_numbers):
    now = int(time.time())
    duplicate = make_event(1, now + 1)
    gerrit.emit_events(duplicate)
    assert consume_numbers(1) == [1]
    wait_until(lambda: suite.get_metrics("ingest")['webr_outbox_events{outbox="review"}'] == 0, "the broker's confirm")
    suite.gerouter.kill()
    gerrit.emit_events(duplicate, make_event(2, now + 2))
    log.status = 503
    suite.gerouter.start()
    gerrit.wait_for_stream(2)
    gerrit.send_chunks(encode_event(make_event(3, now + 3)) + b"\n")  # not stored in the events-log
    wait_until(lambda: suite.get_metrics("ingest")['webr_gerrit_waiting_bytes{gerrit="review"}'],
               "the event to be buffered")
    suite.gerouter.kill()
    gerrit.emit_events(make_event(4, now + 4))
    log.status = 200
    suite.gerouter.start()
    gerrit.wait_for_stream(3)
    gerrit.emit_events(make_event(5, now + 5))
    assert consume_numbers(5) == [1, 2, 3, 4, 5]


def test_a_disk_that_fills_during_a_catch_up_keeps_the_order(suite, gerrit, log, disk, consume_numbers):
    def get_waiting_size():
        return suite.get_metrics("ingest")['webr_gerrit_waiting_bytes{gerrit="review"}']

    def emit_buffered_event(number):
        before = get_waiting_size()
        gerrit.emit_events(make_event(number, now + number))
        wait_until(lambda: get_waiting_size() > before, f"event {number} to be buffered")

    now, log.status = int(time.time()), 503
    gerrit.stop()
    gerrit.emit_events(make_event(1, now + 1))
    gerrit.start()
    gerrit.wait_for_stream(2)
    emit_buffered_event(2)
    with disk.simulate_full():
        emit_buffered_event(3)
        suite.gerouter.wait_for_log("until that disk has free space")
    emit_buffered_event(4)
    log.status = 200
    assert consume_numbers(4) == [1, 2, 3, 4]


def test_dropped_events_are_inserted_in_order(gerrit, log, consume_numbers):
    events = [make_event(n, int(time.time()) + n) for n in range(1, 5)]
    log.store_events(*events)
    gerrit.send_chunks(b'{"type":"dropped-output"}\n', encode_event(events[0]) + b"\n", encode_event(events[3]) + b"\n")
    assert consume_numbers(4) == [1, 2, 3, 4]


def test_a_stream_that_hangs_is_detected_and_replaced(suite, gerrit, log, consume_numbers):
    suite.reload(gerrits=[gerrit.make_settings(events_log=log.make_settings(check_after="200ms"))])
    log.store_events(make_event(1), delay_s=0)
    assert consume_numbers(1) == [1]
    suite.gerouter.wait_for_log("the stream hangs")
    gerrit.wait_for_stream(2)


def test_a_log_that_refuses_blocks_nothing_and_is_read_once_it_recovers(suite, gerrit, log, consume_numbers):
    log.status = 401
    gerrit.stop()
    gerrit.emit_events(make_event(1))
    gerrit.start()
    gerrit.wait_for_stream(2)
    gerrit.emit_events(make_event(2))
    assert consume_numbers(1) == [2]
    suite.gerouter.wait_for_log("answered 401: check events_log's user and password")
    suite.gerouter.wait_for_log("gap from .* may be missing")
    log.status = 200
    suite.gerouter.wait_for_log(CAUGHT_UP_MESSAGE)
    gerrit.emit_events(make_event(3))
    assert consume_numbers(2) == [1, 3]


def test_two_gerouters_give_each_webhook_once_and_either_may_stop(suite, new_suite, broker, gerrit, log, endpoint):
    other = new_suite(broker.uri)
    for instance, only in (suite, ["gerouter", "webr-dispatch", "webr-worker"]), (other, ["gerouter"]):
        instance.start(make_subscriber("ci", event="Gerrit.*", url=endpoint.url), gerrits=[gerrit.make_settings()],
                       only=only)
        instance.gerouter.wait_for_log(STREAMING_MESSAGE)
    duplicate = make_event(1)
    gerrit.emit_events(duplicate, duplicate, make_event(2))
    endpoint.wait_for_requests(3)
    other.gerouter.kill()
    gerrit.emit_events(make_event(3))
    endpoint.wait_for_requests(4)
    other.gerouter.start()
    other.gerouter.wait_for_log(CAUGHT_UP_MESSAGE)
    suite.gerouter.stop()
    gerrit.emit_events(make_event(4))
    assert get_change_numbers(endpoint.wait_for_bodies(5)) == [1, 1, 2, 3, 4]
