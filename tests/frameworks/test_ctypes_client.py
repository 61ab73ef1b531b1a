"""A client that uses Weft as vLLM does, with all ranks on one GPU."""

import pytest
from framework_launch import launch, needs_torch, scenarios, without_preload

SCRIPT = "ctypes_client.py"
pytestmark = [pytest.mark.gpu, needs_torch]


@pytest.fixture(scope="module", params=[2, 4], ids="{}_ranks".format)
def job(request, tmp_path_factory):
    return launch(without_preload, SCRIPT, request.param, tmp_path_factory.mktemp("ctypes"))


def test_the_ctypes_client_ends_cleanly(job):
    job.check_status()


@pytest.mark.parametrize("name", scenarios(SCRIPT))
def test_through_ctypes(job, name):
    job.check(name)
