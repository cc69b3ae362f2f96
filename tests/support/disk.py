"""Simulates a full disk under the state directory."""

import contextlib
import resource

from .process import run_command

SIZE = "768m"


class Disk:
    """A tmpfs on the suite's state directory. Where mounting is not permitted, `simulate_full` sets RLIMIT_FSIZE on the
    running daemons instead. Enter this context before they start."""

    def __init__(self, suite):
        self._suite, self._directory = suite, suite.state_dir

    def __enter__(self):
        self._directory.mkdir(exist_ok=True)
        mount = run_command("mount", "-t", "tmpfs", "-o", f"size={SIZE}", "tmpfs", self._directory, check=False)
        self.is_mounted = mount.returncode == 0
        return self

    def __exit__(self, *_):
        if self.is_mounted:
            run_command("umount", "--lazy", self._directory)

    @contextlib.contextmanager
    def simulate_full(self):
        with self._fill_tmpfs() if self.is_mounted else self._limit_file_size():
            yield

    @contextlib.contextmanager
    def _fill_tmpfs(self):
        filler = self._directory / "filler"
        with open(filler, "wb", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(bytes(1 << 20))
        yield
        filler.unlink()

    @contextlib.contextmanager
    def _limit_file_size(self):
        self._set_file_size_limit(0)
        yield
        self._set_file_size_limit(resource.RLIM_INFINITY)

    def _set_file_size_limit(self, size):
        for daemon in self._suite.daemons:
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
