"""Files in lower precision: is it the same computation, and what does the rounding cost?"""

import numpy as np
import pytest

from support.helpers import random_array, run_ort
from support.quantising import lower
from support.reports import culprits, noted, unchecked
from support.small_models import named

SIZE = 64
W = {name: random_array(SIZE, SIZE, seed=i) / 8 for i, name in enumerate("wvu")}
X = {"x": random_array(32, SIZE, seed=5)}
FORMS = ["float16", "QDQ", "QOperator", "dynamic", "int4"]


def network(weights=W, activation="Tanh"):
    body = f"a = MatMul(x, w)  r = Relu(a)  b = MatMul(r, v)  t = {activation}(b)  y = MatMul(t, u)"
    return named(f"g (float[N,{SIZE}] x) => (float[N,{SIZE}] y) {{ {body} }}", weights)


def named_in_reference(report):
    return [found["reference_nodes"] for found in report["culprits"]]


@pytest.mark.parametrize("form", FORMS)
def test_an_honest_file_matches_in_either_order_and_against_saved_outputs(check, tmp_path, form):
    low = lower(network(), X, tmp_path, form)
    check(low, X, against=network())
    check(network(), X, against=low)
    check(low, X, against=run_ort(network(), X))


CHANNEL = np.where(np.arange(SIZE) == 9, 1.5, 1).astype("f4")
ALTERED = {"factor": W["v"] * np.float32(1.05), "channel": W["v"] * CHANNEL, "transposed": W["v"].T}


@pytest.mark.parametrize("how", ALTERED)
@pytest.mark.parametrize("form", FORMS)
def test_a_weight_that_is_no_rounding_is_named_with_how_it_differs(check, tmp_path, form, how):
    low = lower(network(W | {"v": ALTERED[how].copy()}), X, tmp_path, form)
    report = check(low, X, against=network(), status=1)
    assert (report["blame"], named_in_reference(report)) == (["model"], [["b"]])
    assert check(network(), X, against=low, status=1)["blame"] == ["model"]


@pytest.mark.parametrize("form", FORMS)
def test_another_operator_fails_against_saved_outputs_too(check, tmp_path, form):
    low = lower(network(activation="Sigmoid"), X, tmp_path, form)
    assert check(low, X, against=run_ort(network(), X), status=1)["blame"] == ["model"]


@pytest.mark.parametrize("form", ["QDQ", "dynamic"])
def test_tuned_weights_are_left_to_eval_but_the_graph_is_still_compared(check, tmp_path, form):
    tuned = {k: w + random_array(SIZE, SIZE, seed=7) / 200 for k, w in W.items()}
    low = lower(network(tuned), X, tmp_path, form)
    assert check(low, X, against=network(), status=2)["verdict"] == "incomplete"
    wrong = lower(network(tuned, "Sigmoid"), X, tmp_path, form)
    assert check(wrong, X, against=network(), status=1)["blame"] == ["model"]


def test_a_range_is_judged_by_the_values_of_the_reference(check, tmp_path):
    low = lower(network(), {"x": X["x"] / 8}, tmp_path, "QDQ")
    report = check(low, X, against=network(), status=1)
    assert report["blame"] == ["precision"]
    first = next(
        layer
        for layer in report["layers"]
        if layer["node"] == "x_QuantizeLinear" and "clipped" in layer
    )
    small = X["x"] / 8
    outside = np.mean((X["x"] < small.min()) | (X["x"] > small.max()))
    assert first["clipped"] == pytest.approx(outside, abs=0.01)


def test_a_generated_input_that_the_calibration_did_not_have_in_mind(check, tmp_path):
    pixels = {"x": np.abs(X["x"]) / 8}
    assert noted(check(lower(network(), pixels, tmp_path, "QDQ"), against=network()))
    wrong = lower(network(activation="Sigmoid"), pixels, tmp_path, "QDQ")
    assert check(wrong, against=network(), status=1)["blame"] == ["model"]


def test_ties_behind_several_quantisers_are_no_fault_of_the_runtime(check, tmp_path):
    """Erf + 1 lands between two steps in every element."""
    body = "a = MatMul(x, w)  e = Erf(a)  s = Add(e, one)  m = Mul(a, s)  y = MatMul(m, v)"
    weights = {"w": W["w"] * 3, "v": W["v"], "one": np.float32(1)}
    model = named(f"g (float[N,{SIZE}] x) => (float[N,{SIZE}] y) {{ {body} }}", weights)
    many = {"x": random_array(2000, SIZE)}
    check(lower(model, many, tmp_path, "QDQ"), many)


def detector(factor=1.0, count=20):
    text = """g (float[200,64] x) => (float[K,4] boxes, float[K] scores) {
        h = MatMul(x, w)  r = Relu(h)  b = MatMul(r, corners)  s = MatMul(r, score)
        flat = Squeeze(s)  scores, at = TopK(flat, k)  boxes = Gather(b, at) }"""
    heads = {"corners": W["v"][:, :4] * np.float32(factor), "score": W["u"][:, :1].copy()}
    return named(text, {"w": W["w"], "k": np.array([count])} | heads)


ANCHORS = {"x": random_array(200, SIZE, seed=9)}


def test_detections_count_in_any_order_but_each_box_keeps_its_score(check):
    saved = run_ort(detector(), ANCHORS)
    turned = {name: rows[::-1] for name, rows in saved.items()}
    assert noted(check(detector(), ANCHORS, against=turned))
    check(detector(), ANCHORS, against=saved | {"boxes": turned["boxes"]}, status=1)


def test_a_quantised_detector_may_choose_other_rows_but_not_move_them(check, tmp_path):
    saved = run_ort(detector(), ANCHORS)
    check(lower(detector(), ANCHORS, tmp_path, "QDQ"), ANCHORS, against=saved)
    for wrong in detector(factor=1.2), detector(count=12):
        check(lower(wrong, ANCHORS, tmp_path, "QDQ"), ANCHORS, against=saved, status=1)


def test_the_sqnr_of_a_layer_is_that_of_numpy(check, tmp_path):
    report = check(lower(network(), X, tmp_path, "float16"), X, against=network())
    first = next(layer for layer in report["layers"] if layer["op"] == "Cast" and "sqnr" in layer)
    x = X["x"].astype("f8")
    noise = np.linalg.norm(x.astype("f2") - x) / np.linalg.norm(x)
    assert first["sqnr"] == pytest.approx(-20 * np.log10(noise), abs=0.5)


def test_what_passes_an_overflow_on_is_innocent(check, tmp_path):
    body = "a = MatMul(x, w)  s = Mul(a, a)  r = Sqrt(s)  y = MatMul(r, v)"
    model = named(f"g (float[N,{SIZE}] x) => (float[N,{SIZE}] y) {{ {body} }}", W)
    loud = {"x": X["x"] * 300}
    report = check(
        lower(model, loud, tmp_path, "float16"), loud, "--engine", "sim", against=model, status=1
    )
    assert (report["blame"], culprits(report)) == (["precision"], [["s"]])


def test_a_row_that_depends_on_its_batch_gets_a_note(check, tmp_path):
    low, loud = lower(network(), X, tmp_path, "dynamic"), {"x": X["x"].copy()}
    loud["x"][1] *= 8
    assert noted(check(low, loud))
    assert not noted(check(lower(network(), X, tmp_path, "int4"), loud))


def with_float_biases(shifts=(0, 0, 0, 0), gain=1, activation="Relu", quantised=True):
    """As NNCF writes a file: quantisers before each Gemm, and its bias left in float."""
    body, constants, x = "", {"zero": np.int8(0), "step": np.float32(0.04)}, "x"
    for i, shift in enumerate(shifts):
        w, bias = random_array(SIZE, SIZE, seed=i) / 8, random_array(SIZE, seed=10 + i) / 2
        constants[f"b{i}"] = bias * np.float32(gain) + shift * random_array(SIZE, seed=20 + i)
        if quantised:
            # Its weights have 7 bits, on which no CPU saturates.
            constants[f"s{i}"] = np.float32(np.abs(w).max() / 63)
            constants[f"i{i}"] = np.rint(w / constants[f"s{i}"]).astype("i1")
            body += f" q{i} = QuantizeLinear({x}, step, zero)"
            body += f" d{i} = DequantizeLinear(q{i}, step, zero)"
            body += f" w{i} = DequantizeLinear(i{i}, s{i}, zero)"
            x = f"d{i}"
        else:
            constants[f"w{i}"] = w
        body += f" p{i} = Gemm({x}, w{i}, b{i})  r{i} = {activation if i == 1 else 'Relu'}(p{i})"
        x = f"r{i}"
    head = f"g (float[N,{SIZE}] x) => (float[N,{SIZE}] y)"
    return named(f"{head} {{ {body} y = Neg({x}) }}", constants)


def test_the_runtime_may_round_a_float_bias_for_its_integer_kernel(check):
    check(with_float_biases(), X, against=with_float_biases(quantised=False))


def test_a_runtime_that_moves_a_float_bias_by_more_than_that_fails(check):
    model, moved = (with_float_biases((np.float32(shift), 0)) for shift in (0, 0.003))
    check(model, X, recording=run_ort(model, X))
    check(model, X, recording=run_ort(moved, X), status=1)


def test_corrected_biases_are_left_to_eval_and_all_else_is_compared(check):
    right, shifts = with_float_biases(quantised=False), [np.float32(0.01)] * 4
    report = check(with_float_biases(shifts), X, against=right, status=2)
    assert (report["verdict"], unchecked(report)) == ("incomplete", ["p0", "p1", "p2", "p3"])
    assert check(right, X, against=with_float_biases(shifts), status=2)["verdict"] == "incomplete"
    echoing = [with_float_biases(quantised=False), with_float_biases(shifts)]
    for model in echoing:
        model.graph.output.insert(0, model.graph.input[0])
    assert check(echoing[0], X, against=echoing[1], status=2)["verdict"] == "incomplete"
    wrong = with_float_biases(shifts, activation="Softplus")
    assert named_in_reference(check(wrong, X, against=right, status=1)) == [["r1"]]


@pytest.mark.parametrize(
    "fault",
    [{"shifts": (0, 0.01, 0.01, 0)}, {"shifts": (0.01, 0.01, 0.01, 0.5)}, {"gain": 1.05}],
    ids=str,
)
def test_a_few_shifts_a_large_one_or_a_common_factor_are_no_correction(check, fault):
    right = with_float_biases(quantised=False)
    assert check(with_float_biases(**fault), X, against=right, status=1)["blame"] == ["model"]
