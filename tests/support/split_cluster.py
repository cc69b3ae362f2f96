"""Three RabbitMQ nodes, each in its own network namespace, on a bridge in a fourth that the test itself enters.

No interface leads out of these namespaces, and the kernel removes them when their last process exits."""

import contextlib
import ctypes
import os
import secrets

from .node import NO_BUSY_WAITING, Node
from .process import Process, run_command
from .waiting import wait_until

REJOIN_TIMEOUT_S = 45
CLONE_NEWNET = 0x40000000
BRIDGE_ADDRESS = "192.0.2.254"
NODE_ADDRESSES = {"node1": "192.0.2.1", "node2": "192.0.2.2", "node3": "192.0.2.3"}
EPMD_PORT = 4369


def can_create_namespaces():
    return run_command("unshare", "--net", "--uts", "ip", "link", "add", "type", "veth", check=False).returncode == 0


def _call_libc(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def enter_private_network():
    """Moves this thread, and the threads and processes that it then starts, into a new network namespace."""
    with open("/proc/thread-self/ns/net") as original:
        _call_libc("unshare", CLONE_NEWNET)
        try:
            run_command("ip", "-batch", "-", input="link set lo up\nlink add bridge0 type bridge\n"
                        f"address add {BRIDGE_ADDRESS}/24 dev bridge0\nlink set bridge0 up\n")
            yield
        finally:
            _call_libc("setns", original.fileno(), CLONE_NEWNET)


def count_members(node):
    """Without statistics RabbitMQ 4.2 answers 500 to GET /nodes, but each virtual host names the running nodes."""
    return len(node.call_api("GET", "/vhosts/%2F")["cluster_state"])


class SplitCluster:
    """`settings` are lines for each node's rabbitmq.conf, and `erlang_flags` are for its VM."""

    def __init__(self, directory, *settings, erlang_flags=""):
        self._directory, self._erlang_flags = directory, erlang_flags
        self._settings = "\n".join([
            "loopback_users = none", "cluster_formation.peer_discovery_backend = classic_config", *settings,
            *(f"cluster_formation.classic_config.nodes.{name} = {name}@{host}"
              for name, host in NODE_ADDRESSES.items())])
        self.nodes = []
        self._prefixes = {}  # by node: the command prefix that enters its namespaces

    def get_uris(self, first_index=0):
        return [node.vhost.uri for node in self.nodes[first_index:] + self.nodes[:first_index]]

    @contextlib.contextmanager
    def isolate_node(self, node):
        """Drops all packets between `node` and the other nodes. Clients still reach every node."""
        peers = ", ".join(peer.host for peer in self.nodes if peer is not node)
        run_command(*self._prefixes[node], "nft", "-f", "-", input=f"""table ip split {{
            chain input {{ type filter hook input priority 0; ip saddr {{ {peers} }} drop; }}
            chain output {{ type filter hook output priority 0; ip daddr {{ {peers} }} drop; }}
        }}\n""")
        yield
        run_command(*self._prefixes[node], "nft", "delete", "table", "ip", "split")

    def wait_until_ready(self):
        for node in self.nodes:
            node.wait_until(node.is_ready, f"{node.directory.name} to join the cluster", 300)

    def wait_until_rejoined(self, node):
        """RabbitMQ 3.10 can deadlock in Erlang's global name server when it resumes after pause_minority."""
        try:
            node.wait_until(node.is_ready, f"{node.directory.name} to rejoin the cluster", REJOIN_TIMEOUT_S)
        except TimeoutError:
            print(f"{node.directory.name} did not rejoin within {REJOIN_TIMEOUT_S} s; restarting it", flush=True)
            node.kill()
            node.start(wait=False)
        self.wait_until_ready()

    def _create_namespace(self, stack, name, host):
        """Returns the namespace's command prefix. The host name is the address, so stream replicas can resolve it."""
        holder = stack.enter_context(Process(
            ["unshare", "--net", "--uts", "sh", "-c", 'hostname "$0" && echo ready && exec sleep infinity', host],
            self._directory / f"{name}-namespace.log"))
        wait_until(lambda: "ready" in holder.log, f"the namespace of {name}")
        prefix = ["nsenter", "--target", holder.pid, "--net", "--uts"]
        run_command("ip", "-batch", "-", input=f"link add {name} type veth peer name eth0 netns {holder.pid}\n"
                    f"link set {name} master bridge0 up\n")
        run_command(*prefix, "ip", "-batch", "-",
                    input=f"link set lo up\naddress add {host}/24 dev eth0\nlink set eth0 up\n")
        return prefix

    def _start_node(self, stack, name, host, cookie):
        prefix = self._create_namespace(stack, name, host)
        stack.enter_context(Process([*prefix, "sh", "-c", 'PATH="${RABBITMQ_BIN:-/usr/bin}:$PATH" exec epmd'],
                                    self._directory / f"{name}-epmd.log", {"ERL_EPMD_PORT": EPMD_PORT}))
        node = Node(self._directory / name, self._settings, host=host, env={
            "BROKER_ADDRESS": host, "BROKER_EPMD_PORT": EPMD_PORT,
            "BROKER_ERLANG": f"{NO_BUSY_WAITING} +S 1 {self._erlang_flags}"})
        node.command[:0] = self._prefixes[node] = prefix
        (node.directory / ".erlang.cookie").touch(0o600)
        (node.directory / ".erlang.cookie").write_text(cookie)
        stack.callback(node.start(wait=False).kill)
        self.nodes.append(node)

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            stack.enter_context(enter_private_network())
            cookie = secrets.token_hex()
            for name, host in NODE_ADDRESSES.items():
                self._start_node(stack, name, host, cookie)
            self.wait_until_ready()
            for node in self.nodes:
                wait_until(lambda: count_members(node) == len(self.nodes), "the cluster to form", 120)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()
