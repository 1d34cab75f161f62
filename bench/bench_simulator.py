"""One inference on the float64 simulator, beside ONNX Runtime in float32 and onnx.reference."""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from common import ONNXPROBE, network

THREADS = 2
ROUNDS = 3
# Inferences in a round, and the most that the simulator may take, in times ONNX Runtime's.
NETWORKS = {"resnet50": (10, 3), "vit_b_16": (4, 3), "mobilenet_v3_small": (100, 5)}


def best_seconds(job: Callable[[], object], repeat: int) -> float:
    """Other work on the machine only ever adds time, so each side counts with its best run."""
    job()
    times = []
    for _ in range(repeat):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


def simulator_seconds(
    model: Path, inputs: Path, repeat: int, *flags: str, threads: int = THREADS
) -> float:
    command = [str(ONNXPROBE), "run", str(model), "-i", str(inputs), "--engine", "sim", "--json"]
    command += ["--threads", str(threads), "--repeat", str(repeat), *flags]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return float(report["latency"]["min"])


def runtime_seconds(model: Path, inputs: Path, repeat: int) -> float:
    """The session ends with the call, so that its spinning threads slow nothing else down."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])
    feeds = dict(np.load(inputs))
    return best_seconds(lambda: session.run(None, feeds), repeat)


def reference_seconds(model: Path, inputs: Path) -> float:
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(str(model))
    feeds = dict(np.load(inputs))
    return best_seconds(lambda: evaluator.run(None, feeds), 1)


def main(names: list[str]) -> None:
    for name in names:
        repeat, target = NETWORKS[name]
        model, inputs, _ = network(name)
        rounds = [
            (simulator_seconds(model, inputs, repeat), runtime_seconds(model, inputs, repeat))
            for _ in range(ROUNDS)
        ]
        ours, runtime = map(min, zip(*rounds, strict=True))
        reference = reference_seconds(model, inputs)
        print(
            f"{name}, {THREADS} threads: simulator {ours * 1000:.1f} ms;"
            f" ONNX Runtime {runtime * 1000:.1f} ms, {ours / runtime:.2f} times its time"
            f" (target {target}); onnx.reference {reference * 1000:.0f} ms,"
            f" {reference / ours:.0f} times as fast",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(NETWORKS))
