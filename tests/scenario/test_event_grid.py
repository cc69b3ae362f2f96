"""Event Grid topics and third parties' webhooks, with their own clients at both ends."""

import base64

from support import make_subscriber
from support.clients import run_client

TOPIC_KEY = base64.b64encode(b"a key as Azure makes them \xfb\xff\xfe").decode()
SECRET, OLD_SECRET = ("whsec_" + base64.b64encode(seed * 8).decode() for seed in (b"new", b"old"))
TOPICS = [{"name": "grid", "input_schema": "EventGridSchema"},
          {"name": "cloud", "input_schema": "CloudEventSchemaV1_0"},
          {"name": "custom", "input_schema": "CustomEventSchema"}]
GRID_EVENT = {"eventType": "order.placed", "subject": "/orders/1", "dataVersion": "2", "data": {"n": 1}}
CLOUD_EVENT = {"type": "order.placed", "source": "/shop", "data": {"n": 2}}


def start_topics(suite, *subscribers, **settings):
    suite.start(*subscribers, events=TOPICS, publishers=[{"name": "shop", "key": TOPIC_KEY}], **settings)


def get_topic_url(suite, topic):
    return suite.get_url("ingest", f"/topics/{topic}/api/events")


def post_to_topic(suite, topic, body, key=TOPIC_KEY):
    return suite.post_ingest(f"/topics/{topic}/api/events", body, {"aeg-sas-key": key}, key=None)


def test_azures_client_publishes_each_schema_and_reads_our_deliveries(suite, endpoint):
    start_topics(suite, make_subscriber("all", event=["grid", "cloud", "custom"], url=endpoint.url))
    publish_calls = [{"url": get_topic_url(suite, topic), "key": TOPIC_KEY, "schema": schema, "events": [event],
                      "token": token} for token in (None, {"seconds": 60})
                     for topic, schema, event in [("grid", "EventGrid", GRID_EVENT), ("custom", "Custom", {"n": 3}),
                                                  ("cloud", "CloudEvent", CLOUD_EVENT)]]
    assert run_client("eventGridSend", requests=publish_calls) == [200] * 6

    bodies = [request.text for request in endpoint.wait_for_requests(6)]
    read = run_client("eventGridRead", eventGrid=bodies[0:2] + bodies[3:5], cloudEvents=bodies[2::3])
    assert [event["data"]["n"] for [event] in read] == [1, 3, 1, 3, 2, 2]
    assert read[0][0].items() >= {**GRID_EVENT, "topic": "/topics/grid"}.items()


def test_what_a_topic_refuses_and_what_it_takes_once(suite, endpoint):
    start_topics(suite, make_subscriber("all", event="grid", url=endpoint.url))
    sending = {"url": get_topic_url(suite, "grid"), "key": TOPIC_KEY, "schema": "EventGrid", "events": [GRID_EVENT]}
    assert run_client("eventGridSend", requests=[
        {**sending, "token": {"seconds": -5}},
        {**sending, "token": {"seconds": 60, "url": get_topic_url(suite, "cloud")}},
        {**sending, "token": {"seconds": 60}, "key": base64.b64encode(b"another key").decode()},
        {**sending, "key": "wrong"},
        {**sending, "url": get_topic_url(suite, "unknown")}]) == [401, 401, 401, 401, 404]

    def make_grid_event(name):
        return {**GRID_EVENT, "id": name, "eventTime": "2030-01-02T03:04:05Z"}

    error = post_to_topic(suite, "grid", [make_grid_event("with a bad one"), {"id": "bad"}]).json["error"]
    assert error["code"] == error["details"][0]["code"] == "BadRequest"
    assert "event 2" in error["message"] and '"subject" is missing' in error["message"]
    assert suite.post_ingest("/topics/custom/api/events", {}, {"Content-Encoding": "gzip"}, key=TOPIC_KEY).status == 415
    assert post_to_topic(suite, "custom", [{}] * 5001).status == 413
    assert post_to_topic(suite, "custom", b" " * (9 << 20)).json["error"]["code"] == "RequestEntityTooLarge"

    for body in [], make_grid_event("a"), [make_grid_event("a"), make_grid_event("b")]:
        assert post_to_topic(suite, "grid", body).status == 200
    assert [delivered["id"] for [delivered] in endpoint.wait_for_bodies(2)] == ["a", "b"]


def test_a_custom_topic_knows_a_retry_by_the_requests_key(suite, endpoint):
    start_topics(suite, make_subscriber("all", event="custom", url=endpoint.url, delivery_schema="CustomInputSchema",
                                        batch={"max_events": 1}))
    for key, body in [("first", [{"n": 1}, {"n": 1}])] * 2 + [("second", [{"n": 2}])]:
        assert suite.post_ingest("/topics/custom/api/events", body, {"Idempotency-Key": key}, key=TOPIC_KEY).status == \
            200
    assert endpoint.wait_for_bodies(3) == [{"n": 1}, {"n": 1}, {"n": 2}]


def test_the_cloudevents_client_in_both_modes(suite, endpoint):
    start_topics(suite, make_subscriber("all", event="cloud", url=endpoint.url))
    run_client("cloudEventsSend", url=f"{get_topic_url(suite, 'cloud')}?aeg-sas-key={TOPIC_KEY}",
               event={**CLOUD_EVENT, "tenant": "north"})

    read = run_client("cloudEventsRead", requests=[{"headers": request.headers, "body": request.text}
                                                   for request in endpoint.wait_for_requests(2)])
    assert [(event["id"], event["tenant"], event["data"]) for event in read] == [
        ("binary", "north", {"n": 2}), ("structured", "north", {"n": 2})]


def test_standard_webhooks_in_and_out_while_secrets_rotate(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, secret=[SECRET, OLD_SECRET]),
                publishers=[{"name": "partner", "auth": "standard-webhooks", "key": [SECRET, OLD_SECRET]}])
    headers = run_client("standardSign", secret=OLD_SECRET, id="msg_1", body='{"n": 1}')
    assert suite.post_ingest("/inbox/Build.Finished/partner", '{"n": 2}', headers, key=None).status == 401
    assert suite.post_ingest("/inbox/Build.Finished/partner", '{"n": 1}', headers, key=None).status == 200

    [request] = endpoint.wait_for_requests(1)
    verified = run_client("standardVerify", secrets=[SECRET, OLD_SECRET], body=request.text, headers=request.headers)
    assert verified == [{"n": 1}] * 2
