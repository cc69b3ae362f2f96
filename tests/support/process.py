"""A background program with its output in a file."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from .waiting import TIMEOUT_S, wait_until

ROOT = Path(__file__).resolve().parents[2]
SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|: runtime error: ")


def get_program_path(name):
    return ROOT / os.environ.get("WEBR_BIN", "build/bin") / name


def make_environment(extra=None):
    """Returns os.environ without proxy variables, updated with `extra`. A value of None removes a variable."""
    merged = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    merged.update({"UBSAN_OPTIONS": "print_stacktrace=1"}, **(extra or {}))
    return {name: str(value) for name, value in merged.items() if value is not None}


def run_command(*command, input=None, env=None, cwd=None, check=True, timeout=60):
    """Runs `command` until it exits. The result has `returncode`, `stdout` and `stderr`."""
    result = subprocess.run(list(map(str, command)), input=input or "", env=make_environment(env), cwd=cwd,
                            capture_output=True, text=True, errors="replace", timeout=timeout)
    assert not SANITIZER_REPORT.search(result.stderr), result.stderr
    assert not (check and result.returncode), f"{command} exited {result.returncode}:\n{result.stdout}{result.stderr}"
    return result


def list_session_pids(session_id):
    """Returns the ids of the processes in the session `session_id`, except zombies."""
    pids = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, process_session_id = path.read_text().rpartition(")")[2].split()[:4]
            if int(process_session_id) == session_id and state != "Z":
                pids.append(int(path.parent.name))
    return pids


class Process:
    """Runs in a new session, and gets SIGTERM if the thread that started it exits."""

    def __init__(self, command, log_path, env=None, cwd=None):
        self.command, self.log_path, self.env, self.cwd = command, log_path, env, cwd
        self.child = None

    def start(self):
        assert not self.is_running
        with open(self.log_path, "ab") as log:
            self.child = subprocess.Popen(["setpriv", "--pdeathsig", "TERM", *map(str, self.command)],
                                          env=make_environment(self.env), cwd=self.cwd, stdin=subprocess.DEVNULL,
                                          stdout=log, stderr=log, start_new_session=True)
        return self

    @property
    def pid(self):
        return self.child.pid

    @property
    def is_running(self):
        return self.child is not None and self.child.poll() is None

    @property
    def log(self):
        """The process's stdout and stderr, across restarts."""
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern, count=1, timeout_s=TIMEOUT_S):
        """Waits until `count` lines match the regular expression `pattern`, and returns the last of those."""
        def find_lines():
            return [line for line in self.log.splitlines() if re.search(pattern, line)][count - 1:]
        return wait_until(find_lines, f"{pattern!r} in {self.log_path.name}", timeout_s)[0]

    def wait_until(self, condition, description, timeout_s=TIMEOUT_S):
        """Like waiting.wait_until, but fails as soon as the process has exited."""
        def check_condition():
            assert self.is_running, f"exited {self.child.returncode} before {description}:\n{self.log[-4000:]}"
            return condition()
        return wait_until(check_condition, description, timeout_s)

    def wait(self, timeout_s=TIMEOUT_S):
        """Waits for the process to exit, and returns its exit status."""
        return self.child.wait(timeout_s)

    def signal(self, signal_number):
        self.child.send_signal(signal_number)

    def signal_group(self, signal_number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal_number)

    def freeze(self):
        self.signal_group(signal.SIGSTOP)

    def thaw(self):
        self.signal_group(signal.SIGCONT)

    def request_stop(self):
        if self.is_running:
            self.thaw()
            self.signal(signal.SIGTERM)

    def stop(self):
        """Sends SIGTERM, then SIGKILL after a timeout. Returns the exit status."""
        self.request_stop()
        try:
            return self.wait()
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self):
        if self.is_running:
            self.signal_group(signal.SIGKILL)
        return self.wait()

    def get_peak_mb(self):
        """Returns the peak resident memory, including that of running child processes."""
        status = "".join(Path(f"/proc/{pid}/status").read_text() for pid in list_session_pids(self.pid))
        return sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status))) / 1024

    def get_cpu_seconds(self):
        """Returns the CPU time used, including that of running child processes."""
        tasks = [task for pid in list_session_pids(self.pid) for task in Path(f"/proc/{pid}/task").iterdir()]
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
