"""weft doctor on one machine: every platform, healthy and with each fault."""

import ctypes.util
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import ROOT, WEFT, run

from doctor.nodes import (
    CRASH,
    DRIVER,
    FAILED,
    FREEZE,
    GOOD_START,
    MANAGED,
    MISMATCH,
    PLATFORMS,
    UNIT,
    Node,
    config_space,
)
from doctor.reports import examine, said, troubles

RESTART = "sudo systemctl restart nvidia-fabricmanager"
RESET = "sudo nvidia-smi -r"
XID = "NVRM: Xid (PCI:0000:91:00): {}, pid=7, name=python, {}"
SXID = "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, {}, Link 30"
FM, LOG, VERSION = "fabric-manager", "fabric-manager-log", "fabric-manager-version"


@pytest.fixture
def h100(tmp_path):
    return Node(tmp_path, "hgx-h100")


def with_status(checks, status):
    return {name for name, check in checks.items() if check["status"] == status}


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_healthy_node_passes_what_applies_to_it(tmp_path, platform):
    node = Node(tmp_path, platform)
    kind = node.platform
    checks = examine(**node.settings())
    assert troubles(checks) == {}
    applies = {
        "driver modules pci nvml cuda xid": kind.gpus,
        f"{FM} {VERSION} {LOG}": platform in MANAGED,
        "fabric-state multicast": kind.fabric,
        "imex": kind.cluster,
        "nvlink": kind.links,
        "rdma gpudirect memlock": kind.adapters,
        "acs iommu": kind.gpus and not kind.virtual and not kind.grace,
        "open-files interface": True,
    }
    expected = {name for names, yes in applies.items() if yes for name in names.split()}
    assert with_status(checks, "pass") - {"hostname"} == expected
    assert with_status(checks, "unseen") == set()
    assert node.changes() == []


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("view", ["container", "container without GPUs", "ordinary user"])
def test_a_narrow_view_raises_no_alarm(tmp_path, platform, view):
    node = Node(tmp_path, platform)
    if view == "ordinary user":
        node.hide_processes()
        node.remove("dev/kmsg")
        for config in tmp_path.glob("sys/bus/pci/devices/*/config"):
            config.write_bytes(config.read_bytes()[:64])
    else:
        node.contain()
    if view == "container without GPUs":
        node.set(gpus=0)
    checks = examine(**node.settings())
    assert troubles(checks) == {}
    if platform in MANAGED:
        hidden = {"xid", "acs"} if view == "ordinary user" else {"xid", FM, VERSION, LOG}
        assert with_status(checks, "unseen") >= hidden


def dead_from_boot(node):
    node.fail_manager()
    node.set(cuInit=802, fabric=2 * node.platform.fabric)


def upgraded(node):
    dead_from_boot(node)
    node.install_manager("550.127.08")
    node.set(journal=MISMATCH.format("550.127.08", DRIVER))


@pytest.mark.parametrize("platform", MANAGED)
@pytest.mark.parametrize(
    ("fault", "failing", "with_fabric", "advice"),
    [
        (Node.fail_manager, [FM], ["multicast"], RESTART),
        (dead_from_boot, [FM, "cuda"], ["fabric-state"], RESTART),
        (upgraded, [FM, VERSION, LOG, "cuda"], ["fabric-state"], f"-550={DRIVER}-*"),
        (Node.unload_driver, [FM, "driver"], [], "sudo modprobe nvidia`"),
    ],
)
def test_a_failed_manager_is_found_with_its_cause(
    tmp_path, platform, fault, failing, with_fabric, advice
):
    node = Node(tmp_path, platform)
    fault(node)
    checks = examine(**node.settings())
    failing = failing + with_fabric * node.platform.fabric
    assert troubles(checks) == dict.fromkeys(failing, "fail")
    assert all(advice in checks[name]["fix"] for name in failing)
    assert "the unit is failed/failed, with result exit-code" in checks[FM]["detail"]
    assert node.changes() == []


def acs(bridge, word):
    return lambda n: n.write(f"sys/bus/pci/devices/{bridge}/config", config_space(word))


def iommu(kind):
    return lambda n: n.write(f"sys/bus/pci/devices/{n.gpu(1)}/iommu_group/type", kind)


def state(**values):
    return lambda n: n.set(**values)


def unit(load, active, sub):
    return state(unit=UNIT.format(load, active, sub, "success"))


def write(path, text):
    return lambda n: n.write(path, text)


def close_driver(node):
    node.load_driver(DRIVER, "x86_64 Kernel Module")


def kernel(text, **age):
    return lambda n: n.kernel_says(text, **age)


def log(text):
    return lambda n: n.log(text + "\n")


def remove(path):
    return lambda n: n.remove(path)


def ports(**files):
    return lambda n: [n.port(f"mlx5_{i}", **files) for i in range(2)]


def grow_errors(node):
    counter = "$NODE/sys/class/infiniband/mlx5_1/ports/1/counters/symbol_error"
    node.program("journalctl", f'echo 7 >"{counter}"')


NO_PEERMEM = remove("sys/module/nvidia_peermem")
STOP = Node.fail_manager

# platform, what is done to it, the check, its status, and words of its detail or fix
FAULTS = [
    ("pcie", [Node.unload_driver], "driver", "fail", "4 GPUs need it"),
    ("pcie", [remove("sys/module/nvidia_uvm")], "modules", "warn", "modprobe nvidia_uvm"),
    ("hgx-b200", [remove("sys/module/ib_umad")], "modules", "fail", "modprobe ib_umad"),
    ("pcie", [lambda n: n.lose_gpu(3)], "pci", "fail", "GPU 0000:53:00.0"),
    ("hgx-b200", [lambda n: n.end("nvlsm")], FM, "fail", "nvlsm is gone"),
    ("hgx-a100", [lambda n: n.start("nv-fabricmanage", state="T")], FM, "fail", "stopped"),
    ("hgx-a100", [STOP, Node.hide_processes], FM, "fail", RESTART),
    ("hgx-a100", [lambda n: n.end("nv-fabricmanage")], FM, "fail", "no process"),
    ("hgx-a100", [STOP, unit("masked", "inactive", "dead")], FM, "fail", "unmask"),
    ("hgx-a100", [STOP, unit("loaded", "activating", "start")], FM, "warn", "starting"),
    ("hgx-a100", [STOP, unit("loaded", "activating", "auto-restart")], FM, "fail", RESTART),
    ("hgx-a100", [lambda n: n.install_manager("550.127.5")], VERSION, "warn", "not start again"),
    ("hgx-h100", [log("detected NVSwitch fatal error 20034")], LOG, "fail", RESET),
    ("hgx-h100", [log("detected NVSwitch non-fatal error 12028")], LOG, "warn", "12028"),
    ("hgx-h100", [log("failed to find the GPU handle 7 in multicast team")], LOG, "warn", RESET),
    ("pcie", [state(nvmlInit=18)], "nvml", "fail", "differ in version"),
    ("pcie", [state(gpu=2, handle=15)], "nvml", "fail", "GPU 2 is lost"),
    ("pcie", [state(gpu=1, handle=16)], "nvml", "fail", RESET),
    ("pcie", [state(nvmlInit=CRASH)], "nvml", "fail", "nvmlInit crashed"),
    ("pcie", [state(cuInit=803)], "cuda", "fail", "reboot"),
    ("pcie", [state(cuInit=CRASH)], "cuda", "fail", "cuInit crashed"),
    ("vm", [state(fabric=2)], "fabric-state", "fail", "host of this virtual machine"),
    ("gb200", [state(gpu=3, fabric_status=999)], "fabric-state", "fail", "failed on GPU 3 |"),
    ("hgx-h100", [state(fabric=1, fabric_version=1)], "fabric-state", "fail", "not started"),
    ("hgx-h100", [state(health=0x1A9, fabric_version=2)], "fabric-state", "warn", "degraded"),
    ("hgx-h100", [state(health=0x1A6)], "fabric-state", "warn", "recovering"),
    ("hgx-h100", [state(health=0x19A)], "fabric-state", "fail", "unhealthy"),
    ("hgx-h100", [state(health=0x4AA)], "fabric-state", "fail", "wrongly configured"),
    ("hgx-h100", [state(summary=2)], "fabric-state", "fail", RESET),
    ("hgx-h100", [state(gpu=7, cuMulticastBindMem=401)], "multicast", "fail", RESET),
    ("gb200", [state(cuMulticastCreate=802)], "multicast", "fail", "switch trays"),
    ("gb200", [lambda n: n.end("nvidia-imex")], "imex", "fail", "restart nvidia-imex"),
    ("gb200", [remove("dev/nvidia-caps-imex-channels")], "imex", "fail", "channel0"),
    ("gb200", [Node.contain, remove("dev")], "imex", "warn", "channel0"),
    ("hgx-h100", [state(gpu=5, links_up=14)], "nvlink", "fail", "GPU 5 has 14"),
    ("hgx-a100", [state(links_up=0)], "nvlink", "fail", "all links are down"),
    ("hgx-a100", [state(links_up=10)], "nvlink", "warn", "10 of 12"),
    ("bridged-pair", [state(gpu=0, links_up=8)], "nvlink", "warn", "reseat"),
    ("pcie", [kernel(XID.format(79, "GPU has fallen off the bus"))], "xid", "fail", "power-cycle"),
    ("pcie", [kernel("NVRM: Xid (PCI:0000:91:00 GPU-I:05): 95, x")], "xid", "fail", "memory"),
    ("pcie", [kernel(XID.format(48, ""), age_s=7200)], "xid", "warn", "over an hour ago"),
    ("pcie", [kernel(XID.format(145, "Nonfatal"))], "xid", "warn", "NVLink"),
    ("pcie", [kernel(XID.format(145, "Fatal"))], "xid", "fail", "NVLink"),
    ("pcie", [kernel(XID.format(999, ""))], "xid", "warn", "Xid 999"),
    ("hgx-a100", [kernel(SXID.format("Fatal"))], "xid", "fail", "SXid 20034"),
    ("hgx-a100", [kernel(SXID.format("Non-fatal"))], "xid", "warn", "SXid 20034"),
    ("hgx-h100", [kernel("NVRM: [NV_ERR_FABRIC_STATE_OUT_OF_SYNC]")], "xid", "warn", RESET),
    ("hgx-h100", [ports(state="2: INIT")], "rdma", "fail", "mlx5_0:1 mlx5_1:1 |"),
    ("hgx-h100", [lambda n: n.port("mlx5_1", state="2: INIT")], "rdma", "warn", "sminfo"),
    ("hgx-b200", [ports(state="1: DOWN")], "rdma", "warn", "all 2 RDMA ports"),
    ("hgx-h100", [ports(rate="100 Gb/sec (1X NDR)")], "rdma", "warn", "single lane"),
    ("hgx-h100", [grow_errors], "rdma", "warn", "by 7"),
    ("hgx-h100", [NO_PEERMEM, state(old_verbs=1)], "gpudirect", "warn", "adapters lack"),
    ("hgx-h100", [NO_PEERMEM, state(no_dma_buf=1)], "gpudirect", "warn", "GPUs lack"),
    ("hgx-a100", [NO_PEERMEM, close_driver], "gpudirect", "warn", "closed"),
    ("pcie", [acs("0000:42:01.0", 0x1D)], "acs", "warn", "for b in 0000:42:01.0; do"),
    ("pcie", [iommu("DMA-FQ")], "iommu", "warn", "iommu=pt"),
    ("hgx-h100", [lambda n: n.limit(65536, 1024)], "memlock", "warn", "only 64 KiB"),
    ("cpu", [lambda n: n.limit(65536, 32)], "open-files", "warn", "ulimit -n"),
]  # fmt: skip

HARMLESS = [
    ("pcie", [Node.unload_driver, write("sys/class/dmi/id/chassis_type", "10")], "driver", "skip"),
    ("pcie", [log("NV_WARN_NOTHING_TO_DO")], LOG, "skip"),
    ("hgx-h100", [state(unit=FAILED)], FM, "pass"),  # It runs in the driver's container.
    ("hgx-a100", [Node.hide_processes, STOP, write(".dockerenv", "")], FM, "unseen"),
    ("hgx-h100", [Node.contain, lambda n: n.install_manager("535.1")], VERSION, "unseen"),
    ("hgx-h100", [log("NVSwitch fatal error 1"), log(GOOD_START)], LOG, "pass"),
    ("pcie", [state(nvmlInit=17)], "nvml", "unseen"),
    ("pcie", [state(gpu=0, handle=4)], "nvml", "pass"),
    ("hgx-h100", [state(health=0, summary=0)], "fabric-state", "pass"),
    ("hgx-h100", [state(cuMemCreate=2)], "multicast", "unseen"),
    ("hgx-h100", [state(cuMulticastCreate=800)], "multicast", "unseen"),
    ("hgx-b200", [state(cluster=1)], "imex", "skip"),
    ("hgx-b200", [state(links_up=0, asleep=1)], "nvlink", "pass"),
    ("hgx-a100", [state(gpu=2, links_up=0, mig=1)], "nvlink", "pass"),
    ("bridged-pair", [state(links_up=0)], "nvlink", "skip"),
    ("pcie", [kernel(XID.format(n, "")) for n in (13, 31, 43, 45, 63, 94)], "xid", "pass"),
    ("pcie", [kernel(XID.format(79, "")), kernel("NVRM: loading NVIDIA UNIX")], "xid", "pass"),
    ("hgx-h100", [lambda n: n.port("mlx5_1", state="1: DOWN")], "rdma", "pass"),
    ("hgx-h100", [ports(state="1: DOWN", link_layer="Ethernet")], "rdma", "skip"),
    ("hgx-h100", [NO_PEERMEM], "gpudirect", "pass"),
    ("pcie", [acs("0000:42:01.0", 0x01), acs("0000:40:01.0", 0x1D)], "acs", "pass"),
    ("vm", [acs("0000:42:01.0", 0x1D), iommu("DMA")], "acs", "skip"),
    ("pcie", [iommu("identity")], "iommu", "pass"),
    ("pcie", [lambda n: n.limit(65536, 1024)], "memlock", "skip"),
]  # fmt: skip


def after(folder, platform, steps):
    node = Node(folder, platform)
    for step in steps:
        step(node)
    return examine(**node.settings())


@pytest.mark.parametrize(("platform", "steps", "name", "status", "words"), FAULTS)
def test_a_fault_shows_in_its_check_and_no_other(tmp_path, platform, steps, name, status, words):
    checks = after(tmp_path, platform, steps)
    assert troubles(checks) == {name: status}
    assert words in said(checks[name])


@pytest.mark.parametrize(("platform", "steps", "name", "status"), HARMLESS)
def test_what_only_looks_like_a_fault_is_none(tmp_path, platform, steps, name, status):
    checks = after(tmp_path, platform, steps)
    assert (troubles(checks), checks[name]["status"]) == ({}, status)


def test_calls_that_never_return_are_findings(h100):
    h100.set(cuMulticastBindMem=FREEZE, links=FREEZE)
    h100.program("systemctl", "/bin/sleep 600")
    h100.hide_processes()
    checks = examine("--timeout=3", **h100.settings())
    assert troubles(checks) == {"multicast": "fail", "nvml": "fail"}
    assert checks["multicast"]["detail"] == "cuMulticastBindMem gave no answer in 3 s"
    assert checks["nvml"]["detail"] == "nvmlDeviceGetNvLinkState gave no answer in 3 s"
    assert "systemctl does not answer" in checks[FM]["detail"]


def test_checks_that_freeze_themselves_are_a_finding(h100):
    h100.program("systemctl", "kill -STOP $PPID")
    assert troubles(examine("--timeout=1", **h100.settings())) == {"doctor": "fail"}


SMI = r"""case $1 in
--query-gpu=*) printf 'Completed, Success\nIn Progress, N/A\n' ;;
nvlink) printf 'GPU 0: H100 (UUID: a)\n\t Link 0: 26.562 GB/s\n\t Link 1: 25 GB/s\n'
    printf 'GPU 1: H100 (UUID: b)\n\t Link 0: 25 GB/s\n\t Link 1: <inactive>\n' ;;
esac"""


def test_nvidia_smi_stands_in_for_a_missing_library(h100):
    if ctypes.util.find_library("nvidia-ml"):
        pytest.skip("needs a machine without NVML")
    settings = h100.settings(libraries=["cuda"])
    assert examine(**settings)["nvml"]["status"] == "unseen"
    h100.program("nvidia-smi", SMI)
    checks = examine(**settings)
    assert troubles(checks) == {"fabric-state": "fail", "nvlink": "fail"}
    assert checks["fabric-state"]["detail"].endswith("in progress on GPU 1")
    assert "GPU 1 has 1, where others have 2" in checks["nvlink"]["detail"]
    h100.program("nvidia-smi", "exit 18")
    assert "differ in version" in examine(**settings)["nvml"]["detail"]
    h100.program("nvidia-smi", "/bin/sleep 600")
    assert "nvidia-smi gave no answer" in examine("--timeout=2", **settings)["nvml"]["detail"]


@pytest.mark.parametrize("program", ["dmesg", "journalctl"])
def test_a_program_stands_in_for_the_kernels_log(h100, program):
    h100.remove("dev/kmsg")
    h100.program(program, f"echo '[99990.123456] n kernel: {XID.format(74, '')}'")
    assert troubles(examine(**h100.settings())) == {"xid": "fail"}


def test_any_bytes_of_a_log_stay_text(h100):
    h100.log(b'\x1b[2J\xff\x9b"%n\0 NVSwitch fatal error 1 \\' + b"\x07" * 10**6)
    h100.log(b'\n\x1b[2J\xff\x9b"%n\0 NVSwitch fatal error 1 \\' + b"\x07" * 5000)
    shown = r'(\x1b[2J\xff\x9b"%n  NVSwitch fatal error 1 \\x07'
    assert shown in examine(**h100.settings())[LOG]["detail"]
    text = run(WEFT, "doctor", check=False, **h100.settings()).stdout
    assert shown in text and text.replace("\n", "").isprintable()


def test_the_text_has_the_verdict_the_evidence_and_the_fix(h100):
    h100.fail_manager()
    settings = {**h100.settings(), "WEFT_SYSTEM_ROOT": None}
    result = run(WEFT, "doctor", "--root", h100.root, check=False, **settings)
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.splitlines()[0].endswith(": FAILED")
    assert re.search(rf"^  fail +{FM} +nvidia-fab.*\n +fix: run `{RESTART}`", result.stdout, re.M)


def test_an_interface_that_does_not_exist_is_a_failure(h100):
    for wanted, status in {"=lo": "pass", "=l": "fail", "nothing,l": "pass", "x": "fail"}.items():
        checks = examine(NCCL_SOCKET_IFNAME=wanted, **h100.settings())
        assert checks["interface"]["status"] == status


@pytest.mark.parametrize(
    ("words", "settings", "message"),
    [
        (["--root", "/dev/null"], {}, "is not a folder"),
        (["--yes"], {}, "--yes goes with --fix"),
        (["--weft", "x"], {}, "--weft goes with --hosts"),
        (["--timeout", "0"], {}, "from 1 to 3600"),
        (["now"], {}, 'unexpected argument "now"'),
        *[([], {"WEFT_PORT_RANGE": r}, "FIRST-LAST") for r in ("9-8", "1-70000", "0", "5-", "x")],
    ],
)
def test_bad_usage_gives_status_2(words, settings, message):
    result = run(WEFT, "doctor", *words, check=False, **settings)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_manual_lists_every_check(h100):
    manual = (ROOT / "docs" / "doctor.md").read_text()
    assert [name for name in examine(**h100.settings()) if f"| `{name}` |" not in manual] == []


def test_this_machine_has_no_failure():
    assert with_status(examine(), "fail") == set()


@pytest.mark.gpu
def test_a_machine_with_a_real_gpu_has_no_failure():
    checks = examine()
    assert with_status(checks, "fail") == set()
    assert with_status(checks, "pass") >= {"cuda", "nvml"}


def test_our_declarations_agree_with_nvml_h(tmp_path):
    places = [os.environ.get("WEFT_NVML_HEADERS"), "/usr/local/cuda/include"]
    folders = [place for place in places if place and Path(place, "nvml.h").exists()]
    if not folders or not shutil.which("c++"):
        pytest.skip("needs a C++ compiler, and WEFT_NVML_HEADERS naming a folder with nvml.h")
    if "nvmlGpuFabricInfo_v3" not in Path(folders[0], "nvml.h").read_text():
        pytest.skip("needs the nvml.h of CUDA 13")
    names = re.findall(r"^ +WF_(NVML_\w+) = ", (ROOT / "src/driver/nvml.h").read_text(), re.M)
    assert "NVML_SUCCESS" in names
    (tmp_path / "constants.h").write_text("".join(f"SAME_CONSTANT(WF_{n}, {n})\n" for n in names))
    includes = [f"-I{folder}" for folder in (folders[0], ROOT / "src", tmp_path)]
    run("c++", "-std=c++17", "-fsyntax-only", *includes, ROOT / "tests/doctor/abi_nvml.cpp")
