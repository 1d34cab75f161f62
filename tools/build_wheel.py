"""Builds a wheel that needs no system library: build_wheel.py FOLDER [ARCHITECTURE]

With x86_64 or aarch64 it needs only glibc 2.28 (wheel_target.py); without, that of this machine.
auditwheel bundles the libraries. It also swaps the command for a Python script that starts it,
which would cost more time than most jobs take, so the native one is put back.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from wheel_target import GLIBC, Target

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = "onnxprobe.libs"

# From bin/ to the packages' folder, in any Python that may install the wheel, and with --target.
SEARCH_PATH = [
    f"$ORIGIN/../lib/python3.{minor}/{packages}/{LIBRARIES}"
    for packages in ("site-packages", "dist-packages")
    for minor in range(10, 30)
] + [f"$ORIGIN/../{LIBRARIES}"]


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_module(*arguments: str | Path) -> None:
    run(sys.executable, "-m", *arguments)


def only(folder: Path, pattern: str) -> Path:
    (match,) = folder.glob(pattern)
    return match


def restore_native_command(tree: Path) -> None:
    moved = tree / "onnxprobe.scripts"
    command = only(tree, "*.data/scripts/onnxprobe")
    (moved / "onnxprobe").replace(command)
    moved.rmdir()
    command.chmod(0o755)
    run("patchelf", "--force-rpath", "--set-rpath", ":".join(SEARCH_PATH), command)


def original_name(bundled: Path) -> str:
    """auditwheel named libzip.so.4.0 libzip-0123abcd.so.4.0."""
    return re.sub(r"-[0-9a-f]{8}(?=\.)", "", bundled.name)


def add_licences(tree: Path, target: Target | None) -> None:
    licences = only(tree, "*.dist-info") / "licenses/bundled"
    licences.mkdir(parents=True)
    bundled = [original_name(library) for library in (tree / LIBRARIES).iterdir()]
    if target:
        target.copy_licences(bundled, licences)
    for name in [] if target else bundled:
        package = run("dpkg-query", "--search", f"*/{name}").partition(":")[0]
        shutil.copy(f"/usr/share/doc/{package}/copyright", licences / f"{package}.txt")
    # Debian's files point to the common licences, and do not quote them.
    for file in list(licences.glob("*.txt")):
        for common in re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", file.read_text()):
            shutil.copy(common, licences)


def aim_at(target: Target) -> tuple[list[str], list[str]]:
    """Sets the environment, and gives the flags for pip and for auditwheel."""
    target.prepare()
    os.environ["_PYTHON_HOST_PLATFORM"] = f"linux-{target.architecture}"
    os.environ["AUDITWHEEL_LD_LIBRARY_PATH"] = f"{target.conda}/lib:{target.sysroot}/lib64"
    runtime = target.build / "runtime"
    if not runtime.exists():
        tags = [f"--platform=manylinux_2_{minor}_{target.architecture}" for minor in range(17, 29)]
        release = f"onnxruntime=={version('onnxruntime')}"
        run_module(
            "pip", "install", "--no-deps", "--no-compile", "--target", runtime, *tags, release
        )
    settings = [
        f"cmake.define.OXP_RUNTIME_PACKAGE={runtime / 'onnxruntime'}",
        f"cmake.define.CMAKE_TOOLCHAIN_FILE={target.toolchain}",
        f"build-dir={target.build}",
    ]
    tag = f"manylinux_{GLIBC.replace('.', '_')}_{target.architecture}"
    # For another architecture auditwheel takes no tag, and finds the oldest that fits.
    repairing = ["--plat", tag, "--only-plat"] if target.architecture == platform.machine() else []
    return [f"--config-settings={setting}" for setting in settings], repairing


def main(destination: Path, target: Target | None) -> None:
    building, repairing = aim_at(target) if target else ([], [])
    # For patchelf, which this environment holds in a release new enough for auditwheel.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        building += ["--no-deps", "--no-build-isolation"]
        run_module("pip", "wheel", *building, "-w", work / "plain", ROOT)
        run_module(
            "auditwheel", "repair", *repairing, "-w", work / "bundled", only(work, "plain/*.whl")
        )
        run_module("wheel", "unpack", "-d", work / "tree", only(work, "bundled/*.whl"))
        tree = only(work, "tree/*")
        restore_native_command(tree)
        add_licences(tree, target)
        run_module("wheel", "pack", "-d", work, tree)
        wheel = only(work, "*.whl")
        destination.mkdir(parents=True, exist_ok=True)
        print(shutil.move(wheel, destination / wheel.name))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Target(sys.argv[2]) if len(sys.argv) > 2 else None)
