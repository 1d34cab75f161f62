"""The nodes and tensors of a model that is being edited."""

from collections.abc import Mapping, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p, string_at
from typing import TYPE_CHECKING, Any

import numpy as np

from ._native import Error, Function, Handle, declare, declare_checked, decode, encode
from ._tensors import Array, free_tensors, from_tensor, from_tensors

if TYPE_CHECKING:
    from ._model import Model, ModelLike

_MAX_RANK = 32
_is_removed = declare("oxp_node_is_removed", c_int, c_void_p)
_node_name = declare("oxp_node_name", c_void_p, c_void_p, c_void_p)
_op = declare("oxp_node_op", c_void_p, c_void_p, c_void_p)
_domain = declare("oxp_node_domain", c_void_p, c_void_p, c_void_p)
_index = declare("oxp_node_index", c_int64, c_void_p)
_input_count = declare("oxp_node_input_count", c_size_t, c_void_p)
_output_count = declare("oxp_node_output_count", c_size_t, c_void_p)
_input = declare("oxp_node_input", c_void_p, c_void_p, c_size_t)
_output = declare("oxp_node_output", c_void_p, c_void_p, c_size_t)
_attributes = declare_checked("oxp_node_attributes", c_void_p, c_void_p, c_void_p)
_has_value = declare("oxp_editor_has_value", c_int, c_void_p, c_void_p)
_producer = declare("oxp_value_producer", c_void_p, c_void_p)
_consumers = declare_checked("oxp_editor_consumers", c_void_p, c_void_p, c_void_p, c_void_p)
_shape = declare_checked("oxp_editor_shape", *[c_void_p] * 6)
_value_name = declare("oxp_value_name", c_void_p, c_void_p, c_void_p)
value_constant = declare("oxp_value_constant", c_void_p, c_void_p)


def _text(getter: Function, pointer: int) -> str:
    size = c_size_t()
    address = getter(pointer, byref(size))
    return decode(string_at(address, size.value))


def value_name(pointer: int) -> str:
    return _text(_value_name, pointer)


def nodes_from(model: "Model", query: Function, *arguments: object) -> "list[Node]":
    """The answer of query(&nodes, &count, editor, *arguments)."""
    nodes, count = POINTER(c_void_p)(), c_size_t()
    with model._lock:
        query(byref(nodes), byref(count), model._editor(), *arguments)
        return [Node(model, nodes[index]) for index in range(count.value)]


class _Part:
    """Its memory lasts as long as the model, which it keeps alive, so no use of it can crash."""

    def __init__(self, model: "Model", pointer: int) -> None:
        self._model, self._address = model, pointer

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Part) and self._address == other._address

    def __hash__(self) -> int:
        return hash(self._address)

    def __deepcopy__(self, memo: object) -> "_Part":
        return self


class Tensor(_Part):
    """An input, a weight or a node's result. Once it is removed, using it raises an Error."""

    @property
    def removed(self) -> bool:
        with self._model._lock:
            return not _has_value(self._model._editor(), self._address)

    @property
    def _pointer(self) -> int:
        if self.removed:
            raise Error(f"the tensor {value_name(self._address)!r} was removed from the model")
        return self._address

    @property
    def name(self) -> str:
        with self._model._lock:
            return value_name(self._pointer)

    @property
    def producer(self) -> "Node | None":
        pointer = _producer(self._pointer)
        return Node(self._model, pointer) if pointer else None

    @property
    def consumers(self) -> "list[Node]":
        return nodes_from(self._model, _consumers, self._pointer)

    @property
    def value(self) -> Array | None:
        """The read-only array of a weight or a Constant; None for what is computed or fed."""
        tensor = value_constant(self._pointer)
        return from_tensor(tensor) if tensor else None

    def _measured(self) -> tuple[str, tuple[int, ...]]:
        name, rank, dims = c_char_p(), c_int(), (c_int64 * _MAX_RANK)()
        settings = self._model._settings({})
        with self._model._lock:
            editor = self._model._editor()
            settings.call(_shape, byref(name), byref(rank), dims, editor, self._pointer, settings)
        return decode(name.value or b""), tuple(dims[: rank.value])

    @property
    def shape(self) -> tuple[int, ...]:
        """The true shape, from running the model as it now is. See Model.measure."""
        return self._measured()[1]

    @property
    def dtype(self) -> str:
        """The true element type, such as "float32"."""
        return self._measured()[0]

    def __repr__(self) -> str:
        return f"<{'removed ' * self.removed}tensor {value_name(self._address)!r}>"


TensorLike = Tensor | str


def name_of(tensor: TensorLike, model: "Model") -> str:
    if isinstance(tensor, str):
        return tensor
    if not isinstance(tensor, Tensor):
        raise TypeError(f"a tensor is a Tensor or its name, not {type(tensor).__name__}")
    if tensor._model is not model:
        raise Error(f"{tensor!r} belongs to another model")
    return tensor.name


def _attribute_array(value: Any) -> Any:
    if isinstance(value, str):
        return np.array(encode(value), dtype=object)
    if isinstance(value, (list, tuple)):
        return np.array(value) if value else np.empty(0, np.int64)
    return value


class Node(_Part):
    """A node, from Model.select. Once it is removed or replaced, using it raises an Error."""

    @property
    def removed(self) -> bool:
        return bool(_is_removed(self._address))

    @property
    def _pointer(self) -> int:
        if self.removed:
            raise Error(f"the node {_text(_node_name, self._address)!r} was removed from the model")
        return self._address

    def _read(self, getter: Function) -> str:
        with self._model._lock:
            return _text(getter, self._pointer)

    @property
    def name(self) -> str:
        """Its name, or "#INDEX" where that is empty or not unique."""
        return self._read(_node_name)

    @property
    def op(self) -> str:
        return self._read(_op)

    @property
    def domain(self) -> str:
        return self._read(_domain)

    @property
    def index(self) -> int | None:
        """Its position in its graph in the file that was loaded; None for a new node."""
        index: int = _index(self._pointer)
        return None if index < 0 else index

    def _tensors(self, count: Function, getter: Function) -> list[Any]:
        with self._model._lock:
            pointers = [getter(self._pointer, slot) for slot in range(count(self._pointer))]
        return [Tensor(self._model, pointer) if pointer else None for pointer in pointers]

    @property
    def inputs(self) -> list[Tensor]:
        """An omitted one is None."""
        return self._tensors(_input_count, _input)

    @property
    def outputs(self) -> list[Tensor]:
        return self._tensors(_output_count, _output)

    @property
    def attrs(self) -> dict[str, Any]:
        """A copy of the attributes, with the operator's defaults and without subgraphs."""
        plain, tensors = Handle(free_tensors), Handle(free_tensors)
        with self._model._lock:
            _attributes(plain.out, tensors.out, self._pointer)
        values = {name: array.tolist() for name, array in from_tensors(plain)}
        return values | dict(from_tensors(tensors))

    def _apply(self, *steps: tuple[str, Any]) -> "list[Node]":
        return self._model._apply(self._pointer, steps)

    @staticmethod
    def _setting(attrs: Mapping[str, Any]) -> list[tuple[str, Any]]:
        return [
            ("unset", name) if value is None else ("set", {name: _attribute_array(value)})
            for name, value in attrs.items()
        ]

    def set(self, **attrs: Any) -> "Node":
        """Sets attributes; None removes one. Names and types are checked on saving."""
        self._apply(*self._setting(attrs))
        return self

    def set_input(self, index: int, tensor: TensorLike | None) -> "Node":
        """None omits the input."""
        name = "" if tensor is None else name_of(tensor, self._model)
        self._apply(("set-input", f"{index:d}={name}"))
        return self

    def replace(
        self, op: str, inputs: Sequence[TensorLike | None] | None = None, /, **attrs: Any
    ) -> "Node":
        """Makes it "TYPE" or "DOMAIN::TYPE", with only these attributes, and these inputs if given.

        Its name and its outputs stay.
        """
        steps: list[tuple[str, Any]] = [("unset", name) for name in self.attrs]
        if inputs is not None:
            names = ["" if tensor is None else name_of(tensor, self._model) for tensor in inputs]
            names += [""] * (len(self.inputs) - len(names))
            steps = [("set-input", f"{slot}={name}") for slot, name in enumerate(names)] + steps
        self._apply(*steps, ("set-op", op), *self._setting(attrs))
        return self

    def insert_after(self, op: str, /, **attrs: Any) -> "Node":
        """Puts a new node between this one's first output and all that read it, and returns it."""
        return self._apply(("insert-after", op), *self._setting(attrs))[0]

    def replace_with(self, part: "ModelLike") -> "list[Node]":
        """Puts the nodes of another model in its place, and returns them."""
        return self._apply(("replace-with", part))

    def lower(self) -> "list[Node]":
        """Turns an AdaptiveAveragePool or a vendor's Upsample into the standard nodes returned."""
        return self._apply(("lower", True))

    def take_branch(self, branch: str) -> "list[Node]":
        """Puts the "then" or "else" branch of an If in its place, and returns its nodes."""
        return self._apply(("take-branch", branch))

    def remove(self) -> None:
        """What read its output then reads its first input that is not a weight."""
        self._apply(("remove", True))

    def __repr__(self) -> str:
        op, name = _text(_op, self._address), _text(_node_name, self._address)
        return f"<{'removed ' * self.removed}{op} {name!r}>"
