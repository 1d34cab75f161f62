"""Models, and the forms in which callers give them."""

import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_size_t, c_void_p
from typing import Any, Protocol, Union

from ._graph import Node, Tensor, TensorLike, name_of, nodes_from, value_constant, value_name
from ._native import Error, Function, Handle, c_string, declare, declare_checked, declare_free
from ._options import Options, StrPath, is_path
from ._report import Report

_load = declare_checked("oxp_model_load", c_void_p, c_char_p, c_void_p)
_from_bytes = declare_checked(
    "oxp_model_from_bytes", c_void_p, c_char_p, c_size_t, c_char_p, c_void_p
)
_input = declare("oxp_model_input", c_void_p, c_void_p, c_size_t)
_output = declare("oxp_model_output", c_void_p, c_void_p, c_size_t)
free_model = declare_free("oxp_model_free")

_new_editor = declare_checked("oxp_editor_new", c_void_p, c_void_p)
_apply = declare_checked("oxp_editor_apply", c_void_p, c_void_p, c_void_p)
_finish = declare_checked("oxp_editor_finish", c_void_p, c_void_p, c_void_p)
_save = declare_checked("oxp_editor_save", c_void_p, c_void_p, c_void_p)
_select = declare_checked("oxp_editor_select", c_void_p, c_void_p, c_void_p, c_char_p)
_selection = declare("oxp_editor_selection", POINTER(c_void_p), c_void_p, c_void_p)
_find = declare_checked("oxp_editor_find", c_void_p, c_void_p, c_char_p)
_measure = declare_checked("oxp_editor_measure", c_void_p, c_void_p)
_free_editor = declare_free("oxp_editor_free")


class ModelProto(Protocol):
    """onnx.ModelProto, without needing onnx."""

    @property
    def graph(self) -> Any: ...

    def SerializeToString(self) -> bytes: ...


ModelLike = Union["Model", StrPath, bytes, bytearray, memoryview, ModelProto]


class Model:
    """A loaded model, from `load`.

    Edits change this object alone, and any job that is given it then sees them.
    """

    def __init__(self, handle: Handle) -> None:
        self._loaded = handle
        self._current: Handle | None = handle
        self._editing: Handle | None = None
        self._run_with: dict[str, Any] = {}
        self._lock = threading.RLock()

    @property
    def _as_parameter_(self) -> Handle:
        """The oxp_model as it is now. That one never changes."""
        with self._lock:
            if self._current is None:
                result, settings = Handle(free_model), self._settings({"allow_unknown_ops": True})
                settings.call(_finish, result.out, self._editor(), settings)
                self._current = result
            return self._current

    def _editor(self) -> Handle:
        with self._lock:
            if self._editing is None:
                editor = Handle(_free_editor)
                _new_editor(editor.out, self._loaded)
                self._editing = editor
            return self._editing

    def _settings(self, options: Mapping[str, Any]) -> Options:
        return Options({**self._run_with, **options}, engine=True)

    def _apply(self, node: int | None, steps: Iterable[tuple[str, Any]]) -> list[Node]:
        """Applies steps to a node or to none, and returns the nodes selected after them."""
        settings, count = self._settings({}), c_size_t()
        for key, value in steps:
            if key in ("set", "set-weight"):
                settings.add_tensors(key, value)
            else:
                add_reference(settings, key, value)
        with self._lock:
            self._current = None
            settings.call(_apply, self._editor(), node, settings)
            nodes = _selection(self._editor(), byref(count))
            return [Node(self, nodes[index]) for index in range(count.value)]

    def _step(self, key: str, tensor: TensorLike, value: str | None = None) -> None:
        name = name_of(tensor, self)
        self._apply(None, [(key, name if value is None else f"{name}={value}")])

    def _values(self, getter: Function) -> Iterator[int]:
        handle = self._as_parameter_
        return itertools.takewhile(bool, (getter(handle, index) for index in itertools.count()))

    @property
    def input_names(self) -> list[str]:
        """The inputs that must be fed, in order."""
        return [value_name(value) for value in self._values(_input) if not value_constant(value)]

    @property
    def output_names(self) -> list[str]:
        return [value_name(value) for value in self._values(_output)]

    def select(self, selector: str | None = None) -> list[Node]:
        """The nodes that match a selector such as "op=Conv,attr.group=1", or all, in order."""
        return nodes_from(self, _select, None if selector is None else c_string(selector))

    def tensor(self, name: str) -> Tensor:
        """The tensor of the main graph that has this name."""
        value = c_void_p()
        with self._lock:
            _find(byref(value), self._editor(), c_string(name))
        return Tensor(self, value.value or 0)

    def measure(self, inputs: Any = None, **options: Any) -> None:
        """Chooses the inputs and the engine behind Tensor.shape, and behind edits that need shapes.

        Without this call the inputs are generated. It takes shapes=, dims=, engine= and so on.
        """
        chosen = {"inputs": inputs, **options}
        settings = Options(chosen, engine=True)
        with self._lock:
            settings.call(_measure, self._editor(), settings)
            self._run_with = chosen

    def rename(self, tensor: TensorLike, name: str) -> None:
        self._step("rename", tensor, name)

    def rewire(self, old: TensorLike, new: TensorLike) -> None:
        """Makes every node that reads `old` read `new`, except the node that computes `new`."""
        self._step("rewire", old, name_of(new, self))

    def add_output(self, tensor: TensorLike) -> None:
        self._step("add-output", tensor)

    def drop_output(self, tensor: TensorLike) -> None:
        self._step("drop-output", tensor)

    def set_weight(self, tensor: TensorLike, values: Any) -> None:
        """Replaces a weight with a copy of `values`, freezes an input, or adds a new weight."""
        self._apply(None, [("set-weight", {name_of(tensor, self): values})])

    def set_shape(self, tensor: TensorLike, shape: Sequence[int | str | None]) -> None:
        """A string is a symbolic size, and None an unknown one."""
        self._step("set-shape", tensor, ",".join("?" if n is None else str(n) for n in shape))

    def lower(self) -> list[Node]:
        """Turns each AdaptiveAveragePool and vendor's Upsample into the standard nodes returned."""
        return self._apply(None, [("lower", True)])

    def prune(self) -> None:
        """Removes the nodes and weights that no output needs."""
        self._apply(None, [("prune", True)])

    def extract(
        self,
        from_: TensorLike | Sequence[TensorLike] = (),
        to: TensorLike | Sequence[TensorLike] = (),
        *,
        branch: str | None = None,
    ) -> "Model":
        """A new model: the part between these tensors. A side that is left out is the model's.

        `branch`, "then" or "else", tells apart the tensors of an If that share a name.
        """
        steps = [
            (key, name_of(tensor, self))
            for key, side in (("from", from_), ("to", to))
            for tensor in ([side] if isinstance(side, (str, Tensor)) else side)
        ]
        if not steps:
            raise Error("say where to cut, with from_, to or both")
        part = Model(self._as_parameter_)
        part._run_with = self._run_with
        part._apply(None, [*steps, ("branch", branch)])
        part._run_with = {}
        return load(part)

    def save(self, path: StrPath, *, verify_against: Any = None, **options: Any) -> Report:
        """Validates the edits and writes the file, whole or not at all.

        It takes the options of `onnxprobe edit`: allow_unknown_ops=True, verify=True, inputs=,
        external_data="FILE". A failed verification raises an Error whose code is "mismatch", or
        "incomplete" where nodes could not be checked.
        """
        settings = self._settings({**options, "output": path})
        add_reference(settings, "verify_against", verify_against)
        with self._lock:
            report = Report(settings.job(_save, self._editor()))
        if not report.ok:
            raise Error(str(report), report.to_dict()["verdict"])
        return report

    def __deepcopy__(self, memo: object) -> "Model":
        return Model(self._as_parameter_)


def _is_model_in_memory(value: object) -> bool:
    is_proto = hasattr(value, "SerializeToString") and hasattr(value, "graph")
    return is_proto or isinstance(value, (Model, bytes, bytearray, memoryview))


def load(model: ModelLike, *, folder: StrPath | None = None) -> Model:
    """Loads a path, bytes or an onnx.ModelProto. A model that breaks the rules still loads.

    `folder` holds the external data of a model that is given in memory. Up to 1 GiB of a model is
    read into memory, so that its file may be exported again. A larger one stays mapped, and using
    it after that raises an Error.
    """
    return Model(as_model(model, folder=folder, in_memory=True))


def as_model(model: ModelLike, *, folder: StrPath | None = None, in_memory: bool = False) -> Handle:
    """The oxp_model for a job."""
    source: Any = model
    if isinstance(source, Model):
        return source._as_parameter_
    handle, settings = Handle(free_model), Options({"in_memory": in_memory})
    if is_path(source):
        settings.call(_load, handle.out, c_string(source), settings)
    elif _is_model_in_memory(source):
        raw = source.SerializeToString() if hasattr(source, "graph") else bytes(source)
        place = None if folder is None else c_string(folder)
        settings.call(_from_bytes, handle.out, raw, len(raw), place, settings)
    else:
        raise TypeError(
            f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
        )
    return handle


def add_reference(settings: Options, keyword: str, value: Any) -> None:
    """For an option that takes a path, a model or tensors."""
    if _is_model_in_memory(value):
        settings.add_model(keyword.replace("_", "-"), as_model(value))
    else:
        settings.add(keyword, value)
