"""Tells whether a converted ONNX model is still right, and if not, which node is wrong."""

import importlib as _importlib
import typing as _typing

from ._check import CheckReport as CheckReport
from ._check import Culprit as Culprit
from ._check import check as check
from ._conform import conform as conform
from ._decode import DecodeReport as DecodeReport
from ._decode import decode as decode
from ._diff import DiffReport as DiffReport
from ._diff import diff as diff
from ._evaluate import evaluate as evaluate
from ._fix import ConvertReport as ConvertReport
from ._fix import FixReport as FixReport
from ._fix import convert as convert
from ._fix import fix as fix
from ._graph import Node as Node
from ._graph import Tensor as Tensor
from ._image import load_image as load_image
from ._inspect import inspect as inspect
from ._model import Model as Model
from ._model import load as load
from ._native import Error as Error
from ._native import version as _version
from ._plot import plot as plot
from ._report import Report as Report
from ._run import Simulator as Simulator
from ._run import run as run
from ._trace import trace as trace
from ._watch import ProbeWarning as ProbeWarning

__version__ = _version

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imports a submodule on first use, so that only `onnxprobe.torch` needs PyTorch."""
        if name in ("compat", "testing", "torch"):
            return _importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
