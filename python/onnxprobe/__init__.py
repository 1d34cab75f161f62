"""Tells whether a converted ONNX model is still right, and if not, which node is wrong."""

from ._native import Error as Error
from ._native import version as _version
from ._report import Report as Report
from ._watch import ProbeWarning as ProbeWarning

__version__ = _version
