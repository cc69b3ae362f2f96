"""The playground predicts what a delivery does, and keeps and carries the code that is typed."""

import pytest

from support import wait_until
from support.browser import provide_browser, start_chromium  # noqa: F401
from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher

EVENT = "Build.Finished"
MARKUP = "<b>bold"
VIEWER = ("eve", "viewer-password-0123")
VIEWERS = {"viewers": [{"user": VIEWER[0], "password": VIEWER[1]}]}


def register_subscription(api, **keys):
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    return api.post(f"{REGISTRATIONS_PATH}/subscriptions",
                    **{"subscriber": "ci", "name": "main", "event": EVENT, **keys})


def test_each_predicted_outcome_and_request_equals_the_real_one(suite, endpoint):
    cases = {
        "plain": ({}, "sent"),
        "scripted": ({"script": "$outmessage = {m: 1}; $method = 'PUT'; $outheader = {'X-A': 'b'};"}, "sent"),
        "header": ({"header_filter": "other"}, "unmatched"),
        "grid": ({"eventgrid_filter": {"subjectEndsWith": ".c"}}, "unmatched"),
        "inactive": ({"active": False}, "unmatched"),
        "cast": ({"filter": "($$->'Body'->>'job')::int = 1"}, "dead"),
        "origin": ({"script": "$url = 'http://127.0.0.1:1/other';"}, "dead"),
        "method": ({"script": "$method = 'FETCH';"}, "dead"),
        "bad-header": ({"script": "$outheader = {'X A': 'b'};"}, "dead"),
        "throws": ({"script": "throw new Error('no');"}, "dead"),
        "drops": ({"script": "$drop = true;"}, "dropped"),
    }
    api = Api(suite.start())
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    for name, (keys, _) in cases.items():
        api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", name=name, event=EVENT, url=endpoint.url,
                 **keys)
    suite.publish_events(EVENT, {"job": "nightly"})
    event_id = wait_until(lambda: api.get("/api/v1/history")["items"], "the event")[0]["id"]
    reports = {name: api.post("/api/v1/try", event_id=event_id, subscription=f"ci/{name}") for name in cases}
    predicted = {name: report["outcome"] for name, report in reports.items()}
    assert predicted == {name: expected for name, (_, expected) in cases.items()}

    def get_real_outcomes():
        states = {delivery["subscription"]: delivery["state"]
                  for delivery in api.get(f"/api/v1/history/{event_id}")["deliveries"]}
        return {name: states.get(f"ci/{name}", "unmatched").replace("delivered", "sent") for name in cases}

    wait_until(lambda: get_real_outcomes() == predicted, "the predicted outcomes")
    received = {request.headers["webhook-id"]: request for request in endpoint.wait_for_requests(2)}
    for name in "plain", "scripted":
        request = reports[name]["request"]
        actual = received[request["headers"]["webhook-id"]]
        del request["headers"]["webhook-timestamp"]
        assert (request["method"], request["url"], request["body"]) == (actual.method, endpoint.url, actual.text)
        assert request["headers"] == {header: actual.headers[header] for header in request["headers"]}


@pytest.mark.parametrize("sign, header", [("github", "X-Hub-Signature-256"),
                                          ("standard-webhooks", "webhook-signature")])
def test_a_viewer_gets_no_signature_configured_header_or_url_path(suite, endpoint, sign, header):
    api = start_dispatcher(suite, admin=VIEWERS)
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci", sign=sign, secret="whsec_" + "QUJD" * 8)
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", name="main", event=EVENT,
             url=f"{endpoint.origin}/T0KEN", headers={"X-Token": "T0KEN"})
    reply = suite.request_admin("POST", "/api/v1/try", {"subscription": "ci/main", "event": EVENT, "body": "{}"},
                                login=VIEWER)
    request = reply.json["request"]
    assert (request["url"], request["headers"][header]) == (f"{endpoint.origin}/***", "***")
    assert "T0KEN" not in reply.text


def test_the_report_has_the_drop_reason_once(suite, endpoint):
    register_subscription(start_dispatcher(suite), url=endpoint.url, script="$drop = 'a draft';")
    reply = suite.request_admin("POST", "/api/v1/try", {"subscription": "ci/main", "event": EVENT, "body": "{}"})
    assert reply.json["script"]["drop_reason"] == "a draft"
    assert reply.text.count('"drop_reason":') == 1


def test_a_viewer_cannot_run_the_init_script(suite, endpoint, tmp_path):
    (tmp_path / "init.js").write_text("var token = 'T0KEN';")
    api = start_dispatcher(suite, admin=VIEWERS, worker={"init_script": str(tmp_path / "init.js")})
    register_subscription(api, url=endpoint.url, script="console.log(token);")
    dry_run = {"subscription": "ci/main", "event": EVENT, "body": "{}"}
    assert api.post("/api/v1/try", **dry_run)["log"] == ["T0KEN"]
    for code in {}, {"script": "console.log(token);"}:
        reply = suite.request_admin("POST", "/api/v1/try", {**dry_run, **code}, login=VIEWER)
        assert reply.json["outcome"] == "unknown" and "T0KEN" not in reply.text


def test_invalid_dry_runs_are_refused_with_their_cause(suite):
    api = start_dispatcher(suite)
    for body, expected_status, cause in [({"body": "{"}, 400, "gerouter would refuse"),
                                         ({"body": "{}", "url": "queue://jobs"}, 400, "url: expected"),
                                         ({"body": "{}", "subscription": "no/such"}, 404, "no/such")]:
        status, message = api.get_error("POST", "/api/v1/try", body)
        assert status == expected_status and cause in message


def test_the_page_shows_a_header_filter_an_invalid_request_the_log_and_the_calls(suite, browser, endpoint):
    api = start_dispatcher(suite, endpoints=[{"name": "tracker", "url": endpoint.url}])
    entry = register_subscription(api, url=endpoint.url, header_filter="nightly", filter="$$->'Body' ? 'job'")
    browser.log_in(suite)
    browser.open_page(f"playground?subscription={entry['id']}")
    browser.wait_for_text("It would not get this event.", "FILTER_STRING")

    browser.click("Name, publisher and headers")
    browser.fill_fields(
        {"Headers": "FILTER_STRING: nightly", "Script": f"console.log('{MARKUP}', 1); $method = 'FETCH';"})
    browser.click("Run")
    browser.wait_for_text("would become a dead letter", "$method must be", f"{MARKUP} 1")
    browser.fill_fields({"Script": "webGet('tracker', '/issue/7'); $method = 'PUT';"})
    browser.wait_for_text("Not run since the last change")
    browser.click("Run")
    browser.wait_for_text("It would get this event", f"PUT {endpoint.url}", "GET tracker /issue/7")
    assert endpoint.received == []


@pytest.mark.parametrize("keys, expected", [
    ({"eventgrid_filter": {"subjectEndsWith": ".c"}, "filter": "true"}, "It would not get this event."),
    ({"script": "$url = 'http://127.0.0.1:1/other';"}, "would become a dead letter"),
    ({"script": "$outheader = {'X A': 'b'};"}, "would become a dead letter")], ids=["grid", "origin", "header"])
def test_the_page_predicts_no_delivery(suite, browser, endpoint, keys, expected):
    entry = register_subscription(start_dispatcher(suite), url=endpoint.url, **keys)
    browser.log_in(suite)
    browser.open_page(f"playground?subscription={entry['id']}")
    browser.wait_for_text(expected)


def test_the_present_code_is_carried_into_the_subscription_and_survives_back(suite, browser, endpoint):
    api = start_dispatcher(suite)
    entry = register_subscription(api, url=endpoint.url, filter="$$->'Body' ? 'job'", script="$outmessage = 1;")
    browser.log_in(suite)
    browser.open_page(f"playground?subscription={entry['id']}")
    browser.wait_for_text("Matches")
    browser.fill_fields({"Filter": "", "Script": "$outmessage = 2;"})
    browser.click("Use in ci/main")
    browser.wait_for_text("not yet saved")
    browser.driver.back()
    browser.wait_for_text("Use in ci/main")
    assert (browser.get_value("Filter"), browser.get_value("Script")) == ("", "$outmessage = 2;")

    browser.click("Use in ci/main")
    browser.click("Save")
    browser.wait_for_text("Saved ci/main")
    saved = api.get(f"{REGISTRATIONS_PATH}/subscriptions/{entry['id']}")
    assert (saved.get("filter"), saved["script"]) == (None, "$outmessage = 2;")
