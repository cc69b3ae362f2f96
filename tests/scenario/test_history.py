"""The history, its searches and its limits."""

import concurrent.futures
import hashlib
import json
import resource

from support import KEY, PUBLISHER, Reply, make_padding, make_subscriber, wait_until
from support.operations import get_json, get_subscriber_status, list_all_items, post_json, run_task, wait_for_items
from support.settings import EVENT


def get_event_numbers(items):
    return [json.loads(item["preview"])["n"] for item in items]


def test_a_trace_lists_each_attempt_and_why_others_did_not_match(suite, endpoint):
    endpoint.set_responses(Reply(503, body=b"come back later"))
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["10ms"]}),
                make_subscriber("docs", url=endpoint.url, filter="$$->'Body'->>'n' = '2'"))
    for _ in range(2):
        response = suite.publish_events(EVENT, b'{"n": 1}', headers={"Idempotency-Key": "once"})
    [repeat] = wait_for_items(suite, "history", 1, state="duplicate")
    trace = get_json(suite, f"history/{repeat['id']}")

    assert (trace["state"], trace["body"], len(trace["repeats"])) == ("delivered", '{"n": 1}', 1)
    [delivery] = trace["deliveries"]
    assert [(attempt["kind"], attempt["status"]) for attempt in delivery["attempts"]] == [
        ("failed", 503), ("delivered", 200), ("duplicate", None)]
    assert "come back later" in delivery["attempts"][0]["detail"]
    assert [(entry["subscription"], entry["why"][:7]) for entry in trace["unmatched"]] == [("docs/docs", "filter:")]
    for name in [hashlib.sha256(b'{"n": 1}').hexdigest().upper(), 1, response.json["Response"]["Int"],
                 endpoint.wait_for_requests(2)[1].headers["webhook-id"]]:
        assert get_json(suite, f"history/{name}")["id"] == trace["id"]
    assert suite.request_admin("GET", "/api/v1/history/99").status == 404
    assert get_subscriber_status(suite, "ci")["backlog"] == 0


def test_searches_find_what_their_conditions_say_also_after_a_kill(suite, endpoint):
    endpoint.set_default_response(lambda request: 400 if b'"n": 4' in request.body else 200)
    suite.start(make_subscriber("even", url=endpoint.url, filter="$$->'Body'->>'even' = 'true'"),
                events=[{"name": EVENT}, {"name": "Test.Run"}])
    suite.publish_events(EVENT, *(json.dumps({"n": n, "even": n % 2 == 0}) for n in range(6)))
    suite.publish_events("Test.Run", {"n": 6, "word": "Needle"}, headers={"X-Job": "nightly"})
    suite.post_ingest(f"/inbox/v4/Nothing/{PUBLISHER}", {})
    wait_for_items(suite, "incidents", 1)
    wait_until(lambda: get_json(suite, "status")["history"]["events"] == 7, "the commit")
    suite.dispatch.kill()
    suite.start()
    wait_for_items(suite, "history", 1, state="dead")

    all_items = list_all_items(suite, "history", limit=2)
    assert get_event_numbers(all_items) == [6, 5, 4, 3, 2, 1, 0]
    for query, expected in [({"event": "test.*"}, [6]), ({"subscriber": "even"}, [4, 2, 0]), ({"text": "nEEDLE"}, [6]),
                            ({"publisher": "other"}, []), ({"filter": "$$->'Body'->>'n' > 4"}, [6, 5]),
                            ({"state": "dead"}, [4]), ({"state": "delivered", "limit": 1}, [2, 0]),
                            ({"state": "unmatched"}, [6, 5, 3, 1]), ({"until": "2020-01-01"}, [])]:
        assert get_event_numbers(list_all_items(suite, "history", **query)) == expected, query
    timestamp = all_items[3]["accepted"]
    assert {item["accepted"] for item in list_all_items(suite, "history", since=timestamp, until=timestamp)} == {
        timestamp}
    for query, cause in [("filter=$$->", "column"), ("since=noon", "since must"), ("limit=0", "limit must"),
                         ("state=lost", "state must")]:
        response = suite.request_admin("GET", f"/api/v1/history?{query}")
        assert response.status == 400 and cause in response.text
    [rejection] = list_all_items(suite, "incidents", kind="refused")
    assert (rejection["status"], rejection["event"]) == (404, "Nothing")

    rows = suite.request_admin("POST", "/inbox/v4/search",
                               {"EventName": EVENT, "SortDirection": "ASC"}).json["Response"]
    assert [json.loads(row["MessageBody"])["n"] for row in rows] == [0, 1, 2, 3, 4, 5]
    id_range = {"FromInboxId": rows[1]["InboxId"], "ToInboxId": rows[2]["InboxId"], "PublisherName": PUBLISHER}
    assert suite.request_admin("POST", "/inbox/v4/search", id_range).json["Response"] == [rows[2], rows[1]]
    [row] = suite.request_admin("POST", "/inbox/v4/jsonquery", "$$->'Header'->>'X-Job' = 'nightly'").json["Response"]
    assert row["EventName"] == "Test.Run" and KEY not in row["MessageHeader"]
    assert suite.request_admin("POST", "/inbox/v4/search", {"MessageHeader": '"x-job":"nightly"'}).json["Response"] == [
        row]


def test_outcomes_are_waited_for_and_charted(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    cursor = get_json(suite, "outcomes")["next"]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(get_json, suite, "outcomes", cursor=cursor, wait=30)
        suite.publish_events(EVENT, {"n": 1})
        page = waiting.result()
    assert [(item["kind"], item["event"], item["subscription"]) for item in page["items"]] == [
        ("delivered", EVENT, "ci/ci")]
    assert get_json(suite, "outcomes") == page
    assert get_json(suite, "outcomes", cursor=page["next"]) == {"items": [], "next": page["next"]}
    points = get_json(suite, "throughput", window=60)["points"]
    assert len(points) == 60 and [sum(point[key] for point in points) for key in ("events", "delivered")] == [1, 1]


def test_the_history_keeps_to_its_size_and_then_its_age(suite, endpoint):
    def get_file_size():
        return sum(path.stat().st_size for path in suite.directory.rglob("history.db*"))

    suite.start(history={"max_size": "1MiB"})
    suite.publish_events(EVENT, *({"n": n, "padding": make_padding(100_000, n)} for n in range(40)))
    wait_until(lambda: [item["number"] for item in get_json(suite, "history", limit=1)["items"]] == [40],
               "the last event")
    wait_until(lambda: 0 < get_json(suite, "status")["history"]["events"] <= 10 and get_file_size() < 2 << 20,
               "the trimming")
    retained = [item["number"] for item in list_all_items(suite, "history")]
    assert len(retained) >= 5 and retained == list(range(40, 40 - len(retained), -1))

    suite.reload(history={"max_age": "1s"})
    wait_until(lambda: not list_all_items(suite, "history") and get_file_size() < 400_000,
               "the disk space to be released")


def test_a_damaged_history_stops_no_delivery(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.dispatch.stop()
    next(suite.directory.rglob("history.db")).write_bytes(b"not a database" * 100)
    suite.start()
    suite.publish_events(EVENT, {"n": 1})
    assert endpoint.wait_for_bodies(1) == [{"n": 1}]
    assert "history.db" in wait_for_items(suite, "incidents", 1, kind="damaged")[0]["detail"]
    assert get_event_numbers(wait_for_items(suite, "history", 1)) == [1]


def test_history_outlasts_a_full_disk_in_memory_and_the_excess_is_counted(suite, endpoint):
    def limit_files(size):
        resource.prlimit(suite.dispatch.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    suite.start(make_subscriber("ci", url=endpoint.url))
    limit_files(20_000)
    suite.publish_events(EVENT, *({"n": n} for n in range(3)))
    assert endpoint.wait_for_bodies(3) == [{"n": n} for n in range(3)]
    suite.dispatch.wait_for_log("the history cannot be written")
    limit_files(resource.RLIM_INFINITY)
    assert get_event_numbers(wait_for_items(suite, "history", 3, state="delivered")) == [2, 1, 0]
    assert suite.get_metrics()["webr_history_dropped_total"] == 0

    limit_files(20_000)
    suite.publish_events(EVENT, *({"padding": "x" * 900_000} for _ in range(22)))
    endpoint.wait_for_requests(25)
    wait_until(lambda: suite.get_metrics()["webr_history_dropped_total"] > 0, "the 16 MiB in memory to be exceeded")
    assert "The history lacks" in suite.run_webrctl("status").stdout
    limit_files(resource.RLIM_INFINITY)


def test_a_callbacks_url_is_hidden_but_is_replayed(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url), events=[{"name": EVENT, "type": "queue"}],
                publishers=[{"name": PUBLISHER, "key": KEY, "callback_urls": [endpoint.url]}])
    suite.publish_events(EVENT, {"n": 1}, headers={"CallbackURL": endpoint.url + "?secret-part"})
    url = endpoint.wait_for_requests(1)[0].headers["CallbackURL"]
    trace = get_json(suite, "history/1")
    assert trace["headers"]["CallbackURL"] == "***"
    assert not list_all_items(suite, "history", filter="$$->'Header'->>'CallbackURL' LIKE 'http%'")
    assert run_task(suite, f"subscribers/{trace['deliveries'][0]['subscriber']}/replay", event_id=1)["done"] == 1
    assert endpoint.wait_for_requests(2)[1].headers["CallbackURL"] == url


def test_the_playground_tries_a_stored_or_a_given_event(suite):
    suite.start(scripts=[{"name": "twice", "script": "function twice(n) { return 2 * n; }"}])
    suite.publish_events(EVENT, {"n": 4})
    [event] = wait_for_items(suite, "history", 1)
    dry_run = post_json(suite, "try", event_id=event["id"], filter="$$->'Body'->>'m' = '1'",
                        script="$include$twice\n$outmessage = {n: twice($inmessage.n)}; $method = 'PUT';")
    assert dry_run["filter"]["result"] == "null" and "'m'" in dry_run["filter"]["explanation"]
    assert (json.loads(dry_run["script"]["body"]), dry_run["script"]["method"]) == ({"n": 8}, "PUT")

    dry_run = post_json(suite, "try", body="{}", filter="$$->", script="webGet('jira', '/');")
    assert dry_run["filter"]["result"] == "invalid" and "no endpoint named 'jira'" in dry_run["script"]["failure"]
