"""The Python package's core: arrays in and out, errors, signals, check, trace and the simulator."""

import copy
import gc
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

import onnxprobe
from onnxprobe.testing import assert_match
from support import zoo
from support.helpers import (
    OLD_ORT_PACKAGES,
    cli,
    cli_json,
    make_model,
    node,
    parse_model,
    random_array,
    save,
)

X = random_array(2, 3)
ENDLESS = """g (float x) => (float y) {
    trips = Constant<value_int = 99999999>()
    y = Loop(trips, "", x) <body = b (int64 i, bool go, float v) => (bool again, float w) {
        again = Identity(go)
        w = Cos(v)
    }>
}"""


def two_layers(activation="Relu"):
    nodes = [node("Neg", "x", "minus"), node(activation, "minus", "y", name="activation")]
    return make_model(nodes, {"x": ["batch", 3]}, {"y": ["batch", 3]})


def identity(dtype, name="x"):
    spec = (np.dtype(dtype), None)
    return make_model([node("Identity", [name], "y")], {name: spec}, {"y": spec}, opset=23)


def test_a_model_is_a_path_bytes_a_proto_or_loaded(tmp_path):
    proto = two_layers()
    path = save(tmp_path / os.fsdecode(b"m\xff.onnx"), proto)
    raw = proto.SerializeToString()
    for model in (proto, path, str(path), raw, bytearray(raw), onnxprobe.load(path)):
        np.testing.assert_array_equal(onnxprobe.Simulator(model)(X), np.maximum(-X, 0))


@pytest.mark.parametrize(
    "dtype",
    [
        *(np.float16, np.float64, np.int8, np.uint64, np.bool_, np.complex64),
        *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4),
    ],
)
@pytest.mark.parametrize("shape", [(), (5,), (0, 2)])
def test_every_kind_of_array_survives_the_trip(dtype, shape):
    given = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    np.testing.assert_array_equal(onnxprobe.Simulator(identity(dtype))(given), given, strict=True)


@pytest.mark.parametrize(
    "given",
    [X.T, X[::-1, ::2], X.astype(">f4"), np.frombuffer(b"." + X.tobytes(), np.float32, offset=1)],
    ids=["fortran", "strided", "big-endian", "unaligned"],
)
def test_layouts(given):
    np.testing.assert_array_equal(onnxprobe.Simulator(identity(np.float32))(given), given)


def test_strings_and_sequences():
    words = np.array([["层", ""], ["a\0b", "\udcff"]], dtype=object)
    assert onnxprobe.Simulator(identity(object, "名"))({"名": words}).tolist() == words.tolist()

    model = make_model([node("SequenceInsert", "list x", "longer")], {"x": X}, {})
    for values, name in ((model.graph.input, "list"), (model.graph.output, "longer")):
        values.append(helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None))
    longer = onnxprobe.Simulator(model)(x=X, list=[X[0]])
    assert [item.tolist() for item in longer] == [X[0].tolist(), X.tolist()]


def test_arrays_are_shared_and_live_as_long_as_needed():
    from onnxprobe._tensors import from_tensor, to_tensor

    given = random_array(1000)
    still_there = weakref.ref(given)
    view = from_tensor(to_tensor(given))[10:]
    assert np.shares_memory(view, given)
    assert not view.flags.writeable
    del given
    assert still_there() is not None
    del view
    assert still_there() is None


def test_results_outlive_the_model_and_later_calls():
    simulator = onnxprobe.Simulator(two_layers())
    batch = random_array(50_000, 3)
    first = simulator(batch)
    simulator(-batch)
    del simulator
    gc.collect()
    np.testing.assert_array_equal(first, np.maximum(-batch, 0))


def test_a_job_lets_go_of_its_inputs():
    given = X.copy()
    still_there = weakref.ref(given)
    onnxprobe.check(two_layers(), inputs=given)
    del given
    assert still_there() is None


def test_simulator_matches_pytorch_with_several_inputs_and_outputs():
    network = zoo.get("four_inputs")
    inputs, expected = np.load(network.inputs), np.load(network.outputs)
    simulator = copy.deepcopy(onnxprobe.Simulator(network.model))
    for outputs in (simulator(*inputs.values()), simulator(**inputs), simulator(inputs)):
        assert isinstance(outputs, tuple)
        for actual, wanted in zip(outputs, expected.values(), strict=True):
            np.testing.assert_allclose(actual, wanted, atol=1e-6, strict=True)


def test_one_simulator_serves_many_threads():
    simulator = onnxprobe.Simulator(two_layers())
    batches = [random_array(2000, 3, seed=seed) for seed in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(simulator, batches))
    np.testing.assert_array_equal(results, np.maximum(-np.array(batches), 0))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_simulator_works_after_a_fork():
    model = parse_model("g (float[300,300] x) => (float[300,300] y) { y = MatMul(x, x) }")
    simulator, square = onnxprobe.Simulator(model, threads=2), random_array(300, 300)
    expected = simulator(square)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(simulator(square), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize("engine", ["ort", "sim"])
def test_run_and_trace(engine):
    outputs = onnxprobe.run(two_layers(), {"x": X}, engine=engine)
    np.testing.assert_array_equal(outputs["y"], np.maximum(-X, 0))
    tensors = onnxprobe.trace(two_layers(), X, engine=engine)
    assert list(tensors)[-2:] == ["minus", "y"]
    np.testing.assert_array_equal(tensors["minus"], -X)


def test_keywords_steer_generated_inputs(tmp_path):
    def minus(**options):
        return onnxprobe.trace(two_layers(), engine="sim", **options)["minus"]

    values = minus(dims={"batch": np.int64(40)}, ranges={"x": (2, 2.5)})
    assert values.shape == (40, 3)
    assert -2.5 <= values.min() < values.max() <= -2
    assert minus(shapes={"x": (5, 3)}).shape == (5, 3)
    assert not np.array_equal(minus(seed=0), minus(seed=1))
    np.testing.assert_array_equal(minus(inputs={"x": save(tmp_path / "a.npy", X)}), -X)


@pytest.mark.parametrize(
    ("call", "code", "words"),
    [
        (lambda: onnxprobe.load("absent.onnx"), "io", "absent.onnx"),
        (lambda: onnxprobe.load(b"<!DOCTYPE html><html>"), "format", ""),
        (lambda: onnxprobe.check(two_layers(), decimals=5), "argument", "did you mean"),
        (lambda: onnxprobe.Simulator(two_layers())(z=X), "argument", "z"),
        (lambda: onnxprobe.Simulator(two_layers())(X.T), "argument", "x"),
        (lambda: onnxprobe.run(two_layers(), X, ort_library="absent.so"), "no_runtime", "absent"),
    ],
)
def test_errors_are_exceptions(call, code, words):
    with pytest.raises(onnxprobe.Error, match=words or ".") as caught:
        call()
    assert pickle.loads(pickle.dumps(caught.value)).code == code


def test_arguments_that_c_would_misread_are_refused():
    with pytest.raises(ValueError, match="null byte"):
        onnxprobe.load("model.onnx\0.txt")
    with pytest.raises(TypeError, match="a model is"):
        onnxprobe.check(42)
    with pytest.raises(TypeError, match="numbers or strings"):
        onnxprobe.check(two_layers(), inputs={"x": object()})


def test_warnings_point_at_the_caller():
    with pytest.warns(onnxprobe.ProbeWarning, match="float64") as caught:
        onnxprobe.trace(two_layers(), X.astype(np.float64), engine="sim")
    assert caught[0].filename == __file__


def test_ctrl_c_stops_a_long_call():
    simulator = onnxprobe.Simulator(parse_model(ENDLESS))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            simulator(np.float32(1))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_an_exception_in_the_progress_callback_cancels_the_job():
    with pytest.raises(ZeroDivisionError):
        onnxprobe.check(two_layers(), progress=lambda stage, done, total: 1 / 0)


def test_the_runtime_is_the_one_that_python_would_import(tmp_path):
    script = "import onnxprobe, sys; print(onnxprobe.check(sys.argv[1]))"
    path = os.pathsep.join([os.environ["PYTHONPATH"], str(OLD_ORT_PACKAGES)])
    env = {**os.environ, "ONNXPROBE_ORT_LIBRARY": "", "PYTHONPATH": path}
    command = [sys.executable, "-c", script, save(tmp_path / "m.onnx", two_layers())]
    assert "1.24.2" in subprocess.check_output(command, env=env, text=True)


def test_the_report_is_the_commands(tmp_path):
    model = save(tmp_path / "m.onnx", two_layers())
    report = onnxprobe.check(model)
    assert report.ok and report and report.verdict == "match" and report.culprits == []
    assert report.to_dict() == cli_json("check", model)
    assert str(report) == cli("check", model).stdout.rstrip()
    assert onnxprobe.__version__ == cli_json("--version")["version"]


def test_check_against_arrays_and_against_a_model():
    right = np.maximum(-X, 0)
    assert onnxprobe.check(two_layers(), right, X).ok
    assert not onnxprobe.check(two_layers(), {"y": right + 1e-3}, {"x": X})
    assert onnxprobe.check(two_layers(), [right + 1e-3], [X], decimal=2).ok

    (culprit,) = onnxprobe.check(two_layers("Elu"), two_layers(), X).culprits
    assert (culprit.nodes, culprit.blame, culprit.module) == (["activation"], "model", None)


def test_submodules_are_imported_on_first_use():
    program = """
import sys, onnxprobe
assert onnxprobe.testing.assert_match and onnxprobe.compat.OnnxDiff
assert not hasattr(onnxprobe, "tesitng") and "torch" not in sys.modules
assert onnxprobe.torch.verify
"""
    path = {"PYTHONPATH": os.path.dirname(onnxprobe.__path__[0])}
    subprocess.run([sys.executable, "-c", program], env=os.environ | path, check=True)


def test_assert_match():
    assert_match(assert_match(two_layers()))
    with pytest.raises(AssertionError, match="MISMATCH"):
        assert_match(two_layers(), against=-X, inputs=X)


def test_simulated_module_stands_in_for_a_torch_module():
    import torch

    from onnxprobe.torch import SimulatedModule

    network = zoo.get("tiny_cnn")
    pipeline = torch.nn.Sequential(SimulatedModule(network.model), torch.nn.Softmax(1))
    pipeline = copy.deepcopy(pipeline).to(next(pipeline.parameters()).device).eval()
    images = torch.from_numpy(np.load(network.inputs)["input"]).requires_grad_()
    expected = torch.from_numpy(np.load(network.outputs)["logits"]).softmax(1)
    torch.testing.assert_close(pipeline(images.to(memory_format=torch.channels_last)), expected)

    halves = torch.tensor([1.5, -2.25], dtype=torch.bfloat16)
    torch.testing.assert_close(SimulatedModule(identity(ml_dtypes.bfloat16))(x=halves), halves)
