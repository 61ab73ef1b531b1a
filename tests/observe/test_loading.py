"""Finding tuners and profilers, and going on without them."""

import pytest
from faults.puppets import add_communicator, all_do, assert_quiet, job

from observe.watching import PLUGINS, profiler, records, tuner

each_kind = pytest.mark.parametrize("kind", ["tuner", "profiler"])


def variable(kind):
    return f"NCCL_{kind.upper()}_PLUGIN"


def assert_goes_on(*fragments, **settings):
    """Two communicators work, and each process says once what is wrong."""
    with job(2, **settings) as puppets:
        add_communicator(puppets, 1)
        all_do(puppets, "check 5; destroy; use 0; check 5; destroy")
        for puppet in puppets:
            (line,) = puppet.log()
            assert all(fragment in line for fragment in fragments), line


def versions_started(tmp_path, **settings):
    with job(1, PLUGIN_LOG=tmp_path, **settings) as puppets:
        assert_quiet(puppets)
    return [it["version"] for it in records(tmp_path, puppets[0], "init")]


@each_kind
def test_a_plugin_that_is_missing_gets_one_message(kind):
    settings = {variable(kind): "absent"}
    assert_goes_on(f"without a {kind}", f"libnccl-{kind}-absent.so", variable(kind), **settings)


@each_kind
def test_a_plugin_of_an_unknown_version_gets_one_message(kind):
    settings = {"tuner": tuner, "profiler": profiler}[kind](99)
    assert_goes_on(f"without a {kind}", "-v99.so has none of nccl", "to v5", **settings)


def test_a_profiler_that_fails_in_init_gets_one_message_and_no_call(tmp_path):
    why = "init of the plugin Nosy failed with result 3"
    assert_goes_on("without a profiler", why, PROFILER="no-init", PLUGIN_LOG=tmp_path, **profiler())
    assert not list(tmp_path.iterdir())


@each_kind
def test_a_plugin_is_found_by_its_short_name_or_as_the_default(kind, tmp_path):
    assert versions_started(tmp_path, LD_LIBRARY_PATH=PLUGINS, **{variable(kind): "v3"}) == [3]
    (tmp_path / f"libnccl-{kind}.so").symlink_to(PLUGINS / f"libnccl-{kind}-v4.so")
    assert versions_started(tmp_path, LD_LIBRARY_PATH=tmp_path) == [4]
    assert versions_started(tmp_path, LD_LIBRARY_PATH=tmp_path, **{variable(kind): "none"}) == []


def test_the_network_plugins_file_is_searched_if_there_is_no_other(tmp_path):
    beside = {"LD_LIBRARY_PATH": PLUGINS, "NCCL_NET_PLUGIN": "absent,both"}
    assert versions_started(tmp_path, **beside) == [5, 5]
    assert versions_started(tmp_path, **beside, **tuner(2), NCCL_PROFILER_PLUGIN="none") == [2]
    assert_goes_on("with the tuner of", "libnccl-net-both.so", NCCL_TUNER_PLUGIN="absent", **beside)
    (tmp_path / "libnccl-net.so").symlink_to(PLUGINS / "libnccl-net-both.so")
    assert versions_started(tmp_path, LD_LIBRARY_PATH=tmp_path, NCCL_NET_PLUGIN=None) == [5, 5]
