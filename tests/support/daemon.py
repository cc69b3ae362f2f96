"""One of the three daemons, under test."""

import signal

from .process import SANITIZER_REPORT, Process


class Daemon(Process):
    """`is_healthy` is a function, or None if the daemon has no listener."""

    def __init__(self, command, log_path, is_healthy, env=None):
        super().__init__(command, log_path, env, cwd=log_path.parent)
        self.is_healthy = is_healthy
        self._is_expected_to_run = False

    def start(self, wait=True):
        super().start()
        self._is_expected_to_run = True
        if wait:
            self.wait_until_healthy()
        return self

    def wait_until_healthy(self):
        if self.is_healthy:
            self.wait_until(self.is_healthy, f"/healthz of {self.log_path.stem}", 60)

    def wait(self, timeout_s=30):
        status = super().wait(timeout_s)
        self._is_expected_to_run = False
        return status

    def stop(self):
        """Sends SIGTERM, and asserts that the exit status is 0."""
        status = super().stop()
        assert status == 0, f"{self.log_path.stem} exited {status}:\n{self.log[-6000:]}"
        return status

    def restart(self):
        if self.is_running:
            self.stop()
        self.start()

    def reload(self):
        self.signal(signal.SIGHUP)

    def stop_and_get_error(self):
        """Stops the daemon. Returns a message if it has a sanitizer report or a nonzero exit status, otherwise None."""
        status = Process.stop(self) if self._is_expected_to_run else 0
        if report := SANITIZER_REPORT.search(self.log):
            return f"{self.log_path.stem} has a sanitizer report:\n{self.log[max(0, report.start() - 200):][:8000]}"
        return f"{self.log_path.stem} exited {status}:\n{self.log[-6000:]}" if status else None
