"""NCCL_DEBUG, NCCL_DEBUG_SUBSYS and NCCL_DEBUG_FILE, and the words that people search for."""

import re

import pytest
from faults.puppets import HOST, add_communicator, job, started
from harness import program
from stub import stub

from settings.asking import lone_rank, ranks


def info_lines(log):
    return [line.split(" NCCL INFO ")[1] for line in log if " NCCL INFO " in line]


def paths(log):
    return [line for line in info_lines(log) if re.match(r"\d+ -> ", line)]


def test_the_log_of_an_init_has_the_words_that_people_search_for():
    odd = {rank: {"NCCL_HOSTID": host} for rank, host in enumerate("aabb")}
    with started(
        4, odd=odd, NCCL_DEBUG="INFO", NCCL_NET="Socket", WEFT_JOB_SECRET="sesame"
    ) as four:
        add_communicator(four, 0)
        log = four[0].log()
    lines = info_lines(log)
    assert lines.count("NCCL_NET set by environment to Socket") == 1
    assert "WEFT_JOB_SECRET set by environment to (hidden)" in lines
    assert [it.split(":")[0] for it in lines if it.startswith(("Init", "Using"))] == [
        "Init START",
        "Using network Socket",
        "Init COMPLETE",
    ]
    assert paths(log) == ["0 -> 1 via SHM/direct", "0 -> 2-3 via NET/Socket"]
    assert re.search(r"NCCL version 2\.\d+\.\d+", "\n".join(log))


@pytest.mark.parametrize("disabled, path", [(0, "P2P/CUMEM"), (1, "SHM/direct")])
def test_the_path_between_gpus_is_named(disabled, path):
    command = [program("stub_client"), "init", "threads", 3]
    result, _ = stub.run(*command, NCCL_DEBUG="INFO", NCCL_P2P_DISABLE=disabled)
    pairs = ["0 -> 1-2", "1 -> 0", "1 -> 2", "2 -> 0-1"]
    assert sorted(paths(result.stderr.splitlines())) == [f"{it} via {path}" for it in pairs]


@pytest.mark.parametrize(
    "topics, expected",
    [
        (None, {"Init", "NCCL_DEBUG"}),
        ("coll", {"AllReduce:"}),
        ("INIT, COLL,", {"Init", "AllReduce:"}),
        ("^INIT", {"NCCL_DEBUG", "AllReduce:"}),
        ("ALL", {"Init", "NCCL_DEBUG", "AllReduce:"}),
        ("ENV,COLLS", {"NCCL_DEBUG"}),
    ],
)
def test_topics_choose_among_the_lines(topics, expected):
    log = lone_rank(NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS=topics).stderr
    starts = {line.split()[0] for line in info_lines(log.splitlines())}
    assert starts & {"Init", "NCCL_DEBUG", "AllReduce:"} == expected
    assert ("count 1 datatype int32 op sum" in log) == ("AllReduce:" in expected)
    assert log.count('NCCL WARN ignoring "COLLS"') == (topics == "ENV,COLLS")


def test_a_bad_setting_is_logged_at_the_level_warn():
    log = lone_rank(check=False, NCCL_DEBUG="WARN", WEFT_SIMD="mmx").stderr
    assert re.search(r'NCCL WARN .*WEFT_SIMD="mmx" is not valid', log)


def test_each_process_gets_its_file_and_a_failure_still_reaches_stderr(tmp_path):
    with job(2, NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=tmp_path / "%h.%p.%%.%s") as (first, second):
        name = f"{first.host}.{first.process.pid}.%.%s"
        assert first.log() == [] and len(list(tmp_path.iterdir())) == 2
        second.kill()
        first.tell("allreduce 1")
        first.fails("has exited")
        line = first.await_log("has exited")
    lines = (tmp_path / name).read_text().splitlines()
    assert "NCCL WARN" in line and line in lines
    assert any(it.startswith("Init COMPLETE") for it in info_lines(lines))


def test_ranks_may_share_a_file_and_the_next_job_empties_it(tmp_path):
    file = tmp_path / "log"
    for count in (3, 2):
        assert ranks(count, NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=file).stderr == ""
        text = file.read_text()
        assert text.count("NCCL_DEBUG set by") == text.count("Init COMPLETE") == count


def test_the_file_may_be_stdout_and_is_left_alone_below_the_level_warn(tmp_path):
    result = lone_rank(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE="/dev/stdout")
    assert "Init COMPLETE" in result.stdout and result.stderr == ""
    lone_rank(NCCL_DEBUG_FILE=tmp_path / "log")
    assert not (tmp_path / "log").exists()


def test_a_file_that_cannot_be_opened_gives_one_warning_and_the_log_goes_to_stderr(tmp_path):
    log = lone_rank(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=tmp_path / "absent" / "%h").stderr
    assert log.count(f"cannot write the log to {tmp_path}/absent/{HOST}: No such file") == 1
    assert "Init COMPLETE" in log
