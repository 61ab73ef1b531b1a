"""Hosts n01, n02, ... as network namespaces on one bridge, each behind a real sshd.

    cluster = Cluster(tmp_path, 4)
    cluster.on(2, "ip rule add ...")
    result = cluster.doctor("--json")

All of it lives in namespaces of its own for one command, and goes away with that command.
"""

import functools
import os
import shlex
import shutil

import pytest
from harness import WEFT, run

PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
TRIAL = """mount -t tmpfs none /run && ip netns add x && ip link add name hub type bridge &&
ip link add name left type veth peer name right netns x &&
ip rule add ipproto tcp sport 1-2 blackhole && tc qdisc add dev left root tbf rate 1mbit \
burst 32k latency 1s"""


@functools.cache
def obstacle():
    for tool in ("unshare", "ip", "tc", "ssh", "ssh-keygen", "sshd"):
        if not shutil.which(tool, path=PATH):
            return f"needs {tool}"
    if os.geteuid() != 0:
        return "needs root, for network namespaces and sshd"
    trial = run(*UNSHARE, "sh", "-c", TRIAL, check=False, PATH=PATH)
    return trial.returncode and f"cannot make network namespaces: {trial.stderr.strip()}"


def name(i):
    return f"n{i:02}"


def address(i):
    return f"198.51.100.{i}"


class Cluster:
    """Host 0 is the front, where the doctor runs. It has the bridge, with a port pN for host N."""

    def __init__(self, folder, count, mtu=1500):
        if obstacle():
            pytest.skip(obstacle())
        self.folder, self.count, self.mtu = folder, count, mtu
        self.hosts = range(1, count + 1)
        self.names = {i: {name(j): address(j) for j in self.hosts} for i in [0, *self.hosts]}
        self.commands = {i: [] for i in [0, *self.hosts]}

    def on(self, host, *commands):
        """Runs commands on a host before its sshd starts, or on the front after they all have."""
        self.commands[host] += commands

    def _write(self, file, *lines):
        (self.folder / file).write_text("".join(f"{line}\n" for line in lines))

    def _write_accounts(self):
        here = self.folder
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", here / "key")
        self._write("known", f"* {(here / 'key.pub').read_text()}")
        self._write("passwd", f"root:*:0:0::{here}:/bin/sh", "sshd:*:99:99::/:/bin/false")
        self._write("nsswitch.conf", "passwd: files", "group: files", "hosts: files")
        self._write(
            "sshd_config",
            f"HostKey {here}/key",
            f"AuthorizedKeysFile {here}/key.pub",
            "StrictModes no",
            "KexAlgorithms curve25519-sha256",  # The default takes a tenth of a second a login.
        )
        self._write("ssh_config", f"IdentityFile {here}/key", f"UserKnownHostsFile {here}/known")

    def _write_host(self, i):
        self._write(f"hosts{i}", *(f"{to} {host}" for host, to in self.names[i].items()))
        link = f"eth0 mtu {self.mtu}" if i else "hub"
        self._write(
            f"links{i}",
            "link set lo up",
            f"link set {link} address 02:00:00:00:00:{i + 1:02x} up",
            f"address add {address(i or 254)}/24 dev {link.split()[0]}",
            # All namespaces share one table of learnt neighbours, which 32 hosts would fill.
            *(
                f"neighbour add {address(j or 254)} lladdr 02:00:00:00:00:{j + 1:02x} "
                f"dev {link.split()[0]} nud permanent"
                for j in [0, *self.hosts]
                if j != i
            ),
        )
        self._write(
            f"start{i}",
            f"hostname {name(i)}",
            f"mount --bind hosts{i} /etc/hosts",
            f"ip -batch links{i}",
            *self.commands[i],
            f"exec {shutil.which('sshd', path=PATH)} -f $PWD/sshd_config -o PidFile=$PWD/up{i}",
        )

    def doctor(self, *words, **settings):
        """Also leaves the seconds that the doctor took in self.seconds."""
        self._write_accounts()
        for i in [0, *self.hosts]:
            self._write_host(i)
        command = [WEFT, "doctor", "--hosts", f"n[01-{self.count:02}]", *words]
        self._write(
            "cables",
            "link add name hub type bridge",
            *(
                f"netns add {name(i)}\n"
                f"link add name p{i} type veth peer name eth0 netns {name(i)}\n"
                f"link set p{i} mtu {self.mtu} master hub up"
                for i in self.hosts
            ),
        )
        self._write(
            "start",
            f"cd {shlex.quote(str(self.folder))}",
            "mount -t tmpfs -o mode=755 none /run; mkdir /run/sshd",
            "for file in passwd nsswitch.conf; do mount --bind $file /etc/$file; done",
            "mount --bind ssh_config /etc/ssh/ssh_config; mount --bind hosts0 /etc/hosts",
            "ip -batch cables; ip -batch links0",
            *(f"ip netns exec {name(i)} unshare --uts sh -e start{i}" for i in self.hosts),
            *(f"until [ -s up{i} ]; do sleep 0.02; done" for i in self.hosts),
            "while ip -brief link show master hub | grep -qv ' UP '; do sleep 0.02; done",
            *self.commands[0],
            "date +%s.%N >began",
            f"{shlex.join(map(str, command))} && status=0 || status=$?",
            "date +%s.%N >ended; exit $status",
        )
        settings = {"PATH": PATH, "NCCL_SOCKET_IFNAME": None, "SSH_AUTH_SOCK": None, **settings}
        result = run(
            *UNSHARE, "sh", "-e", self.folder / "start", check=False, timeout=300, **settings
        )
        assert (self.folder / "ended").exists(), result
        began, ended = (float((self.folder / file).read_text()) for file in ("began", "ended"))
        self.seconds = ended - began
        return result
