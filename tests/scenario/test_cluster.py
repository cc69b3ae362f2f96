"""Three broker nodes and two machines, each with every daemon. Any one part may be lost, with all that it stored."""

import contextlib
import shutil
import sqlite3
import time

import pytest

from support import PUBLISHER, make_subscriber, wait_until
from support.cluster import Cluster
from support.dead_letters import read_dead_letter_headers
from support.deliveries import deduplicate_requests, wait_for_all_deliveries
from support.operations import get_json
from support.registration import REGISTRATIONS_PATH, Api
from support.settings import EVENT
from support.traffic import Traffic

MAX_PAUSE_S = 15
SYNC_EVENT = "Artifact.Presubmit"
SETTINGS = {"events": [{"name": EVENT}, {"name": SYNC_EVENT, "type": "sync"}], "subscribers": [
    make_subscriber("rule", event=SYNC_EVENT, url="webr://", script="$outmessage = $inmessage;")]}
STATE_DIRECTORIES = {"gerouter": ["gerouter", "outbox"], "dispatch": ["dispatch"], "worker": ["worker"]}


class Site:
    """The machines, behind a balancer. The subscriber is registered, and has a dead letter."""

    def __init__(self, cluster, new_suite, new_relay, endpoint):
        self.cluster, self.endpoint = cluster, endpoint
        self.machines = [new_suite(cluster.get_uris(first)).start(**SETTINGS) for first in (0, 1)]
        self.pauses = {}
        self._balancer = new_relay(None)
        self.publish_through(self.machines[0])

        api = Api(self.machines[1])
        api.post(f"{REGISTRATIONS_PATH}/subscribers", name="ci")
        api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="ci", event=EVENT, url=endpoint.url)
        endpoint.set_responses(400)
        self.machines[0].publish_events(EVENT, "\"refused\"")
        read_dead_letter_headers(cluster.nodes[0].vhost, 1)
        # Until the outcome is in the journal, the loss of its worker may repeat the request.
        wait_until(lambda: get_json(self.machines[0], "outcomes")["items"], "the outcome")
        endpoint.received.clear()

    def get_url(self, _):
        return f"http://127.0.0.1:{self._balancer.port}"

    def publish_through(self, machine):
        self._ingest_machine = machine
        self._balancer.target_port = int(machine.get_url("ingest").rpartition(":")[2])

    @contextlib.contextmanager
    def measure_failover(self, component, traffic):
        """Records the time from the failure until a new event is delivered and a SYNC event gets a response."""
        self._wait_for_delivery(traffic)
        self._wait_for_sync_response()
        start = time.monotonic()
        yield
        self._wait_for_delivery(traffic)
        delivered_s = time.monotonic() - start
        self._wait_for_sync_response()
        self.pauses[component] = time.monotonic() - start
        print(f"After the loss of {component}: a delivery by {delivered_s:.1f} s, "
              f"an answer by {self.pauses[component]:.1f} s")

    def _wait_for_delivery(self, traffic):
        seen = len(self.endpoint.received)
        expected = {"publisher": 0, "n": traffic.accepted[0] + 1}
        wait_until(lambda: expected in (request.json for request in self.endpoint.received[seen:]), expected, 60)

    def _wait_for_sync_response(self):
        wait_until(lambda: self._ingest_machine.post_ingest(f"/inbox/v4/{SYNC_EVENT}/{PUBLISHER}", [1]).json == [1],
                   "a SYNC response", 60)

    def destroy_daemon(self, machine, name, traffic):
        daemon = getattr(machine, name)
        with self.measure_failover(f"{name} {self.machines.index(machine) + 1}", traffic):
            if name == "gerouter":
                self._freeze_with_empty_outbox(machine)
                self.publish_through(next(other for other in self.machines if other is not machine))
            daemon.kill()
            for directory in STATE_DIRECTORIES[name]:
                shutil.rmtree(machine.state_dir / directory)
        daemon.start()

    @staticmethod
    def _freeze_with_empty_outbox(machine):
        """Events in an outbox are accepted but unconfirmed, and would be lost with the state directory."""
        def is_empty():
            machine.gerouter.freeze()
            copy = shutil.copytree(machine.state_dir / "outbox/@http", machine.directory / "copy", dirs_exist_ok=True)
            with contextlib.closing(sqlite3.connect(copy / "outbox.db")) as outbox:
                return outbox.execute("SELECT * FROM fragments").fetchone() is None or machine.gerouter.thaw()
        wait_until(is_empty, "an empty outbox")

    def assert_nothing_is_lost(self, traffic, new_suite):
        traffic.assert_delivered_in_order(
            deduplicate_requests(wait_for_all_deliveries(self._ingest_machine, self.endpoint)))
        for machine in self.machines:
            machine.stop()
        running = [node for node in self.cluster.nodes if node.is_running]
        assert [letter["attempts"] for letter in read_dead_letter_headers(running[0].vhost, 1)] in (["1"], [1])
        new_instance = new_suite(running[-1].vhost.uri).start(only=["webr-dispatch"], events=SETTINGS["events"])
        wait_until(lambda: Api(new_instance).list_names("subscribers") == ["ci"],
                   "the registration to be read from the broker")


@pytest.fixture
def new_site(tmp_path, servers, new_suite, new_relay, endpoint):
    def create_site(*settings, **options):
        return Site(servers.enter_context(Cluster(tmp_path, *settings, **options)), new_suite, new_relay, endpoint)
    return create_site


@pytest.mark.long
def test_any_one_daemon_can_be_lost_with_its_directory_and_then_the_third_node(new_site, new_suite):
    site = new_site()
    with Traffic(site, publisher_count=2) as traffic:
        # Workers first, while the journal is short: a worker with no state reads all of it.
        for name in reversed(STATE_DIRECTORIES):
            for machine in site.machines:
                site.destroy_daemon(machine, name, traffic)
        with site.measure_failover("node3", traffic):
            site.cluster.nodes[2].kill()
    site.assert_nothing_is_lost(traffic, new_suite)
    assert max(site.pauses.values()) < MAX_PAUSE_S


@pytest.mark.long
def test_a_lost_node_is_replaced_and_then_another_can_be_lost(new_site, new_suite):
    site = new_site()
    first, second, _ = site.cluster.nodes
    with Traffic(site, publisher_count=2) as traffic:
        with site.measure_failover("node1", traffic):
            first.kill()
        site.cluster.replace_node(first)
        with site.measure_failover("node2", traffic):
            second.kill()
    site.assert_nothing_is_lost(traffic, new_suite)
    assert max(site.pauses.values()) < MAX_PAUSE_S


@pytest.mark.long
def test_a_node_can_become_unresponsive(new_site, new_suite):
    site = new_site("net_ticktime = 5", erlang_flags="-kernel net_setuptime 2")
    node = site.cluster.nodes[0]
    with Traffic(site, publisher_count=2) as traffic, site.measure_failover("node1", traffic):
        node.freeze()
    node.kill()
    site.assert_nothing_is_lost(traffic, new_suite)
    assert site.pauses["node1"] < MAX_PAUSE_S


def test_the_node_that_leads_every_queue_can_be_lost(new_site, new_suite):
    site = new_site("queue_leader_locator = client-local")
    with Traffic(site, publisher_count=2) as traffic, site.measure_failover("node1", traffic):
        site.cluster.nodes[0].kill()
    site.assert_nothing_is_lost(traffic, new_suite)
