"""A Gerrit bridge recovers from damage to gerrit.db, and catches up even if its wall clock is wrong."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

import shutil
import time

import pytest

from support import make_subscriber, wait_until
from support.clock import DAY, HOUR, WallClock
from support.gerrit import encode_event, gerrit, get_change_numbers, make_event
from support.gerrit_events_log import EventsLog
from support.secret_scan import find_secrets, read_files

PAGE_SIZE = 4096
WAITING_COUNT = 30


@pytest.fixture
def log(gerrit, servers):
    gerrit.log = servers.enter_context(EventsLog())
    return gerrit.log


def get_waiting_size(suite):
    return suite.get_metrics("ingest")['webr_gerrit_waiting_bytes{gerrit="review"}']


def send_unlogged_event(suite, gerrit, number):
    """The event is buffered in gerrit.db, and the events-log does not have it."""
    size_before = get_waiting_size(suite)
    gerrit.send_chunks(encode_event({**make_event(number), "padding": f"[{number}]" * 200}) + b"\n")
    wait_until(lambda: get_waiting_size(suite) > size_before, "the event to be buffered")


@pytest.fixture
def database_path(suite, broker, gerrit, log):
    """The path of a running gerouter's gerrit.db, in which events 1 to WAITING_COUNT wait for a catch-up."""
    broker.bind_queue("gerrit.event")
    suite.start(only=["gerouter"], gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    gerrit.send_chunks(encode_event(make_event(0)) + b"\n")
    broker.consume_messages("observer", 1)
    log.status = 503
    suite.gerouter.restart()
    gerrit.wait_for_stream(2)
    for number in range(1, WAITING_COUNT + 1):
        send_unlogged_event(suite, gerrit, number)
    return suite.state_dir / "outbox/review/gerrit.db"


def receive_all_events(suite, broker, gerrit, log):
    log.status = 200
    suite.start()
    gerrit.wait_for_stream(3)
    gerrit.emit_events(make_event(-1))
    received = []
    while -1 not in received:
        received += get_change_numbers(
            message.json for message in broker.consume_messages("observer", max(broker.get_depth("observer"), 1)))
    return received[:-1]


@pytest.mark.parametrize("damaged_part", ["bytes", "page", "header"])
def test_damaged_database_is_rebuilt_and_its_loss_counted(suite, broker, gerrit, log, database_path, damaged_part):
    suite.gerouter.stop()
    contents = database_path.read_bytes()
    offset = contents.index(b"[15]" * 100)
    offset, size, max_lost_count = {"bytes": (offset, 16, 1), "page": (offset - offset % PAGE_SIZE, PAGE_SIZE, 4),
                                    "header": (0, PAGE_SIZE, WAITING_COUNT)}[damaged_part]
    database_path.write_bytes(contents[:offset] + bytes(size) + contents[offset + size:])
    received = receive_all_events(suite, broker, gerrit, log)
    lost_count = WAITING_COUNT - len(received)
    assert received == sorted(set(received) - {0, 15}) and lost_count <= max_lost_count
    [incident] = wait_until(lambda: suite.request_admin("GET", "/api/v1/incidents?kind=lost").json["items"],
                            "the incident")
    assert incident["count"] == lost_count
    assert list(database_path.parent.glob("gerrit.db.damaged-*"))


def test_deleted_database_is_rebuilt_with_its_waiting_events(suite, broker, gerrit, log, database_path):
    database_path.parent.rename(suite.directory / "deleted")
    shutil.rmtree(suite.directory / "deleted")
    send_unlogged_event(suite, gerrit, WAITING_COUNT + 1)
    suite.gerouter.stop()
    assert receive_all_events(suite, broker, gerrit, log) == list(range(1, WAITING_COUNT + 2))


@pytest.mark.parametrize("offset_seconds", [HOUR, -3 * DAY])
def test_first_gap_is_caught_up_with_a_wrong_clock(suite, broker, gerrit, log, offset_seconds):
    queue = broker.bind_queue("gerrit.event")
    WallClock(suite.gerouter, offset_seconds)
    log.store_events(make_event(0, int(time.time()) - 600), delay_s=0)
    suite.start(only=["gerouter"], gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    gerrit.stop()
    log.store_events(make_event(1), delay_s=0)
    gerrit.start()
    suite.gerouter.wait_for_log("caught up, with")
    gerrit.emit_events(make_event(2))
    assert get_change_numbers(message.json for message in broker.consume_messages(queue, 1)) == [1]


def test_second_gerouter_repeats_nothing_after_two_days(suite, new_suite, broker, gerrit, log, endpoint):
    other = new_suite(broker.uri)
    clock = WallClock(other.gerouter)
    for instance, only in (suite, ["gerouter", "webr-dispatch", "webr-worker"]), (other, ["gerouter"]):
        instance.start(make_subscriber("ci", event="Gerrit.*", url=endpoint.url), gerrits=[gerrit.make_settings()],
                       only=only)
        instance.gerouter.wait_for_log("streaming events")
    other.gerouter.stop()
    gerrit.emit_events(make_event(1), make_event(2))
    endpoint.wait_for_requests(2)
    suite.gerouter.stop()
    suite.worker.restart()
    clock.set_offset(2 * DAY)
    other.gerouter.start()
    other.gerouter.wait_for_log("caught up, with 2 events")
    gerrit.emit_events(make_event(3))
    assert get_change_numbers(endpoint.wait_for_bodies(3)) == [1, 2, 3]


def test_forwarded_events_are_removed_from_the_database_and_the_outbox(suite, broker, gerrit, log, database_path):
    def find_body():
        return find_secrets(read_files(database_path.parent), ["[7]" * 20])

    assert find_body()
    suite.gerouter.stop()
    assert receive_all_events(suite, broker, gerrit, log) == list(range(1, WAITING_COUNT + 1))
    suite.gerouter.restart()
    wait_until(lambda: not find_body(), "the scrub of both files")
