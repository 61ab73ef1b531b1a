"""The stub's eight GPUs dealt out to several hosts: paths, life cycles, driver faults and leaks."""

import re

import pytest
from harness import WEFT

from stub import stub
from stub.test_eight_gpus import DIRECT, PINNED, run

SMALL = {"NCCL_MAX_CTAS": 1, "WEFT_STAGING_BYTES": "64K"}


def paths(result):
    return sorted(re.findall(r"ranks via ([^,]+),", result.stderr))


@pytest.mark.parametrize(
    ("scenario", "layout", "hosts"),
    [
        ("collectives", "processes", "ab"),
        ("collectives", "all", "aabb"),
        ("collectives", "threads", "abab"),
        ("windows", "isolated", "aaab"),
    ],
)
def test_gpus_map_only_those_of_their_host_and_get_right_results(scenario, layout, hosts):
    result, report = run(scenario, layout, hosts)
    assert paths(result) == sorted(
        f"TCP and {DIRECT}" if hosts.count(host) > 1 else "TCP" for host in hosts
    )
    ranks = range(len(hosts))
    assert set(report.accesses) == {(a, b) for a in ranks for b in ranks if hosts[a] == hosts[b]}
    assert {kernel for _, kernel, _ in report.launches} == {"wf_put", "wf_run_routed"}


@pytest.mark.parametrize(("hosts", "children"), [("abab", DIRECT), ("aabb", "TCP")])
def test_a_split_chooses_its_paths_afresh(hosts, children):
    result, _ = run("split", "processes", hosts)
    assert paths(result) == sorted([f"TCP and {DIRECT}", children] * 4)


@pytest.mark.parametrize(
    ("setting", "value", "medium"),
    [
        ("STUB_NO_PEER", "0>1,1>0,1>2,2>1", DIRECT),
        ("STUB_NO_PEER", "2>0", PINNED),
        ("STUB_DISCARD_WRITES", "0>2", PINNED),
        ("STUB_VMM", 0, PINNED),
    ],
)
def test_only_the_paths_inside_a_host_decide_about_pinned_memory(setting, value, medium):
    result, _ = run("collectives", "processes", "aba", **{setting: value})
    assert paths(result) == ["TCP", *[f"TCP and {medium}"] * 2]


@pytest.mark.parametrize(
    "scenario",
    [
        "first_use_in_capture",
        "order",
        "destroy",
        "abort",
        "destroy_in_replay",
        "destroy_beside_other_work",
    ],
)
def test_graphs_streams_and_endings_leak_nothing(scenario):
    run(scenario, "processes", "aab")


@pytest.mark.parametrize(("wanted", "blocks", "threads"), [(3, 4, 3), (4, 2, 2), (1, 4, 1)])
def test_the_proxy_has_at_most_a_thread_for_each_channel(wanted, blocks, threads):
    result, _ = run("collectives", "threads", "ab", WEFT_PROXY_THREADS=wanted, NCCL_MAX_CTAS=blocks)
    assert re.findall(r"proxy threads: (\d+)", result.stderr) == [str(threads)] * 2


def test_the_benchmark_can_make_each_gpu_a_host():
    brief = ["--sizes", "1K,1M", "--eager", "--batches", 1, "--batch-ms", 1, "--no-mps"]
    result, _ = stub.run(WEFT, "bench", "--tcp", "--ranks", 2, *brief, NCCL_DEBUG="INFO")
    assert paths(result) == ["TCP"] * 2


def test_any_failing_driver_call_fails_all_hosts_or_none():
    _, report = run("failing_init", "processes", "ab", **SMALL)
    assert report.injected.count("cuMemHostRegister_v2") == 2  # status pages, and the network's
