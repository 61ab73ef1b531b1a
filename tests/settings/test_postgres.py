"""The PostgreSQL environment plugin, against a real server."""

import contextlib
import os
import socket
import subprocess
import sys
import time

import pytest
from cli.launching import DEADLINE_S, read_line
from faults.puppets import HOST, started
from harness import environment, run, sanitizer_flags

from settings import database
from settings.asking import info, lone_rank, ranks, value
from settings.database import NO_DEFAULTS, PASSWORD, PLUGIN

pytestmark = pytest.mark.skipif(not PLUGIN.exists(), reason="built without libpq")

PLAIN = "gssencmode=disable"  # Or over TCP, libpq might ask this machine's Kerberos server.

# As NCCL 2.28 calls it: without a logger.
VERSION_1 = """
import ctypes as c, sys
class Table(c.Structure):
    _fields_ = [("name", c.c_char_p),
                ("init", c.CFUNCTYPE(c.c_int, c.c_uint8, c.c_uint8, c.c_uint8, c.c_char_p)),
                ("finalize", c.CFUNCTYPE(c.c_int)), ("get", c.CFUNCTYPE(c.c_char_p, c.c_char_p))]
table = Table.in_dll(c.CDLL(sys.argv[1]), "ncclEnvPlugin_v1")
print(table.init(2, 28, 9, b""), table.get(b"NCCL_IB_SL"), table.finalize())
"""


@pytest.fixture(scope="module")
def running():
    with database.server() as server:
        yield server


@pytest.fixture
def server(running):
    running.do("TRUNCATE weft.settings; UPDATE weft.schema_version SET version = 1")
    return running


def using(address, **more):
    patient = {"WEFT_POSTGRES_TIMEOUT": DEADLINE_S}
    return {**NO_DEFAULTS, "NCCL_ENV_PLUGIN": PLUGIN, "WEFT_POSTGRES": address, **patient, **more}


def insert(server, *rows):
    """Each is a cluster, a host, a job, a name and a value."""
    quoted = [", ".join(f"$q${field}$q$" for field in row) for row in rows]
    server.do(f"INSERT INTO weft.settings VALUES ({'), ('.join(quoted)})")


def failure(address, **more):
    """The one line that a job logs, which must not have the password."""
    result = lone_rank(check=False, **using(address, **more))
    assert result.returncode == 1 and "sesame" not in result.stderr, result
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("weft: ")]
    return line


@contextlib.contextmanager
def session(server, sql, user="admin"):
    """A client that has done `sql`, and stays."""
    env = environment(**{**NO_DEFAULTS, "PGPASSWORD": PASSWORD})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(server.client(user=user), env=env, **pipes) as client:
        client.stdin.write(f"{sql}; SELECT 'done';\n".encode())
        assert read_line(client.stdout.fileno()) == "done"
        yield


def test_the_row_that_fits_best_counts_and_the_environment_beats_it(server):
    near, job = f"{HOST[0].upper()}*", "it's; DROP TABLE weft.settings --"
    insert(
        server,
        *[("*", "*", "*", f"NCCL_IB_{name}", 1) for name in ("SL", "TC", "TIMEOUT", "RETRY_CNT")],
        *[("blue", "*", "*", f"NCCL_IB_{name}", 2) for name in ("TC", "TIMEOUT", "RETRY_CNT")],
        *[("*", near, "*", f"NCCL_IB_{name}", 3) for name in ("TIMEOUT", "RETRY_CNT")],
        ("*", "*", job, "NCCL_IB_RETRY_CNT", 4),
        ("red", "*", "*", "NCCL_IB_SL", 9),
        ("*", f"{HOST}?", "*", "NCCL_IB_SL", 9),
        ("*", "*", "other", "NCCL_IB_SL", 9),
        *[("*", "*", "*", name, 9) for name in ("WEFT_SOCKETS", "WEFT_MAX_BLOCKS")],
        ("*", "*", "*", "WEFT_DUMP_DIR", "/a 'b' %s"),
    )
    place = {"SLURM_CLUSTER_NAME": "blue", "SLURM_JOB_NAME": "other", "WEFT_POSTGRES_JOB": job}
    found = info(**using(server.address(), **place), WEFT_SOCKETS=5, NCCL_MAX_CTAS=6)
    for number, name in enumerate(("SL", "TC", "TIMEOUT", "RETRY_CNT"), 1):
        assert value(found, f"WEFT_IB_{name}") == (
            f"{number}",
            f"NCCL_IB_{name}",
            "plugin postgres",
        )
    assert value(found, "WEFT_SOCKETS") == ("5", "WEFT_SOCKETS", "environment")
    assert value(found, "WEFT_MAX_BLOCKS") == ("6", "NCCL_MAX_CTAS", "environment")
    assert value(found, "WEFT_DUMP_DIR")[0] == "/a 'b' %s"
    assert found["unused"] == [] and PASSWORD not in str(found)


def test_a_host_pattern_fits_the_whole_name_or_its_first_part(server):
    patterns = ["gpu*", "gpu-1?", "gpu_12", "*.east.example", "gpu-12"]
    insert(server, *[("*", pattern, "*", "NCCL_HOSTID", pattern) for pattern in patterns])
    best = {"GPU-12.west": "gpu-12", "gpu-13": "gpu-1?", "gpux12": "gpu*", "cpu": ""}
    for host, pattern in {**best, "a.east.example": "*.east.example"}.items():
        sql = f"SELECT value FROM weft.settings_for('', '{host}', '')"
        assert server.do(sql).stdout.strip() == pattern


def test_the_schema_refuses_rows_that_could_never_fit_and_a_second_load(server):
    for row in ("'*', 'gpu[1-4]', '*', 'NCCL_A'", "'*', '*', 'a*', 'NCCL_A'", "'*', '*', '*', 'a'"):
        result = server.do(f"INSERT INTO weft.settings VALUES ({row}, '1')", check=False)
        assert "violates check constraint" in result.stderr
    insert(server, ("*", "*", "*", "NCCL_IB_SL", 1))
    assert server.load_schema("site", check=False).returncode != 0
    assert server.do("SELECT count(*) FROM weft.settings").stdout == "1\n"


def test_a_job_finds_the_plugin_by_name_and_obeys_the_database(server):
    insert(server, ("*", "*", "*", "NCCL_DEBUG", "INFO"))
    result = ranks(2, **using(server.address(), NCCL_ENV_PLUGIN="postgres"))
    assert sorted(result.stdout.splitlines()) == ["0 1", "1 1"]
    assert result.stderr.count("NCCL_DEBUG set by environment to INFO (plugin postgres)") == 2
    assert "PostgreSQL has 1 settings" in result.stderr and PASSWORD not in result.stderr


def test_a_rank_waits_its_turn_at_a_full_server_and_keeps_no_connection(server):
    readers = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader'"
    server.await_answer(readers, "0")
    before = server.log().count("too many connections")
    with started(1, **using(server.address())) as (puppet,), contextlib.ExitStack() as others:
        for _ in range(database.CONNECTIONS):
            others.enter_context(session(server, "", user="reader"))
        puppet.tell("id")
        deadline = time.monotonic() + DEADLINE_S
        while server.log().count("too many connections") < before + 3:
            assert time.monotonic() < deadline, puppet.log()
            time.sleep(0.02)
        others.close()
        puppet.succeeds()
        server.await_answer(readers, "0")


def test_a_server_that_refuses_says_why_and_what_to_do(server):
    wrong = server.address(password="not-sesame")
    assert 'password authentication failed for user "reader"; check the server' in failure(wrong)
    assert 'database "***" does not exist' in failure(server.address(PASSWORD))
    assert "load postgres-schema.sql" in failure(server.address("postgres"))
    assert "grant this role USAGE" in failure(server.address(user="stranger"))
    server.do("UPDATE weft.schema_version SET version = 2")
    assert "schema is version 2, and the plugin reads version 1" in failure(server.address())


def test_a_server_that_is_away_is_named(tmp_path):
    line = failure(f"postgresql://reader:{PASSWORD}@/site?host=/dev/null/{tmp_path.name[-9:]}")
    assert "cannot connect to PostgreSQL: " in line and f"{tmp_path.name[-9:]}/.s.PGSQL" in line
    assert "check the server and WEFT_POSTGRES; NCCL_ENV_PLUGIN=none does without it" in line


def test_a_connection_string_that_is_not_valid_is_not_quoted():
    for text in (
        "host=/dev/null password=open sesame",
        "postgresql://me:open@sesame@/site?host=/dev/null",
        "postgresql://me:sesame/open@/site?host=/dev/null",
        "postgresql://me:%sesame@/site?host=/dev/null",
    ):
        assert "WEFT_POSTGRES is not a valid connection string" in failure(text)
    assert "WEFT_POSTGRES is not set" in failure(None)
    assert 'TIMEOUT="soon" is not valid' in failure("host=/dev/null", WEFT_POSTGRES_TIMEOUT="soon")


def test_the_time_limit_ends_the_wait_for_a_server_that_is_silent():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"host=127.0.0.1 port={silent.getsockname()[1]} {PLAIN}"
        line = failure(address, WEFT_POSTGRES_TIMEOUT=0.3)
    assert "PostgreSQL has not " in line and "within 0.3 s" in line


def test_the_time_limit_ends_a_wait_inside_libpq(tmp_path):
    """It blocks on this file as it would on a name server."""
    os.mkfifo(tmp_path / "services")
    stuck = {"PGSERVICEFILE": tmp_path / "services", "WEFT_POSTGRES_TIMEOUT": 0.1}
    line = failure("host=/dev/null service=site", **stuck)
    assert "PostgreSQL has not been looked up and reached within 0.1 s" in line


def test_the_next_server_is_tried_when_the_first_drops_the_call(server):
    """A listener whose queue is full drops further calls, as a dead host does."""
    insert(server, ("*", "*", "*", "NCCL_IB_SL", 7))
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        hosts = f"host=127.0.0.1,{server.folder} port={full.getsockname()[1]},5432"
        found = info(**using(f"{server.address()} {hosts} connect_timeout=1 {PLAIN}"))
    assert value(found, "WEFT_IB_SL")[0] == "7"


def test_the_time_limit_ends_the_wait_for_a_locked_table_on_both_sides(server):
    with session(server, "BEGIN; LOCK weft.settings"):
        line = failure(server.address(), WEFT_POSTGRES_TIMEOUT=1)
        assert "PostgreSQL has not " in line and "within 1 s" in line
        server.await_answer("SELECT count(*) FROM pg_stat_activity WHERE usename = 'reader'", "0")


def test_version_1_answers_too_and_says_on_stderr_what_is_wrong(server):
    if sanitizer_flags():
        pytest.skip("a plain program cannot load a sanitized library")
    insert(server, ("*", "*", "*", "NCCL_IB_SL", 7))
    command = [sys.executable, "-c", VERSION_1, PLUGIN]
    assert run(*command, **using(server.address())).stdout == "0 b'7' 0\n"
    result = run(*command, **using("host=/dev/null"))
    assert result.stdout == "2 None 0\n" and "cannot connect to PostgreSQL" in result.stderr
