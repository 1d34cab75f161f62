"""`onnxprobe check` beside Polygraphy saving every layer and then comparing with what it saved."""

import tempfile
from pathlib import Path

from common import ONNXPROBE, Command, measure, network, print_comparison, tool

for title, name in ("ResNet-50", "resnet50"), ("ViT-B/16", "vit_b_16"):
    model, _, _ = network(name)
    ours = measure([ONNXPROBE, "check", model], repeat=5)
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "layers.json"
        run: Command = [tool("polygraphy"), "run", model, "--onnxrt", "--onnx-outputs", "*"]
        peer = measure([*run, "--save-outputs", saved], [*run, "--load-outputs", saved], repeat=1)
    print_comparison(f"check {title}", ours, "Polygraphy", peer)
