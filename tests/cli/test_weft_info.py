"""`weft info`."""

import json
import re
import shutil

import pytest
from harness import LIBRARY, ROOT, WEFT, run
from stub import stub


def info(weft=WEFT, status=0, **settings):
    result = run(weft, "info", "--json", check=False, **settings)
    assert result.returncode == status, result
    return json.loads(result.stdout)


def usable(found):
    return [transport["name"] for transport in found["transports"] if transport["usable"]]


def test_each_network_is_listed_with_what_stands_in_its_way(tmp_path):
    absent = tmp_path / "libnccl-net-absent.so"
    result = run(WEFT, "info", "--json", NCCL_NET_PLUGIN=absent, WEFT_IB_DISABLE=1)
    networks = {it["name"]: it for it in json.loads(result.stdout)["networks"]}
    assert list(networks) == ["plugin", "verbs", "libfabric", "tcp"]
    assert networks["tcp"] == {"name": "tcp", "usable": True, "automatic": True, "detail": "TCP"}
    assert not networks["plugin"]["usable"] and absent.name in networks["plugin"]["detail"]
    assert not networks["verbs"]["automatic"]
    assert "Network    tcp: yes, TCP\n" in run(WEFT, "info").stdout


def test_the_secret_of_a_job_is_not_shown():
    for words in ([], ["--json"]):
        output = run(WEFT, "info", *words, WEFT_JOB_SECRET="sesame").stdout
        assert "(hidden)" in output and "sesame" not in output


def test_it_names_the_version_the_library_and_the_cpu():
    found = info()
    assert run(WEFT, "--version").stdout == f"weft {found['version']}\n"
    assert (found["nccl_version"], found["library"]) == (22809, str(LIBRARY))
    assert (found["device"], found["gpus"], usable(found)) == ("cpu", [], ["shared memory"])


def test_every_setting_is_listed():
    table = (ROOT / "src" / "base" / "settings.h").read_text()
    names = re.findall(r'X\(\w+, "(\w+)"', table)
    assert list(info()["settings"]) == names
    assert re.findall(r"^(WEFT_\w+)", run(WEFT, "info", "-v").stdout, re.MULTILINE) == names


def test_a_value_comes_with_its_source():
    found = info(NCCL_MAX_CTAS=8, WEFT_DEBUG="warn", NCCL_DEBUG="info", WEFT_SIMD="none")
    sources = {name: (s["value"], s["source"]) for name, s in found["settings"].items()}
    assert sources["WEFT_MAX_BLOCKS"] == ("8", "NCCL_MAX_CTAS")
    assert sources["WEFT_DEBUG"] == ("warn", "WEFT_DEBUG")
    assert sources["WEFT_INIT_TIMEOUT"] == ("300", "default")
    assert sources["WEFT_COMM_BLOCKING"] == (None, "default")
    assert found["simd"] == "none"


def test_a_bad_value_is_marked_and_fails_the_command():
    settings = info(status=1, WEFT_SIMD='"wide"\n')["settings"]
    assert [name for name, setting in settings.items() if setting["error"]] == ["WEFT_SIMD"]
    assert settings["WEFT_SIMD"]["value"] == '"wide"\n'
    result = run(WEFT, "info", check=False, NCCL_MAX_CTAS="many")
    assert result.returncode == 1
    assert 'NCCL_MAX_CTAS="many" is not valid; use a whole number' in result.stdout


def test_a_missing_library_is_an_error(tmp_path):
    (tmp_path / "bin").mkdir()
    (error,) = info(shutil.copy(WEFT, tmp_path / "bin"), status=1)["errors"]
    assert f"{tmp_path}/lib/weft/libnccl.so.2" in error


def test_gpus_and_their_transports_are_listed():
    found = info(**stub.settings(CUDA_VISIBLE_DEVICES="1,5,2"))
    assert [gpu["architecture"] for gpu in found["gpus"]] == [90, 90, 90]
    assert usable(found) == ["GPU memory", "pinned host memory"]
    assert usable(info(**stub.settings(STUB_VMM=0))) == ["pinned host memory"]
    assert usable(info(**stub.settings(NCCL_P2P_DISABLE=1))) == ["pinned host memory"]


def test_an_old_driver_is_an_error():
    (error,) = info(status=1, **stub.settings(STUB_VERSION=11080))["errors"]
    assert "CUDA 11.8" in error


@pytest.mark.gpu
def test_a_real_gpu_is_described():
    found = info(WEFT_DEVICE="gpu")
    assert found["kernels"]
    assert found["gpus"][0]["architecture"] >= 70
    assert "pinned host memory" in usable(found)
