"""Export a module, and check the file against it, layer by layer."""

import contextlib
import inspect
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree

from .._check import CheckReport
from .._model import Model, ModelLike, as_model
from .._options import StrPath
from ._binding import (
    Call,
    bind_inputs,
    make_call,
)
from ._comparison import Comparison, Outcome, Subject, describe, exporters
from ._lowered import NO_ORIGINALS, against_float_export, is_lowered
from ._origin import acts_on_training
from ._record import Recording

_VARIATIONS = {
    "sizes": {"frozen size"},
    "values": {"frozen value", "unusual input"},
    "negative": {"negative integers"},
    "repeated": {"repeated integers"},
}


def _first_check(
    comparisons: Sequence[Comparison], recording: Recording
) -> tuple[Comparison, Outcome]:
    """Of the ways to feed the file, which differ only if its exporter is not known."""
    first, *others = comparisons
    outcome = first.check(first.example, recording)
    for other in others:
        places = [[source.place for source in way.sources] for way in (first, other)]
        if outcome.verdict != "mismatch" or places[0] == places[1]:
            continue
        second = other.check(other.example, recording)
        if second.verdict != "mismatch":
            fed = zip(other.about["inputs"], other.sources, strict=True)
            second.note(
                "the file does not tell in which order it takes the keywords; it is right with "
                + ", ".join(f"{source.name} as {declared['name']}" for declared, source in fed)
            )
            return other, second
    return first, outcome


def _same_bits(a: Any, b: Any) -> bool:
    if not (torch.is_tensor(a) and torch.is_tensor(b)):
        return True
    return bool(a.shape == b.shape and ((a == b) | (a.isnan() & b.isnan())).all())


def _training_trap(subject: Subject, call: Call, recording: Recording) -> str | None:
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


def _wanted_traps(vary: bool | str | Collection[str]) -> set[str]:
    names = _VARIATIONS if vary is True else [vary] if isinstance(vary, str) else vary or ()
    if unknown := set(names) - set(_VARIATIONS):
        raise ValueError(f"vary takes some of {', '.join(_VARIATIONS)}, not {min(unknown)!r}")
    return {trap for name in names for trap in _VARIATIONS[name]}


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
    other "values" (masks, zeros, amplitudes, and what Python reads), and "negative" and "repeated"
    values in integer inputs. The module and the arguments are left as they were.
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
        subject = Subject(module)
        call = make_call(module, args, kwargs)
        recording, handicap = subject.first_run(call)
        if exported is None:
            subject.export(call, recording, destination, exporting)
        # torch.onnx.export returns a program, which holds the model.
        source = destination if exported is None else getattr(exported, "model_proto", exported)
        model = Model(as_model(source))
        about = describe(model, options)
        names = options.get("input_names") or ()
        if training := _training_trap(subject, call, recording):
            checking.setdefault("search_time", 0)  # the cure is known, and it is no attribute
        comparisons = [
            Comparison(subject, model, about, sources, checking, dynamo, call)
            for dynamo in exporters(model, options, exported is not None)
            for sources in [bind_inputs(module, call, recording, about, names, dynamo)]
        ]
        checked = None
        if exported is not None and is_lowered(about, module):
            checked = against_float_export(comparisons, recording, destination, exporting)
        comparison, outcome = checked or _first_check(comparisons, recording)
        if outcome.verdict != "mismatch":
            trials = comparison.trials(
                recording, _size_limits(options.get("dynamic_shapes")), traps
            )
            # Unusual inputs overrun calibrated ranges, and `check` has tried those without them.
            wanted = (t for t in trials if t.kind in traps and not (checked and t.stress))
            outcome = comparison.try_others(wanted, outcome)
        elif not checked and (crossed := comparison.crossed_names(call, recording, names)):
            outcome.note(crossed, "crossed names")
        if exported is not None and not checked and is_lowered(about, module):
            outcome.note(NO_ORIGINALS)
        if training:
            outcome.note(training, "training mode")
        if handicap:
            outcome.note(handicap)
        if outcome.verdict == "mismatch" and path is None and exported is None:
            outcome.note("the file was temporary: pass path= to keep it")
        return CheckReport(outcome.report)
