"""Registering through WEBR's API and the native one."""

import json
import re

import pytest
import yaml

from support import allocate_port, make_subscriber
from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher, start_dispatcher_without_broker

UNREACHABLE_URL = f"http://127.0.0.1:{allocate_port()}/hook"


def register_everything(api, url):
    api.post("/events/v4", EventName="Artifact.Create", EventType="TOPIC", ContentType="application/json")
    publisher = api.post("/publishers/v4", PublisherName="Team Forge")
    owner = api.post("/subscribers/v4", SubscriberName="Jira sync", HttpHeaders='{"X-Token": "header-secret"}')
    subscription = api.post("/subscriptions/v4", SubscriberId=owner["SubscriberId"], EventName="Artifact.Create",
                            WebhookEndpoint=url, SubsFilter="$$->'Body'->>'project' in ('p1')", CustomScript="")
    return publisher, owner, subscription


@pytest.mark.parametrize("with_broker", [False, pytest.param(True, marks=pytest.mark.long)])
def test_what_is_registered_works_at_once_and_after_a_restart(with_broker, broker, new_node, new_suite, endpoint):
    node = new_node() if with_broker else None
    suite = new_suite((node.vhost if node else broker).uri).start(publishers=None, events=None)
    publisher, owner, _ = register_everything(Api(suite), endpoint.url)

    def publish_artifacts(*bodies):
        suite.publish_events("Artifact.Create", *bodies, publisher=publisher["PublisherId"], key=publisher["Key"])

    publish_artifacts({"project": "other"}, {"project": "p1", "n": 1})
    assert endpoint.wait_for_requests(1)[0].headers["X-Token"] == "header-secret"
    assert (publisher["PublisherId"], owner["SubscriberId"]) == (1001, 2001)

    suite.stop()
    if node:
        node.restart()
    suite.start()
    publish_artifacts({"project": "p1", "n": 2})
    assert [body["n"] for body in endpoint.wait_for_bodies(2)] == [1, 2]


def test_edits_apply_to_the_next_event_and_to_the_backlog(suite, new_endpoint):
    endpoint, control_endpoint = new_endpoint(), new_endpoint()
    api = Api(suite.start(make_subscriber("witness", url=control_endpoint.url)))
    _, owner, subscription = register_everything(api, UNREACHABLE_URL)
    path = f"/subscriptions/v4/{subscription['SubscriptionId']}"

    def publish_artifacts(n):
        suite.publish_events("Artifact.Create", {"project": "p1", "n": n})

    api.post("/api/v1/subscribers/Jira%20sync/pause")
    publish_artifacts(1)
    assert api.put(f"/subscribers/v4/{owner['SubscriberId']}", SubscriberName="Jira")["SubscriberName"] == "Jira"
    api.put(path, webhookendpoint=endpoint.url)
    api.call("PUT", f"{path}/script", "$outmessage = [$inmessage.n];")
    assert api.get(f"{REGISTRATIONS_PATH}/subscribers/2001")["paused"]
    api.post("/api/v1/subscribers/Jira%20sync/resume")
    assert endpoint.wait_for_bodies(1) == [[1]]

    assert api.put(f"{path}/inactivate")["SubscriptionStatus"] == "INACTIVE"
    publish_artifacts(2)
    suite.publish_events("Build.Finished", {})
    control_endpoint.wait_for_requests(1)
    api.put(f"{path}/activate")
    publish_artifacts(3)
    assert endpoint.wait_for_bodies(2)[-1] == [3]


def test_webrs_own_filters_and_scripts_work_as_pasted(suite, endpoint):
    api = Api(suite.start())
    api.post("/subscribers/v4", SubscriberName="Jira")
    for name, keys in {
        "in": {"SubsFilter": "$$->'Body'->'original'->'project'->>'id' in ('proj1', 'proj2')"},
        "curly": {"SubsFilter": "$$->‘Body’->’original’->’status’ != $$->‘Body’->‘updated’->‘status’"},
        "header": {"SubsFilter": "$$->'Header'->'X-Site'->>0 = 'north'"},
        "tagged": {"HeaderFilterString": "bugs"},
        "patched": {"WebhookEndpoint": f"PATCH:{endpoint.origin}/issue",
                    "CustomScript": "id = $inmessage.id;\r\n$param = id; $outmessage = 'done';"},
    }.items():
        api.post("/subscriptions/v4", **{"SubscriberId": 2001, "EventName": "Build.Finished",
                                         "WebhookEndpoint": f"{endpoint.origin}/{name}", **keys})
    suite.publish_events("Build.Finished", {"id": "missed"}, headers={"FILTER_STRING": "tasks"})
    suite.publish_events("Build.Finished", {"id": "artf1", "original": {"project": {"id": "proj2"}, "status": "Open"},
                                            "updated": {"status": "Closed"}},
                         headers={"FILTER_STRING": "bugs", "X-Site": "north"})
    requests = endpoint.wait_for_requests(6)
    assert [request.path for request in requests] == [
        "/issue/missed", "/in", "/curly", "/header", "/tagged", "/issue/artf1"]
    assert (requests[-1].method, requests[-1].text) == ("PATCH", "done")


def test_a_put_with_empty_members_leaves_what_cannot_be_empty(suite):
    api = start_dispatcher(suite)
    event = {"EventName": "Job", "EventType": "QUEUE", "ContentType": "text/xml"}
    hook = {"SubscriberId": 2001, "EventName": "Job", "WebhookEndpoint": UNREACHABLE_URL,
            "SubscriptionStatus": "INACTIVE"}
    api.post("/subscribers/v4", SubscriberName="ci")
    for resource, retained, cleared in [("events", event, "EventDescription"), ("subscriptions", hook, "Description")]:
        api.post(f"/{resource}/v4", **retained, **{cleared: "text"})
        edited = api.put(f"/{resource}/v4/1", **dict.fromkeys([*retained, cleared], ""))
        assert {**retained, cleared: ""}.items() <= edited.items()


def test_what_does_not_fit_is_refused_with_its_cause(suite):
    api = start_dispatcher(suite, make_subscriber("ci", url=UNREACHABLE_URL))
    register_everything(api, UNREACHABLE_URL)
    api.post("/events/v4", EventName="Presubmit", EventType="SYNC")
    hook = {"SubscriberId": 2001, "EventName": "Artifact.Create", "WebhookEndpoint": UNREACHABLE_URL}
    rule = {**hook, "EventName": "Presubmit", "SubsFilter": "$$->'Body'->>'a' = 'b'"}
    api.post("/subscriptions/v4", **rule)
    version = suite.get_metrics()["webr_registry_version"]

    for method, path, body, status, cause in [
            ("POST", "/subscriptions/v4", {**hook, "EventName": "Artifact.Craete"}, 400, "unknown event"),
            ("POST", "/subscriptions/v4", {**hook, "SubscriberId": 7}, 400, "SubscriberId: no subscriber"),
            ("POST", "/subscriptions/v4", {**hook, "WebhookEndpoint": "orch://absent"}, 400, "absent"),
            ("POST", "/subscriptions/v4", {**hook, "CustomScript": "\nif ("}, 400, "line 2"),
            ("POST", "/subscriptions/v4", {**hook, "SubsFilter": "$$->'Body' ="}, 400, "filter"),
            ("POST", "/subscriptions/v4", {**hook, "HttpHeaders": "{oops"}, 400, "HttpHeaders"),
            ("POST", "/subscriptions/v4", {**hook, "script_file": "x.js"}, 400, "only the configuration file"),
            ("POST", "/subscriptions/v4", {**hook, "timeuot": "1s"}, 400, 'did you mean "timeout"'),
            ("POST", "/subscriptions/v4", {**rule, "SubsFilter": "($$->'Body'->>'a'='b')"}, 400, "SYNC"),
            ("POST", "/subscriptions/v4", {**rule, "SubsFilter": ""}, 400, "SYNC"),
            ("POST", "/events/v4", {"EventName": "artifact.create"}, 409, "already exists"),
            ("POST", "/subscribers/v4", {"SubscriberName": "ci"}, 409, "already exists"),
            ("POST", "/events/v4", "{'EventName': 'x'}", 400, "not JSON"),
            ("POST", "/events/v4", {"EventName": "a\0b"}, 400, "u0000"),
            ("POST", "/events/v4", {}, 400, "name"),
            ("PUT", "/events/v4/1", {"EventName": "Renamed"}, 409, "Jira sync/subscription-1"),
            ("DELETE", "/events/v4/1", None, 409, "Jira sync/subscription-1"),
            ("DELETE", "/subscribers/v4/2001", None, 409, "Jira sync/subscription-1"),
            ("PUT", "/subscriptions/v4/1", {"name": "other"}, 409, "backlog"),
            ("PUT", "/subscribers/v4/ci", {"Description": "x"}, 409, "read-only"),
            ("DELETE", f"{REGISTRATIONS_PATH}/subscriptions/ci%2Fci", None, 409, "read-only"),
            ("GET", "/endpoints/v4/99", None, 404, "no endpoint"),
            ("POST", "/api/v1/subscribers/nobody/pause", None, 404, "no subscriber"),
    ]:
        rejection = api.get_error(method, path, body)
        assert rejection[0] == status and cause in rejection[1], (method, path, body, rejection)
    assert suite.get_metrics()["webr_registry_version"] == version


def test_every_resource_is_listed_read_updated_and_deleted(suite):
    api = start_dispatcher(suite)
    documented_paths = api.get("/openapi.json")["paths"]
    for resource, id_field, body, change in [
            ("events", "EventId", {"EventName": "Job", "EventType": "QUEUE"}, {"EventFormat": '{"a": 1}'}),
            ("publishers", "PublisherId", {"PublisherName": "ci"}, {"PublisherName": "jenkins"}),
            ("subscribers", "SubscriberId", {"SubscriberName": "x"}, {"concurrency": 4, "order_by": "none"}),
            ("orchscripts", "OrchID", {"OrchName": "link"}, {"OrchScript": "console.log('\U0001d800');"}),
            ("endpoints", "EndpointID", {"EndpointName": "jira", "EndpointURL": UNREACHABLE_URL}, {"Username": "bot"}),
    ]:
        created = api.post(f"/{resource}/v4", **body)
        path = f"/{resource}/v4/{created[id_field]}"
        api.put(path, **change)
        read = api.get(path)
        assert {**body, **change}.items() <= read.items() and read["CreatedDate"] == created["CreatedDate"]
        assert api.get(f"/{resource}/v4")[-1] == read
        schema = documented_paths[f"/{resource}/v4"]["post"]["requestBody"]["content"]["application/json"]["schema"]
        assert {id_field, *body} <= set(schema["properties"]) <= set(read)
        api.call("DELETE", path)
        assert api.get_error("GET", path)[0] == 404
        assert api.post(f"/{resource}/v4", **body)[id_field] == created[id_field] + 1


def test_secrets_are_never_read_back_and_survive_being_written_back(suite, endpoint):
    api = Api(suite.start())
    publisher, _, _ = register_everything(api, endpoint.url.replace("//", "//bot:url-secret@") + "?token=query-secret")
    api.put("/subscribers/v4/2001", secret="signing-secret")
    api.post("/endpoints/v4", EndpointName="jira", EndpointURL=UNREACHABLE_URL, Username="bot", Password="jira-secret")

    seen = [suite.request_admin("GET", path).text for path in ("/metrics", "/api/v1/export")]
    for path in ["/publishers/v4/1001", "/subscribers/v4/2001", "/subscriptions/v4/1", "/endpoints/v4/1",
                 f"{REGISTRATIONS_PATH}/publishers/1001", f"{REGISTRATIONS_PATH}/subscribers/2001",
                 f"{REGISTRATIONS_PATH}/subscriptions/1"]:
        seen += [json.dumps(api.get(path)), json.dumps(api.call("PUT", path, api.get(path)))]
    assert "in full" in api.get_error("PUT", "/subscriptions/v4/1", {"WebhookEndpoint": "http://bot:***@other/"})[1]
    api.put("/publishers/v4/1001", Key=["***", "the-next-key"])

    for key in publisher["Key"], "the-next-key":
        suite.publish_events("Artifact.Create", {"project": "p1"}, publisher=1001, key=key)
    request = endpoint.wait_for_requests(2)[0]
    assert request.headers["X-Token"] == "header-secret" and "query-secret" in request.path
    assert not re.search(rf"\w-secret|{publisher['Key']}", "".join(seen + [daemon.log for daemon in suite.daemons]))


def test_an_export_loads_again(suite, new_suite):
    api = start_dispatcher(suite, make_subscriber("ci", url=UNREACHABLE_URL, secret="file-secret"))
    register_everything(api, UNREACHABLE_URL + "?token=abc&literal=${x}")
    api.post(f"{REGISTRATIONS_PATH}/scripts", name="true", script="var a = '${x}';\nvar b;\n", description="costs ${1}")
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", event="Gerrit.*", url=UNREACHABLE_URL,
             retry={"delays": ["1s"]})
    text = suite.request_admin("GET", "/api/v1/export").text

    second_suite = new_suite()
    second_suite.env.update({name: f"value-of-{name}" for name in re.findall(r"(?<!\$)\$\{([A-Z_0-9]+)\}", text)})
    second_suite.configure(**yaml.safe_load(text))
    loaded = start_dispatcher_without_broker(second_suite)
    for kind in "events", "publishers", "subscribers", "subscriptions", "scripts":
        assert sorted(loaded.list_names(kind)) == sorted(api.list_names(kind))
    assert loaded.get(f"{REGISTRATIONS_PATH}/scripts/true")["script"] == "var a = '${x}';\nvar b;\n"
    assert loaded.get(f"{REGISTRATIONS_PATH}/publishers/1001")["name"] == "Team Forge"
