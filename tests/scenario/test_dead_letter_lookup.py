"""An event's trace names its dead letter, or the request fails."""

import contextlib
import sqlite3

from support import make_subscriber, wait_until
from support.operations import get_json
from support.settings import EVENT
from support.webrctl import wait_for_dead_letters


def test_a_read_error_is_not_reported_as_no_dead_letter(suite, endpoint):
    endpoint.set_default_response(400)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"max_attempts": 1}))
    suite.publish_events(EVENT, {})
    wait_for_dead_letters(suite, 1)
    webhook_id = endpoint.wait_for_requests(1)[0].headers["webhook-id"]
    suite.dispatch.stop()
    path = suite.state_dir / "dispatch/dead.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        page, size = database.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'by_id'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(bytes(size))
    suite.start()
    response = suite.request_admin("GET", f"/api/v1/history/{webhook_id}")
    assert response.status == 503 and "cannot read the dead letters" in response.text
    wait_until(lambda: suite.request_admin("GET", f"/api/v1/history/{webhook_id}").status == 200, "the repair")
    wait_for_dead_letters(suite, 1)
    assert get_json(suite, f"history/{webhook_id}")["deliveries"][0]["dead_letter"] == webhook_id
