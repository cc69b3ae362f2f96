"""The fault run's events and subscribers, both as configuration and as checker models."""

import json

from support import make_subscriber

from .checker import Subscriber

KEY_COUNT, LANE_COUNT = 61, 16
GERRIT, GERRIT_EVENTS_PER_SECOND = "gerrit", 20
TIMEOUT_S = 4
FIRST_REJECTED_NUMBER = 7

EVENTS = [{"name": "Build.Started"}, {"name": "Build.Finished"},
          {"name": "clouds", "input_schema": "CloudEventSchemaV1_0"},
          {"name": "orders", "input_schema": "CustomEventSchema"}]

SUBSCRIBERS = [
    Subscriber("ordered", matches=lambda publisher, number: not publisher.startswith("orders") and number % 4 != 3),
    Subscriber("parallel", lane=lambda publisher, number: number % KEY_COUNT, concurrency=LANE_COUNT),
    Subscriber("filtered", matches=lambda publisher, number: number % KEY_COUNT == 7),
    Subscriber("scripted", matches=lambda publisher, number: number % KEY_COUNT < 3),
]


def make_data(publisher, number):
    """Returns the bytes that the event, and every request that delivers it, must contain."""
    return b'{"p":"%s","n":%d,"key":%d,"quarter":%d,"text":"%s"}' % (
        publisher.encode(), number, number % KEY_COUNT, number % 4, b"%x" % (number * 2654435761) * 8)


def make_data_member(publisher, number):
    """Returns the `data` member that events of every schema carry."""
    return {"data": json.loads(make_data(publisher, number))}


def is_rejected(name, number):
    return name == "filtered" and number % (KEY_COUNT * 50) == FIRST_REJECTED_NUMBER


def make_subscribers(url, timeout_s):
    def make_subscription(name, event, **keys):
        return {"name": name, "event": event, "url": f"{url}/{name.partition('-')[0]}", "timeout": f"{timeout_s}s",
                "retry": {"delays": ["20ms"], "max_attempts": 1000}, **keys}

    def subscribe_to_all(name, **keys):
        return [make_subscription(name, "#", **keys)]

    def format_member_path(name):
        return f"$$->'Body'->'data'->>'{name}'"

    three_quarters_filter = f"{format_member_path('quarter')} != '3'"
    return [
        make_subscriber("ordered", subscriptions=[
            make_subscription("ordered-starts", ["Build.Started", "Gerrit.*"], filter=three_quarters_filter),
            make_subscription("ordered-ends", ["Build.Finished", "clouds"], filter=three_quarters_filter)]),
        make_subscriber("parallel", order_by=format_member_path("key"), concurrency=LANE_COUNT,
                        subscriptions=subscribe_to_all("parallel")),
        make_subscriber("filtered",
                        subscriptions=subscribe_to_all("filtered", filter=f"{format_member_path('key')} = '7'")),
        make_subscriber("scripted", subscriptions=subscribe_to_all(
            "scripted", filter=f"({format_member_path('key')})::int < 3", script="$outmessage = [$inmessage.data];")),
    ]
