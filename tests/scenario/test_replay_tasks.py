"""Replays and discards select what was asked for, and their counts and results match what endpoints receive."""

import pytest

from support import HANG, make_subscriber
from support.operations import run_task
from support.webrctl import wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
REPLAY = "subscribers/ci/replay"
MARKER = {"is_marker": True}


def start_with_dead_letters(suite, endpoint, *bodies):
    endpoint.set_default_response(400)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["1h"]})).publish_events(EVENT, *bodies)
    letters = wait_for_dead_letters(suite, len(bodies))
    endpoint.set_default_response(200)
    return letters


def get_bodies_before_marker(suite, endpoint):
    """Returns what the endpoint has accepted before an event that is published now."""
    suite.publish_events(EVENT, MARKER)
    count = 1
    while (bodies := [request.json for request in endpoint.wait_for_accepted(count)])[-1] != MARKER:
        count += 1
    return bodies[:-1]


def test_replay_selects_by_filter_and_by_this_subscribers_state(suite, endpoint, new_endpoint):
    other = new_endpoint()
    other.set_default_response(400)
    endpoint.set_responses(200, 400, 200, 400)
    suite.start(make_subscriber("ci", url=endpoint.url), make_subscriber("chat", url=other.url))
    suite.publish_events(EVENT, *({"n": number} for number in (1, 2, 3, 4)))
    wait_for_status(suite, "ci", backlog=0)
    wait_for_status(suite, "chat", backlog=0)
    assert "2 events queued" in suite.run_webrctl("replay", "ci", "--state", "dead").stdout
    wait_for_status(suite, "ci", delivered=4)
    assert "1 event queued" in suite.run_webrctl("replay", "ci", "--filter", "$$->'Body'->>'n' = '3'").stdout
    assert [body["n"] for body in endpoint.wait_for_bodies(7)[4:]] == [2, 4, 3]

    result = suite.run_webrctl("replay", "ci", "--state", "dead", check=False)
    assert result.returncode == 1 and "no event in the history" in result.stderr
    for body, cause in ({"state": "lost"}, "state must be"), ({"filter": "$$->"}, "filter: "):
        response = suite.request_admin("POST", f"/api/v1/{REPLAY}", body)
        assert response.status == 400 and cause in response.text


def test_replay_counts_events_requests_and_repeats_apart(suite, endpoint):
    subscriptions = [{"name": "plain", "event": EVENT, "url": endpoint.url},
                     {"name": "scripted", "event": EVENT, "url": endpoint.url, "script": "$drop = true;"}]
    suite.start({"name": "ci", "subscriptions": subscriptions})
    for number in 1, 2, 3:
        suite.publish_events(EVENT, number, number, headers={"Idempotency-Key": f"key{number}"})
    assert get_bodies_before_marker(suite, endpoint) == [1, 2, 3]
    expected = {"events": 4, "requests": 8, "may_drop": 4, "repeats": 3, "total": 8, "done": 8, "error": None}
    for is_dry_run in True, False:
        task = run_task(suite, REPLAY, since="2020-01-01", dry_run=is_dry_run)
        assert {name: task.get(name) for name in expected} == expected
    assert endpoint.wait_for_bodies(8)[4:] == [1, 2, 3, MARKER]
    assert "A script may still drop 4" in suite.run_webrctl("replay", "ci", "--since", "1h", "--dry-run").stdout


def test_letter_ends_when_a_history_replay_delivers_its_event(suite, endpoint):
    letters = start_with_dead_letters(suite, endpoint, 1, 2)
    suite.run_webrctl("replay", "ci", letters[0]["event_id"])
    assert wait_for_dead_letters(suite, 1) == letters[1:]
    suite.run_webrctl("dead", "replay", "--all")
    assert get_bodies_before_marker(suite, endpoint) == [1, 2]


@pytest.mark.parametrize("blocker", ["paused", "no_worker", "retrying"])
def test_letter_discarded_while_replaying_is_not_delivered(suite, endpoint, blocker):
    letters = start_with_dead_letters(suite, endpoint, 1, 2, 3)
    if blocker == "paused":
        suite.run_webrctl("pause", "ci")
    elif blocker == "no_worker":
        suite.worker.stop()
    else:
        endpoint.set_responses(503)
    suite.run_webrctl("dead", "replay", "--all")
    wait_for_status(suite, "ci", state=blocker)
    task = run_task(suite, "dead/discard", ids=[letters[0]["id"], letters[2]["id"]])
    assert (task["done"], task["error"]) == (2, None)
    if blocker == "paused":
        suite.run_webrctl("resume", "ci")
    elif blocker == "no_worker":
        suite.worker.start()
    assert get_bodies_before_marker(suite, endpoint) == [2]
    wait_for_status(suite, "ci", backlog=0, dead=0)


def test_discard_of_a_replay_in_flight_is_too_late(suite, endpoint):
    start_with_dead_letters(suite, endpoint, 1, 2)
    endpoint.set_responses(HANG)
    suite.run_webrctl("dead", "replay", "--all")
    endpoint.wait_for_requests(3)
    task = run_task(suite, "dead/discard", all=True)
    assert (task["done"], task["total"]) == (1, 2)
    assert task["too_late"] == 1 and "too late" in task["error"]
    endpoint.release_requests()
    wait_for_status(suite, "ci", backlog=0, dead=0, delivered=1)


def test_queue_job_is_sent_through_its_members_group(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url), events=[{"name": EVENT, "type": "queue"}])
    suite.publish_events(EVENT, 1)
    endpoint.wait_for_requests(1)
    assert run_task(suite, REPLAY, event_id=1, subscription="ci/ci")["done"] == 1
    assert endpoint.wait_for_bodies(2) == [1, 1]
    assert "belong to the QUEUE group" in run_task(suite, REPLAY, event_id=1)["error"]


def test_task_that_queued_nothing_says_why(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, filter="$$->'Body'->>'n' = '2'"))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    endpoint.wait_for_requests(1)
    assert "ci/ci: filter: " in str(run_task(suite, REPLAY, event_id=1)["error"])
    assert "no such dead letter" in str(run_task(suite, "dead/replay", all=True)["error"])


def test_letter_of_a_history_replay_ends_when_the_first_delivery_succeeds(suite, endpoint):
    endpoint.set_responses(503, 400)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["1h"]})).publish_events(EVENT, 1)
    event_id = wait_for_status(suite, "ci", state="retrying")["stuck"]["event_id"]
    suite.run_webrctl("replay", "ci", event_id)
    first, replay, accepted = (request.headers["webhook-id"] for request in endpoint.wait_for_requests(3))
    assert first == accepted != replay
    wait_for_status(suite, "ci", backlog=0, delivered=1, dead=0)
    assert "no such dead letter" in str(run_task(suite, "dead/replay", all=True)["error"])


def test_second_replay_of_letters_that_are_replaying_ends_the_retry_delay(suite, endpoint):
    start_with_dead_letters(suite, endpoint, 1, 2)
    endpoint.set_responses(503)
    run_task(suite, "dead/replay", all=True)
    wait_for_status(suite, "ci", state="retrying")
    assert run_task(suite, "dead/replay", all=True)["already_queued"] == 2
    assert [request.json for request in endpoint.wait_for_accepted(2)] == [1, 2]


def test_discard_of_a_stuck_replay_does_not_start_the_next_discarded_one(suite, endpoint):
    start_with_dead_letters(suite, endpoint, 1, 2, 3)
    endpoint.set_responses(503)
    run_task(suite, "dead/replay", all=True)
    wait_for_status(suite, "ci", state="retrying")
    task = run_task(suite, "dead/discard", all=True)
    assert (task["done"], task["too_late"]) == (3, 0)
    assert get_bodies_before_marker(suite, endpoint) == []
