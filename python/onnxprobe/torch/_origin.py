"""From the steps that the analysis names to a module and a line of source."""

import linecache
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from ._record import Step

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


def _suspects(region: list[Step], root: torch.nn.Module) -> list[Step]:
    """What an export is known to leave out goes before the step at which the loss shows."""
    return (
        [step for step in region if acts_on_training(step, root)]
        or [step for step in region if step.through_alias]
        or [step for step in region if not step.is_view]
        or region
    )


def _source(step: Step) -> str | None:
    if not step.origin.line:
        return None
    file, number = step.origin.line
    code = linecache.getline(file, number).strip()
    return f"{file}:{number}: {code}" if code else f"{file}:{number}"


def _place(steps: list[Step], root: torch.nn.Module) -> Place:
    paths: list[Any] = [step.origin.module.split(".") for step in steps]
    parts = list(os.path.commonprefix(paths))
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
    return Place(path, computation, _source(steps[0]), steps)


def find_places(
    report: Mapping[str, Any], steps: Mapping[str, Step], root: torch.nn.Module
) -> list[Place | None]:
    """For each culprit of a report. `steps` are by the names that the report may use."""
    layers = [layer for layer in report["layers"] if layer.get("reference_tensor") in steps]
    paired = {steps[layer["reference_tensor"]] for layer in layers}
    by_node = {layer["node"]: steps[layer["reference_tensor"]] for layer in layers}
    places: list[Place | None] = []
    for culprit in report["culprits"]:
        starts = [steps[name] for name in culprit.get("reference_inputs", ()) if name in steps]
        # The runtime's faults were not found against PyTorch, but their nodes were paired too.
        ends = [by_node[node] for node in culprit["nodes"] if node in by_node]
        if culprit.get("reference_tensor") in steps:
            ends = [steps[culprit["reference_tensor"]]]
        region = [step for end in ends for step in _region(end, paired.union(starts), starts)]
        places.append(_place(_suspects(region, root), root) if region else None)
    return places
