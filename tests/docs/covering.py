"""What covers each command of the manual. In a row's command, `*` stands for any text."""

import re
from dataclasses import dataclass


@dataclass
class Runs:
    """test_commands.py runs it, with the others of its block, and expects these words."""

    prints: str = ""
    adding: str = ""  # options that make it short


class RunBy:
    """Tests, or steps of .ci/run, that run it with their own hosts, sizes and programs."""

    def __init__(self, *names):
        self.names = names


@dataclass
class Needs:
    """What CI lacks, and so why nothing runs it."""

    what: str


SHORT = "--sizes 1K,64K --batches 1 --batch-ms 0"
ALONE = Runs("rank 0: the ranks add up to 0")

LAUNCHED = RunBy(
    "launchers/test_launchers.py::test_ranks_on_three_hosts_make_several_communicators"
)
LAUNCHED_DOCTOR = RunBy(
    "launchers/test_commands.py::test_doctor_gives_one_report_with_each_host_once"
)
DOCTOR = RunBy("doctor/test_node.py::test_this_machine_has_no_failure")
DOCTOR_BY_SSH = RunBy(
    "doctor/test_cluster.py::test_a_firewall_and_a_bad_hosts_file_are_singled_out_among_32_hosts"
)
TORCHRUN = "python/test_wheel.py::test_the_ranks_of_torchrun_get_weft_when_they_ask_for_nccl"
# It skips where torchrun is not on PATH.
TORCHRUN_ON_HOSTS = (
    "launchers/test_fixed_address.py::test_torchrun_itself_starts_and_restarts_a_job_on_two_hosts"
)
POSTGRES = RunBy("docs/test_examples.py::test_the_recipe_for_postgres_gives_a_job_its_rows")
GPU = Needs("a GPU")

# The first row that fits counts.
ROWS = {
    # Building and testing
    "make": RunBy(".ci/run cpu"),
    "make demo": Runs("alltoall"),
    "make test": RunBy(".ci/run test"),
    "make test PYTEST_FLAGS=tests/cli": RunBy(".ci/run test"),
    "make gpu-test": GPU,
    "pytest -m gpu *": GPU,
    ".ci/run format ruff mypy includes": RunBy(
        ".ci/run format", ".ci/run ruff", ".ci/run mypy", ".ci/run includes"
    ),
    # Installing, and building against it
    "make install PREFIX=$HOME/.local": RunBy(
        "build/test_make.py::test_install_shadows_no_other_library"
    ),
    # The first builds with these flags. The second packs, but a native build.
    "make package CMAKE_FLAGS=*aarch64*": RunBy(
        ".ci/run arm64", "build/test_c_packages.py::test_a_package_is_a_whole_installation"
    ),
    "pip install .": RunBy(".ci/run python"),
    "cmake -S . -B build -DCMAKE_PREFIX_PATH=DIR": RunBy(
        "build/test_c_packages.py::test_cmake_finds_each_library_of_a_moved_installation"
    ),
    "cc program.c $(* pkg-config --cflags --libs weft-nccl)": RunBy(
        "build/test_c_packages.py::test_pkg_config_finds_a_library_of_a_moved_installation"
    ),
    "export PATH=*": Runs(),
    "oshcc -O2 ring.c -o ring": Runs(),
    "oshrun -np 4 ./ring": Runs("PE 0 heard from PE 3"),
    "nvcc * -lnccl": Needs("nvcc and a GPU"),
    "nvcc * -lnvshmem_host -o ring": Needs("nvcc and a GPU"),
    # Starting programs
    "weft run -n 4 ./program": Runs("rank 3: the ranks add up to 6"),
    "weft run --nvshmem -n 4 ./ring": GPU,
    "weft run -- torchrun --nnodes=2 *": RunBy(TORCHRUN, TORCHRUN_ON_HOSTS),
    "weft run -- torchrun *": RunBy(TORCHRUN),
    "weft run --mps -- torchrun *": GPU,
    "torchrun --nnodes=2 * ./program": RunBy(TORCHRUN_ON_HOSTS),
    "srun -N * ./program": LAUNCHED,
    "mpirun --host a:8,b:8 -n 16 ./program": LAUNCHED,
    "mpiexec.mpich -hosts a,b -n 16 ./program": LAUNCHED,
    "RANK=1 WORLD_SIZE=2 NCCL_COMM_ID=worker-0:7000 * ./program": RunBy(
        "launchers/test_fixed_address.py::test_the_recipe_for_containers"
    ),
    # Settings and plugins
    "NCCL_DEBUG=INFO NCCL_DEBUG_FILE=/logs/%h.%p ./program": ALONE,
    "NCCL_ALGO=* NCCL_PROTO=^LL ./program": ALONE,
    "WEFT_TUNING_FILE=$PWD/node.tuning ./program": ALONE,
    "NCCL_TUNER_PLUGIN=/opt/site/libnccl-tuner.so ./program": RunBy(
        "observe/test_tuners.py::test_a_tuner_of_each_version_is_asked_and_obeyed"
    ),
    "NCCL_PROFILER_PLUGIN=libnccl-profiler-inspector.so *": Needs("NCCL's Inspector plugin"),
    "NCCL_NET_PLUGIN=ofi NCCL_DEBUG=INFO srun ./program": Needs("aws-ofi-nccl"),
    "NCCL_DEBUG=INFO srun ./program": Needs("a cluster with EFA"),
    "WEFT_NET=libfabric FI_PROVIDER=tcp srun ./program": RunBy(
        "networks/test_libfabric.py::test_the_tcp_provider_carries_the_collectives_of_unequal_hosts"
    ),
    "psql -v ON_ERROR_STOP=1 -f *": POSTGRES,
    "psql site <<'END'*": POSTGRES,
    # Finding faults
    "WEFT_TRACE=/shared/run7 srun ./program": ALONE,
    "weft trace /shared/run7 -o run7.json": Runs(),
    "weft status": RunBy("status/test_live_status.py::test_a_late_rank_is_named_until_it_comes"),
    "weft doctor": DOCTOR,
    "weft doctor >/var/log/weft-doctor.log 2>&1": DOCTOR,
    "weft doctor --fix": RunBy(
        "doctor/test_fix.py::test_it_shows_the_plan_and_restarts_only_on_a_yes"
    ),
    "weft doctor --hosts *": DOCTOR_BY_SSH,
    "srun * weft doctor": LAUNCHED_DOCTOR,
    "mpirun * weft doctor": LAUNCHED_DOCTOR,
    # Measuring
    "weft bench --against /path/to/libnccl.so.2": Runs("ratio", SHORT),
    "weft bench -n 4 -c allreduce,allgather *": Runs("allgather", SHORT),
    "weft bench -n 8 --tune node.tuning": Runs(adding=SHORT),
    "build/bin/weft bench --tcp -n 2 *": Runs("allreduce", SHORT),
    "NCCL_MULTI_RANK_GPU_ENABLE=1 weft bench --against *": Needs("a GPU and NCCL"),
    "NCCL_NVLS_ENABLE=* weft bench -n 8 *": Needs("GPUs with NVSwitches"),
    "make bench MERGE=*": RunBy(
        "bench/test_table_of_targets.py::test_tables_of_two_machines_merge"
    ),
    "make bench NCCL=*": Needs("a GPU and NCCL"),
    "bench/against_nccl.py *": Needs("a GPU and NCCL"),
    "bench/device_api.py *": Needs("a GPU and NCCL"),
    "bench/against_nvshmem.py *": Needs("a GPU and NVIDIA's NVSHMEM"),
    "bench/against_oshmem.py *": Needs("the OpenSHMEM of Open MPI 5"),
    "weft run -n 2 python bench/against_gloo.py": RunBy(
        "python/test_torch_back_end.py::test_the_benchmark_times_both_back_ends"
    ),
    "bench/line_rate.py --batches 15": RunBy(
        "launchers/test_commands.py::"
        "test_the_benchmark_of_the_line_rate_runs_on_links_that_are_shaped"
    ),
    "build/bench/time_recovery": RunBy(
        "recovery/test_recovery_benchmark.py::test_recovery_is_timed_on_the_cpu"
    ),
}


def row_of(command):
    """None if no row fits."""
    for row in ROWS:
        if re.fullmatch(".*".join(map(re.escape, row.split("*"))), command, re.DOTALL):
            return row
    return None


def cover_of(command):
    return ROWS.get(row_of(command))
