"""Saves a stopped installation (state directory, broker topology and messages) as one archive, and restores it."""

import base64
import json
import shutil
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import quote

import pika

from support import ROOT

from .release import COMMIT

ARCHIVE_PATH = ROOT / f"tests/data/upgrade-{COMMIT}.tar.xz"
IDLE_TIMEOUT_S = 2
JOURNAL_PREFIX = b"WEBRJRNL\x01"  # the format version that COMMIT writes
DELIVERY_HEADERS = ["x-stream-offset", "x-delivery-count"]  # the broker adds these to each delivery


def get_definitions_path(vhost):
    return f"/definitions/{quote(vhost.name, safe='')}"


def read_messages(connection, queue):
    """Returns every message as [properties, body] in base64, without acknowledging any."""
    is_stream = queue["arguments"].get("x-queue-type") == "stream"
    messages = []
    with connection.channel() as channel:
        channel.basic_qos(prefetch_count=1000)
        for method, properties, body in channel.consume(queue["name"], inactivity_timeout=IDLE_TIMEOUT_S,
                                                        arguments={"x-stream-offset": "first"} if is_stream else None):
            if not method:
                return messages
            for name in DELIVERY_HEADERS:
                (properties.headers or {}).pop(name, None)
            messages.append([base64.b64encode(data).decode() for data in (b"".join(properties.encode()), body)])


def save_snapshot(state_directory, vhost, manifest):
    definitions = vhost.node.call_api("GET", get_definitions_path(vhost))
    definitions = {kind: definitions[kind] for kind in ("queues", "exchanges", "bindings")}
    with vhost.connect() as connection:
        messages = {queue["name"]: read_messages(connection, queue) for queue in definitions["queues"]}
    with tempfile.NamedTemporaryFile("w") as file, tarfile.open(ARCHIVE_PATH, "w:xz") as archive:
        json.dump({"manifest": manifest, "definitions": definitions, "messages": messages}, file, indent=1)
        file.flush()
        archive.add(file.name, "snapshot.json")
        archive.add(state_directory, "state")


def restore_snapshot(state_directory, vhost):
    """Returns the manifest. `vhost` must be empty, so that each stream's messages get their original offsets."""
    with tempfile.TemporaryDirectory() as directory, tarfile.open(ARCHIVE_PATH) as archive:
        archive.extractall(directory)
        shutil.copytree(Path(directory, "state"), state_directory)
        snapshot = json.loads(Path(directory, "snapshot.json").read_text())
    prefixes = {base64.b64decode(body)[:len(JOURNAL_PREFIX)] for _, body in snapshot["messages"]["webr.journal"]}
    assert prefixes == {JOURNAL_PREFIX}, f"{ARCHIVE_PATH} was not written by {COMMIT}: its journal has {prefixes}"
    vhost.node.call_api("POST", get_definitions_path(vhost), snapshot["definitions"])
    with vhost.connect() as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        for queue_name, messages in snapshot["messages"].items():
            for encoded_properties, body in messages:
                properties = pika.BasicProperties().decode(base64.b64decode(encoded_properties))
                channel.basic_publish("", queue_name, base64.b64decode(body), properties, mandatory=True)
    return snapshot["manifest"]
