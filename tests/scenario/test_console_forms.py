"""The console's registration forms: URLs and samples, keys, concurrent edits and warnings."""

import os
import re
import subprocess

import pytest

from support import make_subscriber, wait_until
from support.browser import provide_browser, start_chromium  # noqa: F401
from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher

EVENT = "Build.Finished"


def run_sample(command, key=""):
    """Runs a curl command that the console shows, and returns the reply's body."""
    return subprocess.run(["sh", "-c", f"{command} --silent --fail-with-body --noproxy '*'"], check=True, text=True,
                          capture_output=True, env={**os.environ, "KEY": key}).stdout


def open_entry(browser, page, entry):
    browser.open_page(f"{page}/{entry['id']}")
    browser.wait_for_text(f"id {entry['id']}")


@pytest.mark.parametrize("schema", ["EventGridSchema", "CloudEventSchemaV1_0"])
def test_the_samples_publish_to_a_topic_and_pull_from_it(suite, browser, schema):
    api = Api(suite.start())
    topic = api.post(f"{REGISTRATIONS_PATH}/events", name="Shop.Order", input_schema=schema)
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="till", key="pull-key-0123456789")
    pull = api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="till", name="all", event="Shop.Order",
                    url="pull://")
    browser.log_in(suite)
    browser.open_page("publishers/new")
    browser.fill_fields({"Name": "shop", "Events": "Shop.*"})
    browser.click("Create")
    browser.wait_for_text("not shown again")
    _, command = browser.get_snippets()
    assert "/topics/Shop.Order/api/events" in command
    run_sample(command)
    browser.click("Done")
    browser.wait_for_text("Saved shop")

    open_entry(browser, "event-types", topic)
    assert browser.get_snippets()[0] == suite.get_url("ingest", "/topics/Shop.Order/api/events")
    open_entry(browser, "subscriptions", pull)
    assert '"hello":"world"' in run_sample(browser.get_snippets()[1], key="pull-key-0123456789")


def test_the_first_run_link_opens_the_event_types(suite, browser):
    start_dispatcher(suite, events=[])
    browser.log_in(suite)
    browser.click("an event")
    browser.wait_for_text("New event type")


def test_a_key_is_generated_and_the_one_shown_is_revoked(suite, browser):
    api = Api(suite.start())
    keys = ["first-key-0123456789-aaaa", "second-key-0123456789-bbbb"]
    entry = api.post(f"{REGISTRATIONS_PATH}/publishers", name="jenkins", key=keys)
    first_id = api.get(f"{REGISTRATIONS_PATH}/publishers/jenkins/keys")["items"][0]["id"]
    browser.log_in(suite)
    open_entry(browser, "publishers", entry)
    browser.click("Generate a key")
    browser.wait_for_text("not shown again")
    keys.append(re.search(r"Bearer (\w+)", browser.text)[1])
    browser.click("Done")
    browser.click("Add a key")
    keys.append("fourth-key-0123456789")
    browser.fill_fields({"Value": keys[-1]})
    browser.click("Add")
    browser.wait_until(lambda: len(browser.get_row_keys()) == 4, "four keys")
    browser.find_in_row(first_id, "Revoke").click()
    browser.wait_for_text("aaaa)?")
    browser.click("Revoke")
    browser.wait_until(lambda: first_id not in browser.get_row_keys(), "the revoked key to be removed")
    browser.fill_fields({"Description": "rotated"})
    browser.click("Save")
    browser.wait_for_text("Saved jenkins")
    wait_until(lambda: [suite.post_ingest(f"/inbox/v4/{EVENT}/jenkins", {}, key=key).status for key in keys]
               == [401, 200, 200, 200], "only the first key to be refused")


def test_a_concurrent_edit_is_shown_and_not_overwritten_unasked(suite, browser, endpoint):
    api = start_dispatcher(suite)
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    entry = api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", event=EVENT, url=endpoint.url,
                     retry={"ttl": "1h"})
    path = f"{REGISTRATIONS_PATH}/subscriptions/{entry['id']}"
    browser.log_in(suite)
    open_entry(browser, "subscriptions", entry)
    api.call("PATCH", path, {"description": "<b>theirs", "retry": {"ttl": "2h"}})
    browser.fill_fields({"Description": "mine", "Max attempts": "4"})
    browser.click("Save")
    browser.wait_for_text("Someone else has changed this", "<b>theirs", "Your change would replace this.")
    browser.click("Cancel")
    assert api.get(path)["description"] == "<b>theirs"

    browser.click("Save")
    browser.click("Save anyway")
    browser.wait_for_text("Saved ci/")
    assert (api.get(path)["description"], api.get(path)["retry"]) == ("mine", {"ttl": "2h", "max_attempts": 4})


def test_leaving_a_filled_form_and_naming_an_unknown_subscriber_both_ask(suite, browser, endpoint):
    api = start_dispatcher(suite)
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="jenkins")
    browser.log_in(suite)
    browser.open_page("subscriptions/new")
    browser.fill_fields({"Subscriber": "jenkisn", "Events": EVENT, "URL": endpoint.url})
    for leave_page in browser.driver.back, lambda: browser.click("Scripts"):
        leave_page()
        browser.wait_for_text("Discard your changes?")
        browser.click("Cancel")
        browser.wait_until(lambda: browser.driver.current_url.endswith("/new"), "the form's address")
        assert browser.get_value("Subscriber") == "jenkisn"

    browser.click("Create")
    browser.wait_for_text("Create the subscriber jenkisn?", "Existing subscribers: jenkins.")
    browser.click("Cancel")
    browser.click("Scripts")
    browser.click("Discard changes")
    browser.wait_for_text("No scripts yet")
    assert (api.list_names("subscribers"), api.list_names("subscriptions")) == (["jenkins"], [])


def test_changes_that_break_scripts_senders_or_subscriptions_are_warned_of(suite, browser, endpoint):
    api = start_dispatcher(suite)
    tracker = api.post(f"{REGISTRATIONS_PATH}/endpoints", name="tracker", url=endpoint.url)
    publisher = api.post(f"{REGISTRATIONS_PATH}/publishers", name="jenkins")
    event = api.post(f"{REGISTRATIONS_PATH}/events", name="Deploy.Done")
    api.post(f"{REGISTRATIONS_PATH}/scripts", name="helpers",
             script="function find() { return webGet('tracker', '/'); }")
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    for name, pattern, script in [("calls", EVENT, "$include$helpers\nfind();"),
                                  ("deploys", "Deploy.*", "webGet('tracker2', '/');")]:
        api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", name=name, event=pattern, url=endpoint.url,
                 script=script)
    browser.log_in(suite)

    open_entry(browser, "endpoints", tracker)
    browser.click("Delete")
    browser.wait_for_text("The scripts of ci/calls call the endpoint tracker.")
    open_entry(browser, "publishers", publisher)
    browser.fill_fields({"Name": "builds"})
    browser.click("Save")
    browser.wait_for_text("Senders that use the name jenkins will be refused", f"/inbox/v4/{EVENT}/jenkins")
    assert "jenkins" in api.list_names("publishers")
    browser.click("Change it")
    browser.wait_for_text("Saved builds")
    open_entry(browser, "event-types", event)
    browser.fill_fields({"Type": "queue"})
    browser.click("Save")
    browser.wait_for_text("ci/deploys will no longer get Deploy.Done")


def test_deactivating_says_that_the_backlog_still_goes_out(suite, browser, endpoint):
    endpoint.set_default_response(503)
    api = Api(suite.start(make_subscriber("other", url=endpoint.url, active=False)))
    entry = api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", event=EVENT, url=endpoint.url)
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    browser.log_in(suite)
    browser.wait_for_text("Retrying", "For 1 subscriber")
    open_entry(browser, "subscribers", entry)
    browser.fill_fields({"Active": "No"})
    browser.click("Save")
    browser.wait_for_text("ci has 2 waiting deliveries, which will still go out.")
    browser.click("Change it")
    browser.click("Overview")
    browser.wait_for_text("It gets no new events. Its backlog still goes out.")
