"""Faults that destroy stored data. Each takes the Harness, and leaves one copy of every routed event intact.
Each starts after an audit, with the publishers paused and nothing outstanding. The next audit checks the outcome."""

import contextlib
import shutil

from support import wait_until
from support.process import run_command

from . import workload
from .sink import Connection

BACKLOG_SIZE = 300
PAGE_SIZE = 4096
ALL_NAMES = [subscriber.name for subscriber in workload.SUBSCRIBERS]


@contextlib.contextmanager
def stop_daemon(harness, name):
    getattr(harness.suite, name).stop()
    yield
    harness.start_daemon(name, was_killed=False)
    getattr(harness.suite, name).wait_until_healthy()


@contextlib.contextmanager
def build_backlog(harness, stops_worker):
    """Yields with the publishers paused, webr.dispatch routed, and deliveries waiting until the block ends."""
    with stop_daemon(harness, "worker") if stops_worker else harness.sink.force_response(Connection.request_delay):
        harness.publish_events(BACKLOG_SIZE)
        harness.audit_backlog({"no_worker"} if stops_worker else {"retrying", "holding"})
        yield


def allow_loss(harness, names):
    with harness.lock:
        harness.checker.allow_loss(names)


def choose_queues(harness):
    """Returns two subscribers' queues. The other subscribers must lose nothing."""
    names = harness.random.sample(ALL_NAMES, 2)
    allow_loss(harness, names)
    return [f"webr.deliver.{name}" for name in names]


def maybe_publish_more(harness):
    """A loss shows as a gap if deliveries follow it, and otherwise only as an empty queue."""
    if harness.random.random() < 0.5:
        harness.publish_events(BACKLOG_SIZE)


def purge_delivery_queues(harness):
    with build_backlog(harness, stops_worker=True):  # a purge skips unacknowledged messages
        for queue in choose_queues(harness):
            harness.vhost.purge_queue(queue)
        maybe_publish_more(harness)


def delete_delivery_queues(harness):
    with build_backlog(harness, stops_worker=harness.random.random() < 0.5):
        for queue in choose_queues(harness):
            harness.vhost.delete_queue(queue)
        maybe_publish_more(harness)


def apply_policy(definition, remaining_depth, harness):
    queues = choose_queues(harness)
    with stop_daemon(harness, "worker"):
        with harness.vhost.apply_policy(f"^({'|'.join(queues)})$", definition):
            harness.publish_events(3 * BACKLOG_SIZE)
            harness.publishers.pause()
            # A quorum queue may exceed max-length by one message.
            wait_until(lambda: all(harness.vhost.get_depth(queue) <= remaining_depth + 1 for queue in queues),
                       f"the policy {definition} to drop messages")
        maybe_publish_more(harness)


def create_dead_letters(harness):
    harness.sink.inject_responses(Connection.reject, 3)
    harness.publish_events(BACKLOG_SIZE)
    harness.audit_backlog({"flowing"})
    harness.sink.inject_responses(Connection.reject, 0)


def destroy_dead_letters(method_name, harness):
    create_dead_letters(harness)
    getattr(harness.vhost, method_name)("webr.dead")
    maybe_publish_more(harness)


def replace_broker_data(harness, copy_directory):
    """Events that are published while the broker is down wait in gerouter's outbox."""
    create_dead_letters(harness)
    with build_backlog(harness, stops_worker=harness.random.random() < 0.5):
        allow_loss(harness, ALL_NAMES)
        harness.node.kill()
        maybe_publish_more(harness)
        shutil.rmtree(harness.node.directory / "data")
        if copy_directory:
            copy_directory.rename(harness.node.directory / "data")
        harness.node.start()


def wipe_broker(harness):
    replace_broker_data(harness, None)


def restore_broker(harness):
    """The copy has a backlog that is delivered before the restore, and lacks a later backlog and later dead letters."""
    copy_directory = harness.node.directory / "data-copy"
    with build_backlog(harness, stops_worker=True):
        harness.node.freeze()
        run_command("cp", "-a", harness.node.directory / "data", copy_directory)
        harness.node.thaw()
    replace_broker_data(harness, copy_directory)


def zero_page(harness, relative_path):
    """Zeroes one page that is not zero already."""
    path = harness.suite.state_dir / relative_path
    content = path.read_bytes()
    offsets = [index for index in range(0, len(content), PAGE_SIZE) if any(content[index:index + PAGE_SIZE])]
    offset = offsets[int(harness.random.random() * len(offsets))]  # one random number, whatever the file's size
    print(f"zeroing page {offset // PAGE_SIZE + 1} of {len(content) // PAGE_SIZE} in {relative_path}", flush=True)
    harness.auditor.is_file_damaged = True
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(bytes(min(PAGE_SIZE, len(content) - offset)))


def damage_state_file(name, relative_path, harness):
    create_dead_letters(harness)
    with build_backlog(harness, stops_worker=False), stop_daemon(harness, name):
        zero_page(harness, relative_path)
        if relative_path.endswith("history.db"):
            harness.checker.sent_at_history_damage = harness.checker.sent.copy()
    if name == "gerouter":
        # The catch-up may repeat events, which the checker does not expect to find in the next fault's backlog.
        wait_until(lambda: harness.suite.get_metrics("ingest")['webr_gerrit_catch_ups_total{gerrit="review"}'],
                   "the catch-up after the restart")
    harness.publish_events(BACKLOG_SIZE)


def damage_outbox(relative_path, harness):
    harness.relay.refuse_connections()
    gerrit_count = harness.checker.sent[workload.GERRIT]
    harness.publish_events(BACKLOG_SIZE)
    wait_until(lambda: harness.checker.sent[workload.GERRIT] > gerrit_count, "events from Gerrit")
    harness.publishers.pause()
    with stop_daemon(harness, "gerouter"):
        zero_page(harness, relative_path)
        harness.auditor.is_outbox_damaged = True
    harness.relay.restore()
    harness.publish_events(BACKLOG_SIZE)
