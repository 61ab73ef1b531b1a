"""Every command of the manual is run here, by another test or by CI, or says what it needs."""

import re
import sys

import pytest
from harness import BUILD, LIBRARY, ROOT, WEFT, run

from docs import pages
from docs.covering import ROWS, Needs, RunBy, Runs, cover_of, row_of
from docs.spelling import unknown_words


def test_every_command_has_a_row_and_every_row_a_command():
    bare = [command for command in pages.COMMANDS if not row_of(command)]
    assert bare == [], "say in tests/docs/covering.py what runs these"
    assert set(ROWS) - set(map(row_of, pages.COMMANDS)) == set(), "no page has these any more"


def test_no_command_hides_in_a_block_without_a_language():
    lines = [line for it in pages.BLOCKS if not it.language for line in it.text.splitlines()]
    hidden = list(filter(pages.LOOKS_LIKE_A_COMMAND.match, lines))
    assert hidden == [], "mark the block as sh, or as text if it is a synopsis"


def test_a_new_command_is_found_and_has_no_row():
    page = "Try `weft info -v`:\n\n```sh\n# First\nweft  info \\\n  --json   # all\n```\n"
    [block] = pages.blocks_of("new.md", page)
    assert block.commands() == ["weft info --json"]
    assert pages.mentions_in(page) == ["weft info -v"]
    assert row_of("weft info --json") is None


def exists(name):
    if name.startswith(".ci/run "):
        return not unknown_words(name)
    file, function = name.split("::")
    path = ROOT / "tests" / file
    return path.exists() and f"\ndef {function}(" in path.read_text()


def test_the_tests_and_steps_that_run_commands_exist():
    names = [name for it in ROWS.values() if isinstance(it, RunBy) for name in it.names]
    assert names
    assert [name for name in names if not exists(name)] == []


def test_programs_know_the_words_of_every_command_even_in_running_text():
    unknown = {command: unknown_words(command) for command in pages.COMMANDS + pages.MENTIONS}
    assert {command: words for command, words in unknown.items() if words} == {}


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("weft dance", "dance"),
        ("srun -N 2 weft doctor --host a", "--host"),
        ("weft run -n 2 --quick ./program --its-own", "--quick"),
        ("weft run -n 2 python bench/against_gloo.py --round 3", "--round"),
        ("WEFT_TIMOUT=5 ./program", "WEFT_TIMOUT"),
        ("make tests", "tests"),
        ("make test FLAGS=-q", "FLAGS"),
        (".ci/run lint", "lint"),
        ("bench/against_nccl.py LIB --udp", "--udp"),
        ("pytest -m gpu tests/nowhere", "tests/nowhere"),
    ],
)
def test_a_wrong_word_is_found(command, word):
    assert unknown_words(command) == [word]


@pytest.mark.parametrize("what", sorted({it.what for it in ROWS.values() if isinstance(it, Needs)}))
def test_commands_that_ci_cannot_run(what):
    commands = [command for command in pages.COMMANDS if cover_of(command) == Needs(what)]
    assert [word for command in commands for word in unknown_words(command)] == []
    pytest.skip(f"only the words of {len(commands)} of the commands were checked: needs {what}")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The README's program stands for ./program."""
    source = tmp_path_factory.mktemp("readme") / "program.c"
    source.write_text(pages.first_block("README.md", "c"))
    flags = [f"-I{BUILD}/include/weft", f"-L{LIBRARY.parent}", f"-Wl,-rpath,{LIBRARY.parent}"]
    run("cc", source, *flags, "-lnccl", "-o", source.with_suffix(""))
    return source.with_suffix("")


def runnable(block):
    """An `export` alone shows nothing."""
    commands = [command for command in block.commands() if isinstance(cover_of(command), Runs)]
    return [] if all(command.startswith("export ") for command in commands) else commands


def localised(command):
    """The pages' made-up places become real ones, and make takes the build as it stands."""
    for theirs, ours in {
        r"/path/to/libnccl\.so\.2": LIBRARY,
        r"/(logs|shared)/": "./",
        r"^build/": f"{BUILD}/",
        r"\bsrun ": f"{WEFT} run -n 1 ",
        r"^make ": f"make -C {ROOT} BUILD={BUILD} PYTHON={sys.executable} cmake=true ",
    }.items():
        command = re.sub(theirs, str(ours), command)
    return command


@pytest.mark.parametrize("block", [*filter(runnable, pages.BLOCKS)], ids=lambda it: it.page)
def test_the_commands_of_a_block_run(block, program, tmp_path):
    (tmp_path / "program").symlink_to(program)
    (tmp_path / "ring.c").write_text(pages.first_block("shmem.md", "c"))
    commands = {command: cover_of(command) for command in runnable(block)}
    lines = [f"{localised(command)} {cover.adding}" for command, cover in commands.items()]
    script = "\n".join([f"cd {tmp_path}", f"PATH={WEFT.parent}:$PATH", *lines])
    result = run("sh", "-ec", script, PREFIX=BUILD, MAKEFLAGS=None)
    assert [it.prints for it in commands.values() if it.prints not in result.stdout] == [], result
