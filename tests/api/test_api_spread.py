"""Every scenario with its processes on several hosts, for `make hosts-test` (hosts/spread.py).

Threads of one process share a host, so the jobs that have threads as ranks are not repeated here.
"""

import re

import harness
import pytest
from hosts import spread
from scenario_jobs import PROGRAM, Batch, Job, catalogue, contract_jobs
from test_api_cpu import DEADLINE_S, TSAN_OPTIONS, jobs_across_hosts, random_jobs

HOSTS = int("".join(str(index + 1) for index in spread.PLACES))
LEFT_OUT = {
    "counts_past_32_bits": "it would send tens of gigabytes",
    "no_address_space_on_one_rank_fails_a_window": "windows are not mapped, so nothing runs out",
}
if spread.IN_GUEST:
    LEFT_OUT["a_waiting_rank_leaves_its_core_free"] = "emulation multiplies the time that it counts"


def jobs():
    for it in random_jobs():
        if it.mode == "processes" and "ranks=1," not in f"{it.text},":
            yield Job(it.mode, f"{it.text},hosts={HOSTS}")
    yield from (it for it in jobs_across_hosts() if is_random(it))
    contract = contract_jobs(without={"gpu_only", "one_thread"}, deadline=DEADLINE_S, hosts=HOSTS)
    yield from (it for it in contract if it.mode == "processes")


def is_random(it):
    return "random" in catalogue().get(it.text.split(",")[0], ())


def for_the_guest(text):
    """Emulation is tens of times slower, so there a job has fewer programs and more time."""
    text = re.sub(r"programs=(\d+)", lambda it: f"programs={(int(it[1]) + 4) // 5}", text)
    return text.replace(f"deadline={DEADLINE_S}", f"deadline={5 * DEADLINE_S}")


@pytest.mark.skipif(not spread.NET, reason="`make hosts-test` runs these")
@pytest.mark.parametrize("it", list(jobs()) if spread.NET else [None], ids=str)
def test_the_scenarios_hold_across_hosts(it):
    for start, why in LEFT_OUT.items():
        if it.text.startswith(start):
            spread.skip(why)
    settings = {**spread.settings(), "WEFT_DEBUG": "info", "TSAN_OPTIONS": TSAN_OPTIONS}
    text = it.text
    if spread.IN_GUEST:
        text, settings = for_the_guest(text), {**settings, "timeout": 6 * DEADLINE_S}
    result = harness.run(PROGRAM, it.mode, text, check=False, **settings)
    Batch([it], lambda *_: result).check(it)
    used = spread.networks_used(result.stderr)
    assert all(spread.NET in name for name in used), used
    assert used or not is_random(it)
