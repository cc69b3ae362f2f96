"""A worker whose connections stay open while the broker confirms nothing, as on the minority side of a split."""

from support import make_subscriber
from support.settings import EVENT, make_broker


def test_an_isolated_worker_does_not_resume_with_the_packs_that_it_held(suite, relay, new_suite, endpoint):
    old = new_suite().start(make_subscriber("ci", url=f"{endpoint.origin}/old"), only=["webr-worker"],
                            brokers=[make_broker(relay.uri, heartbeat="10m")])
    suite.start(make_subscriber("ci", url=f"{endpoint.origin}/new"))

    def isolate_worker(_):
        relay.drop_traffic()
        return 200

    endpoint.set_responses(isolate_worker)
    suite.publish_events(EVENT, 1)
    old.worker.wait_for_log("another worker may take over; releasing 1 queues")
    suite.publish_events(EVENT, 2)
    relay.restore()

    assert [(request.path, request.json) for request in endpoint.wait_for_requests(2)] == [("/old", 1), ("/new", 2)]
