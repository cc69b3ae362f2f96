"""A retry delay survives requeues, restarts and unrelated changes. Only an operator ends it early."""

import pytest

from support import make_subscriber, wait_until
from support.operations import get_json
from support.registration import REGISTRATIONS_PATH, Api
from support.settings import EVENT

REQUEUE_MESSAGE = "requeuing its messages"
pytestmark = pytest.mark.parametrize("event_type", ["topic", "queue"])


def make_delayed_subscriber(url, delay="3h"):
    return make_subscriber("ci", url=url, retry={"delays": [delay]}, script="$outmessage = [$inmessage];")


def fail_first_attempt(suite, endpoint, event_type):
    endpoint.set_responses(503)
    suite.worker.command.append("--debug")
    suite.start(make_delayed_subscriber(endpoint.url), events=[{"name": EVENT, "type": event_type}],
                worker={"consumer_timeout": "1s"})
    suite.publish_events(EVENT, 1)
    suite.worker.wait_for_log("attempt 1 .* failed")


def wait_for_hand_backs(suite, endpoint):
    expected_count = suite.worker.log.count(REQUEUE_MESSAGE) + 2
    wait_until(lambda: suite.worker.log.count(REQUEUE_MESSAGE) >= expected_count or len(endpoint.received) > 1,
               "requeues")
    assert len(endpoint.received) == 1


def get_retrying_destination(suite):
    return wait_until(lambda: [row for row in get_json(suite, "status")["subscribers"] if row["state"] == "retrying"],
                      "the state retrying")[0]


def test_delay_lasts_until_retry_command(suite, endpoint, event_type):
    fail_first_attempt(suite, endpoint, event_type)
    wait_for_hand_backs(suite, endpoint)
    Api(suite).post(f"{REGISTRATIONS_PATH}/events", name="Unrelated.Event")
    wait_for_hand_backs(suite, endpoint)
    suite.worker.restart()
    wait_for_hand_backs(suite, endpoint)
    destination = get_retrying_destination(suite)
    assert "HTTP 503" in str(destination)
    suite.run_webrctl("retry", destination["name"])
    assert endpoint.wait_for_accepted(1)[0].headers["X-Webr-Attempt"] == "2"


@pytest.mark.parametrize("is_restarted", [False, True])
def test_corrected_subscription_ends_delay(suite, endpoint, event_type, is_restarted):
    fail_first_attempt(suite, endpoint, event_type)
    wait_for_hand_backs(suite, endpoint)
    if is_restarted:
        suite.worker.stop()
        suite.start(make_delayed_subscriber(endpoint.url, delay="1s"))
    else:
        suite.reload(make_delayed_subscriber(f"{endpoint.origin}/corrected"))
    assert endpoint.wait_for_accepted(1)[0].json == [1]
