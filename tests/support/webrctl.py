"""Helpers that run webrctl and wait for its output."""

import shlex

from .waiting import wait_until


def wait_for_dead_letters(suite, count):
    """Waits until `dead list` has exactly `count` dead letters, and returns them."""
    def list_letters():
        letters = suite.run_webrctl_json("dead", "list")
        return len(letters) == count and [letters]
    return wait_until(list_letters, f"{count} dead letters")[0]


def wait_for_status(suite, name, **expected):
    """Waits until the `status` row of the subscriber or Gerrit `name` has the `expected` values, and returns it."""
    def find_rows():
        return [row for row in suite.run_webrctl_json("status") if {**row, **expected, "name": name} == row]
    return wait_until(find_rows, f"{name} with {expected}")[0]


def run_suggested_command(suite, result, purpose):
    """Runs the command that webrctl printed after `purpose`, split as a shell would."""
    assert f"{purpose}: webrctl " in result.stdout, result.stdout
    arguments = shlex.split(result.stdout.split(f"{purpose}: ", 1)[1].splitlines()[0])
    assert arguments[:3] == ["webrctl", "-c", str(suite.config)]
    return suite.run_webrctl(*arguments[3:])
