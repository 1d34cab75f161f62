"""The sizes at which a module's Python takes another branch. The file holds none of them."""

import dis
import math
import operator
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

import torch

from ._record import LIBRARIES

Line = tuple[str, int]
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_ARITHMETIC = ("add", "radd", "sub", "rsub", "mul", "rmul", "floordiv")


@dataclass(frozen=True)
class Test:
    """A comparison that Python made: of a size, or of what was computed from one."""

    line: Line
    margin: float  # its left side less its right
    is_equality: bool


def _user_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(LIBRARIES):
        frame = frame.f_back
    return frame


def _compared_constants(frame: FrameType) -> Iterator[tuple[int, int]]:
    """The line and the number of each `... > 4096` in the running function."""
    line = frame.f_lineno
    constant: object = None
    starts = dict(dis.findlinestarts(frame.f_code))
    for instruction in dis.get_instructions(frame.f_code):
        line = starts.get(instruction.offset) or line
        if instruction.opname == "COMPARE_OP" and type(constant) is int:
            yield line, constant
        constant = instruction.argval if instruction.opname.startswith("LOAD_") else None


class SizeWatcher(torch.overrides.TorchFunctionMode):
    """Hands out sizes that tell when they are compared."""

    def __init__(self) -> None:
        super().__init__()
        self.tests: dict[tuple[Line, int], Test] = {}  # by line, and by turn there
        self._turns = Counter[Line]()
        methods: dict[str, Callable[..., Any]] = {}
        methods |= {f"__{name}__": self._comparison(name) for name in _COMPARISONS}
        methods |= {f"__{name}__": self._arithmetic(name) for name in _ARITHMETIC}
        methods |= {"__hash__": int.__hash__, "__int__": lambda size: self._unwrap(size)}
        self._size = type("Size", (int,), methods)

    def _note(self, line: Line, margin: float, is_equality: bool = False) -> None:
        self._turns[line] += 1
        self.tests[line, self._turns[line]] = Test(line, margin, is_equality)

    def _comparison(self, name: str) -> Callable[[int, Any], Any]:
        def compare(size: int, other: Any) -> Any:
            plain = int.__index__(size)
            other = int.__index__(other) if isinstance(other, int) else other
            if isinstance(other, (int, float)) and (frame := _user_frame()):
                line = frame.f_code.co_filename, frame.f_lineno
                self._note(line, plain - other, name in ("eq", "ne"))
            return getattr(operator, name)(plain, other)

        return compare

    def _arithmetic(self, name: str) -> Callable[[int, Any], Any]:
        def compute(size: int, other: Any) -> Any:
            result = getattr(int, f"__{name}__")(size, other)
            return self._size(result) if type(result) is int else result

        return compute

    def _unwrap(self, size: int) -> int:
        """int() and len() give plain numbers, which may meet any constant of that function."""
        plain = int.__index__(size)
        if frame := _user_frame():
            for number, constant in _compared_constants(frame):
                self._note((frame.f_code.co_filename, number), plain - constant)
        return plain

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = function(*args, **kwargs or {})
        name = getattr(function, "__name__", "")
        if isinstance(result, torch.Size):
            return torch.Size(map(self._size, result))
        if name == "__len__":
            return self._unwrap(result)
        return self._size(result) if name in ("size", "numel") else result


def crossings(
    size: int, before: SizeWatcher, other_size: int, after: SizeWatcher
) -> dict[int, Line]:
    """The sizes of one axis at which a comparison comes out the other way, from runs at two sizes.

    A margin is taken to be linear in the size. After a stride it moves in steps, so the sizes lie
    a whole step past its zero.
    """
    found: dict[int, Line] = {}
    for key, test in before.tests.items():
        if key not in after.tests or not math.isfinite(test.margin):
            continue
        slope = (after.tests[key].margin - test.margin) / (other_size - size)
        if not slope:
            continue
        zero, step = size - test.margin / slope, math.ceil(1 / abs(slope))
        if test.is_equality and test.margin:
            sizes = [round(zero)]
        elif zero == size:
            sizes = [size - step, size + step]
        elif zero > size:
            sizes = [math.ceil(zero) + step + (0 if step == 1 else int(zero) // size)]
        else:
            sizes = [max(math.floor(zero) - step, 1)] if zero >= 1 else []
        found |= {n: test.line for n in sizes if n >= 1 and n != size and n not in found}
    return found
