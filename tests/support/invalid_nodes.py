"""Calls that the validator must refuse, by the words that it must use."""

import numpy as np


def zeros(*shape):
    return np.zeros(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


W = {"w": zeros(8, 3, 3, 3)}
INVALID = {
    "bias has 5 values but the weight has 8 output": ("Conv(x, w, b)", {**W, "b": zeros(5)}),
    "the input has 3 channels": ("Conv(x, w)", {"w": zeros(8, 4, 3, 3)}),
    "does not divide": ("Conv<group=3>(x, w)", {"w": zeros(8, 1, 3, 3)}),
    "differ in rank": ("Conv(x, w)", {"w": zeros(8, 3, 3)}),
    "kernel_shape is [5,5]": ("Conv<kernel_shape=[5,5]>(x, w)", W),
    "pads has 2 values": ("Conv<pads=[1,1]>(x, w)", W),
    "strides holds 0": ("Conv<strides=[0,1]>(x, w)", W),
    'the nearest is "SAME_UPPER"': ('Conv<auto_pad="SAME_UPER">(x, w)', W),
    "the weight has 6 output": (
        "ConvTranspose<group=3>(x, w, b)",
        {"w": zeros(3, 2, 3, 3), "b": zeros(2)},
    ),
    'the nearest is "ceil_mode"': ("MaxPool<kernel_shape=[2,2], ceil_model=1>(x)", {}),
    "kernel_shape is missing": ("MaxPool(x)", {}),
    "kernel_shape has 1 values": ("AveragePool<kernel_shape=[2]>(x)", {}),
    "is of type float, but must be int": ("Softmax<axis=1.0>(x)", {}),
    "axis holds 4": ("Softmax<axis=4>(x)", {}),
    "axes holds -5": ("ReduceSum(x, a)", {"a": ints(-5)}),
    "at opset 17 that is input 1": ("ReduceSum<axes=[1]>(x)", {}),
    "input_var has 4 values": (
        "BatchNormalization(x, s, s, s, v)",
        {"s": zeros(3), "v": zeros(4)},
    ),
    "the inner sizes are 8 and 7": ("MatMul(x, w)", {"w": zeros(7, 2)}),
    "the result has 2 columns": (
        "Gemm<transB=1>(a, w, c)",
        {"a": zeros(1, 7), "w": zeros(2, 7), "c": zeros(7)},
    ),
    "do not broadcast": ("Add(x, w)", {"w": zeros(3)}),
    "must have the same type": ("Add(x, w)", {"w": ints(1)}),
    "is int64, which is not allowed": ("Sigmoid(w)", {"w": ints(1)}),
    "it has 2 inputs": ("Relu(x, x)", {}),
    "each of 0 to 3 once": ("Transpose<perm=[0,1,1,2]>(x)", {}),
    "perm has 2 values": ("Transpose<perm=[1,0]>(x)", {}),
    "cannot be joined": ("Concat<axis=1>(x, w)", {"w": zeros(1, 3, 8, 9)}),
    "do not fit the shape [5,-1]": ("Reshape(x, s)", {"s": ints(5, -1)}),
    "-1 more than once": ("Reshape(x, s)", {"s": ints(-1, -1)}),
    "pads has 4 values": ("Pad(x, p)", {"p": ints(1, 1, 1, 1)}),
    "scales has 2 values": ('Resize(x, "", s)', {"s": zeros(2)}),
    'the nearest is "linear"': ('Resize<mode="bilinear">(x, "", s)', {"s": zeros(4)}),
    "no element type": ("Cast<to=99>(x)", {}),
}
