"""bench/against_nccl.py, on the CPU, with a second Weft in NCCL's place."""

import json
import statistics
import sys

import pytest
from harness import ROOT, WEFT, program, run


def compare(folder, *options, **settings):
    command = [sys.executable, ROOT / "bench" / "against_nccl.py", program("libfaulty_nccl.so")]
    command += ["--weft", WEFT, "--sizes", "8,64K", "--ranks", 2, "--communicators", 2]
    result = run(*command, "--json", folder / "out.json", *options, check=False, **settings)
    return result, json.loads((folder / "out.json").read_text())


def test_the_peer_counts_at_its_best_and_the_callers_settings_reach_nobody(tmp_path):
    result, document = compare(tmp_path, NCCL_MAX_CTAS="not a number")
    assert result.returncode == 0, result
    weft, *peers = (run["report"]["results"] for run in document["runs"])
    assert len(peers) == 3
    ratios = [
        min(row["time_us"] for row in rows) / ours["time_us"]
        for ours, *rows in zip(weft, *peers, strict=True)
    ]
    assert [point["ratio"] for point in document["points"]] == pytest.approx(ratios)
    mean = document["summary"]["window"]["geometric_mean"]
    assert mean == pytest.approx(statistics.geometric_mean(ratios[2:]))
    digits = 3 if mean < 0.1 else 2
    assert f"window: geometric mean {mean:.{digits}f}," in result.stdout
    mixed = [
        min(fitted["time_us"], defaults["time_us"]) / ours["time_us"]
        for ours, fitted, _, defaults in zip(weft, *peers, strict=True)
    ]
    assert document["summary_with_mixing"]["plain"]["minimum"] == pytest.approx(min(mixed[:2]))


def test_over_tcp_the_peer_counts_at_the_best_of_its_socket_settings(tmp_path):
    result, document = compare(tmp_path, "--tcp", "--no-defaults")
    assert result.returncode == 0, result
    weft, *peers = (run["report"]["results"] for run in document["runs"])
    assert len(peers) == 5
    best = [min(row["time_us"] for row in rows) for rows in zip(*peers, strict=True)]
    assert [point["nccl_us"] for point in document["points"]] == best
    assert [point["weft_us"] for point in document["points"]] == [row["time_us"] for row in weft]
    assert list(document["summary"]) == ["plain"]


def test_a_wrong_result_gives_no_ratio_and_a_failure(tmp_path):
    result, document = compare(tmp_path, "--no-defaults", FAULT="last")
    assert (result.returncode, len(document["runs"])) == (1, 3)
    assert [point["ratio"] is None for point in document["points"]] == [False, True] * 2
    assert document["summary"]["plain"]["geometric_mean"] is None


def test_each_collective_and_type_has_a_summary_whatever_its_sizes_round_to(tmp_path):
    options = ["--collectives", "allreduce", "alltoall", "--types", "float32", "bfloat16"]
    options += ["--buffers", "plain", "--ranks", 3, "--blocks", 8, "--batches", 1]
    result, document = compare(tmp_path, *options)
    assert result.returncode == 0, result
    means = {name: it["geometric_mean"] for name, it in document["summary"].items()}
    assert list(means) == ["plain", "bfloat16 plain", "alltoall plain", "alltoall bfloat16 plain"]
    assert all(means.values())
