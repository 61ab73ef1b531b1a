"""Finds and runs the cases of a C program that is built on cases.h."""

import re

import pytest
from harness import ROOT, program, run

SKIP_STATUS = 77


def each_case(folder, *names):
    """Gives a test `case`: a program of `folder`, and the name of a case in it."""
    found = []
    for name in names:
        source = (ROOT / "tests" / folder / f"{name}.c").read_text()
        listed = re.findall(r"^(?:CASE|MUTATION)\((\w+)", source, re.MULTILINE)
        assert listed, f"{name}.c has no cases"
        found += [pytest.param((f"{folder}_{name}", case), id=case) for case in listed]
    return pytest.mark.parametrize("case", found)


def run_case(case, *arguments, **settings):
    name, function = case
    result = run(program(name), function, *arguments, check=False, **settings)
    if result.returncode == SKIP_STATUS:
        pytest.skip(result.stdout.strip())
    print(result.stdout, end="")
    assert result.returncode == 0, result.stdout + result.stderr
