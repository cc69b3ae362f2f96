"""`make run`: its output, signal handling and child processes."""

import contextlib
import re
import signal
import uuid
from pathlib import Path

import pytest

from support import ROOT, Process, allocate_port, make_subscriber, send_request, wait_until
from support.make import make_command
from support.node import NO_BUSY_WAITING
from support.process import SANITIZER_REPORT, run_command
from support.web import make_basic_auth


class MakeRun(Process):
    """Finds descendants by a marker in their environment, even if they were reparented."""

    def __init__(self, directory, *arguments):
        self.marker = uuid.uuid4().hex
        super().__init__(make_command("run", f"RUN_DIR={directory / 'run'}", *arguments),
                         directory / f"{self.marker}.log",
                         {"MARK": self.marker, "BROKER_ERLANG": NO_BUSY_WAITING, "XDG_STATE_HOME": directory})

    def wait_until_running(self):
        self.wait_until(lambda: "Ctrl-C stops everything" in self.log, "the suite to run", 150)

    def list_descendants(self):
        names = []
        for directory in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.marker.encode() in (directory / "environ").read_bytes():
                    names.append((directory / "comm").read_text().strip())
        return names

    def press_control_c(self):
        self.signal_group(signal.SIGINT)
        self.wait(60)
        assert self.list_descendants() == []
        assert not SANITIZER_REPORT.search(self.log)


def test_the_sample_shows_an_event_and_leaves_no_process(tmp_path):
    with MakeRun(tmp_path) as make:
        make.wait_until_running()
        assert "backend #42 failed" in make.log and "#41 failed" not in make.log
        assert {"gerouter", "webr-dispatch", "webr-worker", "beam.smp", "epmd"} <= set(make.list_descendants())

        run_command("sh", "-c", make.wait_for_log(r"^ *curl "))
        make.wait_for_log("frontend #7 failed")

        console, password = re.search(r"Console: +(\S+) .* password (\w+)", make.log).groups()
        assert send_request("GET", console + "metrics", headers=make_basic_auth("admin", password)).status == 200
        make.press_control_c()


def test_a_broker_of_the_users_own_is_used(tmp_path, suite, endpoint):
    suite.configure(make_subscriber("ci", url=endpoint.url), admin={"password": "${WEBR_ADMIN_PASSWORD}"})
    with MakeRun(tmp_path, f"CONFIG={suite.config}") as make:
        make.wait_until_running()
        suite.publish_events("Build.Finished", {"n": 1})
        assert endpoint.wait_for_bodies(1) == [{"n": 1}]
        assert "flowing" in run_command("sh", "-c", re.search(r"Status: +(.* status)", make.log)[1], cwd=ROOT).stdout
        assert "beam.smp" not in make.list_descendants()
        make.kill()
        wait_until(lambda: not make.list_descendants(), "all descendants to exit with make")


@pytest.mark.long
def test_an_absent_local_broker_is_provided_and_keeps_its_backlog(tmp_path, new_suite, endpoint):
    suite = new_suite(f"amqp://127.0.0.1:{allocate_port(4)}")
    suite.configure(make_subscriber("ci", url=endpoint.url))
    endpoint.set_default_response(503)
    with MakeRun(tmp_path, f"CONFIG={suite.config}") as make:
        make.wait_until_running()
        suite.publish_events("Build.Finished", {"n": 1}, {"n": 2})
        endpoint.wait_for_requests(1)
        make.press_control_c()

    endpoint.set_default_response(200)
    with MakeRun(tmp_path, f"CONFIG={suite.config}") as make:
        make.wait_until_running()
        assert [request.json for request in endpoint.wait_for_accepted(2)] == [{"n": 1}, {"n": 2}]
        make.press_control_c()


def test_a_bad_file_is_explained_and_starts_nothing(tmp_path, new_suite):
    suite = new_suite()
    suite.configure(subscribrs=[])
    with MakeRun(tmp_path, f"CONFIG={suite.config}") as make:
        assert make.wait(120) != 0
        assert "subscribrs" in make.log
        assert make.list_descendants() == []


def test_a_daemon_that_cannot_start_stops_the_others(tmp_path, suite, endpoint):
    suite.configure(worker={"listen": f"127.0.0.1:{endpoint.port}"})
    with MakeRun(tmp_path, f"CONFIG={suite.config}") as make:
        assert make.wait(120) != 0
        assert "A program has stopped" in make.log
        assert make.list_descendants() == []
