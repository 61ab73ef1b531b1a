"""Small jobs whose ranks have different values of NCCL_HOSTID, and so use a network."""

import contextlib
import os

import harness
from faults.puppets import add_communicator, all_do, begin_init, started
from hosts import spread

WORK = "check 1; check 1000; check 300000"
PROMISES = (  # cases of unit/net.c
    "a_flag_lands_after_all_puts_before_it",
    "a_whole_backlog_can_be_put_before_any_of_it_is_flushed",
    "puts_go_on_beside_a_forked_child",
    "what_lands_during_a_question_about_a_lost_peer_counts_until_the_next_poll",
)
TSAN_OPTIONS = os.environ.get("TSAN_OPTIONS", "") + " atexit_sleep_ms=0"


def run_programs(*options, hosts=123131, ranks=3, **settings):
    """Random programs, checked against a reference. Returns the log at the level info."""
    job = ["mixed_programs", f"ranks={ranks}", f"hosts={hosts}", "programs=3", "deadline=90"]
    if harness.sanitizer_flags():  # The last value of an option counts.
        options = (*options, "programs=1", "max_bytes=100000")
    settings = {"WEFT_DEBUG": "info", "TSAN_OPTIONS": TSAN_OPTIONS, **settings}
    program = harness.program("scenarios")
    return harness.run(program, "processes", ",".join([*job, *options]), **settings).stderr


@contextlib.contextmanager
def apart(ranks=2, odd=None, **settings):
    """Puppets that have made no call yet."""
    odd = {rank: {"NCCL_HOSTID": rank, **(odd or {}).get(rank, {})} for rank in range(ranks)}
    with started(ranks, odd=odd, **settings) as puppets:
        yield puppets


@contextlib.contextmanager
def job_apart(ranks=2, **settings):
    with apart(ranks, **settings) as puppets:
        add_communicator(puppets, 0)
        yield puppets


def network_of(puppet):
    (name,) = spread.networks_used("\n".join(puppet.log()))
    return name


def assert_falls_back(*fragments, **settings):
    """Two communicators work over TCP, and each rank warns at most once. The last rank says why."""
    with job_apart(WEFT_DEBUG="info", **settings) as puppets:
        add_communicator(puppets, 1)
        all_do(puppets, f"{WORK}; destroy; use 0; {WORK}; destroy")
        for puppet in puppets:
            warnings = [line for line in puppet.log() if "not using" in line]
            assert (network_of(puppet), len(warnings) <= 1) == ("tcp", True), puppet.log()
        assert warnings and all(it in warnings[0] for it in fragments), puppets[-1].log()


def assert_init_fails(*fragments, **settings):
    with apart(**settings) as puppets:
        begin_init(puppets)
        for puppet in puppets:
            puppet.fails(*fragments, code=None)
