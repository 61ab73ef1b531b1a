"""A PostgreSQL server of the test's own, on a Unix socket in a temporary folder."""

import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from cli.launching import DEADLINE_S
from harness import BUILD, ROOT, run

PLUGIN = BUILD / "lib" / "weft" / "libnccl-env-postgres.so"
SCHEMA = ROOT / "plugins" / "postgres" / "schema.sql"
PASSWORD = "open-sesame"
CONNECTIONS = 3  # that `reader` may have

# Variables such as PGHOST must not lead a client to another server.
NO_DEFAULTS = {name: None for name in os.environ if name.startswith(("PG", "SLURM_"))}


def _programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    initdb = next(filter(None, found), None) or pytest.skip("needs a PostgreSQL server's programs")
    return Path(initdb).resolve().parent


def _as_plain_user(folder):
    """Keywords for subprocess. The server refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    user = pwd.getpwnam("nobody")
    os.chown(folder, user.pw_uid, user.pw_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}


class Server:
    def __init__(self, folder, programs, process):
        self.folder, self.programs, self.process = folder, programs, process

    def client(self, database="site", user="admin"):
        options = ["-XAtq", "-v", "ON_ERROR_STOP=1"]
        return [self.programs / "psql", *options, "-h", self.folder, "-U", user, "-d", database]

    def do(self, sql, database="site", check=True):
        return run(*self.client(database), "-c", sql, check=check, **NO_DEFAULTS)

    def await_answer(self, sql, expected):
        deadline = time.monotonic() + DEADLINE_S
        while (result := self.do(sql, "postgres", check=False)).stdout.strip() != expected:
            assert time.monotonic() < deadline and self.process.poll() is None, (result, self.log())
            time.sleep(0.05)

    def log(self):
        return (self.folder / "log").read_text()

    def load_schema(self, database, check=True):
        return run(*self.client(database), "-f", SCHEMA, check=check, **NO_DEFAULTS)

    def address(self, database="site", user="reader", password=PASSWORD):
        return f"host={self.folder} dbname={database} user={user} password={password}"


@contextlib.contextmanager
def server():
    """Its database `site` has the schema, which `reader` may read with a password."""
    programs = _programs()
    # Not under pytest's folder, which another user cannot enter and whose path is long.
    with tempfile.TemporaryDirectory(prefix="weft-pg-") as name:
        folder = Path(name)
        how = {"cwd": folder, "env": {"LC_ALL": "C"}, **_as_plain_user(folder)}
        data = ["-D", folder / "data"]
        initdb = [programs / "initdb", *data, "-U", "admin", "-A", "trust", "--no-sync"]
        subprocess.run(initdb, check=True, capture_output=True, timeout=120, **how)
        rules = "local all admin trust\nlocal all all scram-sha-256\n"
        (folder / "data" / "pg_hba.conf").write_text(rules)
        options = ["-k", folder, "-c", "listen_addresses=", "-F"]
        options += ["-c", "password_encryption=scram-sha-256"]
        with (folder / "log").open("w") as log:
            process = subprocess.Popen([programs / "postgres", *data, *options], stderr=log, **how)
        try:
            made = Server(folder, programs, process)
            made.await_answer("SELECT 1", "1")
            made.do("CREATE DATABASE site", "postgres")
            made.load_schema("site")
            made.do(
                f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT {CONNECTIONS};"
                f"CREATE ROLE stranger LOGIN PASSWORD '{PASSWORD}';"
                "GRANT USAGE ON SCHEMA weft TO reader;"
                "GRANT SELECT ON ALL TABLES IN SCHEMA weft TO reader"
            )
            yield made
        finally:
            process.send_signal(signal.SIGQUIT)
            process.wait()
