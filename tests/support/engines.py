"""Flags and models for the tests of runtimes other than ONNX Runtime."""

import shlex
import sys

import numpy as np

from support.helpers import ROOT, make_model, node, random_array

BOARD = ROOT / "tests/support/board.py"
# In float32 on any CPU: OpenVINO picks bfloat16 where there is one, and ncnn float16.
FLOAT32 = {
    "openvino": ["--engine", "openvino", "--engine-option", "INFERENCE_PRECISION_HINT=f32"],
    "opencv": ["--engine", "opencv"],
    "mnn": ["--engine", "mnn"],
    "ncnn": ["--engine=ncnn", "--engine-option=fp16=0", "--engine-option=use_fp16_storage=0"],
}


def board_command(model="{model}", **flaws):
    words = [sys.executable, str(BOARD), str(model), "{inputs}", "{outputs}"]
    return ["--engine", "command:" + shlex.join(words + [f"{k}={v}" for k, v in flaws.items()])]


def board_adapter(**flaws):
    return [f"--engine=python:{BOARD}", *(f"--engine-option={k}={v}" for k, v in flaws.items())]


def chain(count, shape=(2, 16), odd=None):
    """Nodes n0, n1, ... that neither shrink nor magnify an error much. `odd` maps positions to
    other operators."""
    nodes, weights = [], {}
    for at in range(count):
        operator = (odd or {}).get(at) or ("MatMul", "Add", "LeakyRelu", "Mul")[at % 4]
        if operator == "MatMul":
            weights[f"w{at}"] = np.linalg.qr(random_array(16, 16, seed=at))[0]
        elif operator in ("Add", "Mul"):
            weights[f"w{at}"] = (operator == "Mul") + random_array(16, seed=at) / 10
        inputs = [f"t{at}", *([f"w{at}"] if f"w{at}" in weights else [])]
        slope = {"alpha": 0.9} if operator == "LeakyRelu" else {}
        nodes.append(node(operator, inputs, f"t{at + 1}", f"n{at}", **slope))
    return make_model(nodes, {"t0": list(shape)}, {f"t{count}": list(shape)}, weights)


def culprits(report):
    return [(culprit["nodes"], culprit["blame"]) for culprit in report["culprits"]]
