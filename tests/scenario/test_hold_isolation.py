"""A subscription that is holding does not stop its subscriber's other subscriptions."""

import re
import threading

import pytest

from support import make_subscriber, wait_until
from support.backlog import PREFETCH, publish_as_packs
from support.operations import get_subscriber_status, post_json, run_task, wait_for_items

HELD, OTHER = "Job.Deleted", "Job.Working"


def start_hold(suite, endpoint, delay="1h", **subscriber_keys):
    """Event 0 of HELD becomes a dead letter, and event 1 is held."""
    endpoint.set_default_response(lambda request: 404 if request.path == "/held" else 200)
    retry = {"delays": [delay], "max_attempts": 1, "hold_after": 1}
    suite.start({**make_subscriber("ci", **subscriber_keys), "subscriptions": [
        {"name": "held", "event": HELD, "url": f"{endpoint.origin}/held", "retry": retry},
        {"name": "other", "event": OTHER, "url": f"{endpoint.origin}/other"}]})
    suite.publish_events(HELD, 0, 1)
    wait_until_holding(suite, 1)


def wait_until_holding(suite, backlog):
    def is_holding():
        row = get_subscriber_status(suite, "ci")
        return (row["state"], row["backlog"]) == ("holding", backlog) and row["stuck"]["subscription"] == "ci/held"
    wait_until(is_holding, f"a hold with a backlog of {backlog}")


def wait_for_numbers(endpoint, path, count):
    def get_numbers():
        return [request.json for request in endpoint.wait_for_accepted(0) if request.path == path]
    wait_until(lambda: len(get_numbers()) >= count, f"{count} deliveries to {path}")
    return get_numbers()


def wait_until_rejoined(suite):
    suite.worker.wait_for_log("ci@@hold.* is drained")
    wait_until(lambda: (get_subscriber_status(suite, "ci")["state"], get_subscriber_status(suite, "ci")["backlog"])
               == ("flowing", 0), "the state flowing")


def test_others_pass_a_hold_deeper_than_the_prefetch_also_after_a_kill(suite, endpoint):
    start_hold(suite, endpoint)
    held = list(range(1, PREFETCH + 20))
    publish_as_packs(suite, HELD, held[1:])
    suite.publish_events(OTHER, 1)
    assert wait_for_numbers(endpoint, "/other", 1) == [1]
    wait_until_holding(suite, len(held))
    suite.worker.kill()
    suite.publish_events(HELD, 1000)
    suite.publish_events(OTHER, 2)
    suite.start()
    assert wait_for_numbers(endpoint, "/other", 2) == [1, 2]
    endpoint.set_default_response(200)
    wait_until(lambda: suite.request_admin("POST", "/api/v1/subscribers/ci/retry", {}).status == 200,
               "the hold to be restored")
    assert wait_for_numbers(endpoint, "/held", len(held) + 1) == [*held, 1000]
    wait_until_rejoined(suite)
    wait_for_items(suite, "dead", 1)


def test_order_is_kept_while_it_recovers_and_restored_once_it_has_rejoined(suite, endpoint):
    start_hold(suite, endpoint, delay="20ms")
    suite.publish_events(HELD, *range(2, 100))
    endpoint.set_default_response(200)
    suite.publish_events(HELD, *range(100, 300))
    assert wait_for_numbers(endpoint, "/held", 299) == list(range(1, 300))
    wait_until_rejoined(suite)
    for number in range(300, 320):
        suite.publish_events(HELD if number % 2 else OTHER, number)
    assert [request.json for request in endpoint.wait_for_accepted(319)][299:] == list(range(300, 320))


@pytest.mark.parametrize("signal_method", ["stop", "kill"])
def test_a_standby_continues_the_hold(suite, new_suite, broker, endpoint, signal_method):
    start_hold(suite, endpoint, delay="50ms")
    new_suite(broker.uri).start(*suite.settings["subscribers"], only=["webr-worker"])
    suite.publish_events(HELD, 2, 3)
    wait_until_holding(suite, 3)
    getattr(suite.worker, signal_method)()
    endpoint.wait_for_requests(len(endpoint.received) + 3)
    suite.publish_events(HELD, 4)
    suite.publish_events(OTHER, 1)
    assert wait_for_numbers(endpoint, "/other", 1) == [1]
    endpoint.set_default_response(200)
    assert wait_for_numbers(endpoint, "/held", 4) == [1, 2, 3, 4]
    wait_for_items(suite, "dead", 1)


def test_a_replay_that_is_held_too_stops_no_other_subscription_and_stays_first(suite, endpoint):
    start_hold(suite, endpoint)
    wait_for_items(suite, "dead", 1)
    run_task(suite, "dead/replay", all=True)
    wait_until(lambda: endpoint.wait_for_bodies(0).count(0) == 2, "the replay's attempt")
    suite.publish_events(HELD, 2)
    suite.publish_events(OTHER, 1)
    assert wait_for_numbers(endpoint, "/other", 1) == [1]
    wait_until_holding(suite, 3)
    endpoint.set_default_response(200)
    post_json(suite, "subscribers/ci/retry")
    assert wait_for_numbers(endpoint, "/held", 3) == [0, 1, 2]
    wait_until_rejoined(suite)


def test_a_hold_shares_the_concurrency_and_the_rate_limit_without_starving_the_others(suite, endpoint):
    start_hold(suite, endpoint, delay="1ms", rate_limit=20)
    in_flight, overlaps = threading.Lock(), []

    def respond_slowly(request):
        if in_flight.acquire(blocking=False):
            threading.Event().wait(0.07)  # longer than the rate limit's interval, so a second request could start
            in_flight.release()
        else:
            overlaps.append(request)
        return 404 if request.path == "/held" else 200
    endpoint.set_default_response(respond_slowly)
    suite.publish_events(OTHER, *range(10))
    assert wait_for_numbers(endpoint, "/other", 10) == list(range(10))
    paths = [request.path for request in endpoint.received]
    assert "/held" in paths[paths.index("/other"):]
    assert overlaps == []


def test_keys_keep_their_order_through_a_hold(suite, endpoint):
    start_hold(suite, endpoint, delay="20ms", concurrency=4, order_by="$$->'Body'->>'key'")
    bodies = [{"key": number % 7, "n": number} for number in range(70)]
    suite.publish_events(HELD, *bodies)
    suite.publish_events(OTHER, *bodies)
    wait_for_numbers(endpoint, "/other", 70)
    endpoint.set_default_response(200)
    delivered = [body for body in wait_for_numbers(endpoint, "/held", 71) if body != 1]
    assert sorted(delivered, key=lambda body: body["key"]) == sorted(bodies, key=lambda body: body["key"])
    wait_until_rejoined(suite)


def test_a_purged_hold_queue_gives_dead_letters(suite, endpoint, broker):
    start_hold(suite, endpoint)
    suite.publish_events(HELD, 2, 3)
    suite.publish_events(OTHER, 1)
    wait_for_numbers(endpoint, "/other", 1)
    wait_until_holding(suite, 3)
    queue = re.search(r"webr.deliver.ci@@hold.\w+", suite.worker.log)[0]
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_held_packs{subscriber="ci"}'] >= 2, "the moved packs")
    suite.worker.stop()
    wait_until(lambda: broker.get_depth(queue) >= 2, "the packs to return")
    broker.purge_queue(queue)
    suite.start()
    reasons = [letter["deadLetterReason"] for letter in wait_for_items(suite, "dead", 4)]
    assert reasons == ["HTTP 404", *["lost by the broker"] * 3]
    wait_until_rejoined(suite)
