"""Metrics, the example alerts, JSON logs, and what must never show in any of them."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

import base64
import contextlib
import hashlib
import hmac
import json
import re
import sqlite3

import lz4.block

from support import KEY, PASSWORD, ROOT, allocate_port, make_subscriber, send_request, settings, wait_until
from support.gerrit import STREAMING_MESSAGE, gerrit, make_event
from support.process import run_command
from support.registration import REGISTRATIONS_PATH, Api
from support.web import make_basic_auth
from support.webrctl import wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
RULES = ROOT / "config/prometheus-alerts.yml"
METRIC = re.compile(r"\bwebr_\w+")


def scrape_metrics(suite):
    return [send_request("GET", suite.get_url(listener, "/metrics"), None, make_basic_auth("admin", PASSWORD)).text
            for listener in ["ingest", "admin", "worker"]]


def test_a_stuck_subscriber_a_dead_letter_and_a_gap_show_in_metrics_that_promtool_accepts(suite, endpoint, gerrit):
    endpoint.set_responses(400)
    endpoint.set_default_response(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["1h"]}), gerrits=[gerrit.make_settings()])
    suite.gerouter.wait_for_log(STREAMING_MESSAGE)
    assert suite.get_metrics("worker")['webr_worker_stuck{subscriber="ci"}'] == 0
    assert suite.get_metrics("ingest")['webr_gerrit_gaps_total{gerrit="review"}'] == 0

    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    gerrit.end_streams()
    for listener, sample in [("worker", 'webr_worker_stuck{subscriber="ci"}'),
                             ("admin", 'webr_subscriber_stuck{subscriber="ci"}'), ("admin", "webr_dead_letters"),
                             ("ingest", 'webr_gerrit_gaps_total{gerrit="review"}'),
                             ("admin", 'webr_dispatch_gerrit_gaps_total{gerrit="review"}')]:
        wait_until(lambda: suite.get_metrics(listener)[sample] == 1, sample)
    wait_for_status(suite, "review", kind="gerrit", streaming=True, gaps=1)
    assert "Gerrit review had 1 gap" in suite.run_webrctl("status").stdout
    incidents = suite.run_webrctl("incidents").stdout
    assert "not caught up" in incidents and "the stream opened" in incidents and "the stream is closed: " in incidents

    pages = scrape_metrics(suite)
    for page in pages:
        run_command("promtool", "check", "metrics", input=page)
    exported = set(re.findall(r"^# TYPE (\w+)", "".join(pages), re.MULTILINE))
    assert set(METRIC.findall(RULES.read_text())) <= exported
    assert set(METRIC.findall((ROOT / "docs/operating.md").read_text())) <= exported


def test_the_example_alerts_fire_when_they_should():
    run_command("promtool", "check", "rules", "--lint-fatal", RULES)
    run_command("promtool", "test", "rules", ROOT / "tests/scenario/alerts.yml")


def test_json_logs_have_one_object_on_each_line(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, script="console.log('a \"b\"\\n\\u001b');"),
                log={"format": "json"})
    suite.publish_events(EVENT, {})
    endpoint.wait_for_requests(1)
    suite.reload()
    suite.stop()
    for daemon in suite.daemons:
        entries = [json.loads(line) for line in daemon.log.splitlines()]
        assert entries and all(list(entry) == ["time", "program", "level", "message"] for entry in entries)
        assert {entry["program"] for entry in entries} == {daemon.command[0].name}
    assert any('a "b"\n\x1b' in entry["message"] for entry in entries)


def fetch_all_admin_responses(suite, api, event_ids):
    """Returns the response of each GET route, for every registration or event that the route accepts."""
    routes = [
        path for path, methods in suite.request_admin("GET", "/openapi.json").json["paths"].items() if "get" in methods]
    kinds = ["events", "publishers", "subscribers", "subscriptions", "endpoints"]
    ids = {str(item["id"]) for kind in kinds for item in api.get(f"{REGISTRATIONS_PATH}/{kind}")}
    paths = {re.sub(r"\{\w+\}", name, route) for route in routes
             for name in (event_ids if "/history/" in route else ids)}
    return {path: suite.request_admin("GET", path).text for path in paths}


def read_stored_history(suite):
    with contextlib.closing(sqlite3.connect(suite.state_dir / "dispatch/history.db")) as database:
        chunks = [re.sub(rb"^[\x80-\xff]*[\0-\x7f]", b"", items, count=1)  # strips the size prefix
                  for items, in database.execute("SELECT items FROM chunks")]
    return b"".join(lz4.block.decompress(chunk, 1 << 20) for chunk in chunks).decode(errors="replace")


def test_no_secret_shows_in_logs_the_history_metrics_or_replies(suite, broker, endpoint, gerrit):
    """Every secret has "hush" in it, or is in `secrets`."""
    closed = allocate_port()
    init_script = suite.directory / "init.js"
    init_script.write_text("var token = 'hush-init';")
    suite.env.update(PATH_PART="hush-path", WHOLE=f"http://hush:hush@127.0.0.1:{closed}/hush", USER_PART="hush-user",
                     BROKER=broker.uri, NO_VHOST=f"amqp://127.0.0.1:{broker.port}/hush-vhost",
                     GERRIT=f"ssh://hush-bot@127.0.0.1:{closed}", VALUE="hush-value")
    for daemon in suite.daemons:
        daemon.command.append("--debug")
    endpoint.set_default_response(400)
    one_attempt = {"retry": {"max_attempts": 1, "hold_after": 0}}
    api = Api(suite.start(
        make_subscriber("ci", url=f"{endpoint.url}/${{PATH_PART}}?token=hush-query", secret="hush-secret",
                        headers={"X-Key": "hush-header", "X-Other": "${VALUE}"}, **one_attempt),
        make_subscriber("away", url="${WHOLE}", sign="github", secret="hush-github", key="hush-pull", **one_attempt),
        make_subscriber("link", url="orch://link", **one_attempt),
        scripts=[{"name": "link", "script": "webPost('jira', 'issue', {});"}],
        endpoints=[{"name": "jira", "url": "${WHOLE}", "user": "bot", "password": "hush-jira"}],
        publishers=[{"name": "tester", "key": KEY}, {"name": "hub", "auth": "github", "key": "hush-hub"},
                    {"name": "lab", "auth": "gitlab", "key": "hush-lab"}],
        brokers=[settings.make_broker("${BROKER}"), settings.make_broker("${NO_VHOST}", "other")],
        gerrits=[gerrit.make_settings(uri=f"ssh://${{USER_PART}}@127.0.0.1:{gerrit.port}", passphrase="hush-phrase"),
                 gerrit.make_settings(name="gone", uri="${GERRIT}", broker="other",
                                      events_log={"url": f"http://127.0.0.1:{closed}", "user": "bot",
                                                  "password": "hush-events-log"})],
        proxy={"url": f"http://bot:hush-proxy@127.0.0.1:{closed}", "no_proxy": ["127.0.0.1"]},
        worker={"init_script": str(init_script)},
        admin={"viewers": [{"user": "viewer", "password": "hush-viewer"}]}, wait=False))
    for daemon in [suite.gerouter, suite.worker]:
        daemon.wait_until_healthy()
    suite.dispatch.wait_for_log("vhost")
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="shop", key="hush-shop")
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="till", secret="hush-till",
             headers={"X-Key": "hush-till-header"})
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="till", name="till", event=EVENT,
             url=f"http://me:hush-password@127.0.0.1:{closed}/?sig=hush-sig", **one_attempt)

    signature = hmac.new(b"hush-hub", b"{}", hashlib.sha256).hexdigest()
    token = suite.request_admin("POST", "/login", {"Username": "viewer", "Password": "hush-viewer"}, login=None).json
    for path, headers, status in [
        ("tester", {"Authorization": f"Bearer {KEY}", "Cookie": "hush", "X-Api-Key": "hush"}, 200),
        (f"tester?key={KEY}", {"X-Original-URI": f"/inbox?key={KEY}"}, 200),
        ("hub", {"X-Hub-Signature-256": f"sha256={signature}"}, 200),
        ("lab", {"X-Gitlab-Token": "hush-lab"}, 200),
        ("tester?key=hush-wrong", {}, 401), ("tester", {"Authorization": "Bearer hush-wrong"}, 401),
    ]:
        assert suite.post_ingest(f"/inbox/v4/{EVENT}/{path}", b"{}", headers, key=None).status == status
    assert suite.request_admin("GET", "/api/v1/status", login=("admin", "hush-wrong")).status == 401
    letters = wait_for_dead_letters(suite, 16)
    for cause in ["cannot log in", "cannot connect to .*check that Gerrit"]:
        suite.gerouter.wait_for_log(cause)
    wait_until(lambda: len(suite.run_webrctl_json("search", "--state", "dead")) == 4, "the history")

    displayed = fetch_all_admin_responses(suite, api, {letter["event_id"] for letter in letters})
    displayed["metrics"] = "".join(scrape_metrics(suite))
    displayed["try"] = suite.run_webrctl("try", EVENT, input="{}").stdout
    suite.stop()
    displayed.update({daemon.log_path.name: daemon.log for daemon in suite.daemons})
    history = list(suite.state_dir.glob("*/history*"))
    displayed.update({str(path): path.read_text(errors="replace") for path in history})
    displayed["the history's events"] = read_stored_history(suite)
    assert history and EVENT in displayed["the history's events"] and "debug" in suite.worker.log

    basic_login = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
    secrets = ["hush", KEY, PASSWORD, basic_login, signature, token["Response"]["SessionToken"],
               broker.uri.rpartition("/")[2], endpoint.wait_for_requests(1)[0].headers["webhook-signature"]]
    leaks = [(source, text[max(0, text.find(secret) - 100):][:200]) for source, text in displayed.items()
             for secret in secrets if secret in text]
    assert leaks == []


def test_a_worker_that_is_not_ready_reports_queue_counts(suite, endpoint, relay):
    suite.start(*[make_subscriber(name, url=endpoint.url) for name in ("one", "two")], broker_uri=relay.uri)
    url = suite.get_url("worker", "/healthz")
    relay.refuse_connections()
    wait_until(lambda: send_request("GET", url).status == 503, "the worker to lose its connection")
    expected_text = "worker not ready: consuming 0 of 2 queues; no connection to the broker"
    assert send_request("GET", url).json["ErrorText"] == expected_text
