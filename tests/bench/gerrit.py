"""Gerrit benchmarks: gerouter alone, from an SSH stream to a quorum queue that is bound to the exchange."""

import contextlib
import re
import time

import yaml

from support import wait_until
from support.gerrit import STREAMING_MESSAGE, Gerrit
from support.relay import Relay

from . import load
from .observer import open_observer
from .trial import TIMEOUT_S, WARM_UP_EVENTS, BenchPath

EXCHANGE, EVENTS_PER_SECOND = "gerrit.event", 100
WINDOW = 1000  # baseline confirm window; gerouter has about 600 of these events unconfirmed
OUTBOX_METRIC = 'webr_outbox_events{outbox="review"}'


def make_streams(trial):
    """Returns the warm-up stream and the measured stream, with timestamps that end at the current time."""
    lines = load.generate_events(**{**trial.options, "events": WARM_UP_EVENTS + trial.options["events"]})
    start, date = int(time.time()) - len(lines) // EVENTS_PER_SECOND, re.compile(rb'"eventCreatedOn":\d+')
    dated = [date.sub(b'"eventCreatedOn":%d' % (start + n // EVENTS_PER_SECOND), line) for n, line in enumerate(lines)]
    return b"".join(dated[:WARM_UP_EVENTS]), b"".join(dated[WARM_UP_EVENTS:])


@contextlib.contextmanager
def run_bridge(trial, broker_uri, warm_up, is_bridge_only=False):
    """Replaces the running suite with a gerouter that has one Gerrit. Yields the Gerrit and an Observer."""
    suite = trial.suite
    suite.stop()
    suite.daemons[:] = [suite.gerouter]
    with Gerrit(suite.directory / "review") as gerrit, open_observer(trial) as observer:
        suite.configure(broker_uri=broker_uri, gerrits=[gerrit.make_settings()])
        if is_bridge_only:
            observer.channel.exchange_delete(EXCHANGE)  # also deletes the suite's bindings
            suite.config.write_text(yaml.safe_dump({key: suite.settings[key] for key in ("brokers", "gerrits")}))
            suite.gerouter.command[-1:] = ["-n", gerrit.name]
        observer.bind_exchange(EXCHANGE)
        suite.gerouter.start(wait=False)
        suite.gerouter.wait_for_log(STREAMING_MESSAGE)
        gerrit.send_chunks(warm_up)
        observer.wait_for_depth(WARM_UP_EVENTS)
        yield gerrit, observer


def drive_burst(trial, is_bridge_only=False):
    warm_up, stream = make_streams(trial)
    with run_bridge(trial, trial.vhost.uri, warm_up, is_bridge_only) as (gerrit, observer):
        return {"baseline": observer.measure_baseline(WINDOW),
                **observer.measure_fill_rate(lambda: gerrit.send_chunks(stream))}


def drive_bridge_only_burst(trial):
    return drive_burst(trial, is_bridge_only=True)


def drive_broker_outage(trial):
    """The reported peak memory covers storing all events in the outbox and then publishing them."""
    warm_up, stream = make_streams(trial)
    count, count_stored = trial.options["events"], lambda: trial.suite.get_metrics("ingest")[OUTBOX_METRIC]
    with Relay(trial.vhost.port) as relay, \
            run_bridge(trial, trial.vhost.get_uri_for_port(relay.port), warm_up) as bridge:
        gerrit, observer = bridge
        baseline = observer.measure_baseline(WINDOW)
        relay.refuse_connections()
        gerrit.send_chunks(stream)
        wait_until(lambda: count_stored() == count, "the outbox to fill", TIMEOUT_S)
        relay.restore()
        observer.wait_for_depth(1)  # excludes gerouter's reconnect delay from the measurement
        return {"baseline": baseline, **observer.measure_fill_rate(lambda: None)}


def make_gerrit_path(description, drive, events=40_000, **options):
    return BenchPath(description, {"events": events, **options}, metric="accepted_per_s", baseline=None, drive=drive)


def drive_bare_publisher(trial):
    return {"accepted_per_s": trial.run_baseline("confirm", publishers=WINDOW)}


def make_gerrit_paths(real_events):
    real = {"gerrit-real": make_gerrit_path("the same, with real events", drive_bridge_only_burst, file=real_events)}
    return {
        "gerrit": make_gerrit_path("a burst from Gerrit into a quorum queue", drive_bridge_only_burst),
        **(real if real_events else {}),
        "gerrit-suite": make_gerrit_path("the same, and packed for the dispatcher", drive_burst),
        "gerrit-outage": make_gerrit_path("100,000 stored while the broker was down", drive_broker_outage, 100_000),
        "bare-plain": make_gerrit_path("a bare publisher, no exchange or headers", drive_bare_publisher),
    }
