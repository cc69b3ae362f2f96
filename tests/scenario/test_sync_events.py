"""SYNC events: one subscription answers the waiting publisher."""

from support import HANG, PUBLISHER, Reply, make_subscriber
from support.settings import EVENT

CHECK = "Artifact.Presubmit"
EVENTS = [{"name": CHECK, "type": "sync"}, {"name": EVENT}]


def post_sync_event(suite, body):
    return suite.post_ingest(f"/inbox/v4/{CHECK}/{PUBLISHER}", body)


def make_responder(name, **keys):
    return make_subscriber(name, event=CHECK, filter=f"$$->'Body'->>'to' = '{name}'", **keys)


def test_a_script_or_a_webhook_answers_with_its_own_status_and_body(suite, endpoint):
    endpoint.set_responses(Reply(409, "<locked/>", {"Content-Type": "text/xml"}))
    suite.start(make_responder("rule", url="webr://",
                               script="$outmessage = {n: $inmessage.n + 1}; if (!$inmessage.n) $statusCode = 400;"),
                make_responder("hook", url=endpoint.url), events=EVENTS)
    allowed, refused = post_sync_event(suite, {"to": "rule", "n": 1}), post_sync_event(suite, {"to": "rule", "n": 0})
    webhook_response = post_sync_event(suite, {"to": "hook"})
    assert (allowed.status, allowed.json, refused.status, refused.json) == (200, {"n": 2}, 400, {"n": 1})
    assert (webhook_response.status, webhook_response.text, webhook_response.headers["Content-Type"]) == (
        409, "<locked/>", "text/xml")
    assert endpoint.wait_for_bodies(1) == [{"to": "hook"}]


def test_each_failure_has_its_own_status(suite, endpoint, new_endpoint):
    endpoint.set_default_response(HANG)
    dead = new_endpoint()
    dead.stop()
    suite.start(make_responder("dead", url=dead.url), make_responder("silent", url=endpoint.url),
                make_responder("faulty", url="webr://", script="missing.member;"),
                events=EVENTS, ingest={"sync_timeout": "2s"})
    responses = {to: post_sync_event(suite, {"to": to}) for to in ["nobody", "dead", "faulty", "silent"]}
    assert {to: response.status for to, response in responses.items()} == {
        "nobody": 422, "dead": 502, "faulty": 500, "silent": 504}
    assert responses["faulty"].json["ErrorText"].startswith("line 1 of faulty/faulty: ReferenceError")


def test_of_several_that_match_the_first_answers(suite):
    suite.start(*[make_subscriber(name, event=CHECK, filter=f"$$->'Body' ? '{name}'", url="webr://",
                                  script=f"$outmessage = '{name}';") for name in ["one", "two"]], events=EVENTS)
    assert post_sync_event(suite, {"two": 1, "one": 1}).text == "one"
    suite.worker.wait_for_log("error: .* matches both one/one and two/two")


def test_a_request_that_timed_out_is_never_run(suite, endpoint):
    suite.start(make_responder("hook", url=endpoint.url), events=EVENTS, ingest={"sync_timeout": "300ms"})
    suite.worker.freeze()
    assert post_sync_event(suite, {"to": "hook", "n": 1}).status == 504
    suite.worker.thaw()
    suite.worker.stop()
    assert post_sync_event(suite, {"to": "hook", "n": 2}).status in (503, 504)
    suite.reload(ingest={"sync_timeout": "20s"})
    suite.start()
    assert post_sync_event(suite, {"to": "hook", "n": 3}).status == 200
    assert endpoint.wait_for_bodies(1) == [{"to": "hook", "n": 3}]


def test_it_does_not_wait_behind_its_subscribers_backlog(suite, endpoint):
    endpoint.set_default_response(HANG)
    suite.start({"name": "both", "subscriptions": [
        {"event": EVENT, "url": endpoint.url}, {"event": CHECK, "url": "webr://", "script": "$outmessage = 'yes';"},
    ]}, events=EVENTS)
    suite.publish_events(EVENT, *range(300))
    endpoint.wait_for_requests(1)
    assert post_sync_event(suite, {}).text == "yes"
    endpoint.set_default_response(200)
    endpoint.release_requests()
