"""Assertions for test suites."""

from typing import Any

from ._check import check
from ._model import ModelLike
from ._report import Report

__all__ = ["assert_match"]


def assert_match(
    model: ModelLike | Report, against: Any = None, inputs: Any = None, **options: Any
) -> Report:
    """Runs onnxprobe.check, and fails with its report unless that is ok. Incomplete fails too.

    Also takes a finished report alone, such as that of onnxprobe.torch.verify.
    """
    __tracebackhide__ = True
    if not isinstance(model, Report):
        model = check(model, against, inputs, **options)
    elif against is not None or inputs is not None or options:
        raise TypeError("a finished report takes no further arguments")
    if not model.ok:
        raise AssertionError(f"\n{model}")
    return model
