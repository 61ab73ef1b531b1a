"""Settings that load the test's plugins, and reading what they and the traces have recorded."""

import json
import os
from collections import defaultdict

import harness
from faults.puppets import all_do
from stub import stub

PLUGINS = harness.BUILD / "tests" / "observe"
TSAN_OPTIONS = os.environ.get("TSAN_OPTIONS", "") + " atexit_sleep_ms=0"
CLEAN_END = "wait; destroy"


def tuner(version=5, wish=None):
    return {"NCCL_TUNER_PLUGIN": PLUGINS / f"libnccl-tuner-v{version}.so", "TUNER": wish}


def profiler(version=5, mask=0xFFF):
    return {
        "NCCL_PROFILER_PLUGIN": PLUGINS / f"libnccl-profiler-v{version}.so",
        "PROFILER_MASK": mask,
    }


def records(folder, puppet, call=None):
    """What the plugins of a process were told."""
    path = folder / str(puppet.process.pid)
    found = map(json.loads, path.read_text().split("\n")[:-1] if path.exists() else [])
    return [it for it in found if call in (None, it["call"])]


def exchange(puppets, count=10):
    """A group in which two ranks all-reduce, and rank 0 sends to rank 1."""
    puppets[0].tell(f"group; allreduce {count}; send {count} 1; end; wait")
    puppets[1].tell(f"group; allreduce {count}; recv {count} 0; end; wait")
    for puppet in puppets:
        puppet.succeeds()


def finish(puppets):
    all_do(puppets, CLEAN_END)


def run_programs(device, mode, *options, **settings):
    """Random programs of all calls, whose results are checked against a reference."""
    sizes = (
        ["programs=1", "max_bytes=40000"]
        if device == "stub"
        else ["programs=2", "max_bytes=200000"]
    )
    job = ",".join(["mixed_programs", "ranks=3", "deadline=100", *sizes, *options])
    command = [harness.program("scenarios"), mode, job]
    if device == "stub":
        return stub.run(*command, NCCL_MAX_CTAS=3, **settings)[0]
    return harness.run(*command, TSAN_OPTIONS=TSAN_OPTIONS, **settings)


def trace_files(folder):
    return sorted(folder.glob("weft-trace.*.json"))


def slices_of(events):
    """Joins the halves of slices, and adds "track" and "end". One that never ended has no end."""
    names, open_on, slices = {}, defaultdict(list), []
    for event in events:
        track = event["pid"], event["tid"]
        if event["name" if event["ph"] == "M" else "ph"] == "thread_name":
            names[track] = event["args"]["name"]
        elif event["ph"] == "E":
            begun = open_on[track].pop()
            begun.update(end=event["ts"], args=begun["args"] | event.get("args", {}))
        elif event["ph"] in "BX":
            end = event["ts"] + event["dur"] if event["ph"] == "X" else None
            slices.append(event | {"track": names[track], "end": end})
            if end is None:
                open_on[track].append(slices[-1])
    return slices


def traced(folder, category=None):
    """The slices of all files."""
    found = [it for path in trace_files(folder) for it in slices_of(json.loads(path.read_bytes()))]
    return [it for it in found if category in (None, it["cat"])]


def manners(folder):
    """How each collective ran, which must be the same on all ranks."""
    seen = defaultdict(set)
    for it in traced(folder, "collective"):
        seen[it["args"]["number"]].add((it["args"]["method"], it["args"]["channels"]))
    assert all(len(ways) == 1 for ways in seen.values()), seen
    return [seen[number].pop() for number in sorted(seen)]
