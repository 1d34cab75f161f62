"""Leaving the user's module as it was found."""

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from .._native import Error


def _changing_tensors(module: torch.nn.Module) -> Iterator[torch.Tensor]:
    """Copying every weight would double the memory, and a forward pass hardly ever writes one."""
    yield from module.buffers(recurse=False)
    yield from (value for value in vars(module).values() if isinstance(value, torch.Tensor))
    renormalises = getattr(module, "max_norm", None) is not None
    for parameter in module.parameters(recurse=False):
        if renormalises or parameter.numel() <= 4096:
            yield parameter


def _refill(container: Any, content: Any) -> None:
    if isinstance(container, list):
        container[:] = content
    else:
        container.clear()
        container.update(content)


class Snapshot:
    """A module's modes, attributes, hooks and buffers, and the state of the random generators."""

    def __init__(self, root: torch.nn.Module) -> None:
        if any(map(torch.nn.parameter.is_lazy, root.parameters())):
            raise Error("the module has lazy parameters: call it once before verify", "argument")
        modules = list(root.modules())
        self._modes = [(module, module.training) for module in modules]
        self._containers = [
            (container, container.copy())
            for module in modules
            for container in (vars(module), *vars(module).values())
            if isinstance(container, (dict, list, set))
        ]
        self._tensors = [
            (tensor, tensor.detach(), tensor.detach().clone())
            for module in modules
            for tensor in _changing_tensors(module)
            if tensor.layout == torch.strided and not tensor.is_inference()
        ]
        self._random = random.getstate(), np.random.get_state(), torch.get_rng_state()
        self._cuda_random = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []

    def _restore(self) -> None:
        for container, content in self._containers:
            _refill(container, content)
        for module, training in self._modes:
            module.training = training
        for tensor, memory, values in self._tensors:
            tensor.data = memory
            if not torch.equal(memory, values):
                # Through .data, so that a backward pass that is still to come finds nothing amiss.
                tensor.data.copy_(values)
        random.setstate(self._random[0])
        np.random.set_state(self._random[1])
        torch.set_rng_state(self._random[2])
        torch.cuda.set_rng_state_all(self._cuda_random)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._restore()
