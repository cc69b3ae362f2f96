"""Stored scripts that call named endpoints."""

from support import Reply, make_subscriber
from support.operations import wait_for_items
from support.settings import EVENT


def start_orchestration(suite, endpoint, script, **settings):
    suite.start(make_subscriber("link", url="orch://link", retry={"delays": ["1ms"]}),
                scripts=[{"name": "link", "script": script},
                         {"name": "paths", "script": "function issue(key) { return 'issue/' + key; }"}],
                endpoints=[{"name": name, "url": f"{endpoint.origin}/{name}/", "user": "bot", "password": "pw"}
                           for name in ["jira", "ctf"]], **settings)


def test_a_retry_repeats_earlier_calls_under_the_same_keys(suite, endpoint):
    endpoint.set_responses(Reply(body={"id": 7}), 503, Reply(body={"id": 7}))
    start_orchestration(suite, endpoint, """$include$paths
        var found = webGet('jira', issue($inmessage.key));
        webPost('jira', '/comments?on=' + found.Response.id, {text: 'built'});""")
    suite.publish_events(EVENT, {"key": "A 1"})
    calls = endpoint.wait_for_requests(4)
    assert [(request.method, request.path) for request in calls] == [
        ("GET", "/jira/issue/A%201"), ("POST", "/jira/comments?on=7")] * 2
    keys = [request.headers["Idempotency-Key"] for request in calls]
    assert keys[:2] == keys[2:] and keys[0] != keys[1]
    assert calls[3].json == {"text": "built"} and calls[3].headers["Authorization"] == "Basic Ym90OnB3"


def test_waiting_uses_no_cpu_budget_and_a_404_reaches_the_script(suite, endpoint, tmp_path):
    (tmp_path / "init.js").write_text("var greeting = 'hello';")
    endpoint.set_responses(Reply(body={"title": "t"}, delay=0.6), 404)
    start_orchestration(suite, endpoint, """
        var title = ctf_get('/artifacts/1').title;
        console.log(greeting, title, webDelete('jira', 'old').Status);""",
                        worker={"script_timeout": "300ms", "init_script": str(tmp_path / "init.js")})
    suite.publish_events(EVENT, {})
    suite.worker.wait_for_log("hello t 404")
    assert endpoint.received[0].path == "/ctf/artifacts/1"


def test_a_path_from_an_event_cannot_leave_its_endpoint(suite, endpoint):
    start_orchestration(suite, endpoint, "webGet($inmessage.endpoint, $inmessage.path);")
    suite.publish_events(EVENT, {"endpoint": "jira", "path": "../ctf/secret"}, {"endpoint": "other", "path": ""},
                         {"endpoint": "jira", "path": "a#b\r\nX: y"})
    assert [request.path for request in endpoint.wait_for_requests(1)] == ["/jira/a%23b%0D%0AX:%20y"]
    escaped, unknown = [letter["deadLetterReason"] for letter in wait_for_items(suite, "dead", 2)]
    assert "leads out from under" in escaped and "no endpoint named 'other'" in unknown
