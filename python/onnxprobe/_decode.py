"""Testing a language model across the calls of a generation."""

from ctypes import c_char_p, c_void_p
from typing import Any

from ._check import CheckReport
from ._model import ModelLike, add_reference, as_model
from ._native import c_string, declare_checked
from ._options import Options, is_path

_decode = declare_checked("oxp_decode", c_void_p, c_void_p, c_void_p)
_decode_path = declare_checked("oxp_decode_path", c_void_p, c_char_p, c_void_p)


class DecodeReport(CheckReport):
    @property
    def properties(self) -> dict[str, bool | None]:
        """Whether each holds, by name. None where that was not or could not be tested."""
        return {entry["name"]: entry["holds"] for entry in self.to_dict()["properties"]}


def decode(model: ModelLike, against: ModelLike | None = None, **options: Any) -> DecodeReport:
    """Tests a decoder's cache, padding, batch and long sequences, as `onnxprobe decode` does.

    A path may be that of an exporter's folder. The options are the command's flags, such as
    text="The capital of France is", tokens=[1, 2, 3] and steps=32.
    """
    settings = Options(options, engine=True)
    add_reference(settings, "against", against)
    source: Any = model
    if is_path(source):
        return DecodeReport(settings.job(_decode_path, c_string(source)))
    return DecodeReport(settings.job(_decode, as_model(model)))
