"""Images as arrays."""

from collections.abc import Sequence
from ctypes import c_char_p, c_void_p
from typing import Any

from ._model import ModelLike, as_model
from ._native import Handle, c_string, declare_checked
from ._options import Options, StrPath
from ._tensors import Array, free_tensor, from_tensor

_load = declare_checked("oxp_image_load", c_void_p, c_char_p, c_void_p, c_char_p, c_void_p)


def load_image(
    path: StrPath,
    model: ModelLike | None = None,
    *,
    input: str | None = None,
    shape: Sequence[int] | None = None,
    **options: Any,
) -> Array:
    """An image file, prepared as the command's -i prepares it.

    Size, layout and type are those of `model`'s input, or follow from `shape`; by default the
    result is float32 RGB in NCHW order, from 0 to 1. The options are the image flags:
    preset="imagenet", resize=256, crop=224, letterbox=True, mean=(0.5, 0.5, 0.5), bgr=True, ...
    """
    settings, tensor = Options(options), Handle(free_tensor)
    if shape is not None:
        settings.add("shape", ",".join(map(str, shape)))
    handle = None if model is None else as_model(model)
    name = None if input is None else c_string(input)
    settings.call(_load, tensor.out, c_string(path), handle, name, settings)
    array: Array = from_tensor(tensor)
    return array.copy()
