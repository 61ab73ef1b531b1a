"""examples/train_through_failure.c must reach the weights of one undisturbed process."""

import re
import signal

import pytest
from harness import WEFT, program, run
from hosts import spread
from stub import stub

RANKS = 4


def expected_line():
    xs = [2 * i / 1000 - 1 for i in range(1000)]
    ys = [3 * x + 2 + (i % 7 - 3) / 10 for i, x in enumerate(xs)]
    slope = offset = 0.0
    for _ in range(100):
        errors = [slope * x + offset - y for x, y in zip(xs, ys, strict=True)]
        slope -= 0.1 * sum(e * x for e, x in zip(errors, xs, strict=True)) / 1000
        offset -= 0.1 * sum(errors) / 1000
    return slope, offset


def train(deaths, *, name="train_through_failure", mps="--no-mps", wrapper=(), **settings):
    words = [word for death in deaths.items() for word in death]
    command = [WEFT, "run", "-n", RANKS, mps, "--keep-going", *wrapper, program(name), *words]
    result = run(*command, check=False, **settings)
    assert result.returncode == (128 + signal.SIGKILL if deaths else 0), result
    survivors = RANKS - len(deaths)
    lines = sorted(re.findall(r"rank (\d) of (\d): y = (\S+) x \+ (\S+)", result.stdout))
    assert [line[:2] for line in lines] == [(str(r), str(survivors)) for r in range(survivors)]
    for line in lines:
        assert tuple(map(float, line[2:])) == pytest.approx(expected_line(), abs=1e-10), result
    assert "exited with status" not in result.stderr, result


@pytest.mark.parametrize(
    "deaths", [{}, {0: 20, 2: 45}, {1: 0, 3: 0}, {0: 99, 1: 98, 2: 99}], ids=str
)
def test_training_goes_on_through_killed_ranks(deaths):
    train(deaths)


def test_training_goes_on_across_hosts():
    """`weft run` has one machine, so these hosts are values of NCCL_HOSTID."""
    wrapper = ["sh", "-c", 'NCCL_HOSTID=$((RANK % 3)) exec "$0" "$@"']
    train({0: 20, 2: 45}, wrapper=wrapper, **spread.network_settings())


def test_survivors_that_are_one_step_apart_get_together():
    train({3: 50}, name="train_one_step_apart")


def test_training_goes_on_with_the_stub_driver():
    train({0: 20, 2: 45}, **stub.settings())


@pytest.mark.gpu
def test_training_goes_on_with_a_gpu():
    """The ranks die between two steps, with no work on the GPU, as MPS requires."""
    train({0: 20, 2: 45}, mps="--mps", WEFT_DEVICE="gpu")
