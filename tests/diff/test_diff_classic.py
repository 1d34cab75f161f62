"""--classic and onnxprobe.compat, against the onnx-diff package itself."""

import dataclasses
import random
import re

import numpy as np
import onnx
import onnx_diff.diff
import pytest

from onnxprobe.compat import OnnxDiff
from support import diff_cases, zoo
from support.helpers import cli, parse_model, random_array, save

W = random_array(2)
BODY = "t = Add(x, w) y = LeakyRelu<alpha = 0.5>(t)"


def small(body=BODY, weight=W, **model_fields):
    model = parse_model(f"g (float[2] x) => (float[2] y) {{ {body} }}", {"w": weight})
    for number, item in enumerate(model.graph.node):
        item.name = f"{item.op_type}{number}"
    for name, value in model_fields.items():
        setattr(model, name, value)
    return model


def exported(name, exporter="dynamo"):
    return onnx.load(zoo.get(name, exporter).model)


def edited():
    model = exported("tiny_bert")
    editor = diff_cases.Editor(model, random.Random(0))
    for edit in editor.EDITS:
        edit(editor)
    return model, editor.model


PAIRS = {
    "equal": lambda: (exported("tiny_cnn"), exported("tiny_cnn")),
    "exporters": lambda: (exported("tiny_bert"), exported("tiny_bert", "torchscript")),
    "architectures": lambda: (exported("tiny_cnn"), exported("four_inputs")),
    "edits": edited,
    "weight": lambda: (small(), small(weight=W + 1)),
    "crossed fields": lambda: (small(domain="a", model_version=8), small(doc_string="a")),
    "an empty field that is present": lambda: (small(), small(doc_string="")),
    "invalid": lambda: (small(), small("y = Relu(t) t = Add(x, w)")),
    "omitted names": lambda: (
        small(),
        small('t, "" = Dropout(x) u = Mul(t, t) y = Clip(u, "", w)'),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_results_and_table_are_those_of_the_package(name, tmp_path, capsys):
    a, b = PAIRS[name]()
    theirs = dataclasses.asdict(onnx_diff.diff.OnnxDiff(a, b).summary(output=True))
    printed = re.sub(r"\x1b\[\d+m", "", capsys.readouterr().out)
    ours = dataclasses.asdict(OnnxDiff(a, b).summary(output=True))
    assert capsys.readouterr().out == printed
    assert ours == {**theirs, "score": pytest.approx(theirs["score"], abs=1e-12)}
    assert list(ours["graph_matches"]) == list(theirs["graph_matches"])
    files = save(tmp_path / "a.onnx", a), save(tmp_path / "b.onnx", b)
    assert cli("diff", *files, "--classic", status=int(a != b)).stdout == printed


def test_external_data_counts_as_onnx_load_leaves_it(tmp_path):
    files = [tmp_path / "a.onnx", tmp_path / "b.onnx"]
    for path in files:
        onnx.save(exported("tiny_cnn"), path, save_as_external_data=True, location=f"{path.stem}.d")
    theirs = onnx_diff.diff.OnnxDiff(*map(onnx.load, files)).summary()
    assert theirs.exact_match
    assert dataclasses.asdict(OnnxDiff(*files).summary()) == dataclasses.asdict(theirs)


def test_mappings_of_what_differs():
    changed = small("t = Add(x, w) u = LeakyRelu<alpha = 0.25>(t) y = Neg(u)", W * 2)
    found = OnnxDiff(small(), changed)
    assert found.diff_attrs() == {"LeakyRelu1.alpha": (0.5, 0.25)}
    assert found.diff_nodes() == {
        "LeakyRelu1": ("LeakyRelu(Add0) alpha=0.5", "LeakyRelu(Add0) alpha=0.25"),
        "Neg2": (None, "Neg(LeakyRelu1)"),
    }
    np.testing.assert_equal(found.diff_params(), {"w": (W, W * 2)})
    same = OnnxDiff(small(), small())
    assert (same.diff_nodes(), same.diff_params(), same.diff_attrs()) == ({}, {}, {})
