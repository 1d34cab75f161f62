"""Running a session on arrays that lie on its GPU, and that another library owns."""

import ctypes
from collections.abc import Callable, Iterable
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple, Protocol

from ._native import Error, declare_checked, decode, encode
from ._tensors import to_named_tensors


class GpuArray(NamedTuple):
    owner: object
    type_name: str
    shape: tuple[int, ...]
    address: int


class GpuMemory(Protocol):
    def lend(self, value: object) -> "GpuArray | None":
        """None for a value that has to go through the host."""

    def allocate(self, type_name: str, shape: tuple[int, ...]) -> GpuArray: ...

    def wait(self) -> None:
        """Until what it has lent is computed."""


class _Array(ctypes.Structure):
    _fields_ = (
        ("name", POINTER(ctypes.c_char)),
        ("name_size", c_size_t),
        ("position", c_size_t),
        ("type", c_char_p),
        ("rank", c_int),
        ("dims", POINTER(c_int64)),
        ("address", c_void_p),
    )


_Room = ctypes.CFUNCTYPE(c_void_p, c_void_p, POINTER(_Array))
_run = declare_checked(
    "oxp_session_run_on_gpu", c_void_p, c_void_p, c_void_p, c_void_p, c_size_t, _Room, c_void_p
)


def _describe(name: str, position: int, array: GpuArray) -> _Array:
    raw, rank = encode(name), len(array.shape)
    text, dims = ctypes.create_string_buffer(raw), (c_int64 * rank)(*array.shape)
    return _Array(text, len(raw), position, array.type_name.encode(), rank, dims, array.address)


def run_on_gpu(
    call: Callable[..., dict[str, Any]], memory: GpuMemory, pairs: Iterable[tuple[str, object]]
) -> dict[str, Any]:
    """The outputs by name. Those that were computed on the GPU are `memory`'s own."""
    inputs = [(name, value, memory.lend(value)) for name, value in pairs]
    on_host = to_named_tensors((name, value) for name, value, array in inputs if not array)
    arrays = [_describe(name, at, array) for at, (name, _, array) in enumerate(inputs) if array]
    outputs: dict[str, Any] = {}
    raised: list[BaseException] = []

    def room(_context: object, pointer: Any) -> "int | None":
        wanted = pointer.contents
        try:
            array = memory.allocate(wanted.type.decode(), tuple(wanted.dims[: wanted.rank]))
        except BaseException as error:  # ctypes would print it and go on
            raised.append(error)
            return None
        outputs[decode(wanted.name[: wanted.name_size])] = array.owner
        return array.address

    memory.wait()
    try:
        rest = call(_run, on_host, (_Array * len(arrays))(*arrays), len(arrays), _Room(room), None)
    except Error:
        if raised:
            raise raised[0] from None
        raise
    return outputs | rest
