"""Hugging Face's KV caches, as lists with [keys, values] for each layer. Nothing here imports
transformers."""

import copy
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree

_HALVES = ("self_attention_cache", "cross_attention_cache")


def is_cache(value: Any) -> bool:
    """One that the user has registered with PyTorch is a container like any other."""
    names = {(kind.__module__.split(".")[0], kind.__name__) for kind in type(value).__mro__}
    return ("transformers", "Cache") in names and type(value) not in _pytree.SUPPORTED_NODES


def _layers(cache: Any) -> Iterator[Any]:
    for half in [getattr(cache, name) for name in _HALVES if hasattr(cache, name)] or [cache]:
        yield from (layer for layer in half.layers if torch.is_tensor(getattr(layer, "keys", None)))


def as_lists(cache: Any) -> list[list[torch.Tensor]]:
    return [[layer.keys, layer.values] for layer in _layers(cache)]


def count_again(cache: Any, example: Any) -> None:
    """A sliding layer counts its tokens in Python, and must follow tensors of another length."""
    for layer, old in zip(_layers(cache), _layers(example), strict=True):
        count = getattr(old, "cumulative_length", None)
        if isinstance(count, int) and old.keys.ndim > 1:
            layer.cumulative_length = layer.keys.shape[-2] + count - old.keys.shape[-2]


def _refilled(example: Any, lists: Any) -> Any:
    pairs = zip(*map(_pytree.tree_leaves, (as_lists(example), lists)), strict=True)
    cache = copy.deepcopy(example, {id(old): new for old, new in pairs})
    count_again(cache, example)
    return cache


def _without_caches(value: Any) -> Any:
    if not any(map(is_cache, _pytree.tree_leaves(value))):
        return value
    return _pytree.tree_map(lambda leaf: as_lists(leaf) if is_cache(leaf) else leaf, value)


def exportable(
    module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], parameters: list[str]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments with lists for caches, which no exporter takes. The module gets hooks that turn
    them into caches again, and those that it returns into lists; the caller takes those off."""
    given = {**dict(zip(parameters, args, strict=False)), **kwargs}
    caches = {name: value for name, value in given.items() if is_cache(value)}

    def restored(name: str | None, value: Any) -> Any:
        return _refilled(caches[name], value) if name in caches else value

    def before(_: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        names = [*parameters, *[None] * len(args)]
        return tuple(map(restored, names, args)), {k: restored(k, v) for k, v in kwargs.items()}

    if caches:
        module.register_forward_pre_hook(before, with_kwargs=True)
    module.register_forward_hook(lambda _, __, result: _without_caches(result))
    return _without_caches(args), _without_caches(kwargs)


def place_by_name(name: str) -> tuple[bool, int, int] | None:
    """Whether it is the encoder's, its layer, and 0 for keys or 1 for values, from a name such as
    past_key_values.3.value, present_key_0 or past_key_values_key_cache_1."""
    words = re.findall(r"[a-z]+|\d+", name.replace("key_values", ""))
    numbers = [int(word) for word in words if word.isdigit()]
    sides = [word == "value" for word in words if word in ("key", "value")]
    if (
        not {"past", "present", "cache"} & set(words)
        or len(numbers) + len(sides) != 2
        or not numbers
    ):
        return None
    return bool({"encoder", "cross"} & set(words)), numbers[0], int((sides or numbers[1:])[0])
