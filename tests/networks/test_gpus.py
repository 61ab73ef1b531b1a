"""The stub's GPUs over the back ends that read what was lent in place, and at their own pace."""

import pytest
from hosts.spread import networks_used
from stub import stub

from networks.jobs import run_programs
from networks.test_libfabric import FUSSY, OVER_TCP
from networks.test_plugins import FORCED

needs_libfabric = pytest.mark.skipif(not FUSSY.exists(), reason="this build lacks libfabric")


@pytest.mark.parametrize(
    ("name", "settings"),
    [("plugin", FORCED), pytest.param("libfabric", OVER_TCP, marks=needs_libfabric)],
)
def test_the_proxy_drives_any_network(name, settings):
    log = run_programs("max_bytes=500000", hosts=121, **stub.settings(**settings))
    used = networks_used(log)
    assert used and all(name in it for it in used), used
    assert "proxy threads: 1" in log
