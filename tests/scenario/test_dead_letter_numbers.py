"""Dead letters sort by delivery number, and the letter of a lost delivery is removed if it is delivered late."""

from support import make_subscriber
from support.operations import wait_for_items
from support.queue_creation import wait_until_created

ACCEPTED_MS = 1_700_000_000_000
RECORD_DELIVERED = 1
LOST_REASON = "lost by the broker"


def encode_field(value):
    if isinstance(value, str):
        return encode_field(len(value)) + value.encode()
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + encode_field(value >> 7)


def encode_fields(*values):
    return b"".join(map(encode_field, values))


def format_event_id(sequence):
    return f"{sequence:032x}"


def publish_letter(broker, sequence, number=None, reason="HTTP 400"):
    """A higher `sequence` is accepted later. `number` is an epoch and a value."""
    header = encode_fields(2, 0, *number) if number else encode_fields(1, 0)
    delivery = encode_fields("ci/ci", 0, 0, "", "", format_event_id(sequence), "", 1, sequence, False,
                             ACCEPTED_MS + sequence, "Build.Finished", "tester", "application/json", "", "{}", "")
    wait_until_created(broker, "webr.dead")
    broker.publish_messages("", "webr.dead", b"WEBRPACK" + header + delivery,
                            headers={"destination": "ci", "reason": reason})


def encode_delivered_record(sequence, accepted_ms):
    return encode_fields(RECORD_DELIVERED, accepted_ms, 0, "ci", "ci/ci", format_event_id(sequence), 1, sequence, 0, 0,
                         False, accepted_ms, 1, 200, 1, "", "")


def list_sequences(suite, count):
    return [int(letter["event_id"], 16) for letter in wait_for_items(suite, "dead", count)]


def test_letters_sort_by_number_after_those_without_one(suite, endpoint, broker):
    suite.start(make_subscriber("ci", url=endpoint.url), only=["webr-dispatch"])
    for sequence, number in [(1, (8, 1)), (2, (7, 300)), (5, None), (3, (7, 2)), (4, None)]:
        publish_letter(broker, sequence, number)
    assert list_sequences(suite, 5) == [4, 5, 3, 2, 1]


def test_a_late_delivery_ends_only_its_own_lost_letter(suite, endpoint, broker):
    suite.start(make_subscriber("ci", url=endpoint.url), only=["webr-dispatch"])
    for sequence, reason in enumerate([LOST_REASON, "HTTP 400", LOST_REASON, LOST_REASON], 1):
        publish_letter(broker, sequence, (7, sequence), reason)
    assert list_sequences(suite, 4) == [1, 2, 3, 4]
    suite.dispatch.restart()
    suite.start(only=["webr-dispatch"])
    records = [encode_delivered_record(sequence, ACCEPTED_MS + offset) for sequence, offset in [(2, 2), (3, 1), (4, 4)]]
    wait_until_created(broker, "webr.journal")
    broker.publish_messages("", "webr.journal", b"WEBRJRNL\1\1" + b"".join(records))
    assert list_sequences(suite, 3) == [1, 2, 3]
