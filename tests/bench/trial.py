"""One measurement of one path, with a dedicated suite and virtual host."""

import contextlib
import time
from dataclasses import dataclass, field, replace
from typing import Callable

from support import KEY, PUBLISHER, allocate_port, make_subscriber

from . import load

EVENT = "Bench.Event"
WARM_UP_EVENTS, TIMEOUT_S = 200, 600
BASELINE_EVENTS = 20_000  # maximum; a bare client's rate is steady by then
UNITS = {"delivered_per_s": "deliveries/s", "drained_per_s": "deliveries/s", "accepted_per_s": "events/s",
         "searched_per_s": "events/s", "p50_ms": "ms", "elapsed_ms": "ms", "cpu_ms_per_s": "CPU ms/s"}
ARRAYS = {"events": 40_000, "array": 100, "publishers": 4, "path": f"/topics/{EVENT}/api/events",
          "header": f"aeg-sas-key: {KEY}"}
TOPIC = {"input_schema": "EventGridSchema"}


def make_constant_settings(**keys):
    return lambda number: keys


IN_BATCHES = make_constant_settings(batch={"max_events": 100, "preferred_size": "1MiB"})


def publish_and_receive(trial):
    with trial.measure_usage():
        return load.run_tool("http", **trial.options)


@dataclass
class BenchPath:
    """A row of the benchmark."""

    description: str
    load: dict  # options of the load tool
    subscriber: Callable[[int], dict] = lambda number: {}  # extra settings, by subscriber index
    event: dict = field(default_factory=dict)  # extra settings of the event type
    metric: str = "delivered_per_s"  # the key of the result that is reported
    baseline: str = "confirm"  # a load tool mode; if None, the result may have a "baseline" key
    prepare: Callable = lambda trial: None  # may change the Trial's configuration and options before the start
    drive: Callable = publish_and_receive  # takes the Trial after its warm-up, and returns the result
    is_ordered: bool = True


@dataclass
class Outcome:
    value: float
    unit: str
    baseline: float = None
    peak_mb: float = None
    cpu_us: list = ()  # per event, in gerouter, webr-dispatch and webr-worker
    broker_us: float = None
    events: int = 0
    faults: dict = field(default_factory=dict)
    parts: dict = field(default_factory=dict)  # further Outcomes of the same run, by label

    @property
    def ratio(self):
        """Above 1 is better than the baseline."""
        if not self.baseline or not self.value:
            return None
        return self.baseline / self.value if self.unit == "ms" else self.value / self.baseline


class Trial:
    def __init__(self, path, suite, vhost, scale, get_broker_cpu=lambda: 0):
        self.path, self.suite, self.vhost, self.get_broker_cpu = path, suite, vhost, get_broker_cpu
        self.elapsed_s = self.cpu_seconds = self.broker_seconds = None
        self.options = {"port": suite.get_url("ingest").rpartition(":")[2], "path": f"/inbox/v4/{EVENT}/{PUBLISHER}",
                        "header": f"Authorization: Bearer {KEY}", "sink_port": allocate_port(), "publishers": 64,
                        "subscribers": 1, "events": 0, **path.load}
        self.options["events"] = max(1, round(self.options["events"] * scale))

    def _get_cpu_seconds(self):
        return [daemon.get_cpu_seconds() if daemon.is_running else 0
                for daemon in self.suite.daemons] + [self.get_broker_cpu()]

    @contextlib.contextmanager
    def measure_usage(self):
        before, start = self._get_cpu_seconds(), time.monotonic()
        yield
        self.elapsed_s = time.monotonic() - start
        *self.cpu_seconds, self.broker_seconds = [
            current - previous for current, previous in zip(self._get_cpu_seconds(), before)]

    def make_subscriber(self, number, **keys):
        scheme = "https" if "cert" in self.options else "http"
        defaults = {"event": EVENT, "url": f"{scheme}://127.0.0.1:{self.options['sink_port']}/{number}"}
        return make_subscriber(f"s{number}", **{**defaults, **self.path.subscriber(number), **keys})

    @property
    def warm_up_events(self):
        """Enough events to reach every subscriber, so that each queue and connection exists."""
        return max(min(WARM_UP_EVENTS, self.options["events"]), self.options.get("spread", 1))

    def run_baseline(self, mode, **changes):
        """Runs the load tool in the baseline mode `mode`, and returns its latency or rate."""
        events = min(self.options["events"], BASELINE_EVENTS)
        result = load.run_tool(mode, **{**self.options, "uri": self.vhost.uri, "events": events, **changes})
        return result["p50_ms" if self.path.metric == "p50_ms" else "accepted_per_s"]

    def _make_outcome(self, result):
        kinds = ["unanswered", "lost", "repeated"] + ["reordered"] * self.path.is_ordered
        outcome = Outcome(result[self.path.metric], UNITS[self.path.metric], result.get("baseline"),
                          sum(daemon.get_peak_mb() for daemon in self.suite.daemons if daemon.is_running),
                          faults={kind: result[kind] for kind in kinds if result.get(kind)},
                          parts={label: Outcome(ms, "ms") for label, ms in result.get("parts", {}).items()})
        if "events" not in self.path.load or self.cpu_seconds is None:
            return outcome
        events = self.options["events"]
        return replace(outcome, events=events,
                       cpu_us=[seconds_used * 1e6 / events for seconds_used in self.cpu_seconds],
                       broker_us=self.broker_seconds * 1e6 / events or None)

    def run(self):
        baseline = self.path.baseline and self.run_baseline(self.path.baseline)
        self.suite.configure(*map(self.make_subscriber, range(self.options["subscribers"])),
                             events=[{"name": EVENT, **self.path.event}])
        self.path.prepare(self)
        self.suite.start(wait=False)
        for daemon in self.suite.daemons:  # the broker can take minutes to create 1,000 quorum queues
            daemon.wait_until(daemon.is_healthy, "/healthz", TIMEOUT_S)
        load.run_tool("http", **{**self.options, "events": self.warm_up_events})
        return self._make_outcome({"baseline": baseline, **self.path.drive(self)})
