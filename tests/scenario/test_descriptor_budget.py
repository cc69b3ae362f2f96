"""The worker shares its file descriptors among subscribers."""

import base64
import hmac
import time

import pytest

from support import HANG, PUBLISHER, Reply, make_subscriber, wait_until
from support.settings import EVENT
from support.webrctl import wait_for_status

DESCRIPTOR_LIMIT = 128
SUBSCRIBER_SHARE = DESCRIPTOR_LIMIT // 4 * 3 // 8
SECRET = b"0123456789abcdef0123456789abcdef"
EVENTS = [{"name": EVENT}, {"name": "Other"}, {"name": "Check", "type": "sync"}]


def start_with_descriptor_limit(suite, *subscribers, **settings):
    suite.worker.command = ["prlimit", f"--nofile={DESCRIPTOR_LIMIT}", *suite.worker.command]
    suite.configure(*subscribers, events=EVENTS, **settings)
    for daemon in suite.daemons:
        daemon.start()


def make_concurrent_subscriber(name, url, **keys):
    return make_subscriber(name, url=url, concurrency=1024, order_by="none", **keys)


def test_a_silent_subscriber_leaves_descriptors_for_the_others(suite, endpoint, new_endpoint):
    silent, event_count = new_endpoint(), 2 * DESCRIPTOR_LIMIT
    silent.set_default_response(HANG)
    start_with_descriptor_limit(
        suite, make_concurrent_subscriber("silent", silent.url, timeout="2m",
                                          secret="whsec_" + base64.b64encode(SECRET).decode()),
        make_subscriber("plain", event="Other", url=endpoint.url),
        make_subscriber("scripted", event="Other", url=endpoint.url, script="webGet('api', 'call');"),
        make_subscriber("sync", event="Check", url=endpoint.url), endpoints=[{"name": "api", "url": endpoint.origin}])
    suite.publish_events(EVENT, *({"n": n} for n in range(event_count)))
    silent.wait_for_requests(SUBSCRIBER_SHARE)
    wait_until(lambda: suite.count_routed_events() == event_count, "the backlog to be routed")

    suite.publish_events("Other", {})
    assert sorted(request.path for request in endpoint.wait_for_requests(3)) == ["/call", "/hook", "/hook"]
    assert suite.post_ingest(f"/inbox/v4/Check/{PUBLISHER}", {}).status == 200
    assert len(silent.received) == SUBSCRIBER_SHARE

    release_time = int(time.time()) + 1
    wait_until(lambda: time.time() > release_time, "the next webhook-timestamp")
    silent.set_default_response(200)
    silent.release_requests()
    requests = silent.wait_for_accepted(event_count)
    assert sorted(request.json["n"] for request in requests) == list(range(event_count))
    for request in requests[SUBSCRIBER_SHARE:]:
        headers = request.headers
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + request.body
        assert headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(SECRET, signed, "sha256")).decode()
        assert int(headers["webhook-timestamp"]) >= release_time
    assert "attempt 1" not in suite.worker.log


@pytest.mark.parametrize("subscriber_count, event_count", [(1, 240), (40, 10)])
def test_waiting_for_a_descriptor_is_not_a_failed_attempt(suite, endpoint, subscriber_count, event_count):
    """The last requests wait longer than `timeout`."""
    endpoint.set_default_response(Reply(delay=0.2))
    start_with_descriptor_limit(suite, *(make_concurrent_subscriber(f"s{n}", f"{endpoint.origin}/{n}", timeout="2s")
                                         for n in range(subscriber_count)))
    suite.worker.freeze()
    suite.publish_events(EVENT, *({"n": n} for n in range(event_count)))
    suite.worker.thaw()
    requests = endpoint.wait_for_accepted(subscriber_count * event_count)
    assert len({(request.path, request.body) for request in requests}) == subscriber_count * event_count
    assert {request.headers["X-Webr-Attempt"] for request in requests} == {"1"}


def test_idle_connections_are_evicted_for_new_hosts(suite, new_endpoint):
    endpoints = [new_endpoint() for _ in range(DESCRIPTOR_LIMIT)]
    start_with_descriptor_limit(suite, {"name": "many", "subscriptions": [
        {"name": f"s{index}", "event": EVENT, "url": endpoint.url} for index, endpoint in enumerate(endpoints)]})
    suite.publish_events(EVENT, {})
    assert {endpoint.wait_for_requests(1)[0].headers["X-Webr-Attempt"] for endpoint in endpoints} == {"1"}


@pytest.mark.parametrize("interruption", ["pause", "stop"])
def test_a_request_that_waits_for_a_descriptor_is_withheld(suite, endpoint, interruption):
    event_count = 2 * SUBSCRIBER_SHARE
    endpoint.set_default_response(HANG)
    start_with_descriptor_limit(suite, make_concurrent_subscriber("ci", endpoint.url, timeout="2m"))
    suite.worker.stop()
    suite.publish_events(EVENT, *({"n": n} for n in range(event_count)))
    wait_until(lambda: suite.count_routed_events() == event_count, "the backlog to be routed")
    suite.worker.start()
    endpoint.wait_for_requests(SUBSCRIBER_SHARE)
    if interruption == "pause":
        suite.run_webrctl("pause", "ci")
        wait_until(lambda: any(value for name, value in suite.get_metrics("worker").items() if "worker_paused" in name),
                   "the worker to pause")
    else:
        suite.worker.request_stop()
        wait_until(lambda: not suite.worker.is_healthy(), "the worker to drain")
    endpoint.set_default_response(200)
    endpoint.release_requests()
    if interruption == "pause":
        wait_for_status(suite, "ci", delivered=SUBSCRIBER_SHARE)
        suite.worker.stop()
    else:
        assert suite.worker.wait() == 0
    assert len(endpoint.received) == SUBSCRIBER_SHARE

    suite.run_webrctl("resume", "ci")
    suite.worker.start()
    wait_for_status(suite, "ci", backlog=0, delivered=event_count)
    assert sorted(body["n"] for body in endpoint.wait_for_bodies(event_count)) == list(range(event_count))
