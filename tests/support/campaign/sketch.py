"""Builds a network from code that knows where it can go wrong, and how else it can be spelled.

The code asks `s.wrong("name")` wherever a converter could slip. One build lists those places, and
another makes one of them wrong. Weights are drawn by their names, so nothing else changes.
"""

import hashlib
from collections import Counter
from contextlib import contextmanager

import numpy as np
from onnx import helper, numpy_helper

# Each computes the same function as the plain style does.
STYLES = [
    "decomposed",
    "folded",
    "equalised_mildly",
    "equalised_strongly",
    "permuted",
    "no_ops",
    "inlined",
    "opset13",
    "opset21",
]
OPSETS = {"opset13": 13, "opset21": 21}
DOMAINS = {"Imputer": "ai.onnx.ml", "Scaler": "ai.onnx.ml", "TreeEnsembleRegressor": "ai.onnx.ml"}
LOCAL = "campaign"


def generator(*keys):
    return np.random.default_rng(list(hashlib.sha256(repr(keys).encode()).digest()))


def port(name, shape, dtype=np.float32):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


class Sketch:
    def __init__(self, seed, style=None, fault=None):
        self.seed, self.style, self.fault = seed, style, fault
        self.opset = OPSETS.get(style, 17)
        self.places, self.nodes, self.weights, self.functions = [], [], {}, []
        self.path, self.counts, self.in_function = [], Counter(), False

    def name(self, word):
        return ".".join([*self.path, word])

    def random(self, word):
        return generator(self.seed, self.name(word))

    def wrong(self, word):
        if self.name(word) not in self.places:
            self.places.append(self.name(word))
        return self.name(word) == self.fault

    @contextmanager
    def scope(self, word):
        self.path.append(word)
        yield
        self.path.pop()

    @contextmanager
    def body(self, word):
        """Yields the list that takes the nodes of a subgraph."""
        outer, self.nodes = self.nodes, []
        with self.scope(word):
            yield self.nodes
        self.nodes = outer

    def op(self, kind, *inputs, results=1, domain=None, **attributes):
        """An input that is no name becomes a constant."""
        self.counts[self.name(kind)] += 1
        name = self.name(f"{kind}{self.counts[self.name(kind)]}")
        names = [self.operand(f"{name}_in{at}", value) for at, value in enumerate(inputs)]
        made = [f"{name}_out{at}" for at in range(results)]
        domain = domain or DOMAINS.get(kind)
        self.nodes.append(helper.make_node(kind, names, made, name, domain=domain, **attributes))
        return made if results > 1 else made[0]

    def operand(self, name, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        tensor = numpy_helper.from_array(array.astype("f4") if array.dtype == "f8" else array, name)
        if self.in_function:
            self.nodes.append(helper.make_node("Constant", [], [name], name, value=tensor))
        else:
            self.weights[name] = tensor
        return name

    def weight(self, word, *shape, fan_in=None):
        """A matrix or a filter bank, which can go wrong in several ways."""
        rng = self.random(word)
        w = rng.standard_normal(shape) / (fan_in or shape[0]) ** 0.5
        a, b = rng.choice(shape[0], 2, replace=False)
        if self.wrong(f"{word}:rows_swapped"):
            w[[a, b]] = w[[b, a]]
        if self.wrong(f"{word}:column_negated"):
            w[:, rng.integers(shape[1])] *= -1
        if self.wrong(f"{word}:end_lost"):
            w.reshape(-1)[-w.size // 16 :] = 0
        if self.wrong(f"{word}:shrunk"):
            w *= 0.93
        if shape[-1] == shape[-2] > 1 and self.wrong(f"{word}:transposed"):
            w = np.swapaxes(w, -1, -2).copy()
        return w

    def bias(self, word, size):
        b = 0.3 * self.random(word).standard_normal(size)
        return np.roll(b, 1) if self.wrong(f"{word}:shifted") else b

    def idle(self, x):
        """In one style, something that changes nothing."""
        if self.style != "no_ops":
            return x
        kind = self.random(x).choice(["Identity", "Dropout", "Mul", "Add"])
        return self.op(kind, x, *{"Mul": [1.0], "Add": [0.0]}.get(kind, []))

    def capped(self, x, at):
        """A clamp that ordinary inputs stay below."""
        return self.op("Min", x, float(at)) if self.wrong("capped") else x

    def mean(self, x, axes, keepdims=1):
        if self.opset >= 18:
            return self.op("ReduceMean", x, axes, keepdims=keepdims)
        return self.op("ReduceMean", x, axes=axes, keepdims=keepdims)

    def affine(self, x, w, b):
        return self.idle(self.op("Add", self.op("MatMul", x, w), b))

    def dense(self, word, x, width, size):
        with self.scope(word):
            return self.affine(x, self.weight("w", width, size), self.bias("b", size))

    def equalisation(self, size):
        """Positive factors for the units of a layer, and their order."""
        rng = self.random("equalisation")
        reach = {"equalised_mildly": 0.005, "equalised_strongly": 0.7}.get(self.style, 0)
        order = rng.permutation(size) if self.style == "permuted" else np.arange(size)
        return 1 + rng.uniform(-reach, reach, size), order

    def feed_forward(self, word, x, width, hidden):
        """Two layers around a Relu, the first of which has a gain."""
        with self.scope(word):
            up, bias = self.weight("up", width, hidden), self.bias("b", hidden)
            down, gain = self.weight("down", hidden, width), 1.25
            factors, order = self.equalisation(hidden)
            factors = factors * (gain if self.style == "folded" else 1)
            down = down / factors[:, None] * (gain if self.style == "folded" else 1)
            x = self.affine(x, (up * factors)[:, order], (bias * factors)[order])
            if self.style != "folded":
                x = self.op("Mul", x, gain)
            x = self.op("LeakyRelu", x, alpha=0.02) if self.wrong("leaky") else self.op("Relu", x)
            return self.op("MatMul", self.capped(x, 14), down[order])

    def sigmoid(self, x):
        if self.style == "decomposed":
            return self.op("Mul", self.op("Add", self.op("Tanh", self.op("Mul", x, 0.5)), 1.0), 0.5)
        y = self.op("Sigmoid", x)
        return self.op("Clip", y, 0.0, 1.0) if self.style == "no_ops" else y

    def softmax(self, x):
        if self.style != "decomposed":
            return self.op("Softmax", x, axis=-1)
        e = self.op("Exp", self.op("Sub", x, self.op("ReduceMax", x, axes=[-1])))
        return self.op("Div", e, self.op("ReduceSum", e, [-1]))

    def layer_norm(self, word, x, width):
        with self.scope(word):
            gain, bias = 1 + self.bias("gain", width) / 2, self.bias("b", width)
            epsilon = 1e-2 if self.wrong("epsilon") else 1e-5
            if self.opset >= 17 and self.style != "decomposed":
                return self.op("LayerNormalization", x, gain, bias, epsilon=epsilon)
            x = self.op("Sub", x, self.mean(x, [-1]))
            spread = self.op("Sqrt", self.op("Add", self.mean(self.op("Mul", x, x), [-1]), epsilon))
            return self.op("Add", self.op("Mul", self.op("Div", x, spread), gain), bias)

    def graph(self, nodes, inputs, outputs):
        return helper.make_graph(nodes, self.name("graph"), inputs, outputs)

    def finish(self, inputs, **outputs):
        """Each output is a tensor's name and its shape."""
        names = {made: name for name, (made, _) in outputs.items()}
        for node in self.nodes:
            for side in node.input, node.output:
                side[:] = [names.get(name, name) for name in side]
        ports = [port(name, shape) for name, (_, shape) in outputs.items()]
        graph = self.graph(self.nodes, inputs, ports)
        graph.initializer.extend(self.weights.values())
        used = {node.domain for node in self.nodes}
        versions = {"": self.opset} | {
            d: v for d, v in [("ai.onnx.ml", 3), (LOCAL, 1)] if d in used
        }
        opsets = [helper.make_opsetid(*entry) for entry in versions.items()]
        return helper.make_model(
            graph, opset_imports=opsets, functions=self.functions, ir_version=10
        )
