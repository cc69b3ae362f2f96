"""webrctl's operator commands: dead letters, pause, resume, retry, skip and replay."""

import datetime
import time

import pytest

from support import HANG, Reply, make_subscriber, wait_until
from support.webrctl import run_suggested_command, wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
LONG_RETRY = {"delays": ["1h"]}


def make_bodies(*numbers):
    return [{"n": number} for number in numbers]


def get_boundary_time():
    """Returns a millisecond timestamp at which no event is published."""
    time.sleep(0.002)
    timestamp = datetime.datetime.now(datetime.timezone.utc)
    time.sleep(0.002)
    return timestamp.isoformat()


def test_dead_letters_survive_kill_9_and_leave_only_when_delivered_or_discarded(suite, endpoint):
    endpoint.set_default_response(Reply(400, "no such job"))
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, *make_bodies(1, 2, 3, 4))
    ids = [letter["id"] for letter in wait_for_dead_letters(suite, 4)]
    assert ids == [request.headers["webhook-id"] for request in endpoint.wait_for_requests(4)]

    suite.kill()
    suite.start()
    assert [letter["id"] for letter in wait_for_dead_letters(suite, 4)] == ids
    assert "no such job" in suite.run_webrctl("dead", "list").stdout
    assert "4 dead letters would be queued" in suite.run_webrctl("dead", "replay", "--all", "--dry-run").stdout
    assert "1 dead letter discarded" in suite.run_webrctl("dead", "discard", ids[1]).stdout

    endpoint.set_responses(HANG, 200, 400)
    assert "3 dead letters queued" in suite.run_webrctl("dead", "replay", "--all").stdout
    endpoint.wait_for_requests(5)
    assert [letter["state"] for letter in wait_for_dead_letters(suite, 3)] == ["replaying"] * 3
    endpoint.release_requests()
    assert endpoint.wait_for_bodies(7)[4:] == make_bodies(1, 3, 4)
    wait_until(lambda: [letter["state"] for letter in suite.run_webrctl_json("dead", "list")] == ["dead"],
               "only the fourth letter")

    suite.kill()
    suite.start()
    endpoint.set_default_response(200)
    suite.run_webrctl("dead", "replay", wait_for_dead_letters(suite, 1)[0]["id"])
    assert endpoint.wait_for_bodies(8)[7:] == make_bodies(4)
    wait_for_dead_letters(suite, 0)


@pytest.mark.parametrize("count", [3, pytest.param(1001, marks=pytest.mark.long)])
def test_dead_letters_are_chosen_by_subscriber_and_time(suite, endpoint, count):
    endpoint.set_default_response(400)
    suite.start(make_subscriber("ci", url=endpoint.url),
                make_subscriber("shop's till", event="orders", url=endpoint.url),
                events=[{"name": EVENT}, {"name": "orders", "input_schema": "CustomEventSchema"}])
    suite.publish_events(EVENT, {"n": 1})
    boundary_time = get_boundary_time()
    suite.publish_events(EVENT, {"n": 2})
    assert suite.post_ingest("/topics/orders/api/events", make_bodies(*range(count))).status == 200
    assert len({letter["id"] for letter in wait_for_dead_letters(suite, count + 2)}) == count + 2
    assert len(suite.run_webrctl_json("dead", "list", "--subscriber", "ci", "--since", boundary_time)) == 1
    assert "1 dead letter discarded" in suite.run_webrctl("dead", "discard", "--until", boundary_time).stdout
    assert suite.run_webrctl("dead", "discard", "0" * 32, check=False).returncode == 1

    endpoint.set_default_response(200)
    listed = suite.run_webrctl("dead", "list", "--subscriber", "shop's till", "--limit", "2")
    assert f"{count} dead letters queued" in run_suggested_command(suite, listed, "Once the cause is fixed").stdout
    assert [request.json[0]["data"] for request in endpoint.wait_for_accepted(count)] == make_bodies(*range(count))
    assert wait_for_dead_letters(suite, 1)[0]["subscriber"] == "ci"


def test_a_paused_subscriber_keeps_its_events_until_it_is_resumed(suite, endpoint, new_endpoint):
    other = new_endpoint()
    suite.start(make_subscriber("ci", url=endpoint.url), make_subscriber("chat", url=other.url))
    paused = suite.run_webrctl("pause", "ci")
    suite.publish_events(EVENT, *make_bodies(1, 2, 3))
    other.wait_for_requests(3)
    wait_for_status(suite, "ci", state="paused", backlog=3)
    assert "ci is paused" in suite.run_webrctl("why", "--limit", "1").stdout
    assert endpoint.wait_for_requests(0) == []
    run_suggested_command(suite, paused, "Deliver them")
    assert endpoint.wait_for_bodies(3) == make_bodies(1, 2, 3)
    wait_for_status(suite, "ci", state="flowing", backlog=0)


def test_retry_ends_the_wait_and_skip_makes_a_dead_letter(suite, endpoint):
    endpoint.set_responses(503, 200, Reply(503, "out of executors"))
    suite.start(make_subscriber("ci", url=endpoint.url, retry=LONG_RETRY))
    assert suite.run_webrctl("skip", "ci", check=False).returncode == 1
    suite.publish_events(EVENT, *make_bodies(1, 2, 3))
    wait_for_status(suite, "ci", state="retrying", backlog=3)
    suite.worker.wait_for_log(r"retrying in 3\d{3}(\.\d+)? s")
    run_suggested_command(suite, suite.run_webrctl("status"), "Try again now")
    assert endpoint.wait_for_bodies(3) == make_bodies(1, 1, 2)

    wait_for_status(suite, "ci", state="retrying", backlog=2)
    wait_until(lambda: "out of executors" in suite.run_webrctl("skip", "ci", "--dry-run", check=False).stdout,
               "the cause")
    assert len(endpoint.wait_for_requests(3)) == 3
    suite.run_webrctl("skip", "--subscriber", "ci")
    assert endpoint.wait_for_bodies(4) == make_bodies(1, 1, 2, 3)
    suite.run_webrctl("dead", "replay", wait_for_dead_letters(suite, 1)[0]["id"])
    assert endpoint.wait_for_bodies(5)[4:] == make_bodies(2)


def get_stuck(suite, endpoint):
    endpoint.set_default_response(lambda request: 503 if request.json == 1 else 200)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=LONG_RETRY)).publish_events(EVENT, 1, 2)
    wait_until(lambda: suite.run_webrctl("skip", "ci", "--dry-run", check=False).returncode == 0,
               "the delivery to be stuck")


def assert_not_reported_as_done(suite, relay, *command):
    relay.drop_traffic()
    result = suite.run_webrctl(*command, check=False)
    relay.restore()
    assert result.returncode != 0 and "has not confirmed" in result.stderr


@pytest.mark.parametrize("verb", ["retry", "skip"])
def test_a_command_that_the_broker_did_not_confirm_is_not_reported_as_done(new_suite, relay, endpoint, verb):
    suite = new_suite(relay.uri)
    get_stuck(suite, endpoint)
    assert_not_reported_as_done(suite, relay, verb, "ci")


def test_a_discard_that_the_broker_did_not_confirm_is_not_reported_as_done(new_suite, relay, endpoint):
    endpoint.set_default_response(400)
    suite = new_suite(relay.uri).start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, 1)
    assert_not_reported_as_done(suite, relay, "dead", "discard", wait_for_dead_letters(suite, 1)[0]["id"])


def test_replay_since_delivers_again_in_order_under_new_ids(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, filter="$$->'Body'->>'n' != '3'"))
    suite.publish_events(EVENT, {"n": 1})
    since = get_boundary_time()
    suite.publish_events(EVENT, *make_bodies(2, 3, 4))
    until = get_boundary_time()
    suite.publish_events(EVENT, {"n": 5})
    wait_for_status(suite, "ci", delivered=4)
    assert "4 events would be queued" in suite.run_webrctl("replay", "ci", "--since", "1h", "--dry-run").stdout
    assert "2 events queued" in suite.run_webrctl("replay", "ci", "--since", since, "--until", until).stdout
    suite.publish_events(EVENT, {"n": 6})
    assert endpoint.wait_for_bodies(7) == make_bodies(1, 2, 4, 5, 2, 4, 6)
    assert len({request.headers["webhook-id"] for request in endpoint.wait_for_requests(7)}) == 7
    unknown = suite.run_webrctl("replay", "nobody", "--since", "1h", check=False)
    assert unknown.returncode == 1 and "nobody" in unknown.stderr
