"""Small networks, each with the slips that converters make on its kind."""

import numpy as np
from onnx import AttributeProto, TensorProto, helper

from support.campaign.sketch import LOCAL, port

VOCABULARY, POSITIONS = 150, 96


def recurrent_weights(s, gates, directions, width, hidden):
    rows = directions * gates * hidden
    w = s.weight("w", rows, width, fan_in=width).reshape(directions, gates, hidden, width)
    r = s.weight("r", rows, hidden, fan_in=hidden).reshape(directions, gates, hidden, hidden)
    b = s.bias("b", 2 * rows).reshape(directions, 2, gates, hidden)
    if s.wrong("gates_in_pytorch_order"):
        order = [0, 2, 3, 1] if gates == 4 else [1, 0, 2]
        w, r, b = w[:, order], r[:, order], b[:, :, order]
    if s.style == "folded" and gates == 4:
        b = np.stack([b.sum(1), 0 * b[:, 0]], 1)
    shape = directions, gates * hidden, -1
    return w.reshape(shape), r.reshape(shape), b.reshape(directions, -1)


def recurrent(s):
    """A bidirectional LSTM under a GRU, with a label for each frame and one for the whole."""
    width, hidden = 12, 8
    x = s.op("Transpose", s.feed_forward("front", "frames", width, 20), perm=[1, 0, 2])
    with s.scope("lstm"):
        more = {"clip": 9.0} if s.wrong("cell_clipped") else {}
        weights = recurrent_weights(s, 4, 2, width, hidden)
        x = s.op("LSTM", x, *weights, hidden_size=hidden, direction="bidirectional", **more)
        order = [0, 2, 3, 1] if s.wrong("directions_interleaved") else [0, 2, 1, 3]
        x = s.op("Reshape", s.op("Transpose", x, perm=order), [0, 0, 2 * hidden])
    with s.scope("gru"):
        x = s.op(
            "GRU",
            s.idle(x),
            *recurrent_weights(s, 3, 1, 2 * hidden, hidden),
            hidden_size=hidden,
            direction="reverse" if s.wrong("backwards") else "forward",
            linear_before_reset=int(not s.wrong("reset_first")),
        )
        x = s.op("Transpose", s.op("Squeeze", x, [1]), perm=[1, 0, 2])
    with s.scope("pool"):
        seen = s.op("Slice", x, [0], [80], [1]) if s.wrong("long_inputs_cut") else x
        summary = s.mean(seen, [1], keepdims=0)
    return s.finish(
        [port("frames", ["batch", "time", width])],
        labels=(s.softmax(s.dense("each", x, hidden, 5)), ["batch", "time", 5]),
        topic=(s.dense("whole", summary, hidden, 3), ["batch", 3]),
    )


def conv_block(s, word, x, channels, size):
    with s.scope(word):
        w, b = s.weight("w", size, channels, 3, 3, fan_in=9 * channels), s.bias("b", size)
        gain, offset = 1 + s.bias("gain", size) / 2, s.bias("offset", size)
        mean, variance = s.bias("mean", size), s.random("variance").uniform(0.4, 2, size)
        x = s.op("Pad", x, [0, 0, 1, 1] * 2, mode="edge" if s.wrong("edge_padding") else "reflect")
        factor = gain / np.sqrt(variance + 1e-5)
        if s.style == "folded":
            x = s.op("Conv", x, w * factor[:, None, None, None], (b - mean) * factor + offset)
        elif s.style == "decomposed":
            x = s.op("Mul", s.op("Conv", x, w, b - mean), factor[:, None, None])
            x = s.op("Add", x, offset[:, None, None])
        else:
            x = s.op("BatchNormalization", s.op("Conv", x, w, b), gain, offset, mean, variance)
        slopes = s.random("slopes").uniform(0.05, 0.3, (size, 1, 1))
        x = s.op("PRelu", x, slopes[:1] if s.wrong("one_slope") else slopes)
        return s.idle(s.capped(x, 16))


def unet(s):
    """Down twice and up twice, once by a transposed convolution and once by interpolation."""
    top = conv_block(s, "top", "image", 2, 4)
    halve = {"kernel_shape": [2, 2], "strides": [2, 2]}
    x = s.op("AveragePool" if s.wrong("mean_pool") else "MaxPool", top, **halve)
    middle = conv_block(s, "middle", x, 4, 6)
    with s.scope("bottom"):
        x = conv_block(s, "block", s.op("MaxPool", middle, **halve), 6, 8)
        x = s.op("InstanceNormalization", x, 1 + s.bias("gain", 8), s.bias("b", 8))
        w = s.weight("w", 8, 6, 2, 2)
        x = s.op("ConvTranspose", x, w[..., ::-1, ::-1] if s.wrong("flipped") else w, **halve)
    with s.scope("rise"):
        pair = (middle, x) if s.wrong("skip_first") else (x, middle)
        x = conv_block(s, "block", s.op("Concat", *pair, axis=1), 12, 4)
        how = "asymmetric" if s.wrong("corners") else "half_pixel"
        twice = [1.0, 1.0, 2.0, 2.0]
        x = s.op("Resize", x, "", twice, mode="linear", coordinate_transformation_mode=how)
    with s.scope("head"):
        x = x if s.wrong("skip_lost") else s.op("Add", x, top)
        w, last = s.weight("w", 6, 4, 1, 1, fan_in=4), s.weight("last", 2, 6, 1, 1, fan_in=6)
        factors, order = s.equalisation(6)
        x = s.op("Relu", s.op("Conv", x, (w * factors[:, None, None, None])[order]))
        x = s.sigmoid(s.op("Conv", x, (last / factors[:, None, None])[:, order]))
    return s.finish([port("image", ["batch", 2, 12, 12])], mask=(x, ["batch", 2, 12, 12]))


def experts(s):
    """Each row goes to two of five experts, and seldom to the last."""
    width, count = 16, 5
    x = s.layer_norm("norm", "rows", width)
    with s.scope("router"):
        scores = s.affine(x, s.weight("w", width, count), np.array([0.3, 0, 0, 0, -1.6]))
        chances = s.softmax(scores)
        best, chosen = s.op("TopK", chances, [3 if s.wrong("three") else 2], results=2)
        if not s.wrong("not_renormalised"):
            best = s.op("Div", best, s.op("ReduceSum", best, [1]))
        gates = s.op("ScatterElements", s.op("Mul", chances, 0.0), chosen, best, axis=1)
    total = "rows"
    for number in range(count):
        with s.scope(f"expert{number}"):
            column = number - 1 if number and s.wrong("gate_of_neighbour") else number
            gate = s.op("Gather", gates, [column], axis=1)
            total = s.op("Add", total, s.op("Mul", s.feed_forward("net", x, width, 24), gate))
    return s.finish([port("rows", ["batch", width])], mixed=(total, ["batch", width]))


def rms_norm(s, word, x, width):
    with s.scope(word):
        gain = 1 + s.bias("gain", width) / 2
        square = s.op("Pow", x, 2.0) if s.style == "decomposed" else s.op("Mul", x, x)
        size = s.op("Sqrt", s.op("Add", s.mean(square, [-1]), 1e-6))
        return s.op("Mul", s.op("Div", x, size), gain - 1 if s.wrong("gain_from_zero") else gain)


def visible_keys(s, positions):
    """[batch, 1, query, key]: earlier, within the window, and not padding."""
    with s.scope("mask"):
        behind = s.op("Sub", s.op("Unsqueeze", positions, [1]), positions)
        seen = s.op("Greater", behind, -2 if s.wrong("sees_the_next") else -1)
        if not s.wrong("window_lost"):
            seen = s.op("And", seen, s.op("Less", behind, 41 if s.wrong("window_wider") else 40))
        real = s.op("Cast", s.op("Unsqueeze", "attention_mask", [1, 2]), to=TensorProto.BOOL)
        if s.wrong("padding_ignored"):
            real = s.op("Or", real, True)
        return s.op("And", seen, real)


def rotated(s, word, x, positions, size):
    with s.scope(word):
        steps = np.arange(POSITIONS)
        steps = np.minimum(steps, 63) if s.wrong("table_ends_early") else steps
        base = 500.0 if s.wrong("other_base") else 1e4
        angles = np.tile(steps[:, None] / base ** (np.arange(0, size, 2) / size), 2)
        low, high = s.op("Split", x, [size // 2] * 2, axis=-1, results=2)
        halves = (high, s.op("Neg", low)) if s.wrong("turns_back") else (s.op("Neg", high), low)
        cos, sin = (s.op("Gather", table(angles), positions) for table in (np.cos, np.sin))
        return s.op("Add", s.op("Mul", x, cos), s.op("Mul", s.op("Concat", *halves, axis=-1), sin))


def attend(s, x, positions, width, heads):
    size = width // heads
    scale = width**-0.5 if s.wrong("scaled_by_width") else size**-0.5
    parts = {}
    for word in "qkv":
        w = s.weight(word, width, width) * (scale if word == "q" and s.style == "folded" else 1)
        with s.scope(word):
            split = s.op("Reshape", s.op("MatMul", x, w), [0, 0, heads, size])
            parts[word] = s.op("Transpose", split, perm=[0, 2, 1, 3])
    q, k = (rotated(s, f"rope_{word}", parts[word], positions, size) for word in "qk")
    scores = s.op("MatMul", q, s.op("Transpose", k, perm=[0, 1, 3, 2]))
    if s.style != "folded":
        scores = s.op("Mul", scores, scale)
    shares = s.softmax(s.op("Where", visible_keys(s, positions), scores, -30.0))
    mixed = s.op("Transpose", s.op("MatMul", s.idle(shares), parts["v"]), perm=[0, 2, 1, 3])
    return s.dense("out", s.op("Reshape", mixed, [0, 0, width]), width, width)


def decoder(s):
    """One layer of a language model with rotary positions and a sliding window."""
    width = 32
    table = s.random("table").standard_normal((VOCABULARY, width))
    if s.wrong("new_tokens_lost"):
        table[-3:] = 0
    x = s.op("Gather", table, "input_ids")
    positions = s.op("Range", 0, s.op("Gather", s.op("Shape", "input_ids"), 1), 1)
    with s.scope("attention"):
        x = s.op("Add", x, attend(s, rms_norm(s, "norm", x, width), positions, width, 2))
    with s.scope("mlp"):
        x = s.op("Add", x, s.feed_forward("net", rms_norm(s, "norm", x, width), width, 64))
    with s.scope("head"):
        x = s.dense("logits", x, width, 20)
        if not s.wrong("soft_cap_lost"):
            x = s.op("Mul", s.op("Tanh", s.op("Div", x, 15.0)), 15.0)
    shape = ["batch", "sequence"]
    inputs = [port(name, shape, np.int64) for name in ("input_ids", "attention_mask")]
    return s.finish(inputs, logits=(x, [*shape, 20]))


def forest(s, features, trees=6, depth=3):
    """The attributes of full trees, whose nodes are numbered level by level."""
    rng, inner = s.random("forest"), 2**depth - 1
    columns = rng.integers(features, size=(trees, inner))
    limits, leaves = rng.standard_normal((trees, inner)), rng.standard_normal((trees, inner + 1))
    limits[0, 0] = 3.5
    tree, fork, leaf = rng.integers(1, trees), rng.integers(inner), rng.integers(inner + 1)
    limits[tree, fork] += 0.4 * s.wrong("threshold_moved")
    limits[0, 0] += 2 * s.wrong("far_threshold_moved")
    columns[tree, fork] = (columns[tree, fork] + s.wrong("next_feature")) % features
    leaves[tree, leaf] += s.wrong("leaf_changed")
    leaves[0, -1] += s.wrong("far_leaf_changed")
    if s.style == "permuted":
        columns, limits, leaves = columns[::-1], limits[::-1], leaves[::-1]
    nodes = np.arange(2 * inner + 1)

    def each(forks):
        return np.pad(np.broadcast_to(forks, (trees, inner)), [(0, 0), (0, inner + 1)]).ravel()

    listed = {
        "nodes_treeids": np.repeat(np.arange(trees), len(nodes)),
        "nodes_nodeids": np.tile(nodes, trees),
        "nodes_featureids": each(columns),
        "nodes_values": each(limits),
        "nodes_truenodeids": each(2 * nodes[:inner] + 1),
        "nodes_falsenodeids": each(2 * nodes[:inner] + 2),
        "nodes_modes": np.tile(np.where(nodes < inner, "BRANCH_LEQ", "LEAF"), trees),
        "target_treeids": np.repeat(np.arange(trees), inner + 1),
        "target_nodeids": np.tile(nodes[inner:], trees),
        "target_ids": np.zeros(leaves.size, int),
        "target_weights": leaves.ravel() * (0.5 if s.style == "folded" else 1),
    }
    return {name: values.tolist() for name, values in listed.items()}


def trees(s):
    """Missing values, which are 0, are filled in; then a scaler, and boosted trees."""
    features = 6
    filled = s.bias("filled", features) + 1
    x = s.op("Imputer", "table", imputed_value_floats=filled.tolist(), replaced_value_float=0.0)
    offset, scale = s.bias("offset", features), s.random("scale").uniform(0.5, 2, features)
    scale = 1 / scale if s.wrong("scale_inverted") else scale
    if s.style == "decomposed":
        x = s.op("Mul", s.op("Sub", x, offset), scale)
    else:
        x = s.op("Scaler", x, offset=offset.tolist(), scale=scale.tolist())
    how = "AVERAGE" if s.wrong("averaged") else "SUM"
    attributes = forest(s, features)
    x = s.op("TreeEnsembleRegressor", s.idle(x), n_targets=1, aggregate_function=how, **attributes)
    x = x if s.style == "folded" else s.op("Mul", x, 0.5)
    return s.finish([port("table", ["batch", features])], chance=(s.sigmoid(x), ["batch", 1]))


def gated_unit(s, x, w, v, slope, flaws):
    gate = s.op("LeakyRelu", s.op("MatMul", x, w), alpha=slope or 0.0)
    if slope is None:
        s.nodes[-1].attribute[0].CopyFrom(
            AttributeProto(name="alpha", ref_attr_name="slope", type=AttributeProto.FLOAT)
        )
    gate = s.op("Clip", gate, -10.0 if "bound" in flaws else -20.0, 20.0)
    value = s.op("Softsign" if "softsign" in flaws else "Tanh", s.op("MatMul", x, v))
    return s.op("Add", x, s.op("Mul", s.op("Mul", gate, value), 0.55 if "rate" in flaws else 0.5))


def functions(s):
    """Three calls of one local function, each with its own weights and attribute."""
    width, x = 12, "signal"
    flaws = [word for word in ("bound", "softsign", "rate") if s.wrong(f"unit_{word}")]
    if s.style != "inlined":
        s.in_function = True
        with s.body("unit") as nodes:
            y = gated_unit(s, "x", "w", "v", None, flaws)
        s.in_function = False
        opsets = [helper.make_opsetid("", s.opset)]
        ports = ["x", "w", "v"], [y]
        s.functions.append(helper.make_function(LOCAL, "Unit", *ports, nodes, opsets, ["slope"]))
    for number, slope in enumerate([0.9, 0.3, 0.6]):
        with s.scope(f"layer{number}"):
            w, v = (s.weight(word, width, width) for word in "wv")
            w, v = (v, w) if s.wrong("arguments_swapped") else (w, v)
            slope = 0.01 if s.wrong("default_slope") else slope
            if s.style == "inlined":
                x = gated_unit(s, x, w, v, slope, flaws)
            else:
                x = s.idle(s.op("Unit", x, w, v, domain=LOCAL, slope=slope))
    x = s.feed_forward("head", s.layer_norm("norm", x, width), width, 16)
    return s.finish([port("signal", ["batch", 3, width])], features=(x, ["batch", 3, width]))


def scan(s):
    """A selective state space, and a last step that long inputs take another way."""
    width = 10
    drive = s.feed_forward("drive", "series", width, 14)
    row = ["batch", width]
    with s.body("step") as nodes:
        keep = s.sigmoid(s.dense("forget", "item", width, width))
        if s.wrong("decay_clamped"):
            keep = s.op("Max", keep, 1e-4)
        state = s.op("Add", s.op("Mul", "state", keep), s.capped("item", 12))
        shown = s.op("Tanh", "state" if s.wrong("shows_the_old_state") else state)
        body = s.graph(
            nodes, [port("state", row), port("item", row)], [port(state, row), port(shown, row)]
        )
    with s.scope("scan"):
        start = s.op("Mul", s.op("Gather", drive, 0, axis=1), 0.1 if s.wrong("warm_start") else 0.0)
        _, x = s.op(
            "Scan",
            start,
            drive,
            results=2,
            body=body,
            num_scan_inputs=1,
            scan_input_axes=[1],
            scan_output_axes=[1],
            scan_input_directions=[int(s.wrong("backwards"))],
        )
    branches = {}
    for word in "then_branch", "else_branch":
        with s.body(word) as nodes:
            y = s.dense("out", x, width, 4)
            branches[word] = s.graph(nodes, [], [port(y, ["batch", "time", 4])])
    with s.scope("choice"):
        length = s.op("Gather", s.op("Shape", "series"), 1)
        x = s.op("If", s.op("Greater", length, 70 if s.wrong("later") else 50), **branches)
    return s.finish([port("series", ["batch", "time", width])], forecast=(x, ["batch", "time", 4]))


NETWORKS = {f.__name__: f for f in (recurrent, unet, experts, decoder, trees, functions, scan)}
