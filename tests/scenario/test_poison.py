"""An event that crashes a daemon becomes a dead letter, and the next event is processed."""

import pytest

from support import make_subscriber
from support.dead_letters import read_dead_letter_headers
from support.settings import EVENT


@pytest.mark.parametrize("name", ["dispatch", "worker"])
def test_an_event_that_crashed_a_daemon_twice_becomes_a_dead_letter(suite, broker, endpoint, name):
    daemon = getattr(suite, name)
    suite.start(make_subscriber("ci", url=endpoint.url))
    daemon.stop()
    observer = broker.bind_queue("webr.event", exchange_type=None)
    suite.publish_events(EVENT, 1, 2)
    poison = broker.consume_messages(observer, 2)[0].properties.message_id
    # No input is known to crash a daemon, so this writes two crash records. test_crash_guard.c has real crashes.
    (suite.state_dir / name / "crashes").write_bytes(2 * (b"\1" + poison.encode()))
    daemon.start()
    assert endpoint.wait_for_bodies(1) == [2]
    assert "crashed twice" in read_dead_letter_headers(broker, 1)[0]["reason"]


def test_deep_nesting_that_came_past_the_listener_harms_no_filter_or_script(suite, broker, endpoint, new_endpoint):
    deep, plain = b"[" * 200_000 + b"]" * 200_000, new_endpoint()
    suite.start(make_subscriber("plain", url=plain.url),
                make_subscriber("filter", url=endpoint.url, filter="$$->'Body' @> '[1]'", order_by="$$->'Body'->>0"),
                make_subscriber("script", url=endpoint.url, script="$outmessage = [$inmessage[0] + 1];"))
    broker.publish_messages("webr.event", EVENT, deep, [1], content_type="application/json")
    assert [request.body for request in plain.wait_for_requests(2)] == [deep, b"[1]"]
    assert sorted(endpoint.wait_for_bodies(2)) == [[1], [2]]
    assert "recursion limit" in read_dead_letter_headers(broker, 1)[0]["reason"]
