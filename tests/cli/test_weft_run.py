"""`weft run`, with real processes."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from harness import LIBRARY, WEFT, environment, program, run
from launching import DEADLINE_S, exists, launch, read_line, read_to_end, spares_a_stopped_bystander

# A child that is out of reach of signals to the group, and ignores the polite one.
DAEMON = "setsid sh -c 'trap \"\" TERM; echo $$; exec sleep 600' &"
# A sanitized build of weft needs this to start behind a preloaded library.
ANY_ORDER = {"ASAN_OPTIONS": "verify_asan_link_order=0"}
NO_NVSHMEM = LIBRARY.parent / "without-nvshmem"


def shell(script, *options, weft=WEFT, **settings):
    return run(weft, "run", "--quiet", *options, "sh", "-c", script, check=False, **settings)


def test_ranks_get_their_variables():
    script = "echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR $MASTER_PORT"
    lines = sorted(shell(script, "-n", 3, RANK=9, MASTER_PORT=1).stdout.splitlines())
    port = int(lines[0].split()[-1])
    assert port > 1023
    assert lines == [f"{rank} {rank} 3 3 127.0.0.1 {port}" for rank in range(3)]


def test_without_a_count_the_variables_of_another_launcher_are_kept():
    assert shell("echo $RANK ${WORLD_SIZE-none}", RANK=5, WORLD_SIZE=None).stdout == "5 none\n"


def test_a_plain_c_program_gets_its_communicator():
    lines = run(WEFT, "run", "-n", 4, program("sum_of_ranks")).stdout.splitlines()
    assert sorted(lines) == ["0 6", "1 6", "2 6", "3 6"]


def test_options_after_the_program_are_its_own():
    assert run(WEFT, "run", "printf", "%s|", "-n", "--help", "a b").stdout == "-n|--help|a b|"


def test_the_users_loader_paths_are_kept():
    script = 'printf "%s\\n" "$LD_PRELOAD" "$LD_LIBRARY_PATH" "$VLLM_NCCL_SO_PATH"'
    lines = shell(script, LD_PRELOAD=None, LD_LIBRARY_PATH="").stdout.splitlines()
    assert lines == [str(LIBRARY), str(NO_NVSHMEM), str(LIBRARY)]
    result = shell(script, LD_PRELOAD="libdl.so.2", LD_LIBRARY_PATH="/a:/b", **ANY_ORDER)
    lines = result.stdout.splitlines()
    assert lines[:2] == [f"libdl.so.2:{LIBRARY}", f"{NO_NVSHMEM}:/a:/b"]


@pytest.mark.parametrize("options", [[], ["--nvshmem"]])
def test_another_nvshmem_is_replaced_only_on_request(tmp_path, options):
    ours = LIBRARY.with_name("libnvshmem_host.so.3")
    theirs, program = tmp_path / ours.name, tmp_path / "program"
    run("cc", "-shared", "-x", "c", "/dev/null", f"-Wl,-soname,{ours.name}", "-o", theirs)
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    linking = f"-Wl,--no-as-needed,--enable-new-dtags,-rpath,{tmp_path}"
    run("cc", tmp_path / "main.c", linking, theirs, "-o", program)
    loaded = shell(f"LD_TRACE_LOADED_OBJECTS=1 {program}", *options).stdout
    assert (str(ours) in loaded, str(theirs) in loaded) == (bool(options), not options)
    assert str(LIBRARY) in loaded


def test_nvshmem_cannot_be_asked_for_where_it_is_not_installed(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib" / "weft").mkdir(parents=True)
    shutil.copy(LIBRARY, tmp_path / "lib" / "weft")
    result = shell("true", "--nvshmem", weft=shutil.copy(WEFT, tmp_path / "bin"))
    assert result.returncode != 0
    assert "libnvshmem_host.so.3: No such file" in result.stderr


def test_weft_comes_before_another_preloaded_nccl(tmp_path):
    other = shutil.copy(LIBRARY, tmp_path)
    result = shell("echo $LD_PRELOAD", LD_PRELOAD=other, **ANY_ORDER)
    assert result.stdout == f"{LIBRARY}:{other}\n"


@pytest.mark.parametrize("name", ["plain", "with space", "with:colon", "$LIB;x"])
def test_an_installation_works_wherever_it_is_moved(tmp_path, name):
    prefix = tmp_path / name
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib" / "weft").mkdir(parents=True)
    library = shutil.copy(LIBRARY, prefix / "lib" / "weft")
    (tmp_path / "link").symlink_to(shutil.copy(WEFT, prefix / "bin"))
    result = shell("cat /proc/self/maps", weft=tmp_path / "link")
    assert (result.returncode, result.stderr) == (0, "")
    assert library in result.stdout


def test_a_program_that_cannot_run_gives_the_shells_status(tmp_path):
    result = run(WEFT, "run", tmp_path / "absent", check=False)
    assert result.returncode == 127
    assert f"cannot run {tmp_path}/absent: No such file" in result.stderr
    assert run(WEFT, "run", tmp_path, check=False).returncode == 126


def test_the_first_failure_gives_the_status_and_survivors_may_speak():
    script = """
        [ $RANK = 2 ] && exit 7
        [ $RANK = 0 ] && read word && echo $word && exit 8
        exit 0"""
    with launch("-n", 3, "--grace", 600, "sh", "-c", script) as (process, output):
        assert read_line(output).endswith("rank 2 exited with status 7")
        process.stdin.write(b"diagnosis\n")
        process.stdin.close()
        assert read_to_end(output) == "diagnosis\n"
        assert process.wait(DEADLINE_S) == 7


def test_a_killed_rank_is_named_and_the_others_are_ended():
    result = shell("[ $RANK = 1 ] && kill -9 $$; exec sleep 600", "-n", 3, "--grace", 0)
    assert result.returncode == 128 + signal.SIGKILL
    assert "rank 1 was ended by signal 9" in result.stderr
    assert "still running (2 of 3)" in result.stderr


def test_with_keep_going_the_others_outlive_their_grace_and_every_failure_is_named():
    script = """
        [ $RANK = 2 ] && kill -9 $$
        [ $RANK = 0 ] && read word && echo $word && exit 8
        exit 0"""
    with launch("-n", 3, "--grace", 0, "--keep-going", "sh", "-c", script) as (process, output):
        assert "rank 2 was ended by signal 9" in read_line(output)
        process.stdin.write(b"survived\n")
        process.stdin.close()
        word, failure = read_to_end(output).splitlines()
        assert word == "survived"
        assert failure.endswith("rank 0 exited with status 8")
        assert process.wait(DEADLINE_S) == 128 + signal.SIGKILL


def test_a_status_is_read_even_if_the_caller_ignores_sigchld():
    caller = (
        "import os, signal, sys; signal.signal(signal.SIGCHLD, signal.SIG_IGN);"
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    result = run(sys.executable, "-c", caller, WEFT, "run", "sh", "-c", "exit 5", check=False)
    assert (result.returncode, result.stderr) == (5, "")


def test_only_rank_0_reads_the_input():
    with launch("-n", 3, "sh", "-c", 'echo "$RANK:$(cat)"') as (process, output):
        assert sorted(read_line(output) for _ in range(2)) == ["1:", "2:"]
        process.stdin.write(b"hello")
        process.stdin.close()
        assert read_to_end(output) == "0:hello\n"


@pytest.mark.parametrize("name", ["HUP", "TERM", "USR1", "USR2"])
def test_a_signal_reaches_every_rank(name):
    script = f"trap 'echo $RANK; exit 0' {name}; sleep 600 & echo ready; wait"
    with launch("-n", 2, "sh", "-c", script) as (process, output):
        assert [read_line(output) for _ in range(2)] == ["ready", "ready"]
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert sorted(read_to_end(output).split()) == ["0", "1"]
        assert process.wait(DEADLINE_S) == 0


def test_a_daemon_that_a_rank_leaves_behind_is_ended():
    with launch("sh", "-c", f"{DAEMON} read word") as (process, output):
        daemon = read_line(output)
        process.stdin.write(b"go\n")
        process.stdin.close()
        assert process.wait(DEADLINE_S) == 0
        assert not exists(daemon)


@pytest.mark.parametrize("victim", ["weft", "its group", "its keeper"])
def test_nothing_outlives_a_sigkill_of(victim):
    script = f"echo $PPID; {DAEMON} exec sleep 600"
    with launch("sh", "-c", script) as (process, output):
        keeper, daemon = int(read_line(output)), read_line(output)
        assert exists(daemon)
        targets = {"weft": process.pid, "its group": -process.pid, "its keeper": keeper}
        os.kill(targets[victim], signal.SIGKILL)
        read_to_end(output)
        assert process.wait(DEADLINE_S) != 0


def test_a_process_that_weft_did_not_start_is_left_alone():
    script = 'sleep 600 >/dev/null 2>&1 & echo $!; exec "$0" run sh -c "kill -9 \\$PPID"'
    bystander = int(run("sh", "-c", script, WEFT, check=False).stdout)
    with open(f"/proc/{bystander}/stat") as status:
        assert status.read().split()[2] in "RS"
    os.kill(bystander, signal.SIGKILL)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_stopped_process_in_the_same_group_survives_the_job(ranks):
    assert spares_a_stopped_bystander("-n", ranks)


def test_a_program_reads_the_terminal_and_gets_one_signal_for_one_ctrl_c():
    script = """if True:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM])
        print("got", input())
        for _ in range(2):
            print("got", signal.sigwaitinfo([signal.SIGINT, signal.SIGTERM]).si_signo)"""
    terminal, inner = os.openpty()
    command = ["setsid", "--ctty", WEFT, "run", "-n", "1", sys.executable, "-c", script]

    def answer():
        while "got" not in (line := read_line(terminal)):
            pass
        return line.split()[-1]

    with subprocess.Popen(command, env=environment(), stdin=inner, stdout=inner) as process:
        try:
            os.write(terminal, b"typed\n")
            assert answer() == "typed"
            # Stopped, weft cannot send a second SIGINT so early that the two merge.
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            os.write(terminal, b"\x03")
            assert answer() == str(signal.SIGINT.value)
            process.terminate()
            process.send_signal(signal.SIGCONT)
            assert answer() == str(signal.SIGTERM.value)
            assert process.wait(DEADLINE_S) == 0
        finally:
            process.kill()
            os.close(terminal)
            os.close(inner)
