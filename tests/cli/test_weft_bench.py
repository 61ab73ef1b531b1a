"""`weft bench`: its figures add up, and its checks catch faults."""

import json
import shutil
import statistics

import pytest
from harness import LIBRARY, WEFT, program, run
from stub import stub

QUICK = ["--batches", 1, "--batch-ms", 0]
FAULTY = program("libfaulty_nccl.so")
# Bus bandwidth over algorithm bandwidth, for three ranks.
BUS_FACTORS = {
    "allreduce": 4 / 3,
    **dict.fromkeys(["reducescatter", "allgather", "alltoall", "gather", "scatter"], 2 / 3),
    **dict.fromkeys(["reduce", "broadcast", "sendrecv"], 1),
}


def bench(*options, status=0, **settings):
    result = run(WEFT, "bench", "--json", *QUICK, *options, check=False, timeout=300, **settings)
    assert result.returncode == status, result.stderr
    report = json.loads(result.stdout)
    assert report["ok"] == (status == 0)
    return report, result.stderr


def column(report, name):
    return [row[name] for row in report["results"]]


def test_the_table_has_a_checked_row_for_each_size():
    result = run(WEFT, "bench", "-s", "8:1K:8,1MiB")
    lines = result.stdout.splitlines()
    rows = [line.split() for line in lines if line.startswith("allreduce")]
    assert [(row[4], row[-1]) for row in rows] == [(b, "ok") for b in ("8", "64", "512", "1048576")]
    assert (lines[0], lines[-1]) == ("# 2 ranks on the CPU", "# every result is correct")
    assert result.stderr == ""


def test_every_collective_is_correct_and_its_bandwidths_follow_from_its_time():
    report, _ = bench("-n", 3, "-c", "all", "-b", "all", "-s", "12,300000,6000000")
    assert column(report, "bytes") == [12, 300000, 6000000] * 2 * len(BUS_FACTORS)
    assert set(column(report, "collective")) == set(BUS_FACTORS)
    assert set(column(report, "buffers")) == {"plain", "window"}
    for row in report["results"]:
        assert row["algbw_gb_s"] == pytest.approx(row["bytes"] / row["time_us"] / 1000)
        factor = BUS_FACTORS[row["collective"]]
        assert row["busbw_gb_s"] == pytest.approx(row["algbw_gb_s"] * factor)


@pytest.mark.parametrize("ranks", [1, 2, 3, 7, 10])
def test_every_type_and_operator_is_correct(ranks):
    report, _ = bench("-n", ranks, "-t", "all", "-o", "all", "-s", "40K")
    assert column(report, "correct") == [True] * 12 * 5


def test_sizes_below_one_element_a_rank_give_one_row():
    report, _ = bench("-n", 4, "-c", "allgather", "-s", "1:32")
    assert column(report, "bytes") == [16, 32]


def test_series_are_timed_without_their_other_combinations():
    report, _ = bench("--series", "allgather:int8:window,allreduce:float16:all", "-s", "1K")
    assert [(row["collective"], row["type"], row["buffers"]) for row in report["results"]] == [
        ("allreduce", "float16", "plain"),
        ("allreduce", "float16", "window"),
        ("allgather", "int8", "window"),
    ]


def test_a_group_of_any_collective_is_correct_and_its_bandwidth_counts_every_operation():
    report, _ = bench("-n", 3, "-c", "all", "-b", "all", "-s", "12,3000", "--group", 5)
    assert (report["group"], column(report, "correct")) == (5, [True] * 4 * len(BUS_FACTORS))
    for row in report["results"]:
        assert row["algbw_gb_s"] == pytest.approx(5 * row["bytes"] / row["time_us"] / 1000)


def test_a_wrong_result_in_the_last_operation_of_a_group_fails_its_row():
    options = ["--library", FAULTY, "-s", "1K,64K", "--group", 3]
    report, _ = bench(*options, status=1, FAULT="third_call")
    assert column(report, "correct") == [True, False]


def test_on_the_cpu_the_limit_is_a_copy():
    report, _ = bench("--limits", "-s", "1,64K")
    assert report["limits"]["launch_us"] is None
    assert [copy["bytes"] for copy in report["limits"]["copies"]] == [1, 65536]


def test_on_the_stub_driver_limits_launch_an_empty_kernel_and_groups_count_their_kernels():
    options = ["--json", *QUICK, "-s", 8, "--group", 10, "--limits"]
    result, seen = stub.run(WEFT, "bench", *options, timeout=300)
    report = json.loads(result.stdout)
    assert report["limits"]["launch_us"] > 0
    assert {gpu for gpu, kernel, _ in seen.launches if kernel == "wf_empty"} == {0, 1}
    assert column(report, "correct") == [True]
    assert 1 <= column(report, "kernels")[0] < 10
    assert "launch_us" not in report["results"][0]


def test_without_graphs_the_empty_kernel_takes_turns_with_each_row():
    result, _ = stub.run(WEFT, "bench", "--json", *QUICK, "-s", "8,1K", "--limits", "--eager")
    report = json.loads(result.stdout)
    assert column(report, "correct") == [True, True]
    assert len({report["limits"]["launch_us"], *column(report, "launch_us")}) == 3


def test_it_is_one_rank_under_weft_run():
    command = [WEFT, "run", "-n", 3, WEFT, "bench", "--json", *QUICK, "-s", "1K", "--pin"]
    report = json.loads(run(*command, "--communicators", 3).stdout)
    assert (report["ranks"], report["communicators"], report["ok"]) == (3, 3, True)
    assert report["library"]["init_ms"] > 0
    assert report["library"]["gpu_memory_mib"] is None


def test_against_times_a_second_library(tmp_path):
    other = shutil.copy(LIBRARY, tmp_path)
    report, _ = bench("--against", other, "-b", "all", "-s", "8,64K", "--batches", 3)
    assert (report["library"]["path"], report["against"]["path"]) == (str(LIBRARY), other)
    ratios = [row["against"]["time_us"] / row["time_us"] for row in report["results"]]
    assert column(report, "ratio") == pytest.approx(ratios)
    assert report["geometric_mean_ratio"] == pytest.approx(statistics.geometric_mean(ratios))
    assert report["minimum_ratio"] == pytest.approx(min(ratios))


@pytest.mark.parametrize(
    ("fault", "element"),
    [
        ("last", "16383,"),
        ("first_call", "16383,"),
        ("overrun", "16384 (past the end),"),
        ("unwritten", "77,"),
        ("stale", "0,"),
        ("shifted", "8192,"),
    ],
)
def test_a_wrong_result_on_one_rank_fails_its_row(fault, element):
    report, errors = bench("--library", FAULTY, "-s", "1K,64K,1M", status=1, FAULT=fault)
    assert column(report, "correct") == [True, False, True]
    assert "rank 1: wrong result" in errors
    assert f" in element {element}" in errors


def test_the_table_says_which_library_was_wrong():
    result = run(WEFT, "bench", *QUICK, "--against", FAULTY, "-s", "64K", check=False, FAULT="last")
    assert result.returncode == 1
    assert "ok, against WRONG\n" in result.stdout
    assert result.stdout.endswith("# WRONG results in 1 of 1 rows\n")


def test_a_hang_ends_at_the_deadline_with_the_rows_so_far():
    options = ["--library", FAULTY, "-s", "1K,64K", "--timeout", 5, "--json", *QUICK]
    result = run(WEFT, "bench", *options, check=False, FAULT="hang")
    report = json.loads(result.stdout)
    assert (result.returncode != 0, report["ok"], column(report, "bytes")) == (True, False, [1024])
    assert "gave up after 5 s of allreduce on 65536 bytes" in result.stderr


def test_an_error_from_the_library_names_the_call():
    _, errors = bench("--library", FAULTY, "-s", "64K", status=1, FAULT="error")
    assert f"rank 1: ncclAllReduce of {FAULTY} failed" in errors


def test_a_rank_whose_peers_never_come_gives_up():
    script = '[ $RANK = 1 ] || exec "$0" bench --timeout 1'
    result = run(WEFT, "run", "-n", 2, "sh", "-c", script, WEFT, check=False)
    assert result.returncode == 124
    assert "1 of 2 ranks joined in 1 s; missing: rank 1" in result.stderr


def test_a_file_that_is_no_library_is_refused(tmp_path):
    report, _ = bench("--against", tmp_path / "absent.so", status=1)
    assert "cannot find the library" in report["error"]
    report, _ = bench("--against", __file__, status=1)
    assert "cannot load" in report["error"]


def test_a_bad_setting_is_reported_once():
    _, errors = bench(status=1, WEFT_SIMD="wide")
    assert errors.count("WEFT_SIMD") == 1


@pytest.mark.parametrize(("mode", "sizes"), [([], "8,1K"), (["--eager"], "8,5M")])
def test_on_the_stub_driver_each_rank_takes_a_gpu(mode, sizes):
    options = ["--json", *QUICK, *mode, "-b", "all", "-s", sizes, "--communicators", 2]
    result, seen = stub.run(WEFT, "bench", *options, timeout=300)
    report = json.loads(result.stdout)
    assert (report["device"], report["graphs"], report["ranks_per_gpu"]) == ("gpu", not mode, 1)
    assert column(report, "correct") == [True] * 4
    assert 0 < report["library"]["gpu_memory_mib"] < report["library"]["all_gpu_memory_mib"]
    assert sorted(seen.contexts.values()) == [[0], [1]]


@pytest.mark.gpu
@pytest.mark.whole_gpu
@pytest.mark.parametrize("mode", [[], ["--eager"]], ids=["graphs", "eager"])
def test_every_collective_is_correct_on_a_real_gpu(mode):
    report, _ = bench(*mode, "-c", "all", "-b", "all", "-s", "8,64K,16M", WEFT_DEVICE="gpu")
    assert (report["device"], report["graphs"]) == ("gpu", not mode)
    assert column(report, "correct") == [True] * 3 * 2 * len(BUS_FACTORS)
    assert report["library"]["gpu_memory_mib"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize(("ranks", "blocks"), [(2, 2), (3, 32), (4, 2), (6, 2)])
def test_the_tuned_sums_are_correct_at_odd_sizes_and_with_few_blocks_on_a_real_gpu(ranks, blocks):
    calls = ["-c", "allreduce,reducescatter,reduce", "-t", "float32,float16,bfloat16"]
    calls += ["-o", "sum,avg", "-b", "all", "-s", "100028,3000028,24000084", "--eager"]
    report, _ = bench("-n", ranks, *calls, WEFT_DEVICE="gpu", NCCL_MAX_CTAS=blocks)
    assert column(report, "correct") == [True] * 3 * 3 * 2 * 2 * 3


def test_tcp_takes_the_ranks_through_the_network():
    result = run(
        WEFT,
        "bench",
        "--tcp",
        "-n",
        3,
        "-c",
        "all",
        "-s",
        "8,64K",
        "--batches",
        1,
        "--batch-ms",
        1,
        WEFT_DEBUG="info",
    )
    assert result.stderr.count("3 ranks via TCP") >= 3
