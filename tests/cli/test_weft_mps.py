"""The private MPS of `weft run`: on the stub driver with a mock daemon, and on a real GPU."""

import os
import shutil
from pathlib import Path

import pytest
from harness import WEFT, run
from launching import exists, launch, read_line, read_to_end, spares_a_stopped_bystander
from stub import stub

CONTROL = """#!/bin/sh
if [ "$1" = -d ]; then
    echo "start $CUDA_VISIBLE_DEVICES" >>"$MOCK/calls"
    [ "$MOCK_FAULT" = start ] && echo "no luck" >&2 && exit 1
    touch "$CUDA_MPS_PIPE_DIRECTORY/control" "$CUDA_MPS_LOG_DIRECTORY/control.log"
    setsid sleep 600 &
    echo $! >"$MOCK/daemon"
else
    [ "$MOCK_FAULT" = quit ] && exec sleep 600
    read word
    kill "$(cat "$MOCK/daemon")" && echo "$word" >>"$MOCK/calls"
fi
"""
SHOW = ["sh", "-c", 'echo "${CUDA_MPS_PIPE_DIRECTORY-none}" "${CUDA_VISIBLE_DEVICES-all}"']
needs_real_mps = pytest.mark.skipif(
    not shutil.which("nvidia-cuda-mps-control") or "CUDA_MPS_PIPE_DIRECTORY" in os.environ,
    reason="needs nvidia-cuda-mps-control, and no MPS running",
)


class Mock:
    """A machine with two visible GPUs."""

    def __init__(self, folder):
        self.folder = folder
        control = folder / "nvidia-cuda-mps-control"
        control.write_text(CONTROL)
        control.chmod(0o755)
        self.settings = stub.settings(
            PATH=f"{folder}{os.pathsep}{os.environ['PATH']}",
            MOCK=folder,
            CUDA_VISIBLE_DEVICES="3,6",
            CUDA_MPS_PIPE_DIRECTORY=None,
        )

    def run(self, *words, **settings):
        return run(WEFT, "run", "--quiet", *words, check=False, **{**self.settings, **settings})

    def calls(self):
        path = self.folder / "calls"
        return path.read_text().splitlines() if path.exists() else []

    def daemon_lives(self):
        return exists((self.folder / "daemon").read_text())


@pytest.fixture
def mock(tmp_path):
    return Mock(tmp_path)


@pytest.mark.parametrize("options", ["-n 3", "--mps", "--mps -n 2"])
def test_mps_runs_for_as_long_as_the_job(mock, options):
    result = mock.run(*options.split(), *SHOW)
    assert (result.returncode, result.stderr) == (0, "")
    (line,) = set(result.stdout.splitlines())
    folder, devices = line.split()
    assert ("weft-mps-" in folder, devices) == (True, "all")
    assert mock.calls() == ["start 3,6", "quit"]
    assert not mock.daemon_lives()
    assert not Path(folder).exists()


@pytest.mark.parametrize(
    ("options", "device"), [("-n 2", "gpu"), ("-n 3 --no-mps", "gpu"), ("--mps -n 3", "cpu")]
)
def test_no_mps_is_started_where_none_is_wanted(mock, options, device):
    result = mock.run(*options.split(), *SHOW, WEFT_DEVICE=device)
    assert set(result.stdout.splitlines()) == {"none 3,6"}
    assert mock.calls() == []


def test_an_mps_that_the_environment_names_is_used_and_left_running(mock):
    result = mock.run("--mps", WEFT, "run", "-n", 3, *SHOW)
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 3)
    assert mock.calls() == ["start 3,6", "quit"]


def test_the_launcher_never_opens_the_driver(mock):
    with launch("-n", 3, "sh", "-c", "echo $PPID; cat", **mock.settings) as (process, output):
        for pid in (process.pid, read_line(output)):
            assert "libcuda" not in Path(f"/proc/{pid}/maps").read_text()


def test_mps_that_does_not_start_is_an_error_if_asked_for_and_else_a_warning(mock):
    asked = mock.run("--mps", *SHOW, MOCK_FAULT="start")
    assert (asked.returncode, asked.stdout) == (1, "")
    assert "no luck" in asked.stderr
    implied = mock.run("-n", 3, *SHOW, MOCK_FAULT="start")
    assert (implied.returncode, implied.stdout) == (0, "none 3,6\n" * 3)
    assert "take turns" in implied.stderr


def test_mps_that_does_not_quit_is_killed(mock):
    assert mock.run("--mps", "sh", "-c", "exit 4", MOCK_FAULT="quit").returncode == 4
    assert not mock.daemon_lives()


def test_a_stopped_process_in_the_same_group_survives_a_job_with_mps(mock):
    assert spares_a_stopped_bystander("--mps", **mock.settings)


def test_mps_is_told_to_quit_when_weft_is_killed(mock):
    script = "echo $CUDA_MPS_PIPE_DIRECTORY; exec sleep 600"
    with launch("--mps", "sh", "-c", script, **mock.settings) as (process, output):
        folder = read_line(output)
        process.kill()
        read_to_end(output)
    assert mock.calls() == ["start 3,6", "quit"]
    assert not Path(folder).exists()


@pytest.mark.gpu
@needs_real_mps
def test_a_real_daemon_answers_during_the_job():
    script = """echo get_default_active_thread_percentage | nvidia-cuda-mps-control &&
                echo $CUDA_MPS_PIPE_DIRECTORY"""
    result = run(WEFT, "run", "--mps", "sh", "-c", script, WEFT_DEVICE="gpu")
    percentage, folder = result.stdout.split()
    assert float(percentage) > 0
    assert not Path(folder).exists()


@pytest.mark.gpu
@needs_real_mps
def test_a_stopped_process_in_the_same_group_survives_a_job_with_a_real_mps():
    assert spares_a_stopped_bystander("--mps", WEFT_DEVICE="gpu")
