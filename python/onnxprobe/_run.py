"""Running a model: once, or again and again as a callable."""

import os
import threading
from collections.abc import Callable, Mapping
from ctypes import c_void_p
from typing import Any

from ._gpu import GpuMemory, run_on_gpu
from ._model import ModelLike, as_model, load
from ._native import Handle, declare_checked, declare_free
from ._options import Options
from ._tensors import free_tensors, from_tensors, to_named_tensors, to_tensors

_session_new = declare_checked("oxp_session_new", c_void_p, c_void_p, c_void_p)
_session_run = declare_checked("oxp_session_run", c_void_p, c_void_p, c_void_p)
_session_free = declare_free("oxp_session_free")


class _Session:
    def __init__(self, model: ModelLike, keywords: dict[str, Any]) -> None:
        self._model = as_model(model)
        self._options = Options(keywords, engine=True)
        self._open()

    def _open(self) -> None:
        self._handle = Handle(_session_free, needs=(self._model, self._options))
        self._options.call(_session_new, self._handle.out, self._model, self._options)
        self._lock = threading.Lock()
        self._process = os.getpid()

    def call(self, function: Callable[..., None], *arguments: Any) -> dict[str, Any]:
        """The outputs of function(&outputs, session, *arguments)."""
        if self._process != os.getpid():
            self._open()  # a fork left the session's threads behind
        outputs = Handle(free_tensors)
        with self._lock:
            self._options.call(function, outputs.out, self._handle, *arguments)
        return dict(from_tensors(outputs))


def run(model: ModelLike, inputs: Any = (), **options: Any) -> dict[str, Any]:
    """The model's outputs by name, from ONNX Runtime, or the simulator with engine="sim".

    `inputs` is a dict by name, a list or tuple by position, or one array. All must be given.
    """
    return _Session(model, options).call(_session_run, to_tensors(inputs))


class Simulator:
    """A model as a function on arrays, computed in float64.

    Call it with the inputs by position, by name, or as one dict. It returns a bare array of the
    declared type when the model has one output, and else a tuple.
    """

    def __init__(self, model: ModelLike, **options: Any) -> None:
        loaded = load(model)
        self._output_names = loaded.output_names
        self._session = _Session(loaded, {"engine": "sim", **options})

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        return self._call(None, *inputs, **named)

    def _call(self, memory: "GpuMemory | None", /, *inputs: Any, **named: Any) -> Any:
        if len(inputs) == 1 and isinstance(inputs[0], Mapping):
            return self._call(memory, **inputs[0], **named)
        pairs = [*(("", value) for value in inputs), *named.items()]
        if memory:
            results = run_on_gpu(self._session.call, memory, pairs)
        else:
            results = self._session.call(_session_run, to_named_tensors(pairs))
        outputs = tuple(results[name] for name in self._output_names)
        return outputs[0] if len(outputs) == 1 else outputs

    def __deepcopy__(self, memo: object) -> "Simulator":
        return self
