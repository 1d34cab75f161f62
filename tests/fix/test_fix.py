"""`fix` writes a file that the runtime's own binding runs rightly, or writes nothing."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import onnxprobe
from support import second_opinion, zoo
from support.engines import FLOAT32
from support.half import float32_nodes, relative_error, run_numpy
from support.helpers import (
    OLD_ORT_PACKAGES,
    ROOT,
    cli,
    cli_error,
    cli_json,
    random_array,
    run_ort,
    save,
)
from support.quantising import lower
from support.real_faults import CASES, arguments, cases
from support.small_models import named

DEPLOYED = """import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
numpy.save(sys.argv[3], session.run(None, dict(numpy.load(sys.argv[2])))[0])"""
# The specification allows what the runtime does there, so `check` only notes it.
AMBIGUOUS = {
    "krn_reducemax_nan",
    "krn_reducesum_drift",
    "krn_resize_nearest_floor",
    "opt_qdq_add_tie",
}


def distance_on_the_old_runtime(model, case, folder):
    words = [sys.executable, "-c", DEPLOYED, model, CASES / case / "inputs.npz", folder / "y.npy"]
    subprocess.run(words, check=True, env=os.environ | {"PYTHONPATH": str(OLD_ORT_PACKAGES)})
    (right,) = np.load(CASES / case / "expected.npz").values()
    return second_opinion.distance([np.load(folder / "y.npy")], [right])


@pytest.mark.parametrize("case", cases("trf_", "opt_", "krn_"))
def test_a_real_fault_is_cured(tmp_path, case):
    out = tmp_path / "out.onnx"
    report = cli_json("fix", *arguments(case)[1:], "-o", out)
    if case in AMBIGUOUS:
        assert report["verdict"] == "nothing to fix"
        assert out.read_bytes() == (CASES / case / "model.onnx").read_bytes()
        return
    assert report["verdict"] == "fixed"
    onnx.checker.check_model(out, full_check=True)
    # Large means and 16 or 8 bits leave this much of an element to honest rounding.
    limit = 0.1 if "int8" in case or "fp16" in case else 0.02 if "layernorm" in case else 1e-4
    assert distance_on_the_old_runtime(out, case, tmp_path) < limit


CURED_ON_OPENVINO = [
    "avgpool_ceil_incl",
    "maxpool_indices_colmajor",
    "resize_cubic_antialias",
    "resize_linear_antialias",
]


@pytest.mark.parametrize("case", CURED_ON_OPENVINO)
def test_a_node_is_respelled_for_openvino(tmp_path, case):
    folder, out = ROOT / f"tests/engine/runtime_faults/openvino_{case}", tmp_path / "out.onnx"
    words = ["fix", folder / "model.onnx", "-i", folder / "inputs.npz", "-o", out]
    assert cli_json(*words, *FLOAT32["openvino"])["verdict"] == "fixed"
    inputs = dict(np.load(folder / "inputs.npz"))
    right = run_ort(folder / "model.onnx", inputs)
    run = second_opinion.runtime_of("openvino", {"INFERENCE_PRECISION_HINT": "f32"})
    got = second_opinion.apart(run, str(out), inputs, list(right))
    assert second_opinion.distance(got, list(right.values())) < 1e-3


def test_a_fault_that_remains_writes_nothing(tmp_path):
    folder, out = ROOT / "tests/engine/runtime_faults/openvino_add_int64_big", tmp_path / "out.onnx"
    words = ["fix", folder / "model.onnx", "-i", folder / "inputs.npz", "-o", out]
    report = cli_json(*words, *FLOAT32["openvino"], status=1)
    assert (report["verdict"], report["check"]["culprits"][0]["nodes"]) == ("unfixed", ["n"])
    assert not out.exists()


def test_a_spelling_for_one_size_is_not_given_to_a_model_of_any_size(tmp_path):
    model = onnx.load(
        ROOT / "tests/engine/runtime_faults/openvino_resize_linear_antialias/model.onnx"
    )
    for port in model.graph.input[0], model.graph.output[0]:
        port.type.tensor_type.shape.dim[3].dim_param = f"width of {port.name}"
    words = ["fix", save(tmp_path / "m.onnx", model), "-o", tmp_path / "out.onnx"]
    assert cli_json(*words, *FLOAT32["openvino"], status=1)["verdict"] == "unfixed"


W = {name: random_array(16, 16, seed=i) / 4 for i, name in enumerate("wvu")}
X = {"x": random_array(4, 16, seed=5)}


def network(weights=W, first="LeakyRelu<alpha=0.1>(a)", second="Tanh(b)", last="Sub(c, t)"):
    body = f"a = MatMul(x, w)  r = {first}  b = MatMul(r, v)  t = {second}  c = MatMul(t, u)"
    body += f"  y = {last}"
    return named(f"g (float[N,16] x) => (float[N,16] y) {{ {body} }}", weights)


def fix(tmp_path, model, reference, *flags, status=0):
    paths = [save(tmp_path / name, m) for name, m in (("m.onnx", model), ("ref.onnx", reference))]
    words = ["fix", paths[0], "--against", paths[1], "-o", tmp_path / "out.onnx", *flags]
    return cli_json(*words, status=status), tmp_path / "out.onnx"


def test_several_faults_are_cured_and_the_other_nodes_keep_their_bytes(tmp_path):
    wrong = network(
        W | {"u": W["u"].T.copy()}, "LeakyRelu<alpha=0.3>(a)", "Softsign(b)", "Add(c, t)"
    )
    report, out = fix(tmp_path, wrong, network())
    assert {name for change in report["applied"] for name in change["nodes"]} == set("rtcy")
    np.testing.assert_allclose(run_ort(out, X)["y"], run_ort(network(), X)["y"], atol=1e-6)
    kept = [node.SerializeToString() for node in wrong.graph.node if node.name in "ab"]
    assert all(node in out.read_bytes() for node in kept)


@pytest.mark.parametrize(("approximate", "curve"), [("none", "Softsign"), ("tanh", "Erf")])
def test_a_spelled_out_gelu_is_cured_from_a_newer_opset(tmp_path, approximate, curve):
    def model(opset, steps):
        head = f'<ir_version: 9, opset_import: ["" : {opset}]> g (float[N,16] x) => (float[N,16] y)'
        numbers = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
        return named(f"{head} {{ a = MatMul(x, w)  {steps}  y = MatMul(g, v) }}", W | numbers)

    steps = f"d = Div(a, root)  e = {curve}(d)  p = Add(e, one)  m = Mul(a, p)  g = Mul(m, half)"
    right = model(20, f'g = Gelu<approximate="{approximate}">(a)')
    _, out = fix(tmp_path, model(17, steps), right)
    onnx.checker.check_model(out, full_check=True)
    np.testing.assert_allclose(run_ort(out, X)["y"], run_ort(right, X)["y"], atol=1e-5)


@pytest.mark.parametrize("opsets", [(17, 18), (18, 17)])
def test_a_reduction_is_taken_from_the_other_side_of_opset_18(tmp_path, opsets):
    def model(opset, op):
        step = f"{op}<axes=[1], keepdims=0>(a)" if opset < 18 else f"{op}<keepdims=0>(a, axes)"
        head = f'<ir_version: 9, opset_import: ["" : {opset}]> g (float[N,16] x) => (float[N] y)'
        body = f"a = MatMul(x, w)  r = {step}  y = Tanh(r)"
        return named(f"{head} {{ {body} }}", W | {"axes": np.array([1])})

    right = model(opsets[1], "ReduceMean")
    _, out = fix(tmp_path, model(opsets[0], "ReduceL2"), right)
    onnx.checker.check_model(out, full_check=True)
    np.testing.assert_allclose(run_ort(out, X)["y"], run_ort(right, X)["y"], atol=1e-6)


def test_a_fault_that_only_a_witness_shows_is_cured(tmp_path):
    bounds = W | {"zero": np.float32(0), "six": np.float32(6)}
    right = network(bounds, "Clip(a, zero, six)")
    _, out = fix(tmp_path, network(first="Relu(a)"), right)
    loud = {"x": X["x"] * 30}
    np.testing.assert_allclose(run_ort(out, loud)["y"], run_ort(right, loud)["y"], atol=1e-5)


def test_weights_in_a_file_of_their_own_come_along(tmp_path):
    (tmp_path / "out").mkdir()
    wrong = network(W | {"v": W["v"] * 2})
    onnx.save(wrong, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    report = onnxprobe.fix(tmp_path / "m.onnx", tmp_path / "out/m.onnx", against=network())
    assert (report.verdict, len(report.applied)) == ("fixed", 1)
    got = run_ort(onnx.load(tmp_path / "out/m.onnx"), X)["y"]
    np.testing.assert_allclose(got, run_ort(network(), X)["y"], atol=1e-6)


def test_only_the_model_itself_may_be_overwritten(tmp_path):
    model = save(tmp_path / "m.onnx", network(second="Softsign(b)"))
    reference = save(tmp_path / "ref.onnx", network())
    assert "ref.onnx" in cli_error("fix", model, "--against", reference, "-o", reference)
    cli("fix", model, "--against", reference, "-o", model)
    assert cli_json("check", model, "--against", reference)["verdict"] == "match"


def test_an_overflow_in_a_norm_costs_a_few_nodes(tmp_path):
    folder, out = ROOT / "tests/verdicts/float16_overflow_in_norm", tmp_path / "out.onnx"
    flags = ["--against", folder / "reference.onnx", "-i", folder / "inputs.npz", "-o", out]
    report, inputs = cli_json("fix", folder / "model.onnx", *flags), np.load(folder / "inputs.npz")
    assert len(float32_nodes(onnx.load(out))) == len(report["kept_float"]) <= 6
    right = run_numpy(folder / "reference.onnx", inputs)
    assert relative_error(run_numpy(out, inputs), right) < 0.002


def test_saturating_products_get_unsigned_weights(tmp_path, haswell):
    from onnxruntime.quantization import quantize_dynamic

    products = ["MatMul", "Gemm"]
    quantize_dynamic(zoo.get("tiny_bert", "torchscript").model, tmp_path / "int8.onnx", products)
    cli("check", tmp_path / "int8.onnx", status=1)
    assert (
        cli_json("fix", tmp_path / "int8.onnx", "-o", tmp_path / "out.onnx")["verdict"] == "fixed"
    )
    weights = onnx.load(tmp_path / "out.onnx").graph.initializer
    assert onnx.TensorProto.INT8 not in {w.data_type for w in weights}


def classifier():
    """One channel of the second layer is loud, and nothing reads it."""
    v, u = W["v"].copy(), W["u"].copy()
    v[:, 0], u[0] = v[:, 0] * 300, 0
    return network(W | {"v": v, "u": u}, "Relu(a)", "Identity(b)", "Identity(c)")


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_layers_return_to_float_until_the_accuracy_holds(tmp_path, form):
    data, other = random_array(1000, 16, seed=6), {"x": random_array(2000, 16, seed=7)}
    low = lower(classifier(), {"x": data}, tmp_path, form)
    flags = ["--data", save(tmp_path / "data.npy", data), "--task", "classes", "--max-drop", "6%"]
    report, out = fix(tmp_path, low, classifier(), *flags, "--html", tmp_path / "page.html")

    def agreement(model):
        labels = [run_ort(m, other)["y"].argmax(1) for m in (model, classifier())]
        return np.mean(labels[0] == labels[1])

    assert agreement(low) < 0.8 < 0.92 < agreement(out)
    (chosen,) = (point for point in report["accuracy"]["curve"] if point["chosen"])
    assert chosen["low_products"] > 0
    assert report["accuracy"]["held_out"]["samples"] == 500


class Counting(ThreadPoolExecutor):
    tasks = 0

    def submit(self, *task):
        self.tasks += 1
        return super().submit(*pickle.loads(pickle.dumps(task)))


@pytest.mark.parametrize("in_file", [False, True])
def test_an_executor_finds_the_same_model(tmp_path, in_file):
    data = random_array(200, 16, seed=6)
    low = save(tmp_path / "low.onnx", lower(classifier(), {"x": data}, tmp_path, "QDQ"))
    job = {"against": classifier(), "task": "classes", "max_drop": "6%", "search_time": 1}
    job["data"] = save(tmp_path / "data.npy", data) if in_file else data
    alone = onnxprobe.fix(low, tmp_path / "alone.onnx", **job)
    with Counting(2) as executor:
        spread = onnxprobe.fix(low, tmp_path / "spread.onnx", executor=executor, **job)
    assert alone.verdict == "fixed"
    assert executor.tasks > len(alone.to_dict()["accuracy"]["curve"])
    assert spread.to_dict()["accuracy"] == alone.to_dict()["accuracy"]
    assert (tmp_path / "spread.onnx").read_bytes() == (tmp_path / "alone.onnx").read_bytes()
    with pytest.raises(RuntimeError, match="shutdown"):
        onnxprobe.fix(low, tmp_path / "never.onnx", executor=executor, **job)
    assert not (tmp_path / "never.onnx").exists()


def test_a_model_that_passes_on_the_whole_data_is_left_alone(tmp_path):
    """Its limit lies between the losses of the search's two halves."""
    data = random_array(400, 16, seed=6)
    low = save(tmp_path / "low.onnx", lower(classifier(), {"x": data}, tmp_path, "QDQ"))
    job = {"data": data, "against": classifier(), "task": "classes"}
    loss = onnxprobe.evaluate(low, max_drop=100, **job).to_dict()["loss"]
    report = onnxprobe.fix(low, tmp_path / "out.onnx", max_drop=100 * loss, **job)
    assert loss > 0
    assert report.verdict == "nothing to fix"


def test_a_drop_needs_data_and_data_needs_the_float_model(tmp_path):
    words = ["fix", save(tmp_path / "m.onnx", network()), "-o", tmp_path / "out.onnx"]
    assert "--data" in cli_error(*words, "--max-drop", "1%")
    assert "--against" in cli_error(*words, "--data", save(tmp_path / "x.npy", X["x"]))
