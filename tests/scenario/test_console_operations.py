"""The console's operator actions and states: skip, replay, script calls, erasure, losses and daemons."""

import os
import signal

from support import make_subscriber
from support.browser import provide_browser, start_chromium  # noqa: F401
from support.registration import Api

EVENT = "Build.Finished"


def test_skip_names_the_event_shown_and_is_refused_once_that_is_delivered(suite, browser, endpoint):
    endpoint.set_default_response(503)
    api = Api(suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": "1h"})))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    browser.log_in(suite)
    browser.click("Skip")
    browser.wait_for_text("Skip it")
    endpoint.set_default_response(lambda request: 200 if request.json == {"n": 1} else 503)
    api.post("/api/v1/subscribers/ci/retry")
    endpoint.wait_for_requests(3)
    browser.click("Skip it")
    alert_script = "return document.querySelector('dialog [role=alert]').textContent"
    browser.wait_until(lambda: browser.run_script(alert_script).startswith("ci is not stuck"), "the refusal")
    assert api.get("/api/v1/dead")["items"] == []


def test_all_stuck_lanes_are_skipped_and_replayed_by_state_and_filter(suite, browser, endpoint):
    endpoint.set_default_response(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": "1h"}, concurrency=2, order_by="none"))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    browser.log_in(suite)
    browser.click("Skip all")
    browser.click("Skip them")
    browser.wait_for_text("Skipped 2 deliveries to ci.")
    browser.wait_until(lambda: "Skip" not in browser.get_button_labels(), "the row's new buttons")

    endpoint.set_default_response(200)
    browser.click("Replay…")
    browser.fill_fields({"State": "Dead", "Filter": "$$->'Body'->>'n' = '2'"})
    browser.click("Count them")
    browser.wait_for_text("Send 1 event to ci?", "That is 1 request")
    browser.click("Replay")
    assert [request.json for request in endpoint.wait_for_accepted(1)] == [{"n": 2}]


def test_an_event_shows_its_scripts_calls_log_and_drop_reason_and_is_erased(suite, browser, endpoint):
    endpoint.set_default_response(404)
    script = "console.log('<b>looking'); webGet('tracker', '/issue/7'); $drop = 'no such issue';"
    suite.start(make_subscriber("ci", url=endpoint.url, script=script),
                endpoints=[{"name": "tracker", "url": endpoint.url}])
    suite.publish_events(EVENT, {"note": "confidential"})
    browser.log_in(suite)
    browser.click("Events")
    browser.click(EVENT)
    browser.wait_for_text("GET tracker /issue/7: HTTP 404", "console.log: <b>looking", "no such issue", "Calls refused",
                          "confidential")
    browser.click("Erase")
    browser.click("Erase it")
    browser.wait_for_text("Erased from the history", "Not verified")
    assert "confidential" not in browser.text


def test_a_damaged_file_is_shown_until_it_is_acknowledged(suite, browser):
    api = Api(suite.start())
    suite.dispatch.stop()
    [registry_copy] = suite.directory.glob("**/dispatch/registry")
    registry_copy.write_bytes(b"damaged")
    suite.dispatch.start()
    browser.log_in(suite)
    browser.click("1 damaged file")
    browser.wait_for_text("Damaged", "registry")
    browser.click("Overview")
    browser.click("Acknowledge")
    browser.wait_for_text("Acknowledge 1 damaged file?")
    browser.click("Acknowledge")
    browser.wait_until(lambda: "damaged file" not in browser.text, "the warning to disappear")
    assert api.get("/api/v1/status")["damaged_files"] == 0


def test_a_failed_reload_is_shown_with_the_daemons(suite, browser):
    suite.start()
    browser.log_in(suite)
    browser.wait_for_text("Daemons", "Running")
    valid_config = suite.config.read_text()
    suite.config.write_text(valid_config + "no_such_key: 1\n")
    os.kill(suite.worker.pid, signal.SIGHUP)
    browser.wait_for_text("its last reload failed", "no_such_key")
    suite.config.write_text(valid_config)
    os.kill(suite.worker.pid, signal.SIGHUP)
    browser.wait_until(lambda: "reload failed" not in browser.text and "Reloaded" in browser.text,
                       "the warning to disappear")
