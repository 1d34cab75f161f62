"""The operators that run on the GPU, against the CPU's. The other tests hold those to the
specification. All cases of a test run in one process, which is the one that has the GPU."""

import itertools
import re

import ml_dtypes
import numpy as np
import onnx
import pytest

import onnxprobe
from support.gpu import FAKE, GPU, counts, in_process
from support.helpers import ROOT, make_model, node, parse_model, random_array
from support.standard_cases import read_values, shipped_cases

TYPES = (np.float64, np.float32, np.float16, ml_dtypes.bfloat16)
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Floor Log Neg Reciprocal Round
    Sign Sin Sinh Sqrt Tan Celu Clip Elu Erf Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu
    Shrink Sigmoid Softplus Softsign Swish Tanh ThresholdedRelu IsInf IsNaN Identity Flatten"""
BINARY = """Add Div Max Mean Min Mul Pow Sub Sum PRelu Equal Greater GreaterOrEqual Less
    LessOrEqual"""
REDUCTIONS = "L1 L2 LogSum Max Mean Min Sum SumSquare"


def in_gpu_process(function):
    in_process(f"import runpy; runpy.run_path({__file__!r})[{function.__name__!r}]()")


def on_device():
    """The operators whose entry says that they run there."""
    text = "".join(path.read_text() for path in ROOT.glob("src/sim/ops/*.c"))
    return set(re.findall(r'\{"(\w+)",[^{}]*\.on_device', text))


def assert_same(got, expected, title):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), title
    if "float" not in got.dtype.name:
        np.testing.assert_array_equal(got, expected, title)
        return
    step = float(ml_dtypes.finfo(got.dtype).eps)
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_allclose(got, expected, max(step, 1e-13), 1e-13, err_msg=title)
    # Only a result that lies within float64's rounding of a tie may fall the other way.
    differ = (got != expected) & (abs(expected) > 1e-6)
    assert step < 1e-10 or differ.sum() <= got.size // 100, title


def compare(model, inputs, title):
    """On the stand-in, returns how many copies a warm run made, up and down."""
    loaded = onnxprobe.load(model.SerializeToString())
    expected = onnxprobe.run(loaded, inputs, engine="sim")
    simulator = onnxprobe.Simulator(loaded, device="cuda")
    simulator(inputs)
    before = GPU is FAKE and counts()
    got = simulator(inputs)
    for one, name in zip(got if len(expected) > 1 else [got], expected, strict=True):
        assert_same(one, expected[name], title)
    return before and (counts().uploads - before.uploads, counts().downloads - before.downloads)


def ints(*values):
    return np.array(values, np.int64)


def cases():
    """Each is an operator, its inputs as shapes or constants, and its attributes."""
    image, cube = (2, 6, 7, 9), (3, 40, 5)
    yield from ((name, [cube], {}) for name in UNARY.split())
    yield "Gelu", [cube], {"approximate": "tanh"}
    yield "Selu", [cube], {"alpha": 2.0, "gamma": 3.0}
    yield "Shrink", [cube], {"lambd": 0.3, "bias": 0.1}
    yield "IsInf", [cube], {"detect_positive": 0}
    yield "Clip", [cube, np.array(-0.5), np.array(0.25)], {}
    yield from (("Cast", [cube], {"to": to}) for to in (1, 9, 10, 11, 16))
    yield "CastLike", [cube, np.array(1.0)], {}
    for name, other in itertools.product(BINARY.split(), [cube, (40, 1), np.array(2.0)]):
        yield name, [cube, other], {}
    yield "Sum", [cube, (5,), (3, 1, 1)], {}
    for name, axis in itertools.product(["Softmax", "LogSoftmax"], range(3)):
        yield name, [cube], {"axis": axis}
    yield "Softmax", [(2, 1500)], {}
    for name, axes in itertools.product(REDUCTIONS.split(), [(2,), (0, 2), (0, 1, 2)]):
        yield "Reduce" + name, [cube, ints(*axes)], {"keepdims": len(axes) % 2}
    yield "LayerNormalization", [cube, (5,), (5,)], {}
    yield "LayerNormalization", [cube, (40, 1)], {"axis": 1}
    yield "LayerNormalization", [cube, (3, 1, 5), (40, 5)], {}
    yield "RMSNormalization", [cube, (5,)], {"epsilon": 0.1}
    yield "InstanceNormalization", [image, (6,), (6,)], {}
    yield "GroupNormalization", [image, (6,), (6,)], {"num_groups": 3}
    yield "BatchNormalization", [image, (6,), (6,), (6,), np.arange(1.0, 7)], {}
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 2, 1], "dilations": [1, 2]}
    for ceil in 0, 1:
        yield "MaxPool", [image], window | {"ceil_mode": ceil}
        for padding in 0, 1:
            yield "AveragePool", [image], window | {"ceil_mode": ceil, "count_include_pad": padding}
    yield from ((name, [image], {}) for name in ("GlobalMaxPool", "GlobalAveragePool"))
    for groups in 1, 2, 6:
        yield "Conv", [image, (12, 6 // groups, 3, 2), (12,)], window | {"group": groups}
        yield "Conv", [image, (6, 6 // groups, 1, 1)], {"group": groups}
        yield "ConvTranspose", [image, (6, 2, 3, 2), (2 * groups,)], window | {"group": groups}
    yield "MatMul", [(2, 1, 4, 7), (3, 7, 5)], {}
    yield "MatMul", [(12,), (3, 12, 5)], {}
    yield "Gemm", [(4, 7), (5, 7), (5,)], {"transB": 1}
    yield "Gemm", [(7, 4), (7, 5), (4, 1)], {"transA": 1, "alpha": 0.5, "beta": 3.0}
    yield "Transpose", [image], {"perm": [2, 0, 3, 1]}
    yield "Slice", [image, ints(-2, 1), ints(0, 6), ints(3, 1), ints(-3, 2)], {}
    yield "Slice", [image, ints(2), ints(2), ints(1)], {}
    yield "Split", [image, ints(6)], {"axis": 1}
    yield "Concat", [image, (2, 6, 1, 9), image], {"axis": 2}
    yield "Expand", [(10, 1), ints(3, 1, 4)], {}
    yield "Tile", [cube, ints(2, 1, 3)], {}
    yield "Reshape", [cube, ints(0, -1)], {}
    yield "Squeeze", [(4, 1, 5)], {}
    yield "Unsqueeze", [cube, ints(1)], {}
    yield "DepthToSpace", [(2, 8, 3, 5)], {"blocksize": 2}
    yield "SpaceToDepth", [(2, 3, 4, 6)], {"blocksize": 2}
    yield "Gather", [cube, np.arange(-20, 20, 2).reshape(4, 5)], {"axis": 1}
    yield "Gather", [cube, np.array(-1)], {}
    for mode in "constant", "reflect", "edge", "wrap":
        yield "Pad", [cube, ints(1, -3, 2, 2, 4, -1), np.array(1.5)], {"mode": mode}
    yield "CenterCropPad", [cube, ints(6, 7, 5)], {}


def awkward(shape, dtype, seed):
    """Normal numbers, and in a large array a few of the others."""
    x = random_array(*shape, seed=seed, dtype=np.float64)
    if x.size > 500 and seed == 0:
        x.flat[:8] = [np.nan, np.inf, -np.inf, 0, -0.0, 700, -700, 1e-7]
    return x.astype(dtype)


def run_operators():
    seen = set()
    for (name, operands, attributes), dtype in itertools.product(cases(), TYPES):
        schema = onnx.defs.get_schema(name, 24)
        title = onnx.TensorProto.DataType.Name(
            onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )
        if f"tensor({title.lower()})" not in schema.inputs[0].types:
            continue
        inputs, weights = {}, {}
        for slot, given in enumerate(operands):
            if isinstance(given, tuple):
                (weights if slot else inputs)[f"x{slot}"] = awkward(given, dtype, slot)
            else:
                weights[f"x{slot}"] = given.astype(dtype) if given.dtype.kind == "f" else given
        nodes = [node(name, [f"x{slot}" for slot in range(len(operands))], "y", **attributes)]
        model = make_model(nodes, inputs, {}, weights, opset=24)
        model.graph.output.add().name = "y"
        copies = compare(model, inputs, f"{name} {title} {operands} {attributes}")
        is_empty = name == "Slice" and len(operands) == 4
        assert not copies or copies == (1, not is_empty), f"{name} {title} did not run there"
        seen.add(name)
    assert on_device() - seen == {"And", "Not", "Or", "Where", "Xor", "Expm1", "Log1p"}


def test_each_operator_runs_there_and_agrees_with_the_cpu():
    in_gpu_process(run_operators)


GRAPHS = {
    # What is expected to cross the bus: up, and down.
    "p = Greater(x, w) q = Less(x, y) r = And(p, q) s = Or(p, r) t = Xor(s, q) u = Not(t)"
    " z = Where(u, x, y)": (2, 1),
    # An input is sent once, and not overwritten for its later readers.
    "a = Relu(x) b = Neg(x) c = Add(a, b) d = Mul(c, x) z = Sub(d, a)": (1, 1),
    # Nor is a weight, for the next run.
    "a = Identity(w) b = Exp(a) c = Flatten(w) d = Neg(c) e = Add(b, d) z = Add(e, x)": (1, 1),
    # Sizes are computed on the host, and reach the GPU with a launch.
    "a = Relu(x) s = Shape<start=1>(a) f = Cast<to=1>(s) r = Sqrt(f) z = Div(a, r)": (1, 1),
    # An operator that only the host has. Its input is fetched once.
    "a = Relu(x) b = Hardmax(a) c = Trilu(a) d = Add(b, c) z = Add(d, a)": (3, 2),
    "a = Relu(x) s = ReduceMax<keepdims=0>(a) m = ReduceMin<keepdims=0>(a) p = Greater(s, m)"
    " z = If(p) <then_branch = t () => (float[4,5] u) { u = Add(a, a) },"
    " else_branch = e () => (float[4,5] v) { v = Identity(a) }>": (1, 2),
    "a = Relu(x) b = local.Twice(a) z = Add(a, b)": (1, 1),
}


def run_graphs():
    inputs = {"x": random_array(4, 5), "y": random_array(4, 5, seed=1)}
    for body, expected in GRAPHS.items():
        text = f"""<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
            g (float[4,5] x, float[4,5] y) => (float[4,5] z) {{ {body} }}
            <domain: "local", opset_import: ["" : 17]> Twice (a) => (b) {{ b = Add(a, a) }}"""
        copies = compare(parse_model(text, {"w": random_array(4, 5, seed=2)}), inputs, body)
        assert not copies or copies == expected, (body, copies)


def test_only_what_the_host_needs_crosses_the_bus():
    in_gpu_process(run_graphs)


def run_standard_cases():
    wanted, count = on_device(), 0
    for case in shipped_cases("node", "pytorch-converted", "pytorch-operator"):
        model = onnx.load(case / "model.onnx")
        ports = [*model.graph.input, *model.graph.output]
        operators = {one.op_type for one in model.graph.node}
        if not wanted & operators or not all(port.type.HasField("tensor_type") for port in ports):
            continue
        if "RandomUniformLike" in operators:
            continue  # a second run draws anew
        values = read_values(case / "test_data_set_0", "input", model.graph.input)
        inputs = {port.name: value for port, value in zip(model.graph.input, values, strict=False)}
        try:
            onnxprobe.run(case / "model.onnx", inputs, engine="sim")
        except onnxprobe.Error:
            continue  # test_conformance.py accounts for these
        compare(model, inputs, case.name)
        count += 1
    assert count > 1000


@pytest.mark.slow
def test_the_standards_cases_agree_with_the_cpu():
    in_gpu_process(run_standard_cases)
