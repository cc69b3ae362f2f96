"""The scenario tests' fixtures. docs/testing.md shows them in use."""

import contextlib
import itertools
import os
import tempfile
from pathlib import Path

import pytest

from support import ROOT, allocate_port, wait_until
from support.certificates import Certificates
from support.disk import Disk
from support.endpoint import Endpoint
from support.node import Management, Node
from support.relay import Relay
from support.suite import Suite

NODE_PORT_VARIABLE = "WEBR_TEST_BROKER_PORT"


def start_shared_node(config):
    """Exports the node's port in NODE_PORT_VARIABLE, where parallel pytest workers read it."""
    if NODE_PORT_VARIABLE not in os.environ:
        directory = tempfile.TemporaryDirectory(prefix="webr-broker-")
        node = Node(Path(directory.name, "shared")).start(wait=False)
        config.add_cleanup(directory.cleanup)
        config.add_cleanup(node.kill)
        os.environ[NODE_PORT_VARIABLE] = str(node.port)


def pytest_configure(config):
    if config.getoption("numprocesses"):
        start_shared_node(config)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("long"):
            item.add_marker(pytest.mark.timeout(3600))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    directory = getattr(item, "funcargs", {}).get("tmp_path")
    if report.failed and directory:
        for path in sorted([*directory.glob("*.log"), *directory.glob("*/*.log")]):
            report.sections.append((str(path), "\n".join(path.read_text(errors="replace").splitlines()[-40:])))


@pytest.fixture(scope="session")
def shared_node(pytestconfig):
    start_shared_node(pytestconfig)
    node = Management(int(os.environ[NODE_PORT_VARIABLE]))
    wait_until(node.is_ready, f"RabbitMQ on port {node.port}, with management on {node.port + 1}", 150)
    return node


@pytest.fixture
def servers():
    """An ExitStack for the servers that the daemons connect to. It is closed after the daemons stop."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def new_broker(shared_node, servers):
    def create_vhost():
        vhost = shared_node.create_vhost()
        servers.callback(vhost.delete)
        return vhost
    return create_vhost


@pytest.fixture
def broker(new_broker):
    return new_broker()


@pytest.fixture
def new_node(tmp_path, servers):
    numbers = itertools.count(1)
    return lambda *settings, **options: servers.enter_context(
        Node(tmp_path / f"node{next(numbers)}", "\n".join(settings), **options))


@pytest.fixture
def new_relay(servers):
    return lambda port: servers.enter_context(Relay(port))


@pytest.fixture
def relay(broker, new_relay):
    relay = new_relay(broker.port)
    relay.uri = broker.get_uri_for_port(relay.port)
    return relay


@pytest.fixture
def new_endpoint(servers):
    return lambda tls=None: servers.enter_context(Endpoint(tls))


@pytest.fixture
def endpoint(new_endpoint):
    return new_endpoint()


@pytest.fixture
def new_suite(tmp_path, servers):
    numbers, unreachable_uri = itertools.count(1), f"amqp://127.0.0.1:{allocate_port()}"
    with contextlib.ExitStack() as stack:
        yield lambda uri=unreachable_uri: stack.enter_context(Suite(tmp_path / f"suite{next(numbers)}", uri))


@pytest.fixture
def suite(broker, new_suite):
    suite = new_suite(broker.uri)
    suite.reachable_uri = broker.uri
    return suite


@pytest.fixture
def disk(suite, servers):
    disk = servers.enter_context(Disk(suite))
    if not disk.is_mounted:
        pytest.skip("needs the privilege to mount a tmpfs")
    return disk


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def samples():
    return ROOT / os.environ.get("WEBR_TEST_SAMPLES", "tests/data")
