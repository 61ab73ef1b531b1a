"""Tuner plugins, NCCL_ALGO and NCCL_PROTO."""

import pytest
from faults.puppets import (
    INVALID_USAGE,
    SYSTEM_ERROR,
    all_do,
    assert_quiet,
    begin_init,
    job,
    started,
    tell_all,
)
from unit.cases import each_case, run_case

from observe.watching import finish, manners, records, run_programs, traced, tuner

TREE_LL, TREE_SIMPLE, RING_LL, RING_SIMPLE = (1 << cell for cell in (0, 2, 3, 5))
BROADCAST, ALL_REDUCE = 0, 4
ON_TWO_HOSTS = {rank: {"NCCL_HOSTID": rank // 2} for rank in range(4)}


@each_case("observe", "menu")
def test_the_menu(case):
    run_case(case)


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_a_tuner_of_each_version_is_asked_and_obeyed(version, tmp_path):
    with job(3, PLUGIN_LOG=tmp_path, WEFT_TRACE=tmp_path, **tuner(version, "1 2 0")) as puppets:
        all_do(puppets, "check 5; broadcast 100 1")
        finish(puppets)
        assert_quiet(puppets)
    assert manners(tmp_path) == [("sliced", 1)] * 2  # Both would have been eager.
    told = [it for it in records(tmp_path, puppets[0]) if it["call"] not in ("facts", "table")]
    assert told == [
        {"call": "init", "version": version, "ranks": 3, "hosts": 1},
        {"call": "advise", "function": ALL_REDUCE, "bytes": 20, "calls": 1},
        {"call": "advise", "function": BROADCAST, "bytes": 400, "calls": 1},
        {"call": "finalize"},
    ]
    tables = [it["offered"] for it in records(tmp_path, puppets[0], "table")]
    assert tables == [TREE_LL | TREE_SIMPLE | RING_LL | RING_SIMPLE] * (2 if version > 2 else 0)


def test_a_tuner_bounds_the_channels_of_a_kernel(tmp_path):
    settings = {"NCCL_MAX_CTAS": 3, "WEFT_TRACE": tmp_path, **tuner(wish="0 2 2")}
    with job(2, "stub", **settings) as puppets:
        all_do(puppets, "allreduce 5; allreduce 20000")
        finish(puppets)
    assert manners(tmp_path) == [("whole", 1), ("whole", 2)]


@pytest.mark.parametrize(("wish", "route"), [("0 2 0", "tree"), ("1 2 0", "rails")])
def test_across_hosts_a_tuner_chooses_the_route(wish, route, tmp_path):
    settings = {"PLUGIN_LOG": tmp_path, "WEFT_TRACE": tmp_path, **tuner(wish=wish)}
    with job(4, odd=ON_TWO_HOSTS, **settings) as puppets:
        all_do(puppets, "check 5; check 30000")
        finish(puppets)
    assert manners(tmp_path) == [(route, 1)] * 2
    facts = [it for puppet in puppets for it in records(tmp_path, puppet, "facts")]
    assert facts == [{"call": "facts", "id": facts[0]["id"], "domains": [2, 2, 2]}] * 4
    assert records(tmp_path, puppets[3], "init")[0]["hosts"] == 2


@pytest.mark.parametrize(
    ("device", "mode", "options", "methods"),
    [
        ("cpu", "processes", [], {"eager", "whole", "sliced"}),
        ("cpu", "processes", ["ranks=4", "hosts=1122"], {"tree", "rails"}),
        ("stub", "threads", [], {"eager", "whole", "sliced"}),
    ],
)
def test_results_are_right_whatever_a_tuner_says(device, mode, options, methods, tmp_path):
    run_programs(device, mode, *options, WEFT_TRACE=tmp_path, **tuner(wish="random"))
    assert {it["args"]["method"] for it in traced(tmp_path, "collective")} >= methods


@pytest.mark.parametrize(
    ("device", "odd", "took"),
    [
        ("cpu", {1: tuner(wish="1 2 0")}, ['"sliced" on 1 channel', "Weft's own choice"]),
        ("cpu", {0: tuner(2, "0 2 0"), 1: tuner(wish="1 2 0")}, ['"whole" on', '"sliced" on']),
        ("stub", {1: tuner(wish="-1 -1 1")}, ['"eager" on 1 channel', "Weft's own choice"]),
    ],
)
def test_tuners_that_disagree_are_a_named_error(device, odd, took):
    count = 5 if device == "cpu" else 1000  # Enough for two channels.
    with job(2, device, odd=odd) as puppets:
        tell_all(puppets, f"allreduce {count}; wait")
        answers = [puppet.hear() for puppet in puppets]
    assert INVALID_USAGE in [answer.code for answer in answers]
    call = f"disagree about how to run collective #1, AllReduce({count} x float32, sum)"
    fragments = [call, *took, *(puppet.name for puppet in puppets)]
    assert all(it.code and part in it.text for it in answers for part in fragments), answers


def test_tuners_that_disagree_about_a_route_are_a_named_error():
    odd = {rank: ON_TWO_HOSTS[rank] | tuner(wish=f"{int(rank == 3)} 2 0") for rank in range(4)}
    with job(4, odd=odd) as puppets:
        tell_all(puppets, "check 30000")
        answers = [puppet.hear() for puppet in puppets]
    assert all(it.code and "disagree about how to run" in it.text for it in answers), answers


def test_a_tuner_that_changes_nothing_may_be_on_some_ranks_only():
    with job(3, odd={0: tuner(), 1: tuner(wish="-1 -1 64")}) as puppets:
        all_do(puppets, "check 5; check 300000")
        assert_quiet(puppets)


def test_the_call_goes_on_when_a_tuner_fails_to_advise(tmp_path):
    with job(2, WEFT_TRACE=tmp_path, **tuner(wish="no-advice")) as puppets:
        all_do(puppets, "3*check 5")
        finish(puppets)
        (line,) = puppets[1].log()
    assert "getCollInfo of the plugin Picky failed with result 3: out of ideas" in line
    assert manners(tmp_path) == [("eager", 1)] * 3


def test_init_fails_on_all_ranks_when_a_tuner_fails_on_one():
    with started(3, odd={1: tuner(wish="no-init")}) as puppets:
        begin_init(puppets)
        why = "init of the plugin Picky failed with result 3: no table for 3 ranks"
        puppets[1].fails(why, "NCCL_TUNER_PLUGIN=none", code=SYSTEM_ERROR)
        for puppet in puppets[::2]:
            puppet.fails(puppets[1].name, why)


@pytest.mark.parametrize(
    ("settings", "methods"),
    [
        ({}, ["eager", "sliced"]),
        ({"NCCL_PROTO": "^LL", "NCCL_ALGO": "Tree"}, ["whole", "whole"]),
        ({"NCCL_PROTO": "simple", "NCCL_ALGO": "tree;allreduce:ring"}, ["sliced", "sliced"]),
        ({"NCCL_PROTO": "LL", "NCCL_ALGO": "Tree"}, ["eager", "whole"]),
        ({"NCCL_PROTO": "LL128", "NCCL_ALGO": "NVLS"}, ["eager", "sliced"]),
    ],
)
def test_what_one_rank_rules_out_is_ruled_out_for_all(settings, methods, tmp_path):
    with job(3, odd={2: settings}, WEFT_TRACE=tmp_path) as puppets:
        all_do(puppets, "check 5; check 300000")
        finish(puppets)
        assert_quiet(puppets)
    assert [method for method, _ in manners(tmp_path)] == methods


def test_a_tuner_cannot_take_what_the_settings_rule_out(tmp_path):
    with job(2, NCCL_PROTO="Simple", WEFT_TRACE=tmp_path, **tuner(wish="1 0 0")) as puppets:
        all_do(puppets, "check 5")
        finish(puppets)
    assert manners(tmp_path) == [("whole", 1)]


def test_an_unknown_word_fails_init_on_all_ranks():
    with started(2, odd={0: {"NCCL_PROTO": "LL,Smiple"}}) as puppets:
        begin_init(puppets)
        puppets[0].fails('NCCL_PROTO has "Smiple"', "LL, LL128, Simple", code=INVALID_USAGE)
        puppets[1].fails(puppets[0].name, '"Smiple"')
