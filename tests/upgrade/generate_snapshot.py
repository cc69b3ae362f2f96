"""Regenerates the stored snapshot. Run by `make upgrade-snapshot`: pytest does not collect this file by itself."""

import pytest

from .installation import Installation
from .release import COMMIT, get_release_binaries, set_binaries
from .snapshot import save_snapshot


@pytest.mark.long
def test_generate_snapshot(suite, broker, relay, new_endpoint):
    release_directory = get_release_binaries()
    assert release_directory, f"git lacks commit {COMMIT}, and WEBR_RELEASE_BIN is not set"
    set_binaries(release_directory, *suite.daemons)
    relay.refuse_connections()
    manifest = Installation(suite, broker, new_endpoint).populate(relay.uri)
    suite.stop()
    save_snapshot(suite.state_dir, broker, manifest)
