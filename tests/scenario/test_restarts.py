"""Nothing lost, in order and once, through stops, kills and closed connections under load."""

import pytest

from support import HANG, make_subscriber
from support.deliveries import deduplicate_requests, wait_for_all_deliveries
from support.settings import EVENT
from support.traffic import Traffic


def test_stopping_and_reloading_repeat_nothing(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    with Traffic(suite) as traffic:
        for daemon in suite.gerouter, suite.dispatch, suite.worker:
            traffic.wait_for_more()
            daemon.restart()
            suite.reload()
    traffic.assert_delivered_in_order(wait_for_all_deliveries(suite, endpoint))


@pytest.mark.parametrize("name, keyed", [("gerouter", True), ("dispatch", False)])
def test_kill_9_before_the_worker_repeats_nothing(suite, endpoint, name, keyed):
    suite.start(make_subscriber("ci", url=endpoint.url))
    with Traffic(suite, is_keyed=keyed) as traffic:
        for _ in range(3):
            traffic.wait_for_more()
            getattr(suite, name).kill()
            suite.start()
    traffic.assert_delivered_in_order(wait_for_all_deliveries(suite, endpoint))


def test_kill_9_of_the_worker_repeats_only_the_request_in_flight(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    with Traffic(suite, is_keyed=False) as traffic:
        for _ in range(3):
            endpoint.wait_for_requests(len(endpoint.received) + 200)
            suite.worker.kill()
            suite.start()
    requests = wait_for_all_deliveries(suite, endpoint)
    traffic.assert_delivered_in_order(deduplicate_requests(requests))
    assert len(requests) <= traffic.total + 3


def test_cut_connections_repeat_nothing(suite, endpoint, relay):
    suite.start(make_subscriber("ci", url=endpoint.url), broker_uri=relay.uri)
    with Traffic(suite, is_keyed=False) as traffic:
        for _ in range(4):
            endpoint.wait_for_requests(len(endpoint.received) + 100)
            relay.close_connections()
    traffic.assert_delivered_in_order(wait_for_all_deliveries(suite, endpoint))


def test_a_request_in_flight_when_the_link_is_cut_is_not_repeated(suite, endpoint, relay):
    endpoint.set_responses(HANG)
    suite.start(make_subscriber("ci", url=endpoint.url), broker_uri=relay.uri)
    suite.publish_events(EVENT, 1, 2)
    endpoint.wait_for_requests(1)
    relay.close_connections()
    suite.worker.wait_for_log(r"\(reader\): connected")
    endpoint.release_requests()
    assert [request.json for request in wait_for_all_deliveries(suite, endpoint)] == [1, 2]


def test_a_broker_restart_repeats_nothing(new_node, new_suite, endpoint):
    node = new_node()
    suite = new_suite(node.vhost.uri).start(make_subscriber("ci", url=endpoint.url))
    with Traffic(suite, publisher_count=2, is_keyed=False) as traffic:
        endpoint.wait_for_requests(300)
        node.stop()
        traffic.wait_for_more()
    node.start()
    traffic.assert_delivered_in_order(wait_for_all_deliveries(suite, endpoint))


def test_messages_are_requeued_before_the_consumer_timeout(suite, endpoint):
    endpoint.set_default_response(503)
    suite.worker.command.append("--debug")
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["50ms"]}), worker={"consumer_timeout": "1s"})
    with Traffic(suite, events_per_publisher=20, is_keyed=False) as traffic:
        suite.worker.wait_for_log("requeuing its messages", count=3)
    endpoint.set_default_response(200)
    traffic.assert_delivered_in_order(endpoint.wait_for_accepted(80))
