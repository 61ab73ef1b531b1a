"""The stub driver notices mistakes, and our declarations of the real one are right."""

import re
from pathlib import Path

import pytest
from harness import ROOT, program

from stub import stub

OLDEST_DRIVER = 12000


@pytest.mark.parametrize(
    ("mistake", "answer", "complaint"),
    [
        ("no_context", "INVALID_CONTEXT", "no current context"),
        ("allocation_in_capture", "STREAM_CAPTURE_INVALIDATED", "not allowed during a capture"),
        ("outside_event_in_capture", "STREAM_CAPTURE_ISOLATION", "outside its capture"),
        ("foreign_event", "INVALID_HANDLE", "differ in context"),
        ("foreign_kernel", "INVALID_HANDLE", "must be of the current context"),
        ("destroyed_stream", "INVALID_HANDLE", "has been destroyed"),
        ("device_added_twice", "INVALID_VALUE", "added already"),
        ("team_overfilled", "INVALID_VALUE", "is full"),
        ("outsider_bound", "INVALID_VALUE", "no device of the team"),
        ("private_memory_bound", "INVALID_VALUE", "needs shareable memory"),
        ("bound_past_the_end", "INVALID_VALUE", "pass the end"),
        ("bound_twice", "INVALID_VALUE", "has memory bound"),
        ("other_range_unbound", "INVALID_VALUE", "not exactly one binding"),
    ],
)
def test_the_stub_refuses_and_reports_a_mistake(mistake, answer, complaint):
    result, report = stub.run(
        program("stub_mistakes"), mistake, allow_misuse=True, STUB_MULTICAST=1
    )
    assert result.stdout.strip() == f"CUDA_ERROR_{answer}"
    assert len(report.misuses) == 1
    assert complaint in report.misuses[0]


def test_the_stub_stops_a_kernel_that_touches_memory_its_gpu_has_not_mapped():
    result, report = stub.run(
        program("stub_mistakes"), "foreign_memory", allow_misuse=True, check=False
    )
    assert result.returncode != 0
    assert "cannot reach" in report.misuses[0]


def test_the_stub_has_no_multicast_unless_asked():
    result, _ = stub.run(program("stub_mistakes"), "device_added_twice")
    assert result.stdout.strip() == "CUDA_ERROR_NOT_SUPPORTED"


def test_the_stub_holds_a_bind_up_until_all_devices_are_added_and_reports_its_leak():
    result, report = stub.run(program("stub_mistakes"), "bound_early", STUB_MULTICAST=1)
    assert result.stdout.strip() == "CUDA_SUCCESS"
    assert dict(report.leaks) == {"stream": 1, "memory-handle": 2, "multicast-binding": 1}


def test_the_stub_stops_a_multicast_access_before_all_have_bound():
    command = [program("stub_mistakes"), "used_before_all_have_bound"]
    result, report = stub.run(*command, allow_misuse=True, check=False, STUB_MULTICAST=1)
    assert result.returncode != 0
    assert "GPU 1 has bound no memory" in report.misuses[0]


def test_the_stub_reports_leaks_and_contexts():
    _, report = stub.run(program("stub_mistakes"), "leak", CUDA_VISIBLE_DEVICES="5,2")
    assert dict(report.leaks) == {"stream": 1, "device-memory": 1}
    assert list(report.contexts.values()) == [[5, 2]]


def entry_points():
    """(name, suffix) for each row of WF_CU_FUNCTIONS. abi.cpp checks the rest of that header."""
    header = (ROOT / "src" / "driver" / "cuda.h").read_text()
    header = header.split("#define WF_CU_OPTIONAL_FUNCTIONS")[0]
    rows = re.findall(r"^ +X\((cu\w+), (\w*),", header, re.MULTILINE)
    assert ("cuInit", "") in rows
    return rows


def test_each_entry_point_is_the_newest_of_its_name_that_driver_525_has():
    """The toolkit has a typedef for each revision of a function, named for its first driver."""
    stub.require()
    headers = Path((stub.FOLDER / "headers").read_text())
    typedefs = (headers / "cudaTypedefs.h").read_text()
    for name, suffix in entry_points():
        versions = {int(version) for version in re.findall(rf"PFN_{name}_v(\d+)\)", typedefs)}
        revisions = sum(version <= OLDEST_DRIVER for version in versions)
        assert revisions > 0, f"{name} is too new"
        assert int(suffix.removeprefix("_v") or 1) >= revisions, f"{name}{suffix} is superseded"


def test_the_stub_has_each_entry_point():
    stub.require()
    image = stub.DRIVER.read_bytes()
    for name, suffix in entry_points():
        assert f"\0{name}{suffix}\0".encode() in image
