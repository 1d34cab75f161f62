"""Checks a small network twice: as it is, and after a conversion that got one attribute wrong.

Usage: demo.py ONNXPROBE FOLDER
"""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser

NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
classifier (float[1,3,32,32] image) => (float[1,10] logits) {
    conv1 = Conv<pads = [1, 1, 1, 1]>(image, w1, b1)
    relu1 = Relu(conv1)
    pool1 = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1],
                        count_include_pad = COUNTS_PADDING>(relu1)
    conv2 = Conv<pads = [1, 1, 1, 1]>(pool1, w2, b2)
    relu2 = Relu(conv2)
    pool2 = GlobalAveragePool(relu2)
    flat = Flatten(pool2)
    logits = Gemm(flat, w3, b3)
}
"""
WEIGHT_SHAPES = {
    "w1": (16, 3, 3, 3),
    "b1": (16,),
    "w2": (32, 16, 3, 3),
    "b2": (32,),
    "w3": (32, 10),
    "b3": (10,),
}


def write_network(path: Path, counts_padding: bool) -> Path:
    model = onnx.parser.parse_model(NETWORK.replace("COUNTS_PADDING", str(int(counts_padding))))
    for node in model.graph.node:
        node.name = node.output[0]
    random = np.random.default_rng(0)
    for name, shape in WEIGHT_SHAPES.items():
        values = random.normal(scale=0.2, size=shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    path.write_bytes(model.SerializeToString())
    return path


def show(heading: str, command: list[str | Path], expected_status: int) -> None:
    print(f"\n# {heading}\n$ {shlex.join(map(str, command))}", flush=True)
    status = subprocess.run(command, check=False).returncode
    print(f"(exit status {status})")
    if status != expected_status:
        sys.exit(f"The demo expected exit status {expected_status}.")


def main(onnxprobe: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    original = write_network(folder / "original.onnx", counts_padding=True)
    converted = write_network(folder / "converted.onnx", counts_padding=False)
    show(
        "A correct network: does ONNX Runtime compute it right?", [onnxprobe, "check", original], 0
    )
    show(
        "A conversion that lost count_include_pad: which node is wrong?",
        [onnxprobe, "check", converted, "--against", original],
        1,
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
