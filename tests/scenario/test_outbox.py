"""gerouter keeps accepting events, in order, through broker outages, a full disk and its own restarts."""

import contextlib
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

from support import PUBLISHER, make_subscriber, send_request, wait_until
from support.settings import EVENT, make_broker

INBOX = f"/inbox/v4/{EVENT}/{PUBLISHER}"


def get_outbox_metric(suite, name):
    return suite.get_metrics("ingest")[f'webr_outbox_{name}{{outbox="@http"}}']


def start_gerouter(suite, **settings):
    suite.start(only=["gerouter"], **settings)
    wait_until(lambda: get_outbox_metric(suite, "flowing"), "the connection to the broker")


def make_bodies(numbers, padding=0):
    return [[n, "x" * padding] for n in numbers]


def consume_numbers(broker, queue, last):
    """Returns the event numbers up to `last`, deduplicated by message_id."""
    numbers = {}
    while last not in numbers.values():
        for message in broker.consume_messages(queue, max(broker.get_depth(queue), 1)):
            numbers.setdefault(message.properties.message_id, message.json[0])
    return list(numbers.values())


def test_events_outlive_an_absent_broker_and_a_kill(suite, relay, endpoint):
    relay.refuse_connections()
    suite.start(make_subscriber("ci", url=endpoint.url), broker_uri=relay.uri, only=["gerouter"])
    suite.publish_events(EVENT, *make_bodies(range(50), 20_000))
    suite.gerouter.kill()
    suite.gerouter.start()
    suite.publish_events(EVENT, *make_bodies(range(50, 100), 20_000))
    assert get_outbox_metric(suite, "events") == 100

    relay.restore()
    suite.start()
    assert [body[0] for body in endpoint.wait_for_bodies(100)] == list(range(100))
    directory = suite.state_dir / "outbox/@http"
    wait_until(lambda: sum(path.stat().st_size for path in directory.iterdir()) < 500_000,
               "the disk space to be released")


def test_a_steady_stream_passes_through_a_silence_and_a_cut(suite, broker, relay):
    queue = broker.bind_queue("webr.event")
    start_gerouter(suite, broker_uri=relay.uri)
    accepted, is_finished = [], threading.Event()

    def publish_events():
        while not is_finished.is_set():
            suite.publish_events(EVENT, [len(accepted)])
            accepted.append(len(accepted))

    publisher = threading.Thread(target=publish_events)
    publisher.start()
    try:
        wait_until(lambda: len(accepted) > 20, "the first accepted events")
        relay.drop_traffic()
        wait_until(lambda: get_outbox_metric(suite, "events") > 50, "events to go to the outbox")
        relay.close_connections()
        relay.restore()
        wait_until(lambda: get_outbox_metric(suite, "events") == 0, "the direct path, with the stream still running")
    finally:
        is_finished.set()
        publisher.join()
    assert consume_numbers(broker, queue, accepted[-1]) == accepted


def test_kills_under_load_lose_repeat_and_reorder_nothing(suite, relay, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url), broker_uri=relay.uri)
    faults = [suite.gerouter.kill, relay.refuse_connections, suite.gerouter.kill, relay.restore,
              relay.close_connections, suite.gerouter.kill]
    accepted = []

    def is_accepted(number):
        with contextlib.suppress(OSError, HTTPException):
            return suite.post_ingest(INBOX, [number], {"Idempotency-Key": str(number)}).status == 200

    def publish_events():
        for number in range(600):
            wait_until(lambda: is_accepted(number), "gerouter to restart")
            accepted.append(number)

    with ThreadPoolExecutor() as pool:
        publishing = pool.submit(publish_events)
        for fault_number, fault in enumerate(faults, 1):
            wait_until(lambda: len(accepted) >= fault_number * 80 or publishing.done() and publishing.result(),
                       "more events")
            fault()
            suite.start(only=["gerouter"])
        publishing.result()
    assert endpoint.wait_for_bodies(600) == [[number] for number in range(600)]


def test_a_full_outbox_is_reported_and_recovers(suite, broker, relay):
    queue = broker.bind_queue("webr.event")
    relay.refuse_connections()
    suite.start(only=["gerouter"], broker_uri=relay.uri, outbox={"max_size": "20KiB"})
    suite.publish_events(EVENT, *make_bodies(range(3), 8000))
    rejection = suite.post_ingest(INBOX, [-1])
    assert (rejection.status, "Retry-After" in rejection.headers) == (503, True)
    assert "outbox is full" in rejection.json["ErrorText"]
    assert send_request("GET", suite.get_url("ingest", "/healthz")).status == 503
    assert get_outbox_metric(suite, "full") == 1
    suite.gerouter.wait_for_log("outbox @http is full")

    relay.restore()
    suite.gerouter.wait_until_healthy()
    suite.publish_events(EVENT, [3])
    assert consume_numbers(broker, queue, 3) == [0, 1, 2, 3]


def test_a_full_disk_refuses_only_what_the_broker_cannot_take(suite, broker, relay):
    queue = broker.bind_queue("webr.event")
    relay.refuse_connections()
    suite.start(only=["gerouter"], broker_uri=relay.uri)
    suite.publish_events(EVENT, [0])
    resource.prlimit(suite.gerouter.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    rejection = suite.post_ingest(INBOX, [-1, "x" * 200_000])
    assert rejection.status == 503 and "cannot be written" in rejection.json["ErrorText"]

    relay.restore()
    wait_until(lambda: get_outbox_metric(suite, "sent_total") == 1, "the stored event to leave")
    suite.publish_events(EVENT, [1, "x" * 200_000])
    assert consume_numbers(broker, queue, 1) == [0, 1]


def test_a_deleted_queue_is_declared_again_with_no_repeat_on_the_exchange(suite, broker):
    queue = broker.bind_queue("webr.event")
    start_gerouter(suite)
    with broker.connect() as connection:
        connection.channel().queue_delete("webr.dispatch")
    suite.publish_events(EVENT, [0])
    wait_until(lambda: get_outbox_metric(suite, "sent_total") == 1, "the event to be confirmed")
    assert (broker.get_depth("webr.dispatch"), broker.get_depth(queue)) == (1, 1)


def test_events_that_a_full_queue_refuses_are_sent_again_in_order(suite, broker):
    with broker.connect() as connection:
        channel = connection.channel()
        channel.exchange_declare("webr.event", "topic", durable=True)
        channel.queue_declare("short", durable=True, arguments={"x-max-length": 3, "x-overflow": "reject-publish"})
        channel.queue_bind("short", "webr.event", "#")
    start_gerouter(suite)
    suite.publish_events(EVENT, *make_bodies(range(6)))
    suite.gerouter.wait_for_log("refused a message")
    assert consume_numbers(broker, "short", 5) == list(range(6))


def test_drain_empties_the_outbox_and_exits(suite, broker, relay):
    queue = broker.bind_queue("webr.event")
    relay.refuse_connections()
    suite.start(only=["gerouter"], broker_uri=relay.uri)
    suite.publish_events(EVENT, *make_bodies(range(5)))
    drain = suite.add_daemon("gerouter", "--drain", has_listener=False)
    assert drain.start().wait() == 1 and "another process holds" in drain.log

    suite.stop()
    relay.restore()
    assert drain.start().wait() == 0
    assert drain.start().wait() == 0
    assert broker.get_depth(queue) == 5 and consume_numbers(broker, queue, 4) == list(range(5))


def test_a_strict_broker_over_tls(suite, new_node, certificates):
    """One test, because a dedicated node takes seconds to start: amqps, an oversized event, then an alarm."""
    node = new_node("max_message_size = 50000", certificates=certificates)
    queue = node.vhost.bind_queue("webr.event")
    uri = node.vhost.get_uri_for_port(node.tls_port, "amqps", "localhost")

    suite.start(only=["gerouter"], brokers=[make_broker(uri)])
    suite.gerouter.wait_for_log("certificate")
    suite.publish_events(EVENT, *make_bodies([0], 30_000), *make_bodies([-1], 60_000), *make_bodies([1], 30_000))
    suite.stop()

    start_gerouter(suite, brokers=[make_broker(uri, tls={"ca": str(certificates.ca)})])
    assert consume_numbers(node.vhost, queue, 1) == [0, 1]
    [set_aside_path] = (suite.state_dir / "outbox/@http/set-aside").glob("*.body")
    assert set_aside_path.read_text().startswith("[-1,") and get_outbox_metric(suite, "set_aside_events") == 1

    node.raise_alarm()
    suite.publish_events(EVENT, *make_bodies(range(2, 20)))
    assert get_outbox_metric(suite, "events") > 0
    node.clear_alarm()
    assert consume_numbers(node.vhost, queue, 19) == list(range(2, 20))
