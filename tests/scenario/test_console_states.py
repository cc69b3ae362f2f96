"""The console with failed deliveries, erased events, SYNC and orch:// dry runs, and daemon faults."""

import pytest

from support import Reply, make_subscriber, wait_until
from support.browser import provide_browser, start_chromium  # noqa: F401
from support.registration import REGISTRATIONS_PATH, Api
from support.webrctl import wait_for_status

EVENT = "Build.Finished"


def test_success_filter_dead_letter_preview_and_erased_event(suite, browser, endpoint):
    endpoint.set_default_response(lambda request: Reply(200, '{"ok": false}'))
    api = Api(suite.start())
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    entry = api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", name="main", event=EVENT, url=endpoint.url,
                     retry={"delays": "1h"})
    browser.log_in(suite)
    browser.open_page(f"subscriptions/{entry['id']}")
    browser.wait_for_text("Save")
    browser.run_script("document.querySelectorAll('details').forEach(element => element.open = true)")
    browser.fill_fields({"Success filter": "$$->'Body'->>'ok' = 'true'"})
    browser.click("Save")
    browser.wait_for_text("Saved ci/main")

    suite.publish_events(EVENT, {"note": "nightly-42"})
    browser.click("Overview")
    browser.wait_for_text("success_filter does not hold")
    browser.click("Skip")
    browser.click("Skip it")
    browser.open_page("dead")
    browser.wait_for_text("1 dead letter", "nightly-42")

    endpoint.set_default_response(lambda request: Reply(200, '{"ok": true}'))
    browser.click(EVENT)
    browser.click("Replay")
    browser.wait_for_text("Send again")
    browser.click("Erase")
    browser.click("Erase it")
    browser.click("Done")
    browser.wait_for_text("(erased)")
    assert not {"Send again", "Send now"} & browser.get_button_labels()


def test_playground_sync_and_orchestration_outcomes(suite, browser):
    api = Api(suite.start(scripts=[{"name": "link", "script": "console.log('linked');"}]))
    api.post("/events/v4", EventName="Presubmit", EventType="SYNC")
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    sync_subscription = api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", name="answer",
                                 event="Presubmit", url="webr://", script="$outmessage = {vote: 1};")
    link = api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", name="link", event=EVENT, url="orch://link")
    browser.log_in(suite)
    browser.open_page(f"playground?subscription={link['id']}")
    browser.wait_for_text("Its orchestration would run.", "linked")
    browser.open_page(f"playground?subscription={sync_subscription['id']}")
    browser.wait_for_text("Its script would answer this event.", '"vote": 1')
    browser.fill_fields({"Script": "throw new Error('no vote');"})
    browser.click("Run")
    browser.wait_for_text("The publisher would get an error.", "no vote")


def test_a_removed_subscriber_offers_no_retry_skip_or_reload(suite, browser, endpoint):
    api = Api(suite.start(only=["gerouter", "webr-dispatch"]))
    owner = api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    hook = api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", event=EVENT, url=endpoint.url)
    suite.publish_events(EVENT, 1)
    wait_for_status(suite, "ci", backlog=1)
    api.call("DELETE", f"{REGISTRATIONS_PATH}/subscriptions/{hook['id']}")
    api.call("DELETE", f"{REGISTRATIONS_PATH}/subscribers/{owner['id']}")
    suite.start()
    wait_until(lambda: wait_for_status(suite, "ci", state="removed")["stuck"],
               "the worker to wait for the subscription")
    browser.log_in(suite)
    browser.wait_for_text("Removed", "Its backlog becomes dead letters.")
    assert "reload the worker" not in browser.text and not {"Retry now", "Skip"} & browser.get_button_labels()


@pytest.mark.long
def test_needs_reload_configuration_mismatch_and_silent_daemon(suite, browser, endpoint):
    known = make_subscriber("ci", event="Other", url=endpoint.url)
    suite.start(known)
    added = {"name": "new", "event": EVENT, "url": endpoint.url}
    suite.configure({**known, "subscriptions": [*known["subscriptions"], added]})
    suite.dispatch.reload()
    suite.dispatch.wait_for_log("reloaded")
    suite.publish_events(EVENT, 1)
    suite.gerouter.kill()
    browser.log_in(suite)
    browser.wait_for_text("Needs reload", "has no subscription ci/new")
    browser.wait_for_text("Silent", "it sends no heartbeat")
    browser.wait_for_text("The daemons run different configurations")
    browser.click("Forget")
    browser.click("Forget it")
    suite.worker.reload()
    browser.wait_for_text("Flowing")
    browser.wait_until(lambda: "no heartbeat" not in browser.text and "different configurations" not in browser.text,
                       "the removal of both warnings")
