"""Model files as users have them: odd ones read like clean ones, and broken ones get one line."""

import os
import resource

import numpy as np
import onnx
import pytest
import safetensors.numpy
from numpy.lib.format import write_array
from onnx import TensorProto, helper

import onnxprobe
from support.helpers import (
    NEW_ORT,
    OLD_ORT,
    cli,
    cli_error,
    cli_json,
    make_model,
    node,
    parse_model,
    random_array,
    run_ort,
    save,
)
from support.model_files import (
    BROKEN,
    EXPECTED,
    FORMS,
    FUNCTIONS,
    B,
    W,
    X,
    changed,
    constant_nodes,
    dense_layer,
    field,
    reversed_nodes,
    save_external,
)

ENGINES = (["--engine", "sim"], ["--ort-library", NEW_ORT], ["--ort-library", OLD_ORT])


def assert_reads_right(path):
    report = cli_json("inspect", path)
    assert report["parameter_count"] == W.size + B.size
    assert [value["name"] for value in report["inputs"]] == ["x"]
    assert [p for p in report["problems"] if p["kind"] != "remark"] == []
    inputs, outputs = save(path.parent / "x.npy", X), path.parent / "y.npy"
    for engine in ENGINES:
        cli("run", path, *engine, "-i", inputs, "-o", outputs)
        np.testing.assert_allclose(np.load(outputs), EXPECTED, atol=1e-5)

    other = dense_layer()
    clean = save(path.parent / "clean.onnx", other)
    assert cli_json("check", path, "--against", clean)["verdict"] == "match"
    other.graph.node[1].op_type = "Sub"
    report = cli_json("check", path, "--against", save(clean, other), status=1)
    (add,) = cli_json("inspect", path, "--select", "op=Add")["nodes"]
    assert [culprit["nodes"] for culprit in report["culprits"]] == [[add["name"]]]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_like_the_clean_one_and_is_written_back_as_it_was(tmp_path, form):
    model = dense_layer()
    FORMS[form](model)
    path = save(tmp_path / "模型 A.ONNX", model)
    assert_reads_right(path)
    cli("edit", path, "-o", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == path.read_bytes()


def test_names_that_are_not_utf8(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(dense_layer().SerializeToString().replace(b"Relu_y", b"\xff\xfe\x1b[2J"))
    assert_reads_right(path)
    assert "\x1b" not in cli("inspect", path, "--select", "op=Relu").stdout
    assert cli_json("inspect", path, "--select", b"name=\xff*")["nodes"][0]["op"] == "Relu"


def test_nodes_out_of_order_get_a_warning_and_keep_their_index(tmp_path):
    model = dense_layer()
    reversed_nodes(model)
    result = cli("inspect", save(tmp_path / "m.onnx", model), "--select", "op=*", "--json")
    assert "out of order" in result.stderr
    assert [(n["op"], n["index"]) for n in result.json["nodes"]] == [
        ("MatMul", 2),
        ("Add", 1),
        ("Relu", 0),
    ]


@pytest.mark.parametrize(
    "options", [{}, {"location": "data/deep/w.bin"}, {"all_tensors_to_one_file": False}]
)
def test_external_data(tmp_path, options):
    assert_reads_right(save_external(tmp_path / "m.onnx", **options))


def test_external_data_of_a_constant_node(tmp_path):
    model = dense_layer()
    constant_nodes(model)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, convert_attribute=True)
    assert (tmp_path / "m.onnx").stat().st_size < W.nbytes
    assert_reads_right(tmp_path / "m.onnx")


def test_external_data_under_any_path_and_with_a_hard_link(tmp_path):
    folder = save_external(tmp_path / "plain/M.ONNX", "权 重.BIN").parent
    os.link(folder / "权 重.BIN", tmp_path / "twin")
    assert_reads_right(folder.rename(tmp_path / '\udcff a=b,[1]"%s\n') / "M.ONNX")


def written_by(write, *arguments, **options):
    def make(path):
        with path.open("wb") as file:
            write(file, *arguments, **options)

    return make


def polygraphy_file(path):
    from polygraphy.json import save_json

    save_json([{"x": X}], str(path))


INPUTS = {
    "fortran.npy": written_by(write_array, np.asfortranarray(X)),
    "big-endian.NPY": written_by(write_array, X.astype(">f4"), (2, 0)),
    "float64.npy": written_by(write_array, np.asfortranarray(X, ">f8"), (3, 0)),
    "compressed.NPZ": written_by(np.savez_compressed, x=X),
    "arr_0.npz": written_by(np.savez, X),
    "x.safetensors": lambda path: safetensors.numpy.save_file({"x": X}, path),
    "raw.BIN": X.tofile,
    "polygraphy.json": polygraphy_file,
}


@pytest.mark.parametrize("name", INPUTS)
def test_each_form_of_input_gives_the_same_result(tmp_path, name):
    path, outputs = save(tmp_path / "m.onnx", dense_layer()), tmp_path / "y.npy"
    INPUTS[name](tmp_path / name)
    for engine in ENGINES[:2]:
        notes = cli("run", path, *engine, "-i", tmp_path / name, "-o", outputs).stderr
        np.testing.assert_allclose(np.load(outputs), EXPECTED, atol=1e-5)
        assert "converted to float32" in notes if "float64" in name else notes == ""


def test_the_hugging_face_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/main/onnx"
    blobs.mkdir()
    save_external(snapshot / "model.onnx", "model.onnx_data")
    for name, blob in (("model.onnx", "aa11"), ("model.onnx_data", "bb22")):
        (snapshot / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../../blobs/{blob}")
    assert_reads_right(snapshot / "model.onnx")
    cli("edit", snapshot / "model.onnx", "-o", snapshot / "edited.onnx")
    assert_reads_right(snapshot / "edited.onnx")


def test_local_functions_bind_attributes_defaults_and_omitted_inputs(tmp_path):
    path = save(tmp_path / "m.onnx", parse_model(FUNCTIONS))
    (y,) = onnxprobe.run(path, {"x": X}, engine="sim").values()
    np.testing.assert_array_equal(y, np.where(X > 0, X, X / 16))
    nodes = cli_json("inspect", path, "--select", "op=LeakyRelu")["nodes"]
    assert [(n["name"], n["attributes"]["alpha"]) for n in nodes] == [
        ("once/leak", 0.5),
        ("again/leak", 0.5),
        ("second/leak", 0.25),
    ]


def test_overloads_and_a_functions_own_opset():
    def function(overload, opset):
        body = [node("Softmax", "u", "v")]
        imports = [helper.make_opsetid("", opset)]
        return helper.make_function("local", "F", ["u"], ["v"], body, imports, overload=overload)

    calls = [helper.make_node("F", ["x"], [o], domain="local", overload=o) for o in ("old", "new")]
    functions = [function("old", 11), function("new", 13)]
    model = make_model(
        calls,
        {"x": [1, 2, 5]},
        {"old": None, "new": None},
        None,
        13,
        {"local": 1},
        functions=functions,
    )
    outputs = onnxprobe.run(model, {"x": np.zeros((1, 2, 5), np.float32)}, engine="sim")
    np.testing.assert_allclose(outputs["old"], 0.1)
    np.testing.assert_allclose(outputs["new"], 0.2)


def test_labels_are_unique(tmp_path):
    text = """g (float[2] x, bool c) => (float[2] y) {
        ["#1"] a = Relu(x)
        b = Relu(a)
        [same] d = Relu(b)
        [pick] y = If(c) <then_branch = t () => (float[2] p) { [same] p = Neg(d) },
                          else_branch = e () => (float[2] q) { [alone] q = Abs(d) }> }"""
    path = save(tmp_path / "m.onnx", parse_model(text))
    labels = [n["name"] for n in cli_json("inspect", path, "--select", "op=*")["nodes"]]
    assert labels == ["#1", "#1~1", "#2", "pick", "pick/then_branch/#0", "alone"]


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))


def assert_refused(path, cause):
    for job in (["run", "--engine", "sim"], ["run"], ["trace"], ["check"]):
        message = cli_error(*job, path, "--threads", 1, preexec_fn=cap_memory)
        assert message.startswith(f"{path}: ")
        assert cause in message.removeprefix(str(path))


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_gets_one_line_that_names_the_cause(tmp_path, cause):
    (tmp_path / "m.onnx").write_bytes(BROKEN[cause])
    assert_refused(tmp_path / "m.onnx", cause)


def test_a_model_without_outputs_is_no_match(tmp_path):
    (tmp_path / "m.onnx").write_bytes(changed(lambda g: g.ClearField("output")))
    assert "no output" in cli_error("check", tmp_path / "m.onnx")


def test_an_edit_says_whether_a_broken_model_is_still_broken(tmp_path):
    (tmp_path / "m.onnx").write_bytes(BROKEN['dangling input "nowhere"'])
    edit = ["edit", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx"]
    assert 'dangling input "nowhere"' in cli(*edit, "--rename", "p=q").stderr
    assert cli(*edit, "--select", "op=Relu", "--set-input", "0=s").stderr == ""
    assert_reads_right(tmp_path / "out.onnx")


def test_the_documented_rank_and_nesting_are_reached():
    x = random_array(*[1] * 31, 5)
    call = node("Neg", "x", "t0").SerializeToString()
    for level in range(64):
        result = helper.make_tensor_value_info(f"t{level}", TensorProto.FLOAT, None)
        taken = field(1, call) + field(12, result.SerializeToString())
        other = helper.make_graph(
            [node("Abs", "x", f"e{level}")], "", [], [onnx.ValueInfoProto(name=f"e{level}")]
        )
        call = node("If", "c", f"t{level + 1}", else_branch=other).SerializeToString()
        call += field(5, field(1, b"then_branch") + field(6, taken) + b"\xa0\x01\x05")
    ends = make_model([], {"x": x}, {"t64": x}, {"c": np.array(True)})
    graph = field(1, call) + ends.graph.SerializeToString()
    ends.ClearField("graph")
    outputs = onnxprobe.run(ends.SerializeToString() + field(7, graph), {"x": x}, engine="sim")
    np.testing.assert_array_equal(outputs["t64"], -x)


def test_a_folder_is_not_a_model(tmp_path):
    assert "is a folder" in cli_error("inspect", tmp_path)


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        next(e for e in tensor.external_data if e.key == "location").value = location
    save(path, model)


def replace_data(path, make):
    (path.parent / "weights.bin").rename(path.parent.parent / "weights.bin")
    make(path.parent / "weights.bin")


LOST = {
    "missing": lambda path: replace_data(path, lambda data: None),
    "too short": lambda path: os.truncate(path.parent / "weights.bin", 100),
    "Git LFS": lambda path: (path.parent / "weights.bin").write_bytes(BROKEN["Git LFS pointer"]),
    "HTML": lambda path: (path.parent / "weights.bin").write_bytes(BROKEN["HTML page"] * 100),
    "points outside": lambda path: relocate(path, "sub/../../weights.bin"),
    "outside the model's folder": lambda path: relocate(path, str(path.parent / "weights.bin")),
    "is a link": lambda path: replace_data(path, lambda data: data.symlink_to("../weights.bin")),
    "not a plain file": lambda path: replace_data(path, os.mkfifo),
}


@pytest.mark.parametrize("cause", LOST)
def test_lost_external_data_stops_a_run_and_a_write_but_not_inspect(tmp_path, cause):
    path = save_external(tmp_path / "model/m.onnx")
    LOST[cause](path)
    assert_refused(path, cause)
    assert cause in cli_error("edit", path, "-o", tmp_path / "out.onnx").removeprefix(str(path))
    report = cli_json("inspect", path)
    assert cause in report["problems"][0]["detail"]
    assert report["parameter_count"] == W.size + B.size


def test_a_long_chain_in_reverse_order_needs_no_recursion(tmp_path):
    count = 100_000
    nodes = b"".join(
        field(1, field(1, b"t%d" % i) + field(2, b"t%d" % (i + 1)) + field(4, b"Neg"))
        for i in reversed(range(count))
    )
    ends = make_model([], {"t0": [2]}, {f"t{count}": [2]})
    graph = nodes + ends.graph.SerializeToString()
    ends.ClearField("graph")
    path = tmp_path / "m.onnx"
    path.write_bytes(ends.SerializeToString() + field(7, graph))
    assert cli_json("inspect", path)["ops"] == {"Neg": count}
    steps = ["--select", "index!=5", "--remove", "--engine", "sim"]
    cli("edit", path, "-o", tmp_path / "out.onnx", *steps)
    assert run_ort(tmp_path / "out.onnx", {"t0": X[0, :2]})[f"t{count}"][0] == -X[0, 0]
