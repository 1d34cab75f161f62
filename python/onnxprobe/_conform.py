"""Which operators does a runtime get wrong?"""

from ctypes import c_void_p
from typing import Any

from ._native import declare_checked
from ._options import Options
from ._report import Report

_conform = declare_checked("oxp_conform", c_void_p, c_void_p)


def conform(engine: str | None = None, **options: Any) -> Report:
    """Runs generated models of one node on `engine`, ONNX Runtime by default, with the simulator as
    referee. The options are the command's flags: op=["Resize"], seed=1, reproducer="bugs"."""
    return Report(Options({"engine": engine, **options}, engine=True).job(_conform))
