"""How much of eval's time is inference, on ResNet-18 and JPEG files of ImageNet's usual size."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from common import ONNXPROBE, Command, measure, network

IMAGES = int(sys.argv[1]) if len(sys.argv) > 1 else 400


def write_images(folder: Path, count: int) -> Path:
    """Smooth shapes under grain, which come to about 100 kB a file, as photographs there do."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    for i in range(count):
        coarse = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8))
        pixels = np.asarray(coarse.resize((500, 375))) + rng.normal(0, 12, (375, 500, 1))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"{i}.jpg", quality=92)
    return folder


def timed_report(command: Command) -> tuple[float, Any]:
    started = time.perf_counter()
    done = subprocess.run([*command, "--json"], capture_output=True, check=True)
    return time.perf_counter() - started, json.loads(done.stdout)


def main() -> None:
    model, _, _ = network("resnet18")
    with tempfile.TemporaryDirectory() as scratch:
        many = write_images(Path(scratch, "many"), IMAGES)
        few = write_images(Path(scratch, "few"), IMAGES // 4)
        evaluate: Command = [ONNXPROBE, "eval", model, "--preset", "imagenet"]
        twice: Command = [*evaluate, "--against", model]
        jobs = {
            "ONNX Runtime twice": [*twice, "--data", many],
            "and the simulator": [*evaluate, "--data", few],
        }
        for name, command in jobs.items():
            seconds, report = timed_report(command)
            print(
                f"eval ResNet-18, {name}: {report['samples']} images in {seconds:.3g} s,"
                f" {report['seconds']['inference'] / seconds:.1%} of it in inference",
                flush=True,
            )
        peaks = [measure([*twice, "--data", data], repeat=0).peak_mib for data in (few, many)]
        print(f"eval memory: {peaks[0]:.0f} MiB, and {peaks[1]:.0f} MiB for four times the images")


if __name__ == "__main__":
    main()
