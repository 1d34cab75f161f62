"""Writes float.onnx, data.npy, and int8.onnx, one of whose tensors has an outlier channel."""

import logging
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization

from networks import RANDOM, normal, parse

TEXT = """classifier (float[N,32] x) => (float[N,10] logits) {
    fc1 = MatMul(x, w1)
    act1 = Tanh(fc1)
    fc2 = MatMul(act1, w2)
    act2 = Tanh(fc2)
    logits = MatMul(act2, w3)
}"""

centres = normal(10, 32)
weights = {"w1": normal(32, 32, scale=0.2), "w2": normal(32, 32, scale=0.2)}
weights["w2"][:, 0] *= 400
weights["w3"] = np.linalg.pinv(np.tanh(np.tanh(centres @ weights["w1"]) @ weights["w2"]))
onnx.save(parse(TEXT, weights), "float.onnx")
data = centres[RANDOM.integers(10, size=400)] + normal(400, 32, scale=0.1)
np.save("data.npy", data)


class Calibration:
    batches = iter([{"x": data[:100]}])

    def get_next(self) -> Any:
        return next(self.batches, None)


logging.disable()
unsigned = quantization.QuantType.QUInt8
quantization.quantize_static(
    "float.onnx", "int8.onnx", Calibration(), activation_type=unsigned, weight_type=unsigned
)
