"""The tensors inside arguments and results of any nesting."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils import _pytree

from ._cache import as_lists, count_again, is_cache

Path = tuple[str, ...]


def _children(value: Any) -> list[tuple[str, Any]] | None:
    if isinstance(value, Mapping):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return [(str(index), item) for index, item in enumerate(value)]
    if type(value) in _pytree.SUPPORTED_NODES:
        items, _ = _pytree.SUPPORTED_NODES[type(value)].flatten_fn(value)
        return _children(list(items))
    if is_cache(value):
        return _children(as_lists(value))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Tensors and numbers, in the order in which the exporters flatten them."""
    if isinstance(value, (torch.Tensor, int, float)):
        yield path, value
    else:
        for key, child in _children(value) or ():
            yield from leaves(child, (*path, key))


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for _, leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def caches_in(value: Any) -> list[Any]:
    if is_cache(value):
        return [value]
    return [cache for _, child in _children(value) or () for cache in caches_in(child)]


def replaced(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """A deep copy, with change(tensor) for each tensor. One that occurs twice stays one."""
    distinct = {id(tensor): tensor for tensor in tensors_in(value)}
    result = copy.deepcopy(value, {key: change(tensor) for key, tensor in distinct.items()})
    for cache, example in zip(caches_in(result), caches_in(value), strict=True):
        count_again(cache, example)
    return result
