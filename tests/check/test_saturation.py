"""uint8 x int8 products that saturate at 16 bits, on an x86 CPU without VNNI."""

import numpy as np
import pytest
from onnxruntime import quantization

from support.helpers import OLD_ORT, cli_json, make_model, node, random_array, save
from support.quantising import Calibration
from support.reports import culprits

pytestmark = pytest.mark.usefixtures("haswell")
SETTING = {"session.x64quantprecision": "1"}
SIGNED, UNSIGNED = quantization.QuantType.QInt8, quantization.QuantType.QUInt8


def heavy(*shape, seed):
    """Uniform weights, so that many neighbours are both near the end of their range."""
    fan_in = np.prod(shape[1:]) if len(shape) > 2 else 24
    return (
        np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32) / float(fan_in) ** 0.5
    )


def dense():
    nodes = [
        node("MatMul", "x w1", "a", "first"),
        node("Tanh", "a", "b"),
        node("Gemm", "b w2 bias", "c", "second", transB=1),
        node("Tanh", "c", "d"),
        node("MatMul", "d w3", "y", "third"),
    ]
    weights = {f"w{i}": heavy(24, 24, seed=i) for i in (1, 2, 3)} | {"bias": random_array(24) / 4}
    inputs = {"x": np.tanh(2 * random_array(32, 24))}
    return make_model(nodes, inputs, {"y": None}, weights), inputs


def convolutions():
    nodes = [
        node("Conv", "x w1", "a", "first", pads=[1] * 4),
        node("Tanh", "a", "b"),
        node("Conv", "b w2 bias", "c", "second", pads=[1, 0, 1, 0], strides=[2, 1], group=2),
        node("Tanh", "c", "d"),
        node("Conv", "d w3", "e", "depthwise", pads=[1] * 4, group=8),
        node("Tanh", "e", "f"),
        node("Conv", "f w4", "y", "third"),
    ]
    shapes = [(8, 3, 3, 3), (8, 4, 3, 3), (8, 1, 3, 3), (16, 8, 1, 1)]
    weights = {f"w{i + 1}": 2 * heavy(*shape, seed=i) for i, shape in enumerate(shapes)}
    inputs = {"x": np.tanh(2 * random_array(2, 3, 10, 10))}
    return make_model(nodes, inputs, {"y": None}, weights | {"bias": random_array(8) / 4}), inputs


def quantised(folder, network, form, **options):
    model, inputs = network()
    source, path = save(folder / "float.onnx", model), folder / "int8.onnx"
    options = {"weight_type": SIGNED, "op_types_to_quantize": ["MatMul", "Gemm", "Conv"], **options}
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **options)
    else:
        options = {"quant_format": quantization.QuantFormat[form], **options}
        quantization.quantize_static(source, path, Calibration(inputs), **options)
    return ["check", path, "-i", save(folder / "inputs.npz", inputs)]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("network", "form", "options"),
    [
        (dense, "dynamic", {}),
        (convolutions, "QDQ", {"activation_type": SIGNED}),
        slow(dense, "QDQ", {"activation_type": UNSIGNED, "per_channel": True}),
        slow(dense, "QOperator", {"activation_type": UNSIGNED}),
        slow(convolutions, "QOperator", {"activation_type": UNSIGNED, "per_channel": True}),
    ],
)
def test_it_is_one_finding_whose_cure_works(tmp_path, network, form, options):
    words = quantised(tmp_path, network, form, **options)
    report = cli_json(*words, status=1)
    (culprit,) = report["culprits"]
    assert sorted(name.split("_")[0] for name in culprit["nodes"]) == ["first", "second", "third"]
    assert (report["blame"], bool(culprit["cause"])) == (["runtime"], True)
    assert culprit["remedy"] == {"edit": [], "config": SETTING, "keep_float": []}
    ((key, value),) = SETTING.items()
    assert cli_json(*words, "--ort-config", f"{key}={value}")["verdict"] == "match"


def test_weights_of_seven_bits_do_not_saturate(tmp_path):
    words = quantised(tmp_path, convolutions, "QDQ", reduce_range=True)
    assert cli_json(*words)["verdict"] == "match"


def full_scale_product(folder):
    """Each of four pairs gives 2 x 255 x 127, where 16 bits hold 32767."""
    inputs, weights = {"x": np.full((2, 8), 255, np.uint8)}, {"w": np.full((8, 4), 127, np.int8)}
    nodes = [node("MatMulInteger", "x w", "y", "product")]
    model = make_model(nodes, inputs, {"y": (np.int32, None)}, weights)
    return ["check", save(folder / "m.onnx", model), "-i", save(folder / "in.npz", inputs)]


def test_a_setting_that_does_not_work_is_not_offered(tmp_path):
    """The older runtime leaves a weight signed if the node has no zero point for it."""
    report = cli_json(*full_scale_product(tmp_path), "--ort-library", OLD_ORT, status=1)
    assert culprits(report) == [["product"]]
    assert report["culprits"][0]["cause"]
    assert (report["culprits"][0]["fix"], report["culprits"][0]["remedy"]) == (None, None)


@pytest.mark.parametrize(("pair", "saturated"), [(32767, True), (20000, False)])
def test_a_recording_is_called_saturated_only_if_it_is(tmp_path, pair, saturated):
    dump = save(tmp_path / "dump.npz", {"y": np.full((2, 4), 4 * pair, np.int32)})
    report = cli_json(*full_scale_product(tmp_path), "--recording", dump, status=1)
    assert culprits(report) == [["product"]]
    assert bool(report["culprits"][0]["cause"]) == saturated
