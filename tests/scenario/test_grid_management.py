"""Topics and subscriptions, created with Azure's request bodies."""

import re
import uuid

from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher

CUSTOM_TOPIC = {"location": "westus", "properties": {"inputSchema": "CustomEventSchema", "inputSchemaMapping": {
    "inputSchemaMappingType": "Json", "properties": {
        "id": {"sourceField": None}, "topic": {"sourceField": None}, "eventTime": {"sourceField": None},
        "eventType": {"sourceField": None, "defaultValue": "notification"},
        "subject": {"sourceField": None, "defaultValue": "/webhook/events"},
        "dataVersion": {"sourceField": None, "defaultValue": "1.0"}}}}}


def make_webhook_properties(url, batching=(), **properties):
    return {"destination": {"endpointType": "WebHook", "properties": {"endpointUrl": url, **dict(batching)}},
            **properties}


def post_event(suite, key, topic="hooks"):
    return suite.post_ingest(f"/topics/{topic}/api/events", [{"abcd": 12345}], {"aeg-sas-key": key}, key=None).status


def test_a_third_partys_post_reaches_both_kinds_of_subscriber(suite, new_endpoint):
    api, unwrapped, wrapped = Api(suite.start()), new_endpoint(), new_endpoint()
    topic = api.put("/topics/hooks", **CUSTOM_TOPIC)
    api.put("/topics/hooks/eventSubscriptions/raw",
            properties=make_webhook_properties(unwrapped.url, eventDeliverySchema="CustomInputSchema"))
    api.put("/topics/hooks/eventSubscriptions/grid", properties=make_webhook_properties(wrapped.url))
    assert topic["properties"]["endpoint"] == suite.get_url("ingest", "/topics/hooks/api/events")
    assert post_event(suite, topic["key1"]) == 200

    assert unwrapped.wait_for_requests(1)[0].body == b'{"abcd": 12345}'
    [event] = wrapped.wait_for_bodies(1)[0]
    assert uuid.UUID(event.pop("id")) and re.fullmatch(r"[-\d]+T[:\d]+\.\d{7}Z", event.pop("eventTime"))
    assert event == {"eventType": "notification", "subject": "/webhook/events", "dataVersion": "1.0",
                     "metadataVersion": "1", "topic": topic["id"], "data": {"abcd": 12345}}


def test_a_topics_keys_are_shown_once_fit_it_alone_and_rotate(suite):
    api = Api(suite.start(only=["gerouter", "webr-dispatch"]))
    topic = api.put("/topics/hooks", **CUSTOM_TOPIC)
    api.put("/topics/other", **CUSTOM_TOPIC)
    assert "key1" not in api.put("/topics/hooks", **CUSTOM_TOPIC) and "key1" not in api.get("/topics/hooks")
    assert post_event(suite, topic["key1"], "other") == 401

    regenerated = api.post("/topics/hooks/regenerateKey", keyName="key1")
    assert list(regenerated) == ["key1"]
    assert [post_event(suite, key) for key in (regenerated["key1"], topic["key2"], topic["key1"])] == [200, 200, 401]


def test_a_subscription_is_read_replaced_and_deleted(suite):
    api, path = start_dispatcher(suite), "/topics/orders/eventSubscriptions/big"
    assert suite.request_admin("PUT", "/topics/orders", {"location": "westus"}).status == 201
    full = make_webhook_properties("https://example.org/in",
                                   {"maxEventsPerBatch": 10, "preferredBatchSizeInKilobytes": 128},
                                   filter={"subjectEndsWith": ".jpg"}, eventDeliverySchema="CloudEventSchemaV1_0",
                                   retryPolicy={"maxDeliveryAttempts": 3, "eventTimeToLiveInMinutes": 90})
    api.put(path, properties=full)
    assert full.items() <= api.get(path)["properties"].items()
    assert api.get(f"{REGISTRATIONS_PATH}/subscriptions/1")["retry"] == {"max_attempts": 3, "ttl": "90m"}

    api.put(path, properties=make_webhook_properties("https://example.org/new"))
    [listed] = api.get("/topics/orders/eventSubscriptions")["value"]
    assert "filter" not in listed["properties"] and "retryPolicy" not in listed["properties"]
    bad_filter = {"advancedFilters": [{"operatorType": "Sideways", "key": "data.a", "value": 1}]}
    assert "Sideways" in api.get_error(
        "PUT", path, {"properties": make_webhook_properties("https://a.example", filter=bad_filter)})[1]
    assert api.get_error("PUT", "/topics/absent/eventSubscriptions/x", {"properties": full})[0] == 404
    assert api.get_error("DELETE", "/topics/orders")[0] == 409

    api.call("DELETE", path)
    api.call("DELETE", "/topics/orders")
    assert (api.get("/topics"), api.list_names("subscribers"), api.list_names("publishers")) == (
        {"value": []}, [], ["tester"])
