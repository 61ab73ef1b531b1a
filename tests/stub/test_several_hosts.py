"""The stub's eight GPUs dealt out to several hosts: paths, life cycles, driver faults and leaks."""

import re
from itertools import product

import pytest
from harness import WEFT, program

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
    flat = {"wf_sum_routed"} if hosts == "ab" else set()
    assert {kernel for _, kernel, _ in report.launches} == {"wf_put", "wf_run_routed", *flat}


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


@pytest.mark.parametrize(
    ("layout", "hosts", "cliques", "expected"),
    [
        ("rotated", "aabb", "1111", [DIRECT] * 4),
        ("threads", "abcb", "1222", ["TCP", *[f"TCP and {DIRECT}"] * 3]),
    ],
)
def test_hosts_that_nvlink_joins_map_each_other(layout, hosts, cliques, expected):
    result, report = run("collectives", layout, hosts, **stub.with_nvlink(cliques))
    assert paths(result) == expected
    pairs = product(range(len(hosts)), repeat=2)
    assert set(report.accesses) == {(a, b) for a, b in pairs if cliques[a] == cliques[b]}
    assert "slower" not in result.stderr


@pytest.mark.parametrize(
    ("cliques", "settings"), [("12", {}), ("10", {}), ("00", {}), ("11", {"NCCL_MNNVL_ENABLE": 0})]
)
def test_hosts_that_nvlink_does_not_join_use_the_network_quietly(cliques, settings):
    result, _ = run("init", "isolated", "ab", **stub.with_nvlink(cliques), **settings)
    assert paths(result) == ["TCP"] * 2
    assert "slower" not in result.stderr


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("STUB_IMEX", 0, "NOT_PERMITTED.*nvidia-imex"),
        ("STUB_NO_PEER", "2>0", "cuMemSetAccess"),
        ("STUB_DISCARD_WRITES", "1>2", "from rank 1 never arrived at rank 2"),
    ],
)
def test_nvlink_between_hosts_that_fails_its_test_gives_way_to_the_network(setting, value, words):
    result, _ = run(
        "collectives", "processes", "aab", **stub.with_nvlink("111"), **{setting: value}
    )
    assert paths(result) == ["TCP", *[f"TCP and {DIRECT}"] * 2]
    assert re.search(f"using the network between all hosts, .*{words}", result.stderr)


def test_any_failing_driver_call_with_nvlink_between_hosts_fails_all_or_none():
    _, report = run("failing_init", "processes", "ab", **stub.with_nvlink("11"), **SMALL)
    assert "cuMemImportFromShareableHandle" in report.injected


def run_crowd(ranks, each, **options):
    on_its_host = f'NCCL_HOSTID=$((RANK / {each})) exec "$0"'
    launch = [WEFT, "run", "-n", ranks, "--no-mps", "--", "sh", "-c", on_its_host]
    return stub.run(*launch, program("stub_crowd"), timeout=300, **SMALL, **options)[0]


def test_a_communicator_may_have_more_gpus_than_a_team():
    run_crowd(76, 4)


def test_more_gpus_on_a_host_than_a_team_can_have_are_refused():
    result = run_crowd(74, 73, check=False)
    assert "with up to 73 on each of 2 hosts or NVLink domains" in result.stderr


@pytest.mark.exhaustive
def test_a_group_with_more_lanes_than_the_blocks_serve_is_refused():
    result = run_crowd(130, 10, check=False)
    assert re.search(r"need \d+ lanes, .* serve at most 256.*NCCL_MAX_CTAS", result.stderr)
