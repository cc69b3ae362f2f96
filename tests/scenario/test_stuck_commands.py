"""Skip and retry report what the worker did, and never take effect after they have failed."""

import itertools
import shlex
import time

import pytest

from support import HANG, make_subscriber, wait_until
from support.webrctl import run_suggested_command, wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
LONG_DELAY = {"delays": ["1h"]}
COMMAND_LEASE_S = 5
JOURNAL = "webr.journal"


def send_command(suite, verb, **body):
    return suite.request_admin("POST", f"/api/v1/subscribers/ci/{verb}", body)


def read_journal(connection):
    with connection.channel() as channel:
        channel.basic_qos(prefetch_count=1000)
        messages = channel.consume(JOURNAL, arguments={"x-stream-offset": "first"}, inactivity_timeout=0.5)
        return [(properties, body) for _, properties, body in itertools.takewhile(lambda each: each[0], messages)]


def start_with_stuck_delivery(suite, endpoint):
    """Event 1 is stuck, and event 2 waits behind it. Returns the id of the first."""
    endpoint.set_default_response(lambda request: 503 if request.json == 1 else 200)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=LONG_DELAY)).publish_events(EVENT, 1, 2)
    return wait_for_status(suite, "ci", state="retrying")["stuck"]["event_id"]


def assert_still_stuck(suite, endpoint):
    """The worker reads the journal in order, so this dry run follows every earlier command."""
    [stuck] = wait_until(lambda: send_command(suite, "skip", all=True, dry_run=True).json.get("skipped"), "the worker")
    assert stuck["attempts"] == 1
    assert [request.json for request in endpoint.received] == [1]
    assert suite.run_webrctl_json("dead", "list") == []


def get_advised_skip_arguments(status):
    """Returns the suggested command's arguments, without the leading `webrctl -c FILE`."""
    return shlex.split(status.stdout.split("and go on: ")[1].splitlines()[0])[3:]


def test_advised_skip_takes_no_other_lane_than_the_one_shown(suite, endpoint):
    endpoint.set_default_response(503)
    suite.start(
        make_subscriber("ci", url=endpoint.url, retry=LONG_DELAY, concurrency=4, order_by="$$->'Body'->>'lane'"))
    for count, lane in enumerate("abc", 1):
        suite.publish_events(EVENT, {"lane": lane})
        suite.worker.wait_for_log("attempt 1 .* failed", count)
    displayed_id = wait_for_status(suite, "ci", state="retrying", backlog=3)["stuck"]["event_id"]
    arguments = get_advised_skip_arguments(suite.run_webrctl("status"))
    endpoint.set_default_response(lambda request: 200 if request.json == {"lane": "a"} else 503)
    suite.run_webrctl("retry", "ci")
    wait_until(lambda: wait_for_status(suite, "ci", delivered=1)["stuck"]["event_id"] != displayed_id,
               "another stuck lane")
    assert suite.run_webrctl(*arguments, check=False).returncode == 1
    wait_for_status(suite, "ci", backlog=2, dead=0)


def test_skip_takes_the_named_lane_and_all_takes_the_rest(suite, endpoint):
    endpoint.set_default_response(lambda request: 500 if request.json["n"] == 1 else 200)
    suite.start(
        make_subscriber("ci", url=endpoint.url, retry=LONG_DELAY, concurrency=4, order_by="$$->'Body'->>'lane'"))
    suite.publish_events(EVENT, *({"lane": lane, "n": number} for number in (1, 2) for lane in "abc"))
    stuck = wait_for_status(suite, "ci", stuck_count=3)["stuck_deliveries"]
    lanes = {request.headers["webhook-id"]: request.json["lane"] for request in endpoint.wait_for_requests(3)}
    assert {delivery["id"] for delivery in stuck} == set(lanes)

    [skipped] = suite.run_webrctl_json("skip", "ci", stuck[1]["event_id"])
    assert skipped["id"] == wait_for_dead_letters(suite, 1)[0]["id"] == stuck[1]["id"]
    assert endpoint.wait_for_accepted(1)[0].json == {"lane": lanes[stuck[1]["id"]], "n": 2}
    assert send_command(suite, "skip", event_id=stuck[1]["event_id"]).status == 409

    wait_for_status(suite, "ci", stuck_count=2)
    run_suggested_command(suite, suite.run_webrctl("status"), "Make them all dead letters")
    assert {letter["id"] for letter in wait_for_dead_letters(suite, 3)} == set(lanes)
    wait_for_status(suite, "ci", state="flowing", backlog=0, delivered=3, stuck_count=0)


def test_skip_of_a_delivery_that_got_through_spares_the_next(suite, endpoint):
    start_with_stuck_delivery(suite, endpoint)
    status = suite.run_webrctl("status")
    endpoint.set_default_response(lambda request: 503 if request.json == 2 else 200)
    suite.run_webrctl("retry", "ci")
    wait_for_status(suite, "ci", state="retrying", delivered=1)
    arguments = get_advised_skip_arguments(status)
    assert suite.run_webrctl(*arguments, check=False).returncode == 1
    assert send_command(suite, "skip", event_id=arguments[-1]).status == 409
    wait_for_status(suite, "ci", state="retrying", backlog=1, dead=0)


@pytest.mark.parametrize("verb", ["retry", "skip"])
def test_command_is_refused_while_paused_or_without_a_worker(suite, endpoint, verb):
    start_with_stuck_delivery(suite, endpoint)
    suite.worker.stop()
    wait_for_status(suite, "ci", state="no_worker")
    response = send_command(suite, verb)
    assert response.status == 409 and "no worker" in response.text
    suite.worker.start()
    assert_still_stuck(suite, endpoint)

    suite.run_webrctl("pause", "ci")
    response = send_command(suite, verb)
    assert response.status == 409 and "paused" in response.text
    endpoint.set_default_response(200)
    suite.run_webrctl("resume", "ci")
    assert [request.json for request in endpoint.wait_for_accepted(2)] == [1, 2]


def test_retry_is_refused_if_nothing_is_stuck(suite, endpoint):
    endpoint.set_responses(HANG)
    suite.start(make_subscriber("ci", url=endpoint.url))
    assert send_command(suite, "retry").status == 409
    suite.publish_events(EVENT, 1)
    endpoint.wait_for_requests(1)
    assert send_command(suite, "retry").status == 409


def test_skip_that_timed_out_has_no_effect_later(suite, endpoint):
    start_with_stuck_delivery(suite, endpoint)
    suite.worker.freeze()
    response = send_command(suite, "skip")
    suite.worker.thaw()
    assert response.status == 503 and "nothing was changed" in response.text
    assert_still_stuck(suite, endpoint)


@pytest.mark.long
def test_command_that_arrives_after_its_lease_has_no_effect(suite, endpoint, broker):
    start_with_stuck_delivery(suite, endpoint)
    suite.run_webrctl("retry", "ci")
    suite.worker.wait_for_log("attempt 2 .* failed")
    next_attempt = send_command(suite, "skip", all=True, dry_run=True).json["skipped"][0]["next_attempt"]
    time.sleep(COMMAND_LEASE_S)
    with broker.connect() as connection:  # sends the command again, as a publisher does after a lost confirm
        messages = read_journal(connection)
        assert messages
        channel = connection.channel()
        channel.confirm_delivery()
        for properties, body in messages:
            channel.basic_publish("", JOURNAL, body, properties)
    [stuck] = send_command(suite, "skip", all=True, dry_run=True).json["skipped"]
    assert stuck["attempts"] == len(endpoint.received) == 2
    assert stuck["next_attempt"] == next_attempt


def test_skip_during_an_attempt_is_pending(suite, endpoint):
    event_id = start_with_stuck_delivery(suite, endpoint)
    endpoint.set_responses(HANG)
    suite.run_webrctl("retry", "ci")
    endpoint.wait_for_requests(2)
    reply = send_command(suite, "skip").json
    assert (reply["skipped"], [delivery["event_id"] for delivery in reply["pending"]]) == ([], [event_id])
    endpoint.release_requests()
    wait_for_status(suite, "ci", state="flowing", delivered=2, dead=0)
