"""Measures paths through the product on a private broker. Exits 1 if an event is lost, repeated or reordered."""

import argparse
import collections
import itertools
import pathlib
import resource
import sys
import tempfile
import traceback
from dataclasses import replace

from support.node import Management, Node
from support.suite import Suite

from . import load, report
from .paths import make_all_paths
from .targets import TARGETS
from .trial import Outcome, Trial


class Bench:
    """Creates a virtual host for each trial, and deletes the previous one."""

    def __init__(self, node, get_broker_cpu, scale):
        self.node, self.get_broker_cpu, self.scale, self.vhost = node, get_broker_cpu, scale, node.create_vhost()
        load.run_tool("confirm", uri=self.vhost.uri, events=5000, publishers=64)  # loads the broker's code

    def measure_path(self, path):
        self.vhost.delete()
        self.vhost = self.node.create_vhost()
        with tempfile.TemporaryDirectory(prefix="webr-bench-") as directory:
            with Suite(pathlib.Path(directory), self.vhost.uri) as suite:
                return Trial(path, suite, self.vhost, self.scale, self.get_broker_cpu).run()


def get_median_outcome(outcomes):
    """Returns the outcome with the median value, with the faults of all `outcomes` summed."""
    median_outcome = sorted(outcomes, key=lambda outcome: outcome.value)[len(outcomes) // 2]
    return replace(median_outcome,
                   faults=sum((collections.Counter(outcome.faults) for outcome in outcomes), collections.Counter()))


def parse_arguments():
    """Returns the arguments, with `paths` converted to a dict of BenchPath by name."""
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("paths", nargs="*", metavar="PATH", help=", ".join(make_all_paths(real_events="any")))
    parser.add_argument("--rounds", type=int, default=1, help="report the median of this many runs")
    parser.add_argument("--scale", type=float, default=1, help="multiply the number of events")
    parser.add_argument("--events", type=pathlib.Path, metavar="FILE",
                        help="real events, one JSON object a line, for the paths real and gerrit-real")
    parser.add_argument("--output", type=pathlib.Path, default="build", metavar="DIRECTORY",
                        help="where bench.md and bench.svg go")
    parser.add_argument("--broker-port", type=int, metavar="PORT",
                        help="use this running scripts/private-broker, which has BROKER_MANAGEMENT=1")
    arguments = parser.parse_args()
    known_paths = make_all_paths(arguments.events)
    if unknown := [name for name in arguments.paths if name not in known_paths]:
        parser.error(f"there is no path {unknown[0]}, or it needs --events; choose from {', '.join(known_paths)}")
    if arguments.events and not load.generate_events(file=arguments.events, events=1):
        parser.error("the file given to --events cannot be used")
    arguments.paths = {name: known_paths[name] for name in arguments.paths or known_paths}
    return arguments


def run_benchmarks(bench, arguments):
    outcomes, lines = {}, []

    def print_line(text):
        lines.append(text)
        print(text, flush=True)

    print_line(report.describe_environment(bench.node.call_api("GET", "/overview")["rabbitmq_version"],
                                           arguments.scale) + "\n")
    print_line(report.format_table_header())
    # Each round runs every path, so that compared paths run under the same machine conditions.
    rounds = [{} for _ in range(arguments.rounds)]
    for current, (name, path) in itertools.product(rounds, arguments.paths.items()):
        try:
            current[name] = bench.measure_path(path)
        except Exception:  # continue with the remaining paths
            traceback.print_exc()
        if current is not rounds[-1]:
            continue
        if not all(name in round_outcomes for round_outcomes in rounds):
            print_line(report.format_outcome_row(name, path.description, Outcome(None, "", faults={"failed run": 1})))
            continue
        outcomes[name] = get_median_outcome([round_outcomes[name] for round_outcomes in rounds])
        print_line(report.format_outcome_row(name, path.description, outcomes[name]))
        for label, part in outcomes[name].parts.items():
            print_line(report.format_outcome_row("", label, part))
    print_line(report.format_targets(TARGETS, rounds))
    arguments.output.mkdir(parents=True, exist_ok=True)
    (arguments.output / "bench.md").write_text("\n".join(lines) + "\n")
    (arguments.output / "bench.svg").write_text(report.format_chart(arguments.paths, outcomes))
    print(f"\nThe tables are in {arguments.output}/bench.md, and the chart is in {arguments.output}/bench.svg.")
    return int(len(outcomes) < len(arguments.paths) or any(outcome.faults for outcome in outcomes.values()))


def main():
    arguments = parse_arguments()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    if arguments.broker_port:
        bench = Bench(Management(arguments.broker_port), lambda: 0, arguments.scale)
        try:
            return run_benchmarks(bench, arguments)
        finally:
            bench.vhost.delete()
    with tempfile.TemporaryDirectory(prefix="webr-bench-") as directory:
        with Node(pathlib.Path(directory, "broker"), env={"BROKER_ERLANG": None}) as node:
            return run_benchmarks(Bench(node, node.get_cpu_seconds, arguments.scale), arguments)


if __name__ == "__main__":
    sys.exit(main())
