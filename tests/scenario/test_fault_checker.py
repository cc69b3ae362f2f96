"""The fault run's checker allows what the table of repeats allows, and no more."""

import random

import pytest

from faults.catalogue import FAULTS, plan_rounds, select_faults
from faults.checker import TAKEOVER_WINDOW_S, Checker, Response, Subscriber
from faults.status_checker import FLOWING, Report, find_discrepancies, find_false_incidents

RESPONSES = {"": Response.ACCEPTED, "!": Response.REJECTED, "?": Response.RETRYABLE, "_": Response.NONE,
             "~": Response.ACCEPTED_ENDLESS_BODY}
ONE_LANE = Subscriber("ci")
THREE_LANES = Subscriber("ci", lane=lambda publisher, number: number % 3, concurrency=2)


def run_sequence(sequence, subscriber=ONE_LANE, count=3, in_doubt_count=0, tie_sizes=None):
    """`sequence` has event numbers with a suffix from RESPONSES, keys of `actions`, and `wait`. L1 is a dead letter
    that reports event 1 as lost. The first `in_doubt_count` events got no 200. Returns the checker."""
    checker = Checker([subscriber], tie_sizes)
    checker.record_in_doubt("p", in_doubt_count)
    checker.record_accepted("p", count - in_doubt_count)
    actions = {"kill": lambda: checker.record_worker_exit(True), "stop": lambda: checker.record_worker_exit(False),
               "read": lambda: checker.record_responses_read(checker.request_count), "replay": checker.start_replay,
               "destroy": lambda: checker.allow_loss(["ci"]), "takeover": checker.allow_takeover,
               "drained": checker.record_drained}
    time_s = 0
    for token in sequence.split():
        if token in actions:
            actions[token]()
        elif token == "wait":
            time_s += TAKEOVER_WINDOW_S + 1
        elif token[0] == "L":
            checker.record_lost_letter(f"id{token[1]}", "ci", ("p", int(token[1])))
        else:
            checker.record_request("ci", "p", int(token[0]), f"id{token[0]}", RESPONSES[token[1:]], time_s)
    return checker


def get_violation_kinds(*arguments, dead_letters=(), **options):
    """Returns the kind of each violation in the checker that `run_sequence` returns."""
    return [kind for kind, _ in run_sequence(*arguments, **options).get_final_violations(dead_letters)]


@pytest.mark.parametrize("sequence, expected_kinds", [
    ("0 1 2", []),
    ("0 2", ["lost"]),
    ("0 1 2_", ["lost"]),
    ("0 2 1", ["out of order"]),
    ("0 1? 1_ 1 2", []),
    ("0 1? 2 1", ["out of order", "out of order"]),
    ("0 1 1 2", ["repeated"]),
    ("0 1 stop 1 2", ["repeated"]),
    ("0 1 kill 1 2", []),
    ("0 1 read kill 1 2", ["repeated"]),
    ("0 read 1 kill 1 2", []),
    ("0 1~ read kill 1 2", []),
    ("0 1~ 1 2", ["repeated"]),
    ("0 1 kill kill 1 kill 1 2", []),
    ("0 1 kill 1 1 2", ["repeated"]),
    ("0 1 kill 0 1 2", ["repeated"]),
    ("0 1 stop kill 1 2", ["repeated"]),
    ("0 1 kill 2 1", ["repeated"]),
])
def test_one_lane(sequence, expected_kinds):
    assert get_violation_kinds(sequence) == expected_kinds


@pytest.mark.parametrize("sequence, expected_kinds", [
    ("1 2 0 3", []),
    ("3 1 2 0", ["out of order"]),
    ("0_ 1 2 0 3", []),
    ("0 1 2 kill 0 1 3", []),
    ("0 1 2 kill 0 1 2 3", ["repeated"]),
])
def test_lanes_pass_each_other_and_a_kill_repeats_no_more_than_the_concurrency(sequence, expected_kinds):
    assert get_violation_kinds(sequence, THREE_LANES, count=4) == expected_kinds


@pytest.mark.parametrize("sequence, expected_kinds",
                         [("1 2", []), ("0 1 2", []), ("1 0 2", []), ("0 1 0 2", ["repeated"])])
def test_an_event_in_doubt_comes_once_or_never(sequence, expected_kinds):
    assert get_violation_kinds(sequence, in_doubt_count=1) == expected_kinds


def test_a_rejected_event_must_be_a_dead_letter_and_no_other_may():
    assert get_violation_kinds("0 1! 2", dead_letters=["id1"]) == []
    assert get_violation_kinds("0 1! 2") == ["lost"]
    assert get_violation_kinds("0 1 2", dead_letters=["id1"]) == ["lost"]
    assert get_violation_kinds("0 1! 1! 2", dead_letters=["id1"]) == ["repeated"]


def test_only_what_matches_may_come():
    even = Subscriber("ci", matches=lambda publisher, number: number % 2 == 0)
    assert get_violation_kinds("0 2", even) == []
    assert get_violation_kinds("0 1 2", even) == ["unexpected"]


def test_tied_events_come_in_any_order():
    assert get_violation_kinds("1 0 2", tie_sizes={"p": 2}) == []
    assert get_violation_kinds("0 2 1", tie_sizes={"p": 2}) == ["out of order"]


def test_a_repeat_must_keep_its_webhook_id():
    checker = Checker([ONE_LANE])
    checker.record_request("ci", "p", 0, "one", Response.NONE)
    checker.record_request("ci", "p", 0, "another", Response.ACCEPTED)
    assert [kind for kind, _ in checker.get_final_violations()] == ["repeated"]


def test_two_events_may_not_share_a_webhook_id():
    checker = Checker([ONE_LANE])
    for number in range(2):
        checker.record_request("ci", "p", number, "same", Response.ACCEPTED)
    assert [kind for kind, _ in checker.get_final_violations()] == ["lost"]


@pytest.mark.parametrize("second_order, expected_kinds", [("pq", set()), ("qp", {"out of order"})])
def test_subscribers_must_agree_on_the_order_between_publishers(second_order, expected_kinds):
    checker = Checker([ONE_LANE, Subscriber("chat")])
    for name, order in ("ci", "pq"), ("chat", second_order):
        for publisher in order:
            checker.record_request(name, publisher, 0, publisher, Response.ACCEPTED)
    assert {kind for kind, _ in checker.get_final_violations()} == expected_kinds


def test_a_plan_follows_from_its_seed_and_has_every_kind_of_fault():
    rounds = plan_rounds(random.Random(7), FAULTS, 200)
    assert rounds == plan_rounds(random.Random(7), FAULTS, 200) != plan_rounds(random.Random(8), FAULTS, 200)
    assert sum(map(len, rounds)) == 200
    assert {fault for faults in rounds for fault in faults} == set(FAULTS)
    assert all(len({fault.target for fault in faults}) == len(faults) for faults in rounds)
    assert all(len(faults) == 1 for faults in rounds if any(fault.is_exclusive for fault in faults))


def test_faults_are_selected_by_name():
    assert [fault.name for fault in select_faults(FAULTS, "wiped|ledger.db")] == [
        "wiped broker", "damaged worker/ledger.db"]
    with pytest.raises(AssertionError, match="'no such' matches none"):
        select_faults(FAULTS, "no such")


@pytest.mark.parametrize("sequence, expected_kinds", [
    ("destroy 2 L0 L1 replay 0 1", []),
    ("0? destroy 1 2 L0 replay 0", []),
    ("destroy 2 L0 L1 replay 0? 0 1", []),
    ("destroy 2 L0 L1 replay 1 0", ["out of order"]),
    ("destroy 2 L0 L1 replay 0", ["lost"]),
    ("destroy 2 L0 L1 replay 0 1 0", ["repeated"]),
    ("destroy 2 L0 replay 0", ["lost"]),
    ("0? destroy 1 2 0 drained", ["out of order", "out of order"]),
    ("1 2 L0 replay 0", ["false loss"]),
    ("destroy drained 1 2 L0 replay 0", ["false loss"]),
    ("destroy 0 1 2 L0 replay", ["false loss"]),
    ("destroy 1 2 L0 0 replay", ["false loss"]),
])
def test_lost_deliveries_need_a_cause_and_replay_in_order(sequence, expected_kinds):
    assert get_violation_kinds(sequence) == expected_kinds


def test_a_lost_delivery_is_accounted_for_only_while_the_broker_has_its_letter():
    assert get_violation_kinds("destroy 1 2 L0", dead_letters=["id0"]) == []
    assert get_violation_kinds("destroy 1 2 L0") == ["lost"]


@pytest.mark.parametrize("sequence, expected_kinds", [
    ("takeover 0 1 0 1 2", []),
    ("takeover 0 wait 1 2 1 2", []),
    ("takeover 0 wait 1 0 1 2", ["repeated"]),
    ("takeover 0 1 0 0 2", ["repeated"]),
    ("0 takeover 1 0 2", ["repeated"]),
    ("takeover 0 1 drained 0 2", ["repeated"]),
])
def test_a_takeover_repeats_only_a_short_period_once(sequence, expected_kinds):
    assert get_violation_kinds(sequence) == expected_kinds


def get_discrepancy_kinds(sequence, row=None, states=FLOWING, is_outbox_damaged=False, **members):
    """Returns the kind of each discrepancy between `sequence` and a Report of a healthy suite with these changes."""
    report = Report({"ci": {"state": "flowing", "backlog": 0, "dead": 0, **(row or {})}}, **members)
    return [kind for kind, _ in find_discrepancies(run_sequence(sequence), report, states, is_outbox_damaged)]


@pytest.mark.parametrize("change", [
    {"row": {"backlog": 1}}, {"row": {"dead": 1}}, {"row": {"state": "retrying"}}, {"dead_letter_count": 1},
    {"listed_letter_ids": {"id0"}}, {"stored_letter_count": 1}, {"is_check_passed": False},
    {"history": [(("p", 1), "waiting")]}, {"history": [(("p", 1), "dead")]}, {"open_incidents": [{"kind": "damaged"}]},
    {"history": [(("p", 1), "unknown")]},
], ids=str)
def test_each_incorrect_status_of_a_drained_suite_is_found(change):
    assert get_discrepancy_kinds("0 1 2", history=[(("p", 1), "delivered")]) == []
    assert get_discrepancy_kinds("0 1 2", **change) == ["incorrect status"]


@pytest.mark.parametrize("sequence", ["0 1! 2", "destroy 0 2 L1"])
@pytest.mark.parametrize("change", [
    {"row": {"dead": 0}}, {"dead_letter_count": 0}, {"listed_letter_ids": set()}, {"stored_letter_count": 0},
    {"is_check_passed": True}, {"history": [(("p", 1), "delivered")]},
], ids=str)
def test_status_must_show_a_dead_letter(sequence, change):
    correct_fields = {"row": {"dead": 1}, "dead_letter_count": 1, "listed_letter_ids": {"id1"},
                      "stored_letter_count": 1, "is_check_passed": False, "history": [(("p", 1), "dead")]}
    assert get_discrepancy_kinds(sequence, **correct_fields) == []
    assert get_discrepancy_kinds(sequence, **correct_fields | change) == ["incorrect status"]


@pytest.mark.parametrize("state, backlog, history_state, discrepancy_count", [
    ("retrying", 2, "waiting", 0), ("retrying", 1, "waiting", 1), ("retrying", 3, "waiting", 1),
    ("flowing", 2, "waiting", 1), ("retrying", 2, "delivered", 1), ("retrying", 2, "duplicate", 1),
])
def test_status_must_show_the_exact_backlog(state, backlog, history_state, discrepancy_count):
    assert get_discrepancy_kinds("0 1?", {"state": state, "backlog": backlog}, {"retrying"}, is_check_passed=False,
                                 history=[(("p", 2), history_state)]) == ["incorrect status"] * discrepancy_count


@pytest.mark.parametrize("sequence, lost_count, is_outbox_damaged, kinds", [
    ("0", 2, True, []), ("0", 1, True, ["lost"]), ("0 1 2", 1, True, ["false loss"]),
    ("0", 2, False, ["lost", "incorrect status"]),
])
def test_an_incident_must_count_the_events_of_a_damaged_outbox(sequence, lost_count, is_outbox_damaged, kinds):
    assert get_discrepancy_kinds(sequence, is_outbox_damaged=is_outbox_damaged, is_check_passed=False,
                                 open_incidents=[{"kind": "lost", "count": lost_count}]) == kinds


def test_an_incident_needs_a_fault_that_explains_it():
    lost, damaged = {"kind": "lost", "count": 1}, {"kind": "damaged"}
    report = Report({}, open_incidents=[lost, damaged])
    assert find_false_incidents(report, is_outbox_damaged=False, is_file_damaged=False) == [lost, damaged]
    assert find_false_incidents(report, is_outbox_damaged=False, is_file_damaged=True) == [lost]
    assert find_false_incidents(report, is_outbox_damaged=True, is_file_damaged=True) == []
