"""From the steps that the analysis names to a module and a line of source."""

import contextlib
import itertools
import linecache
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._graph import Node
from ._record import Origin, Step

_MODE_DEPENDENT = ("batch_norm", "instance_norm", "dropout", "rrelu")


@dataclass
class Place:
    module: str
    computation: str
    source: str | None
    steps: list[Step]


def acts_on_training(step: Step, root: torch.nn.Module) -> bool:
    module = root.get_submodule(step.origin.module)
    return module.training and any(word in step.origin.call for word in _MODE_DEPENDENT)


def _region(last: Step, paired: Collection[Step], starts: Collection[Step]) -> list[Step]:
    """The steps behind `last` that no tensor of the file vouches for, in their order."""
    behind, queue = {last}, [last]
    for step in queue:
        fresh = {parent for parent in step.parents if parent not in paired} - behind
        behind |= fresh
        queue += fresh
    ordered = sorted((step for step in behind if step.parents), key=lambda step: step.number)
    # Side branches, such as a mask that the file computes in another way, are not at issue.
    reached = set(starts)
    for step in ordered:
        if not reached.isdisjoint(step.parents):
            reached.add(step)
    return [step for step in ordered if step in reached] or ordered or [last]


def _suspects(region: list[Step], root: torch.nn.Module, in_file: bool) -> list[Step]:
    """What an export is known to leave out goes before the step at which the loss shows."""
    return (
        [step for step in region if in_file and acts_on_training(step, root)]
        or [step for step in region if in_file and step.through_alias]
        or [step for step in region if not step.is_view]
        or region
    )


def _source(origin: Origin) -> str | None:
    if not origin.line:
        return None
    file, number = origin.line
    code = linecache.getline(file, number).strip()
    return f"{file}:{number}: {code}" if code else f"{file}:{number}"


def _place(steps: list[Step], root: torch.nn.Module) -> Place:
    levels = zip(*(step.origin.module.split(".") for step in steps), strict=False)
    parts = [level[0] for level in itertools.takewhile(lambda at: len(set(at)) == 1, levels)]
    # A list of modules has no forward, and computes nothing.
    containers = torch.nn.ModuleList, torch.nn.ModuleDict
    while parts and isinstance(root.get_submodule(".".join(parts)), containers):
        parts.pop()
    path = ".".join(parts)
    module = root.get_submodule(path)
    calls = list(dict.fromkeys(step.origin.call for step in steps if step.origin.call))
    computation = getattr(module, "original_name", type(module).__name__)
    if calls:
        computation += f", calling {', '.join(calls[:6])}{' and more' * (len(calls) > 6)}"
    if steps[0].through_alias:
        computation += ", in place on a view of the tensor that is read later"
    return Place(path, computation, _source(steps[0].origin), steps)


def _by_scope(label: str, root: torch.nn.Module) -> Place | None:
    """The TorchScript exporter names a node after its modules: /body/body.1/conv/Conv."""
    module, path = root, []
    for scope in label.split("/")[1:-1]:
        # A numbered child repeats its parent's name, and a module's second call gets a suffix.
        names = [scope, re.sub(r"_\d+$", "", scope)]
        for name in names + [name.rpartition(".")[2] for name in names]:
            with contextlib.suppress(AttributeError):
                module = module.get_submodule(name)
                path.append(name)
                break
        else:
            return None
    return Place(".".join(path), type(module).__name__, None, []) if path else None


class Pairing:
    """Which step each node's result was found to be, in one check."""

    def __init__(self, report: Mapping[str, Any], steps: Mapping[str, Step]) -> None:
        """`steps` are by the names that the report may use."""
        self._steps = steps
        first: dict[Step, str] = {}  # later ones only pass the values on
        for layer in report["layers"]:
            if layer.get("reference_tensor") in steps:
                first.setdefault(steps[layer["reference_tensor"]], layer["node"])
        self._paired = set(first)
        self._by_node = {node: step for step, node in first.items()}

    def _ends(self, labels: Sequence[str], nodes: Mapping[str, Node]) -> list[Step]:
        """The steps of these nodes, or else of the nearest after them that has one."""
        if own := [self._by_node[label] for label in labels if label in self._by_node]:
            return own
        queue = [nodes[label] for label in labels if label in nodes]
        seen = set(queue)
        for node in queue:
            if step := self._by_node.get(node.name):
                return [step]
            readers = [reader for out in node.outputs if out for reader in out.consumers]
            queue += [reader for reader in dict.fromkeys(readers) if reader not in seen]
            seen.update(readers)
        return []

    def region(self, culprit: Mapping[str, Any], nodes: Mapping[str, Node]) -> list[Step]:
        names = culprit.get("reference_inputs", ())
        starts = [self._steps[name] for name in names if name in self._steps]
        # A runtime's fault, or a node that cannot run, was not found by comparing with a step.
        named = self._steps.get(culprit.get("reference_tensor", ""))
        ends = [named] if named else self._ends(culprit["nodes"], nodes)
        return [step for end in ends for step in _region(end, self._paired.union(starts), starts)]


def find_place(
    culprit: Mapping[str, Any],
    pairings: Sequence[Pairing],
    nodes: Mapping[str, Node],
    root: torch.nn.Module,
) -> Place | None:
    """By the first of `pairings` that knows the culprit. `nodes` are the model's, by name."""
    for pairing in pairings:
        if region := pairing.region(culprit, nodes):
            return _place(_suspects(region, root, culprit["blame"] == "model"), root)
    return _by_scope(culprit["nodes"][-1], root) if culprit["nodes"] else None
