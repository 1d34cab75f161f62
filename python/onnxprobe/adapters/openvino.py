"""OpenVINO. The options are its properties, such as INFERENCE_PRECISION_HINT=f32, and `device`."""

import functools
import sys
from collections.abc import Callable
from typing import Any

# Importing openvino imports its converter, which reports the import to its makers.
sys.modules["openvino_telemetry"] = sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

ARITHMETIC = {"f16": "float16", "bf16": "bfloat16"}
core = functools.cache(openvino.Core)


def settings(options: dict[str, str]) -> tuple[str, dict[str, str]]:
    properties = dict(options)
    return properties.pop("device", "CPU").upper(), properties


def describe(options: dict[str, str]) -> dict[str, Any]:
    device, properties = settings(options)
    x = openvino.opset13.parameter([1, 8], openvino.Type.f32)
    compiled = core().compile_model(
        openvino.Model(openvino.opset13.relu(x), [x]), device, properties
    )
    # AUTO and HETERO leave the precision to the devices that they choose.
    if "INFERENCE_PRECISION_HINT" in compiled.get_property("SUPPORTED_PROPERTIES"):
        precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    else:
        chosen = compiled.get_property("EXECUTION_DEVICES")[0].strip("()")
        default = core().get_property(chosen, "INFERENCE_PRECISION_HINT").get_type_name()
        precision = properties.get("INFERENCE_PRECISION_HINT", default)
    return {
        "name": f"OpenVINO {openvino.__version__.split('-')[0]} on {device}",
        "arithmetic": ARITHMETIC.get(precision, "float32"),
    }


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], dict[str, Any]]:
    compiled = core().compile_model(core().read_model(path), *settings(options))
    request = compiled.create_infer_request()
    taken = {name for port in compiled.inputs for name in port.get_names()}

    def run(inputs: dict[str, Any]) -> dict[str, Any]:
        results = request.infer({name: inputs[name] for name in inputs if name in taken})
        return {name: results[port] for port in compiled.outputs for name in port.get_names()}

    return run
