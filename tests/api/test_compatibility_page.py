"""The table of docs/compatibility.md against the library."""

import re

from harness import ROOT, program, run
from nccl_names import FUNCTIONS

PAGE = (ROOT / "docs" / "compatibility.md").read_text()
TABLE = PAGE.split("## Functions, settings and plugins")[1].split("\n## ")[0]
ROWS = re.findall(r"^\| (.+?) \| (\w+) \|(.*)\|$", TABLE, re.M)[1:]
LISTED = [
    (name, state) for names, state, _ in ROWS for name in re.findall(r"`(nccl[A-Za-z0-9]+)`", names)
]


def test_every_function_is_listed_once():
    assert sorted(name for name, _ in LISTED) == sorted(FUNCTIONS)


def test_every_row_has_a_state_and_says_how_it_differs():
    assert {state for _, state, _ in ROWS} == {"works", "differs", "missing"}
    assert [names for names, state, note in ROWS if state == "differs" and not note.strip()] == []


def test_the_functions_that_are_called_missing_are_those_that_are_refused():
    refused = run(program("refusals"), *sorted(FUNCTIONS)).stdout.split()
    assert refused == sorted(name for name, state in LISTED if state == "missing")
