"""Starts the suite with its publishers, endpoint and broker, and injects a plan of faults."""

import contextlib
import random
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from support import wait_until
from support.clock import WallClock
from support.dead_letters import read_dead_letter_ids
from support.disk import Disk
from support.gerrit import Gerrit
from support.gerrit_events_log import EventsLog
from support.relay import Relay
from support.server import shut_down_socket
from support.settings import make_broker

from . import catalogue, workload
from .audit import Auditor
from .checker import Checker
from .publishers import Publishers
from .sink import Sink

STALL_TIMEOUT_S = 120


class Aborted(Exception):
    """Ends a run early once the checker has a violation, so that the violations are still returned."""


class ImmediateEventsLog(EventsLog):
    """Stores rows without delay, because a late row may follow newer events and make the order uncheckable."""

    def store_events(self, *events):
        super().store_events(*events, delay_s=0)


class UnreliableRelay(Relay):
    def __init__(self, target_port, seed):
        super().__init__(target_port)
        self._random = random.Random(seed)

    def close_some_connections(self):
        for connection in list(self._open_connections):
            if self._random.random() < 0.3:
                shut_down_socket(connection)


class Harness:
    """`servers` is an ExitStack that outlives the suite. Broker faults need a dedicated `node`."""

    def __init__(self, suite, vhost, servers, seed, node=None):
        self.suite, self.vhost, self.node, self.random = suite, vhost, node, random.Random(seed)
        self.checker = Checker(workload.SUBSCRIBERS, {workload.GERRIT: workload.GERRIT_EVENTS_PER_SECOND})
        self.lock = threading.Lock()  # guards the checker
        self._executor = servers.enter_context(ThreadPoolExecutor())  # a process ends with the thread that started it
        self.sink = servers.enter_context(Sink(self.checker, self.lock))
        self.relay = servers.enter_context(UnreliableRelay(vhost.port, seed))
        self.disk = servers.enter_context(Disk(suite))
        self.gerrit = servers.enter_context(Gerrit(suite.directory / "gerrit"))
        self.gerrit.log = servers.enter_context(ImmediateEventsLog())
        self.publishers = Publishers(suite, self.gerrit, self.checker, self.lock)
        self.auditor = Auditor(suite, vhost, self.checker, self.lock)
        self.clocks = {}
        self._injected_count = self.max_wait_s = 0

    def run(self, faults, fault_count, event_count, timeout_s=workload.TIMEOUT_S):
        """Returns the checker's violations. If CPU starvation delays a response beyond `timeout_s`, the worker retries
        the request, and the checker reports a false repeat."""
        self._start_time = time.monotonic()
        rounds = catalogue.plan_rounds(self.random, faults, fault_count)
        self.clocks = {name: WallClock(getattr(self.suite, name))
                       for name in {fault.target for fault in faults if fault.name.startswith("clock")}}
        self.suite.configure(*workload.make_subscribers(self.sink.url, timeout_s), events=workload.EVENTS,
                             history={"max_size": "256MiB"}, gerrits=[self.gerrit.make_settings()],
                             worker={"memory": "2MiB", "consumer_timeout": "10s"})
        self.start_daemons()
        self.gerrit.wait_for_stream()
        is_complete = False
        with contextlib.suppress(Aborted), self.publishers:
            self._abort_on_timeout(lambda: self._run_rounds(rounds, event_count))
            is_complete = True
        self.suite.stop()
        if not is_complete:  # the tmpfs is unmounted when the test ends
            self._log_progress(
                f"state copied to {shutil.copytree(self.suite.state_dir, self.suite.directory / 'failed-state')}")
        self._log_progress(
            f"{self.checker.accepted_count} events, {self._injected_count} faults, "
            f"{self.checker.request_count} requests; "
            f"repeats: {dict(self.checker.allowed_repeats)}; rejected: {len(self.checker.rejected)}; "
            f"lost by the broker: {len(self.checker.lost)}; "
            f"lost with an outbox: {self.auditor.unrecoverable_count}; audits: {self.auditor.audit_count}; "
            f"longest wait for delivery after a fault: {self.max_wait_s:.1f} s")
        return self.checker.get_final_violations(read_dead_letter_ids(self.vhost)) if is_complete \
            else self.checker.get_violations()

    def start_daemons(self):
        self.suite.start(brokers=[make_broker(self.vhost.get_uri_for_port(self.relay.port), heartbeat="1s")])

    def _run_rounds(self, rounds, event_count):
        # A dead letter whose confirm is lost is published again, and the checker has no allowance for that second
        # message in webr.dead. So the first fault starts after each publisher's first rejected event is listed.
        wait_until(lambda: self.checker.sent[workload.GERRIT] > workload.FIRST_REJECTED_NUMBER, "Gerrit's first events")
        self._wait_for_arrival(self._copy_sent_counts())
        wait_until(lambda: self.suite.get_metrics().get("webr_dead_letters", 0) >= len(self.checker.rejected),
                   "the first dead letters to be listed")
        is_audited = False
        for number, faults in enumerate(rounds, 1):
            self._log_progress(f"{self.checker.accepted_count} events; " + " + ".join(fault.name for fault in faults))
            if faults[0].is_exclusive:
                if not is_audited:
                    self._run_audit()
                faults[0].inject(self)
                self._run_audit()
            else:
                self._run_overlapping(faults, -(-event_count * number // len(rounds)))
            is_audited = faults[0].is_exclusive
            self._injected_count += len(faults)
        self.publish_events(event_count - self.checker.accepted_count)
        self._run_audit(is_final=True)

    def _run_overlapping(self, faults, quota):
        sent_before = self._copy_sent_counts()
        self._wait_for_responses_read()
        self.publishers.quota = quota
        self.publishers.resume()
        self._inject_faults(faults)
        self._wait_for_arrival(sent_before)
        self._wait_for_quota(quota)
        self._abort_on_violation()

    def _abort_on_violation(self):
        """Ends the run while the cause is near the end of the logs."""
        with self.lock:
            if self.checker.get_violations():
                raise Aborted

    def publish_events(self, count):
        """Waits until at least `count` more events are accepted, and leaves the publishers running."""
        with self.lock:
            self.publishers.quota = self.checker.accepted_count + count
        self.publishers.resume()
        self._wait_for_quota(self.publishers.quota)

    def audit_backlog(self, states):
        """Pauses the publishers, and waits until the status has the exact backlog and one of `states`."""
        self.publishers.pause()
        self.auditor.audit_backlog(states)
        self._abort_on_violation()

    def _run_audit(self, is_final=False):
        self.publishers.pause()
        self.auditor.audit_drained(discards_letters=not is_final and self.random.random() < 0.3, is_final=is_final)
        self._abort_on_violation()

    def _wait_for_responses_read(self):
        """The worker's listener shares its event loop, so a full iteration runs between two /healthz responses."""
        with self.lock:
            request_count = self.checker.request_count
        for _ in range(2):
            self._abort_on_timeout(self.suite.worker.wait_until_healthy)
        with self.lock:
            self.checker.record_responses_read(request_count)

    def _inject_faults(self, faults):
        def inject_fault(fault, delay):
            time.sleep(delay)
            fault.inject(self)

        list(self._executor.map(inject_fault, faults, [self.random.uniform(0.05, 0.6) for _ in faults]))
        for daemon in self.suite.daemons:
            self._abort_on_timeout(daemon.wait_until_healthy)

    def start_daemon(self, name, was_killed):
        if name == "worker":
            self.sink.wait_for_disconnect()
            with self.lock:
                self.checker.record_worker_exit(was_killed)
        getattr(self.suite, name).start(wait=False)

    def _copy_sent_counts(self):
        with self.lock:
            return self.checker.sent.copy()

    def _wait_for_quota(self, quota):
        def is_quota_reached():
            with self.lock:
                return self.checker.accepted_count >= quota
        self._abort_on_timeout(lambda: wait_until(is_quota_reached, "gerouter to accept events", STALL_TIMEOUT_S))

    def _wait_for_arrival(self, sent):
        def have_arrived():
            with self.lock:
                return not self.checker.find_first_undelivered(sent)
        start_time = time.monotonic()
        self._abort_on_timeout(lambda: wait_until(have_arrived, "the accepted events to arrive", STALL_TIMEOUT_S))
        self.max_wait_s = max(self.max_wait_s, time.monotonic() - start_time)

    def _abort_on_timeout(self, wait):
        try:
            wait()
        except TimeoutError as error:
            with self.lock:
                self.checker.add_violation("stalled", "the suite",
                                           self.checker.find_first_undelivered(self.checker.sent), error)
            raise Aborted from error

    def _log_progress(self, text):
        print(f"{time.strftime('%T')} {time.monotonic() - self._start_time:5.0f} s: {text}", flush=True)
