"""`weft bench` and `weft doctor` on ranks that a launcher has spread over hosts."""

import json
import re
import sys

import pytest
from harness import ROOT, WEFT

from launchers.cluster import cluster
from launchers.test_launchers import under_each

BETWEEN_HOSTS = ("versions", "names", "reach", "packets", "transfer", "all-reduce")


def checks_of(result):
    hosts = json.loads(result.stdout)["hosts"]
    return {it["host"]: {check["id"]: check for check in it["checks"]} for it in hosts}


@under_each
def test_bench_runs_on_the_launchers_ranks(hosts, launcher):
    words = ("--json", "-c", "allreduce,alltoall", "-s", "64K", "--batches", 1, "--batch-ms", 0)
    report = json.loads(hosts.run(launcher, 4, WEFT, "bench", *words).stdout)
    assert (report["ranks"], report["hosts"], report["ok"]) == (4, 3, True)
    assert [row["correct"] for row in report["results"]] == [True, True]


@pytest.mark.parametrize("launcher", ["srun-none", "mpirun"])
def test_doctor_gives_one_report_with_each_host_once(hosts, launcher):
    found = checks_of(hosts.run(launcher, 5, WEFT, "doctor", "--json"))
    assert list(found) == ["a", "b", "c"]
    for checks in found.values():
        assert all(checks[name]["status"] in ("pass", "warn") for name in BETWEEN_HOSTS), checks
        assert "every sum is right" in checks["all-reduce"]["detail"]


def test_hosts_are_tested_in_full_while_rank_0_still_has_a_thread_for_a_missing_rank(hosts):
    """ThreadSanitizer lets no mere fork of such a process start the library's threads."""
    script = f'[ "$SLURM_PROCID" = 2 ] || exec {WEFT} doctor --json --timeout 8'
    result = hosts.run("srun-none", 3, "sh", "-c", script, check=False)
    found = checks_of(result)
    assert (result.returncode, list(found)) == (1, ["a", "b", "rank2"])
    for host in "ab":
        assert "every sum is right" in found[host]["all-reduce"]["detail"]


def test_doctor_alone_ignores_the_launcher(hosts):
    result = hosts.run("mpiexec", 2, WEFT, "doctor", "--alone")
    assert sorted(re.findall(r"^(\w): no failure", result.stdout, re.M)) == ["a", "b"]


def test_a_library_that_cannot_run_fails_the_all_reduce(hosts):
    script = f'[ "$(hostname)" != b ] || export WEFT_FIRST_CALL=5; exec {WEFT} doctor --json'
    result = hosts.run("mpiexec", 3, "sh", "-c", script, check=False)
    assert result.returncode == 1
    for checks in checks_of(result).values():
        assert (checks["reach"]["status"], checks["all-reduce"]["status"]) == ("pass", "fail")
        assert "WEFT_FIRST_CALL is 0 on rank 0, but 5 on rank 1" in checks["all-reduce"]["detail"]


def test_the_host_behind_a_firewall_is_singled_out_and_the_others_are_folded():
    with cluster(4) as hosts:
        hosts.hosts["c"].do("ip rule add ipproto tcp sport 7000-7019 blackhole")
        words = (WEFT, "doctor", "--timeout", 8)
        result = hosts.run("mpiexec", 4, *words, check=False, WEFT_PORT_RANGE="7000-7019")
    assert result.returncode == 1
    assert re.match(r"c: FAILED\n(.*\n)*?  fail   reach .*from 3 of 3 hosts", result.stdout)
    assert result.stdout.endswith("1 of 4 hosts failed\n")


def test_a_rank_that_cannot_reach_rank_0_is_listed_and_reports_for_itself():
    with cluster(3) as hosts:
        hosts.hosts["c"].do("ip rule add ipproto tcp dport 7000-7019 prohibit")
        words = (WEFT, "doctor", "--timeout", 4, "--json")
        result = hosts.run("mpiexec", 3, *words, check=False, WEFT_PORT_RANGE="7000-7019")
    found = checks_of(result)
    assert (result.returncode, list(found)) == (1, ["a", "b", "rank2"])
    assert "did not reach rank 0 on a" in found["rank2"]["launcher"]["detail"]
    assert "c: FAILED" in result.stderr
    assert "for rank 2, rank 0 cannot be reached: 198.51.100.1:70" in result.stderr


def test_the_benchmark_of_the_line_rate_runs_on_links_that_are_shaped(hosts, tmp_path):
    words = ("--weft", WEFT, "--hosts", 2, "--megabits", 200, "--sizes", "2M", "--batches", 1)
    hosts.do("a", sys.executable, ROOT / "bench/line_rate.py", *words, "--json", tmp_path / "out")
    rows = json.loads((tmp_path / "out").read_text())["results"]
    assert [row["collective"] for row in rows] == ["allreduce", "allgather", "alltoall"]
    assert all(row["correct"] and 0 < row["share"] < 1.5 for row in rows)  # A burst passes at once.
