"""webrctl's try, publish and listen."""

import json

import pytest

from support import KEY, Process, allocate_port, get_program_path, make_subscriber, send_request

HOOK = f"http://127.0.0.1:{allocate_port()}/hook"


@pytest.fixture
def offline(new_suite):
    return new_suite()


def run_try(suite, event, body, *options):
    return suite.run_webrctl("try", event, "-", *options, input=json.dumps(body)).stdout


def test_try_shows_each_request_and_why_the_others_get_none(offline, endpoint):
    offline.env["TOKEN"] = "hush-hush"
    offline.configure(
        make_subscriber("chat", url=f"PUT:{endpoint.url}/${{TOKEN}}", headers={"X-Key": "${TOKEN}"}, secret="hush-hush",
                        script="$outmessage = {text: $inmessage.job + ' for ' + $inheader['X-Team']};"),
        make_subscriber("wip", url=HOOK, filter="$$->'Body'->>'wip' != 'true'"),
        make_subscriber("idle", url=HOOK, active=False))
    matched, unmatched = run_try(offline, "build.finished", {"job": "docs"}, "--header", "X-Team: web").split("\n- ", 1)
    assert matched.startswith(f"+ chat/chat gets it\n    PUT {endpoint.url}/${{TOKEN}}\n")
    assert "X-Key: ***" in matched and "webhook-signature: v1," in matched and '{"text":"docs for web"}' in matched
    assert "hush-hush" not in matched
    assert unmatched.startswith("wip/wip does not: ") and "NULL" in unmatched and "inactive" in unmatched
    assert "Build.Finished matches 1 of the file's 3 subscriptions" in unmatched
    assert endpoint.wait_for_requests(0) == []


def test_try_takes_a_publisher(offline):
    offline.configure(make_subscriber("ci", url=HOOK, publisher="b"),
                      publishers=[{"name": "a", "key": "1"}, {"name": "b", "key": "2"}])
    assert "matches 0" in run_try(offline, "Build.Finished", {})
    assert "X-Webr-Publisher: b" in run_try(offline, "Build.Finished", {}, "--publisher", "b")


def test_try_sees_an_event_as_gerouter_hands_it_on(offline):
    offline.configure(
        make_subscriber("spy", url=HOOK, filter="$$->'Header' ? 'Authorization'"),
        make_subscriber("ci", event="Gerrit.*", url=HOOK,
                        filter="$$->'Body'->'provider'->>'name' = 'review' AND $$->'Header'->>'gerrit-port' = '29418'"),
        gerrits=[{"name": "other", "uri": "ssh://bot@other.test"}, {"name": "review", "uri": "ssh://bot@review.test"}])
    output = run_try(offline, "Build.Finished", {}, "-H", "Authorization: Bearer hush")
    assert "matches 0" in output and "does not keep Authorization" in output and "hush" not in output
    assert "matches 0" in run_try(offline, "Gerrit.ref-updated", {"type": "ref-updated"})
    output = run_try(offline, "Gerrit.ref-updated", {"type": "ref-updated"}, "--publisher", "review")
    assert '"ref-updated","provider":{"name":"review","host":"review.test","port":"29418"' in output
    assert "Anything registered through the API is left out: cannot reach webr-dispatch" in output


def test_try_shows_what_scripts_do_and_makes_none_of_their_calls(offline, endpoint):
    offline.configure(
        make_subscriber("link", url="orch://link"),
        make_subscriber("drop", url=HOOK, script="$drop = true;"),
        make_subscriber("spin", url=HOOK, script="for (;;);"),
        make_subscriber("rule", event="Ask", url="webr://", script="$statuscode = 409; $outmessage = 'no';"),
        events=[{"name": "Build.Finished"}, {"name": "Ask", "type": "sync"}], worker={"script_timeout": "200ms"},
        scripts=[{"name": "link", "script": "webPost('jira', 'issue/' + $inmessage.n, {a: 1});"}],
        endpoints=[{"name": "jira", "url": endpoint.url}])
    output = run_try(offline, "Build.Finished", {"n": 7})
    assert f'Call 1, not made: POST {endpoint.url}/issue/7\n        {{"a":1}}' in output
    assert "The script drops it" in output and "The script fails" in output
    assert "+ rule/rule answers it\n    Answers 409\n\n    no\n" in run_try(offline, "Ask", {})
    assert endpoint.wait_for_requests(0) == []


def test_try_splits_an_array_for_a_topic(offline):
    offline.configure(make_subscriber("shop", event="orders", url=HOOK, filter="$$->'Body'->>'n' = '2'"),
                      events=[{"name": "orders", "input_schema": "CustomEventSchema"}])
    first, second = run_try(offline, "orders", [{"n": 1}, {"n": 2}]).split("Event 2 of 2:")
    assert "matches 0" in first and '"data":{"n": 2}' in second


@pytest.mark.parametrize("arguments, body, status, expected_error", [
    (["try", "Build.Finishd"], "{}", 1, 'did you mean "Build.Finished"'),
    (["try", "Build.Finished"], "{'a': 1}", 1, "not valid JSON"),
    (["try", "Build.Finished", "missing.json"], "", 1, "cannot read missing.json"),
    (["try", "Build.Finished", "--header", "nonsense"], "{}", 1, "NAME: VALUE"),
    (["publish", "Build.Finished"], "{}", 3, "cannot reach gerouter at http://127.0.0.1:"),
    (["publish", "Gerrit.ref-updated"], "{}", 1, "no publisher in the file may send"),
    (["publish", "Build.Finished", "--publisher", "other"], "{}", 1, "WEBR_KEY"),
    (["listen", "http"], "", 1, "expected HOST:PORT"),
    (["dead"], "", 2, "dead list, dead replay or dead discard"),
    (["dead", "discard"], "", 2, "needs ids, --all"),
    (["dead", "discard", "--all", "--subscriber", ""], "", 2, "--subscriber is empty"),
    (["replay", "ci"], "", 2, "needs --since"),
    (["replay", "ci", "--since", "15"], "", 2, "--since takes a time ago"),
    (["search", "--since", "1h", "--until", "2h"], "", 2, "--until is before --since"),
    (["status", "--check", "--json"], "", 2, "not both"),
    (["pause"], "", 2, "expected: webrctl pause SUBSCRIBER"),
    (["chekc"], "", 2, "did you mean 'check'"),
    (["publish"], "", 2, "expected: webrctl publish EVENT [FILE]"),
    (["check", "--publisher", "a"], "", 2, "check does not take --publisher"),
])
def test_misuse_is_reported_with_its_cause(offline, arguments, body, status, expected_error):
    offline.configure()
    result = offline.run_webrctl(*arguments, input=body, check=False)
    assert result.returncode == status and expected_error in result.stderr


def test_listen_prints_a_webhook_that_cannot_control_the_terminal(tmp_path):
    port = allocate_port()
    with Process([get_program_path("webrctl"), "listen", port], tmp_path / "listen.log") as listener:
        listener.wait_for_log(f"Listening at http://127.0.0.1:{port}/")
        body = "caf\u00e9\x1b[2J\r\nsecond".encode() + b"\xff"
        assert send_request("POST", f"http://127.0.0.1:{port}/hook?a=1", body, {"X-Team": "web"}).status == 200
        assert " POST /hook?a=1\n" in listener.log and "  X-Team: web\n" in listener.log
        assert listener.log.endswith("\n\n  caf\u00e9\\x1b[2J\n  second\\xff\n\n")
        assert listener.stop() == 0


def test_publish_authenticates_as_each_kind_of_publisher(suite, broker):
    kinds = ["key", "github", "gitlab", "standard-webhooks"]
    publishers = [{"name": f"by {kind}", "auth": kind, "key": f"{KEY}-{kind}"} for kind in kinds]
    suite.start(only=["gerouter"], publishers=[{"name": "anyone", "auth": "none"}, *publishers],
                events=[{"name": "Build.Finished"}, {"name": "orders", "input_schema": "CustomEventSchema"}])
    queue = broker.bind_queue("webr.event")
    for name in ["anyone", *(publisher["name"] for publisher in publishers)]:
        assert json.loads(
            suite.run_webrctl("publish", "Build.Finished", "--publisher", name, input="{}").stdout)["Success"]
    (suite.directory / "orders.json").write_text('[{"n": 1}, {"n": 2}]')
    suite.run_webrctl("publish", "orders", "orders.json")
    publisher_names = [message.headers["publisher"] for message in broker.consume_messages(queue, 7)]
    assert publisher_names == ["anyone", "by key", "by github", "by gitlab", "by standard-webhooks", "by key", "by key"]
    refused = suite.run_webrctl("publish", "Build.Finished", input="{'a': 1}", check=False)
    assert refused.returncode == 1 and "gerouter answered 400: not valid JSON" in refused.stderr
