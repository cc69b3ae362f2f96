"""Reports names that the product defines twice, and dependency cycles between its headers, modules or directories.

usage: check_structure.py DIRECTORY...

A header or directory depends on what it includes. A module (a .c file) depends on the modules whose functions
it uses, so a helper may take its types from the header of the module that calls it, but may not call back.

The patterns rely on clang-format's layout: a function definition starts in column 0, with its brace on the next line.
"""

import collections
import graphlib
import itertools
import re
import sys
from pathlib import Path

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|(?<!\w)'(?:\\.|[^'\\])+'""", re.DOTALL)
DIRECTIVE_OR_ATTRIBUTE = re.compile(r"^#(?:.*\\\n)*.*|\[\[.*?\]\] *", re.MULTILINE)
TAG_DEFINITION = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*(?::[\w\s]+)?\{")
FUNCTION_DEFINITION = re.compile(r"^(?=\w)([^;{}()=]*?)\b(\w+)\([^;{}]*\)\n\{", re.MULTILINE)
IDENTIFIER = re.compile(r"(?<![\w.])(?<!->)(?<!struct )(?<!enum )\w+")  # excluding members and tags
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)


class SourceFile:
    def __init__(self, path):
        text = path.read_text()
        code = DIRECTIVE_OR_ATTRIBUTE.sub("", COMMENT_OR_LITERAL.sub("", text))
        self.path = path
        self.includes = [Path(header) for header in INCLUDE.findall(text)]
        self.tags = TAG_DEFINITION.findall(code)
        self.exported_functions = [name for specifiers, name in FUNCTION_DEFINITION.findall(code)
                                   if "static" not in specifiers.split() and name != "main"]
        self.identifiers = set(IDENTIFIER.findall(code))


def find_duplicates(kind, definitions):
    """`definitions` holds (name, path) pairs."""
    paths_by_name = collections.defaultdict(list)
    for name, path in definitions:
        paths_by_name[name].append(str(path))
    for name, paths in sorted(paths_by_name.items()):
        if len(paths) > 1:
            yield f"{kind} {name} is defined more than once: {', '.join(paths)}"


def find_cycles(kind, edges):
    """`edges` holds (node, dependency, description) triples."""
    graph = collections.defaultdict(dict)
    for node, dependency, description in edges:
        if node != dependency:
            graph[node].setdefault(dependency, description)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            # Removing this cycle's edges lets the next pass find another.
            cycle = itertools.pairwise(reversed(error.args[1]))
            yield "\n    ".join([f"cycle between {kind}:", *(graph[node].pop(successor) for node, successor in cycle)])


def find_function_uses(files, paths_by_function):
    """Yields the module graph's edges. A name that no included header declares is a local one, and is skipped."""
    files_by_path = {file.path: file for file in files}
    for file in files:
        if file.path.suffix == ".c":
            headers, pending = set(), list(file.includes)
            while pending:
                if (header := files_by_path.get(pending.pop())) and header not in headers:
                    headers.add(header)
                    pending += header.includes
            for name in sorted(file.identifiers & paths_by_function.keys()):
                if any(name in header.identifiers for header in headers):
                    yield file.path, paths_by_function[name], f"{file.path} uses {name} from {paths_by_function[name]}"


def find_violations(directories):
    files = [SourceFile(path) for directory in directories for path in sorted(Path(directory).rglob("*.[ch]"))]
    functions = [(name, file.path) for file in files for name in file.exported_functions]
    yield from find_duplicates("tag", [(name, file.path) for file in files for name in file.tags])
    yield from find_duplicates("function", functions)

    includes = [(file.path, header, f"{file.path} includes {header}") for file in files for header in file.includes]
    yield from find_cycles("headers", includes)
    yield from find_cycles("directories", [(path.parent, header.parent, text) for path, header, text in includes])
    yield from find_cycles("modules", find_function_uses(files, dict(functions)))


if __name__ == "__main__":
    sys.exit("\n".join(find_violations(sys.argv[1:])) or None)
