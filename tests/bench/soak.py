"""`make soak`: steady mixed traffic, with failures and reloads. Exits 1 on a lost event or on resource growth."""

import argparse
import contextlib
import itertools
import pathlib
import re
import sys
import tempfile
import time

from support import RESET, make_subscriber, wait_until
from support.endpoint import Endpoint
from support.node import Node
from support.process import list_session_pids
from support.settings import EVENT
from support.suite import Suite

ROUNDS = 30
SCRIPT = "$outmessage = {n: $inmessage.n, text: $inmessage.text.toUpperCase()};"
SUBSCRIBERS = {"plain": {}, "script": {"script": SCRIPT},
               "flaky": {"concurrency": 4, "order_by": "$$->'Body'->>'lane'", "retry": {"delays": ["50ms"]}}}
LEDGER, LEDGER_BYTES_PER_KEY = "ledger MB", 120
TOLERANCE = {"MB": 2, "files": 4}


class Receiver(Endpoint):
    """Records only the event numbers that each subscriber has settled. Requests to /flaky fail periodically."""

    def __init__(self):
        super().__init__()
        self.settled = {name: set() for name in SUBSCRIBERS}
        self.repeat_count = 0
        self._request_numbers = itertools.count(1)
        self.set_default_response(self._respond)

    def _respond(self, request):
        self.received.clear()
        name, number = request.path[1:], request.json["n"]
        if name == "flaky" and (request_number := next(self._request_numbers)) % 50 == 0:
            return 503 if request_number % 500 else RESET
        self.repeat_count += number in self.settled[name]
        self.settled[name].add(number)
        return 400 if name == "flaky" and number % 500 == 0 else 200


def get_disk_usage_mb(paths):
    return sum(path.stat().st_blocks for path in paths) * 512 / 2**20


def sample_resources(suite):
    usage = {}
    for daemon in suite.daemons:
        name, processes = daemon.log_path.stem, [pathlib.Path(f"/proc/{pid}") for pid in list_session_pids(daemon.pid)]
        status = "".join((process / "status").read_text() for process in processes)
        usage[f"{name} MB"] = sum(map(int, re.findall(r"VmRSS:\s*(\d+)", status))) / 1024
        usage[f"{name} files"] = sum(len(list((process / "fd").iterdir())) for process in processes)
    state = {path for path in suite.state_dir.rglob("*") if path.is_file()}
    ledger = {path for path in state if path.name.startswith("ledger.db")}
    return {**usage, "other state MB": get_disk_usage_mb(state - ledger), LEDGER: get_disk_usage_mb(ledger)}


def publish_events(suite, numbers, rate):
    """Every second event has a key, and one key in a hundred is sent twice."""
    start = time.monotonic()
    for count, number in enumerate(numbers):
        time.sleep(max(0, start + count / rate - time.monotonic()))
        body = {"n": number, "lane": number % 16, "text": f"event {number} " * 100}
        suite.publish_events(EVENT, *[body] * (1 + (number % 200 == 1)),
                             headers={"Idempotency-Key": f"key-{number}" if number % 2 else None})


def run_operator_actions(suite):
    """Runs a search, a discard, a metrics scrape and a reload between rounds."""
    assert suite.request_admin("GET", "/api/v1/history?text=event").status == 200
    assert suite.request_admin("POST", "/api/v1/dead/discard", {"all": True}).status < 300
    suite.get_metrics()
    suite.reload()


def find_growth(samples, keys):
    """Yields each resource whose peak in the last third of `samples` exceeds that in the middle third by more than
    TOLERANCE and the ledger's size for `keys` deduplication keys."""
    third = len(samples) // 3
    for name in samples[0]:
        growth = max(sample[name]
                     for sample in samples[-third:]) - max(sample[name] for sample in samples[third:-third])
        if growth > TOLERANCE[name.split()[-1]] + (name == LEDGER) * keys / 3 * LEDGER_BYTES_PER_KEY / 2**20:
            yield f"{name} grew by {growth:.1f}"


def run_soak(suite, receiver, duration_s, rate):
    suite.start(*(make_subscriber(name, url=f"{receiver.origin}/{name}", **keys) for name, keys in SUBSCRIBERS.items()),
                history={"max_age": f"{max(1, round(duration_s / 15))}s"})
    samples, events_per_round, start = [], round(duration_s * rate / ROUNDS), time.monotonic()
    print("| Minute | Events | " + " | ".join(sample_resources(suite)) + " |\n"
          + "|---:" * (len(sample_resources(suite)) + 2) + "|")
    for sent in range(events_per_round, events_per_round * ROUNDS + 1, events_per_round):
        publish_events(suite, range(sent - events_per_round, sent), rate)
        run_operator_actions(suite)
        samples.append(sample_resources(suite))
        cells = [f"{value:.1f}" if name.endswith("MB") else str(value) for name, value in samples[-1].items()]
        print(f"| {(time.monotonic() - start) / 60:.0f} | {sent:,} | {' | '.join(cells)} |", flush=True)
    wait_until(lambda: all(len(numbers) == sent for numbers in receiver.settled.values()), "every delivery")
    return [*find_growth(samples, sent / 2 * len(SUBSCRIBERS)),
            *[f"{receiver.repeat_count} repeats"] * bool(receiver.repeat_count)]


def main():
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=float, default=150, help="events a second")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        directory = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="webr-soak-")))
        node, receiver = stack.enter_context(Node(directory / "broker")), stack.enter_context(Receiver())
        suite = stack.enter_context(Suite(directory / "suite", node.vhost.uri))
        faults = run_soak(suite, receiver, arguments.minutes * 60, arguments.rate)
    print("\n" + ("; ".join(faults) or "Nothing was lost or repeated, and nothing grew but the ledger's keys."))
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
