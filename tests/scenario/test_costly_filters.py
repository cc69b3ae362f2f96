"""A filter that exceeds the dispatcher's work budget is evaluated by a worker, with the same result."""

from operator import itemgetter

import pytest

from support import make_subscriber, wait_until
from support.dead_letters import read_dead_letter_headers
from support.settings import EVENT

DEFERRED = "webr_dispatch_deferred_deliveries_total"
PATTERN = "$$->'Body'->>'text' ~ '^(a+)+$|!$'"
CHEAP_MATCH, CHEAP_MISS = "a", "b"
COSTLY_MATCH, COSTLY_MISS = "a" * 13 + "!", "a" * 13 + "?"
BACKTRACKING_INPUT = "a" * 40 + "?"


def make_bodies(*texts):
    return [{"n": n, "text": text} for n, text in enumerate(texts)]


def test_costly_filters_are_deferred_and_have_their_outcomes_in_order(suite, new_endpoint, broker):
    costly, unaffected = new_endpoint(), new_endpoint()
    suite.start(make_subscriber("costly", url=costly.url, filter=PATTERN, script="$outmessage = {n: $inmessage.n};"),
                make_subscriber("bystander", url=unaffected.url, filter="$$->'Body'->>'text' ~ '^[ab]'"))
    events = make_bodies(CHEAP_MATCH, COSTLY_MATCH, BACKTRACKING_INPUT, COSTLY_MISS, CHEAP_MISS, CHEAP_MATCH,
                         COSTLY_MATCH)
    suite.publish_events(EVENT, *events)
    assert unaffected.wait_for_bodies(7) == events
    assert costly.wait_for_bodies(4) == [{"n": n} for n in (0, 1, 5, 6)]
    assert suite.get_metrics()[DEFERRED] == 4
    [letter] = read_dead_letter_headers(broker, 1)
    assert "too much work" in letter["reason"]
    wait_until(lambda: "dropped" in suite.run_webrctl("why", '"n": 3').stdout, "the history to have the outcome")
    assert "its filter did not match" in suite.run_webrctl("why", '"n": 3').stdout

    wait_until(lambda: suite.get_metrics()["webr_dead_letters"] == 1, "the dead letter to be listed")
    suite.run_webrctl("dead", "replay", "--all")
    assert costly.wait_for_bodies(5)[4] == {"n": 2}
    suite.run_webrctl("replay", "costly", "--since", "1h")
    assert costly.wait_for_bodies(9)[5:] == [{"n": n} for n in (0, 1, 5, 6)]


def test_a_backlog_is_evaluated_by_the_filter_that_it_was_routed_with_also_in_batches(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, filter=PATTERN), only=["gerouter", "webr-dispatch"])
    events = make_bodies(CHEAP_MATCH, COSTLY_MISS, COSTLY_MATCH, CHEAP_MATCH, BACKTRACKING_INPUT, CHEAP_MATCH)
    suite.publish_events(EVENT, *events)
    wait_until(lambda: suite.get_metrics()["webr_dispatch_events_total"] == 6, "the events to be routed")
    suite.stop()
    suite.start(make_subscriber("ci", url=endpoint.url, filter="false", batch=10))
    assert endpoint.wait_for_bodies(3) == [[events[0]], events[2:4], [events[5]]]


def test_a_group_gets_a_deferred_job_once(suite, endpoint):
    suite.start(*[make_subscriber(name, url=endpoint.url, filter=PATTERN) for name in ("one", "two")],
                events=[{"name": EVENT, "type": "queue"}])
    suite.publish_events(EVENT, *make_bodies(COSTLY_MISS, COSTLY_MATCH, CHEAP_MATCH))
    assert sorted(body["n"] for body in endpoint.wait_for_bodies(2)) == [1, 2]
    assert suite.get_metrics()[DEFERRED] == 2


def test_an_endless_evaluation_blocks_neither_others_nor_a_stop(suite, new_endpoint):
    endless, unaffected = new_endpoint(), new_endpoint()
    slow_filter = " OR ".join(["$$->'Body'->>0 ~ 'a[a-z]?[a-z]?[bc]'"] * 5000)
    suite.start(make_subscriber("endless", url=endless.url, filter=slow_filter),
                make_subscriber("ci", url=unaffected.url))
    suite.publish_events(EVENT, ["a" * 200_000])
    wait_until(lambda: suite.get_metrics("worker")['webr_worker_held_packs{subscriber="endless"}'],
               "the worker to receive the event")
    suite.reload(make_subscriber("endless", url=endless.url), make_subscriber("ci", url=unaffected.url))
    suite.publish_events(EVENT, {"n": 1})
    unaffected.wait_for_requests(2)
    assert suite.get_metrics()[DEFERRED] == 1
    suite.stop()
    assert not endless.received


@pytest.mark.parametrize("settings, expected_numbers", [({"order_by": "$$->'Body'->>'key'"}, [1, 3]),
                                                        ({"order_by": "none", "concurrency": 2}, [1, 2, 3])],
                         ids=["order_by", "unordered"])
def test_an_unevaluated_filter_delays_only_its_own_lane(suite, endpoint, settings, expected_numbers):
    slow_terms = ["$$->'Body'->>'text' ~ 'a[a-z]?[a-z]?[bc]'"] * 5000
    expression = " OR ".join(["$$->'Body'->>'text' = 'cheap'", *slow_terms])
    suite.start(make_subscriber("ci", url=endpoint.url, filter=expression, **settings))
    suite.publish_events(EVENT, {"n": 0, "key": "slow", "text": "a" * 200_000},
                         *[{"n": n, "key": key, "text": "cheap"} for n, key in ((1, "fast"), (2, "slow"), (3, "fast"))])
    endpoint.wait_for_requests(len(expected_numbers))
    assert suite.get_metrics()[DEFERRED] == 1
    suite.stop()
    assert [body["n"] for body in endpoint.wait_for_bodies(len(endpoint.received))] == expected_numbers


def test_lanes_that_wait_for_filters_keep_their_order(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url, filter=PATTERN, order_by="$$->'Body'->>'key'"))
    texts = [COSTLY_MATCH, COSTLY_MISS, CHEAP_MATCH] * 20
    events = [{**event, "key": event["n"] % 4} for event in make_bodies(*texts)]
    suite.publish_events(EVENT, *events)
    expected = [event for event in events if event["text"] != COSTLY_MISS]
    assert sorted(endpoint.wait_for_bodies(40), key=itemgetter("key")) == sorted(expected, key=itemgetter("key"))
    assert suite.get_metrics()[DEFERRED] == 40


def test_an_overtaken_deferred_delivery_is_not_batched_with_later_events(suite, endpoint):
    """Such a batch would depend on timing, so a repeat after a restart could have another webhook-id."""
    subscriber = make_subscriber("ci", url=endpoint.url, filter=PATTERN, order_by="none", concurrency=2, batch=2)
    suite.start(subscriber, only=["gerouter", "webr-dispatch"])
    suite.publish_events(EVENT, *make_bodies(COSTLY_MATCH, *[CHEAP_MATCH] * 200))
    wait_until(lambda: suite.get_metrics()["webr_dispatch_events_total"] == 201, "the events to be routed")
    suite.stop()
    suite.start(subscriber)

    def get_batches():
        return [[event["n"] for event in body] for body in endpoint.wait_for_bodies(len(endpoint.received))]

    wait_until(lambda: sum(map(len, get_batches())) == 201, "every event to be delivered")
    assert [0] in get_batches()


def test_a_delivery_that_its_deferred_filter_rejects_joins_no_batch_for_a_queue(suite, broker):
    """The rate limit keeps evaluated deliveries in the lane, so that a rejected one follows an accepted one."""
    with broker.connect() as connection:
        connection.channel().queue_declare("matches", durable=True)
    suite.start(make_subscriber("ci", url="queue://matches", filter=PATTERN, order_by="none", concurrency=4,
                                rate_limit="20/s"))
    events = make_bodies(*[COSTLY_MISS, COSTLY_MATCH, CHEAP_MATCH] * 20)
    suite.publish_events(EVENT, *events)
    received = [message.json for message in broker.consume_messages("matches", 40)]
    assert sorted(received, key=itemgetter("n")) == [event for event in events if event["text"] != COSTLY_MISS]
