"""Vendors' operators, lowering them, and proof that an edit kept the model right."""

import itertools
import math
import re
import subprocess
import sys

import numpy as np
import pytest

import onnxprobe
from support.edit_cases import X, assert_close, edit, network, ops, sound, values_in
from support.helpers import (
    ROOT,
    cli,
    cli_json,
    make_model,
    node,
    parse_model,
    random_array,
    run_ort,
    save,
)


def adaptive_pool(x, bins):
    """PyTorch's definition."""
    y = np.empty(x.shape[: x.ndim - len(bins)] + tuple(bins), x.dtype)
    for at in itertools.product(*map(range, bins)):
        sizes = zip(at, x.shape[-len(bins) :], bins, strict=True)
        box = [slice(i * size // n, math.ceil((i + 1) * size / n)) for i, size, n in sizes]
        y[(..., *at)] = x[(..., *box)].mean(tuple(range(-len(bins), 0)), dtype=np.float64)
    return y


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("shape", "bins", "dtype", "lowered"),
    [
        ((2, 3, 20, 19), [6, 3], np.float32, ["MatMul", "MatMul"]),
        ((1, 2, 3, 2), [5, 7], np.float64, ["MatMul", "MatMul"]),
        ((1, 2, 12, 8), [6, 2], np.float32, ["AveragePool"]),
        ((1, 2, 7, 5), [1, 1], np.float32, ["GlobalAveragePool"]),
        ((2, 3, 11), [4], np.float32, ["MatMul"]),
        (
            (1, 2, 5, 7, 4),
            [3, 2, 3],
            np.float32,
            ["MatMul"] * 2 + ["Transpose", "MatMul", "Transpose"],
        ),
    ],
)
def test_an_adaptive_pool_runs_and_lowers_exactly(tmp_path, shape, bins, dtype, lowered, symbolic):
    declared = [f"d{axis}" for axis in range(len(shape))] if symbolic else shape
    nodes = [node("Neg", "x", "t"), node("AdaptiveAveragePool", "t", "y", output_size=bins)]
    model = make_model(nodes, {"x": (dtype, declared)}, {"y": (dtype, [None] * len(shape))})
    standard = edit(tmp_path, model, "--lower")
    assert symbolic or ops(standard.graph) == ["Neg", *lowered]
    for extra in (0, 5) if symbolic else (0,):
        x = random_array(*(size + extra for size in shape), dtype=dtype)
        assert_close(onnxprobe.run(model, {"x": x}, engine="sim")["y"], adaptive_pool(-x, bins))
        assert_close(run_ort(standard, {"x": x})["y"], adaptive_pool(-x, bins))


def test_a_pool_in_a_subgraph_lowers(tmp_path):
    text = """g (float[1,3,8,8] x, bool c) => (float[1,3,3,3] y) {
        y = If(c) <then_branch = a () => (float[1,3,3,3] p) {
                       p = AdaptiveAveragePool<output_size = 3>(x) },
                   else_branch = b () => (float[1,3,3,3] q) {
                       t = Neg(x) q = AdaptiveAveragePool<output_size = [3, 3]>(t) }> }"""
    model = edit(tmp_path, parse_model(text), "--lower")
    for sign in (1, -1):
        outputs = run_ort(model, {"x": X, "c": np.array(sign > 0)})
        assert_close(outputs["y"], adaptive_pool(sign * X, [3, 3]))


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(
    ("factors", "attributes"),
    [
        (np.array([1, 3, 13, 11]), {"mode": "bilinear"}),
        (np.array([13, 11]), {"mode": "bilinear", "align_corners": 1}),
        (np.array([2, 1.5], np.float32), {"mode": "bilinear"}),
        (None, {"mode": "nearest", "scales": [1.0, 1.0, 2.0, 3.0]}),
    ],
)
def test_a_vendors_upsample_lowers(tmp_path, opset, factors, attributes):
    weights = {} if factors is None else {"f": factors}
    nodes = [node("Upsample", ["x", *weights], "y", **attributes)]
    model = make_model(nodes, {"x": X}, {"y": [None] * 4}, weights, opset)
    expected = onnxprobe.run(model, {"x": X}, engine="sim")["y"]
    assert_close(run_ort(edit(tmp_path, model, "--lower"), {"x": X})["y"], expected)


def verified(tmp_path, *steps, status=0, model=None):
    path, out = save(tmp_path / "in.onnx", model or network()), tmp_path / "out.onnx"
    out.write_bytes(b"old")
    report = cli_json("edit", path, "-o", out, *steps, status=status)
    assert report["written"] == (out.read_bytes() != b"old") == (status == 0)
    return report


@pytest.mark.parametrize(
    "steps",
    [
        "--select op=Dropout --remove",
        "--rename x=t --rename y=x --rename t=y",
        "--add-output r --drop-output y --prune",
        "--set-shape x=N,3,12,W",
    ],
)
def test_verify_passes_an_edit_that_keeps_the_result(tmp_path, steps):
    assert verified(tmp_path, *steps.split(), "--verify")["verdict"] == "match"


@pytest.mark.parametrize(
    "steps",
    [
        "--select name=relu --set-op Abs",
        "--select name=relu --remove --rename y=z --add-output c",
        "--select op=MaxPool --set ceil_mode=1",
        "--select name=last --remove",
    ],
)
def test_verify_writes_nothing_when_the_result_differs(tmp_path, steps):
    assert verified(tmp_path, *steps.split(), "--verify", status=1)["verdict"] == "mismatch"


def test_what_cannot_be_checked_is_not_written(tmp_path):
    steps = ["--allow-unknown-ops", "--select", "name=relu", "--set-op", "Mystery", "--verify"]
    out = tmp_path / "out.onnx"
    assert cli_json("edit", save(tmp_path / "m.onnx", network()), "-o", out, *steps, status=2)
    assert not out.exists()


def test_the_simulator_alone_decides_where_the_runtime_cannot_load_the_result(tmp_path):
    expected = 1 / (1 + np.exp(-adaptive_pool(values_in(network(), "s")[0], [3, 3])))
    inputs, outputs = save(tmp_path / "i.npz", {"x": X}), save(tmp_path / "o.npz", {"y": expected})
    against = ["-i", inputs, "--verify-against", outputs]
    steps = ["--allow-unknown-ops", "--select", "op=MaxPool", "--set-op", "AdaptiveAveragePool"]
    report = verified(tmp_path, *against, *steps, "--set", "output_size=3,3")
    assert "the simulator alone decides" in report["notes"][0]["detail"]
    cli("edit", tmp_path / "out.onnx", "-o", tmp_path / "standard.onnx", "--lower", "--verify")
    verified(tmp_path, *against, "--select", "op=MaxPool", "--set-op", "AveragePool", status=1)


def test_a_failed_verification_raises_in_python(tmp_path):
    model = onnxprobe.load(network())
    model.select("op=Dropout")[0].remove()
    assert model.save(tmp_path / "same.onnx", verify_against=network()).ok
    model.select("op=Relu")[0].remove()
    with pytest.raises(onnxprobe.Error, match="was not written") as caught:
        model.save(tmp_path / "other.onnx", verify=True)
    assert caught.value.code == "mismatch"
    assert not (tmp_path / "other.onnx").exists()


@pytest.mark.slow
def test_the_worked_example(tmp_path):
    page = (ROOT / "docs/guide/patching.md").read_text().partition("## Worked example")[2]
    script = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    check, lower = (line.split() for line in re.findall(r"^    onnxprobe (.*)", page, re.MULTILINE))
    subprocess.run([sys.executable, ROOT / "examples/export_pyramid.py"], cwd=tmp_path, check=True)
    cli(*check, cwd=tmp_path, status=1)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    counts = cli_json("inspect", tmp_path / "vendor.onnx")["ops"]
    assert (counts["AdaptiveAveragePool"], counts["Upsample"]) == (4, 7)
    assert not {"AveragePool", "Resize"} & counts.keys()
    cli(*lower, cwd=tmp_path)
    sound(tmp_path / "standard.onnx")
    scores = run_ort(tmp_path / "standard.onnx", np.load(tmp_path / "inputs.npz"))["scores"]
    assert_close(scores, np.load(tmp_path / "pytorch.npz")["scores"])
