"""The worker shares script memory among subscribers."""

import contextlib
import re
from pathlib import Path

import pytest

from support import HANG, make_subscriber
from support.process import list_session_pids
from support.settings import EVENT


def make_script(size_mib):
    return f"var held = new Uint8Array({size_mib} << 20); webGet('api', 'call');"


def get_anonymous_memory_mib(process):
    total_kib = 0
    for pid in list_session_pids(process.pid):
        with contextlib.suppress(OSError):
            total_kib += sum(map(int, re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())))
    return total_kib / 1024


def test_a_subscribers_scripts_wait_for_its_own_share_only(suite, endpoint, new_endpoint):
    silent = new_endpoint()
    silent.set_default_response(HANG)
    suite.start(
        make_subscriber("large", url=endpoint.url, concurrency=8, order_by="none",
                        script="console.log('started'); var held = new Uint8Array(10 << 20); webGet('silent', '');"),
        make_subscriber("other", event="Other", url=endpoint.url, script=make_script(10)),
        endpoints=[{"name": "silent", "url": silent.url}, {"name": "api", "url": endpoint.origin}],
        worker={"script_memory": "16MiB"})
    suite.publish_events(EVENT, *({"n": n} for n in range(8)))
    suite.worker.wait_for_log("started", count=3)
    suite.publish_events("Other", {})
    assert [request.path for request in endpoint.wait_for_requests(2)] == ["/call", "/hook"]
    assert len(silent.received) == 2  # a third reservation of 16 MiB would exceed the share of 32 MiB

    silent.set_default_response(200)
    silent.release_requests()
    assert sorted(request.json["n"] for request in endpoint.wait_for_requests(10)[2:]) == list(range(8))
    assert len(silent.received) == 8


def test_scripts_that_grow_after_each_call_all_finish(suite, endpoint):
    script = "var held = []; while (held.length < 4) { held.push(new Uint8Array(3 << 20)); webGet('api', 'call'); }"
    suite.start(*(make_subscriber(f"s{n}", url=endpoint.url, script=script) for n in range(20)),
                endpoints=[{"name": "api", "url": endpoint.origin}], worker={"script_memory": "16MiB"})
    suite.publish_events(EVENT, {})
    assert sorted(request.path for request in endpoint.wait_for_requests(100)) == ["/call"] * 80 + ["/hook"] * 20


@pytest.mark.long
def test_200_scripts_that_hold_20_mib_stay_within_the_total(suite, endpoint, new_endpoint):
    api = new_endpoint()
    api.set_default_response(HANG)
    suite.env["ASAN_OPTIONS"] = "quarantine_size_mb=0"  # the quarantine keeps freed memory resident
    script = "console.log('script running');" + make_script(20)
    suite.start(*(make_subscriber(f"s{n}", url=endpoint.url, script=script) for n in range(200)),
                endpoints=[{"name": "api", "url": api.origin, "timeout": "5m"}])
    suite.publish_events(EVENT, {})
    # A log line is flushed when its run waits, for memory or for a call.
    suite.worker.wait_for_log("script running", count=200, timeout_s=200)
    memory_mib = get_anonymous_memory_mib(suite.worker)
    print(f"memory: {memory_mib:.0f} MiB")
    api.set_default_response(200)
    api.release_requests()
    assert {request.headers["X-Webr-Attempt"] for request in endpoint.wait_for_requests(200, timeout_s=200)} == {"1"}
    assert len(api.received) == 200
    # 576 MiB for the budget, and the rest for 200 processes, which are larger under AddressSanitizer.
    assert memory_mib < 2400
