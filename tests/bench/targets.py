"""Performance targets, evaluated on the outcomes of one run."""

from dataclasses import dataclass
from typing import Callable


@dataclass
class Target:
    """A bound on the ratio of two values, or on the value itself if `read` returns only one."""

    description: str
    paths: list  # names of the paths that it needs
    get_values: Callable  # takes those paths' Outcomes, and returns one or two values
    unit: str
    at_least: float = None
    at_most: float = None

    def evaluate(self, outcomes):
        """Returns the measured value, the reference value or None, and the bounded value."""
        measured, reference, *_ = *self.get_values(*(outcomes[name] for name in self.paths)), None
        return measured, reference, measured / reference if reference else measured

    def is_met_by(self, value):
        return value >= self.at_least if self.at_least else value <= self.at_most


def get_value_and_baseline(outcome):
    return outcome.value, outcome.baseline


def get_values(*outcomes):
    return [outcome.value for outcome in outcomes]


def get_cpu_per_event(*outcomes):
    return [sum(outcome.cpu_us) for outcome in outcomes]


def get_dispatcher_cpu(*outcomes):
    return [outcome.cpu_us[1] for outcome in outcomes]


def get_total_cpu_ms(*outcomes):
    return [sum(outcome.cpu_us) * outcome.events / 1000 for outcome in outcomes]


def get_peak_mb(outcome):
    return [outcome.peak_mb]


TARGETS = [
    Target("A burst from Gerrit, against a bare publisher", ["gerrit"], get_value_and_baseline, "events/s",
           at_least=0.8),
    Target("The same, while it feeds the dispatcher", ["gerrit-suite"], get_value_and_baseline, "events/s",
           at_least=0.8),
    Target("gerouter's memory over an outage of 100,000 events", ["gerrit-outage"], get_peak_mb, "MB", at_most=40),
    Target("Arrays of 100 accepted, against a bare publisher", ["arrays-stored"], get_value_and_baseline, "events/s",
           at_least=0.8),
    Target("The same, while they are also delivered", ["arrays"], get_value_and_baseline, "events/s", at_least=0.8),
    Target("The same, and a bound queue gets each event", ["arrays-bound"], get_value_and_baseline, "events/s",
           at_least=0.8),
    Target("SYNC's median, against a bare request and reply", ["sync"], get_value_and_baseline, "ms", at_most=2),
    Target("The same, with 2 ms between requests", ["sync-paced"], get_value_and_baseline, "ms", at_most=2),
    Target("A transform, against plain delivery", ["script", "ordered"], get_values, "deliveries/s", at_least=0.7),
    Target("The slowest look-up or list in a million events", ["history-1m"], get_values, "ms", at_most=100),
    Target("History on against off, one subscriber", ["ordered", "no-history"], get_values, "deliveries/s",
           at_least=0.9),
    Target("History on against off, ten subscribers", ["fanout", "fanout-no-hist"], get_values, "deliveries/s",
           at_least=0.9),
    Target("64 lanes against one, with a 20 ms endpoint", ["slow-order-by", "slow-one-lane"], get_values,
           "deliveries/s",
           at_least=50),
    Target("Dispatcher's CPU: 1,000 equality filters against one", ["equality-1000", "equality-1"], get_dispatcher_cpu,
           "µs/event", at_most=2),
    Target("CPU: events of 100 KB against 10 KB", ["size-100k", "size-10k"], get_cpu_per_event, "µs/event", at_most=10),
    Target("CPU: events of 1 MB against 100 KB", ["size-1m", "size-100k"], get_cpu_per_event, "µs/event", at_most=10),
    Target("CPU: draining 100,000 against 10,000", ["backlog-100k", "backlog-10k"], get_total_cpu_ms, "ms", at_most=10),
    Target("CPU: searching 50,000 against 5,000", ["search-50k", "search-5k"], get_total_cpu_ms, "ms", at_most=10),
    Target("Look-ups in 1,000,000 against 100,000", ["history-1m", "history-100k"], get_values, "ms", at_most=10),
    Target("Idle daemons", ["idle"], get_values, "CPU ms/s", at_most=1),
]
