"""The effect of a configuration reload on a backlog."""

from support import HANG, make_subscriber
from support.backlog import publish_to_unknown_subscription
from support.dead_letters import read_dead_letter_headers
from support.settings import EVENT
from support.traffic import Traffic

LONG_RETRY = {"delays": ["1h"]}


def test_a_corrected_url_and_script_apply_to_the_backlog_at_once(suite, endpoint, new_endpoint):
    wrong = new_endpoint()
    wrong.set_default_response(503)
    suite.start(make_subscriber("ci", url=wrong.url, script="$outmessage = [0];", retry=LONG_RETRY))
    suite.publish_events(EVENT, 1, 2, 3)
    suite.worker.wait_for_log("attempt 1 .* failed")
    suite.reload(make_subscriber("ci", url=endpoint.url, script="$outmessage = [$inmessage];", retry=LONG_RETRY))
    assert endpoint.wait_for_bodies(3) == [[1], [2], [3]]


def test_a_removed_subscribers_backlog_becomes_dead_letters(suite, endpoint, broker):
    endpoint.set_default_response(503)
    removed = [make_subscriber(name, url=endpoint.url, retry=LONG_RETRY) for name in ["by-reload", "by-restart"]]
    retained = make_subscriber("kept", event="Other", url=endpoint.url)
    suite.start(retained, *removed)
    suite.publish_events(EVENT, 1, 2)
    endpoint.wait_for_requests(2)
    suite.reload(retained, removed[1])
    assert {letter["destination"] for letter in read_dead_letter_headers(broker, 2)} == {"by-reload"}
    suite.stop()
    suite.start(retained)
    assert all(letter["reason"].startswith("its subscription was removed")
               for letter in read_dead_letter_headers(broker, 4))


def test_a_worker_whose_file_is_behind_waits_for_its_reload(suite, endpoint):
    publish_to_unknown_subscription(suite, endpoint)
    suite.worker.reload()
    assert endpoint.wait_for_bodies(1) == [1]


def test_changing_order_by_under_load_keeps_order(suite, endpoint):
    one_lane = make_subscriber("ci", url=endpoint.url)
    endpoint.set_responses(HANG)
    suite.start(one_lane)
    with Traffic(suite, is_keyed=False) as traffic:
        endpoint.wait_for_requests(1)
        suite.reload({**one_lane, "concurrency": 4, "order_by": "$$->'Body'->'publisher'"})
        endpoint.release_requests()
        endpoint.wait_for_requests(300)
        suite.reload(one_lane)
        traffic.wait_for_more()
    traffic.assert_delivered_in_order(endpoint.wait_for_requests(traffic.total))


def test_a_bad_file_keeps_the_old_settings(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.reload(make_subscriber("ci", url=endpoint.url, filter="$$->'Body' = = 1"))
    assert "old settings stay" in suite.dispatch.log
    suite.publish_events(EVENT, 1)
    assert endpoint.wait_for_bodies(1) == [1]
