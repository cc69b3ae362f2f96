"""Reads webr.journal, and builds batches for it as another worker would have written them."""

import io
import time

from .queue_creation import wait_until_created

DELIVERED = 1
RECORD_QUEUED = 50
RECORD_AUDIT = 52
# The fields of a journal record, in order; those in BYTE_FIELDS have a size and bytes, the others are numbers.
FIELDS = ("kind at_ms until_ms destination route event_id source sequence previous_sequence count is_keyed accepted_ms "
          "attempt status duration_ms member detail epoch first").split()
BYTE_FIELDS = {"destination", "route", "event_id", "member", "detail"}


def read_number(stream):
    [byte] = stream.read(1)
    return byte if byte < 0x80 else byte & 0x7f | read_number(stream) << 7


def read_records(broker, timeout):
    """Yields the journal's records from its start, until no batch arrives for `timeout` seconds."""
    # The broker can close the connection with error 541 if a stream is consumed during its creation.
    wait_until_created(broker, "webr.journal")
    with broker.connect() as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1000)
        for method, _, body in channel.consume("webr.journal", arguments={"x-stream-offset": "first"},
                                               inactivity_timeout=timeout):
            if not method:
                return
            stream = io.BytesIO(body.removeprefix(b"WEBRJRNL"))
            read_number(stream), read_number(stream)
            while stream.tell() < len(stream.getvalue()):
                yield {name: stream.read(read_number(stream)) if name in BYTE_FIELDS else read_number(stream)
                       for name in FIELDS}


def _encode_field(value):
    if isinstance(value, str):
        return _encode_field(len(value)) + value.encode()
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + _encode_field(value >> 7)


def encode_delivery_batch(destination, numbers):
    """Returns a journal batch with a DELIVERED record of a keyed event for each of `numbers`."""
    now_ms = int(time.time() * 1000)
    prefix = b"".join(map(_encode_field, [DELIVERED, now_ms, 0, destination, f"{destination}/1"]))
    suffix = b"".join(map(_encode_field, [1, 1, 0, 0, True, now_ms, 1, 200, 1, "", ""]))
    return b"WEBRJRNL\1\1" + b"".join(prefix + _encode_field(f"{number:032x}") + suffix for number in numbers)
