import ctypes
import gc
import os

import pytest
from harness import WIDTH, has_gpu

SHARED_JOBS = {"batch", "batch_across_hosts", "job", "jobs", "outcomes"}  # fixtures of a module


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        hide_kernel_symbols()


def hide_kernel_symbols():
    """libfabric reads them all in every rank, to learn what verbs can do, and that takes longer
    than most tests. Where it is allowed, the tests get mounts of their own, with an empty list."""
    libc = ctypes.CDLL(None)
    new_mounts, bind, all_follow_the_machine = 0x20000, 0x1000, 0x84000  # MS_REC | MS_SLAVE
    if has_gpu() or libc.unshare(new_mounts) != 0:
        return
    if libc.mount(None, b"/", None, ctypes.c_ulong(all_follow_the_machine), None) == 0:
        libc.mount(b"/dev/null", b"/proc/kallsyms", None, ctypes.c_ulong(bind), None)


def pytest_collection_finish():
    gc.freeze()  # Thousands of tests last to the end, and need not be searched for cycles.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("needs an NVIDIA GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """With --dist=loadgroup, tests that share a job stay on one worker."""
    if not config.getoption("loadgroup", False):
        return
    for item in items:
        if shared := sorted(SHARED_JOBS.intersection(item.fixturenames)):
            parameters = getattr(getattr(item, "callspec", None), "params", {})
            which = "" if shared[-1] == "jobs" else parameters.get(shared[-1], "")
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{shared[-1]}{which}"))


def pytest_terminal_summary(terminalreporter, config):
    """Adds a line for each failure to the file $WEFT_TEST_FAILURES, for .ci/run to repeat."""
    path = os.environ.get("WEFT_TEST_FAILURES")
    if not path or hasattr(config, "workerinput"):  # A worker of xdist passes its reports on.
        return
    with open(path, "a", errors="backslashreplace") as file:
        for report in terminalreporter.getreports("failed") + terminalreporter.getreports("error"):
            crash = getattr(report.longrepr, "reprcrash", None)
            lines = crash.message.splitlines() if crash else str(report.longrepr).splitlines()[-1:]
            print(" - ".join([report.nodeid, *lines[:1]])[:WIDTH], file=file)
