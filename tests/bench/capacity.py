"""`make capacity`: deep backlogs and many subscribers. Exits 1 on a fault, or if the suite takes more than 150 MB."""

import argparse
import copy
import pathlib
import resource
import sys
import tempfile

from support import allocate_port, wait_until
from support.node import Node
from support.suite import Suite

from . import load, report
from .trial import BenchPath, Trial

MAX_MEMORY_MB = 150
TIMEOUT_S = 1200
COLUMNS = {"Path": -12, "What": -41, "gerouter MB": 11, "Dispatcher MB": 13, "Worker MB": 9, "Broker MB": 9,
           "Suite MB": 8, "Faults": -6}


def drive_endpoint_outage(trial):
    """Every endpoint refuses connections until the whole backlog is queued. The worker runs throughout."""
    suite, unreachable_url = trial.suite, f"http://127.0.0.1:{allocate_port()}/"
    subscribers = suite.settings["subscribers"]
    unreachable = copy.deepcopy(subscribers)
    for subscriber in unreachable:
        subscriber["subscriptions"][0]["url"] = unreachable_url
    suite.reload(*unreachable)
    with trial.measure_usage(), load.start_tool("http", **trial.options, stall_timeout_ms=TIMEOUT_S * 1000) as tool:
        load.wait_for_stage(tool, "accepted")
        wait_until(lambda: is_routed(trial), "the events to be routed", TIMEOUT_S)
        suite.reload(*subscribers)
        return load.read_result(tool)


def is_routed(trial):
    accepted = sum(value for name, value in trial.suite.get_metrics("ingest").items() if "ingest_events_total" in name)
    return trial.suite.get_metrics()["webr_dispatch_events_total"] >= accepted


def make_backlog_path(description, events, subscribers):
    return BenchPath(description, {"events": events, "subscribers": subscribers, "copies": subscribers},
                     metric="drained_per_s", baseline=None, drive=drive_endpoint_outage)


PATHS = {
    "deep": make_backlog_path("a backlog of 1,000,000 for one subscriber", 1_000_000, 1),
    "wide": make_backlog_path("1,000 subscribers with a backlog of 1,000", 1000, 1000),
}


def measure_path(path, scale):
    """Returns the Outcome, and the peak memory of each daemon and of the broker."""
    with tempfile.TemporaryDirectory(prefix="webr-capacity-") as directory, \
            Node(pathlib.Path(directory, "broker")) as node:
        with Suite(pathlib.Path(directory, "suite"), node.vhost.uri) as suite:
            return Trial(path, suite, node.vhost, scale).run(), [item.get_peak_mb() for item in [*suite.daemons, node]]


def main():
    parser = argparse.ArgumentParser(prog="capacity", description=__doc__)
    parser.add_argument("--only", choices=PATHS)
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of events")
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    print(report.format_table_header(COLUMNS), flush=True)
    has_failed = False
    for name in [arguments.only] if arguments.only else PATHS:
        outcome, peaks = measure_path(PATHS[name], arguments.scale)
        cells = [name, PATHS[name].description, *(f"{item:,.0f}" for item in [*peaks, outcome.peak_mb])]
        print(report.format_row([*cells, str(outcome.faults or "none")], COLUMNS), flush=True)
        has_failed |= bool(outcome.faults) or outcome.peak_mb > MAX_MEMORY_MB
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
