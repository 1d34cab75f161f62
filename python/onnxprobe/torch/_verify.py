"""Export a module, and check the file against it, layer by layer."""

import contextlib
import inspect
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from ctypes import c_char_p, c_size_t, c_void_p
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree

from .._check import CheckReport, check_job
from .._inspect import inspect as inspect_model
from .._model import Model, ModelLike, as_model
from .._native import Error, Handle, c_string, declare_checked
from .._options import Options, StrPath
from ._binding import Call, Source, as_fed, bind_inputs, bind_outputs, make_call
from ._origin import Pairing, Place, acts_on_training, find_place
from ._record import Recording, record
from ._state import Snapshot
from ._traps import Trial, integer_trials, size_trials, value_trials

_set_origin = declare_checked(
    "oxp_check_set_origin", c_void_p, c_size_t, c_char_p, c_char_p, c_char_p
)
_add_note = declare_checked("oxp_check_add_note", c_void_p, c_char_p, c_char_p)

_VARIATIONS = {
    "sizes": "frozen size",
    "values": "frozen value",
    "negative": "negative integers",
    "repeated": "repeated integers",
}


@dataclass
class _Outcome:
    report: Handle
    verdict: str
    pairing: Pairing
    places: list[Place | None]

    def note(self, detail: str, trap: str | None = None) -> None:
        _add_note(self.report, trap and c_string(trap), c_string(detail))


class _Subject:
    """The user's module, which no call through here changes."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = module
        self._snapshot = Snapshot(module)
        self._watch = True

    def export(self, call: Call, path: StrPath, options: Mapping[str, Any]) -> None:
        call = call.copied()
        # The exporter takes a dict at the end for keywords, unless an empty one follows it.
        ends_in_dict = not call.kwargs and call.args and isinstance(call.args[-1], dict)
        args = (*call.args, {}) if ends_in_dict else call.args
        with self._snapshot.restored():
            torch.onnx.export(self.module, args, path, kwargs=call.kwargs or None, **options)

    def run(self, call: Call, watch: bool = True, evaluating: bool = False) -> Recording:
        call = call.copied()
        with self._snapshot.restored():
            # What torch.export gives has its mode built in, and refuses another.
            with contextlib.suppress(NotImplementedError):
                if evaluating:
                    self.module.eval()
            return record(self.module, call.args, call.kwargs, watch and self._watch)

    def first_run(self, call: Call) -> tuple[Recording, str | None]:
        """With a note if the module, which may be compiled code, fails only when it is watched."""
        try:
            return self.run(call), None
        except Exception as error:
            cause = type(error).__name__
        self._watch = False
        return self.run(call), f"recording its layers raised {cause}, so only outputs were compared"


@dataclass
class _Comparison:
    subject: _Subject
    model: Model
    about: Mapping[str, Any]
    sources: list[Source]
    options: Mapping[str, Any]
    by_position: bool = False

    def check(self, call: Call, recording: Recording, example: _Outcome | None = None) -> _Outcome:
        """Where the file cannot run at all, the outcome for the `example` places its nodes."""
        leaves, outputs = call.leaves(), self.about["outputs"]
        inputs = {
            declared["name"]: as_fed(s.value if s.place is None else leaves[s.place], declared)
            for s, declared in zip(self.sources, self.about["inputs"], strict=True)
        }
        results = bind_outputs(recording, outputs, self.by_position)
        if not results:
            raise Error("the module returns no tensor that could be compared", "argument")
        values = [recording.outputs[place][1] for place in results]
        steps = {step.name: step for step in recording.steps}
        settings = Options({**self.options, "inputs": inputs}, engine=True)
        settings.add_tensors(
            "against", [as_fed(v, {}) if torch.is_tensor(v) else np.asarray(v) for v in values]
        )
        settings.add_tensors("steps", {name: step.value for name, step in steps.items()})
        handle = settings.job(check_job, as_model(self.model))

        for declared, place in zip(outputs, results, strict=False):
            if last := recording.output_steps[place]:
                steps.setdefault(declared["name"], last)
        found = CheckReport(handle).to_dict()
        pairings = [Pairing(found, steps), *([example.pairing] if example else [])]
        nodes = {node.name: node for node in self.model.select()} if found["culprits"] else {}
        places = [find_place(c, pairings, nodes, self.subject.module) for c in found["culprits"]]
        outcome = _Outcome(handle, found["verdict"], pairings[0], places)
        for index, at in enumerate(outcome.places):
            if at:
                texts = at.module, at.computation, at.source
                _set_origin(handle, index, *(t if t is None else c_string(t) for t in texts))
        if len(results) > len(outputs):
            outcome.note(f"the module returns {len(results)} tensors, and the file {len(outputs)}")
        return outcome

    def crossed_names(self, call: Call, recording: Recording, names: Sequence[str]) -> str | None:
        """Explains a mismatch that goes away when tensors are paired by position, not by name."""
        sources = bind_inputs(self.subject.module, call, recording, self.about, names, True)
        crossed = [
            f"the input {declared['name']} is really {source.name}"
            for declared, source, fed in zip(
                self.about["inputs"], sources, self.sources, strict=True
            )
            if source.place != fed.place
        ]
        outputs = self.about["outputs"]
        places = (bind_outputs(recording, outputs, by_position) for by_position in (True, False))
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

    def _accepted(self, call: Call, trial: Trial) -> tuple[str, Call, Recording] | None:
        for description, changes in trial.attempts:
            changed = call.copied(changes)
            with contextlib.suppress(Exception):  # any refusal of an input that we made up
                if trial.tells(recording := self.subject.run(changed)):
                    return description, changed, recording
        return None

    def try_others(self, call: Call, trials: Sequence[Trial], outcome: _Outcome) -> _Outcome:
        """The first trial's outcome that is a mismatch, or else `outcome`, with what was tried."""
        tried = set()
        for trial in trials:
            accepted = self._accepted(call, trial)
            if not accepted and trial.untried:
                outcome.note(trial.untried)
            if not accepted or accepted[0] in tried:
                continue
            description = accepted[0]
            tried.add(description)
            other = self.check(*accepted[1:], outcome)
            steps = [step for place in other.places if place for step in place.steps]
            if other.verdict == "match":
                outcome.note(f"it also matches with {description}")
            elif other.verdict == "incomplete":
                outcome.note(f"with {description} no fault was found, but not all was checked")
            elif not trial.concerns or any(map(trial.concerns, steps)):
                other.note(trial.explanation.replace("{}", description), trial.kind)
                return other
        return outcome


def _same_bits(a: Any, b: Any) -> bool:
    if not (torch.is_tensor(a) and torch.is_tensor(b)):
        return True
    return bool(a.shape == b.shape and ((a == b) | (a.isnan() & b.isnan())).all())


def _training_trap(subject: _Subject, call: Call, recording: Recording) -> str | None:
    """Training mode is no trap in a module that computes the same in either mode."""
    root = subject.module
    if not any(module.training for module in root.modules()):
        return None
    ours = [value for _, value in recording.outputs]
    theirs = [value for _, value in subject.run(call, watch=False, evaluating=True).outputs]
    if len(ours) == len(theirs) and all(map(_same_bits, ours, theirs)):
        return None
    paths = list({s.origin.module: 0 for s in recording.steps if acts_on_training(s, root)})
    named = ", ".join(path or "the outermost module" for path in paths[:4])
    named += f" and {len(paths) - 4} more" if len(paths) > 4 else ""
    return (
        "the module was left in training mode, where it computes something else than in eval mode"
        + (f"; batch statistics or random dropout are in use in {named}" if paths else "")
        + "; call module.eval() before exporting and verifying"
    )


def _size_limits(dynamic_shapes: Any) -> dict[str, tuple[Any, Any]]:
    return {
        dim.__name__: (max(dim.min, 1), dim.max)
        for dim in _pytree.tree_leaves(dynamic_shapes)
        if hasattr(dim, "__name__") and hasattr(dim, "max")
    }


def _describe(model: Model, options: Mapping[str, Any]) -> dict[str, Any]:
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
    about["dynamo"] = options.get("dynamo", True)
    return about


def _wanted_traps(vary: bool | str | Collection[str]) -> set[str]:
    names = _VARIATIONS if vary is True else [vary] if isinstance(vary, str) else vary or ()
    if unknown := set(names) - set(_VARIATIONS):
        raise ValueError(f"vary takes some of {', '.join(_VARIATIONS)}, not {min(unknown)!r}")
    return {_VARIATIONS[name] for name in names}


@contextlib.contextmanager
def _destination(path: StrPath | None) -> Iterator[StrPath]:
    with tempfile.TemporaryDirectory(prefix="onnxprobe-") as folder:
        yield os.path.join(folder, "model.onnx") if path is None else path


def verify(
    module: torch.nn.Module,
    args: Any = (),
    path: StrPath | None = None,
    exported: ModelLike | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    vary: bool | str | Collection[str] = True,
    **options: Any,
) -> CheckReport:
    """Exports `module` to `path`, or takes the file `exported`, and checks it against PyTorch.

    Keywords of torch.onnx.export go there, and the others, such as decimal=5, to onnxprobe.check.
    When the example matches, `vary` chooses what else is tried: other "sizes" of the dynamic axes,
    other "values" where Python reads a tensor, and "negative" and "repeated" values in integer
    inputs. The module and the arguments are left as they were.
    """
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"verify takes a torch.nn.Module, not a {type(module).__name__}")
    if path is not None and exported is not None:
        raise TypeError("give `path` to export to, or the file already `exported`, but not both")
    if taken := {"inputs", "against", "steps", "recording", "samples"} & set(options):
        raise TypeError(f"verify takes no {min(taken)}: the module and its arguments give that")
    traps = _wanted_traps(vary)
    for_export = inspect.signature(torch.onnx.export).parameters
    exporting = {"verbose": False} | {k: v for k, v in options.items() if k in for_export}
    checking = {k: v for k, v in options.items() if k not in for_export}

    # Tensors made in inference mode do not count the writes to them.
    with torch.inference_mode(False), _destination(path) as destination:
        subject = _Subject(module)
        call = make_call(module, args, kwargs)
        recording, handicap = subject.first_run(call)
        if exported is None:
            subject.export(call, destination, exporting)
        # torch.onnx.export returns a program, which holds the model.
        source = destination if exported is None else getattr(exported, "model_proto", exported)
        model = Model(as_model(source))
        about = _describe(model, options)
        names = options.get("input_names") or ()
        sources = bind_inputs(module, call, recording, about, names)
        if training := _training_trap(subject, call, recording):
            checking.setdefault("search_time", 0)  # the cure is known, and it is no attribute
        comparison = _Comparison(subject, model, about, sources, checking)
        outcome = comparison.check(call, recording)
        if outcome.verdict != "mismatch":
            limits = _size_limits(options.get("dynamic_shapes"))
            trials = (
                *value_trials(sources, recording),
                *size_trials(sources, about["inputs"], limits),
                *integer_trials(sources, recording),
            )
            outcome = comparison.try_others(call, [t for t in trials if t.kind in traps], outcome)
        elif crossed := comparison.crossed_names(call, recording, names):
            outcome.note(crossed, "crossed names")
        if training:
            outcome.note(training, "training mode")
        if handicap:
            outcome.note(handicap)
        if outcome.verdict == "mismatch" and path is None and exported is None:
            outcome.note("the file was temporary: pass path= to keep it")
        return CheckReport(outcome.report)
