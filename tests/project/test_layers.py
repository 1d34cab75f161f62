import subprocess
import sys

import pytest

from support.helpers import ROOT


@pytest.mark.parametrize(
    ("source", "line", "allowed"),
    [
        ("src/sim/ops/a.c", '#include "model/x.h"', True),
        ("src/sim/ops/a.c", '#include "sim/x.h"', True),
        ("src/cli/a.c", "#include <onnxprobe/x.h>", True),
        ("src/model/a.c", '#include "sim/x.h"', False),
        ("src/io/a.c", '#include "model/x.h"', False),
        ("src/io/a.c", '#include "../sim/x.h"', False),
        ("src/cli/a.c", "#include <model/x.h>", False),
        ("include/onnxprobe/a.h", '#include "model/x.h"', False),
        ("src/unheard_of/a.c", "#include <stdio.h>", False),
        ("src/os/a.c", "#include <unistd.h>", True),
        ("src/cli/console.c", "#include <sys/ioctl.h>", True),
        ("src/io/a.c", "#include <zlib.h>", True),
        ("src/io/a.c", "os_real_path(&real, path);", True),
        ("src/io/a.c", "#include <unistd.h>", False),
        ("src/cli/a.c", "#include <sys/stat.h>", False),
        ("src/io/a.c", "real = realpath(path, NULL);", False),
        ("src/os/a.c", '#include "model/x.h"', False),
        ("src/check/sources/a.c", '#include "check/pairing/x.h"', True),
        ("src/check/a.c", '#include "check/pairing/x.h"', True),
        ("src/check/a.h", '#include "check/pairing/x.h"', False),
        ("src/check/limits/a.c", '#include "check/pairing/x.h"', False),
        ("src/check/runtime/a.c", '#include "check/pairing/x.h"', False),
        ("src/check/unheard_of/a.c", '#include "check/pairing/x.h"', False),
    ],
)
def test_layer_check(tmp_path, source, line, allowed):
    for name in (
        "src/model/x.h",
        "src/sim/x.h",
        "src/check/pairing/x.h",
        "include/onnxprobe/x.h",
        source,
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / source).write_text(f"{line}\n")
    command = [sys.executable, ROOT / "tools/check_layers.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, source in done.stderr) == ((0, False) if allowed else (1, True))
