"""A worker whose wall clock is wrong, or is stepped."""

import pytest

from support import PUBLISHER, Reply, make_subscriber, wait_until
from support.clock import DAY, HOUR, WallClock
from support.settings import EVENT


@pytest.mark.parametrize("offset_seconds", [15, HOUR, -HOUR])
def test_sync_timeout_is_independent_of_worker_clock(suite, endpoint, offset_seconds):
    WallClock(suite.worker, offset_seconds)
    endpoint.set_responses(Reply(201, "created"), Reply(delay=4))
    suite.start(make_subscriber("hook", url=endpoint.url), events=[{"name": EVENT, "type": "sync"}],
                ingest={"sync_timeout": "2s"})
    responses = [suite.post_ingest(f"/inbox/v4/{EVENT}/{PUBLISHER}", {"n": n}) for n in range(2)]
    assert [response.status for response in responses] == [201, 504]
    suite.worker.wait_for_log("the SYNC event .* is answered with 504")


def test_forward_step_does_not_expire_ttl(suite, endpoint):
    clock = WallClock(suite.worker)
    endpoint.set_default_response(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["50ms"], "ttl": "1h"}))
    suite.publish_events(EVENT, 1)
    endpoint.wait_for_requests(1)
    clock.set_offset(DAY)
    endpoint.wait_for_requests(len(endpoint.received) + 3, timeout_s=10)
    clock.set_offset(0)
    endpoint.set_default_response(200)
    assert endpoint.wait_for_accepted(1)[0].json == 1


def test_backward_step_does_not_postpone_ttl(suite, endpoint):
    clock = WallClock(suite.worker)
    endpoint.set_default_response(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["100ms"], "ttl": "2s"}))
    clock.set_offset(-DAY)
    suite.publish_events(EVENT, 1)
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_dead_letters_total{subscriber="ci"}'],
               "the dead letter", 15)


def test_start_during_forward_step_keeps_attempt_count_and_delay(suite, endpoint):
    clock = WallClock(suite.worker)
    endpoint.set_responses(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["3h"]}))
    suite.publish_events(EVENT, 1)
    suite.worker.wait_for_log("attempt 1 .* failed")
    clock.set_offset(100 * DAY)
    suite.worker.restart()
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_stuck{subscriber="ci"}'], "the restored delay", 10)
    assert len(endpoint.received) == 1
    suite.run_webrctl("retry", "ci")
    assert endpoint.wait_for_accepted(1)[0].headers["X-Webr-Attempt"] == "2"


@pytest.mark.long
def test_forward_step_during_pruning_erases_no_key(suite, endpoint):
    """The worker prunes its ledger ten minutes after its start, which is its first write to ledger.db since then."""
    def publish_keyed_event():
        assert suite.post_ingest(f"/inbox/{EVENT}/{PUBLISHER}", {"n": 1}, {"Idempotency-Key": "1"}).status == 200

    clock = WallClock(suite.worker)
    suite.start(make_subscriber("ci", url=endpoint.url))
    publish_keyed_event()
    endpoint.wait_for_requests(1)
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_held_packs{subscriber="ci"}'] == 0, "the settlement")
    [write_ahead_log] = suite.directory.rglob("ledger.db-wal")
    modified_ns = write_ahead_log.stat().st_mtime_ns
    clock.set_offset(400 * DAY)
    wait_until(lambda: write_ahead_log.stat().st_mtime_ns != modified_ns, "the ledger to be pruned", 660)
    suite.get_metrics("worker")  # answered only after the pruning step has returned
    clock.set_offset(0)
    publish_keyed_event()
    suite.publish_events(EVENT, {"n": 2})
    assert endpoint.wait_for_bodies(2) == [{"n": 1}, {"n": 2}]
