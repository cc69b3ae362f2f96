"""Each daemon's heartbeat, configuration and problems, in the status, the metrics and `status --check`."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

import resource

import pytest

from support import KEY, make_subscriber, wait_until
from support.gerrit import STREAMING_MESSAGE, gerrit, make_event
from support.operations import get_json, get_subscriber_status, list_all_items
from support.webrctl import run_suggested_command

EVENT = "Build.Finished"


def check_status(suite):
    return suite.run_webrctl("status", "--check", check=False)


def wait_for_check(suite, returncode):
    def run_check():
        result = check_status(suite)
        return result.returncode == returncode and result
    return wait_until(run_check, f"status --check to exit {returncode}")


def wait_for_states(suite, *expected):
    """`expected` has the name and state of every daemon."""
    def has_states():
        return sorted(f"{daemon['name']} {daemon['state']}" for daemon in get_json(suite, "status")["daemons"]) == list(
            expected)
    wait_until(has_states, f"daemons {expected}")


def sum_metric(suite, name):
    return sum(value for sample, value in suite.get_metrics().items() if sample.partition("{")[0] == name)


def start_suite(suite, endpoint, **settings):
    suite.start(make_subscriber("ci", url=endpoint.url), **settings)
    wait_for_states(suite, "dispatch running", "gerouter running", "worker running")


def test_failed_reload_fails_the_check_until_a_reload_succeeds(suite, endpoint):
    start_suite(suite, endpoint, admin={"viewers": [{"user": "viewer", "password": "viewer-password"}]})
    suite.config.write_text(suite.config.read_text() + "subscriberz: []\n")
    suite.worker.reload()
    wait_until(lambda: sum_metric(suite, "webr_daemon_reload_failed") == 1, "the failed reload")

    suite.configure()
    result = check_status(suite)
    assert result.returncode == 1 and "The last reload of daemon worker" in result.stdout
    assert "subscriberz" in result.stdout
    viewer_response = suite.request_admin("GET", "/api/v1/status", login=("viewer", "viewer-password"))
    assert viewer_response.json["daemons"][-1]["last_reload"]["ok"] is False \
        and "subscriberz" not in viewer_response.text

    suite.worker.reload()
    wait_for_check(suite, 0)
    assert get_json(suite, "status")["daemons"][-1]["last_reload"]["ok"] is True


def test_listener_that_cannot_move_is_a_failed_reload(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    wait_for_check(suite, 0)
    suite.reload(worker={"listen": suite.settings["admin"]["listen"]})
    assert "The last reload of daemon worker" in wait_for_check(suite, 1).stdout


def test_status_works_while_the_file_has_an_error(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    wait_for_check(suite, 0)
    original = suite.config.read_text()
    for text in original + "subscriberz: []\n", original + "scripts: [\n", "log: 'unclosed\n" + original:
        suite.config.write_text(text)
        result = suite.run_webrctl("status")
        assert "flowing" in result.stdout and "The configuration file has an error" in result.stdout
    assert check_status(suite).returncode == 1
    assert suite.run_webrctl_json("status")[0]["name"] == "ci"
    backup = suite.run_webrctl("backup", "backup", check=False)
    assert backup.returncode == 1 and f"{suite.config}:" in backup.stderr

    suite.config.write_text(original + "tls: {cert: a.pem, key: a.key}\n")  # it has lost its indentation
    result = suite.run_webrctl("status", check=False)
    assert result.returncode == 1 and result.stdout == ""


def test_changed_script_file_is_a_mismatch_until_every_daemon_reloads(suite, endpoint):
    script = suite.directory / "init.js"
    script.write_text("var version = 1;")
    start_suite(suite, endpoint, worker={"init_script": str(script)})
    assert check_status(suite).returncode == 0

    script.write_text("var version = 2;")
    suite.dispatch.reload()
    assert "different configurations" in wait_for_check(suite, 1).stdout
    assert sum_metric(suite, "webr_config_mismatch") == 1
    suite.reload()
    wait_for_check(suite, 0)

    suite.configure(make_subscriber("ci", url=f"{endpoint.origin}/new"))
    suite.worker.reload()
    wait_until(lambda: get_json(suite, "status")["config_mismatch"], "the mismatch")


def test_gerrit_streams_while_one_of_two_gerouters_does(suite, broker, new_suite, endpoint, gerrit):
    suite.start(make_subscriber("ci", url=endpoint.url), gerrits=[gerrit.make_settings()])
    wait_until(lambda: get_json(suite, "status")["gerrits"][0]["streaming"], "the first stream")
    second = new_suite(broker.uri).start(make_subscriber("ci", url=endpoint.url), gerrits=[gerrit.make_settings()],
                                         only=["gerouter"])
    second.gerouter.wait_for_log(STREAMING_MESSAGE)

    second.gerouter.stop()
    wait_until(lambda: "gerouter was stopped" in suite.run_webrctl("incidents").stdout, "the incident")
    assert get_json(suite, "status")["gerrits"][0]["streaming"] is True
    wait_for_states(suite, "dispatch running", "gerouter running", "gerouter stopped", "worker running")
    assert get_json(suite, "status")["gerrits"][0]["streaming"] is True
    assert check_status(suite).returncode == 0

    suite.gerouter.stop()
    wait_until(lambda: get_json(suite, "status")["gerrits"][0]["streaming"] is False, "the closed stream")
    assert get_json(suite, "status")["gerrits"][0]["detail"] == "gerouter was stopped"


@pytest.mark.long
def test_gerrit_of_a_killed_gerouter_is_not_streaming(suite, endpoint, gerrit):
    suite.start(make_subscriber("ci", url=endpoint.url), gerrits=[gerrit.make_settings()])
    wait_until(lambda: get_json(suite, "status")["gerrits"][0]["streaming"], "the stream")
    suite.gerouter.kill()
    wait_until(lambda: not get_json(suite, "status")["gerrits"][0]["streaming"], "the end of the state Streaming")
    assert check_status(suite).returncode == 1


@pytest.mark.long
def test_killed_daemons_are_silent_until_restarted_or_forgotten(suite, endpoint, gerrit):
    start_suite(suite, endpoint, gerrits=[gerrit.make_settings()])
    wait_until(lambda: get_json(suite, "status")["gerrits"][0]["streaming"], "the stream")
    worker_id = get_json(suite, "status")["daemons"][-1]["id"]
    assert suite.request_admin("DELETE", f"/api/v1/daemons/{worker_id}").status == 409
    assert suite.request_admin("DELETE", "/api/v1/daemons/0").status == 404

    suite.gerouter.kill()
    suite.worker.kill()
    wait_for_states(suite, "dispatch running", "gerouter silent", "worker silent")
    assert get_json(suite, "status")["gerrits"][0]["streaming"] is None
    assert sum_metric(suite, "webr_daemon_silent") == 2 and sum_metric(suite, "webr_dispatch_gerrit_streaming") == 0
    suite.dispatch.restart()
    assert [daemon["state"] for daemon in get_json(suite, "status")["daemons"]] == ["running", "silent", "silent"]

    suite.gerouter.start()
    wait_for_states(suite, "dispatch running", "gerouter running", "worker silent")
    result = check_status(suite)
    assert result.returncode == 1 and "Daemon worker on" in result.stdout
    run_suggested_command(suite, result, "If it is retired")
    suite.dispatch.restart()
    wait_for_states(suite, "dispatch running", "gerouter running")


def test_set_aside_event_fails_the_check_until_it_is_removed(suite, endpoint):
    start_suite(suite, endpoint)
    body = suite.state_dir / "outbox/@http/set-aside/1.body"
    body.parent.mkdir()
    body.write_text("{}")
    assert "outbox @http has set aside 1 event" in wait_for_check(suite, 1).stdout
    assert sum_metric(suite, "webr_daemon_problems") == 1
    body.unlink()
    wait_for_check(suite, 0)


@pytest.mark.long
def test_unwritable_outbox_and_ledger_are_problems(suite, endpoint, gerrit):
    def get_problem_kinds():
        return [problem["kind"] for daemon in get_json(suite, "status")["daemons"] for problem in daemon["problems"]]

    suite.start(make_subscriber("ci", event="Gerrit.comment-added", url=endpoint.url), gerrits=[gerrit.make_settings()])
    suite.gerouter.wait_for_log(STREAMING_MESSAGE)
    for daemon in suite.gerouter, suite.worker:
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
    gerrit.emit_events(*map(make_event, range(2100)))
    wait_until(lambda: get_subscriber_status(suite, "ci")["delivered"] >= 2048, "enough deliveries to write the ledger",
               120)
    wait_until(lambda: get_problem_kinds() == ["outbox_failing", "ledger_failing"], "both problems")
    assert "the ledger cannot be written" in wait_for_check(suite, 1).stdout

    for daemon in suite.gerouter, suite.worker:
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    wait_until(lambda: get_problem_kinds() == [], "the end of both problems")


def test_every_refusal_is_counted_with_its_publisher_and_client(suite, endpoint):
    def count_refusals():
        return sum(item.get("count", 1) for item in list_all_items(suite, "incidents", kind="refused"))

    suite.start(make_subscriber("ci", url=endpoint.url), only=["gerouter", "webr-dispatch"])
    for name in "jenkisn", KEY:
        assert suite.post_ingest(f"/inbox/v4/{EVENT}/{name}", {}).status == 401
    for _ in range(300):
        assert suite.post_ingest(f"/inbox/v4/{EVENT}/tester", {}, key="wrong").status == 401
    suite.gerouter.stop()
    wait_until(lambda: count_refusals() == 302, "302 refusals")

    assert len(list_all_items(suite, "incidents", source="tester")) < 300
    unknown = list_all_items(suite, "incidents", source="(unknown)")
    assert [(item["publisher"], item["client"]) for item in unknown] == [(None, "127.0.0.1"), ("jenkisn", "127.0.0.1")]
    assert "jenkisn from 127.0.0.1: 401" in suite.run_webrctl("incidents", "--limit", "0").stdout
    assert KEY not in suite.gerouter.log
