"""Ranks that meet at an address: torchrun's variables, and NCCL_COMM_ID."""

import os
import shutil
import sys

import pytest
from faults.puppets import (
    IN_PROGRESS,
    INVALID_ARGUMENT,
    INVALID_USAGE,
    SYSTEM_ERROR,
    Puppet,
    all_do,
    all_succeed,
    assert_quiet,
    tell_all,
)

from launchers.test_launchers import STEPS, assert_all_ok

TORCHRUN = os.environ.get("WEFT_TORCHRUN") or shutil.which("torchrun")
FIXED = {"NCCL_COMM_ID": "a:7000"}


@pytest.fixture
def start(hosts, request):
    def start_puppet(rank, host, **settings):
        puppet = Puppet(rank, hosts.settings(**settings), hosts.on(host), host)
        request.addfinalizer(puppet.end)
        return puppet

    return start_puppet


def world(ranks, address="a"):
    return {"WORLD_SIZE": ranks, "MASTER_ADDR": address, "MASTER_PORT": 29500}


def occupy(hosts, host, ports, greeting=b""):
    """Another program on those ports, which logs what it is sent."""
    script = f"""import selectors, socket
chosen = selectors.DefaultSelector()
for port in {list(ports)}:
    chosen.register(socket.create_server(("", port)), selectors.EVENT_READ, True)
print("listening", flush=True)
while True:
    for key, _ in chosen.select():
        try:
            if key.data:
                caller = key.fileobj.accept()[0]
                chosen.register(caller, selectors.EVENT_READ)
                caller.send({greeting})
            elif data := key.fileobj.recv(100):
                print("got", data, flush=True)
            else:
                chosen.unregister(key.fileobj)
        except OSError:
            pass
"""
    return hosts.background(*hosts.on(host), sys.executable, "-c", script, ready="listening")


@pytest.mark.parametrize("address", ["a", "198.51.100.1"])
def test_the_variables_of_torchrun_serve_across_hosts_beside_its_store(hosts, start, address):
    with occupy(hosts, "a", [29500]) as store:
        puppets = [start(r, host, RANK=r, **world(4, address)) for r, host in enumerate("abca")]
        tell_all(puppets[1:], "env")
        puppets[0].do("env")
        all_succeed(puppets[1:])
        all_do(puppets, "use 1; env; check 1000; use 0; check 1000")
        assert_quiet(puppets)
        assert store.log() == "listening\n"


def test_ports_that_other_programs_hold_are_passed_over_and_sent_nothing(hosts, start):
    with occupy(hosts, "a", range(7000, 7005), b"220 this is another service\n") as other:
        settings = {**world(2), "WEFT_PORT_RANGE": "7000-7007"}
        puppets = [start(rank, host, RANK=rank, **settings) for rank, host in enumerate("ab")]
        all_do(puppets, "env; check 1")
        assert other.log() == "listening\n"


def test_a_rank_that_never_comes_is_named_across_hosts(start):
    puppets = [start(r, "ab"[r], RANK=r, WEFT_INIT_TIMEOUT=2, **world(3)) for r in range(2)]
    tell_all(puppets, "env")
    for puppet in puppets:
        puppet.fails("2 of 3 ranks joined", "missing: rank 2;")


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("a", ["rank 0 did not hand out the id", "198.51.100.1:2", "Connection refused"]),
        ("nowhere", ['"nowhere", the host of rank 0, does not resolve']),
        ("127.0.0.1", ["MASTER_ADDR must not be loopback"]),
    ],
)
def test_a_wait_for_rank_0_ends_and_says_what_was_tried(start, address, words):
    puppet = start(1, "b", RANK=1, WEFT_INIT_TIMEOUT=0.5, **world(2, address))
    puppet.tell("env")
    puppet.fails(*words, "WEFT_INIT_TIMEOUT is the limit", code=None)


def test_with_nccl_comm_id_every_process_makes_the_same_id_and_it_serves_again(start):
    puppets = [start(rank, host, **FIXED) for rank, host in enumerate("abc")]
    (unique_id,) = set(all_do(puppets, "id"))
    for seat, ranks in enumerate((3, 2, 3)):
        for puppet in reversed(puppets[:ranks]):
            puppet.tell(f"use {seat}; init {unique_id} {puppet.rank} {ranks}; check 1000")
        all_succeed(puppets[:ranks])
    assert_quiet(puppets)


def test_such_an_id_also_serves_a_process_without_the_variable(start):
    puppets = [start(0, "a", **FIXED), start(1, "b")]
    unique_id = puppets[0].do("id")
    for puppet in puppets:
        puppet.tell(f"init {unique_id} {puppet.rank} 2; check 1")
    all_succeed(puppets)


def test_one_thread_may_begin_rank_1_before_rank_0(hosts):
    hosts.do("a", STEPS, "pair", **FIXED)


def test_a_nonblocking_init_does_not_wait_for_rank_0_and_can_be_aborted(start):
    puppet = start(1, "b", **FIXED)
    unique_id = puppet.do("id")
    puppet.tell(f"init {unique_id} 1 2 name 0")
    assert puppet.hear().code == IN_PROGRESS
    puppet.tell(f"use 1; init {unique_id} 1 2 name 0")
    answer = puppet.hear()
    assert (answer.code, "two inits of rank 1" in answer.text) == (INVALID_USAGE, True)
    puppet.do("use 0; abort")


def test_after_a_failed_init_the_address_serves_the_next(start):
    first = start(0, "a", WEFT_INIT_TIMEOUT=2, **FIXED)
    second = start(1, "b", **FIXED)
    unique_id = first.do("id")
    first.tell(f"init {unique_id} 0 2")
    first.fails("missing: rank 1")
    first.tell(f"init {unique_id} 0 2 name 0")
    assert first.hear().code == IN_PROGRESS
    second.do(f"init {unique_id} 1 2")
    first.do("wait")


def test_a_caller_without_the_secret_gets_no_id_and_does_no_harm(start):
    puppets = [start(rank, "ab"[rank], WEFT_JOB_SECRET="ours", **FIXED) for rank in range(2)]
    other = start(1, "c", WEFT_JOB_SECRET="theirs", **FIXED)
    unique_id = other.do("id")
    puppets[0].tell(f"init {unique_id} 0 2")
    other.tell(f"init {unique_id} 1 2")
    other.fails("another WEFT_JOB_SECRET", code=INVALID_USAGE)
    puppets[1].do(f"init {unique_id} 1 2")
    puppets[0].succeeds()
    assert "198.51.100.3" in puppets[0].await_log("turned away a caller")


def test_a_port_that_is_taken_is_named(hosts, start):
    with occupy(hosts, "a", [7000]):
        puppet = start(0, "a", **FIXED)
        puppet.tell(f"init {puppet.do('id')} 0 2")
        puppet.fails("port 7000", "give NCCL_COMM_ID a free port", code=SYSTEM_ERROR)


def test_an_address_of_ipv6_is_in_brackets(start):
    puppets = [start(rank, "a", NCCL_COMM_ID="[::1]:7000") for rank in range(2)]
    for puppet in puppets:
        puppet.tell(f"init {puppet.do('id')} {puppet.rank} 2; check 1")
    all_succeed(puppets)


@pytest.mark.parametrize("text", ["a", "a:0", "a:65536", ":7000", "::1:7000", "a:7000x"])
def test_a_malformed_address_is_shown(start, text):
    puppet = start(0, "a", NCCL_COMM_ID=text)
    puppet.tell("id")
    answer = puppet.hear()
    assert answer.code == INVALID_ARGUMENT
    assert f'NCCL_COMM_ID="{text}" is not HOST:PORT' in answer.text


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ("PMI_SIZE=2 PMI_RANK=0 PMI_FD=1", "that descriptor is not the launcher's socket"),
        ("PMI_PORT=a:1", "leave out mpiexec's option -pmi-port"),
        ("OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_RANK is not set"),
        (
            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 SLURM_STEP_NUM_NODES=2 "
            "SLURM_STEP_NODELIST=n[1-2",
            'SLURM_STEP_NODELIST="n[1-2" is not a list of hosts',
        ),
    ],
)
def test_a_launcher_that_cannot_be_used_never_gives_a_job_of_one(hosts, variables, words):
    for step in ("nccl", "shmem"):
        result = hosts.do("a", "env", *variables.split(), STEPS, step, check=False)
        assert (result.returncode, words in result.stdout + result.stderr) == (1, True), result


def test_the_first_host_is_read_from_the_list_of_slurm(start):
    step = {"SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "SLURM_STEP_NUM_NODES": 2}
    nodes = {"SLURM_PROCID": 1, "SLURM_STEP_NODELIST": "r[3,5]n[07-12,15],x1"}
    puppet = start(1, "b", WEFT_INIT_TIMEOUT=0.1, **step, **nodes)
    puppet.tell("env")
    puppet.fails('"r3n07", the host of rank 0', code=SYSTEM_ERROR)


@pytest.mark.skipif(not TORCHRUN, reason="needs torchrun, on PATH or in WEFT_TORCHRUN")
def test_torchrun_itself_starts_and_restarts_a_job_on_two_hosts(hosts, tmp_path):
    options = """--nnodes=2 --nproc-per-node=2 --max-restarts=3 --rdzv-backend=c10d
    --rdzv-endpoint=a:29400 --rdzv-id=job --no-python"""
    script = f"""set -e; {STEPS} nccl nccl >{tmp_path}/out.$RANK
    if mkdir {tmp_path}/once.$(hostname).$LOCAL_RANK 2>/dev/null; then exit 1; fi
    cat {tmp_path}/out.$RANK"""
    command = (TORCHRUN, *options.split(), "sh", "-c", script)
    with hosts.background(*hosts.on("b"), *command) as second:
        result = hosts.do("a", *command)
        assert second.wait(60) == 0, second.log()
        result.stdout += second.log()
    result.stderr = ""  # The first round may have been cut short.
    assert_all_ok(result, "aabb")


def test_the_recipe_for_containers(start):
    settings = {"WORLD_SIZE": 2, "WEFT_PORT_RANGE": "7001-7016", "WEFT_JOB_SECRET": "s", **FIXED}
    all_do([start(rank, "ab"[rank], RANK=rank, **settings) for rank in range(2)], "env; check 1000")
