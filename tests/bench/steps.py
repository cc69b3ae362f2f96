"""The `prepare` and `drive` functions of the paths that do more than publish and receive."""

import time

from support import KEY
from support.certificates import Certificates

from . import load
from .observer import open_observer
from .trial import EVENT, WARM_UP_EVENTS

PULL_KEY, OUTPUT_QUEUE = f"pull-{KEY}", "output"


def listen_with_tls(trial):
    certificates = Certificates(trial.suite.directory)
    trial.suite.ca, trial.options["tls"] = certificates.ca, 1
    trial.suite.configure(ingest={"tls": {"cert": certificates.cert, "key": certificates.key}})


def deliver_with_tls(trial):
    certificates = Certificates(trial.suite.directory)
    trial.options.update(cert=certificates.cert, key=certificates.key)
    trial.suite.configure({**trial.make_subscriber(0), "tls": {"ca": certificates.ca}})


def make_project_filter(number):
    return {"filter": f"$$->'Body'->>'project' = 'p{number}'"}


def subscribe_to_each_project(trial):
    subscriber = trial.make_subscriber(0)
    subscriptions = [{**subscriber["subscriptions"][0], "name": f"p{number}", **make_project_filter(number)}
                     for number in range(trial.options["spread"])]
    trial.suite.configure({**subscriber, "subscriptions": subscriptions})


def drain_backlog(trial):
    trial.suite.worker.stop()
    with load.start_tool("http", **trial.options) as tool:
        load.wait_for_stage(tool, "accepted")
        with trial.measure_usage():
            trial.suite.worker.start(wait=False)
            return load.read_result(tool)


def publish_with_no_consumer(trial):
    """Stops the consumers, to match the baseline, whose queue has none."""
    trial.suite.dispatch.stop()
    trial.suite.worker.stop()
    with trial.measure_usage():
        return load.run_tool("http", **{**trial.options, "copies": 0})


def publish_to_bound_queue(trial):
    with open_observer(trial) as observer:
        observer.bind_exchange("webr.event")
        load.run_tool("http", **{**trial.options, "events": WARM_UP_EVENTS})
        baseline = observer.measure_baseline(trial.options["publishers"] * trial.options["array"])
        with trial.measure_usage():
            result = load.run_tool("http", **trial.options)
        observer.wait_for_depth(trial.options["events"])
        return {"baseline": baseline, **result}


def declare_output_queue(trial):
    with open_observer(trial, OUTPUT_QUEUE):
        pass


def deliver_to_queue(trial):
    with open_observer(trial, OUTPUT_QUEUE) as observer:
        observer.wait_for_depth(trial.warm_up_events)
        observer.purge_queue()
        return observer.measure_fill_rate(lambda: load.run_tool("http", **trial.options))


def pull_backlog(trial):
    def pull_events(events):
        return load.run_tool("pull",
                             **{**trial.options, "events": events, "copies": 1, "header": f"aeg-sas-key: {PULL_KEY}",
                                "path": f"/topics/{EVENT}/eventsubscriptions/s0"})

    pull_events(trial.warm_up_events)
    with trial.measure_usage():
        load.run_tool("http", **trial.options)
        return pull_events(trial.options["events"])


def time_first_event(trial, start_action, subscribers):
    """Measures the milliseconds from `start_action` until an event published right after it reaches all subscribers."""
    start = time.monotonic()
    start_action()
    elapsed_ms = (time.monotonic() - start) * 1000
    result = load.run_tool("http", **{**trial.options, "events": 1, "subscribers": subscribers, "copies": subscribers})
    return {**result, "elapsed_ms": elapsed_ms + result["last_ms"]}


def time_bare_attachment(trial, count):
    """Returns the milliseconds to connect, declare and consume `count` quorum queues, and pass a message through
    each."""
    start = time.monotonic()
    with trial.vhost.connect() as connection:
        channel, received = connection.channel(), []
        for queue in (f"bare-{number}" for number in range(count)):
            channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})
            channel.basic_consume(queue, lambda *delivery: received.append(delivery), auto_ack=True)
            channel.basic_publish("", queue, b"{}")
        while len(received) < count:
            connection.process_data_events(None)
        return (time.monotonic() - start) * 1000


def start_with_new_subscribers(trial):
    """The daemons have run before, but every subscriber is new, and so is its queue."""
    suite, count = trial.suite, trial.options["subscribers"]
    suite.stop()
    suite.configure(*({**trial.make_subscriber(number), "name": f"new{number}"} for number in range(count)))
    return {"baseline": time_bare_attachment(trial, count), **time_first_event(trial, suite.start, count)}


def add_subscriber(trial):
    suite, count = trial.suite, trial.options["subscribers"] + 1
    suite.configure(*map(trial.make_subscriber, range(count)))
    return {"baseline": time_bare_attachment(trial, 1), **time_first_event(trial, suite.reload, count)}


def measure_idle_cpu(trial, duration_s=5):
    time.sleep(2)  # lets the warm-up's last writes finish
    with trial.measure_usage():
        time.sleep(duration_s)
    return {"cpu_ms_per_s": sum(trial.cpu_seconds) * 1000 / duration_s}
