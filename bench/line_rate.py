#!/usr/bin/env python3
"""Times large collectives between namespaces with shaped links, as a share of the line rate.

Each namespace is a host with one CPU rank. Both directions of its link to a bridge are shaped. The
share is the bus bandwidth of `weft bench`, which is the least that each host must send over the
time, so all headers and acknowledgements count against Weft. It needs root, ip and tc.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import comparison

# Whatever is made inside goes with the command.
UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
TCP_IP_BYTES, ETHERNET_BYTES = 52, 14  # with TCP's time stamps


def script(options: argparse.Namespace) -> str:
    shaper = f"root tbf rate {options.megabits}mbit burst 256k latency 20ms"
    lines = ["mount -t tmpfs none /run", "ip link add name hub type bridge", "ip link set hub up"]
    for n in range(1, options.hosts + 1):
        lines += [
            f"ip netns add h{n}",
            f"ip link add name p{n} type veth peer name eth0 netns h{n}",
            f"ip link set p{n} mtu {options.mtu} master hub up",
            f"ip -n h{n} link set eth0 mtu {options.mtu} up",
            f"ip -n h{n} address add 198.51.100.{n}/24 dev eth0",
            f"tc qdisc add dev p{n} {shaper}",
            f"tc -n h{n} qdisc add dev eth0 {shaper}",
        ]
    for n in range(1, options.hosts + 1):
        lines.append(f"until ip -n h{n} -brief link show eth0 | grep -q ' UP '; do sleep 0.1; done")
    bench = [str(options.weft), "bench", "--json", "-c", "allreduce,allgather,alltoall"]
    bench += ["-s", options.sizes, "--batches", str(options.batches), "--batch-ms", "0"]
    for n in range(options.hosts, 0, -1):
        lines.append(f"RANK={n - 1} ip netns exec h{n} {shlex.join(bench)}{' &' if n > 1 else ''}")
    return "\n".join([*lines, "wait"])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weft", type=Path, default=comparison.ROOT / "build/bin/weft")
    parser.add_argument("--hosts", type=int, default=4, choices=range(2, 65), metavar="2-64")
    parser.add_argument("--megabits", type=int, default=1000, help="of each link, a second (1000)")
    parser.add_argument("--mtu", type=int, default=1500)
    parser.add_argument("--sizes", default="64M", help="as for weft bench (64M)")
    parser.add_argument("--batches", type=int, default=5, help="behind each median (5)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    return parser.parse_args()


def main() -> int:
    options = parse()
    settings = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin", "WORLD_SIZE": str(options.hosts)}
    settings |= {"MASTER_ADDR": "198.51.100.1", "MASTER_PORT": "29500", "WEFT_DEVICE": "cpu"}
    settings |= {"NCCL_SOCKET_IFNAME": "eth0", "WEFT_NET": "tcp", "WEFT_RAS_ENABLE": "0"}
    result = subprocess.run(
        [*UNSHARE, "sh", "-ec", script(options)],
        env=comparison.environment(settings),
        stdout=subprocess.PIPE,
        check=False,
    )
    if result.returncode != 0:
        print("the benchmark failed; it needs root, ip and tc", file=sys.stderr)
        return 1
    report = json.loads(result.stdout)
    ceiling = (options.mtu - TCP_IP_BYTES) / (options.mtu + ETHERNET_BYTES)
    print(f"{options.hosts} hosts at {options.megabits} Mbit/s; headers leave {ceiling:.1%} of it")
    print(f"{'collective':<12}{'MiB':>8}{'ms':>10}{'Mbit/s':>10}{'share':>8}")
    for row in report["results"]:
        megabits = row["busbw_gb_s"] * 8000
        row["share"] = megabits / options.megabits
        figures = f"{row['bytes'] / 2**20:8.0f}{row['time_us'] / 1000:10.1f}{megabits:10.0f}"
        print(f"{row['collective']:<12}{figures}{row['share']:8.1%}")
    if options.json:
        options.json.write_text(json.dumps(report, indent=1) + "\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
