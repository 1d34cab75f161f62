"""Saving every layer's value: `onnxprobe trace` beside Polygraphy."""

import tempfile
from pathlib import Path

from common import ONNXPROBE, POLYGRAPHY, Command, measure, network, print_comparison


def compare(title: str, name: str, folder: Path, repeat: int) -> None:
    model, _, _ = network(name)
    ours: Command = [ONNXPROBE, "trace", model, "-o", folder / "layers.npz"]
    peer: Command = [*POLYGRAPHY, "run", model, "--onnxrt", "--onnx-outputs", "mark", "all"]
    peer += ["--save-outputs", folder / "layers.json"]
    print_comparison(f"trace {title}", measure(ours), "Polygraphy", measure(peer, repeat=repeat))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compare("ResNet-50", "resnet50", Path(scratch), repeat=1)
        compare("ViT-B/16", "vit_b_16", Path(scratch), repeat=0)
