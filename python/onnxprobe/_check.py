"""The main job: is the model right, and if not, which node is wrong and whose fault is it?"""

from ctypes import c_void_p
from dataclasses import dataclass, field, fields
from typing import Any

from ._model import ModelLike, add_reference, as_model
from ._native import declare_checked
from ._options import Options
from ._report import Report

check_job = declare_checked("oxp_check", c_void_p, c_void_p, c_void_p)


@dataclass(frozen=True)
class Culprit:
    """An entry of the JSON's "culprits". `module` is a path in a PyTorch named_modules()."""

    nodes: list[str]
    blame: str
    detail: str
    reference_nodes: list[str] = field(default_factory=list)
    passes: list[str] = field(default_factory=list)
    fix: str | None = None
    module: str | None = None
    computation: str | None = None
    source: str | None = None
    remedy: dict[str, Any] | None = field(default=None, hash=False)


class CheckReport(Report):
    @property
    def verdict(self) -> str:
        """One of "match", "mismatch" and "incomplete"."""
        return str(self.to_dict()["verdict"])

    @property
    def culprits(self) -> list[Culprit]:
        """May be empty although the report is not ok: not every mismatch can be placed."""
        known = [entry.name for entry in fields(Culprit)]
        return [
            Culprit(**{key: culprit[key] for key in known if key in culprit})
            for culprit in self.to_dict()["culprits"]
        ]


def check(model: ModelLike, against: Any = None, inputs: Any = None, **options: Any) -> CheckReport:
    """Checks ONNX Runtime against the simulator, node by node, and the model against `against`.

    `against` is another model, or a framework's outputs for `inputs`. Tensors are a path, a dict by
    name, a list or tuple by position, or one array. The options are the command's flags:
    decimal=5, ort_level="basic", dims={"batch": 4}, recording=tensors, and so on.
    """
    settings = Options({"inputs": inputs, **options}, engine=True)
    add_reference(settings, "against", against)
    return CheckReport(settings.job(check_job, as_model(model)))
