"""What the tests of editing share."""

import numpy as np
import onnx

from support.helpers import cli, make_model, node, random_array, run_ort, save

X = random_array(1, 3, 8, 8)


def network(batch=1):
    """A residual block and a pool, with every shape declared."""
    nodes = [
        node("Conv", "x w b", "c", name="conv", pads=[1, 1, 1, 1]),
        node("Relu", "c", "r", name="relu"),
        node("Dropout", "r", "d", name="drop"),
        node("Conv", "d w2", "c2", name="conv2"),
        node("Add", "c2 r", "s", name="add"),
        node("MaxPool", "s", "p", name="pool", kernel_shape=[3, 3], strides=[2, 2]),
        node("Sigmoid", "p", "y", name="last"),
    ]
    weights = {
        "w": random_array(4, 3, 3, 3, seed=1) / 4,
        "b": random_array(4, seed=2),
        "w2": random_array(4, 4, 1, 1, seed=3),
    }
    model = make_model(nodes, {"x": [batch, 3, 8, 8]}, {"y": [batch, 4, 3, 3]}, weights)
    return onnx.shape_inference.infer_shapes(model)


def sound(path):
    """The model, which the checker accepts with strict inference, so no annotation is stale."""
    onnx.checker.check_model(str(path), full_check=True)
    return onnx.load(path)


def edit(folder, model, *steps, command="edit", checked=True):
    cli(command, save(folder / "in.onnx", model), "-o", folder / "out.onnx", *steps)
    return sound(folder / "out.onnx") if checked else onnx.load(folder / "out.onnx")


def shape_of(value):
    dims = value.type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in dims]


def ops(graph):
    return [each.op_type for each in graph.node]


def values_in(model, names, inputs=None):
    """Any tensors of a model, from ONNX Runtime."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    exposed.graph.ClearField("output")
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names.split())
    return list(run_ort(exposed, inputs or {"x": X}).values())


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


LOOP = """g (float[2,4] x, bool c) => (float[2,4] y) <int64 n = {3}, bool go = {1}> {
    [outer] r = Relu(x)
    y = Loop(n, go, x) <body = b (int64 i, bool on, float[2,4] v) => (bool on2, float[2,4] v2) {
        on2 = Identity(on)
        v2 = If(c) <then_branch = t () => (float[2,4] p) <float[2,4] m> {
                        [inner] m = Add(v, r) [flip] p = Neg(m) },
                    else_branch = e () => (float[2,4] q) { [other] q = Abs(r) }> }> }"""


# Every float tensor here has four channels, and any height and width will do for any operator.
START = """g (float[n,4,16,16] x, bool c) => (float[n,4,16,16] y, float[n,4,16,16] z)
    <float[4,1,1] w = {1, 2, 3, 4}, int64 trips = {2}, bool go = {1}> {
    a = Relu(x)
    b = Mul(a, w)
    p = MaxPool<kernel_shape = [1, 1]>(b)
    q = If(c) <then_branch = t () => (float[n,4,16,16] t2) { t1 = Tanh(p) t2 = Neg(t1) },
               else_branch = e () => (float[n,4,16,16] e1) { e1 = Abs(p) }>
    y = Loop(trips, go, q) <body = l (int64 i, bool on, float[n,4,16,16] v)
        => (bool on2, float[n,4,16,16] v2) { on2 = Not(on) v1 = Sin(v) v2 = Mul(v1, w) }>
    z = Sigmoid(a) }"""
