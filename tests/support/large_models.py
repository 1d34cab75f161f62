"""Correct models of any size, for the tests and the benchmarks of scale."""

import itertools
from pathlib import Path

import numpy as np
from onnx import TensorProto

from support.helpers import make_model, node, save


def _block(at, source, target):
    """Five nodes that the optimiser fuses, and whose result stays near their input's size."""
    return [
        node("MatMul", [source, f"w{at}"], [f"m{at}"]),
        node("Add", [f"m{at}", f"b{at}"], [f"a{at}"]),
        node("Tanh", [f"a{at}"], [f"t{at}"]),
        node("Mul", [f"t{at}", "half"], [f"h{at}"]),
        node("Add", [f"h{at}", "x"], [target]),
    ]


def write_stack(path, blocks, width):
    """y = x + tanh(y @ w + b) / 2, `blocks` times. Each w lies in PATH.data, and is the only thing
    that is ever in memory. Tensor `r7` is the result of block 7."""
    path = Path(path)
    rng = np.random.default_rng(0)
    ends = ["x", *(f"r{at}" for at in range(blocks - 1)), "y"]
    nodes = [n for at, pair in enumerate(itertools.pairwise(ends)) for n in _block(at, *pair)]
    small = {f"b{at}": rng.random(width, "f4") - 0.5 for at in range(blocks)}
    shape = ["batch", width]
    model = make_model(nodes, {"x": shape}, {"y": shape}, small | {"half": np.float32(0.5)})
    with open(f"{path}.data", "wb") as data:
        for at in range(blocks):
            weight = model.graph.initializer.add(name=f"w{at}", dims=[width, width])
            weight.data_type, weight.data_location = TensorProto.FLOAT, TensorProto.EXTERNAL
            place = {"location": f"{path.name}.data", "offset": data.tell(), "length": 4 * width**2}
            for key, value in place.items():
                weight.external_data.add(key=key, value=str(value))
            values = rng.random((width, width), "f4")
            values -= 0.5
            values *= 3 / width**0.5
            data.write(values.data)
    return save(path, model)


def write_segmenter(path, height, width, **fault):
    """Four nodes whose every tensor is [1, 64, height, width]. `fault` goes to the pooling."""
    rng = np.random.default_rng(0)
    weights = {"w": rng.normal(0, 1 / 24, (64, 64, 3, 3)).astype("f4")}
    nodes = [
        node("Conv", "x w", "c", pads=[1] * 4),
        node("Relu", "c", "r"),
        node("AveragePool", "r", "p", kernel_shape=[3, 3], pads=[1] * 4, **fault),
        node("Add", "p x", "y"),
    ]
    shape = [1, 64, height, width]
    return save(path, make_model(nodes, {"x": shape}, {"y": shape}, weights))
