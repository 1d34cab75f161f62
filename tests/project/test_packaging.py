"""What users install: a CMake prefix, the bundled wheel, and pip straight from git."""

import os
import re
import subprocess
import sys
import zipfile
from importlib.metadata import version

import pytest

from support import zoo
from support.helpers import BUILD, ROOT

CONSUMER = """
#include <onnxprobe/onnxprobe.h>
#include <stdio.h>

int main(void)
{
    return puts(oxp_version()) < 0;
}
"""
CONSUMER_PROJECT = """
cmake_minimum_required(VERSION 3.18)
project(consumer C)
find_package(onnxprobe 0.1 REQUIRED)
add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE onnxprobe::onnxprobe)
"""
PYTHON_JOB = """
import sys, onnxprobe, onnxprobe.testing, importlib.resources
assert onnxprobe.__file__.startswith(sys.prefix)
assert importlib.resources.files(onnxprobe).joinpath("py.typed").is_file()
print(onnxprobe.testing.assert_match(*sys.argv[1:]))
"""


def run(*command, cwd=None, **env):
    """Without the variables that point the other tests at the checkout."""
    ours = ("ONNXPROBE_", "PYTHONPATH", "VIRTUAL_ENV")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    done = subprocess.run(command, cwd=cwd, env=clean | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def test_both_kinds_of_consumer_build_against_an_installed_prefix(installed, tmp_path):
    (tmp_path / "consumer.c").write_text(CONSUMER)
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER_PROJECT)
    expected = run(installed.prefix / "bin/onnxprobe", "--version").split()[1]

    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={installed.prefix}", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert run(tmp_path / "build/consumer").strip() == expected

    for compiler in (["cc", "-std=c99", "-pedantic"], ["c++", "-x", "c++"]):
        run(*compiler, "-Wall", "-Werror", "consumer.c", *installed.flags, cwd=tmp_path)
        assert run(tmp_path / "a.out").strip() == expected


def test_an_installed_prefix_is_whole(installed):
    for name in ("man/man1/onnxprobe.1", "bash-completion/completions/onnxprobe"):
        assert "onnxprobe" in (installed.prefix / "share" / name).read_text()
    command = [installed.prefix / "bin/onnxprobe", "run", zoo.get("tiny_cnn").model]
    assert "ONNX Runtime" in run(*command, "--ort-library", os.environ["ONNXPROBE_ORT_LIBRARY"])


def test_the_library_exports_the_public_headers_and_nothing_else():
    headers = "".join(path.read_text() for path in ROOT.glob("include/onnxprobe/*.h"))
    declared = set(re.findall(r"^OXP_API [^(]*\b(oxp_\w+)\(", headers, re.MULTILINE))
    symbols = run("nm", "--dynamic", "--defined-only", BUILD / "libonnxprobe.so")
    assert {line.split()[-1] for line in symbols.splitlines()} == declared


@pytest.fixture
def clean_environment(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "env")
    return tmp_path / "env"


def install_and_run_the_main_job(environment, source):
    pins = [f"{name}=={version(name)}" for name in ("numpy", "onnxruntime")]
    (environment / "pins.txt").write_text("\n".join(pins))
    pip = [environment / "bin/pip", "install", "--no-compile", "-c", environment / "pins.txt"]
    run(*pip, source)
    assert not list(environment.glob("lib/python*/site-packages/onnxruntime*"))

    network = zoo.get("tiny_cnn")
    command = environment / "bin/onnxprobe"
    assert command.read_bytes().startswith(b"\x7fELF")
    text = run(command, "check", network.model, cwd=environment)
    assert re.search(r"ONNX Runtime 1\.\d+.*\nMATCH", text)
    job = [environment / "bin/python", "-c", PYTHON_JOB]
    assert "ONNX Runtime" in run(*job, network.model, network.outputs, network.inputs)


@pytest.mark.slow
def test_the_wheel_needs_no_system_library(clean_environment, tmp_path):
    run(sys.executable, ROOT / "tools/build_wheel.py", tmp_path / "dist")
    (wheel,) = tmp_path.glob("dist/onnxprobe-*-py3-none-manylinux*.whl")
    install_and_run_the_main_job(clean_environment, wheel)

    package = next(clean_environment.glob("lib/python*/site-packages/onnxprobe"))
    binaries = [package / "libonnxprobe.so", *package.rglob("onnxprobe-worker")]
    for binary in [clean_environment / "bin/onnxprobe", *binaries]:
        for name, path in re.findall(r"(\S+) => (\S+)", run("ldd", binary)):
            is_basic = re.match(r"lib(c|m|z|dl|pthread|rt)\.so", name)
            assert is_basic or path.startswith(str(clean_environment)), f"{binary} needs {path}"

    # The user's own runtime comes first, and installing again leaves it alone.
    pip = [clean_environment / "bin/pip", "install", "--no-compile", "--no-deps"]
    run(*pip, "onnxruntime==1.24.2")
    run(*pip[:-1], "--force-reinstall", wheel)
    words = [clean_environment / "bin/onnxprobe", "run", zoo.get("tiny_cnn").model]
    assert "ONNX Runtime 1.24.2" in run(*words)

    names = zipfile.ZipFile(wheel).namelist()
    bundled = [name for name in names if re.match(r"onnxprobe\.libs/.", name)]
    licences = [name for name in names if re.search(r"licenses/bundled/.*\.txt", name)]
    assert len(licences) == len(bundled) > 0


@pytest.mark.slow
def test_pip_installs_from_git(clean_environment):
    install_and_run_the_main_job(clean_environment, f"git+{ROOT.as_uri()}")
