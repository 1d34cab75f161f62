"""Differences that one input does not show, and the honest rewrites that look like them."""

import numpy as np
import onnx
import pytest

from support.helpers import cli, random_array, run_ort, save
from support.reports import culprits, noted, unchecked
from support.small_models import named

W = {"w": random_array(16, 16) / 4, "v": random_array(16, 16, seed=1) / 4}
BOUNDS = {"zero": np.float32(0), "six": np.float32(6)}
X = {"x": random_array(2, 16, seed=3)}


def chain(middle, weights=W, first="h = MatMul(x, w)"):
    text = f"g (float[2,16] x) => (float[2,16] y) {{ {first}  {middle}  y = MatMul(a, v) }}"
    return named(text, weights | BOUNDS)


RELU, RELU6 = "a = Relu(h)", "a = Clip(h, zero, six)"


def test_the_saved_witness_parts_the_two_files_on_the_runtime(check, tmp_path):
    wrong, right = chain(RELU), chain(RELU6)
    assert np.array_equal(run_ort(wrong, X)["y"], run_ort(right, X)["y"])
    report = check(wrong, X, "--reproducer", tmp_path / "out", against=right, status=1)
    assert culprits(report) == [["a"]]
    assert ["a"] in [witness["reached"] for witness in report["witnesses"]]
    assert report["samples"] == 1
    witness = dict(np.load(next((tmp_path / "out").rglob("witness.npz"))))
    assert np.abs(run_ort(wrong, witness)["y"] - run_ort(right, witness)["y"]).max() > 1e-3


def test_a_fixed_tolerance_keeps_to_the_input(check):
    assert check(chain(RELU), X, "--atol", "1e-5", against=chain(RELU6))["witnesses"] == []


def test_a_clip_that_no_value_can_reach_may_go(check):
    first = "m = MatMul(x, w)  h = Sigmoid(m)"
    check(chain("a = Identity(h)", first=first), X, against=chain(RELU6, first=first))


def test_a_suspect_without_a_witness_is_never_passed(check):
    """h is 0 for every input, but its bounds do not say so."""
    first = "m = MatMul(x, w)  h = Sub(m, m)"
    files = {"against": chain(RELU6, first=first), "status": 2}
    for flags in [], ["--allow-unchecked"]:
        report = check(chain(RELU, first=first), X, *flags, **files)
        assert (report["verdict"], unchecked(report)[0]) == ("incomplete", "a")


@pytest.mark.parametrize("spread", [0.005, 0.7])
def test_an_equalisation_matches_but_half_of_one_does_not(check, spread):
    factors = (1 + spread * np.linspace(-1, 1, 16)).astype("f4")
    scaled = W | {"w": W["w"] * factors}
    check(chain(RELU, scaled | {"v": W["v"] / factors[:, None]}), X, against=chain(RELU))
    assert culprits(check(chain(RELU, scaled), X, against=chain(RELU), status=1)) == [["h"]]


def test_a_row_of_a_table_that_the_input_does_not_read(check):
    def lookup(table):
        text = "g (int64[1,4] x) => (float[1,4,16] y) { e = Gather(table, x)  y = Tanh(e) }"
        return named(text, {"table": table})

    table, tokens = random_array(5000, 16), {"x": np.array([[1, 2, 3, 4]])}
    spoiled = table.copy()
    spoiled[4321, 7] += 0.5
    assert culprits(check(lookup(spoiled), tokens, against=lookup(table), status=1)) == [["e"]]


def test_a_size_that_only_the_weights_freeze(check):
    text = "g (float[2,W] x) => (float[2,1] y) {{ y = {} }}"
    product = named(text.format("MatMul(x, mean)"), {"mean": np.full((8, 1), 1 / 8, "f4")})
    report = check(product, against=named(text.format("ReduceMean<axes=[1]>(x)")), status=1)
    assert culprits(report) == [["y"]]


def test_an_anchor_that_the_top_scores_leave_out(check):
    def detector(anchors):
        text = """g (float[400] x) => (float[2] y) { s = Sigmoid(x)  b = Add(s, anchors)
            top, at = TopK(x, k)  y = Gather(b, at) }"""
        return named(text, {"anchors": anchors, "k": np.array([2])})

    anchors, scores = np.arange(400, dtype="f4"), {"x": np.linspace(1, -1, 400, dtype="f4")}
    moved = anchors + (anchors == 333)
    report = check(detector(moved), scores, against=detector(anchors), status=None)
    assert report["verdict"] != "match"
    assert "b" in unchecked(report) or culprits(report) == [["b"]]


def test_a_mask_that_is_ignored_shows_though_the_input_has_no_padding(check):
    def attention(masked):
        text = f"""g (float[1,6,16] x, int64[1,6] attention_mask) => (float[1,6,16] y) {{
            t = Transpose<perm=[0,2,1]>(x)  s = MatMul(x, t)  m = Cast<to=1>(attention_mask)
            off = Sub(one, m)  bias = Mul(off, low)  b = Add(s, bias)
            p = Softmax({masked})  y = MatMul(p, x) }}"""
        return named(text, {"one": np.float32(1), "low": np.float32(-1e4)})

    inputs = {"x": random_array(1, 6, 16) / 4, "attention_mask": np.ones((1, 6), "i8")}
    assert check(attention("s"), inputs, against=attention("b"), status=1)["blame"] == ["model"]


def test_a_difference_at_padded_positions_is_a_fault_only_on_the_users_input(check):
    def tokens(last):
        text = f"""g (float[1,6,16] x, int64[1,6] attention_mask) => (float[1,6,16] y) {{
            h = MatMul(x, w)  c = Cast<to=1>(attention_mask)  m = Unsqueeze(c, last)
            y = {last} }}"""
        return named(text, {"w": W["w"], "last": np.array([2])})

    zeroed, kept = tokens("Mul(h, m)"), tokens("Identity(h)")
    full = {"x": random_array(1, 6, 16), "attention_mask": np.ones((1, 6), "i8")}
    assert noted(check(zeroed, full, against=kept))
    padded = full | {"attention_mask": np.array([[1, 1, 1, 1, 0, 0]])}
    assert culprits(check(zeroed, padded, against=kept, status=1)) == [["y"]]


def ports(inputs="float[N,16] x, float[N,16] z", outputs="float[N,16] y, float[N,16] d"):
    names = [port.split()[1] for port in inputs.split(", ")]
    x, z = sorted(names)
    return named(f"g ({inputs}) => ({outputs}) {{ y = Add({x}, {z})  d = Sub({x}, {z}) }}")


CHANGES = {
    "lost": (ports(outputs="float[N,16] y"), {"d"}),
    "renamed": (ports("float[N,16] x, float[N,16] zz"), {"zz"}),
    "reordered": (ports(outputs="float[N,16] d, float[N,16] y"), {"d"}),
    "frozen": (ports("float[1,16] x, float[1,16] z"), {"x", "z"}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_the_interface_is_listed_and_strict_fails_it(check, change):
    model, names = CHANGES[change]
    assert {entry["name"] for entry in check(model, against=ports())["interface"]} >= names
    check(model, None, "--interface", "strict", against=ports(), status=1)
    assert check(model, None, "--interface", "strict", against=model)["interface"] == []


def test_loose_passes_another_shape_but_no_other_values(check):
    def reduced(op, keep):
        shape = "[2,1]" if keep else "[2]"
        return named(
            f"g (float[2,16] x) => (float{shape} y) {{ y = {op}<axes=[1], keepdims={keep}>(x) }}"
        )

    right = reduced("ReduceMean", 0)
    check(reduced("ReduceMean", 1), X, against=right, status=1)
    assert check(reduced("ReduceMean", 1), X, "--interface", "loose", against=right)["interface"]
    check(reduced("ReduceMax", 1), X, "--interface", "loose", against=right, status=1)


def test_the_edit_of_a_float16_file_cures_that_file(check, tmp_path):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    right = chain("a = LeakyRelu<alpha=0.1>(h)")
    wrong = convert_float_to_float16(chain("a = LeakyRelu<alpha=0.3>(h)"), keep_io_types=True)
    (found,) = check(wrong, X, against=right, status=1)["culprits"]
    assert (found["nodes"], found["blame"]) == (["a"], "model")
    cured = tmp_path / "cured.onnx"
    cli("edit", save(tmp_path / "half.onnx", wrong), "-o", cured, *found["remedy"]["edit"])
    np.testing.assert_allclose(run_ort(onnx.load(cured), X)["y"], run_ort(right, X)["y"], atol=0.01)


@pytest.mark.parametrize("bounds", [(0, 80), (-80, 2**62)], ids=["first", "last"])
@pytest.mark.parametrize("length", [7, 80])
def test_a_slice_that_cuts_only_longer_inputs(check, bounds, length):
    def pooled(step):
        body = f"h = MatMul(x, w)  s = {step}  y = ReduceMean<axes=[0], keepdims=0>(s)"
        ints = {"from": [bounds[0]], "to": [bounds[1]], "time": [0]}
        head = '<ir_version: 8, opset_import: ["" : 17]> g (float[T,16] x) => (float[16] y)'
        return named(f"{head} {{ {body} }}", W | {name: np.array(at) for name, at in ints.items()})

    cut, whole = pooled("Slice(h, from, to, time)"), pooled("Identity(h)")
    x = {"x": random_array(length, 16)}
    for model, reference in (cut, whole), (whole, cut):
        report = check(model, x, against=reference, status=1)
        assert {"s", "y"} >= set(culprits(report)[0])
    check(cut, x, against=cut)


def recurrence(weights=W, direction=0):
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
    g (float[5,2,16] x) => (float[2,16] y) {{
        y = Scan(start, x) <num_scan_inputs = 1, scan_input_directions = [{direction}],
            body = step (float[2,16] state, float[2,16] item) => (float[2,16] next) {{
                [kept] kept = MatMul(state, v)  [new] new = MatMul(item, w)
                [sum] sum = Add(kept, new)  [next] next = Tanh(sum) }}> }}"""
    return named(text, weights | {"start": np.zeros((2, 16), np.float32)})


def test_a_recurrent_weight_is_named_though_the_state_starts_at_zero(check):
    wrong = recurrence(W | {"v": W["v"].T.copy()})
    assert culprits(check(wrong, against=recurrence(), status=1)) == [["kept"]]


def test_a_body_is_not_blamed_for_the_direction_of_its_scan(check):
    assert culprits(check(recurrence(direction=1), against=recurrence(), status=1)) == [["y"]]


@pytest.mark.parametrize(
    ("fork", "leaf", "status"), [(1e6 + 1, 3, 0), (1e6 + 2, 3, 2), (1e6 + 1, 4, 2)]
)
def test_a_factor_folded_into_trees_hides_no_other_edit(check, fork, leaf, status):
    def tree(fork, leaves, last):
        settings = f"""n_targets = 1, nodes_treeids = [0,0,0,0,0], nodes_nodeids = [0,1,2,3,4],
            nodes_featureids = [0,0,1,0,0], nodes_values = [1e6, 0.0, {fork}, 0.0, 0.0],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "BRANCH_EQ", "LEAF", "LEAF"],
            nodes_truenodeids = [1,0,3,0,0], nodes_falsenodeids = [2,0,4,0,0],
            target_treeids = [0,0,0], target_nodeids = [1,3,4], target_ids = [0,0,0],
            target_weights = {leaves}"""
        text = f"""<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 3]>
            g (float[N,2] x) => (float[N,1] y) {{
                t = ai.onnx.ml.TreeEnsembleRegressor<{settings}>(x)  y = {last} }}"""
        return named(text, {"half": np.float32(0.5)})

    folded = tree(fork, [0.5, leaf / 2, 1.0], "Identity(t)")
    check(folded, against=tree(1e6 + 1, [1.0, 3.0, 2.0], "Mul(t, half)"), status=status)
