"""Three RabbitMQ nodes on loopback, as one cluster."""

import contextlib
import secrets
import shutil

from .node import NO_BUSY_WAITING, Node
from .ports import allocate_port, is_listening
from .process import Process
from .relay import Relay
from .waiting import wait_until

NODE_NAMES = ["node1", "node2", "node3"]
STREAMS = ["webr.journal", "webr.registry"]


def get_erlang_name(node):
    return f"{node.directory.name}@localhost"


def add_replica(node, stream, name):
    """Returns False if RabbitMQ refuses because another replica is out of sync."""
    try:
        node.run_ctl("add_replica", stream, name, tool="rabbitmq-streams")
    except AssertionError as error:
        if "out_of_sync_replica" in str(error):
            return False
        raise
    return True


def is_stream_coordinator(node, name):
    return name in node.run_ctl("eval", "element(2, ra:members({rabbit_stream_coordinator, node()})).")


class Cluster:
    """`settings` are lines for each node's rabbitmq.conf, and `erlang_flags` are for its VM."""

    def __init__(self, directory, *settings, erlang_flags=""):
        self._epmd_port = allocate_port()
        self._epmd = Process(["sh", "-c", 'PATH="${RABBITMQ_BIN:-/usr/bin}:$PATH" exec epmd'], directory / "epmd.log",
                             {"ERL_EPMD_PORT": self._epmd_port, "ERL_EPMD_ADDRESS": "127.0.0.1"})
        lines = ["cluster_formation.peer_discovery_backend = classic_config", *settings,
                 *(f"cluster_formation.classic_config.nodes.{name} = {name}@localhost" for name in NODE_NAMES)]
        env = {"BROKER_EPMD_PORT": self._epmd_port, "BROKER_ERLANG": f"{NO_BUSY_WAITING} +S 1 {erlang_flags}"}
        self.nodes = [Node(directory / name, "\n".join(lines), env=env) for name in NODE_NAMES]
        self._relays = {node: Relay(node.port) for node in self.nodes}
        cookie = secrets.token_hex()
        for node in self.nodes:
            (node.directory / ".erlang.cookie").touch(0o600)
            (node.directory / ".erlang.cookie").write_text(cookie)

    def get_uris(self, first_index=0):
        """Returns every node's URI, starting with the node at `first_index`."""
        return [node.vhost.get_uri_for_port(self._relays[node].port)
                for node in self.nodes[first_index:] + self.nodes[:first_index]]

    def get_other_node(self, node):
        return next(peer for peer in self.nodes if peer is not node)

    def replace_node(self, node):
        """Replaces the stopped `node` with an empty one, by the steps in docs/clustering.md."""
        survivor, name = self.get_other_node(node), get_erlang_name(node)
        self._relays[node].refuse_connections()
        shutil.rmtree(node.directory / "data")
        survivor.run_ctl("forget_cluster_node", name)
        wait_until(lambda: not is_stream_coordinator(survivor, name), f"the stream coordinator to remove {name}", 180)
        node.start()
        node.run_ctl("stop_app")
        node.run_ctl("join_cluster", get_erlang_name(survivor))
        node.run_ctl("start_app")
        survivor.run_ctl("grow", name, "all", tool="rabbitmq-queues")
        for stream in STREAMS:
            wait_until(lambda: add_replica(survivor, stream, name), f"a replica of {stream}", 180)
        wait_until(lambda: is_stream_coordinator(survivor, name), f"the stream coordinator to add {name}", 180)
        self._relays[node].restore()

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._epmd)
            wait_until(lambda: is_listening(self._epmd_port), "epmd to listen")
            for node in self.nodes:
                stack.enter_context(self._relays[node])
                stack.callback(node.start(wait=False).kill)
            for node in self.nodes:
                node.wait_until(node.is_ready, "the cluster to form", 300)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()
