"""NumPy arrays as C tensors and back, sharing their memory."""

import ctypes
import importlib
import itertools
import sys
from collections.abc import Iterable, Mapping
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._native import Error, Handle, declare, declare_checked, declare_free, decode, encode

Array = NDArray[Any]
_TENSOR, _SEQUENCE, _MAP, _NONE = range(4)
_Release = ctypes.CFUNCTYPE(None, c_void_p)

_wrap = declare_checked(
    "oxp_tensor_wrap", c_void_p, c_char_p, c_int, c_void_p, c_void_p, c_size_t, _Release, c_void_p
)
_from_strings = declare_checked(
    "oxp_tensor_from_strings", c_void_p, c_int, c_void_p, c_void_p, c_void_p
)
_from_items = declare_checked("oxp_tensor_from_items", c_void_p, c_int, c_void_p, c_size_t)
_kind = declare("oxp_tensor_kind", c_int, c_void_p)
_type = declare("oxp_tensor_type", c_char_p, c_void_p)
_rank = declare("oxp_tensor_rank", c_int, c_void_p)
_dims = declare("oxp_tensor_dims", POINTER(c_int64), c_void_p)
_count = declare("oxp_tensor_count", c_size_t, c_void_p)
_data = declare_checked("oxp_tensor_data", c_void_p, c_void_p, c_void_p, c_void_p)
_string = declare("oxp_tensor_string", c_void_p, c_void_p, c_size_t, c_void_p)
_item = declare("oxp_tensor_item", c_void_p, c_void_p, c_size_t)
_set_new = declare_checked("oxp_tensors_new", c_void_p)
_set_add = declare_checked("oxp_tensors_add", c_void_p, c_char_p, c_size_t, c_void_p)
_set_count = declare("oxp_tensors_count", c_size_t, c_void_p)
_set_name = declare("oxp_tensors_name", c_void_p, c_void_p, c_size_t, c_void_p)
_set_at = declare("oxp_tensors_at", c_void_p, c_void_p, c_size_t)
free_tensor = declare_free("oxp_tensor_free")
free_tensors = declare_free("oxp_tensors_free")

# The arrays that C is using. The callback is a builtin, because Python code there could swallow a
# KeyboardInterrupt.
_lent: dict[int, Array] = {}
_tickets = itertools.count(1)
_give_back = _Release(_lent.pop)


def is_array(value: object) -> bool:
    return hasattr(value, "__array__")


def _elements(value: Any) -> tuple[str, Array]:
    """The element type's name, and an array whose bytes C can read as they are."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = value.detach().cpu().resolve_conj().resolve_neg()
        name = str(value.dtype).removeprefix("torch.")
        if name.startswith(("bfloat16", "float8")):
            value = value.view(torch.int16 if name == "bfloat16" else torch.uint8)
        return name, np.asarray(value.numpy(), order="C")
    array = np.asarray(value, order="C")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return "string" if array.dtype.kind in "OSTU" else array.dtype.name, array


def _string_bytes(element: object) -> bytes:
    if isinstance(element, str):
        return encode(element)
    if isinstance(element, bytes):
        return element
    raise TypeError(f"a tensor holds numbers or strings, not {type(element).__name__}")


def _container(kind: int, values: Iterable[object]) -> Handle:
    items = [to_tensor(value) for value in values]
    pointers = (c_void_p * len(items))(*(item._as_parameter_ for item in items))
    tensor = Handle(free_tensor)
    _from_items(tensor.out, kind, pointers, len(items))
    return tensor


def _is_sequence(value: object) -> bool:
    return isinstance(value, (list, tuple)) and all(
        isinstance(item, Mapping) or (is_array(item) and not isinstance(item, np.generic))
        for item in value
    )


def to_tensor(value: Any) -> Handle:
    """An oxp_tensor. A list of arrays is a sequence, a dict a map, and None an empty optional."""
    if value is None:
        return _container(_NONE, [])
    if isinstance(value, Mapping):
        return _container(_MAP, [np.asarray(list(value)), np.asarray(list(value.values()))])
    if _is_sequence(value):
        return _container(_SEQUENCE, value)

    name, array = _elements(value)
    dims = (c_int64 * array.ndim)(*array.shape)
    tensor = Handle(free_tensor)
    if name == "string":
        strings = [_string_bytes(element) for element in array.flat]
        sizes = (c_size_t * array.size)(*map(len, strings))
        _from_strings(tensor.out, array.ndim, dims, (c_char_p * array.size)(*strings), sizes)
        return tensor
    ticket = next(_tickets)
    _lent[ticket] = array
    memory = (array.ctypes.data, array.nbytes)
    try:
        _wrap(tensor.out, name.encode(), array.ndim, dims, *memory, _give_back, ticket)
    except Error:
        del _lent[ticket]
        raise
    return tensor


def to_named_tensors(pairs: Iterable[tuple[str, object]]) -> Handle:
    """An oxp_tensors. A value with an empty name goes by its position."""
    tensors = Handle(free_tensors)
    _set_new(tensors.out)
    for name, value in pairs:
        raw = _string_bytes(name)
        _set_add(tensors, raw, len(raw), to_tensor(value))
    return tensors


def to_tensors(values: Any) -> Handle:
    """An oxp_tensors, from values by name, a list or tuple of them by position, or one array."""
    if isinstance(values, Mapping):
        return to_named_tensors(values.items())
    listed = values if isinstance(values, (list, tuple)) else [values]
    return to_named_tensors(("", value) for value in listed)


class _Memory:
    """An array's base, which keeps the C tensor for as long as any view of it lives."""

    def __init__(self, tensor: object) -> None:
        self._keeper = Handle(free_tensor)
        address, size = c_void_p(), c_size_t()
        _data(byref(address), byref(size), self._keeper.out, tensor)
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (size.value,),
            "data": (address.value, True),
        }


def _numpy_type(name: str) -> "np.dtype[Any]":
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    try:
        importlib.import_module("ml_dtypes")
        return np.dtype(name)
    except (ImportError, TypeError):
        message = f"NumPy has no type {name}; install or upgrade the package ml_dtypes"
        raise Error(message, "unsupported") from None


def _text_at(getter: Any, owner: object, index: int) -> str:
    size = c_size_t()
    address = getter(owner, index, byref(size))
    return decode(ctypes.string_at(address, size.value)) if size.value else ""


def from_tensor(tensor: object) -> Any:
    """The inverse of to_tensor. An array is read-only, and may outlive `tensor`."""
    kind, count = _kind(tensor), _count(tensor)
    if kind == _NONE:
        return None
    if kind != _TENSOR:
        items = [from_tensor(_item(tensor, index)) for index in range(count)]
        if kind == _SEQUENCE:
            return items
        return dict(zip(items[0].tolist(), items[1].tolist(), strict=True))

    name = _type(tensor).decode()
    shape = _dims(tensor)[: _rank(tensor)]
    if name == "string":
        strings = [_text_at(_string, tensor, index) for index in range(count)]
        return np.array(strings, dtype=object).reshape(shape)
    if count == 0:
        return np.empty(shape, _numpy_type(name))
    return np.asarray(_Memory(tensor)).view(_numpy_type(name)).reshape(shape)


def from_tensors(tensors: object) -> list[tuple[str, Any]]:
    """The names and values of an oxp_tensors, in order. A name may be empty, or repeated."""
    return [
        (_text_at(_set_name, tensors, index), from_tensor(_set_at(tensors, index)))
        for index in range(_set_count(tensors))
    ]
