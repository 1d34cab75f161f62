"""One file against one module, on the example and on other calls."""

import contextlib
import functools
import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ctypes import c_char_p, c_size_t, c_void_p
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .._check import CheckReport, check_job
from .._inspect import inspect as inspect_model
from .._model import Model, as_model
from .._native import Error, Handle, c_string, declare_checked
from .._options import Options, StrPath
from ._binding import (
    Call,
    Source,
    all_sources,
    as_fed,
    bind_inputs,
    bind_outputs,
    made_by_dynamo,
    positional_names,
)
from ._cache import exportable
from ._decoder import DecoderCall
from ._nested import caches_in
from ._origin import Pairing, Place, find_place
from ._record import Recording, eagerly, record
from ._state import Snapshot
from ._thresholds import SizeWatcher
from ._traps import (
    Changes,
    Limits,
    Trial,
    find_axes,
    integer_trials,
    largest_size,
    size_trials,
    threshold_trials,
    value_trials,
)
from ._witnesses import witness_trials

_set_origin = declare_checked(
    "oxp_check_set_origin", c_void_p, c_size_t, c_char_p, c_char_p, c_char_p
)
_add_note = declare_checked("oxp_check_add_note", c_void_p, c_char_p, c_char_p)

_FIXED_TOLERANCES = {"atol", "rtol", "decimal"}


@dataclass
class Outcome:
    report: Handle
    verdict: str
    pairing: Pairing
    places: list[Place | None]
    blame: list[str]
    notes: list[str]

    def __post_init__(self) -> None:
        for index, at in enumerate(self.places):
            if at:
                texts = at.module, at.computation, at.source
                _set_origin(self.report, index, *(t if t is None else c_string(t) for t in texts))

    def note(self, detail: str, trap: str | None = None) -> None:
        _add_note(self.report, trap and c_string(trap), c_string(detail))


class Subject:
    """The user's module, which no call through here changes."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self._snapshot = Snapshot(module)
        self._watch = True

    def export(
        self, call: Call, recording: Recording, path: StrPath, options: Mapping[str, Any]
    ) -> None:
        call = call.copied()
        with self._snapshot.restored():
            if recording.returns_cache or caches_in((call.args, call.kwargs)):
                names = positional_names(self.module)
                call = Call(*exportable(self.module, call.args, call.kwargs, names))
            # The exporter takes a dict at the end for keywords, unless an empty one follows it.
            ends_in_dict = not call.kwargs and call.args and isinstance(call.args[-1], dict)
            args = (*call.args, {}) if ends_in_dict else call.args
            torch.onnx.export(self.module, args, path, kwargs=call.kwargs or None, **options)

    def run(self, call: Call, watch: bool = True, evaluating: bool = False) -> Recording:
        call = call.copied()
        with self._snapshot.restored():
            # What torch.export gives has its mode built in, and refuses another.
            with contextlib.suppress(NotImplementedError):
                if evaluating:
                    self.module.eval()
            return record(self.module, call.args, call.kwargs, watch and self._watch)

    def watch_sizes(self, call: Call, changes: Changes) -> SizeWatcher | None:
        """None if the module refuses the call, or sizes that are no plain numbers."""
        call, watcher = call.copied(changes), SizeWatcher()
        with self._snapshot.restored(), contextlib.suppress(Exception), eagerly(), watcher:
            self.module(*call.args, **call.kwargs)
            return watcher
        return None

    def first_run(self, call: Call) -> tuple[Recording, str | None]:
        """With a note if the module, which may be compiled code, fails only when it is watched."""
        try:
            return self.run(call), None
        except Exception as error:
            cause = type(error).__name__
        self._watch = False
        return self.run(call), f"recording its layers raised {cause}, so only outputs were compared"


@dataclass
class Comparison:
    subject: Subject
    model: Model
    about: Mapping[str, Any]
    sources: list[Source]
    options: Mapping[str, Any]
    dynamo: bool
    example: Call
    by_position: bool = False
    is_rounded: bool = False  # so that no step of the file equals one of the module's

    def inputs(self, call: Call) -> dict[str, Any]:
        leaves = call.leaves()
        return {
            declared["name"]: as_fed(s.value if s.place is None else leaves[s.place], declared)
            for s, declared in zip(self.sources, self.about["inputs"], strict=True)
        }

    def results(self, recording: Recording) -> list[int]:
        return bind_outputs(recording, self.about["outputs"], self.by_position, self.sources)

    def check(
        self, call: Call, recording: Recording, example: Outcome | None = None, quick: bool = False
    ) -> Outcome:
        """Where the file cannot run at all, the outcome for the `example` places its nodes. A
        `quick` check compares only the simulator's outputs."""
        outputs = self.about["outputs"]
        results = self.results(recording)
        if not results:
            raise Error("the module returns no tensor that could be compared", "argument")
        values = [recording.outputs[place][1] for place in results]
        steps = {step.name: step for step in recording.steps}
        options = _for_outputs_alone(self.options) if quick else self.options
        settings = Options({**options, "inputs": self.inputs(call)}, engine=True)
        if call is not self.example and not self.is_rounded:
            settings.add_tensors("varied-from", self.inputs(self.example))
        settings.add_tensors(
            "against", [as_fed(v, {}) if torch.is_tensor(v) else np.asarray(v) for v in values]
        )
        if not quick:
            settings.add_tensors("steps", {name: step.value for name, step in steps.items()})
        handle = settings.job(check_job, as_model(self.model))

        for declared, place in zip(outputs, results, strict=False):
            if last := recording.output_steps[place]:
                steps.setdefault(declared["name"], last)
        found = CheckReport(handle).to_dict()
        pairings = [Pairing(found, steps), *([example.pairing] if example else [])]
        nodes = {node.name: node for node in self.model.select()} if found["culprits"] else {}
        places = [find_place(c, pairings, nodes, self.subject.module) for c in found["culprits"]]
        notes = [note["detail"] for note in found["notes"]]
        outcome = Outcome(handle, found["verdict"], pairings[0], places, found["blame"], notes)
        if len(results) > len(outputs):
            outcome.note(f"the module returns {len(results)} tensors, and the file {len(outputs)}")
        return outcome

    def crossed_names(self, call: Call, recording: Recording, names: Sequence[str]) -> str | None:
        """Explains a mismatch that goes away when tensors are paired by position, not by name."""
        sources = bind_inputs(
            self.subject.module, call, recording, self.about, names, self.dynamo, True
        )
        crossed = [
            f"the input {declared['name']} is really {source.name}"
            for declared, source, fed in zip(
                self.about["inputs"], sources, self.sources, strict=True
            )
            if source.place != fed.place
        ]
        outputs = self.about["outputs"]
        places = (bind_outputs(recording, outputs, way, self.sources) for way in (True, False))
        crossed += [
            f"the output {declared['name']} is really {'.'.join(recording.outputs[place][0])}"
            for declared, place, compared in zip(outputs, *places, strict=False)
            if place != compared
        ]
        in_order = replace(self, sources=sources, by_position=True)
        if not crossed or in_order.check(call, recording).verdict != "match":
            return None
        return (
            f"the file is right by position, but wrong by name: {', '.join(crossed)}"
            "; list input_names and output_names in the order of forward's parameters and results"
        )

    @functools.cached_property
    def _decoder(self) -> DecoderCall:
        arguments = all_sources(self.subject.module, self.example)
        return DecoderCall(arguments, self.sources, self.about["inputs"])

    def _watch(self, wanted: Changes) -> SizeWatcher | None:
        changes = self._decoder.consistent(wanted)
        return None if changes is None else self.subject.watch_sizes(self.example, changes)

    def _accepted(self, trial: Trial) -> tuple[str, Call, Recording] | None:
        for description, wanted in trial.attempts:
            if not (changes := self._decoder.consistent(wanted)):
                continue
            changed = self.example.copied(changes)
            with contextlib.suppress(Exception):  # any refusal of an input that we made up
                recording = self.subject.run(changed, watch=not trial.stress)
                if trial.tells(recording) and (not trial.stress or _is_finite(recording)):
                    return description, changed, recording
        return None

    def _check_trial(
        self, trial: Trial, call: Call, recording: Recording, example: Outcome
    ) -> Outcome:
        if not trial.stress and not self.is_rounded:
            return self.check(call, recording, example)
        outcome = self.check(call, recording, example, quick=True)
        if outcome.verdict == "match" or self.is_rounded:
            return outcome
        return self.check(call, self.subject.run(call), example)

    def trials(self, recording: Recording, limits: Limits, traps: set[str]) -> Iterator[Trial]:
        inputs, arguments = self.about["inputs"], all_sources(self.subject.module, self.example)
        axes = find_axes(self.sources, inputs, arguments)
        sizes = [axis.size for axis in axes if axis.in_file]
        longest = largest_size(max(sizes), recording) if sizes else 2**62
        example = self.inputs(self.example)

        def witnesses() -> Iterator[Trial]:
            return witness_trials(self.model, example, self.sources, inputs, limits, longest)

        def attempts() -> Iterator[tuple[str, Changes]]:
            return (a for t in witnesses() if t.kind == "unusual input" for a in t.attempts)

        yield from value_trials(arguments, recording, attempts)
        yield from size_trials(axes, limits)
        yield from integer_trials(self.sources, recording)
        if "frozen size" in traps:
            yield from threshold_trials(axes, limits, recording, self._watch)
        if traps & {"frozen size", "unusual input"} and not _FIXED_TOLERANCES & set(self.options):
            yield from witnesses()

    def try_others(self, trials: Iterable[Trial], outcome: Outcome) -> Outcome:
        """The first trial's outcome that is a mismatch, or else `outcome`, with what was tried."""
        tried, passed = set(), []
        for trial in trials:
            accepted = self._accepted(trial)
            if not accepted and trial.untried:
                outcome.note(trial.untried)
            if not accepted or accepted[0] in tried:
                continue
            description = accepted[0]
            tried.add(description)
            other = self._check_trial(trial, *accepted[1:], outcome)
            steps = [step for place in other.places if place for step in place.steps]
            if other.verdict == "match":
                for note in (n for n in other.notes if trial.stress and n not in outcome.notes):
                    outcome.note(f"with {description}, {note}")
                if trial.stress:
                    passed.append(description)
                else:
                    outcome.note(f"it also matches with {description}")
            elif other.verdict == "incomplete":
                outcome.note(f"with {description} no fault was found, but not all was checked")
            elif (trial.may_overflow or self.is_rounded) and other.blame == ["precision"]:
                outcome.note(f"with {description} the file's precision does not suffice")
            elif not trial.concerns or any(map(trial.concerns, steps)):
                other.note(trial.explanation.replace("{}", description), trial.kind)
                return other
        if passed:
            outcome.note(f"its outputs also match with {'; with '.join(passed)}")
        return outcome


def _for_outputs_alone(options: Mapping[str, Any]) -> dict[str, Any]:
    kept = {"threads", "device", "progress", "arithmetic", *_FIXED_TOLERANCES}
    return {key: options[key] for key in kept & set(options)} | {"engine": "sim", "search_time": 0}


def _is_finite(recording: Recording) -> bool:
    return all(bool(v.isfinite().all()) for _, v in recording.outputs if torch.is_tensor(v))


def describe(model: Model, options: Mapping[str, Any]) -> dict[str, Any]:
    about = inspect_model(model).to_dict()
    fed = set(model.input_names)
    about["inputs"] = [declared for declared in about["inputs"] if declared["name"] in fed]
    for problem in about["problems"]:
        taken = [n for n in options.get("output_names") or () if f'"{n}"' in problem["detail"]]
        if taken and "two producers" in problem["detail"]:
            raise Error(
                f'the exporter wrote an invalid file: it gave the name "{taken[0]}" to an output'
                " and to a tensor inside the model; choose another in output_names",
                "invalid",
            )
    return about


def exporters(model: Model, options: Mapping[str, Any], exported: bool) -> list[bool]:
    """Whether it was dynamo. Both answers, if nothing tells."""
    default = inspect.signature(torch.onnx.export).parameters.get("dynamo")
    if not exported:
        return [bool(options.get("dynamo", default and default.default))]
    known = made_by_dynamo([node.name for node in model.select()])
    known = options.get("dynamo") if known is None else known
    return [True, False] if known is None else [bool(known)]
