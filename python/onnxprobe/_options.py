"""Keyword arguments as oxp_options: `ort_level="basic"` is the command's `--ort-level basic`."""

import functools
import importlib.util
import numbers
import os
import sys
from collections.abc import Callable, Mapping
from ctypes import c_char_p, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ._native import Handle, c_string, declare_checked, declare_free
from ._report import report_handle
from ._tensors import to_tensors
from ._watch import Watch

StrPath = str | os.PathLike[str]

_new = declare_checked("oxp_options_new", c_void_p)
_add = declare_checked("oxp_options_add", c_void_p, c_char_p, c_char_p)
_add_tensors = declare_checked("oxp_options_add_tensors", c_void_p, c_char_p, c_void_p)
_add_model = declare_checked("oxp_options_add_model", c_void_p, c_char_p, c_void_p)
_free = declare_free("oxp_options_free")

# Flags that the command repeats are plural in Python.
_KEYS = {"inputs": "input", "shapes": "shape", "dims": "dim", "ranges": "range", "from_": "from"}
_KEYS["ports"] = "port"
_KEYS["engine_options"] = "engine-option"
# Keys whose files may be given as arrays.
_TENSOR_KEYS = {"input", "against", "recording", "verify-against"}
# Keys that take several numbers as one value.
_LIST_KEYS = {"resize", "crop", "pixel-range", "mean", "std", "tokens"}


def is_path(value: object) -> bool:
    return isinstance(value, (str, os.PathLike))


@functools.cache
def _installed_runtime() -> Path | None:
    """The library of the onnxruntime that `import` would find, without importing it."""
    package = importlib.util.find_spec("onnxruntime")
    if not package or not package.origin:
        return None
    return max(Path(package.origin).parent.glob("capi/libonnxruntime.so*"), default=None)


def _text(key: str, value: Any) -> str:
    if is_path(value):
        return os.fsdecode(value)
    if isinstance(value, numbers.Number):
        return str(value)
    if isinstance(value, (list, tuple, np.ndarray)):
        return (":" if key == "range" else ",").join(_text(key, item) for item in value)
    raise TypeError(f"the option {key} cannot take a {type(value).__name__}")


class Options:
    """Stands for an oxp_options, and keeps alive all that it borrows.

    With `engine`, for a job that takes the engine's flags, the runtime defaults to this Python
    environment's. The keyword `progress` takes a callback(stage, done, total).
    """

    def __init__(self, keywords: Mapping[str, Any], *, engine: bool = False) -> None:
        self._as_parameter_ = Handle(_free)
        _new(self._as_parameter_.out)
        self._borrowed: list[object] = []
        self._watch = Watch(self, keywords.get("progress"))
        if engine and not os.environ.get("ONNXPROBE_ORT_LIBRARY"):
            self.add("ort_library", _installed_runtime())
        if engine and not os.environ.get("ONNXPROBE_PYTHON"):
            self.add("python", sys.executable or None)
        for keyword, value in keywords.items():
            if keyword != "progress":
                self.add(keyword, value)

    def add(self, keyword: str, value: Any) -> None:
        """None and False add nothing, and True is a switch. A list repeats the key, and so does a
        dict, as NAME=VALUE."""
        key = _KEYS.get(keyword, keyword.replace("_", "-"))
        if value is None or value is False or value is np.False_:
            return
        if value is True or value is np.True_:
            _add(self, c_string(key), None)
        elif key in _TENSOR_KEYS and not _names_files(value):
            self.add_tensors(key, value)
        elif key in _LIST_KEYS:
            _add(self, c_string(key), c_string(_text(key, value)))
        elif isinstance(value, Mapping):
            for name, item in value.items():
                _add(self, c_string(key), c_string(f"{name}={_text(key, item)}"))
        else:
            for item in value if isinstance(value, (list, tuple)) else [value]:
                _add(self, c_string(key), c_string(_text(key, item)))

    def add_tensors(self, key: str, values: Any) -> None:
        self._borrowed.append(to_tensors(values))
        _add_tensors(self, c_string(key), self._borrowed[-1])

    def add_model(self, key: str, model: Handle) -> None:
        self._borrowed.append(model)
        _add_model(self, c_string(key), model)

    def callback(self, prototype: Any, function: Callable[..., None]) -> Any:
        """For C to call during the job. It gives 1 after an exception, which the job raises."""
        self._borrowed.append(prototype(self._watch.guarded(function)))
        return self._borrowed[-1]

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        """Calls a checked function that uses these options, with warnings and Ctrl-C."""
        with self._watch.watching():
            function(*arguments)

    def job(self, function: Callable[..., None], *arguments: Any) -> Handle:
        """The report of function(&report, *arguments, options), to make a Report from."""
        report = report_handle()
        self.call(function, report.out, *arguments, self)
        return report


def _names_files(value: object) -> bool:
    if isinstance(value, (Mapping, list, tuple)):
        items = value.values() if isinstance(value, Mapping) else value
        return len(value) > 0 and all(map(is_path, items))
    return is_path(value)
