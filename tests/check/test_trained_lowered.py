"""Trained models through ONNX Runtime's converters: no false blame, and a planted fault named."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support import trained
from support.helpers import cli_json, run_ort, save

pytestmark = pytest.mark.slow

PAIRS = [(name, form) for name, forms in trained.FORMS.items() for form in forms]


def plant(model):
    """Makes the weight of the middle product 5% larger, and returns that product's name."""
    weights = {w.name: w for w in model.graph.initializer}
    weights |= {n.output[0]: n.attribute[0].t for n in model.graph.node if n.op_type == "Constant"}
    products = [
        node
        for node in model.graph.node
        if node.op_type in ("Conv", "MatMul", "Gemm")
        and node.input[1] in weights
        and np.prod(weights[node.input[1]].dims) >= 1024
    ]
    product = products[len(products) // 2]
    weight = weights[product.input[1]]
    larger = numpy_helper.to_array(weight) * np.float32(1.05)
    weight.CopyFrom(numpy_helper.from_array(larger, weight.name))
    return product.name


def confirm(report, form, path, low, inputs):
    """With ONNX Runtime alone: float16 cannot hold the tensor, or an output loses a tenth."""
    model = onnx.load(path)
    if form == "float16":
        named = {name for found in report["culprits"] for name in found["nodes"]}
        tensors = [node.output[0] for node in model.graph.node if node.name in named]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
        values = run_ort(model, inputs)
        assert len(tensors) == len(named) > 0
        assert all(np.abs(values[name]).max() > 65504 for name in tensors)
        return
    right, got = run_ort(model, inputs), run_ort(onnx.load(low), inputs)
    assert max(np.linalg.norm(got[k] - y) / np.linalg.norm(y) for k, y in right.items()) > 0.1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "form"), PAIRS)
def test_an_honest_file_is_not_blamed_and_a_planted_fault_is(tmp_path, name, form):
    path, inputs = trained.get(name)
    low = trained.lowered(name, form, tmp_path)
    words = ["check", low, "-i", save(tmp_path / "x.npz", inputs), "--against"]
    report = cli_json(*words, path, status=None, timeout=900)
    assert report["coverage"]["unchecked"] == []
    assert report["blame"] in ([], ["precision"]), report["culprits"]
    if report["blame"]:
        confirm(report, form, path, low, inputs)

    other = onnx.load(path)
    product = plant(other)
    other = save(tmp_path / "other.onnx", other)
    report = cli_json(*words, other, "--engine", "sim", status=1, timeout=900)
    assert [product in found["reference_nodes"] for found in report["culprits"]] == [True]
    assert report["blame"] == ["model"]
    for large in tmp_path.glob("*.onnx"):
        large.unlink()
