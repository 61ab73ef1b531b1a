"""Made-up reports in format version 1, and running `weft status` on them."""

import json

from harness import WEFT, run

SECOND = 10**9
WORLD, OTHER = "aaaaaaaa00000001", "bbbbbbbb00000002"
NASTY = 'a"\\\n\x1b[2J\u009b\u202e%s\u00e9'


def call(number, kind="AllReduce", count=1025, **more):
    usual = {"type": "float32", "operator": "sum", "root": 0, "captured": False}
    return {"call": kind, "number": number, "count": count, **usual, **more}


def peer(rank, state="present", waits=0, **more):
    usual = {"host": "node", "pid": 100 + rank, "order": int(state != "present")}
    return {"rank": rank, "state": state, "waits": waits, **usual, **more}


def wait(rank, number=812, kind="AllReduce", seconds=94, **more):
    return peer(
        rank, wait={"age_ns": int(seconds * SECOND), "call": kind, "number": number}, **more
    )


def error(rank, what, cause="remote", advice=""):
    return {"cause": cause, "rank": rank, "what": what, "advice": advice}


def report(rank, size, *peers, launched=812, **more):
    """Rank r has the pid 100 + r. Its last collective is still going on if it waits."""
    return {
        "communicator": WORLD,
        "name": "",
        "rank": rank,
        "size": size,
        "host": "node",
        "pid": 100 + rank,
        "device": -1,
        "driver_version": 0,
        "actor": "0000000000000001",
        "state": "failed" if "error" in more else "ready",
        "error_ns": 0,
        "step": "",
        "driver_call": "",
        "driver_call_ns": 0,
        "launched": launched,
        "completed": launched - any("wait" in p for p in peers),
        "graphs": False,
        "idle_ns": 94 * SECOND,
        "counts": {"AllReduce": launched},
        "recent": [call(launched)] if launched > 0 else [],
        "peers": sorted(peers, key=lambda p: p["rank"]),
        **more,
    }


def document(reports, time_ms=10**12):
    return {"format": "weft-reports", "version": 1, "time_ms": time_ms, "reports": reports}


def write_dumps(folder, reports, run_name="a"):
    """One file for each pid."""
    processes = {}
    for each in reports:
        processes.setdefault(each["pid"], []).append(each)
    for pid, own in processes.items():
        (folder / f"weft-node-{pid}-{run_name}.json").write_text(json.dumps(document(own)))
    return folder


def status(*words):
    return run(WEFT, "status", *words).stdout
