"""Checks a run against the table in docs/guarantees.md. The caller records events in order. No I/O and no clock."""

import collections
import enum
import math
from dataclasses import dataclass
from typing import Callable

# The documented one second, with a margin for a loaded machine.
TAKEOVER_WINDOW_S = 3


class Response(enum.Enum):
    ACCEPTED = "a 2xx"
    ACCEPTED_ENDLESS_BODY = "a 2xx with a body that never ends, so the request may still be in flight"
    REJECTED = "a status that makes a dead letter"
    RETRYABLE = "a status that asks for a retry"
    NONE = "no response"


@dataclass(frozen=True)
class Subscriber:
    """`matches` and `lane` take an event's publisher and number. Events of one lane must arrive in order."""
    name: str
    matches: Callable = lambda publisher, number: True
    lane: Callable = lambda publisher, number: None
    concurrency: int = 1


class _Lane:
    def __init__(self):
        self.event = self.webhook_id = None  # of the lane's last request
        self.is_retry_pending = False  # that request must be retried before any other
        self.worker_run = None  # index of the worker run that sent it
        self.response_index = None  # Checker.request_count at its response
        self.max_ranks = {}  # by publisher
        self.arrivals = []  # the lane's events, without repeats


class Checker:
    """Each publisher numbers its events from 0. `tie_sizes` maps a publisher to the number of consecutive events that
    may arrive in any order; the default is 1."""

    def __init__(self, subscribers, tie_sizes=None):
        self._subscribers = {subscriber.name: subscriber for subscriber in subscribers}
        self._tie_sizes = tie_sizes or {}
        self.sent = collections.Counter()  # by publisher: number of events accepted or in doubt
        self.sent_at_history_damage = collections.Counter()  # the history may lack the outcomes of these
        self.request_count = 0
        self.allowed_repeats = collections.Counter()  # counts by cause
        self.dead_letters = {}  # (subscriber, event) by id: those that must exist now
        self.rejected = set()  # of (subscriber, event)
        self.lost = {}  # by (subscriber, event) that the broker lost: the index of its replay, or None before that
        self._removed_letter_ids = set()  # discarded or replayed
        self._replay_count = 0
        self._destroyed = set()  # of subscribers whose queue a fault may have emptied
        self._in_doubt = set()
        self._recently_in_doubt = set()  # since the last call of `record_drained`
        self._delivery_times = None  # by (subscriber, event), while a takeover is possible
        self._repeated_times = collections.defaultdict(list)  # by subscriber: first delivery times of takeover repeats
        self._lanes = collections.defaultdict(_Lane)
        self._settled = collections.defaultdict(bytearray)  # by subscriber and publisher, then number
        self._cursors = collections.Counter()  # by subscriber and publisher: all lower numbers have arrived
        self._events = {}  # by subscriber and webhook-id
        self._worker_run = 0
        self._responses_read = collections.Counter()  # by worker run: number of requests no longer in flight
        self._repeats_by_kill = {}  # by killed worker run, then subscriber
        self._reordered, self._skipped_retries, self._violations = [], [], []

    def record_accepted(self, publisher, count):
        self.sent[publisher] += count

    def record_in_doubt(self, publisher, count):
        """Records `count` events that got no 200 and were not retried. Each may arrive once, at any time, or never."""
        events = {(publisher, self.sent[publisher] + index) for index in range(count)}
        self._in_doubt |= events
        self._recently_in_doubt |= events
        self.sent[publisher] += count

    @property
    def accepted_count(self):
        return sum(self.sent.values()) - len(self._in_doubt)

    def record_responses_read(self, request_count):
        """Records that the worker has read the responses to the first `request_count` requests."""
        self._responses_read[self._worker_run] = request_count

    def record_worker_exit(self, was_killed):
        """Call this after the last request of the worker run has been recorded."""
        if was_killed:
            self._repeats_by_kill[self._worker_run] = collections.Counter()
        self._worker_run += 1

    def allow_loss(self, names):
        """Allows the loss of queued deliveries of the subscribers in `names`, until `record_drained`."""
        self._destroyed.update(names)

    def allow_takeover(self):
        """Allows unplanned moves of subscribers between workers, until `record_drained`."""
        self._delivery_times = {}

    def record_drained(self):
        """No delivery is outstanding, so no earlier fault explains a later loss or repeat."""
        self._destroyed.clear()
        self._recently_in_doubt.clear()
        self._repeated_times.clear()
        self._delivery_times = None

    def record_lost_letter(self, letter_id, name, event):
        """The suite lists a dead letter with the reason `lost by the broker`."""
        if letter_id in self.dead_letters or letter_id in self._removed_letter_ids:
            return
        if name not in self._destroyed:
            self.add_violation("false loss", name, event, "is reported lost, but no fault destroyed its queue")
        elif self.is_settled(name, event):
            self.add_violation("false loss", name, event, "is reported lost, but the endpoint gave it a final response")
        elif (name, event) in self.lost or not self._subscribers[name].matches(*event):
            self.add_violation("false loss", name, event, "is reported lost twice, or does not match")
        self.dead_letters[letter_id] = name, event
        self.lost[name, event] = None

    def start_replay(self):
        """Returns the ids of the letters of lost deliveries, which must now arrive once and in order."""
        letter_ids = [letter for letter, delivery in self.dead_letters.items() if self.lost.get(delivery, 0) is None]
        self._replay_count += 1
        self.lost.update((self.dead_letters[letter_id], self._replay_count) for letter_id in letter_ids)
        self.remove_letters(letter_ids)
        return letter_ids

    def remove_letters(self, letter_ids):
        self._removed_letter_ids.update(letter_ids)
        for letter_id in letter_ids:
            del self.dead_letters[letter_id]

    def record_unrecoverable(self, events):
        """Records accepted `events` that have no copy left and that an incident accounts for."""
        self._in_doubt.update(events)

    def record_request(self, name, publisher, number, webhook_id, response, time_s=0):
        subscriber, event = self._subscribers[name], (publisher, number)
        replay_index = self.lost.get((name, event), 0)
        lane, settled = self._lanes[name, subscriber.lane(*event), replay_index], self._settled[name, publisher]
        self.request_count += 1
        if replay_index is None:
            self.add_violation("false loss", name, event, "is reported lost, but arrived without a replay")
        if self._delivery_times is not None and self._allow_takeover_repeat(name, event, webhook_id, time_s):
            return
        if number >= len(settled):
            settled.extend(bytes(number + 4096 - len(settled)))
        if event == lane.event:
            self._check_repeat(subscriber, lane, webhook_id)
        elif settled[number]:
            return self.add_violation("repeated", name, event, f"was repeated after {lane.event}")
        else:
            self._check_first_request(subscriber, lane, event, webhook_id)
        lane.response_index = math.inf if response is Response.ACCEPTED_ENDLESS_BODY else self.request_count
        lane.event, lane.webhook_id, lane.worker_run = event, webhook_id, self._worker_run
        lane.is_retry_pending = response is Response.RETRYABLE or response is Response.NONE
        settled[number] |= not lane.is_retry_pending
        if response is Response.REJECTED:
            self.rejected.add((name, event))
            self.dead_letters[webhook_id] = name, event

    def _allow_takeover_repeat(self, name, event, webhook_id, time_s):
        if not self.is_settled(name, event):
            self._delivery_times[name, event] = time_s
            return False
        if (name, event) not in self._delivery_times or self._events.get((name, webhook_id)) != event:
            return False
        times = self._repeated_times[name]
        times.append(self._delivery_times.pop((name, event)))
        if abs(times[-1] - times[0]) > TAKEOVER_WINDOW_S:
            self.add_violation("repeated", name, event, f"was repeated by a takeover of {times[-1] - times[0]:.1f} s")
        self.allowed_repeats["takeover"] += 1
        return True

    def _check_first_request(self, subscriber, lane, event, webhook_id):
        publisher, number = event
        rank = number // self._tie_sizes.get(publisher, 1)
        if (subscriber.name, webhook_id) not in self._events:
            lane.arrivals.append(event)
        if self._events.setdefault((subscriber.name, webhook_id), event) != event:
            self.add_violation("lost", subscriber.name, event, "has the webhook-id of another event")
        if not subscriber.matches(*event):
            self.add_violation("unexpected", subscriber.name, event, "does not match")
        if lane.is_retry_pending:
            self._skipped_retries.append((subscriber.name, event, lane.event))
        if rank < lane.max_ranks.get(publisher, 0):
            self._reordered.append((subscriber.name, event))
        else:
            lane.max_ranks[publisher] = rank

    def _check_repeat(self, subscriber, lane, webhook_id):
        if webhook_id != lane.webhook_id:
            self.add_violation("repeated", subscriber.name, lane.event, "was repeated with another webhook-id")
        if lane.is_retry_pending:
            self.allowed_repeats["retries"] += 1
            return
        repeats = self._repeats_by_kill.get(lane.worker_run)
        was_in_flight = repeats is not None and lane.response_index > self._responses_read[lane.worker_run]
        if not was_in_flight or repeats[subscriber.name] == subscriber.concurrency:
            self.add_violation("repeated", subscriber.name, lane.event, "was repeated, but was not in flight at a kill")
        else:
            repeats[subscriber.name] += 1
            self.allowed_repeats["in flight at a kill"] += 1

    def add_violation(self, kind, name, event, description):
        self._violations.append((kind, f"{name}: {event} {description}"))

    def is_settled(self, name, event):
        settled = self._settled[name, event[0]]
        return event[1] < len(settled) and bool(settled[event[1]])

    def get_recipients(self, event):
        return [name for name, subscriber in self._subscribers.items() if subscriber.matches(*event)]

    def get_waiting_events(self, name):
        """Returns the accepted events that are neither settled nor a dead letter."""
        return [(publisher, number) for publisher, end in self.sent.items()
                for number in self._find_missing_numbers(name, publisher, end)
                if self.lost.get((name, (publisher, number)), 0) is not None]

    def count_in_doubt_events(self, name):
        """Returns how many events without a 200 may be waiting too."""
        return sum(self._subscribers[name].matches(*event) and not self.is_settled(name, event)
                   for event in self._recently_in_doubt)

    def _find_missing_numbers(self, name, publisher, end):
        matches, settled = self._subscribers[name].matches, self._settled[name, publisher]
        for number in range(self._cursors[name, publisher], end):
            is_settled = number < len(settled) and settled[number]
            if not is_settled and matches(publisher, number) and (publisher, number) not in self._in_doubt:
                yield number

    def find_first_undelivered(self, sent):
        """Returns a (subscriber, event) that is not yet delivered, or None. `sent` is a copy of `self.sent`."""
        for name in self._subscribers:
            for publisher, end in sent.items():
                number = next(self._find_missing_numbers(name, publisher, end), None)
                self._cursors[name, publisher] = max(self._cursors[name, publisher], end) if number is None else number
                if number is not None:
                    return name, (publisher, number)
        return None

    def _find_order_conflicts(self):
        """The broker orders all publishers' events. Every lane must agree with each single-lane subscriber's order."""
        for reference in (subscriber.name for subscriber in self._subscribers.values() if subscriber.concurrency == 1):
            indexes = {event: index for index, event in enumerate(self._lanes[reference, None, 0].arrivals)}
            for (name, *_), lane in self._lanes.items():
                shared = [event for event in lane.arrivals if event in indexes]
                yield from (f"{name}: {second} arrived after {first}, and before it to {reference}"
                            for first, second in zip(shared, shared[1:]) if indexes[first] > indexes[second])

    def get_violations(self):
        """Returns the violations that no later request can resolve."""
        return [*self._violations,
                *(("out of order", f"{name}: {event} arrived before the retry of {pending_retry}")
                  for name, event, pending_retry in self._skipped_retries
                  if (name, pending_retry) not in self.lost and name not in self._destroyed),
                *(("out of order", f"{name}: {event} arrived after a later one") for name, event in self._reordered
                  if event[1] < self.sent[event[0]] and event not in self._in_doubt)]

    def get_final_violations(self, dead_letter_ids=()):
        """Returns every violation as (kind, message). `dead_letter_ids` are the webhook-ids in webr.dead."""
        stored_ids = set(dead_letter_ids) - self._removed_letter_ids
        return [
            *self.get_violations(),
            *(("out of order", conflict) for conflict in self._find_order_conflicts()),
            *(("lost", f"{name}: {event} was never delivered") for name in self._subscribers
              for event in self.get_waiting_events(name)),
            *(("lost", f"dead letter {letter_id} is not in the broker")
              for letter_id in self.dead_letters.keys() - stored_ids),
            *(("lost", f"{letter_id} is a dead letter for no cause")
              for letter_id in stored_ids - self.dead_letters.keys()),
        ]
