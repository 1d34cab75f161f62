"""`diff` beside onnx-diff and diffonnx, and its growth with the number of nodes."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from common import ONNXPROBE, measure, network, print_comparison, tool

SIZES = (1_000, 10_000, 100_000)


def retrained(source: Path, target: Path) -> Path:
    """Every value of every weight differs, which is the most work."""
    model = onnx.load(source)
    generator = np.random.default_rng(0)
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT:
            values = numpy_helper.to_array(weight)
            noise = generator.standard_normal(values.shape, np.float32)
            weight.raw_data = (values + np.float32(0.01) * noise).tobytes()
    onnx.save(model, target)
    return target


def beside_peers(folder: Path) -> None:
    a, _, _ = network("resnet50")
    b = retrained(a, folder / "retrained.onnx")
    ours = measure([ONNXPROBE, "diff", a, b], repeat=9, statuses=(1,))
    for title, program in (("onnx-diff", "onnxdiff"), ("diffonnx", "diffonnx")):
        peer = measure([tool(program), a, b], repeat=1)
        print_comparison("diff ResNet-50 and a retrained copy", ours, title, peer)


def growth(folder: Path) -> None:
    from support.diff_cases import tower

    a, b = folder / "a.onnx", folder / "b.onnx"
    for title, prefix, share in (("equal", "a", 0), ("all renamed, 1% of blocks edited", "b", 400)):
        for nodes in SIZES:
            onnx.save(tower(nodes, "a"), a)
            onnx.save(tower(nodes, prefix, share and nodes // share), b)
            cost = measure([ONNXPROBE, "diff", a, b], statuses=(int(share > 0),))
            print(
                f"diff {nodes:,} nodes, {title}: {cost.seconds:.3g} s, {cost.peak_mib:.0f} MiB;"
                f" {cost.seconds / nodes * 1e6:.1f} microseconds a node",
                flush=True,
            )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        beside_peers(Path(folder))
        growth(Path(folder))


if __name__ == "__main__":
    main()
