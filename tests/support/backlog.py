"""Backlogs that are deeper than a worker's prefetch, or that wait for its reload."""

from .settings import EVENT, make_subscriber
from .waiting import wait_until

PREFETCH = 256


def publish_as_packs(suite, event, bodies):
    """Waits for each event to be routed, so that each is a separate pack. There must be one subscriber."""
    routed_count = suite.count_routed_events()
    for body in bodies:
        suite.publish_events(event, body)
        routed_count += 1
        wait_until(lambda: suite.count_routed_events() >= routed_count, "the event to be routed")


def publish_to_unknown_subscription(suite, endpoint):
    """Starts the suite, and leaves event 1 waiting for ci/new, which the dispatcher has and the worker lacks."""
    known_subscriber = make_subscriber("ci", event="Other", url=endpoint.url)
    suite.start(known_subscriber)
    added_subscription = {"name": "new", "event": EVENT, "url": endpoint.url}
    suite.configure({**known_subscriber, "subscriptions": [*known_subscriber["subscriptions"], added_subscription]})
    suite.dispatch.reload()
    suite.dispatch.wait_for_log("reloaded")
    suite.publish_events(EVENT, 1)
    suite.worker.wait_for_log("ci/new: this worker's file has no such subscription")
