"""Models, and the forms in which callers give them."""

import itertools
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_size_t, c_void_p, string_at
from typing import Any, Protocol, Union

from ._native import Function, Handle, c_string, declare, declare_checked, declare_free, decode
from ._options import Options, StrPath, is_path

_load = declare_checked("oxp_model_load", c_void_p, c_char_p, c_void_p)
_from_bytes = declare_checked(
    "oxp_model_from_bytes", c_void_p, c_char_p, c_size_t, c_char_p, c_void_p
)
_save = declare_checked("oxp_model_save", c_void_p, c_char_p, c_void_p)
_input = declare("oxp_model_input", c_void_p, c_void_p, c_size_t)
_output = declare("oxp_model_output", c_void_p, c_void_p, c_size_t)
_value_name = declare("oxp_value_name", c_void_p, c_void_p, c_void_p)
_value_constant = declare("oxp_value_constant", c_void_p, c_void_p)
free_model = declare_free("oxp_model_free")


class ModelProto(Protocol):
    """onnx.ModelProto, without needing onnx."""

    @property
    def graph(self) -> Any: ...

    def SerializeToString(self) -> bytes: ...


ModelLike = Union["Model", StrPath, bytes, bytearray, memoryview, ModelProto]


def _name(value: int) -> str:
    size = c_size_t()
    address = _value_name(value, byref(size))
    return decode(string_at(address, size.value)) if size.value else ""


class Model:
    """A loaded model, from `load`. Its file is mapped: do not overwrite it in place meanwhile."""

    def __init__(self, handle: Handle) -> None:
        self._as_parameter_ = handle

    def _values(self, getter: Function) -> Iterator[int]:
        handle = self._as_parameter_
        return itertools.takewhile(bool, (getter(handle, index) for index in itertools.count()))

    @property
    def input_names(self) -> list[str]:
        """The inputs that must be fed, in order."""
        return [_name(value) for value in self._values(_input) if not _value_constant(value)]

    @property
    def output_names(self) -> list[str]:
        return [_name(value) for value in self._values(_output)]

    def save(self, path: StrPath, **options: Any) -> None:
        """Writes the file whole or not at all. external_data="FILE" moves the weights there."""
        settings = Options(options)
        settings.call(_save, self, c_string(path), settings)

    def __deepcopy__(self, memo: object) -> "Model":
        return Model(self._as_parameter_)


def _is_model_in_memory(value: object) -> bool:
    is_proto = hasattr(value, "SerializeToString") and hasattr(value, "graph")
    return is_proto or isinstance(value, (Model, bytes, bytearray, memoryview))


def load(model: ModelLike, *, folder: StrPath | None = None) -> Model:
    """Loads a path, bytes or an onnx.ModelProto. A model that breaks the rules still loads.

    `folder` holds the external data of a model that is given in memory.
    """
    source: Any = model
    if isinstance(source, Model):
        return Model(source._as_parameter_)
    handle, settings = Handle(free_model), Options({})
    if is_path(source):
        settings.call(_load, handle.out, c_string(source), settings)
    elif _is_model_in_memory(source):
        raw = source.SerializeToString() if hasattr(source, "graph") else bytes(source)
        place = None if folder is None else c_string(folder)
        settings.call(_from_bytes, handle.out, raw, len(raw), place, settings)
    else:
        raise TypeError(
            f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
        )
    return Model(handle)


def as_model(model: ModelLike) -> Handle:
    """The oxp_model for a job."""
    return load(model)._as_parameter_


def add_reference(settings: Options, keyword: str, value: Any) -> None:
    """For an option that takes a path, a model or tensors."""
    if _is_model_in_memory(value):
        settings.add_model(keyword.replace("_", "-"), as_model(value))
    else:
        settings.add(keyword, value)
