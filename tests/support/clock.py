"""A wall clock that a test can offset and step while a daemon runs. Needs libfaketime."""

from pathlib import Path

from .process import make_environment

MINUTE, HOUR, DAY = 60, 3600, 86400


def find_library():
    paths = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    assert paths, "libfaketimeMT.so.1 is not under /usr/lib/*/faketime: install the faketime package"
    return paths[0]


class WallClock:
    """Replaces CLOCK_REALTIME for `daemon` from its next start. Monotonic and boot-time clocks stay real.

    clock = WallClock(suite.worker, offset_seconds=15)
    suite.start(...)
    clock.set_offset(-HOUR)
    """

    def __init__(self, daemon, offset_seconds=0):
        self._path = daemon.log_path.with_suffix(".faketime")
        self.set_offset(offset_seconds)
        # ASan refuses to start behind a preloaded library unless verify_asan_link_order is 0.
        asan_options = [make_environment(daemon.env).get("ASAN_OPTIONS"), "verify_asan_link_order=0"]
        daemon.env = {**(daemon.env or {}), "LD_PRELOAD": find_library(), "FAKETIME_TIMESTAMP_FILE": self._path,
                      "FAKETIME_NO_CACHE": 1, "FAKETIME_DONT_FAKE_MONOTONIC": 1, "NO_FAKE_STAT": 1,
                      "ASAN_OPTIONS": ":".join(filter(None, asan_options))}

    def set_offset(self, offset_seconds):
        """Steps the clock to real time plus `offset_seconds`. The daemon's next reading has the new offset."""
        temporary_path = self._path.with_suffix(".faketime-new")
        temporary_path.write_text(f"{offset_seconds:+f}\n")
        temporary_path.replace(self._path)
