"""Writing dumps, through the C program in this folder."""

from unit.cases import each_case, run_case


@each_case("status", "dump")
def test_in_dumps(case, tmp_path):
    run_case(case, tmp_path)
