"""A record that is sent again after the registry stream was deleted is not mistaken for the whole stream."""

import re

from support import wait_until
from support.registration import REGISTRATIONS_PATH, start_dispatcher
from support.secret_scan import read_stream

REGISTRY = "webr.registry"


def find_records(broker, text):
    return [record for record in re.split(rb"\n(?=WEBRREG)", read_stream(broker, REGISTRY)) if text in record]


def test_a_resent_change_in_a_new_stream_does_not_replace_the_copy(suite, broker):
    api = start_dispatcher(suite)
    for name in "First", "Last":
        api.post(f"{REGISTRATIONS_PATH}/events", name=name)
    suite.stop()
    identity_path = suite.state_dir / "dispatch/installation"
    identity = identity_path.read_text()
    [last_record] = wait_until(lambda: find_records(broker, b"Last"), "the last change")
    broker.delete_queue(REGISTRY)
    with broker.connect() as connection:
        connection.channel().queue_declare(REGISTRY, durable=True, arguments={"x-queue-type": "stream"})
    broker.publish_messages("", REGISTRY, last_record)  # as the writer does if the deletion prevented the confirm

    start_dispatcher(suite).post(f"{REGISTRATIONS_PATH}/events", name="Later")
    assert api.list_names("events") == ["Build.Finished", "First", "Last", "Later"]
    assert identity_path.read_text() == identity
