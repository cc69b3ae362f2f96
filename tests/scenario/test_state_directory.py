"""A state directory's identity, its registry copy, and its deletion under a running daemon."""

import shutil

import pytest

from support import make_subscriber, wait_until
from support.operations import list_all_items, wait_for_items
from support.registration import REGISTRATIONS_PATH, start_dispatcher
from support.settings import EVENT


def register_event(suite, name):
    api = start_dispatcher(suite)
    api.post(f"{REGISTRATIONS_PATH}/events", name=name)
    return api


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.stat().st_size}


def wait_for_damage(suite, text):
    wait_until(lambda: any(text in incident["detail"]
                           for incident in list_all_items(suite, "incidents", kind="damaged")), text)


@pytest.fixture
def other_broker(new_broker):
    return new_broker()


@pytest.mark.parametrize("has_identity_file", [True, False])
def test_a_directory_of_another_installation_is_refused(suite, new_suite, other_broker, endpoint, has_identity_file):
    register_event(suite.start(make_subscriber("ci", url=endpoint.url)), "Foreign")
    suite.dispatch.stop()
    suite.worker.stop()
    suite.gerouter.stop()
    if not has_identity_file:
        for path in suite.state_dir.glob("*/installation"):
            path.unlink()
    other = start_dispatcher(new_suite(other_broker.uri))
    files = read_files(suite.state_dir)

    suite.configure(broker_uri=other_broker.uri)
    drain = suite.add_daemon("gerouter", "--drain", has_listener=False)
    for daemon in (suite.gerouter, suite.dispatch, suite.worker, drain):
        log_size = len(daemon.log) if daemon.child else 0
        assert daemon.start(wait=False).wait(10) == 1
        assert f"state_dir {suite.state_dir} belongs to installation" in daemon.log
        assert "started" not in daemon.log[log_size:]
    assert other.list_names("events") == [EVENT]
    assert read_files(suite.state_dir) == files

    merge_path = suite.dispatch.log.rpartition("touch ")[2].split()[0]
    open(merge_path, "w").close()
    start_dispatcher(suite)
    wait_until(lambda: "Foreign" in other.list_names("events"), "the requested merge")


def test_a_foreign_outbox_is_not_sent_when_the_broker_becomes_reachable(suite, broker, new_suite, other_broker, relay):
    start_dispatcher(suite)
    observer = broker.bind_queue("webr.event")
    foreign = new_suite(other_broker.uri).start(make_subscriber("ci", url=suite.get_url("admin")), only=["gerouter"])
    wait_until((foreign.state_dir / "gerouter/registry").exists, "the registry copy")
    foreign.stop()
    relay.refuse_connections()
    foreign.start(only=["gerouter"], wait=False, broker_uri=relay.uri)
    foreign.gerouter.wait_for_log("started, version", count=2)
    foreign.publish_events(EVENT, {"n": 1})

    relay.restore()
    assert foreign.gerouter.wait() == 1
    assert "belongs to another installation" in foreign.gerouter.log
    assert broker.get_depth(observer) == 0

    observer = other_broker.bind_queue("webr.event")
    foreign.start(only=["gerouter"], broker_uri=other_broker.uri)
    assert len(other_broker.consume_messages(observer, 1)) == 1


def test_a_directory_moves_to_a_new_broker_that_empty_daemons_reached_first(suite, new_suite, other_broker):
    register_event(suite, "Kept")
    suite.stop()
    new_instance = new_suite(other_broker.uri).start(only=["gerouter"])
    wait_until((new_instance.state_dir / "gerouter/registry").exists, "the provisional registry copy")
    new_instance.stop()

    suite.configure(broker_uri=other_broker.uri)
    start_dispatcher(suite).post(f"{REGISTRATIONS_PATH}/events", name="Added")
    assert start_dispatcher(new_instance).list_names("events") == [EVENT, "Kept", "Added"]


@pytest.mark.parametrize("replacement", [b"Kxpt", b"\0\0\0\0", None])
def test_a_damaged_registry_copy_is_quarantined_and_fetched_again(suite, replacement):
    register_event(suite, "Kept")
    suite.stop()
    path = suite.state_dir / "dispatch/registry"
    contents = path.read_bytes()
    path.write_bytes(contents.replace(b"Kept", replacement) if replacement else bytes(len(contents)))

    assert start_dispatcher(suite).list_names("events") == [EVENT, "Kept"]
    wait_for_damage(suite, f"{path} is damaged")
    assert len(list(path.parent.glob("registry.damaged-*"))) == 1


def test_a_deleted_state_directory_is_restored_with_its_contents(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, {"n": 1}, headers={"Idempotency-Key": "once"})
    wait_for_items(suite, "history", 1, state="delivered")
    for name in ("gerouter", "dispatch", "worker"):
        shutil.rmtree(suite.state_dir / name)
    for daemon in (suite.dispatch, suite.worker):
        daemon.wait_for_log("started, version", count=2)
        daemon.wait_until_healthy()
    for name in ("gerouter", "dispatch", "worker"):
        wait_for_damage(suite, f"{suite.state_dir / name} was deleted")
        wait_until((suite.state_dir / name / "registry").exists, f"the registry copy of {name}")

    suite.stop()
    suite.start()
    suite.publish_events(EVENT, {"n": 1}, headers={"Idempotency-Key": "once"})
    suite.publish_events(EVENT, {"n": 2})
    assert endpoint.wait_for_bodies(2) == [{"n": 1}, {"n": 2}]
    assert [item["number"] for item in wait_for_items(suite, "history", 3)] == [3, 2, 1]


@pytest.mark.parametrize("suffix", ["", "*"], ids=["database", "with_its_log"])
def test_a_deleted_database_is_restored_with_its_contents(suite, endpoint, suffix):
    suite.start(make_subscriber("ci", url=endpoint.url))
    suite.publish_events(EVENT, {"n": 1}, headers={"Idempotency-Key": "once"})
    wait_for_items(suite, "history", 1, state="delivered")
    databases = [suite.state_dir / "dispatch" / "history.db", suite.state_dir / "worker" / "ledger.db"]
    for database in databases:
        for path in sorted(database.parent.glob(database.name + suffix)):
            path.unlink()
    for daemon in (suite.dispatch, suite.worker):
        daemon.wait_for_log("started, version", count=2)
        daemon.wait_until_healthy()
    for database in databases:
        wait_for_damage(suite, f"{database} was deleted while in use")

    suite.stop()
    suite.start()
    suite.publish_events(EVENT, {"n": 1}, headers={"Idempotency-Key": "once"})
    suite.publish_events(EVENT, {"n": 2})
    assert endpoint.wait_for_bodies(2) == [{"n": 1}, {"n": 2}]
    assert [item["number"] for item in wait_for_items(suite, "history", 3)] == [3, 2, 1]
