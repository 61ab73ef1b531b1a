"""Real launchers on hosts a, b and c, which are network namespaces that reach nothing else.

    with cluster() as hosts:
        hosts.run("srun-pmix", 4, program)

Ranks go round the hosts, so rank 3 is on a again. The daemons of Slurm start at its first use.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import harness
import pytest
from cli.launching import DEADLINE_S
from hosts.namespaces import PATH, Lan, obstacle

SLURM_TOOLS = ("srun", "sinfo", "slurmctld", "slurmd", "munged", "mungekey")
TOOLS = {
    "srun-pmix": SLURM_TOOLS,
    "srun-pmi2": SLURM_TOOLS,
    "srun-none": SLURM_TOOLS,
    "mpirun": ("mpirun.openmpi",),
    "mpiexec": ("mpiexec.mpich",),
}
LAUNCHERS = tuple(TOOLS)
# PMIx leaks a little, and was built without the sanitizers.
SANITIZERS = {
    "LSAN_OPTIONS": f"suppressions={Path(__file__).parent}/leaks.txt:print_suppressions=0",
    "TSAN_OPTIONS": os.environ.get("TSAN_OPTIONS", "")
    + f" atexit_sleep_ms=0 suppressions={Path(__file__).parent}/races.txt",
}


def lack(launcher=None):
    if os.geteuid() != 0:
        return "needs root, for namespaces with host names of their own"
    missing = [tool for tool in TOOLS.get(launcher, ()) if not shutil.which(tool, path=PATH)]
    return f"needs {', '.join(missing)}" if missing else obstacle()


class Cluster:
    def __init__(self, stack, count):
        self._stack = stack
        # Not pytest's folder, whose name is too long for the sockets in it.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weft")))
        self.lan = Lan(stack, count)
        self.hosts = {host.name: host for host in self.lan.hosts}
        self._has_slurm = False
        names = (f"{host.address} {host.name}" for host in self.lan.hosts)
        self._write("hosts", "127.0.0.1 localhost", *names)
        self._write("nsswitch.conf", "passwd: files", "group: files", "hosts: files")
        mounts = [f"mount --bind {self.folder}/{it} /etc/{it}" for it in ("hosts", "nsswitch.conf")]
        self._write("enter", "#!/bin/sh -e", *mounts, 'exec "$@"')
        cases = (f'{it}) exec {shlex.join(self.on(it))} sh -c "$*";;' for it in self.hosts)
        self._write("rsh", "#!/bin/sh", "host=$1; shift", "case $host in", *cases, "esac; exit 1")

    def _write(self, name, *lines):
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines))
        (self.folder / name).chmod(0o755 if lines[0].startswith("#!") else 0o644)

    def on(self, name):
        """The words before a command that is to run on that host."""
        return [*self.hosts[name].enter, "unshare", "--mount", f"{self.folder}/enter"]

    def settings(self, **more):
        places = {"PATH": PATH, "TMPDIR": self.folder, "SLURM_CONF": self.folder / "slurm.conf"}
        return {**places, **SANITIZERS, "NCCL_SOCKET_IFNAME": "eth0", **more}

    @contextlib.contextmanager
    def background(self, *command, ready="", **settings):
        """Gives the process once it has said `ready`. Its `log()` is its output so far."""
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                [str(word) for word in command],
                env=harness.environment(**self.settings(**settings)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            process.log = lambda: os.pread(log.fileno(), 1 << 20, 0).decode(errors="replace")
            try:
                self._await(lambda: ready in process.log(), [process])
                yield process
            finally:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                process.kill()
                process.wait()

    def _start_slurm(self):
        here, names = self.folder, ",".join(self.hosts)
        self._write(
            "slurm.conf",
            *f"""ClusterName=weft SlurmctldHost=a AuthInfo=socket={here}/munge
            ProctrackType=proctrack/linuxproc SelectType=select/cons_tres StateSaveLocation={here}
            SlurmdSpoolDir={here}/%n TmpFS={here}/%n SlurmctldPidFile={here}/controller.pid
            SlurmdPidFile={here}/%n.pid SlurmdParameters=config_overrides ReturnToService=2
            SelectTypeParameters=CR_CPU MailProg=/bin/true MessageTimeout=60""".split(),
            f"NodeName={names} CPUs=32",
            "PartitionName=all Nodes=ALL Default=YES",
        )
        harness.run("mungekey", "--keyfile", here / "key", PATH=PATH)
        munge = f"--key-file={here}/key --socket={here}/munge --pid-file={here}/munge.pid"
        daemons = [self._daemon("a", "munged", "-Ff", *munge.split(), f"--seed-file={here}/seed")]
        self._await((here / "munge").exists, daemons)
        daemons.append(self._daemon("a", "slurmctld", "-D"))
        self._await(lambda: self._node_states(), daemons)
        for name in self.hosts:
            (here / name).mkdir()
            daemons.append(self._daemon(name, "slurmd", "-D", "-N", name))
        self._await(lambda: self._node_states() == {"idle"}, daemons)

    def _daemon(self, host, *command):
        return self._stack.enter_context(self.background(*self.on(host), *command))

    def _node_states(self):
        return set(self.do("a", "sinfo", "--noheader", "--format=%T", check=False).stdout.split())

    @staticmethod
    def _await(condition, daemons):
        deadline = time.monotonic() + DEADLINE_S
        while not condition():
            running = all(daemon.poll() is None for daemon in daemons)
            assert running and time.monotonic() < deadline, [it.log() for it in daemons]
            time.sleep(0.05)

    def need(self, launcher):
        if lack(launcher):
            pytest.skip(lack(launcher))
        if launcher.startswith("srun") and not self._has_slurm:
            self._start_slurm()
            self._has_slurm = True

    def words(self, launcher, ranks, hosts=None):
        """The command line, up to the program."""
        self.need(launcher)
        names = list(self.hosts)[: hosts or ranks]
        if launcher == "mpirun":
            options = f"""mpirun.openmpi --allow-run-as-root --map-by node --bind-to none
            --mca plm_rsh_agent {self.folder}/rsh --mca plm_rsh_no_tree_spawn 1
            --host {",".join(f"{name}:32" for name in names)}"""
        elif launcher == "mpiexec":
            options = f"""mpiexec.mpich -launcher rsh -launcher-exec {self.folder}/rsh
            -hosts {",".join(names)}"""
        else:
            places = ",".join(names[rank % len(names)] for rank in range(ranks))
            options = f"srun --quiet --mpi={launcher[5:]} --distribution=arbitrary -w {places}"
        return [*options.split(), "-n", str(ranks)]

    def do(self, host, *command, **settings):
        return harness.run(*self.on(host), *command, **self.settings(**settings))

    def run(self, launcher, ranks, *command, hosts=None, **options):
        return self.do("a", *self.words(launcher, ranks, hosts), *command, **options)


@contextlib.contextmanager
def cluster(count=3):
    if lack():
        pytest.skip(lack())
    with contextlib.ExitStack() as stack:
        yield Cluster(stack, count)
