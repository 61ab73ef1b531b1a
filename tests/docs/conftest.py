import pytest
from harness import sanitizer_flags


@pytest.fixture(autouse=True, scope="package")
def plain_build():
    if sanitizer_flags():
        pytest.skip("the manual's commands are for a build without a sanitizer")
