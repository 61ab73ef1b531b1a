"""Unmodified PyTorch with default settings, when a rank is killed or the tensors do not match.

PyTorch sleeps for 60 s after it reads an error, so the jobs run side by side. They run without MPS,
which leaves its other clients undefined when one ends inside a kernel.
"""

import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from framework_launch import HERE, needs_torch, torchrun
from harness import WEFT, environment

pytestmark = [pytest.mark.gpu, needs_torch]

RANKS, GOOD_STEPS = 2, 3
DEADLINE_S, DIAGNOSIS_LIMIT_S = 130, 1

# This launcher ends no rank, so each must end by itself.
PATIENT = ["-n", RANKS, "--keep-going", "--", sys.executable]
EXITED = r"AllReduce\(4096 x .*cannot finish: rank 1 \(.*pid \d+\) has exited"
DISAGREE = r"ranks disagree about collective #\d+: (?=.*AllReduce\(4096 x)(?=.*AllReduce\(4095 x)"

CASES = {
    "killed_rank": (PATIENT, "kill", EXITED),
    "killed_rank_under_torchrun": (["--", *torchrun(RANKS)], "kill", EXITED),
    "mismatched_tensors": (PATIENT, "mismatch", DISAGREE),
    "exception_while_a_kernel_is_held": (PATIENT, "exception", DISAGREE),
}


class Job:
    """Runs a case, and notes when each line of its output arrives."""

    def __init__(self, case, folder):
        self.launcher, fault, self.diagnosis = CASES[case]
        script = [HERE / "pytorch_failing_job.py", folder, fault]
        self.began = time.monotonic()
        with subprocess.Popen(
            [str(word) for word in (WEFT, "run", "--no-mps", *self.launcher, *script)],
            env=environment(
                WEFT_DEVICE="gpu",
                CUDA_MPS_PIPE_DIRECTORY=None,
                OMP_NUM_THREADS=1,
                XDG_CACHE_HOME=folder,  # for PyTorch's own dumps
            ),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            deadline = threading.Timer(DEADLINE_S, process.kill)  # `weft run` ends its ranks then.
            deadline.start()
            self.lines = [(time.monotonic(), line) for line in process.stdout]
            deadline.cancel()
        self.status, self.took_s = process.returncode, time.monotonic() - self.began

    def find(self, pattern):
        return [(at, match) for at, line in self.lines if (match := re.search(pattern, line))]

    def require(self, holds, text):
        if not holds:
            output = "".join(f"{at - self.began:8.3f} {line}" for at, line in self.lines)
            ending = f"status {self.status} after {self.took_s:.1f} s"
            pytest.fail(f"{text}; {ending}\n{output}", pytrace=False)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    with ThreadPoolExecutor(len(CASES)) as pool:
        yield {case: pool.submit(Job, case, tmp_path_factory.mktemp("failure")) for case in CASES}


@pytest.fixture(params=CASES)
def job(request, jobs):
    return jobs[request.param].result()


def test_the_diagnosis_is_on_the_screen_within_a_second(job, request, capsys):
    faults = job.find(r"fault at ([\d.]+)")
    diagnoses = job.find(rf"weft: .*{job.diagnosis}")
    job.require(faults, "the job never came to its fault")
    job.require(diagnoses, "there is no diagnosis")
    delay_s = diagnoses[0][0] - float(faults[0][1][1])
    with capsys.disabled():
        print(f"\n{request.node.callspec.id}: {delay_s:.3f} s, and over in {job.took_s:.0f} s")
    job.require(0 <= delay_s < DIAGNOSIS_LIMIT_S, f"the diagnosis took {delay_s:.3f} s")


def test_no_step_is_taken_on_bad_data(job):
    steps = sorted(
        match.groups() for _, match in job.find(r"rank (\d) step (\d) weights \[(.*?)\]")
    )
    wanted = [
        (str(rank), str(step), str(-3.0 * (step + 1)))
        for rank in range(RANKS)
        for step in range(GOOD_STEPS)
    ]
    job.require(steps == wanted, f"the steps were {steps}")


def test_the_job_ends_by_itself_with_a_failure_status(job):
    job.require(job.find("fault at"), "the job never came to its fault")
    job.require(job.took_s < DEADLINE_S and job.status > 0, "the job hung, or passed as good")
    if job.launcher is PATIENT:
        failed = {match[1] for _, match in job.find(r"rank (\d) (exited with|was ended by)")}
        job.require(len(failed) == RANKS, f"only these ranks failed: {failed}")
