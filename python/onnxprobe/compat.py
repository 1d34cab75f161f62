"""The interface of the onnx-diff package, for programs that were written against it."""

import functools
import importlib.util
from dataclasses import dataclass
from typing import Any

from ._diff import diff
from ._model import Model, ModelLike, load
from ._options import is_path

__all__ = ["Matches", "OnnxDiff", "SummaryResults"]

Pairs = dict[str, tuple[Any, Any]]


@dataclass
class Matches:
    """How many items are equal in every field, their names too, and how many each model has."""

    same: int
    a_total: int
    b_total: int


@dataclass
class SummaryResults:
    """`score` compares path lengths alone, so it is high for most pairs of deep networks."""

    exact_match: bool
    score: float
    a_valid: bool
    b_valid: bool
    graph_matches: dict[str, Matches]
    root_matches: dict[str, Matches]


def _is_valid(model: Any, by_our_rules: bool) -> bool:
    """The package's verdict is that of onnx.checker, so that one is asked where it can be."""
    if isinstance(model, Model) or not importlib.util.find_spec("onnx"):
        return by_our_rules
    import onnx.checker

    try:
        onnx.checker.check_model(
            model if is_path(model) or hasattr(model, "graph") else bytes(model)
        )
    except (onnx.checker.ValidationError, ValueError, RuntimeError):
        return False
    return True


def _unique_key(pairs: Pairs, change: dict[str, Any]) -> str:
    """The name in A, or in B for what was added. A `+` is put before one that is taken."""
    key: str = change["b"] if change["a"] is None else change["a"]
    while key in pairs:
        key = f"+{key}"
    return key


class OnnxDiff:
    """Takes what onnxprobe.diff does: paths, bytes or onnx.ModelProto."""

    def __init__(self, model_a: ModelLike, model_b: ModelLike, verbose: bool = False) -> None:
        self._given = (model_a, model_b)
        self._models = (load(model_a), load(model_b))
        self._verbose = verbose

    def summary(self, output: bool = False) -> SummaryResults:
        """With `output`, prints the package's table, and if `verbose` also onnxprobe's diff."""
        report = diff(*self._models, classic=True)
        if output:
            print(report)
            if self._verbose:
                print(diff(*self._models))
        found = report.to_dict()
        rows = {key: Matches(r["same"], r["a"], r["b"]) for key, r in found["summary"].items()}
        root_matches = {"misc": rows.pop("model_misc")}
        rows["misc"] = rows.pop("graph_misc")
        return SummaryResults(
            exact_match=found["identical"],
            score=found["similarity"],
            a_valid=_is_valid(self._given[0], found["a_valid"]),
            b_valid=_is_valid(self._given[1], found["b_valid"]),
            graph_matches=rows,
            root_matches=root_matches,
        )

    @functools.cached_property
    def _changes(self) -> list[dict[str, Any]]:
        changes = [change for change in diff(*self._models).changes if not change["cosmetic"]]
        return sorted(changes, key=lambda change: change["a"] is None)

    def diff_nodes(self) -> Pairs:
        """Each node that differs, as a line of text on each side; None where a model lacks it."""
        pairs: Pairs = {}
        for change in self._changes:
            if change["what"] == "node":
                pairs[_unique_key(pairs, change)] = (change.get("a_text"), change.get("b_text"))
        return pairs

    def diff_params(self) -> Pairs:
        """Each weight that differs, as an array on each side; None where a model lacks it.

        One in a subgraph or a function is given as a line of text.
        """
        pairs: Pairs = {}
        for change in self._changes:
            if change["what"] == "initializer":
                pairs[_unique_key(pairs, change)] = (
                    self._weight(self._models[0], change, "a"),
                    self._weight(self._models[1], change, "b"),
                )
        return pairs

    @staticmethod
    def _weight(model: Model, change: dict[str, Any], side: str) -> Any:
        if change[side] is None or "inside" in change:
            return change.get(f"{side}_text")
        return model.tensor(change[side]).value

    def diff_attrs(self) -> Pairs:
        """Each attribute that differs between two paired nodes, under "NODE.ATTRIBUTE"."""
        return {
            f"{change['a']}.{field['field']}": (field["a"], field["b"])
            for change in self._changes
            for field in change["fields"]
            if field["field"] in change.get("attributes", ())
        }
