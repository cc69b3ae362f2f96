"""The retry table."""

import random

import pytest

from support import HANG, RESET, Reply, make_subscriber, wait_until
from support.dead_letters import read_dead_letter_headers
from support.settings import EVENT
from support.traffic import Traffic

SHORT_RETRY = {"delays": ["1ms"]}


def get_event_numbers(requests):
    return [request.json["n"] for request in requests]


def test_a_retry_is_not_overtaken_and_keeps_its_id(suite, endpoint):
    endpoint.set_responses(503, RESET, HANG, 500)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=SHORT_RETRY, timeout="500ms"))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    requests = endpoint.wait_for_requests(6)
    assert get_event_numbers(requests) == [1, 1, 1, 1, 1, 2]
    assert [request.headers["X-Webr-Attempt"] for request in requests] == ["1", "2", "3", "4", "5", "1"]
    assert len({request.headers["webhook-id"] for request in requests}) == 2


def test_ten_thousand_events_pass_an_endpoint_that_fails_now_and_then(suite, endpoint):
    rng = random.Random(1)
    endpoint.set_default_response(lambda _: rng.choice([500, 503, 429, RESET]) if rng.random() < 0.02 else 200)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=SHORT_RETRY))
    with Traffic(suite, publisher_count=20, events_per_publisher=500, is_keyed=False) as traffic:
        pass
    traffic.assert_delivered_in_order(endpoint.wait_for_accepted(10_000, timeout_s=120))
    assert len(endpoint.received) > 10_100


def test_retry_after_is_never_undercut(suite, endpoint):
    endpoint.set_responses(Reply(429, headers={"Retry-After": "1"}))
    suite.start(make_subscriber("ci", url=endpoint.url, retry=SHORT_RETRY))
    suite.publish_events(EVENT, {"n": 1})
    first, second = endpoint.wait_for_requests(2)
    assert second.time - first.time >= 1


def test_a_rejection_is_final_and_a_500_gets_ten_attempts(suite, endpoint, broker):
    endpoint.set_responses(Reply(400, "no such job"), *[500] * 10, Reply(302, headers={"Location": "/other"}))
    suite.start(make_subscriber("ci", url=endpoint.url, retry=SHORT_RETRY))
    suite.publish_events(EVENT, *[{"n": n} for n in range(4)])
    assert get_event_numbers(endpoint.wait_for_requests(13)) == [0, *[1] * 10, 2, 3]
    assert [(letter["reason"], letter["attempts"], letter["subscription"]) for letter in read_dead_letter_headers(
        broker, 3)] == [("HTTP 302", "1", "ci/ci"), ("HTTP 400: no such job", "1", "ci/ci"),
                        ("HTTP 500 (after 10 attempts)", "10", "ci/ci")]


def test_rejections_during_a_deploy_are_retried_up_to_max_attempts(suite, endpoint):
    endpoint.set_responses(401, 403, 404, 405, 407, 409, 410)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={**SHORT_RETRY, "max_attempts": 30}))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    assert get_event_numbers(endpoint.wait_for_requests(9)) == [*[1] * 8, 2]


def test_303_is_success_and_is_not_followed(suite, endpoint):
    endpoint.set_responses(Reply(303, headers={"Location": "/queued"}))
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    assert get_event_numbers(endpoint.wait_for_requests(2)) == [1, 2]
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_delivered_total{subscriber="ci"}'] == 2,
               "two deliveries", 10)


@pytest.mark.parametrize("script", ["$url = '/issues/' + $inmessage.n;", "$param = String($inmessage.n);"])
def test_404_for_a_script_url_is_final_and_never_holds(suite, endpoint, broker, script):
    endpoint.set_responses(*[404] * 5, 403)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=SHORT_RETRY, script=script))
    suite.publish_events(EVENT, *[{"n": n} for n in range(6)])
    assert get_event_numbers(endpoint.wait_for_requests(7)) == [0, 1, 2, 3, 4, 5, 5]
    assert [letter["reason"] for letter in read_dead_letter_headers(broker, 5)] == ["HTTP 404"] * 5


def test_three_dead_letters_in_a_row_hold_the_backlog_even_through_a_restart(suite, endpoint):
    endpoint.set_default_response(404)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["20ms"]}))
    suite.publish_events(EVENT, *[{"n": n} for n in range(6)])
    assert get_event_numbers(endpoint.wait_for_requests(22))[:22] == [*[0] * 5, *[1] * 5, *[2] * 5, *[3] * 7]
    assert suite.get_metrics("worker")['webr_worker_holding{subscriber="ci"}'] == 1
    suite.worker.restart()
    endpoint.wait_for_requests(len(endpoint.received) + 3)
    endpoint.set_default_response(200)
    assert get_event_numbers(endpoint.wait_for_accepted(3)) == [3, 4, 5]


def test_attempts_are_counted_across_a_kill(suite, endpoint):
    endpoint.set_responses(500)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["1h"]}))
    suite.publish_events(EVENT, {"n": 1})
    suite.worker.wait_for_log("attempt 1 .* failed: HTTP 500")
    suite.worker.kill()
    suite.start()
    suite.run_webrctl("retry", "ci")
    assert [request.headers["X-Webr-Attempt"] for request in endpoint.wait_for_requests(2)] == ["1", "2"]


def test_max_attempts_and_ttl_end_the_retries(suite, endpoint, broker):
    endpoint.set_default_response(503)
    suite.start(make_subscriber("counted", url=endpoint.url, retry={**SHORT_RETRY, "max_attempts": 3}),
                make_subscriber("timed", url=endpoint.url, retry={"delays": ["1h"], "ttl": "1s"}))
    suite.publish_events(EVENT, {"n": 1})
    reasons = {letter["destination"]: letter["reason"] for letter in read_dead_letter_headers(broker, 2)}
    assert reasons["counted"] == "HTTP 503 (after 3 attempts)"
    assert reasons["timed"].startswith("its ttl has passed")
