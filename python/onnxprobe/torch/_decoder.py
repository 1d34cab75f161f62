"""Keeping the varied inputs of a decoder's call what a deployed decoder could be given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ._binding import Declared, Source
from ._traps import Changes, resized


@dataclass
class _Member:
    place: int
    value: torch.Tensor
    words: set[str]
    shape: Sequence[object] | None  # as the file declares it

    def has(self, words: str, *ranks: int) -> bool:
        return bool(self.words & set(words.split())) and self.value.ndim in ranks

    def size(self, changes: Changes, axis: int) -> int:
        return int(changes.get(self.place, self.value).shape[axis])


def _changed(members: Sequence[_Member], changes: Changes, axis: int) -> int | None:
    sizes = ((m.size(changes, axis), m.value.shape[axis]) for m in members)
    return next((new for new, old in sizes if new != old), None)


class DecoderCall:
    """It holds a call only to those rules that the example keeps."""

    def __init__(
        self, arguments: Sequence[Source], fed: Sequence[Source], inputs: Sequence[Declared]
    ) -> None:
        declared = {source.place: port for source, port in zip(fed, inputs, strict=True)}
        members = [
            _Member(s.place, s.value, set(re.findall("[a-z]+", name)), port.get("shape"))
            for s in arguments
            if s.place is not None and torch.is_tensor(s.value)
            for port in [declared.get(s.place, {})]
            for name in [f"{s.name} {port.get('name', '')}".lower()]
        ]
        own = [m for m in members if not m.words & {"encoder", "cross"}]
        pasts = [m for m in own if m.has("past cache", 3, 4) and m.value.is_floating_point()]
        self._pasts = [m for m in pasts if m.value.shape[-2] == pasts[0].value.shape[-2]]
        self._positions = [m for m in own if m.has("position positions", 1, 2)]
        self._tokens = [
            m
            for m in own
            if (m.has("ids tokens", 2) or m.has("embeds", 3)) and not m.has("position", 2)
        ]
        total = sum(m.value.shape[-2] for m in self._pasts[:1])
        total += sum(m.value.shape[1] for m in self._tokens[:1])
        self._masks = [m for m in own if m.has("mask", 2) and m.value.shape[1] == total]

    def consistent(self, changes: Changes) -> Changes | None:
        """With a mask as long as the past and the new tokens together, which hides none of those
        tokens, and with positions that go on from the past. None if the file's fixed sizes do not
        allow that."""
        if not self._pasts or not self._tokens:
            return changes
        old_past, old_length = self._pasts[0].value.shape[-2], self._tokens[0].value.shape[1]
        length = _changed(self._tokens, changes, 1) or _changed(self._positions, changes, -1)
        length = length or old_length
        past, total = _changed(self._pasts, changes, -2), _changed(self._masks, changes, 1)
        if past is None:
            past = total - length if total and length == old_length else old_past
        sizes = [(m, -2, past) for m in self._pasts] + [(m, 1, length) for m in self._tokens]
        sizes += [(m, 1, past + length) for m in self._masks]
        sizes += [(m, -1, length) for m in self._positions]
        result = dict(changes)
        for member, axis, size in sizes:
            if size == member.size(result, axis):
                continue
            fixed = member.shape and isinstance(member.shape[axis], int)
            if fixed or size < 1 or not member.size(result, axis):
                return None
            result[member.place] = resized(result.get(member.place, member.value), axis, size)
        for member in self._masks if past else ():
            result[member.place] = result.get(member.place, member.value).clone()
            result[member.place][:, past:] = 1
        for member in self._positions if (past, length) != (old_past, old_length) else ():
            like = result.get(member.place, member.value)
            result[member.place] = torch.arange(past, past + length).to(like).expand_as(like)
        return result
