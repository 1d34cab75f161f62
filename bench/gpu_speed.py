"""ResNet-50 on the simulator, on a CUDA GPU and on the CPU. `make test-gpu` runs it."""

import tempfile
from pathlib import Path

import numpy as np

from bench_simulator import THREADS, simulator_seconds
from common import network

TARGET = 10


def main() -> None:
    model, inputs, _ = network("resnet50")
    seconds, logits = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        for device in ("cpu", "cuda"):
            output = Path(folder, f"{device}.npz")
            flags = ("--device", device, "-o", str(output))
            seconds[device] = simulator_seconds(model, inputs, 10, *flags)
            (logits[device],) = np.load(output).values()
    # Each layer is rounded to float32, where another order of adding now and then flips a bit.
    np.testing.assert_allclose(logits["cuda"], logits["cpu"], 0, 1e-5 * abs(logits["cpu"]).max())
    print(
        f"ResNet-50, {THREADS} threads: CPU {seconds['cpu'] * 1000:.1f} ms,"
        f" GPU {seconds['cuda'] * 1000:.1f} ms;"
        f" {seconds['cpu'] / seconds['cuda']:.1f} times as fast (target {TARGET})"
    )


if __name__ == "__main__":
    main()
