"""An input that a killed dispatcher had not acknowledged is routed again, so the loss of its first copy is no loss."""

import contextlib
import io

from support import make_subscriber, wait_until
from support.journal import RECORD_AUDIT, RECORD_QUEUED, read_number, read_records
from support.traffic import Traffic
from support.waiting import TIMEOUT_S
from support.webrctl import wait_for_dead_letters, wait_for_status

EVENT = "Build.Finished"
QUEUE = "webr.deliver.ci"


def wait_for_audit(broker):
    """Returns the last number of ci's first audit, and the last number that was announced before it."""
    announced_number = 0
    with contextlib.closing(read_records(broker, TIMEOUT_S)) as records:
        for record in records:
            if (record["kind"], record["destination"]) == (RECORD_QUEUED, b"ci"):
                announced_number = record["first"] + record["count"] - 1
            elif (record["kind"], record["destination"]) == (RECORD_AUDIT, b"ci"):
                entry = io.BytesIO(record["detail"])
                _, last_number = read_number(entry), read_number(entry)
                return last_number, announced_number
    raise TimeoutError(f"the journal had no audit of ci, and no other record for {TIMEOUT_S} s")


def test_an_audit_before_a_kill_names_no_uncommitted_number(suite, endpoint, broker):
    suite.start(make_subscriber("ci", event=EVENT, url=endpoint.url), only=["gerouter", "webr-dispatch"])
    with Traffic(suite, publisher_count=1, event=EVENT, is_keyed=False) as traffic:
        audited_number, announced_number = wait_for_audit(broker)
        suite.dispatch.kill()
    assert audited_number == announced_number, "only numbers that the history has committed are announced"
    broker.purge_queue(QUEUE)
    suite.start()
    suite.publish_events(EVENT, {"n": traffic.total})
    wait_until(lambda: {"n": traffic.total} in endpoint.wait_for_bodies(1), "the last event")
    wait_for_status(suite, "ci", backlog=0)
    wait_for_dead_letters(suite, traffic.total + 1 - len(endpoint.wait_for_bodies(1)))
    suite.run_webrctl("dead", "discard", "--all")
    wait_for_dead_letters(suite, 0)
    suite.run_webrctl("status", "--check")


def test_a_lost_delivery_whose_repeat_is_in_a_hold_queue_is_no_dead_letter(suite, endpoint, broker):
    endpoint.set_default_response(404)
    retry = {"delays": ["1h"], "max_attempts": 1, "hold_after": 1}
    suite.start({"name": "ci", "subscriptions": [
        {"name": "held", "event": EVENT, "url": endpoint.url, "retry": retry},
        {"name": "other", "event": "Other", "url": endpoint.url}]})
    suite.publish_events(EVENT, 0, 1)
    wait_for_status(suite, "ci", state="holding", backlog=1)
    suite.worker.wait_for_log("ci@@hold")
    suite.worker.stop()
    suite.dispatch.stop()
    suite.publish_events(EVENT, 2)
    [pack] = broker.consume_messages("webr.dispatch", 1)

    def deliver_input():
        broker.publish_messages("", "webr.dispatch", pack.body, content_type=pack.properties.content_type)

    deliver_input()
    suite.dispatch.start()
    wait_for_status(suite, "ci", backlog=2)
    suite.dispatch.stop()
    broker.purge_queue(QUEUE)
    deliver_input()  # as the broker does after a kill between the history's commit and the acknowledgement
    suite.dispatch.start()
    wait_for_status(suite, "ci", backlog=3)
    suite.worker.start()
    wait_for_status(suite, "ci", state="holding", backlog=2, missing=0)
    assert [letter["deadLetterReason"] for letter in suite.run_webrctl_json("dead", "list")] == ["HTTP 404"]
    endpoint.set_default_response(200)
    suite.run_webrctl("retry", "ci")
    assert [request.json for request in endpoint.wait_for_accepted(2)] == [1, 2]
