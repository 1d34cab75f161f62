"""Writing a model that works: cured of its faults, or in a narrower type."""

from concurrent.futures import Executor
from ctypes import c_void_p
from typing import Any

from ._evaluate import spread_search
from ._model import ModelLike, add_reference, as_model
from ._native import declare_checked
from ._options import Options, StrPath, is_path
from ._report import Report

_convert = declare_checked("oxp_convert", c_void_p, c_void_p, c_void_p)
_fix = declare_checked("oxp_fix", c_void_p, c_void_p, c_void_p)


class FixReport(Report):
    @property
    def verdict(self) -> str:
        """One of "fixed", "nothing to fix" and "unfixed"."""
        return str(self.to_dict()["verdict"])

    @property
    def applied(self) -> list[dict[str, Any]]:
        """Each change, with its `nodes` and its `detail`."""
        return list(self.to_dict()["applied"])


def fix(
    model: ModelLike,
    output: StrPath,
    inputs: Any = None,
    against: Any = None,
    data: Any = None,
    labels: Any = None,
    *,
    executor: Executor | None = None,
    **options: Any,
) -> FixReport:
    """Writes `model` cured of what `check` finds, and with `data`, of its loss of accuracy.

    `inputs` and `against` are as for check, and `data` and `labels` as for evaluate. So is
    `executor`, which then runs the search's evaluations. The options are the command's flags.
    Nothing is written unless the report is `ok`.
    """
    settings = Options({"output": output, "inputs": inputs, **options}, engine=True)
    add_reference(settings, "against", against)
    _add_data(settings, data=data, labels=labels)
    if executor is not None:
        spread_search(
            settings, executor, model, against, data, labels, {"inputs": inputs, **options}
        )
    return FixReport(settings.job(_fix, as_model(model)))


def _add_data(settings: Options, **sources: Any) -> None:
    for key, source in sources.items():
        if is_path(source):
            settings.add(key, source)
        elif source is not None:
            settings.add_tensors(key, source)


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
    _add_data(settings, data=data)
    return ConvertReport(settings.job(_convert, as_model(model)))
