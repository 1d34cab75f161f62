"""A file in lower precision. Its rounding can be taken out only beside its weights' originals, so
the module is exported in float32, and stands in as that file once the two are shown to agree."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from .._check import CheckReport, check_job
from .._model import Model, add_reference, as_model
from .._options import Options, StrPath
from ._binding import bind_inputs
from ._comparison import Comparison, Outcome, describe, exporters
from ._origin import find_place
from ._record import Recording

NO_ORIGINALS = (
    "the file is in lower precision, and no float32 export of the module that is right could be "
    "made to hold it against; rounded weights may be blamed, and a small fault in one may pass"
)
_WIDE = {"float32", "float64", "int64", "int32", "bool", "string"}


def is_lowered(about: Mapping[str, Any], module: torch.nn.Module) -> bool:
    """Whether the file rounds what the module does not."""
    types = {p.dtype for p in module.parameters() if p.is_floating_point()}
    return types == {torch.float32} and not set(about["parameters_by_type"]) <= _WIDE


def _float_export(
    like: Comparison, recording: Recording, path: StrPath, exporting: Mapping[str, Any]
) -> tuple[Comparison, Outcome] | None:
    subject, call = like.subject, like.example
    with contextlib.suppress(Exception):  # whatever an exporter raises
        subject.export(call, recording, path, exporting)
        model = Model(as_model(path))
        about, [dynamo] = describe(model, exporting), exporters(model, exporting, False)
        names = exporting.get("input_names") or ()
        sources = bind_inputs(subject.module, call, recording, about, names, dynamo)
        export = Comparison(subject, model, about, sources, {"engine": "sim"}, dynamo, call)
        outcome = export.check(call, recording)
        return (export, outcome) if outcome.verdict == "match" else None
    return None


def _ports(comparison: Comparison, recording: Recording) -> dict[object, str]:
    """The file's names, by the argument or the result that each stands for."""
    inputs = zip(comparison.sources, comparison.about["inputs"], strict=True)
    outputs = zip(comparison.results(recording), comparison.about["outputs"], strict=False)
    return {source.name: port["name"] for source, port in inputs} | {
        place: port["name"] for place, port in outputs
    }


def _with_ports_of(file: Comparison, export: Comparison, recording: Recording) -> Model:
    model, wanted = Model(as_model(export.model)), _ports(file, recording)
    own = _ports(export, recording)
    names = {own[key]: wanted[key] for key in own if wanted.get(key, own[key]) != own[key]}
    taken = {t.name for node in model.select() for t in (*node.inputs, *node.outputs) if t}
    for name in taken & set(names.values()):
        model.rename(name, f"{name} of the export")
    for old, new in names.items():
        model.rename(f"{old} of the export" if old in names.values() else old, new)
    return model


def _check(file: Comparison, export: Comparison, shown: Outcome, recording: Recording) -> Outcome:
    settings = Options({**file.options, "inputs": file.inputs(file.example)}, engine=True)
    add_reference(settings, "against", _with_ports_of(file, export, recording))
    handle = settings.job(check_job, as_model(file.model))
    found = CheckReport(handle).to_dict()
    nodes = {node.name: node for node in export.model.select()} if found["culprits"] else {}
    places = [
        find_place(
            {"nodes": culprit["reference_nodes"] or culprit["nodes"], "blame": culprit["blame"]},
            [shown.pairing],
            nodes,
            file.subject.module,
        )
        for culprit in found["culprits"]
    ]
    outcome = Outcome(handle, found["verdict"], shown.pairing, places, found["blame"], [])
    outcome.note("the reference is the module's own float32 export, which matches the module")
    return outcome


def against_float_export(
    ways: Sequence[Comparison], recording: Recording, path: StrPath, exporting: Mapping[str, Any]
) -> tuple[Comparison, Outcome] | None:
    """`ways` feed one file, and differ only if its exporter is not known."""
    made = _float_export(ways[0], recording, path, exporting)
    if not made:
        return None
    checked: list[tuple[Comparison, Outcome]] = []
    for way in ways:
        if checked and [s.place for s in way.sources] == [s.place for s in ways[0].sources]:
            continue
        checked.append((replace(way, is_rounded=True), _check(way, *made, recording)))
        if checked[-1][1].verdict != "mismatch":
            return checked[-1]
    return checked[0]
