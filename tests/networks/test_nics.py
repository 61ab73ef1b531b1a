"""The NIC that a rank takes, on a made-up machine with two PCIe switches."""

import harness
import pytest

BEHIND = {
    "a": ["0000:10:00.0", "0000:11:00.0", "0000:12:00.0"],
    "b": ["0000:20:00.0", "0000:21:00.0"],
}
NICS = ["0000:21:00.0", "0000:11:00.0", "", "0000:12:00.0"]


@pytest.mark.parametrize(
    ("gpu", "turns"), [("0000:10:00.0", "1313"), ("0000:20:00.0", "0000"), ("", "0123")]
)
def test_ranks_take_turns_among_the_nics_nearest_to_their_gpu(tmp_path, gpu, turns):
    devices = tmp_path / "sys/bus/pci/devices"
    devices.mkdir(parents=True)
    for switch, names in BEHIND.items():
        for name in names:
            (devices / name).symlink_to(f"../../../devices/pci0000:00/0000:00:0{switch}.0/{name}")
    assert harness.run(harness.program("networks_nics"), tmp_path, gpu, *NICS).stdout == turns
