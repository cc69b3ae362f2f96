"""The paths that are measured. Events have 1,200 bytes and come from 64 publishers, unless a row says otherwise."""

from . import history, steps
from .gerrit import make_gerrit_paths
from .trial import ARRAYS, IN_BATCHES, TOPIC, BenchPath, make_constant_settings

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
FILTER = ("$$->'Body'->'change'->>'branch' IN ('main', 'stable') AND $$->'Body'->>'project' ~ '^p[0-9]+$' "
          "AND ($$->'Body'->'change'->>'number')::int >= 0 AND $$->'Header'->>'Content-Type' LIKE '%json%'")
SCRIPT = "$outmessage = {sequence: $inmessage.sequence, text: $inmessage.project + ': ' + $inmessage.change.subject};"
DEFAULT_LOAD = {"events": 20_000}
FANOUT = {"events": 6000, "subscribers": 10, "copies": 10}
SERIAL_LOAD = {"events": 500, "publishers": 1, "pause_ms": 2}


def make_sync_path(description, load):
    return BenchPath(description, {**load, "copies": 0}, make_constant_settings(url="webr://", script=SCRIPT),
                     {"type": "sync"}, metric="p50_ms", baseline="round-trip")


def make_selective_path(subscribers, events):
    return BenchPath(f"{subscribers:,} subscribers, of which one matches",
                     {"events": events, "subscribers": subscribers, "spread": subscribers}, steps.make_project_filter)


def make_equality_path(description, subscriptions):
    return BenchPath(description, {**DEFAULT_LOAD, "spread": subscriptions}, prepare=steps.subscribe_to_each_project)


def make_backlog_path(events):
    return BenchPath(f"draining a backlog of {events:,}", {"events": events}, metric="drained_per_s", baseline="drain",
                     drive=steps.drain_backlog)


def make_timed_path(description, drive):
    return BenchPath(description, {"subscribers": 20, "copies": 20}, metric="elapsed_ms", baseline=None, drive=drive)


def make_all_paths(real_events):
    """Returns each BenchPath by name, in run order. `real_events` is a file path, or None."""
    real = {"real": BenchPath("real events", {**DEFAULT_LOAD, "file": real_events})}
    return {
        "single": BenchPath("one subscriber, 16 requests at once", DEFAULT_LOAD,
                            make_constant_settings(concurrency=16, order_by="none"),
                            is_ordered=False),
        "ordered": BenchPath("one subscriber, in order", DEFAULT_LOAD),
        "no-history": BenchPath("the same, with the history off", DEFAULT_LOAD, prepare=history.disable_history),
        "script": BenchPath("a transform script", DEFAULT_LOAD, make_constant_settings(script=SCRIPT)),
        "filter": BenchPath("a filter of four conditions", DEFAULT_LOAD, make_constant_settings(filter=FILTER)),
        "signing": BenchPath("signed requests", DEFAULT_LOAD, make_constant_settings(secret=SECRET)),
        "tls-in": BenchPath("published over TLS", DEFAULT_LOAD, prepare=steps.listen_with_tls),
        "tls-out": BenchPath("delivered over TLS", DEFAULT_LOAD, prepare=steps.deliver_with_tls),
        "batches": BenchPath("delivered in batches of up to 100", DEFAULT_LOAD, IN_BATCHES),
        **(real if real_events else {}),
        "size-200": BenchPath("events of 200 B", {**DEFAULT_LOAD, "size": 200}),
        "size-10k": BenchPath("events of 10 KB", {"events": 6000, "size": 10_000}),
        "size-100k": BenchPath("events of 100 KB", {"events": 1000, "size": 100_000, "publishers": 16}),
        "size-1m": BenchPath("events of 1 MB", {"events": 100, "size": 1_000_000, "publishers": 4}),
        "fanout": BenchPath("ten subscribers", FANOUT),
        "fanout-no-hist": BenchPath("the same, with the history off", FANOUT, prepare=history.disable_history),
        "equality-1": make_equality_path("one subscription with an equality filter", 1),
        "equality-1000": make_equality_path("1,000 of them, of which one matches", 1000),
        "selective": make_selective_path(100, 10_000),
        "slow-one-lane": BenchPath("a 20 ms endpoint, in order", {"events": 100, "delay_ms": 20}),
        "slow-order-by": BenchPath("a 20 ms endpoint, 64 at once over 256 keys",
                                   {"events": 10_000, "delay_ms": 20, "publishers": 256},
                                   make_constant_settings(concurrency=64, order_by="$$->'Body'->>'lane'")),
        "queue": BenchPath("QUEUE jobs over three endpoints", {**DEFAULT_LOAD, "subscribers": 3},
                           event={"type": "queue"},
                           is_ordered=False),
        "amqp-out": BenchPath("delivered to queue://", {**DEFAULT_LOAD, "copies": 0},
                              make_constant_settings(url=f"queue://{steps.OUTPUT_QUEUE}"),
                              prepare=steps.declare_output_queue, drive=steps.deliver_to_queue),
        "pull": BenchPath("pulled and acknowledged, 100 at a time", {**DEFAULT_LOAD, "copies": 0},
                          make_constant_settings(url="pull://", key=steps.PULL_KEY), baseline="drain",
                          drive=steps.pull_backlog),
        "backlog-10k": make_backlog_path(10_000),
        "backlog-100k": make_backlog_path(100_000),
        "arrays-stored": BenchPath("Event Grid arrays of 100, accepted", ARRAYS, event=TOPIC, metric="accepted_per_s",
                                   drive=steps.publish_with_no_consumer),
        "arrays": BenchPath("the same, while they are also delivered", ARRAYS, event=TOPIC, metric="accepted_per_s"),
        "arrays-bound": BenchPath("the same, also into a bound quorum queue", {**ARRAYS, **DEFAULT_LOAD}, event=TOPIC,
                                  metric="accepted_per_s", baseline=None, drive=steps.publish_to_bound_queue),
        **make_gerrit_paths(real_events),
        **history.HISTORY_PATHS,
        "latency": BenchPath("from publish to webhook, median", SERIAL_LOAD, metric="p50_ms", baseline="two-hops"),
        "sync": make_sync_path("SYNC with a response script, median", {"events": 5000, "publishers": 1}),
        "sync-paced": make_sync_path("the same, with 2 ms between requests", SERIAL_LOAD),
        "start-up": make_timed_path("start with 20 new subscribers, to delivery", steps.start_with_new_subscribers),
        "reload": make_timed_path("SIGHUP that adds a subscriber, to delivery", steps.add_subscriber),
        "idle": BenchPath("three idle daemons", {}, metric="cpu_ms_per_s", baseline=None, drive=steps.measure_idle_cpu),
        "selective-1000": make_selective_path(1000, 5000),  # last, since the broker is slow to delete so many queues
    }
