"""The fault run's second configuration: a three-node cluster that splits, and a standby worker on another node."""

import time
from functools import partial

import yaml

from support import allocate_port, web
from support.settings import make_broker, merge_settings

from .catalogue import Fault
from .checker import TAKEOVER_WINDOW_S
from .harness import Harness

NODE_SETTINGS = ["net_ticktime = 5", "cluster_partition_handling = pause_minority"]
ERLANG_FLAGS = "-kernel net_setuptime 2"
SPLIT_S = 15  # long enough for the majority to evict the isolated node and move its consumers
EVENTS_PER_SECOND = 300


class ClusterHarness(Harness):
    def __init__(self, suite, cluster, servers, seed):
        super().__init__(suite, cluster.nodes[2].vhost, servers, seed)
        self.cluster = cluster

    def start_daemons(self):
        suite = self.suite.start(brokers=[make_broker(self.cluster.get_uris(0), heartbeat="1s")])
        listen = f"127.0.0.1:{allocate_port()}"
        config_path = suite.directory / "standby.yaml"
        config_path.write_text(yaml.safe_dump(merge_settings(suite.settings, {
            "state_dir": str(suite.directory / "standby-state"), "worker": {"listen": listen},
            "brokers": [make_broker(self.cluster.get_uris(1), heartbeat="1s")]})))
        standby = suite.add_daemon("webr-worker", config=config_path)
        standby.is_healthy = partial(web.returns_200, f"http://{listen}/healthz")
        standby.start()


def publish_for_duration(harness, duration_s):
    for _ in range(duration_s):
        harness.publish_events(EVENTS_PER_SECOND)
        time.sleep(1)


def isolate_node(index, harness):
    with harness.lock:
        harness.checker.allow_takeover()
    publish_for_duration(harness, TAKEOVER_WINDOW_S)
    with harness.cluster.isolate_node(harness.cluster.nodes[index]):
        publish_for_duration(harness, SPLIT_S)
    harness.cluster.wait_until_rejoined(harness.cluster.nodes[index])
    for daemon in harness.suite.daemons:
        daemon.wait_until_healthy()


PARTITIONS = [Fault(f"isolation of node{index + 1}", "cluster", partial(isolate_node, index), 1, is_exclusive=True)
              for index in range(3)]
