"""Writes pool.onnx, whose last windows hang over the padding. OpenVINO gets those wrong."""

import onnx

from networks import normal, parse

TEXT = """pooled (float[1,3,8,8] x) => (float[1,4,5,5] y) {
    conv = Conv<pads = [1, 1, 1, 1]>(x, w)
    pool = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],
                       ceil_mode = 1, count_include_pad = 1>(conv)
    y = Tanh(pool)
}"""

onnx.save(parse(TEXT, {"w": normal(4, 3, 3, 3, scale=0.2)}), "pool.onnx")
