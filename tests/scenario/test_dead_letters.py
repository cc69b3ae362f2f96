"""Dead letters and backlogs through the operations API, when the dispatcher loses or shares its state."""

import shutil

from support import make_subscriber, wait_until
from support.operations import get_json, get_subscriber_status, list_all_items, post_json, run_task, wait_for_items
from support.queue_creation import wait_until_created
from support.settings import EVENT

NEVER_HOLD = {"hold_after": 0, "delays": ["50ms"]}


def create_dead_letters(suite, endpoint, count, **settings):
    endpoint.set_default_response(400)
    suite.start(make_subscriber("ci", url=endpoint.url, retry=NEVER_HOLD), **settings)
    suite.publish_events(EVENT, *({"n": n} for n in range(count)))
    return wait_for_items(suite, "dead", count)


def delete_dispatcher_directory(suite):
    suite.dispatch.kill()
    shutil.rmtree(next(suite.directory.rglob("dead.db")).parent)
    suite.start()


def is_empty(broker, queue):
    """A message that a consumer holds is not counted, so there must be none."""
    with broker.connect() as connection:
        counts = connection.channel().queue_declare(queue, passive=True).method
    return counts.message_count == counts.consumer_count == 0


def test_a_replay_in_progress_survives_and_is_not_doubled(suite, endpoint, broker):
    letters = create_dead_letters(suite, endpoint, 5)
    assert list_all_items(suite, "dead", limit=2) == letters
    endpoint.set_default_response(503)
    assert run_task(suite, "dead/replay", all=True, dry_run=True)["total"] == 5
    assert list_all_items(suite, "dead") == letters
    run_task(suite, "dead/discard", ids=[letters[2]["id"]])
    run_task(suite, "dead/replay", all=True)
    wait_until(lambda: get_subscriber_status(suite, "ci")["stuck"], "the replay to be stuck")

    suite.kill()
    suite.start()
    delete_dispatcher_directory(suite)
    wait_until(lambda: [letter["state"] for letter in list_all_items(suite, "dead")] == ["replaying"] * 4, "the index")
    run_task(suite, "dead/replay", all=True)
    endpoint.set_default_response(200)
    wait_for_items(suite, "dead", 0)
    suite.publish_events(EVENT, {"n": 5})
    assert [request.json for request in endpoint.wait_for_accepted(5)] == [{"n": n} for n in (0, 1, 3, 4, 5)]
    delete_dispatcher_directory(suite)
    wait_until(lambda: is_empty(broker, "webr.dead"), "webr.dead to be empty")
    wait_for_items(suite, "dead", 0)


def test_a_replay_that_fails_again_is_one_letter_even_with_no_history(suite, endpoint):
    [first] = create_dead_letters(suite, endpoint, 1, history={"enabled": False})
    endpoint.set_default_response(422)
    run_task(suite, "dead/replay", ids=[first["id"]])
    wait_until(lambda: [letter["lastDeliveryOutcome"] for letter in list_all_items(suite, "dead")] == ["HTTP 422"],
               "the replay to be dead-lettered")
    wait_until(lambda: get_subscriber_status(suite, "ci")["backlog"] == 0,
               "the outcomes, which may come after their letters")
    assert get_subscriber_status(suite, "ci")["dead"] == 1
    assert "webr_dead_letters 1\n" in suite.request_admin("GET", "/metrics").text
    assert suite.request_admin("GET", "/api/v1/history").status == 409


def test_what_cannot_be_replayed_is_refused_with_the_cause(suite, endpoint, broker):
    [letter] = create_dead_letters(suite, endpoint, 1)
    suite.reload(make_subscriber("other", url=endpoint.url))
    broker.publish_messages("", "webr.dead", b"a stranger's message")
    unrouted_letter, _ = wait_for_items(suite, "dead", 2)
    for body, status, cause in [({"ids": [letter["id"]]}, 409, "ci/ci no longer exists"), (
            {"ids": [unrouted_letter["id"]]}, 409, "unreadable"), ({"ids": ["x"]}, 404, "no dead letter"),
                                ({}, 400, "either ids"), ({"all": True, "dryrun": True}, 400, "dryrun"),
                                ({"all": True, "subscriber": "cj"}, 404, "no subscriber")]:
        response = suite.request_admin("POST", "/api/v1/dead/replay", body)
        assert response.status == status and cause in response.text
    task = run_task(suite, "dead/replay", all=True)
    assert run_task(suite, "dead/discard", all=True, subscriber="ci", dry_run=True)["total"] == 1
    assert (task["done"], task["refused"], get_json(suite, "dead")["total"]) == (0, 2, 2)
    assert run_task(suite, "dead/discard", all=True)["done"] == 2
    wait_for_items(suite, "dead", 0)


def test_two_dispatchers_agree_on_more_letters_than_one_batch(suite, new_suite, endpoint, broker):
    count = 520
    broker_side = [f"letter {n}".encode() for n in range(count)]
    suite.start()
    standby = new_suite(broker.uri)
    standby.start(only=["webr-dispatch"])
    wait_until_created(broker, "webr.dead")
    broker.publish_messages("", "webr.dead", *broker_side, *broker_side[:5])
    for instance in suite, standby:
        wait_until(lambda: get_json(instance, "dead")["total"] == count, "the letters")
    run_task(standby, "dead/discard", ids=[item["id"] for item in get_json(standby, "dead", limit=20)["items"]])
    wait_until(lambda: get_json(suite, "dead")["total"] == count - 20, "the other dispatcher to update its list")
    assert list_all_items(suite, "dead", limit=1000) == list_all_items(standby, "dead", limit=1000)


def test_the_backlog_is_counted_through_a_restart(suite, endpoint):
    suite.start(make_subscriber("ci", url=endpoint.url))
    post_json(suite, "subscribers/ci/pause")
    suite.worker.stop()
    suite.publish_events(EVENT, *({"n": n} for n in range(7)))
    wait_until(lambda: get_subscriber_status(suite, "ci")["backlog"] == 7, "the backlog")
    suite.dispatch.restart()
    suite.start()
    assert (get_subscriber_status(suite, "ci")["state"], get_subscriber_status(suite, "ci")["backlog"]) == ("paused", 7)
    post_json(suite, "subscribers/ci/resume")
    wait_until(lambda: get_subscriber_status(suite, "ci")["delivered"] == 7, "the deliveries")
    assert (get_subscriber_status(suite, "ci")["backlog"], get_subscriber_status(suite, "ci")["oldest_waiting"]) == (
        0, None)


def test_a_letter_that_was_never_routed_goes_back_to_the_dispatcher(suite, endpoint, broker):
    create_dead_letters(suite, endpoint, 1)
    suite.dispatch.stop()
    with broker.connect() as connection:
        channel = connection.channel()
        method, _, pack = next(channel.consume("webr.dead"))
        channel.basic_ack(method.delivery_tag)
    broker.publish_messages("", "webr.dead", pack, headers={"reason": "it crashed the dispatcher"})
    endpoint.set_default_response(200)
    suite.worker.stop()
    next(suite.directory.rglob("dead.db")).write_bytes(b"not a database" * 100)
    suite.start(make_subscriber("later", url=endpoint.url))
    wait_for_items(suite, "dead", 1)
    assert run_task(suite, "dead/replay", all=True)["done"] == 1
    assert endpoint.wait_for_accepted(1)[0].json == {"n": 0}
    wait_for_items(suite, "dead", 0)
