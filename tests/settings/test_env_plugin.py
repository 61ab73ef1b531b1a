"""The environment plugin, with one that is built apart from the library."""

import re
from pathlib import Path

import pytest
from faults.puppets import INVALID_USAGE, started
from harness import WEFT, run

from settings.asking import info, lone_rank, value, with_system_file

SOURCE = Path(__file__).with_name("env_plugin.c")
BUILDS = {"v1": "-DVERSION=1", "v2": "-DVERSION=2", "v99": "-DVERSION=99", "hollow": "-DHOLLOW"}
OFF_THE_FABRIC = {
    "ANSWER_NCCL_IB_DISABLE": 1,
    "ANSWER_NCCL_NET_PLUGIN": "none",
    "ANSWER_NCCL_SOCKET_IFNAME": "lo",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    for name, flag in BUILDS.items():
        run("cc", "-shared", "-fPIC", flag, SOURCE, "-o", folder / f"libnccl-env-{name}.so")
    (folder / "libnccl-env.so").symlink_to("libnccl-env-v1.so")
    return folder


def using(folder, name="v1"):
    return {"LD_LIBRARY_PATH": folder, "NCCL_ENV_PLUGIN": name}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_job_starts_it_once_obeys_it_and_finalizes_it(folder, version):
    log = lone_rank(**using(folder, version), ANSWER_NCCL_DEBUG="info").stderr
    (banner,) = re.findall(r"NCCL version (\S+)", log)
    assert [it for it in log.splitlines() if not it.startswith("weft: ")] == [
        f"init {banner}",
        "finalize",
    ]
    assert f"ENV/Plugin: Using vault ({version}, libnccl-env-{version}.so)" in log
    assert "NCCL_DEBUG set by environment to info (plugin vault)" in log
    assert ("NCCL INFO plugin: the vault is open" in log) == (version == "v2")


def test_a_forked_child_does_not_finalize_what_its_parent_started(folder):
    """The command starts it and forks two ranks, whose library starts it for itself."""
    brief = ["-c", "allreduce", "-s", 8, "--batches", 1, "--batch-ms", 1]
    log = run(WEFT, "bench", "--ranks", 2, "--no-mps", *brief, **using(folder)).stderr
    assert (log.count("init "), log.count("finalize")) == (3, 3)


def test_every_setting_is_read_through_it(folder):
    names = set(info()["settings"]) - {"WEFT_CONF_FILE", "WEFT_ENV_PLUGIN"}
    answers = {f"ANSWER_{name}": name.lower() for name in names}
    found = info(status=1, **using(folder), **answers, DEAF=1, ANSWER_NCCL_BUFFSIZE=1)
    for name in names:
        shown = "(hidden)" if name == "WEFT_JOB_SECRET" else name.lower()
        assert value(found, name) == (shown, name, "plugin vault")
    assert found["settings"]["WEFT_SIMD"]["error"].startswith('plugin vault: WEFT_SIMD="weft_simd"')
    assert [(it["name"], it["origin"]) for it in found["unused"]] == [
        ("NCCL_BUFFSIZE", "plugin vault")
    ]


def test_what_it_does_not_answer_is_unset(folder):
    found = info(**using(folder), DEAF=1, NCCL_IB_SL=1, ANSWER_WEFT_DEVICE="cpu", **OFF_THE_FABRIC)
    assert value(found, "WEFT_IB_SL") == (None, "default", "default")
    assert value(found, "WEFT_ENV_PLUGIN") == ("v1", "NCCL_ENV_PLUGIN", "environment")


def test_a_file_may_name_it_and_it_sees_the_files_entries(folder, tmp_path):
    launcher = with_system_file(tmp_path, "NCCL_ENV_PLUGIN=v2\nANSWER_NCCL_IB_SL=5\nWEFT_IB_TC=6")
    found = info(*launcher, **using(folder, None), HOME=tmp_path, WEFT_CONF_FILE=None)
    assert found["env_plugin"] == "vault (v2, libnccl-env-v2.so)"
    assert value(found, "WEFT_IB_SL") == ("5", "NCCL_IB_SL", "plugin vault")
    assert value(found, "WEFT_IB_TC") == ("6", "WEFT_IB_TC", "/etc/nccl.conf:3")


def test_it_is_found_by_nccls_rules(folder):
    path = folder / "libnccl-env-v1.so"
    preloaded = {"LD_PRELOAD": path, "ASAN_OPTIONS": "verify_asan_link_order=0"}
    for name, more in [(None, {}), (path, {}), (path.name, {}), ("STATIC_PLUGIN", preloaded)]:
        assert lone_rank(**using(folder, name), **more).stderr.endswith("\nfinalize\n"), name
    assert lone_rank(**using(folder, "NONE")).stderr == ""


@pytest.mark.parametrize(
    "name, words",
    [
        ("absent", "cannot load the plugin libnccl-env-absent.so"),
        ("v99", "has none of ncclEnvPlugin_v1 to v2; use a release of it for NCCL"),
        ("hollow", "lacks init or getEnv"),
    ],
)
def test_one_that_cannot_be_used_gives_a_warning_and_the_environment_counts(folder, name, words):
    warning, banner = lone_rank(**using(folder, name), NCCL_DEBUG="version").stderr.splitlines()
    assert "going on without an environment plugin" in warning and words in warning
    assert "NCCL version" in banner


def test_a_failed_init_fails_each_call_with_its_result_and_its_words(folder):
    settings = {**using(folder, "v2"), "INIT_RESULT": INVALID_USAGE}
    words = "init of the plugin vault failed with result 5: the vault is shut; NCCL_ENV_PLUGIN=none"
    with started(1, **settings) as (puppet,):
        for calls in (1, 2):
            puppet.tell("id")
            answer = puppet.hear()
            assert answer.code == INVALID_USAGE and words in answer.text
            init, *messages = puppet.log()
            assert init.startswith("init ") and [words in it for it in messages] == [True] * calls
    (error,) = info(status=1, **settings)["errors"]
    assert words in error
