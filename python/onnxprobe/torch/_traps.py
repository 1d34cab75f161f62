"""Other inputs, on which an export that is right for the example may be wrong."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ._binding import Declared, Source
from ._record import Origin, Recording, Step
from ._thresholds import SizeWatcher, crossings

Changes = dict[int, torch.Tensor]  # by the place among the call's leaves
Limits = Mapping[str, tuple[Any, Any]]  # the least and the greatest size promised, by symbol

_MOST_ESCAPES = 8
_MOST_THRESHOLDS = 6  # of one axis
# Numbers that the steps of one call may hold: 2 GB in the simulator.
_MOST_ELEMENTS = 1 << 28
# The scores of a fused attention are no step. They are counted for this many heads.
_HEADS = 8
_SIGN_MATTERS = {
    *("floordiv", "rfloordiv", "ifloordiv", "floor_divide", "div", "divide"),
    *("mod", "rmod", "imod", "remainder", "fmod", "rshift", "irshift", "bitwise_right_shift"),
}
_TAKES_NEGATIVE_INDICES = {"getitem", "take"}
_GATHERS_REPEATS = {
    *("index_add", "index_reduce", "scatter_add", "scatter_reduce"),
    *("bincount", "unique", "unique_consecutive"),
}
_MAY_ACCUMULATE = {"scatter", "index_put", "put"}
# On a GPU a bad index here is an assertion that ends the process's use of the device.
_NEEDS_VALID_INDICES = ("embedding", "gather", "scatter", "index", "one_hot", "loss", "getitem")


@dataclass
class Trial:
    kind: str
    # Ways to do it, each with its description. The first that PyTorch accepts is checked.
    attempts: Iterator[tuple[str, Changes]]
    explanation: str  # of a mismatch, with {} for the description
    untried: str | None = None  # the note when PyTorch accepts none
    # A mismatch counts only at such a step: elsewhere it shows that the input made no sense.
    concerns: Callable[[Step], bool] | None = None
    tells: Callable[[Recording], bool] = lambda _: True  # whether an attempt is worth a check
    # It tests only whether the computation is the same: by the outputs first, and with no runtime.
    stress: bool = False
    may_overflow: bool = False  # so that the cost of a lower precision is no fault


def _call_of(step: Step) -> str:
    return step.origin.call.strip("_")


def _minds_sign(step: Step) -> bool:
    if _call_of(step) in _TAKES_NEGATIVE_INDICES:
        return not step.is_view
    return _call_of(step) in _SIGN_MATTERS and not step.value.is_floating_point()


def _minds_repeats(step: Step) -> bool:
    call = _call_of(step)
    return call in _GATHERS_REPEATS or (call in _MAY_ACCUMULATE and step.origin.accumulates)


def _overwrites(step: Step) -> bool:
    """With repeated indices PyTorch does not say which value stays."""
    return _call_of(step) in {*_MAY_ACCUMULATE, "setitem", "index_copy"} and not _minds_repeats(
        step
    )


def _readers(start: Step, recording: Recording) -> list[Step]:
    """The steps that read an integer input, or integers made from it."""
    integers, readers = {start}, []
    for step in recording.steps:
        if not integers.isdisjoint(step.parents):
            readers.append(step)
            if not step.value.is_floating_point() and step.value.dtype != torch.bool:
                integers.add(step)
    return readers


def _with_negatives(values: torch.Tensor) -> torch.Tensor:
    """Neighbours are tried as well, since a quotient that is exact hides how it is rounded."""
    flat = values.flatten()
    turn = torch.arange(len(flat), device=flat.device) % 3
    return torch.where(turn == 0, -flat - 1, torch.where(turn == 1, -flat, flat)).view(values.shape)


def _with_repeats(values: torch.Tensor) -> torch.Tensor:
    """Along every axis, since a scatter's indices collide only along its own."""
    for axis, size in enumerate(values.shape):
        kept = torch.arange(size, device=values.device)
        kept[1:2] = 0
        values = values.index_select(axis, kept)
    return values


def integer_trials(sources: Sequence[Source], recording: Recording) -> Iterator[Trial]:
    for source in sources:
        values, place, name = source.value, source.place, source.name
        if place is None or not (start := recording.inputs[place]) or not values.numel():
            continue
        if values.is_floating_point() or values.dtype == torch.bool:
            continue
        readers = _readers(start, recording)
        risky = values.device.type != "cpu" and any(
            word in step.origin.call for step in readers for word in _NEEDS_VALID_INDICES
        )
        if (
            values.is_signed()
            and values.min() >= 0
            and any(map(_minds_sign, readers))
            and not risky
        ):
            yield Trial(
                "negative integers",
                iter([(f"negative values in {name}", {place: _with_negatives(values)})]),
                f"the example's {name} is never negative, which hides a fault"
                "; with {} the file computes something else than PyTorch, as shown here"
                "; if there can be none, pass vary=('sizes', 'values', 'repeated')",
                concerns=_minds_sign,
            )
        repeated = _with_repeats(values)
        if (
            any(map(_minds_repeats, readers))
            and not any(map(_overwrites, readers))
            and not torch.equal(repeated, values)
        ):
            yield Trial(
                "repeated integers",
                iter([(f"repeated values in {name}", {place: repeated})]),
                f"the example's {name} has no repeated values that collide, which hides a fault"
                "; with {} the file computes something else than PyTorch, as shown here"
                "; if there can be none, pass vary=('sizes', 'values', 'negative')",
                concerns=_minds_repeats,
            )


def _shrunk(values: torch.Tensor) -> torch.Tensor:
    """Integers only in the later half of the last axis, so that a mask still leaves something."""
    if values.is_floating_point():
        factors = torch.rand(values.shape, generator=torch.Generator().manual_seed(0))
        return values * (0.25 + factors / 2).to(values)
    result = values.clone()
    tail = result[..., values.shape[-1] // 2 :] if values.ndim else result
    tail.copy_(tail.long() // 2)
    return result


def _value_attempts(sources: Sequence[Source]) -> Iterator[tuple[str, Changes]]:
    floats = [source for source in sources if source.value.is_floating_point()]
    integers = [source for source in sources if not source.value.is_floating_point()]
    for word, change, chosen in (
        ("smaller", _shrunk, sources),
        ("negated", torch.neg, floats),
        ("equal", lambda values: values.max().expand_as(values).contiguous(), integers),
    ):
        if changes := {s.place: change(s.value.detach()) for s in chosen if s.place is not None}:
            yield f"{word} values in {', '.join(source.name for source in chosen)}", changes


def _reads_otherwise(origin: Origin, before: Recording, after: Recording) -> bool:
    old, new = before.escapes[origin], after.escapes.get(origin, [])
    return any(not torch.equal(a.value, b.value) for a, b in zip(old, new, strict=False))


def value_trials(
    sources: Sequence[Source],
    recording: Recording,
    witnesses: Callable[[], Iterator[tuple[str, Changes]]],
) -> Iterator[Trial]:
    """One for each place at which Python reads a tensor that is computed from the arguments,
    whether or not the file takes those. The `witnesses` are tried last."""
    for origin, steps in list(recording.escapes.items())[:_MOST_ESCAPES]:
        behind = set(steps)
        for step in reversed(recording.steps):
            behind.update(step.parents if step in behind else ())
        feeding = [
            s
            for s in sources
            if s.place is not None and recording.inputs[s.place] in behind and s.value.numel()
        ]
        where = f"Python reads a tensor's value, with {origin.call}"
        where += " at {}:{}".format(*origin.line) if origin.line else ""
        yield Trial(
            "frozen value",
            itertools.chain(_value_attempts(feeding), witnesses()),
            "the file is right for the example, but wrong with {}, as shown here"
            f"; {where}; tracing keeps the example's number, or only the branch that it took",
            f"{where}; no input was found that changes it, so another branch there is not checked",
            tells=functools.partial(_reads_otherwise, origin, recording),
        )


@dataclass
class Axis:
    """One symbol, wherever it occurs."""

    name: str
    size: int
    uses: list[tuple[Source, int]]
    in_file: bool = True


def resized(values: torch.Tensor, axis: int, size: int) -> torch.Tensor:
    """What is added repeats what is there, so it stays in range; floats shrink, to avoid ties."""
    old = values.shape[axis]
    result = values.index_select(axis, torch.arange(size, device=values.device) % old)
    if size > old and values.is_floating_point():
        added = result.narrow(axis, old, size - old)
        shrink = torch.rand(added.shape, generator=torch.Generator().manual_seed(0))
        added *= (1 - shrink / 4).to(added)
    return result


def find_axes(
    sources: Sequence[Source], inputs: Sequence[Declared], arguments: Sequence[Source]
) -> list[Axis]:
    """The file's dynamic axes, and those of the `arguments` that it dropped, which may follow."""
    axes: dict[str, Axis] = {}
    for source, declared in zip(sources, inputs, strict=True):
        shape = source.value.shape if isinstance(source.value, torch.Tensor) else ()
        for index, (symbol, size) in enumerate(zip(declared["shape"] or (), shape, strict=False)):
            if not isinstance(symbol, int) and size:
                name = symbol or f"axis {index} of {source.name}"
                axes.setdefault(name, Axis(name, size, [])).uses.append((source, index))
    fed = {source.place for source in sources}
    return [*axes.values()] + [
        Axis(f"axis {index} of {source.name}", size, [(source, index)], in_file=False)
        for source in arguments
        if source.place not in fed and isinstance(source.value, torch.Tensor)
        for index, size in enumerate(source.value.shape)
    ]


def largest_size(size: int, recording: Recording) -> int:
    """To which an axis of this size can grow, if each axis of a step that is as long grows too."""
    fused = any(re.search("attention|transformer", step.origin.call) for step in recording.steps)
    powers = Counter({2: _HEADS * size * size * fused})
    for step in recording.steps:
        powers[min(step.value.shape.count(size), 2) or 1] += step.value.numel()
    linear, square = powers[1] / size, powers[2] / size**2
    return int(2 * _MOST_ELEMENTS / (linear + (linear**2 + 4 * square * _MOST_ELEMENTS) ** 0.5))


def _size_attempts(
    axis: Axis, axes: Sequence[Axis], limits: Limits, steps: Sequence[tuple[int, int]]
) -> Iterator[tuple[str, Changes]]:
    """Alone first, then with the axes that may have to follow it under another name. Each step is
    a factor and an addend."""
    alike = [other for other in axes if other.size == axis.size]
    derived = [other for other in axes if axis.name in other.name or other.name in axis.name]
    in_file = [other for other in alike if other.in_file]
    groups = [[axis]] + [group for group in (in_file, derived, alike) if len(group) > 1]
    for factor, more in steps:
        for group in groups:
            sizes = [(member, member.size * factor + more) for member in group]
            if any(
                not low <= size <= high
                for member, size in sizes
                for low, high in [limits.get(member.name, (1, size))]
            ):
                continue
            changes: Changes = {}
            for member, size in sizes:
                for source, index in member.uses:
                    assert source.place is not None
                    values = changes.get(source.place, source.value.detach())
                    changes[source.place] = resized(values, index, size)
            words = (f"{m.name} = {size} (not {m.size})" for m, size in sizes if m.in_file)
            yield ", ".join(words), changes


def size_trials(axes: Sequence[Axis], limits: Limits) -> Iterator[Trial]:
    for axis in (axis for axis in axes if axis.in_file):
        yield Trial(
            "frozen size",
            _size_attempts(axis, axes, limits, [(1, 1), (1, -1), (2, 0), (1, 32)]),
            "the file is right at the example's size, but wrong at another, as shown here: {}"
            "; most likely a size was frozen into a constant by tracing: look for int(), len(),"
            " .item(), or a Python loop or branch on a shape",
            f"the axis {axis.name} is dynamic, but PyTorch accepted no other size to try",
        )


def _thresholds(
    axis: Axis,
    axes: Sequence[Axis],
    before: SizeWatcher,
    watch: Callable[[Changes], SizeWatcher | None],
) -> dict[int, tuple[str, int]]:
    source, index = axis.uses[0]
    assert source.place is not None
    for _, changes in _size_attempts(axis, axes, {}, [(2, 0), (1, 1), (1, -1)]):
        if after := watch(changes):
            return crossings(axis.size, before, changes[source.place].shape[index], after)
    return {}


def threshold_trials(
    axes: Sequence[Axis],
    limits: Limits,
    recording: Recording,
    watch: Callable[[Changes], SizeWatcher | None],
) -> Iterator[Trial]:
    """One past each size that Python compares a dynamic axis with. `watch` calls the module."""
    dynamic = [axis for axis in axes if axis.in_file]
    before = watch({}) if dynamic else None
    if dynamic and not before:
        untried = "the module fails when its sizes are watched, so no branch on one was looked for"
        yield Trial("frozen size", iter(()), "", untried)
    if not before or not before.tests:
        return
    for axis in dynamic:
        low, high = limits.get(axis.name, (1, math.inf))
        found = [t for t in _thresholds(axis, axes, before, watch).items() if low <= t[0] <= high]
        for turn, (size, (file, line)) in enumerate(sorted(found)):
            where = f"Python compares a size at {file}:{line}"
            affordable = turn < _MOST_THRESHOLDS and size <= largest_size(axis.size, recording)
            yield Trial(
                "frozen size",
                _size_attempts(axis, axes, limits, [(1, size - axis.size)] * affordable),
                "the file is right at the example's size, but wrong at another, as shown here: {}"
                f"; {where}, and tracing keeps only the branch that the example took",
                None
                if affordable
                else f"{where}; {axis.name} = {size} is too much work, and was not tried",
                stress=True,
                may_overflow=True,
            )
