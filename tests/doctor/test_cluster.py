"""weft doctor --hosts on network namespaces, through a real sshd."""

import re

from doctor.cluster import Cluster, address
from doctor.reports import parse, said, troubles

FIREWALL = "ip rule add ipproto tcp sport 32768-60999 blackhole"


def examine(cluster, **settings):
    return parse(cluster.doctor("--json", **settings))


def odd(hosts, leave_out=("transfer", "all-reduce")):
    """A busy machine can make any link slow, so a warning of that counts only where it is meant."""
    found = {
        host: {n: s for n, s in troubles(checks).items() if s == "fail" or n not in leave_out}
        for host, checks in hosts.items()
    }
    return {host: checks for host, checks in found.items() if checks}


def test_a_firewall_and_a_bad_hosts_file_are_singled_out_among_32_hosts(tmp_path):
    cluster = Cluster(tmp_path, 32)
    cluster.on(7, FIREWALL)
    cluster.names[19]["n19"] = "127.0.1.1"
    result = cluster.doctor()
    print(f"{result.stdout}took {cluster.seconds:.1f} s")
    assert re.findall(r"^(\S+).*: FAILED$", result.stdout, re.MULTILINE) == ["n07", "n19"]
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "2 of 32 hosts failed")
    assert "from 31 of 31 hosts (n[01-06,08-32]): no answer" in result.stdout
    assert f"loopback (n19 is 127.0.1.1; it should be {address(19)})" in result.stdout


def test_the_port_range_is_what_gets_tested(tmp_path):
    cluster = Cluster(tmp_path, 4)
    cluster.on(3, "ip rule add ipproto tcp sport 20000-20009 blackhole")
    hosts = examine(cluster, WEFT_PORT_RANGE="20000-20009")
    assert odd(hosts) == {"n03": {"reach": "fail"}}
    assert "; to " not in hosts["n03"]["reach"]["detail"]
    assert "open TCP ports 20000-20009" in hosts["n03"]["reach"]["fix"]


def test_a_switch_port_with_a_small_mtu_is_found(tmp_path):
    cluster = Cluster(tmp_path, 5, mtu=9000)
    for i in cluster.hosts:
        cluster.on(i, "ip link set eth0 gso_max_segs 1")
    cluster.on(4, "ip link set eth0 mtu 4000")
    cluster.on(0, "ip link set p2 mtu 1500", "ip link set hub mtu 1400")
    hosts = examine(cluster)
    assert odd(hosts) == {"n02": {"packets": "fail"}, "n04": {"packets": "warn"}}
    both_ways = hosts["n02"]["packets"]["detail"]
    assert both_ways.count("small packets arrive, and large ones do not") == 2
    assert "MTU 4000, where other hosts have 9000" in hosts["n04"]["packets"]["detail"]


def test_a_slow_link_is_named(tmp_path):
    cluster = Cluster(tmp_path, 5)
    cluster.on(2, "tc qdisc add dev eth0 root tbf rate 4mbit burst 32k latency 1s")
    hosts = examine(cluster)
    assert (odd(hosts), hosts["n02"]["transfer"]["status"]) == ({}, "warn")
    for check in (hosts["n02"]["transfer"], hosts["n02"]["all-reduce"]):
        assert check["status"] == "warn"
        assert re.search(r"to 2 of 2 hosts \(n\[01,03\]\).*\(\d\d? Mbit/s\)", said(check))
    assert re.search(r"\([1-9] Mbit/s\)", said(hosts["n02"]["transfer"]))


def test_a_wrong_name_is_laid_at_the_door_of_whoever_is_odd(tmp_path):
    cluster = Cluster(tmp_path, 6)
    cluster.names[1]["n02"] = address(3)
    del cluster.names[4]["n01"]
    for i in cluster.hosts:
        del cluster.names[i]["n05"]
        cluster.names[i]["n06"] = address(2)
    hosts = examine(cluster)
    verdicts = {"n01": "fail", "n04": "fail", "n05": "warn", "n06": "fail"}
    assert odd(hosts) == {host: {"names": verdict} for host, verdict in verdicts.items()}
    assert f"n02 is {address(3)}, an address of n03" in hosts["n01"]["names"]["detail"]
    assert "on most hosts, its name does not resolve" in hosts["n05"]["names"]["detail"]
    assert [hosts[host]["hostname"]["status"] for host in ("n01", "n05")] == ["pass", "warn"]


def add_docker(cluster):
    for i in cluster.hosts:
        cluster.on(
            i,
            "ip link add name docker0 type veth peer name inside",
            "ip address add 172.17.0.1/16 dev docker0",
            "ip link set inside up; ip link set docker0 up",
            "until ip -brief link show docker0 | grep -q ' UP '; do sleep 0.02; done",
        )


def test_a_bridge_for_containers_is_passed_over_and_a_dead_host_is_named(tmp_path):
    cluster = Cluster(tmp_path, 3)
    add_docker(cluster)
    cluster.on(0, "kill $(cat up3)", "while [ -e up3 ]; do sleep 0.02; done")
    hosts = examine(cluster)
    assert odd(hosts) == {"n03": {"ssh": "fail"}}
    assert "Connection refused" in hosts["n03"]["ssh"]["detail"]


def test_an_address_that_other_hosts_have_too_is_explained(tmp_path):
    cluster = Cluster(tmp_path, 3)
    add_docker(cluster)
    hosts = examine(cluster, NCCL_SOCKET_IFNAME="^eth")
    assert odd(hosts) == dict.fromkeys(hosts, {"interface": "warn", "reach": "fail"})
    assert "an address that another host has too" in hosts["n01"]["reach"]["detail"]
    assert "WEFT_SOCKET_IFNAME" in hosts["n01"]["reach"]["fix"]
