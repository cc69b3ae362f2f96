"""Publishers that run in background threads while a test injects faults."""

import contextlib
import http.client
import threading

from . import web
from .settings import EVENT, KEY, PUBLISHER
from .waiting import wait_until


class Traffic:
    """Each publisher sends {"publisher": P, "n": N} serially, waiting for each 200, so its events are ordered.
    A failed request is retried with the same Idempotency-Key. Use `is_keyed=False` only if gerouter stays up."""

    def __init__(self, suite, publisher_count=4, events_per_publisher=None, event=EVENT, is_keyed=True):
        self._url, self._path = suite.get_url("ingest"), f"/inbox/v4/{event}/{PUBLISHER}"
        self._events_per_publisher, self._is_keyed, self._stopping = events_per_publisher, is_keyed, threading.Event()
        self.accepted = [0] * publisher_count
        self._threads = [threading.Thread(target=self._publish, args=[index], daemon=True)
                         for index in range(publisher_count)]

    def _publish(self, publisher):
        with contextlib.closing(web.create_connection(self._url)) as connection:
            while self.accepted[publisher] != self._events_per_publisher and not self._stopping.is_set():
                wait_until(lambda: self._is_accepted(connection, publisher), "an event to be accepted", 120)
                self.accepted[publisher] += 1

    def _is_accepted(self, connection, publisher):
        number = self.accepted[publisher]
        key = f"{publisher}-{number}" if self._is_keyed else None
        headers = {"Authorization": f"Bearer {KEY}", "Idempotency-Key": key}
        try:
            body = {"publisher": publisher, "n": number}
            return web.send_on_connection(connection, "POST", self._path, body, headers).status == 200
        except (OSError, http.client.HTTPException):
            connection.close()
            return False

    @property
    def total(self):
        return sum(self.accepted)

    def wait_for_more(self, count=200):
        expected = self.total + count
        wait_until(lambda: self.total >= expected, f"{count} more events to be accepted", 120)

    def assert_delivered_in_order(self, requests):
        """Asserts that `requests` has each event once, and each publisher's events in order."""
        bodies = [request.json for request in requests]
        for publisher, count in enumerate(self.accepted):
            assert [body["n"] for body in bodies if body["publisher"] == publisher] == list(range(count))

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, exception_type, *_):
        if exception_type or self._events_per_publisher is None:
            self._stopping.set()
        for thread in self._threads:
            thread.join(0 if exception_type else None)
