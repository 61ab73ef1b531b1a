"""weft.Communicator, and the reports."""

import json

import pytest
from stub import stub

from python.jobs import VENV, check, scenarios


@pytest.fixture(scope="module", params=["blocking", "non_blocking"])
def job(request, installed):
    return installed.job("collectives.py", 3, NCCL_COMM_BLOCKING=int(request.param == "blocking"))


@pytest.mark.parametrize("name", scenarios("collectives.py"))
def test_collectives(job, name):
    check(job, name, range(3))


def test_ranks_that_never_close_their_communicator_end_in_silence(job):
    assert job.returncode == 0 and "weft:" not in job.stderr, job.stderr


@pytest.mark.parametrize("name", scenarios("faults.py"))
def test_faults(installed, name):
    survivors, status = ([0, 2], 137) if "killed" in name else (range(3), 0)
    check(installed.job("faults.py", 3, name), name, survivors, status)


@pytest.mark.skipif(bool(VENV), reason="the stub driver needs the kernels of a build with nvcc")
def test_gpu_communicators_on_the_stub_driver(installed):
    job, report = stub.run(*installed.command("on_the_stub.py", 2), **installed.settings)
    for name in scenarios("on_the_stub.py"):
        check(job, name, range(2))
    assert {gpu for gpu, _, _ in report.launches} == {0, 1, 4, 5}


def test_status_reads_the_dumps_of_a_failed_job(installed, tmp_path):
    installed.job("faults.py", 3, "ranks_that_disagree_see_both_calls", WEFT_DUMP_DIR=tmp_path)
    ask = "import sys, weft; print(*(job.verdict.kind for job in weft.status(dumps=sys.argv[1])))"
    assert installed.run(installed.python, "-c", ask, tmp_path).stdout == "mismatch\n"


def test_a_report_that_cannot_be_made_is_an_error_with_the_reason(installed, tmp_path):
    ask = "import sys, weft; weft.status(dumps=sys.argv[1])"
    result = installed.run(installed.python, "-c", ask, tmp_path / "absent", check=False)
    last = result.stderr.partition("\nweft.Error: ")[2]
    assert "absent" in last, result.stderr


def test_the_timeout_of_a_report_may_be_a_fraction(installed, tmp_path):
    ask = "import sys, weft; print(weft.status(dumps=sys.argv[1], timeout=0.5))"
    assert installed.run(installed.python, "-c", ask, tmp_path).stdout == "[]\n"


def test_doctor_gives_the_checks_of_the_command(installed):
    ask = "import weft; print(*(f'{c.host} {c.id}' for c in weft.doctor()), sep='\\n')"
    [host] = json.loads(installed.run(installed.weft, "doctor", "--json", check=False).stdout)[
        "hosts"
    ]
    wanted = [f"{host['host']} {check['id']}" for check in host["checks"]]
    assert wanted and installed.run(installed.python, "-c", ask).stdout.splitlines() == wanted
