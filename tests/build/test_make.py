"""What the Makefile promises: the installed layout, and refusals that say why."""

import shutil

import pytest
from harness import BUILD, ROOT, has_gpu, run, sanitizer_flags
from installing import commands, make

PROGRAM = """
#include <stdio.h>
#include <weft.h>
int main(void) { return printf("%s %s", WEFT_VERSION, weft_version()) < 0; }
"""


def test_only_the_libraries_that_launch_kernels_carry_them():
    image = BUILD / "kernels.fatbin"
    if not image.exists():
        pytest.skip("this build has no GPU kernels")
    start = image.read_bytes()[:4096]
    files = [BUILD / "bin/weft", *(BUILD / "lib/weft").glob("*.so.*")]
    carriers = {file.name for file in files if start in file.read_bytes()}
    assert carriers == {"libnccl.so.2", "libnvshmem_host.so.3"}


def test_install_shadows_no_other_library(prefix):
    installed = {str(file.relative_to(prefix)) for file in prefix.rglob("*") if file.is_file()}
    headers = (ROOT / "include").rglob("*.*h")
    libraries = ["libnccl.so", "libnccl.so.2", "libshmem.so", "libshmem.so.1"]
    has_plugin = (BUILD / "lib/weft/libnccl-env-postgres.so").exists()
    libraries += ["libnccl-env-postgres.so"] * has_plugin
    assert installed == {
        *["share/weft/postgres-schema.sql"] * has_plugin,
        "bin/weft",
        "lib/cmake/Weft/WeftConfig.cmake",
        "lib/cmake/Weft/WeftConfigVersion.cmake",
        *(f"lib/pkgconfig/weft-{name}.pc" for name in ("nccl", "shmem", "nvshmem")),
        "share/bash-completion/completions/weft",
        "share/doc/weft/copyright",
        "share/man/man1/weft.1",
        *(f"share/man/man1/weft-{command}.1" for command in commands()),
        *(f"lib/weft/{folder}{name}" for name in libraries for folder in ("", "without-nvshmem/")),
        "lib/weft/libnvshmem_device.a",
        "lib/weft/libnvshmem_host.so",
        "lib/weft/libnvshmem_host.so.3",
        "libexec/weft/ncclras",
        "libexec/weft/oshcc",
        "libexec/weft/oshc++",
        "libexec/weft/oshrun",
        *(f"include/weft/{header.relative_to(ROOT / 'include')}" for header in headers),
    }
    assert (prefix / "lib/weft/libnccl.so").is_symlink()
    assert (prefix / "lib/weft/without-nvshmem/libnccl.so.2").is_symlink()


def test_the_installed_command_runs_a_program_on_the_installed_library(prefix, tmp_path):
    source, program = tmp_path / "version.c", tmp_path / "version"
    source.write_text(PROGRAM)
    places = [f"-I{prefix}/include/weft", f"-L{prefix}/lib/weft"]
    run("cc", "-std=c11", *sanitizer_flags(), *places, source, "-lnccl", "-o", program)
    # In a sanitized build the preloaded library comes before ASan's, which ASan must allow.
    settings = {"LD_DEBUG": "libs", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    result = run(prefix / "bin/weft", "run", "--", program, **settings)
    header, library = result.stdout.split()
    assert header == library
    assert f"calling init: {prefix}/lib/weft/libnccl.so.2" in result.stderr
    assert f"calling init: {BUILD}/lib" not in result.stderr


def test_the_program_in_the_readme_runs(prefix, tmp_path):
    source, program = tmp_path / "readme.c", tmp_path / "readme"
    source.write_text((ROOT / "README.md").read_text().split("```c\n")[1].split("```")[0])
    places = [f"-I{prefix}/include/weft", f"-L{prefix}/lib/weft"]
    run("cc", *sanitizer_flags(), *places, source, "-lnccl", "-o", program)
    lines = run(prefix / "bin/weft", "run", "-n", 4, program).stdout.splitlines()
    assert sorted(lines) == [f"rank {rank}: the ranks add up to 6" for rank in range(4)]


def test_the_installed_openshmem_tools_use_the_installed_library(prefix, tmp_path):
    tools, program = prefix / "libexec/weft", tmp_path / "table"
    run(tools / "oshcc", *sanitizer_flags(), ROOT / "examples/hash_table.c", "-o", program)
    result = run(tools / "oshrun", "-np", 2, program, LD_DEBUG="libs")
    assert result.stdout.startswith("10000 keys")
    assert f"calling init: {prefix}/lib/weft/libshmem.so.1" in result.stderr


def test_gpu_test_fails_without_a_gpu():
    if has_gpu():
        pytest.skip("this machine has a GPU")
    result = make("gpu-test", check=False)
    assert result.returncode != 0
    assert "needs an NVIDIA GPU" in result.stderr


def test_release_refuses_another_compiler():
    result = make("release", f"NVCC={shutil.which('cc')}", check=False)
    assert result.returncode != 0
    assert "CUDA 12.9" in result.stderr
