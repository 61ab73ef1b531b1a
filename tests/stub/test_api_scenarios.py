"""The scenarios of tests/api on the stub driver, where all ranks share its first GPU."""

import pytest
from api.scenario_jobs import (
    COLLECTIVES,
    EVERY,
    KIB,
    MIB,
    MIXED,
    PROGRAM,
    SENDS,
    TOO_LARGE,
    WINDOWS,
    Batch,
    contract_jobs,
    contract_jobs_across_hosts,
    job,
    selected,
)

from stub import stub

DEADLINE_S = 120  # With the smallest slots, a job has tens of thousands of turns to wait for.
THREADED = {"NCCL_MAX_CTAS": 4, "WEFT_PROXY_THREADS": 3}
SMALL_STAGING = {"WEFT_STAGING_BYTES": 4096, "WEFT_EAGER_BYTES": 256}


def random_job(mode, name, ranks, programs=1, max_bytes=64 * KIB, **options):
    sizes = {"ranks": ranks, "programs": programs, "max_bytes": max_bytes}
    return job(mode, name, **sizes, deadline=DEADLINE_S, **options)


RANDOM_JOBS = [
    random_job("processes", MIXED, 8, seed=1),
    random_job("processes", MIXED, 3, programs=2, seed=10, **SMALL_STAGING),
    random_job("processes", MIXED, 4, programs=2, seed=20, NCCL_P2P_DISABLE=1),
    random_job("processes", MIXED, 2, programs=2, seed=30, WEFT_FIRST_CALL=(1 << 31) - 20),
    random_job("threads", MIXED, 1, programs=2, seed=40),
    random_job("threads", MIXED, 5, programs=2, seed=50, NCCL_MAX_CTAS=3),
    random_job("one_thread", MIXED, 3, programs=2, seed=60),
    random_job("threads", EVERY, 3),
    random_job("threads", WINDOWS, 4, programs=2, max_bytes=256 * KIB),
    random_job("processes", SENDS, 3),
    random_job("processes", COLLECTIVES, 3),
]

JOBS_ACROSS_HOSTS = [
    random_job("processes", MIXED, 2, programs=2, max_bytes=4 * MIB, hosts=12, seed=70),
    random_job("processes", MIXED, 4, max_bytes=MIB, hosts=1122, seed=80, **THREADED),
    random_job("processes", MIXED, 4, programs=2, hosts=1112, seed=90, **SMALL_STAGING),
    random_job("processes", MIXED, 5, hosts=12123, seed=100, NCCL_P2P_DISABLE=1),
    random_job("processes", MIXED, 3, hosts=123, seed=110, WEFT_QUEUE_SLOTS=1, WEFT_FIRST_CALL=118),
    random_job("processes", MIXED, 2, max_bytes=MIB, hosts=12, seed=120, WEFT_SOCKETS=3),
    *(random_job("processes", it, 3, hosts=121) for it in (WINDOWS, SENDS, COLLECTIVES)),
    random_job("processes", SENDS, 2, max_bytes=MIB, hosts=12, seed=130, **THREADED),
    random_job("processes", MIXED, 6, max_bytes=MIB, hosts=121212, seed=140, NCCL_MAX_CTAS=3),
    random_job("processes", MIXED, 7, programs=2, hosts=1123445, seed=150, WEFT_TREE_RADIX=2),
    *contract_jobs_across_hosts(1223, deadline=DEADLINE_S),
]

CONTRACT_JOBS = [
    it
    for it in contract_jobs(without={"cpu_only", "unattached"}, deadline=DEADLINE_S)
    if TOO_LARGE not in it.text
] + [job("processes", "a_suspend_releases_what", NCCL_P2P_DISABLE=1, deadline=DEADLINE_S)]


def launch(mode, texts):
    result, _ = stub.run(PROGRAM, mode, *texts, check=False, timeout=600)
    return result


@pytest.fixture(scope="module")
def batch(request):
    stub.require()
    return Batch(selected(request), launch)


@pytest.mark.parametrize("it", RANDOM_JOBS, ids=str)
def test_random_programs_match_the_reference_on_the_stub(batch, it):
    batch.check(it)


@pytest.mark.parametrize("it", CONTRACT_JOBS, ids=str)
def test_the_contract_holds_on_the_stub(batch, it):
    batch.check(it)


@pytest.fixture(scope="module")
def batch_across_hosts(request):
    stub.require()
    return Batch(selected(request), launch)


@pytest.mark.parametrize("it", JOBS_ACROSS_HOSTS, ids=str)
def test_the_scenarios_hold_across_hosts_on_the_stub(batch_across_hosts, it):
    batch_across_hosts.check(it)
