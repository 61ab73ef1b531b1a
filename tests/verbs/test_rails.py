"""Which RDMA ports and addresses a rank chooses, on made-up machines."""

import harness
import pytest
from unit.cases import each_case, run_case

from verbs.machines import V1, V2, Machine, usual_gids, write


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def ask(machine, *gpu, **settings):
    program = harness.program("verbs_rails")
    return harness.run(program, *gpu, check=False, WEFT_SYSTEM_ROOT=machine.root, **settings)


def rails(machine, *gpu, **settings):
    """The name, number, GID index and address of each."""
    result = ask(machine, *gpu, **settings)
    assert result.returncode == 0, result.stderr
    return [line.split() for line in result.stdout.splitlines()]


def names(machine, *gpu, **settings):
    return " ".join(it[0] for it in rails(machine, *gpu, **settings))


@pytest.mark.parametrize(
    ("hca", "chosen"),
    [
        ("", "mlx4_0:1 mlx4_0:2 mlx5_1:1 mlx5_2:1 mlx5_10:1"),
        ("mlx5", "mlx5_1:1 mlx5_2:1 mlx5_10:1"),
        ("mlx5_1", "mlx5_1:1 mlx5_10:1"),
        ("=mlx5_1", "mlx5_1:1"),
        ("=mlx5_2:1,mlx4_0:2", "mlx4_0:2 mlx5_2:1"),
        ("mlx4_0:,,", "mlx4_0:1 mlx4_0:2"),
        ("^mlx5_1,mlx4", "mlx5_2:1"),
        ("^=mlx5_1,mlx4_0:1", "mlx4_0:2 mlx5_2:1 mlx5_10:1"),
    ],
)
def test_a_list_of_adapters_has_the_syntax_of_nccl(machine, hca, chosen):
    for name in ("mlx4_0", "mlx5_1", "mlx5_2", "mlx5_10"):
        machine.adapter(name)
    machine.port("mlx4_0", 2)
    assert names(machine, NCCL_IB_HCA=hca) == chosen


@pytest.mark.parametrize("hca", ["mlx4", "=mlx5", "mlx5_0:2", "^mlx5", "mlx5_1"])
def test_a_list_that_leaves_no_active_port_is_shown_with_those(machine, hca):
    machine.adapter("mlx5_0").adapter("mlx5_1", up=False)
    why = ask(machine, NCCL_IB_HCA=hca).stderr
    assert f'is "{hca}", which leaves none of the active RDMA ports: mlx5_0:1;' in why


def test_ports_that_cannot_carry_data_are_passed_over_in_silence(machine):
    machine.adapter("efa_0", kind="7: unspecified").adapter("irdma0", kind="4: RNIC", up=False)
    machine.adapter("mlx5_0", up=False).adapter("mlx5_1", infiniband=True)
    write(machine.devices / "mlx5_1/device", vpd="VA SMDL=SW_MNG")
    assert names(machine) == ""


def test_iwarp_is_reported_if_there_is_nothing_else(machine):
    machine.adapter("irdma0", kind="4: RNIC")
    assert "speak iWARP, which is not supported: irdma0:1" in ask(machine).stderr
    assert names(machine.adapter("mlx5_0")) == "mlx5_0:1"


def test_a_port_that_is_down_keeps_the_numbers_of_the_others(machine):
    machine.adapter("mlx5_0").adapter("mlx5_1", up=False).adapter("mlx5_2")
    assert [it[:2] for it in rails(machine)] == [["mlx5_0:1", "0"], ["mlx5_2:1", "2"]]


def test_ports_for_storage_and_management_are_used_only_on_request(machine):
    machine.adapter("mlx5_0", infiniband=True).adapter("mlx5_1", infiniband=True, rate=100)
    machine.adapter("mlx5_2").adapter("mlx5_3", gids={0: ("fe80::1", V2)})
    assert names(machine) == "mlx5_0:1"
    assert names(machine, NCCL_IB_HCA="mlx5") == "mlx5_0:1 mlx5_1:1"
    assert names(machine, NCCL_IB_HCA="^mlx5_0") == "mlx5_2:1"
    assert names(machine, NCCL_IB_HCA="mlx5_2,mlx5_3") == "mlx5_2:1 mlx5_3:1"


@pytest.mark.parametrize(
    ("gids", "index", "address"),
    [
        (usual_gids("198.18.0.7"), 3, "198.18.0.7"),
        ({1: ("2001:db8::7", V2), 200: ("::ffff:198.18.0.7", V2)}, 200, "198.18.0.7"),
        ({**usual_gids("169.254.0.7"), 5: ("2001:db8::7", V2)}, 5, "2001:db8::7"),
        ({0: ("::ffff:198.18.0.7", V1), 1: ("fe80::7", V2)}, 1, "fe80::7"),
        ({0: ("fe80::", V2), 1: ("fe80::7", V1)}, 1, "fe80::7"),
    ],
)
@pytest.mark.parametrize("unset", [None, -1])
def test_the_gid_that_passes_routers_is_chosen(machine, gids, index, address, unset):
    machine.adapter("mlx5_0", gids=gids)
    assert rails(machine, NCCL_IB_GID_INDEX=unset) == [["mlx5_0:1", "0", str(index), address]]


def test_a_chosen_gid_is_taken_on_roce_and_must_exist(machine):
    machine.adapter("mlx5_0").adapter("mlx5_1", infiniband=True)
    assert rails(machine, NCCL_IB_GID_INDEX=1, NCCL_IB_HCA="mlx5_0")[0][2:] == ["1", "fe80::1"]
    assert rails(machine, NCCL_IB_GID_INDEX=3, NCCL_IB_HCA="mlx5_1")[0][2] == "0"
    why = ask(machine, NCCL_IB_GID_INDEX=5, NCCL_IB_HCA="mlx5_0").stderr
    assert "mlx5_0:1 has no GID at index 5; unset NCCL_IB_GID_INDEX" in why


def test_a_port_without_any_gid_is_reported(machine):
    assert "mlx5_0:1 is active, but has no GID" in ask(machine.adapter("mlx5_0", gids={})).stderr


def test_a_gpu_gets_the_nearest_adapters_that_work(machine):
    switch = "pci0000:10/0000:10:01.0/0000:11:00.0"
    gpu = machine.plug(f"{switch}/0000:12:00.0/0000:13:00.0")
    machine.adapter("mlx5_0", path="pci0000:90/0000:90:01.0/0000:91:00.0", node=1)
    machine.adapter("mlx5_1", path="pci0000:18/0000:18:01.0/0000:19:00.0")
    machine.adapter("mlx5_2", path="pci0000:10/0000:10:02.0/0000:17:00.0")
    machine.adapter("mlx5_3", path=f"{switch}/0000:12:01.0/0000:14:00.0")
    machine.adapter("mlx5_4", path=f"{switch}/0000:12:02.0/0000:15:00.0")
    assert len(rails(machine)) == len(rails(machine, "0000:ff:00.0")) == 5
    for nearest in ("mlx5_3:1 mlx5_4:1", "mlx5_2:1", "mlx5_1:1", "mlx5_0:1"):
        assert names(machine, gpu) == nearest
        for name in nearest.split():
            machine.port(name.partition(":")[0], up=False)


@each_case("verbs", "registrations")
def test_in_the_table_of_registered_memory(case):
    run_case(case)
