import shutil

import pytest


@pytest.fixture
def tmp_path(tmp_path):
    """The made-up machines are 50,000 files in all, which take minutes to delete once on disk."""
    yield tmp_path
    shutil.rmtree(tmp_path, ignore_errors=True)
