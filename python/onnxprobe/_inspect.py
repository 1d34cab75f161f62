"""What a model holds, without running it."""

from collections.abc import Sequence
from ctypes import c_void_p

from ._model import ModelLike, as_model
from ._native import declare_checked
from ._options import Options
from ._report import Report

_inspect = declare_checked("oxp_inspect", c_void_p, c_void_p, c_void_p)


def inspect(model: ModelLike, select: str | Sequence[str] | None = None) -> Report:
    """What `onnxprobe inspect` shows: inputs, outputs, operators, problems and selected nodes."""
    return Report(Options({"select": select}).job(_inspect, as_model(model)))
