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


# The first makes the process group, and the last ends it.
ACROSS_HOSTS = [
    "the_process_group_is_a_weft_communicator",
    "batched_sends_and_receives_match_in_order",
    "captured_graphs_replay_between_eager_calls",
    "ddp_trains_to_the_weights_of_one_process",
    "a_second_world_connects_lazily_and_shuts_down",
]


@pytest.mark.parametrize("hosts", ["ab", "aabb", "aaab"])
def test_pytorch_trains_across_hosts(hosts, tmp_path):
    chosen = {"JOB_HOSTS": hosts, "JOB_SCENARIOS": " ".join(ACROSS_HOSTS), "WEFT_DEBUG": "info"}
    job = launch(under_torchrun, SCRIPT, len(hosts), tmp_path, **chosen)
    for name in ACROSS_HOSTS:
        job.check(name)
    job.check_status()
    assert job.process.stderr.count(f"{len(hosts)} ranks via TCP") >= len(hosts)
