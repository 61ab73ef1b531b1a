"""Weft's GPU code on the stub driver: contexts, mappings, streams, graphs, faults and leaks."""

import re
from collections import Counter
from itertools import product

import pytest
from harness import WEFT, program

from stub import stub

ONE_PROCESS = ["all", "threads"]
MANY_PROCESSES = ["processes", "isolated", "rotated"]
EVERY_PAIR = set(product(range(stub.GPUS), repeat=2))

DIRECT, PINNED = "GPU memory", "pinned host memory"
CUDA_ERROR = 1


def run(scenario, layout, ranks=stub.GPUS, **settings):
    """The client itself checks results, and that no call changes the thread's contexts."""
    command = [program("stub_client"), scenario, layout, ranks]
    result, report = stub.run(*command, NCCL_DEBUG="INFO", **settings)
    contexts = sum(map(len, report.contexts.values()))
    leaks = Counter()
    for kind, count in report.leaks:
        leaks[kind] += count
    # Weft keeps a stream and a block of pinned pages in each context that it has used.
    assert leaks <= Counter({"stream": contexts, "host-registration": contexts}), leaks
    return result, report


def media(result):
    """What each rank says that it communicates through."""
    return re.findall(rf"via ({DIRECT}|{PINNED}),", result.stderr)


def outcomes(result):
    """(code, message) for each init of the init scenario."""
    return [(int(code), text) for code, text in re.findall(r"^(\d+) (.*)$", result.stdout, re.M)]


@pytest.mark.parametrize(("scenario", "windows"), [("collectives", 0), ("windows", 2)])
@pytest.mark.parametrize("layout", ONE_PROCESS + MANY_PROCESSES)
def test_eight_gpus_map_each_other_and_get_right_results(layout, scenario, windows):
    result, report = run(scenario, layout)
    assert media(result) == [DIRECT] * stub.GPUS
    assert min(report.accesses[pair] for pair in EVERY_PAIR) >= 1 + windows
    assert {gpu for gpu, _, _ in report.launches} == set(range(stub.GPUS))
    opened = sorted(sorted(gpus) for gpus in report.contexts.values())
    if layout in ONE_PROCESS:
        assert opened == [list(range(stub.GPUS))]
    else:
        assert opened == [[gpu] for gpu in range(stub.GPUS)]


@pytest.mark.parametrize(
    ("layout", "settings", "fetches"),
    [
        ("processes", {}, True),
        ("processes", {"STUB_PEER_ATOMICS": 0}, False),
        ("isolated", {}, False),
        ("isolated", {"NCCL_P2P_READ_ENABLE": 1}, True),
        ("threads", {"NCCL_P2P_READ_ENABLE": 0}, False),
        ("threads", {"NCCL_P2P_DISABLE": 1, "STUB_PEER_ATOMICS": 0}, True),
    ],
    ids=str,
)
def test_gpus_read_each_others_staging_unless_pcie_may_lie_between(layout, settings, fetches):
    result, _ = run("collectives", layout, 3, **settings)
    said = re.findall(r"what all GPUs need is (staged once|sent to each)", result.stderr)
    assert said == ["staged once" if fetches else "sent to each"] * 3


@pytest.mark.parametrize(
    ("series", "size", "kernel"),
    [
        ("broadcast:float32:plain", 2012, "wf_spread"),
        ("broadcast:float32:plain", "256K", "wf_stream"),
        ("broadcast:float32:plain", 300028, "wf_stream"),
        ("allreduce:float32:plain", 300004, "wf_stream"),
        ("allreduce:bfloat16:plain", 300008, "wf_stream"),
        ("reduce:float16:plain", 300012, "wf_stream"),
        ("allreduce:bfloat16:plain", "2M", "wf_run_deep"),
        ("allgather:int8:plain", "3M", "wf_run_deep"),
        ("reducescatter:bfloat16:plain", 3000012, "wf_run_deep"),
        ("reducescatter:float16:plain", 300012, "wf_stream_words"),
    ],
)
def test_a_lone_call_gets_its_kernel_and_the_right_result(series, size, kernel):
    brief = ["--batches", 1, "--batch-ms", 0, "--eager", "--no-mps"]
    _, report = stub.run(WEFT, "bench", "--ranks", 3, "--series", series, "--sizes", size, *brief)
    assert kernel in {name for _, name, _ in report.launches}


@pytest.mark.parametrize("layout", ["all", "rotated"])
def test_a_split_stays_on_its_parents_gpus(layout):
    _, report = run("split", layout)
    assert sorted(sum(report.contexts.values(), [])) == list(range(stub.GPUS))


def test_the_benchmark_gives_each_rank_a_gpu_of_its_own():
    brief = ["--sizes", "1K", "--batches", 1, "--batch-ms", 1, "--no-mps"]
    _, report = stub.run(WEFT, "bench", "--ranks", stub.GPUS, *brief)
    assert sorted(report.contexts.values()) == [[gpu] for gpu in range(stub.GPUS)]


def test_a_rank_on_a_gpu_of_its_own_uses_at_most_32_blocks():
    _, report = run("collectives", "all", 2, NCCL_MAX_CTAS=None, STUB_MULTIPROCESSORS=132)
    assert max(blocks for _, _, blocks in report.launches) == 32


@pytest.mark.parametrize(
    ("layout", "setting", "value"),
    [
        ("all", "STUB_NO_PEER", "all"),
        ("processes", "STUB_NO_PEER", "2>5"),
        ("isolated", "STUB_NO_PEER", "2>5"),
        ("isolated", "STUB_IMPORTS_HIDDEN", 0),
        ("all", "STUB_VMM", 0),
        ("rotated", "STUB_VMM", 0),
        ("threads", "NCCL_P2P_DISABLE", 1),
        ("processes", "NCCL_P2P_DISABLE", 1),
        ("all", "STUB_DISCARD_WRITES", "7>0"),
        ("isolated", "STUB_DISCARD_WRITES", "3>4"),
    ],
)
def test_without_sound_peer_access_all_ranks_use_pinned_memory(layout, setting, value):
    result, _ = run("windows", layout, **{setting: value})
    assert media(result) == [PINNED] * stub.GPUS


def test_a_path_that_loses_writes_is_named():
    result, _ = run("init", "isolated", 4, STUB_DISCARD_WRITES="3>1")
    assert "from rank 3 never arrived at rank 1" in result.stderr


def test_a_bad_pair_outside_the_communicator_costs_nothing():
    result, _ = run("windows", "processes", 2, STUB_NO_PEER="0>2,2>0,2>1")
    assert media(result) == [DIRECT] * 2


@pytest.mark.parametrize(
    ("setting", "value", "words"),
    [
        ("STUB_VERSION", 11080, ["CUDA 11.8", "driver 525"]),
        ("STUB_INIT_ERROR", 803, ["cuInit", "SYSTEM_DRIVER_MISMATCH"]),
        ("STUB_INIT_ERROR", 802, ["cuInit", "fabricmanager"]),
        ("STUB_ARCHITECTURE", 61, ["6.1", "7.0"]),
        ("STUB_FAIL", "cuModuleLoadData", ["cuModuleLoadData", "OUT_OF_MEMORY"]),
        ("STUB_MEMORY_BYTES", 3 << 20, ["cannot allocate", "on GPU"]),
    ],
)
def test_an_unfit_machine_is_a_clear_error_and_not_a_switch_to_the_cpu(setting, value, words):
    result, _ = run("init", "all", 2, WEFT_DEVICE=None, **{setting: value})
    [(code, message)] = outcomes(result)
    assert code == CUDA_ERROR
    assert all(word in message for word in words), message


@pytest.mark.parametrize("symbol", ["cuCtxGetId", "cuGetErrorName", "cuMemHostRegister_v2"])
def test_a_missing_entry_point_is_named(symbol, tmp_path):
    folder = stub.lacking(symbol, tmp_path)
    result, _ = run("init", "all", 2, WEFT_DEVICE=None, folder=folder)
    [(code, message)] = outcomes(result)
    assert code == CUDA_ERROR
    assert f"lacks {symbol}" in message


def test_a_driver_that_shows_no_device_means_the_cpu():
    result, report = run("init", "all", 2, WEFT_DEVICE=None, CUDA_VISIBLE_DEVICES="")
    assert outcomes(result) == [(0, "")]
    assert result.stderr.count("via shared memory") == 2
    assert not report.contexts


def test_init_opens_its_own_contexts_and_only_those():
    result, report = run("init", "all", 3, CUDA_VISIBLE_DEVICES="6,1,4,0")
    assert media(result) == [DIRECT] * 3
    assert list(report.contexts.values()) == [[6, 1, 4]]


@pytest.mark.parametrize(
    ("scenario", "layout", "settings", "reached"),
    [
        ("failing_init", "processes", {}, "cuMemImportFromShareableHandle"),
        ("failing_init", "processes", {"STUB_VMM": 0}, "cuMemHostRegister_v2"),
        # Threads race for the Nth call, so only the calls before their start are sure to fail.
        ("failing_init", "all", {}, "cuDevicePrimaryCtxRetain"),
        ("failing_window", "processes", {}, "cuMemImportFromShareableHandle"),
        ("failing_window", "all", {}, "cuCtxGetCurrent"),
        ("failing_resume", "processes", {}, "cuMemImportFromShareableHandle"),
    ],
)
def test_any_failing_driver_call_fails_all_ranks_or_none(scenario, layout, settings, reached):
    """The client fails each call in turn. After an error it tries again, and then sums."""
    small = {"NCCL_MAX_CTAS": 1, "WEFT_STAGING_BYTES": "64K"}
    result, report = run(scenario, layout, 2, **small, **settings)
    assert reached in report.injected
    lines = [line.split(" ", 2) for line in result.stdout.splitlines()]
    assert len(lines) == len(report.injected)
    for function, code, message in lines:
        if code != "0":
            assert function.removesuffix("_v2") in message, (function, message)


@pytest.mark.parametrize("nth", [1, 2])
def test_a_set_up_thread_that_cannot_enter_its_context_fails_the_init(nth):
    result, report = run("init", "all", 2, STUB_FAIL=f"cuCtxPushCurrent_v2:{nth}")
    [(code, message)] = outcomes(result)
    assert (code, report.injected) == (CUDA_ERROR, ["cuCtxPushCurrent_v2"])
    assert "cuCtxPushCurrent" in message


@pytest.mark.parametrize("medium", [{}, {"STUB_VMM": 0}], ids=["direct", "pinned"])
@pytest.mark.parametrize("layout", ["all", "processes"])
@pytest.mark.parametrize("scenario", ["destroy", "abort"])
def test_ending_a_communicator_under_a_live_graph_leaks_nothing(scenario, layout, medium):
    run(scenario, layout, 4, **medium)


def test_communicators_reuse_what_earlier_ones_held():
    run("cycles", "all", 2, WEFT_STAGING_BYTES="64K")


@pytest.mark.parametrize(
    ("layout", "medium"),
    [("all", {}), ("threads", {}), ("isolated", {}), ("processes", {"STUB_VMM": 0})],
)
def test_first_use_allocation_and_registration_leave_a_global_capture_valid(layout, medium):
    run("first_use_in_capture", layout, 4, **medium)


@pytest.mark.parametrize("layout", ["all", "processes"])
def test_graphs_and_eager_calls_on_different_streams_run_in_the_order_of_issue(layout):
    run("order", layout, 4)


def test_the_test_of_order_fails_when_graphs_are_left_out_of_it():
    command = [program("stub_client"), "order", "all", 2]
    result, _ = stub.run(*command, NCCL_GRAPH_MIXING_SUPPORT=0, check=False)
    assert "wrong result" in result.stderr


@pytest.mark.parametrize("mixing", [0, 1])
def test_destroy_waits_for_a_replay(mixing):
    run("destroy_in_replay", "processes", 2, NCCL_GRAPH_MIXING_SUPPORT=mixing)


@pytest.mark.parametrize("medium", [{}, {"STUB_VMM": 0}], ids=["direct", "pinned"])
def test_a_communicator_survives_a_device_reset_and_gives_back_nothing_stale(medium):
    stub.run(program("stub_client"), "reset", "all", 2, **medium)


def test_abort_does_not_wait_for_a_deregistration_that_the_driver_holds_up():
    run("abort_in_deregister", "all", 2)


def test_a_shrink_outwaits_a_cancelled_call_that_the_driver_holds_up():
    run("shrink_behind_the_driver", "processes", 2)


def test_a_destroy_frees_the_memory_though_the_status_is_being_read():
    run("destroy_under_status", "all", 2, TEST_WEFT=WEFT)


def test_a_window_that_a_graph_kept_goes_without_another_window_call():
    run("deregister_under_graph", "all", 2)


@pytest.mark.parametrize("setting", [{"NCCL_P2P_DISABLE": 1}, {"STUB_VMM": 0}], ids=str)
def test_destroy_on_pinned_memory_does_not_wait_for_the_programs_own_work(setting):
    run("destroy_beside_other_work", "processes", 2, **setting)
