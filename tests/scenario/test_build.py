"""The Makefile's checks and flags, on a copy of the build system with a minimal source tree."""

import os
import shutil
import sys

import pytest

from support import ROOT
from support.process import run_command

SOURCES = {
    "common/lib/status.h": "#define STATUS 3\nint get_status(void);\n",
    "common/lib/status.c": '#include "common/lib/status.h"\nint get_status(void) { return STATUS; }\n',
    "common/core/model.h": "",
    "webrctl/options.h": "",
    "webrctl/main.c": '#include "common/lib/status.h"\nint main(void) { return get_status(); }\n',
}
CLEAN_ENVIRONMENT = dict.fromkeys(["MAKEFLAGS", "SANITIZE", "BUILD", "CFLAGS"])


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.fixture
def tree(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    for name in "mk", "scripts":
        shutil.copytree(ROOT / name, tmp_path / name)
    write_files(tmp_path, SOURCES)
    return tmp_path


def run_make(tree, *arguments, check=True):
    return run_command("make", *arguments, cwd=tree, env=CLEAN_ENVIRONMENT, check=check)


def run_program(tree):
    return run_command(tree / "build/bin/webrctl", check=False)


def backdate_files(tree):
    """Makes the next edit newer than every output, whatever the file system's timestamp resolution."""
    for path in tree.rglob("*"):
        os.utime(path, (path.stat().st_mtime - 1,) * 2)


@pytest.mark.parametrize("compiler, description", [("gcc -U__GNUC__ -D__GNUC__=15", "gcc"),
                                                   ("./missing-gcc", "not installed")])
def test_an_unsupported_compiler_is_rejected(tree, compiler, description):
    result = run_make(tree, f"CC={compiler}", check=False)
    assert result.returncode != 0
    assert description in result.stderr.partition(f"GCC 16 or later is required, but CC={compiler} is ")[2]
    assert not list(tree.rglob("*.o"))


def test_a_release_is_hardened_and_keeps_assertions(tree):
    write_files(tree, {"webrctl/main.c": """
        #include <assert.h>
        static_assert(__USE_FORTIFY_LEVEL == 3 && __SSP_STRONG__);
        int main(int argument_count, char **) { assert(argument_count == 2); }
    """})
    run_make(tree, "CPPFLAGS=-DNDEBUG -D_FORTIFY_SOURCE=2")
    assert "argument_count == 2" in run_program(tree).stderr
    assert "NOW PIE" in run_command("readelf", "--dynamic", tree / "build/bin/webrctl").stdout


@pytest.mark.parametrize("directory, include", [
    ("common/lib", '"common/core/model.h"'), ("common/lib", "<webrctl/options.h>"),
    ("common/lib", '"../core/model.h"'), ("common/core", '"webrctl/options.h"')])
def test_an_include_of_a_higher_layer_fails_the_build(tree, directory, include):
    write_files(tree, {f"{directory}/extra.h": f"#include {include}\n"})
    result = run_make(tree, check=False)
    assert result.returncode != 0
    assert f"{directory}/extra.h:1:#include {include}\nerror: {directory} must not include" in result.stderr


@pytest.mark.parametrize("output", ["status.o", "bin/webrctl"])
def test_a_killed_build_leaves_no_stale_output(tree, output):
    run_make(tree)
    backdate_files(tree)
    write_files(tree, {"common/lib/status.h": SOURCES["common/lib/status.h"].replace("3", "4"), "killing-gcc": f"""
        case "$*" in *"-o "*{output}*)
            for argument; do
                case $option in -o | -MF) : >"$argument" ;; esac
                option=$argument
            done
            kill -KILL 0
        esac
        exec gcc "$@"
    """})
    # setsid gives make a process group of its own, which is all that the compiler kills.
    killed = run_command("setsid", "--wait", "make", "CC=sh killing-gcc", cwd=tree,
                         env=CLEAN_ENVIRONMENT, check=False)
    assert killed.returncode == -9
    run_make(tree)
    assert run_program(tree).returncode == 4


def test_a_deleted_source_file_is_not_linked(tree):
    write_files(tree, {"common/lib/extra.c": "int extra_count;\n"})
    run_make(tree)
    backdate_files(tree)
    (tree / "common/lib/extra.c").unlink()
    run_make(tree)
    assert run_command("ar", "t", tree / "build/lib/libcommon.a").stdout == "status.o\n"


def define_function(name, body="", specifiers="void"):
    return f"{specifiers} {name}(void)\n{{\n{body}\n}}\n"


@pytest.mark.parametrize("files, expected", [
    ({"a/x.c": "struct job {\n};\n", "b/y.h": "enum job : uint8_t { JOB };\n"},
     "tag job is defined more than once: a/x.c, b/y.h"),
    ({"a/x.c": define_function("start"), "b/y.c": define_function("start", specifiers="[[nodiscard]] bool")},
     "function start is defined more than once: a/x.c, b/y.c"),
    ({"a/x.h": '#include "a/y.h"\n', "a/y.h": '#include "a/x.h"\n'}, "cycle between headers:"),
    ({"a/x.c": '#include "b/y.h"\n', "b/z.c": '#include "a/x.h"\n'}, "cycle between directories:"),
    ({"a/x.h": "void start(void);\nvoid stop(void);\n",
      "a/x.c": '#include "a/x.h"\n' + define_function("start", "stop();"),
      "a/y.c": '#include "a/x.h"\n' + define_function("stop", "start();")}, "cycle between modules:"),
    ({"a/x.c": define_function("start", "struct job *job;") + "/* struct job { */\n",
      "b/y.c": "struct job {\n};\n" + define_function("start", specifiers="static void")}, ""),
], ids=["tag", "function", "headers", "directories", "modules", "valid"])
def test_the_structure_check_reports_duplicates_and_cycles(tmp_path, files, expected):
    write_files(tmp_path, files)
    result = run_command(sys.executable, ROOT / "tests/lint/check_structure.py", "a", "b",
                         cwd=tmp_path, check=False)
    assert (result.returncode, result.stderr.partition("\n")[0]) == (1 if expected else 0, expected)
