"""`onnxprobe check` beside Polygraphy, beside the first release, and beside its floor.

Polygraphy saves every layer and then compares with what it saved. The floor is one deployed run,
one run with every tensor exposed, and one simulation.
"""

import tempfile
from pathlib import Path

from common import ONNXPROBE, POLYGRAPHY, Command, first_release, measure, network, print_comparison

for title, name in ("ResNet-50", "resnet50"), ("ViT-B/16", "vit_b_16"):
    model, _, _ = network(name)
    ours = measure([ONNXPROBE, "check", model], repeat=5)
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "layers.json"
        run: Command = [*POLYGRAPHY, "run", model, "--onnxrt", "--onnx-outputs", "*"]
        peer = measure([*run, "--save-outputs", saved], [*run, "--load-outputs", saved], repeat=1)
    print_comparison(f"check {title}", ours, "Polygraphy", peer)
    old = measure([first_release(), "check", model], repeat=5)
    print_comparison(f"check {title}", ours, "3cfe719", old)
    floor = measure(
        [ONNXPROBE, "run", model],
        [ONNXPROBE, "trace", model],
        [ONNXPROBE, "run", model, "--engine", "sim"],
    )
    print(f"check {title}: {ours.seconds / floor.seconds:.2f} times its floor")

exports = network("resnet50")[0], network("resnet50", "torchscript")[0]
pair: Command = ["check", exports[0], "--against", exports[1]]
ours, old = (measure([command, *pair], repeat=5) for command in (ONNXPROBE, first_release()))
print_comparison("check two exports of ResNet-50", ours, "3cfe719", old)
