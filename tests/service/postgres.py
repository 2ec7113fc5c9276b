"""A private PostgreSQL cluster, which listens only on a socket in its own folder."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

_PATIENCE_S = 120


def programs():
    """The folder of PostgreSQL's programs, which Debian keeps off PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    return Path(found).resolve().parent


@contextmanager
def cluster(schema):
    """Yields the variables that lead a client to a new database with that file's contents."""
    tools = programs()
    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="truestack-postgres-") as folder:
        variables = {"PGHOST": folder, "PGPORT": "5432", "PGUSER": "shop", "PGDATABASE": "postgres"}
        others = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        client = {"env": others | variables, "cwd": folder}
        owner = client | _hand_over(folder)
        _run(tools / "initdb", "-Ddata", "-Ushop", "-Atrust", "--no-locale", "--no-sync", **owner)
        log = Path(folder) / "log"
        serve = [tools / "postgres", "-Ddata", "-k", folder, "-h", "", "-F", "-cautovacuum=off"]
        with log.open("w") as said, subprocess.Popen(serve, stderr=said, **owner) as server:
            try:
                deadline = time.monotonic() + _PATIENCE_S
                while subprocess.call([tools / "pg_isready", "-q"], **client):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"PostgreSQL did not start:\n{log.read_text()}")
                    time.sleep(0.05)
                _run(tools / "psql", "-X", "-vON_ERROR_STOP=1", "-f", schema, **client)
                yield variables
            finally:
                server.send_signal(signal.SIGINT)  # does not wait for clients


def _hand_over(folder):
    """PostgreSQL refuses to run as root. Gives Popen's arguments for the folder's new owner."""
    if os.geteuid():
        return {}
    user = pwd.getpwnam("nobody")
    os.chown(folder, user.pw_uid, user.pw_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


def _run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise RuntimeError(f"{command[0]} exited with {result.returncode}:\n{result.stderr}")
