"""A queue that cannot be counted does not keep the others from being counted."""

from support import make_subscriber, wait_until
from support.queue_creation import ORDERED_QUEUE_ARGUMENTS, begin_queue_creation, get_marker_name


def test_a_queue_that_is_being_created_delays_no_other_count(suite, broker, endpoint):
    def get_states():
        return {subscriber["name"]: subscriber["state"]
                for subscriber in suite.request_admin("GET", "/api/v1/status").json["subscribers"]}

    with broker.connect() as connection:
        channel = connection.channel()
        channel.queue_declare(get_marker_name("webr.deliver.first"), exclusive=True)
        begin_queue_creation(channel, "webr.deliver.first", ORDERED_QUEUE_ARGUMENTS)
        suite.start(*(make_subscriber(name, url=endpoint.url) for name in ["first", "second"]), only=["webr-dispatch"])
        wait_until(lambda: get_states()["second"] == "no_worker", "the second queue to be counted")
        channel.exchange_delete(get_marker_name("webr.deliver.first"))
    wait_until(lambda: get_states()["first"] == "no_worker", "the first queue to be counted")
