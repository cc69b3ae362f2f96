"""A backlog whose subscription has changed, or is unknown to the worker."""

import time

import pytest

from support import make_subscriber, wait_until
from support.backlog import publish_to_unknown_subscription
from support.dead_letters import read_dead_letter_headers
from support.operations import get_subscriber_status
from support.registration import REGISTRATIONS_PATH, Api
from support.settings import EVENT


@pytest.mark.parametrize("old_type, new_type", [("queue", "topic"), ("topic", "queue")])
def test_backlog_is_delivered_after_event_type_changes(suite, endpoint, old_type, new_type):
    endpoint.set_default_response(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["50ms"]}),
                events=[{"name": EVENT, "type": old_type}])
    suite.publish_events(EVENT, 1, 2, 3)
    wait_until(lambda: get_subscriber_status(suite, "ci") and suite.count_routed_events() == 3, "the backlog")
    endpoint.wait_for_requests(1)
    suite.reload(events=[{"name": EVENT, "type": new_type}])
    endpoint.set_default_response(200)
    assert sorted(request.json for request in endpoint.wait_for_accepted(3)) == [1, 2, 3]


def test_status_shows_wait_for_unknown_subscription(suite, endpoint):
    publish_to_unknown_subscription(suite, endpoint)
    wait_until(lambda: get_subscriber_status(suite, "ci")["state"] != "flowing", "the wait in the status")
    assert get_subscriber_status(suite, "ci")["backlog"] == 1
    wait_until(lambda: "has no subscription ci/new" in str(get_subscriber_status(suite, "ci")),
               "the cause in the status")
    assert get_subscriber_status(suite, "ci")["state"] == "needs_reload"
    assert "reload it (SIGHUP)" in suite.run_webrctl("status").stdout
    suite.worker.reload()
    assert endpoint.wait_for_bodies(1) == [1]
    wait_until(lambda: get_subscriber_status(suite, "ci")["state"] == "flowing", "the state flowing")


@pytest.mark.long
def test_registrations_do_not_extend_wait_for_unknown_subscription(suite, endpoint, broker):
    publish_to_unknown_subscription(suite, endpoint)
    for index in range(45):
        if suite.get_metrics("worker")['webr_worker_dead_letters_total{subscriber="ci"}']:
            break
        Api(suite).post(f"{REGISTRATIONS_PATH}/events", name=f"Unrelated.Event{index}")
        time.sleep(2)
    assert suite.worker.log.count("has no such subscription; reload") == 1
    assert read_dead_letter_headers(broker, 1)[0]["reason"] == "the worker's file has no such subscription"
