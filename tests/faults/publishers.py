"""The fault run's publishers. Each sends its requests serially, so its events have a defined order."""

import contextlib
import http.client
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from support import KEY, PUBLISHER, web
from support.gerrit import make_event

from . import workload

ARRAY_SIZE = 100
PAUSE_S = 0.02
PAUSE_TIMEOUT_S = 120


def make_single_request(publisher, first_number, is_keyed):
    """Alternates between two event types, which reach the ordered subscriber through two subscriptions."""
    name = "Build.Started" if first_number % 2 else "Build.Finished"
    headers = {"Idempotency-Key": f"{publisher}-{first_number}" if is_keyed else None}
    return 1, f"/inbox/v4/{name}/{PUBLISHER}", b'{"data":%s}' % workload.make_data(publisher, first_number), headers


def make_array_request(publisher, first_number, is_keyed):
    """CloudEvents are deduplicated by their id; a custom topic's events have no key."""
    elements = (b'{"specversion":"1.0","type":"t","source":"/%s","id":"%d","data":%s}'
                % (publisher.encode(), number, workload.make_data(publisher, number))
                for number in range(first_number, first_number + ARRAY_SIZE))
    return ARRAY_SIZE, f"/topics/{'clouds' if is_keyed else 'orders'}/api/events", b"[%s]" % b",".join(elements), {}


class Publishers:
    """Single events and Gerrit events are sent continuously. Arrays are sent while fewer than `quota` are accepted."""

    def __init__(self, suite, gerrit, checker, lock):
        self.quota = 0
        self._url, self._gerrit, self._checker, self._lock = suite.get_url("ingest"), gerrit, checker, lock
        self._stopping = threading.Event()
        roles = [("keyed", make_single_request, True), ("unkeyed", make_single_request, False),
                 ("clouds", make_array_request, True),
                 ("orders-1", make_array_request, False), ("orders-2", make_array_request, False),
                 ("orders-3", make_array_request, False)]
        self._jobs = [self._run_gerrit_publisher, *(partial(self._run_http_publisher, *role) for role in roles)]
        self._send_locks = [threading.Lock() for _ in self._jobs]
        self._is_paused = False

    def pause(self):
        """Returns once the checker knows the outcome of every request. Nothing is sent until `resume`."""
        self._is_paused = True
        for send_lock in self._send_locks:
            if not send_lock.acquire(timeout=PAUSE_TIMEOUT_S):
                raise TimeoutError(f"a publisher's request was not accepted within {PAUSE_TIMEOUT_S} s")
            send_lock.release()

    def resume(self):
        self._is_paused = False

    def _run_http_publisher(self, publisher, make_request, is_keyed, send_lock):
        with contextlib.closing(web.create_connection(self._url)) as connection:
            while not self._stopping.wait(PAUSE_S):
                with self._lock:
                    is_due = make_request is make_single_request or self._checker.accepted_count < self.quota
                with send_lock:
                    if is_due and not self._is_paused and _try_connect(connection):
                        self._send_request(connection, publisher, make_request, is_keyed)

    def _send_request(self, connection, publisher, make_request, is_keyed):
        count, *request = make_request(publisher, self._checker.sent[publisher], is_keyed)
        is_accepted = _try_publish(connection, *request)
        while is_keyed and not is_accepted and not self._stopping.wait(PAUSE_S):
            is_accepted = _try_publish(connection, *request)
        with self._lock:
            (self._checker.record_accepted if is_accepted else self._checker.record_in_doubt)(publisher, count)

    def _run_gerrit_publisher(self, send_lock):
        """Emits events every second. gerouter must fetch those that it misses from the events-log."""
        while not self._stopping.wait(1 - time.time() % 1):
            with send_lock:
                if not self._is_paused:
                    self._emit_gerrit_events()

    def _emit_gerrit_events(self):
        first_number, now = self._checker.sent[workload.GERRIT], int(time.time())
        self._gerrit.emit_events(*(make_event(number, now, **workload.make_data_member(workload.GERRIT, number))
                                   for number in range(first_number, first_number + workload.GERRIT_EVENTS_PER_SECOND)))
        with self._lock:
            self._checker.record_accepted(workload.GERRIT, workload.GERRIT_EVENTS_PER_SECOND)

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self._jobs))
        self._futures = [self._pool.submit(*arguments) for arguments in zip(self._jobs, self._send_locks)]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        for future in self._futures:
            future.result()


def _try_connect(connection):
    """Connects before sending, so that an event is in doubt only if gerouter may have received it."""
    with contextlib.suppress(ConnectionError):
        if not connection.sock:
            connection.connect()
    return connection.sock is not None


def _try_publish(connection, path, body, headers):
    try:
        response = web.send_on_connection(connection, "POST", path, body, {"Authorization": f"Bearer {KEY}", **headers})
    except (OSError, http.client.HTTPException):
        connection.close()
        return False
    assert response.status in (200, 503), response
    return response.status == 200
