"""The scenarios of tests/api on ranks that a launcher has started (suites.py).

Those that have threads as their ranks, or one thread for all ranks, need no launcher.
"""

import re
import sys

import harness
import pytest
from hosts import spread

from launchers import suites

sys.path.insert(0, str(harness.ROOT / "tests" / "api"))

from scenario_jobs import PROGRAM, Batch, Job  # noqa: E402
from test_api_spread import LEFT_OUT, is_random, jobs  # noqa: E402


def launched_jobs():
    """The reference must know the hosts, round which the launcher deals the ranks."""
    texts = (re.sub(r"hosts=\d+", "hosts=123", it.text) for it in jobs())
    return [Job("processes", text) for text in dict.fromkeys(texts)]


@pytest.mark.skipif(not suites.LAUNCHER, reason="`make slurm-test` and `mpirun-test` run these")
@pytest.mark.parametrize("it", launched_jobs() if suites.LAUNCHER else [None], ids=str)
def test_the_scenarios_hold_under_a_launcher(it, tmp_path):
    for start, why in LEFT_OUT.items():
        if it.text.startswith(start):
            spread.skip(why)
    ranks = int(harness.run(PROGRAM, "size", it.text).stdout)
    own = {**spread.network_settings(), "WEFT_DEBUG": "info", "TEST_BOARD": tmp_path / "board"}
    words = (*suites.command(ranks), PROGRAM, it.mode, it.text)
    result = harness.run(*words, check=False, **suites.hosts().settings(**own))
    Batch([it], lambda *_: result).check(it)
    used = spread.networks_used(result.stderr)
    assert all(spread.NET in name for name in used), used
    assert used or not is_random(it)
