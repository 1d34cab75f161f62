"""The inputs that `check` tries beside an ordinary one, as calls of the module."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from ctypes import c_size_t, c_void_p
from typing import Any

import torch

from .._model import Model, as_model
from .._native import Handle, declare_checked
from .._options import Options
from .._report import Report, report_handle
from .._tensors import free_tensors, from_tensors
from ._binding import Declared, Source, as_fed
from ._simulated import to_torch
from ._traps import Changes, Limits, Trial

_witness = declare_checked("oxp_check_witness", c_void_p, c_void_p, c_void_p, c_void_p, c_size_t)

_EXPLANATION = "the file is right for the example, but wrong with {}, as shown here"
_OF_SIZES = ("sizes", "length")


def _is_given(handle: Handle) -> bool:
    return bool(handle._as_parameter_)


def _changes(
    arrays: Mapping[str, Any], sources: Sequence[Source], inputs: Sequence[Declared], limits: Limits
) -> Changes | None:
    """None if the module cannot be given them, or the export was promised other sizes."""
    changes: Changes = {}
    for source, declared in zip(sources, inputs, strict=True):
        array = arrays[declared["name"]]
        if not isinstance(source.value, torch.Tensor):
            if (array != as_fed(source.value, declared)).any():
                return None
            continue
        for symbol, size in zip(declared["shape"] or (), array.shape, strict=False):
            low, high = limits.get(symbol, (1, math.inf))
            if not low <= size <= high:
                return None
        tensor = to_torch(array, source.value.device)
        assert source.place is not None
        changes[source.place] = (
            torch.view_as_complex(tensor) if source.value.is_complex() else tensor
        )
    return changes


def witness_trials(
    model: Model,
    example: Mapping[str, Any],
    sources: Sequence[Source],
    inputs: Sequence[Declared],
    limits: Limits,
    longest: int,
) -> Iterator[Trial]:
    settings = Options({"inputs": example, "longest": longest})
    for index in itertools.count():
        about, tensors = report_handle(), Handle(free_tensors)
        settings.call(_witness, about.out, tensors.out, as_model(model), settings, index)
        if not _is_given(about):
            return
        witness = Report(about).to_dict()
        why, kind = witness["why"], witness["kind"]
        trap = "frozen size" if kind in _OF_SIZES else "unusual input"
        if witness["too_long"]:
            yield Trial(trap, iter(()), _EXPLANATION, f"{why} is too much work, and was not tried")
        elif _is_given(tensors) and (
            changes := _changes(dict(from_tensors(tensors)), sources, inputs, limits)
        ):
            attempts = iter([(why, changes)])
            yield Trial(trap, attempts, _EXPLANATION, stress=True, may_overflow=kind != "zeros")
