"""OpenCV's dnn module. The options are engine=new|classic, target=CPU|OPENCL|... and winograd=0."""

from collections.abc import Callable
from typing import Any

import cv2

OPTIONS = ("engine", "backend", "target", "winograd")


def constant(options: dict[str, str], key: str, prefix: str) -> int:
    name = prefix + options[key].upper()
    if not hasattr(cv2.dnn, name):
        known = [name.removeprefix(prefix) for name in dir(cv2.dnn) if name.startswith(prefix)]
        raise ValueError(f"{key} takes {', '.join(known)}, not {options[key]}")
    return int(getattr(cv2.dnn, name))


def describe(options: dict[str, str]) -> dict[str, Any]:
    for key, prefix in zip(OPTIONS, ("ENGINE_", "DNN_BACKEND_", "DNN_TARGET_"), strict=False):
        if key in options:
            constant(options, key, prefix)
    halved = options.get("target", "").upper().endswith("FP16")
    return {
        "name": f"OpenCV {cv2.__version__}",
        "arithmetic": "float16" if halved else "float32",
        "options": OPTIONS,
    }


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    chosen = [constant(options, "engine", "ENGINE_")] if "engine" in options else []
    net = cv2.dnn.readNetFromONNX(path, *chosen)
    if "backend" in options:
        net.setPreferableBackend(constant(options, "backend", "DNN_BACKEND_"))
    if "target" in options:
        net.setPreferableTarget(constant(options, "target", "DNN_TARGET_"))
    if "winograd" in options:
        net.enableWinograd(options["winograd"] != "0")
    names = net.getUnconnectedOutLayersNames()

    def run(inputs: dict[str, Any]) -> dict[str, Any]:
        for name, array in inputs.items():
            # A plain array of three axes would be taken for an image with channels.
            net.setInput(cv2.Mat(array, wrap_channels=False), name)
        return dict(zip(names, net.forward(names), strict=True))

    return run
