"""The web console, in headless Chromium."""

import re
import urllib.parse

from selenium.webdriver.common.keys import Keys

from support import PASSWORD, Reply, make_subscriber, wait_until
from support.browser import COUNT_INJECTED_ELEMENTS, provide_browser, start_chromium  # noqa: F401
from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher

EVENT = "Build.Finished"
MARKUP = "<img src=x onerror=alert(1)><b>bold"
VIEWER = {"user": "eve", "password": "viewer-password-0123"}


def test_an_operator_subscribes_reads_why_an_event_failed_fixes_the_url_and_replays(suite, browser, endpoint):
    endpoint.set_default_response(lambda request: 200 if request.path == "/hook"
                                  else Reply(400, f"no such hook {MARKUP}"))
    suite.start()
    browser.log_in(suite)
    browser.click("Subscriptions")
    browser.click("New subscription")
    browser.fill_fields({"Subscriber": MARKUP, "Name": "builds", "Events": EVENT, "URL": f"{endpoint.origin}/hok"})
    browser.click("Create")
    browser.click("Create both")
    browser.wait_for_text(f"Saved {MARKUP}/builds")

    browser.click("Events")
    browser.wait_for_text("No events yet", f"curl '{suite.get_url('ingest')}/inbox/v4/{EVENT}/tester'")
    body = '{"z":"%s","2":12345678901234567890123,"1":[1.10,{}]}' % MARKUP
    suite.publish_events(EVENT, body)
    browser.click(EVENT)
    browser.wait_for_text(
        "HTTP 400", f"no such hook {MARKUP}",
        '{\n  "z": "%s",\n  "2": 12345678901234567890123,\n  "1": [\n    1.10,\n    {}\n  ]\n}' % MARKUP)
    assert browser.run_script(COUNT_INJECTED_ELEMENTS) == 0

    browser.click("Edit subscription")
    browser.fill_fields({"URL": endpoint.url})
    browser.click("Save")
    browser.click("Replay")
    assert endpoint.wait_for_accepted(1)[0].text == body
    browser.wait_for_text("HTTP 200")
    browser.click("Overview")
    browser.wait_for_text(MARKUP, "Flowing", "Nothing to do")


def test_a_filter_that_missed_is_explained_corrected_in_the_playground_and_the_event_sent(suite, browser, endpoint):
    api = Api(suite.start())
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", name="main", event=EVENT, url=endpoint.url,
             filter="$$->'Body'->>'branch' = 'master'")
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", event="Gerrit.*", url=endpoint.url)
    suite.publish_events(EVENT, {"branch": "main"}, {"branch": "stable"})
    browser.log_in(suite)
    browser.click("Events")
    browser.wait_for_text("stable")
    browser.fill_fields({"Search": "$$->'Body'->>'branch' LIKE 'ma%'" + Keys.ENTER})
    browser.wait_until(lambda: "stable" not in browser.text, "the search")
    browser.click(EVENT)
    browser.wait_for_text("Nobody got this event", "'master'", "1 subscription for other events")

    browser.click("Try its filter")
    browser.wait_for_text("No match")
    browser.fill_fields({"Filter": "$$->'Body'->>'branch' = "})
    browser.click("Run")
    assert "column" in browser.get_field_error("Filter")
    browser.fill_fields(
        {"Filter": "$$->'Body'->>'branch' = 'main'", "Script": "$outmessage = {on: $inmessage.branch};"})
    browser.click("Run")
    browser.wait_for_text("Matches", '"on": "main"')
    assert endpoint.received == []

    browser.click("Use in ci/main")
    browser.click("Save")
    browser.click("Send now")
    browser.click("Send again")
    browser.click("Send")
    assert endpoint.wait_for_bodies(2) == [{"on": "main"}] * 2


def test_a_stuck_subscriber_is_skipped_paused_and_replayed_and_its_dead_letter_discarded(suite, browser, endpoint):
    endpoint.set_default_response(lambda request: 503 if request.json == {"n": 1} else 200)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": "1h"}))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    browser.log_in(suite)
    browser.click("Retry now")
    endpoint.wait_for_requests(2)
    browser.click("Skip")
    browser.click("Skip it")
    endpoint.wait_for_accepted(1)
    browser.wait_until(lambda: "Skip" not in browser.get_button_labels(), "the row's new buttons")

    browser.run_script("location.hash = '#/dead'")
    browser.click(f"Select {EVENT} {endpoint.received[0].headers['webhook-id']}")
    browser.click("Discard 1 selected")
    browser.wait_for_text("Discard 1 dead letter?")
    browser.click("Discard")
    browser.wait_for_text("No dead letters")

    endpoint.set_default_response(200)
    browser.click("Overview")
    browser.click("Pause")
    browser.click("Replay…")
    browser.click("Count them")
    browser.wait_for_text("Send 2 events to ci?")
    browser.click("Replay")
    browser.click("Resume")
    assert [request.json["n"] for request in endpoint.wait_for_accepted(3)] == [2, 1, 2]


def test_forms_show_a_key_once_put_errors_at_their_field_and_keep_secrets(suite, browser, endpoint):
    api = Api(suite.start())
    browser.log_in(suite)
    browser.click("Publishers")
    browser.click("New publisher")
    browser.fill_fields({"Name": "tester"})
    browser.click("Create")
    assert "already exists" in browser.get_field_error("Name")
    browser.fill_fields({"Name": "jenkins"})
    browser.click("Create")
    browser.wait_for_text("not shown again")
    key = re.search(r"Bearer (\w+)", browser.text)[1]
    browser.click("Done")
    browser.click("jenkins")
    browser.wait_for_text("No use recorded")
    assert key not in browser.driver.page_source

    browser.click("Subscriptions")
    browser.click("New subscription")
    browser.click("Request")
    browser.click("Retries")
    browser.fill_fields({"Subscriber": "ci", "Name": "all", "Events": EVENT, "URL": endpoint.url,
                         "Headers": "X-Token: one", "Delays": "soon"})
    browser.click("Create")
    browser.click("Create both")
    assert "soon" in browser.get_field_error("Delays") and api.list_names("subscribers") == []
    browser.fill_fields({"Delays": "1s, 2s"})
    browser.click("Create")
    browser.click("Create both")
    browser.click("ci/all")
    browser.fill_fields({"Headers": "X-Token: ***\nX-More: two", "Max attempts": "4"})
    browser.click("Save")
    browser.wait_for_text("New subscription")
    assert api.get(f"{REGISTRATIONS_PATH}/subscriptions/ci%2Fall")["retry"] == {
        "delays": ["1s", "2s"], "max_attempts": 4}
    suite.publish_events(EVENT, {}, publisher="jenkins", key=key)
    headers = endpoint.wait_for_requests(1)[0].headers
    assert (headers["X-Token"], headers["X-More"]) == ("one", "two")


def test_a_viewer_sees_every_page_in_a_narrow_window_and_no_button_that_changes_anything(suite, browser, endpoint):
    endpoint.set_default_response(Reply(400, MARKUP))
    api = Api(suite.start(make_subscriber(MARKUP, url=endpoint.url), admin={"viewers": [VIEWER]}))
    api.post(f"{REGISTRATIONS_PATH}/scripts", name="helpers", script=f"// </textarea>{MARKUP}", description=MARKUP)
    suite.post_ingest(f"/inbox/v4/{urllib.parse.quote(MARKUP)}/tester", {})
    suite.publish_events(EVENT, {"text": MARKUP + " long" * 100}, headers={"X-Note": MARKUP})
    letter = wait_until(lambda: api.get("/api/v1/dead")["items"], "the dead letter")[0]
    browser.resize(400)
    browser.log_in(suite, *VIEWER.values())
    for page, text in {"events": f"{MARKUP} long", f"events/{letter['event_id']}": "X-Note", "dead": "1 dead letter",
                       "incidents": MARKUP, "playground": "Nothing has run", "subscriptions": f"{MARKUP}/",
                       "scripts/helpers": "Code", "endpoints": "No endpoints", "": "Last hour"}.items():
        browser.run_script("location.hash = arguments[0]", f"#/{page}")
        browser.wait_for_text(text)
        assert browser.run_script(COUNT_INJECTED_ELEMENTS) == 0, page
        assert browser.get_button_labels() <= {"Open in playground", "View subscription", "Copy", "Run", "Back"}, page
        assert browser.run_script("return document.documentElement.scrollWidth") <= 400, page
        assert browser.run_script("return [...document.querySelectorAll('input, select, textarea')]"
                                  ".every(element => element.labels.length || element.ariaLabel)"), page


def test_the_keyboard_alone_logs_in_registers_deletes_and_logs_out(suite, browser):
    api = start_dispatcher(suite)
    browser.driver.get(suite.get_url("admin", "/"))
    browser.wait_for_text("Log in")
    browser.press_keys("admin", Keys.TAB, "wrong", Keys.ENTER)
    assert "wrong" in browser.get_field_error("Password")
    browser.press_keys(PASSWORD, Keys.ENTER)

    def activate_by_keyboard(text):
        browser.wait_for_text(text)
        browser.tab_to(text)
        browser.press_keys(Keys.ENTER)

    activate_by_keyboard("Endpoints")
    activate_by_keyboard("New endpoint")
    browser.find_control("Name")
    browser.tab_to("Name")
    browser.press_keys("tracker", Keys.TAB, "https://tracker.example.org", Keys.ENTER)
    browser.wait_for_text("Registered")
    assert api.list_names("endpoints") == ["tracker"]
    activate_by_keyboard("tracker")
    activate_by_keyboard("Delete")
    browser.wait_for_text("Delete tracker?")
    browser.press_keys(Keys.TAB, Keys.ENTER)
    browser.wait_for_text("No endpoints yet")
    activate_by_keyboard("Log out")
    browser.wait_for_text("Log in")


def test_the_theme_is_kept_and_a_hidden_tab_asks_for_nothing(suite, browser):
    start_dispatcher(suite)
    browser.log_in(suite)
    colours = set()
    for theme in "Light", "Dark":
        browser.fill_fields({"Theme": theme})
        browser.driver.refresh()
        browser.wait_for_text("No events yet")
        colours.add(browser.run_script("return getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2

    count_requests = """
        const [isHidden, done] = arguments, original = fetch;
        let count = 0;
        window.fetch = (...request) => (count++, original(...request));
        Object.defineProperty(document, "hidden", {value: isHidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
        setTimeout(() => done(count), isHidden ? 2200 : 0);
    """
    assert browser.driver.execute_async_script(count_requests, True) == 0
    assert browser.driver.execute_async_script(count_requests, False) > 0


def test_the_cookie_admits_only_to_the_consoles_files_and_ends_with_the_session(suite):
    api = start_dispatcher(suite)

    def get_page(path, **headers):
        return suite.request_admin("GET", path, headers=headers, login=None)

    page = get_page("/")
    assert page.status == 200 and "default-src 'none'" in page.headers["Content-Security-Policy"]
    token = api.post("/login", Username="admin", Password=PASSWORD)["SessionToken"]
    cookie, *attributes = get_page("/console/pass", Authorization=token).headers["Set-Cookie"].split("; ")
    assert attributes == ["HttpOnly", "SameSite=Strict"] and token not in cookie
    assert get_page("/console/main.js").status == get_page("/console/main.js", Cookie="webr_pass=AAAA").status == 401
    assert get_page("/console/main.js", Cookie=f"other=1; {cookie}").status == 200
    assert get_page("/api/v1/session", Cookie=cookie).status == 401
    suite.request_admin("POST", "/logout", headers={"Authorization": token}, login=None)
    assert get_page("/console/main.js", Cookie=cookie).status == 401
