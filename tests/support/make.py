"""The project's make targets, run as a user would, on the programs under test."""

from .process import ROOT, get_program_path


def make_command(*arguments):
    build = get_program_path("webrctl").parents[1]
    build = build.relative_to(ROOT) if build.is_relative_to(ROOT) else build
    return ["make", "--no-print-directory", "-C", ROOT, f"BUILD={build}",
            *["SANITIZE=1"] * (build.name == "sanitize"), *arguments]
