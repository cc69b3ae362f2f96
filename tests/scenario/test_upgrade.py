"""An upgrade from the previous release, in the documented order: workers, then dispatchers, then gerouters."""

import time

import pytest

from support import get_program_path
from support.clock import MINUTE, WallClock
from upgrade.installation import PUBLISHED_COUNT, ROUTED_COUNT, Installation
from upgrade.release import COMMIT, get_release_binaries, set_binaries
from upgrade.snapshot import restore_snapshot


def test_upgrade_from_stored_snapshot(suite, broker, new_endpoint):
    installation = Installation(suite, broker, new_endpoint)
    manifest = restore_snapshot(suite.state_dir, broker)
    suite.run_webrctl("check")
    # Keys and history expire, so the daemons run a minute after the snapshot was taken, whatever the date is.
    offset_seconds = manifest["time"] + MINUTE - time.time()
    for daemon in suite.worker, suite.dispatch, suite.gerouter:
        WallClock(daemon, offset_seconds)
        daemon.start()
    installation.verify(manifest)


@pytest.mark.long
@pytest.mark.parametrize("is_rolling", [False, True], ids=["stopped", "rolling"])
def test_upgrade_from_release_build(suite, broker, relay, new_endpoint, is_rolling):
    release_directory = get_release_binaries()
    if not release_directory:
        pytest.skip(f"git lacks commit {COMMIT}; test_upgrade_from_stored_snapshot covers the upgrade")
    set_binaries(release_directory, *suite.daemons)
    relay.refuse_connections()
    installation = Installation(suite, broker, new_endpoint)
    manifest = installation.populate(relay.uri)
    suite.run_webrctl("check")
    set_binaries(get_program_path("gerouter").parent, suite.worker, suite.gerouter)
    suite.worker.start()
    if is_rolling:  # the previous dispatcher routes to the present worker
        suite.dispatch.start()
        installation.endpoints["healthy"].wait_for_requests(PUBLISHED_COUNT - ROUTED_COUNT)
    set_binaries(get_program_path("gerouter").parent, suite.dispatch)
    suite.dispatch.restart()
    suite.gerouter.restart()
    installation.verify(manifest)
