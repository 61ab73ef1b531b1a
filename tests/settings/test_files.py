"""Settings files, and names that are misspelt or have no effect."""

import os

import pytest
from harness import WEFT, program, run
from unit.cases import each_case

from settings.asking import info, lone_rank, value, with_system_file


@pytest.fixture
def home(tmp_path):
    """The launcher and the settings of a process with an empty HOME and an empty system file."""
    return with_system_file(tmp_path, ""), {"HOME": tmp_path, "WEFT_CONF_FILE": None}


@each_case("settings", "conf")
def test_in_the_parser(case, tmp_path):
    name, function = case
    launcher = with_system_file(tmp_path, "") if "environment" in function else []
    run(*launcher, program(name), function)


def test_the_environment_beats_the_users_file_which_beats_the_systems(tmp_path):
    launcher = with_system_file(
        tmp_path, "WEFT_IB_SL=3\nWEFT_IB_TC=3\nWEFT_SOCKETS=3\nNCCL_IB_TIMEOUT=3\nWEFT_TIMEOUT=3\n"
    )
    own = tmp_path / ".nccl.conf"
    own.write_bytes(b'\xef\xbb\xbf# mine\r\nWEFT_IB_SL=2\r\nexport NCCL_IB_TC = "2" # why\r\n')
    settings = {"HOME": tmp_path, "WEFT_CONF_FILE": None, "NCCL_IB_SL": 1, "WEFT_TIMEOUT": ""}
    found = info(*launcher, **settings)
    assert (found["files"], found["warnings"]) == ([str(own), "/etc/nccl.conf"], [])
    assert value(found, "WEFT_IB_SL") == ("1", "NCCL_IB_SL", "environment")
    assert value(found, "WEFT_IB_TC") == ("2", "NCCL_IB_TC", f"{own}:3")
    assert value(found, "WEFT_SOCKETS") == ("3", "WEFT_SOCKETS", "/etc/nccl.conf:3")
    assert value(found, "WEFT_TIMEOUT") == (None, "default", "default")
    text = run(*launcher, WEFT, "info", **settings).stdout
    assert f"File       {own}\n" in text and " NCCL_IB_TIMEOUT (/etc/nccl.conf:4)\n" in text

    other = tmp_path / "other"
    other.write_text("WEFT_SOCKETS=4")
    found = info(*launcher, **settings, NCCL_CONF_FILE=other)
    assert value(found, "WEFT_SOCKETS") == ("4", "WEFT_SOCKETS", f"{other}:1")
    assert value(found, "WEFT_IB_TC") == ("3", "WEFT_IB_TC", "/etc/nccl.conf:2")

    found = info(*launcher, HOME=tmp_path, WEFT_CONF_FILE="none")
    assert (found["files"], value(found, "WEFT_SOCKETS")[0]) == ([], "1")


def test_a_bad_value_fails_the_init_and_names_its_file_and_line(home, tmp_path):
    launcher, settings = home
    (tmp_path / ".nccl.conf").write_text("# ports\n\nNCCL_IB_SL=high\n")
    result = lone_rank(*launcher, check=False, **settings)
    assert result.returncode == 1
    assert f'{tmp_path}/.nccl.conf:3: NCCL_IB_SL="high" is not valid; use a' in result.stderr


def test_a_job_warns_once_of_each_line_that_it_skips_and_takes_the_rest(home, tmp_path):
    launcher, settings = home
    own = tmp_path / ".nccl.conf"
    lines = ["WEFT_JOB_SECRET 'sesame'", "NCCL_DEBUG=VERSION", "NCCL_DEBUG=INFO"]
    own.write_text("\n".join([*lines, "NCCL_DEBUG=VERSION", "WEFT_TIMOUT=5"]))
    log = lone_rank(*launcher, **settings).stderr
    assert [line.split(": ", 2)[2] for line in log.splitlines()[:3]] == [
        f"{own}:1: ignoring this line: it is not NAME=value; start a comment with #",
        f"{own}:3: ignoring this line: {own}:2 has set NCCL_DEBUG, and the first value counts;"
        " remove one of them",
        f"{own}:5: WEFT_TIMOUT is not a setting; did you mean WEFT_TIMEOUT?",
    ]
    assert len(log.splitlines()) == 4 and "NCCL version" in log


@pytest.mark.parametrize(
    "make, reason",
    [
        (lambda path: None, "No such file"),
        (os.mkdir, "Is a directory"),
        (os.mkfifo, "it is a pipe"),
        (lambda path: path.write_text("NCCL_DEBUG=INFO", encoding="utf-16"), "save it as UTF-8"),
        (lambda path: path.write_text("NCCL_DEBUG=INFO\n" * 5000), "larger than 64 KiB"),
    ],
    ids=["missing", "folder", "pipe", "utf-16", "huge"],
)
def test_a_file_that_cannot_be_used_gives_one_warning(home, tmp_path, make, reason):
    launcher, settings = home
    make(tmp_path / "file")
    (line,) = lone_rank(*launcher, **settings, NCCL_CONF_FILE=tmp_path / "file").stderr.splitlines()
    assert f"ignoring the settings file {tmp_path}/file: " in line and reason in line


def test_no_file_means_no_warning_and_a_flood_of_them_is_cut_short(home, tmp_path):
    launcher, settings = home
    assert lone_rank(*launcher, **settings).stderr == ""
    (tmp_path / ".nccl.conf").write_text("nonsense\n" * 1000)
    lines = lone_rank(*launcher, **settings).stderr.splitlines()
    assert len(lines) == 16 and "further warnings" in lines[-1]


def test_a_name_that_is_not_read_comes_with_its_reason_or_the_nearest_match():
    nearest = {
        "WEFT_DEBGU": "WEFT_DEBUG",
        "weft_debug": "WEFT_DEBUG",
        "WEFT_PEERTIMEOUT": "WEFT_PEER_TIMEOUT",
        "WEFT_DUMP": "WEFT_DUMP_DIR",
        "WEFT_MAX_CTAS": "WEFT_MAX_BLOCKS",
        "WEFT_POSTGRESQL": "WEFT_POSTGRES",
        "NCCL_SOCKET_IFNAMES": "NCCL_SOCKET_IFNAME",
        "NCCL_INIT_TIMEOUT": "WEFT_INIT_TIMEOUT",
        "NCCL_BUFSIZE": "NCCL_BUFFSIZE",
        **dict.fromkeys(["WEFT_BUILD", "WEFT_CUDA_ARCHS", "WEFT_TEST_NET", "NCCL_HOME", "WEFT_"]),
        "NCCL_BUFFSIZE": None,
    }
    settings = {**dict.fromkeys(nearest, "sesame"), "WEFT_POSTGRES": "sesame", "NCCL_NTHREADS": ""}
    unused = {it["name"]: it for it in info(**settings)["unused"]}
    assert {name: it["nearest"] for name, it in unused.items()} == nearest
    assert [name for name, it in unused.items() if it["reason"]] == ["NCCL_BUFFSIZE"]
    text = run(WEFT, "info", **settings).stdout
    assert "Unused     NCCL_BUFFSIZE has no effect: WEFT_STAGING_BYTES" in text
    log = lone_rank(**settings).stderr
    warned = [name for name, meant in nearest.items() if meant and name[0] != "N"]
    assert sorted(line.split()[2] for line in log.splitlines()) == sorted(warned)
    assert "sesame" not in text + log


def test_each_of_nccls_variables_is_listed_with_what_it_does_here():
    listed = info()["nccl_variables"]
    assert listed["NCCL_IB_HCA"] == {"support": "works", "setting": "WEFT_IB_HCA", "note": None}
    assert listed["NCCL_DEBUG"]["support"] == "differs" and "stderr" in listed["NCCL_DEBUG"]["note"]
    assert listed["NCCL_TOPO_FILE"]["support"] == "no effect"
