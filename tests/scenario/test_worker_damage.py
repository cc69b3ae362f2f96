"""Damage to the worker's files is reported, and repeats nothing."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from support import make_padding, make_subscriber, wait_until
from support.operations import get_subscriber_status, list_all_items
from support.settings import EVENT

PAGE_SIZE = 4096


def zero_bytes(path, offset, size):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes(size))


def query_value(path, sql):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(sql).fetchone()[0]


def zero_root_page(path):
    page_number = query_value(path, "SELECT rootpage FROM sqlite_master WHERE name IN ('settled', 'notes')")
    zero_bytes(path, (page_number - 1) * PAGE_SIZE, PAGE_SIZE)


def zero_first_page(path):
    zero_bytes(path, 0, PAGE_SIZE)


def zero_values(path):
    """Leaves the file valid for SQLite."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE settled SET ranges = zeroblob(length(ranges))" if path.name == "ledger.db" else
                         "UPDATE notes SET value = zeroblob(length(value)) WHERE kind = 0")


def zero_values_in_large_table(path):
    """The worker verifies only the first 100,000 rows when it starts, so a look-up has to find this damage."""
    zero_values(path)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executemany(
            "INSERT INTO settled (key, destination, accepted_ms, settled_ms, ranges) VALUES (?, 0, 0, 0, x'')",
            ([index.to_bytes(20, "big")] for index in range(100_000)))


def zero_entry(path):
    zero_bytes(path, 64 + 48, 16)


def delete_file(path):
    path.unlink()


def wait_for_damage_incident(suite, text):
    wait_until(lambda: text in str(list_all_items(suite, "incidents", kind="damaged")), f"an incident about {text}")


def deliver_part_of_pack(suite, endpoint):
    """Delivers 0 to 4 and fails 5, so that their pack stays with the broker."""
    endpoint.set_default_response(lambda request: 200 if request.json < 5 else 503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["100ms"]}), only=["gerouter"])
    suite.publish_events(EVENT, *range(10))
    suite.start()
    suite.worker.wait_for_log("attempt 2 .* failed")
    # The journal then has the five settlements as well.
    wait_until(lambda: get_subscriber_status(suite, "ci")["state"] == "retrying", "the state retrying")


@pytest.mark.parametrize("name, damage", [
    ("ledger.db", zero_root_page), ("ledger.db", zero_first_page), ("ledger.db", zero_values),
    ("ledger.db", zero_values_in_large_table), ("ledger.db", delete_file),
    ("ledger.recent", zero_first_page), ("ledger.recent", zero_entry),
    ("notes.db", zero_root_page), ("notes.db", zero_first_page), ("notes.db", zero_values)])
def test_damaged_file_is_reported_and_repeats_nothing(suite, endpoint, name, damage):
    deliver_part_of_pack(suite, endpoint)
    if name == "ledger.recent":
        suite.worker.kill()
    else:
        suite.worker.stop()
    damage(suite.state_dir / "worker" / name)
    endpoint.set_default_response(200)
    suite.start()
    wait_until(lambda: endpoint.received[-1].json == 9, "the last event")
    assert [request.json for request in endpoint.wait_for_accepted(10)] == list(range(10))
    wait_for_damage_incident(suite, name)
    suite.worker.restart()
    suite.publish_events(EVENT, 10)
    assert endpoint.wait_for_accepted(11)[-1].json == 10
    assert len(list_all_items(suite, "incidents", kind="damaged")) == 1


def test_damaged_spilled_pack_is_fetched_again(suite, endpoint):
    endpoint.set_default_response(503)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["1h"]}), worker={"memory": "4KiB"})
    bodies = [{"text": make_padding(100_000, seed)} for seed in range(3)]
    for count, body in enumerate(bodies, 1):
        suite.publish_events(EVENT, body)
        wait_until(lambda: suite.get_metrics("worker")['webr_worker_held_packs{subscriber="ci"}'] >= count, "the pack")
    suite.worker.wait_for_log("attempt 1 .* failed")
    [spill_file] = [path for path in Path(f"/proc/{suite.worker.pid}/fd").iterdir() if "spill." in str(path.resolve())]
    for offset in range(20_000, spill_file.stat().st_size - 16, 20_000):
        zero_bytes(spill_file, offset, 16)
    endpoint.set_default_response(200)
    suite.run_webrctl("retry", "ci")
    assert [request.json for request in endpoint.wait_for_accepted(3)] == bodies
    wait_for_damage_incident(suite, "spilled pack")
