"""Large bodies are loaded within a budget, and only for an attempt."""

import pytest

from support import HANG, make_padding, make_subscriber, wait_until
from support.settings import EVENT
from test_script_memory_budget import get_anonymous_memory_mib

LOADED_BYTES = "webr_worker_large_bodies_bytes"
MIB = 1 << 20


def test_waiting_delivery_unloads_body_and_script_result(suite, endpoint):
    endpoint.set_responses(503, 503)
    script = "$outmessage = {text: $inmessage.text, random: Math.random()}; $param = 'a=1';"
    suite.start(make_subscriber("plain", url=f"{endpoint.origin}/plain", retry={"delays": ["1h"]}),
                make_subscriber("scripted", url=f"{endpoint.origin}/scripted", retry={"delays": ["1h"]}, script=script),
                worker={"memory": "4KiB"})
    text = make_padding(MIB)
    suite.publish_events(EVENT, {"text": text})
    suite.worker.wait_for_log("attempt 1 .* failed", count=2)
    assert suite.get_metrics("worker")[LOADED_BYTES] == 0
    for name in "plain", "scripted":
        suite.run_webrctl("retry", name)
    requests = endpoint.wait_for_requests(4)
    assert {(request.path, request.body) for request in requests[:2]} == {
        (request.path, request.body) for request in requests[2:]}
    assert all(request.json["text"] == text for request in requests)


@pytest.mark.long
def test_waiting_deliveries_keep_no_copy_of_the_body_in_memory(suite, endpoint):
    subscriber_count, body_mib = 30, 7
    endpoint.set_default_response(503)
    suite.env["ASAN_OPTIONS"] = "quarantine_size_mb=0"  # the quarantine keeps freed memory resident
    suite.start(*[make_subscriber(f"s{index}", url=endpoint.url, retry={"delays": ["1h"]})
                  for index in range(subscriber_count)])
    suite.publish_events(EVENT, {"text": "x" * (body_mib * MIB)})
    suite.worker.wait_for_log("attempt 1 .* failed", count=subscriber_count, timeout_s=120)
    assert get_anonymous_memory_mib(suite.worker) < subscriber_count * body_mib / 2


def test_bodies_in_flight_share_budget_and_do_not_block_smaller_ones(suite, endpoint, new_endpoint):
    other = new_endpoint()
    endpoint.set_default_response(HANG)
    suite.start(*[make_subscriber(f"s{index}", url=endpoint.url, timeout="2m") for index in range(12)],
                make_subscriber("other", event="Other", url=other.url))
    suite.publish_events(EVENT, {"text": "x" * (7 * MIB)})
    wait_until(lambda: sum(value for name, value in suite.get_metrics("worker").items() if "held_packs" in name) == 12,
               "every pack")
    suite.publish_events("Other", {"text": "x" * MIB})
    other.wait_for_accepted(1)
    in_flight = sum(value for name, value in suite.get_metrics("worker").items() if 'in_flight{subscriber="s' in name)
    assert 1 < in_flight <= 64 // 7
    endpoint.wait_for_requests(in_flight)
    endpoint.set_default_response(200)
    endpoint.release_requests()
    assert len(endpoint.wait_for_accepted(12)) == 12
