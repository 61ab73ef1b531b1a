"""Made-up /sys trees with RDMA adapters, and the stand-in libibverbs that runs on them."""

import contextlib
import ipaddress
import os
import tempfile
from pathlib import Path

import harness
import pytest

STANDIN = harness.BUILD / "tests" / "verbs" / "libibverbs.so.1"
V1, V2 = "IB/RoCE v1", "RoCE v2"


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def usual_gids(address):
    """As Linux fills the table of a port with one IPv4 address."""
    link_local, mapped = "fe80::1", f"::ffff:{address}"
    return {0: (link_local, V1), 1: (link_local, V2), 2: (mapped, V1), 3: (mapped, V2)}


class Machine:
    def __init__(self, root, number=1):
        self.root, self.number = Path(root), number
        self.devices = self.root / "sys/class/infiniband"
        self.devices.mkdir(parents=True)

    def plug(self, path, node=0):
        """`path` leads from a host bridge to a PCI device, whose name is returned."""
        name = path.rpartition("/")[2]
        write(self.root / "sys/devices" / path, numa_node=node)
        write(self.root / "sys/bus/pci/devices")
        (self.root / "sys/bus/pci/devices" / name).symlink_to(f"../../../devices/{path}")
        return name

    def adapter(self, name, *, kind="1: CA", path=None, node=0, **port):
        write(self.devices / name, node_type=kind)
        if path:
            self.plug(path, node)
            (self.devices / name / "device").symlink_to(f"../../../devices/{path}")
        return self.port(name, **port)

    def port(self, name, number=1, *, infiniband=False, up=True, rate=400, gids=None):
        """A RoCE port of the Nth adapter is at 198.18.N.MACHINE, and an InfiniBand one has that
        LID in hexadecimal."""
        rail = sorted(it.name for it in self.devices.iterdir()).index(name)
        folder = self.devices / name / "ports" / str(number)
        write(
            folder,
            state="4: ACTIVE" if up else "1: DOWN",
            link_layer="InfiniBand" if infiniband else "Ethernet",
            rate=f"{rate} Gb/sec (4X NDR)",
            lid=hex(rail << 8 | self.number if infiniband else 0),
        )
        if gids is None:
            gids = usual_gids(f"198.18.{rail}.{self.number}")
            gids = {0: (f"fe80::{self.number}", V1)} if infiniband else gids
        write(folder / "gids", **{str(index): ":".join(["0000"] * 8) for index in range(8)})
        for index, (address, kind) in gids.items():
            digits = ipaddress.ip_address(address).packed.hex(":", 2)
            write(folder / "gids", **{str(index): digits})
            write(folder / "gid_attrs/types", **{str(index): kind})
        return self

    def spoil(self, name, fault):
        """standin/standin.h lists the faults."""
        write(self.devices / name, fault=fault)


class Fabric:
    """Machines whose adapters reach each other through the stand-in."""

    def __init__(self, folder, hosts, rails, **port):
        self.wire = Path(folder)
        self.machines = [Machine(self.wire / f"host{i}", i + 1) for i in range(hosts)]
        for machine in self.machines:
            for rail in range(rails):
                machine.adapter(f"mlx5_{rail}", **port)

    def settings(self, host=0):
        libraries = filter(None, [str(STANDIN.parent), os.environ.get("LD_LIBRARY_PATH")])
        return {
            "LD_LIBRARY_PATH": ":".join(libraries),
            "STANDIN_WIRE": self.wire,
            "WEFT_SYSTEM_ROOT": self.machines[host].root,
            "NCCL_IB_DISABLE": None,
        }

    def places(self):
        """The settings of a rank on each machine."""
        return {i: {**self.settings(i), "NCCL_HOSTID": i} for i in range(len(self.machines))}

    def events(self, kind):
        lines = (self.wire / "trace").read_text().splitlines()
        events = [dict(word.split("=") for word in line.split()) for line in lines]
        return [it for it in events if it["event"] == kind]


@contextlib.contextmanager
def fabric(hosts=2, rails=1, **port):
    if not STANDIN.exists():
        pytest.skip("built without the headers of libibverbs")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        yield Fabric(folder, hosts, rails, **port)
