"""Peers that drop SYNs, as a firewall does."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

import socket
import threading

import pytest

from support import make_subscriber
from support.gerrit import gerrit, get_change_numbers, make_event
from support.gerrit_events_log import EventsLog
from support.process import run_command
from support.server import shut_down_socket
from support.settings import EVENT
from support.syn_drop import SynDropper, drop_syns, make_hosts_prefix


def test_a_silent_endpoint_times_out_and_receives_its_event_after_recovery(suite, endpoint, new_endpoint):
    healthy = new_endpoint()
    with drop_syns(endpoint):
        suite.start(make_subscriber("silent", url=endpoint.url, timeout="500ms", retry={"delays": ["10ms"] * 100}),
                    make_subscriber("healthy", url=healthy.url))
        suite.publish_events(EVENT, {"n": 1})
        suite.worker.wait_for_log("no connection within 0.5 s", count=2)
        suite.publish_events(EVENT, {"n": 2})
        assert healthy.wait_for_bodies(2) == [{"n": 1}, {"n": 2}]
    assert endpoint.wait_for_bodies(2) == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize("silent_addresses", [["127.0.0.1"], ["127.0.0.1", "127.0.0.2"], ["::1"]], ids=",".join)
def test_the_first_attempt_reaches_the_healthy_address(suite, endpoint, servers, tmp_path, silent_addresses):
    # getaddrinfo() sorts by the longest prefix shared with the source address, so the healthy one comes last.
    prefix = make_hosts_prefix(tmp_path / "hosts", "hook.localdomain", [*silent_addresses, "127.0.0.9"])
    if run_command(*prefix, "true", check=False).returncode:
        pytest.skip("needs the right to create a mount namespace")
    endpoint.stop()
    listener = servers.enter_context(socket.create_server(("127.0.0.9", endpoint.port)))
    servers.callback(shut_down_socket, listener)
    threading.Thread(target=endpoint._accept, args=[listener], daemon=True).start()
    for address in silent_addresses:
        servers.enter_context(SynDropper(endpoint.port, address))
    suite.start(make_subscriber("ci", url=f"http://hook.localdomain:{endpoint.port}/", timeout="4s"),
                only=["gerouter", "webr-dispatch"])
    suite.worker.command = [*prefix, *suite.worker.command]
    suite.worker.start()
    suite.publish_events(EVENT, {"n": 1})
    endpoint.wait_for_accepted(1)
    suite.worker.restart()
    suite.publish_events(EVENT, {"n": 2})
    assert endpoint.wait_for_bodies(2) == [{"n": 1}, {"n": 2}]
    assert "attempt 1" not in suite.worker.log


@pytest.mark.long
def test_gerouter_catches_up_after_its_events_log_dropped_syns(suite, broker, gerrit, servers):
    gerrit.log = servers.enter_context(EventsLog())
    queue = broker.bind_queue("gerrit.event")
    suite.start(only=["gerouter"], gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    gerrit.emit_events(make_event(0))
    assert get_change_numbers(message.json for message in broker.consume_messages(queue, 1)) == [0]
    gerrit.stop()
    gerrit.log.store_events(make_event(1), delay_s=0)
    with drop_syns(gerrit.log):
        gerrit.start()
        suite.gerouter.wait_for_log("no connection within", timeout_s=120)
    assert get_change_numbers(message.json for message in broker.consume_messages(queue, 1)) == [1]
