"""An event above the broker's max_message_size is refused with 413."""

import base64
import os

import pytest

from support import PUBLISHER, make_subscriber, wait_until
from support.settings import EVENT

INBOX = f"/inbox/v4/{EVENT}/{PUBLISHER}"
MAX_MESSAGE_SIZE = 50_000


@pytest.mark.long
def test_oversized_event_gets_413_until_the_limit_is_raised(suite, new_node, endpoint):
    node = new_node(f"max_message_size = {MAX_MESSAGE_SIZE}")
    suite.start(make_subscriber("ci", url=endpoint.url), broker_uri=node.vhost.uri)
    compressible, incompressible = ["x" * 60_000], [base64.b64encode(os.urandom(60_000)).decode()]
    suite.publish_events(EVENT, [0])
    wait_until(lambda: suite.get_metrics("ingest")['webr_outbox_sent_total{outbox="@http"}'], "the first confirm")

    # The broker refuses the first while its publisher waits. The others are refused by the known limit.
    for body in compressible, compressible, incompressible:
        response = suite.post_ingest(INBOX, body)
        assert response.status == 413 and "max_message_size" in response.json["ErrorText"]
    # This body fits on the exchange, but not in a pack with its headers.
    assert suite.post_ingest(INBOX, os.urandom(MAX_MESSAGE_SIZE - 10), {"Content-Type": "image/png"}).status == 413
    suite.publish_events(EVENT, [1])
    assert endpoint.wait_for_bodies(2) == [[0], [1]]
    assert not (suite.state_dir / "outbox/@http/set-aside").exists()

    queue = node.vhost.bind_queue("webr.event")
    node.run_ctl("eval", "application:set_env(rabbit, max_message_size, 1000000).")
    wait_until(lambda: suite.post_ingest(INBOX, incompressible).status == 200, "the raised limit to be noticed")
    assert node.vhost.consume_messages(queue, 1)[0].json == incompressible
