"""What makes the sanitizers cheaper must not blind them."""

import harness
import pytest

MISTAKES = {
    "overflows_an_integer": "undefined",
    "shifts_too_far": "undefined",
    "loads_unaligned": "undefined",
    "overruns_a_block": "address",
    "leaks": "address",
    "races": "thread",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_fails_the_program_and_is_located(mistake):
    if not any(MISTAKES[mistake] in flag for flag in harness.sanitizer_flags()):
        pytest.skip(f"needs a build with WEFT_SANITIZE={MISTAKES[mistake]}")
    result = harness.run(harness.program("sanitizer_mistakes"), mistake, check=False)
    assert result.returncode > 0
    assert "Sanitizer" in result.stderr or "runtime error" in result.stderr
    assert "mistakes.c:" in result.stderr
