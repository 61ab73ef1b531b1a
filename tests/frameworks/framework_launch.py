"""pytest's side of a framework job: one launch runs every scenario of a script on every rank."""

import importlib.util
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import LIBRARY, WEFT, run

HERE = Path(__file__).resolve().parent
LAUNCH_TIMEOUT_S = 120  # A backstop: the ranks end themselves much sooner when they hang.

needs_torch = pytest.mark.skipif(
    importlib.util.find_spec("torch") is None, reason="PyTorch is not installed"
)

_hung = set()


def scenarios(script):
    """Reads the names from the text, so that pytest need not import PyTorch."""
    text = (HERE / script).read_text()
    return re.findall(r"^@scenario\ndef (\w+)", text, re.MULTILINE)


@dataclass
class Job:
    ranks: int
    folder: Path
    process: subprocess.CompletedProcess

    def check(self, name):
        files = [self.folder / f"{name}.{rank}" for rank in range(self.ranks)]
        faults = [f"rank {r}: {f.read_text()}" for r, f in enumerate(files) if _has_text(f)]
        if not any(file.exists() for file in files):
            faults.append("the job ended before this scenario; the first failure says why")
        print(*re.findall(rf"^{name}: .*", self.process.stdout, re.MULTILINE), sep="\n")
        if faults or not all(file.exists() for file in files):
            pytest.fail("\n".join(faults) or "some ranks never began it", pytrace=False)

    def check_status(self):
        if self.process.returncode != 0:
            output = self.process.stdout + self.process.stderr[:8000]
            pytest.fail(f"the job gave {self.process.returncode}\n{output}", pytrace=False)


def _has_text(file):
    return file.exists() and file.stat().st_size > 0


def torchrun(ranks):
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [*command, *loopback]


def under_torchrun(ranks):
    return [WEFT, "run", "--mps", "--", *torchrun(ranks)]


def without_preload(ranks):
    """`weft run` gives the ranks and MPS; `env` takes Weft out of the loader's way again."""
    restored = [f"{v}={os.environ.get(v, '')}" for v in ("LD_PRELOAD", "LD_LIBRARY_PATH")]
    return [WEFT, "run", "--mps", "-n", ranks, "--", "env", *restored, sys.executable]


def launch(launcher, script, ranks, folder, device="gpu", **settings):
    if (script, device) in _hung:
        pytest.fail("not started, since this job hung with fewer ranks", pytrace=False)
    process = run(
        *launcher(ranks),
        HERE / script,
        folder,
        LIBRARY,
        timeout=LAUNCH_TIMEOUT_S,
        check=False,
        WEFT_DEVICE=device,
        NCCL_DEBUG="warn",
        NCCL_IB_DISABLE=1,
        NCCL_RAS_ENABLE=0,
        GLOO_SOCKET_IFNAME="lo",
        OMP_NUM_THREADS=1,
        PYTHONUNBUFFERED=1,
        **settings,
    )
    if any("Timeout (" in file.read_text() for file in folder.glob("*.[0-9]")):
        _hung.add((script, device))
    return Job(ranks, folder, process)
