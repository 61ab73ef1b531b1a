"""Running NVSHMEM programs as jobs: on the GPU, or as host code on the stub."""

import harness
import pytest
from device.jobs import KEPT, everywhere
from stub import stub

__all__ = ["HEAPS", "LIBRARY", "everywhere", "launcher", "lines_of", "run", "run_host_cases"]

LIBRARY = harness.LIBRARY.with_name("libnvshmem_host.so.3")
ON_ITS_HOST = 'NCCL_HOSTID=${TEST_LAYOUT:RANK:1} exec "$@"'

# The settings for each kind of heap.
HEAPS = {
    "growing": {},
    "static": {"NVSHMEM_DISABLE_CUDA_VMM": 1, "NVSHMEM_SYMMETRIC_SIZE": "64M"},
    "host": {
        "NVSHMEM_HEAP_KIND": "SYSMEM",
        "NVSHMEM_SYMMETRIC_SIZE": "64M",
        "STUB_HOST_ATOMICS": 1,
    },
}


def every_layout_and_heap(*exhaustive):
    """The stub is slow, and there a heap takes the same paths on every layout that the mixed one
    has. Its `exhaustive` rows, such as "abcd-growing", are left to `make full-test`."""
    layouts = ("aa", "ab", "aaaa", "abcd", "aabb")
    pairs = [(hosts, heap) for hosts in layouts for heap in HEAPS]
    rows = [
        pytest.param("stub", *it, marks=[pytest.mark.exhaustive] * ("-".join(it) in exhaustive))
        for it in pairs
        if "aabb" in it or "growing" in it
    ]
    rows += [pytest.param("gpu", *it, marks=pytest.mark.gpu) for it in pairs]
    return pytest.mark.parametrize(("device", "hosts", "heap"), rows)


def launcher(device, hosts, dies=False):
    """`hosts` has a letter for each PE, which names its host, as in "aabb". A PE that `dies` with a
    kernel running can give MPS's other clients CUDA errors, so such a job goes without it."""
    mps = "--no-mps" if device == "stub" or dies else "--mps"
    placed = ["env", f"TEST_LAYOUT={hosts}", "bash", "-c", ON_ITS_HOST, "pe"]
    return [harness.WEFT, "run", mps, "-n", len(hosts), "--", *placed]


def run(device, hosts, name, *arguments, leaks=False, libraries=1, dies=False, **options):
    """harness.run for a program of add_cuda_program. On the stub, a job that succeeds must have
    given back what it took from the driver, unless it `leaks`. Each of Weft's `libraries` that
    it has used keeps a little."""
    program = harness.program(name)
    if device == "gpu":
        options = {"timeout": 30, "WEFT_DEVICE": "gpu", **options}
        return harness.run(*launcher(device, hosts, dies), program, *arguments, **options)
    options = {"STUB_PROMPT_DESTRUCTORS": 1, **options}
    result, report = stub.run(*launcher(device, hosts), f"{program}_on_stub", *arguments, **options)
    kept = {(kind, count * libraries) for kind, count in KEPT}
    assert leaks or result.returncode != 0 or set(report.leaks) <= kept, report.leaks
    return result


def lines_of(result, pe):
    return [line for line in result.stderr.splitlines() if f" rank {pe}: " in line]


def run_host_cases(device, hosts, *cases, **options):
    """Runs cases of nvshmem_host_cases, which all PEs must pass."""
    result = run(device, hosts, "nvshmem_host_cases", *cases, **options)
    assert sorted(result.stdout.splitlines()) == sorted(f"{it}: ok" for it in cases * len(hosts))
    return result
