"""Planting faults in real networks, and scoring what `check` says of them."""

import copy
import random

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

ACTIVATIONS = {
    "Relu": "LeakyRelu",
    "LeakyRelu": "Relu",
    "Sigmoid": "HardSigmoid",
    "HardSigmoid": "Sigmoid",
    "HardSwish": "Relu",
    "Erf": "Tanh",
    "Tanh": "Softsign",
    "Gelu": "HardSwish",
}
OPERATORS = {"Add": "Sub", "Mul": "Add", "MaxPool": "AveragePool", "ReduceMean": "ReduceMax"}
# A change is a fault if it moves some element of its node's result by this share of the rms, and
# some element of an output by a tenth of that. A bias before an InstanceNormalization is none.
SMALLEST_FAULT = 1e-4


def all_tensors(model, inputs):
    """Every node's results by name, from ONNX Runtime unoptimised."""
    exposed = copy.deepcopy(model)
    known = {output.name for output in exposed.graph.output}
    for node in exposed.graph.node:
        if node.op_type != "Constant":
            names = [name for name in node.output if name and name not in known]
            exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


class Subject:
    """A right model, with what is needed to find places for faults in it."""

    def __init__(self, path, inputs):
        self.model = onnx.load(path)
        self.inputs = dict(np.load(inputs))
        self.tensors = all_tensors(self.model, self.inputs)
        graph = self.model.graph
        self.values = {t.name: numpy_helper.to_array(t) for t in graph.initializer} | self.tensors
        self.data = set(self.inputs)
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.values[node.output[0]] = numpy_helper.to_array(node.attribute[0].t)
            elif node.op_type not in ("Shape", "Size") and self.data & set(node.input):
                self.data.update(node.output)
        self.values |= self.inputs

    def places(self):
        return [
            index
            for index, node in enumerate(self.model.graph.node)
            if node.output[0] in self.data and self.values[node.output[0]].dtype == np.float32
        ]

    def weight(self, node, slot):
        name = node.input[slot] if slot < len(node.input) else ""
        value = None if name in self.data else self.values.get(name)
        return value if value is not None and value.dtype == np.float32 else None


def _attribute(node, name, default=None):
    values = [helper.get_attribute_value(a) for a in node.attribute if a.name == name]
    return values[0] if values else default


def _set(node, name, value):
    kept = [a for a in node.attribute if a.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, value)])
    return True


def _reweigh(graph, node, slot, value):
    node.input[slot] = f"{node.output[0]}.{slot}.changed"
    graph.initializer.append(numpy_helper.from_array(np.asarray(value, "f4"), node.input[slot]))
    return True


def _become(node, op_type, keep=()):
    kept = [a for a in node.attribute if a.name in keep]
    node.op_type = op_type
    del node.attribute[:]
    node.attribute.extend(kept)
    return True


def _product_weight(subject, node):
    return subject.weight(node, 1) if node.op_type in ("Conv", "Gemm", "MatMul") else None


def weight_off_by_a_thousandth(subject, graph, node):
    weight = _product_weight(subject, node)
    return weight is not None and _reweigh(graph, node, 1, weight * 1.001)


def one_row_of_a_weight_lost(subject, graph, node):
    weight = _product_weight(subject, node)
    if weight is None:
        return False
    weight = weight.copy()
    weight[len(weight) // 2] = 0
    return _reweigh(graph, node, 1, weight)


def transposed_kernel(subject, graph, node):
    weight = _product_weight(subject, node)
    square = weight is not None and weight.shape[-1] == weight.shape[-2] > 1
    return square and _reweigh(graph, node, 1, weight.swapaxes(-1, -2))


def shifted_bias(subject, graph, node):
    slot = {"Conv": 2, "Gemm": 2, "BatchNormalization": 2, "LayerNormalization": 2}.get(
        node.op_type
    )
    bias = subject.weight(node, slot) if slot else None
    return bias is not None and _reweigh(graph, node, slot, np.roll(bias, 1))


def constant_off_by_a_hundredth(subject, graph, node):
    scalar = subject.weight(node, 1) if node.op_type in ("Mul", "Div", "Add") else None
    return scalar is not None and scalar.size == 1 and _reweigh(graph, node, 1, scalar * 1.01)


def shifted_pad(subject, graph, node):
    pads = _attribute(node, "pads", [0])
    return pads[0] > 0 and _set(node, "pads", [pads[0] - 1, pads[1], pads[2] + 1, pads[3]])


def swapped_activation(subject, graph, node):
    return node.op_type in ACTIVATIONS and _become(node, ACTIVATIONS[node.op_type])


def dropped_activation(subject, graph, node):
    return node.op_type in ACTIVATIONS and _become(node, "Identity")


def swapped_operator(subject, graph, node):
    keep = ("kernel_shape", "pads", "strides", "ceil_mode", "axes", "keepdims")
    return node.op_type in OPERATORS and _become(node, OPERATORS[node.op_type], keep)


def wrong_epsilon(subject, graph, node):
    return node.op_type.endswith("Normalization") and _set(node, "epsilon", 1e-3)


def swapped_operands(subject, graph, node):
    if node.op_type not in ("Sub", "Div", "Concat") or len(node.input) < 2:
        return False
    node.input[-2], node.input[-1] = node.input[-1], node.input[-2]
    return True


def wrong_axis(subject, graph, node):
    return node.op_type == "Softmax" and _set(node, "axis", -2)


def wrong_resize(subject, graph, node):
    return node.op_type == "Resize" and _set(node, "coordinate_transformation_mode", "asymmetric")


def wrong_wire(subject, graph, node):
    if node.op_type != "Add" or not all(name in subject.data for name in node.input):
        return False
    node.input[0] = node.input[1]
    return True


KINDS = [
    weight_off_by_a_thousandth,
    one_row_of_a_weight_lost,
    transposed_kernel,
    shifted_bias,
    constant_off_by_a_hundredth,
    shifted_pad,
    swapped_activation,
    dropped_activation,
    swapped_operator,
    wrong_epsilon,
    swapped_operands,
    wrong_axis,
    wrong_resize,
    wrong_wire,
]


def planted(subject, faults):
    """A copy of the model with each (kind, node index) of `faults`."""
    model = copy.deepcopy(subject.model)
    for kind, index in faults:
        assert kind(subject, model.graph, model.graph.node[index])
    return model


def _takes_effect(subject, kind, index):
    name = subject.model.graph.node[index].output[0]
    try:
        tensors = all_tensors(planted(subject, [(kind, index)]), subject.inputs)
    except Exception:  # the runtime's errors share no base class
        return False

    def moved(tensor):
        right, wrong = subject.tensors[tensor].astype("f8"), tensors[tensor]
        if right.shape != wrong.shape or not np.isfinite(wrong).all():
            return 0
        return np.abs(wrong - right).max() / np.sqrt(np.mean(right**2))

    outputs = [output.name for output in subject.model.graph.output]
    return moved(name) > SMALLEST_FAULT and max(map(moved, outputs)) > SMALLEST_FAULT / 10


def choose(subject, seed):
    """One (kind, node index) of each kind that fits the model, each in another node."""
    rng = random.Random(seed)
    chosen = []
    for kind in KINDS:
        places = [
            index
            for index in subject.places()
            if index not in (taken for _, taken in chosen)
            and kind(subject, onnx.GraphProto(), copy.deepcopy(subject.model.graph.node[index]))
        ]
        tried = rng.sample(places, min(len(places), 4))
        index = next((index for index in tried if _takes_effect(subject, kind, index)), None)
        if index is not None:
            chosen.append((kind, index))
    return chosen


def scrambled(model, seed):
    """A copy that shares no name with the model, but for its inputs and outputs."""
    rng = random.Random(seed)
    model = copy.deepcopy(model)
    graph = model.graph
    names = {port.name: port.name for port in [*graph.input, *graph.output]} | {"": ""}

    def rename(name):
        return names.setdefault(name, f"t{rng.getrandbits(48):x}")

    for tensor in graph.initializer:
        tensor.name = rename(tensor.name)
    for node in graph.node:
        node.name = f"n{rng.getrandbits(48):x}"
        node.input[:] = map(rename, node.input)
        node.output[:] = map(rename, node.output)
        del node.metadata_props[:]
    del graph.value_info[:]
    return model


def named(report, guilty, widest):
    """The guilty nodes that a culprit of at most `widest` nodes names; none if any is innocent."""
    regions = [set(culprit["nodes"]) for culprit in report["culprits"]]
    if any(not region & guilty for region in regions):
        return set()
    return guilty & set().union(*(region for region in regions if len(region) <= widest))
