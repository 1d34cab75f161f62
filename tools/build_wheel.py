"""Builds a wheel that needs no system library: build_wheel.py FOLDER

auditwheel bundles the libraries. It also swaps the command for a Python script that starts it,
which would cost more time than most jobs take, so the native one is put back.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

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


def package_of(bundled: Path) -> str:
    """auditwheel named libzip.so.4.0 libzip-0123abcd.so.4.0."""
    original = re.sub(r"-[0-9a-f]{8}(?=\.)", "", bundled.name)
    return run("dpkg-query", "--search", f"*/{original}").partition(":")[0]


def add_licences(tree: Path) -> None:
    licences = only(tree, "*.dist-info") / "licenses/bundled"
    licences.mkdir(parents=True)
    for library in (tree / LIBRARIES).iterdir():
        package = package_of(library)
        text = Path(f"/usr/share/doc/{package}/copyright").read_text()
        (licences / f"{package}.txt").write_text(text)
        # Debian's files point to the common licences, and do not quote them.
        for common in re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", text):
            shutil.copy(common, licences)


def main(destination: Path) -> None:
    # For patchelf, which this environment holds in a release new enough for auditwheel.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        run_module("pip", "wheel", "--no-deps", "--no-build-isolation", "-w", work / "plain", ROOT)
        run_module("auditwheel", "repair", "-w", work / "bundled", only(work, "plain/*.whl"))
        run_module("wheel", "unpack", "-d", work / "tree", only(work, "bundled/*.whl"))
        tree = only(work, "tree/*")
        restore_native_command(tree)
        add_licences(tree)
        run_module("wheel", "pack", "-d", work, tree)
        wheel = only(work, "*.whl")
        destination.mkdir(parents=True, exist_ok=True)
        print(shutil.move(wheel, destination / wheel.name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
