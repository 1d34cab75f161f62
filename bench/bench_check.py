"""`onnxprobe check` beside Polygraphy, beside the first release, and beside its floor.

Polygraphy saves every layer and then compares with what it saved. The floor is one deployed run,
one run with every tensor exposed, and one simulation. On a CPU with AVX-512 all of it runs again
with that hidden from every program.
"""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from common import (
    ONNXPROBE,
    POLYGRAPHY,
    ROOT,
    Command,
    Cost,
    first_release,
    measure,
    network,
    print_comparison,
)

ROUNDS = 7


def beside_first_release(job: str, words: Command) -> Cost:
    """The two take turns, since a machine's speed drifts."""
    commands = ONNXPROBE, first_release()
    rounds = [[measure([command, *words]) for command in commands] for _ in range(ROUNDS)]
    ours, old = (
        Cost(statistics.median(c.seconds for c in costs), max(c.peak_mib for c in costs))
        for costs in zip(*rounds, strict=True)
    )
    print_comparison(job, ours, "3cfe719", old)
    ratios = sorted(first.seconds / now.seconds for now, first in rounds)
    print(
        f"{job}: round by round, {statistics.median(ratios):.2f} times as fast"
        f" ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )
    return ours


def compare(cpu: str, models: dict[str, Path], second_export: Path, folder: Path) -> None:
    for title, model in models.items():
        job = f"{cpu}, check {title}"
        ours = beside_first_release(job, ["check", model])
        saved = folder / "layers.json"
        run: Command = [*POLYGRAPHY, "run", model, "--onnxrt", "--onnx-outputs", "*"]
        peer = measure([*run, "--save-outputs", saved], [*run, "--load-outputs", saved], repeat=1)
        print_comparison(job, ours, "Polygraphy", peer)
        floor = measure(
            [ONNXPROBE, "run", model],
            [ONNXPROBE, "trace", model],
            [ONNXPROBE, "run", model, "--engine", "sim"],
        )
        print(f"{job}: {ours.seconds / floor.seconds:.2f} times its floor")
    pair: Command = ["check", models["ResNet-50"], "--against", second_export]
    beside_first_release(f"{cpu}, check two exports of ResNet-50", pair)


def hide_avx512(folder: Path) -> bool:
    library = folder / "hide_avx512.so"
    source = ROOT / "bench/hide_avx512.c"
    subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library], check=True)
    os.environ["LD_AUDIT"] = os.environ["LD_PRELOAD"] = str(library)
    return subprocess.run(["true"], check=False).returncode == 0


models = {"ResNet-50": network("resnet50")[0], "ViT-B/16": network("vit_b_16")[0]}
second_export = network("resnet50", "torchscript")[0]
has_avx512 = "avx512f" in Path("/proc/cpuinfo").read_text()
with tempfile.TemporaryDirectory() as name:
    compare("AVX-512" if has_avx512 else "this CPU", models, second_export, Path(name))
    if has_avx512 and hide_avx512(Path(name)):
        compare("AVX2", models, second_export, Path(name))
    elif has_avx512:
        print("AVX2: not measured, since this machine cannot make CPUID fault")
