"""Unmodified PyTorch's symmetric memory on its NCCL back end, with all ranks on one GPU."""

import pytest
from framework_launch import launch, needs_torch, scenarios, under_torchrun

SCRIPT = "pytorch_symmetric_job.py"
pytestmark = [pytest.mark.gpu, needs_torch]


@pytest.fixture(scope="module", params=[2, 4], ids="{}_ranks".format)
def job(request, tmp_path_factory):
    return launch(under_torchrun, SCRIPT, request.param, tmp_path_factory.mktemp("symmetric"))


def test_the_job_with_symmetric_memory_ends_cleanly(job):
    job.check_status()


@pytest.mark.parametrize("name", scenarios(SCRIPT))
def test_with_symmetric_memory(job, name):
    job.check(name)
