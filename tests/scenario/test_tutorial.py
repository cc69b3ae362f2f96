"""Runs the commands of docs/tutorial.md and compares their output with the page.

Each `sh` block starts with a comment that names its terminal. Each `text` block lists lines that the terminal named in
the preceding paragraph must print in that order. Only ports, directories and make's variables are substituted.
"""

import contextlib
import re
import shlex
import signal

import pytest

from support import ROOT, Process, allocate_port, wait_until
from support.make import make_command
from support.node import NO_BUSY_WAITING
from support.process import SANITIZER_REPORT, get_program_path, list_session_pids, run_command

BLOCK = re.compile(r"(?P<prose>.*?)^```(?P<language>\w*)\n(?P<content>.*?)^```$", re.S | re.M)
INTERACTIVE_TERMINAL = "4"  # its commands exit; those of the other terminals run until Ctrl-C
START_TIMEOUT_S = 150


def load_tutorial(directory):
    """Returns the page with free ports, the programs under test and files under `directory`."""
    listener_port, broker_port = allocate_port(4), allocate_port(4)
    make_run = make_command("run", f"RUN_DIR={directory / 'run'}", f"RUN_PORT={allocate_port(4)}",
                            f"RUN_BROKER_PORT={allocate_port(4)}")
    replacements = {"make run": shlex.join(map(str, make_run)), "build/bin": get_program_path("webrctl").parent,
                    "build/tutorial": directory / "tutorial", "3000": listener_port, "3001": listener_port + 1,
                    "3003": listener_port + 3, "5680": broker_port, "29418": allocate_port()}
    return re.sub("|".join(replacements), lambda match: str(replacements[match[0]]),
                  (ROOT / "docs/tutorial.md").read_text())


def contains_lines(output, expected_lines):
    """Whether `output` has these lines in order, ignoring the amount of whitespace. `…` matches any text."""
    remaining_lines = iter(" ".join(line.split()) for line in output.splitlines())
    patterns = [".*".join(map(re.escape, " ".join(line.split()).split("…"))) for line in expected_lines]
    return all(any(re.fullmatch(pattern, line) for line in remaining_lines) for pattern in patterns)


class Terminals(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory, self.processes = directory, {}
        self.start_count = 0
        self.last_command = self.last_output = None

    def enter_command(self, terminal, command):
        if terminal == INTERACTIVE_TERMINAL:
            self.last_command, self.last_output = command, run_command("bash", "-ec", command, cwd=ROOT).stdout
            return
        assert terminal not in self.processes, f"terminal {terminal} is still running a command"
        self.start_count += 1
        # exec makes the last command the process that receives TERM if the test fails.
        *setup_lines, last_line = command.splitlines()
        self.processes[terminal] = self.enter_context(Process(
            ["bash", "-ec", "\n".join([*setup_lines, f"exec {last_line}"])],
            self.directory / f"terminal-{terminal}-{self.start_count}.log", {"BROKER_ERLANG": NO_BUSY_WAITING}, ROOT))

    def press_control_c(self, terminal):
        process = self.processes.pop(terminal)
        process.signal_group(signal.SIGINT)
        process.wait(60)
        assert not SANITIZER_REPORT.search(process.log)
        assert list_session_pids(process.pid) == []

    def wait_for_output(self, terminal, expected_lines):
        def check_last_command():
            """Repeats the command on a mismatch, because the history and the status are updated asynchronously."""
            if contains_lines(self.last_output, expected_lines):
                return True
            print(self.last_output)
            self.enter_command(terminal, self.last_command)
            return False

        description = f"{expected_lines} in terminal {terminal}"
        if terminal == INTERACTIVE_TERMINAL:
            wait_until(check_last_command, description)
        else:
            process = self.processes[terminal]
            process.wait_until(lambda: contains_lines(process.log, expected_lines), description, START_TIMEOUT_S)


@pytest.mark.timeout(420)  # it starts RabbitMQ twice
def test_the_tutorial_commands_print_the_documented_output(tmp_path):
    with Terminals(tmp_path) as terminals:
        for block in BLOCK.finditer(load_tutorial(tmp_path)):
            if block["language"] == "sh":
                terminal, interrupt, command = re.fullmatch(r"# Terminal (\d)(: press Ctrl-C)?\n(.*)", block["content"],
                                                            re.S).groups()
                if interrupt:
                    terminals.press_control_c(terminal)
                else:
                    terminals.enter_command(terminal, command)
            else:
                terminal = re.search(r"Terminal (\d) prints", block["prose"])[1]
                terminals.wait_for_output(terminal, block["content"].splitlines())

        assert sorted(terminals.processes) == ["1", "2", "3"]
        for terminal in "123":
            terminals.press_control_c(terminal)

    chat_log = "".join(path.read_text() for path in sorted(tmp_path.glob("terminal-3-*.log")))
    assert re.findall(r"review\.example\.org/(\d+)", chat_log) == ["4712", "4713", "4714"]
