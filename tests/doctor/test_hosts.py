"""weft doctor --hosts, with a script in the place of ssh. Hosts that answer are on loopback."""

import contextlib
import json
import os
import pty
import random
import shutil
import socket
import struct
import subprocess

import pytest
from harness import WEFT, environment, program, run

from doctor.nodes import Node
from doctor.reports import parse, said, troubles

# As ssh does, it gives the command to a shell. Each host is a node in a folder of that name.
SSH = """while [ "$1" != -- ]; do shift; done
export NODE="$FLEET/$2" PATH="$FLEET/$2/bin"
cd "$NODE" 2>/dev/null || { echo "ssh: connect to host $2: No route to host" >&2; exit 255; }
[ ! -e login ] || . ./login
exec /bin/sh -c "$3"
"""


class Fleet:
    def __init__(self, folder):
        self.folder = folder
        self.front = Node(folder / "front", "cpu")
        self.front.program("ssh", SSH)
        self.settings = {**self.front.settings(), "FLEET": folder, "WEFT_SYSTEM_ROOT": "."}

    def add(self, count, platform="hgx-h100"):
        return [Node(self.folder / f"127.0.0.{i + 1}", platform) for i in range(count)]

    def run(self, *words, **settings):
        return run(WEFT, "doctor", *words, check=False, **{**self.settings, **settings})

    def examine(self, *words, **settings):
        return parse(self.run("--json", *words, **settings))


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


def failures(hosts):
    found = {h: [n for n, s in troubles(c).items() if s == "fail"] for h, c in hosts.items()}
    return {host: names for host, names in found.items() if names}


@pytest.mark.parametrize(
    ("hosts", "names"),
    [
        ("n[01-03,9],login", "n01 n02 n03 n9 login"),
        ("n[19]", "n19"),
        ("n[8-11] n[098-100]\tn9", "n8 n9 n10 n11 n098 n099 n100"),
        ("r[0-1]_b[0,2]", "r0_b0 r0_b2 r1_b0 r1_b2"),
        ("n[0-1]-eth0.example", "n0-eth0.example n1-eth0.example"),
        ("-n2,n[1-4],-n[4-9]", "n1 n3"),
        ("ssh:me@n[1-2],fd00::7", "me@n1 me@n2 fd00::7"),
    ],
)
def test_a_list_expands(fleet, hosts, names):
    assert list(fleet.examine("--hosts", hosts)) == names.split()


def test_a_host_file_may_be_untidy(fleet, tmp_path):
    file = tmp_path / "hosts"
    file.write_bytes(
        b"\xef\xbb\xbfa slots=8 max_slots=8\r\n\r\n# caf\xe9\r\n  b[1-2]\t# spare\rc:4\na\nd#x"
    )
    for value in (file, f"^{file}"):
        assert list(fleet.examine("--hosts", value, "--hosts=-b1")) == ["a", "b2", "c", "d"]
    file.write_bytes(b"a\r\n\r\nb c;d\r\n")
    assert f"{file}, line 3, column 4: a host name" in fleet.run("--hosts", file).stderr
    file.write_text("a\n", encoding="utf-16-le")
    assert "UTF-8" in fleet.run("--hosts", file).stderr


@pytest.mark.parametrize(
    ("hosts", "spot", "message"),
    [
        ("n[01-04", "[01", "not closed"),
        ("n01]", "]", "cannot hold"),
        ("n[]", "]", "number is missing"),
        ("n[1,]", "]", "number is missing"),
        ("n[a-c]", "a-c", "number is missing"),
        ("n[1[2]]", "[2", "closing bracket is missing"),
        ("n[1,7-3]", "7-3", "backwards"),
        ("n[1-03]", "1-03", "padded differently"),
        ("n[1-9999999999]", "99", "9 digits"),
        ("a,n[1-999999999]m[1-999999999]", "n[", "4096 hosts"),
        ("a;touch x", ";", "cannot hold"),
        ("a,$(id)", "$", "cannot hold"),
        ("a,--oProxyCommand", "-oP", "not a host name"),
        ("me@-oProxyCommand", "me", "not a host name"),
        ("a,rsh:b", "rsh", "not a host name"),
        ("a 8", "8", "not a host name"),
        ("x" * 256, "x", "255 characters"),
    ],
)
def test_a_malformed_list_is_refused_at_the_spot(fleet, hosts, spot, message):
    result = fleet.run("--hosts", hosts)
    assert (result.returncode, result.stdout) == (2, "")
    heading, excerpt, pointer = result.stderr.splitlines()[:3]
    assert f"column {hosts.index(spot) + 1}: " in heading and message in heading
    assert excerpt[pointer.index("^") :].startswith(spot)


@pytest.mark.parametrize(
    ("hosts", "message"),
    [
        ("", "names no host"),
        ("a,-a", "names no host"),
        ("^none", "cannot read"),
        ("/dev/zero", "1 MiB"),
    ],
)
def test_a_list_without_hosts_is_refused(fleet, hosts, message):
    result = fleet.run("--hosts", hosts)
    assert result.returncode == 2 and message in result.stderr


def test_equal_hosts_are_folded_and_odd_ones_come_first(fleet):
    nodes = fleet.add(7)
    nodes[3].fail_manager()
    nodes[5].load_driver("550.120")
    nodes[5].install_manager("550.120")
    for node in nodes:
        node.write("login", r"printf 'Welcome \036{\037 \036'; echo motd >&2")
    result = fleet.run("--hosts", "127.0.0.[1-9]")
    headings = [line.split(":")[0] for line in result.stdout.splitlines() if line[0] != " "]
    assert headings == [
        "127.0.0.4",
        "127.0.0.[8-9] (2 hosts)",
        "127.0.0.6",
        "127.0.0.[1-3,5,7] (5 hosts)",
        "3 of 9 hosts failed",
    ]
    assert "the driver is 550.120, where other hosts have 550.127.05" in result.stdout
    assert "no login (ssh: connect to host 127.0.0.8: No route to host) [as on" in result.stdout
    assert " nvlink " not in result.stdout
    assert "checking hosts: 9 of 9 to go" in result.stderr
    assert " nvlink " in fleet.run("-v", "--hosts", "127.0.0.[1-2]").stdout


def test_progress_on_a_terminal_is_one_line_that_goes_away(fleet):
    fleet.add(2)
    ours, theirs = pty.openpty()
    command = [WEFT, "doctor", "--hosts", "127.0.0.[1-2]"]
    env = environment(**fleet.settings)
    subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=theirs, timeout=120, check=True)
    os.write(theirs, b"|")
    shown = b""
    while not shown.endswith(b"|"):
        shown += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert shown.startswith(b"\rchecking hosts: 2 of 2") and shown.endswith(b"\r\033[K|")
    assert b"\n" not in shown


def speaks(*messages, then="/bin/sleep 600"):
    """A login that sends its first message at once, and each other one after an order."""
    sends = [f"printf '\\036%s\\037' '{json.dumps(message)}'" for message in messages]
    order = '; while IFS= read -r line && [ "$line" != "}" ]; do :; done; '
    return order.join([*sends, then])


def test_hosts_that_do_not_answer_properly_are_named_and_the_rest_go_on(fleet):
    hello = {"protocol": 1, "weft": "0.0.1"}
    logins = {
        "/bin/sleep 600": "no answer in time",
        r"printf 'bad \033[2J\n' >&2; exit 1": r"no login (bad \x1b[2J)",
        "exec nothing": "weft is not installed there",
        "exec /usr/bin/yes": "no login",
        speaks({"protocol": 2, "weft": "9.9"}): "it has Weft 9.9",
        speaks(hello, {"checks": [{"id": "x", "status": "fine"}]}): "malformed",
        speaks(hello, then="exit"): "the connection broke",
    }
    nodes = fleet.add(len(logins) + 2, "cpu")
    for node, login in zip(nodes, logins, strict=False):
        node.write("login", login)
    hosts = fleet.examine("--timeout=5", "--hosts", f"127.0.0.[1-{len(nodes)}]")
    assert failures(hosts) == {f"127.0.0.{i + 1}": ["ssh"] for i in range(len(logins))}
    for checks, words in zip(hosts.values(), logins.values(), strict=False):
        assert words in checks["ssh"]["detail"]
    assert hosts[f"127.0.0.{len(nodes)}"]["reach"]["status"] == "pass"


def test_another_version_of_weft_is_a_failure(fleet):
    nodes = fleet.add(3, "cpu")
    checks = [{"id": "driver", "status": "skip", "detail": "\u009b", "fix": ""}]
    words = [{"protocol": 1, "weft": "0.0.1"}, {"checks": checks}]
    nodes[0].write("login", speaks(*words, then="exit"))
    hosts = fleet.examine("--hosts", "127.0.0.[1-3]")
    assert list(failures(hosts)) == ["127.0.0.1"]
    assert "Weft is 0.0.1, where other hosts have" in hosts["127.0.0.1"]["versions"]["detail"]


def test_paths_reach_the_hosts_as_text(fleet, tmp_path):
    (node,) = fleet.add(1, "pcie")
    odd = 'it\'s $(id) \\ !x; "y"'
    shutil.copy(WEFT, tmp_path / odd)
    node.link(odd, ".")
    (checks,) = fleet.examine("--hosts=127.0.0.1", "--weft", tmp_path / odd, "--root", odd).values()
    assert (troubles(checks), checks["driver"]["status"]) == ({}, "pass")
    assert failures(fleet.examine("--hosts=127.0.0.1", "--root=none")) == {"127.0.0.1": ["doctor"]}


def test_only_failed_hosts_are_repaired_and_through_sudo(fleet):
    nodes = fleet.add(5)
    for node in nodes[1:]:
        node.fail_manager()
    nodes[2].set(users=1)
    nodes[3].program("sudo", "echo 'sudo: a password is required' >&2; exit 1")
    assert "On 127.0.0.[2,4-5], " in fleet.run("--fix", "--hosts=127.0.0.[1-5]").stderr
    assert [node.changes() for node in nodes] == [[]] * 5
    hosts = fleet.examine("--fix", "--yes", "--hosts=127.0.0.[1-5]")
    restart = ["sudo -n", "systemctl restart nvidia-fabricmanager"]
    assert [node.changes() for node in nodes] == [[], restart, [], [], restart]
    assert list(failures(hosts)) == ["127.0.0.3", "127.0.0.4"]
    assert "in use" in hosts["127.0.0.3"]["repair"]["detail"]
    assert "a password is required" in hosts["127.0.0.4"]["repair"]["detail"]


@pytest.mark.parametrize(
    ("ending", "words", "how"),
    [
        ("killed", "", "was ended by signal 9, Killed"),
        ("0", "", "exited with status 0"),
        ("66", "a %n\r\n\033[2J\n", r"exited with status 66 (its stderr ends: a %n | \x1b[2J)"),
        (
            "1",
            "\a" * 5000 + "end",
            "exited with status 1 (its stderr ends: " + r"\x07" * 99 + "end)",
        ),
    ],
    ids=["a signal", "a silent exit", "odd bytes", "a flood"],
)
def test_a_library_that_dies_is_reported_with_its_last_words(fleet, tmp_path, ending, words, how):
    fleet.add(2, "cpu")
    weft, library = tmp_path / "bin/weft", tmp_path / "lib/weft/libnccl.so.2"
    for copy, original in ((weft, WEFT), (library, program("doctor/dying/libdying.so.1"))):
        copy.parent.mkdir(parents=True)
        shutil.copy(original, copy)
    options = ("--hosts=127.0.0.[1-2]", "--weft", weft, "--timeout=600")  # which it must not await
    hosts = fleet.examine(*options, ENDING=ending, LAST_WORDS=words)
    assert failures(hosts) == {"127.0.0.1": ["all-reduce"]}
    assert hosts["127.0.0.1"]["all-reduce"]["detail"] == f"the library's process {how}"


def test_a_full_port_range_is_a_failure(fleet):
    fleet.add(2, "cpu")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        hosts = fleet.examine("--hosts=127.0.0.[1-2]", WEFT_PORT_RANGE=f"{port}-{port}")
    assert all("Address already in use" in said(checks["reach"]) for checks in hosts.values())


def test_more_hosts_than_one_host_tests_or_logs_in_to_at_once(fleet):
    fleet.add(67, "cpu")
    hosts = fleet.examine("--timeout=100", "--hosts=127.0.0.[1-67]")
    assert failures(hosts) == {}
    assert {checks["packets"]["status"] for checks in hosts.values()} == {"pass"}


class Agent:
    """The far end of ssh, spoken to directly."""

    SECRET = b"0123456789abcdef" * 2

    def __init__(self, node, lifetime_s):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        env = environment(**node.settings())
        self.process = subprocess.Popen([WEFT, "doctor", "--agent"], env=env, **pipes)
        self.hear()
        self.ask(do="examine", root=str(node.root), interfaces="lo", timeout=100)
        answer = self.ask(do="listen", secret=self.SECRET.decode(), host=7, lifetime_s=lifetime_s)
        self.port = answer["port"]

    def hear(self):
        text = b""
        while (byte := self.process.stdout.read(1)) not in (b"\x1f", b""):
            text += byte
        return json.loads(text[1:])

    def ask(self, **order):
        self.process.stdin.write(b"\x1e" + json.dumps(order).encode() + b"\x1f")
        self.process.stdin.flush()
        return self.hear()

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=100)

    def call(self, host):
        peer = {"name": "127.0.0.1", "address": "127.0.0.1", "port": self.port, "host": host}
        return self.ask(do="call", peers=[peer], stream_ms=1)["peers"][0]["outcome"]


def test_a_listener_serves_only_its_run_and_ends_with_it(tmp_path):
    good, stranger = 1, 5
    agent = Agent(Node(tmp_path, "cpu"), lifetime_s=600)
    with agent.process:
        silent = [agent.connect() for _ in range(300)]
        agent.connect().close()
        with agent.connect() as line:
            line.sendall(random.Random(1).randbytes(32))
            assert line.recv(8) == b""
        with agent.connect() as line:
            line.sendall(agent.SECRET)
            assert line.recv(8) == struct.pack("<Q", 7)
            line.sendall(bytes(1000))
            line.shutdown(socket.SHUT_WR)
            assert line.recv(8) == struct.pack("<Q", 0)  # none of it was the pattern
        assert (agent.call(host=7), agent.call(host=8)) == (good, stranger)
        agent.process.stdin.close()
        assert silent[-1].recv(1) == b""
    assert agent.process.returncode == 0
    for line in silent:
        line.close()


def test_a_listener_ends_by_itself_when_nobody_ends_it(tmp_path):
    agent = Agent(Node(tmp_path, "cpu"), lifetime_s=1)
    with agent.process:
        with contextlib.suppress(ConnectionError), agent.connect() as line:
            assert line.recv(1) == b""  # This waits for its end, unless that has come already.
        assert agent.process.poll() is None
