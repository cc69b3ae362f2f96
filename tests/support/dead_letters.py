"""Reads dead letters from webr.dead as a plain AMQP client."""

from .queue_creation import wait_until_created


def read_dead_letter_headers(broker, count):
    """Waits for `count` dead letters, and returns their headers without acknowledging them.
    They are sorted by reason, because the order varies while the dispatcher holds some unacknowledged."""
    wait_until_created(broker, "webr.dead")
    letters = {}
    with broker.connect() as connection:
        channel = connection.channel()
        for method, properties, _ in channel.consume("webr.dead", inactivity_timeout=30):
            assert method, f"received {len(letters)} of {count} dead letters"
            letters[properties.message_id] = properties.headers
            if len(letters) == count:
                return sorted(letters.values(), key=lambda letter: letter["reason"])


def read_dead_letter_ids(broker):
    """Returns the webhook-ids of all dead letters. Stop the dispatcher first, because it also consumes them."""
    ids = set()
    with broker.connect() as connection:
        channel = connection.channel()
        while properties := channel.basic_get("webr.dead")[1]:
            ids.add(properties.message_id)
    return ids
