"""The scenarios on host memory, each in a launch of its own."""

import os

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
    catalogue,
    contract_jobs,
    job,
    sanitized,
)

DEADLINE_S = 60
MODES = ("processes", "threads", "one_thread")
# It would wait a second at each exit, since the watchdog's thread is still there.
TSAN_OPTIONS = os.environ.get("TSAN_OPTIONS", "") + " atexit_sleep_ms=0"


def random_job(mode, name, programs, max_bytes, **options):
    if sanitized():
        programs, max_bytes = (programs + 2) // 3, min(max_bytes, 256 * KIB)
    return job(mode, name, programs=programs, max_bytes=max_bytes, deadline=DEADLINE_S, **options)


def random_jobs():
    for i, mode in enumerate(MODES):
        seed = 1000 * i
        for ranks in (1, 2, 3, 4, 5, 7, 8, 16):
            yield random_job(mode, MIXED, 10, MIB // ranks, ranks=ranks, seed=seed)
        yield random_job(mode, MIXED, 2, 5 * MIB, ranks=2 + i, seed=seed + 100)
        yield random_job(mode, WINDOWS, 4, MIB, ranks=2 + i, seed=seed)
        yield random_job(mode, WINDOWS, 2, 256 * KIB, ranks=(7, 5, 16)[i], seed=seed)
        yield random_job(mode, EVERY, 1, MIB, ranks=(3, 2, 5)[i], seed=seed)
        yield random_job(mode, SENDS, 2, 256 * KIB, ranks=(2, 5, 3)[i], seed=seed)
        yield random_job(mode, COLLECTIVES, 2, 256 * KIB, ranks=(4, 3, 2)[i], seed=seed)
        settings = [{"WEFT_STAGING_BYTES": 4096}, {"WEFT_EAGER_BYTES": 0}]
        settings += [{"WEFT_FIRST_CALL": (1 << bits) - 20} for bits in (30, 31, 32)]
        for k, setting in enumerate(settings):
            ranks = 2 + (i + k) % 4
            yield random_job(mode, MIXED, 8, 256 * KIB, ranks=ranks, seed=seed + 200, **setting)
    yield random_job("processes", WINDOWS, 2, MIB, ranks=3, WEFT_WIN_ENABLE=0)
    yield random_job("processes", EVERY, 1, MIB, ranks=1)
    yield random_job("processes", EVERY, 1, MIB, ranks=4, WEFT_SIMD="none", WEFT_EAGER_BYTES=0)


APART = 12345678  # each rank on a host of its own
UNEQUAL = 111233


def jobs_across_hosts():
    for seed, (ranks, hosts) in enumerate(
        [(2, APART), (3, APART), (4, 12), (6, UNEQUAL), (8, APART)]
    ):
        yield random_job(
            "processes", MIXED, 10, 4 * MIB // ranks, ranks=ranks, hosts=hosts, seed=seed
        )
    for name in (EVERY, WINDOWS, SENDS, COLLECTIVES):
        yield random_job("processes", name, 1, 256 * KIB, ranks=4, hosts=1121)
    # Several rails, with and without ranks to spare; and trees of three and four levels.
    yield random_job("processes", EVERY, 1, MIB, ranks=7, hosts=1211221, seed=300)
    yield random_job("processes", MIXED, 3, 12 * MIB, ranks=5, hosts=12121, seed=300)
    for ranks, hosts, radix in ((5, APART, 2), (10, 12345, 3), (9, 123456711, 2)):
        options = {"ranks": ranks, "hosts": hosts, "seed": 400, "WEFT_TREE_RADIX": radix}
        yield random_job("processes", MIXED, 8, 256 * KIB, **options)
    yield random_job("processes", MIXED, 2, 16 * MIB, ranks=3, hosts=112, seed=100)
    for setting in (
        {"WEFT_STAGING_BYTES": 4096},
        {"WEFT_EAGER_BYTES": 0},
        {"WEFT_FIRST_CALL": 118},
        {"WEFT_SOCKETS": 3},
    ):
        yield random_job("processes", MIXED, 8, MIB, ranks=3, hosts=122, seed=200, **setting)
    for ranks, hosts, radix in ((6, 123, 16), (6, 123, 2), (7, 1234511, 2)):
        options = {"ranks": ranks, "hosts": hosts, "deadline": DEADLINE_S, "WEFT_TREE_RADIX": radix}
        yield job("processes", "any_two_calls_that_differ_fail_on_every_rank", **options)
    # The first takes too long, and the second has nothing to run out of: windows are not mapped.
    left_out = ("counts_past_32_bits", "no_address_space_on_one_rank_fails_a_window")
    contract = contract_jobs(without={"gpu_only", "one_thread"}, deadline=DEADLINE_S, hosts=1223)
    yield from (
        it for it in contract if it.mode == "processes" and not it.text.startswith(left_out)
    )


def run_alone(it):
    def launch(mode, texts):
        return harness.run(PROGRAM, mode, *texts, check=False, TSAN_OPTIONS=TSAN_OPTIONS)

    Batch([it], launch).check(it)


@pytest.mark.parametrize("it", list(random_jobs()), ids=str)
def test_random_programs_match_the_reference(it):
    run_alone(it)


@pytest.mark.parametrize("it", contract_jobs(without={"gpu_only"}, deadline=DEADLINE_S), ids=str)
def test_the_contract_holds(it):
    run_alone(it)


@pytest.mark.parametrize("it", list(jobs_across_hosts()), ids=str)
def test_the_same_holds_over_tcp(it):
    run_alone(it)


def test_the_id_of_a_grow_reaches_all_ranks_through_a_tree():
    name = "a_communicator_grows_step_by_step_whichever_rank_makes_the_id"
    run_alone(job("processes", name, ranks=8, hosts=123, WEFT_DIRECT_RANKS=2, deadline=DEADLINE_S))


def test_the_scenario_program_was_built():
    assert catalogue(), f"{PROGRAM} is missing, so no contract scenario was collected"


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_program_under_weft_run_gets_its_communicator_from_the_environment(ranks):
    result = harness.run(harness.WEFT, "run", "-n", ranks, "--", PROGRAM, "threads", FROM_ENV)
    assert result.stdout.count(f"ok {FROM_ENV}") == ranks


def test_a_job_that_goes_well_prints_nothing():
    result = harness.run(PROGRAM, "processes", f"{MIXED},programs=1")
    assert (result.stderr, len(result.stdout.splitlines())) == ("", 1)
