"""Hugging Face's tokenizers, for --text. It runs in the same worker as a runtime's adapter."""

from collections.abc import Callable
from typing import Any

import numpy as np
from tokenizers import Tokenizer


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    tokenizer = Tokenizer.from_file(path)
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def spell(ids: list[int]) -> str:
        return str(tokenizer.decode(ids, skip_special_tokens=False))

    def piece(ids: list[int], at: int) -> str:
        """Alone, a token would lose the space before it."""
        before = ids[max(at - 1, 0) : at]
        head, both = spell(before), spell([*before, ids[at]])
        return both[len(head) :] if both.startswith(head) else spell([ids[at]])

    def run(inputs: dict[str, Any]) -> dict[str, Any]:
        if "text" in inputs:
            found = tokenizer.encode(inputs["text"].item())
            rows = {"ids": found.ids, "types": found.type_ids, "added": found.special_tokens_mask}
            return {name: np.array([row], np.int64) for name, row in rows.items()}
        ids = inputs["ids"].ravel().tolist()
        pieces = [piece(ids, at) for at in range(len(ids))]
        return {"text": np.array([spell(ids)], object), "pieces": np.array(pieces, object)}

    return run
