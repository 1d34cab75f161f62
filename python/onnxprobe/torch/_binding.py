"""Which of a module's arguments and results are the file's inputs and outputs.

The exporters flatten containers, drop what is unused, turn some numbers into tensors and make up
names, and the file need not say how it was made.
"""

import inspect
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from .._native import Error
from ._cache import place_by_name
from ._nested import leaves, replaced
from ._record import Recording

Declared = Mapping[str, Any]  # an entry of the "inputs" that `inspect` lists


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def leaves(self) -> list[Any]:
        return [leaf for _, leaf in leaves((self.args, self.kwargs))]

    def copied(self, changes: Mapping[int, torch.Tensor] | None = None) -> "Call":
        """With tensors of its own, of which `changes` gives some, by their place in leaves()."""
        own = self.leaves()
        changed = {id(own[place]): tensor for place, tensor in (changes or {}).items()}
        return Call(
            *replaced((self.args, self.kwargs), lambda t: changed.get(id(t), t).detach().clone())
        )


@dataclass(frozen=True)
class Source:
    """What feeds an input: a leaf of the call, or else a parameter's default."""

    name: str
    place: int | None
    value: Any
    rank: int  # of its parameter in the signature


def _parameters(module: torch.nn.Module) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(module.forward).parameters.values())
    except (TypeError, ValueError):  # a traced module has no signature
        return []


def make_call(module: torch.nn.Module, args: Any, kwargs: Mapping[str, Any] | None) -> Call:
    """As in torch.onnx.export, a dict that ends the arguments holds keywords, if it can."""
    args = args if isinstance(args, tuple) else (args,)
    if kwargs or not args or not isinstance(args[-1], dict):
        return Call(args, dict(kwargs or {}))
    try:
        if parameters := _parameters(module):
            inspect.Signature(parameters).bind(*args[:-1], **args[-1])
    except TypeError:
        return Call(args, {})
    return Call(args[:-1], dict(args[-1]))


def positional_names(module: torch.nn.Module) -> list[str]:
    return [p.name for p in _parameters(module) if p.kind <= p.POSITIONAL_OR_KEYWORD]


def all_sources(module: torch.nn.Module, call: Call) -> list[Source]:
    parameters = _parameters(module)
    names = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    positional = positional_names(module)
    given = [
        (positional[index] if index < len(positional) else f"args_{index}", index, value)
        for index, value in enumerate(call.args)
    ] + [
        (name, len(call.args) + (names.index(name) if name in names else len(names)), value)
        for name, value in call.kwargs.items()
    ]
    sources: list[Source] = []
    for name, rank, value in given:
        for path, leaf in leaves(value, (name,)):
            sources.append(Source("_".join(path), len(sources), leaf, rank))
    passed = {name for name, _, _ in given}
    return sources + [
        Source(p.name, None, p.default, len(call.args) + names.index(p.name))
        for p in parameters
        if p.name not in passed and isinstance(p.default, (int, float))
    ]


def as_fed(value: Any, declared: Declared) -> Any:
    if not isinstance(value, torch.Tensor):
        return np.full([1] * len(declared["shape"] or ()), value, declared["dtype"])
    return torch.view_as_real(value.resolve_conj()) if value.is_complex() else value


def _fits(source: Source, declared: Declared) -> bool:
    wanted = declared["shape"]
    if not isinstance(source.value, torch.Tensor):
        return wanted in ([], [1], None) and str(declared["dtype"]).startswith(
            {bool: "bool", int: "int", float: "float"}.get(type(source.value), "int")
        )
    tensor = as_fed(source.value, declared)
    if str(tensor.dtype) != f"torch.{declared['dtype']}":
        return False
    return wanted is None or (
        len(wanted) == tensor.ndim
        and all(a == b for a, b in zip(wanted, tensor.shape, strict=True) if isinstance(a, int))
    )


def _align(
    inputs: Sequence[Declared], sources: Sequence[Source], names: Sequence[str], used: set[int]
) -> tuple[int, list[Source]]:
    """The likeliest way to feed the inputs from the sources in their order, and its score."""
    best: list[tuple[int, list[Source]]] = [(-1, [])] * (len(inputs) + 1)
    best[0] = 0, []
    for position, source in enumerate(sources):
        for count in range(min(position, len(inputs) - 1), -1, -1):
            declared, (score, chosen) = inputs[count], best[count]
            if score < 0 or not _fits(source, declared):
                continue
            name = declared["name"]
            score += 8 * (position < len(names) and names[position] == name)
            score += 4 * (name == source.name and name not in names)
            score += 4 * bool(re.fullmatch(rf"(onnx::\w+_)?{position}", name))
            score += source.place in used
            if score > best[count + 1][0]:
                best[count + 1] = score, [*chosen, source]
    return best[-1]


def _describe(name: str, dtype: object, shape: object) -> str:
    return f"{name} {str(dtype).removeprefix('torch.')} {shape}"


def made_by_dynamo(node_names: Sequence[str]) -> bool | None:
    """Each exporter names nodes in its own way. None where another tool has renamed them."""
    dynamo = any(name.startswith("node_") for name in node_names)
    traced = any(name.startswith("/") for name in node_names)
    return dynamo if dynamo != traced else None


def bind_inputs(
    module: torch.nn.Module,
    call: Call,
    recording: Recording,
    about: Mapping[str, Any],
    names: Sequence[str],
    dynamo: bool,
    by_position: bool = False,
) -> list[Source]:
    """A source for each of the file's inputs. `names` are the input_names of the export.

    Inputs that bear the names of the arguments are fed by name, as the file's users will do.
    """
    inputs, sources = about["inputs"], all_sources(module, call)
    by_name = {source.name: source for source in sources}
    pasts = {place_by_name(source.name): source for source in sources}
    for name in (declared["name"] for declared in inputs):
        if (place := place_by_name(name)) and place in pasts:
            by_name.setdefault(name, pasts[place])
    if (
        all(i["name"] in by_name and _fits(by_name[i["name"]], i) for i in inputs)
        and not by_position
    ):
        return [by_name[declared["name"]] for declared in inputs]

    read = {parent for step in recording.steps for parent in step.parents}
    used = {place for place, step in enumerate(recording.inputs) if step in read}
    # TorchScript's exporter passes all in the order of the signature, and dynamo as it was given.
    as_signed = sorted(sources, key=lambda source: source.rank)
    as_given = [source for source in sources if isinstance(source.value, torch.Tensor)]
    orders = [as_given, sources, as_signed] if dynamo else [as_signed, sources]
    score, chosen = max((_align(inputs, o, names, used) for o in orders), key=lambda way: way[0])
    if score >= 0:
        return chosen
    wanted = ", ".join(_describe(i["name"], i["dtype"], i["shape"]) for i in inputs)
    given = ", ".join(_describe(s.name, s.value.dtype, list(s.value.shape)) for s in as_given)
    raise Error(
        f"the arguments ({given}) do not fit the file's inputs ({wanted}):"
        " pass what the export was given, or export with dynamic axes",
        "argument",
    )


def _cache_in_order(places: list[int], recording: Recording, fed: Sequence[Source]) -> list[int]:
    """A file gives its cache in the order in which it takes it: by layers, or all keys first."""
    order = [place for source in fed if (place := place_by_name(source.name))]
    named = {i: place_by_name("_".join(recording.outputs[i][0])) for i in places}
    presents = {place: i for i, place in named.items() if place}
    if sorted(presents) != sorted(order):
        return places
    ordered = iter(order)
    return [presents[next(ordered)] if i in presents.values() else i for i in places]


def bind_outputs(
    recording: Recording, outputs: Sequence[Declared], by_position: bool, fed: Sequence[Source]
) -> list[int]:
    """Places in recording.outputs: one for each of the file's outputs, if the counts allow it."""
    everything = range(len(recording.outputs))
    tensors = [i for i in everything if isinstance(recording.outputs[i][1], torch.Tensor)]
    by_key = {recording.outputs[i][0][-1:]: i for i in tensors}
    if (
        not by_position
        and len(by_key) == len(tensors)
        and all((output["name"],) in by_key and not output["name"].isdigit() for output in outputs)
    ):
        return [by_key[(output["name"],)] for output in outputs]
    if len(tensors) < len(outputs) == len(everything):
        return list(everything)
    return _cache_in_order(tensors, recording, fed)
