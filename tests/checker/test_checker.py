"""The plan checker. proof.h says what it proves, and why one schedule is enough."""

import pytest
from unit.cases import each_case, run_case


@pytest.mark.parametrize("medium", ["host", "gpu", "pinned", "network", "proxied"])
@each_case("checker", "plans", "layouts")
def test_the_checker_proves_that(case, medium):
    run_case(case, medium)


@each_case("checker", "mutations", "host_mutations")
def test_the_checker_rejects(case):
    run_case(case)


@each_case("checker", "routes")
def test_across_hosts(case):
    run_case(case)
