"""A script's actions and the endpoint's response decide an attempt's outcome, and the history shows them."""

from support import Reply, make_subscriber, wait_until
from support.operations import get_json
from support.webrctl import wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
QUICK_RETRY = {"delays": ["1ms"]}


def start_orchestration(suite, endpoint, source):
    suite.start(make_subscriber("link", url="orch://link", retry=QUICK_RETRY), scripts=[
        {"name": "link", "script": source}], endpoints=[{"name": "jira", "url": f"{endpoint.origin}/jira/"}])


def wait_for_delivery(suite, state):
    item, = wait_until(lambda: get_json(suite, "history", state=state)["items"], f"an event that is {state}")
    return item, get_json(suite, f"history/{item['id']}")["deliveries"][0]


def test_calls_and_log_lines_are_kept_and_refusals_are_marked(suite, endpoint):
    endpoint.set_responses(200, 403)
    start_orchestration(suite, endpoint, "console.log('issue', {key: $inmessage.key});"
                        "webGet('jira', 'issue/A-1?token=hidden'); webPost('jira', 'issue/A-1/comment', {});")
    suite.publish_events(EVENT, {"key": "A-1"})
    item, delivery = wait_for_delivery(suite, "delivered")
    attempt, = delivery["attempts"]
    assert attempt["calls"] == [{"endpoint": "jira", "method": "GET", "path": "issue/A-1", "status": 200},
                                {"endpoint": "jira", "method": "POST", "path": "issue/A-1/comment", "status": 403}]
    assert attempt["log"] == ['issue {"key":"A-1"}']
    assert (item["refused_calls"], delivery["refused_calls"]) == (1, 1)
    output = suite.run_webrctl("why", "A-1").stdout
    assert "! link/link: delivered, with refused calls" in output
    assert "called jira: POST issue/A-1/comment: 403" in output and 'logged: issue {"key":"A-1"}' in output


def test_a_call_that_gets_401_fails_the_attempt(suite, endpoint):
    endpoint.set_responses(401, 401)
    start_orchestration(suite, endpoint, "try { webPost('jira', 'comment', {}); } catch (error) {}")
    suite.publish_events(EVENT, {})
    item, delivery = wait_for_delivery(suite, "delivered")
    assert [attempt["kind"] for attempt in delivery["attempts"]] == ["failed", "failed", "delivered"]
    assert [attempt["calls"][0]["status"] for attempt in delivery["attempts"]] == [401, 401, 200]
    assert item["refused_calls"] == 0


def test_a_transform_whose_call_gets_401_is_run_again_and_sends_nothing_meanwhile(suite, endpoint, new_endpoint):
    service = new_endpoint()
    service.set_responses(401)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=QUICK_RETRY,
                                script="$outmessage = {status: webGet('jira', 'x').Status};"),
                endpoints=[{"name": "jira", "url": service.url}])
    suite.publish_events(EVENT, {})
    assert endpoint.wait_for_bodies(1) == [{"status": 200}]


def test_a_string_in_drop_is_the_reason(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url,
                                script="$drop = 'branch ' + $inmessage.branch + ' is not built';"))
    suite.publish_events(EVENT, {"branch": "wip"})
    assert wait_for_delivery(suite, "dropped")[1]["attempts"][0]["detail"] == "branch wip is not built"
    assert "branch wip is not built" in suite.run_webrctl("why", "wip").stdout


def test_a_failing_script_keeps_its_log_lines_within_a_limit(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url,
                                script="for (var i = 0; i < 40; i++) console.log(Array(1001).join('x')); throw 'no';"))
    suite.publish_events(EVENT, {})
    lines = wait_for_delivery(suite, "dead")[1]["attempts"][0]["log"]
    assert lines == ["x" * 1000] * 5 + ["(further lines are only in the worker's log)"]


def test_success_filter_fails_an_attempt_that_was_answered_200(suite, endpoint):
    rejection = Reply(200, {"padding": "x" * 20000, "ok": False})
    endpoint.set_responses(rejection, Reply(200, b"not JSON"), Reply(200, {"padding": "x" * 20000, "ok": True}))
    endpoint.set_default_response(Reply(200, {"ok": False}))
    suite.start(make_subscriber("chat", url=endpoint.url, success_filter="$$->'Body'->>'ok' = 'true'",
                                retry={**QUICK_RETRY, "max_attempts": 3}))
    suite.publish_events(EVENT, {"n": 1}, {"n": 2})
    letter, = wait_for_dead_letters(suite, 1)
    assert letter["deadLetterReason"].startswith('HTTP 200: success_filter does not hold: {"ok": false}')
    assert [request.json["n"] for request in endpoint.wait_for_requests(6)] == [1, 1, 1, 2, 2, 2]
    wait_for_status(suite, "chat", delivered=1, backlog=0)


def test_success_filter_is_refused_where_there_is_no_reply(new_suite):
    suite = new_suite()
    suite.configure(make_subscriber("ci", url="queue://builds", success_filter="true"))
    assert "it tests the reply of a webhook" in suite.run_webrctl("check", check=False).stderr
