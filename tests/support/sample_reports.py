"""Calls of every command whose JSON reports, taken together, hold every key."""

import warnings

import numpy as np
import onnx
from PIL import Image

from support.helpers import cli_json, make_model, node, random_array, run_ort, save
from support.real_faults import arguments
from support.small_models import graph, named

WEIGHTS = {"w": random_array(16, 16) / 2, "v": random_array(16, 8, seed=1) / 4}
X = {"x": random_array(4, 16, seed=2)}
LAYERS = "h = MatMul x w; r = LeakyRelu h alpha=0.5; y = MatMul r v"
BRANCHES = """g (float[N,16] x, bool c) => (float[N,16] y) <float[3] a> {
    a = Log(x)
    y = If(c) <then_branch = t () => (float[N,16] p) { p = Neg(a) },
               else_branch = e () => (float[N,16] q) { q = Abs(a) }> }"""


def write_files(folder):
    right = graph(LAYERS, WEIGHTS, ("N", 16))
    other = graph(
        "h = MatMul x w; r = LeakyRelu h alpha=0.25; t = Tanh r; y = MatMul t v",
        {"w": WEIGHTS["w"] * 1.5, "v": -WEIGHTS["v"]},
        ("N", 16),
    )
    other.producer_name = "another"
    half = graph(
        "c = Cast x to=10; h = MatMul c w; r = LeakyRelu h alpha=0.5; p = MatMul r v;"
        "y = Cast p to=1",
        {name: weight.astype("f2") for name, weight in WEIGHTS.items()},
        ("N", 16),
    )
    inverse = node("Inverse", "x", "y", domain="com.microsoft")
    pieces = make_model([node("SplitToSequence", "x", "s")], {"x": [2, 3]}, {})
    pieces.graph.output.append(onnx.helper.make_tensor_sequence_value_info("s", 1, None))
    contents = {
        "right.onnx": right,
        "other.onnx": other,
        "half.onnx": half,
        "pieces.onnx": pieces,
        "branches.onnx": named(BRANCHES),
        "frozen.onnx": graph("y = Reshape x to", {"to": np.array([1, 16])}, ("N", 16)),
        "invalid.onnx": graph("y = Softmax x axis=5"),
        "unknown.onnx": make_model(
            [inverse], {"x": [8, 8]}, {"y": None}, domains={inverse.domain: 1}
        ),
        "pixels.onnx": graph("p = GlobalAveragePool x; y = Flatten p", shape=(1, 3, 8, 8)),
        "x.npz": X,
        "then.npz": X | {"c": np.array(True)},
        "dump.npz": {"h": X["x"] @ WEIGHTS["w"], "stray": random_array(7)} | run_ort(other, X),
        "data.npy": random_array(200, 16),
        "labels.npy": run_ort(right, {"x": random_array(200, 16)})["y"].argmax(1),
    }
    for name, content in contents.items():
        save(folder / name, content)
    onnx.save(right, folder / "external.onnx", save_as_external_data=True, size_threshold=0)
    for label, colour in enumerate(["red", "lime", "blue"]):
        (folder / f"images/{label}").mkdir(parents=True)
        Image.new("RGB", (8, 8), colour).save(folder / f"images/{label}/a.png")
    (folder / "images/0/broken.png").write_bytes(b"\x89PNG\r\n\x1a\n")


# Each with its exit status.
CALLS = [
    (0, "check right.onnx --html page.html"),
    (0, "check branches.onnx -i then.npz"),
    (0, "check half.onnx -i x.npz --against right.onnx"),
    (1, "check other.onnx -i x.npz --against right.onnx --html page.html"),
    (1, "check right.onnx -i x.npz --recording dump.npz"),
    (1, "check frozen.onnx --samples 3"),
    (2, "check unknown.onnx"),
    (2, "check absent.onnx"),
    (1, "diff right.onnx other.onnx --html page.html"),
    (1, "diff other.onnx half.onnx --threshold 0.01"),
    (1, "diff right.onnx other.onnx --classic"),
    (0, "diff right.onnx right.onnx"),
    (0, "edit right.onnx -o out.onnx --rename h=g --verify"),
    (0, "edit external.onnx -o out.onnx --select op=LeakyRelu --insert-after Relu"),
    (0, "edit right.onnx -o out.onnx --select op=LeakyRelu --remove --external-data out.bin"),
    (0, "extract right.onnx -o out.onnx --to r"),
    (
        1,
        "eval other.onnx --against right.onnx --data data.npy --labels labels.npy --html page.html",
    ),
    (1, "eval other.onnx --against right.onnx --data data.npy --task values"),
    (0, "eval pixels.onnx --data images --max-drop 50"),
    (0, "inspect right.onnx --select name=*"),
    (0, "inspect external.onnx"),
    (0, "inspect branches.onnx --select name=*"),
    (0, "inspect invalid.onnx"),
    (0, "inspect pieces.onnx"),
    (0, "inspect frozen.onnx --select name=*"),
    (0, "plot right.onnx -o graph.dot"),
    (0, "run right.onnx --repeat 2 -o out.npz"),
    (0, "run branches.onnx --engine sim"),
    (0, "run pieces.onnx"),
    (0, "trace branches.onnx -o out.npz --write-shapes out.onnx --html page.html"),
    (0, "trace pieces.onnx"),
]


def verify_reports():
    """Only these name modules and traps."""
    import torch

    import onnxprobe.torch

    class TracedOtherwise(torch.nn.Module):
        def forward(self, x):
            return x.abs() if torch.jit.is_tracing() else x.relu()

    class FrozenByTracing(torch.nn.Module):
        def forward(self, x):
            return x * float(x.sum())

    for wrong in TracedOtherwise(), FrozenByTracing():
        module = torch.nn.Sequential(torch.nn.Tanh(), wrong, torch.nn.Sigmoid()).eval()
        with warnings.catch_warnings(action="ignore"):
            report = onnxprobe.torch.verify(module, (torch.from_numpy(X["x"]),), dynamo=False)
        yield "check", report.to_dict()


def sample_reports(folder):
    """Pairs of a command's name and a report. Each call must end with its exit status."""
    write_files(folder)
    for status, call in CALLS:
        yield call.split()[0], cli_json(*call.split(), status=status, cwd=folder)
    for case in ("opt_pad_maxpool", "trf_pad_into_maxpool"):
        yield "check", cli_json(*arguments(case), "--reproducer", folder / case, status=1)
    yield from verify_reports()
