"""`extract` beside `polygraphy surgeon extract`, on the middle of ResNet-50."""

import json
import subprocess
import tempfile
from pathlib import Path

from common import ONNXPROBE, POLYGRAPHY, measure, network, print_comparison


def main() -> None:
    model, _, _ = network("resnet50")
    listing = subprocess.check_output([ONNXPROBE, "inspect", model, "--select=op=Relu", "--json"])
    relus = [node["outputs"][0]["name"] for node in json.loads(listing)["nodes"]]
    # The ends of the first and the third stage.
    start, end = relus[9], relus[39]
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "ours.onnx"), Path(folder, "theirs.onnx")
        cost = measure([ONNXPROBE, "extract", model, "-o", ours, "--from", start, "--to", end])
        cut = ["--inputs", f"{start}:auto:auto", "--outputs", f"{end}:auto"]
        peer = measure([*POLYGRAPHY, "surgeon", "extract", model, "-o", theirs, *cut])
    print_comparison("extract from ResNet-50", cost, "Polygraphy", peer)


if __name__ == "__main__":
    main()
