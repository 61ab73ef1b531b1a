"""Single layers of the library, through the C programs in this folder."""

import pytest
from unit.cases import each_case, run_case


@pytest.mark.parametrize("simd", ["none", "avx2", "avx512"])
@each_case("unit", "reduce")
def test_in_reductions(case, simd):
    run_case(case, simd)


@each_case("unit", "settings", "log", "json_read")
def test_in_the_base(case):
    run_case(case)


@each_case("unit", "beat", "ring", "queue", "mailbox", "status")
def test_in_the_protocols(case):
    run_case(case)


@each_case("unit", "proxy")
def test_in_the_proxy(case):
    run_case(case)


@each_case("unit", "session", "trees", "monitor")
def test_in_the_control_plane(case):
    run_case(case)
