"""How much longer each command takes on 100,000 nodes than on 10,000.

ONNX Runtime's time to make one session of the whole model grows faster than the model, so the
processor time of the command without its worker is shown beside the time of the whole process.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from common import ONNXPROBE, Command

# isort: split
# This lies in tests/, which `common` puts on the path.
from support.large_models import write_stack

JOBS = {
    "inspect": "inspect model.onnx",
    "run, simulator": "run model.onnx -i x.npy --engine sim",
    "trace": "trace model.onnx -i x.npy -o layers.npz",
    "trace, simulator": "trace model.onnx -i x.npy --engine sim --write-shapes shapes.onnx",
    "edit": "edit model.onnx -o edited.onnx --select op=Tanh --insert-after Relu",
    "extract": "extract model.onnx -o part.onnx --from x --from r7 --to y",
    "diff": "diff model.onnx edited.onnx",
    "plot": "plot model.onnx -o graph.dot",
    "eval, simulator": "eval model.onnx --against model.onnx --data x.npy --engine sim",
    "check, in windows": "check model.onnx -i x.npy --max-memory 1M",
    "check, --timeout 2": "check model.onnx -i x.npy --timeout 2 --allow-unchecked",
    "check, one session": "check model.onnx -i x.npy",
    "run, one session unoptimised": "run model.onnx -i x.npy --ort-level none",
}


def seconds(words: str, folder: Path) -> tuple[float, float]:
    """Of the whole process, and on the processor in the command's main thread."""
    started = time.perf_counter()
    command: Command = [ONNXPROBE, *words.split()]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        whole = time.perf_counter() - started
        nanoseconds = Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]
    if process.returncode != words.startswith("diff"):
        raise RuntimeError(f"onnxprobe {words} exited with {process.returncode}")
    return whole, int(nanoseconds) / 1e9


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        for folder, nodes in (small, 10_000), (large, 100_000):
            folder.mkdir()
            write_stack(folder / "model.onnx", nodes // 5, 8)
            np.save(folder / "x.npy", np.random.default_rng(0).standard_normal((8, 8), "f4"))
        for name, words in JOBS.items():
            if sys.argv[1:] and words.split()[0] not in sys.argv[1:]:
                continue
            before = np.mean([seconds(words, small) for _ in range(3)], axis=0)
            after = seconds(words, large)
            print(
                f"{name}: {before[0]:.3g} s on 10,000 nodes, {after[0]:.3g} s on 100,000:"
                f" {after[0] / before[0]:.1f} times as long;"
                f" without the worker {after[1]:.3g} s, {after[1] / before[1]:.1f} times",
                flush=True,
            )


if __name__ == "__main__":
    main()
