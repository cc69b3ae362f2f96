"""gerouter rebuilds an outbox that is damaged or deleted, and its sequence survives a clock step."""

import shutil

import pytest

from support import make_subscriber, wait_until
from support.clock import HOUR, WallClock
from support.settings import EVENT

PAGE_SIZE = 4096
EVENT_COUNT = 40


def make_body(number):
    return [number, f"<{number}>" * 400]


def wait_for_incidents(suite, kind):
    return wait_until(lambda: suite.request_admin("GET", f"/api/v1/incidents?kind={kind}").json["items"],
                      f"a {kind} incident")


@pytest.fixture
def outbox_path(suite, relay, endpoint):
    """The path of an outbox.db with EVENT_COUNT events, in a running gerouter that cannot reach the broker."""
    relay.refuse_connections()
    suite.start(make_subscriber("ci", url=endpoint.url), broker_uri=relay.uri, only=["gerouter"])
    suite.publish_events(EVENT, *map(make_body, range(EVENT_COUNT)))
    return suite.state_dir / "outbox/@http/outbox.db"


def write_zeros(path, offset, size):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(size))


def receive_all_events(suite, relay, endpoint):
    """Publishes one more event, and returns the numbers of those that are delivered before it."""
    relay.restore()
    suite.start()
    suite.publish_events(EVENT, make_body(-1))
    bodies = []
    while make_body(-1) not in bodies:
        bodies = endpoint.wait_for_bodies(len(bodies) + 1)
    assert bodies == [make_body(number) for number, _ in bodies]
    return [number for number, _ in bodies[:-1]]


@pytest.mark.parametrize("zeroed_size", [16, PAGE_SIZE])
def test_damaged_events_are_counted_and_the_rest_delivered(suite, relay, endpoint, outbox_path, zeroed_size):
    suite.gerouter.stop()
    offset = outbox_path.read_bytes().index(b"<20>" * 100)
    write_zeros(outbox_path, offset - offset % zeroed_size + zeroed_size % PAGE_SIZE, zeroed_size)
    numbers = receive_all_events(suite, relay, endpoint)
    lost_numbers = set(range(EVENT_COUNT)) - set(numbers)
    assert numbers == sorted(set(numbers)) and {20} <= lost_numbers <= {19, 20, 21}
    [incident] = wait_for_incidents(suite, "lost")
    assert incident["count"] == len(lost_numbers) and incident["since"] <= incident["until"]
    [quarantined_path] = outbox_path.parent.glob("outbox.db.damaged-????????")
    assert str(quarantined_path) in wait_for_incidents(suite, "damaged")[0]["detail"]


def test_zeroed_header_loses_nothing(suite, relay, endpoint, outbox_path):
    suite.gerouter.stop()
    write_zeros(outbox_path, 0, PAGE_SIZE)
    assert receive_all_events(suite, relay, endpoint) == list(range(EVENT_COUNT))
    assert "and 0 are lost" in wait_for_incidents(suite, "damaged")[0]["detail"]


def test_event_accepted_after_state_dir_is_deleted_survives_a_kill(suite, relay, endpoint, outbox_path):
    suite.state_dir.rename(suite.directory / "deleted")
    shutil.rmtree(suite.directory / "deleted")
    suite.publish_events(EVENT, make_body(EVENT_COUNT))
    suite.gerouter.kill()
    assert receive_all_events(suite, relay, endpoint) == list(range(EVENT_COUNT + 1))
    assert "deleted or replaced" in wait_for_incidents(suite, "damaged")[0]["detail"]


def test_replaced_outbox_is_rebuilt_while_idle(suite, relay, endpoint, outbox_path):
    replacement_path = suite.directory / "replacement"
    replacement_path.touch()
    replacement_path.replace(outbox_path)
    suite.gerouter.wait_for_log("deleted or replaced")
    suite.gerouter.kill()
    assert receive_all_events(suite, relay, endpoint) == list(range(EVENT_COUNT))


def test_inbox_id_rises_across_a_kill_and_a_clock_step_back(suite, endpoint):
    clock = WallClock(suite.gerouter)
    suite.start(make_subscriber("ci", url=endpoint.url), only=["gerouter"])
    first_id = suite.publish_events(EVENT, [0]).json["Response"]["Int"]
    suite.gerouter.kill()
    clock.set_offset(-HOUR)
    suite.gerouter.start()
    assert suite.publish_events(EVENT, [1]).json["Response"]["Int"] > first_id
