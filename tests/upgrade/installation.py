"""An installation with data in every store. The previous release writes it, and the current one must read it all.

Events are numbered from 0. ROUTED_COUNT of them are routed, the rest up to PUBLISHED_COUNT wait in webr.dispatch, and
the later ones fill the outbox."""

import json
import time

from support import PUBLISHER, make_subscriber, wait_until
from support.operations import get_json, get_subscriber_status, list_all_items, post_json, run_task, wait_for_items
from support.registration import REGISTRATIONS_PATH, Api
from support.settings import EVENT

ROUTED_COUNT, PUBLISHED_COUNT = 6, 9
KEYED_NUMBERS = [0, 1, 2, 7]
RETRIED_NUMBER = 3
DEAD_NUMBERS, DISCARDED_NUMBER = [1, 3], 4
PULL_KEY, PULLED_IDS = "subscriber-key-0123456789", ["a", "b"]


def make_body(number):
    return {"n": number, "padding": f"{number:04}" * 50}


def get_numbers(messages):
    return [message.json["n"] for message in messages]


class Installation:
    def __init__(self, suite, vhost, new_endpoint):
        self.suite, self.vhost = suite, vhost
        self.endpoints = {name: new_endpoint() for name in ("healthy", "paused", "failing", "rejecting")}
        suite.configure(
            *(make_subscriber(name, url=endpoint.url, retry={"delays": ["1h"]})
              for name, endpoint in self.endpoints.items()),
            make_subscriber("shop", event="orders", url="pull://", key=PULL_KEY), outbox={"max_size": "8KiB"},
            events=[{"name": EVENT}, {"name": "orders", "input_schema": "CloudEventSchemaV1_0"}])
        self.endpoints["failing"].set_default_response(
            lambda request: 503 if request.json["n"] == RETRIED_NUMBER else 200)
        self.endpoints["rejecting"].set_default_response(
            lambda request: 400 if request.json["n"] in [*DEAD_NUMBERS, DISCARDED_NUMBER] else 200)

    def publish_event(self, number, **credentials):
        key = f"key-{number}" if number in KEYED_NUMBERS else None
        self.suite.publish_events(EVENT, make_body(number), headers={"Idempotency-Key": key}, **credentials)

    def populate(self, unreachable_uri):
        """Returns the manifest for `verify`. Only gerouter is left running, connected to `unreachable_uri`."""
        suite = self.suite.start()
        manifest = {"publisher_key": self._register()}
        self._route_events()
        manifest |= {"dead_letters": list_all_items(suite, "dead"), "history": list_all_items(suite, "history"),
                     "retried_webhook_id": self.endpoints["failing"].received[-1].headers["webhook-id"]}
        suite.worker.stop()
        suite.dispatch.stop()
        for number in range(ROUTED_COUNT, PUBLISHED_COUNT):
            self.publish_event(number)
        self._wait_for_empty_outbox()
        suite.gerouter.stop()
        suite.start(only=["gerouter"], broker_uri=unreachable_uri)
        manifest |= {"event_count": self._fill_outbox(), "time": time.time()}
        suite.configure(broker_uri=self.vhost.uri)
        for endpoint in self.endpoints.values():
            endpoint.received.clear()
        return manifest

    def _register(self):
        api = Api(self.suite)
        api.post(f"{REGISTRATIONS_PATH}/subscribers", name="registered")
        api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="registered", name="audit", event=EVENT,
                 url="queue://audit")
        key = api.post(f"{REGISTRATIONS_PATH}/publishers", name="jenkins")["key"]
        for name in "paused", "registered":
            post_json(self.suite, f"subscribers/{name}/pause")
        return key[0] if isinstance(key, list) else key

    def _route_events(self):
        suite = self.suite
        suite.dispatch.stop()  # so that several events share a pack, which "failing" then settles in part
        for number in range(ROUTED_COUNT):
            self.publish_event(number)
        orders = [{"specversion": "1.0", "id": event_id, "source": "/shop", "type": "order"} for event_id in PULLED_IDS]
        assert suite.post_ingest("/topics/orders:publish", orders).status == 200
        suite.dispatch.start()
        run_task(suite, "dead/discard", ids=[wait_for_items(suite, "dead", len(DEAD_NUMBERS) + 1)[-1]["id"]])
        wait_for_items(suite, "dead", len(DEAD_NUMBERS))
        self._wait_for_status(ROUTED_COUNT)
        wait_for_items(suite, "history", ROUTED_COUNT + len(PULLED_IDS))

    def _wait_for_empty_outbox(self):
        wait_until(lambda: self.suite.get_metrics("ingest")['webr_outbox_events{outbox="@http"}'] == 0,
                   "an empty outbox")

    def _fill_outbox(self):
        """Returns the number of the first event that gets 503."""
        for number in range(PUBLISHED_COUNT, 1000):
            response = self.suite.post_ingest(f"/inbox/v4/{EVENT}/{PUBLISHER}", make_body(number))
            if response.status != 200:
                assert response.status == 503 and number > PUBLISHED_COUNT, response
                return number
        raise AssertionError("1000 events did not fill the outbox")

    def _wait_for_rows(self, expected):
        """`expected` maps a subscriber's name to its state, backlog and dead letter count."""
        actual = {}

        def is_expected():
            actual.update({row["name"]: (row["state"], row["backlog"], row["dead"])
                           for row in get_json(self.suite, "status")["subscribers"] if row["name"] in expected})
            return actual == expected
        try:
            wait_until(is_expected)
        except TimeoutError:
            raise AssertionError(f"status has {actual}, expected {expected}") from None

    def _wait_for_status(self, event_count):
        self._wait_for_rows({"healthy": ("flowing", 0, 0), "rejecting": ("flowing", 0, len(DEAD_NUMBERS)),
                             "paused": ("paused", event_count, 0), "registered": ("paused", event_count, 0),
                             "failing": ("retrying", event_count - RETRIED_NUMBER, 0)})

    def verify(self, manifest):
        """Checks the upgraded, running suite against `manifest`, then delivers and checks every backlog."""
        event_count = manifest["event_count"]
        self._wait_for_empty_outbox()
        self.endpoints["healthy"].wait_for_requests(event_count - ROUTED_COUNT)
        self._wait_for_status(event_count)
        self._verify_stores(manifest)
        self._verify_pull_queue()
        self._verify_deliveries(manifest)
        assert [incident for incident in list_all_items(self.suite, "incidents")
                if incident["kind"] in ("lost", "damaged")] == []
        self.suite.run_webrctl("status", "--check")

    def _verify_stores(self, manifest):
        suite = self.suite
        assert select_members(wait_for_items(suite, "dead", len(DEAD_NUMBERS)), manifest["dead_letters"]) == \
            manifest["dead_letters"]
        history = wait_for_items(suite, "history", manifest["event_count"] + len(PULLED_IDS))
        old_items = [item for item in manifest["history"] if item["event"] == EVENT]
        assert select_members([item for item in history if item["event"] == EVENT][-ROUTED_COUNT:], old_items) == \
            old_items
        assert [get_json(suite, f"history/{item['id']}")["body"] for item in reversed(old_items)] == [
            json.dumps(make_body(number)) for number in range(ROUTED_COUNT)]
        assert "registered" in Api(suite).list_names("subscribers")
        assert get_subscriber_status(suite, "failing")["stuck"]["event_id"] == old_items[-1 - RETRIED_NUMBER]["id"]

    def _verify_pull_queue(self):
        def call_action(action, body=None):
            return self.suite.post_ingest(f"/topics/orders/eventsubscriptions/shop:{action}", body, key=PULL_KEY).json

        for expected_id in PULLED_IDS:
            [item] = call_action("receive?maxWaitTime=10")["value"]
            assert item["event"]["id"] == expected_id
            tokens = [item["brokerProperties"]["lockToken"]]
            assert call_action("acknowledge", {"lockTokens": tokens})["succeededLockTokens"] == tokens

    def _verify_deliveries(self, manifest):
        suite, endpoints, last_number = self.suite, self.endpoints, manifest["event_count"]
        retry = endpoints["failing"].wait_for_requests(1)[0]
        assert retry.headers["webhook-id"] == manifest["retried_webhook_id"]
        assert int(retry.headers["X-Webr-Attempt"]) > 1
        assert endpoints["paused"].received == []
        for number in KEYED_NUMBERS:  # repeats, which no subscriber may get
            self.publish_event(number)
        self.publish_event(last_number, publisher="jenkins", key=manifest["publisher_key"])
        endpoints["rejecting"].wait_for_requests(last_number + 1 - ROUTED_COUNT)
        for endpoint in endpoints.values():
            endpoint.set_default_response(200)
        run_task(suite, "dead/replay", all=True)
        for command in "paused/resume", "registered/resume", "failing/retry":
            post_json(suite, f"subscribers/{command}")

        numbers = list(range(last_number + 1))
        expected_numbers = {"healthy": numbers[ROUTED_COUNT:], "paused": numbers, "failing": numbers[RETRIED_NUMBER:],
                            "rejecting": numbers[ROUTED_COUNT:] + DEAD_NUMBERS}
        for name, expected in expected_numbers.items():
            requests = endpoints[name].wait_for_accepted(len(expected))
            assert get_numbers(requests) == expected, f"{name} got {get_numbers(requests)}, expected {expected}"
            assert [request.json for request in requests] == list(map(make_body, expected))
        self._wait_for_rows({name: ("flowing", 0, 0) for name in [*endpoints, "registered", "shop"]})
        assert get_numbers(self.vhost.consume_messages("audit", len(numbers))) == numbers


def select_members(items, references):
    """Returns `items` with only the members that the previous release's `references` have."""
    return [{name: item.get(name) for name in references[0]} for item in items]
