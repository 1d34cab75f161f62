"""Makes docs/images/check-report.png: ResNet-18 on a made-up chip that pads one Conv wrongly.

Run it with .venv/bin/python after `make setup`.
"""

import importlib
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))
browser, faults, zoo = (
    importlib.import_module(f"support.{name}") for name in ("browser", "faults", "zoo")
)

GUILTY = "/layer2/layer2.1/conv1/Conv"
WIDTH = 1180


def pad_with_edge(model: onnx.ModelProto) -> None:
    nodes = model.graph.node
    index, conv = next((i, node) for i, node in enumerate(nodes) if node.name == GUILTY)
    next(attr for attr in conv.attribute if attr.name == "pads").ints[:] = [0, 0, 0, 0]
    model.graph.initializer.append(numpy_helper.from_array(np.array([0, 0, 1, 1] * 2), "pads"))
    pad = helper.make_node("Pad", [conv.input[0], "pads"], ["padded"], mode="edge")
    conv.input[0] = "padded"
    nodes.insert(index, pad)


def write_report(folder: Path) -> Path:
    network = zoo.get("resnet18", "torchscript")
    chip = onnx.load(network.model)
    pad_with_edge(chip)
    dump = faults.all_tensors(chip, dict(np.load(network.inputs)))
    copies = {node.output[0] for node in chip.graph.node if node.op_type in ("Pad", "Identity")}
    np.savez(folder / "chip.npz", **{name: dump[name] for name in dump if name not in copies})
    (folder / "resnet18.onnx").symlink_to(network.model)
    arguments = ["resnet18.onnx", "-i", network.inputs, "--recording", "chip.npz"]
    command = [ROOT / "build/onnxprobe", "check", *arguments, "--html", "report.html"]
    if subprocess.run(command, cwd=folder, check=False).returncode != 1:
        sys.exit("the check did not find the fault")
    return folder / "report.html"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, browser.chromium() as chromium:
        page = chromium.new_page(viewport={"width": WIDTH, "height": 1400})
        page.goto(write_report(Path(folder)).as_uri())
        last = page.locator("#inspector").bounding_box()
        height = last["y"] + last["height"] + 14
        shot = page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": height})
    target = ROOT / "docs/images/check-report.png"
    target.parent.mkdir(exist_ok=True)
    picture = Image.open(io.BytesIO(shot)).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(target, optimize=True)


if __name__ == "__main__":
    main()
