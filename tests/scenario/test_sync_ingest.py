"""A SYNC event that gets no response fails in bounded time, and is not stored."""

from support import PUBLISHER, make_subscriber, wait_until

CHECK = "Change.Check"
INBOX = f"/inbox/v4/{CHECK}/{PUBLISHER}"


def start_suite(suite, **settings):
    script = "$statuscode = 409; $outmessage = {saw: $inmessage.n};"
    suite.start(make_subscriber("rule", event=CHECK, url="webr://", script=script), only=["gerouter"],
                events=[{"name": CHECK, "type": "sync"}], ingest={"sync_timeout": "700ms"}, **settings)


def test_with_no_worker_it_times_out(suite):
    start_suite(suite)
    wait_until(lambda: suite.post_ingest(INBOX, {"n": 1}).status == 504, "a timeout")
    suite.start(ingest={"sync_timeout": "10s"})
    suite.reload()
    response = suite.post_ingest(INBOX, {"n": 2})
    assert (response.status, response.json) == (409, {"saw": 2})


def test_with_no_broker_it_is_refused_and_not_stored(suite, relay):
    relay.refuse_connections()
    start_suite(suite, broker_uri=relay.uri)
    rejection = suite.post_ingest(INBOX, {"n": 1})
    assert rejection.status == 503 and "never stored" in rejection.json["ErrorText"]
    assert suite.get_metrics("ingest")['webr_outbox_events{outbox="@http"}'] == 0
