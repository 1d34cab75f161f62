"""The converters and quantisers that `convert` and `fix` are measured beside.

They lie in .deps/peers (requirements/peers.txt), as they pin other versions than the tests use.
"""

import contextlib
import io
import json
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from common import ONNXPROBE, ROOT

Result = TypeVar("Result")

sys.path.append(str(ROOT / ".deps/peers"))
# NNCF sends usage data unless this package is missing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def timed(call: Callable[[], Result]) -> tuple[Result, float]:
    """The result, and the CPU seconds of this process and its children. What it prints is lost."""
    started = _cpu_seconds()
    with contextlib.redirect_stdout(io.StringIO()):
        result = call()
    return result, _cpu_seconds() - started


def onnxprobe(*arguments: str | Path) -> dict[str, Any]:
    done = subprocess.run([ONNXPROBE, *arguments, "--json"], capture_output=True, check=False)
    report: dict[str, Any] = json.loads(done.stdout)
    return report
