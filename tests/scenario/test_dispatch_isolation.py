"""Neither large events nor an unresponsive queue delay other destinations, or reorder events."""

import base64
import random

import pytest

from support import make_subscriber, wait_until
from support.queue_creation import wait_until_created


def test_a_small_event_overtakes_the_large_events_of_other_subscribers(suite, broker, endpoint):
    names = [f"large{index}" for index in range(12)]
    suite.start(*(make_subscriber(name, event="Large", url=endpoint.url) for name in names),
                make_subscriber("small", event="Small", url=endpoint.url))
    for name in [*names, "small"]:
        wait_until_created(broker, f"webr.deliver.{name}")
    suite.worker.stop()
    suite.dispatch.stop()
    body = b'"' + base64.b64encode(random.Random(1).randbytes(5 << 20)) + b'"'
    suite.publish_events("Large", body, body)
    suite.publish_events("Small", 1)
    with broker.connect() as connection:
        channel, arrivals = connection.channel(), []
        for name in [*names, "small"]:
            channel.basic_consume(f"webr.deliver.{name}", auto_ack=True,
                                  on_message_callback=lambda _, method, *__: arrivals.append(method.routing_key))
        suite.dispatch.start(wait=False)
        wait_until(lambda: connection.process_data_events(0.1) or "webr.deliver.small" in arrivals, "the small event")
    assert arrivals.index("webr.deliver.small") < len(names)


def format_server_id(queue):
    """An Erlang expression for the id of the queue's Raft server."""
    return f'amqqueue:get_pid(element(2, rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"{queue}">>))))'


def control_queue_process(node, queue, action):
    node.run_ctl("eval", f"sys:{action}({format_server_id(queue)}).")


@pytest.mark.long
def test_a_queue_that_never_answers_delays_no_other(new_node, new_suite, endpoint):
    node = new_node()
    suite = new_suite(node.vhost.uri).start(make_subscriber("hung", event="Hung", url=f"{endpoint.origin}/hung"),
                                            make_subscriber("other", event="Other", url=f"{endpoint.origin}/other"))
    suite.publish_events("Hung", 0)
    endpoint.wait_for_requests(1)
    control_queue_process(node, "webr.deliver.hung", "suspend")
    suite.publish_events("Hung", *range(1, 300))
    suite.publish_events("Other", 1)
    assert endpoint.wait_for_requests(2)[1].path == "/other"
    wait_until(lambda: suite.get_metrics()["webr_dispatch_failing_queues"] == 1, "the failure")
    suite.publish_events("Other", 2)
    assert endpoint.wait_for_requests(3)[2].path == "/other"
    control_queue_process(node, "webr.deliver.hung", "resume")
    assert [request.json for request in endpoint.wait_for_requests(302) if request.path == "/hung"] == list(range(300))


@pytest.mark.long
def test_spooled_packs_are_split_to_fit_a_small_max_message_size(new_node, new_suite, endpoint):
    node = new_node("max_message_size = 20000")
    suite = new_suite(node.vhost.uri).start(make_subscriber("hung", event="Hung", url=endpoint.url))
    suite.publish_events("Hung", 0)
    endpoint.wait_for_requests(1)
    control_queue_process(node, "webr.deliver.hung", "suspend")
    generator = random.Random(1)
    bodies = [[index, generator.randbytes(2000).hex()] for index in range(40)]
    suite.publish_events("Hung", *bodies)
    wait_until(lambda: suite.get_metrics().get("webr_dispatch_spooled_deliveries") == 40,
               "the deliveries to be spooled")
    control_queue_process(node, "webr.deliver.hung", "resume")
    assert endpoint.wait_for_bodies(41) == [0, *bodies]


@pytest.mark.long
def test_a_queue_without_a_leader_delays_no_other_and_gets_its_spool_once_deleted(new_node, new_suite, endpoint):
    """Deleting the queue's Raft server simulates a kill after which the node has no record of it."""
    node = new_node()
    suite = new_suite(node.vhost.uri).start(make_subscriber("hung", event="Hung", url=f"{endpoint.origin}/hung"),
                                            make_subscriber("other", event="Other", url=f"{endpoint.origin}/other"))
    suite.dispatch.stop()
    node.run_ctl("eval", f"ra:force_delete_server(quorum_queues, {format_server_id('webr.deliver.hung')}).")
    suite.dispatch.start()
    suite.publish_events("Hung", *range(300))
    suite.publish_events("Other", 1)
    assert endpoint.wait_for_requests(1)[0].path == "/other"
    wait_until(lambda: suite.get_metrics()["webr_dispatch_spooled_deliveries"] == 300, "the deliveries to be spooled")
    with node.vhost.connect() as connection:
        connection.channel().queue_delete("webr.deliver.hung")
    wait_until(lambda: len(endpoint.received) >= 301, "the spooled deliveries", 120)
    assert [request.json for request in endpoint.received[1:]] == list(range(300))


@pytest.mark.long
def test_gerouter_resends_in_order_after_a_confirm_timeout(new_node, new_suite, endpoint):
    node = new_node()
    suite = new_suite(node.vhost.uri).start(make_subscriber("ci", event="Hung", url=endpoint.url))
    suite.publish_events("Hung", 0)
    endpoint.wait_for_requests(1)
    control_queue_process(node, "webr.dispatch", "suspend")
    suite.publish_events("Hung", *range(1, 50))
    suite.gerouter.wait_for_log("does not confirm messages in time", timeout_s=45)
    control_queue_process(node, "webr.dispatch", "resume")
    suite.publish_events("Hung", 50)
    assert endpoint.wait_for_bodies(51) == list(range(51))
