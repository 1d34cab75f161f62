"""Writes full.onnx, and half.onnx from ONNX Runtime's converter, whose norm overflows."""

import numpy as np
import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16

from networks import normal, parse

TEXT = """block (float[2,32] x) => (float[2,8] y) {
    hidden = MatMul(x, w1)
    square = Mul(hidden, hidden)
    mean = ReduceMean<axes = [1]>(square)
    rms = Sqrt(mean)
    normed = Div(hidden, rms)
    y = MatMul(normed, w2)
}"""

model = parse(TEXT, {"w1": normal(32, 32, scale=40), "w2": normal(32, 8, scale=0.2)})
onnx.save(model, "full.onnx")
onnx.save(convert_float_to_float16(model, keep_io_types=True), "half.onnx")
np.savez("inputs.npz", x=normal(2, 32))
