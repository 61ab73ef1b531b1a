"""Programs that Slurm, Open MPI and MPICH start on several hosts."""

import functools
import re
import shlex
import shutil
from pathlib import Path

import harness
import pytest

from launchers.cluster import LAUNCHERS

HERE = Path(__file__).parent
STEPS = harness.program("launcher_steps")

under_each = pytest.mark.parametrize("launcher", LAUNCHERS)


def assert_all_ok(result, places):
    lines = [f"ok {rank} of {len(places)} on {host}" for rank, host in enumerate(places)]
    assert sorted(re.findall(r"^ok .*", result.stdout, re.M)) == lines, result
    assert "weft:" not in result.stderr


@under_each
def test_ranks_on_three_hosts_make_several_communicators(hosts, launcher):
    assert_all_ok(hosts.run(launcher, 4, STEPS, "nccl", "nccl", "group"), "abca")


@under_each
def test_shmem_and_nccl_start_in_one_program(hosts, launcher):
    assert_all_ok(hosts.run(launcher, 4, STEPS, "nccl", "shmem", "nccl"), "abca")


@pytest.mark.parametrize("status", [0, 3])
@pytest.mark.parametrize("launcher", ["srun-pmix", "mpirun", "mpiexec"])
def test_a_global_exit_sets_the_launchers_status(hosts, launcher, status):
    result = hosts.run(launcher, 2, STEPS, "exit", status, check=False)
    assert result.returncode == status, result


@functools.cache
def with_mpi(compiler, folder):
    (folder / "probe.c").write_text("#include <mpi.h>\n")
    if harness.run("env", compiler, "-E", folder / "probe.c", check=False).returncode:
        pytest.skip(f"needs {compiler} and its headers")
    if harness.sanitizer_flags():
        pytest.skip("MPI was built without the sanitizers, and trips them")
    libraries, program = harness.LIBRARY.parent, folder / compiler
    flags = f"-DWITH_MPI -DWEFT_NO_CUDA_HEADERS -I{harness.ROOT}/include -L{libraries}".split()
    links = f"-lnccl -lshmem -Wl,-rpath,{libraries}".split()
    harness.run(compiler, *flags, HERE / "steps.c", "-o", program, *links)
    return program


# Over the TCP of UCX, MPICH 4.0 may hang in MPI_Finalize by itself.
MPI_NETWORK = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,tcp", "UCX_TLS": "self,sm"}


@pytest.mark.parametrize("steps", ["nccl mpi nccl mpi-end", "mpi nccl nccl mpi-end"])
@pytest.mark.parametrize(
    ("launcher", "mpi"),
    [("mpirun", "openmpi"), ("srun-pmix", "openmpi"), ("mpiexec", "mpich"), ("srun-pmi2", "mpich")],
)
def test_a_program_may_use_mpi_too(hosts, launcher, mpi, steps):
    program = with_mpi(f"mpicc.{mpi}", hosts.folder)
    assert_all_ok(hosts.run(launcher, 2, program, *steps.split(), **MPI_NETWORK), "ab")


def test_after_mpi_finalize_the_closed_connection_is_named(hosts):
    program = with_mpi("mpicc.mpich", hosts.folder)
    result = hosts.run("mpiexec", 2, program, "mpi", "mpi-end", "nccl", check=False, **MPI_NETWORK)
    assert "MPI_Finalize has closed the connection to the launcher" in result.stdout


@pytest.mark.parametrize(("launcher", "store"), [("mpirun", "PMIx"), ("mpiexec", "PMI")])
def test_a_wait_in_the_launchers_barrier_ends(hosts, launcher, store, tmp_path):
    script = f"""if [ "$OMPI_COMM_WORLD_RANK$PMI_RANK" = 0 ]; then trap 'touch {tmp_path}/over' EXIT
    {STEPS} nccl; else until [ -e {tmp_path}/over ]; do sleep 0.1; done; fi"""
    result = hosts.run(launcher, 2, "sh", "-c", script, check=False, WEFT_INIT_TIMEOUT=0.5)
    assert result.returncode != 0
    assert f"not all 2 ranks have reached the launcher's {store} barrier" in result.stdout
    assert "WEFT_INIT_TIMEOUT is the limit" in result.stdout


@pytest.mark.parametrize(
    ("launcher", "options"),
    [
        ("srun-pmix", []),
        ("srun-pmi2", []),
        ("srun-none", []),
        ("mpiexec", ["-disable-auto-cleanup"]),
        ("mpirun", ["--enable-recovery"]),
    ],
)
def test_survivors_of_a_killed_rank_go_on(hosts, launcher, options, tmp_path):
    # After a kill, srun drops output and mpiexec sends a signal.
    script = f"trap '' USR1; exec {STEPS} nccl lose-2 >>{tmp_path}/out"
    result = hosts.run(launcher, 3, *options, "sh", "-c", script, check=False)
    lines = (tmp_path / "out").read_text().splitlines()
    assert sorted(lines) == ["ok 0 of 2 on a", "ok 1 of 2 on b"], result


def test_pmix_tells_the_size_where_no_variable_does(hosts):
    words = ("env", "-u", "OMPI_COMM_WORLD_SIZE", STEPS, "nccl")
    assert_all_ok(hosts.run("mpirun", 3, *words), "abc")


def test_the_inner_launcher_counts(hosts):
    inner = (harness.WEFT, "run", "-n", 3, STEPS, "nccl")
    result = hosts.run("srun-pmix", 2, *inner)
    assert sorted(result.stdout.splitlines()) == [
        f"ok {rank} of 3 on {host}" for rank in range(3) for host in "ab"
    ]


def test_in_an_allocation_a_program_is_alone_unless_it_is_launched(hosts):
    hosts.need("srun-none")
    hosts.need("mpirun")
    mpirun = "mpirun.openmpi --allow-run-as-root --map-by node --bind-to none"
    script = f"{shlex.quote(str(STEPS))} nccl; {mpirun} -n 3 {shlex.quote(str(STEPS))} nccl"
    result = hosts.do("a", "salloc", "--quiet", "-N", 2, "-n", 4, "sh", "-ec", script)
    launched = ["ok 0 of 3 on a", "ok 1 of 3 on b", "ok 2 of 3 on a"]
    assert sorted(result.stdout.splitlines()) == ["ok 0 of 1 on a", *launched]


def test_nccl_comm_id_takes_the_place_of_the_launchers_store(hosts):
    words = ("env", "PMI_FD=none", STEPS, "nccl", "nccl")
    assert_all_ok(hosts.run("mpiexec", 3, *words, NCCL_COMM_ID="a:7000"), "abc")


def test_the_declarations_agree_with_the_header_of_pmix(tmp_path):
    if not shutil.which("pkg-config"):
        pytest.skip("needs pkg-config")
    found = harness.run("pkg-config", "--cflags", "pmix", check=False)
    if found.returncode:
        pytest.skip("needs the headers of PMIx")
    flags = [*found.stdout.split(), f"-I{harness.ROOT}/src"]
    harness.run("cc", *flags, HERE / "pmix_abi.c", "-o", tmp_path / "abi")
    harness.run(tmp_path / "abi")
