"""What changed between two models."""

from ctypes import c_void_p
from typing import Any

from ._model import ModelLike, as_model
from ._native import declare_checked
from ._options import Options
from ._report import Report

_diff = declare_checked("oxp_diff", c_void_p, c_void_p, c_void_p, c_void_p)


class DiffReport(Report):
    @property
    def identical(self) -> bool:
        """All was compared and nothing differs, not even a name. The same as `ok`."""
        return self.ok

    @property
    def equivalent(self) -> bool:
        """All was compared, and only names, order, storage or descriptions differ."""
        return bool(self.to_dict()["equivalent"])

    @property
    def similarity(self) -> float:
        """From 0 to 1: near 1 for a retrained copy, below 0.5 for another architecture."""
        return float(self.to_dict()["similarity"])

    @property
    def changes(self) -> list[dict[str, Any]]:
        """The JSON's entries, each with "kind", "what", "a", "b" and "fields"."""
        return list(self.to_dict()["changes"])


def diff(a: ModelLike, b: ModelLike, **options: Any) -> DiffReport:
    """Lists the nodes, weights, inputs, outputs and metadata that differ. Nothing is run.

    The options are the command's flags: threshold=1e-4, weights_only=True, ignore_weights=True,
    all=True, and so on.
    """
    return DiffReport(Options(options).job(_diff, as_model(a), as_model(b)))
