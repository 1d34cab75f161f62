"""diff on weights: the figures against NumPy, the plain words, and the options that narrow it."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import onnxprobe
from support.helpers import cli, cli_json, make_model, node, random_array, save

W = random_array(6, 3, 5, 7)
M = random_array(40, 40)


def holding(weight, op="Mul"):
    return make_model([node(op, "x w", "y")], {"x": None}, {"y": None}, {"w": weight})


def compared(a, b, **options):
    (change,) = onnxprobe.diff(holding(a), holding(b), **options).changes
    assert (change["kind"], change["what"], change["a"]) == ("changed", "initializer", "w")
    return change["weights"]


def put(array, index, value):
    array = array.copy()
    array.flat[index] = value
    return array


@pytest.mark.parametrize("count", [1, 7, 513, 1_200_003])
@pytest.mark.parametrize("threshold", [0, 0.25])
def test_figures(count, threshold):
    a = random_array(count)
    b = put(a + (random_array(count, seed=1) > 0) * random_array(count, seed=2), -1, 9)
    gap = np.abs(b.astype(float) - a)
    found = compared(a, b, threshold=threshold)
    assert (found["count"], found["differing"]) == (count, np.sum(gap > threshold))
    assert found["max_abs"] == gap.max()
    assert found["relative"] == pytest.approx(np.linalg.norm(gap) / np.linalg.norm(a.astype(float)))


@pytest.mark.parametrize(
    ("a", "b", "relation"),
    [
        (W, W.astype("float16"), "cast to float16"),
        (W, W.astype(ml_dtypes.bfloat16), "cast to bfloat16"),
        (W, W.astype("float64"), "cast to float64"),
        (W, W.astype("float16").astype("float32"), "rounded to float16"),
        (W, np.nextafter(W, np.float32(9)), "rounded differently"),
        (M, M.T, "transposed"),
        (M[:7], M[:7].T.astype("float16"), "transposed"),
        (W, W.transpose(2, 3, 1, 0), "transposed by [2,3,1,0]"),
        (W, W.reshape(6, -1), "reshaped"),
        (W, W[:, ::-1], "reversed along axis 1"),
        (W, W * 0.3, "scaled by 0.3"),
        (W, W * 1.0001, "scaled by 1.0001"),
        (W, -W, "scaled by -1"),
        (W, W * random_array(6, 1, 1, 1, seed=1), "scaled along axis 0"),
        (M, M * random_array(40, seed=1), "scaled along axis 1"),
        (W, W + 0.5, "shifted by 0.5"),
        (W, W * 0, "zeroed"),
        (W, W * (abs(W) > 0.5), "partly zeroed"),
        (W, np.round(W * 30).astype("int8"), "quantised to int8"),
        (W, random_array(6, 3, 5, 7, seed=1), "unrelated"),
        (W, W + 0.1 * random_array(6, 3, 5, 7, seed=1), None),
        (W, put(W, 100, 1e6), None),
        (M, put(M.T, -2, 5), "unrelated"),
        (W, put(W * 0.3, -1, 5), None),
        (W, put(W.astype("float16"), -1, 5), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_plain_words(a, b, relation):
    assert compared(a, b)["relation"] == relation


@pytest.mark.parametrize(
    ("a", "b", "max_abs"),
    [
        (put(W, 9, 0.0), put(W, 9, -0.0), 0),
        (W, put(W, 9, np.nan), "inf"),
        (put(W, 9, np.inf), put(W, 9, -np.inf), "inf"),
        (put(W, 9, np.nan), put(put(W, 9, np.nan), 3, W.flat[3] * 2), abs(float(W.flat[3]))),
        (np.full(99, 2**62), put(np.full(99, 2**62), 70, 2**62 + 1), 1),
        (np.zeros(3, "uint64"), np.array([0, 2**64 - 1, 0], "uint64"), 2.0**64),
        (np.array([1e308, 1.0]), np.array([-1e308, 1.0]), "inf"),
        (np.array(["a", "b"], object), np.array(["a", "c"], object), "inf"),
        (np.complex64([1, 2]), np.complex64([1, 2 + 3j]), 3),
        (np.array([1, 2, 3], ml_dtypes.int4), np.array([1, 2, -3], ml_dtypes.int4), 6),
        (np.array([True, False]), np.array([True, True]), 1),
    ],
)
def test_one_odd_value_is_seen(a, b, max_abs):
    found = compared(a, b)
    assert (found["differing"], found["max_abs"]) == (1, max_abs)
    assert onnxprobe.diff(holding(b), holding(b)).identical


def test_the_encoding_is_no_difference(tmp_path):
    typed = holding(W)
    typed.graph.initializer[0].CopyFrom(helper.make_tensor("w", TensorProto.FLOAT, W.shape, W.flat))
    onnx.save(holding(W), tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    assert onnxprobe.diff(holding(W), typed).identical
    assert onnxprobe.diff(holding(W), tmp_path / "m.onnx").identical


def test_external_data_is_read_and_its_absence_is_never_a_match(tmp_path):
    for name, weight in (("a", W), ("b", put(W, -1, 5))):
        (tmp_path / name).mkdir()
        onnx.save(
            holding(weight), tmp_path / name / "m.onnx", save_as_external_data=True, location="d"
        )
    a, b = tmp_path / "a/m.onnx", tmp_path / "b/m.onnx"
    assert a.read_bytes() == b.read_bytes()
    for flags in ([], ["--classic"]):
        assert cli_json("diff", a, b, *flags, status=1)["changes"][0]["weights"]["differing"] == 1
    (tmp_path / "b/d").unlink()
    for first, flags in ((a, []), (b, []), (b, ["--weights-only"]), (b, ["--classic"])):
        report = cli_json("diff", first, b, *flags, status=2)
        assert (report["identical"], report["equivalent"]) == (False, False)
        assert [part["name"] for part in report["unchecked"]] == ["w"]
    assert "INCOMPLETE" in cli("diff", a, b, status=2).stdout
    cli("diff", a, b, "--ignore-weights")


def test_threshold(tmp_path):
    a, b = (save(tmp_path / f"{i}.onnx", holding(w)) for i, w in enumerate([W, W + 1e-3]))
    cli("diff", a, b, "--threshold", "0.9e-3", status=1)
    text = cli("diff", a, b, "--threshold", "1.1e-3").stdout
    assert "1 weight within the threshold" in text
    assert "IDENTICAL" not in text
    assert not onnxprobe.diff(holding(W), holding(put(W, 0, np.nan)), threshold=1e30)
    assert not onnxprobe.diff(holding(W), holding(W.astype("float16")), threshold=1)


@pytest.mark.parametrize("options", [{"threshold": 10}, {"ignore_weights": True}])
@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_a_shape_or_an_index_is_not_a_weight_to_overlook(options, dtype):
    a, b = (holding(np.array(order, dtype), "Gather") for order in ([2, 3], [3, 2]))
    assert not onnxprobe.diff(a, b, **options)


def test_weights_only_and_ignore_weights():
    def whats(b, **options):
        return [change["what"] for change in onnxprobe.diff(holding(W), b, **options).changes]

    assert whats(holding(W + 1, "Div")) == ["node", "initializer"]
    assert whats(holding(W + 1, "Div"), weights_only=True) == ["initializer"]
    assert whats(holding(W, "Div"), weights_only=True) == []
    assert whats(holding(W + 1, "Div"), ignore_weights=True) == ["node"]
    assert whats(holding(W + 1), ignore_weights=True) == []
    assert whats(holding(W[1:]), ignore_weights=True) == ["initializer"]
    limits = [holding(np.float32(limit), "Min") for limit in (6, 5)]
    assert not onnxprobe.diff(*limits, ignore_weights=True)


def test_weights_that_change_places_are_seen_under_every_option():
    def chain(first, second):
        nodes = [node("Mul", ["x", first], "t"), node("Add", ["t", second], "y")]
        return make_model(nodes, {"x": None}, {"y": None}, {"v": M, "w": M + 1})

    for options in ({}, {"weights_only": True}, {"threshold": 0.5}):
        assert not onnxprobe.diff(chain("v", "w"), chain("w", "v"), **options).equivalent
