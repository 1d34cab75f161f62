"""diff: what it reports for each kind of edit, and that nothing in a file escapes it."""

import os
import random
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import quantize_static

import onnxprobe
from support import diff_cases, zoo
from support.diff_cases import copy_of, entries
from support.helpers import (
    COMMAND,
    cli,
    cli_error,
    cli_json,
    make_model,
    node,
    parse_model,
    random_array,
    save,
)

NETWORKS = [
    ("tiny_cnn", "torchscript"),
    ("tiny_bert", "dynamo"),
    ("tiny_bert", "torchscript"),
    ("detector", None),
]
MORE_NETWORKS = [
    ("compact_resnet", "dynamo"),
    ("compact_swin", "dynamo"),
    ("compact_llama", "torchscript"),
    ("compact_unet", "torchscript"),
]


def network(name, exporter="dynamo"):
    if name == "detector":
        return diff_cases.detector(vendor=False)
    return onnx.load(zoo.get(name, exporter).model)


def diff(a, b, **options):
    return onnxprobe.diff(a, b, **options).to_dict()


def graph(body, inputs="float[2] x", outputs="float[2] y", **options):
    return parse_model(f"g ({inputs}) => ({outputs}) {{ {body} }}", **options)


def only_change(a, b, **options):
    (change,) = diff(a, b, **options)["changes"]
    return change


def fields(change):
    return {field["field"]: (field["a"], field["b"]) for field in change["fields"]}


@pytest.mark.parametrize(
    "source", NETWORKS + [pytest.param(n, marks=pytest.mark.slow) for n in MORE_NETWORKS], ids=str
)
def test_random_edits_come_back_exactly_under_scrambled_names(source):
    model = network(*source)
    for seed in range(40):
        dice = random.Random(seed)
        twin, expected = diff_cases.edited(model, dice, count=seed % 9)
        report = diff(model, twin)
        assert sorted(entries(report), key=str) == sorted(expected, key=str), seed
        assert report["equivalent"] == (not expected)


def test_unreadable_weights_without_names_do_not_differ_from_themselves(tmp_path):
    """A sparse weight whose bytes are no message, and a dense one with too much data."""
    plain = graph("y = Relu(x)")
    plain.graph.name = ""
    dense = TensorProto(
        data_type=TensorProto.INT8, dims=[3], raw_data=bytes(12)
    ).SerializeToString()
    body = b"\x7a\x04test" + plain.graph.SerializeToString() + bytes([0x2A, len(dense)]) + dense
    plain.ClearField("graph")
    path = tmp_path / "m.onnx"
    path.write_bytes(plain.SerializeToString() + bytes([0x3A, len(body)]) + body)
    assert cli_json("diff", path, path, status=2)["changes"] == []


def test_twin_blocks_that_begin_crossed_are_mended():
    model = network("tiny_bert")
    twin, expected = diff_cases.edited(model, random.Random(1309991), count=5)
    assert set(entries(diff(model, twin))) == expected


def test_two_detectors_fit_on_one_screen(tmp_path):
    files = [save(tmp_path / f"{v}.onnx", diff_cases.detector(vendor=v)) for v in (False, True)]
    lines = cli("diff", *files, status=1).stdout.splitlines()
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 120
    assert {
        "@@ 57 times, Sigmoid + Mul became Relu @@",
        "@@ 4 Slice + Concat added @@",
        "@@ Conv: kernel_shape, pads, strides changed @@",
        "@@ 6 Reshape + 3 Transpose + 3 Sigmoid + 3 Mul + 3 Add + Concat removed @@",
        "@@ 3 times, output added @@",
    } <= set(lines)
    unfolded = cli("diff", *files, "--all", status=1).stdout
    assert unfolded.count("/act/Relu  Relu(") == 57
    report = cli_json("diff", *files, status=1)
    listed = [i for group in report["groups"] for hunk in group["hunks"] for i in hunk]
    assert sorted(listed) == list(range(len(report["changes"])))


@pytest.mark.parametrize("source", NETWORKS, ids=str)
def test_names_order_and_storage_are_reported_as_only_that(source):
    model = network(*source)
    same = diff(model, model)
    assert (same["identical"], same["similarity"], same["changes"]) == (True, 1, [])
    assert same["summary"]["nodes"] == dict.fromkeys(["same", "a", "b"], len(model.graph.node))

    renamed = copy_of(model)
    nodes, tensors = diff_cases.scramble(renamed, random.Random(0))
    report = diff(model, renamed)
    assert (report["identical"], report["equivalent"], report["similarity"]) == (False, True, 1)
    for change in report["changes"]:
        assert change["kind"] == "renamed"
        assert change["b"] == (nodes if change["what"] == "node" else tensors)[change["a"]]

    moved = copy_of(model)
    diff_cases.move_to_constants(moved, {model.graph.initializer[0].name})
    assert fields(only_change(model, moved)) == {"storage": ("initializer", "Constant")}
    assert diff(model, moved)["equivalent"]


def test_reordering_is_one_entry():
    model = network("tiny_bert", "torchscript")
    shuffled = copy_of(model)
    diff_cases.reorder(shuffled, random.Random(0))
    change = only_change(model, shuffled)
    assert (change["what"], change["a"], change["cosmetic"]) == ("metadata", "node order", True)
    swapped = only_change(
        graph("a = Relu(x) b = Neg(x) c = Abs(x) y = Sum(a, b, c)"),
        graph("c = Abs(x) a = Relu(x) b = Neg(x) y = Sum(a, b, c)"),
    )
    assert fields(swapped) == {"#2": (2, 0)}


def test_similarity_tells_retraining_from_another_architecture():
    model = network("tiny_cnn")
    retrained = copy_of(model)
    for weight in retrained.graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            weight.raw_data = random_array(*weight.dims).tobytes()
    assert 0.95 < diff(model, retrained)["similarity"] < 1
    for other in (network("tiny_bert"), network("detector")):
        assert diff(model, other)["similarity"] < 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("a", "b", "low", "high"),
    [
        ("resnet18", "trained_resnet18", 0.95, 1),
        ("resnet50", "mobilenet_v3_large", 0, 0.5),
        ("resnet50", "resnet18", 0, 0.5),
        ("compact_gpt2", "compact_llama", 0, 0.5),
    ],
)
def test_similarity_of_real_networks(a, b, low, high):
    assert low < diff(zoo.get(a).model, zoo.get(b).model)["similarity"] < high


def test_a_quantised_copy_keeps_its_layers(tmp_path):
    source = zoo.get("tiny_cnn")
    samples = iter([dict(np.load(source.inputs))])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    quantize_static(shutil.copy(source.model, tmp_path), tmp_path / "int8.onnx", reader)
    report = diff(source.model, tmp_path / "int8.onnx")
    ops = {(c["kind"], c["op"]) for c in report["changes"] if "op" in c and not c["cosmetic"]}
    # The quantiser drops a Relu where the range of the next step does its work.
    assert ops == {("added", "QuantizeLinear"), ("added", "DequantizeLinear"), ("removed", "Relu")}
    assert "weight quantised to int8" in [group["title"] for group in report["groups"]]
    assert report["similarity"] > 0.5


WEIGHT = {"w": random_array(2, 2, 3, 3)}
IMAGE = {"inputs": "float[1,2,5,5] x", "outputs": "float[] y", "weights": WEIGHT}


@pytest.mark.parametrize(
    ("plain", "spelled"),
    [
        ("y = LeakyRelu(x)", "y = LeakyRelu<alpha = 0.01>(x)"),
        ("y = Conv(x, w)", 'y = Conv<group = 1, auto_pad = "NOTSET">(x, w)'),
        (
            "y = Conv(x, w)",
            "y = Conv<strides = [1,1], pads = [0,0,0,0], kernel_shape = [3,3]>(x,w)",
        ),
        ("y = Conv(x, w)", 'y = Conv(x, w, "")'),
        ("y = Transpose(x)", "y = Transpose<perm = [3,2,1,0]>(x)"),
        ("y = Selu<alpha = 2.0, gamma = 3.0>(x)", "y = Selu<gamma = 3.0, alpha = 2.0>(x)"),
    ],
)
def test_a_default_equals_itself_spelled_out(plain, spelled):
    assert diff(graph(plain, **IMAGE), graph(spelled, **IMAGE))["identical"]
    assert diff(graph(spelled, **IMAGE), graph(plain, **IMAGE))["identical"]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("y = LeakyRelu(x)", "y = LeakyRelu<alpha = 0.5>(x)", {"alpha": (np.float32(0.01), 0.5)}),
        ("y = Conv(x, w)", "y = Conv<strides = [1,2]>(x, w)", {"strides": (None, [1, 2])}),
        ("y = Conv(x, w)", "y = Conv<strides = [1]>(x, w)", {"strides": (None, [1])}),
        ("y = Elu<alpha = 0.0>(x)", "y = Elu<alpha = -0.0>(x)", {"alpha": (0, 0)}),
        ("y = Relu(x)", "y = Tanh(x)", {"op": ("Relu", "Tanh")}),
        ("y = Relu(x)", "y = vendor.Relu(x)", {"op": ("Relu", "vendor::Relu")}),
        ("y = Sub(x, w)", "y = Sub(w, x)", {"input 0": ("x", "w"), "input 1": ("w", "x")}),
        ("y = Split(x)", 'y, "" = Split(x)', {"outputs": (1, 2)}),
        ("y = Clip(x, w)", 'y = Clip(x, "", w)', {"input 1": ("w", None), "input 2": (None, "w")}),
    ],
)
def test_a_changed_node_has_its_old_and_new_values(a, b, expected):
    change = only_change(graph(a, **IMAGE), graph(b, **IMAGE))
    assert (change["kind"], change["what"], change["cosmetic"]) == ("changed", "node", False)
    assert fields(change) == expected


def test_swapped_operands_of_a_sum_are_cosmetic():
    change = only_change(graph("y = Add(x, w)", **IMAGE), graph("y = Add(w, x)", **IMAGE))
    assert (list(fields(change)), change["cosmetic"]) == (["operand order"], True)


def test_a_long_list_shows_the_item_that_differs():
    models = [
        make_model([node("Trees", "x", "y", ids=ids, domain="v")], {"x": [1]}, {"y": [1]})
        for ids in (list(range(500)), [*range(400), -1, *range(401, 500)])
    ]
    assert fields(only_change(*models)) == {"ids[400]": (400, -1)}


def test_an_opset_brings_its_own_defaults_and_definitions():
    changes = diff(graph("y = Softmax(x)", opset=12), graph("y = Softmax(x)", opset=13))["changes"]
    assert [fields(change) for change in changes] == [
        {"axis": (1, -1)},
        {"opset_import.ai.onnx": (12, 13), "Softmax": (11, 13)},
    ]


def test_a_new_stride_does_not_ripple_through_the_declared_shapes():
    body = "a = Conv<strides = [{0},{0}]>(x, w) b = Relu(a) c = Neg(b) y = GlobalAveragePool(c)"
    a, b = (onnx.shape_inference.infer_shapes(graph(body.format(n), **IMAGE)) for n in (1, 2))
    assert [(e[1], e[4]) for e in entries(diff(a, b))] == [
        ("node", ("strides",)),
        ("metadata", ("a", "b", "c")),
    ]


def test_a_declaration_counts_unless_it_only_repeats_another():
    def declaring(output, size):
        model = graph("y = Relu(x)", outputs=output)
        if size:
            model.graph.value_info.append(helper.make_tensor_value_info("y", 1, [size]))
        return model

    assert diff(declaring("float[2] y", 2), declaring("float[2] y", None))["identical"]
    assert not diff(declaring("float[2] y", 3), declaring("float[2] y", None))["equivalent"]
    assert not diff(declaring("float[] y", 2), declaring("float[] y", 3))["equivalent"]


def test_edits_among_blocks_that_nothing_but_their_place_tells_apart():
    a, b = diff_cases.tower(4000, "a"), diff_cases.tower(4000, "b", edits=150)
    groups = diff(a, b)["groups"]
    assert [(g["title"], len(g["hunks"])) for g in groups if "renamed" not in g["title"]] == [
        ("Sigmoid + Mul became Relu", 150)
    ]


def test_inputs_and_outputs():
    two = "float[2] p, float[2] q"
    a = graph("y = Sub(p, q) z = Neg(p)", two, "float[2] y, float[2] z")
    cases = {
        ("float[2] q, float[2] p", "float[2] y, float[2] z"): ("metadata", "input order"),
        (two, "float[2] z, float[2] y"): ("metadata", "output order"),
        ("float[N] p, float[2] q", "float[2] y, float[2] z"): ("input", "p"),
        (two, "float[2] y"): ("output", "z"),
        (f"{two}, float[2] r", "float[2] y, float[2] z"): ("input", None),
    }
    for interface, expected in cases.items():
        change = only_change(a, graph("y = Sub(p, q) z = Neg(p)", *interface))
        assert (change["what"], change["a"], change["cosmetic"]) == (*expected, False)
    # Callers go by name, so names that change places change the function.
    for body in ("y = Sub(q, p) z = Neg(q)", "z = Sub(p, q) y = Neg(p)"):
        assert not diff(a, graph(body, two, "float[2] y, float[2] z"))["equivalent"]


def test_a_name_that_is_now_taken_twice_is_no_mere_renaming():
    a, b = graph("t = Relu(x) u = Abs(x) y = Neg(t)"), graph("t = Relu(x) t = Abs(x) y = Neg(t)")
    assert not diff(a, b)["equivalent"]


def test_sharing_a_weight_is_cosmetic_unless_it_can_be_fed():
    ones = np.ones(2, "float32")
    shared = graph("t = Add(x, v) y = Mul(t, v)", weights={"v": ones})
    apart = graph("t = Add(x, v) y = Mul(t, w)", weights={"v": ones, "w": ones})
    assert diff(shared, apart)["equivalent"]
    for model in (shared, apart):
        model.graph.input.append(helper.make_tensor_value_info("v", TensorProto.FLOAT, [2]))
    assert not diff(shared, apart)["equivalent"]


BRANCHES = """
y = If(c) <then_branch = t () => (float[2] r) {{ r = {}({}) }},
           else_branch = e () => (float[2] s) {{ s = Neg(x) }}>
"""


def branches(op="Relu", reads="x"):
    return graph("z = Abs(x)" + BRANCHES.format(op, reads), "float[2] x, bool c")


def test_inside_subgraphs():
    change = only_change(branches(), branches("Tanh"))
    assert (change["a"], change["inside"]) == ("#1/then_branch/#0", "#1")
    assert fields(change) == {"op": ("Relu", "Tanh")}
    assert fields(only_change(branches(), branches(reads="z"))) == {"input 0": ("x", "z")}
    renamed = branches()
    diff_cases.scramble(renamed, random.Random(0))
    assert {change["kind"] for change in diff(branches(), renamed)["changes"]} == {"renamed"}
    crossed = branches()
    first, second = crossed.graph.node[1].attribute
    first.name, second.name = second.name, first.name
    assert not diff(branches(), crossed)["equivalent"]


def with_function(name="Block", op="Sub", alpha=0.5, formals="p, q"):
    return parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18, "local" : 1]>
        g (float[2] x, float[2] v) => (float[2] y) {{
            t = local.{name}(x, v) u = local.{name}<a = 2.0>(t, v) y = local.{name}(u, v)
        }}
        <domain: "local", opset_import: ["" : 18]>
        {name} <a: float = {alpha}> ({formals}) => (r) {{
            s = {op}(p, q) r = Elu<alpha: float = @a>(s)
        }}""")


def test_inside_functions():
    change = only_change(with_function(), with_function(op="Div"))
    assert (change["inside"], fields(change)) == ("Block", {"op": ("Sub", "Div")})
    change = only_change(with_function(), with_function(name="Layer"))
    assert (change["kind"], change["a"], change["b"]) == ("renamed", "local::Block", "local::Layer")
    assert only_change(with_function(), with_function(alpha=0.25))["a"] == "attribute_proto.a"
    assert not diff(with_function(), with_function(formals="q, p"))["equivalent"]


def every_kind_of_message():
    """A model in which each message of onnx.proto occurs, most of them in several roles."""
    model = with_function()
    main = model.graph
    main.node.extend(branches().graph.node)
    main.node[-1].output[0] = "branched"
    main.input.append(helper.make_tensor_value_info("c", TensorProto.BOOL, []))
    main.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2]))
    main.input.append(helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, ["n"]))
    element = helper.make_tensor_type_proto(TensorProto.FLOAT, [2])
    main.input.add(name="map", type=helper.make_map_type_proto(TensorProto.INT64, element))
    main.input.add(name="maybe", type=helper.make_optional_type_proto(element))
    main.value_info.add(name="t", type=element)
    tensor = numpy_helper.from_array(np.float32([1, 2]), "w")
    indices = numpy_helper.from_array(np.int64([0, 2]))
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([1, 2]), "sp"), indices, [4]
    )
    main.initializer.append(tensor)
    main.sparse_initializer.append(sparse)
    main.node.append(node("Constant", [], "k", value=tensor))
    held = {"t": tensor, "ts": [tensor], "sp": sparse, "tp": element, "fs": [1.0], "ss": ["a"]}
    main.node.append(node("Custom", "w k sp", "custom", domain="vendor", **held))
    main.quantization_annotation.add(tensor_name="t").quant_parameter_tensor_names.add(key="k")
    model.functions[0].value_info.add(name="s", type=element)
    model.metadata_props.add(key="author", value="someone")
    model.training_info.add().algorithm.initializer.append(tensor)
    return model


def messages_of(message, path=()):
    yield path, message
    for field, value in message.ListFields():
        if field.message_type:
            for index, item in enumerate(value) if field.is_repeated else [(None, value)]:
                yield from messages_of(item, (*path, (field.name, index)))


def message_at(message, path):
    for name, index in path:
        message = getattr(message, name) if index is None else getattr(message, name)[index]
    return message


def alter(message, field):
    value = getattr(message, field.name)
    if field.message_type:
        inner = value.add() if field.is_repeated else value
        # A name alone would declare nothing, or only rename.
        wanted = [f for f in inner.DESCRIPTOR.fields if f.name in ("type", "node")]
        alter(inner, min(wanted or inner.DESCRIPTOR.fields, key=lambda f: bool(f.message_type)))
    elif field.is_repeated:
        value.append({field.TYPE_STRING: "x", field.TYPE_BYTES: b"x"}.get(field.type, 3))
    elif field.enum_type:
        setattr(message, field.name, 1 if value != 1 else 2)
    else:
        setattr(message, field.name, value + {str: "x", bytes: b"x"}.get(type(value), 1))


def is_encoding(path, message, field):
    """What no reader uses: data beside raw_data, and the names of tensors that go by another."""
    if not isinstance(message, TensorProto) or any(name == "training_info" for name, _ in path):
        return False
    is_named = path[-1][0] == "initializer" or [name for name, _ in path[-2:]] == [
        "sparse_initializer",
        "values",
    ]
    return field.name.endswith("_data") != (field.name == "raw_data") or (
        field.name == "name" and not is_named
    )


DESCRIPTIONS = {"doc_string", "metadata_props", "producer_name", "producer_version"}
NAMES = {"name", "input", "output", "domain", "model_version", "overload"}


def test_no_field_of_any_message_goes_unseen():
    model = every_kind_of_message()
    assert diff(model, model)["identical"]
    missed, tried = [], 0
    for path, original in messages_of(model):
        for field in [*original.DESCRIPTOR.fields, None]:
            if field and is_encoding(path, original, field):
                continue
            twin = copy_of(model)
            if field:
                alter(message_at(twin, path), field)
            else:
                message_at(twin, path).MergeFromString(b"\xc0\x3e\x01")  # field 1000, unknown
            report = diff(model, twin)
            described = DESCRIPTIONS & {name for name, _ in path}
            may_be_cosmetic = described or (field and field.name in DESCRIPTIONS | NAMES)
            tried += 1
            if report["identical"] or (report["equivalent"] and not may_be_cosmetic):
                missed.append((path, field and field.name))
    assert tried > 700
    assert not missed, "\n".join(map(str, missed))


def test_a_message_in_two_parts_is_not_read_as_its_last():
    """Protobuf merges the parts, so here the first gives the input its element type."""

    def with_first_part(element_type):
        model = graph("y = Relu(x)")
        first = helper.make_tensor_value_info("x", element_type, None).SerializeToString()
        model.graph.input[0].type.tensor_type.ClearField("elem_type")
        whole = first + model.graph.input[0].SerializeToString()
        del model.graph.input[:]
        inner = model.graph.SerializeToString() + bytes([11 << 3 | 2, len(whole)]) + whole
        model.ClearField("graph")
        return model.SerializeToString() + bytes([7 << 3 | 2, len(inner)]) + inner

    a, b = with_first_part(TensorProto.FLOAT), with_first_part(TensorProto.DOUBLE)
    assert onnx.load_from_string(a) != onnx.load_from_string(b)
    assert not diff(a, b)["equivalent"]
    assert diff(a, a)["identical"]


@pytest.fixture
def pair(tmp_path):
    a, b = graph("y = Relu(x)"), graph("y = Tanh(x)")
    return save(tmp_path / "a.onnx", a), save(tmp_path / "b.onnx", b)


def test_exit_status_and_usage(pair, tmp_path):
    a, b = pair
    no_runtime = {"ONNXPROBE_ORT_LIBRARY": tmp_path / "absent.so"}
    assert "IDENTICAL" in cli("diff", a, a, env=no_runtime).stdout
    text = cli("diff", a, b, "--label", "old", "--label", "new", status=1, env=no_runtime).stdout
    assert text.startswith("--- old\n+++ new\nDIFFERENT")
    assert "@@ Relu became Tanh @@" in text
    assert "missing" in cli_error("diff", a)
    assert "unexpected" in cli_error("diff", a, b, a)
    assert "absent.onnx" in cli_error("diff", a, tmp_path / "absent.onnx")
    assert "not both" in cli_error("diff", a, b, "--weights-only", "--ignore-weights")
    assert "--threshold" in cli_error("diff", a, b, "--threshold", "-1")
    assert "--threshold" in cli_error("diff", a, b, "--threshold", "nan")
    assert "--classic" in cli_error("diff", a, b, "--classic", "--weights-only")
    assert "seven" in cli_error("diff", "--git", a, b)


def test_names_cannot_reach_the_terminal(pair, tmp_path):
    raw = graph("zzzz = Abs(x) y = Relu(zzzz)")
    raw.graph.node[0].name = "zzzz"
    hostile = tmp_path / "c.onnx"
    hostile.write_bytes(raw.SerializeToString().replace(b"zzzz", b"\x1b\n\xff\0"))
    assert r"+ \x1b\x0a\xff\x00  Abs(x)" in cli("diff", pair[0], hostile, status=1).stdout
    assert cli_json("diff", pair[0], hostile, status=1)["changes"][0]["kind"] == "added"


def test_as_the_diff_driver_of_git(pair, tmp_path):
    folder = tmp_path / "repository"
    folder.mkdir()
    isolated = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=folder, env=isolated, text=True)

    git("init", "-q")
    git("config", "diff.onnx.command", f"'{COMMAND}' diff --git --")
    (folder / ".gitattributes").write_text("*.onnx diff=onnx\n")
    for name in ("-m.onnx", "broken.onnx", "gone.onnx"):
        (folder / name).write_bytes(pair[0].read_bytes())
    save(folder / "old.onnx", network("tiny_cnn"))
    git("add", ".")
    before = git("write-tree").strip()
    (folder / "-m.onnx").write_bytes(pair[1].read_bytes())
    (folder / "broken.onnx").write_text("no model")
    (folder / "gone.onnx").unlink()
    assert "--- a/-m.onnx\n+++ b/-m.onnx\n" in git("diff")
    moved = network("tiny_cnn")
    moved.doc_string = "moved"
    (folder / "old.onnx").unlink()
    save(folder / "renamed.onnx", moved)
    save(folder / "new.onnx", branches())
    git("add", ".")
    text = git("diff", "--cached", "--find-renames", before)
    assert "@@ Relu became Tanh @@" in text
    assert "broken.onnx: not compared: " in text
    assert "gone.onnx: deleted model" in text
    assert "new.onnx: new model" in text
    assert "--- a/old.onnx\n+++ b/renamed.onnx\nEQUIVALENT" in text
