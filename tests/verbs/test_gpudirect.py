"""GPUDirect RDMA between the stub driver's GPUs, through the stand-in library.

Together they catch a CPU that touches the GPU's slots, an adapter that has not registered them, and
memory that is freed while it is registered. A write that is not flushed never arrives.
"""

import contextlib
import re
import signal
from pathlib import Path

import pytest
from cli.launching import DEADLINE_S
from faults.puppets import add_communicator, all_do, assert_quiet, started, tell_all
from hosts import spread
from networks.jobs import run_programs
from networks.test_plugins import FORCED
from stub import stub
from stub.test_eight_gpus import run
from stub.test_several_hosts import SMALL
from unit.cases import each_case, run_case

from verbs.machines import fabric

SWITCH = "pci0000:00/0000:00:01.0/0000:01:00.0"
PLACES = {  # of an adapter, with its NUMA node
    "PIX": (SWITCH, 0),
    "PXB": (f"{SWITCH}/0000:02:1f.0/0000:03:00.0", 0),
    "PHB": ("pci0000:00/0000:00:02.0/0000:05:00.0", 0),
    "SYS": ("pci0000:80/0000:80:01.0/0000:81:00.0", 1),
}
STAGING = "staging network data in host memory"
TRACED = {"STANDIN_TRACE_WRITES": 1}


@contextlib.contextmanager
def machines(hosts=1, rails=1, distance="PIX"):
    switch, node = PLACES[distance]
    with fabric(hosts, 0) as net:
        for machine in net.machines:
            for gpu in range(stub.GPUS):
                machine.plug(f"{SWITCH}/0000:02:0{gpu}.0/0000:1{gpu}:00.0")
            for rail in range(rails):
                path = f"{switch}/0000:02:1{rail}.0/0000:2{rail}:00.0"
                machine.adapter(f"mlx5_{rail}", path=path, node=node)
        yield net


def on_stub(net, host=0, **settings):
    return spread.overlay(net.settings(host), stub.settings(**settings))


def paths(log):
    return set(re.findall(r"via NET/(\S+)", log))


def carried(net, source):
    return sum(int(it["bytes"]) for it in net.events("write") if it["from"] == source)


@contextlib.contextmanager
def job(net, odd=None, **settings):
    """A rank on each machine. `odd` has settings for the last."""
    places = {i: {**on_stub(net, i), "NCCL_HOSTID": i} for i in range(len(net.machines))}
    places[len(places) - 1].update(odd or {})
    with started(len(places), "stub", odd=places, **settings) as puppets:
        add_communicator(puppets, 0)
        yield puppets


def paths_of(puppets):
    return paths("\n".join(line for it in puppets for line in it.log()))


def warnings_of(puppet):
    return [line for line in puppet.log() if STAGING in line]


@pytest.mark.parametrize(
    ("rails", "hosts", "settings"),
    [
        (1, 12, {}),
        (2, 1212, {"WEFT_PROXY_THREADS": 2, "NCCL_IB_QPS_PER_CONNECTION": 2}),
        (1, 123, {"WEFT_TREE_RADIX": 2, "WEFT_EAGER_BYTES": 0}),
    ],
    ids=["flat", "rails", "tree"],
)
def test_random_programs_match_the_reference(rails, hosts, settings):
    with machines(1, rails) as net:
        options = {"hosts": hosts, "ranks": len(str(hosts)), **on_stub(net, **settings, **TRACED)}
        log = run_programs("max_bytes=500000", "programs=2", **options)
        assert paths(log) == {"IB/GDRDMA"} and STAGING not in log
        writers = {it["device"] for it in net.events("write") if it["from"] == "gpu"}
        assert writers == {it["device"] for it in net.events("read")} and len(writers) == rails


@pytest.mark.parametrize(
    ("scenario", "layout", "hosts"),
    [
        ("collectives", "threads", "aab"),
        ("first_use_in_capture", "processes", "ab"),
        ("sleep", "processes", "aab"),
        ("abort", "processes", "ab"),
        ("destroy_in_replay", "processes", "ab"),
    ],
)
def test_collectives_graphs_and_endings_leak_nothing(scenario, layout, hosts):
    with machines() as net:
        result, _ = run(scenario, layout, hosts, **on_stub(net))
        assert paths(result.stderr) == {"IB/GDRDMA"}


def test_large_calls_and_all_sends_leave_from_the_gpu_and_small_calls_from_the_host():
    with machines(2) as net, job(net, **TRACED) as puppets:

        def growth(*lines):
            before = carried(net, "gpu"), carried(net, "host")
            for puppet, line in zip(puppets, lines, strict=True):
                puppet.tell(line)
            for puppet in puppets:
                puppet.succeeds()
            return carried(net, "gpu") - before[0], carried(net, "host") - before[1]

        on_gpu, on_host = growth("check 500000", "check 500000")
        assert on_gpu >= 4000000 and on_host == 0
        assert growth("check 500", "check 500") == (0, 4000)
        assert growth("send 1 1; wait", "recv 1 0; wait") == (4, 0)
        assert_quiet(puppets)


@pytest.mark.parametrize(
    ("settings", "flushes"),
    [({}, False), ({"NCCL_NET_FORCE_FLUSH": 1}, True), ({"STUB_HOST_ATOMICS": 1}, True)],
    ids=["trusted", "forced", "coherent"],
)
def test_each_gpu_that_keeps_writes_in_order_does_without_flushes(settings, flushes):
    orderly = {"STUB_ORDERS_RDMA": 1, "STANDIN_GPU_KEEPS_ORDER": None if flushes else 1, **settings}
    with machines(2) as net, job(net, orderly, **TRACED) as puppets:
        at_init = len(net.events("read"))
        all_do(puppets, "check 300000")
        readers = {int(it["pid"]) for it in net.events("read")[at_init:]}
        assert [it.process.pid in readers for it in puppets] == [True, flushes]


@each_case("verbs", "notes")
def test_in_the_notes_of_peers(case):
    run_case(case)


def test_the_stand_in_spoils_results_that_lack_their_flush():
    with machines(2) as net, job(net, {"STUB_ORDERS_RDMA": 1}) as puppets:
        tell_all(puppets, "check 300000")
        assert puppets[1].process.wait(DEADLINE_S) == -signal.SIGABRT  # as for a wrong sum
        assert not any("stand-in" in line for line in puppets[1].log())


@pytest.mark.parametrize(
    ("fault", "settings", "way"),
    [
        ("no_peermem", {}, "dmabuf"),
        ("no_dmabuf", {}, "peermem"),
        ("", {"NCCL_DMABUF_ENABLE": 0}, "peermem"),
        ("", {"STUB_DMA_BUF": 0}, "peermem"),
        ("", {"STUB_FAIL": "cuMemGetHandleForAddressRange:1"}, "peermem"),
    ],
    ids=str,
)
def test_either_way_to_register_will_do(fault, settings, way):
    with machines(2) as net:
        net.machines[1].spoil("mlx5_0", fault)
        with job(net, settings, WEFT_DEBUG="info") as puppets:
            all_do(puppets, "check 100000")
            assert paths_of(puppets) == {"IB/GDRDMA"}
            ways = {(int(it["pid"]), it["through"]) for it in net.events("register")}
            assert ways == {(puppets[0].process.pid, "dmabuf"), (puppets[1].process.pid, way)}


def gpu_mappings(puppet):
    return Path(f"/proc/{puppet.process.pid}/maps").read_text().count("stub-gpu")


def descriptors_of_gpu_memory(puppet):
    links = []
    for it in Path(f"/proc/{puppet.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(str(it.readlink()))
    return sum("stub-gpu" in it for it in links)


@pytest.fixture(scope="module")
def held_when_staged():
    with machines(2, 2) as net, job(net, NCCL_NET_GDR_LEVEL="LOC") as (puppet, _):
        return gpu_mappings(puppet), descriptors_of_gpu_memory(puppet)


@pytest.mark.parametrize(
    ("fault", "settings", "words"),
    [
        ("blind", {}, r"mlx5_1:1 cannot register .*peermem \(Bad address\), nor as a DMA-BUF"),
        ("no_peermem", {"NCCL_DMABUF_ENABLE": 0}, r"\(Bad address\); load nvidia_peermem"),
        ("astray", {}, "completed, but left other bytes in GPU 0; check ACS"),
        ("unread", {}, r"mlx5_1:1 cannot reach the GPU's memory \(access refused\)"),
        ("loopless", {"NCCL_IB_TIMEOUT": 10}, r"mlx5_1:1 cannot reach .*\(retry exceeded\)"),
        ("loopless", {"NCCL_IB_TIMEOUT": 0, "WEFT_PEER_TIMEOUT": 4}, "a test write has not ended"),
        ("", {"STUB_RDMA": 0}, "the driver does not offer it for GPU 0"),
        ("", {"NCCL_NET_GDR_LEVEL": "near"}, 'is "near"; use LOC, PIX'),
    ],
    ids=["blind", "peermem", "astray", "unread", "lost", "endless", "driver", "level"],
)
def test_trouble_on_one_rank_has_all_stage_and_warns_once(fault, settings, words, held_when_staged):
    with machines(2, 2) as net:
        net.machines[1].spoil("mlx5_1", fault)
        with job(net, settings, WEFT_DEBUG="info") as puppets:
            for puppet in puppets:
                assert (gpu_mappings(puppet), descriptors_of_gpu_memory(puppet)) == held_when_staged
            add_communicator(puppets, 1)
            all_do(puppets, "check 100000")
            assert paths_of(puppets) == {"IB"} and not warnings_of(puppets[0])
            (warning,) = warnings_of(puppets[1])
            assert re.search(words, warning), warning


@pytest.mark.parametrize(
    ("distance", "settings", "limit"),
    [
        ("PIX", {"NCCL_NET_GDR_LEVEL": "pix"}, None),
        ("PXB", {"NCCL_NET_GDR_LEVEL": 1}, "PIX"),
        ("PXB", {}, None),
        ("PHB", {}, "PXB"),
        ("PHB", {"STUB_HOST_ATOMICS": 1}, None),
        ("SYS", {"NCCL_IB_GDR_LEVEL": "PHB"}, "PHB"),
        ("SYS", {"NCCL_NET_GDR_LEVEL": 5}, None),
    ],
    ids=str,
)
def test_the_level_bounds_the_distance_to_the_adapter(distance, settings, limit):
    with machines(distance=distance) as net:
        log = run("init", "processes", "ab", **on_stub(net, **settings))[0].stderr
        assert paths(log) == {"IB" if limit else "IB/GDRDMA"}
        why = f"to verbs on mlx5_0:1 is {distance}, and the limit is {limit}"
        assert log.count(why) == log.count(STAGING) == (2 if limit else 0)


@pytest.mark.parametrize("level", [0, "LOC"])
def test_one_rank_can_turn_it_off_for_all_without_a_warning(level):
    with machines(2) as net, job(net, {"NCCL_NET_GDR_LEVEL": level}, **TRACED) as puppets:
        at_init = carried(net, "gpu")
        all_do(puppets, "check 100000")
        assert carried(net, "gpu") == at_init and carried(net, "host") >= 800000
        assert_quiet(puppets)


@pytest.mark.parametrize(
    ("settings", "active", "warnings"),
    [
        (FORCED, True, 2),
        (FORCED, False, 0),
        ({**FORCED, "NCCL_NET_GDR_LEVEL": 0}, True, 0),
        ({"NCCL_NET": "Socket"}, True, 0),
    ],
    ids=["plugin", "ports_down", "off", "tcp"],
)
def test_a_network_for_host_memory_warns_beside_active_ports(settings, active, warnings):
    with machines() as net:
        net.machines[0].port("mlx5_0", up=active)
        log = run("init", "processes", "ab", **on_stub(net, **settings))[0].stderr
        explained = re.findall(f"{STAGING}.*takes no GPU memory", log)
        assert log.count(STAGING) == len(explained) == warnings


def test_any_failing_driver_call_leaks_nothing_and_fails_all_hosts_or_none():
    with machines() as net:
        result, report = run("failing_init", "processes", "ab", **on_stub(net, **SMALL))
        assert "cuMemGetHandleForAddressRange" in report.injected
        for call in ("cuMemCreate", "cuMemMap", "cuLaunchKernel", "cuMemcpyAsync"):
            assert re.search(f"{STAGING}.*{call} failed", result.stderr), call


def test_a_flush_that_fails_lands_no_flag_and_is_named_at_both_ends():
    with machines(2) as net, job(net) as puppets:
        net.machines[1].spoil("mlx5_0", "unread")
        puppets[0].tell("2*check 300000")  # Its first needs only what rank 1 may have sent before.
        puppets[1].tell("check 300000")
        for puppet in puppets:
            puppet.fails("on rank 1, mlx5_0:1 cannot reach the GPU's memory", code=None)


def test_a_send_outlives_its_sender():
    with machines(2) as net, job(net) as (sender, receiver):
        sender.do("send 1000 1; wait")
        sender.kill()
        receiver.do("recv 1000 0; wait")
