"""Damage to history.db, and steps of the wall clock under it."""

import contextlib
import re
import sqlite3

import pytest

from support import make_padding, make_subscriber, wait_until
from support.clock import DAY, WallClock
from support.operations import get_json, list_all_items, run_task, wait_for_items
from support.settings import EVENT

EVENT_COUNT, PAGE_SIZE = 12, 4096


def fill_history(suite, *subscribers):
    """Each event is a chunk of its own, and they fill two volumes. Stops the dispatcher."""
    suite.start(*subscribers)
    suite.publish_events(EVENT, *({"n": n, "padding": make_padding(200_000, n)} for n in range(1, EVENT_COUNT + 1)))
    wait_for_items(suite, "history", EVENT_COUNT)
    suite.dispatch.stop()
    return suite.state_dir / "dispatch/history.db"


def list_numbers(suite):
    return sorted(item["number"] for item in list_all_items(suite, "history"))


def zero_bytes(path, offset, size):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(size))


def zero_body(path, number):
    """Zeroes a few literal bytes of an event's LZ4 block, which leaves the block and its page well-formed."""
    contents, padding = path.read_bytes(), make_padding(200_000, number).encode()
    offsets = (contents.find(padding[start:start + 40]) for start in range(50_000, 60_000, 40))
    zero_bytes(path, next(offset for offset in offsets if offset > 0) + 16, 8)


def get_root_offset(path, table):
    with contextlib.closing(sqlite3.connect(path)) as database:
        [[page]] = database.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", [table])
    return (page - 1) * PAGE_SIZE


def wait_for_report(suite):
    def find_report():
        response = suite.request_admin("GET", "/api/v1/incidents?kind=damaged")
        return response.status == 200 and response.json["items"]
    return wait_until(find_report, "the damage report")[0]["detail"]


def test_zeroed_bytes_in_a_body_fail_the_list_and_cost_only_their_chunk(suite):
    path = fill_history(suite)
    zero_body(path, 3)
    suite.start()
    response = suite.request_admin("GET", "/api/v1/history?text=absent-phrase")
    while response.status == 200 and response.json.get("next"):
        response = suite.request_admin("GET", f"/api/v1/history?text=absent-phrase&cursor={response.json['next']}")
    assert response.status == 503 and "history.db: the chunk of item 3 " in response.text

    assert "1 events and 0 records are missing" in wait_for_report(suite)
    suite.publish_events(EVENT, {"n": 13})
    wait_for_items(suite, "history", EVENT_COUNT)
    suite.dispatch.restart()
    assert list_numbers(suite) == [1, 2, *range(4, 14)]
    assert get_json(suite, "status")["history"]["events"] == EVENT_COUNT
    assert len(list(path.parent.glob("history.db.damaged-????????"))) == 1


def test_a_replay_that_meets_damage_fails(suite, endpoint):
    zero_body(fill_history(suite, make_subscriber("ci", url=endpoint.url)), 3)
    suite.start()
    task = run_task(suite, "subscribers/ci/replay", since="2020-01-01")
    assert task["done"] == 0 and "history.db" in task["error"]


@pytest.mark.parametrize("table", [None, "chunks", "volumes", "summaries", "progress"])
def test_a_zeroed_header_or_root_page_costs_no_event(suite, table):
    path = fill_history(suite)
    zero_bytes(path, get_root_offset(path, table) if table else 0, PAGE_SIZE)
    suite.start()
    suite.request_admin("GET", "/api/v1/history")
    assert re.search(r"rebuilt: (at least )?0 events", wait_for_report(suite))
    assert list_numbers(suite) == list(range(1, EVENT_COUNT + 1))


def test_a_history_without_checksums_is_migrated(suite):
    with contextlib.closing(sqlite3.connect(fill_history(suite))) as database:
        database.executescript("DROP TABLE retention; DROP INDEX gaps; PRAGMA user_version = 1;" + "".join(
            f"ALTER TABLE {table} DROP COLUMN checksum;" for table in ("chunks", "volumes", "summaries", "progress")))
    suite.start()
    assert list_numbers(suite) == list(range(1, EVENT_COUNT + 1))
    assert "damaged" not in suite.dispatch.log


@pytest.mark.parametrize("offset_seconds", [400 * DAY, -400 * DAY])
def test_a_brief_clock_step_erases_nothing(suite, offset_seconds):
    def publish_and_commit(number):
        suite.publish_events(EVENT, {"n": number})
        wait_until(lambda: get_json(suite, "status")["history"]["events"] == number, f"{number} committed events")

    clock = WallClock(suite.dispatch)
    suite.start()
    publish_and_commit(1)
    clock.set_offset(offset_seconds)
    publish_and_commit(2)
    suite.dispatch.restart()
    publish_and_commit(3)
    clock.set_offset(0)
    publish_and_commit(4)
    assert list_numbers(suite) == [1, 2, 3, 4]

    suite.reload(history={"max_age": "1s"})
    wait_until(lambda: not list_numbers(suite), "every event to expire")
