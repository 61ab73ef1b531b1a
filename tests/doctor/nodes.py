"""Made-up machines: the /proc, /sys, /dev and /var of each platform, and what its programs say.

    node = Node(tmp_path, "hgx-h100")   # healthy
    node.fail_manager()
    run(WEFT, "doctor", **node.settings())

The libraries of fakes/ answer from the node's folder "state", and its programs are the scripts of
its folder "bin", which is all of PATH. The files follow public documents and bug reports.
None was copied from a real machine.
"""

import shutil
import struct
from dataclasses import dataclass

from harness import BUILD

DRIVER = "550.127.05"
UPTIME_S = 100_000
GOOD_START = "[INFO] [tid 900] Successfully configured all the available NVSwitches to route\n"
MISMATCH = (
    "[ERROR] [tid 900] fabric manager NVIDIA GPU driver interface version {} don't match with "
    "driver version {}. Please update with matching NVIDIA driver package.\n"
)
PIDS = {"nv-fabricmanage": 900, "nvlsm": 901, "nvidia-imex": 902}
FREEZE, CRASH = -2, -3  # as in fakes/state.h
UNIT = "LoadState={}\nActiveState={}\nSubState={}\nResult={}\n"
RUNNING = UNIT.format("loaded", "active", "running", "success")
FAILED = UNIT.format("loaded", "failed", "failed", "exit-code")
# A restart copies the folder "after" over the node.
SYSTEMCTL = """case $1 in
show) /bin/cat "$NODE/state/unit" ;;
*) echo "systemctl $*" >>"$NODE/changes"; /bin/cp -R "$NODE/after/." "$NODE" ;;
esac"""
SUDO = 'echo "sudo $1" >>"$NODE/changes"; shift; exec "$@"'


@dataclass(frozen=True)
class Platform:
    gpus: int = 0
    switches: int = 0
    switch_id: int = 0x22A3
    switch_ports: int = 0
    links: str = ""  # of each GPU: 1 is up, 0 down
    fabric: bool = False  # NVML reports a fabric state, and CUDA offers multicast
    cluster: bool = False  # NVLink goes on to other machines
    adapters: int = 0
    virtual: bool = False
    grace: bool = False


PLATFORMS = {
    "cpu": Platform(),
    "pcie": Platform(gpus=4),
    "bridged-pair": Platform(gpus=2, links="1" * 12 + "0" * 6),
    "gh200": Platform(gpus=1, adapters=1, grace=True),
    "hgx-a100": Platform(gpus=8, switches=6, switch_id=0x1AF1, links="1" * 12, adapters=2),
    "hgx-h100": Platform(gpus=8, switches=4, links="1" * 18, fabric=True, adapters=2),
    "hgx-b200": Platform(gpus=8, switch_ports=4, links="1" * 18, fabric=True, adapters=2),
    "gb200": Platform(gpus=4, links="1" * 18, fabric=True, cluster=True, adapters=2, grace=True),
    "vm": Platform(gpus=2, links="1" * 18, fabric=True, virtual=True),
}
MANAGED = ["hgx-a100", "hgx-h100", "hgx-b200"]


def config_space(acs):
    """Two extended capabilities: error reporting, which points on to access control."""
    data = bytearray(4096)
    data[:4] = b"\x00\x10\x30\xc0"
    struct.pack_into("<I", data, 0x100, 0x0001 | 1 << 16 | 0x148 << 20)
    struct.pack_into("<IHH", data, 0x148, 0x000D | 1 << 16, 0x5F, acs)
    return bytes(data)


class Node:
    def __init__(self, folder, platform):
        self.root = folder
        self.platform = PLATFORMS[platform]
        self.managed = platform in MANAGED
        self._add_programs()
        self.start("systemd", 1)
        self.start("kthreadd", 2)
        self.write("proc/uptime", f"{UPTIME_S}.25 7.00\n")
        self.write("proc/cmdline", "root=/dev/sda1 ro\n")
        self.write("proc/cpuinfo", f"flags\t: fpu{' hypervisor' * self.platform.virtual} sse\n")
        self.write("dev/kmsg", "6,1,0,-;Linux version 6.8.0\n")
        self.limit(memlock="unlimited", files=65536)
        self.add_pci("pci0000:00/0000:00:00.0", 0x060000, vendor=0x8086)
        if self.platform.gpus:
            self._add_gpus()
        for i in range(self.platform.adapters):
            self.add_adapter(f"mlx5_{i}", f"{self.bridges(i)}/0000:{0x60 + i:02x}:00.0")
        for i in range(self.platform.switch_ports):
            place = f"pci0000:70/0000:70:00.{i}"
            self.add_adapter(f"mlx5_{8 + i}", place, vpd=b"\x82\0\0SMDL=SW_MNG\0", state="2: INIT")

    def _add_programs(self):
        platform = self.platform
        self.set(gpus=platform.gpus, links=len(platform.links), links_up=platform.links.count("1"))
        self.set(fabric=3 * platform.fabric, fabric_version=3, health=0x1AA, summary=1)
        self.set(multicast=int(platform.fabric), cluster=int(platform.cluster))
        self.set(unit=RUNNING if self.managed else FAILED, journal="")
        self.program("systemctl", SYSTEMCTL)
        self.program("sudo", SUDO)
        self.program("journalctl", '[ "$1" = -k ] || /bin/cat "$NODE/state/journal"')
        self.install_manager(DRIVER)

    def set(self, gpu=None, **values):
        for key, value in values.items():
            self.write(f"state/{key}" + ("" if gpu is None else f".{gpu}"), str(value))

    def program(self, name, script):
        self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def install_manager(self, version):
        self.program("nv-fabricmanager", f"echo 'Fabric Manager version is : {version}'")

    def settings(self, libraries=("cuda", "nvml", "verbs")):
        """Keywords for harness.run."""
        folders = ":".join(str(BUILD / "tests" / "doctor" / name) for name in libraries)
        return {
            "WEFT_SYSTEM_ROOT": self.root,
            "NODE": self.root,
            "PATH": self.root / "bin",
            "LD_LIBRARY_PATH": folders,
        }

    def changes(self):
        """The commands that were run to change the node."""
        file = self.root / "changes"
        return file.read_text().splitlines() if file.exists() else []

    def kernel_says(self, text, age_s=5):
        self.write("dev/kmsg", f"4,9,{(UPTIME_S - age_s) * 10**6},-;{text}\n", append=True)

    def _add_gpus(self):
        platform = self.platform
        self.load_driver(DRIVER)
        for module in ["nvidia_uvm", "nvidia_peermem"] + ["ib_umad"] * bool(platform.switch_ports):
            self.write(f"sys/module/{module}/version", DRIVER)
        for i in range(platform.gpus):
            self.add_pci(f"{self.bridges(i)}/{self.gpu(i)}", 0x030200, driver="nvidia")
        (self.root / "proc/driver/nvidia-nvswitch/devices").mkdir(parents=True)
        for i in range(platform.switches):
            name = f"0000:{0x80 + i:02x}:00.0"
            self.add_pci(f"pci0000:80/{name}", 0x068000, device=platform.switch_id)
            self.write(f"proc/driver/nvidia-nvswitch/devices/{name}/information", "")
        if self.managed:
            self.start("nv-fabricmanage")
            self.write("var/log/fabricmanager.log", GOOD_START)
        if platform.switch_ports:
            self.start("nvlsm")
        if platform.cluster:
            self.start("nvidia-imex")
            self.write("dev/nvidia-caps-imex-channels/channel0", "")
        if platform.grace:
            self.write("sys/class/iommu/smmu3.0x0000000011000000/uevent", "")

    def write(self, path, data, append=False):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("ab" if append else "wb") as stream:
            stream.write(data if isinstance(data, bytes) else data.encode())
        return file

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).unlink(missing_ok=True)
        (self.root / path).symlink_to(target)

    def remove(self, path):
        file = self.root / path
        if file.is_dir() and not file.is_symlink():
            shutil.rmtree(file)
        else:
            file.unlink(missing_ok=True)

    @staticmethod
    def gpu(index):
        return f"0000:{0x50 + index:02x}:00.0"

    @staticmethod
    def bridges(index):
        """One root port and one PCIe switch are above all devices, then a port for each pair."""
        return f"pci0000:40/0000:40:01.0/0000:41:00.0/0000:42:{index:02x}.0"

    def add_pci(self, place, kind, vendor=0x10DE, device=0x2330, driver=None):
        above, _, name = place.rpartition("/")
        if "/" in above and not (self.root / "sys/devices" / above / "class").exists():
            self.add_pci(above, 0x060400, vendor=0x1000)
        for key, value in {"vendor": vendor, "device": device, "class": kind}.items():
            self.write(f"sys/devices/{place}/{key}", f"{value:#06x}\n")
        self.write(f"sys/devices/{place}/config", config_space(acs=0))
        self.link(f"sys/bus/pci/devices/{name}", f"../../../devices/{place}")
        if driver:
            self.bind(name, driver)

    def bind(self, name, driver):
        self.link(f"sys/bus/pci/devices/{name}/driver", f"../../bus/pci/drivers/{driver}")

    def add_adapter(self, name, place, vpd=b"\x82\0\0ConnectX-7", state="4: ACTIVE"):
        self.add_pci(place, 0x020700, vendor=0x15B3)
        self.write(f"sys/devices/{place}/vpd", vpd)
        self.link(f"sys/class/infiniband/{name}/device", f"../../../devices/{place}")
        self.port(name, state=state, phys_state="5: LinkUp", link_layer="InfiniBand")
        self.port(name, rate="400 Gb/sec (4X NDR)")
        self.port(name, **{"counters/link_downed": 3, "counters/symbol_error": 0})

    def port(self, adapter, **files):
        for name, text in files.items():
            self.write(f"sys/class/infiniband/{adapter}/ports/1/{name}", f"{text}\n")

    def load_driver(self, version, kind="Open Kernel Module for x86_64"):
        self.write("sys/module/nvidia/version", f"{version}\n")
        self.write(
            "proc/driver/nvidia/version",
            f"NVRM version: NVIDIA UNIX {kind}  {version}  Release Build\n"
            "GCC version:  gcc version 12.3.0\n",
        )

    def unload_driver(self):
        for path in ["sys/module/nvidia", "sys/module/nvidia_uvm", "proc/driver"]:
            self.remove(path)
        for i in range(self.platform.gpus):
            self.remove(f"sys/bus/pci/devices/{self.gpu(i)}/driver")
        self.fail_manager()
        self.set(gpus=0)

    def limit(self, memlock, files):
        self.write(
            "proc/self/limits",
            f"Max open files            {files:<20} 1048576              files\n"
            f"Max locked memory         {memlock:<20} {memlock:<20} bytes\n",
        )

    def start(self, name, pid=None, state="S"):
        pid = pid or PIDS[name]
        self.write(f"proc/{pid}/comm", f"{name}\n")
        self.write(f"proc/{pid}/stat", f"{pid} ({name}) {state} 1 {pid}\n")

    def end(self, name):
        self.remove(f"proc/{PIDS[name]}")

    def log(self, text):
        self.write("var/log/fabricmanager.log", text, append=True)

    def fail_manager(self):
        """It dies after a good start, so the GPUs stay registered. A restart brings it back."""
        self.end("nv-fabricmanage")
        self.set(unit=FAILED, cuMulticastBindMem=802 * self.managed)
        self.write("after/proc/900/comm", "nv-fabricmanage\n")
        self.write("after/state/unit", RUNNING)
        self.write("after/state/cuMulticastBindMem", "0")

    def lose_gpu(self, index):
        self.write(f"sys/bus/pci/devices/{self.gpu(index)}/config", b"\xff" * 64)

    def hide_processes(self):
        """As hidepid does for an ordinary user."""
        for pid in [1, 2, *PIDS.values()]:
            self.remove(f"proc/{pid}")

    def contain(self):
        """A container has the host's /sys and /proc/driver, but its own processes and logs."""
        self.hide_processes()
        self.start("bash", 1)
        self.start("python", 2)
        self.remove("dev/kmsg")
        self.remove("var/log")
        self.remove("bin")
        self.write(".dockerenv", "")
