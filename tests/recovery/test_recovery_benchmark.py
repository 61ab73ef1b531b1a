"""The benchmark checks its own errors and sums. These tests run it, and never judge its times."""

import json

import pytest
from harness import BUILD, WEFT, run
from stub import stub

PROGRAM = BUILD / "bench" / "time_recovery"
SPANS = ("kill_to_close", "close_to_error", "error_to_result")


def check(result, device, ranks):
    print(result.stdout)
    report = json.loads(result.stdout)
    assert (report["device"], report["ranks"]) == (device, ranks)
    assert [row["call"] for row in report["results"]] == ["ncclCommShrink", "weft_comm_shrink"]
    for row in report["results"]:
        assert all(0 <= row[span]["median_ms"] <= row[span]["worst_ms"] < 2e5 for span in SPANS)
    deaths = len(report["results"]) * report["trials"]
    assert result.stderr.count("cannot finish") == deaths * (ranks - 1)


def test_recovery_is_timed_on_the_cpu():
    check(run(PROGRAM, "--trials", 2, "--json"), "cpu", 8)


def test_recovery_is_timed_on_the_stub():
    check(stub.run(PROGRAM, "-n", 3, "--trials", 2, "--json")[0], "gpu", 3)


@pytest.mark.gpu
def test_recovery_is_timed_on_a_gpu():
    command = [WEFT, "run", "--mps", "--", PROGRAM, "--trials", 2, "--json"]
    check(run(*command, WEFT_DEVICE="gpu"), "gpu", 8)


def test_the_table_has_a_row_for_each_call():
    *_, by_list, by_consent = run(PROGRAM, "-n", 2, "--trials", 1).stdout.splitlines()
    assert by_list.startswith("ncclCommShrink")
    assert by_consent.startswith("weft_comm_shrink")


@pytest.mark.parametrize("words", [["-n", 1], ["--trials", 0], ["--fast"], ["extra"]], ids=str)
def test_bad_usage_is_refused(words):
    result = run(PROGRAM, *words, check=False)
    assert (result.returncode, result.stdout) == (2, "")
