"""GPUDirect RDMA over the test plugin and the fussy libfabric, whose gpu_memory.h says how.

verbs/test_gpudirect.py has what all back ends share: the vote, the levels and the kernels' part.
"""

import contextlib
import re
import time

import pytest
from cli.launching import DEADLINE_S
from faults.puppets import add_communicator, all_do, device_settings, started, tell_all
from hosts import spread
from stub import stub
from stub.test_eight_gpus import run
from verbs.machines import Machine
from verbs.test_gpudirect import STAGING, SWITCH, gpu_mappings, paths, paths_of, warnings_of

from networks.jobs import run_programs
from networks.test_gpus import needs_libfabric
from networks.test_libfabric import FUSSY, OVER_TCP
from networks.test_plugins import FORCED, OLDEST

OFFER = {"TEST_POINTERS": "peermem dmabuf", "NCCL_NET_GDR_LEVEL": "SYS", "WEFT_DEBUG": "info"}
PLUGIN = {**FORCED, **OFFER}
EFA = {
    **OVER_TCP,
    **OFFER,
    "LD_LIBRARY_PATH": FUSSY,
    "TEST_PROVIDER": "efa",
    "TEST_MR_MODE": "VIRT_ADDR ALLOCATED PROV_KEY HMEM LOCAL",
    "TEST_MINOR": 22,
}
CXI = {**EFA, "TEST_PROVIDER": "cxi", "TEST_MR_MODE": "ENDPOINT ALLOCATED"}
ORDERLY = {"STUB_ORDERS_RDMA": 1, "TEST_POINTERS": "peermem orderly"}


def case(name, network, *rest):
    marks = [needs_libfabric] if "TEST_PROVIDER" in network else []
    return pytest.param(network, *rest, id=f"{network['WEFT_NET']}-{name}", marks=marks)


def on_stub(network):
    return spread.overlay(network, stub.settings())


def is_direct(names):
    (name,) = names
    return name.endswith("/GDRDMA")


def await_equal_mappings(one, other):
    """A slow free is deferred."""
    deadline = time.monotonic() + DEADLINE_S
    while len(set(counts := [gpu_mappings(one), gpu_mappings(other)])) > 1:
        assert time.monotonic() < deadline, counts
        time.sleep(0.05)


@contextlib.contextmanager
def job(network, odd, ranks=2):
    """`odd` has settings for the last rank."""
    places = {i: {**on_stub(network), "NCCL_HOSTID": i} for i in range(ranks)}
    places[ranks - 1].update(odd)
    with started(ranks, "stub", odd=places) as puppets:
        add_communicator(puppets, 0)
        yield puppets


@pytest.mark.parametrize(
    ("network", "hosts"),
    [
        case("threads", {**PLUGIN, "WEFT_PROXY_THREADS": 2}, 121),
        case("small", {**PLUGIN, "TEST_MISCHIEF": "small"}, 12),
        case("efa", EFA, 12),
        case("cxi", CXI, 121),
    ],
)
def test_random_programs_match_the_reference(network, hosts):
    options = {"hosts": hosts, "ranks": len(str(hosts)), **on_stub(network)}
    log = run_programs("max_bytes=200000", "programs=1", **options)
    assert is_direct(paths(log)) and STAGING not in log


@pytest.mark.parametrize("network", [case("abort", PLUGIN), case("abort", EFA)])
def test_an_ending_leaks_nothing(network):
    result, _ = run("abort", "processes", "ab", **on_stub(network))
    assert is_direct(paths(result.stderr))


@pytest.mark.parametrize(
    ("network", "odd", "way"),
    [
        case("v8", {**PLUGIN, "NCCL_NET_PLUGIN": OLDEST}, {"TEST_POINTERS": "dmabuf"}, "DMA-BUF"),
        case("refused", PLUGIN, {"TEST_MISCHIEF": "regMrDmaBuf"}, "nvidia_peermem"),
        case("unflushed", PLUGIN, {**ORDERLY, "TEST_MISCHIEF": "iflush"}, "nvidia_peermem"),
        case("forced", PLUGIN, {**ORDERLY, "TEST_POINTERS": "dmabuf forced"}, "DMA-BUF"),
        case("1.18", EFA, {"TEST_MINOR": 18}, "nvidia_peermem"),
        case("unflushed", CXI, {**ORDERLY, "TEST_MISCHIEF": "unread"}, "nvidia_peermem"),
    ],
)
def test_each_rank_registers_and_flushes_in_its_own_way(network, odd, way):
    with job(network, odd) as puppets:
        all_do(puppets, "check 100000")
        assert is_direct(paths_of(puppets))
        for puppet, its_way in zip(puppets, ["DMA-BUF", way], strict=True):
            assert f"registered GPU memory through {its_way}" in "".join(puppet.log())


@pytest.mark.parametrize(
    ("network", "odd", "words"),
    [
        case("blind", PLUGIN, {"TEST_MISCHIEF": "blind"}, r"peermem \(regMr .*\(regMrDmaBuf "),
        case("astray", PLUGIN, {"TEST_MISCHIEF": "astray"}, "left other bytes in GPU 0"),
        case("short", PLUGIN, {"TEST_MISCHIEF": "short"}, "delivered 8191 bytes of 8192"),
        case("iflush", PLUGIN, {"TEST_MISCHIEF": "iflush"}, "cannot reach .*iflush was told"),
        case("unflushed", PLUGIN, {"STUB_ORDERS_RDMA": 1}, "left other bytes in GPU 0"),
        case("old", EFA, {"TEST_MINOR": 17}, "release 1.17; install 1.18"),
        case("host", EFA, {"TEST_POINTERS": None}, "efa on lo takes no GPU memory"),
        case("copies", CXI, {"TEST_MISCHIEF": "needs_cuda"}, "without calling CUDA.*GDRCopy"),
        case("blind", CXI, {"TEST_MISCHIEF": "blind"}, r"peermem \(fi_mr_regattr .*nor as a"),
        case("unflushed", EFA, {"STUB_ORDERS_RDMA": 1}, "left other bytes in GPU 0"),
    ],
)
def test_trouble_on_one_rank_has_all_stage_and_warns_once(network, odd, words):
    with job(network, odd) as puppets:
        all_do(puppets, "check 100000")
        assert not is_direct(paths_of(puppets)) and not warnings_of(puppets[0])
        if odd.get("TEST_MISCHIEF") in ("iflush", "short"):  # The send may still be out.
            all_do(puppets, "destroy")
            await_equal_mappings(*puppets)
        assert gpu_mappings(puppets[0]) == gpu_mappings(puppets[1])
        (warning,) = warnings_of(puppets[1])
        assert re.search(words, warning), warning


def test_a_test_write_that_never_ends_keeps_its_memory_until_the_plugin_is_closed():
    with job(PLUGIN, {"TEST_MISCHIEF": "stuck", "WEFT_PEER_TIMEOUT": 4}) as puppets:
        all_do(puppets, "check 100000")
        assert "a test write has not ended" in warnings_of(puppets[1])[0]
        assert gpu_mappings(puppets[0]) < gpu_mappings(puppets[1])
        all_do(puppets, "destroy")
        await_equal_mappings(*puppets)


def test_the_level_bounds_the_distance_to_the_device_of_a_plugin(tmp_path):
    machine = Machine(tmp_path)
    machine.plug(f"{SWITCH}/0000:02:00.0/0000:10:00.0")
    nic = machine.plug("pci0000:00/0000:00:02.0/0000:05:00.0")
    odd = {"WEFT_SYSTEM_ROOT": tmp_path, "TEST_PCI_PATH": f"/sys/{nic}", "NCCL_NET_GDR_LEVEL": None}
    with job(PLUGIN, odd) as puppets:
        assert "is PHB, and the limit is PXB" in warnings_of(puppets[1])[0]


@pytest.mark.parametrize(
    ("network", "mischief", "words"),
    [
        case("iflush", PLUGIN, "iflush:2", "iflush was told"),
        case("read", EFA, "unread:2", "a flush"),
    ],
)
def test_a_flush_that_fails_lands_no_flag(network, mischief, words):
    with job(network, {"TEST_MISCHIEF": mischief}) as puppets:
        tell_all(puppets, "check 100000")
        puppets[1].fails(*(it.name for it in puppets), words, code=None)


@pytest.mark.parametrize("network", [case("send", PLUGIN), case("send", EFA)])
def test_a_send_outlives_its_sender(network):
    with job(network, {}) as (sender, receiver):
        sender.do("send 1000 1; wait")
        sender.kill()
        receiver.do("recv 1000 0; wait")


def test_a_shrunk_communicator_goes_on_beside_the_requests_of_its_parent():
    with job(PLUGIN, {"TEST_MISCHIEF": "stuck:2"}, ranks=3) as (*others, victim):
        tell_all([victim, *others], "check 100000")
        victim.await_log("a send from the GPU is stuck")
        victim.kill()
        for puppet in others:
            puppet.fails(victim.name)
        assert all_do(others, "shrink; check 100000") == ["2"] * 2
        all_do(others, "destroy")


@pytest.mark.gpu
def test_the_plugin_carries_the_memory_of_a_real_gpu():
    """The plugin's copies need a hardware queue that no waiting kernel is in."""
    settings = {**PLUGIN, **device_settings("gpu"), "CUDA_DEVICE_MAX_CONNECTIONS": 32}
    options = {"hosts": 12, "ranks": 2, "NCCL_NET_FORCE_FLUSH": 1, **settings}
    log = run_programs("max_bytes=1000000", "programs=2", "deadline=20", **options)
    if "the driver does not offer it for GPU" in log:
        pytest.skip("the driver does not offer GPUDirect RDMA for this GPU")
    assert is_direct(paths(log)), re.findall(f"{STAGING}.*", log)
