"""A worker that takes a subscriber over continues the retry delay of the last owner."""

import pytest

from support import make_subscriber, wait_until
from support.clock import DAY, WallClock
from support.settings import EVENT


@pytest.mark.parametrize("is_running_at_failure", [True, False])
def test_standby_continues_retry_delay(suite, broker, new_suite, endpoint, is_running_at_failure):
    endpoint.set_responses(503)
    ci_subscriber = make_subscriber("ci", url=endpoint.url, retry={"delays": ["3h"]})
    suite.start(ci_subscriber)
    standby = new_suite(broker.uri)
    if is_running_at_failure:
        WallClock(standby.worker, DAY)
        standby.start(ci_subscriber, only=["webr-worker"])
    suite.publish_events(EVENT, 1)
    suite.worker.wait_for_log("attempt 1 .* failed")
    suite.worker.stop()
    standby.start(ci_subscriber, only=["webr-worker"])
    wait_until(lambda: standby.get_metrics("worker")['webr_worker_stuck{subscriber="ci"}'], "the restored delay", 10)
    assert len(endpoint.received) == 1
    suite.run_webrctl("retry", "ci")
    assert endpoint.wait_for_accepted(1)[0].headers["X-Webr-Attempt"] == "2"
