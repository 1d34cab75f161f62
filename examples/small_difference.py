"""Writes model.onnx and inputs.npz, with a framework's right outputs and outputs 0.05% off."""

import numpy as np
import onnx

from networks import normal, parse

x, w = normal(4, 512), normal(512, 10)
text = "dense (float[4,512] x) => (float[4,10] y) { y = MatMul(x, w) }"
onnx.save(parse(text, {"w": w}), "model.onnx")
np.savez("inputs.npz", x=x)
y = (x[:, :, None] * w).cumsum(1)[:, -1]  # float32, added in another order than the runtime's
np.savez("right.npz", y=y)
np.savez("wrong.npz", y=y * np.float32(1.0005))
