"""Backlogs, totals, filters and searches agree with what happened."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

from support import make_subscriber, wait_until
from support.gerrit import STREAMING_MESSAGE, gerrit, make_event
from support.operations import get_json, get_subscriber_status, list_all_items, run_task, wait_for_items

EVENT = "Build.Finished"


def sum_throughput(suite, window):
    points = get_json(suite, "throughput", window=window)["points"]
    return {name: sum(point[name] for point in points) for name in ["events", "delivered", "dead"]}


def test_backlog_counts_every_replayed_delivery(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["1h"]}))
    suite.publish_events(EVENT, *range(5))
    wait_until(lambda: get_subscriber_status(suite, "ci")["delivered"] == 5, "5 deliveries")

    endpoint.set_default_response(503)
    run_task(suite, "subscribers/ci/replay", since="2020-01-01T00:00:00Z")
    wait_until(lambda: get_subscriber_status(suite, "ci")["stuck"], "the first replayed delivery to fail")
    assert get_subscriber_status(suite, "ci")["backlog"] == 5
    suite.dispatch.restart()
    assert get_subscriber_status(suite, "ci")["backlog"] == 5


def test_backlog_counts_a_replay_apart_from_the_first_deliveries_of_its_events(suite, endpoint):
    endpoint.set_responses(*[200] * 5)
    endpoint.set_default_response(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["1h"]}), only=["gerouter", "webr-dispatch"])
    suite.publish_events(EVENT, *range(5))
    wait_for_items(suite, "history", 5)
    run_task(suite, "subscribers/ci/replay", since="2020-01-01T00:00:00Z")
    assert get_subscriber_status(suite, "ci")["backlog"] == 10

    suite.start()
    wait_until(lambda: get_subscriber_status(suite, "ci")["stuck"], "the sixth delivery to fail")
    wait_until(lambda: get_subscriber_status(suite, "ci")["backlog"] > 0, "a backlog")
    assert get_subscriber_status(suite, "ci")["backlog"] == 5


def test_backlog_counts_dead_letters_replayed_without_a_worker(suite, endpoint):
    endpoint.set_default_response(400)
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, *range(5))
    wait_for_items(suite, "dead", 5)
    suite.worker.stop()

    run_task(suite, "dead/replay", all=True)
    assert get_subscriber_status(suite, "ci")["backlog"] == 5
    suite.dispatch.restart()
    assert get_subscriber_status(suite, "ci")["backlog"] == 5


def test_throughput_totals_survive_a_stop_and_a_kill(suite, endpoint):
    endpoint.set_responses(400)
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, *range(4))
    expected = {"events": 4, "delivered": 3, "dead": 1}
    wait_until(lambda: sum_throughput(suite, 3600) == expected, f"totals of {expected}")

    suite.dispatch.restart()
    assert [sum_throughput(suite, window) for window in (300, 3600, 86400)] == [expected] * 3
    suite.dispatch.kill()
    suite.dispatch.start()
    assert sum_throughput(suite, 3600) == expected


def test_state_filter_applies_to_the_selected_subscriber(suite, endpoint, new_endpoint):
    failing = new_endpoint()
    failing.set_default_response(400)
    suite.start(make_subscriber("ci", url=endpoint.url), make_subscriber("chat", url=failing.url))
    suite.publish_events(EVENT, {"n": 1})
    wait_for_items(suite, "history", 1, subscriber="chat", state="dead")
    wait_until(lambda: get_subscriber_status(suite, "ci")["delivered"] == 1, "the delivery to ci")

    assert list_all_items(suite, "history", subscriber="ci", state="dead") == []
    assert [item["state"] for item in list_all_items(suite, "history", subscriber="ci", state="delivered")] == [
        "delivered"]
    assert [item["state"] for item in list_all_items(suite, "history")] == ["dead"]


def test_search_finds_what_the_preview_shows(suite, endpoint, gerrit):
    endpoint.set_default_response(400)
    suite.start(make_subscriber("ci", event="Gerrit.comment-added", url=endpoint.url), gerrits=[gerrit.make_settings()])
    suite.gerouter.wait_for_log(STREAMING_MESSAGE)
    for number, patch_set, subject in [(4711, 2, "Überarbeite"), (4711, 21, "Other"), (14711, 2, "Other")]:
        change = {"number": number, "project": "tools", "branch": "main", "subject": subject}
        gerrit.emit_events(make_event(number, change=change, patchSet={"number": patch_set}))
    wait_for_items(suite, "history", 3)

    first, second = "4711,2 tools main: Überarbeite", "4711,21 tools main: Other"
    for text, expected in [("4711,2", [first]), ("#4711,2", [first]), ("#4711", [second, first]),
                           ("überarbeite", [first]), (first, [first]), ("4711,3", [])]:
        assert [item["preview"] for item in list_all_items(suite, "history", text=text)] == expected, text
    wait_until(lambda: list_all_items(suite, "dead"), "a dead letter")
    assert list_all_items(suite, "dead")[0]["preview"] == first
