"""What `weft status` concludes from made-up reports, and how it prints that."""

import json
import os
import random
import re

import pytest
from harness import ROOT, WEFT, run
from status.reports import (
    NASTY,
    OTHER,
    SECOND,
    WORLD,
    call,
    document,
    error,
    peer,
    report,
    status,
    wait,
    write_dumps,
)

X, Y = {"name": "x"}, {"name": "y", "communicator": OTHER}


def all_wait_for(late, size=16, **facts):
    return [report(r, size, wait(late, waits=3)) for r in range(size) if r != late] + [
        report(late, size, **facts)
    ]


def failure(rank, blamed, what, seconds=1, size=4, **more):
    return report(rank, size, error=error(blamed, what), error_ns=seconds * SECOND, **more)


CASES = {
    "well": ([report(r, 4) for r in range(4)], "ok", [], "all is well"),
    "short waits": (
        [report(r, 2, wait(1 - r, 0, "Recv", 1.9), idle_ns=2 * SECOND) for r in range(2)],
        "ok",
        [],
        "all is well",
    ),
    "no dump": (
        [report(0, 3)],
        "ok",
        [],
        "no trouble shows, but there is no report from ranks 1-2",
    ),
    "late": (
        all_wait_for(7, launched=811),
        "late",
        [7],
        "15 ranks wait for rank 7 (node, pid 107), which has not entered AllReduce 812 for 94 s",
    ),
    "late at the end of a chain": (
        [report(r, 4, wait(r + 1, 0, "Recv")) for r in range(3)] + [report(3, 4)],
        "late",
        [3],
        "3 ranks wait for rank 3 (node, pid 103), which has not done its part of Recv for 94 s",
    ),
    "late but not awaited yet": (
        [report(0, 4, wait(1))] + [report(r, 4, launched=811) for r in (1, 2, 3)],
        "late",
        [1, 2, 3],
        "1 rank waits for rank 1 (node, pid 101), which has not entered AllReduce 812 for 94 s; "
        "the same goes for ranks 2-3",
    ),
    "late while the others wait for each other too": (
        [report(r, 3, wait(1 - r, seconds=95), wait(2)) for r in range(2)]
        + [report(2, 3, launched=3)],
        "late",
        [2],
        "2 ranks wait for rank 2 (node, pid 102), which has not entered AllReduce 812 for 94 s",
    ),
    "late with graphs": (
        all_wait_for(1, 2, launched=5, graphs=True),
        "late",
        [1],
        "1 rank waits for rank 1 (node, pid 101), which has not reached AllReduce 812 for 94 s",
    ),
    "late in another communicator": (
        [
            report(0, 2, wait(1), **X),
            report(1, 2, launched=811, **X),
            report(0, 2, wait(1, 5), launched=5, pid=101, **Y),
            report(1, 2, launched=4, pid=102, **Y),
        ],
        "late",
        [1],
        '1 rank waits for rank 1 of "y" (node, pid 102), '
        "which has not entered AllReduce 5 for 94 s",
    ),
    "stalled GPU": (
        all_wait_for(2, 4, device=2, completed=811),
        "stalled",
        [2],
        "3 ranks wait for rank 2 (node, pid 102), which has launched AllReduce 812, "
        "but its GPU has made no progress for 94 s",
    ),
    "awaited in the driver": (
        all_wait_for(2, 4, driver_call="cuLaunchKernel", driver_call_ns=20 * SECOND),
        "driver",
        [2],
        "3 ranks wait for rank 2 (node, pid 102), which has been inside cuLaunchKernel for 20 s",
    ),
    "in the driver": (
        [report(0, 1, state="connecting", driver_call="cuMemCreate", driver_call_ns=700 * SECOND)],
        "driver",
        [0],
        "rank 0 (node, pid 100) has been inside cuMemCreate for 11 min",
    ),
    "in the driver behind a waiting kernel": (
        [
            report(0, 2, wait(1), driver_call="cuLaunchKernel", driver_call_ns=90 * SECOND),
            report(1, 2, launched=811),
        ],
        "late",
        [1],
        "1 rank waits for rank 1 (node, pid 101), which has not entered AllReduce 812 for 94 s",
    ),
    "awaited without a dump": (
        all_wait_for(2, 4)[:-1],
        "silent",
        [2],
        "3 ranks wait for rank 2 (node, pid 102), which left no dump; "
        "the wait in AllReduce 812 has gone on for 94 s",
    ),
    "cycle": (
        [report(r, 2, wait(1 - r, 0, "Recv")) for r in range(2)],
        "deadlock",
        [0, 1],
        "2 ranks have waited in a cycle for 94 s: rank 0 (node, pid 100) waits in Recv for rank 1 "
        "(node, pid 101), which waits in Recv for rank 0 (node, pid 100)",
    ),
    "cycle across communicators": (
        [
            report(0, 2, wait(1), **X),
            report(1, 2, launched=811, **X),
            report(0, 2, launched=4, **Y),
            report(1, 2, wait(0, 5), launched=5, **Y),
        ],
        "deadlock",
        [0, 1],
        "2 ranks have waited in a cycle for 94 s: rank 0 (node, pid 100) waits in "
        'AllReduce 812 of "x" '
        'for rank 1 (node, pid 101), which waits in AllReduce 5 of "y" for rank 0 (node, pid 100)',
    ),
    "no cycle through other actors": (
        [
            report(0, 2, wait(1), **X),
            report(1, 2, launched=811, actor="0000000000000002", **X),
            report(0, 2, launched=4, **Y),
            report(1, 2, wait(0, 5), launched=5, **Y),
        ],
        "late",
        [1],
        '1 rank waits for rank 1 of "x" (node, pid 101), '
        "which has not entered AllReduce 812 for 94 s",
    ),
    "wedged": (
        [report(r, 8, wait((r + 1) % 8, 347, seconds=30), launched=347) for r in range(8)],
        "wedged",
        list(range(8)),
        "all 8 ranks are in AllReduce 347, with no progress for 30 s",
    ),
    "wedged without waits": (
        [report(r, 2, device=r, completed=800) for r in range(2)],
        "wedged",
        [0, 1],
        "all ranks launched collective 801 at least 94 s ago, and none has completed it",
    ),
    "missing": (
        [report(r, 16, state="joining", launched=0) for r in range(16) if r != 11],
        "missing",
        [11],
        "15 of 16 ranks have joined in 94 s; missing: rank 11",
    ),
    "starting": ([report(0, 1, state="connecting", **X)], "starting", [], '"x" is being set up'),
    "mismatch": (
        [
            failure(r, 0, "no", size=8, recent=[call(38), call(39, count=9 if r == 7 else 5)], **X)
            for r in range(8)
        ],
        "mismatch",
        [7],
        'ranks disagree about collective 39 of "x": ranks 0-6 called AllReduce(5 x float32, sum); '
        "rank 7 called AllReduce(9 x float32, sum)",
    ),
    "the first failure, not the neighbour's": (
        [failure(0, 1, "rank 1 left", 1, **X), failure(2, 3, "rank 3 died", 2, **X)],
        "failed",
        [3],
        '"x" failed: rank 3 died',
    ),
    "the first failure among communicators": (
        [failure(0, 1, "rank 1 left", 1, **X), failure(0, 2, "rank 2 died", 2, size=3, **Y)],
        "failed",
        [2],
        '"y" failed: rank 2 died',
    ),
    "a rank's own failure": (
        [failure(0, 2, "rank 2 failed", 2), report(2, 4, error=error(2, "no memory", "system"))],
        "failed",
        [2],
        "communicator aaaaaaaa failed on rank 2 (node, pid 102): no memory",
    ),
    "revoked": (
        [report(r, 2, state="revoked", **X) for r in range(2)],
        "revoked",
        [0, 1],
        '"x" is revoked on ranks 0-1',
    ),
    "left": (
        [report(0, 2, peer(1, "gone", why=error(1, "it has exited")))],
        "left",
        [1],
        "rank 1 has left, and no call has failed: it has exited",
    ),
}


def jobs(*words):
    return json.loads(status("--json", *words))["jobs"]


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_comes_first(tmp_path, name):
    reports, kind, ranks, text = CASES[name]
    assert status(write_dumps(tmp_path, reports)).splitlines()[0] == text
    (job,) = jobs(tmp_path)
    assert [job["verdict"][key] for key in ("kind", "ranks", "text")] == [kind, ranks, text]


def test_equal_ranks_are_folded(tmp_path):
    assert status(write_dumps(tmp_path, CASES["late"][0])).splitlines()[2:] == [
        "Job aaaaaaaa: 1 communicator, dumps of 16 processes",
        "",
        "Communicator aaaaaaaa, 16 ranks",
        "  Ranks     State  Launched       Completed      Doing",
        "  7         ready  AllReduce 811  AllReduce 811  no call for 94 s",
        "  0-6,8-15  ready  AllReduce 812  811            "
        "waiting for rank 7 in AllReduce 812 for 94 s",
        "  Most often waited for: rank 7, in 45 of 45 waits",
    ]


def test_a_large_and_untidy_job_fits_a_screen_or_two(tmp_path):
    chance = random.Random(1)
    reports = [
        report(r, 1024, wait((r + 1) % 1024, 0, chance.choice(["Send", "Recv"])))
        for r in range(1024)
    ]
    for group in range(16):
        reports += [
            report(
                r,
                64,
                launched=chance.randrange(99),
                pid=100 + 16 * r + group,
                communicator=f"{group + 1:016x}",
            )
            for r in range(64)
        ]
    lines = status(write_dumps(tmp_path, reports)).splitlines()
    assert lines[0].startswith("1024 ranks have waited in a cycle")
    assert len(lines) < 80
    assert max(map(len, lines[1:])) < 160
    assert lines[-1] == "Not shown: 11 more, 0 of them in trouble"
    assert len(status("-v", tmp_path).splitlines()) > 2048


def test_every_second_rank_makes_one_range(tmp_path):
    reports = [report(r, 64, launched=r % 2) for r in range(64)]
    assert re.findall(r"^  (\d\S+)", status(write_dumps(tmp_path, reports)), re.M) == [
        "0,2,...,62",
        "1,3,...,63",
    ]


def test_runs_with_the_same_pids_are_listed_apart_and_can_be_chosen(tmp_path):
    write_dumps(tmp_path, CASES["late"][0], "first")
    write_dumps(tmp_path, [report(r, 2, communicator=OTHER) for r in range(2)], "second")
    listed = status(tmp_path).splitlines()
    assert [line.split()[:2] for line in listed[1:3]] == [["aaaaaaaa", "16"], ["bbbbbbbb", "2"]]
    assert listed[1].endswith(CASES["late"][3])
    for word, chosen in [("bbbbbbbb", OTHER), (WORLD, WORLD), ("115", WORLD)]:
        assert [job["id"] for job in jobs(tmp_path, word)] == [chosen]
    for word, message in [("100", "more than one job has"), ("cccccccc", "no job has")]:
        result = run(WEFT, "status", tmp_path, word, check=False)
        assert result.returncode == 1
        assert message in result.stderr


def test_damaged_files_are_named_and_the_rest_is_used(tmp_path):
    good = json.dumps(document([report(0, 2)]))
    bad = {
        "cut": (good[:200], "bad JSON at line 1"),
        "empty": ("", "expected a value"),
        "foreign": ("[1]", "holds no reports"),
        "newer": (good.replace('"version": 1', '"version": 2'), "format version 2"),
        "huge": (good.replace('"size": 2', '"size": 2000000000'), '"size"'),
        "outside": (json.dumps(document([report(0, 2, peer(2))])), '"peers"'),
        "rank": (json.dumps(document([report(2, 2)])), '"rank"'),
        "state": (good.replace("ready", "dancing"), '"state"'),
        "pipe": (None, "not a regular file"),
    }
    for name, (text, _) in bad.items():
        if text is None:
            os.mkfifo(tmp_path / f"{name}.json")
        else:
            (tmp_path / f"{name}.json").write_text(text)
    (tmp_path / "notes.txt").write_text("not a dump")
    text = status("--verbose", write_dumps(tmp_path, CASES["late"][0]))
    assert text.splitlines()[0] == CASES["late"][3]
    skipped = dict(re.findall(r"^Skipped (\w+)\.\w+: (.*)", text, re.M))
    assert skipped.keys() == bad.keys()
    assert [name for name, (_, reason) in bad.items() if reason not in skipped[name]] == []


def test_dumps_of_format_version_1_stay_readable():
    """These files must never change."""
    (job,) = jobs(ROOT / "tests" / "status" / "version1")
    assert job["verdict"]["ranks"] == [1]
    assert job["verdict"]["text"].endswith("rank 1 (node, pid 29396) has exited")
    ranks = job["communicators"][0]["ranks"]
    assert [(r["state"], r["pid"], r["launched"], r["completed"]) for r in ranks] == [
        ("failed", 29395, 2, 1),
        ("gone", 29396, None, None),
        ("failed", 29397, 2, 1),
    ]
    assert [(w["rank"], w["call"], w["number"]) for w in ranks[0]["waits_for"]] == [
        (other, "AllReduce", 2) for other in (1, 2)
    ]


def test_members_and_calls_of_a_later_release_are_passed_over(tmp_path):
    newer = report(0, 1, recent=[call(812, "Barrier", type="fp4")], weather={"wind": [1]})
    assert status(write_dumps(tmp_path, [newer])).startswith("all is well\n")


def test_a_folder_without_dumps_says_so_and_an_absent_one_is_an_error(tmp_path):
    assert status(tmp_path) == "there are no dumps to read\n"
    result = run(WEFT, "status", tmp_path / "absent", check=False)
    assert result.returncode == 1
    assert "No such file" in result.stderr


def samples(text):
    """Checks each line against the exposition format, and gives (name, labels, value)."""
    label = r'(\w+)="((?:[^"\\\n]|\\[\\"n])*)"'
    found, typed = [], []
    for line in text.splitlines():
        if line.startswith("#"):
            typed += re.findall(r"^# TYPE (\w+) (?:gauge|counter)$", line)
            continue
        match = re.fullmatch(rf"(?P<name>\w+)(?:\{{(?:{label},?)+\}})? (?P<value>[-+.e\d]+)", line)
        assert match, line
        assert match["name"] == typed[-1]
        found.append((match["name"], dict(re.findall(label, line)), float(match["value"])))
    assert len({(name, str(labels)) for name, labels, _ in found}) == len(found)
    return found


def test_the_metrics_name_the_late_rank(tmp_path):
    found = samples(status("--prometheus", write_dumps(tmp_path, CASES["late"][0])))

    def values(metric, key):
        return {labels[key]: value for name, labels, value in found if name == metric and value}

    assert values("weft_job_verdict", "kind") == {"late": 1}
    assert values("weft_rank_blamed", "rank") == {"7": 1}
    assert values("weft_rank_awaited", "rank") == {"7": 45}
    assert values("weft_rank_launched_total", "rank")["7"] == 811
    assert values("weft_rank_wait_seconds", "rank") == {str(r): 94 for r in range(16) if r != 7}


def test_any_bytes_in_names_stay_text(tmp_path):
    named = {"name": NASTY, "host": NASTY, "step": NASTY}
    reports = [
        report(0, 2, error=error(0, NASTY, advice=NASTY), **named),
        report(1, 2, wait(0, kind=NASTY), **named),
    ]
    write_dumps(tmp_path, reports)
    (tmp_path / os.fsdecode(b"\x1b\xff\n.json")).write_text("")
    plain = r'a"\\x0a\x1b[2J\xc2\x9b\xe2\x80\xae%s' + "\u00e9"
    text = status("-v", tmp_path)
    assert all(line.isprintable() for line in text.split("\n"))
    assert f"Advice: {plain}\n" in text
    assert r"Skipped \x1b\xff\x0a.json" in text
    assert jobs("-v", tmp_path)[0]["communicators"][0]["name"] == NASTY
    labels = [
        labels
        for name, labels, _ in samples(status("--prometheus", tmp_path))
        if name == "weft_rank_info"
    ]
    assert re.sub(r"\\(.)", r"\1", labels[0]["host"]) == plain


def random_job(chance):
    """Two communicators over the same processes, with waits anywhere."""
    size = chance.randrange(1, 7)
    reports = []
    for place in (X, Y):
        for rank in range(size):
            awaited = [r for r in range(size) if r != rank and chance.random() < 0.25]
            number = chance.choice([0, 811, 812])
            reports.append(report(rank, size, *[wait(r, number) for r in awaited], **place))
    return reports


def test_random_waits_end_where_a_plain_search_says(tmp_path):
    chance, kinds = random.Random(2), set()
    for _ in range(60):
        reports = random_job(chance)
        waits = {(r["communicator"], r["rank"]): [p["rank"] for p in r["peers"]] for r in reports}
        busy = {rank for (_, rank), awaited in waits.items() if awaited}
        ends = {(comm, r) for (comm, _), awaited in waits.items() for r in awaited if r not in busy}
        for old in tmp_path.iterdir():
            old.unlink()
        (job,) = jobs(write_dumps(tmp_path, reports))
        verdicts = [comm["verdict"] for comm in job["communicators"]]
        kinds.add(job["verdict"]["kind"])
        assert (job["verdict"]["kind"] == "ok") == (not busy)
        for verdict in verdicts:
            if verdict["kind"] in ("late", "stalled"):
                assert ends & {(verdict["communicator"], r) for r in verdict["ranks"]}
            if verdict["kind"] in ("deadlock", "wedged"):
                assert set(verdict["ranks"]) <= busy
        if busy and not ends:
            assert job["verdict"]["kind"] in ("deadlock", "wedged")
    assert kinds >= {"ok", "late", "stalled", "deadlock"}
