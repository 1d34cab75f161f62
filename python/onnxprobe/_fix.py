"""Writing a model that works: cured of its faults, or in a narrower type."""

from ctypes import c_void_p
from typing import Any

from ._model import ModelLike, as_model
from ._native import declare_checked
from ._options import Options, StrPath, is_path
from ._report import Report

_convert = declare_checked("oxp_convert", c_void_p, c_void_p, c_void_p)


class ConvertReport(Report):
    @property
    def kept_float(self) -> list[str]:
        """The nodes that stay in float32, as other converters take them to leave out."""
        return list(self.to_dict()["kept_float"])

    @property
    def error(self) -> float:
        """Relative, of the worst output, with every result rounded to its type."""
        return float(self.to_dict()["error"])


def convert(
    model: ModelLike,
    output: StrPath,
    to: str = "float16",
    inputs: Any = None,
    data: Any = None,
    **options: Any,
) -> ConvertReport:
    """Writes `model` in "float16" or "bfloat16", with the fewest nodes left in float32.

    `inputs` is as for check, and `data` as for evaluate. The options are the command's flags, such
    as max_error="0.5%". Nothing is written unless the report is `ok`.
    """
    settings = Options({"output": output, "to": to, "inputs": inputs, **options}, engine=True)
    if is_path(data):
        settings.add("data", data)
    elif data is not None:
        settings.add_tensors("data", data)
    return ConvertReport(settings.job(_convert, as_model(model)))
