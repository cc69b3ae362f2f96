"""From Gerrit's stream to the exchange and to webhooks."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

import hashlib
import json
import re
import time
from datetime import datetime

import pytest

from support import make_subscriber, settings, wait_until
from support.gerrit import (LIBSSH2_LEAK_SUPPRESSIONS, STREAMING_MESSAGE, VERSION, encode_event, gerrit,
                            get_change_numbers, make_event, new_gerrit)

TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z"
ORIGINAL_FILE = """--- !ruby/object:GER::Gerrit::Config
name: review
uri: ssh://bot@127.0.0.1:{gerrit.port}
weburl: http://localhost/
ssh_keys:
  - /nowhere/id_dsa
  - {gerrit.key_file}
broker: main
routing_key: gerrit.event.localhost

--- !ruby/object:GER::Broker::AMQP::Config
name: main
uri: {broker.uri}
mode:
exchange:
  type: {kind}
  name: gerrit.event
"""


@pytest.fixture
def bridge(suite, broker, gerrit):
    """Starts gerouter alone, and returns a function that consumes messages from the exchange."""
    def start_bridge(**keys):
        queue = broker.bind_queue("gerrit.event")
        suite.start(only=["gerouter"], gerrits=[gerrit.make_settings(**keys)])
        suite.gerouter.wait_for_log(STREAMING_MESSAGE)
        return lambda count: broker.consume_messages(queue, count)
    return start_bridge


def get_message_numbers(messages):
    return get_change_numbers(message.json for message in messages)


def make_stamp(gerrit, text):
    return {"name": "review", "host": "127.0.0.1", "port": str(gerrit.port), "scheme": "ssh",
            "url": "https://review.test/", "version": VERSION, "event_id": hashlib.sha256(text).hexdigest()}


def add_stamp(gerrit, text):
    return text[:-1] + b',"provider":' + encode_event(make_stamp(gerrit, text)) + b"}"


def test_sample_events_reach_the_exchange_and_a_webhook_in_order(suite, broker, gerrit, endpoint, samples):
    lines = (samples / "gerrit-events.jsonl").read_bytes().splitlines()
    queue = broker.bind_queue("gerrit.event", "gerrit.event.review")
    suite.start(make_subscriber("ci", event="Gerrit.*", url=endpoint.url), gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    gerrit.emit_events(*lines, *lines)
    expected = [add_stamp(gerrit, text) for text in lines * 2]
    assert [message.body for message in broker.consume_messages(queue, len(expected))] == expected
    requests = endpoint.wait_for_requests(len(expected))
    assert [request.body for request in requests] == expected
    assert [request.headers["X-Webr-Event"] for request in requests] == [
        "Gerrit." + json.loads(text)["type"] for text in lines * 2]


@pytest.mark.parametrize("kind", ["topic", "direct", "fanout"])
def test_the_original_gerouters_file_gives_its_messages_and_declares_no_queue(suite, broker, gerrit, kind):
    queue = broker.bind_queue("gerrit.event", "gerrit.event.localhost", exchange_type=kind)
    suite.config.write_text(ORIGINAL_FILE.format(gerrit=gerrit, broker=broker, kind=kind))
    suite.add_daemon("gerouter", "-n", "review", "-i", "gerrit", has_listener=False).start()
    gerrit.wait_for_stream()
    text = encode_event(make_event(1))
    gerrit.send_chunks(b"  " + text + b" \r\n")
    [message] = broker.consume_messages(queue, 1)
    stamp = {**make_stamp(gerrit, text), "url": "http://localhost/"}
    assert message.json["provider"] == stamp
    assert message.headers == {
        "gerrit-name": "review", "gerrit-host": "127.0.0.1", "gerrit-port": str(gerrit.port), "gerrit-scheme": "ssh",
        "gerrit-front-url": "http://localhost/", "gerrit-version": VERSION, "event_id": stamp["event_id"]}
    properties = message.properties
    assert (properties.content_type, properties.app_id, properties.delivery_mode, properties.user_id) == (
        "application/json", "gerrit", 2, "guest")
    assert abs(properties.timestamp - time.time()) < 60
    assert (list(broker.list_queues()), list(broker.list_exchanges())) == ([queue], ["gerrit.event"])


def test_two_gerrits_share_a_state_directory_and_use_two_brokers_one_of_them_raw(suite, new_broker, new_gerrit):
    gerrits, brokers = [new_gerrit("one"), new_gerrit("two")], [new_broker(), new_broker()]
    gerrits[0].version = None
    queues = [broker.bind_queue("gerrit.event") for broker in brokers]
    suite.configure(ingest=None, admin=None, worker=None, publishers=None, events=None, brokers=[
        settings.make_broker(brokers[0].uri, "a"), settings.make_broker(brokers[1].uri, "b", mode="raw")],
                    gerrits=[gerrits[0].make_settings(broker="a", weburl=None), gerrits[1].make_settings(broker="b")])
    text = encode_event(make_event(1))
    for gerrit in gerrits:
        suite.add_daemon("gerouter", "-n", gerrit.name, has_listener=False).start()
        gerrit.wait_for_stream()
        gerrit.emit_events(text)
    [first], [second] = (broker.consume_messages(queue, 1) for broker, queue in zip(brokers, queues))
    assert list(first.json["provider"]) == ["name", "host", "port", "scheme", "event_id"]
    assert not {"gerrit-version", "gerrit-front-url"} & set(first.headers)
    assert (second.body, second.headers["gerrit-name"]) == (text, "two")


def test_lines_may_be_cut_anywhere_come_in_one_read_or_be_huge(bridge, gerrit):
    consume_messages = bridge()
    text = encode_event(make_event(0, comment="snow \u2603 and \U0001f600")) + b"\n"
    gerrit.send_chunks(
        *(chunk for split_index in range(1, len(text)) for chunk in (text[:split_index], text[split_index:])))
    gerrit.send_chunks(*(bytes([byte]) for byte in text))
    assert {message.body for message in consume_messages(len(text))} == {add_stamp(gerrit, text[:-1])}
    lines = [encode_event(make_event(n)) for n in range(200)] + [
        encode_event(make_event(200, comment="x" * 5_000_000)), encode_event(make_event(201))]
    gerrit.emit_events(*lines)
    assert [message.body for message in consume_messages(len(lines))] == [add_stamp(gerrit, text) for text in lines]


def test_equal_lines_are_distinct_events_also_across_a_restart(suite, gerrit, endpoint):
    suite.start(make_subscriber("ci", event="Gerrit.*", url=endpoint.url), gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    with_time, without_time = make_event(1), {"type": "ref-updated", "change": {"number": 2}}
    gerrit.emit_events(with_time, with_time, without_time, without_time)
    assert get_change_numbers(endpoint.wait_for_bodies(4)) == [1, 1, 2, 2]
    suite.gerouter.kill()
    suite.gerouter.start()
    gerrit.wait_for_stream(2)
    gerrit.emit_events(with_time, without_time, make_event(3))
    assert get_change_numbers(endpoint.wait_for_bodies(7)) == [1, 1, 2, 2, 1, 2, 3]


def test_bad_lines_are_logged_and_counted_and_the_stream_flows_on(suite, bridge, gerrit):
    consume_messages = bridge()
    gerrit.emit_events(b"{'a': 1}", b"[1]", b"", b'{"type":"\xff"}', b"x" * (16 << 20), make_event(1))
    assert get_message_numbers(consume_messages(1)) == [1]
    causes = re.findall(r"skipped a bad line of (\d+) bytes, since (.*?)[:;]", suite.gerouter.log)
    assert causes == [("8", "it is not valid JSON"), ("3", "it is JSON, but not an object"),
                      ("12", "it is not valid JSON"), (str(16 << 20), "it is longer than the limit of 15 MiB")]
    assert suite.get_metrics("ingest")['webr_gerrit_bad_lines_total{gerrit="review"}'] == 4


def test_routing_keys_and_event_types_change_on_a_reload_without_a_new_connection(suite, bridge, gerrit):
    consume_messages = bridge()
    suite.reload(gerrits=[gerrit.make_settings(routing_key="g.{type}.{project}.{branch}", events=["comment-added"])])
    gerrit.emit_events(make_event(1, type="reviewer-added"), make_event(2))
    assert [message.routing_key for message in consume_messages(1)] == ["g.comment-added.tools.main"]
    assert gerrit.stream_count == 1


def test_rekeying_and_keepalives_do_not_disturb_the_stream(suite, bridge, gerrit):
    suite.env.update(LIBSSH2_LEAK_SUPPRESSIONS)
    gerrit.stop()
    gerrit.options["rekey_bytes"] = 1 << 15
    gerrit.start()
    consume_messages = bridge(receive_timeout="100ms")
    for start in range(0, 1000, 100):
        gerrit.emit_events(*(make_event(n, comment="x" * 1000) for n in range(start, start + 100)))
        assert get_message_numbers(consume_messages(100)) == list(range(start, start + 100))
    assert gerrit.stream_count == 1


def test_a_silent_link_is_given_up_and_the_gap_reported(suite, bridge, gerrit, new_relay):
    relay = new_relay(gerrit.port)
    consume_messages = bridge(uri=f"ssh://bot@127.0.0.1:{relay.port}", receive_timeout="1s")
    relay.drop_traffic()
    suite.gerouter.wait_for_log("timed out: no answer for 1 s.*check the network")
    relay.restore()
    suite.gerouter.wait_for_log(f"gap from {TIME} to {TIME}: the stream was down.*install the events-log plugin")
    gerrit.emit_events(make_event(1))
    assert get_message_numbers(consume_messages(1)) == [1]
    assert suite.get_metrics("ingest")['webr_gerrit_gaps_total{gerrit="review"}'] == 1
    wait_until(lambda: len(gerrit.connections) == 1, "the first connection to be closed")


def test_what_was_sent_before_an_exit_or_a_close_is_kept_and_no_connection_leaks(suite, bridge, gerrit):
    consume_messages = bridge()
    for round_index, end in enumerate([gerrit.end_streams, lambda: (gerrit.stop(), gerrit.start())]):
        suite.gerouter.freeze()
        gerrit.emit_events(*(make_event(n) for n in range(100)))
        end()
        suite.gerouter.thaw()
        assert get_message_numbers(consume_messages(100)) == list(range(100))
        suite.gerouter.wait_for_log(STREAMING_MESSAGE, round_index + 2)
    assert "the server ended the stream" in suite.gerouter.log
    wait_until(lambda: len(gerrit.connections) == 1, "the earlier connections to be closed")


def test_a_missing_capability_is_explained_and_fixed_without_a_restart(suite, gerrit):
    gerrit.may_stream = False
    suite.start(only=["gerouter"], gerrits=[gerrit.make_settings()], wait=False)
    suite.gerouter.wait_for_log("stream events not permitted: .*grant the global capability Stream Events", 2)
    gerrit.may_stream = True
    gerrit.wait_for_stream()


def test_dropped_output_is_a_gap_and_no_event(suite, bridge, gerrit):
    consume_messages = bridge()
    gerrit.emit_events({"type": "dropped-output"}, make_event(1))
    assert get_message_numbers(consume_messages(1)) == [1]
    suite.gerouter.wait_for_log(f"gap from {TIME} to {TIME}: .*dropped-output")


def test_what_gerrit_dropped_for_a_full_outbox_is_a_gap_from_the_last_event_read(suite, broker, relay, gerrit):
    queue = broker.bind_queue("gerrit.event")
    relay.refuse_connections()
    suite.start(only=["gerouter"], broker_uri=relay.uri, gerrits=[gerrit.make_settings()], outbox={"max_size": "1KiB"})
    suite.gerouter.wait_for_log(STREAMING_MESSAGE)
    gerrit.emit_events(*(make_event(n) for n in range(5)))
    suite.gerouter.wait_for_log("outbox review is full")
    last_s = int(time.time()) + 1
    gerrit.emit_events(*(make_event(n, last_s) for n in range(5, 1000)), {"type": "dropped-output"})
    wait_until(lambda: time.time() > last_s + 0.1, "a time in which Gerrit would have dropped events")
    relay.restore()
    assert get_message_numbers(broker.consume_messages(queue, 1000)) == list(range(1000))
    start, end = map(datetime.fromisoformat, re.findall(TIME, suite.gerouter.wait_for_log("gap from"))[-2:])
    assert start.timestamp() <= last_s < end.timestamp()


def emit_into_outbox(suite, gerrit, numbers):
    gerrit.emit_events(*map(make_event, numbers))
    wait_until(lambda: suite.get_metrics("ingest")['webr_outbox_events{outbox="review"}'] == len(numbers), "the outbox",
               300)


@pytest.mark.parametrize("count", [3000, pytest.param(100_000, marks=pytest.mark.long)])
def test_events_outlast_a_stopped_broker_a_kill_and_an_alarm_over_amqps(new_suite, new_node, certificates, gerrit,
                                                                        count):
    """One test for all three faults, because a dedicated node takes seconds to start."""
    node, suite = new_node(certificates=certificates), new_suite()
    queue = node.vhost.bind_queue("gerrit.event")
    node.stop()
    secure = settings.make_broker(node.vhost.get_uri_for_port(node.tls_port, "amqps", "localhost"),
                                  tls={"ca": certificates.ca})
    suite.start(only=["gerouter"], brokers=[secure], gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    emit_into_outbox(suite, gerrit, range(count))
    suite.gerouter.kill()
    suite.gerouter.start()
    node.start()
    assert get_message_numbers(node.vhost.consume_messages(queue, count)) == list(range(count))

    gerrit.wait_for_stream(2)
    node.raise_alarm()
    emit_into_outbox(suite, gerrit, range(count, count + 1000))
    node.clear_alarm()
    assert get_message_numbers(node.vhost.consume_messages(queue, 1000)) == list(range(count, count + 1000))
