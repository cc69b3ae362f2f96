"""Deleted and rotated secrets leave the registry stream and each daemon's copy."""

from support import make_subscriber, wait_until
from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher
from support.secret_scan import create_secret, find_secrets, read_files, read_stream


def wait_for_compaction(broker, current, *obsolete):
    def is_compacted():
        records = read_stream(broker, "webr.registry")
        return current.encode() in records and not find_secrets({"stream": records}, obsolete)

    wait_until(is_compacted, "the compaction")


def read_installation_id(suite):
    return (suite.state_dir / "dispatch/installation").read_text().split()[0]


def test_rotated_and_deleted_secrets_are_removed(suite, broker, new_suite, endpoint):
    rotated, deleted, current = (create_secret() for _ in range(3))
    api = Api(suite.start(make_subscriber("ci", url=endpoint.url)))
    standby = start_dispatcher(new_suite(broker.uri))
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="shop", key=rotated)
    api.post(f"{REGISTRATIONS_PATH}/endpoints", name="chat", url=f"{endpoint.origin}/{deleted}")
    wait_until(lambda: len(find_secrets(read_files(suite.state_dir), [rotated, deleted])) == 6, "each daemon's copy")
    assert len(find_secrets({"stream": read_stream(broker, "webr.registry")}, [rotated, deleted])) == 2
    installation_id = read_installation_id(suite)
    (suite.state_dir / "worker/registry.damaged-00000000").write_text(rotated)

    api.call("PATCH", f"{REGISTRATIONS_PATH}/publishers/shop", {"key": current})
    standby.call("DELETE", f"{REGISTRATIONS_PATH}/endpoints/chat")
    expected = api.get(f"{REGISTRATIONS_PATH}/publishers/shop/keys")
    wait_for_compaction(broker, current, rotated, deleted)

    new_instance = start_dispatcher(new_suite(broker.uri))
    assert new_instance.get(f"{REGISTRATIONS_PATH}/publishers/shop/keys") == expected
    standby.post(f"{REGISTRATIONS_PATH}/events", name="Later")
    suite.publish_events("Later", {}, publisher="shop", key=current)
    suite.publish_events("Build.Finished", {"n": 1}, publisher="shop", key=current)
    assert endpoint.wait_for_bodies(1) == [{"n": 1}]
    for instance in (suite, standby.suite, new_instance.suite):
        instance.stop()
        assert read_installation_id(instance) == installation_id
        assert find_secrets(read_files(instance.state_dir), [rotated, deleted]) == []
        assert not any("reconnecting" in daemon.log for daemon in instance.daemons if daemon.child)


def test_a_daemon_that_was_down_does_not_publish_its_obsolete_secret(suite, broker, new_suite):
    rotated, current = create_secret(), create_secret()
    api, stale = start_dispatcher(suite), start_dispatcher(new_suite(broker.uri))
    stale.post(f"{REGISTRATIONS_PATH}/publishers", name="shop", key=rotated)
    stale.suite.stop()
    api.call("PATCH", f"{REGISTRATIONS_PATH}/publishers/shop", {"key": current})
    wait_for_compaction(broker, current, rotated)
    suite.stop()
    assert find_secrets(read_files(stale.suite.state_dir), [rotated])

    start_dispatcher(stale.suite).post(f"{REGISTRATIONS_PATH}/events", name="Later")
    records = read_stream(broker, "webr.registry")
    assert b"Later" in records and rotated.encode() not in records
    assert find_secrets(read_files(stale.suite.state_dir), [rotated, current]) == [("dispatch/registry", current)]


def test_no_acknowledged_change_is_lost_around_a_compaction(suite, broker, new_suite):
    rotated, current = create_secret(), create_secret()
    api, other = start_dispatcher(suite), start_dispatcher(new_suite(broker.uri))
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="shop", key=rotated)
    api.call("PATCH", f"{REGISTRATIONS_PATH}/publishers/shop", {"key": current})
    wait_until(lambda: "compacting" in suite.dispatch.log + other.suite.dispatch.log, "the start of the compaction")
    names = [f"Event{index}" for index in range(6)]
    for name, writer in zip(names, [api, other] * 3):
        wait_until(lambda: writer.suite.request_admin("POST", f"{REGISTRATIONS_PATH}/events",
                                                      {"name": name}).status in (201, 409), name)
    wait_for_compaction(broker, current, rotated)
    assert sorted(start_dispatcher(new_suite(broker.uri)).list_names("events")) == ["Build.Finished", *names]
