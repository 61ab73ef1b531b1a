"""Running programs that have kernels of their own: on the GPU, or as host code on the stub."""

import harness
import pytest
from stub import stub

KEPT = {("stream", 1), ("host-registration", 1)}  # in each context, until the process ends

everywhere = pytest.mark.parametrize("device", ["stub", pytest.param("gpu", marks=pytest.mark.gpu)])


def command(device, program, **settings):
    """The words that start `program`, and the keywords for harness.run."""
    if device == "stub":
        return [f"{program}_on_stub"], stub.settings(**settings)
    return [harness.WEFT, "run", "--mps", "--", program], {"WEFT_DEVICE": "gpu", **settings}


def run_cases(device, hosts, *cases, leaks=False, **settings):
    """`hosts` has a letter for each rank. Returns what the ranks have logged."""
    program = harness.program("device_cases")
    if device == "stub":
        settings = {"STUB_PROMPT_DESTRUCTORS": 1, **settings}
        result, report = stub.run(f"{program}_on_stub", hosts, *cases, **settings)
        assert leaks or set(report.leaks) <= KEPT, report.leaks
    else:
        words, keywords = command(device, program, **settings)
        result = harness.run(*words, hosts, *cases, timeout=40, **keywords)
    assert result.stdout.splitlines() == [f"{case}: ok" for case in cases], result.stdout
    return result.stderr
