"""The faults, and a seeded plan of them. A fault is a function of the Harness that returns when the fault ends."""

import re
import time
from dataclasses import dataclass
from functools import partial
from typing import Callable

from support.clock import DAY, HOUR

from . import data_loss, workload
from .sink import Connection

SHORT_S = 0.7
LONG_S = workload.TIMEOUT_S + 0.5  # exceeds the broker's heartbeat timeout and the request timeout


def kill_daemon(name, harness):
    getattr(harness.suite, name).kill()
    harness.start_daemon(name, was_killed=True)


def restart_daemon(name, harness):
    getattr(harness.suite, name).stop()
    harness.start_daemon(name, was_killed=False)


def reload_daemon(name, harness):
    getattr(harness.suite, name).reload()


def freeze_daemon(duration_s, name, harness):
    daemon = getattr(harness.suite, name)
    daemon.freeze()
    time.sleep(duration_s)
    daemon.thaw()


def restart_broker(harness):
    harness.node.restart()


def kill_broker(harness):
    harness.node.kill()
    harness.node.start()


def raise_memory_alarm(harness):
    harness.node.raise_alarm()
    time.sleep(SHORT_S)
    harness.node.clear_alarm()


def raise_disk_alarm(harness):
    harness.node.run_ctl("set_disk_free_limit", "1000000GB")
    time.sleep(SHORT_S)
    harness.node.run_ctl("set_disk_free_limit", "50MB")


def close_all_connections(harness):
    harness.relay.close_connections()


def close_some_connections(harness):
    harness.relay.close_some_connections()


def drop_traffic(duration_s, harness):
    harness.relay.drop_traffic()
    time.sleep(duration_s)
    harness.relay.restore()


def end_gerrit_stream(harness):
    harness.gerrit.end_streams()


def fill_disk(harness):
    with harness.disk.simulate_full():
        time.sleep(3 * SHORT_S)


def inject_responses(method, count, harness):
    harness.sink.inject_responses(method, count)


def drop_syns(duration_s, harness):
    with harness.sink.drop_syns():
        time.sleep(duration_s)


def step_clock(offset_seconds, name, harness):
    harness.clocks[name].set_offset(offset_seconds)
    time.sleep(2 * SHORT_S)
    harness.clocks[name].set_offset(0)


@dataclass(frozen=True)
class Fault:
    name: str
    target: str  # concurrent faults have different targets
    inject: Callable
    weight: int
    is_exclusive: bool = False  # runs alone between two audits, and starts with the publishers paused


def _make_daemon_faults(name, kill_weight):
    return [Fault(f"kill -9 of {name}", name, partial(kill_daemon, name), kill_weight),
            Fault(f"stop of {name}", name, partial(restart_daemon, name), 2),
            Fault(f"reload of {name}", name, partial(reload_daemon, name), 1),
            Fault(f"brief freeze of {name}", name, partial(freeze_daemon, SHORT_S, name), 2),
            Fault(f"long freeze of {name}", name, partial(freeze_daemon, LONG_S, name), 2),
            Fault(f"clock step forward of {name}", name, partial(step_clock, 30 * DAY, name), 1),
            Fault(f"clock step back of {name}", name, partial(step_clock, -HOUR, name), 1)]


def _make_exclusive(name, victim, function, *arguments):
    return Fault(name, victim, partial(function, *arguments), 1, is_exclusive=True)


FAULTS = [
    *_make_daemon_faults("gerouter", 8), *_make_daemon_faults("dispatch", 8), *_make_daemon_faults("worker", 10),
    Fault("broker restart", "broker", restart_broker, 1),
    Fault("kill -9 of the broker", "broker", kill_broker, 2),
    Fault("memory alarm", "broker", raise_memory_alarm, 2),
    Fault("disk alarm", "broker", raise_disk_alarm, 2),
    Fault("all connections cut", "network", close_all_connections, 5),
    Fault("some connections cut", "network", close_some_connections, 8),
    Fault("brief silence", "network", partial(drop_traffic, SHORT_S), 2),
    Fault("long silence", "network", partial(drop_traffic, LONG_S), 3),
    Fault("end of Gerrit's stream", "gerrit", end_gerrit_stream, 1),
    Fault("full state disk", "disk", fill_disk, 5),
    Fault("endpoint resets", "endpoint", partial(inject_responses, Connection.reset, 5), 3),
    Fault("endpoint stalls", "endpoint", partial(inject_responses, Connection.stall, 1), 2),
    Fault("endpoint answers 503", "endpoint", partial(inject_responses, Connection.request_retry, 20), 2),
    Fault("endless body", "endpoint", partial(inject_responses, Connection.send_endless_body, 5), 2),
    Fault("endless head", "endpoint", partial(inject_responses, Connection.send_endless_head, 3), 1),
    Fault("brief SYN drop", "endpoint", partial(drop_syns, SHORT_S), 1),
    Fault("long SYN drop", "endpoint", partial(drop_syns, LONG_S + SHORT_S), 1),
    _make_exclusive("purge of delivery queues", "queues", data_loss.purge_delivery_queues),
    _make_exclusive("deletion of delivery queues", "queues", data_loss.delete_delivery_queues),
    _make_exclusive("purge of webr.dead", "queues", data_loss.destroy_dead_letters, "purge_queue"),
    _make_exclusive("deletion of webr.dead", "queues", data_loss.destroy_dead_letters, "delete_queue"),
    _make_exclusive("message-ttl policy", "queues", data_loss.apply_policy, {"message-ttl": 100}, 0),
    _make_exclusive("max-length policy", "queues", data_loss.apply_policy, {"max-length": 3}, 3),
    _make_exclusive("wiped broker", "broker", data_loss.wipe_broker),
    _make_exclusive("restored broker", "broker", data_loss.restore_broker),
    *(_make_exclusive(f"damaged {path}", "gerouter", data_loss.damage_outbox, path)
      for path in ("outbox/@http/outbox.db", "outbox/review/outbox.db")),
    *(_make_exclusive(f"damaged {path}", name, data_loss.damage_state_file, name, path)
      for name, path in [("gerouter", "outbox/review/gerrit.db"), ("dispatch", "dispatch/history.db"),
                         ("dispatch", "dispatch/dead.db"), ("worker", "worker/ledger.db"),
                         ("worker", "worker/ledger.recent"), ("worker", "worker/notes.db")]),
]


def select_faults(faults, pattern):
    """Returns the faults in whose name the regular expression `pattern` is found."""
    selected = [fault for fault in faults if re.search(pattern, fault.name)]
    assert selected, f"{pattern!r} matches none of {[fault.name for fault in faults]}"
    return selected


def order_gerrit_damage(sequence):
    """Damage to gerrit.db makes a catch-up resend old events. If a ledger was damaged after the journal was replaced,
    no record of their delivery is left, so damage to gerrit.db is moved ahead of the first such fault."""
    is_journal_replaced = False
    for index, fault in enumerate(sequence):
        is_journal_replaced |= fault.name in ("wiped broker", "restored broker")
        if is_journal_replaced and fault.name.startswith("damaged worker/ledger"):
            return sequence[:index] + sorted(sequence[index:], key=lambda other: not other.name.endswith("gerrit.db"))
    return sequence


def plan_rounds(rng, faults, count):
    """Returns rounds of one to three concurrent faults. Each kind occurs once; the rest are drawn by weight."""
    sequence = rng.sample(faults, min(count, len(faults)))
    sequence += rng.choices(faults, [fault.weight for fault in faults], k=count - len(sequence))
    rng.shuffle(sequence)
    rounds = [[]]
    for fault in order_gerrit_damage(sequence):
        can_overlap = len(rounds[-1]) < 3 and not fault.is_exclusive and all(
            fault.target != other.target and not other.is_exclusive for other in rounds[-1])
        if rounds[-1] and not (can_overlap and rng.random() < 0.6):
            rounds.append([])
        rounds[-1].append(fault)
    return rounds
