"""The peak of `check`, with its worker, on large weights and on large tensors."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from common import ONNXPROBE, Command, Cost, measure

# isort: split
# This lies in tests/, which `common` puts on the path.
from support.large_models import write_segmenter, write_stack

BLOCKS, WIDTH, LIMIT_MIB = 38, 4096, 1024
BUDGET = f"--max-memory={LIMIT_MIB}M"
IMAGE = (1200, 960)


def show(job: str, cost: Cost, yardstick_mib: float, yardstick: str) -> None:
    share = cost.peak_mib / yardstick_mib
    print(f"{job}: {cost.peak_mib:.0f} MiB, {share:.2f} of {yardstick}; {cost.seconds:.3g} s")


def weights(folder: Path) -> None:
    """Exit status 0 says that every node was checked."""
    model = write_stack(folder / "model.onnx", BLOCKS, WIDTH)
    size = f"{Path(f'{model}.data').stat().st_size / 1e9:.2f} GB of weights"
    check: Command = [ONNXPROBE, "check", model, "--dim=batch=64", BUDGET]
    show(f"check {size}", measure(check, repeat=0), LIMIT_MIB, "the limit")
    against = measure([*check, "--against", model], repeat=0)
    show(f"check --against, {size} each", against, LIMIT_MIB, "the limit")


def tensors(folder: Path) -> None:
    model = write_segmenter(folder / "segmenter.onnx", *IMAGE)
    given, dump = folder / "x.npy", folder / "dump.npz"
    np.save(given, np.random.default_rng(0).standard_normal((1, 64, *IMAGE), "f4"))
    run = measure([ONNXPROBE, "run", model, "-i", given], repeat=0)
    print(f"run of four nodes at 1x64x{IMAGE[0]}x{IMAGE[1]}: {run.peak_mib:.0f} MiB")
    measure([ONNXPROBE, "trace", model, "-i", given, "-o", dump], repeat=0)
    sides: list[Command] = [[], ["--against", model], ["--recording", dump]]
    for side in sides:
        job = " ".join(map(str, ["check", *side[:1]]))
        check: Command = [ONNXPROBE, "check", model, "-i", given, *side]
        show(job, measure(check, repeat=0), run.peak_mib, "run's")
        show(f"{job} {BUDGET}", measure([*check, BUDGET], repeat=0), LIMIT_MIB, "the limit")


if __name__ == "__main__":
    for each in weights, tensors:
        if each.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                each(Path(name))
