"""The wheels of `make wheels`, outside the checkout. `make test-wheels` runs this file."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from support.helpers import COMMAND, ROOT

sys.path.append(str(ROOT / "tools"))
from wheel_target import Target

DIST = Path(os.environ.get("ONNXPROBE_DIST", ROOT / "dist"))
README_CHECK = ["check", "converted.onnx", "--against", "original.onnx", "--json"]


def run(*command, status=0, cwd=None, **env):
    ours = ("ONNXPROBE_", "PYTHONPATH", "VIRTUAL_ENV")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    done = subprocess.run(command, cwd=cwd, env=clean | env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def wheel_for(architecture):
    return max(DIST.glob(f"onnxprobe-*_{architecture}.whl"), key=lambda path: path.stat().st_mtime)


def assert_finds_the_fault(output):
    report = json.loads(output)
    assert report["engine"] == f"ONNX Runtime {version('onnxruntime')}"
    assert [(c["nodes"], c["blame"]) for c in report["culprits"]] == [(["pool1"], "model")]


def describe_arm_cores(root):
    """QEMU shows the host's /proc/cpuinfo unless its root has one, which kills ONNX Runtime."""
    core = (
        "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\n"
    )
    core += "CPU part\t: 0xd08\nCPU revision\t: 3\n"
    (root / "proc").mkdir(exist_ok=True)
    cores = (f"processor\t: {number}\n{core}\n" for number in range(os.cpu_count()))
    (root / "proc/cpuinfo").write_text("".join(cores))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, ROOT / "examples/demo.py", COMMAND, folder], check=True)
    return folder


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_a_wheel_runs_the_readme_s_check_on_the_old_glibc(architecture, demo, tmp_path):
    wheel, target = wheel_for(architecture), Target(architecture)
    assert 0 < max(map(int, re.findall(r"manylinux_2_(\d+)", wheel.name))) <= 28
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-compile",
        "--target",
        tmp_path,
    ]
    tags = [f"--platform=manylinux_2_{minor}_{architecture}" for minor in range(17, 29)]
    run(*pip, *tags, wheel)

    # That machine has a glibc and, for ONNX Runtime, the C++ library and zlib, but no more.
    system = tmp_path / "system"
    system.mkdir()
    for name in ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1"):
        shutil.copy(target.conda / "lib" / name, system)
    emulator = target.emulator(system)
    if architecture == "aarch64":
        describe_arm_cores(target.sysroot)
        emulator += ["-cpu", "cortex-a72"]
    worker = tmp_path / "worker"
    words = shlex.join([*emulator, str(tmp_path / "onnxprobe/onnxprobe-worker")])
    worker.write_text(f"#!/bin/sh\nunset LD_LIBRARY_PATH\nexec {words}\n")
    worker.chmod(0o755)
    probe = [*emulator, "-E", "LD_TRACE_LOADED_OBJECTS=1", tmp_path / "bin/onnxprobe"]
    assert "libc.so.6 => /lib64/" in run(*probe)
    command = [*emulator, tmp_path / "bin/onnxprobe", *README_CHECK]
    assert_finds_the_fault(run(*command, status=1, cwd=demo, ONNXPROBE_WORKER=worker))


def test_this_machine_s_wheel_installs_with_its_python_package(demo, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    pins = [f"numpy=={version('numpy')}"]
    run(tmp_path / "bin/pip", "install", "--no-compile", wheel_for(platform.machine()), *pins)
    assert_finds_the_fault(run(tmp_path / "bin/onnxprobe", *README_CHECK, status=1, cwd=demo))
    program = """import json, onnxprobe
print(json.dumps(onnxprobe.check("converted.onnx", against="original.onnx").to_dict()))"""
    assert_finds_the_fault(run(tmp_path / "bin/python", "-c", program, cwd=demo))


def test_the_c_tests_pass_on_aarch64():
    """In the wheel's own build, so they run the code that it holds."""
    build = Target("aarch64").build
    run("cmake", "-DOXP_TESTS=ON", build)
    run("cmake", "--build", build)
    run("ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error")
