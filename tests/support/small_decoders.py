"""Small decoders with a KV cache, in plain operators: right, or with one planted fault."""

import numpy as np
import onnx
import tokenizers
from onnx import TensorProto

from support.helpers import make_model, node, save

VOCABULARY, WIDTH, HEADS, HEAD, LAYERS, TABLE = 80, 32, 2, 16, 2, 96
CACHE = [f"{layer}.{side}" for layer in range(LAYERS) for side in ("key", "value")]


class Builder:
    """Each node is named as its result."""

    def __init__(self, fault, seed, window, learned, has_past, crosses):
        self.fault, self.window, self.learned = fault, window, learned
        self.has_past, self.crosses = has_past, crosses
        self.nodes, self.weights, self.seed = [], {}, seed

    def op(self, kind, inputs, name, **attributes):
        self.nodes.append(node(kind, inputs, [name], name=name, **attributes))
        return name

    def constant(self, value, dtype=np.int64):
        name = f"constant{len(self.weights)}"
        self.weights[name] = np.asarray(value, dtype)
        return name

    def weight(self, name, *shape, scale=None):
        random = np.random.default_rng([self.seed, *name.encode()])
        self.weights[name] = (random.normal(size=shape) * (scale or shape[0] ** -0.5)).astype("f4")
        return name

    def size(self, tensor, axis, name):
        return self.op(
            "Gather", [self.op("Shape", [tensor], f"{name}_shape"), self.constant(axis)], name
        )

    def unsqueezed(self, tensor, *axes):
        return self.op("Unsqueeze", [tensor, self.constant(axes)], f"{tensor}_at{len(self.nodes)}")

    def layout(self):
        """The positions of the new tokens, and the bias that masks the scores."""
        zero, one = self.constant(0), self.constant(1)
        length, total = self.size("input_ids", 1, "length"), self.size("attention_mask", 1, "total")
        past = self.op("Sub", [total, length], "past")
        counts = self.op("CumSum", ["attention_mask", one], "counts")
        if self.fault == "positions count the padding":
            ones = self.op("Max", ["attention_mask", one], "ones")
            self.nodes.pop(-2)
            counts = self.op("CumSum", [ones, one], "counts")
        counted = self.op(
            "Relu",
            [
                self.op(
                    "Cast",
                    [self.op("Sub", [counts, one], "from_zero")],
                    "reals",
                    to=TensorProto.FLOAT,
                )
            ],
            "counted",
        )
        ignores = self.fault == "positions ignore the past"
        ends = [self.unsqueezed(end, 0) for end in ((zero, length) if ignores else (past, total))]
        self.op("Slice", [counted, *ends, self.constant([1])], "positions")

        corner = self.fault == "mask in the wrong corner"
        queries = self.op("Range", [zero, length, one] if corner else [past, total, one], "queries")
        keys = self.op("Range", [zero, total, one], "keys")
        behind = self.op("Sub", [self.unsqueezed(queries, 1), self.unsqueezed(keys, 0)], "behind")
        reach = self.constant(-1 if self.fault == "sees the next token" else 0)
        seen = self.op("GreaterOrEqual", [behind, reach], "causal")
        if self.window and self.fault != "no window":
            if self.fault == "window lost on a past":
                behind = self.op("Sub", [behind, past], "behind_without_past")
            seen = self.op(
                "And",
                [seen, self.op("Less", [behind, self.constant(self.window)], "window")],
                "near",
            )
        if self.fault != "mask ignored":
            real = self.op(
                "Cast", [self.unsqueezed("attention_mask", 1, 2)], "real", to=TensorProto.BOOL
            )
            seen = self.op("And", [seen, real], "seen")
        self.op("Where", [seen, self.constant(0, "f4"), self.constant(-1e4, "f4")], "bias")

    def angles(self):
        base = 500.0 if self.fault == "another rotary base" else 10000.0
        self.weights["frequencies"] = np.tile(base ** (-np.arange(0, HEAD, 2) / HEAD), 2).astype(
            "f4"
        )
        angles = self.op("Mul", [self.unsqueezed("positions", 1, 3), "frequencies"], "angles")
        self.op("Cos", [angles], "cos")
        self.op("Sin", [angles], "sin")

    def rotated(self, x):
        if self.learned:
            return x
        low, high = (
            self.op("Slice", [x, *map(self.constant, ([at], [at + HEAD // 2], [3]))], f"{x}_{at}")
            for at in (0, HEAD // 2)
        )
        turned = self.op("Concat", [self.op("Neg", [high], f"{x}_neg"), low], f"{x}_turned", axis=3)
        parts = [
            self.op("Mul", [x, "cos"], f"{x}_cos"),
            self.op("Mul", [turned, "sin"], f"{x}_sin"),
        ]
        return self.op("Add", parts, f"{x}_rotated")

    def linear(self, x, name, width=WIDTH):
        return self.op("MatMul", [x, self.weight(f"{name}.weight", WIDTH, width)], name)

    def heads(self, x, name):
        frozen = self.fault == "a frozen length" and name == "1.q"
        shape = self.constant([0, 8 if frozen else 0, HEADS, HEAD])
        split = self.op("Reshape", [self.linear(x, name), shape], f"{name}_split")
        return self.op("Transpose", [split], f"{name}_heads", perm=[0, 2, 1, 3])

    def norm(self, x, name):
        if self.fault == "mean over the batch" and name == "1.norm":
            x = self.op(
                "Sub",
                [
                    x,
                    self.op(
                        "Mul",
                        [
                            self.op("ReduceMean", [x], "batch_mean", axes=[0]),
                            self.constant(0.1, "f4"),
                        ],
                        "batch_share",
                    ),
                ],
                "mixed",
            )
        return self.op("LayerNormalization", [x, self.constant(np.ones(WIDTH), "f4")], name)

    def attend(self, name, query, key, value, bias):
        turned = self.op("Transpose", [key], f"{name}.keys_turned", perm=[0, 1, 3, 2])
        scores = self.op("MatMul", [query, turned], f"{name}.scores")
        scores = self.op("Mul", [scores, self.constant(HEAD**-0.5, "f4")], f"{name}.scaled")
        scores = self.op("Add", [scores, bias], f"{name}.masked") if bias else scores
        mixed = self.op(
            "MatMul", [self.op("Softmax", [scores], f"{name}.softmax"), value], f"{name}.mixed"
        )
        mixed = self.op("Transpose", [mixed], f"{name}.by_token", perm=[0, 2, 1, 3])
        return self.linear(
            self.op("Reshape", [mixed, self.constant([0, 0, WIDTH])], f"{name}.joined"),
            f"{name}.out",
        )

    def extended(self, port, new, name):
        pasts = [f"past_key_values.{port}"] * self.has_past
        return self.op("Concat", [*pasts, new], name, axis=2)

    def self_attention(self, x, n):
        query, plain_key, value = (self.heads(x, f"{n}.{part}") for part in "qkv")
        query, key = self.rotated(query), self.rotated(plain_key)
        presents = [f"present.{n}.key", f"present.{n}.value"]
        if n == 1 and self.fault == "swapped cache outputs":
            presents.reverse()
        if n == 1 and self.fault == "keys cached before rotation":
            self.extended("1.key", plain_key, presents[0])
            presents[0] = "1.all_keys"
        keys, values = (
            self.extended(f"{n}.key", key, presents[0]),
            self.extended(f"{n}.value", value, presents[1]),
        )
        return self.attend(str(n), query, keys, values, "bias")

    def cross_attention(self, x, n):
        ports = [f"{n}.encoder.{side}" for side in ("key", "value")]
        if self.has_past:
            pair = [f"past_key_values.{port}" for port in ports]
        else:
            made = [self.heads("encoder_hidden_states", f"{n}.cross_{part}") for part in "kv"]
            made = made[::-1] if n == 1 and self.fault == "swapped encoder outputs" else made
            for tensor, port in zip(made, ports, strict=True):
                self.op("Identity", [tensor], f"present.{port}")
            pair = [f"{n}.cross_{part}_heads" for part in "kv"]
        return self.attend(f"{n}.cross", self.heads(x, f"{n}.cross_q"), *pair, None)

    def build(self):
        self.layout()
        x = self.op(
            "Gather",
            [self.weight("embeddings", VOCABULARY, WIDTH, scale=1), "input_ids"],
            "embedded",
        )
        if self.learned:
            places = self.op("Cast", ["positions"], "places", to=TensorProto.INT64)
            x = self.op(
                "Add",
                [
                    x,
                    self.op(
                        "Gather", [self.weight("table", TABLE, WIDTH, scale=1), places], "placed"
                    ),
                ],
                "hidden",
            )
        else:
            self.angles()
        for n in range(LAYERS):
            x = self.op(
                "Add", [x, self.self_attention(self.norm(x, f"{n}.norm"), n)], f"{n}.attended"
            )
            if self.crosses:
                x = self.op("Add", [x, self.cross_attention(x, n)], f"{n}.crossed")
            inner = self.op("Tanh", [self.linear(x, f"{n}.up")], f"{n}.tanh")
            x = self.op("Add", [x, self.linear(inner, f"{n}.down")], f"{n}.result")
        self.linear(self.norm(x, "norm"), "logits", VOCABULARY)


def decoder(fault=None, seed=0, window=None, learned=False, has_past=True, crosses=False):
    """With `learned`, its positions come from a table, and not by rotation."""
    b = Builder(fault, seed, window, learned, has_past, crosses)
    b.build()
    inputs = {
        "input_ids": (np.int64, ["batch", "sequence"]),
        "attention_mask": (np.int64, ["batch", "total"]),
    }
    outputs = {"logits": ["batch", "sequence", VOCABULARY]}
    outputs |= {f"present.{port}": ["batch", HEADS, "total", HEAD] for port in CACHE}
    if has_past:
        inputs |= {f"past_key_values.{port}": ["batch", HEADS, "past", HEAD] for port in CACHE}
    if crosses:
        prefix = "past_key_values" if has_past else "present"
        ports = {
            f"{prefix}.{port.replace('.', '.encoder.')}": ["batch", HEADS, "source", HEAD]
            for port in CACHE
        }
        (inputs if has_past else outputs).update(ports)
    if crosses and not has_past:
        inputs["encoder_hidden_states"] = ["batch", "source", WIDTH]
    return make_model(b.nodes, inputs, outputs, b.weights)


def encoder(width=WIDTH):
    table = np.random.default_rng(5).normal(size=(VOCABULARY, width)).astype("f4")
    nodes = [
        node("Gather", "table input_ids", "embedded"),
        node("Tanh", "embedded", "last_hidden_state"),
    ]
    inputs = {"input_ids": (np.int64, ["batch", "source"])}
    return make_model(
        nodes, inputs, {"last_hidden_state": ["batch", "source", width]}, {"table": table}
    )


def write_split(folder, first=None, later=None, crosses=False, **options):
    """A file for the prompt and one for the steps, as Optimum names them, each with its fault."""
    folder.mkdir(exist_ok=True)
    save(folder / "decoder_model.onnx", decoder(first, has_past=False, crosses=crosses, **options))
    save(folder / "decoder_with_past_model.onnx", decoder(later, crosses=crosses, **options))
    if crosses:
        save(folder / "encoder_model.onnx", encoder())
    return folder


def merged(later=None):
    """Both of those as the branches of one If."""
    models = decoder(has_past=False), decoder(later)
    branches = {}
    for model, key in zip(models, ("else_branch", "then_branch"), strict=True):
        ports = {port.name for port in model.graph.input}
        renamed = {
            name: f"{key}/{name}"
            for n in model.graph.node
            for name in (*n.input, *n.output)
            if name not in ports
        }
        branches[key] = rename(model, renamed).graph
        del branches[key].input[:]
    whole = decoder()
    del whole.graph.node[:], whole.graph.initializer[:]
    whole.graph.input.append(
        onnx.helper.make_tensor_value_info("use_cache_branch", TensorProto.BOOL, [1])
    )
    whole.graph.node.append(
        node("If", "use_cache_branch", [port.name for port in whole.graph.output], **branches)
    )
    return whole


def rename(model, names):
    graph = model.graph
    for entry in (*graph.input, *graph.output, *graph.initializer, *graph.node):
        entry.name = names.get(entry.name, entry.name)
    for n in graph.node:
        n.input[:], n.output[:] = (
            [names.get(name, name) for name in side] for side in (n.input, n.output)
        )
    return model


def write_tokenizer(folder):
    """The word "w7" is the token 7, and a line break the token 0."""
    words = {f"w{n}": n for n in range(1, VOCABULARY)} | {"\n": 0}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="w1"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Split(
        tokenizers.Regex(r"\w+|[\r\n]"), "removed", invert=True
    )
    tokenizer.save(str(folder / "tokenizer.json"))
