"""Dead letters survive losses in the broker, damage to dead.db, its size limit, clock steps and changed routes."""

import contextlib
import secrets
import sqlite3

import pytest

from support import make_subscriber, wait_until
from support.clock import DAY, HOUR, WallClock
from support.operations import get_json, list_all_items, run_task, wait_for_items
from support.settings import EVENT

NEVER_HOLD = {"hold_after": 0, "delays": ["50ms"]}
DEAD_QUEUE = "webr.dead"
PAGE_SIZE, MIB = 4096, 1 << 20
RESTORE_MESSAGE = "dead letters to webr.dead"


def make_bodies(count, padding_size=0):
    return [{"n": n, "padding": secrets.token_hex(padding_size // 2)} for n in range(count)]


def create_letters(suite, endpoint, bodies, **settings):
    endpoint.set_default_response(400)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=NEVER_HOLD), **settings)
    suite.publish_events(EVENT, *bodies)
    return wait_for_items(suite, "dead", len(bodies))


def assert_replay_delivers(suite, endpoint, bodies):
    endpoint.set_default_response(200)
    task = run_task(suite, "dead/replay", all=True)
    assert (task["done"], task["total"], task["error"]) == (len(bodies), len(bodies), None)
    assert [request.json for request in endpoint.wait_for_accepted(len(bodies))] == bodies
    wait_for_items(suite, "dead", 0)


def wait_for_depth(broker, depth):
    """Messages that a sweep holds are not counted, so there must be no consumer."""
    def has_depth():
        with broker.connect() as connection:
            counts = connection.channel().queue_declare(DEAD_QUEUE, passive=True).method
        return (counts.message_count, counts.consumer_count) == (depth, 0)
    wait_until(has_depth, f"{depth} messages in {DEAD_QUEUE}")


def purge_queue(broker, count):
    purged_counts = []

    def purge_once():
        with broker.connect() as connection:
            purged_counts.append(connection.channel().queue_purge(DEAD_QUEUE).method.message_count)
        return sum(purged_counts) >= count
    wait_until(purge_once, f"{count} messages to be purged")


def delete_queue(broker, _count):
    with broker.connect() as connection:
        connection.channel().queue_delete(DEAD_QUEUE)


def wait_for_restore(suite, count=1):
    wait_until(lambda: suite.dispatch.log.count(RESTORE_MESSAGE) >= count, "the letters to be republished")


def get_database_path(suite):
    return next(suite.state_dir.rglob("dead.db"))


def get_database_size(suite):
    path = get_database_path(suite)
    return sum(file.stat().st_size for file in (path, path.with_name("dead.db-wal")) if file.exists())


def list_incidents(suite, kind):
    return [incident for incident in list_all_items(suite, "incidents") if incident["kind"] == kind]


@pytest.mark.parametrize("remove_letters", [purge_queue, delete_queue])
def test_missing_letters_are_republished_automatically(suite, endpoint, broker, remove_letters):
    bodies = make_bodies(5)
    letters = create_letters(suite, endpoint, bodies, history={"enabled": False})
    remove_letters(broker, 5)
    wait_for_restore(suite)
    wait_for_depth(broker, 5)
    assert list_all_items(suite, "dead") == letters
    assert_replay_delivers(suite, endpoint, bodies)
    wait_for_depth(broker, 0)


@pytest.mark.long
def test_letters_stay_listed_under_a_policy_that_removes_them(suite, endpoint, broker):
    bodies = make_bodies(3)
    letters = create_letters(suite, endpoint, bodies)
    broker.node.call_api("PUT", f"/policies/{broker.name}/expire",
                         {"pattern": "^webr\\.dead$", "definition": {"message-ttl": 1}, "apply-to": "queues"})
    purge_queue(broker, 0)

    def is_restored_twice():
        assert list_all_items(suite, "dead") == letters
        return suite.dispatch.log.count(RESTORE_MESSAGE) >= 2
    wait_until(is_restored_twice, "the letters to be republished twice")
    assert_replay_delivers(suite, endpoint, bodies)


def create_uncopied_letters(suite, endpoint, broker, bodies):
    """The letters are announced in the journal, and purged before any sweep."""
    suite.start(make_subscriber("ci", url=endpoint.url, retry=NEVER_HOLD))
    suite.worker.stop()
    suite.publish_events(EVENT, *bodies)
    wait_until(lambda: suite.count_routed_events() == len(bodies), "the events to be routed")
    suite.dispatch.stop()
    endpoint.set_default_response(400)
    suite.start(only=["webr-worker"])
    wait_until(lambda: suite.worker.log.count("is now a dead letter") == len(bodies), "the dead letters")
    suite.worker.stop()
    purge_queue(broker, len(bodies))


def test_a_letter_that_was_never_copied_is_rebuilt_from_the_history(suite, endpoint, broker):
    bodies = make_bodies(4)
    create_uncopied_letters(suite, endpoint, broker, bodies)
    suite.start()
    letters = wait_for_items(suite, "dead", 4)
    assert {(letter["event"], letter["deliveryAttempts"]) for letter in letters} == {(EVENT, 1)}
    wait_for_depth(broker, 4)
    assert_replay_delivers(suite, endpoint, bodies)
    assert list_incidents(suite, "lost") == []


@pytest.mark.long
def test_a_letter_with_no_copy_left_is_reported_as_lost(suite, endpoint, broker):
    create_uncopied_letters(suite, endpoint, broker, make_bodies(2))
    for path in get_database_path(suite).parent.glob("history.db*"):
        path.unlink()
    suite.start()
    [incident] = wait_until(lambda: list_incidents(suite, "lost"), "the incident")
    assert incident["detail"].startswith("2 dead letters vanished from webr.dead")
    assert list_all_items(suite, "dead") == []


def test_letters_that_another_dispatcher_ended_are_not_republished(suite, new_suite, endpoint, broker):
    letters = create_letters(suite, endpoint, make_bodies(3))
    standby = new_suite(broker.uri)
    standby.start(make_subscriber("ci", url=endpoint.url, retry=NEVER_HOLD), only=["webr-dispatch"])
    suite.dispatch.stop()
    wait_for_items(standby, "dead", 3)
    run_task(standby, "dead/discard", ids=[letter["id"] for letter in letters[:2]])
    wait_for_depth(broker, 1)
    standby.dispatch.stop()
    purge_queue(broker, 1)
    suite.start()
    wait_for_restore(suite)
    assert f"restored 1 {RESTORE_MESSAGE}" in suite.dispatch.log
    assert list_all_items(suite, "dead") == letters[2:]


def test_an_ended_letter_that_returns_is_removed_even_after_a_clock_step(suite, endpoint, broker):
    clock = WallClock(suite.dispatch)
    create_letters(suite, endpoint, make_bodies(1))
    with broker.connect() as connection:
        _, properties, pack = next(connection.channel().consume(DEAD_QUEUE))
    run_task(suite, "dead/discard", all=True)
    wait_for_depth(broker, 0)
    clock.set_offset(400 * DAY)
    suite.publish_events(EVENT, {"n": 1})
    letters = wait_for_items(suite, "dead", 1)
    clock.set_offset(0)
    broker.publish_messages("", DEAD_QUEUE, pack, headers=properties.headers)
    wait_for_depth(broker, 1)
    assert list_all_items(suite, "dead") == letters


def zero_leaf_page(content):
    offset = content.index(b'"n": 30') // PAGE_SIZE * PAGE_SIZE
    content[offset:offset + PAGE_SIZE] = bytes(PAGE_SIZE)


def zero_body_bytes(content):
    content[:] = content.replace(b'"n": 30', bytes(7))


def zero_header(content):
    content[:PAGE_SIZE] = bytes(PAGE_SIZE)


def damage_database(suite, damage):
    path = get_database_path(suite)
    content = bytearray(path.read_bytes())
    damage(content)
    assert content != path.read_bytes()
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [zero_leaf_page, zero_body_bytes, zero_header])
def test_a_damaged_file_is_quarantined_and_rebuilt(suite, endpoint, damage):
    bodies = make_bodies(60, 200)
    letters = create_letters(suite, endpoint, bodies)
    suite.dispatch.stop()
    damage_database(suite, damage)
    suite.start()
    assert get_json(suite, "status")["dead_letters"] in (60, None)
    assert list_all_items(suite, "dead") == letters
    assert_replay_delivers(suite, endpoint, bodies)
    wait_until(lambda: list_incidents(suite, "damaged"), "the incident")
    assert list(suite.state_dir.rglob("dead.db.damaged-*"))


@pytest.mark.long
def test_intact_letters_are_salvaged_and_counts_are_unknown_until_the_rebuild(suite, endpoint, broker):
    letters = create_letters(suite, endpoint, make_bodies(40, 200))
    suite.dispatch.stop()
    purge_queue(broker, 40)
    damage_database(suite, zero_body_bytes)
    with broker.connect() as connection:
        connection.channel().basic_consume(DEAD_QUEUE, lambda *_: None)  # no sweep starts while there is a consumer
        suite.start()
        assert suite.request_admin("GET", "/api/v1/dead?limit=100").status == 503
        status = get_json(suite, "status")
        assert (status["dead_letters"], status["subscribers"][0]["dead"]) == (None, None)
        assert not [name for name in suite.get_metrics() if "dead_letters" in name]
    wait_for_restore(suite)
    assert [letter for letter in list_all_items(suite, "dead") if letter != letters[30]] == letters[:30] + letters[31:]


def test_letters_beyond_the_size_limit_are_listed_and_replayed(suite, endpoint):
    bodies = make_bodies(40, 100_000)
    create_letters(suite, endpoint, bodies, dead_letters={"max_size": "2MiB"})
    wait_until(lambda: get_database_size(suite) <= 2 * MIB, "dead.db to be within its limit")
    assert_replay_delivers(suite, endpoint, bodies)


def test_letters_beyond_the_size_limit_are_rebuilt_from_the_history(suite, endpoint, broker):
    bodies = make_bodies(15, 100_000)
    letters = create_letters(suite, endpoint, bodies, dead_letters={"max_size": "1MiB"})
    purge_queue(broker, 15)
    wait_for_restore(suite)
    assert list_all_items(suite, "dead") == letters
    assert_replay_delivers(suite, endpoint, bodies)


def test_the_file_shrinks_after_a_discard(suite, endpoint):
    create_letters(suite, endpoint, make_bodies(20, 200_000))
    assert get_database_size(suite) > 3 * MIB
    run_task(suite, "dead/discard", all=True)
    wait_until(lambda: get_database_size(suite) < MIB // 2, "dead.db to shrink")


def test_a_clock_step_back_does_not_reorder_replays(suite, endpoint):
    clock = WallClock(suite.gerouter)
    bodies = make_bodies(6)
    create_letters(suite, endpoint, bodies[:2])
    clock.set_offset(-HOUR)
    suite.publish_events(EVENT, *bodies[2:4])
    wait_for_items(suite, "dead", 4)
    suite.gerouter.stop()
    clock.set_offset(-2 * HOUR)
    suite.start()
    suite.publish_events(EVENT, *bodies[4:])
    wait_for_items(suite, "dead", 6)
    assert_replay_delivers(suite, endpoint, bodies)


def test_a_replay_that_fails_again_keeps_its_position(suite, endpoint):
    bodies = make_bodies(3)
    letters = create_letters(suite, endpoint, bodies)
    endpoint.set_default_response(422)
    run_task(suite, "dead/replay", ids=[letters[0]["id"]])
    wait_until(lambda: [letter["lastDeliveryOutcome"] for letter in list_all_items(suite, "dead")]
               == ["HTTP 422", "HTTP 400", "HTTP 400"], "the replay to be dead-lettered")
    assert_replay_delivers(suite, endpoint, bodies)


def test_a_file_of_format_version_1_keeps_its_letters(suite, endpoint, broker):
    bodies = make_bodies(4)
    letters = create_letters(suite, endpoint, bodies[:3], history={"enabled": False})
    suite.dispatch.stop()
    with contextlib.closing(sqlite3.connect(get_database_path(suite))) as database:
        database.executescript("""
            DROP INDEX by_event_id;
            DROP INDEX with_body; DROP TABLE announcements; DROP TABLE missing; DROP TABLE requests; DROP TABLE groups;
            DROP TABLE state; ALTER TABLE letters DROP copy; ALTER TABLE letters DROP size;
            ALTER TABLE letters DROP checksum; UPDATE letters SET rank = substr(rank, -64); PRAGMA user_version = 1""")
    broker.consume_messages(DEAD_QUEUE, 1)
    suite.start()
    assert list_all_items(suite, "dead") == letters
    suite.publish_events(EVENT, bodies[3])
    wait_for_items(suite, "dead", 4)
    assert_replay_delivers(suite, endpoint, bodies)


def make_subscribers(endpoint, **filters):
    """Each subscriber's URL path ends with its name."""
    return [make_subscriber(name, url=f"{endpoint.url}/{name}", retry=NEVER_HOLD, filter=expression)
            for name, expression in filters.items()]


OLD_FILTER, NEW_FILTER, OTHER_FILTER = (f"$$->'Body'->>'n' <> '{n}'" for n in range(3))


@pytest.mark.parametrize("old_kind, new_kind, new_filter, expected", [
    ("queue", "topic", OLD_FILTER, [["a", "b"]]),
    ("queue", "queue", NEW_FILTER, [["a"], ["b"]]),
    ("queue", "queue", OTHER_FILTER, [["a"], ["b"]]),
    ("topic", "queue", OTHER_FILTER, [["a", "b"]]),
])
def test_letters_replay_to_the_same_subscriptions_after_a_route_changes(suite, endpoint, old_kind, new_kind, new_filter,
                                                                        expected):
    endpoint.set_default_response(400)
    suite.start(*make_subscribers(endpoint, a=OLD_FILTER, b=OLD_FILTER, other=OTHER_FILTER),
                events=[{"name": EVENT, "type": old_kind}])
    suite.publish_events(EVENT, {"n": 9})
    letters = wait_for_items(suite, "dead", 2 if old_kind == "queue" else 3)
    [other_request] = [request for request in endpoint.received if request.path.endswith("/other")]
    run_task(suite, "dead/discard", ids=[other_request.headers["webhook-id"]])
    suite.reload(*make_subscribers(endpoint, a=new_filter, b=new_filter, other=OTHER_FILTER),
                 events=[{"name": EVENT, "type": new_kind}])
    endpoint.set_default_response(200)
    task = run_task(suite, "dead/replay", all=True)
    assert (task["done"], task["error"]) == (len(letters) - 1, None)
    endpoint.wait_for_accepted(len(expected[0]))
    wait_for_items(suite, "dead", 0)
    wait_until(lambda: all(row["backlog"] == 0 for row in get_json(suite, "status")["subscribers"]),
               "the backlogs to drain")
    assert sorted(request.path.rsplit("/", 1)[1] for request in endpoint.received[len(letters):]) in expected
