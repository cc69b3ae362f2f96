"""webrctl's inspection commands: why, show, search, status, tail and export."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

import json
from pathlib import Path

import pytest
import yaml

from support import Process, Reply, get_program_path, make_subscriber, wait_until
from support.gerrit import gerrit, make_event
from support.process import run_command
from support.registration import REGISTRATIONS_PATH, Api
from support.webrctl import run_suggested_command, wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
CONTROL_CHARACTERS = "\x1b[2J\u202e"


def test_one_command_says_why_a_build_did_not_trigger_and_one_more_fixes_it(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, filter="$$->'Body'->>'branch' = 'master'"))
    suite.publish_events(EVENT, {"change": 4711, "branch": "main"}, {"change": 4712, "branch": "master"})
    wait_for_status(suite, "ci", delivered=1)
    output = suite.run_webrctl("why", "4711").stdout
    assert "- ci/ci did not match: " in output and "= 'master' is false" in output and "main" in output

    suite.reload(make_subscriber("ci", url=endpoint.url, filter="$$->'Body'->>'branch' = 'main'"))
    run_suggested_command(suite, suite.run_webrctl("why", "4711"), "Deliver it")
    assert [body["change"] for body in endpoint.wait_for_bodies(2)] == [4712, 4711]
    wait_until(lambda: "+ ci/ci: delivered (a replay)" in suite.run_webrctl("why", "4711").stdout,
               "the replay's outcome")

    assert suite.post_ingest(f"/inbox/v4/{EVENT}/tester", {"change": 4713}, key="wrong").status == 401
    wait_until(lambda: suite.run_webrctl_json("incidents"), "the refusal")
    output = suite.run_webrctl("why", "4713").stdout
    assert "No such event is in the history" in output and "refused" in output and "401" in output


def test_why_finds_a_change_by_its_number_or_its_words_and_not_their_lookalikes(suite, endpoint, gerrit):
    suite.start(make_subscriber("ci", url=endpoint.url), only=["gerouter", "webr-dispatch"],
                gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    change = {"project": "tools", "branch": "main", "number": 4711, "subject": "Escape <b> in names"}
    gerrit.emit_events(make_event(4711, change=change, patchSet={"number": 2}),
                       *(make_event(n, patchSet={"revision": "ab4711cd"}) for n in (14711, 47110, 5)))
    wait_until(lambda: len(suite.run_webrctl_json("search")) == 4, "the events")
    for text in "4711", "escape <B>":
        output = suite.run_webrctl("why", text).stdout
        assert output.count("Gerrit.comment-added from review") == 1
        assert "4711,2 tools main: Escape <b> in names" in output and "- 1 subscription for other events" in output
    assert "ci/ci did not match: it is for the event" in suite.run_webrctl("why", "4711", "--subscriber", "ci").stdout
    assert len(suite.request_admin("POST", "/inbox/v4/search", {"MessageBody": "4711"}).json["Response"]) == 4


def test_show_tells_each_attempt_and_why_the_others_did_not_match(suite, endpoint):
    endpoint.set_responses(503, Reply(422, f"unknown\njob{CONTROL_CHARACTERS}"))
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["10ms"]}),
                make_subscriber("wip", url=endpoint.url, filter="$$->'Body'->>'wip' != 'true'"))
    suite.publish_events(EVENT, f"docs{CONTROL_CHARACTERS}", headers={"Content-Type": "text/plain", "X-Team": "web"})
    letter, = wait_for_dead_letters(suite, 1)
    digest = endpoint.wait_for_requests(2)[0].headers["X-Webr-Event-Id"]
    wait_until(lambda: suite.run_webrctl_json("search", "--state", "dead"), "the outcome")
    trace = suite.run_webrctl("show", digest)
    for expected_text in [f"{EVENT} from tester", "X-Team: web", "docs\\x1b[2J", "! ci/ci: dead", "503", "422",
                          "unknown job", "- wip/wip did not match: ", "NULL"]:
        assert expected_text in trace.stdout
    assert suite.run_webrctl_json("show", letter["id"])["id"] == suite.run_webrctl_json(
        "show", letter["event_id"])["id"]
    assert "wip/wip" not in suite.run_webrctl("show", digest, "--subscriber", "ci").stdout
    for output in [trace, suite.run_webrctl("search"), suite.run_webrctl("dead", "list")]:
        assert "\x1b" not in output.stdout and "\u202e" not in output.stdout
    assert suite.run_webrctl("show", "f" * 32, check=False).returncode == 1
    run_suggested_command(suite, trace, "Once the cause is fixed")
    assert endpoint.wait_for_accepted(1)[0].body == f"docs{CONTROL_CHARACTERS}".encode()


def test_search_lists_the_newest_first_and_all_on_request(suite):
    suite.start(only=["gerouter", "webr-dispatch"], events=[{"name": "orders", "input_schema": "CustomEventSchema"}])
    assert suite.post_ingest("/topics/orders/api/events", [{"n": n} for n in range(1100)]).status == 200
    wait_until(lambda: suite.run_webrctl_json("search", "1099"), "the last event")

    def search_numbers(*arguments):
        return [json.loads(item["preview"])["n"] for item in suite.run_webrctl_json("search", *arguments)]

    assert search_numbers("--limit", "0") == list(reversed(range(1100)))
    assert search_numbers("--filter", "$$->'Body'->>'n' < 2", "--event", "ORDERS", "--since", "5m") == [1, 0]
    assert search_numbers("--until", "2020-01-01") == search_numbers("--publisher", "nobody") == []
    table = suite.run_webrctl("search")
    assert len(table.stdout.splitlines()) == 52 and "--limit 0" in table.stderr


def test_status_says_what_needs_attention(suite, endpoint, new_endpoint):
    failing = new_endpoint()
    failing.set_default_response(Reply(503, "in maintenance"))
    suite.start(make_subscriber("chat", url=endpoint.url),
                make_subscriber("ci", url=failing.url, retry={"delays": ["1h"]}))
    wait_for_status(suite, "ci", state="flowing")
    wait_for_status(suite, "chat", state="flowing")
    assert "No subscriber is held up" in suite.run_webrctl("status", "--check").stdout
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    wait_for_status(suite, "chat", delivered=2, backlog=0)
    wait_for_status(suite, "ci", state="retrying", backlog=2)
    suite.gerouter.stop()
    report = suite.run_webrctl("status").stdout
    assert ["ci", "retrying", "2"] in [line.split()[:3] for line in report.splitlines()]
    assert "ci is stuck: " in report and "in maintenance" in report and "cannot reach gerouter" in report
    assert suite.run_webrctl("status", "--check", check=False).returncode == 1


@pytest.mark.parametrize("options", [[], ["--json", "--subscriber", "ci"]], ids=["text", "json"])
def test_tail_follows_outcomes_across_a_restart(suite, endpoint, tmp_path, options):
    endpoint.set_responses(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["10ms"]}))
    with Process([get_program_path("webrctl"), "-c", suite.config, "tail", *options], tmp_path / "tail.log") as tail:
        tail.wait_for_log("Following")
        suite.publish_events(EVENT, {"n": 1})
        tail.wait_for_log("delivered")
        suite.dispatch.restart()
        endpoint.set_responses(400)
        suite.publish_events(EVENT, {"n": 2})
        tail.wait_for_log("dead")
        assert tail.stop() == 0
    lines = [line for line in tail.log.splitlines() if "ci/ci" in line]
    assert [json.loads(line)["kind"] if options else line.split()[1] for line in lines] == [
        "failed", "delivered", "failed", "dead"]


def test_what_the_api_registered_is_exported_tried_and_published(suite, endpoint):
    api = Api(suite.start())
    api.post(f"{REGISTRATIONS_PATH}/events", name="orders", input_schema="CustomEventSchema")
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="shop", auth="gitlab", key="shop-key-0123")
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="till", secret="hush-hush")
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="till", name="large", event="orders", url=endpoint.url,
             filter="$$->'Body'->>'n' > 9", headers={"X-Key": "hush-hush"})
    exported = suite.run_webrctl("export").stdout
    assert yaml.safe_load(exported)["subscribers"][0]["subscriptions"][0]["url"] == endpoint.url
    assert "hush-hush" not in exported
    assert "+ till/large gets it" in suite.run_webrctl("try", "orders", input='{"n": 10}').stdout

    publish = ["publish", "orders", "--publisher", "shop"]
    assert "WEBR_KEY" in suite.run_webrctl(*publish, input="{}", check=False).stderr
    suite.env["WEBR_KEY"] = "wrong"
    assert suite.run_webrctl(*publish, input="{}", check=False).returncode == 4
    suite.env["WEBR_KEY"] = "shop-key-0123"
    suite.run_webrctl(*publish, input='{"n": 10}')
    assert endpoint.wait_for_requests(1)[0].headers["X-Webr-Publisher"] == "shop"


def test_over_tls_only_the_listeners_own_key_is_trusted(suite, certificates):
    cert, key = certificates.issue_certificate("public", "DNS:webr.example.org")
    tls = {"tls": {"cert": cert, "key": key}}
    suite.start(only=["gerouter", "webr-dispatch"], wait=False, ingest=tls, admin=tls)
    wait_until(lambda: suite.run_webrctl("export", check=False).returncode == 0, "the admin listener")
    wait_until(lambda: suite.run_webrctl("publish", EVENT, input="{}", check=False).returncode == 0,
               "the ingest listener")

    for other, message in [(certificates.cert, "does not have the key of"), ("/nowhere.pem", "cannot be read here")]:
        suite.configure(admin={"tls": {"cert": other}})
        refused = suite.run_webrctl("export", check=False)
        assert refused.returncode == 3 and message in refused.stderr


def test_a_wrong_or_missing_password_is_told_apart_from_a_daemon_that_is_down(suite):
    def run_status(**admin):
        suite.configure(admin=admin)
        result = suite.run_webrctl("status", check=False)
        return result.returncode, result.stderr

    suite.start(only=["webr-dispatch"])
    status, message = run_status(password="not-the-password")
    assert status == 4 and 'refused the password of "admin"' in message and "not-the-password" not in message
    suite.stop()
    status, message = run_status()
    assert status == 3 and "cannot reach webr-dispatch at http://127.0.0.1:" in message
    status, message = run_status(password=None)
    assert status == 1 and "has no admin.password" in message


def test_webrctl_takes_a_reply_that_arrives_before_it_polls(suite, endpoint, tmp_path):
    suite.start(make_subscriber("ci", url=endpoint.url), only=["gerouter", "webr-dispatch"])
    library = tmp_path / "slow_send.so"
    run_command("cc", "-shared", "-fPIC", "-o", library, Path(__file__).parents[1] / "support" / "slow_send.c")
    env = {**(suite.env or {}), "LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0"}
    result = run_command(get_program_path("webrctl"), "-c", suite.config, "dead", "discard", "--all", "--dry-run",
                         env=env, timeout=30)
    assert "0 dead letters would be discarded" in result.stdout
