"""An HTTP publisher's event is a repeat only if both its key and its content are the same."""

import pytest

from support import make_subscriber
from support.settings import EVENT

CLOUD_EVENT = {"ce-specversion": "1.0", "ce-id": "1", "ce-source": "/ci", "ce-type": "started"}


@pytest.mark.parametrize("headers", [{"Idempotency-Key": "1"}, {"webhook-id": "1"}, CLOUD_EVENT])
def test_reused_key_with_another_body_is_delivered(suite, endpoint, headers):
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, [1], [2], [1], [2], [3], headers=headers)
    suite.publish_events(EVENT, [4])
    assert endpoint.wait_for_bodies(4) == [[1], [2], [3], [4]]


def test_cloud_event_attributes_are_content_in_any_order(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    for headers in CLOUD_EVENT, dict(reversed(CLOUD_EVENT.items())), {**CLOUD_EVENT, "ce-type": "finished"}:
        suite.publish_events(EVENT, [1], headers=headers)
    suite.publish_events(EVENT, [2])
    assert endpoint.wait_for_bodies(3) == [[1], [1], [2]]
