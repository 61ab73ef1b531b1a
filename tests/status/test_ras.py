"""NCCL's RAS protocol, and the `ncclras` command."""

import contextlib
import json
import random
import re
import shutil
import socket
import subprocess

import pytest
from harness import run
from status.puppets import (
    NCCLRAS,
    PORT,
    Puppet,
    add_up,
    alone,
    await_verdict,
    connect,
    eventually,
    job,
    ras,
    read_all,
    start_all,
    start_init,
)

NO_FLAGS = {"finalize_called": False, "destroy_flag": False, "abort_flag": False}


def ask(*words, client=NCCLRAS, port=PORT):
    return run(client, "-p", port, "-t", 60, *words).stdout


def communicator(*words, **keywords):
    (only,) = json.loads(ask("-f", "json", *words, **keywords))["communicators"]
    return only


@alone
def test_the_json_has_nccls_fields_and_only_the_job_that_was_asked():
    ranks = job(2)
    job(3, NCCL_RAS_ADDR=f"127.0.0.1:{PORT + 1}")
    add_up(ranks)
    whole = json.loads(ask("--format=JSON"))
    major, minor, patch = map(int, whole.pop("nccl_version").split("."))
    assert major * 10000 + minor * 100 + patch == int(ranks[0].do("version"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", whole.pop("timestamp"))
    assert whole["ras"].pop("collection_time_sec") > 0
    assert re.fullmatch("0x[0-9a-f]+", whole["communicators"][0].pop("hash"))
    counts = {"Broadcast": 0, "Reduce": 0, "AllGather": 0, "ReduceScatter": 0, "AllReduce": 1}
    each = {
        "host": socket.gethostname().split(".")[0],
        "cuda_dev": -1,
        "nvml_dev": -1,
        "status": {"init_state": 0, "async_error": 0, **NO_FLAGS},
        "collective_counts": counts,
    }
    assert whole == {
        "cuda_runtime_version": 0,
        "cuda_driver_version": 0,
        "communicators_count": 1,
        "communicators": [
            {
                "secondary_hash": "0x0:0x0",
                "size": 2,
                "ranks_count": 2,
                "missing_ranks_count": 0,
                "ranks": [{"rank": r, "pid": ranks[r].pid, **each} for r in range(2)],
                "missing_ranks": [],
            }
        ],
        "ras": {"timeouts_count": 0},
    }
    assert communicator(port=PORT + 1)["size"] == 3


@alone
def test_stopped_and_dead_ranks_are_missing_and_errors_have_nccls_codes():
    ranks = job(4, b'\xff"\n\x1b' * 15)
    ranks[1].stop()
    ranks[2].kill()
    result = int(ranks[0].do("sum", 0, 4))
    found = eventually(lambda: communicator("-t", 1), lambda seen: seen["ranks_count"] == 2)
    assert found["ranks"][0]["status"]["async_error"] == result != 0
    assert [(r["rank"], r["pid"], r["status"]) for r in found["missing_ranks"]] == [
        (r, ranks[r].pid, {"unresponsive": True, "considered_dead": r == 2}) for r in (1, 2)
    ]
    text = ask("-v", "-t", 1)
    assert text.startswith("NCCL version ")
    assert " INCOMPLETE" in text
    assert all(line.isprintable() for line in text.split("\n"))


@alone
def test_the_port_answers_during_init():
    start_init([Puppet()], 2)
    await_verdict("1 of 2 .*")
    found = json.loads(
        eventually(lambda: run(NCCLRAS, "-p", PORT, "-f", "json", check=False).stdout, bool)
    )
    (found,) = found["communicators"]
    assert found["ranks"][0]["status"]["init_state"] == 7
    assert [(r["host"], r["pid"]) for r in found["missing_ranks"]] == [("unknown", -1)]


@alone
def test_each_command_gets_its_reply():
    job(1)
    replies = {
        b"CLIENT PROTOCOL 2\r\n": b"SERVER PROTOCOL 2",
        b"TiMeOuT 99999999999999999999999\n": b"OK",
        b"timeout -1\n": b"ERROR: TIMEOUT",
        b"set format json\n": b"OK",
        b"SET FORMAT TEXT\n": b"OK",
        b"set format xml\n": b"ERROR: the formats",
        b"monitor all\n": b"ERROR: Weft sends no events",
        b"status\0\n": b"ERROR: unknown",
        b"x" * 255 + b"\n": b"ERROR: unknown",
        b"verbose status\nand more": b"NCCL version",
    }
    visitor = connect()
    visitor.sendall(b"".join(replies))
    visitor.shutdown(socket.SHUT_WR)
    lines = read_all(visitor).splitlines()
    assert [line[: len(start)] for line, start in zip(lines, replies.values(), strict=False)] == [
        *replies.values()
    ]
    assert b"all is well" in lines
    assert lines[-1].split()[1:] == [b"1", b"1", b"RUNNING", b"OK"]
    assert ras(b"x" * 256) == b"ERROR: the line is too long\n"
    assert ras(b"timeout 1\n" * 33) == b"OK\n" * 32 + b"ERROR: too many commands\n"


@alone
def test_junk_is_dropped_and_logged_once_and_the_oldest_visitor_makes_room():
    (rank,) = job(1, WEFT_DEBUG="warn")
    chance = random.Random(3)
    for _ in range(100):
        with connect() as visitor, contextlib.suppress(ConnectionError):
            visitor.sendall(chance.randbytes(chance.choice([0, 10, 100000])))
    eventually(lambda: ras(b"x" * 256), bool)
    slow = []
    for _ in range(4):
        slow.append(connect())
        slow[-1].sendall(b"timeout 60\nsta")
        assert slow[-1].recv(9) == b"OK\n"
    assert b"all is well" in ras(b"timeout 60\nstatus\n")
    slow[-1].sendall(b"tus\n")
    assert b"all is well" in read_all(slow[-1])
    slow[0].settimeout(20)  # It would be dropped in any case after 30 s.
    assert read_all(slow[0]) == b""
    add_up([rank])
    assert rank.kill().count("dropped a stranger on the RAS port, from 127.0.0.1 port") == 1


@pytest.mark.parametrize(
    ("settings", "logged"),
    [
        ({"NCCL_RAS_ENABLE": 0, "NCCL_RAS_ADDR": f"localhost:{PORT + 1}"}, ""),
        ({"NCCL_RAS_ADDR": f"localhost:{PORT + 1}x"}, "it is not HOST:PORT"),
        ({"NCCL_RAS_ADDR": "localhost:65536"}, "it is not HOST:PORT"),
        ({}, ""),
        ({"WEFT_DEBUG": "warn"}, "Address already in use"),
    ],
)
@alone
def test_a_job_runs_without_the_port(settings, logged):
    with socket.create_server(("127.0.0.1", PORT)):
        ranks = job(2, **settings)
    add_up(ranks)
    await_verdict("all is well")
    result = run(NCCLRAS, "-p", PORT + 1, check=False)
    assert result.returncode == 1
    assert "cannot connect to localhost" in result.stderr
    log = ranks[0].kill()
    assert logged in log
    assert log.count("without a RAS port") == bool(logged)


@alone
def test_the_port_is_on_loopback_alone_and_can_be_on_ipv6():
    job(1)
    with pytest.raises(ConnectionRefusedError):
        connect(("127.0.0.2", PORT))
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("needs IPv6")
    job(2, NCCL_RAS_ADDR=f"[::1]:{PORT}")
    assert communicator("-h", "::1")["size"] == 2


@alone
def test_nccls_own_client_gets_its_answers():
    client = shutil.which("ncclras")
    version = client and subprocess.run([client, "--version"], capture_output=True, check=False)
    if not version or b"NCCL RAS client" not in version.stderr:
        pytest.skip("needs NCCL's ncclras on PATH")
    ranks = job(2)
    start_all(ranks[:1], "sum", 0, 4)
    await_verdict("1 rank waits .*")
    assert "1 rank waits for rank 1" in ask("-v", "-t", 30, client=client)
    assert communicator(client=client)["ranks_count"] == 2


@pytest.mark.parametrize("words", ["-f xml", "-p 0", "-t x", "-m", "now", "--host"])
def test_a_mistake_on_the_command_line_gives_status_2(words):
    result = run(NCCLRAS, *words.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "ncclras --help" in result.stderr
