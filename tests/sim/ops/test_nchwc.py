"""Channels in blocks (com.microsoft.nchwc), and channels last: the layouts of the optimiser."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest

from support.cpus import only_on_x86
from support.helpers import make_model, node, run_ort
from support.operators import MICROSOFT, Batch, Case, Subject, codes, floats

NCHWC = "com.microsoft.nchwc"


def network():
    """Every kind of convolution, pooling and upsampling, with channels that fill no block."""
    rng, nodes, weights = np.random.default_rng(0), [], {}

    def conv(x, y, outputs, inputs, size, **attributes):
        weights[f"{y}_w"] = floats(rng, outputs, inputs, size, size) / np.float32(
            inputs**0.5 * size
        )
        weights[f"{y}_b"] = floats(rng, outputs)
        nodes.append(node("Conv", [x, f"{y}_w", f"{y}_b"], y, pads=[size // 2] * 4, **attributes))

    conv("x", "stem", 32, 3, 3, strides=[2, 1])
    nodes.append(node("Relu", "stem", "r"))
    conv("r", "depthwise", 32, 1, 3, group=32)
    conv("depthwise", "grouped", 32, 16, 3, group=2, dilations=[1, 1])
    nodes += [node("Add", "grouped r", "sum"), node("HardSigmoid", "sum", "h")]
    conv("h", "pointwise", 20, 32, 1)
    nodes.append(node("Transpose", "last", "first", perm=[0, 3, 1, 2]))
    conv("first", "side", 20, 20, 3)
    nodes.append(node("Transpose", "side", "side_last", perm=[0, 2, 3, 1]))
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    ends = [
        node("MaxPool", "h", "max", ceil_mode=1, **window),
        node("AveragePool", "h", "mean", **window),
        node("AveragePool", "h", "padded_mean", count_include_pad=1, **window),
        node("GlobalMaxPool", "h", "largest"),
        node("GlobalAveragePool", "h", "average"),
    ]
    weights["scales"] = np.float32([1, 1, 2, 3])
    for mode, mapping in [("nearest", "asymmetric")] + [
        ("linear", m) for m in ("asymmetric", "align_corners", "half_pixel")
    ]:
        options = {"mode": mode, "coordinate_transformation_mode": mapping, "nearest_mode": "floor"}
        ends.append(node("Resize", ["h", "", "scales"], f"{mode}_{mapping}", **options))
    feeds = {"x": floats(rng, 2, 3, 13, 10), "last": floats(rng, 2, 5, 6, 20)}
    outputs = dict.fromkeys(["pointwise", "side_last", *(end.output[0] for end in ends)])
    return make_model(nodes + ends, feeds, outputs, weights), feeds


@pytest.fixture(scope="module")
def optimised(tmp_path_factory):
    """For this machine's CPU, and the original's outputs."""
    model, feeds = network()
    options, path = onnxruntime.SessionOptions(), tmp_path_factory.mktemp("nchwc") / "m.onnx"
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    subject = Subject(onnx.load(path), feeds)
    assert len({n.op_type for n in subject.model.graph.node if n.domain == NCHWC}) == 8
    return subject, list(run_ort(model, feeds).values())


@only_on_x86  # elsewhere the runtime may be built without this optimiser
def test_an_optimised_graph_computes_what_its_original_does(optimised):
    subject, original = optimised
    subject.gives(*original)


@only_on_x86
def test_runtime_passes_and_bounds_are_tight(optimised, ort_library):
    subject, _ = optimised
    subject.assert_runtime_passes(ort_library).assert_bounds_are_tight(1e-3)


def blocked(x, width):
    n, c, h, w = x.shape
    return x.reshape(n, c // width, width, h, w).transpose(0, 1, 3, 4, 2).reshape(x.shape)


@pytest.mark.parametrize("width", [8, 16])
def test_each_width_of_block_on_any_cpu(monkeypatch, width):
    monkeypatch.setenv("ONNXPROBE_NCHWC_BLOCK", str(width))
    rng, batch = np.random.default_rng(1), Batch(17, NCHWC)
    x = floats(rng, 2, 32, 5, 6)
    padded = np.where(np.arange(32)[:, None, None] < 28, x, 0)
    batch.add("ReorderInput", [x[:, :28]], blocked(padded, width))
    batch.add("ReorderOutput", [blocked(x, width)], x[:, :28], channels=28)
    for inputs, group in [(32, 1), (16, 2), (1, 32), (3, 1)]:
        given, w = x[:, : inputs * group], floats(rng, 32, inputs, 3, 2)
        (y,) = Case("Conv", [given, w], group=group).on_ort().values()
        inner = width if inputs >= width else 1
        laid = w.reshape(32 // width, width, -1, inner, 3, 2).transpose(0, 2, 4, 5, 3, 1)
        operands = [given if inputs == 3 else blocked(given, width), laid.reshape(w.shape)]
        batch.add("Conv", operands, blocked(y, width), group=group)
    for op_type, window in [
        ("MaxPool", {"kernel_shape": [2, 3]}),
        ("AveragePool", {"kernel_shape": [2, 3]}),
        ("GlobalMaxPool", {}),
        ("GlobalAveragePool", {}),
    ]:
        (y,) = Case(op_type, [x], **window).on_ort().values()
        batch.add(op_type, [blocked(x, width)], blocked(y, width), **window)
    batch.add("Upsample", [blocked(x, width)], blocked(x.repeat(2, 3), width), scales=[1, 1, 1, 2])
    batch.assert_expected(1e-4)
    batch.assert_bounds_are_tight(1e-4, batch.expected)


def test_a_file_from_another_cpu_says_so(monkeypatch):
    case = Case("ReorderOutput", [np.ones((1, 24, 2, 2), "f4")], domain=NCHWC, channels=24)
    monkeypatch.setenv("ONNXPROBE_NCHWC_BLOCK", "16")
    assert "optimised on another kind of CPU" in case.error()
    monkeypatch.setenv("ONNXPROBE_NCHWC_BLOCK", "wide")
    assert "must be 8 or 16" in case.error()


def test_max_pool_with_channels_last(ort_library):
    rng, batch = np.random.default_rng(2), Batch(17, MICROSOFT)
    for dtype, rank, ceil_mode in itertools.product([np.uint8, np.int8], [1, 2, 3], [0, 1]):
        window = {"kernel_shape": rng.integers(2, 4, rank).tolist(), "ceil_mode": ceil_mode}
        window |= {key: rng.integers(1, 3, rank).tolist() for key in ("strides", "dilations")}
        window["pads"] = rng.integers(0, 2, 2 * rank).tolist()
        x = codes(rng, dtype, 2, 5, *rng.integers(6, 10, rank))
        (y,) = Case("MaxPool", [x], **window).on_ort().values()
        batch.add("NhwcMaxPool", [np.moveaxis(x, 1, -1)], np.moveaxis(y, 1, -1), **window)
    batch.assert_expected()
    batch.assert_runtime_passes(ort_library).assert_bounds_are_tight()
