"""Runs the load tool, whose options `webr-load --help` lists."""

import contextlib
import json
import subprocess

from support import get_program_path

TOOL = get_program_path("webr-load").parent.parent / "tools/webr-load"


def make_command(mode, options):
    return [TOOL, mode, *(f"{name}={value}" for name, value in options.items())]


def generate_events(**options):
    """Returns the events as lines of bytes. On failure the list is empty, and the tool prints the error."""
    return subprocess.run(make_command("print", options), stdout=subprocess.PIPE).stdout.splitlines(True)


@contextlib.contextmanager
def start_tool(mode, **options):
    with subprocess.Popen(make_command(mode, options), stdout=subprocess.PIPE, text=True) as tool:
        try:
            yield tool
        finally:
            tool.kill()


def wait_for_stage(tool, stage):
    """`stage` is "listening" or "accepted"."""
    assert f"{stage}\n" in tool.stdout, f"webr-load exited before the stage {stage}"


def read_result(tool):
    output = tool.stdout.read()
    assert tool.wait() == 0, f"webr-load exited with status {tool.returncode}"
    return json.loads(output.splitlines()[-1])


def run_tool(mode, **options):
    with start_tool(mode, **options) as tool:
        return read_result(tool)
