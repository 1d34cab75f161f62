"""One dense layer in every form that a file may take, and files that are broken."""

import io
import pickle
import zipfile

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from support.helpers import make_model, node, parse_model, random_array

X, W, B = random_array(2, 20), random_array(20, 30, seed=1), random_array(30, seed=2)
EXPECTED = np.maximum(X @ W + B, 0)


def dense_layer():
    nodes = [node("MatMul", "x w", "p"), node("Add", "p b", "s"), node("Relu", "s", "y")]
    return make_model(nodes, {"x": [2, 20]}, {"y": [2, 30]}, {"w": W, "b": B})


def save_external(path, location="weights.bin", **options):
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        dense_layer(),
        path,
        save_as_external_data=True,
        location=location,
        size_threshold=0,
        **options,
    )
    return path


def typed_fields(model):
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        tensor.ClearField("raw_data")
        tensor.float_data.extend(values.ravel())


def constant_nodes(model):
    w = node("Constant", "", "w", value=numpy_helper.from_array(W))
    model.graph.node.insert(0, w)
    model.graph.node.insert(0, node("Constant", "", "b", value_floats=B.tolist()))
    model.graph.ClearField("initializer")


def sparse(model):
    values = numpy_helper.from_array(W.ravel(), "w")
    indices = numpy_helper.from_array(np.arange(W.size))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, W.shape))
    del model.graph.initializer[0]


def sparse_constant(model):
    sparse(model)
    w = model.graph.sparse_initializer.pop()
    model.graph.node.insert(0, node("Constant", "", "w", sparse_value=w))


def weights_as_inputs(model):
    model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, W.shape))


def ir_version_3(model):
    weights_as_inputs(model)
    model.graph.input.append(helper.make_tensor_value_info("b", TensorProto.FLOAT, B.shape))
    model.ir_version, model.opset_import[0].version = 3, 8


def named(name):
    def rename(model):
        for each in model.graph.node:
            each.name = name

    return rename


def reversed_nodes(model):
    model.graph.node.reverse()


def batch(**fields):
    def change(model):
        for value in (model.graph.input[0], model.graph.output[0]):
            value.type.tensor_type.shape.dim[0].CopyFrom(onnx.TensorShapeProto.Dimension(**fields))

    return change


def spelled_domain(model):
    model.opset_import[0].domain = "ai.onnx"
    for each in model.graph.node:
        each.domain = "ai.onnx"


FORMS = {
    "clean": lambda model: None,
    "typed fields": typed_fields,
    "constant nodes": constant_nodes,
    "sparse": sparse,
    "sparse constant": sparse_constant,
    "weights as inputs": weights_as_inputs,
    "IR version 3": ir_version_3,
    "unnamed": named(""),
    "one name": named("卷积层"),
    "out of order": reversed_nodes,
    "symbolic batch": batch(dim_param="n"),
    "batch of -1": batch(dim_value=-1),
    "unset batch": batch(),
    "ai.onnx": spelled_domain,
}

FUNCTIONS = """<ir_version: 10, opset_import: ["" : 17, "local" : 1]>
g (float[2,20] x) => (float[2,20] y) {
    [first] a = local.Twice<slope = 0.5>(x)
    [second] b = local.Act(a)
    y = local.Limit(b)
}
<domain: "local", opset_import: ["" : 17]>
Act <alpha: float = 0.25> (u) => (v) { [leak] v = LeakyRelu<alpha: float = @alpha>(u) }
<domain: "local", opset_import: ["" : 17, "local" : 1]>
Twice <slope> (u) => (v) {
    [once] t = local.Act<alpha: float = @slope>(u)
    [again] v = local.Act<alpha: float = @slope>(t)
}
<domain: "local", opset_import: ["" : 17]>
Limit (u, low) => (v) { v = Clip(u, low) }"""


def checkpoint():
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("archive/data.pkl", pickle.dumps({}))
    return archive.getvalue()


def changed(change):
    model = dense_layer()
    change(model.graph)
    return model.SerializeToString()


def field(number, payload):
    size, head = len(payload), bytearray([number << 3 | 2])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + payload


def nested(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    return b"\x08\x08" + field(7, graph)


def calling(bodies):
    """A model whose function number k calls those listed in bodies[k], one after another."""
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("f", 1)]
    functions = []
    for k, callees in enumerate(bodies):
        body = [node(f"F{c}", f"t{i}", f"t{i + 1}", domain="f") for i, c in enumerate(callees)]
        body.append(node("Relu", f"t{len(callees)}", "v"))
        functions.append(helper.make_function("f", f"F{k}", ["t0"], ["v"], body, imports))
    call = [node("F0", "x", "y", domain="f")]
    model = make_model(call, {"x": [1]}, {"y": [1]}, None, 17, {"f": 1}, functions=functions)
    return model.SerializeToString()


WHOLE = dense_layer().SerializeToString()
BROKEN = {
    "empty": b"",
    "truncated": WHOLE[:1000],
    "may be truncated": WHOLE[: WHOLE.rindex(b"B\x04\n\x00")],
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML page": b"\n<!DOCTYPE html><html><body>Sign in</body></html>",
    "PyTorch checkpoint": checkpoint(),
    "torch.onnx.export": pickle.dumps({"weight": 1}, 2),
    "TFLite": b"\x1c\0\0\0TFL3" + bytes(40),
    "not an ONNX model": b"hello, world\n",
    "2 main graphs": WHOLE + WHOLE,
    'dangling input "nowhere"': changed(lambda g: g.node[2].input.__setitem__(0, "nowhere")),
    'dangling output "z"': changed(lambda g: setattr(g.output[0], "name", "z")),
    "cycle": changed(lambda g: g.node[0].input.__setitem__(0, "y")),
    "two producers": changed(lambda g: g.node.append(node("Neg", "x", "p"))),
    "raw_data holds 4 bytes": changed(lambda g: setattr(g.initializer[0], "raw_data", b"1234")),
    'initializer "w"': changed(lambda g: g.initializer[0].dims.extend([2**62, 2**62])),
    'input "x": the shape': changed(
        lambda g: g.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, [2**31, 2**31]))
    ),
    "the limit is 32": changed(
        lambda g: g.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, [1] * 33))
    ),
    "out of memory": parse_model("""g (float[1] x) => (float[a,b] y) {
        s = Constant<value_ints = [1000000, 1000000]>()
        y = Expand(x, s) }""").SerializeToString(),
    "Rellu": changed(lambda g: setattr(g.node[2], "op_type", "Rellu")),
    "nesting too deep": nested(5000),
    "recursive function": calling([[1], [0]]),
    "expand past the limit": calling([[k + 1, k + 1] for k in range(40)] + [[]]),
    "for a file of its size": calling([[k + 1, k + 1] for k in range(18)] + [[]]),
    "go past 64 levels": calling([[k + 1] for k in range(200)] + [[]]),
}
