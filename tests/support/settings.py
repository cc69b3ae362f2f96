"""Builders for sections of the configuration."""

PUBLISHER, KEY, PASSWORD = "tester", "tester-key-0123456789", "admin-password-0123"
EVENT = "Build.Finished"
SUBSCRIBER_KEYS = {"concurrency", "order_by", "secret", "sign", "rate_limit", "key", "subscriptions"}


def make_subscriber(name, **keys):
    """Returns a subscriber with one subscription of the same name, to EVENT by default.
    `keys` in SUBSCRIBER_KEYS apply to the subscriber, and the others to the subscription."""
    subscription = {key: value for key, value in keys.items() if key not in SUBSCRIBER_KEYS}
    subscriber_keys = {key: value for key, value in keys.items() if key in SUBSCRIBER_KEYS}
    return {"name": name, "subscriptions": [{"name": name, "event": EVENT, **subscription}], **subscriber_keys}


def make_broker(uri, name="main", **keys):
    return {"name": name, "uri": uri, "exchange": {"type": "topic", "name": "gerrit.event"}, **keys}


def make_event_types(subscribers):
    """Returns the `events` setting: EVENT, and each name without a wildcard in the subscriptions of `subscribers`."""
    names = {EVENT.lower(): EVENT}
    for subscription in (entry for subscriber_settings in subscribers
                         for entry in subscriber_settings.get("subscriptions", [])):
        event = subscription["event"]
        for name in [event] if isinstance(event, str) else event:
            if not name.lower().startswith("gerrit.") and not set(name) & set("*#"):
                names.setdefault(name.lower(), name)
    return [{"name": name} for name in names.values()]


def merge_settings(settings, changes):
    """Mappings are merged, other values are replaced, and None removes a key."""
    result = dict(settings)
    for key, value in changes.items():
        both_are_mappings = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merge_settings(result[key], value) if both_are_mappings else value
    return {key: value for key, value in result.items() if value is not None}
