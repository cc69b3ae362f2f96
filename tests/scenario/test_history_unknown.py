"""The state of a delivery whose outcome the history has lost."""

import contextlib
import sqlite3

from support import make_subscriber
from support.operations import get_json, wait_for_items
from support.settings import EVENT

FIRST_RECORD_KEY = 1 << 56


def test_a_settled_delivery_without_its_outcome_is_unknown_and_a_queued_one_still_waits(suite, endpoint):
    suite.start(make_subscriber("settled", url=endpoint.url), make_subscriber("paused", url=endpoint.url))
    suite.run_webrctl("pause", "paused")
    suite.publish_events(EVENT, {"n": 1})
    [event] = wait_for_items(suite, "history", 1, subscriber="settled", state="delivered")
    suite.dispatch.stop()
    with contextlib.closing(sqlite3.connect(suite.state_dir / "dispatch/history.db")) as database, database:
        database.execute("UPDATE chunks SET checksum = 0 WHERE key >= ?", [FIRST_RECORD_KEY])
    suite.dispatch.start()

    wait_for_items(suite, "history", 1, subscriber="settled", state="unknown")
    deliveries = get_json(suite, f"history/{event['id']}")["deliveries"]
    assert {delivery["subscriber"]: delivery["state"] for delivery in deliveries} == {
        "settled": "unknown", "paused": "waiting"}
    assert get_json(suite, "history", subscriber="settled", state="waiting")["items"] == []
