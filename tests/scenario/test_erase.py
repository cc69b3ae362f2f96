"""`webrctl erase` leaves nothing of an event's body and headers, and reports what still holds a copy."""

import pytest

from support import make_subscriber, wait_until
from support.endpoint import Reply
from support.operations import get_json, run_task, wait_for_items
from support.registration import start_dispatcher
from support.secret_scan import create_secret, find_secrets, read_files

EVENT = "Build.Finished"


def get_copies(suite, event_id):
    return sorted((copy["kind"], copy["subscriber"]) for copy in suite.run_webrctl_json("erase", event_id)["copies"])


def test_erase_leaves_nothing_in_any_dispatchers_files(suite, broker, new_suite, endpoint):
    secrets = small, large, header = [create_secret() for _ in range(3)]
    padding = "".join(create_secret() for _ in range(400))
    endpoint.set_default_response(lambda request: Reply(200, request.body[:100]))
    suite.start(make_subscriber("ci", url=endpoint.url, script="console.log($inmessage.small);"))
    standby = start_dispatcher(new_suite(broker.uri)).suite
    suite.publish_events(EVENT, {"n": 1})
    suite.publish_events(EVENT, {"small": small, "padding": padding, "large": large}, headers={"X-Customer": header})
    suite.publish_events(EVENT, {"n": 3})
    event_id = wait_for_items(suite, "history", 3, state="delivered")[1]["id"]
    wait_until(lambda: {("dispatch/history.db rows", large), ("dispatch/history.db-wal", header)}
               <= set(find_secrets(read_files(suite.state_dir), secrets)), "the stored event")
    wait_until(lambda: find_secrets(read_files(standby.state_dir), [small]), "the echo in the standby's history")
    (suite.state_dir / "dispatch/history.db.damaged-00000000").write_text(large)

    output = suite.run_webrctl("erase", event_id).stdout
    assert "Deleted 1 quarantined file" in output and "Not erased" not in output and "RabbitMQ keeps" in output
    assert find_secrets(read_files(suite.state_dir), secrets) == []
    standby.dispatch.wait_for_log("erased event")
    assert find_secrets(read_files(standby.state_dir), secrets) == []

    suite.dispatch.stop()
    suite.dispatch.start()
    trace = get_json(suite, f"history/{event_id}")
    assert (trace["body"], trace["headers"], trace["state"]) == ("", {"(erased)": "true"}, "delivered")
    run_task(suite, "subscribers/ci/replay", since="2000-01-01T00:00:00Z")
    assert endpoint.wait_for_bodies(5)[3:] == [{"n": 1}, {"n": 3}]
    assert get_json(suite, "incidents")["items"] == []
    assert suite.request_admin("DELETE", "/api/v1/history/" + "0" * 32).status == 404


def test_erase_reports_a_backlog_and_a_dead_letter_until_they_are_gone(suite, endpoint):
    secret = create_secret()
    endpoint.set_default_response(lambda request: Reply(400 if request.path == "/rejects" else 200))
    suite.start(make_subscriber("paused", url=endpoint.url),
                make_subscriber("rejects", url=f"{endpoint.origin}/rejects"))
    suite.run_webrctl("pause", "paused")
    wait_until(lambda: "paused" in [subscriber["state"] for subscriber in get_json(suite, "status")["subscribers"]],
               "the pause")
    suite.publish_events(EVENT, {"customer": secret})
    event_id = wait_for_items(suite, "dead", 1)[0]["event_id"]
    assert get_copies(suite, event_id) == [("backlog", "paused"), ("dead_letter", "rejects")]
    assert ("dispatch/dead.db rows", secret) in find_secrets(read_files(suite.state_dir), [secret])

    suite.run_webrctl("resume", "paused")
    assert endpoint.wait_for_bodies(2) == [{"customer": secret}] * 2
    suite.run_webrctl("dead", "discard", "--all")
    wait_until(lambda: get_copies(suite, event_id) == [], "the end of both copies")
    assert find_secrets(read_files(suite.state_dir), [secret]) == []


def find_in_files(suite, secret):
    return [source for source, _ in find_secrets(read_files(suite.state_dir), [secret])]


@pytest.mark.parametrize("interruption", [None, "stop", "kill"])
def test_an_event_that_waited_in_the_outbox_leaves_nothing_in_any_file(suite, relay, endpoint, interruption):
    secret = create_secret()
    relay.refuse_connections()
    suite.start(make_subscriber("ci", url=endpoint.url), broker_uri=relay.uri, only=["gerouter"])
    suite.publish_events(EVENT, {"n": 1}, {"customer": secret, "padding": "x" * 20_000}, {"n": 3})
    assert "outbox/@http/outbox.db-wal" in find_in_files(suite, secret)

    relay.restore()
    wait_until(lambda: suite.get_metrics("ingest")['webr_outbox_events{outbox="@http"}'] == 0, "an empty outbox")
    if interruption:
        getattr(suite.gerouter, interruption)()
    suite.start(only=["webr-dispatch", "webr-worker", *(["gerouter"] if interruption == "kill" else [])])
    suite.run_webrctl("erase", wait_for_items(suite, "history", 3, state="delivered")[1]["id"])
    wait_until(lambda: not find_in_files(suite, secret), "the scrub of every file")


def test_erase_removes_an_echo_of_the_body_from_the_workers_files(suite, endpoint):
    secret = create_secret()
    endpoint.set_default_response(lambda request: Reply(503, request.body))
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["50ms"]})).publish_events(
        EVENT, {"customer": secret})
    wait_until(lambda: "worker/notes.db-wal" in find_in_files(suite, secret), "the stored failure")

    endpoint.set_default_response(200)
    suite.run_webrctl("erase", wait_for_items(suite, "history", 1, state="delivered")[0]["id"])
    wait_until(lambda: not find_in_files(suite, secret), "the scrub of every file")
