import subprocess
import sys

import pytest

from support.helpers import ROOT


@pytest.mark.parametrize(
    ("source", "included", "allowed"),
    [
        ("src/sim/ops/a.c", '"model/x.h"', True),
        ("src/sim/ops/a.c", '"sim/x.h"', True),
        ("src/cli/a.c", "<onnxprobe/x.h>", True),
        ("src/model/a.c", '"sim/x.h"', False),
        ("src/io/a.c", '"model/x.h"', False),
        ("src/io/a.c", '"../sim/x.h"', False),
        ("src/cli/a.c", "<model/x.h>", False),
        ("include/onnxprobe/a.h", '"model/x.h"', False),
        ("src/unheard_of/a.c", "<stdio.h>", False),
    ],
)
def test_layer_check(tmp_path, source, included, allowed):
    for name in ("src/model/x.h", "src/sim/x.h", "include/onnxprobe/x.h", source):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / source).write_text(f"#include {included}\n")
    command = [sys.executable, ROOT / "tools/check_layers.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, source in done.stderr) == ((0, False) if allowed else (1, True))
