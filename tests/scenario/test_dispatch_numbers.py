"""gerouter numbers the events in webr.dispatch densely, and journals the numbers that the broker has confirmed."""

import io

from support import wait_until
from support.journal import RECORD_QUEUED, read_number, read_records
from support.settings import EVENT


def read_pack_number(pack):
    stream = io.BytesIO(pack.removeprefix(b"WEBRPACK"))
    version, _, epoch, first = (read_number(stream) for _ in range(4))
    assert version == 2
    return epoch, first


def read_queued_ranges(broker):
    """Returns (epoch, first, count) of each RECORD_QUEUED in the journal."""
    return [(record["epoch"], record["first"], record["count"]) for record in read_records(broker, timeout=0.3)
            if record["kind"] == RECORD_QUEUED and record["destination"] == b"webr.dispatch"]


def test_numbers_are_dense_and_journalled_across_a_reconnection(suite, broker, relay):
    def wait_for_sent_count(count):
        wait_until(lambda: suite.get_metrics("ingest")['webr_outbox_sent_total{outbox="@http"}'] == count, "a confirm")

    suite.start(only=["gerouter"], broker_uri=relay.uri)
    for count in 1, 2:
        suite.publish_events(EVENT, [count])
        wait_for_sent_count(count)
    [(epoch, first), second] = [
        read_pack_number(message.body) for message in broker.consume_messages("webr.dispatch", 2)]
    assert epoch != 0 and first == 1 and second == (epoch, 2)
    wait_until(lambda: sum(count for _, _, count in read_queued_ranges(broker)) == 2, "both numbers in the journal")

    record_count = len(read_queued_ranges(broker))
    relay.close_connections()
    wait_until(lambda: (epoch, 1, 2) in read_queued_ranges(broker)[record_count:], "the whole epoch in the journal")
    suite.publish_events(EVENT, [3])
    wait_for_sent_count(3)
    suite.gerouter.stop()
    assert read_pack_number(broker.consume_messages("webr.dispatch", 1)[0].body) == (epoch, 3)
    wait_until(lambda: (epoch, 3, 1) in read_queued_ranges(broker), "the last number in the journal")
