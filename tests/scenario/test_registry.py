"""The registry stream: races, loss of the stream, and conflicts with the configuration file."""

from concurrent.futures import ThreadPoolExecutor

from support import allocate_port, make_subscriber, wait_until
from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher, start_dispatcher_without_broker

UNREACHABLE_URL = f"http://127.0.0.1:{allocate_port()}/hook"


def delete_registry(broker):
    with broker.connect() as connection:
        connection.channel().queue_delete("webr.registry")


def test_two_dispatchers_that_race_agree_and_one_caller_gets_an_error(broker, new_suite):
    apis = [start_dispatcher(new_suite(broker.uri)) for _ in range(2)]

    def register_publishers(api):
        return [api.suite.request_admin("POST", "/publishers/v4", {"PublisherName": f"p{n}"}) for n in range(15)]

    with ThreadPoolExecutor() as pool:
        pairs = list(zip(*pool.map(register_publishers, apis)))
    assert [sorted(response.status for response in pair) for pair in pairs] == [[200, 409]] * 15
    accepted_ids = [response.json["Response"]["PublisherId"] for pair in pairs
                    for response in pair if response.status == 200]
    listed = [api.get(f"{REGISTRATIONS_PATH}/publishers")[1:] for api in apis]
    assert listed[0] == listed[1] and [item["id"] for item in listed[0]] == accepted_ids == list(range(1001, 1016))


def test_a_call_to_the_standby_applies_to_the_very_next_event(suite, broker, new_suite, endpoint):
    suite.start()
    standby = start_dispatcher(new_suite(broker.uri))
    standby.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    for n in range(5):
        standby.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", event="Build.Finished", url=endpoint.url,
                     filter=f"$$->'Body'->>'n' = '{n}'")
        suite.publish_events("Build.Finished", {"n": n})
    assert endpoint.wait_for_bodies(5) == [{"n": n} for n in range(5)]


def test_a_lost_stream_is_restored_from_the_copy(suite, broker, new_suite):
    api = start_dispatcher(suite)
    api.post(f"{REGISTRATIONS_PATH}/events", name="Before")
    suite.stop()
    delete_registry(broker)
    new_instance = start_dispatcher(new_suite(broker.uri))
    new_instance.post(f"{REGISTRATIONS_PATH}/events", name="Meanwhile")

    start_dispatcher(suite).suite.dispatch.wait_for_log("restoring the registrations")
    wait_until(lambda: new_instance.list_names("events") == ["Build.Finished", "Meanwhile", "Before"], "the merge")
    assert api.get(f"{REGISTRATIONS_PATH}/events") == new_instance.get(f"{REGISTRATIONS_PATH}/events")
    assert (suite.state_dir / "dispatch/registry").stat().st_mode & 0o777 == 0o600


def test_a_copy_from_before_the_suite_had_its_secret_is_restored_too(suite, broker, new_suite):
    entry = b'{"name":"Early"}'
    snapshot_without_secret = b"WEBRREG\1\2\5\1\0\0" + b"\7\0\1\1\1" + bytes([len(entry)]) + entry
    (suite.state_dir / "dispatch").mkdir(parents=True)
    (suite.state_dir / "dispatch/registry").write_bytes(snapshot_without_secret)
    start_dispatcher(suite)
    other = start_dispatcher(new_suite(broker.uri))
    wait_until(lambda: "Early" in other.list_names("events"), "the restore")


def test_a_stream_that_is_deleted_under_a_running_suite_is_restored(suite, broker, new_suite):
    api = start_dispatcher(suite)
    api.post(f"{REGISTRATIONS_PATH}/events", name="Before")
    delete_registry(broker)
    wait_until(lambda: suite.request_admin("POST", f"{REGISTRATIONS_PATH}/events",
                                           {"name": "After"}).status in (201, 409), "a change")
    assert start_dispatcher(new_suite(broker.uri)).list_names("events") == ["Build.Finished", "Before", "After"]


def test_without_the_broker_the_copy_is_served_and_changes_are_refused(suite, relay):
    api = start_dispatcher(suite, broker_uri=relay.uri)
    api.post(f"{REGISTRATIONS_PATH}/events", name="Kept")
    suite.stop()
    relay.refuse_connections()
    assert "Kept" in start_dispatcher_without_broker(suite).list_names("events")
    assert [suite.request_admin("GET", path).status for path in ("/healthz", "/livez")] == [503, 200]
    status, cause = api.get_error("POST", f"{REGISTRATIONS_PATH}/events", {"name": "Refused"})
    assert status == 503 and "nothing was changed" in cause


def test_a_registration_that_the_file_pushes_out_can_be_corrected(suite):
    api = start_dispatcher(suite, events=[{"name": "Dropped"}])
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", name="hook", event="Dropped", url=UNREACHABLE_URL)
    suite.reload(events=[{"name": "Other"}])
    suite.dispatch.wait_for_log('left out .*ci/hook.*Dropped')
    assert "Dropped" in api.get(f"{REGISTRATIONS_PATH}/subscriptions/1")["left_out"]
    assert suite.get_metrics()["webr_registrations_left_out"] == 1

    api.post(f"{REGISTRATIONS_PATH}/events", name="Unhindered")
    api.call("PATCH", f"{REGISTRATIONS_PATH}/subscriptions/1", {"event": "Other"})
    assert "left_out" not in api.get(f"{REGISTRATIONS_PATH}/subscriptions/1")


def test_a_reload_that_needs_a_restart_is_refused(suite, tmp_path):
    start_dispatcher(suite)
    suite.reload(make_subscriber("ci", url=UNREACHABLE_URL), state_dir=str(tmp_path / "elsewhere"))
    suite.dispatch.wait_for_log("state_dir has changed, which needs a restart")
    suite.reload(state_dir=str(suite.state_dir), broker_uri=f"amqp://127.0.0.1:{allocate_port()}")
    suite.dispatch.wait_for_log("the brokers have changed")
    assert Api(suite).list_names("subscribers") == []


def test_events_do_not_wait_for_ever_on_a_version_that_is_gone(suite, broker, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    empty_pack_of_version_99 = b"WEBRPACK\x01\x63"
    broker.publish_messages("", "webr.dispatch", empty_pack_of_version_99, content_type="application/vnd.webr.pack")
    suite.publish_events("Build.Finished", {"n": 1})
    assert endpoint.wait_for_bodies(1) == [{"n": 1}]
    assert "version 99 of the registrations" in suite.dispatch.log
