"""History benchmarks: query latency, search rate and replay rate."""

import statistics
import time

from support import wait_until
from support.operations import get_json, post_json

from . import load
from .trial import ARRAYS, IN_BATCHES, TOPIC, BenchPath


def disable_history(trial):
    trial.suite.configure(history={"enabled": False})


def raise_size_limit(trial):
    trial.suite.configure(history={"max_size": "8GiB"})


def fill_history(trial):
    """Publishes the events and waits until the history has all of them, since it may drop events under load."""
    result, count = load.run_tool("http", **trial.options), trial.warm_up_events + trial.options["events"]
    wait_until(lambda: get_newest_event(trial)["number"] == count, f"a history of {count} events")
    return result


def get_newest_event(trial):
    return wait_until(lambda: get_json(trial.suite, "history", limit=1)["items"], "a first event in the history")[0]


def measure_median_ms(request, sample_count=5):
    def measure_once():
        start = time.monotonic()
        request()
        return (time.monotonic() - start) * 1000

    return statistics.median(measure_once() for _ in range(sample_count))


def drive_queries(trial):
    """The reported value is the latency of the slowest query."""
    baseline, result = trial.run_baseline("round-trip", events=200), fill_history(trial)
    oldest = get_json(trial.suite, "history/1")
    conditions = {"event": "Other.*", "subscriber": "s0", "until": oldest["accepted"], "state": "dead",
                  "text": "nowhere"}
    queries = {**{f"the oldest, by {key}": (f"history/{oldest[key]}", {}) for key in ("id", "digest")},
               **{f"history?{key}=": ("history", {key: value}) for key, value in conditions.items()},
               **{path: (path, {}) for path in ("history", "outcomes", "incidents", "dead", "status")}}
    parts = {label: measure_median_ms(lambda: get_json(trial.suite, path, **query))
             for label, (path, query) in queries.items()}
    return {**result, "baseline": baseline, "p50_ms": max(parts.values()), "parts": parts}


def drive_unmatched_search(trial):
    result = fill_history(trial)
    with trial.measure_usage():
        response = trial.suite.request_admin("POST", "/inbox/v4/jsonquery", "$$->'Body'->>'project' = 'none'")
    assert response.status == 200, response
    return {**result, "searched_per_s": trial.options["events"] / trial.elapsed_s}


def drive_replay(trial):
    fill_history(trial)
    first = get_json(trial.suite, f"history/{trial.warm_up_events + 1}")
    with load.start_tool("http", **{**trial.options, "port": 0}) as tool:
        load.wait_for_stage(tool, "listening")
        with trial.measure_usage():
            post_json(trial.suite, "subscribers/s0/replay", since=first["accepted"])
            return load.read_result(tool)


def make_lookup_path(events):
    return BenchPath(f"the slowest look-up or list in {events:,}", {**ARRAYS, "events": events}, IN_BATCHES, TOPIC,
                     metric="p50_ms", baseline=None, prepare=raise_size_limit, drive=drive_queries)


def make_search_path(events):
    return BenchPath(f"a filter over a history of {events:,}", {"events": events}, metric="searched_per_s",
                     baseline="drain", drive=drive_unmatched_search)


HISTORY_PATHS = {
    # The load tool cannot map replayed events to their publishers, so it cannot check the order.
    "replay": BenchPath("from the history to a webhook", {"events": 20_000}, baseline="drain", drive=drive_replay,
                        is_ordered=False),
    "search-5k": make_search_path(5000),
    "search-50k": make_search_path(50_000),
    "history-100k": make_lookup_path(100_000),
    "history-1m": make_lookup_path(1_000_000),
}
