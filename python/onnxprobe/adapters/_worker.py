"""The process that holds an adapter: `python - onnxprobe-worker`, with this file as its input.

It speaks the protocol of src/engine/remote/protocol.h, whose field numbers it repeats. It only
moves arrays: what they should be, and what a failure means, is decided on the other side.
"""

# ruff: noqa: E402
import sys

# A script on standard input would import from the current folder first.
sys.path[:] = [folder for folder in sys.path if folder]

import contextlib
import ctypes
import os
import re
import resource
import select
import shutil
import signal
import socket
import threading
import time
import traceback
import types
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

LOG, SOCKET, OUTBOX = 1, 3, 4
ASK_OPEN, ASK_PREPARE, ASK_RUN, ASK_CLOSE = 1, 2, 3, 4
KIND, LIBRARY, FOLDER, KEY, SETTING, SESSION, FEED_NAME, FEED, FETCH = (
    1,
    5,
    9,
    11,
    12,
    17,
    18,
    19,
    20,
)
SOURCE, MODEL_PATH = 21, 22
ERROR_CODE, ERROR, VERSION, REPLY_SESSION, NANOSECONDS, VALUE = 1, 2, 3, 7, 10, 11
ARITHMETIC, COSTLY, STATIC_SHAPES, DROPS_UNIT_AXES = 12, 13, 14, 15
VALUE_KIND, TYPE, DIM, ITEM, BYTES, STRING, REGION, OFFSET = range(1, 9)
TENSOR, SEQUENCE, NONE = 0, 1, 3
E_MEMORY, E_ARGUMENT, E_NO_RUNTIME, E_RUNTIME = 1, 4, 8, 9
# By TensorProto.DataType.
TYPE_NAMES = (
    "- float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64"
)
TYPES = [*TYPE_NAMES.split(), "complex64", "complex128"]
# C++ libraries tell where in their own source a message arose.
SOURCE_LOCATION = re.compile(r"(Exception from |Check '.*?' failed at )?\S+\.[ch]pp:\d+:?")

Fields = defaultdict[int, list[Any]]


def read_fields(message: bytes | memoryview) -> Fields:
    fields: Fields = defaultdict(list)
    view, at = memoryview(message), 0

    def varint() -> int:
        nonlocal at
        value = shift = 0
        while True:
            value |= (view[at] & 127) << shift
            at, shift = at + 1, shift + 7
            if view[at - 1] < 128:
                return value

    while at < len(view):
        tag, value = varint(), varint()
        fields[tag >> 3].append(view[at : at + value] if tag & 7 else value)
        at += value if tag & 7 else 0
    return fields


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    raw = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(raw)) + raw


def texts(fields: Fields, number: int) -> list[str]:
    return [str(raw, errors="surrogateescape") for raw in fields[number]]


def read_value(message: memoryview) -> Any:
    import numpy as np

    fields = read_fields(message)
    kind, number = fields[VALUE_KIND][0], fields[TYPE][0]
    if kind in (SEQUENCE, NONE):
        return [read_value(item) for item in fields[ITEM]] if kind == SEQUENCE else None
    if kind != TENSOR or number >= len(TYPES):
        raise TypeError("NumPy has no type for one of the inputs")
    if TYPES[number] == "object":
        return np.array(texts(fields, STRING), object).reshape(fields[DIM])
    array = np.empty(fields[DIM], TYPES[number])
    flat = array.reshape(-1).view(np.uint8)
    if fields[REGION]:
        os.preadv(OUTBOX, [flat.data], fields[OFFSET][0])
    else:
        flat[:] = np.frombuffer(fields[BYTES][0], np.uint8)
    return array


def write_value(value: Any) -> bytes:
    import numpy as np

    if value is None:
        return field(VALUE_KIND, NONE)
    if isinstance(value, list):
        items = (field(ITEM, write_value(item)) for item in value)
        return field(VALUE_KIND, SEQUENCE) + b"".join(items)
    array = np.asarray(value)
    head = field(VALUE_KIND, TENSOR) + b"".join(field(DIM, size) for size in array.shape)
    if array.dtype.kind in "OSU":
        strings = (field(STRING, item) for item in array.flat)
        return head + field(TYPE, TYPES.index("object")) + b"".join(strings)
    array = array.astype(array.dtype.name if array.dtype.name in TYPES else "f4", copy=False)
    return head + field(TYPE, TYPES.index(array.dtype.name)) + field(BYTES, array.tobytes())


class Worker:
    def __init__(self) -> None:
        self.adapter = types.ModuleType("onnxprobe_adapter")
        self.options: dict[str, str] = {}
        self.sessions: dict[int, Callable[[dict[str, Any]], Any]] = {}
        self.folder = ""

    def open(self, request: Fields) -> bytes:
        (self.folder,), (self.adapter.__file__,) = texts(request, FOLDER), texts(request, LIBRARY)
        self.options = dict(zip(texts(request, KEY), texts(request, SETTING), strict=True))
        if os.path.isabs(self.adapter.__file__):
            sys.path.append(os.path.dirname(self.adapter.__file__))
        sys.modules[self.adapter.__name__] = self.adapter
        __import__("numpy")
        exec(compile(request[SOURCE][0], self.adapter.__file__, "exec"), vars(self.adapter))
        if not callable(getattr(self.adapter, "load", None)):
            raise ValueError("it defines no function load(path, options)")
        facts: dict[str, Any] = getattr(self.adapter, "describe", lambda _: {})(dict(self.options))
        numbers = {"name": VERSION, "arithmetic": ARITHMETIC, "costly": COSTLY}
        numbers |= {"static_shapes": STATIC_SHAPES, "drops_unit_axes": DROPS_UNIT_AXES}
        known = facts.pop("options", self.options)
        for key in self.options.keys() - known:
            raise ValueError(f"it has no option {key}, only {', '.join(known)}")
        for key in facts.keys() - numbers:
            raise ValueError(f"describe() may give options, {', '.join(numbers)}, but not {key}")
        return b"".join(field(numbers[key], value) for key, value in facts.items())

    def prepare(self, request: Fields) -> bytes:
        session = max(self.sessions, default=0) + 1
        self.sessions[session] = self.adapter.load(*texts(request, MODEL_PATH), dict(self.options))
        return field(REPLY_SESSION, session)

    def run(self, request: Fields) -> bytes:
        inputs = dict(zip(texts(request, FEED_NAME), map(read_value, request[FEED]), strict=True))
        names = texts(request, FETCH)
        started = time.perf_counter_ns()
        results = self.sessions[request[SESSION][0]](inputs)
        reply = [field(NANOSECONDS, time.perf_counter_ns() - started)]
        if isinstance(results, (list, tuple)) and len(results) == len(names):
            results = dict(zip(names, results, strict=True))
        if not isinstance(results, Mapping):
            raise TypeError(f"it must give a dict of arrays by name, or a list of {len(names)}")
        return b"".join(reply + [field(VALUE, write_value(results.get(name))) for name in names])

    def close(self, request: Fields) -> bytes:
        del self.sessions[request[SESSION][0]]
        return b""

    def failure(self, error: BaseException, kind: int, logged: int) -> bytes:
        if kind == ASK_OPEN and isinstance(error, ModuleNotFoundError) and error.name:
            return field(ERROR_CODE, E_NO_RUNTIME) + field(ERROR, error.name.partition(".")[0])
        message = str(error)
        if type(error) not in (RuntimeError, ValueError) or not message:
            message = f"{type(error).__name__}: {message}"
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == self.adapter.__file__]
        if lines and os.path.isabs(self.adapter.__file__ or ""):
            message = f"line {lines[-1]}: {message}"
        # Some runtimes print their reason, and only return a status.
        ctypes.CDLL(None).fflush(None)
        logged = max(logged, os.fstat(LOG).st_size - 300)
        printed = os.pread(LOG, 300, logged).decode(errors="replace").strip().splitlines()[-2:]
        message = " ".join(SOURCE_LOCATION.sub("", message).split())[:400]
        message += f', after printing "{" ".join(printed)}"' if printed else ""
        code = E_ARGUMENT if kind == ASK_OPEN else E_RUNTIME
        code = E_MEMORY if isinstance(error, MemoryError) else code
        return field(ERROR_CODE, code) + field(ERROR, message)

    def answer(self, request: Fields) -> bytes:
        kind, logged = request[KIND][0], os.fstat(LOG).st_size
        try:
            return (self.open, self.prepare, self.run, self.close)[kind - 1](request)
        except (Exception, SystemExit) as error:
            return self.failure(error, kind, logged)

    def end_with_parent(self) -> None:
        closing = select.poll()
        closing.register(SOCKET, select.POLLRDHUP)
        closing.poll()
        shutil.rmtree(self.folder, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def main() -> None:
    # A converter may hold an ONNX Runtime of its own, as pnnx does.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", ORT_TELEMETRY_DISABLED="1")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.set_inheritable(SOCKET, False)
    worker = Worker()
    watcher = threading.Thread(target=worker.end_with_parent, daemon=True)
    watcher.start()
    line = socket.socket(fileno=SOCKET)
    stream = line.makefile("rb")
    with contextlib.suppress(ConnectionError):
        while size := stream.read(8):
            reply = worker.answer(read_fields(stream.read(int.from_bytes(size, sys.byteorder))))
            line.sendall(len(reply).to_bytes(8, sys.byteorder))
            line.sendall(reply)
    watcher.join()


if __name__ == "__main__":
    main()
