"""The simulator on a CUDA GPU and on all CPUs, at a batch of 32. `make test-gpu` runs it."""

import os
import tempfile
from pathlib import Path

import numpy as np
import torch

from bench_simulator import simulator_seconds

TARGET = 10
BATCH = 32


def export(name: str, folder: Path) -> tuple[Path, Path]:
    from support import zoo_modules

    model, inputs = folder / "model.onnx", folder / "inputs.npz"
    images = torch.randn(BATCH, 3, 224, 224)
    torch.onnx.export(
        zoo_modules.build(name).module, (images,), model, input_names=["input"], verbose=False
    )
    np.savez(inputs, input=images.numpy())
    return model, inputs


def compare(title: str, name: str, folder: Path) -> None:
    model, inputs = export(name, folder)
    seconds, logits = {}, {}
    for device in ("cpu", "cuda"):
        output = folder / f"{device}.npz"
        flags = ("--device", device, "-o", str(output))
        seconds[device] = simulator_seconds(
            model, inputs, 3, *flags, threads=len(os.sched_getaffinity(0))
        )
        (logits[device],) = np.load(output).values()
    # Each layer is rounded to float32, where another order of adding now and then flips a bit.
    np.testing.assert_allclose(logits["cuda"], logits["cpu"], 0, 1e-5 * abs(logits["cpu"]).max())
    print(
        f"{title}, a batch of {BATCH}: CPU {seconds['cpu'] * 1000:.1f} ms,"
        f" GPU {seconds['cuda'] * 1000:.1f} ms;"
        f" {seconds['cpu'] / seconds['cuda']:.1f} times as fast (target {TARGET})"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare("ResNet-50", "resnet50", Path(scratch))
        compare("ViT-B/16", "vit_b_16", Path(scratch))
