"""`trace`, against ONNX Runtime's Python binding with every tensor exposed."""

import numpy as np
import onnx
import pytest

import onnxprobe
from support import zoo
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

ENGINES = {
    "ort-newest": ["--ort-library", NEW_ORT],
    "ort-1.24.2": ["--ort-library", OLD_ORT],
    "sim": ["--engine", "sim"],
}


@pytest.fixture(params=ENGINES)
def engine(request):
    return ENGINES[request.param]


def every_tensor(model, inputs):
    exposed = onnx.ModelProto.FromString(model.SerializeToString())
    names = [name for each in model.graph.node for name in each.output if name]
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return run_ort(exposed, inputs)


def traced(tmp_path, model, inputs, *flags):
    files = save(tmp_path / "m.onnx", model), "-i", save(tmp_path / "in.npz", inputs)
    report = cli_json("trace", *files, "-o", tmp_path / "out.npz", *flags)
    assert files[0].read_bytes() == model.SerializeToString()
    return report, dict(np.load(tmp_path / "out.npz"))


def residual_network(blocks=12):
    """Long enough for several windows, with values that must live across them."""
    nodes, weights = [node("Identity", "x", "h0")], {}
    for i in range(blocks):
        weights[f"w{i}"] = random_array(32, 32, seed=i) / 6
        nodes += [
            node("MatMul", f"h{i} w{i}", f"m{i}"),
            node("Tanh", f"m{i}", f"t{i}"),
            node("Sum", f"t{i} h{i} h{i // 2}", f"s{i}"),
            node("Softsign", f"s{i}", f"h{i + 1}"),
        ]
    nodes.append(node("ArgMax", f"h{blocks}", "y", axis=1))
    return make_model(nodes, {"x": ["n", 32]}, {"y": (np.int64, None)}, weights)


def test_every_layer_has_its_value_shape_and_statistics(tmp_path, engine):
    model, inputs = residual_network(), {"x": random_array(40, 32)}
    report, tensors = traced(tmp_path, model, inputs, *engine)
    expected = every_tensor(model, inputs)
    assert list(tensors) == [entry["name"] for entry in report["tensors"]] == list(expected)
    for entry, each in zip(report["tensors"], model.graph.node, strict=True):
        want = expected[entry["name"]]
        np.testing.assert_allclose(tensors[entry["name"]], want, atol=1e-5, strict=True)
        assert (entry["node"], entry["op"]) == (each.name, each.op_type)
        assert (entry["dtype"], entry["shape"]) == (want.dtype.name, list(want.shape))
        figures = [entry[key] for key in ("min", "max", "mean", "std", "nan", "inf")]
        assert figures == pytest.approx(
            [want.min(), want.max(), want.mean(), want.std(), 0, 0], abs=1e-5
        )
    assert report["wrong_shapes"] == []


def test_selectors_add_up_and_only_what_they_need_is_run(tmp_path, engine):
    model, inputs = residual_network(3), {"x": random_array(2, 32)}
    expected = every_tensor(model, inputs)
    model.graph.node.append(node("Unheard", "y", "z", domain="vendor"))
    model.opset_import.append(onnx.helper.make_opsetid("vendor", 1))
    flags = ["--select", "op=Tanh", "--select", "output=m1", "--select", "output=t0"]
    _, tensors = traced(tmp_path, model, inputs, *flags, *engine)
    assert list(tensors) == ["t0", "m1", "t1", "t2"]
    np.testing.assert_allclose(tensors["t2"], expected["t2"], atol=1e-5)
    assert "op=Conv" in cli_error("trace", tmp_path / "m.onnx", "--select", "op=Conv")


def test_a_failure_leaves_the_output_file_as_it_was(tmp_path, engine):
    text = "g (float[6] x) => (float[] y) <int64[1] s = {4}> { a = Neg(x) y = Reshape(a, s) }"
    path, out = save(tmp_path / "m.onnx", parse_model(text)), tmp_path / "out.npz"
    out.write_text("before")
    assert "Reshape" in cli_error("trace", path, "-o", out, *engine)
    assert out.read_text() == "before"
    assert sorted(each.name for each in tmp_path.iterdir()) == ["m.onnx", "out.npz"]


NESTED = """<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
    g (float[3] x, bool go) => (float[3] y) <int64 trips = {3}> {
        [first] a = local.Leak<slope = 0.5>(x)
        [second] b = local.Leak<slope = 0.25>(a)
        [choice] c = If(go) <then_branch = t () => (float[3] yes) { yes = Add(a, b) },
                             else_branch = e () => (float[3] no) { no = Neg(b) }>
        [loop] y = Loop(trips, "", c) <body =
          l (int64 i, bool on, float[3] s) => (bool again, float[3] twice) {
            again = Identity(on)
            twice = Add(s, s)
        }>
    }
    <domain: "local", opset_import: ["" : 17]>
    Leak <slope> (i) => (o) { n = Neg(i) o = LeakyRelu<alpha: float = @slope>(n) }"""


def test_functions_branches_and_first_trips_are_traced_too(tmp_path, engine):
    inputs = {"x": np.float32([-4, 8, 0]), "go": np.array(True)}
    report, tensors = traced(tmp_path, parse_model(NESTED), inputs, *engine)
    assert {name: value.tolist() for name, value in tensors.items()} == {
        "first/n": [4, -8, 0],
        "first/o": [4, -4, 0],
        "a": [4, -4, 0],
        "second/n": [-4, 4, 0],
        "second/o": [-1, 4, 0],
        "b": [-1, 4, 0],
        "yes": [3, 0, 0],
        "c": [3, 0, 0],
        "again": True,
        "twice": [6, 0, 0],
        "y": [24, 0, 0],
    }
    assert report["not_executed"] == 1
    within = {entry["name"]: entry.get("within") for entry in report["tensors"]}
    assert (within["yes"], within["twice"], within["y"]) == ("choice", "loop", None)


def test_the_first_tensor_that_is_not_finite_is_named(tmp_path):
    text = "g (float[3] x) => (float[3] y) { [root] l = Log(x) y = Neg(l) }"
    report, _ = traced(tmp_path, parse_model(text), {"x": np.float32([-1, 0, 1])})
    assert [(entry["nan"], entry["inf"], entry["max"]) for entry in report["tensors"]] == [
        (1, 1, 0)
    ] * 2
    result = cli("trace", tmp_path / "m.onnx", "-i", tmp_path / "in.npz")
    assert 'not finite is l, from Log "root"' in result.stdout


WRONG = """g (float[N,3] x) => (float[N,3] y)
    <float[1,3] a, float[N] b, int64[N,3] c, float[3,3] right, float[N,N] d, float[other,?] e> {
    a = Neg(x) b = Neg(a) c = Neg(b) d = Neg(c) e = Neg(d) t = Transpose(e) right = MatMul(t, e)
    y = MatMul(e, right) }"""


def test_wrong_declarations_are_pointed_out_and_mended(tmp_path, engine):
    inputs, copy = {"x": random_array(4, 3)}, tmp_path / "copy.onnx"
    report, tensors = traced(tmp_path, parse_model(WRONG), inputs, "--write-shapes", copy, *engine)
    assert {wrong["name"]: wrong["detail"] for wrong in report["wrong_shapes"]} == {
        "a": "declared float32[1,3], but it is float32[4,3]",
        "b": "declared float32[N], but it is float32[4,3]",
        "c": "declared int64[N,3], but it is float32[4,3]",
        "d": "declared float32[N,N] with N=4, but it is float32[4,3]",
    }
    onnx.checker.check_model(copy, full_check=True)
    np.testing.assert_allclose(run_ort(copy, inputs, True)["y"], tensors["y"], rtol=1e-5)
    assert cli_json("trace", copy, "--dim", "N=7")["wrong_shapes"] == []


def written_shapes(tmp_path, text, *flags, weights=None):
    path, copy = save(tmp_path / "m.onnx", parse_model(text, weights)), tmp_path / "copy.onnx"
    cli("trace", path, "--write-shapes", copy, *flags)
    graph = onnx.load(copy).graph
    assert graph.input == parse_model(text).graph.input
    return {
        value.name: [
            "?" if dim.dim_param.startswith("dim_") else dim.dim_param or dim.dim_value
            for dim in value.type.tensor_type.shape.dim
        ]
        for value in (*graph.value_info, *graph.output)
    }


def test_written_shapes_stay_symbolic_where_they_vary(tmp_path, engine):
    text = """g (float[N,3,H,W] x) => (float[] y) {
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
        t = Transpose<perm=[0,3,2,1]>(x)
        s = Shape(p)
        y = GlobalAveragePool(p) }"""
    assert written_shapes(tmp_path, text, "--shape", "x=3,3,8,8", *engine) == {
        "p": ["N", 3, "?", "?"],
        "t": ["N", "W", "H", 3],
        "s": [4],
        "y": ["N", 3, 1, 1],
    }


def test_two_symbols_that_happen_to_be_equal_are_told_apart(tmp_path):
    text = """g (float[1,source_len,4] a, float[1,target_len,4] b) => (float[] y) {
        t = Transpose<perm=[0,2,1]>(a) y = MatMul(b, t) }"""
    assert written_shapes(tmp_path, text)["y"] == [1, "target_len", "source_len"]


def test_a_size_that_depends_on_the_data_is_never_fixed(tmp_path):
    text = "g (float[4,5] x) => (float[] y) { i = NonZero(x) t = Transpose(i) y = GatherND(x, t) }"
    assert written_shapes(tmp_path, text)["y"] == ["?"]


def test_one_frozen_dimension_does_not_hide_that_another_varies(tmp_path):
    text = "g (float[batch,seq] x) => (float[] y) { r = Reshape(x, s) y = Add(r, x) }"
    weights = {"s": [1, -1]}
    assert written_shapes(tmp_path, text, weights=weights)["y"] == [1, "seq"]


def test_python_gets_the_tensors_in_order(ort_library):
    model, inputs = residual_network(2), {"x": random_array(64, 32)}
    tensors, expected = (
        onnxprobe.trace(model, inputs, ort_library=ort_library),
        every_tensor(model, inputs),
    )
    assert list(tensors) == list(expected)
    for name, value in expected.items():
        np.testing.assert_allclose(tensors[name], value, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "minilm"])
def test_real_networks_give_what_the_binding_gives(tmp_path, name):
    network = zoo.get(name)
    cli("trace", network.model, "-i", network.inputs, "-o", tmp_path / "out.npz", "--threads", 1)
    tensors = np.load(tmp_path / "out.npz")
    expected = every_tensor(onnx.load(network.model), dict(np.load(network.inputs)))
    assert set(tensors) == set(expected)
    for key, value in expected.items():
        assert np.array_equal(tensors[key], value), key


def test_a_sparse_constant_is_traced_dense(tmp_path, engine):
    parts = (onnx.numpy_helper.from_array(part) for part in (np.float32([5]), np.int64([1])))
    sparse = node("Constant", [], "c", sparse_value=onnx.helper.make_sparse_tensor(*parts, [3]))
    model = make_model([sparse, node("Add", "x c", "y")], {"x": [3]}, {"y": [3]})
    _, tensors = traced(tmp_path, model, {"x": np.ones(3, np.float32)}, *engine)
    assert (tensors["c"].tolist(), tensors["y"].tolist()) == ([0, 5, 0], [1, 6, 1])


def test_sizes_that_cross_between_windows_keep_their_length(tmp_path, engine):
    text = 'g (float[1,1,2,2] x, int64[4] sizes) => (float[] y) { y = Resize(x, "", "", sizes) }'
    inputs = {"x": random_array(1, 1, 2, 2), "sizes": np.int64([1, 1, 4, 2])}
    _, tensors = traced(tmp_path, parse_model(text), inputs, *engine)
    assert np.array_equal(tensors["y"], inputs["x"].repeat(2, axis=2))
