"""A restart of the worker changes neither when a subscription holds nor what it reports as stuck."""

from support import make_subscriber, wait_until
from support.operations import post_json, run_task
from support.webrctl import wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
RETRY = {"delays": ["1h"], "max_attempts": 1, "hold_after": 1}


def test_a_dead_letter_after_a_skip_still_counts_towards_holding_after_a_kill(suite, endpoint):
    endpoint.set_default_response(404)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=RETRY)).publish_events(EVENT, 1, 2, 3)
    wait_for_status(suite, "ci", state="holding")
    post_json(suite, "subscribers/ci/skip")
    wait_for_dead_letters(suite, 3)
    suite.worker.kill()
    suite.start().publish_events(EVENT, 4)
    wait_for_status(suite, "ci", state="holding", backlog=1, dead=3)


def test_a_new_worker_lists_a_held_replay_in_its_first_reply(suite, endpoint):
    endpoint.set_default_response(404)
    suite.start({"name": "ci", "subscriptions": [{"name": "held", "event": EVENT, "url": endpoint.url, "retry": RETRY},
                                                 {"name": "other", "event": "Other", "url": endpoint.url}]})
    suite.publish_events(EVENT, 1)
    wait_for_dead_letters(suite, 1)
    run_task(suite, "dead/replay", all=True)
    stuck_id = wait_for_status(suite, "ci", state="holding")["stuck"]["id"]
    for _ in range(3):
        suite.worker.restart()
        while "no worker" in (response := suite.request_admin("POST", "/api/v1/subscribers/ci/skip",
                                                              {"all": True, "dry_run": True})).text:
            assert suite.worker.is_running
        assert response.status == 200, response.text
        assert [item["id"] for item in response.json["skipped"]] == [stuck_id]


def test_held_deliveries_count_once_after_a_standby_takes_over(suite, new_suite, broker, endpoint):
    """Each event's two deliveries share a pack, which is unacknowledged while the one to "other" is retried."""
    statuses = {"/held": 404, "/other": 200}
    endpoint.set_default_response(lambda request: statuses[request.path])
    subscriptions = [{"name": name, "event": EVENT, "url": f"{endpoint.origin}/{name}", "retry": retry}
                     for name, retry in [("held", {**RETRY, "delays": ["50ms"]}), ("other", {"delays": ["50ms"]})]]
    suite.start({"name": "ci", "subscriptions": subscriptions}).publish_events(EVENT, 0, 1)
    wait_until(lambda: len(endpoint.wait_for_accepted(0)) == 2, "both deliveries to /other")
    statuses["/other"] = 503
    suite.publish_events(EVENT, 2)
    wait_until(lambda: any(request.json == 2 for request in endpoint.received), "an attempt with event 2")
    standby = new_suite(broker.uri).start(*suite.settings["subscribers"], only=["webr-worker"])
    wait_for_status(suite, "ci", backlog=3)

    suite.worker.kill()
    standby.worker.wait_for_log("ci/other.*503")
    statuses["/other"] = 200
    wait_until(lambda: len(endpoint.wait_for_accepted(0)) == 3, "the delivery of event 2 to /other")
    suite.publish_events(EVENT, 3)
    wait_until(lambda: len(endpoint.wait_for_accepted(0)) == 4, "the delivery of event 3 to /other")
    wait_for_status(suite, "ci", backlog=3, delivered=4)
    statuses["/held"] = 200
    assert [request.json for request in endpoint.wait_for_accepted(7)[4:]] == [1, 2, 3]
    wait_for_status(suite, "ci", backlog=0, dead=1)
