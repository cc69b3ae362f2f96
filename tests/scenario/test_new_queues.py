"""RabbitMQ loses a queue or stream if it is killed just after creating it. The suite must prevent that loss."""

import random
import time

import pytest

from support import make_subscriber, wait_until
from support.cluster import Cluster, get_erlang_name
from support.deliveries import wait_for_all_deliveries
from support.queue_creation import ORDERED_QUEUE_ARGUMENTS, begin_queue_creation, get_marker_name
from support.settings import EVENT


def list_markers(vhost):
    return [name for name in [*vhost.list_queues(), *vhost.list_exchanges()] if name.startswith("webr.making.")]


def test_a_kill_just_after_the_first_start_loses_nothing(new_node, new_suite, endpoint):
    node = new_node()
    suite = new_suite(node.vhost.uri).start(make_subscriber("ci", url=endpoint.url), only=["gerouter", "webr-dispatch"])
    suite.publish_events(EVENT, 1)
    wait_until(lambda: suite.count_routed_events() == 1, "the event to be in its subscriber's queue")
    suite.dispatch.stop()  # which acknowledges its input, so the newest queue has the only copy
    node.kill()
    node.start()
    suite.start()
    assert [request.json for request in wait_for_all_deliveries(suite, endpoint)] == [1]


def test_a_queue_whose_creation_was_interrupted_is_created_again(new_node, new_suite, endpoint):
    node = new_node()
    with node.vhost.connect() as connection:
        begin_queue_creation(connection.channel(), "webr.deliver.ci", ORDERED_QUEUE_ARGUMENTS)
    node.kill()
    node.start()
    suite = new_suite(node.vhost.uri).start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, 1)
    assert [request.json for request in wait_for_all_deliveries(suite, endpoint)] == [1]
    wait_until(lambda: not list_markers(node.vhost), "the marker, lock and probe resources to be deleted")


@pytest.mark.parametrize("arguments", [{"x-queue-type": "quorum", "x-delivery-limit": 2**31 - 1}, {}])
def test_a_marked_queue_that_another_program_uses_is_kept(suite, broker, arguments):
    with broker.connect() as connection:
        begin_queue_creation(connection.channel(), "builds", arguments)
    broker.publish_messages("", "builds", "theirs")
    suite.start(make_subscriber("ci", url="queue://builds"))
    suite.publish_events(EVENT, 1)
    assert [message.body for message in broker.consume_messages("builds", 2)] == [b"theirs", b"1"]


def test_nobody_uses_a_queue_while_another_makes_it_and_nobody_else_waits(suite, broker, endpoint):
    queue = "webr.deliver.held"
    with broker.connect() as connection:
        channel = connection.channel()
        channel.queue_declare(get_marker_name(queue), exclusive=True)
        begin_queue_creation(channel, queue, ORDERED_QUEUE_ARGUMENTS)
        suite.start(*(make_subscriber(name, url=f"{endpoint.origin}/{name}") for name in ["held", "other"]), wait=False)
        suite.gerouter.wait_until_healthy()
        suite.publish_events(EVENT, 1, 2)
        assert [request.path for request in endpoint.wait_for_requests(2)] == ["/other"] * 2
        assert broker.get_depth(queue) == 0
        channel.exchange_delete(get_marker_name(queue))
    assert [(request.path, request.json) for request in endpoint.wait_for_requests(4)[2:]] == [
        ("/held", 1), ("/held", 2)]


def test_a_queue_is_created_when_the_queue_limit_prevents_its_probe(suite, broker, endpoint):
    suite.start(make_subscriber("a", url=endpoint.url))
    wait_until(lambda: "webr.dead" in broker.list_queues() and not list_markers(broker), "the first queues")
    broker.node.call_api("PUT", f"/vhost-limits/{broker.name}/max-queues", {"value": len(broker.list_queues()) + 2})
    suite.reload(make_subscriber("b", url=f"{endpoint.origin}/b"))
    suite.publish_events(EVENT, 1)
    assert endpoint.wait_for_requests(1)[0].path == "/b"
    assert not any("only partly created" in daemon.log for daemon in suite.daemons)


def test_queues_are_made_though_a_word_of_the_brokers_answer_is_a_secret(shared_node, new_suite, servers, endpoint):
    vhost = shared_node.create_vhost("queue")
    servers.callback(vhost.delete)
    suite = new_suite("${BROKER}")
    suite.env["BROKER"] = vhost.uri
    suite.start(make_subscriber("ci", url=endpoint.url)).publish_events(EVENT, 1)
    assert endpoint.wait_for_bodies(1) == [1]


@pytest.mark.long
def test_a_lock_that_stays_with_a_lost_node_is_passed_over(tmp_path, servers, new_suite, endpoint):
    first, second, _ = servers.enter_context(Cluster(tmp_path)).nodes
    first.vhost.connect().channel().queue_declare(get_marker_name("webr.deliver.ci"), exclusive=True)
    suite = new_suite(second.vhost.uri).start(events=[{"name": EVENT}])
    first.kill()
    suite.reload(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, 1)
    wait_until(lambda: endpoint.received, "the event", 120)


def kill_between_requests(node, suite):
    """A kill during the broker's own metadata write can lose any queue, which no client can prevent."""
    for daemon in suite.daemons:
        daemon.freeze()
    time.sleep(0.3)  # enough for pending requests, and shorter than the broker's periodic flush
    node.kill()
    for daemon in suite.daemons:
        daemon.thaw()
    node.start()


def assert_new_subscribers_lose_nothing(suite, endpoint, rng, kill):
    """Repeats eight times: adds twenty subscribers, publishes an event, and calls `kill`."""
    first_events, subscribers = {}, []
    for number in range(8):
        for daemon in suite.daemons:
            daemon.wait_until_healthy()
        for name in (f"s{number}-{index}" for index in range(20)):
            subscribers.append(make_subscriber(name, url=f"{endpoint.origin}/{name}"))
            first_events[f"/{name}"] = number
        suite.reload(*subscribers)
        suite.publish_events(EVENT, number)
        time.sleep(rng.uniform(0, 0.4))
        kill()
    suite.worker.wait_until_healthy()
    wait_until(lambda: {request.path for request in endpoint.received if request.json == 7} == set(first_events),
               "the last event")
    for path, first in first_events.items():
        received = [request.json for request in endpoint.received if request.path == path]
        # An earlier event may have been routed again since the subscriber was added.
        assert received == list(range(min(first, received[0]), 8)), path


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_the_broker_is_killed_again_and_again_while_queues_are_made(new_node, new_suite, endpoint, seed):
    node = new_node()
    suite = new_suite(node.vhost.uri).start(events=[{"name": EVENT}], wait=False)
    node.wait_for_log("started writer")  # of its first stream
    node.kill()
    node.start()
    assert_new_subscribers_lose_nothing(suite, endpoint, random.Random(seed),
                                        lambda: kill_between_requests(node, suite))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3))
def test_a_clusters_nodes_are_killed_at_any_instant_while_queues_are_made(tmp_path, servers, new_suite, endpoint, seed):
    cluster, rng = servers.enter_context(Cluster(tmp_path)), random.Random(seed)
    suite = new_suite(cluster.get_uris()).start(events=[{"name": EVENT}])

    def kill_node():
        node = rng.choice(cluster.nodes)
        node.kill()
        node.start()
    assert_new_subscribers_lose_nothing(suite, endpoint, rng, kill_node)


@pytest.mark.long
def test_a_cluster_keeps_a_backlog_though_its_leader_forgets_every_queue(tmp_path, servers, new_suite, endpoint):
    """Deleting a node's list of queues simulates a kill during the write of that list."""
    cluster = servers.enter_context(Cluster(tmp_path, "queue_leader_locator = client-local"))
    first, second, _ = cluster.nodes
    suite = new_suite(cluster.get_uris()).start(make_subscriber("ci", url=endpoint.url))
    suite.worker.stop()
    suite.publish_events(EVENT, *range(100))
    wait_until(lambda: suite.count_routed_events() == 100, "the events to be in their subscriber's queue")
    suite.dispatch.stop()
    wait_until(lambda: first.vhost.list_queues()["webr.deliver.ci"].get("leader") == get_erlang_name(first),
               "the node to become the leader")
    first.kill()
    lists = list(first.directory.rglob("quorum/*/names.dets"))
    assert len(lists) == 1
    lists[0].unlink()
    first.start()
    suite.start()
    assert [request.json for request in wait_for_all_deliveries(suite, endpoint)] == list(range(100))
    second.kill()
    endpoint.received.clear()
    suite.publish_events(EVENT, 100)
    assert endpoint.wait_for_bodies(1) == [100]
