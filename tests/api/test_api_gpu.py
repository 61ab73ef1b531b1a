"""The scenarios on a GPU that all ranks share: one launch for processes, and one for threads."""

import harness
import pytest
from scenario_jobs import (
    COLLECTIVES,
    EVERY,
    FROM_ENV,
    KIB,
    MIB,
    MIXED,
    PROGRAM,
    SENDS,
    WINDOWS,
    Batch,
    contract_jobs,
    contract_jobs_across_hosts,
    job,
    selected,
)

pytestmark = [pytest.mark.gpu, pytest.mark.whole_gpu]

DEADLINE_S = 10


def random_job(mode, name, programs, max_bytes, **options):
    return job(mode, name, programs=programs, max_bytes=max_bytes, deadline=DEADLINE_S, **options)


def random_jobs():
    for i, mode in enumerate(("processes", "threads", "one_thread")):
        seed = 1000 * i
        for ranks in ((2, 1, 3, 4, 7, 8), (2, 4, 5, 8), (2, 3))[i]:
            yield random_job(mode, MIXED, 6, MIB // 2, ranks=ranks, seed=seed)
        yield random_job(mode, EVERY, 1, MIB, ranks=(3, 4, 2)[i], seed=seed)
        yield random_job(mode, WINDOWS, 2, 2 * MIB, ranks=(4, 2, 3)[i], seed=seed)
        yield random_job(mode, SENDS, 1, 256 * KIB, ranks=(5, 2, 3)[i], seed=seed)
        yield random_job(mode, COLLECTIVES, 1, 256 * KIB, ranks=(4, 3, 2)[i], seed=seed)
    yield random_job("threads", MIXED, 2, 256 * KIB, ranks=16)
    yield random_job("processes", MIXED, 3, 8 * MIB, ranks=2, seed=100)
    yield random_job("processes", EVERY, 1, MIB, ranks=4, WEFT_EAGER_BYTES=0)
    settings = [
        {"WEFT_STAGING_BYTES": 4096, "WEFT_EAGER_BYTES": 256},
        {"WEFT_EAGER_BYTES": 0},
        {"NCCL_P2P_DISABLE": 1},
        {"NCCL_MAX_CTAS": 1},
        *({"WEFT_FIRST_CALL": (1 << bits) - 20} for bits in (30, 31, 32)),
    ]
    for k, setting in enumerate(settings):
        yield random_job("processes", MIXED, 4, MIB // 2, ranks=2 + k % 3, seed=200, **setting)
    yield random_job("processes", MIXED, 4, 2 * MIB, ranks=4, seed=250, NCCL_P2P_READ_ENABLE=0)
    yield random_job("threads", MIXED, 4, MIB // 2, ranks=3, seed=300, NCCL_P2P_DISABLE=1)


CONTRACT_JOBS = [
    *contract_jobs(without={"cpu_only", "unattached"}, deadline=DEADLINE_S),
    # With this limit, one side of the disagreement is sure to go eagerly and the other not.
    job(
        "processes", "ranks_that_disagree_about_a_count", deadline=DEADLINE_S, WEFT_EAGER_BYTES=4096
    ),
]


def jobs_across_hosts():
    """The smallest come first, since a failure costs its deadline."""
    for seed, hosts in enumerate((12, 1122, 1112)):
        options = {"ranks": len(str(hosts)), "hosts": hosts, "seed": 100 * seed}
        yield random_job("processes", MIXED, 6, MIB // 2, **options)
        yield random_job("processes", MIXED, 2, 8 * MIB, **options)
    for name in (EVERY, WINDOWS, SENDS, COLLECTIVES):
        yield random_job("processes", name, 1, 256 * KIB, ranks=3, hosts=121)
    for setting in (
        {"WEFT_STAGING_BYTES": 4096, "WEFT_EAGER_BYTES": 256},
        {"NCCL_P2P_DISABLE": 1},
        {"WEFT_QUEUE_SLOTS": 1, "WEFT_PROXY_THREADS": 1},
        {"WEFT_PROXY_THREADS": 4, "WEFT_FIRST_CALL": 118},
    ):
        yield random_job("processes", MIXED, 3, MIB, ranks=4, hosts=1212, seed=300, **setting)
    yield random_job("processes", MIXED, 3, 4 * MIB, ranks=6, hosts=121212, seed=400)
    yield random_job("processes", MIXED, 3, MIB, ranks=7, hosts=1123445, WEFT_TREE_RADIX=2)
    yield from contract_jobs_across_hosts(1223, deadline=DEADLINE_S)


def launch(mode, texts):
    """Processes need MPS to run side by side, and threads need a hardware queue a stream."""
    processes = mode == "processes"
    return harness.run(
        *([harness.WEFT, "run", "--mps", "--"] if processes else []),
        PROGRAM,
        mode,
        *texts,
        check=False,
        WEFT_DEVICE="gpu",
        CUDA_DEVICE_MAX_CONNECTIONS=None if processes else 32,
        **({} if processes else {"CUDA_MPS_PIPE_DIRECTORY": None}),
    )


@pytest.fixture(scope="module")
def batch(request):
    return Batch(selected(request), launch)


@pytest.mark.parametrize("it", list(random_jobs()), ids=str)
def test_random_programs_match_the_reference(batch, it):
    batch.check(it)


@pytest.mark.parametrize("it", CONTRACT_JOBS, ids=str)
def test_the_contract_holds(batch, it):
    batch.check(it)


@pytest.fixture(scope="module")
def batch_across_hosts(request):
    return Batch(selected(request), launch)


@pytest.mark.parametrize("it", list(jobs_across_hosts()), ids=str)
def test_the_scenarios_hold_across_hosts(batch_across_hosts, it):
    batch_across_hosts.check(it)


def test_ranks_may_be_forked_after_the_id_is_made():
    result = launch("processes", [f"ranks_may_be_forked,ranks=2,deadline={DEADLINE_S}"])
    assert result.returncode == 0, result.stderr


def test_a_program_under_weft_run_gets_its_communicator_from_the_environment():
    command = [PROGRAM, "threads", f"{FROM_ENV},deadline={DEADLINE_S}"]
    result = harness.run(harness.WEFT, "run", "-n", 2, "--", *command, WEFT_DEVICE="gpu")
    assert result.stdout.count(f"ok {FROM_ENV}") == 2
