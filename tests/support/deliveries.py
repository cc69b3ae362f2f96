"""Collects an endpoint's requests once no delivery is outstanding."""

from .settings import EVENT
from .waiting import wait_until


def wait_for_all_deliveries(suite, endpoint):
    """Publishes a marker event, and returns the requests that were received before it."""
    suite.publish_events(EVENT, "\"last\"")
    wait_until(lambda: endpoint.received and endpoint.received[-1].body == b'"last"', "the last event", 120)
    return endpoint.received[:-1]


def deduplicate_requests(requests):
    first_requests = {}
    for request in requests:
        first_requests.setdefault(request.headers["webhook-id"], request)
    return list(first_requests.values())
