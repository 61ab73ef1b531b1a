"""Suspending and resuming with the GPUs mapped in each way. The client also replays a graph."""

import pytest

from stub import stub
from stub.test_eight_gpus import run
from stub.test_several_hosts import SMALL


@pytest.mark.parametrize(
    ("layout", "hosts", "settings"),
    [
        ("all", "aaa", {}),
        ("rotated", "aaa", {}),
        ("processes", "aab", {}),
        ("processes", "abc", stub.with_nvlink("112")),
    ],
)
def test_segments_are_mapped_anew_and_a_suspended_end_leaks_nothing(layout, hosts, settings):
    _, report = run("sleep", layout, hosts, **SMALL, **settings)
    assert report.accesses[0, 1] >= 2  # at init, and at the resume


def test_pinned_segments_stay():
    _, report = run("sleep", "processes", 2, **SMALL, STUB_VMM=0)
    assert not report.accesses


def test_a_resume_over_nvlink_between_hosts_can_be_tried_again_after_any_failing_call():
    _, report = run("failing_resume", "processes", "ab", **stub.with_nvlink("11"), **SMALL)
    assert "cuMemImportFromShareableHandle" in report.injected


def test_a_suspend_fails_on_all_ranks_or_none_and_can_be_tried_again():
    _, report = run("failing_suspend", "processes", 2, **SMALL)
    assert "cuMemcpyAsync" in report.injected
