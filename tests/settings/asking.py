"""What `weft info` and a job make of their settings."""

import functools
import json
import os

import pytest
from harness import WEFT, program, run

# A folder on top of /etc that only the command sees.
OWN_ETC = 'mount -t overlay overlay -o "lowerdir=$0:/etc" /etc && exec "$@"'


def info(*launcher, status=0, **settings):
    result = run(*launcher, WEFT, "info", "--json", check=False, **settings)
    assert result.returncode == status, result
    return json.loads(result.stdout)


def value(found, name):
    setting = found["settings"][name]
    return setting["value"], setting["source"], setting["origin"]


def lone_rank(*launcher, check=True, **settings):
    return run(*launcher, program("sum_of_ranks"), check=check, **settings)


def ranks(count, **settings):
    return run(WEFT, "run", "-n", count, program("sum_of_ranks"), **settings)


@functools.cache
def _can_mount():
    trial = ["unshare", "--mount", "sh", "-c", OWN_ETC, os.path.dirname(__file__), "true"]
    return run("env", *trial, check=False).returncode == 0


def with_system_file(folder, text):
    """A launcher under which /etc/nccl.conf has `text`. The real /etc is not touched."""
    if not _can_mount():
        pytest.skip("needs a mount namespace and overlayfs")
    (folder / "etc").mkdir()
    (folder / "etc" / "nccl.conf").write_text(text)
    return ["unshare", "--mount", "sh", "-c", OWN_ETC, folder / "etc"]
