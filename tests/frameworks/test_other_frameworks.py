"""Unmodified nccl4py, CuPy and JAX under `weft run`, with all ranks on one GPU."""

import importlib.util
import sys

import pytest
from framework_launch import HERE
from harness import LIBRARY, WEFT, run, sanitizer_flags

RANKS = 3


def launch(script, packages, folder, device="gpu", **settings):
    for package in packages:
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"needs the Python package {package}")
    if sanitizer_flags():
        pytest.skip("Python cannot load a sanitized library")
    mps = "--mps" if device == "gpu" else "--no-mps"
    command = [WEFT, "run", mps, "-n", RANKS, sys.executable, HERE / script, folder, LIBRARY]
    result = run(*command, WEFT_DEVICE=device, WEFT_DEBUG="info", **settings)
    assert result.stdout.count("is done") == RANKS, result
    # Only Weft writes this, so NVIDIA's library cannot have done the work.
    assert result.stderr.count(f"Init COMPLETE: {RANKS} ranks via") >= RANKS, result


def test_nccl4py_sums_grows_and_suspends_on_the_cpu(tmp_path):
    launch("nccl4py_job.py", ["nccl"], tmp_path, "cpu")


@pytest.mark.gpu
def test_nccl4py_sums_grows_and_suspends(tmp_path):
    launch("nccl4py_job.py", ["nccl", "cupy"], tmp_path)


@pytest.mark.gpu
def test_cupy_runs_collectives(tmp_path):
    launch("cupy_job.py", ["cupy"], tmp_path)


@pytest.mark.gpu
def test_jax_runs_collectives(tmp_path):
    settings = {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    launch("jax_job.py", ["jax", "jax_plugins"], tmp_path, **settings)
