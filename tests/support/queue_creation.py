"""Simulates, or waits for, a daemon's creation of a queue."""

import hashlib

from .waiting import wait_until

ORDERED_QUEUE_ARGUMENTS = {"x-queue-type": "quorum", "x-delivery-limit": 2**31 - 1, "x-single-active-consumer": True}


def get_marker_name(queue):
    return "webr.making." + hashlib.sha256(queue.encode()).hexdigest()[:16]


def wait_until_created(vhost, queue):
    """For a queue that /healthz does not wait for. Messages published to it earlier are dropped."""
    wait_until(lambda: queue in vhost.list_queues() and get_marker_name(queue) not in vhost.list_exchanges(),
               f"{queue} to be created")


def begin_queue_creation(channel, queue, arguments):
    """Declares the marker and the queue, as a daemon does before the queue is known to be durable."""
    channel.exchange_declare(get_marker_name(queue), durable=True)
    channel.exchange_bind(get_marker_name(queue), get_marker_name(queue), queue)
    channel.queue_declare(queue, durable=True, arguments=arguments)
