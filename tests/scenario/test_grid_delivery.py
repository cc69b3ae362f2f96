"""The worker's part of Event Grid: batches, queues and the validation handshakes."""

import pytest

from support import Reply, make_subscriber, send_request, wait_until
from support.queue_creation import wait_until_created
from support.settings import EVENT

TOPIC = [{"name": EVENT, "input_schema": "CustomEventSchema"}]


def test_a_batch_takes_what_waits_and_is_retried_whole(suite, endpoint):
    endpoint.set_responses(503)
    suite.start(make_subscriber("ci", url=endpoint.url, batch={"max_events": 3}, retry={"delays": ["1ms"]},
                                delivery_schema="CustomInputSchema", script="$drop = $inmessage.n == 1;"), events=TOPIC)
    assert suite.post_ingest(f"/topics/{EVENT}/api/events", [{"n": n} for n in range(7)]).status == 200
    assert [[body["n"] for body in batch] for batch in endpoint.wait_for_bodies(4)] == [[0, 2], [0, 2], [3, 4, 5], [6]]


def test_a_batch_is_cut_where_its_script_asks_for_another_url(suite, endpoint):
    endpoint.set_responses(200, 503)
    suite.start(make_subscriber("ci", url=endpoint.url, batch={"max_events": 10}, retry={"delays": ["1ms"]},
                                script="$param = $inmessage.to; $outmessage = $inmessage.n;"), events=TOPIC)
    events = [{"n": n, "to": to} for n, to in enumerate(["a", "a", "b", "b", "..", "a"])]
    assert suite.post_ingest(f"/topics/{EVENT}/api/events", events).status == 200
    assert [(request.path, request.json, request.headers["X-Webr-Attempt"]) for request in endpoint.wait_for_requests(
        4)] == [("/hook/a", [0, 1], "1"), ("/hook/b", [2, 3], "1"), ("/hook/b", [2, 3], "2"), ("/hook/a", [5], "1")]


def test_a_queue_gets_one_message_for_each_event_in_order(suite, broker):
    with broker.connect() as connection:
        connection.channel().queue_declare("their.own", durable=True)
    suite.start(make_subscriber("new", url="queue://orders", delivery_schema="CustomInputSchema"),
                make_subscriber("old", url="queue://their.own"), events=TOPIC)
    assert suite.post_ingest(f"/topics/{EVENT}/api/events", [{"n": n} for n in range(600)]).status == 200
    assert [message.json["data"] for message in broker.consume_messages("their.own", 600)] == [
        {"n": n} for n in range(600)]
    wait_until_created(broker, "orders")
    messages = broker.consume_messages("orders", 600)
    assert [message.json for message in messages] == [{"n": n} for n in range(600)]
    assert len({message.properties.message_id for message in messages}) == 600
    assert messages[0].properties.delivery_mode == 2


def echo_validation_code(request):
    return Reply(body={"ValidationResponse": request.json[0]["data"]["validationCode"]})


def allow_origin(request):
    return Reply(headers={"WebHook-Allowed-Origin": request.headers["WebHook-Request-Origin"]})


@pytest.mark.parametrize("schema, method, response", [("EventGridSchema", "POST", echo_validation_code),
                                                      ("CloudEventSchemaV1_0", "OPTIONS", allow_origin)])
def test_nothing_is_delivered_until_the_handshake_passes_once(suite, endpoint, schema, method, response):
    endpoint.set_responses(200, response)
    suite.start(make_subscriber("ci", url=endpoint.url, validate=True, delivery_schema=schema), events=TOPIC)
    suite.publish_events(EVENT, {"n": 1})
    endpoint.wait_for_requests(3)
    suite.worker.restart()
    suite.publish_events(EVENT, {"n": 2})
    requests = endpoint.wait_for_requests(4)
    assert [request.method for request in requests] == [method, method, "POST", "POST"]
    assert [request.headers["aeg-event-type"] for request in requests[2:]] == ["Notification"] * 2


def test_fetching_the_validation_url_passes_too(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, validate=True), events=TOPIC)
    suite.publish_events(EVENT, {"n": 1})
    url = endpoint.wait_for_requests(1)[0].json[0]["data"]["validationUrl"]
    assert send_request("GET", url[:-2] + ("00" if url[-2:] != "00" else "11")).status >= 400
    assert send_request("GET", url).status == 200
    suite.worker.wait_until(lambda: endpoint.received[-1].json[0]["data"] == {"n": 1}, "the event")


def test_a_validation_is_answered_only_once_the_broker_has_it(new_suite, relay, endpoint):
    suite = new_suite(relay.uri).start(make_subscriber("ci", url=endpoint.url, validate=True), events=TOPIC)
    suite.publish_events(EVENT, {"n": 1})
    url = endpoint.wait_for_requests(1)[0].json[0]["data"]["validationUrl"]
    wait_until(lambda: suite.count_routed_events() == 1, "the event to be routed")
    wait_until(lambda: send_request("GET", url[:-4]).status == 401, "gerouter to have the secret")
    relay.refuse_connections()
    response = send_request("GET", url)
    assert response.status == 503 and "fetch this URL again" in response.text
    suite.gerouter.kill()
    relay.restore()
    suite.start()
    wait_until(lambda: send_request("GET", url).status == 200, "the validation")
    suite.gerouter.kill()
    suite.worker.wait_until(lambda: endpoint.received[-1].json[0]["data"] == {"n": 1}, "the event")
