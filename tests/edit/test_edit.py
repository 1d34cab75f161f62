"""The steps of `edit`, and `extract`. ONNX Runtime and onnx.checker judge the results."""

import re

import numpy as np
import onnx
import pytest

import onnxprobe
from support.edit_cases import LOOP, X, assert_close, edit, network, ops, shape_of, values_in
from support.helpers import (
    ONNX_TEST_DATA,
    cli,
    cli_error,
    cli_json,
    parse_model,
    random_array,
    run_ort,
    save,
)
from support.model_files import FUNCTIONS

(Y,) = values_in(network(), "y")


def result(model, **inputs):
    return next(iter(run_ort(model, inputs or {"x": X}).values()))


def refusal(tmp_path, *steps, model=None, command="edit"):
    (tmp_path / "out.onnx").unlink(missing_ok=True)
    path = save(tmp_path / "in.onnx", model or network())
    message = cli_error(command, path, "-o", tmp_path / "out.onnx", *steps)
    assert not (tmp_path / "out.onnx").exists()
    return message


def test_a_new_shape_reaches_the_output_and_only_stale_annotations_go(tmp_path):
    model = edit(tmp_path, network("n"), "--select", "op=MaxPool", "--set", "ceil_mode=1")
    assert shape_of(model.graph.output[0]) == ["n", 4, 4, 4]
    assert [v.name for v in model.graph.value_info] == ["c", "r", "d", "c2", "s"]
    model = edit(tmp_path, network("n"), "--select", "name=relu", "--set-op", "Tanh")
    assert model.graph.value_info == network("n").graph.value_info


def test_set_op_set_and_unset(tmp_path):
    steps = "--select name=relu --set alpha=2 --set-op LeakyRelu --select op=Conv --unset pads"
    model = edit(
        tmp_path, network(), *steps.split(), "--select", "index=5", "--set", "strides=[1, 1]"
    )
    assert model.graph.node[1].attribute[0] == onnx.helper.make_attribute("alpha", 2.0)
    assert result(model).shape == (1, 4, 4, 4)


def test_set_input_puts_the_graph_in_order(tmp_path):
    text = "g (float[2] x) => (float[2] y, float[2] z) { y = Neg(x) t = Exp(x) z = Abs(t) }"
    model = edit(tmp_path, parse_model(text), "--select", "index=0", "--set-input", "0=z")
    assert ops(model.graph) == ["Exp", "Abs", "Neg"]


def test_remove_keeps_the_outputs_name_and_indices_count_as_in_the_file(tmp_path):
    steps = "--select index=2 --remove --select index=6 --remove"
    model = edit(tmp_path, network(), *steps.split())
    assert ops(model.graph) == ["Conv", "Relu", "Conv", "Add", "MaxPool"]
    assert_close(run_ort(model, {"x": X})["y"], values_in(network(), "p")[0])
    alone = parse_model("g (float[2] x) => (float[2] y) { y = Mul(w, x) }", {"w": X[0, 0, 0, :2]})
    model = edit(tmp_path, alone, "--select", "op=Mul", "--remove", "--prune")
    assert (ops(model.graph), model.graph.node[0].input) == (["Identity"], ["x"])


def test_insert_after_selects_the_new_node(tmp_path):
    two = save(tmp_path / "two.npy", np.float32(2))
    steps = ["--set-weight", f"two={two}", "--select", "name=pool", "--insert-after", "Mul"]
    steps += [
        "--set-input",
        "1=two",
        "--select",
        "name=last",
        "--insert-after",
        "Cast",
        "--set",
        "to=float64",
    ]
    model = edit(tmp_path, network(), *steps)
    assert model.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
    assert_close(result(model), 1 / (1 + np.exp(-2.0 * values_in(network(), "p")[0].astype(float))))


def test_replace_with_copies_a_part_for_each_node(tmp_path):
    text = """<ir_version: 8, opset_import: ["" : 17, "f" : 1]>
    part (float[] x) => (float[] c) <bool go = {1}> {
        r = f.Halve(x)
        c = If(go) <then_branch = a () => (float[] s) { s = Add(r, r) },
                    else_branch = b () => (float[] s) { s = Neg(r) }> }
    <domain: "f", opset_import: ["" : 17]>
    Halve (u) => (v) { h = Constant<value_float = 0.5>() v = Mul(u, h) }"""
    part = save(tmp_path / "part.onnx", parse_model(text))
    model = edit(tmp_path, network(), "--select", "op~Dropout|Sigmoid", "--replace-with", part)
    assert ops(model.graph).count("If") == 2
    assert_close(result(model), values_in(network(), "p")[0])


def test_an_extracted_part_fits_back_in(tmp_path):
    part = edit(tmp_path, network(), "--from", "r", "--to", "s", command="extract")
    part = edit(tmp_path, part, "--select", "op=Dropout", "--remove")
    steps = ["--select", "name~drop|conv2|add", "--replace-with", save(tmp_path / "p.onnx", part)]
    model = edit(tmp_path, network(), *steps, "--prune")
    assert ops(model.graph) == ["Conv", "Relu", "Conv", "Add", "MaxPool", "Sigmoid"]
    assert len(model.graph.initializer) == 3
    assert_close(result(model), Y)


def test_a_part_whose_operator_means_something_else_is_refused(tmp_path):
    old = parse_model("g (float[] a) => (float[] b) { b = Softmax(a) }", opset=11)
    steps = ["--select", "name=last", "--replace-with", save(tmp_path / "p.onnx", old)]
    assert "Softmax changed its meaning at 13" in refusal(tmp_path, *steps)


def test_rename_reaches_every_mention(tmp_path):
    original = network()
    note = original.graph.quantization_annotation.add(tensor_name="c")
    note.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="b")
    renames = ["x=图像", "c=t", "b=c", "y=a=b", "a=b=scores"]
    model = edit(tmp_path, original, *(f"--rename={pair}" for pair in renames))
    assert_close(run_ort(model, {"图像": X})["scores"], Y)
    (note,) = model.graph.quantization_annotation
    assert (note.tensor_name, note.quant_parameter_tensor_names[0].value) == ("t", "c")


def test_outputs_rewire_and_prune(tmp_path):
    bare = network("n")
    bare.graph.ClearField("value_info")
    model = edit(
        tmp_path, bare, *["--add-output", "s", "--drop-output", "y", "--rewire", "c2=c", "--prune"]
    )
    assert [(v.name, shape_of(v)) for v in model.graph.output] == [("s", ["n", 4, 8, 8])]
    assert ops(model.graph) == ["Conv", "Relu", "Add"]
    assert [w.name for w in model.graph.initializer] == ["w", "b"]


def test_set_weight_replaces_converts_and_freezes(tmp_path):
    text = """g (float[2] x, float[2] fed) => (float[2] y) <float[2] w = {1, 1}> {
        k = Constant<value_floats = [1.0, 1.0]>() y = Sum(x, fed, w, k) }"""
    file = save(tmp_path / "v.npz", {"w": [1.0, 2.0], "k": [10.0, 20.0], "fed": [100.0, 200.0]})
    model = edit(
        tmp_path, parse_model(text), *(f"--set-weight={n}={file}" for n in ("w", "k", "fed"))
    )
    assert [v.name for v in model.graph.input] == ["x"]
    assert result(model, x=np.zeros(2, np.float32)).tolist() == [111, 222]


def test_set_shape_both_ways(tmp_path):
    model = edit(tmp_path, network(), "--set-shape", "x=N,3,H,16")
    batch, channels, height, width = shape_of(model.graph.output[0])
    assert (batch, channels, width) == ("N", 4, 7)
    assert isinstance(height, str)
    assert height != "H"
    assert result(model, x=random_array(2, 3, 5, 16)).shape == (2, 4, 2, 7)
    assert shape_of(edit(tmp_path, model, "--set-shape", "x=2,3,8,8").graph.output[0]) == [
        2,
        4,
        3,
        3,
    ]


def test_steps_reach_into_subgraphs(tmp_path):
    x = random_array(2, 4)
    steps = "--rename r=relu --rename m=mid --select name=flip --remove --select name=inner"
    steps += " --set-op Sub --insert-after Tanh --select name=outer --set-op Exp"
    model = edit(tmp_path, parse_model(LOOP), *steps.split())
    expected = x
    for _ in range(3):
        expected = np.tanh(expected - np.exp(x))
    assert_close(result(model, x=x, c=np.array(True)), expected)
    steps = "--select name=inner --set-input 1=x --select name=other --set-input 0=v --prune"
    assert ops(edit(tmp_path, parse_model(LOOP), *steps.split()).graph) == ["Loop"]
    steps = ["--select", "name=outer", "--set-input", "0=m"]
    assert "belongs to a subgraph" in refusal(tmp_path, *steps, model=parse_model(LOOP))


def test_a_call_must_still_fit_its_function(tmp_path):
    model, call = parse_model(FUNCTIONS), ["--select", "name=second"]
    assert "more inputs than" in refusal(tmp_path, *call, "--set-input", "1=x", model=model)
    assert 'attribute "alfa"' in refusal(tmp_path, *call, "--set", "alfa=1.0", model=model)
    x = random_array(2, 20)
    assert_close(result(edit(tmp_path, model, *call, "--set", "alpha=4.0"), x=x), x)


def test_a_new_element_type_passes_through_subgraphs(tmp_path):
    steps = "--select name=outer --insert-after Cast --set to=float64 --select op=Loop"
    model = edit(tmp_path, parse_model(LOOP), *steps.split(), "--set-input", "2=r/after")
    x = random_array(2, 4)
    assert_close(result(model, x=x, c=np.array(False)), np.maximum(x, 0).astype(np.float64))


def test_an_edit_in_a_function_serves_all_its_calls(tmp_path):
    x = random_array(2, 20)
    steps = ["--select", "name=leak", "--insert-after", "Abs", "--rename", "u=given"]
    model = edit(tmp_path, parse_model(FUNCTIONS), *steps)
    assert_close(result(model, x=x), np.where(x > 0, x, -x / 2))


REFUSED = {
    "--select op=MaxPool --set ceil_model=1": 'the nearest is "ceil_mode"',
    "--select op=MaxPool --unset stride": 'the nearest is "strides"',
    "--select op=MaxPool --set ceil_mode=yes": "not a value of type int",
    "--select op=MaxPool --set pads=1,1": "pads has 2 values",
    "--select op=MaxPool --unset kernel_shape": "kernel_shape is missing",
    "--select op=MaxPool --set-op Relu": "--unset removes it",
    "--select op=Relu --set-op Rellu": 'the nearest is "Relu"',
    "--select op=Relu --set-op vendor::Relu": "--allow-unknown-ops",
    "--select op=Relu --insert-after Add": "it has 1 input",
    "--select op=Relu --set-input 0=p": "cycle",
    "--select op=Relu --set-input 0=cc": 'no tensor is called "cc"',
    "--select op=Relu --set-input first=c": "not an input's position",
    "--select name=conv --set-input 2=w2": "bias has 16 values",
    "--select op=Relu --remove --set a=1": "were removed",
    "--select op=relu --remove": 'the nearest op is "Relu"',
    "--remove": "put --select before it",
    "--lower": "no node is an AdaptiveAveragePool",
    "--rename c=r": 'called "r" already',
    "--rename c": "OLD=NEW",
    "--add-output y": "an output already",
    "--drop-output c": "not an output",
    "--drop-output y": "without an output",
    "--set-shape x=1,4,8,8": "the input has 4 channels",
    "--set-shape x=1,,8": "is not a size",
    "--set-weight b=FILE": "bias has 5 values",
    "--set-weight bais=FILE --prune": 'no weight is called "bais"',
    "--set-weight r=FILE": "is no weight",
}


@pytest.mark.parametrize("steps", REFUSED)
def test_a_bad_edit_is_refused(tmp_path, steps):
    file = save(tmp_path / "v.npy", random_array(5))
    assert REFUSED[steps] in refusal(
        tmp_path, *(s.replace("FILE", str(file)) for s in steps.split())
    )


def test_a_typo_is_refused_where_the_standard_would_let_it_through(tmp_path):
    text = "g (float[2] x) => (float[2] y) { y = LayerNormalization(x, x) }"
    steps = ["--select", "index=0", "--set", "eps=0.1"]
    assert 'unknown attribute "eps"' in refusal(tmp_path, *steps, model=parse_model(text))


def test_unknown_names_are_written_when_allowed(tmp_path):
    values = {"i": 6, "ints": [6, 6], "one": [6], "f": 0.5, "floats": [1.0, 0.5], "s": "a,b"}
    texts = ["i=6", "ints=6,6", "one=[6]", "f=0.5", "floats=1,0.5", "s=a,b"]
    steps = ["--allow-unknown-ops", "--select", "name=relu", "--set-op", "vendor::Act"]
    model = edit(tmp_path, network(), *steps, *(f"--set={text}" for text in texts), checked=False)
    assert list(model.graph.node[1].attribute) == [
        onnx.helper.make_attribute(*item) for item in values.items()
    ]
    assert model.opset_import[-1] == onnx.helper.make_opsetid("vendor", 1)
    assert [v.name for v in model.graph.value_info] == ["c"]
    assert model.graph.output == network().graph.output


def test_a_broken_model_can_be_mended(tmp_path):
    broken = network()
    broken.graph.node[3].input[0] = "lost"
    assert_close(result(edit(tmp_path, broken, "--select", "input=lost", "--set-input", "0=d")), Y)


def test_before_ir_version_4_a_new_weight_is_an_input_too(tmp_path):
    text = (
        '<ir_version: 3, opset_import: ["" : 8]> g (float[2] x) => (float[2] y) { y = Add(x, x) }'
    )
    file = save(tmp_path / "v.npy", np.ones(2, np.float32))
    steps = [f"--set-weight=w={file}", "--select=op=Add", "--set-input=1=w"]
    assert [v.name for v in edit(tmp_path, parse_model(text), *steps).graph.input] == ["x", "w"]


def test_extract_declares_true_shapes_whatever_the_file_says(tmp_path):
    stale = network("n")
    stale.graph.value_info[1].type.tensor_type.shape.dim[2].dim_value = 99
    del stale.graph.value_info[2:]
    part = edit(tmp_path, stale, "--from", "r", "--to", "p", "--to", "c2", command="extract")
    assert [(v.name, shape_of(v)) for v in [*part.graph.input, *part.graph.output]] == [
        ("r", ["n", 4, 8, 8]),
        ("p", ["n", 4, 3, 3]),
        ("c2", ["n", 4, 8, 8]),
    ]
    assert [w.name for w in part.graph.initializer] == ["w2"]
    r, p = values_in(network(), "r p")
    assert_close(result(part, r=r), p)


def test_extract_fills_in_the_other_side(tmp_path):
    head = edit(tmp_path, network(), "--to", "s", "--engine", "sim", command="extract")
    tail = edit(tmp_path, network(), "--from", "s", command="extract")
    assert_close(result(tail, s=result(head)), Y)


def test_extract_names_what_the_cut_misses(tmp_path):
    message = refusal(tmp_path, "--from", "d", "--to", "p", command="extract")
    assert """misses "r", computed from the model's input "x\"""" in message
    message = refusal(tmp_path, "--from=r", "--from=x", model=parse_model(LOOP), command="extract")
    assert """misses the model's input "c\"""" in message
    assert "where to cut" in refusal(tmp_path, command="extract")


def test_extract_at_one_output_of_several_and_at_a_weight(tmp_path):
    text = """g (int32[4] x) => (int32[2] y) <int32[2] w = {1, 2}> {
        a, b = Split(x) s = Sub(a, b) y = Mul(s, w) }"""
    part = edit(tmp_path, parse_model(text), "--from=a", "--from=x", "--from=w", command="extract")
    a, x = np.array([50, 60], np.int32), np.arange(4, dtype=np.int32)
    assert result(part, a=a, x=x, w=a).tolist() == [48 * 50, 57 * 60]


@pytest.mark.filterwarnings("error")
def test_inferred_shapes_are_those_of_the_standards_results():
    inferred = (
        "Conv|.*Pool|Gemm|Flatten|Reshape|Reduce(Mean|Sum|Max)|Add|Max|Clip|(Batch|Instance)No.*"
    )
    compared = 0
    for path in sorted(ONNX_TEST_DATA.glob("[np]*/*/model.onnx")):
        model = onnx.load(path)
        if not all(re.fullmatch(inferred, op) for op in ops(model.graph)):
            continue
        data = path.parent / "test_data_set_0"
        for number, value in enumerate(model.graph.input):
            if number and path.parents[1].name == "node":
                model.graph.initializer.append(onnx.load_tensor(data / f"input_{number}.pb"))
                model.graph.initializer[-1].name = value.name
        model.graph.output[0].ClearField("type")
        whole = onnxprobe.load(model)
        whole.measure(engine="sim", threads=1)
        (output,) = onnxprobe.inspect(whole.extract(to=whole.output_names[0])).to_dict()["outputs"]
        expected = onnx.numpy_helper.to_array(onnx.load_tensor(data / "output_0.pb"))
        assert (output["dtype"], output["shape"]) == (expected.dtype, [*expected.shape]), path
        compared += 1
    assert compared > 200


def test_an_edit_that_breaks_a_later_node_gets_a_warning(tmp_path):
    path = save(tmp_path / "in.onnx", network())
    steps = ["--select", "name=conv2", "--set", "strides=2,2"]
    assert "did not run" in cli("edit", path, "-o", tmp_path / "out.onnx", *steps).stderr


def test_the_report(tmp_path):
    path = save(tmp_path / "in.onnx", network())
    steps = ["--select", "op=Dropout", "--remove", "--select", "name=last", "--insert-after", "Neg"]
    report = cli_json("edit", path, "-o", tmp_path / "out.onnx", *steps)
    counts = [report[f"nodes_{what}"] for what in ("added", "changed", "removed")]
    assert (report["written"], report["verdict"], counts) == (True, None, [1, 1, 1])
    assert "7 nodes (1 added, 1 changed, 1 removed)" in cli("edit", path, "-o", path, *steps).stdout
    assert "-o OUT" in cli_error("edit", path)
