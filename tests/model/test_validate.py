"""The validator: it finds each kind of invalid node, and flags no valid model."""

import subprocess
import sys

import onnx
import pytest

import onnxprobe
from support.helpers import ONNX_TEST_DATA, ROOT, cli, cli_json, make_model, node, parse_model, save
from support.invalid_nodes import INVALID, W, zeros


def problems(tmp_path, model):
    return cli_json("inspect", save(tmp_path / "m.onnx", model))["problems"]


def test_the_operator_table_is_current():
    script = ROOT / "tools/generate_operator_table.py"
    subprocess.run([sys.executable, script, "--check"], check=True)


def test_no_model_of_the_standard_is_flagged():
    paths = sorted(ONNX_TEST_DATA.rglob("*.onnx"))
    assert len(paths) > 1800
    flagged = {}
    for path in paths:
        if found := onnxprobe.inspect(path).to_dict()["problems"]:
            flagged[path.parent.name] = found
    assert flagged == {}


@pytest.mark.parametrize("detail", INVALID)
def test_an_invalid_node_is_named(tmp_path, detail):
    call, weights = INVALID[detail]
    model = parse_model(f"g (float[1,3,8,8] x) => (float y) {{ [n] y = {call} }}", weights)
    (problem,) = problems(tmp_path, model)
    assert (problem["node"], problem["kind"]) == ("n", "node")
    assert detail in problem["detail"]


def test_all_invalid_nodes_are_listed_and_weights_are_seen_through_identity(tmp_path):
    nodes = [
        node("Identity", "b", "shared"),
        node("Conv", "x w shared", "y", name="first"),
        node("Conv", "x w b", "z", name="second"),
    ]
    model = make_model(nodes, {"x": None}, {"y": None, "z": None}, {**W, "b": zeros(5)})
    assert [p["node"] for p in problems(tmp_path, model)] == ["first", "second"]
    assert 'Conv "second": bias has 5 values' in cli("inspect", tmp_path / "m.onnx").stdout


@pytest.mark.parametrize(
    ("call", "opset", "detail"),
    [
        ("Rellu(x)", 17, 'the nearest is "Relu"'),
        ("relu(x)", 17, 'the nearest is "Relu"'),
        ("LayerNormalization(x, x)", 13, "from opset 17"),
        ("AdaptiveAveragePool<output_size=[2,2]>(x)", 17, "unknown operator"),
        ('Upsample<mode="bilinear">(x, x)', 9, "no such mode"),
        ('Upsample<mode="bilinear">(x, x)', 11, "left the standard at opset 10"),
    ],
)
def test_an_unknown_operator_is_a_kind_of_its_own(tmp_path, call, opset, detail):
    model = parse_model(f"g (float[4] x) => (float y) {{ y = {call} }}", opset=opset)
    (problem,) = problems(tmp_path, model)
    assert problem["kind"] == "unknown_operator"
    assert detail in problem["detail"]


def test_a_stale_annotation_does_not_convict_the_node(tmp_path):
    nodes = [node("Relu", "x", "t"), node("Conv", "t w", "y")]
    model = make_model(nodes, {"x": [1, 3, 8, 8]}, {"y": None}, W)
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("t", 1, [1, 4, 8, 8]))
    assert [p["kind"] for p in problems(tmp_path, model)] == ["remark"]


def test_a_branch_for_other_shapes_is_valid_but_its_arity_counts(tmp_path):
    text = """g (float[2,3] x, bool c) => (float y) {
        y = If(c) <then_branch = a () => (float p) { p = Softmax<axis=2>(x) },
                   else_branch = b () => (%s) { q = Relu(x) }> }"""
    assert problems(tmp_path, parse_model(text % "float q")) == []
    (problem,) = problems(tmp_path, parse_model(text % "float q, float q"))
    assert "else_branch has 2 outputs" in problem["detail"]


@pytest.mark.parametrize(
    ("call", "detail"),
    [
        ("BitwiseXor(x)", "it has 1 input"),
        ("BitwiseXor(x, x)", "is float32, which is not allowed"),
        ('ai.onnx.ml.Imputer<imputed_value_floats=[7.0]>("")', "required but empty"),
    ],
)
def test_an_operator_newer_than_its_opset_is_still_held_to_its_rules(call, detail):
    model = parse_model(f"g (float[4] x) => (float y) {{ y = {call} }}", opset=13)
    with pytest.raises(onnxprobe.Error, match=detail):
        onnxprobe.run(model, {"x": zeros(4)}, engine="sim")


@pytest.mark.parametrize("inputs", [["x"], ["x", "", "x"]])
def test_a_layer_norm_from_before_opset_17_needs_its_scale(inputs):
    model = make_model([node("LayerNormalization", inputs, "y")], {"x": [4]}, {"y": [4]}, opset=11)
    with pytest.raises(onnxprobe.Error, match="input"):
        onnxprobe.run(onnxprobe.load(model.SerializeToString()), {"x": zeros(4)}, engine="sim")
