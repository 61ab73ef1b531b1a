"""A failed test can be understood from a short piece of the log."""

import json
import shutil
import sys
import tempfile

import pytest
from harness import ROOT, run

SAMPLE = """
import pytest
def test_good(): pass
def test_bad(): raise ValueError("first\\nsecond")
def test_unready(missing): pass
"""


@pytest.fixture
def message_of(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def message_of(script, *words):
        with pytest.raises(AssertionError) as failure:
            run("sh", "-c", script, *words)
        return str(failure.value).splitlines()

    return message_of


def test_the_status_and_stderr_come_first_and_a_file_has_what_is_left_out(message_of, tmp_path):
    lines = message_of("seq 1000; seq -f e%g 1000 >&2; exit 3")
    assert lines[0] == "exit status 3: e1000"
    assert lines.index("e1") < lines.index("e1000") < lines.index("1000") < len(lines) < 70
    (file,) = tmp_path.iterdir()
    assert lines[-1].endswith(str(file))
    assert {"500", "e500"} <= set(file.read_text().splitlines())


def test_a_failed_check_of_the_doctor_is_in_the_first_line(message_of):
    checks = [{"id": f"c{i}", "status": "pass", "detail": "fine"} for i in range(50)]
    checks[25] |= {"status": "fail", "detail": "broken"}
    report = json.dumps({"hosts": [{"host": "b", "checks": checks}]}, indent=2)
    lines = message_of('echo "$0"; echo noise >&2; exit 1', report)
    assert lines[0] == "exit status 1: b: c25: broken"


@pytest.mark.parametrize("flags", [[], ["--numprocesses=1"]], ids=["alone", "with a worker"])
def test_ci_names_the_failed_tests_just_above_its_table(tmp_path, flags):
    """In a copy, whose step "includes" runs the sample."""
    if flags:
        pytest.importorskip("xdist")
    for name in (".ci/run", "tests/conftest.py", "tests/harness.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "tests/test_sample.py").write_text(SAMPLE)
    (tmp_path / "tools").mkdir()
    words = [sys.executable, "-m", "pytest", "--rootdir=.", *flags, "tests"]
    (tmp_path / "tools/check_includes.py").write_text(f"import os; os.execv({words[0]!r}, {words})")
    result = run(tmp_path / ".ci/run", "includes", check=False, PYTEST_ADDOPTS=None)
    heading, bad, unready, rule, step, total = result.stdout.splitlines()[-6:]
    assert (heading, rule, total) == ("==== failed tests", "====", "0 passed, 1 failed")
    assert bad == "includes: tests/test_sample.py::test_bad - ValueError: first"
    assert unready.startswith("includes: tests/test_sample.py::test_unready")
    assert (result.returncode, step.split()[:2]) == (1, ["includes", "FAILED"])
