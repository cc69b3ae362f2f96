"""Compares the suite's status at an audit with the requests that the endpoint received. No I/O and no clock."""

import collections
from dataclasses import dataclass, field

FLOWING = frozenset({"flowing"})


@dataclass
class Report:
    """The status that the suite reports."""
    subscribers: dict  # the rows of GET /status, by name
    dead_letter_count: int = 0  # in GET /status
    listed_letter_ids: set = field(default_factory=set)
    stored_letter_count: int = 0  # the depth of webr.dead
    history: list = field(default_factory=list)  # of (event, state)
    open_incidents: list = field(default_factory=list)  # unacknowledged incidents of kind `lost` or `damaged`
    is_check_passed: bool = True  # webrctl status --check

    @property
    def lost_event_count(self):
        return sum(incident["count"] for incident in self.open_incidents if incident["kind"] == "lost")


def get_expected_history_states(checker, event):
    deliveries = [(name, event) for name in checker.get_recipients(event)]
    is_settled = all(checker.is_settled(*delivery) for delivery in deliveries)
    if any(delivery in checker.rejected or checker.lost.get(delivery, 0) is None for delivery in deliveries):
        states = {"dead"}
    else:
        states = {"delivered"} if is_settled else {"waiting", "retrying"}
    if is_settled and event[1] < checker.sent_at_history_damage[event[0]]:
        states.add("unknown")
    # A publisher's repeat has an entry of its own.
    return states | {"duplicate"} if is_settled else states


def find_missing_events(checker, names):
    """Returns the waiting events that no subscriber has received."""
    events = {event for name in names for event in checker.get_waiting_events(name)}
    return {event for event in events if not any(checker.is_settled(name, event) for name in names)}


def find_false_incidents(report, is_outbox_damaged, is_file_damaged):
    is_explained = {"lost": is_outbox_damaged, "damaged": is_file_damaged}
    return [incident for incident in report.open_incidents if not is_explained[incident["kind"]]]


def find_discrepancies(checker, report, states=FLOWING, is_outbox_damaged=False):
    """Returns a (kind, text) for each incorrect value. A subscriber with a backlog must be in one of `states`; with
    FLOWING, no backlog may remain. If `is_outbox_damaged`, a `lost` incident may account for missing events."""
    missing_events = find_missing_events(checker, report.subscribers) if is_outbox_damaged else set()
    discrepancies = []
    if len(missing_events) > report.lost_event_count:
        discrepancies.append(
            ("lost", f"{len(missing_events)} events are missing; incidents count {report.lost_event_count}"))
    if is_outbox_damaged and report.lost_event_count and not missing_events:
        discrepancies.append(("false loss", f"incidents count {report.lost_event_count} events, but none is missing"))
    claims = list(_list_suite_claims(checker, report, states))
    dead_counts = collections.Counter(name for name, _ in checker.dead_letters.values())
    for name, row in report.subscribers.items():
        waiting = [event for event in checker.get_waiting_events(name) if event not in missing_events]
        if waiting and states == FLOWING:
            discrepancies.append(("lost", f"{name}: {len(waiting)} events, first {waiting[0]}, are neither delivered "
                                          "nor dead letters"))
        in_doubt_count = 0 if states == FLOWING else checker.count_in_doubt_events(name)
        claims += [(f"backlog of {name}", row["backlog"], range(len(waiting), len(waiting) + in_doubt_count + 1)),
                   (f"dead count of {name}", row["dead"], [dead_counts[name]]),
                   (f"state of {name}", row["state"], states if waiting else states | FLOWING)]
    return discrepancies + [("incorrect status", f"{subject} is {actual}, expected {expected}")
                            for subject, actual, expected in claims if actual not in expected]


def _list_suite_claims(checker, report, states):
    """Yields (subject, actual value, allowed values)."""
    letter_ids = checker.dead_letters.keys()
    yield "dead letter count", report.dead_letter_count, [len(letter_ids)]
    yield "the list's surplus of dead letters", sorted(report.listed_letter_ids - letter_ids)[:5], [[]]
    yield "the list's deficit of dead letters", sorted(letter_ids - report.listed_letter_ids)[:5], [[]]
    yield "depth of webr.dead", report.stored_letter_count, [len(letter_ids)]
    is_healthy = states == FLOWING and not letter_ids and not report.open_incidents
    yield "success of status --check", report.is_check_passed, [is_healthy]
    for event, state in report.history:
        yield f"history state of {event}", state, get_expected_history_states(checker, event)
