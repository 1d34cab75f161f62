import numpy as np
import onnx
import pytest

import onnxprobe
from support.half import float32_nodes, redundant_casts, relative_error, run_numpy
from support.helpers import (
    ROOT,
    cli,
    cli_error,
    cli_json,
    parse_model,
    random_array,
    run_ort,
    save,
)

NORM = ROOT / "tests/verdicts/float16_overflow_in_norm"
LOWEST = np.finfo("f4").min


def convert(tmp_path, model, inputs, *flags, to="float16", status=0):
    """The report, and the written model, which is valid and has the same interface."""
    source, out = save(tmp_path / "model.onnx", model), tmp_path / "out.onnx"
    given = ["-i", save(tmp_path / "inputs.npz", inputs)] if inputs else []
    report = cli_json("convert", source, "-o", out, "--to", to, *given, *flags, status=status)
    assert out.exists() == (status == 0)
    if status:
        return report, None
    result = onnx.load(out)
    onnx.checker.check_model(result, full_check=True)
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)
    return report, result


def error_of(result, model, inputs):
    return relative_error(run_numpy(result, inputs), run_numpy(model, inputs))


def kept_operators(report):
    return [row["op"] for row in report["kept"]]


def test_a_norm_that_overflows(tmp_path):
    model, inputs = onnx.load(NORM / "reference.onnx"), dict(np.load(NORM / "inputs.npz"))
    report, result = convert(tmp_path, model, inputs)
    assert "n_sq5" in report["kept_float"]
    assert report["kept_float"] == float32_nodes(result)
    assert len(report["kept_float"]) <= 6
    assert error_of(result, model, inputs) < 0.002
    assert report["error"] == pytest.approx(error_of(result, model, inputs), rel=0.3)
    assert redundant_casts(result) == []
    assert report["trtexec"].endswith(",".join(f"{name}:fp32" for name in report["kept_float"]))
    check = ["check", tmp_path / "out.onnx", "--against", NORM / "reference.onnx"]
    cli(*check, "-i", NORM / "inputs.npz")


@pytest.mark.parametrize(("headroom", "kept"), [(1, []), (4, ["Mul", "Sqrt"])])
def test_headroom(tmp_path, headroom, kept):
    model = parse_model("g (float[2] x) => (float[2] y) { a = Abs(x) s = Mul(a, a) y = Sqrt(s) }")
    report, _ = convert(tmp_path, model, {"x": np.float32([200, 3])}, "--headroom", headroom)
    assert kept_operators(report) == kept


def test_what_underflows_is_kept(tmp_path):
    model = parse_model("g (float[64] x) => (float[64] y) { a = Abs(x) s = Mul(a, a) y = Sqrt(s) }")
    inputs = {"x": random_array(64) * 3e-4}
    report, result = convert(tmp_path, model, inputs, "--max-error", "50%")
    assert kept_operators(report) == ["Mul", "Sqrt"]
    assert error_of(result, model, inputs) < 1e-3


@pytest.mark.parametrize("tail", ["r = Sqrt(g) y = Div(x, r)", "r = Reciprocal(g) y = Mul(x, r)"])
@pytest.mark.parametrize("size", [1, 1e-4])
def test_an_epsilon_still_guards_a_row_of_zeros(tmp_path, tail, size):
    model = parse_model(
        f"""g (float[4,8] x) => (float[4,8] z) {{
            s = Mul(x, x) m = ReduceMean<axes=[1]>(s) g = Add(m, eps) {tail}
            t = Tanh(y) z = Neg(t) }}""",
        {"eps": np.float32(1e-12)},
    )
    inputs = {"x": random_array(4, 8) * size}
    _, result = convert(tmp_path, model, inputs)
    inputs["x"][1] = 0
    assert error_of(result, model, inputs) < 0.01


ATTENTION = """g (float[2,6,6] x, int64[2,1,6] keep) => (float[2,6,6] y) {
    k = Cast<to=1>(keep) d = Sub(one, k) m = Mul(d, lowest)
    s = Add(x, m) p = Softmax(s) y = MatMul(p, x) }"""


def attention(rows):
    model = parse_model(ATTENTION, {"one": np.float32(1), "lowest": LOWEST})
    return model, {"x": 10 * random_array(2, 6, 6), "keep": np.array(rows).reshape(2, 1, 6)}


def test_a_mask_is_clamped_and_keeps_nothing(tmp_path):
    model, inputs = attention([1] * 9 + [0] * 3)
    report, result = convert(tmp_path, model, inputs)
    assert (report["kept_float"], report["clamped"]) == ([], ["lowest"])
    assert error_of(result, model, inputs) < 0.01
    assert redundant_casts(result) == []


def test_a_mask_stays_where_clamping_it_would_show(tmp_path):
    model, inputs = attention([1] * 6 + [0] * 6)
    report, result = convert(tmp_path, model, inputs)
    assert (kept_operators(report), report["clamped"]) == (["Mul", "Add", "Softmax"], [])
    assert error_of(result, model, inputs) < 0.01


def test_a_constant_that_both_types_read(tmp_path):
    model = parse_model(
        """g (float[8] x) => (float[8] y) {
            a = Mul(x, c) b = Mul(a, c) same = Cast<to=1>(b) d = Div(same, c) y = Tanh(d) }""",
        {"c": np.float32(700.1)},
    )
    inputs = {"x": random_array(8)}
    report, result = convert(tmp_path, model, inputs)
    assert kept_operators(report) == ["Mul", "Div"]
    assert sorted(t.data_type for t in result.graph.initializer) == [1, 10]
    assert redundant_casts(result) == []
    assert error_of(result, model, inputs) < 0.002


def test_cancellation_keeps_the_nodes_that_cause_it(tmp_path):
    model = parse_model(
        """g (float[8,32] x) => (float[8,32] y) {
            a = MatMul(x, w) b = Tanh(a) far = Add(b, c) near = Sub(far, c)
            d = MatMul(near, w) y = Tanh(d) }""",
        {"w": random_array(32, 32) / 6, "c": np.float32(900)},
    )
    inputs = {"x": random_array(8, 32, seed=1)}
    report, result = convert(tmp_path, model, inputs)
    assert kept_operators(report) == ["Add", "Sub"]
    assert error_of(result, model, inputs) < 0.01
    report, result = convert(tmp_path, model, inputs, "--max-error", "0.04%")
    assert 2 < len(report["kept"]) < 6
    assert report["error"] <= 4e-4


def test_an_error_that_cannot_be_met_writes_nothing(tmp_path):
    model = parse_model("g (float[8] x) => (float[8] y) { y = Tanh(x) }")
    report, _ = convert(tmp_path, model, None, "--max-error", "0.001%", status=1)
    assert not report["written"]


def test_positions_stay_exact_at_lengths_that_were_not_tried(tmp_path):
    model = parse_model(
        """g (float[N] x, int64[N] at) => (float[N] y) {
            p = Cast<to=1>(at) angle = Mul(p, rate) s = Sin(angle) y = Mul(x, s) }""",
        {"rate": np.float32(0.37)},
    )
    report, result = convert(tmp_path, model, {"x": random_array(4), "at": np.arange(4)})
    assert kept_operators(report) == ["Mul", "Sin"]
    assert error_of(result, model, {"x": random_array(9000), "at": np.arange(9000)}) < 0.002


def test_branches_and_loops(tmp_path):
    model = parse_model(
        """g (float[4] x, bool big) => (float[4] y) {
            t = Tanh(x)
            b = If(big) <
                then_branch = a () => (float[4] r) { u = Mul(t, c) s = Mul(u, u) r = Sqrt(s) },
                else_branch = e () => (float[4] q) { q = Mul(t, c) }>
            y = Loop(n, go, b) <body = l (int64 i, bool on, float[4] v) => (bool more, float[4] w) {
                more = Identity(on) w = Add(v, t) }>
        }""",
        {"c": np.float32(500), "n": np.int64(3), "go": np.bool_(True)},
    )
    inputs = {"x": random_array(4), "big": np.array(False)}
    report, result = convert(tmp_path, model, inputs)
    assert (kept_operators(report), report["converted"]) == (["Mul", "Sqrt"], 4)
    for big in (False, True):
        inputs["big"] = np.array(big)
        assert error_of(result, model, inputs) < 0.002


def test_each_call_of_a_function_gets_its_own_types(tmp_path):
    model = parse_model(
        """<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (float[8] x) => (float[8] y) {
            [small] a = local.size<gain=1.0>(x) [large] y = local.size<gain=900.0>(a) }
        <domain: "local", opset_import: ["" : 17]>
        size <gain> (v) => (r) {
            k = Constant<value_float: float = @gain>() u = Mul(v, k)
            [square] s = Mul(u, u) [root] r = Sqrt(s) }"""
    )
    inputs = {"x": random_array(8)}
    report, result = convert(tmp_path, model, inputs)
    assert report["kept_float"] == ["large/square", "large/root"]
    assert error_of(result, model, inputs) < 0.002


def test_a_choice_is_judged_by_its_scores(tmp_path):
    model = parse_model(
        "g (float[4000] x) => (float[900] v, int64[900] i) { s = Sigmoid(x) v, i = TopK(s, k) }",
        {"k": np.array([900])},
    )
    report, _ = convert(tmp_path, model, {"x": random_array(4000)})
    assert report["kept_float"] == []


def test_bfloat16_leaves_operators_that_have_no_such_form(tmp_path):
    model = parse_model(
        "g (float[1,2,4,4] x) => (float[1,2,4,4] y) { c = Conv(x, w) m = Mul(c, big) y = Abs(m) }",
        {"w": random_array(2, 2, 1, 1), "big": np.float32(1e8)},
    )
    inputs = {"x": random_array(1, 2, 4, 4)}
    report, result = convert(tmp_path, model, inputs, to="bfloat16")
    assert (kept_operators(report), report["converted"]) == (["Conv"], 2)
    assert 1e-4 < error_of(result, model, inputs) < 0.01


def test_the_ranges_come_from_all_of_the_data(tmp_path):
    model = parse_model(
        "g (float[N,4] x) => (float[N,4] y) { a = Abs(x) s = Mul(a, a) y = Sqrt(s) }"
    )
    data = random_array(10, 4)
    path = save(tmp_path / "model.onnx", model)
    assert onnxprobe.convert(path, tmp_path / "a.onnx", data=data).kept_float == []
    data[7] *= 1000
    assert len(onnxprobe.convert(path, tmp_path / "a.onnx", data=data).kept_float) == 2


def test_external_weights(tmp_path):
    model = parse_model(
        "g (float[2,64] x) => (float[2,64] y) { y = MatMul(x, w) }", {"w": random_array(64, 64)}
    )
    inputs = {"x": random_array(2, 64)}
    right = run_ort(model, inputs)["y"]
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    out = tmp_path / "other/half.onnx"
    out.parent.mkdir()
    cli("convert", tmp_path / "m.onnx", "-o", out, "--to", "float16", "--external-data", "w.bin")
    assert sorted(p.name for p in out.parent.iterdir()) == ["half.onnx", "w.bin"]
    assert (out.parent / "w.bin").stat().st_size == 64 * 64 * 2
    assert relative_error([run_ort(out, inputs)["y"]], [right]) < 0.002


def test_refusals(tmp_path):
    model = save(tmp_path / "m.onnx", parse_model("g (int64[2] x) => (int64[2] y) { y = Neg(x) }"))
    inputs = save(tmp_path / "inputs.npz", {"x": np.arange(2)})
    words = ["convert", model, "--to", "float16"]
    assert "-o OUT" in cli_error(*words)
    assert "--to" in cli_error("convert", model, "-o", tmp_path / "out.onnx")
    assert "no node computes in float32" in cli_error(*words, "-o", tmp_path / "out.onnx")
    assert "inputs.npz" in cli_error(*words, "-i", inputs, "-o", inputs)
    assert np.load(inputs)["x"].tolist() == [0, 1]
