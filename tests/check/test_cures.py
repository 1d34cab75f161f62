"""A cure is data that has been tried: given to `onnxprobe edit`, it mends the file."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto

import onnxprobe
from support.helpers import (
    cli,
    cli_error,
    cli_json,
    make_model,
    node,
    random_array,
    run_ort,
    save,
    value_info,
)
from support.reports import culprits

IMAGE = {"x": [1, 2, "height", "width"]}


@pytest.fixture
def cure(check_words, tmp_path):
    """Applies every culprit's edit, holds the result against the reference on ONNX Runtime, and
    returns the report."""

    def run(model, reference, inputs, atol=1e-5):
        words = check_words(model, inputs, against=reference)
        report = cli_json(*words, status=1)
        steps = [word for culprit in report["culprits"] for word in culprit["remedy"]["edit"]]
        cli("edit", words[1], "-o", tmp_path / "cured.onnx", *steps)
        got, right = run_ort(tmp_path / "cured.onnx", inputs), run_ort(reference, inputs)
        for name in right:
            np.testing.assert_allclose(got[name], right[name], atol=atol)
        return report

    return run


def one(op_type, inputs=IMAGE, weights=None, name="it", opset=17, **attributes):
    nodes = [node(op_type, ["x", *(weights or {})], "a", name, **attributes), node("Sin", "a", "y")]
    return make_model(nodes, inputs, {"y": None}, weights, opset=opset)


def resize(opset=17, **attributes):
    scales = {"scales": np.array([1, 1, 1.75, 1.75], "f4")}
    model = one("Resize", weights=scales, opset=opset, **attributes)
    if opset > 10:
        model.graph.node[0].input.insert(1, "")
    return model


def settings(report):
    words = report["culprits"][0]["remedy"]["edit"]
    return {value for flag, value in zip(words[::2], words[1::2], strict=True) if flag == "--set"}


@pytest.mark.parametrize("name", ["pool", "", "a*[b],op=Sin", "with space"])
def test_an_attribute_whatever_the_node_is_called(cure, name):
    pools = [
        one("MaxPool", name=name, kernel_shape=[2, 2], pads=p) for p in ([0, 0, 1, 1], [1, 1, 0, 0])
    ]
    assert settings(cure(*pools, {"x": random_array(1, 2, 6, 6)})) == {"pads=[1,1,0,0]"}


def test_two_attributes_of_the_reference(cure):
    pair = [one("HardSigmoid", alpha=a, beta=b) for a, b in ((0.2, 0.5), (0.3, 0.25))]
    assert settings(cure(*pair, {"x": random_array(1, 2, 6, 6)})) == {"alpha=0.3", "beta=0.25"}


def test_two_attributes_from_the_outputs_alone(check):
    inputs, axis = {"x": random_array(3, 9)}, {"axis": np.int64(1)}
    right = run_ort(one("CumSum", inputs, axis, exclusive=1, reverse=1), inputs)
    report = check(one("CumSum", inputs, axis), inputs, against=right, status=1)
    assert (culprits(report), settings(report)) == ([["it"]], {"exclusive=1", "reverse=1"})


def test_a_cure_that_fits_one_size_only_is_not_offered(cure):
    """From 4 pixels to 7, align_corners happens to pick the same ones."""
    inputs, old = {"x": random_array(1, 2, 4, 4)}, resize(opset=10)
    lucky = resize(coordinate_transformation_mode="align_corners")
    assert np.array_equal(run_ort(lucky, inputs)["y"], run_ort(old, inputs)["y"])
    wanted = {"coordinate_transformation_mode=asymmetric", "nearest_mode=floor"}
    assert settings(cure(resize(), old, inputs)) == wanted


def test_padding_that_is_the_same_at_even_sizes_only_is_not_offered(check):
    weights = {"w": random_array(2, 2, 3, 3)}
    model = one("Conv", weights=weights, strides=[2, 2], pads=[1, 1, 1, 1])
    reference = one("Conv", weights=weights, strides=[2, 2])
    reference.graph.node.insert(0, node("Pad", "x padding", "padded"))
    reference.graph.node[1].input[0] = "padded"
    reference.graph.initializer.append(
        onnx.numpy_helper.from_array(np.array([0, 0, 0, 0, 0, 0, 2, 2]), "padding")
    )
    report = check(model, {"x": random_array(1, 2, 8, 8)}, against=reference, status=1)
    assert settings(report) == {"pads=[0,0,2,2]"}


def clamp(top, dtype=np.float32, shared=False):
    nodes = [node("Mul", "x gain", "a"), node("Min", "a top", "y", "clamp")]
    nodes += [node("Add", "x other_top" if not shared else "x top", "z")]
    weights = {"gain": dtype(2e4), "top": dtype(top), "other_top": dtype(1e4)}
    outputs = {"y": (dtype, None), "z": (dtype, None)}
    return make_model(nodes, {"x": (dtype, ["n", 8])}, outputs, weights)


@pytest.mark.parametrize("shared", [False, True])
def test_the_references_constant(cure, shared):
    report = cure(clamp(1e4, shared=shared), clamp(32768), {"x": random_array(4, 8)})
    assert culprits(report) == [["clamp"]]
    assert report["culprits"][0]["remedy"]["edit"][1].endswith("=float32[]:32768")


def test_a_large_weight_is_named_but_not_spelled(check):
    pair = [one("MatMul", {"x": [4, 16]}, {"w": random_array(16, 16, seed=s)}) for s in (0, 1)]
    (culprit,) = check(pair[0], against=pair[1], status=1)["culprits"]
    assert (bool(culprit["fix"]), culprit["remedy"]) == (True, None)


def masked(dtype, mask_as, declared):
    """The mask is cast, reshaped and multiplied in; twice."""
    to = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes, last = [node("Cast", "x", "h0", "narrow", to=to)], "h0"
    for at in "12":
        nodes.append(node("Cast", "mask", f"m{at}", f"cast{at}", to=mask_as))
        nodes.append(node("Unsqueeze", f"m{at} axis", f"column{at}"))
        nodes.append(node("Mul", [last, f"column{at}"], f"k{at}"))
        nodes.append(node("Tanh", f"k{at}", last := f"h{at}"))
    nodes.append(node("Cast", last, "y", "widen", to=TensorProto.FLOAT))
    inputs = {"x": [4, 8], "mask": (np.int64, [4])}
    model = make_model(nodes, inputs, {"y": None}, {"axis": np.array([1])})
    inner = [n.output[0] for n in nodes[:-1]] if declared else []
    model.graph.value_info.extend(value_info(name, (np.dtype(dtype), None)) for name in inner)
    return model


@pytest.mark.parametrize("declared", [True, False])
def test_casts_that_a_conversion_forgot(cure, declared):
    inputs = {"x": random_array(4, 8), "mask": np.array([1, 1, 0, 1])}
    half, full = (masked(t, TensorProto.FLOAT, declared) for t in (np.float16, np.float32))
    report = cure(half, full, inputs, atol=2e-3)
    assert (culprits(report), settings(report)) == ([["cast1", "cast2"]], {"to=float16"})


def test_a_cast_that_is_right_is_not_changed_to_suit_a_declaration(check):
    model = masked(np.float16, TensorProto.FLOAT16, declared=False)
    model.graph.value_info.append(value_info("m1", (np.float32, None)))
    report = check(model, status=1)
    assert [(c["nodes"], c["remedy"]) for c in report["culprits"]] == [(["cast1"], None)]


def test_a_search_that_is_cut_short_says_so(check):
    inputs = {"x": random_array(3, 9)}
    model = one("Softmax", inputs, axis=1)
    right = run_ort(one("Softmax", inputs, axis=0), inputs)
    whole = check(model, inputs, against=right, status=1)
    short = check(model, inputs, "--search-time", "1e-6", against=right, status=1)
    assert (culprits(whole), whole["notes"]) == ([["it"]], [])
    assert culprits(short) == []
    assert sum("--search-time" in note["detail"] for note in short["notes"]) == 2


def test_python_has_the_remedy():
    pair = [one("LeakyRelu", {"x": [4, 16]}, alpha=alpha) for alpha in (0.01, 0.25)]
    (culprit,) = onnxprobe.check(*pair).culprits
    steps = ["--select", "name=it", "--set", "alpha=0.25"]
    assert culprit.remedy == {"edit": steps, "config": {}, "keep_float": []}


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("float32[2]:1", "takes 2 values, not 1"),
        ("float32[]:six", '"six" is not a value of type float32'),
        ("uint8[]:256", '"256" is not a value of type uint8'),
        ("float32[n]:1", "write the shape"),
    ],
)
def test_a_typed_weight_that_is_wrong_is_refused(tmp_path, text, complaint):
    path = save(tmp_path / "m.onnx", clamp(1))
    assert complaint in cli_error("edit", path, "-o", path, "--set-weight", f"top={text}")
