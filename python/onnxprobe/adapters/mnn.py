"""MNN on the CPU, through its converter. The options are precision=normal|high|low, and the
converter's flags, such as optimizeLevel=0 or fp16=1."""

import os
from collections.abc import Callable
from typing import Any

# Not MNN.tools.mnnconvert, which installs a logging package and reports each conversion.
import _tools
import MNN
import numpy as np

PRECISIONS = ("normal", "high", "low")
TYPES = {MNN.expr.float: np.float32, MNN.expr.int: np.int32, MNN.expr.uint8: np.uint8}


def describe(options: dict[str, str]) -> dict[str, Any]:
    if options.get("precision", "normal") not in PRECISIONS:
        raise ValueError(f"precision takes {', '.join(PRECISIONS)}")
    arithmetic = "float16" if options.get("precision") == "low" else "float32"
    if options.get("fp16", "0") != "0":
        arithmetic += ",weights=float16"
    return {
        "name": f"MNN {MNN.version()}",
        "arithmetic": arithmetic,
        "options": ("precision", "optimizeLevel", "optimizePrefer", "fp16"),
    }


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    converted = path + ".mnn"
    flags = [f"--{key}={value}" for key, value in options.items() if key != "precision"]
    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", path, "--MNNModel", converted, *flags])
    if not os.path.exists(converted):
        raise RuntimeError("its converter wrote no model")
    precision = PRECISIONS.index(options.get("precision", "normal"))
    manager = MNN.nn.create_runtime_manager(({"backend": 0, "precision": precision},))
    module = MNN.nn.load_module_from_file(converted, [], [], runtime_manager=manager)
    info = module.get_info()

    def run(inputs: dict[str, Any]) -> dict[str, Any]:
        feeds = []
        for name, port in zip(info["inputNames"], info["inputs"], strict=True):
            if port.dtype not in TYPES:
                raise TypeError(f"its Python binding takes no {inputs[name].dtype}")
            array = np.ascontiguousarray(inputs[name], TYPES[port.dtype])
            feed = MNN.expr.const(array, list(inputs[name].shape), MNN.expr.NCHW, port.dtype)
            feeds.append(MNN.expr.convert(feed, port.data_format))
        results = module.forward(feeds)
        if not results:
            raise RuntimeError("it computed nothing")
        return {
            name: read(result) for name, result in zip(info["outputNames"], results, strict=True)
        }

    return run


def read(result: Any) -> Any:
    plain = MNN.expr.convert(result, MNN.expr.NCHW)
    return np.array(plain.read()).reshape(plain.shape)
