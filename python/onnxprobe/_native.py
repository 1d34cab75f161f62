"""The C library: finding it, declaring its functions, its errors, and owning what it returns."""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any

Function = Callable[..., Any]

# In the order of oxp_code, which starts at 1.
_CODES = (
    "memory",
    "io",
    "format",
    "argument",
    "invalid",
    "unsupported",
    "limit",
    "no_runtime",
    "runtime",
    "crash",
    "timeout",
    "cancelled",
)


class Error(Exception):
    """A job could not be done. `code` names the kind of failure, such as "io" or "format"."""

    def __init__(self, message: str, code: str = "argument") -> None:
        super().__init__(message)
        self.code = code


def _load_library() -> ctypes.CDLL:
    beside = Path(__file__).with_name("libonnxprobe.so")
    path = os.environ.get("ONNXPROBE_LIBRARY") or (
        str(beside) if beside.exists() else "libonnxprobe.so.0"
    )
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise ImportError(
            f"onnxprobe's C library did not load ({error}); install the package with pip, "
            "or set ONNXPROBE_LIBRARY to a built libonnxprobe.so"
        ) from error


_library = _load_library()


def declare(name: str, result: Any, *arguments: Any) -> Function:
    """A C function that cannot fail."""
    function = _library[name]
    function.restype = result
    function.argtypes = arguments
    return function


_error_code = declare("oxp_error_code", c_int, c_void_p)
_error_message = declare("oxp_error_message", c_char_p, c_void_p)
_error_free = declare("oxp_error_free", None, c_void_p)
version: str = declare("oxp_version", c_char_p)().decode()


def declare_checked(name: str, *arguments: Any) -> Callable[..., None]:
    """A C function that returns an oxp_status, which is raised as an Error."""
    resolve = functools.cache(lambda: declare(name, c_void_p, *arguments))

    def checked(*values: Any) -> None:
        status = resolve()(*values)
        if status:
            code, message = _error_code(status), _error_message(status).decode()
            _error_free(status)
            raise Error(message, _CODES[code - 1] if code <= len(_CODES) else "unknown")

    return checked


def declare_free(name: str) -> Function:
    return declare(name, None, c_void_p)


def _free_unless_forked(free: Function, pointer: c_void_p, owner: int, _needs: object) -> None:
    # A forked child has neither the threads nor the worker process that freeing would wait for.
    if os.getpid() == owner:
        free(pointer)


class Handle:
    """Owns a C object, and stands for it as a c_void_p argument.

    Handle(free).out receives the object. `needs` is kept alive until the object has been freed.
    """

    def __init__(self, free: Function, needs: object = None) -> None:
        self._as_parameter_ = pointer = c_void_p()
        self.out = byref(pointer)
        # At exit, arrays and other threads may still be using the object.
        weakref.finalize(
            self, _free_unless_forked, free, pointer, os.getpid(), needs
        ).atexit = False


def encode(text: str) -> bytes:
    """Names are bytes in ONNX. Those that are not UTF-8 survive the trip through decode."""
    return text.encode("utf-8", "surrogateescape")


def decode(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def c_string(value: "str | os.PathLike[str]") -> bytes:
    """For a `const char *`, which a NUL would cut short in silence."""
    raw = encode(value) if isinstance(value, str) else os.fsencode(value)
    if b"\0" in raw:
        raise ValueError(f"embedded null byte in {value!r}")
    return raw
