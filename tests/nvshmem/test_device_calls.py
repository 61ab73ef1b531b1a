"""Every call of a kernel, at every scope: mapped, between hosts and mixed, on each kind of heap."""

import re
from pathlib import Path

from nvshmem import jobs

SOURCES = sorted(Path(__file__).parent.glob("device_*.cu"))
CASES = [case for it in SOURCES for case in re.findall(r"^CASE\((\w+)\)", it.read_text(), re.M)]


def check_cases(device, hosts, cases, **settings):
    """One job runs them all, since starting it costs more than most cases do."""
    settings["timeout"] = 40 if device == "gpu" else 240
    result = jobs.run(device, hosts, "nvshmem_device_cases", *cases, check=False, **settings)
    lines = result.stdout.splitlines()
    failed = [case for case in cases if lines.count(f"{case}: ok") != len(hosts)]
    assert (failed, result.returncode) == ([], 0), result.stderr
    assert " rank " not in result.stderr


# On the stub each step between hosts waits for the scheduler. These cases make the most steps, and
# their types take the same paths as the others'.
LONG = {
    "every_collective_gives_its_result",
    "every_type_and_operator_reduces_large_buffers",
    "collectives_take_any_size_and_work_in_place",
    "puts_and_gets_take_any_size_and_alignment",
}
SHORT = [case for case in CASES if case not in LONG]


@jobs.every_layout_and_heap("abcd-growing", "aabb-static")
def test_every_device_call_works(device, hosts, heap):
    assert len(SHORT) == len(CASES) - len(LONG) > 0
    whole = device == "gpu" or "b" not in hosts or (heap == "growing" and hosts != "abcd")
    check_cases(device, hosts, CASES if whole else SHORT, **jobs.HEAPS[heap])


def test_gpus_with_no_atomics_between_them_use_the_network_for_those():
    check_cases("stub", "aaa", SHORT, STUB_PEER_ATOMICS=0)


def test_a_team_has_more_members_than_its_record_lists():
    cases = ["collectives_stay_within_their_team", "a_large_team_meets_in_rounds"]
    check_cases("stub", "a" * 10, [*cases, "every_barrier_shows_the_puts_before_it"])
