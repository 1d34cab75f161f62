"""Accuracy on a data set, in this process or spread over an executor."""

import os
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from ctypes import byref, c_size_t, c_void_p
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._model import Model, ModelLike, add_reference, as_model
from ._native import Handle, declare_checked
from ._options import Options, is_path
from ._report import Report
from ._tensors import free_tensors, from_tensors, to_tensors
from ._watch import Progress

_eval = declare_checked("oxp_eval", c_void_p, c_void_p, c_void_p)
_plan = declare_checked("oxp_eval_plan", c_void_p, c_void_p, c_void_p, c_void_p)
_part = declare_checked("oxp_eval_part", c_void_p, c_void_p, c_size_t, c_size_t, c_void_p)
_merge = declare_checked("oxp_eval_merge", c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)

# Each part loads the models and lists the files again, so it should not be too small.
_SAMPLES_IN_A_PART = 256
_MOST_PARTS = 64


@dataclass(frozen=True)
class _Job:
    """The arguments of evaluate, in a form that can be pickled."""

    model: ModelLike
    against: ModelLike | None
    data: Any
    labels: Any
    options: Mapping[str, Any]

    def settings(self, progress: Progress | None = None) -> Options:
        settings = Options({**self.options, "progress": progress}, engine=True)
        add_reference(settings, "against", self.against)
        for key, value in (("data", self.data), ("labels", self.labels)):
            if is_path(value):
                settings.add(key, value)
            elif value is not None:
                settings.add_tensors(key, value)
        return settings

    def for_workers(self) -> "_Job":
        """A worker may have another working folder."""
        if isinstance(self.model, Model) or isinstance(self.against, Model):
            raise TypeError("an executor needs models as paths, bytes or onnx.ModelProto")
        paths = {
            key: _absolute(self.options.get(key)) for key in ("classes", "inputs", "tokenizer")
        }
        sources = map(_absolute, (self.model, self.against, self.data, self.labels))
        model, against, data, labels = sources
        return _Job(model, against, data, labels, {**self.options, **paths})


def _absolute(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _absolute(item) for key, item in value.items()}
    return os.path.abspath(value) if is_path(value) and os.path.exists(value) else value


def _rows(data: Any, rows: slice) -> Any:
    if isinstance(data, Mapping):
        return {key: array[rows] for key, array in data.items()}
    return [array[rows] for array in data] if isinstance(data, (list, tuple)) else data[rows]


def _is_tokens(job: _Job) -> bool:
    """Its samples may then be windows of a text, and not its rows."""
    arrays = job.data.values() if isinstance(job.data, Mapping) else job.data
    first = next(iter(arrays)) if isinstance(job.data, (Mapping, list, tuple)) else job.data
    return np.ndim(first) <= 2 and np.issubdtype(np.asarray(first).dtype, np.integer)


def _run_part(job: _Job, first: int, count: int) -> dict[str, Any]:
    settings, part = job.settings(), Handle(free_tensors)
    settings.call(_part, part.out, as_model(job.model), first, count, settings)
    return dict(from_tensors(part))


def _split(job: _Job, parts: int | None) -> Iterator[tuple[_Job, int, int]]:
    """A worker gets only its own rows of arrays in memory."""
    settings, samples, batch = job.settings(), c_size_t(), c_size_t()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the merge gives the same ones
        settings.call(_plan, byref(samples), byref(batch), as_model(job.model), settings)
    parts = parts or min(-(-samples.value // _SAMPLES_IN_A_PART), _MOST_PARTS)
    size = -(-samples.value // (parts * batch.value)) * batch.value
    remote = job.for_workers()
    for first in range(0, samples.value, size):
        count = min(size, samples.value - first)
        if is_path(job.data) or _is_tokens(job):
            yield remote, first, count
        else:
            rows = _rows(job.data, slice(first, first + count))
            yield replace(remote, data=rows, labels=None), 0, count


def _spread(job: _Job, executor: Executor, parts: int | None, progress: Progress | None) -> Report:
    tasks = list(_split(job, parts))
    counts = [count for _, _, count in tasks]
    futures = [executor.submit(_run_part, *task) for task in tasks]
    results: list[Handle] = []
    try:
        for future in futures:
            results.append(to_tensors(future.result()))
            if progress:
                progress("evaluating", sum(counts[: len(results)]), sum(counts))
    finally:
        for future in futures[len(results) :]:
            future.cancel()
    pointers = (c_void_p * len(results))(*(result._as_parameter_ for result in results))
    return Report(job.settings().job(_merge, as_model(job.model), pointers, len(results)))


def evaluate(
    model: ModelLike,
    data: Any,
    labels: Any = None,
    against: ModelLike | None = None,
    *,
    executor: Executor | None = None,
    parts: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Runs `model` and a reference over a data set, as `onnxprobe eval` does.

    `data` is a path, an array whose first axis counts the samples, or such arrays by input name.
    `labels` is a path, or a label for each sample. The options are the command's flags, such as
    max_drop="0.5%" and preset="imagenet". With pictures=True the report's page draws the worst
    samples' boxes or masks.

    With an `executor` the samples are spread over it in `parts`, and the report is the same but
    for its times. Its workers need onnxprobe, and must see the same files.
    """
    if parts is not None and parts < 1:
        raise ValueError("parts must be at least 1")
    if isinstance(labels, (list, tuple)):
        labels = np.asarray(labels)
    job = _Job(model, against, data, labels, options)
    if executor is not None:
        return _spread(job, executor, parts, progress)
    return Report(job.settings(progress).job(_eval, as_model(model)))
