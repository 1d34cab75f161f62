"""Models for the pictures and the report pages."""

import numpy as np

from support.helpers import make_model, node, random_array, save

BLOCK = ("MatMul", "Add", "Tanh", "Mul", "Sub")


def stack(blocks, prefix="/model/decoder", width=16):
    """Residual blocks of five nodes, named as PyTorch's TorchScript exporter would."""
    nodes, weights, last = [], {"rate": np.float32(0.01)}, "x"
    for block in range(blocks):
        scope = f"{prefix}/layers.{block}"
        weights[f"w{block}"] = random_array(width, width, seed=block) / np.float32(width)
        weights[f"b{block}"] = random_array(width, seed=block)
        operands = [[f"w{block}"], [f"b{block}"], [], ["rate"], [last]]
        for op, more in zip(BLOCK, operands, strict=True):
            name = f"{scope}/post_attention_projection/{op}"
            nodes.append(node(op, [last, *more], [f"{name}_output_0"], name=name))
            last = f"{name}_output_0"
    nodes[-1].output[0] = "y"
    return make_model(nodes, {"x": ["n", width]}, {"y": ["n", width]}, weights)


def write_long_pair(folder, nodes):
    """The arguments of a check on two links, of a model with one wrong node in the middle."""
    model = stack(nodes // len(BLOCK))
    reference = save(folder / "reference.onnx", model)
    guilty = model.graph.node[nodes // 2 + BLOCK.index("Tanh")]
    guilty.op_type = "Softsign"
    wrong = save(folder / "model.onnx", model)
    return ["check", wrong, "--against", reference, "--dim", "n=16"], guilty.name


def write_two_faults(folder):
    """A chip's recording in which `first` errs in one column, and `second` in one element.

    Returns the arguments of its check, the recording, and what each node should have given.
    """
    inputs = {"x": random_array(1, 3, 8, 10)}
    ops = {"start": "Tanh", "first": "Sin", "middle": "Neg", "second": "Exp", "end": "Sqrt"}
    functions = [np.tanh, np.sin, np.negative, np.exp, np.sqrt]
    nodes, recording, right, last = [], {}, {}, "x"
    for (name, op), function in zip(ops.items(), functions, strict=True):
        nodes.append(node(op, [last], [f"{name}_out"], name=name))
        right[name] = function({**inputs, **recording}[last].astype("f8"))
        last = f"{name}_out"
        recording[last] = right[name].astype("f4")
        if name == "first":
            recording[last][0, 1, :, 7] += np.arange(1, 9, dtype="f4") / 8
        if name == "second":
            recording[last][0, 2, 3, 4] += 5
    recording[last] = np.nextafter(recording[last], 0)
    model = make_model(nodes, inputs, {last: [1, 3, 8, 10]})
    arguments = ["check", save(folder / "model.onnx", model)]
    arguments += ["-i", save(folder / "inputs.npz", inputs)]
    return [*arguments, "--recording", save(folder / "chip.npz", recording)], recording, right


HOSTILE = [
    b"</script><script>alert(1)</script>",
    b"<img src=x onerror=alert(2)>",
    b"<!--<script>",
    b'"];evil[label="',
    b"&lt;&bogus;&#0;]]>",
    b"\\N\\G\\n\\",
    b"{{text}}%s%n${x}`'",
    b"__proto__",
    b"\x1b[2Jclear\x07",
    b"nul\x00after",
    b"line\nfeed\r",
    b"not\xff\xc3utf8",
    "\u202eright\u2028\u009b\uffff".encode(),
    "層😀".encode(),
]


def write_hostile(path, changed=False):
    """A chain whose nodes, tensors and symbolic size are named from HOSTILE.

    Protobuf refuses such strings, so the names go into the file's bytes in place of stand-ins.
    """
    names = [chr(ord("A") + i) + "~" * (len(name) - 1) for i, name in enumerate(HOSTILE)]
    tensors = ["x", *(f"t{name}" for name in names)]
    ops = [("Sin", "Exp", "Atan", "Neg")[i % 4] for i in range(len(names))]
    if changed:
        ops[1], ops[10] = "Cosh", "Tanh"
    nodes = [node(op, [tensors[i]], [tensors[i + 1]], name=names[i]) for i, op in enumerate(ops)]
    shape = [names[1], 4]
    content = make_model(nodes, {"x": shape}, {tensors[-1]: shape}).SerializeToString()
    for stand_in, name in zip(names, HOSTILE, strict=True):
        content = content.replace(stand_in.encode(), name)
    path.write_bytes(content)
    return path
