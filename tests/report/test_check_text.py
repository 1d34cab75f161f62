"""The words in which `check` reports. The tests of its verdicts, in tests/check, hold none."""

import numpy as np
import pytest

from support.cpus import only_on_x86
from support.helpers import OLD_ORT, cli, make_model, node, parse_model, random_array, run_ort
from support.large_models import write_stack
from support.real_faults import arguments, spread_out
from support.small_models import graph, named

X = {"x": random_array(4, 16, seed=3)}
WEIGHTS = {
    "w": random_array(16, 16) / 2,
    "v": random_array(16, 16, seed=1) / 4,
    "one": np.float32(1),
    "half": np.float32(0.5),
    "row": np.ones(16, "f4"),
    "other": 1 + (np.arange(16) == 3).astype("f4"),
}


@pytest.fixture
def text(check_words):
    """Like the fixture `check`, for the text report."""

    def run(*arguments, status=0, **files):
        return cli(*check_words(*arguments, **files), status=status).stdout

    return run


def test_the_text_says_where_whose_and_how():
    text = cli(*arguments("opt_pad_maxpool"), status=1).stdout
    assert "on ONNX Runtime 1.24.2, against the float64 simulator\nMISMATCH  y: " in text
    assert "1 culprit among 9 nodes, all checked" in text
    assert "Pad_3 -> MaxPool_4   the runtime's optimizer (Pad_Fusion)" in text
    assert "all on the border" in text
    assert "avoid it: optimization.disable_specified_optimizers=Pad_Fusion" in text


# Culprits.


@pytest.mark.parametrize(
    ("right", "wrong", "phrases"),
    [
        ("Sub h x", "Sub x h", ["the wrong sign", "operands are in the other order"]),
        ("Softmax h axis=1", "Softmax h axis=0", ["axis is 0 here and 1 in the reference"]),
        ("Softmax h axis=1", "Softmax h axis=0", ["cure it: use axis=1"]),
        ("Transpose h perm=[1,0]", "Transpose h perm=[0,1]", ["transposed"]),
        ("Relu h", "Elu h", ["Elu here is Relu in the reference"]),
        (
            "Add h one",
            "Add h half",
            ["off by a constant -0.5", "is 0.5 here and 1 in the reference"],
        ),
        ("Mul h row", "Mul h other", ["all at index 3 of axis 1"]),
    ],
)
def test_a_wrong_step_is_explained(text, right, wrong, phrases):
    model, reference = (
        graph(f"h = MatMul x w; n = {step}; y = MatMul n v", WEIGHTS, (16, 16))
        for step in (wrong, right)
    )
    report = text(model, against=reference, status=1)
    assert all(phrase in report for phrase in phrases), report


def test_a_weight_that_is_off_by_a_factor(text):
    model, reference = (
        graph("a = MatMul x w; y = Tanh a", {"w": WEIGHTS["w"] * factor}) for factor in (1.001, 1)
    )
    report = text(model, against=reference, status=1)
    assert "constant factor of 1.001" in report
    assert '"w" is the reference\'s times 1.001' in report


def test_a_recording_with_the_wrong_sign(text):
    assert "the wrong sign" in text(graph("y = Neg x"), X, recording={"y": X["x"]}, status=1)


def test_a_recording_that_pads_otherwise(text):
    inputs, weights = {"x": random_array(1, 2, 8, 8)}, {"w": random_array(2, 2, 3, 3)}
    model, chip = (
        graph(f"y = Conv x w pads={pads}", weights, (1, 2, 8, 8))
        for pads in ("[1,1,1,1]", "[0,1,2,1]")
    )
    report = text(model, inputs, recording=run_ort(chip, inputs), status=1)
    assert "the result is that of pads=[0,1,2,1]" in report


def test_an_invalid_node(text):
    weights = {"w": random_array(4, 4, 1, 1), "b": random_array(16)}
    assert "bias has 16" in text(graph("y = Conv x w b", weights, (1, 4, 5, 5)), status=1)


@only_on_x86  # others do not trap on a division by zero
def test_a_crash_of_the_runtime(text):
    inputs = {"a": np.arange(40), "b": np.arange(40)}
    model = make_model([node("Mod", "a b", "y")], inputs, {"y": (np.int64, [40])})
    assert "SIGFPE" in text(model, inputs, "--ort-library", OLD_ORT, status=1)


def test_a_size_that_tracing_froze(text):
    model = graph("y = Reshape x shape", {"shape": np.array([1, 40])}, ("N", 40))
    assert "frozen" in text(model, None, "--samples", 3, status=1)


def test_an_overflow(text):
    model = parse_model("g (float16[40] x) => (float16[40] y) { s = Mul(x, x)  y = Sqrt(s) }")
    inputs = {"x": np.linspace(1, 400, 40).astype("f2")}
    assert "first overflow" in text(model, inputs, status=1)


# What was not checked.


def test_an_operator_that_the_simulator_lacks(text):
    inverse = node("Inverse", "x", "y", domain="com.microsoft")
    model = make_model([inverse], {"x": [8, 8]}, {"y": [8, 8]}, domains={"com.microsoft": 1})
    assert "com.microsoft::Inverse" in text(model, status=2).partition("\nnot checked\n")[2]


def test_a_chaotic_recurrence(text):
    inputs = {"x": random_array(400, 2, 7)}
    weights = {"w": random_array(1, 64, 7, seed=1) / 3, "r": random_array(1, 64, 64, seed=2) / 2}

    def layer(outputs):
        rnn = node("RNN", "x w r", outputs, hidden_size=64)
        return make_model([rnn], inputs, {"y": None}, weights)

    assert "later steps cannot be judged" in text(layer(["y"]), inputs)
    assert "amplifies rounding" in text(layer(["", "y"]), inputs, status=2)


# Notes.


def test_ports_that_pair_by_position(text):
    ours = parse_model("g (float[40] a, float[40] b) => (float[40] c) { c = Sub(a, b) }")
    theirs = parse_model("g (float[40] p, float[40] q) => (float[40] r) { r = Sub(p, q) }")
    assert text(ours, against=theirs).count("by position") == 2
    assert "by position" in text(graph("y = Neg x"), X, against={"logits": -X["x"]})


def test_a_tolerance_that_fails_on_rounding_alone(text):
    inputs, w = {"x": random_array(16, 512)}, random_array(512, 16, seed=1) * 20
    model, right = graph("y = MatMul x w", {"w": w}, (16, 512)), inputs["x"].astype("f8") @ w
    report = text(model, inputs, "--decimal", 5, against={"y": right.astype("f4")}, status=1)
    assert "fails on rounding alone" in report


def test_saved_outputs_that_are_mixed_up_or_left_over(text):
    model = named("g (float[4,16] x) => (float[4,16] y, float[4,16] z) { y = Neg(x)  z = Abs(x) }")
    y, z = -X["x"], np.abs(X["x"])
    report = text(model, X, against={"arr_0": z, "arr_1": y}, status=1)
    assert '"y" holds what was saved for "z"' in report
    assert "1 of the tensors" in text(model, X, against={"y": y, "z": z, "mask": y > 0})


def test_an_output_of_another_type(text):
    cast = "g (float[4,16] x) => ({}[4,16] y) {{ y = Cast<to={}>(x) }}"
    report = text(named(cast.format("int32", 6)), X, against=named(cast.format("int64", 7)))
    assert "is int32, and the reference's is int64" in report


def test_what_the_specification_leaves_open(text):
    inputs, saved = {"x": np.float32([np.nan, -1, 2])}, {"y": np.float32([0, 0, 2])}
    report = text(graph("y = Relu x", shape=[3]), inputs, against=saved)
    assert "NaN" in report.partition("\nnotes\n")[2]


def test_a_recording_of_other_inputs(text):
    report = text(graph("y = Neg x"), X, recording={"x": -X["x"], "y": X["x"]}, status=1)
    assert 'other values for the input "x"' in report


def test_a_check_in_windows(tmp_path):
    report = cli(*spread_out(tmp_path, "opt_qdq_add_tie")).stdout
    assert "overlapping windows of it ran at the deployed optimisation level" in report
    assert "break rounding ties otherwise" in report


def test_a_memory_limit_that_one_node_breaks(tmp_path):
    model = write_stack(tmp_path / "model.onnx", 2, 1024)
    assert "could not be kept to: MatMul_m" in cli("check", model, "--max-memory", "1M").stdout
