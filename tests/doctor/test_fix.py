"""weft doctor --fix on one machine."""

import os

import pytest
from harness import WEFT, run

from doctor.nodes import DRIVER, MISMATCH, UNIT, Node
from doctor.reports import examine, parse, troubles

RESTART = "systemctl restart nvidia-fabricmanager"
ONE_RESTART = ["sudo -n"] * (os.geteuid() != 0) + [RESTART]


@pytest.fixture
def node(tmp_path):
    node = Node(tmp_path, "hgx-b200")
    node.fail_manager()
    return node


def fix(node):
    return examine("--fix", "--yes", **node.settings())


@pytest.mark.parametrize("answer", ["y\n", "YES\r\n", "n\n", "\n", "yesterday\n", ""])
def test_it_shows_the_plan_and_restarts_only_on_a_yes(node, answer):
    script = 'printf %s "$1" | "$0" doctor --fix --json'
    result = run("/bin/sh", "-c", script, WEFT, answer, check=False, **node.settings())
    (checks,) = parse(result).values()
    agreed = answer in ("y\n", "YES\r\n")
    assert result.stderr.index(RESTART) < result.stderr.index("[y/N]")
    assert node.changes() == ONE_RESTART * agreed
    assert (result.returncode, checks["repair"]["status"]) == (
        (0, "pass") if agreed else (1, "skip")
    )


def test_a_healthy_node_is_left_alone(tmp_path):
    for platform in ("hgx-h100", "pcie"):
        node = Node(tmp_path / platform, platform)
        assert (fix(node)["repair"]["status"], node.changes()) == ("skip", [])


def mismatch_in_the_log(node):
    node.remove("bin/nv-fabricmanager")
    node.log(MISMATCH.format("535.161.08", DRIVER))


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        (lambda n: n.install_manager("550.120"), "version 550.120"),
        (mismatch_in_the_log, "version 535.161.08"),
        (lambda n: n.remove("sys/module/ib_umad"), "ib_umad is not loaded"),
        (Node.unload_driver, "nvidia is not loaded"),
        (lambda n: n.log("number of NVSwitches is no supported system topology"), "is missing"),
        (lambda n: n.set(unit=UNIT.format("not-found", "inactive", "dead", "")), "no unit"),
        (lambda n: n.remove("bin/systemctl"), "systemctl does not answer"),
        (lambda n: n.set(gpu=6, users=2), "in use (processes: 2)"),
        (lambda n: n.set(gpu=0, users_error=4), "cannot tell"),
    ],
)
def test_it_declines_and_says_why(node, obstacle, reason):
    obstacle(node)
    repair = fix(node)["repair"]
    assert repair["detail"].startswith("declined: ") and reason in repair["detail"]
    assert node.changes() == []


def test_a_job_that_starts_during_the_question_stops_the_restart(node):
    script = """{
        until /bin/grep -qs y/N "$NODE/asked"; do /bin/sleep 0.05; done
        echo 1 >"$NODE/state/users"; echo y
    } | "$0" doctor --fix --json 2>"$NODE/asked" """
    (checks,) = parse(run("/bin/sh", "-c", script, WEFT, check=False, **node.settings())).values()
    assert ("in use" in checks["repair"]["detail"], node.changes()) == (True, [])


@pytest.mark.parametrize(
    ("missing", "outcome"),
    [
        ("after/proc", "it has failed again"),
        ("after/state/cuMulticastBindMem", "need a reset too"),
    ],
)
def test_it_checks_again_after_the_restart(node, missing, outcome):
    node.remove(missing)
    repair = fix(node)["repair"]
    assert (repair["status"], node.changes()) == ("fail", ONE_RESTART)
    assert outcome in repair["detail"]


def test_it_waits_for_the_gpus_to_register(node):
    node.set(fabric=2)
    # The first examination after the restart sees them in progress, and a later one done.
    node.program(
        "journalctl",
        '''[ -e "$NODE/looked" ] && echo 3 >"$NODE/3" && /bin/mv "$NODE/3" "$NODE/state/fabric"
        [ -e "$NODE/changes" ] && : >"$NODE/looked"''',
    )
    assert troubles(fix(node)) == {}


def test_a_restart_that_is_refused_is_quoted(node):
    node.program(
        "systemctl", '[ $1 = show ] && exec /bin/cat "$NODE/state/unit"; echo denied; exit 4'
    )
    assert fix(node)["repair"]["detail"] == "the restart failed: denied"
