"""Unmodified PyTorch under `weft run --mps -- torchrun`, with all ranks on one GPU."""

import pytest
from framework_launch import launch, needs_torch, scenarios, under_torchrun

SCRIPT = "pytorch_job.py"
pytestmark = [pytest.mark.gpu, needs_torch]


@pytest.fixture(scope="module", params=[2, 4], ids="{}_ranks".format)
def job(request, tmp_path_factory):
    return launch(under_torchrun, SCRIPT, request.param, tmp_path_factory.mktemp("pytorch"))


def test_the_pytorch_job_ends_cleanly(job):
    job.check_status()


@pytest.mark.parametrize("name", scenarios(SCRIPT))
def test_under_pytorch(job, name):
    job.check(name)
