import pytest

from launchers.cluster import cluster


@pytest.fixture(scope="package")
def hosts():
    with cluster() as it:
        yield it
