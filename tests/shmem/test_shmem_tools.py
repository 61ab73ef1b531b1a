"""What a user meets: the library's names, the headers, oshcc and oshrun, and the examples."""

import json
import re
import shutil

import pytest
from harness import ROOT, run, sanitizer_flags
from shmem_jobs import LIBRARY, OSHRUN, TOOLS, launcher

# The standard's tables, written out apart from those of the headers.
WORDS = "int long longlong uint ulong ulonglong"
FIXED = "int32 int64 uint32 uint64"
AMO = f"{WORDS} {FIXED} size ptrdiff"
SMALL = "uchar ushort int8 int16 uint8 uint16"
RMA = f"{AMO} {SMALL} char schar short float double longdouble"
OLD = "int long longlong"


def names(*parts):
    """Every way to pick one word of each part, joined. "-" is the empty word."""
    made = [""]
    for part in parts:
        made = [start + word.strip("-") for start in made for word in part.split()]
    return set(made)


def standard_names():
    both = "shmem_ shmem_ctx_"
    blocks = "put get put_nbi get_nbi put_signal put_signal_nbi"
    copies = "broadcast collect fcollect alltoall alltoalls"
    sizes = "8 16 32 64 128"
    return set.union(
        names(both, RMA, "_", f"{blocks} p g iput iget"),
        names(both, "put get", f"{sizes} mem", "- _nbi"),
        names(both, "put", f"{sizes} mem", "_signal _signal_nbi"),
        names(both, "iput iget", sizes),
        names(both, AMO, "_atomic_", "inc add"),
        names(both, AMO, "_atomic_", "fetch_inc fetch_add compare_swap", "- _nbi"),
        names(both, f"{AMO} float double", "_atomic_", "set fetch swap fetch_nbi swap_nbi"),
        names(both, f"uint ulong ulonglong {FIXED}", "_atomic_", "- fetch_", "and or xor"),
        names(both, f"uint ulong ulonglong {FIXED}", "_atomic_fetch_", "and or xor", "_nbi"),
        names(both, "fence quiet"),
        names("shmem_", f"{AMO} short ushort", "_wait_until _test"),
        names("shmem_", AMO, "_wait_until _test", "_all _any _some", "- _vector"),
        names("shmem_", RMA, "_", f"{copies} max_reduce min_reduce"),
        names("shmem_", f"{RMA} complexf complexd", "_sum_reduce _prod_reduce"),
        names("shmem_", f"{SMALL} {FIXED} uint ulong ulonglong size", "_and _or _xor", "_reduce"),
        names("shmem_", copies, "mem 32 64"),
        names("shmem_", f"{OLD} short", "_and _or _xor", "_to_all"),
        names("shmem_", f"{OLD} short float double longdouble", "_max _min _sum _prod", "_to_all"),
        names("shmem_", "complexf complexd", "_sum _prod", "_to_all"),
        names("shmem_", OLD, "_add _fadd _inc _finc _cswap _wait"),
        names("shmem_", f"{OLD} float double", "_fetch _set _swap"),
        names("shmem_", "short_wait wait wait_until barrier sync barrier_all sync_all pcontrol"),
        names("shmem_", "init init_thread query_thread finalize global_exit my_pe n_pes ptr"),
        names("shmem_", "pe_accessible addr_accessible info_get_name info_get_version"),
        names("shmem_", "malloc malloc_with_hints calloc realloc align free"),
        names("shmem_", "set_lock test_lock clear_lock signal_fetch signal_wait_until"),
        names("shmem_team_", "my_pe n_pes get_config translate_pe ptr sync create_ctx destroy"),
        names("shmem_", "team_split_strided team_split_2d ctx_create ctx_destroy ctx_get_team"),
        names("start_pes _my_pe _num_pes shmalloc shmemalign shrealloc shfree"),
    )


def test_the_library_exports_the_standard_twice_and_nothing_of_its_own():
    rows = [line.split() for line in run("nm", "-D", "--defined-only", LIBRARY).stdout.splitlines()]
    weak = {name for _, kind, name in rows if kind == "W"}
    assert standard_names() - weak == set()
    assert {name for _, kind, name in rows if kind != "W"} == {f"p{name}" for name in weak}
    # Other libraries have these too, for the types that earlier versions listed.
    extra = r"shmem_(u?short_(wait_until|test)_\w+|u[a-z]+_[a-z]+_to_all)"
    assert [name for name in weak - standard_names() if not re.fullmatch(extra, name)] == []


def test_the_library_needs_only_the_c_library():
    needed = re.findall(r"NEEDED.*\[(lib[a-z]+)", run("readelf", "-d", LIBRARY).stdout)
    assert set(needed) - {"libasan", "libubsan", "libtsan", "libdl", "libpthread"} == {"libc"}


def build(source, folder, *flags, wrapper="oshcc"):
    made = folder / "program"
    run(TOOLS / wrapper, *sanitizer_flags(), "-Wall", "-Werror", *flags, source, "-o", made)
    return made


STRICT = """
#include <mpp/shmem.h>
#include <mpp/shmemx.h>
#include <mpp/pshmem.h>
static long one = 1, word = 1, sum;
int main(void)
{
    shmem_init();
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &sum, &one, 1);
    shmem_long_atomic_inc(&word, 1 - shmem_my_pe());
#if defined(__cplusplus) || __STDC_VERSION__ >= 201112L
    shmem_sync(SHMEM_TEAM_WORLD);
#endif
    pshmem_finalize();
    return sum != 2 || word != 2;
}
"""


@pytest.mark.parametrize(
    ("wrapper", "name", "flags"),
    [
        ("oshcc", "a.c", ["-std=c99", "-fno-pie", "-no-pie"]),
        ("oshcc", "a.c", ["-std=c11", "-fpie", "-pie", "-Wl,-z,now"]),
        ("oshcc", "a.c", ["-std=c11", "-Wl,-z,norelro"]),
        ("oshc++", "a.cpp", ["-std=c++11"]),
    ],
)
def test_strict_programs_build_and_share_their_globals(tmp_path, wrapper, name, flags):
    if wrapper == "oshc++" and not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    (tmp_path / name).write_text(STRICT)
    made = build(tmp_path / name, tmp_path, "-Wextra", "-pedantic", *flags, wrapper=wrapper)
    run(OSHRUN, "-n", 2, made)


def test_a_generic_call_refuses_a_type_that_the_standard_lacks(tmp_path):
    source = tmp_path / "a.c"
    source.write_text("#include <shmem.h>\nvoid f(TYPE *p) { shmem_atomic_inc(p, 0); }\n")
    for kind, status in (("int", 0), ("float", 1)):
        command = [TOOLS / "oshcc", "-fsyntax-only", f"-DTYPE={kind}", source]
        assert run(*command, check=False).returncode == status


def test_the_wrapper_links_only_when_asked_and_keeps_words_whole(tmp_path):
    (tmp_path / "link").symlink_to(TOOLS / "oshcc")
    words = run(tmp_path / "link", "-c", "a b.c", "*", OSHCC_CC="printf [%s]").stdout
    assert words == f"[-I{TOOLS.parent.parent}/include/weft][-c][a b.c][*]"
    assert "-lshmem" in run(TOOLS / "oshcc", "--showme").stdout
    assert "-lshmem" not in run(TOOLS / "oshc++", "-v", OSHCC_CXX="echo").stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "name a program"),
        (["-np"], 2, "-np needs a value"),
        (["-np", "0", "true"], 2, "from 1 to 1024"),
        (["--host", "a", "true"], 2, 'unknown option "--host"'),
        (["--np=2", "/nowhere"], 127, "cannot run /nowhere"),
    ],
)
def test_oshrun_refuses_bad_commands(words, status, message):
    result = run(OSHRUN, *words, check=False)
    assert result.returncode == status and message in result.stderr


def test_oshrun_leaves_the_programs_own_options_and_libraries_alone():
    script = 'echo "$RANK $1 $LD_PRELOAD."'
    result = run(OSHRUN, "-np", 2, "sh", "-c", script, "sh", "-np", LD_PRELOAD=None)
    assert sorted(result.stdout.splitlines()) == ["0 -np .", "1 -np ."]


def test_the_halo_exchange_gives_what_one_pe_gives(tmp_path):
    made = build(ROOT / "examples" / "halo_exchange.c", tmp_path, "-O1")
    alone = run(made).stdout
    assert 10 < float(alone.split()[-1]) < 50
    assert run(OSHRUN, "-np", 4, made).stdout == alone
    assert run(*launcher("aabb"), made).stdout == alone
    assert run(OSHRUN, "-np", 5, made, check=False).returncode == 2


def test_the_hash_table_counts_every_key(tmp_path):
    made = build(ROOT / "examples" / "hash_table.c", tmp_path)
    for pes in (4, "aabb"):
        said = run(*launcher(pes), made).stdout
        assert said == "10000 keys; 5 was counted 12 times, and 10001 0 times\n"


def test_the_program_in_the_manual_runs(tmp_path):
    source = tmp_path / "ring.c"
    source.write_text((ROOT / "docs" / "shmem.md").read_text().split("```c\n")[1].split("```")[0])
    lines = run(OSHRUN, "-np", 3, build(source, tmp_path)).stdout.splitlines()
    assert sorted(lines) == [f"PE {pe} heard from PE {(pe - 1) % 3}" for pe in range(3)]


def test_the_timer_checks_and_reports_four_operations(tmp_path):
    made = build(ROOT / "bench" / "shmem_timer.c", tmp_path)
    report = json.loads(run(OSHRUN, "-np", 2, made, 1, 0, "heap").stdout)
    assert report["ok"] and [row["correct"] for row in report["results"]] == [True] * 4
