"""Accuracy on a data set, in this process or spread over an executor."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from ctypes import CFUNCTYPE, POINTER, byref, c_int, c_size_t, c_void_p
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._model import Model, ModelLike, add_reference, as_model
from ._native import Handle, declare, declare_checked
from ._options import Options, is_path
from ._report import Report
from ._tensors import free_tensors, from_tensors, to_tensors
from ._watch import Progress

_eval = declare_checked("oxp_eval", c_void_p, c_void_p, c_void_p)
_plan = declare_checked("oxp_eval_plan", c_void_p, c_void_p, c_void_p, c_void_p)
_part = declare_checked("oxp_eval_part", c_void_p, c_void_p, c_size_t, c_size_t, c_void_p)
_merge = declare_checked("oxp_eval_merge", c_void_p, c_void_p, c_void_p, c_size_t, c_void_p)

_PartsCallback = CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p), POINTER(c_void_p), c_size_t)
_on_parts = declare("oxp_options_on_parts", None, c_void_p, _PartsCallback, c_void_p)

# Each part loads the models and lists the files again, so it should not be too small.
_SAMPLES_IN_A_PART = 256
_MOST_PARTS = 64
_ONLY_FOR_FIX = {
    "progress",
    "samples",
    "search_time",
    "arithmetic",
    "interface",
    "external_data",
    "seed",
    "ranges",
}


@dataclass(frozen=True)
class _Job:
    """The arguments of evaluate, in a form that can be pickled."""

    model: ModelLike
    against: ModelLike | None
    data: Any
    labels: Any
    options: Mapping[str, Any]
    folder: str | None = None  # of the external data of a model in memory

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
        return _Job(model, against, data, labels, {**self.options, **paths}, self.folder)


def _absolute(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _absolute(item) for key, item in value.items()}
    return os.path.abspath(value) if is_path(value) and os.path.exists(value) else value


def _rows(data: Any, rows: Any) -> Any:
    if isinstance(data, Mapping):
        return {key: array[rows] for key, array in data.items()}
    return [array[rows] for array in data] if isinstance(data, (list, tuple)) else data[rows]


def _is_tokens(job: _Job) -> bool:
    """Its samples may then be windows of a text, and not its rows."""
    arrays = job.data.values() if isinstance(job.data, Mapping) else job.data
    first = next(iter(arrays)) if isinstance(job.data, (Mapping, list, tuple)) else job.data
    return np.ndim(first) <= 2 and np.issubdtype(np.asarray(first).dtype, np.integer)


def _run_part(job: _Job, first: int, count: int, rows: Any = None) -> dict[str, Any]:
    settings, part = job.settings(), Handle(free_tensors)
    if rows is not None:
        settings.add_tensors("rows", rows)
    settings.call(_part, part.out, as_model(job.model, folder=job.folder), first, count, settings)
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


def _gather(
    futures: Sequence[Future[dict[str, Any]]], tell: Callable[[int], object]
) -> list[Handle]:
    results: list[Handle] = []
    try:
        for future in futures:
            results.append(to_tensors(future.result()))
            tell(len(results))
    finally:
        for future in futures[len(results) :]:
            future.cancel()
    return results


def _spread(job: _Job, executor: Executor, parts: int | None, progress: Progress | None) -> Report:
    tasks = list(_split(job, parts))
    counts = [count for _, _, count in tasks]
    results = _gather(
        [executor.submit(_run_part, *task) for task in tasks],
        lambda done: progress and progress("evaluating", sum(counts[:done]), sum(counts)),
    )
    pointers = (c_void_p * len(results))(*(result._as_parameter_ for result in results))
    return Report(job.settings().job(_merge, as_model(job.model), pointers, len(results)))


def spread_search(
    settings: Options,
    executor: Executor,
    model: Any,
    against: Any,
    data: Any,
    labels: Any,
    options: Mapping[str, Any],
) -> None:
    """Has `executor` run the evaluations of the call of fix that has these arguments."""
    folder = os.path.dirname(os.path.abspath(model)) if is_path(model) else None
    shared = {key: value for key, value in options.items() if key not in _ONLY_FOR_FIX}
    job = _Job(b"", against, data, labels, shared, folder).for_workers()
    results: list[Handle] = []

    def submit(address: int) -> Future[dict[str, Any]]:
        task = dict(from_tensors(c_void_p(address)))
        part, rows = replace(job, model=task["model"].tobytes()), np.array(task["rows"])
        if is_path(job.data) or _is_tokens(job):
            return executor.submit(_run_part, part, 0, len(rows), rows)
        own = replace(part, data=_rows(job.data, rows), labels=None)
        return executor.submit(_run_part, own, 0, len(rows))

    def run(_context: object, tasks: Any, parts: Any, count: int) -> None:
        results[:] = _gather([submit(task) for task in tasks[:count]], lambda _: None)
        for index, result in enumerate(results):
            parts[index] = result._as_parameter_

    _on_parts(settings, settings.callback(_PartsCallback, run), None)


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
