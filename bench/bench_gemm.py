"""A float64 MatMul on the simulator, beside OpenBLAS's dgemm through NumPy."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path

# OpenBLAS reads these as it loads. Left to itself, it picks its best kernel for this CPU.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ["OPENBLAS_NUM_THREADS"] = "2"

import numpy as np
import onnx
import onnx.parser
from threadpoolctl import threadpool_info  # type: ignore[import-untyped]

from bench_simulator import best_seconds, simulator_seconds

SHAPES = [(512, 512, 512), (1024, 1024, 1024), (2048, 2048, 2048), (197, 3072, 768)]
ROUNDS = 3


def compare(folder: Path, m: int, n: int, k: int) -> None:
    rng = np.random.default_rng(0)
    a, b, c = rng.standard_normal((m, k)), rng.standard_normal((k, n)), np.empty((m, n))
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        g (double[{m},{k}] a, double[{k},{n}] b) => (double[{m},{n}] c) {{ c = MatMul(a, b) }}"""
    model, inputs = folder / "product.onnx", folder / "inputs.npz"
    onnx.save(onnx.parser.parse_model(text), model)
    np.savez(inputs, a=a, b=b)
    repeat = min(max(10**10 // (m * n * k), 3), 30)
    ours, peer = [], []
    for _ in range(ROUNDS):
        ours.append(simulator_seconds(model, inputs, repeat))
        peer.append(best_seconds(partial(np.matmul, a, b, out=c), repeat))
        time.sleep(0.2)  # until OpenBLAS's threads stop spinning
    work = 2e-9 * m * n * k
    print(
        f"{m} x {n} x {k}: simulator {work / min(ours):.0f} GFLOP/s,"
        f" OpenBLAS {work / min(peer):.0f}; {min(peer) / min(ours):.0%} of it (target 90%)",
        flush=True,
    )


def main() -> None:
    (blas,) = (entry for entry in threadpool_info() if entry["internal_api"] == "openblas")
    print("OpenBLAS {version} with its {architecture} kernel, {num_threads} threads".format(**blas))
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            compare(Path(folder), *shape)


if __name__ == "__main__":
    main()
