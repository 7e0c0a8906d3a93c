import os
import re
import subprocess
import sys
from importlib.metadata import metadata, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

import tilewright as tw

ROOT = Path(__file__).parents[2]


def python(code, **variables):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | variables
    )


def test_the_stub_is_that_of_the_module(tmp_path):
    made = tmp_path / "made.pyi"
    stubgen = [sys.executable, "-m", "nanobind.stubgen", "-q", "-m", "tilewright._native", "-o"]
    subprocess.run([*stubgen, made], check=True)
    shipped = Path(tw.__file__).with_name("_native.pyi")
    if "TILEWRIGHT_UPDATE_GOLDEN" in os.environ:
        shipped = ROOT / "python/tilewright/_native.pyi"
        shipped.write_text(made.read_text())
    assert shipped.read_text() == made.read_text()


def test_a_schedule_has_every_step_that_it_has_in_cpp():
    header = (ROOT / "include/tilewright/schedule.h").read_text()
    methods = set(re.findall(r"^  (?!/|explicit)\S[^(\n]* (\w+)\(", header, re.MULTILINE))
    assert len(methods) > 45
    assert methods == {name for name in dir(tw.Schedule) if not name.startswith("_")}


def test_the_tests_packages_install_on_the_oldest_python():
    oldest = metadata("tilewright")["Requires-Python"].removeprefix(">=")
    lines = (ROOT / "tests/python/requirements.txt").read_text().splitlines()
    pins = [Requirement(line) for line in lines if line and not line.startswith("#")]
    there = [p for p in pins if not p.marker or p.marker.evaluate({"python_version": oldest})]
    assert {pin.name for pin in there} == {pin.name for pin in pins}
    for pin in there:
        if version(pin.name) in pin.specifier:
            assert oldest in SpecifierSet(metadata(pin.name).get("Requires-Python", "")), pin


def test_importing_it_imports_no_framework():
    finished = python("import sys, tilewright; print(*sys.modules)")
    assert not {"numpy", "torch", "onnx", "ray", "jax"} & set(finished.stdout.split())
    assert "tilewright._native" in finished.stdout


def test_every_part_has_one_version(command):
    assert tw.__version__ == version("tilewright")
    assert command.run("--version").stdout == f"tilewright {tw.__version__}\n"


def test_the_command_tunes_with_the_worker_that_it_carries(command):
    (tuned,) = command.objects("tune matmul m=8 n=8 k=8 dtype=f32 --trials 1")
    assert tuned["best_us"] > 0
    command.refuses("tune matmul m=8", "needs the keys n, k")


COMPILE_FOR_HOPPER = """
import tilewright as tw
tw.load(tw.matmul(m=8, n=8, k=8, dtype="f32"), tw.Database("none.db"), target="sm_90")
print(open("/proc/self/maps").read())
"""


def test_nvrtc_comes_from_nvidias_wheel():
    pytest.importorskip("nvidia.cu13")
    finished = python(COMPILE_FOR_HOPPER)
    assert "/nvidia/cu13/lib/libnvrtc.so.13" in finished.stdout, finished.stderr


def test_without_nvrtc_the_error_says_where_to_get_it():
    finished = python(COMPILE_FOR_HOPPER, TILEWRIGHT_NVRTC="/nowhere/libnvrtc.so")
    assert re.search(r"tilewright.InputError: found no NVRTC.*tilewright\[cuda\]", finished.stderr)
