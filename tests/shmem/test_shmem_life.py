"""Starting and ending a job, in good order and otherwise."""

import re
import signal

import pytest
from harness import WEFT, program, run
from shmem_jobs import OSHRUN, job, lines_of

LIFE = program("shmem_life")
HELD = 6  # PEs: the one that acts, and one for each way of being held up


def here_and_apart(layout):
    return pytest.mark.parametrize("pes", [len(layout), layout])


def life(pes, *arguments, **options):
    return job(pes, "shmem_life", *arguments, **options)


def said(result, words, pes):
    return sorted(result.stdout.splitlines()) == [f"PE {pe} is {words}" for pe in pes]


@pytest.mark.parametrize(
    "case",
    [
        "start_pes_needs_no_finalize",
        "finalize_is_forgotten",
        "init_is_counted_and_works_again_after_finalize",
        "a_profiler_sees_calls",
    ],
)
@here_and_apart("aba")
def test_a_job_ends_in_silence(pes, case):
    result = life(pes, case)
    assert said(result, "done", range(3)) and result.stderr == ""


def test_a_program_starts_under_weft_run_and_alone():
    assert said(run(WEFT, "run", "-n", 2, LIFE, "a_profiler_sees_calls"), "done", range(2))
    assert said(run(LIFE, "a_profiler_sees_calls"), "done", [0])


def test_the_settings_of_nccl_do_not_make_it_open_cuda():
    result = life(
        2, "a_profiler_sees_calls", WEFT_DEVICE="gpu", NCCL_COMM_BLOCKING=0, LD_DEBUG="libs"
    )
    assert "libshmem" in result.stderr and "libcuda" not in result.stderr


@pytest.mark.parametrize("status", [0, 5])
@here_and_apart("abcbac")
def test_a_global_exit_releases_everyone_with_their_output(pes, status):
    result = life(pes, "one_exits_for_all", status, check=False)
    assert result.returncode == status, result.stderr
    assert said(result, "held up", range(HELD))
    assert "ending" not in result.stderr


@here_and_apart("abc")
def test_of_several_global_exits_one_counts(pes):
    result = life(pes, "all_exit_for_all", check=False)
    assert result.returncode in (10, 11, 12) and "ending" not in result.stderr


@pytest.mark.parametrize(
    ("case", "argument", "status"),
    [("one_gets_a_signal", int(signal.SIGKILL), 137), ("one_exits", 3, 3)],
)
@here_and_apart("abcbcb")
def test_a_dead_pe_is_named_by_every_survivor_whatever_it_is_doing(pes, case, argument, status):
    result = life(pes, case, argument, check=False)
    assert result.returncode in (status, 1), result.stderr  # The launcher may reap another first.
    assert "got through" not in result.stdout and "still running" not in result.stderr
    for pe in range(1, HELD):
        (line,) = lines_of(result, pe)
        assert re.search(rf"ending PE {pe}: rank 0 \(.*pid \d+\) has exited", line)
        assert f"PE {pe} is held up" in result.stdout


@here_and_apart("abcbcb")
def test_a_pe_that_leaves_early_without_finalize_ends_the_job(pes):
    result = life(pes, "one_exits", 0, check=False)
    assert result.returncode == 1 and "got through" not in result.stdout
    assert re.search("PE 0 called finalize or exit|needs PE 0, which is final", result.stderr)


def test_a_pe_that_leaves_early_waits_only_so_long_for_those_that_compute():
    result = life(2, "one_leaves_while_the_others_idle", check=False)
    assert result.returncode == 1
    assert "exit on PE 0: this PE is leaving without finalizing, and PE 1 still" in result.stderr


@here_and_apart("abb")
def test_a_stopped_pe_is_given_up_on(pes):
    result = life(pes, "one_gets_a_signal", int(signal.SIGSTOP), check=False, WEFT_PEER_TIMEOUT=1)
    assert result.returncode == 1
    assert re.search(r"rank 0 \(.*\) has not answered for", result.stderr)


@here_and_apart("ab")
def test_a_time_limit_covers_waits_for_a_value(pes):
    result = life(pes, "all_wait_for_a_value", check=False, WEFT_TIMEOUT=0.3)
    assert result.returncode == 1
    assert re.search(r"has waited .* in shmem_long_wait_until", result.stderr)


@pytest.mark.parametrize(
    ("settings", "blocks"),
    [
        ({}, 100),
        ({"SHMEM_SYMMETRIC_SIZE": "1.5m"}, 24),
        ({"SMA_SYMMETRIC_SIZE": "65537"}, 2),
        ({"SHMEM_SYMMETRIC_SIZE": "0", "SMA_SYMMETRIC_SIZE": "1G"}, 0),
    ],
)
def test_the_heap_grows_unless_its_size_is_given(settings, blocks):
    result = life(2, "the_heap_is_filled", **settings)
    assert result.stdout == f"{blocks} blocks\n" * 2
    assert result.stderr.count("shmem_malloc of 65536 bytes gives NULL") == (blocks < 100)


@pytest.mark.parametrize(
    ("size", "message"),
    [("lots", '"lots" is not valid'), ("1T", "cannot allocate the symmetric heap|cannot reserve")],
)
def test_an_impossible_size_fails_init(size, message):
    result = life(4, "the_heap_is_filled", check=False, SHMEM_SYMMETRIC_SIZE=size)
    assert result.returncode == 7 and re.search(message, result.stderr)


def test_the_variables_for_information_print_it():
    result = life(2, "finalize_is_forgotten", SHMEM_INFO="yes", SMA_DEBUG=1)
    assert result.stdout.count("OpenSHMEM 1.5") == 1
    assert "SHMEM_SYMMETRIC_SIZE (unset): The size" in result.stdout
    assert result.stderr.count("the heap is at") == 2
    assert "OpenSHMEM 1.5" in life(1, "finalize_is_forgotten", SHMEM_VERSION=0).stdout


@here_and_apart("ab")
def test_a_forked_child_is_refused_and_the_job_goes_on(pes):
    result = life(pes, "a_forked_child_makes_a_call")
    assert result.stderr.count("this process is a forked child, and no PE") == 4


def test_different_executables_do_not_share_their_variables():
    mixed = '[ "$RANK" = 0 ] && exec "$0" a_token_goes_round_the_ring; exec "$1" "$2"'
    case = "globals_and_statics_are_symmetric_and_keep_their_values"
    words = ["sh", "-c", mixed, program("shmem_waits"), program("shmem_memory"), case]
    result = run(OSHRUN, "-np", 2, *words, check=False)
    assert result.returncode == 1 and "the PEs run different executables" in result.stderr
