"""A replay goes ahead of the deliveries that wait, in its own order, and ends their retry delay."""

import pytest

from support import HANG, make_subscriber, wait_until
from support.backlog import PREFETCH, publish_as_packs
from support.operations import get_subscriber_status, post_json, run_task, wait_for_items
from support.settings import EVENT

LONG_DELAY = {"delays": ["1h"]}


def get_numbers(requests):
    return [request.json for request in requests]


def make_dead_letters(suite, endpoint, count, **keys):
    """Events 0 to `count` - 1 become dead letters, and event `count` waits for an hour."""
    endpoint.set_default_response(lambda request: 400 if request.json < count else 503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=LONG_DELAY, **keys))
    suite.publish_events(EVENT, *range(count + 1))
    wait_for_items(suite, "dead", count)
    wait_until(lambda: get_subscriber_status(suite, "ci")["state"] == "retrying", "the retry delay")


def wait_until_settled(suite):
    wait_for_items(suite, "dead", 0)
    wait_until(lambda: get_subscriber_status(suite, "ci")["backlog"] == 0, "an empty backlog")


def count_consumers(broker, queue):
    with broker.connect() as connection:
        return connection.channel().queue_declare(queue, passive=True).method.consumer_count


def test_replay_all_after_a_hold_delivers_in_order_at_once(suite, endpoint, broker):
    endpoint.set_default_response(404)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={**LONG_DELAY, "max_attempts": 1}))
    suite.publish_events(EVENT, 1, 2, 3, 4, 5)
    wait_for_items(suite, "dead", 3)
    wait_until(lambda: get_subscriber_status(suite, "ci")["state"] == "holding", "the hold")
    endpoint.set_default_response(200)
    suite.run_webrctl("dead", "replay", "--all")
    assert get_numbers(endpoint.wait_for_accepted(5)) == [1, 2, 3, 4, 5]
    wait_until_settled(suite)
    wait_until(lambda: count_consumers(broker, "webr.deliver.ci@@replay") == 0, "the replay's channel to close")


def test_nothing_comes_between_the_batches_of_a_replay(suite, endpoint):
    make_dead_letters(suite, endpoint, 600)
    endpoint.set_default_response(200)
    run_task(suite, "dead/replay", all=True)
    assert get_numbers(endpoint.wait_for_accepted(601)) == list(range(601))
    wait_until_settled(suite)


def test_a_history_replay_goes_ahead_of_a_backlog_deeper_than_the_prefetch(suite, endpoint, broker):
    endpoint.set_responses(200, 503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=LONG_DELAY))
    suite.publish_events(EVENT, 0)
    event_id = endpoint.wait_for_accepted(1)[0].headers["X-Webr-Event-Id"]
    waiting = list(range(1, PREFETCH + 10))
    publish_as_packs(suite, EVENT, waiting)
    wait_until(lambda: broker.get_depth("webr.deliver.ci") > 0, "packs beyond the prefetch")
    run_task(suite, "subscribers/ci/replay", event_id=event_id)
    assert get_numbers(endpoint.wait_for_accepted(len(waiting) + 2)) == [0, 0, *waiting]


def test_a_replay_waits_for_a_resume_and_goes_first_after_a_kill(suite, endpoint):
    make_dead_letters(suite, endpoint, 3)
    post_json(suite, "subscribers/ci/pause")
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_paused{subscriber="ci"}'] == 1, "the pause")
    endpoint.set_default_response(200)
    run_task(suite, "dead/replay", all=True)
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_held_packs{subscriber="ci"}'] > 1, "the replay's packs")
    assert (get_subscriber_status(suite, "ci")["backlog"], endpoint.wait_for_accepted(0)) == (4, [])
    suite.worker.kill()
    suite.start()
    post_json(suite, "subscribers/ci/resume")
    assert get_numbers(endpoint.wait_for_accepted(4)) == [0, 1, 2, 3]
    wait_until_settled(suite)


@pytest.mark.parametrize("is_main_queue_empty", [False, True])
def test_a_standby_continues_a_replay(suite, new_suite, broker, endpoint, is_main_queue_empty):
    make_dead_letters(suite, endpoint, 3)
    if is_main_queue_empty:
        endpoint.set_default_response(200)
        post_json(suite, "subscribers/ci/retry")
        endpoint.wait_for_accepted(1)
    new_suite(broker.uri).start(*suite.settings["subscribers"], only=["webr-worker"])
    request_count = len(endpoint.received)
    endpoint.set_responses(HANG)
    endpoint.set_default_response(200)
    run_task(suite, "dead/replay", all=True)
    endpoint.wait_for_requests(request_count + 1)
    suite.worker.kill()
    expected = [0, 0, 1, 2] if is_main_queue_empty else [0, 0, 1, 2, 3]
    assert endpoint.wait_for_bodies(request_count + len(expected))[request_count:] == expected
    wait_until_settled(suite)


def test_a_replay_that_the_broker_loses_is_a_dead_letter_again(suite, endpoint, broker):
    make_dead_letters(suite, endpoint, 2)
    suite.worker.stop()
    run_task(suite, "dead/replay", all=True)
    wait_until(lambda: get_subscriber_status(suite, "ci")["backlog"] == 3, "the replay to be counted")
    with broker.connect() as connection:
        wait_until(lambda: connection.channel().queue_purge("webr.deliver.ci@@replay").method.message_count, "a pack")
    endpoint.set_default_response(200)
    suite.start()
    assert get_numbers(endpoint.wait_for_accepted(1)) == [2]
    wait_until(lambda: {letter["deadLetterReason"] for letter in wait_for_items(suite, "dead", 2)}
               == {"lost by the broker"}, "the loss to be found")
