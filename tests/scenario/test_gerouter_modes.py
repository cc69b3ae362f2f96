"""gerouter's start-up modes, and adding and removing Gerrits."""

import resource

from support import get_program_path, wait_until
from support.gerrit import gerrit as gerrit_fixture, get_change_numbers, make_event
from support.process import run_command
from support.settings import EVENT, make_broker

gerrit = gerrit_fixture


def consume_numbers(broker, queue, count):
    return get_change_numbers(message.json for message in broker.consume_messages(queue, count))


def store_events(suite, relay, gerrit):
    """Leaves events 0 to 2 in the Gerrit's outbox, with gerouter running and the broker unreachable."""
    relay.refuse_connections()
    suite.start(only=["gerouter"], broker_uri=relay.uri, gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    gerrit.emit_events(*map(make_event, range(3)))
    wait_until(lambda: suite.get_metrics("ingest")['webr_outbox_events{outbox="review"}'] == 3,
               "the events to be stored")


def test_names_are_listed_and_a_wrong_one_is_explained(suite, gerrit):
    suite.configure(gerrits=[gerrit.make_settings()])
    assert run_command(get_program_path("gerouter"), "-c", suite.config).stdout == \
        "---\n:gerrit:\n- review\n:broker:\n- main\n"
    unknown = run_command(get_program_path("gerouter"), "-c", suite.config, "-n", "reveiw", check=False)
    assert unknown.returncode == 1 and "no Gerrit named reveiw" in unknown.stderr
    assert run_command(get_program_path("gerouter"), "-c", suite.config, "--all", "--http", check=False).returncode == 2


def test_the_listener_and_a_bridge_run_side_by_side_but_not_twice(suite, broker, gerrit):
    queue = broker.bind_queue("gerrit.event")
    suite.configure(gerrits=[gerrit.make_settings()])
    suite.add_daemon("gerouter", "--http").start()
    suite.add_daemon("gerouter", "-n", "review", "-i", "gerrit", has_listener=False).start()
    gerrit.wait_for_stream()
    gerrit.emit_events(make_event(1))
    suite.publish_events(EVENT, {})
    assert broker.consume_messages(queue, 1)[0].properties.app_id == "gerrit"

    second_instance = suite.add_daemon("gerouter", "-n", "review", has_listener=False).start()
    assert second_instance.wait() == 1 and "another process holds" in second_instance.log
    assert gerrit.stream_count == 1


def test_a_reload_adds_moves_and_removes_a_gerrit(suite, broker, new_broker, gerrit):
    other = new_broker()
    queue, other_queue = broker.bind_queue("gerrit.event"), other.bind_queue("gerrit.event")
    suite.start(only=["gerouter"], brokers=[make_broker(broker.uri), make_broker(other.uri, "other")])
    suite.reload(gerrits=[gerrit.make_settings(broker="main")])
    gerrit.wait_for_stream()
    gerrit.emit_events(make_event(1))
    assert consume_numbers(broker, queue, 1) == [1]

    suite.reload(gerrits=[gerrit.make_settings(broker="other")])
    gerrit.wait_for_stream(2)
    gerrit.emit_events(make_event(2))
    assert consume_numbers(other, other_queue, 1) == [2]

    suite.reload(gerrits=None)
    wait_until(lambda: not gerrit.connections, "the connection to close")


def test_a_gerrit_removed_by_a_reload_still_has_its_events_sent(suite, broker, relay, gerrit):
    queue = broker.bind_queue("gerrit.event")
    store_events(suite, relay, gerrit)
    suite.reload(gerrits=None)
    relay.restore()
    assert consume_numbers(broker, queue, 3) == [0, 1, 2]


def test_an_outbox_left_behind_is_reported_and_can_be_drained(suite, broker, relay, gerrit):
    queue = broker.bind_queue("gerrit.event")
    store_events(suite, relay, gerrit)
    suite.stop()
    relay.restore()
    suite.start(only=["gerouter"], gerrits=None)
    suite.gerouter.wait_for_log("outbox review holds 3 events.*--drain")
    assert suite.get_metrics("ingest")['webr_outbox_left_behind_events{outbox="review"}'] == 3

    suite.stop()
    assert suite.add_daemon("gerouter", "--drain", has_listener=False).start().wait() == 0
    assert consume_numbers(broker, queue, 3) == [0, 1, 2]


def test_a_gerrits_events_bypass_a_full_disk(suite, broker, gerrit):
    queue = broker.bind_queue("gerrit.event")
    suite.start(only=["gerouter"], gerrits=[gerrit.make_settings()])
    gerrit.wait_for_stream()
    resource.prlimit(suite.gerouter.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    gerrit.emit_events(*(make_event(n, comment="x" * 10_000) for n in range(1000)))
    assert consume_numbers(broker, queue, 1000) == list(range(1000))
    suite.gerouter.wait_for_log("outbox review: .*safe only while the broker takes them")
    assert "rebuilt" not in suite.gerouter.log


def test_a_full_outbox_pauses_a_gerrit_and_loses_nothing_that_it_sent(suite, broker, relay, gerrit):
    queue = broker.bind_queue("gerrit.event")
    suite.configure(outbox={"max_size": "1KiB"})
    store_events(suite, relay, gerrit)
    suite.gerouter.wait_for_log("outbox review is full")
    gerrit.emit_events(*map(make_event, range(3, 300)))
    relay.restore()
    assert consume_numbers(broker, queue, 300) == list(range(300))
