"""Every layer's value."""

from ctypes import c_void_p
from typing import Any

from ._model import ModelLike, as_model
from ._native import Handle, declare_checked
from ._options import Options
from ._tensors import free_tensors, from_tensors

_trace = declare_checked("oxp_trace_tensors", c_void_p, c_void_p, c_void_p)


def trace(model: ModelLike, inputs: Any = None, **options: Any) -> dict[str, Any]:
    """Every tensor by name, in the order computed. Inputs that are not given are generated."""
    settings = Options({"inputs": inputs, **options}, engine=True)
    tensors = Handle(free_tensors)
    settings.call(_trace, tensors.out, as_model(model), settings)
    return dict(from_tensors(tensors))
