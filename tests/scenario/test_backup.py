"""Backups, restores and moves to another broker, by the steps in docs/clustering.md."""

import shutil
import stat
import threading

import pytest

from support import make_padding, make_subscriber, wait_until
from support.operations import list_all_items
from support.ports import allocate_port
from support.registration import REGISTRATIONS_PATH, Api
from support.settings import EVENT
from support.webrctl import wait_for_dead_letters, wait_for_status

NO_WORKER = ["gerouter", "webr-dispatch"]
KEY_HEADER = {"Idempotency-Key": "first"}


def make_bodies(first, count):
    return [{"n": number} for number in range(first, first + count)]


def list_files(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def get_refusal(suite, *arguments):
    result = suite.run_webrctl(*arguments, check=False)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stderr


def assert_backup_fails(suite, cause):
    """The previous backup is kept, and no temporary file is left."""
    directory = suite.directory / "backups"
    directory.mkdir()
    (directory / "backup").write_bytes(b"previous")
    assert cause in get_refusal(suite, "backup", directory / "backup")
    assert list_files(directory) == {directory / "backup": b"previous"}
    assert not (suite.state_dir / "dispatch/snapshot").exists()


def restore_to_empty_machine(suite):
    suite.stop()
    shutil.rmtree(suite.state_dir)
    suite.run_webrctl("restore", "backup")


def start_on_empty_broker(suite, broker, dead_letter_count):
    suite.start(broker_uri=broker.uri, only=["webr-dispatch"])
    suite.worker.start()
    wait_for_dead_letters(suite, dead_letter_count)
    wait_until(lambda: not any(row.get("backlog") for row in suite.run_webrctl_json("status")), "no backlog")


class Installation:
    """Has a delivered event with a key, a failing backlog, dead letters, and a paused subscriber from the API."""

    def __init__(self, suite, new_endpoint):
        self.suite, self.failing, self.paused, self.rejecting = suite, new_endpoint(), new_endpoint(), new_endpoint()
        suite.start(make_subscriber("failing", url=self.failing.url, retry={"delays": ["1h"]}),
                    make_subscriber("rejecting", url=self.rejecting.url, retry={"max_attempts": 1}))
        Api(suite).post(f"{REGISTRATIONS_PATH}/subscribers", name="paused")
        Api(suite).post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="paused", name="all", event=EVENT,
                        url=self.paused.url)
        suite.publish_events(EVENT, {"n": 0}, headers=KEY_HEADER)
        for name in "failing", "paused", "rejecting":
            wait_for_status(suite, name, delivered=1)
        suite.run_webrctl("pause", "paused")
        wait_until(lambda: 1 in [value for name, value in suite.get_metrics("worker").items()
                                 if "worker_paused" in name], "the worker to pause")
        self.failing.set_default_response(503)
        self.rejecting.set_default_response(400)
        suite.publish_events(EVENT, *make_bodies(1, 10))
        wait_for_dead_letters(suite, 10)

    def repair_endpoints(self):
        self.failing.set_default_response(200)
        self.rejecting.set_default_response(200)

    def assert_delivered_once(self):
        suite = self.suite
        suite.start()
        suite.publish_events(EVENT, {"n": 0}, headers=KEY_HEADER)
        suite.publish_events(EVENT, {"n": 11})
        wait_for_status(suite, "failing", backlog=0)
        wait_for_status(suite, "paused", state="paused")
        assert len(self.paused.received) == 1
        suite.run_webrctl("resume", "paused")
        for endpoint in self.failing, self.paused, self.rejecting:
            assert [request.json for request in endpoint.wait_for_accepted(12)] == make_bodies(0, 12)
        wait_for_dead_letters(suite, 0)
        assert len(list_all_items(suite, "history")) >= 12
        wait_until(lambda: suite.run_webrctl("status", "--check", check=False).returncode == 0, "a clean status")


@pytest.fixture
def installation(suite, new_endpoint):
    return Installation(suite, new_endpoint)


def test_a_restore_to_an_empty_machine_and_broker_delivers_everything_once(suite, installation, new_broker):
    assert "10 dead letters and 20 undelivered events" in suite.run_webrctl("backup", "backup").stdout
    assert stat.S_IMODE((suite.directory / "backup").stat().st_mode) == 0o600
    restore_to_empty_machine(suite)
    assert all(path.stat().st_mode & 0o077 == 0 for path in suite.state_dir.rglob("*"))
    installation.repair_endpoints()
    start_on_empty_broker(suite, new_broker(), 30)
    suite.run_webrctl("dead", "replay", "--all")
    installation.assert_delivered_once()


def test_a_restore_beside_the_intact_broker_repeats_and_loses_nothing(suite, installation):
    suite.run_webrctl("backup", "backup")
    installation.repair_endpoints()
    suite.run_webrctl("retry", "failing")
    suite.run_webrctl("dead", "replay", "--all")
    wait_for_status(suite, "failing", backlog=0)
    wait_for_dead_letters(suite, 0)
    Api(suite).post(f"{REGISTRATIONS_PATH}/subscribers", name="later")
    restore_to_empty_machine(suite)
    installation.assert_delivered_once()
    assert "later" in Api(suite).list_names("subscribers")


def test_a_move_to_a_new_broker_delivers_everything_once(suite, installation, new_broker):
    suite.gerouter.stop()
    suite.worker.stop()
    suite.run_webrctl("backup", "backup")
    suite.dispatch.stop()
    installation.repair_endpoints()
    start_on_empty_broker(suite, new_broker(), 30)
    suite.run_webrctl("dead", "replay", "--all")
    installation.assert_delivered_once()


def test_a_backup_under_traffic_has_every_event_accepted_before_it(suite, endpoint, new_broker):
    suite.start(make_subscriber("ci", url=endpoint.url), only=NO_WORKER)
    suite.publish_events(EVENT, *make_bodies(0, 300))
    accepted, stop = make_bodies(0, 300), threading.Event()

    def publish_events():
        while not stop.wait(0.005):
            suite.publish_events(EVENT, {"n": len(accepted)})
            accepted.append({"n": len(accepted)})

    publisher = threading.Thread(target=publish_events)
    publisher.start()
    try:
        accepted_count = len(accepted)
        output = suite.run_webrctl("backup", "backup").stdout
    finally:
        stop.set()
        publisher.join()
    saved_count = int(output.split(" undelivered")[0].split()[-1])
    assert saved_count >= accepted_count
    restore_to_empty_machine(suite)
    start_on_empty_broker(suite, new_broker(), saved_count)
    suite.run_webrctl("dead", "replay", "--all")
    assert endpoint.wait_for_bodies(saved_count) == make_bodies(0, saved_count)


def test_a_backup_has_spooled_deliveries(suite, endpoint, broker, new_broker):
    suite.start(make_subscriber("ci", url=endpoint.url), only=NO_WORKER)
    bodies = []

    def publish_and_count_spooled():
        bodies.append({"n": len(bodies)})
        suite.publish_events(EVENT, bodies[-1])
        wait_for_status(suite, "ci", backlog=len(bodies))
        return suite.get_metrics()["webr_dispatch_spooled_deliveries"]

    publish_and_count_spooled()
    with broker.apply_policy("^webr.deliver", {"max-length": 1, "overflow": "reject-publish"}):
        wait_until(lambda: publish_and_count_spooled() >= 3, "spooled deliveries")
        suite.run_webrctl("backup", "backup")
    restore_to_empty_machine(suite)
    start_on_empty_broker(suite, new_broker(), len(bodies))
    suite.run_webrctl("dead", "replay", "--all")
    assert endpoint.wait_for_bodies(len(bodies)) == bodies


def test_a_backup_fails_if_the_history_lacks_the_backlog(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url), only=NO_WORKER, history={"enabled": False})
    suite.run_webrctl("backup", "without-backlog")
    suite.publish_events(EVENT, *make_bodies(0, 3))
    suite.reload(history={"enabled": True})
    assert_backup_fails(suite, "undelivered events for ci are not in the history")


def test_a_backup_fails_if_the_history_is_trimmed_below_the_backlog(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url), only=NO_WORKER, history={"max_size": "1MiB"})
    suite.publish_events(EVENT, *({"text": make_padding(200_000, seed)} for seed in range(30)))
    assert_backup_fails(suite, "undelivered events for ci are not in the history")


def test_a_backup_fails_if_dead_letters_exceed_their_size_limit(suite, endpoint):
    endpoint.set_default_response(400)
    suite.start(make_subscriber("ci", url=endpoint.url, retry={"max_attempts": 1}), dead_letters={"max_size": "1MiB"})
    suite.publish_events(EVENT, *({"text": make_padding(200_000, seed)} for seed in range(10)))
    wait_for_dead_letters(suite, 10)
    assert_backup_fails(suite, "beyond dead_letters.max_size")


def start_with_pull_backlog(suite, broker):
    suite.start(make_subscriber("ci", event="orders", url="pull://", key="reader-key-0123456789"),
                events=[{"name": "orders", "input_schema": "CloudEventSchemaV1_0"}])
    suite.publish_events("orders", {"specversion": "1.0", "id": "1", "source": "shop", "type": "order"})
    wait_until(lambda: broker.get_depth("webr.pull.ci.ci") == 1, "the event to reach the pull queue")


def test_a_backup_has_the_events_that_wait_to_be_pulled(suite, broker, new_broker):
    start_with_pull_backlog(suite, broker)
    assert "1 undelivered events" in suite.run_webrctl("backup", "backup").stdout
    restore_to_empty_machine(suite)
    start_on_empty_broker(suite, new_broker(), 1)


def test_a_backup_fails_while_a_pull_queue_has_events_with_no_number(suite, broker):
    start_with_pull_backlog(suite, broker)
    broker.publish_messages("", "webr.pull.ci.ci", b"from an earlier release")
    assert_backup_fails(suite, "1 events that wait to be pulled")


def test_a_backup_fails_until_the_outbox_is_drained(suite, endpoint, broker):
    suite.start(make_subscriber("ci", url=endpoint.url), only=NO_WORKER)
    suite.gerouter.stop()
    suite.start(only=["gerouter"], broker_uri=broker.get_uri_for_port(allocate_port()))
    suite.publish_events(EVENT, {})
    suite.gerouter.stop()
    assert_backup_fails(suite, "holds events that the broker has not taken")
    suite.start(only=["gerouter"], broker_uri=broker.uri)
    assert "1 undelivered events" in suite.run_webrctl("backup", "backup").stdout


@pytest.mark.long
def test_a_backup_fails_on_a_standby_dispatcher(suite, endpoint, broker, new_suite):
    suite.start(make_subscriber("ci", url=endpoint.url), only=NO_WORKER)
    standby = new_suite(broker.uri).start(make_subscriber("ci", url=endpoint.url), only=["webr-dispatch"])
    assert_backup_fails(standby, "it is a standby")


def test_a_refused_restore_changes_nothing(suite):
    suite.start(only=["webr-dispatch"])
    suite.run_webrctl("backup", "backup")
    assert f"a daemon is running on {suite.state_dir}/dispatch" in get_refusal(suite, "restore", "backup")
    suite.stop()
    files = list_files(suite.state_dir)
    assert f"holds other data, such as {suite.state_dir}/dispatch" in get_refusal(suite, "restore", "backup")
    assert list_files(suite.state_dir) == files

    shutil.rmtree(suite.state_dir)
    contents = (suite.directory / "backup").read_bytes()
    middle_offset = len(contents) // 2
    for damaged, cause in [(contents[:middle_offset] + bytes([contents[middle_offset] ^ 1])
                            + contents[middle_offset + 1:], "is damaged"),
                           (contents[:-1], "is truncated"), (contents + b"\n", "checksum"), (b"", "is not a file that"),
                           (contents.replace(b"dispatch/history.db", b"../patch/history.db"), "name is invalid"),
                           (contents[:8] + b"\x02" + contents[9:], "format version 2")]:
        (suite.directory / "damaged").write_bytes(damaged)
        assert cause in get_refusal(suite, "restore", "damaged")
        assert not suite.state_dir.exists()


@pytest.mark.long
def test_an_earlier_copy_of_the_brokers_data_directory_is_restored(new_suite, new_node, endpoint, tmp_path):
    node = new_node()
    suite = new_suite(node.vhost.uri).start(make_subscriber("ci", url=endpoint.url, retry={"delays": ["1h"]}))
    endpoint.set_default_response(503)
    suite.publish_events(EVENT, *make_bodies(0, 10))
    wait_for_status(suite, "ci", backlog=10, state="retrying")
    node.stop()
    shutil.copytree(node.directory / "data", tmp_path / "copy")
    node.start()
    endpoint.set_default_response(200)
    wait_until(lambda: suite.run_webrctl("retry", "ci", check=False) and endpoint.wait_for_accepted(0), "the retry")
    for body in make_bodies(10, 40):
        suite.publish_events(EVENT, body)
    wait_for_status(suite, "ci", backlog=0, delivered=50)
    endpoint.set_default_response(503)
    suite.publish_events(EVENT, *make_bodies(50, 10))
    wait_for_status(suite, "ci", backlog=10, state="retrying")

    suite.stop()
    node.stop()
    shutil.rmtree(node.directory / "data")
    shutil.copytree(tmp_path / "copy", node.directory / "data")
    node.start()
    start_on_empty_broker(suite, node.vhost, 10)
    suite.run_webrctl("dead", "replay", "--all")
    suite.start()
    suite.publish_events(EVENT, *make_bodies(60, 100))
    wait_for_status(suite, "ci", backlog=110, state="retrying")
    endpoint.set_default_response(200)
    suite.run_webrctl("retry", "ci")
    endpoint.wait_for_accepted(70)
    suite.stop()
    suite.start()
    wait_for_status(suite, "ci", backlog=0, dead=0, state="flowing")
    assert [request.json for request in endpoint.wait_for_accepted(160)] == make_bodies(0, 160)
    assert list_all_items(suite, "history", state="waiting") == []
    suite.run_webrctl("status", "--check")
