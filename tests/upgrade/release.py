"""Builds the previous release from git."""

import os
import shutil

from support import ROOT
from support.process import run_command

COMMIT = "905e671"
BUILD_TIMEOUT_S = 1800


def get_release_binaries():
    """Returns the directory of COMMIT's programs, or None if git lacks COMMIT. WEBR_RELEASE_BIN names ready ones."""
    if "WEBR_RELEASE_BIN" in os.environ:
        return ROOT / os.environ["WEBR_RELEASE_BIN"]
    source_directory = ROOT / "build" / f"release-{COMMIT}"
    if not source_directory.exists():
        if not shutil.which("git") or run_command("git", "cat-file", "-e", COMMIT, cwd=ROOT, check=False).returncode:
            return None
        export_commit(source_directory)
    # -Wno-error: a later compiler may have warnings that the release could not know.
    run_command("make", f"-j{os.cpu_count()}", "CFLAGS=-O1 -Wno-error", "all", cwd=source_directory,
                env={"MAKEFLAGS": None, "SANITIZE": None, "BUILD": None}, timeout=BUILD_TIMEOUT_S)
    return source_directory / "build/bin"


def export_commit(source_directory):
    temporary_directory = source_directory.with_suffix(".partial")
    temporary_directory.mkdir(parents=True, exist_ok=True)
    run_command("git", "archive", "-o", temporary_directory / "source.tar", COMMIT, cwd=ROOT)
    run_command("tar", "-xf", "source.tar", cwd=temporary_directory)
    temporary_directory.rename(source_directory)


def set_binaries(directory, *daemons):
    """From its next start, each daemon runs the program of its name in `directory`."""
    for daemon in daemons:
        daemon.command[0] = directory / daemon.command[0].name
