"""Reaching into the branches of an If, and selecting by shape and type."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxprobe
from support.helpers import cli, cli_error, cli_json, parse_model, random_array, run_ort, save

X, W, BIAS = random_array(2, 4), random_array(4, 4, seed=1), random_array(4, seed=2)
PAST = random_array(2, 4, seed=3)

# As in a merged decoder, the branches share their names, and name their results as the If does.
MERGED = """g (float[N,4] x, float[N,4] past, bool[1] use_cache_branch)
    => (float[N,4] logits, float[N,4] present, float[N,4] again) {
    [shared] e = Neg(x)
    [merged] logits, present, again = If(use_cache_branch) <
        then_branch = with_past () => (float[N,4] logits, float[N,4] k, float[N,4] k) {
            [project] h = MatMul(e, w)
            [join] k = Add(h, past)
            [shared] logits = Tanh(k)
        },
        else_branch = no_past () => (float[N,4] logits, float[N,4] h, float[N,4] only_else) {
            [project] h = MatMul(e, w)
            [bias] only_else = Add(h, bias)
            [shared] logits = Relu(only_else)
        }>
}"""
EXPECTED = {
    "then": [np.tanh(-X @ W + PAST), -X @ W + PAST, -X @ W + PAST],
    "else": [np.maximum(-X @ W + BIAS, 0), -X @ W, -X @ W + BIAS],
}


@pytest.fixture
def merged(tmp_path):
    model = parse_model(MERGED, {"w": W})
    model.graph.node[1].attribute[1].g.initializer.append(numpy_helper.from_array(BIAS, "bias"))
    path = tmp_path / "merged.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    return path


def outputs_of(path, **more):
    onnx.checker.check_model(str(path), full_check=True)
    given = {"x": X, "past": PAST, **more}
    return run_ort(path, {v.name: given[v.name] for v in onnx.load(path).graph.input})


@pytest.mark.parametrize("prune", [[], ["--prune"]])
@pytest.mark.parametrize("branch", EXPECTED)
def test_edit_fixes_the_condition_and_inlines_the_branch(merged, branch, prune):
    out = merged.with_name("out.onnx")
    steps = ["--select", "op=If", "--take-branch", branch, *prune]
    assert cli_json("edit", merged, "-o", out, *steps, "--verify")["verdict"] == "match"
    graph = onnx.load(out).graph
    assert [value.name for value in graph.input] == ["x", "past"]
    assert "If" not in [node.op_type for node in graph.node]
    found = outputs_of(out)
    assert list(found) == ["logits", "present", "again"]
    np.testing.assert_allclose(list(found.values()), EXPECTED[branch], atol=1e-5)


NESTED = """g (float[2,4] x) => (float[2,4] y) {
    zero = Constant<value = float {0}>()
    top = ReduceMax<keepdims = 0>(x)
    positive = Greater(top, zero)
    [outer] y = If(positive) <
        then_branch = a () => (float[2,4] r) {
            t = Sin(x)
            [inner] r = If(positive) <
                then_branch = b () => (float[2,4] deep) { deeper = Exp(t) deep = Neg(deeper) },
                else_branch = c () => (float[2,4] s) { s = Abs(t) }>
        },
        else_branch = d () => (float[2,4] u) { u = Cos(x) }>
}"""


def test_a_branch_that_the_inputs_do_not_take_fails_verification(tmp_path):
    path, out = save(tmp_path / "m.onnx", parse_model(NESTED)), tmp_path / "out.onnx"
    words = [
        "edit",
        path,
        "-o",
        out,
        "-i",
        save(tmp_path / "x.npy", X),
        "--verify",
        "--select",
        "op=If",
        "--take-branch",
    ]
    assert cli_json(*words, "else", status=1)["written"] is False
    cli(*words, "then")
    np.testing.assert_allclose(outputs_of(out)["y"], -np.exp(np.sin(X)), atol=1e-5)
    assert "only an If" in cli_error(*words[:-2], "op=Sin", "--take-branch", "then")


def test_a_branch_inside_a_function_is_taken_for_every_call(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[2,4] x, bool c) => (float[2,4] y) { h = local.f(x, c) y = local.f(h, c) }
    <domain: "local", opset_import: ["" : 17]>
    f (a, c) => (b) {
        b = If(c) <then_branch = t () => (float[2,4] p) <float two = {2}> { p = Mul(a, two) },
                   else_branch = e () => (float[2,4] q) { q = Neg(a) }>
    }"""
    model = onnxprobe.load(parse_model(text))
    assert [node.op for node in model.select("op=If")[0].take_branch("then")] == ["Mul"]
    model.save(tmp_path / "out.onnx")
    np.testing.assert_allclose(outputs_of(tmp_path / "out.onnx", c=np.array(False))["y"], 4 * X)


@pytest.mark.parametrize(
    ("cut", "expected"),
    [
        ("--to only_else", {"only_else": -X @ W + BIAS}),
        ("--to h --to k", {"h": -X @ W, "k": -X @ W + PAST}),
        ("--branch else --to h", {"h": -X @ W}),
        ("--branch then --to logits", {"logits": EXPECTED["then"][0]}),
        ("--from h --to only_else", {"only_else": X + BIAS}),
    ],
)
def test_extract_reaches_into_a_branch(merged, cut, expected):
    out = merged.with_name("part.onnx")
    cli("extract", merged, "-o", out, *cut.split())
    found = outputs_of(out, h=X)
    assert list(found) == list(expected)
    np.testing.assert_allclose(list(found.values()), list(expected.values()), atol=1e-5)


def test_extract_reaches_through_nested_branches():
    with pytest.warns(onnxprobe.ProbeWarning, match="always takes the then branch"):
        part = onnxprobe.load(parse_model(NESTED)).extract(to="deeper")
    np.testing.assert_allclose(onnxprobe.run(part, X)["deeper"], np.exp(np.sin(X)), atol=1e-5)


@pytest.mark.parametrize(
    ("cut", "cause"),
    [
        ("--to h", "--branch then or"),
        ("--to k --to only_else", "another branch"),
        ("--branch then --to only_else", "other branch"),
    ],
)
def test_extract_does_not_guess_the_branch(merged, cut, cause):
    assert cause in cli_error("extract", merged, "-o", merged.with_name("p.onnx"), *cut.split())


@pytest.mark.parametrize(
    ("options", "name", "expected"),
    [
        ({"branch": "then"}, "k", -X @ W + PAST),
        ({"branch": "else"}, "only_else", -X @ W + BIAS),
        ({"select": "name=join"}, "k", -X @ W + PAST),
        ({"select": "name=bias"}, "only_else", -X @ W + BIAS),
    ],
)
def test_trace_reaches_either_branch(merged, options, name, expected):
    tensors = onnxprobe.trace(merged, {"x": X, "past": PAST}, **options)
    np.testing.assert_allclose(tensors[name], expected, atol=1e-5)


def test_trace_leaves_a_given_condition_alone(merged):
    inputs = {"use_cache_branch": np.array([True])}
    assert not onnxprobe.trace(merged, inputs, select="name=bias")
    with pytest.raises(onnxprobe.Error, match="--branch"):
        onnxprobe.trace(merged, inputs, branch="else")


TYPED = """g (float[N,3,8] x) => (float16[N,24] y) <float[5] wide> {
    [wide] wide = Relu(x)
    [sizes] sizes = Shape(x)
    [flat] flat = Flatten(wide)
    [half] y = Cast<to = 10>(flat)
    [total] total = ReduceSum<keepdims = 0>(flat)
}"""


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("shape=*,24", "flat half"),
        ("shape=N,24", "half"),
        ("shape=[*, 3, 8]", "wide"),
        ("shape=*x3x8", "wide"),
        ("shape=...,8", "wide"),
        ("shape=[]", "total"),
        ("shape=5", ""),
        ("shape~,24$,dtype=float", "flat"),
        ("dtype=int64", "sizes"),
        ("dtype!=float*", "sizes"),
        ("op=Cast, dtype=fp16", "half"),
    ],
)
def test_selectors_take_measured_shapes_and_types(tmp_path, selector, names):
    path = save(tmp_path / "m.onnx", parse_model(TYPED))
    assert [node.name for node in onnxprobe.load(path).select(selector)] == names.split()
    listed = cli_json("inspect", path, "--select", selector)["nodes"]
    assert [node["name"] for node in listed] == names.split()


def test_a_shape_is_that_of_the_job_s_inputs(tmp_path):
    path = save(tmp_path / "m.onnx", parse_model(TYPED))
    assert list(onnxprobe.trace(path, select="shape=7,24", dims={"N": 7})) == ["flat", "y"]
    assert "not an element type" in cli_error("trace", path, "--select", "dtype=flaot")


def test_an_unknown_type_matches_no_term(tmp_path):
    model = parse_model("g (float[2] x) => (int64[2] y) { [a] h = Unheard(x) [b] y = Unheard(h) }")
    report = cli_json(
        "inspect", save(tmp_path / "m.onnx", model), "--select", "dtype!=float32", status=None
    )
    assert [node["name"] for node in report["nodes"]] == ["b"]
