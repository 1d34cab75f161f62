"""`plot`. What it draws is read back from Graphviz's SVG, by an XML parser."""

import subprocess
from collections import Counter
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from PIL import Image

import onnxprobe
from support import zoo
from support.helpers import (
    cli,
    cli_error,
    cli_json,
    make_model,
    node,
    parse_model,
    random_array,
    save,
)
from support.page_cases import HOSTILE, stack, write_hostile

TIMES = "\N{MULTIPLICATION SIGN}"


def read_svg(text):
    """.boxes: the lines of each. .edges: (from, to, label), where a box goes by its name."""
    groups = {"node": {}, "edge": [], "cluster": []}
    for group in ElementTree.fromstring(text).iterfind(".//{*}g"):
        title = group.findtext("{*}title")
        lines = [t.text.replace("\xa0", " ").strip() for t in group.iterfind("{*}text")]
        if group.get("class") == "node":
            groups["node"][title] = lines
        elif group.get("class") in groups:
            groups[group.get("class")].append((title, lines))
    name = {key: lines[key[0] == "n"] for key, lines in groups["node"].items()}
    return SimpleNamespace(
        boxes={name[key]: lines for key, lines in groups["node"].items()},
        nodes={name[key] for key in name if key[0] == "n"},
        folded={name[key]: lines for key, lines in groups["node"].items() if key[0] == "s"},
        edges={
            (*(name[end] for end in title.split("->")), "".join(lines).replace(TIMES, "x"))
            for title, lines in groups["edge"]
        },
        frames={lines[0] for _, lines in groups["cluster"]},
    )


def drawn(path, *flags):
    result = cli("plot", path, "--format", "svg", *flags)
    assert result.stderr == ""
    return read_svg(result.stdout)


@pytest.fixture
def small(tmp_path):
    nodes = [
        node("Conv", "x w", "c", "conv", strides=[2, 2], dilations=[1, 1], group=1),
        node("Relu", "c", "r", "relu"),
        node("Constant", [], "size", "constant", value_ints=[0, -1]),
        node("Add", "c r", "s", "add"),
        node("Reshape", "s size", "f", "flatten"),
        node("Cast", "f", "y", "cast", to=onnx.TensorProto.INT32),
    ]
    outputs = {"y": (np.int32, ["batch", 36])}
    model = make_model(nodes, {"x": ["batch", 3, 8, 8]}, outputs, {"w": random_array(4, 3, 3, 3)})
    return save(tmp_path / "small.onnx", model)


def test_nodes_attributes_and_shapes(small):
    picture = drawn(small)
    weight = f"W <{TIMES.join('4333')}>"
    assert picture.boxes["conv"] == ["Conv", "conv", "strides = [2,2]", weight]
    assert picture.boxes["flatten"] == ["Reshape", "flatten", "shape = [0,-1]"]
    assert picture.boxes["cast"] == ["Cast", "cast", "to = int32"]
    assert picture.edges == {
        ("x", "conv", "batchx3x8x8"),
        ("conv", "relu", "batchx4x3x3"),
        ("conv", "add", "batchx4x3x3"),
        ("relu", "add", "batchx4x3x3"),
        ("add", "flatten", "batchx4x3x3"),
        ("flatten", "cast", "batchx36"),
        ("cast", "y", "int32 batchx36"),
    }
    assert ("relu", "add", "") in drawn(small, "--no-run").edges


def test_each_format(small, tmp_path):
    for name in ("g.svg", "g.png", "g.dot"):
        assert cli("plot", small, "-o", tmp_path / name).stdout.endswith(f"{name}: 5 nodes\n")
    dot = (tmp_path / "g.dot").read_text()
    assert cli("plot", small).stdout == dot == cli_json("plot", small)["picture"]
    by_hand = subprocess.check_output(["dot", "-Tsvg"], input=dot, text=True)
    assert (tmp_path / "g.svg").read_text() == by_hand
    with Image.open(tmp_path / "g.png") as image:
        assert (image.format, image.height > 300) == ("PNG", True)


def test_without_graphviz_dot_still_works(small, tmp_path):
    bare = {"env": {"PATH": tmp_path}}
    assert cli("plot", small, **bare).stdout.startswith("digraph")
    assert "install graphviz" in cli_error("plot", small, "-o", tmp_path / "g.svg", **bare)
    assert not (tmp_path / "g.svg").exists()


def test_a_failure_of_graphviz_keeps_the_old_picture(small, tmp_path):
    (tmp_path / "dot").write_text("#!/bin/sh\necho '<svg'; echo 'out of memory' >&2; exit 1\n")
    (tmp_path / "dot").chmod(0o755)
    (tmp_path / "g.svg").write_text("old")
    message = cli_error("plot", small, "-o", tmp_path / "g.svg", env={"PATH": tmp_path})
    assert "dot failed: out of memory" in message
    assert (tmp_path / "g.svg").read_text() == "old"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "g.jpg"], ".svg, .png or .dot"),
        (["--format", "png"], "needs a file"),
        (["--radius", "1"], "needs --around"),
        (["--depth", "1", "--unfold"], "not both"),
        (["--depth", "0"], "depth"),
        (["--around", "name=absent"], "absent"),
        (["-o", "absent/g.dot"], "absent/g.dot"),
        (["-o", "small.onnx", "--format", "dot"], "is read by this job"),
    ],
)
def test_refusals(small, flags, message):
    before = small.read_bytes()
    assert message in cli_error("plot", small, *flags, cwd=small.parent)
    assert [path.read_bytes() for path in small.parent.iterdir()] == [before]


def test_around(small):
    assert drawn(small, "--around", "op=Cast", "--radius", "1").nodes == {"flatten", "cast"}
    two = drawn(small, "--around", "name=conv", "--around", "name=cast", "--radius", "0")
    assert {edge[:2] for edge in two.edges} == {
        ("x", "conv"),
        ("conv", "c"),
        ("f", "cast"),
        ("cast", "y"),
    }


def test_a_model_that_cannot_run_is_drawn(tmp_path):
    nodes = [node("Mystery", "x b", "a", "first"), node("Relu", "a", "b", "second")]
    path = save(tmp_path / "cycle.onnx", make_model(nodes, {"x": [2]}, {"b": None}))
    result = cli("plot", path, "--format", "svg")
    assert "only the declared shapes are drawn" in result.stderr
    assert {("first", "second", ""), ("second", "first", "")} < read_svg(result.stdout).edges


def test_branches_are_framed_and_wired_to_what_they_read(tmp_path):
    model = parse_model("""g (bool c, float[2] x) => (float[2] y) {
        [outer] t = Relu(x)
        [choice] y = If(c) <then_branch = a () => (float[2] p) { [yes] p = Neg(t) },
                            else_branch = b () => (float[2] q) { [no] q = Abs(x) }> }""")
    picture = drawn(save(tmp_path / "if.onnx", model))
    wanted = {("outer", "yes"), ("x", "no"), ("yes", "choice"), ("no", "choice"), ("c", "choice")}
    assert {edge[:2] for edge in picture.edges} == wanted | {("x", "outer"), ("choice", "y")}
    assert picture.frames == {"choice"}


def nodes_shown(picture):
    return len(picture.nodes) + sum(int(lines[-1].split()[0]) for lines in picture.folded.values())


def test_folding_by_name_scope(tmp_path):
    path = save(tmp_path / "stack.onnx", stack(20, prefix=""))
    picture = drawn(path, "--depth", "1")
    assert set(picture.folded) == {f"/layers.{i}" for i in range(20)}
    assert {(f"/layers.{i}", f"/layers.{i + 1}", "nx16") for i in range(19)} < picture.edges
    automatic = drawn(path)
    assert (len(automatic.nodes), len(automatic.folded), nodes_shown(automatic)) == (5, 19, 100)
    assert len(drawn(path, "--unfold").nodes) == 100


def test_a_large_graph_without_scopes_folds_into_runs(tmp_path):
    nodes = [node("Relu", f"t{i}", f"t{i + 1}") for i in range(2000)]
    path = save(tmp_path / "long.onnx", make_model(nodes, {"t0": [2]}, {"t2000": [2]}))
    picture = drawn(path, "--no-run")
    assert len(picture.boxes) < 100
    assert nodes_shown(picture) == 2000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "exporter"), [("compact_vit", "torchscript"), ("vit_b_16", "dynamo")]
)
def test_a_vit_is_readable(name, exporter):
    path = zoo.get(name, exporter).model
    picture = drawn(path)
    assert len(picture.boxes) <= 60
    assert any("encoder_layer_0" in frame for frame in picture.frames)
    assert all(label for _, _, label in picture.edges)
    ops = Counter(n.op_type for n in onnx.load(path, load_external_data=False).graph.node)
    assert nodes_shown(picture) == ops.total() - ops["Constant"] - ops["Identity"]


def test_names_stay_text(tmp_path):
    path = write_hostile(tmp_path / "hostile.onnx")
    picture = drawn(path, "--unfold", "--engine", "sim")
    assert (len(picture.nodes), len(picture.edges)) == (len(HOSTILE), len(HOSTILE) + 1)
    plain = {name.decode() for name in HOSTILE if name.isascii() and name.decode().isprintable()}
    escaped = {r"\x1b[2Jclear\x07", r"nul\x00after", r"line\x0afeed\x0d", r"not\xff\xc3utf8"}
    assert plain | escaped | {"層😀"} < picture.nodes
    assert {label for _, _, label in picture.edges} == {"<img src=x onerror=alert(2)>x4"}


def test_from_python(small, tmp_path):
    picture = onnxprobe.plot(small.read_bytes(), around="name=relu", radius=0)
    assert read_svg(picture._repr_svg_()).nodes == {"relu"}
    assert picture._repr_html_() is None
    assert str(onnxprobe.plot(small, format="dot")) == cli("plot", small).stdout.rstrip("\n")
    assert onnxprobe.plot(small, tmp_path / "g.png").to_dict()["nodes"] == 5
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")


def chain(length, skip_every=None):
    nodes = [
        node(
            "Add", [f"t{i}", "t0" if skip_every and i % skip_every == 0 else f"t{i}"], [f"t{i + 1}"]
        )
        for i in range(length)
    ]
    return make_model(nodes, {"t0": [2]}, {f"t{length}": [2]})


@pytest.mark.parametrize("model", [chain(10000), chain(1000, 10)], ids=["long", "long edges"])
def test_a_layout_that_would_take_dot_too_long_is_refused(tmp_path, model):
    words = ["plot", save(tmp_path / "m.onnx", model), "--no-run", "-o"]
    assert "--depth" in cli_error(*words, tmp_path / "m.svg", "--unfold", timeout=60)
    cli(*words, tmp_path / "m.dot", "--unfold")
    cli(*words, tmp_path / "folded.svg")
