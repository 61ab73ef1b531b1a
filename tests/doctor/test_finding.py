"""The quick checks that the library runs when init stalls."""

import os
import socket

import pytest
from harness import program, run

from doctor.nodes import DRIVER, GOOD_START, MANAGED, MISMATCH, PLATFORMS, Node

HOST = socket.gethostname().split(".")[0]
RESTART = "run `sudo systemctl restart nvidia-fabricmanager`"


def finding(node, *words):
    result = run(program("node_finding"), *words, check=False, WEFT_SYSTEM_ROOT=node.root)
    assert (result.returncode, result.stderr) == (bool(result.stdout), "")
    return result.stdout


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_healthy_node_has_no_finding_from_outside_or_inside_a_container(tmp_path, platform):
    node = Node(tmp_path, platform)
    assert finding(node) == ""
    node.contain()
    node.log(MISMATCH.format("535.161.08", DRIVER))  # left in the image
    assert finding(node) == ""


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_missing_manager_is_a_finding_only_where_switches_need_it(tmp_path, platform):
    node = Node(tmp_path, platform)
    node.fail_manager()
    found = f"nvidia-fabricmanager has failed on {HOST}; {RESTART} or `weft doctor --fix` there"
    assert finding(node) == (found if platform in MANAGED else "")
    node.hide_processes()
    assert finding(node) == ""


@pytest.mark.parametrize("state", "ZT")
def test_a_dead_or_stopped_process_is_no_manager(tmp_path, state):
    node = Node(tmp_path, "hgx-h100")
    node.start("nv-fabricmanage", state=state)
    assert "has failed" in finding(node)
    assert finding(node, 7) == "nvidia"


def test_a_mismatch_counts_until_the_driver_changes_or_a_start_succeeds(tmp_path):
    node = Node(tmp_path, "hgx-h100")
    node.fail_manager()
    node.log(b"\0\xff\n" + MISMATCH.format("550.120", DRIVER).encode())
    assert f"Fabric Manager is version 550.120 and the loaded driver {DRIVER}" in finding(node)
    assert f"apt-get install 'nvidia-fabricmanager-550={DRIVER}-*'" in finding(node)
    node.load_driver("550.120", kind="x86_64 Kernel Module")
    assert "install" not in finding(node)
    node.load_driver(DRIVER)
    node.log(GOOD_START)
    assert "install" not in finding(node)


def test_a_missing_module_comes_before_the_restart(tmp_path):
    node = Node(tmp_path, "hgx-b200")
    node.fail_manager()
    node.remove("sys/module/ib_umad")
    assert finding(node).endswith(f"run `sudo modprobe ib_umad`, then {RESTART}")


def test_switches_that_belong_to_a_virtual_machine_need_no_manager_here(tmp_path):
    node = Node(tmp_path, "hgx-h100")
    node.fail_manager()
    node.remove("proc/driver/nvidia-nvswitch")
    assert "has failed" in finding(node)
    for i in range(4):
        node.bind(f"0000:8{i}:00.0", "vfio-pci")
    assert finding(node) == ""


def test_a_gpu_off_the_bus_is_named_but_not_in_a_container(tmp_path):
    node = Node(tmp_path, "pcie")
    node.lose_gpu(2)
    assert finding(node).startswith(f"GPU {node.gpu(2)} has fallen off the bus on {HOST}; ")
    node.contain()
    assert finding(node) == ""


def test_a_pipe_in_place_of_the_log_does_not_block(tmp_path):
    node = Node(tmp_path, "hgx-a100")
    node.fail_manager()
    node.remove("var/log/fabricmanager.log")
    os.mkfifo(tmp_path / "var/log/fabricmanager.log")
    assert RESTART in finding(node)
