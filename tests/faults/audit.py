"""Audits: with the publishers paused, polls the suite's status until it is correct, then runs operator actions."""

import re
import time

import pika

from support.operations import get_json, list_all_items, post_json, run_task

from . import workload
from .status_checker import FLOWING, Report, find_discrepancies, find_false_incidents, find_missing_events

AUDIT_TIMEOUT_S, POLL_INTERVAL_S, LOG_INTERVAL_S = 90, 0.2, 10
HISTORY_SAMPLE_SIZE = 1000
LOST_REASON = "lost by the broker"
EVENT_PATTERNS = [re.compile(r'\{"p":"([^"]+)","n":(\d+),'), re.compile(r'"source":"/([^"]+)","id":"(\d+)"')]


def parse_event(text):
    """Returns the publisher and number in a body or its preview, or None."""
    match = next(filter(None, (pattern.search(text) for pattern in EVENT_PATTERNS)), None)
    return match and (match[1], int(match[2]))


class Auditor:
    """`lock` guards the checker. A fault sets `is_outbox_damaged` and `is_file_damaged`, which explain incidents."""

    def __init__(self, suite, vhost, checker, lock):
        self._suite, self._vhost, self._checker, self._lock = suite, vhost, checker, lock
        self.is_outbox_damaged = self.is_file_damaged = False
        self.audit_count = self.unrecoverable_count = 0
        self._acknowledged_incidents = []
        self._events = {}  # by event id

    def audit_backlog(self, states):
        self._wait_for_correct_report(states)

    def audit_drained(self, discards_letters, is_final):
        """Checks that every event is accounted for, then replays lost deliveries and acknowledges incidents."""
        report = self._wait_for_correct_report(FLOWING, is_final)
        if not report:
            return
        with self._lock:
            missing_events = find_missing_events(self._checker, report.subscribers)
            self._checker.record_unrecoverable(missing_events)
            replayed_ids = self._checker.start_replay()
            discarded_ids = list(self._checker.dead_letters) if discards_letters else []
            self._checker.remove_letters(discarded_ids)
        self.unrecoverable_count += len(missing_events)
        self.is_outbox_damaged = False
        for path, letter_ids in ("dead/discard", discarded_ids), ("dead/replay", replayed_ids):
            if letter_ids:
                task = run_task(self._suite, path, ids=letter_ids)
                assert task["done"] == len(letter_ids), f"{path} of {len(letter_ids)} letters: {task}"
        if report.open_incidents:
            post_json(self._suite, "incidents/acknowledge")
            self._acknowledged_incidents += map(_identify_incident, report.open_incidents)
        if discarded_ids or replayed_ids or report.open_incidents:
            self._wait_for_correct_report(FLOWING)
        with self._lock:
            self._checker.record_drained()

    def _wait_for_correct_report(self, states, scans_history=False):
        """Returns the report, or None once the checker has a violation."""
        self.audit_count += 1
        deadline = time.monotonic() + AUDIT_TIMEOUT_S
        log_time = time.monotonic() + LOG_INTERVAL_S
        while True:
            request_count = self._checker.request_count
            try:
                report = self._fetch_report(scans_history)
            except AssertionError as error:
                # The first read of a damaged page gets 503, and starts the repair.
                if self.is_file_damaged and "ServiceUnavailable" in str(error) and time.monotonic() < deadline:
                    time.sleep(POLL_INTERVAL_S)
                    continue
                raise
            with self._lock:
                for incident in find_false_incidents(report, self.is_outbox_damaged, self.is_file_damaged):
                    self._checker.add_violation("false loss", "incident", incident, "has no fault that explains it")
                self._checker.find_first_undelivered(self._checker.sent)  # advances the cursors past what is settled
                discrepancies = find_discrepancies(self._checker, report, states, self.is_outbox_damaged)
                # A report takes several requests, so a delivery between them makes it inconsistent.
                progress = f"{self._checker.request_count - request_count} requests arrived during the last report"
                if time.monotonic() > deadline:
                    for kind, text in discrepancies:
                        self._checker.add_violation(kind, "audit", f"after {AUDIT_TIMEOUT_S} s ({progress}):", text)
                if self._checker.get_violations():
                    return None
            if not discrepancies:
                return report
            if time.monotonic() > log_time:
                log_time += LOG_INTERVAL_S
                print(f"{time.strftime('%T')} audit: {progress}; discrepancies: {discrepancies[:4]}", flush=True)
            time.sleep(POLL_INTERVAL_S)

    def _fetch_report(self, scans_history):
        suite = self._suite
        letters = list_all_items(suite, "dead", limit=1000)
        for letter in letters:
            if letter["deadLetterReason"].startswith(LOST_REASON):
                event = self._fetch_event(letter["event_id"])
                with self._lock:
                    self._checker.record_lost_letter(letter["id"], letter["subscriber"], event)
        history = get_json(suite, "history", limit=HISTORY_SAMPLE_SIZE)["items"]
        for state in ("waiting", "retrying", "dead") if scans_history else ():
            history += list_all_items(suite, "history", state=state, limit=1000)
        incidents = [incident for kind in ("lost", "damaged")
                     for incident in list_all_items(suite, "incidents", kind=kind)]
        status = get_json(suite, "status")
        rows = {row["name"]: row for row in status["subscribers"]}
        return Report(
            subscribers={subscriber.name: rows[subscriber.name] for subscriber in workload.SUBSCRIBERS},
            dead_letter_count=status["dead_letters"], listed_letter_ids={letter["id"] for letter in letters},
            stored_letter_count=self._count_stored_letters(),
            history=[(parse_event(item["preview"]) or self._fetch_event(item["id"]), item["state"])
                     for item in history],
            open_incidents=[incident for incident in incidents
                            if _identify_incident(incident) not in self._acknowledged_incidents],
            is_check_passed=suite.run_webrctl("status", "--check", check=False).returncode == 0)

    def _fetch_event(self, event_id):
        if event_id not in self._events:
            self._events[event_id] = parse_event(get_json(self._suite, f"history/{event_id}")["body"])
        return self._events[event_id]

    def _count_stored_letters(self):
        """Returns None while the queue or the broker is absent."""
        try:
            return self._vhost.get_depth("webr.dead")
        except pika.exceptions.AMQPError:
            return None


def _identify_incident(incident):
    return [incident[name] for name in ("time", "kind", "source", "detail")]
