"""A picture of the graph."""

import os
from ctypes import c_void_p
from typing import Any

from ._model import ModelLike, as_model
from ._native import declare_checked
from ._options import Options
from ._report import Report

_plot = declare_checked("oxp_plot", c_void_p, c_void_p, c_void_p)


class _Drawing(Report):
    def _repr_svg_(self) -> str:
        return str(self)


def plot(model: ModelLike, output: str | os.PathLike[str] | None = None, **options: Any) -> Report:
    """Draws the graph to a .svg, .png or .dot file. The options are the flags of `onnxprobe plot`,
    such as around="op=Resize" and depth=2.

    Without `output`, str() of the result is the SVG, which a notebook shows; or with format="dot",
    which needs no Graphviz, the DOT.
    """
    in_memory_svg = output is None and options.setdefault("format", "svg") == "svg"
    report = Options({"output": output, **options}, engine=True).job(_plot, as_model(model))
    return _Drawing(report) if in_memory_svg else Report(report)
