"""The binary interface: exports, layouts, and which versions of device code are served."""

import re
import shutil

import harness
import pytest
from stub import stub

from nvshmem.jobs import LIBRARY, run, run_host_cases

INCLUDE = harness.ROOT / "include"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{INCLUDE}"]

# Written out again, so that a slip in the headers' tables shows.
BITWISE = "uint ulong ulonglong int32 int64 uint32 uint64"
STANDARD = f"{BITWISE} int long longlong size ptrdiff"
BITWISE_REDUCED = f"{BITWISE} uchar ushort int8 int16 uint8 uint16 size"
REDUCED = f"{BITWISE_REDUCED} char schar short int long longlong half bfloat16 float double"
MOVED = f"{REDUCED} ptrdiff"
SIZES = "8 16 32 64 128"
MOVES = "broadcast fcollect alltoall"


def product(form, *lists):
    names = [form]
    for words in lists:
        names = [name.replace("{}", word, 1) for name in names for word in words.split()]
    return set(names)


def typed_names():
    both = (
        product("{}_{}", MOVED, f"put get put_nbi get_nbi iput iget p g {MOVES}")
        | product("{}{}", "put get iput iget", SIZES)
        | product("{}{}_nbi", "put get", f"{SIZES} mem")
        | product("{}mem", f"put get {MOVES}")
        | product("{}_{}_{}", BITWISE_REDUCED, "and or xor", "reduce reducescatter")
        | product("{}_{}_{}", REDUCED, "min max sum prod", "reduce reducescatter")
        | {"barrier", "barrier_all", "team_sync", "sync_all", "quiet"}
    )
    on_host = (
        product("{}_atomic_{}", STANDARD, "inc add fetch_inc fetch_add compare_swap")
        | product("{}_atomic_{}", f"{STANDARD} float double", "fetch set swap")
        | product("{}_atomic_{}", BITWISE, "and or xor fetch_and fetch_or fetch_xor")
    )
    on_stream = (
        product("{}_put_{}", MOVED, "signal signal_nbi")
        | product("put{}_{}", f"{SIZES} mem", "signal signal_nbi")
        | product("{}_wait_{}", f"{STANDARD} short ushort", "until until_all until_all_vector")
    )
    return {f"nvshmem_{name}" for name in both | on_host} | {
        f"nvshmemx_{name}_on_stream" for name in both | on_stream
    }


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def test_the_library_exports_every_family_and_what_its_header_declares():
    listed = harness.run(tool("nm"), "-D", "--defined-only", LIBRARY).stdout
    exported = set(re.findall(r" T (\w+)", listed))
    header = (INCLUDE / "nvshmem_host.h").read_text()
    declared = set(re.findall(r"^(?!static)\w[\w ]* \**((?:weft_)?nvshmem\w+)\(", header, re.M))
    nvidias = product("nvshmemid_{}", "hostlib_init_attr hostlib_finalize init_status")
    assert exported == typed_names() | declared | nvidias


def test_the_library_has_nvshmems_soname_and_needs_no_cuda():
    entries = harness.run(tool("readelf"), "-d", LIBRARY, LC_ALL="C").stdout
    assert "soname: [libnvshmem_host.so.3]" in entries
    assert not re.search(r"NEEDED.*(cuda|stdc\+\+|nccl|mpi)", entries)


VALUES = {
    "NVSHMEM_CMP_": "EQ=0 NE=1 GT=2 LE=3 LT=4 GE=5",
    "NVSHMEM_SIGNAL_": "SET=9 ADD=10",
    "NVSHMEM_TEAM_": "INVALID=-1 WORLD=0 SHARED=1 MC_SHARED=6",
    "NVSHMEM_TEAM_CONFIG_MASK_": "NUM_CONTEXTS=1 UNIQUEID=2",
    "NVSHMEMX_TEAM_": "NODE=2 SAME_MYPE_NODE=3",
    "NVSHMEMX_INIT_WITH_": "MPI_COMM=2 SHMEM=4 UNIQUEID=8",
    "NVSHMEM_STATUS_": "NOT_INITIALIZED=0 IS_BOOTSTRAPPED=1 IS_INITIALIZED=2 FULL_MPG=4",
    "NVSHMEM_THREAD_": "SINGLE=0 FUNNELED=1 SERIALIZED=2 MULTIPLE=3",
    "NVSHMEMX_ERROR_": "INVALID_VALUE=1 OUT_OF_MEMORY=2 COLLECTIVE_LAUNCH_FAILED=6 INTERNAL=7",
    "NVSHMEM_VENDOR_": "VERSION=30405",
    "sizeof(nvshmem": "_team_t)=4 x_uniqueid_t)=128 x_init_attr_t)=144 _team_config_t)=64",
    "offsetof(nvshmemx_init_attr_t,": "mpi_comm)=8 args.cuda_device_id)=48",
    "offsetof(nvshmemx_init_attr_t,args.uid_args.": "id)=32 myrank)=40 nranks)=44",
    "offsetof(nvshmem_team_config_t,": "num_contexts)=4 uniqueid)=8",
}


@pytest.mark.parametrize("cuda", [False, True], ids=["alone", "with_cuda"])
@pytest.mark.parametrize("standard", ["c99", "c11", "c++11", "c++17"])
def test_the_host_headers_are_valid_and_have_nvshmems_values(standard, cuda, tmp_path):
    flags = ["-DWEFT_NO_CUDA_HEADERS"]
    if cuda:
        stub.require()
        flags = ["-isystem", (stub.FOLDER / "headers").read_text()]
    headers = ["nvshmem.h", "nvshmemx.h", "nvshmem_host.h", "host/nvshmem_api.h"]
    claims = [start + it.replace("=", " == ") for start in VALUES for it in VALUES[start].split()]
    lines = [f"#include <{header}>" for header in headers]
    lines += [f"extern char holds[{claim} ? 1 : -1];" for claim in claims]
    lines += ["nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;"]
    compiler, name = ("c++", "headers.cpp") if "++" in standard else ("cc", "headers.c")
    (tmp_path / name).write_text("\n".join(lines) + "\n")
    harness.run(tool(compiler), *STRICT, f"-std={standard}", *flags, tmp_path / name)


def test_a_library_of_a_later_minor_version_serves_this_one():
    later = {"LD_PRELOAD": harness.BUILD / "tests/nvshmem/later" / LIBRARY.name}
    later["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    cases = ("two_stages", "a_unit_of_version_1_gets_its_state", "every_barrier")
    assert run_host_cases("stub", "aab", *cases, **later).stderr == ""
    refused = run("stub", "a", "nvshmem_host_cases", "unit_of_another_major", check=False, **later)
    assert "this library has version 1.2" in refused.stderr


LATER = "was built for version 1.2 of Weft's NVSHMEM ABI, and this library has version 1.1; run it"
REFUSALS = {
    "program_of_a_later_minor": f"nvshmem_init: this program {LATER}",
    "late_unit_of_a_later_minor": f"later.cu {LATER}",
    "unit_of_another_major": "other.cu was built for version 2.0",
    "nvidias_device_code": "has NVIDIA's device code, which cannot use Weft's NVSHMEM; compile it",
}


@pytest.mark.parametrize("case", REFUSALS)
def test_device_code_that_cannot_be_served_is_refused(case):
    result = run("stub", "aa", "nvshmem_host_cases", case, check=False, timeout=30)
    assert (result.returncode, result.stdout) == (1, "")
    assert REFUSALS[case] in result.stderr


def test_modules_get_their_state_or_are_refused():
    said = run_host_cases("stub", "ab", "modules_get_their_state").stderr
    assert f"nvshmemx_cumodule_init: the module {LATER}" in said
    assert "the module has NVIDIA's device code" in said
    assert "the module has no NVSHMEM state; include nvshmem.h" in said
