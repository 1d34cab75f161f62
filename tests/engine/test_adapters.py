"""Python adapters: the user's own, and those for OpenVINO, OpenCV, MNN and ncnn."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxprobe
from support.engines import FLOAT32, board_adapter, chain, culprits
from support.helpers import ROOT, cli, cli_error, cli_json, node, parse_model, random_array, save

FAULTS = sorted(path for path in (ROOT / "tests/engine/runtime_faults").iterdir() if path.is_dir())
NETWORK = """g (float[N,3,12,12] x) => (float[N,4] y) <int64[1] rest = {-1}, int64[1] zero = {0}> {
    a = Conv<pads=[1,1,1,1]>(x, w)
    b = Relu(a)
    c = MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)
    size = Shape(c)
    batch = Gather(size, zero)
    shape = Concat<axis=0>(batch, rest)
    d = Reshape(c, shape)
    e = MatMul(d, v)
    f = Softmax(e)
    y = Identity(f)
}"""


@pytest.fixture
def network(tmp_path):
    weights = {"w": random_array(8, 3, 3, 3) / 5, "v": random_array(288, 4) / 20}
    return save(tmp_path / "network.onnx", parse_model(NETWORK, weights))


@pytest.mark.parametrize("engine", FLOAT32)
def test_a_right_network_matches_and_runs(tmp_path, network, engine):
    (tmp_path / "temporary").mkdir()
    report = cli_json("check", network, *FLOAT32[engine], env={"TMPDIR": tmp_path / "temporary"})
    assert report["engine"].lower().startswith(engine)
    assert (report["verdict"], report["coverage"]["checked"], report["notes"]) == ("match", 10, [])
    assert list((tmp_path / "temporary").iterdir()) == []
    for name, flags in {"ours.npy": FLOAT32[engine], "right.npy": []}.items():
        cli("run", network, "--dim", "N=2", "-o", tmp_path / name, *flags)
    ours, right = np.load(tmp_path / "ours.npy"), np.load(tmp_path / "right.npy")
    np.testing.assert_allclose(ours, right, atol=1e-5)


def in_the_middle(model):
    """Node n, with 24 nodes before it and 25 after it."""
    graph = model.graph
    (middle,) = (each for each in graph.node if each.name == "n")
    result = graph.output[0]
    # OpenVINO would cut a large integer short in the first node that computes with it.
    real = graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    before = [node("Neg" if real else "Identity", f"a{at}", f"a{at + 1}") for at in range(24)]
    before[0].input[0], middle.input[0] = middle.input[0], "a24"
    after = [node("Cast", [result.name], "b0", to=onnx.TensorProto.FLOAT)]
    after += [node("Add", f"b{at} b0", f"b{at + 1}") for at in range(0, 24, 2)]
    after += [node(("Sin", "Abs")[at % 4 // 2], f"b{at}", f"b{at + 1}") for at in range(1, 24, 2)]
    after.sort(key=lambda each: int(each.output[0][1:]))
    result.name, result.type.tensor_type.elem_type = "b24", onnx.TensorProto.FLOAT
    nodes = [*before, *graph.node, *after]
    graph.ClearField("node")
    graph.node.extend(nodes)
    return model


@pytest.mark.parametrize("placing", ["alone", pytest.param("among 50", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", FAULTS, ids=lambda path: path.name)
def test_each_known_fault_is_named(tmp_path, case, placing):
    model = onnx.load(case / "model.onnx")
    path = save(tmp_path / "m.onnx", model if placing == "alone" else in_the_middle(model))
    words = ["check", path, "-i", case / "inputs.npz"]
    assert cli_json(*words)["verdict"] == "match"
    report = cli_json(*words, *FLOAT32[case.name.partition("_")[0]], status=1)
    assert culprits(report) == [(["n"], "runtime")]


def test_a_reproducer_fails_on_the_same_runtime_and_on_no_other(tmp_path):
    path, folder = save(tmp_path / "m.onnx", chain(40)), tmp_path / "bug"
    engine = board_adapter(fused="n20,n21")
    report = cli_json("check", path, *engine, "--reproducer", folder, status=1)
    assert culprits(report) == [(["n20", "n21"], "optimizer")]
    assert [each.name for each in onnx.load(folder / "model.onnx").graph.node] == ["n20", "n21"]
    cli("check", folder / "model.onnx", "-i", folder, *engine, status=1)
    cli("check", folder / "model.onnx", "-i", folder, *board_adapter())


def test_trace_and_the_python_functions_take_an_adapter(tmp_path, network):
    cli("trace", network, *FLOAT32["opencv"], "-o", tmp_path / "trace.npz")
    assert np.load(tmp_path / "trace.npz")["c"].shape == (1, 8, 6, 6)
    engine = board_adapter()[0].partition("=")[2]
    report = onnxprobe.check(chain(8), engine=engine, engine_options={"wrong": "n3"})
    assert [culprit.nodes for culprit in report.culprits] == [["n3"]]


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint64", "bool", "object"])
@pytest.mark.parametrize("shape", [(), (0, 2), (70, 70)])
def test_an_adapter_gets_and_gives_each_type(tmp_path, dtype, shape):
    adapter = tmp_path / "copy.py"
    adapter.write_text("def load(path, options): return lambda inputs: {'y': inputs['x']}")
    x = (np.arange(np.prod(shape)) % 100).astype(str if dtype == "object" else dtype).reshape(shape)
    name = {"float64": "double", "object": "string"}.get(dtype, dtype)
    model = parse_model(f"g ({name}[] x) => ({name}[] y) {{ y = Identity(x) }}")
    y = onnxprobe.run(model, {"x": x}, engine=f"python:{adapter}")["y"]
    assert (y.shape, y.tolist()) == (shape, x.tolist())
    assert y.dtype == dtype


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def load(path options): pass", "SyntaxError"),
        ("import a_vendors_package", "imports a_vendors_package"),
        ("x = 1", "no function load"),
        ("def load(path, options):\n    return nothing", "line 2: NameError"),
        ("def load(path, options): return lambda inputs: 3", "dict of arrays"),
        ("def load(path, options): return lambda inputs: {}", 'no output, such as "t3"'),
        ("import os\nos.abort()", "SIGABRT"),
        ("load = print\ndef describe(options): return {'speed': 1}", "but not speed"),
    ],
)
def test_a_broken_adapter_is_one_error(tmp_path, source, said):
    (tmp_path / "mine.py").write_text(source)
    path = save(tmp_path / "m.onnx", chain(3))
    assert said in cli_error("check", path, "--engine", f"python:{tmp_path}/mine.py")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["openvino:TOASTER"], "TOASTER"),
        (["openvino", "--engine-option", "FASTER=1"], "FASTER"),
        (["opencv", "--engine-option", "target=toaster"], "OPENCL"),
        (["mnn", "--engine-option", "faster=1"], "no option faster"),
        (["mnn:GPU"], "openvino[:DEVICE]"),
        (["python:nowhere.py"], "nowhere.py"),
        (["mnn", "--python", "/no/python"], "/no/python"),
    ],
)
def test_a_wrong_option_is_named(network, flags, said):
    assert said in cli_error("run", network, "--engine", *flags)


@pytest.mark.parametrize("engine", FLOAT32)
def test_a_missing_package_is_one_line_that_says_what_to_install(tmp_path, network, engine):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    message = cli_error("run", network, "--engine", engine, "--python", tmp_path / "env/bin/python")
    assert f'{tmp_path}/env/bin/python -m pip install "onnxprobe[{engine}]"' in message


def test_no_telemetry_is_imported_and_nothing_from_the_current_folder(tmp_path, network):
    spy = f"open({str(tmp_path / 'imported')!r}, 'w')"
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/openvino_telemetry.py").write_text(spy)
    (tmp_path / "numpy.py").write_text(spy)
    env = {"PYTHONPATH": tmp_path / "packages"}
    cli("run", network, *FLOAT32["openvino"], cwd=tmp_path, env=env)
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(("deed", "said"), [("os.abort()", "SIGABRT"), ("time.sleep(600)", "2 s")])
def test_a_crash_or_a_hang_in_an_adapter_is_a_finding(tmp_path, deed, said):
    (tmp_path / "mine.py").write_text(
        "import os, time\n"
        "def load(path, options):\n"
        f"    if b'Sin' in open(path, 'rb').read(): {deed}\n"
        "    return lambda inputs: [x.clip(0) for x in inputs.values()]\n"
    )
    path = save(tmp_path / "m.onnx", chain(2, odd={0: "Relu", 1: "Sin"}))
    engine = f"python:{tmp_path}/mine.py"
    report = cli_json("check", path, "--engine", engine, "--timeout", 2, status=1)
    assert culprits(report) == [(["n1"], "runtime")]
    assert said in report["culprits"][0]["detail"]
