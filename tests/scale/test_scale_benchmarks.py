"""The programs check their own results. These tests judge counts, and never times."""

import math

import pytest
from harness import BUILD, run
from hosts.namespaces import obstacle


def test_the_simulated_rounds_and_connections_grow_with_the_logarithm():
    rows = run(BUILD / "bench" / "simulate_scale", 33, 1000, 4097).stdout.splitlines()[2:]
    assert len(rows) == 12
    for ranks, step, rounds, messages, _, _, dials, _ in map(str.split, rows):
        bits = math.ceil(math.log2(int(ranks)))
        sweeps = {"gathers": 4, "consent": 2}.get(step, 1)
        assert 0 < int(rounds) <= 2 * sweeps * (bits + 1), (ranks, step)
        assert float(messages) <= 2 * bits, (ranks, step)
        assert int(dials) <= 4 * bits, (ranks, step)


def test_a_wide_job_in_namespaces_starts_with_few_descriptors_and_survives_a_death():
    if obstacle():
        pytest.skip(obstacle())
    result = run(BUILD / "bench" / "time_scale", 8, 40, timeout=200, WEFT_DIRECT_RANKS=None)
    most_descriptors = int(result.stdout.split()[-3])
    assert 0 < most_descriptors < 2 * 39  # That many would be lines to and from every peer.
