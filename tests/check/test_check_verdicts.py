"""Agreement that proves nothing, and differences that are no fault."""

import math

import ml_dtypes
import numpy as np
import onnx
import pytest

from support.helpers import random_array, run_ort
from support.quantising import quantised
from support.reports import culprits, noted, unchecked
from support.small_models import named

DENSE = {
    "w": random_array(16, 16) / 2,
    "v": random_array(16, 16, seed=1) / 4,
    "u": random_array(16, 2, seed=2),
}
X = {"x": random_array(2, 16, seed=3)}


ENDINGS = {
    "label": ("int64[2]", "y = ArgMax<axis=1, keepdims=0>(c)"),
    "label-then-cast": ("float[2]", "l = ArgMax<axis=1, keepdims=0>(c)  y = Cast<to=1>(l)"),
    "saturated": ("float[2,2]", "y = Sigmoid(c)"),
}


def classifier(ending, first="Relu", second="Tanh", factor=1.0):
    result, last = ENDINGS[ending]
    body = f"a = MatMul(x, w)  r = {first}(a)  b = MatMul(r, v)  s = {second}(b)  c = Gemm(s, u, t)"
    weights = DENSE | {"u": DENSE["u"] * np.float32(factor), "t": np.array([40, 80], "f4")}
    return named(f"g (float[2,16] x) => ({result} y) {{ {body}  {last} }}", weights)


@pytest.mark.parametrize("ending", ENDINGS)
def test_faults_behind_an_output_that_hides_them_are_named(check, ending):
    right = classifier(ending)
    for wrong, guilty in [
        (classifier(ending, "Softplus"), [["r"]]),
        (classifier(ending, "Softplus", "Softsign"), [["r"], ["s"]]),
    ]:
        assert np.array_equal(run_ort(wrong, X)["y"], run_ort(right, X)["y"])
        assert culprits(check(wrong, X, against=right, status=1)) == guilty


@pytest.mark.parametrize("ending", ENDINGS)
def test_other_scores_with_the_same_label_are_no_match(check, ending):
    report = check(classifier(ending, factor=-1), X, against=classifier(ending), status=2)
    assert (report["verdict"], unchecked(report)) == ("incomplete", ["c"])


def test_a_softmax_before_the_label_may_come_and_go(check):
    text = "g (float[2,16] x) => (int64[2,1] y) {{ c = MatMul(x, w)  {}  y = ArgMax<axis=1>({}) }}"
    plain = named(text.format("", "c"), DENSE)
    soft = named(text.format("p = Softmax(c)", "p"), DENSE)
    check(plain, X, against=soft)
    check(soft, X, against=plain)


def test_an_output_that_is_all_nan_proves_nothing(check):
    text = "g (float[2,16] x) => (float[2,16] y) {{ s = Sqrt(x)  y = {}(s) }}"
    negative = {"x": -np.abs(X["x"])}
    model, saved = named(text.format("Tanh")), {"y": np.full((2, 16), np.nan, "f4")}
    assert unchecked(check(model, negative, against=saved, status=2)) == ["y"]
    report = check(model, negative, against=named(text.format("Exp")), status=1)
    assert [(found["nodes"], bool(found["witness"])) for found in report["culprits"]] == [
        (["y"], True)
    ]


def test_a_detector_that_finds_nothing_proves_nothing(check):
    model = named(
        "g (float[16] x) => (float[N] y)"
        "{ s = MatMul(x, w)  k = Greater(s, t)  y = Compress(s, k) }",
        DENSE | {"t": np.float32(100)},
    )
    report = check(model, {"x": X["x"][0]}, against={"y": np.zeros(0, "f4")}, status=2)
    assert unchecked(report) == ["y"]


def test_saved_outputs_that_are_mixed_up_or_left_over(check):
    model = named("g (float[2,16] x) => (float[2,16] y, float[2,16] z) { y = Neg(x)  z = Abs(x) }")
    y, z = -X["x"], np.abs(X["x"])
    report = check(model, X, against={"arr_0": z, "arr_1": y}, status=1)
    assert noted(report) == [[]]
    report = check(model, X, against={"y": y, "z": z, "mask": y > 0})
    assert noted(report) == [[]]


def test_an_output_of_another_type_is_noted(check):
    text = "g (float[2,16] x) => ({}[2,16] y) {{ y = Cast<to={}>(x) }}"
    report = check(named(text.format("int32", 6)), X, against=named(text.format("int64", 7)))
    assert noted(report) == [[]]


def test_what_the_specification_leaves_open_is_noted_against_a_framework(check):
    x = np.array([np.nan, -1, 2], "f4")
    model = named("g (float[3] x) => (float[3] y) { y = Relu(x) }")
    assert noted(check(model, {"x": x}, against={"y": np.array([0, 0, 2], "f4")})) == [["y"]]


@pytest.mark.parametrize(("first", "status"), [(5001, 0), (2**26 + 1, 1)])
def test_integers_that_pass_through_floats_must_stay_exact(check, first, status):
    text = "g (int64[40] x) => (int64[40] y) {{ {} }}"
    floats = named(text.format("f = Cast<to=1>(x)  d = Add(f, f)  y = Cast<to=7>(d)"))
    inputs = {"x": np.arange(first, first + 40)}
    check(floats, inputs, against=named(text.format("y = Add(x, x)")), status=status)


@pytest.mark.parametrize(
    ("right", "wrong", "guilty"),
    [
        ("d = RandomNormalLike(x)", "d = RandomNormalLike<scale=5.0>(x)", "d"),
        ("d = Dropout(x, half, on)", "d = Dropout(x, tenth, on)", "d"),
        ("n = Neg(x)  d = Dropout(n, half, on)", "d = Dropout(x, half, on)", "d"),
        ("n = Neg(x)  d = Dropout(n, half, on)", "n = Abs(x)  d = Dropout(n, half, on)", "n"),
    ],
)
def test_a_shared_draw_hides_no_difference(check, right, wrong, guilty):
    def model(body):
        weights = {"half": np.float32(0.5), "tenth": np.float32(0.1), "on": np.array(True)}
        return named(f"g (float[2,16] x) => (float[2,16] y) {{ {body}  y = Add(d, x) }}", weights)

    check(model(right), X, against=model(right))
    assert culprits(check(model(wrong), X, against=model(right), status=1)) == [[guilty]]


def test_a_wrong_weight_in_bfloat16_is_not_lost_in_the_next_layers_limits(check):
    def model(dtype, to, factor):
        body = "a = MatMul(c, w)  r = Relu(a)  b = MatMul(r, v)  s = Tanh(b)  d = MatMul(s, u)"
        weights = DENSE | {"v": DENSE["v"] * factor}
        return named(
            "g (float[4,16] x) => (float[4,2] y)"
            f"{{ c = Cast<to={to}>(x) {body} y = Cast<to=1>(d) }}",
            {name: weight.astype(dtype) for name, weight in weights.items()},
        )

    for factor, guilty in [(1, []), (1.1, [["b"]])]:
        low, original = model(ml_dtypes.bfloat16, 16, factor), model("f4", 1, 1)
        report = check(low, None, "--engine", "sim", against=original, status=len(guilty))
        assert culprits(report) == guilty


def test_a_value_that_rounds_to_one_in_float16_is_not_taken_as_exact(check):
    """1 + Erf(x), as in GELU, is 0 in float16 where it is 2e-4 in float32."""
    text = "g (float[64] x) => (float[64] y) {{ {} }}"
    original = named(text.format("e = Erf(x)  y = Add(e, one)"), {"one": np.float32(1)})
    half = named(
        text.format("c = Cast<to=10>(x)  e = Erf(c)  a = Add(e, one)  y = Cast<to=1>(a)"),
        {"one": np.float16(1)},
    )
    inputs = {"x": np.linspace(-3, 1, 64, dtype="f4")}
    check(half, inputs, "--engine", "sim", against=original)
    e = np.array([math.erf(x) for x in inputs["x"]])
    check(original, inputs, recording={"e": e.astype("f2"), "y": (e + 1).astype("f2")})


# Recordings.


def test_a_recording_fills_in_only_the_inputs_that_were_not_given(check):
    model = named("g (float[2,16] x, float[2,16] z) => (float[2,16] y) { y = Sub(x, z) }")
    z = random_array(2, 16, seed=4)
    assert check(model, X, recording=X | {"z": z, "y": X["x"] - z})["notes"] == []
    report = check(model, X | {"z": -z}, recording=X | {"z": z, "y": X["x"] - z}, status=1)
    assert noted(report) == [[]]


def test_a_lone_channels_last_tensor_is_a_fault(check):
    model = named(
        "g (float[1,8,8] x) => (float[1,8,8] y) { r = Neg(x)  y = Transpose<perm=[0,2,1]>(r) }"
    )
    x = random_array(1, 8, 8)
    report = check(model, {"x": x}, recording={"r": -x, "y": -x}, status=1)
    assert culprits(report) == [["y"]]


# Quantised models.


def three_layers():
    weights = DENSE | {"p": random_array(16, seed=5) / 8, "q": random_array(2, seed=6) / 8}
    body = "a = Gemm(x, w, p)  b = Gemm(a, v, p)  y = Gemm(b, u, q)"
    return named(f"g (float[2,16] x) => (float[2,2] y) {{ {body} }}", weights)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_an_edit_of_a_quantised_model_gets_no_allowance_for_quantising(check, form, tmp_path):
    original = quantised(three_layers(), X, tmp_path, form)
    edited = onnx.ModelProto.FromString(original.SerializeToString())
    assert check(edited, X, against=original)["notes"] == []
    scale = next(t for t in edited.graph.initializer if t.name == "v_scale")
    larger = onnx.numpy_helper.to_array(scale) * np.float32(1.03)
    scale.CopyFrom(onnx.numpy_helper.from_array(larger, scale.name))
    (nodes,) = culprits(check(edited, X, "--engine", "sim", against=original, status=1))
    assert len(nodes) == 1 and nodes[0].startswith("b")


def test_a_quantised_reference_passes_its_like_and_its_original(check, tmp_path):
    wide = quantised(three_layers(), {"x": X["x"] * 1.5}, tmp_path, "QDQ")
    narrow = quantised(three_layers(), X, tmp_path, "QDQ")
    assert check(wide, X, against=narrow)["verdict"] == "match"
    assert check(three_layers(), X, against=wide)["verdict"] == "match"


TOKENS = {"x": np.random.default_rng(0).integers(50, size=(16, 4))}
TABLE = {"table": random_array(50, 16)}


def test_a_quantised_embedding_that_is_moved_on_passes(check, tmp_path):
    model = named(
        "g (int64[16,4] x) => (float[4,16,16] y)"
        "{ e = Gather(table, x)  t = Transpose<perm=[1,0,2]>(e)  y = Tanh(t) }",
        TABLE,
    )
    check(quantised(model, TOKENS, tmp_path, "QOperator"), TOKENS, against=model)


def test_a_quantised_lstm_passes_against_its_original_only(check, tmp_path):
    def lstm(factor):
        return named(
            "g (float[5,2,16] x) => (float[5,1,2,8] y) { y = LSTM<hidden_size=8>(x, w, r) }",
            {"w": random_array(1, 32, 16) * factor, "r": random_array(1, 32, 8, seed=1) / 4},
        )

    inputs = {"x": random_array(5, 2, 16)}
    # The quantiser gives an LSTM signed weights, whatever it is asked for.
    model = quantised(lstm(0.25), inputs, tmp_path, "dynamic", reduce_range=True)
    assert check(model, inputs, against=lstm(0.25))["verdict"] == "match"
    assert culprits(check(model, inputs, against=lstm(0.3), status=1)) == [["y_quant"]]


# Ties in the optimised run.


@pytest.mark.parametrize("reloads", [True, False], ids=["saved-graph", "saved-graph-refused"])
def test_ties_that_no_made_up_error_repeats_are_not_the_optimisers_fault(check, reloads):
    """All 256 scores are tied, and rounding decides how many of them equal the largest.

    Gathers that become a Split both inside and outside a body get one name there, and ONNX Runtime
    then refuses the optimised graph that it saved itself.
    """

    def parts(of):
        gathers = "  ".join(f"{of}{i} = Gather<axis=1>({of}, at{i})" for i in range(3))
        return f"{gathers}  {of}_all = Sum({of}0, {of}1, {of}2)"

    def branch(name):
        return (
            f"{name} () => (float[4] {name}_all) {{ {name} = Mul(z, b_all_column) {parts(name)} }}"
        )

    branches = (
        f"{parts('b')}  b_all_column = Unsqueeze(b_all, one)"
        f"  side = If<then_branch = {branch('t')}, else_branch = {branch('e')}>(which)"
    )
    rng = np.random.default_rng(0)
    filters = rng.permuted(np.tile(random_array(64), (256, 1)), axis=1).reshape(256, 64, 1, 1)
    weights = {"w": filters, "g": np.full(256, 1.7, "f4")}
    weights |= {f"at{i}": np.array(i) for i in range(3)} | {"one": np.array([1])}
    model = named(
        "g (float[1,64,1,1] x, float[4,3] z, bool which) => (int64[4,N] y, float[4] side) {"
        "c = Conv(x, w)  n = BatchNormalization(c, g, g, g, g)  m = ReduceMax(n)"
        "  best = Equal(n, m)  y = NonZero(best)"
        f"  b = Tanh(z)  {'side = ReduceMax<axes=[1], keepdims=0>(b)' if reloads else branches} }}",
        weights,
    )
    inputs = {"x": np.ones((1, 64, 1, 1), "f4"), "z": random_array(4, 3), "which": np.array(True)}
    report = check(model, inputs)
    assert report["outputs"][0]["shape"][1] < 256
    assert noted(report) == [["best"]]


# Whose fault it is.


@pytest.mark.parametrize(
    ("low", "joined", "guilty"), [("Add", "low, high", "low"), ("Sub", "high, high", "y")]
)
def test_a_node_that_repeats_its_neighbour_is_told_from_wrong_wiring(check, low, joined, guilty):
    def boxes(low, joined):
        corners = f"a = MatMul(x, w)  b = MatMul(x, v)  low = {low}(a, b)  high = Add(a, b)"
        body = f"{corners}  y = Concat<axis=1>({joined})"
        return named(f"g (float[2,16] x) => (float[2,32] y) {{ {body} }}", DENSE)

    report = check(boxes(low, joined), X, against=boxes("Sub", "low, high"), status=1)
    assert culprits(report) == [[guilty]]


def test_a_fault_in_a_loop_with_two_results_is_named_once(check):
    def loop(activation):
        body = f"go = Identity(c)  m = MatMul(h, v)  a = {activation}(m)  n = Add(a, x)  o = Neg(a)"
        return named(
            "g (float[2,16] x) => (float[2,16] y, float[N,2,16] z) { y, z = Loop<body = b (int64 i,"
            f"bool c, float[2,16] h) => (bool go, float[2,16] n, float[2,16] o) {{ {body} }}>"
            "(trips, on, x) }",
            DENSE | {"trips": np.array(3), "on": np.array(True)},
        )

    assert culprits(check(loop("Softsign"), X, against=loop("Tanh"), status=1)) == [["y/body/#2"]]
