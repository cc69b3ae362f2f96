"""The manual's links, anchors and source paths refer to things that exist."""

import re

import pytest

from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SOURCE_DIRECTORIES = ("common", "gerouter", "webr-dispatch", "webr-worker", "webrctl", "tests", "scripts", "config",
                      "mk", "man", "docs", "debian", ".ci")
SOURCE_PATH = re.compile(rf"(?<![\w./-])(?:{'|'.join(map(re.escape, SOURCE_DIRECTORIES))})/[\w./*-]*[\w*]")
PLACEHOLDER = re.compile(r"/[A-Z]{2,}\b")  # as in tests/unit/PART
CODE_BLOCK = re.compile(r"^```.*?^```$", re.S | re.M)
CODE_SPAN = re.compile(r"`([^`\n]+)`")
LINK_TARGET = re.compile(r"\]\(([^)\s]+)\)")

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def list_anchors(page):
    """The anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_local_links(page):
    return [target for target in LINK_TARGET.findall(CODE_SPAN.sub("", read_prose(page))) if "://" not in target]


def is_valid_link(page, target):
    path, _, anchor = target.partition("#")
    target_file = page.parent / path if path else page
    return target_file.exists() and (not anchor or anchor in list_anchors(target_file))


def find_missing_paths(text):
    """The source paths and glob patterns in the code spans and code blocks of `text` that match no file."""
    code = "\n".join(CODE_BLOCK.findall(text) + CODE_SPAN.findall(CODE_BLOCK.sub("", text)))
    return [path for path in SOURCE_PATH.findall(code) if not PLACEHOLDER.search(path) and not any(ROOT.glob(path))]


@for_each_page
def test_every_link_has_a_target(page):
    assert [target for target in list_local_links(page) if not is_valid_link(page, target)] == []


@for_each_page
def test_every_source_path_exists(page):
    assert find_missing_paths(page.read_text()) == []


def test_a_missing_path_and_a_missing_anchor_are_detected():
    text = "`webrctl/main.c`, `webrctl/absent.c`, `webrctl/*.absent`\n```sh\nscripts/absent 1\n```"
    assert find_missing_paths(text) == ["scripts/absent", "webrctl/absent.c", "webrctl/*.absent"]
    assert not is_valid_link(ROOT / "README.md", "docs/glossary.md#absent")


def test_the_readme_links_to_every_page():
    linked_pages = {ROOT / target for target in list_local_links(ROOT / "README.md")}
    assert set(PAGES) - linked_pages == {ROOT / "README.md"}


def test_every_function_in_the_contributing_guide_is_in_the_file_that_it_is_listed_with():
    references = re.findall(r"`(\w+)\(\)` in `([\w./-]+)`", (ROOT / "docs/contributing.md").read_text())
    assert references
    assert [(function, path) for function, path in references
            if not re.search(rf"^\w.*\b{function}\(", (ROOT / path).read_text(), re.M)] == []
