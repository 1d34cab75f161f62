"""Decisions are carried through, and a match says how sharp it was."""

import numpy as np
import pytest

from support.helpers import make_model, node, random_array, run_ort
from support.reports import culprits
from support.small_models import named

SIM = ("--engine", "sim")


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize("lowest", [-1e9, -3.4e38])
def test_a_wholly_masked_row_is_judged(check, lowest):
    model = named(
        "g (float[4,4] x, float[4,4] mask) => (float[4,4] y)"
        "{ s = MatMul(x, w)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, x) }",
        {"w": (w := random_array(4, 4, seed=1))},
    )
    x, mask = random_array(4, 4), np.zeros((4, 4), "f4")
    mask[0] = mask[:, 0] = lowest
    y = softmax(x @ w + mask) @ x
    check(model, {"x": x, "mask": mask}, *SIM, against={"y": y})
    y[0] *= 1.001
    check(model, {"x": x, "mask": mask}, *SIM, against={"y": y}, status=1)


def thresholded(on_threshold):
    """A gate on x * 0.1, and what a framework gives that rounds that product the other way."""
    model = named(
        "g (float[1000] x) => (float[1000] y)"
        "{ s = Mul(x, tenth)  gate = Greater(s, limit)  y = Where(gate, x, tenth) }",
        {"tenth": np.float32(0.1), "limit": np.nextafter(np.float32(3.3) * np.float32(0.1), 1)},
    )
    x = random_array(1000) * 5
    x[:on_threshold] = 3.3
    return model, {"x": x}, np.where(x >= np.float32(3.3), x, np.float32(0.1))


def test_a_few_flips_are_counted(check):
    model, inputs, y = thresholded(4)
    report = check(model, inputs, *SIM, against={"y": y})
    assert report["flips"] == [{"node": "gate", "flipped": 4, "decisions": 1000}]
    assert report["outputs"][0]["cause"]


def test_many_flips_are_a_fault_of_precision(check):
    model, inputs, y = thresholded(30)
    report = check(model, inputs, *SIM, against={"y": y}, status=1)
    assert (culprits(report), report["blame"]) == ([["gate"]], ["precision"])


def test_an_open_decision_allows_its_two_results_and_nothing_between(check):
    model, inputs, y = thresholded(4)
    y[0] = 2
    assert check(model, inputs, *SIM, against={"y": y}, status=1)["blame"] == ["model"]


def test_exact_ties_are_no_fault(check):
    model = named(
        "g (float[64] x) => (float[64] y) { h = Mul(x, half)  r = Round(h)  y = Add(r, half) }",
        {"half": np.float32(0.5)},
    )
    x = np.arange(64, dtype="f4")
    report = check(model, {"x": x}, *SIM, against={"y": np.floor(x / 2 + 0.5) + 0.5})
    assert report["flips"][0]["flipped"] == 16


def test_a_reordering_is_followed_and_its_rows_are_still_judged(check):
    model = named(
        "g (float[8] x, float[8,3] rows) => (float[8,3] y)"
        "{ s = Sigmoid(x)  best, order = TopK(s, k)  y = Gather(rows, order) }",
        {"k": np.array([8])},
    )
    x = np.array([4, 3, 1 + 1e-6, 1, 0, -1, -2, -3], "f4")
    inputs = {"x": x, "rows": random_array(8, 3)}
    y = inputs["rows"][[0, 1, 3, 2, 4, 5, 6, 7]]
    assert check(model, inputs, *SIM, against={"y": y})["flips"][0]["flipped"] == 2
    y[2] *= 1.01
    check(model, inputs, *SIM, against={"y": y}, status=1)
    check(model, inputs, *SIM, against={"y": inputs["rows"][[1, 0, 2, 3, 4, 5, 6, 7]]}, status=1)


def test_a_flip_may_change_a_shape(check):
    model = named(
        "g (float[4] x) => (float[N] y)"
        "{ s = Sigmoid(x)  keep = Greater(s, limit)  y = Compress(s, keep) }",
        {"limit": np.float32(0.7310586)},
    )
    x = np.array([3, 1, -2, 2], "f4")
    s = 1 / (1 + np.exp(-x))
    for kept in ([0, 1, 3], [0, 3]):
        check(model, {"x": x}, *SIM, against={"y": s[kept]})
    for wrong in (s[[0, 2, 3]], s[[0, 1, 3]] * 1.01, s):
        check(model, {"x": x}, *SIM, against={"y": wrong}, status=1)


@pytest.mark.parametrize("link", ["against", "recording"])
def test_a_fault_of_twice_the_sensitivity_shows(check, link):
    model = named(
        "g (float[4,32] x) => (float[4,32] y) { a = MatMul(x, w)  t = Tanh(a)  y = MatMul(t, w) }",
        {"w": random_array(32, 32, seed=1) / 6},
    )
    inputs = {"x": random_array(4, 32)}
    y = run_ort(model, inputs)["y"]
    sensitivity = check(model, inputs, **{link: {"y": y}})["sensitivity"]
    assert sensitivity["node"] in ("a", "t", "y")
    assert 1e-7 < sensitivity["relative"] < 1e-3
    check(model, inputs, **{link: {"y": y * (1 + 2 * sensitivity["relative"])}}, status=1)


@pytest.mark.parametrize(("kind", "size"), [("float16", 300), ("float", 1e20)])
def test_an_overflow_that_zeroes_the_output_is_found_though_both_sides_agree(check, kind, size):
    model = named(
        f"g ({kind}[2,8] x) => ({kind}[2,8] y)"
        "{ square = Mul(x, x)  m = ReduceMean<axes=[1]>(square)  r = Sqrt(m)  y = Div(x, r) }"
    )
    x = (random_array(2, 8) * size).astype("f2" if kind == "float16" else "f4")
    x[:, 0] = size
    report = check(model, {"x": x}, *SIM, against={"y": np.zeros_like(x)}, status=1)
    assert (culprits(report), report["blame"]) == ([["square"]], ["precision"])


def test_an_overflow_that_changes_nothing_is_no_fault(check):
    model = named(
        "g (float16[4] x) => (float16[4] y) { e = Exp(x)  d = Add(e, one)  y = Div(one, d) }",
        {"one": np.float16(1)},
    )
    x = np.array([20, 1, 0, -1], "f2")
    check(model, {"x": x}, *SIM, against={"y": (1 / (1 + np.exp(x.astype("f4")))).astype("f2")})


def test_a_zipmap_takes_its_columns_in_the_order_of_its_labels(check):
    zipped = node("ZipMap", "x", "y", domain="ai.onnx.ml", classlabels_strings=["b", "c", "a"])
    model = make_model([zipped], {"x": [5, 3]}, {"y": None}, domains={"ai.onnx.ml": 1})
    model.graph.output[0].ClearField("type")
    x = random_array(5, 3)
    check(model, {"x": x}, *SIM, against={"y": x.astype("f8")})
    check(model, {"x": x}, *SIM, against={"y": x[:, [2, 0, 1]]}, status=1)
