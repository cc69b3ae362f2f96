"""The result of a QUEUE job is forwarded to the publisher's CallbackURL."""

import pytest

from support import KEY, PUBLISHER, make_subscriber, send_request

JOB = "Job.Run"


@pytest.fixture
def origin(suite, endpoint, new_endpoint):
    """The publisher's own server. `endpoint` runs the jobs."""
    origin = new_endpoint()
    suite.start(make_subscriber("runner", event=JOB, url=endpoint.url), events=[{"name": JOB, "type": "queue"}],
                publishers=[{"name": PUBLISHER, "key": KEY, "callback_urls": [f"{origin.origin}/results/"]}])
    return origin


def test_a_result_posted_after_a_restart_reaches_the_original_url_once(suite, endpoint, origin):
    suite.publish_events(JOB, {"n": 1},
                         headers={"CallbackURL": f"{origin.origin}/results/1?of=job", "Idempotency-Key": "k"})
    callback_url = endpoint.wait_for_requests(1)[0].headers["CallbackURL"]
    assert callback_url.startswith(suite.get_url("ingest", "/callback/")) and "results" not in callback_url

    suite.kill()
    suite.start()
    origin.set_responses(503)
    for body, key in [(b'{"done": 1.0}', "k"), (b'{"done": 1.0}', "k"), (b'{"more": true}', None)]:
        assert send_request("POST", callback_url, body, {"Idempotency-Key": key}).status == 200
    results = origin.wait_for_accepted(2)
    assert sorted(result.body for result in results) == [b'{"done": 1.0}', b'{"more": true}']
    assert results[0].path == "/results/1?of=job"


def test_a_forged_callback_and_a_foreign_url_are_refused(suite, endpoint, origin):
    for foreign_url in [f"{origin.origin}/other", f"{origin.origin}/results/../other", f"{endpoint.origin}/results/"]:
        rejection = suite.post_ingest(f"/inbox/v4/{JOB}/{PUBLISHER}", {}, {"CallbackURL": foreign_url})
        assert rejection.status == 400 and "callback_urls" in rejection.json["ErrorText"]

    suite.publish_events(JOB, {"n": 1}, headers={"CallbackURL": f"{origin.origin}/results/1"})
    [job] = endpoint.wait_for_requests(1)
    callback_url = job.headers["CallbackURL"]
    for forged in [callback_url[:-1] + ("0" if callback_url[-1] != "0" else "1"), callback_url[:-2],
                   suite.get_url("ingest", "/callback/x")]:
        assert send_request("POST", forged, {}).status == 401

    suite.reload(publishers=[{"name": PUBLISHER, "key": KEY}])
    assert send_request("POST", callback_url, {}).status == 410
