"""A quorum queue with no consumer, whose depth shows how many events have arrived."""

import contextlib
import time

from support import wait_until

from .trial import TIMEOUT_S

POLL_SECONDS = 0.02


class Observer:
    def __init__(self, trial, channel, queue):
        self.trial, self.channel, self.queue = trial, channel, queue

    def bind_exchange(self, exchange):
        self.channel.exchange_declare(exchange, "topic", durable=True)
        self.channel.queue_bind(self.queue, exchange, "#")

    def get_depth(self):
        return self.channel.queue_declare(self.queue, passive=True).method.message_count

    def wait_for_depth(self, count):
        """Polls at a fixed interval, because the wait is part of the measurement."""
        deadline = time.monotonic() + TIMEOUT_S
        while self.get_depth() < count:
            assert time.monotonic() < deadline, f"{self.queue} has {self.get_depth()} of {count} events"
            time.sleep(POLL_SECONDS)

    def measure_baseline(self, window):
        """Returns the rate of a bare publisher that republishes the queue's messages, then purges the queue."""
        rate = self.trial.run_baseline("mirror", queue=self.queue, publishers=window, array=0)
        self.purge_queue()
        return rate

    def purge_queue(self):
        wait_until(lambda: self.channel.queue_purge(self.queue) and self.get_depth() == 0, "the queue to be purged")

    def measure_fill_rate(self, start_publishing):
        """Calls `start_publishing`, and returns the rates measured until the queue has all the trial's events."""
        count, initial_depth = self.trial.options["events"], self.get_depth()
        with self.trial.measure_usage():
            start_publishing()
            self.wait_for_depth(count)
        rate = (count - initial_depth) / self.trial.elapsed_s
        return {"accepted_per_s": rate, "delivered_per_s": rate, "repeated": self.get_depth() - count}


@contextlib.contextmanager
def open_observer(trial, queue="observer"):
    with trial.vhost.connect() as connection:
        channel = connection.channel()
        channel.queue_declare(queue, durable=True, arguments={"x-queue-type": "quorum"})
        yield Observer(trial, channel, queue)
