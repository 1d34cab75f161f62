"""Runs the console blocks of a page of the manual.

In tests/, `python -m support.guide PAGE...` puts what they print now into those pages.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.helpers import BUILD, ROOT

COMMAND_AND_OUTPUT = re.compile(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)


def with_real_output(page, folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    environment = {
        **os.environ,
        "PATH": os.pathsep.join(map(str, [BUILD, Path(sys.executable).parent, os.environ["PATH"]])),
        "PYTHONPATH": str(ROOT / "python"),
        "ONNXPROBE_LIBRARY": str(BUILD / "libonnxprobe.so"),
        "ONNXPROBE_PYTHON": sys.executable,
    }

    def run(found):
        done = subprocess.run(
            found[1], shell=True, cwd=folder, env=environment, text=True, capture_output=True
        )
        assert done.returncode in (0, 1), done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return f"$ {found[1]}\n{done.stdout.replace(f'{folder}/', '')}"

    return COMMAND_AND_OUTPUT.sub(run, page.read_text())


def without_roundings(text):
    """Last digits, and which element is worst, depend on the CPU."""
    text = re.sub(r"-?\b\d+(\.\d+)?e[-+]\d+|-?\b\d+\.\d+|\bat \[[\d,]+\]", "X", text)
    text = re.sub(r"errors of up to X, such as X", "an error of X,", text)
    text = re.sub(r", exactly|, to X|the limit is widest at \S+", "", text)
    return [" ".join(line.split()) for line in text.splitlines()]


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            path.write_text(with_real_output(path, Path(scratch)))
