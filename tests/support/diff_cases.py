"""Pairs of models for `diff`: random edits with their expected entries, and two detectors."""

import heapq
import itertools
from collections import defaultdict
from random import Random

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.helpers import make_model, node


def copy_of(model):
    twin = onnx.ModelProto()
    twin.CopyFrom(model)
    return twin


def _replace(container, items):
    items = [type(item).FromString(item.SerializeToString()) for item in items]
    del container[:]
    container.extend(items)


def _graphs(graph):
    yield graph
    for attribute in (a for n in graph.node for a in n.attribute if a.HasField("g")):
        yield from _graphs(attribute.g)


def scramble(model, random):
    """Gives every node and tensor a random name, in place. Returns both maps, old to new."""
    numbers = iter(random.sample(range(10**7), 50000))
    nodes = defaultdict(lambda: f"n{next(numbers)}")
    tensors = defaultdict(lambda: f"t{next(numbers)}", {"": ""})
    for graph in _graphs(model.graph):
        for item in (*graph.input, *graph.output, *graph.value_info, *graph.initializer):
            item.name = tensors[item.name]
        for item in graph.node:
            item.name = nodes[item.name] if item.name else ""
            item.input[:] = [tensors[name] for name in item.input]
            item.output[:] = [tensors[name] for name in item.output]
    return dict(nodes), dict(tensors)


def reorder(model, random):
    """Lists the nodes of a graph without subgraphs in a random order that is still sorted."""
    nodes = list(model.graph.node)
    producers = {name: i for i, item in enumerate(nodes) for name in item.output if name}
    waits = [{producers[name] for name in item.input if name in producers} for item in nodes]
    readers = defaultdict(list)
    for i, needed in enumerate(waits):
        for producer in needed:
            readers[producer].append(i)
    ready = sorted((random.random(), i) for i, needed in enumerate(waits) if not needed)
    order = []
    while ready:
        order.append(heapq.heappop(ready)[1])
        for reader in readers[order[-1]]:
            waits[reader].remove(order[-1])
            if not waits[reader]:
                heapq.heappush(ready, (random.random(), reader))
    _replace(model.graph.node, [nodes[i] for i in order])


def move_to_constants(model, names):
    graph = model.graph
    moved = [
        helper.make_node("Constant", [], [t.name], name=f"holds_{t.name}", value=t)
        for t in graph.initializer
        if t.name in names
    ]
    _replace(graph.initializer, [t for t in graph.initializer if t.name not in names])
    _replace(graph.node, [*moved, *graph.node])


class Editor:
    """Edits a copy, and notes each edit as (kind, what, a, b, fields).

    An edit keeps away from the nodes next to an earlier one, and brings in only operators that the
    networks lack. Otherwise two different lists of edits could lead to the same model.
    """

    UNARY = frozenset(["Relu", "Sigmoid", "Tanh", "Erf", "Gelu", "HardSwish", "Softmax", "Sqrt"])
    SWAPS = (("Relu", "Selu"), ("Add", "Max"), ("Mul", "Min"), ("MatMul", "Mod"), ("Div", "Mean"))

    def __init__(self, model, random):
        self.model, self.random = copy_of(model), random
        self.graph = self.model.graph
        self.expected, self._taken = set(), set()
        self._fresh = (f"new{number}" for number in itertools.count())
        self._stored = {t.name for t in self.graph.initializer}
        self._stored |= {n.output[0] for n in self.graph.node if n.op_type == "Constant"}
        self._results = {output.name for output in self.graph.output}

    def _readers(self, name):
        return [item for item in self.graph.node if name in item.input]

    def _neighbours(self, item):
        mine = {*item.input, *item.output} - self._stored
        return [n for n in self.graph.node if mine & {*n.input, *n.output}]

    def _pick(self, suits):
        nodes = [n for n in self.graph.node if n.op_type != "Constant" and suits(n)]
        self.random.shuffle(nodes)
        for item in nodes:
            around = {n.name for n in self._neighbours(item)}
            if not around & self._taken:
                self._taken |= around
                return item
        return None

    def _flows(self, item):
        return [i for i, name in enumerate(item.input) if name and name not in self._stored]

    def _is_inner(self, item):
        return item.output[0] not in self._results

    def _redirect(self, old, new):
        for reader in self._readers(old):
            reader.input[:] = [new if name == old else name for name in reader.input]

    def _add_after(self, item, op_type, source, result):
        name = next(self._fresh)
        position = list(self.graph.node).index(item) + 1
        self.graph.node.insert(position, node(op_type, [source], [result], name))
        self._taken.add(name)
        self.expected.add(("added", "node", None, name, ()))
        return self.graph.node[position]

    def change_attribute(self):
        if item := self._pick(lambda n: any(a.type in (a.INT, a.INTS) for a in n.attribute)):
            attribute = self.random.choice([a for a in item.attribute if a.type in (a.INT, a.INTS)])
            if attribute.type == attribute.INT:
                attribute.i += 5
            else:
                attribute.ints[0] += 5
            self.expected.add(("changed", "node", item.name, item.name, (attribute.name,)))

    def change_operator(self):
        swaps = dict(self.SWAPS)
        if item := self._pick(lambda n: n.op_type in swaps):
            item.op_type = swaps[item.op_type]
            self.expected.add(("changed", "node", item.name, item.name, ("op",)))

    def insert_nodes(self):
        if item := self._pick(self._is_inner):
            for op_type in ("Softsign", "Sinh", "Asinh")[: self.random.randint(1, 3)]:
                result = next(self._fresh)
                self._redirect(item.output[0], result)
                item = self._add_after(item, op_type, item.output[0], result)

    def remove_node(self):
        if item := self._pick(lambda n: n.op_type in self.UNARY and self._is_inner(n)):
            self.expected.add(("removed", "node", item.name, None, ()))
            self._redirect(item.output[0], item.input[0])
            self.graph.node.remove(item)

    def replace_node(self):
        if item := self._pick(lambda n: n.op_type in self.UNARY and self._is_inner(n)):
            self.expected.add(("removed", "node", item.name, None, ()))
            middle, result = next(self._fresh), next(self._fresh)
            self._redirect(item.output[0], result)
            self._add_after(
                self._add_after(item, "Cosh", item.input[0], middle), "Acosh", middle, result
            )
            self.graph.node.remove(item)

    def rewire(self):
        item = self._pick(lambda n: len({n.input[i] for i in self._flows(n)}) > 1)
        if not item:
            return
        before = itertools.takewhile(lambda n: n.name != item.name, self.graph.node)
        sources = [
            n
            for n in before
            if n.op_type in ("Conv", "MatMul", "Gemm") and n.name not in self._taken
        ]
        if sources:
            slot, source = self.random.choice(self._flows(item)), self.random.choice(sources)
            item.input[slot] = source.output[0]
            self._taken.add(source.name)
            self.expected.add(("changed", "node", item.name, item.name, (f"input {slot}",)))

    def change_weight(self):
        changed = {entry[2] for entry in self.expected if entry[1] == "initializer"}
        weights = [t for t in self.graph.initializer if t.data_type == t.FLOAT and t.dims]
        weights = [t for t in weights if t.name not in changed and self._readers(t.name)]
        weight = self.random.choice(weights)
        values = numpy_helper.to_array(weight).copy()
        if self.random.random() < 0.5:
            values.flat[self.random.randrange(values.size)] = 123
        else:
            values = np.tanh(values) + 2
        weight.raw_data = values.tobytes()
        self.expected.add(("changed", "initializer", weight.name, weight.name, ("values",)))

    def add_output(self):
        if item := self._pick(self._is_inner):
            self.graph.output.append(helper.make_empty_tensor_value_info(item.output[0]))
            self._results.add(item.output[0])
            self.expected.add(("added", "output", None, item.output[0], ()))

    EDITS = (
        change_attribute,
        change_operator,
        insert_nodes,
        remove_node,
        replace_node,
        rewire,
        change_weight,
        add_output,
    )


def edited(model, random, count):
    """A copy with random edits, names, order and storage, and the entries that matter in a diff."""
    editor = Editor(model, random)
    for edit in random.choices(Editor.EDITS, k=count):
        edit(editor)
    twin = editor.model
    changed = {entry[2] for entry in editor.expected if entry[1] == "initializer"}
    movable = [t.name for t in twin.graph.initializer if t.name not in changed]
    move_to_constants(twin, set(random.sample(movable, random.randint(0, min(5, len(movable))))))
    if random.random() < 0.5:
        reorder(twin, random)
    present = {name for item in twin.graph.node for name in item.output}
    present |= {t.name for t in twin.graph.initializer}
    _replace(twin.graph.value_info, [v for v in twin.graph.value_info if v.name in present])
    nodes, tensors = scramble(twin, random)
    return twin, {
        (kind, what, a, b and (nodes if what == "node" else tensors)[b], fields)
        for kind, what, a, b, fields in editor.expected
    }


def entries(report):
    """The entries that are not cosmetic, in the form that `edited` gives."""
    return [
        (c["kind"], c["what"], c["a"], c["b"], tuple(field["field"] for field in c["fields"]))
        for c in report["changes"]
        if not c["cosmetic"]
    ]


class _Detector:
    """The layers of YOLOv5s, at a quarter of its width, named as PyTorch's exporter would."""

    def __init__(self, vendor):
        self.vendor, self.nodes, self.weights, self.channels = vendor, [], {}, {"images": 3}
        self.random = np.random.default_rng(int(vendor))

    def add(self, scope, op_type, inputs, channels=None, **attributes):
        names = []
        for number, given in enumerate(inputs):
            if not isinstance(given, str):
                self.weights[name := f"{scope[1:]}.{op_type}.{number}".replace("/", ".")] = given
            names.append(given if isinstance(given, str) else name)
        result = f"{scope}/{op_type}_output_0"
        self.nodes.append(node(op_type, names, [result], f"{scope}/{op_type}", **attributes))
        self.channels[result] = channels or self.channels.get(names[0])
        return result

    def concat(self, scope, parts, axis=1):
        return self.add(scope, "Concat", parts, sum(self.channels[p] for p in parts), axis=axis)

    def linear(self, scope, x, channels, size=1, stride=1):
        weight = self.random.standard_normal((channels, self.channels[x], size, size), "float32")
        bias = self.random.standard_normal(channels, "float32")
        window = {
            "kernel_shape": [size] * 2,
            "strides": [stride] * 2,
            "pads": [(size - 1) // 2] * 4,
        }
        return self.add(scope, "Conv", [x, weight, bias], channels, **window)

    def conv(self, scope, x, *shape):
        x = self.linear(f"{scope}/conv", x, *shape)
        if self.vendor:
            return self.add(f"{scope}/act", "Relu", [x])
        return self.add(f"{scope}/act", "Mul", [x, self.add(f"{scope}/act", "Sigmoid", [x])])

    def c3(self, scope, x, channels, depth=1, shortcut=True):
        y = self.conv(f"{scope}/cv1", x, channels // 2)
        for i in range(depth):
            z = self.conv(f"{scope}/m.{i}/cv1", y, channels // 2)
            z = self.conv(f"{scope}/m.{i}/cv2", z, channels // 2, 3)
            y = self.add(f"{scope}/m.{i}", "Add", [y, z]) if shortcut else z
        both = self.concat(scope, [y, self.conv(f"{scope}/cv2", x, channels // 2)])
        return self.conv(f"{scope}/cv3", both, channels)

    def stem(self):
        if not self.vendor:
            return self.conv("/model.0", "images", 8, 6, 2)
        ends, axes, steps = np.array([64, 64]), np.array([2, 3]), np.array([2, 2])
        quarters = [
            self.add(f"/model.0/{i}", "Slice", ["images", np.array(starts), ends, axes, steps])
            for i, starts in enumerate([(0, 0), (1, 0), (0, 1), (1, 1)])
        ]
        return self.conv("/model.0", self.concat("/model.0", quarters), 8, 3)

    def pyramid(self, x):
        pools = [self.conv("/model.9/cv1", x, 64)]
        for i in range(3):
            window = {"kernel_shape": [5, 5], "pads": [2] * 4}
            pools.append(self.add(f"/model.9/m.{i}", "MaxPool", pools[-1:], **window))
        return self.conv("/model.9/cv2", self.concat("/model.9", pools), 128)

    def merge(self, layer, x, skip, channels):
        if layer in (13, 17):
            x = self.add(f"/model.{layer - 2}", "Resize", [x, "", np.float32([1, 1, 2, 2])])
        both = self.concat(f"/model.{layer - 1}", [x, skip])
        return self.c3(f"/model.{layer}", both, channels, shortcut=False)

    def decode(self, scope, x, side):
        x = self.add(scope, "Reshape", [x, np.array([1, 3, 85, side, side])])
        x = self.add(scope, "Sigmoid", [self.add(scope, "Transpose", [x], perm=[0, 1, 3, 4, 2])])
        x = self.add(scope, "Mul", [x, np.full(85, 64 / side, "float32")])
        x = self.add(scope, "Add", [x, np.ones((side, side, 85), "float32")])
        return self.add(f"{scope}/flat", "Reshape", [x, np.array([1, -1, 85])])

    def build(self):
        x, levels = self.stem(), []
        for i, (channels, depth) in enumerate([(16, 1), (32, 2), (64, 3), (128, 1)]):
            x = self.conv(f"/model.{2 * i + 1}", x, channels, 3, 2)
            levels.append(x := self.c3(f"/model.{2 * i + 2}", x, channels, depth))
        top = self.conv("/model.10", self.pyramid(x), 64)
        middle = self.conv("/model.14", self.merge(13, top, levels[2], 64), 32)
        small = self.merge(17, middle, levels[1], 32)
        medium = self.merge(20, self.conv("/model.18", small, 32, 3, 2), middle, 64)
        large = self.merge(23, self.conv("/model.21", medium, 64, 3, 2), top, 128)
        maps = {
            side: self.linear(f"/model.24/m.{i}", level, 255)
            for i, (side, level) in enumerate([(8, small), (4, medium), (2, large)])
        }
        if self.vendor:
            outputs = {name: [1, 255, side, side] for side, name in maps.items()}
        else:
            rows = [self.decode(f"/model.24/{side}", name, side) for side, name in maps.items()]
            outputs = {self.concat("/model.24", rows): [1, 252, 85]}
        return make_model(self.nodes, {"images": [1, 3, 64, 64]}, outputs, self.weights)


def detector(vendor):
    """The vendor's has Relu for SiLU, a Focus stem, no box decoding, and weights of its own."""
    return _Detector(vendor).build()


def tower(nodes, prefix, edits=0):
    """Residual blocks that all share one weight, so that only their places tell them apart."""
    blocks = nodes // 4
    edited = set(Random(0).sample(range(blocks), edits))
    made = []
    for i in range(blocks):
        x, product, gate, gated = (f"{prefix}{i}{part}" for part in "xpgh")
        made.append(helper.make_node("MatMul", [x, "w"], [product], product))
        if i in edited:
            made.append(helper.make_node("Relu", [product], [gated], gated))
        else:
            made.append(helper.make_node("Sigmoid", [product], [gate], gate))
            made.append(helper.make_node("Mul", [product, gate], [gated], gated))
        made.append(helper.make_node("Add", [x, gated], [f"{prefix}{i + 1}x"], x))
    first, last = ({f"{prefix}{i}x": [1, 4]} for i in (0, blocks))
    return make_model(made, first, last, {"w": np.eye(4, dtype=np.float32)})
