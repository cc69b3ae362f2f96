"""Derives a subscriber's expected status from the operator's actions and the requests that its endpoint received."""

from dataclasses import dataclass

ACCEPTED, REJECTED, NOT_FOUND, UNAVAILABLE = 200, 400, 404, 503


@dataclass(eq=False)
class Delivery:
    subscription: str
    number: int  # the event's `n`
    lane: tuple
    is_replay: bool = False
    letter: "Delivery" = None  # the dead letter that it replays
    webhook_id: str = None  # known from its first request
    attempt_count: int = 0
    last_status: int = None
    is_loaded: bool = False  # by the present run of the worker
    is_due: bool = True  # false during a retry delay


class SubscriberModel:
    """Assumes that retry delays outlast the test, and that a subscription which gets NOT_FOUND has `max_attempts: 1`
    and `hold_after: 1`. Only one of a subscriber's subscriptions may get a status that is retried."""

    def __init__(self, name, subscriptions, lane_count=1):
        self.name, self.subscriptions, self.lane_count = name, subscriptions, lane_count
        self.backlog, self.letters = [], []
        self.delivered_count = 0
        self.cancelled_count = 0  # discarded replays that the worker may not have reached yet
        self.is_paused = False
        self._settled_ids, self._holding_subscriptions = set(), set()

    def queue_delivery(self, subscription, number, **replay_fields):
        self.backlog.append(Delivery(subscription, number, (subscription, number % self.lane_count), **replay_fields))

    def get_heads(self):
        """Returns the deliveries that the order guarantee allows to be sent next."""
        replaying = {delivery.subscription for delivery in self.backlog if delivery.is_replay}
        heads = {}
        for delivery in self.backlog:
            if delivery.is_replay or delivery.subscription not in replaying:
                heads.setdefault(delivery.lane, delivery)
        return list(heads.values())

    def get_stuck(self):
        heads = [] if self.is_paused else self.get_heads()
        for head in heads:
            head.is_loaded = True
        return [delivery for delivery in self.backlog if delivery.attempt_count and delivery.is_loaded]

    def unload_deliveries(self):
        """A restarted worker lists a failed delivery only once it is at the head of its lane."""
        for delivery in self.backlog:
            delivery.is_loaded = False

    def get_replay(self, letter):
        return next((delivery for delivery in self.backlog if delivery.letter is letter), None)

    def get_state(self):
        if self.is_paused:
            return "paused"
        if not self.backlog:
            return "flowing"
        return "holding" if any(head.last_status == NOT_FOUND for head in self.get_heads()) else "retrying"

    def end_delays(self):
        for delivery in self.backlog:
            delivery.is_due = True

    def settle_delivery(self, delivery):
        self.backlog.remove(delivery)
        self._settled_ids.add(delivery.webhook_id)
        self.letters = [letter for letter in self.letters if letter is not delivery.letter]

    def dead_letter_delivery(self, delivery):
        self.settle_delivery(delivery)
        self.letters.append(delivery)

    def skip_delivery(self, delivery):
        self.dead_letter_delivery(delivery)
        self._holding_subscriptions.discard(delivery.subscription)

    def discard_letter(self, letter):
        self.letters.remove(letter)
        if replay := self.get_replay(letter):
            self.settle_delivery(replay)
            self.cancelled_count += 1

    def apply_request(self, subscription, number, webhook_id, status):
        description = f"{self.name}/{subscription} received event {number} as {webhook_id}"
        assert not self.is_paused, f"{description} while paused"
        assert webhook_id not in self._settled_ids, f"{description}, which was settled"
        heads = self.get_heads()
        matches = [head for head in heads if (head.subscription, head.number) == (subscription, number)
                   and head.webhook_id in (None, webhook_id)]
        assert matches, f"{description}; expected one of {heads}"
        [delivery] = matches
        delivery.webhook_id, delivery.last_status, delivery.is_due = webhook_id, status, False
        delivery.attempt_count += 1
        delivery.is_loaded = True
        if status == ACCEPTED:
            self._accept_delivery(delivery)
        elif status == REJECTED:
            self.dead_letter_delivery(delivery)
        elif status == NOT_FOUND and subscription not in self._holding_subscriptions:
            self._holding_subscriptions.add(subscription)
            self.dead_letter_delivery(delivery)

    def _accept_delivery(self, delivery):
        self.settle_delivery(delivery)
        self.delivered_count += 1
        self._holding_subscriptions.discard(delivery.subscription)
        self.letters = [letter for letter in self.letters
                        if (letter.subscription, letter.number) != (delivery.subscription, delivery.number)]
