"""Long outages of endpoints, disks and brokers, with restarts during them."""

import time

import pytest

from support import HANG, Reply, make_padding, make_subscriber, wait_until
from support.dead_letters import read_dead_letter_headers
from support.deliveries import wait_for_all_deliveries
from support.operations import wait_for_items
from support.process import run_command
from support.queue_creation import ORDERED_QUEUE_ARGUMENTS
from support.settings import EVENT

PREFETCH = 256


def publish_in_packs_of_one(suite, bodies):
    """Waits until each event is routed, so that no two share a pack."""
    for count, body in enumerate(bodies, int(suite.count_routed_events()) + 1):
        suite.publish_events(EVENT, body)
        wait_until(lambda: suite.count_routed_events() == count, "the event to be routed")


@pytest.mark.long
@pytest.mark.parametrize("own_limit, ending", [("3s", "requeuing its messages"), ("30m", "timed out")])
def test_an_endpoint_stays_down_past_the_consumer_timeout_and_30_restarts(new_node, new_suite, endpoint, own_limit,
                                                                          ending):
    node = new_node("consumer_timeout = 3000", env={"BROKER_ERLANG": "-rabbit channel_tick_interval 200"})
    suite = new_suite(node.vhost.uri)
    suite.worker.command.append("--debug")
    suite.start(make_subscriber("ci", url=endpoint.url), worker={"consumer_timeout": own_limit})
    endpoint.stop()
    publish_in_packs_of_one(suite, range(PREFETCH + 50))
    suite.worker.wait_for_log(ending, count=3)
    for restart in range(30):
        (suite.worker.kill if restart % 2 else suite.worker.stop)()
        attempts = suite.worker.log.count("failed")
        suite.worker.start()
        suite.worker.wait_for_log("failed", count=attempts + 1)
        suite.publish_events(EVENT, PREFETCH + 50 + restart)
    endpoint.start()
    assert [request.json for request in wait_for_all_deliveries(suite, endpoint)] == list(range(PREFETCH + 80))


def test_every_way_of_ending_is_acknowledged_so_the_prefetch_never_fills(suite, endpoint, broker):
    endpoint.set_default_response(lambda request: 400 if request.path == "/reject" else 200)
    suite.start(make_subscriber("delivered", url=endpoint.url),
                make_subscriber("rejected", url=f"{endpoint.origin}/reject"),
                make_subscriber("dropped", url=endpoint.url, script="$drop = $inmessage !== 'last';"),
                make_subscriber("broken", url=endpoint.url, script="if ($inmessage !== 'last') throw 1;"),
                events=[{"name": EVENT}, {"name": "Unwanted"}])
    for _ in range(2):
        suite.publish_events(EVENT, 1, headers={"Idempotency-Key": "twice"})
    suite.publish_events("Unwanted", 2)
    suite.publish_events(EVENT, '"last"')
    endpoint.wait_for_requests(6)
    wait_until(lambda: not any(count for name, count in suite.get_metrics("worker").items() if "held_packs" in name))
    suite.stop()
    queues = [name for name in broker.list_queues() if name.startswith(("webr.dispatch", "webr.deliver."))]
    assert {name: broker.get_depth(name) for name in queues} == dict.fromkeys(queues, 0)


def test_an_18_digit_id_passes_through_a_filter_and_a_script(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, filter="($$->'Body'->>'id')::numeric = 123456789012345677",
                                script="$outmessage = {order: $inmessage.id};"))
    suite.publish_events(EVENT, {"id": 123456789012345678}, {"id": 123456789012345677})
    assert endpoint.wait_for_bodies(1) == [{"order": 123456789012345677}]


def test_a_worker_that_cannot_start_on_a_full_disk_says_so(suite, endpoint, disk):
    suite.start(make_subscriber("ci", url=endpoint.url)).worker.stop()
    with disk.simulate_full():
        result = run_command(*suite.worker.command, check=False)
    assert result.returncode == 1 and "No space left on device" in result.stderr


def test_a_backlog_with_no_disk_to_spill_to_is_fetched_piece_by_piece(suite, endpoint, disk):
    endpoint.set_default_response(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["50ms"]}), worker={"memory": "64KiB"})
    suite.worker.freeze()
    publish_in_packs_of_one(suite, ({"n": number, "text": make_padding(200_000, number)} for number in range(10)))
    with disk.simulate_full():
        suite.worker.thaw()
        suite.worker.wait_for_log("cannot spill")
        endpoint.wait_for_requests(len(endpoint.received) + 3)
        assert suite.get_metrics("worker")['webr_worker_held_packs{subscriber="ci"}'] == 2
        endpoint.set_default_response(200)
        assert [request.json["n"] for request in endpoint.wait_for_accepted(10)] == list(range(10))


def test_a_rejected_request_is_not_repeated_while_its_dead_letter_waits(suite, endpoint, broker, relay):
    def reject_and_disconnect_broker(_):
        relay.refuse_connections()
        return Reply(400, "no such job")

    endpoint.set_responses(reject_and_disconnect_broker)
    suite.start(make_subscriber("ci", url=endpoint.url), broker_uri=relay.uri)
    suite.publish_events(EVENT, 1)
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_failed_attempts_total{subscriber="ci"}'],
               "the rejection")
    suite.worker.kill()
    relay.restore()
    suite.worker.start()
    assert [request.json for request in wait_for_all_deliveries(suite, endpoint)] == [1]
    [letter] = read_dead_letter_headers(broker, 1)
    assert (letter["reason"], letter["last-outcome"]) == ("HTTP 400: no such job", "HTTP 400")


@pytest.mark.parametrize("first", [[1], [1, 2, 3]])
def test_a_batch_is_repeated_as_it_was_though_more_has_come(suite, endpoint, first):
    endpoint.set_responses(HANG)
    suite.start(make_subscriber("ci", url=endpoint.url, batch=10), only=["gerouter", "webr-dispatch"])
    publish_in_packs_of_one(suite, first)
    suite.worker.start()
    endpoint.wait_for_requests(1)
    publish_in_packs_of_one(suite, [4, 5])
    suite.worker.kill()
    suite.worker.start()
    sent, repeat, rest = endpoint.wait_for_requests(3)
    assert (repeat.json, repeat.headers["webhook-id"]) == (sent.json, sent.headers["webhook-id"])
    assert sent.json + rest.json == [*first, 4, 5]


def test_the_time_for_which_a_worker_was_frozen_is_not_held_against_the_endpoint(suite, endpoint):
    endpoint.set_responses(HANG)
    suite.start(make_subscriber("ci", url=endpoint.url, timeout="4s", retry={"delays": ["20ms"]})).publish_events(
        EVENT, 1)
    endpoint.wait_for_requests(1)
    suite.worker.freeze()
    time.sleep(4.1)
    suite.worker.thaw()
    for _ in range(4):
        suite.get_metrics("worker")  # waits for one iteration of the worker's event loop
    endpoint.release_requests()
    assert [request.json for request in wait_for_all_deliveries(suite, endpoint)] == [1]


def test_a_worker_frozen_past_the_timeout_still_reads_the_answer(suite, endpoint):
    endpoint.set_responses(HANG)
    suite.start(make_subscriber("ci", url=endpoint.url, timeout="3s"))
    suite.publish_events(EVENT, 1)
    endpoint.wait_for_requests(1)
    suite.worker.freeze()
    endpoint.release_requests()
    time.sleep(3.1)
    suite.worker.thaw()
    assert [request.json for request in wait_for_all_deliveries(suite, endpoint)] == [1]


@pytest.mark.long
def test_events_outlast_a_queue_that_was_made_as_its_node_died(new_node, new_suite, endpoint, new_endpoint):
    node, other = new_node(), new_endpoint()
    suite = new_suite(node.vhost.uri).start(make_subscriber("old", url=other.url))
    suite.publish_events(EVENT, 0)
    other.wait_for_requests(1)
    time.sleep(2)  # the time that the broker needs to persist the existing queues
    node.vhost.connect().channel().queue_declare("webr.deliver.new", durable=True, arguments=ORDERED_QUEUE_ARGUMENTS)
    node.kill()
    node.start()
    suite.reload(make_subscriber("old", url=other.url), make_subscriber("new", url=endpoint.url))
    suite.publish_events(EVENT, 1, 2)
    wait_until(lambda: endpoint.received or "webr.deliver.new" in suite.dispatch.log, "a delivery or a warning")
    if not endpoint.received:
        node.run_ctl("delete_queue", "webr.deliver.new")
    assert endpoint.wait_for_bodies(2, 90) == [1, 2]
    assert other.wait_for_bodies(3) == [0, 1, 2]


@pytest.mark.long
def test_the_journal_gets_past_a_small_max_message_size(new_node, new_suite, endpoint):
    suite = new_suite(new_node("max_message_size = 5000").vhost.uri)
    suite.start(make_subscriber("ci", url=endpoint.url, batch=200), only=["gerouter", "webr-dispatch"])
    suite.publish_events(EVENT, *range(200))
    wait_for_items(suite, "history", 200)
    suite.start(make_subscriber("ci", url=endpoint.url, batch=200))
    wait_for_items(suite, "history", 200, state="delivered")
    assert "max size" in suite.worker.log
