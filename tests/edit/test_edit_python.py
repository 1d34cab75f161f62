"""Computed edits, and random ones."""

import gc

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import onnxprobe
from support.edit_cases import START, X, assert_close, network, ops, sound, values_in
from support.helpers import parse_model, random_array, run_ort


def test_nodes_and_tensors_can_be_read():
    model = onnxprobe.load(network("n"))
    conv, conv2 = model.select("op=Conv")
    assert (conv.name, conv.op, conv.domain, conv2.index) == ("conv", "Conv", "", 3)
    assert conv.attrs == {"pads": [1, 1, 1, 1], "auto_pad": "NOTSET", "group": 1}
    x, _, bias = conv.inputs
    assert (x.producer, x.value, bias.shape) == (None, None, (4,))
    assert_close(bias.value, random_array(4, seed=2))
    assert [node.name for node in model.tensor("r").consumers] == ["drop", "add"]
    assert model.tensor("c").producer == conv
    assert model.select("op=Gemm") == []


def test_shapes_are_measured_and_follow_the_edits():
    model = onnxprobe.load(network("n"))
    model.measure(dims={"n": 5})
    (pool,) = model.select("op=MaxPool")
    y = model.tensor("y")
    assert (model.tensor("x").shape, y.shape, y.dtype) == ((5, 3, 8, 8), (5, 4, 3, 3), "float32")
    pool.set(strides=None).insert_after("Cast", to="float16")
    assert (y.shape, y.dtype) == ((5, 4, 6, 6), "float16")
    y.producer.replace("Mystery")
    assert pool.outputs[0].shape == (5, 4, 6, 6)
    with pytest.raises(onnxprobe.Error, match="Mystery"):
        _ = y.shape


def test_jobs_see_the_edits_and_earlier_users_do_not(tmp_path):
    model = onnxprobe.load(network())
    earlier = onnxprobe.Simulator(model)
    (last,) = model.select("name=last")
    scale = np.full(1, 3, np.float32)
    model.set_weight("scale", scale)
    scale[0] = 0
    last.replace("Mul", [last.inputs[0], "scale"])
    model.rename("y", "tripled")
    p, y = values_in(network(), "p y")
    assert_close(onnxprobe.run(model, {"x": X})["tripled"], 3 * p)
    assert_close(earlier(X), y)
    part = model.extract(from_=model.tensor("p"))
    assert (part.input_names, part.output_names, model.input_names) == (["p"], ["tripled"], ["x"])
    part.save(tmp_path / "part.onnx")
    assert ops(sound(tmp_path / "part.onnx").graph) == ["Mul"]


def test_a_typo_is_refused_on_saving(tmp_path):
    model = onnxprobe.load(network())
    model.select("op=MaxPool")[0].set(ceil_model=1)
    with pytest.raises(onnxprobe.Error, match='the nearest is "ceil_mode"'):
        model.save(tmp_path / "out.onnx")
    assert list(tmp_path.iterdir()) == []


def test_a_removed_node_raises_and_never_crashes():
    model = onnxprobe.load(network())
    (drop,) = model.select("op=Dropout")
    (output,), (kept,) = drop.outputs, drop.inputs
    drop.remove()
    with pytest.raises(onnxprobe.Error, match="another model"):
        onnxprobe.load(network()).select("op=Relu")[0].set_input(0, kept)
    del model
    gc.collect()
    uses = [lambda: drop.name, lambda: drop.attrs, drop.remove, lambda: drop.set(seed=1)]
    uses += [lambda: output.shape, lambda: kept.producer.set_input(0, output)]
    for use in uses:
        with pytest.raises(onnxprobe.Error, match="was removed"):
            use()
    assert repr(drop) == "<removed Dropout 'drop'>"
    assert [node.name for node in kept.consumers] == ["conv2", "add"]


UNARY = ["Relu", "Tanh", "Neg", "Abs", "Sin", "Sigmoid"]
SWISH = parse_model("p (float[] x) => (float[] y) { a = Sigmoid(x) y = Mul(x, a) }")


def upstream(tensor):
    while tensor.producer and tensor.producer.op not in ("If", "Loop"):
        tensor = tensor.producer.inputs[0]
        yield tensor


def change_a_node(model, draw):
    nodes = model.select("op!~^(If|Loop|Not)$")
    if not nodes:
        return
    node = draw(st.sampled_from(nodes))
    step = draw(st.sampled_from(["replace", "insert", "remove", "part", "rewire", "rename"]))
    if step == "replace":
        node.replace(draw(st.sampled_from(UNARY)), node.inputs[:1])
    elif step == "insert":
        node.insert_after("LeakyRelu", alpha=draw(st.integers(0, 3)))
    elif step == "remove":
        node.remove()
    elif step == "part":
        node.replace("Identity", node.inputs[:1]).replace_with(SWISH)
    elif step == "rewire":
        node.set_input(0, draw(st.sampled_from(list(upstream(node.outputs[0])))))
    else:
        model.rename(node.outputs[0], f"{node.outputs[0].name}={draw(st.uuids())}")


def change_the_model(model, draw):
    outputs = model.output_names
    step = draw(st.sampled_from(["pool", "add", "drop", "shape", "prune"]))
    if step == "pool" and (node := model.tensor(draw(st.sampled_from(outputs))).producer):
        node.insert_after("AveragePool", kernel_shape=[1, 1], strides=[draw(st.integers(1, 3)), 2])
    elif step == "add":
        earlier = [t for name in outputs for t in upstream(model.tensor(name))]
        if earlier := [t for t in earlier if t.name not in outputs]:
            model.add_output(draw(st.sampled_from(earlier)))
    elif step == "drop" and len(outputs) > 1:
        model.drop_output(draw(st.sampled_from(outputs)))
    elif step == "shape":
        model.set_shape("x", [draw(st.sampled_from([2, "batch", None])), 4, 16, 16])
    elif step == "prune":
        model.prune()


@settings(max_examples=80, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
@pytest.mark.filterwarnings("error")
def test_random_valid_edits_give_files_that_the_checker_accepts_and_the_runtime_runs(
    tmp_path, data
):
    model = onnxprobe.load(onnx.shape_inference.infer_shapes(parse_model(START)))
    inputs = {"x": random_array(2, 4, 16, 16), "c": np.array(data.draw(st.booleans()))}
    model.measure(inputs, engine="sim", threads=1)
    for _ in range(data.draw(st.integers(1, 10))):
        data.draw(st.sampled_from([change_a_node, change_the_model]))(model, data.draw)
    model.save(tmp_path / "out.onnx")
    sound(tmp_path / "out.onnx")
    simulated = onnxprobe.run(model, inputs, engine="sim")
    for name, value in run_ort(tmp_path / "out.onnx", inputs).items():
        assert_close(value, simulated[name])
