"""A private PostgreSQL from Debian's packages, on a unix socket in a temporary directory."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import psycopg

from .process import Process, run_command

# PostgreSQL refuses to run as root. A change of user clears the signal that ends it with its parent.
AS_ORDINARY_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "--pdeathsig=TERM"]


def try_to_connect(directory):
    with contextlib.suppress(psycopg.OperationalError):
        return psycopg.connect(host=str(directory), port=5432, user="tester", dbname="postgres", client_encoding="UTF8")


@contextlib.contextmanager
def start_postgresql():
    """Yields a connection to a new database whose locale is C.UTF-8."""
    bin_directory = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    with tempfile.TemporaryDirectory(prefix="webr-postgresql-") as name:
        directory, prefix = Path(name), []
        if os.getuid() == 0:
            shutil.chown(directory, "nobody")
            prefix = AS_ORDINARY_USER
        run_command(*prefix, bin_directory / "initdb", "--no-sync", "--auth=trust", "--username=tester",
                    "--encoding=UTF8", "--locale=C.UTF-8", directory / "data", cwd=directory)
        command = [
            *prefix, bin_directory / "postgres", "-D", directory / "data", "-k", directory, "-p", 5432, "-h", "", "-F"]
        with Process(command, directory / "postgresql.log", cwd=directory) as server:
            with contextlib.closing(server.wait_until(lambda: try_to_connect(directory), "PostgreSQL")) as connection:
                connection.autocommit = True
                yield connection
