"""After each random operator action, every reported count, state and result matches what the endpoint received."""

import random

import pytest

from support import wait_until
from support.delivery_model import ACCEPTED, NOT_FOUND, REJECTED, UNAVAILABLE, SubscriberModel
from support.operations import get_subscriber_status, list_all_items, post_json, run_task

FAILURE_STATUSES = {"/single/main": [UNAVAILABLE, UNAVAILABLE, REJECTED], "/lanes/main": [UNAVAILABLE, REJECTED],
                    "/pair/held": [NOT_FOUND], "/pair/other": [REJECTED]}
ACTION_WEIGHTS = {"publish_events": 5, "break_endpoint": 3, "repair_endpoint": 2, "toggle_pause": 2, "retry": 3,
                  "skip_one": 2, "skip_all": 2, "skip_not_stuck": 1, "replay_letters": 4, "discard_letters": 2,
                  "replay_history": 2, "restart_daemon": 1}


def get_event_name(subscriber, subscription):
    return f"{subscriber}.{subscription}"


def make_subscribers(origin):
    def make_subscription(subscriber, name, **retry):
        return {"name": name, "event": get_event_name(subscriber, name), "url": f"{origin}/{subscriber}/{name}",
                "retry": {"delays": ["1h"], **retry}}
    return [{"name": "single", "subscriptions": [make_subscription("single", "main")]},
            {"name": "lanes", "concurrency": 4, "order_by": "$$->'Body'->>'key'",
             "subscriptions": [make_subscription("lanes", "main")]},
            {"name": "pair", "subscriptions": [make_subscription("pair", "held", max_attempts=1, hold_after=1),
                                               make_subscription("pair", "other")]}]


def get_ids(items):
    return sorted(item["id"] for item in items)


def get_webhook_ids(deliveries):
    return sorted(delivery.webhook_id for delivery in deliveries)


class Operator:
    """Each name in ACTION_WEIGHTS is a method that takes the model of the subscriber to act on."""

    def __init__(self, suite, endpoint, seed):
        self.suite, self.endpoint, self.random = suite, endpoint, random.Random(seed)
        self.models = {model.name: model for model in (
            SubscriberModel("single", ["main"]), SubscriberModel("lanes", ["main"], lane_count=3),
            SubscriberModel("pair", ["held", "other"]))}
        self.statuses = {path: self.random.choice(statuses) for path, statuses in FAILURE_STATUSES.items()}
        self.event_count = self.applied_request_count = 0
        self.attempted_events = set()
        endpoint.set_default_response(lambda request: self.statuses[request.path])
        suite.start(*make_subscribers(endpoint.origin))

    def run_actions(self, action_count):
        for model in self.models.values():
            self.publish_events(model)
            self.verify_status(model)
        for index in range(action_count):
            [action] = self.random.choices(list(ACTION_WEIGHTS), ACTION_WEIGHTS.values())
            model = self.random.choice(list(self.models.values()))
            print(index, action, model.name)
            getattr(self, action)(model)
            for changed in self.models.values() if action == "restart_daemon" else [model]:
                self.verify_status(changed)

    def drain_backlogs(self):
        self.statuses = dict.fromkeys(self.statuses, ACCEPTED)
        for model in self.models.values():
            for action in [self.toggle_pause] * model.is_paused + [self.retry, self.replay_all_letters]:
                action(model)
                self.verify_status(model)
            assert (model.backlog, model.letters) == ([], [])

    def apply_requests(self):
        for request in self.endpoint.received[self.applied_request_count:]:
            wait_until(lambda: request.status, "the endpoint's response")
            _, name, subscription = request.path.split("/")
            number, webhook_id = request.json["n"], request.headers["webhook-id"]
            print("   ", request.path, number, webhook_id, request.status)
            self.models[name].apply_request(subscription, number, webhook_id, request.status)
            self.attempted_events.add((name, subscription, number))
            self.applied_request_count += 1

    def find_mismatches(self, model):
        """Returns the (reported, expected) values that differ, by name."""
        self.apply_requests()
        heads = [] if model.is_paused else model.get_heads()
        if due := [head for head in heads if head.is_due]:
            return {"requests": ([], due)}
        row, letters = get_subscriber_status(self.suite,
                                             model.name), list_all_items(self.suite, "dead", subscriber=model.name)
        stuck = {item["id"]: item["attempts"] for item in row["stuck_deliveries"]}
        expected_stuck = {delivery.webhook_id: delivery.attempt_count for delivery in model.get_stuck()}
        if model.get_state() == "flowing":
            model.cancelled_count = 0
        cancelled_count = min(max(row["backlog"] - len(model.backlog), 0), model.cancelled_count)
        pairs = {"state": (row["state"], model.get_state()),
                 "backlog": (row["backlog"], len(model.backlog) + cancelled_count),
                 "missing": (row["missing"], 0),
                 "delivered": (row["delivered"], model.delivered_count),
                 "dead": (row["dead"], len(model.letters)),
                 "stuck": (stuck, expected_stuck),
                 "stuck_count": (row["stuck_count"], len(expected_stuck)),
                 "replaying": ({letter["id"]: letter["state"] == "replaying" for letter in letters},
                               {letter.webhook_id: bool(model.get_replay(letter)) for letter in model.letters})}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def verify_status(self, model):
        try:
            wait_until(lambda: not self.find_mismatches(model), f"the status of {model.name}")
        except TimeoutError:
            pytest.fail(f"{model.name}: (reported, expected): {self.find_mismatches(model)}")

    def choose_path(self, model):
        return f"/{model.name}/{self.random.choice(model.subscriptions)}"

    def choose_letters(self, model):
        letters = sorted(model.letters, key=lambda letter: letter.number)
        return self.random.sample(letters, self.random.randint(1, len(letters)))

    def get_stuck(self, model):
        """Returns the deliveries that a retry or a skip applies to."""
        return [] if model.is_paused else model.get_stuck()

    def send_command(self, model, verb, is_accepted, **body):
        response = self.suite.request_admin("POST", f"/api/v1/subscribers/{model.name}/{verb}", body)
        assert response.status == (200 if is_accepted else 409), response.text
        return response.json

    def publish_events(self, model):
        for _ in range(self.random.randint(2, 4)):
            subscription = self.random.choice(model.subscriptions)
            self.event_count += 1
            model.queue_delivery(subscription, self.event_count)
            self.suite.publish_events(get_event_name(model.name, subscription),
                                      {"n": self.event_count, "key": self.event_count % model.lane_count})

    def break_endpoint(self, model):
        path = self.choose_path(model)
        self.statuses[path] = self.random.choice(FAILURE_STATUSES[path])

    def repair_endpoint(self, model):
        self.statuses[self.choose_path(model)] = ACCEPTED

    def toggle_pause(self, model):
        post_json(self.suite, f"subscribers/{model.name}/{'resume' if model.is_paused else 'pause'}")
        model.is_paused = not model.is_paused
        if not model.is_paused:
            model.end_delays()

    def retry(self, model):
        stuck = self.get_stuck(model)
        reply = self.send_command(model, "retry", bool(stuck))
        if stuck:
            assert get_ids(reply["retried"]) == get_webhook_ids(stuck)
            model.end_delays()

    def skip_deliveries(self, model, deliveries, **body):
        reply = self.send_command(model, "skip", bool(deliveries), **body)
        if deliveries:
            assert (get_ids(reply["skipped"] + reply["pending"]), reply["delivered"]) == (
                get_webhook_ids(deliveries), [])
        for delivery in deliveries:
            model.skip_delivery(delivery)

    def skip_one(self, model):
        if stuck := self.get_stuck(model):
            delivery = self.random.choice(stuck)
            self.skip_deliveries(model, [delivery], event_id=delivery.webhook_id)

    def skip_all(self, model):
        self.skip_deliveries(model, self.get_stuck(model), all=True)

    def skip_not_stuck(self, model):
        if model.letters:
            self.skip_deliveries(model, [], event_id=self.choose_letters(model)[0].webhook_id)

    def run_letter_replay(self, model, letters, **selection):
        listed_ids = [letter["id"] for letter in list_all_items(self.suite, "dead", subscriber=model.name)]
        idle = sorted((letter for letter in letters if not model.get_replay(letter)),
                      key=lambda letter: listed_ids.index(letter.webhook_id))
        task = run_task(self.suite, "dead/replay", subscriber=model.name, **selection)
        assert (task["total"], task["done"], task["already_queued"], task["refused"], bool(task["error"])) == (
            len(letters), len(letters), len(letters) - len(idle), 0, not letters), task
        for letter in idle:
            model.queue_delivery(letter.subscription, letter.number, is_replay=True, letter=letter)
        if letters:
            model.end_delays()

    def replay_all_letters(self, model):
        self.run_letter_replay(model, model.letters, all=True)

    def replay_letters(self, model):
        if not model.letters or self.random.random() < 0.5:
            self.replay_all_letters(model)
        else:
            letters = self.choose_letters(model)
            self.run_letter_replay(model, letters, ids=get_webhook_ids(letters))

    def discard_letters(self, model):
        if not model.letters:
            return
        letters = self.choose_letters(model)
        task = run_task(self.suite, "dead/discard", ids=get_webhook_ids(letters))
        assert (task["total"], task["done"], task["too_late"], task["error"]) == (len(letters), len(letters), 0, None)
        for letter in letters:
            model.discard_letter(letter)

    def replay_history(self, model):
        """A replay of an event with no request yet could not be told from its first delivery, so it is not chosen."""
        _, subscription, number = self.random.choice(sorted(
            event for event in self.attempted_events if event[0] == model.name))
        task = run_task(self.suite, f"subscribers/{model.name}/replay", filter=f"$$->'Body'->>'n' = '{number}'")
        assert (task["events"], task["requests"], task["done"], task["error"]) == (1, 1, 1, None), task
        model.queue_delivery(subscription, number, is_replay=True)
        model.end_delays()

    def restart_daemon(self, _model):
        """The dispatcher is not killed, because that may lose the newest events of the history."""
        worker, dispatch = self.suite.worker, self.suite.dispatch
        daemon, method = self.random.choice([(worker, "stop"), (worker, "kill"), (dispatch, "stop")])
        print("   ", method, daemon.log_path.stem)
        getattr(daemon, method)()
        daemon.start()
        for model in self.models.values() if daemon is worker else []:
            model.unload_deliveries()
            if stuck := self.get_stuck(model):
                self.verify_dry_run(model, stuck)

    def verify_dry_run(self, model, stuck):
        """The worker responds to a dry run itself, whereas the status may be from its previous run."""
        wait_until(lambda: get_subscriber_status(self.suite, model.name)["state"] != "no_worker", "the worker")
        reply = self.send_command(model, "skip", True, all=True, dry_run=True)
        assert get_ids(reply["skipped"]) == get_webhook_ids(stuck)


def run_seed(suite, endpoint, seed, action_count):
    operator = Operator(suite, endpoint, seed)
    operator.run_actions(action_count)
    operator.drain_backlogs()


def test_status_matches_the_endpoint_after_random_actions(suite, endpoint):
    run_seed(suite, endpoint, seed=0, action_count=100)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(1, 13))
def test_status_matches_the_endpoint_after_many_random_actions(suite, endpoint, seed):
    run_seed(suite, endpoint, seed, action_count=200)
