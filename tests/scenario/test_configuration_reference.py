"""docs/configuration.md is current with the settings tables that `make docs` generates it from."""

import pytest

from support import ROOT
from support.process import get_program_path, run_command

GENERATOR = get_program_path("webrctl").parent.with_name("tools") / "generate_configuration_reference"
PAGE = ROOT / "docs/configuration.md"


def test_the_reference_is_current():
    assert run_command(GENERATOR, PAGE).stdout == PAGE.read_text(), "the page is stale: run `make docs`"


def test_a_stale_table_is_regenerated(tmp_path):
    stale_text = PAGE.read_text().replace("| `max_age` |", "| `obsolete_key` |")
    assert stale_text != PAGE.read_text()
    (tmp_path / "page.md").write_text(stale_text)
    assert run_command(GENERATOR, tmp_path / "page.md").stdout == PAGE.read_text()


@pytest.mark.parametrize("replacement, expected_error", [
    ("Removed", "no marker for the settings of history"),
    ("<!-- settings history.max_age -->", "marker names no settings table"),
])
def test_a_missing_or_invalid_marker_is_an_error(tmp_path, replacement, expected_error):
    text = PAGE.read_text().replace("<!-- settings history -->\n| Key ", f"{replacement}\n| Stale ")
    (tmp_path / "page.md").write_text(text)
    result = run_command(GENERATOR, tmp_path / "page.md", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert expected_error in result.stderr
