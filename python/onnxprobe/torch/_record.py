"""One forward pass, with a copy of every tensor that is computed from the inputs."""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch.nn.modules import module as module_code
from torch.utils.weak import WeakIdKeyDictionary

from ._nested import caches_in, leaves, tensors_in

LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (torch.__file__, __file__))
_TYPES = {
    *(torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.bool),
    *(torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8),
}
_READS_VALUES = {
    *("item", "tolist", "numpy", "__array__", "equal", "allclose", "is_nonzero", "__contains__"),
    *("__bool__", "__int__", "__float__", "__index__"),
}


@dataclass(frozen=True)
class Origin:
    module: str = ""
    call: str = ""
    line: tuple[str, int] | None = None
    accumulates: bool = False  # a scatter or an index_put that adds, and does not overwrite


@dataclass(eq=False)
class Step:
    number: int
    value: torch.Tensor
    origin: Origin
    parents: list["Step"]
    is_view: bool = False
    through_alias: bool = False  # it changed because a tensor that shares its memory was written

    @property
    def name(self) -> str:
        return f"step {self.number}"


@dataclass
class Recording:
    steps: list[Step] = field(default_factory=list)
    inputs: list[Step | None] = field(default_factory=list)  # for each leaf of the arguments
    # The steps whose values went into Python, where tracing cannot follow, by where that happened.
    escapes: dict[Origin, list[Step]] = field(default_factory=dict)
    outputs: list[tuple[tuple[str, ...], Any]] = field(default_factory=list)
    output_steps: list[Step | None] = field(default_factory=list)
    returns_cache: bool = False


def _version(tensor: torch.Tensor) -> int:
    """Counts the writes to a tensor and to all its views."""
    return 0 if tensor.is_inference() else int(tensor._version)


def _base(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def _can_keep(tensor: torch.Tensor) -> bool:
    ordinary = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_meta)
    return ordinary and tensor.dtype in _TYPES


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


class _Recorder(torch.overrides.TorchFunctionMode):
    """Sees each call of a torch function, and through hooks what other code hands to a module."""

    def __init__(self, root: torch.nn.Module) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.escapes: dict[Origin, list[Step]] = {}
        self._paths = {id(module): path for path, module in root.named_modules()}
        self._thread = threading.get_ident()
        self._in_hook = False
        # A tensor's version and step. The step is None for what owes nothing to the inputs' values.
        self._known = WeakIdKeyDictionary()
        self._last_write = WeakIdKeyDictionary()  # a step, by the base of the tensor written
        for module in root.modules():
            attributes = [item for item in vars(module).values() if isinstance(item, torch.Tensor)]
            own = module.parameters(recurse=False), module.buffers(recurse=False), attributes
            for tensor in itertools.chain(*own):
                self._known[tensor] = _version(tensor), None

    def _origin(self, call: str, accumulates: bool = False, module: str | None = None) -> Origin:
        """The innermost running method of a module, and the innermost line of the user's."""
        frame: FrameType | None = sys._getframe(1)
        line = None
        while frame and frame.f_code is not _call.__code__ and (module is None or not line):
            code = frame.f_code
            if not line and not code.co_filename.startswith(LIBRARIES):
                line = code.co_filename, frame.f_lineno
            if module is None and code.co_argcount and code.co_filename != module_code.__file__:
                module = self._paths.get(id(frame.f_locals.get(code.co_varnames[0])))
            frame = frame.f_back
        return Origin(module or "", call, line, accumulates)

    def add(self, tensor: torch.Tensor, origin: Origin, parents: Iterable[Step]) -> Step | None:
        if not _can_keep(tensor):
            return None
        step = Step(len(self.steps), _copy(tensor), origin, list(parents))
        self.steps.append(step)
        self._known[tensor] = _version(tensor), step
        return step

    def step_of(self, tensor: torch.Tensor, maker: torch.nn.Module | None = None) -> Step | None:
        """The step that holds the tensor's present value, which is added if it is news."""
        if tensor not in self._known:
            # TorchScript, NumPy or an extension made it, most likely from the latest step.
            origin = self._origin("", module=self._paths.get(id(maker)))
            return self.add(tensor, origin, self.steps[-1:])
        step: Step | None
        version, step = self._known[tensor]
        if version == _version(tensor):
            return step
        write = self._last_write.get(_base(tensor))
        if not (step or write):
            return None
        parents = [parent for parent in (step, write) if parent]
        step = self.add(tensor, write.origin if write else self._origin(""), parents)
        if step:
            step.through_alias = write is not None
        return step

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if self._in_hook:
            return function(*args, **kwargs)
        operands = tensors_in((args, kwargs))
        parents = [step for step in map(self.step_of, operands) if step]
        versions = [_version(tensor) for tensor in operands]
        result = function(*args, **kwargs)
        written = [t for t, old in zip(operands, versions, strict=True) if _version(t) != old]
        made = [t for t in tensors_in(result) if not any(t is given for given in operands)]
        name = getattr(function, "__name__", "")
        if not parents:
            for tensor in written + made:
                self._known[tensor] = _version(tensor), None
        elif name in _READS_VALUES:
            self.escapes.setdefault(self._origin(name), []).extend(parents)
        elif written or made:
            if name == "__get__":  # a property, such as .T
                name = getattr(getattr(function, "__self__", None), "__name__", "")
            adds = kwargs.get("accumulate") or kwargs.get("reduce") or (args and args[-1] is True)
            origin = self._origin(name, bool(adds))
            for tensor in written:
                self._last_write[_base(tensor)] = self.add(tensor, origin, parents)
            for tensor in made:
                if step := self.add(tensor, origin, parents):
                    step.is_view = any(tensor._base is _base(given) for given in operands)
        return result

    def _look_at(self, module: torch.nn.Module, value: Any, made_it: bool) -> None:
        if threading.get_ident() != self._thread or id(module) not in self._paths:
            return
        self._in_hook = True
        try:
            for tensor in tensors_in(value):
                self.step_of(tensor, module if made_it else None)
        finally:
            self._in_hook = False

    @contextlib.contextmanager
    def hooks(self) -> Iterator[None]:
        """Global hooks, because a scripted module takes none of its own."""
        with (
            module_code.register_module_forward_pre_hook(
                lambda module, args: self._look_at(module, args, made_it=False)
            ),
            module_code.register_module_forward_hook(
                lambda module, _, result: self._look_at(module, result, made_it=True)
            ),
        ):
            yield


def _call(module: torch.nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
    """Its frame is where the search for a source line ends."""
    return module(*args, **kwargs)


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """Without gradients, and without the compiler, which would trace those that watch too."""
    with torch.no_grad(), contextlib.ExitStack() as stack:
        # If it was never imported, nothing is compiled.
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def record(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any], watch: bool = True
) -> Recording:
    """Calls the module. Without `watch` the steps are only the inputs and the outputs."""
    recorder = _Recorder(module)
    inputs = [
        recorder.add(leaf, Origin(), []) if isinstance(leaf, torch.Tensor) else None
        for _, leaf in leaves((args, kwargs))
    ]
    with eagerly(), contextlib.ExitStack() as watchers:
        if watch:
            watchers.enter_context(recorder.hooks())
            watchers.enter_context(recorder)
        result = _call(module, args, kwargs)
    recording = Recording(recorder.steps, inputs, recorder.escapes)
    recording.returns_cache = bool(caches_in(result))
    for path, leaf in leaves(result):
        is_tensor = isinstance(leaf, torch.Tensor)
        # A copy, since the module may have returned a buffer that is about to be restored.
        recording.outputs.append((path, _copy(leaf) if is_tensor else leaf))
        recording.output_steps.append(recorder.step_of(leaf) if is_tensor else None)
    return recording
