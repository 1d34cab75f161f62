"""`inspect`, and the selectors that it shares with the other commands."""

import numpy as np
import pytest

from support.helpers import cli, cli_error, cli_json, make_model, node, random_array, save


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    nodes = [
        node("Conv", "x w b", "c1", name="/layer1/conv", kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        node("LeakyRelu", "c1", "r", name="/layer1/act", alpha=1e-5),
        node("Conv", "r d", "c2", name="/layer2/conv", kernel_shape=[1, 1], group=4),
        node("Add", "c2 r", "sum", name=""),
        node("Gelu", "sum", "y", name="gelu[0]", domain="com.microsoft"),
    ]
    weights = {"w": random_array(4, 3, 3, 3), "b": np.arange(4.0, dtype=np.float32)}
    weights["d"] = random_array(4, 1, 1, 1)
    model = make_model(
        nodes, {"x": ["batch", 3, None, 8]}, {"y": None}, weights, domains={"com.microsoft": 1}
    )
    return save(tmp_path_factory.mktemp("inspect") / "m.onnx", model)


def test_summary(path):
    report = cli_json("inspect", path)
    assert report["inputs"] == [{"name": "x", "dtype": "float32", "shape": ["batch", 3, None, 8]}]
    assert report["outputs"] == [{"name": "y", "dtype": "float32", "shape": None}]
    assert (report["node_count"], report["parameter_count"], report["problems"]) == (5, 116, [])
    assert report["ops"] == {"Conv": 2, "Add": 1, "LeakyRelu": 1, "com.microsoft::Gelu": 1}
    assert "nodes" not in report
    text = cli("inspect", path).stdout
    assert "float32[batch,3,?,8]" in text
    assert "Conv 2, " in text


@pytest.mark.parametrize(
    ("selector", "indices"),
    [
        ("op=Conv", [0, 2]),
        ("op!=Conv,domain=ai.onnx", [1, 3]),
        ("op~^(Add|Gelu)$", [3, 4]),
        ("op=com.microsoft::Gelu", [4]),
        ("name=/layer1/*", [0, 1]),
        ("name=gelu[0]", [4]),
        ("name=#3", [3]),
        (r"name~layer\d{1,2}/c, name!~2", [0]),
        ("index=2", [2]),
        ("input=r", [2, 3]),
        ("output=c*", [0, 2]),
        ("attr.group=1", [0]),
        ("attr.kernel_shape=3,3,op=Conv", [0]),
        ("attr.kernel_shape=[1,1]", [2]),
        ("attr.alpha=0.00001", [1]),
        ("attr.pads=*", [0]),
        ("op=Conv,index=1", []),
    ],
)
def test_selectors(path, selector, indices):
    assert [n["index"] for n in cli_json("inspect", path, "--select", selector)["nodes"]] == indices


@pytest.mark.parametrize(
    ("selector", "complaint"),
    [
        ("type=Conv", "the keys are"),
        ("op=Conv,nmae=a", '"nmae=a" is not a term'),
        ("", "is not a term"),
        ("index=two", "takes a number"),
        ("name~(", "not a regular expression"),
        ("name~a" + "+" * 40, "not a regular expression"),
        ("name~((a{9999}){9999}){9999}", "too large"),
        ("name~(*LIMIT_MATCH=1)(.|a)+v", "gives no answer"),
    ],
)
def test_a_bad_selector_is_refused(path, selector, complaint):
    assert complaint in cli_error("inspect", path, "--select", selector)


def test_a_selected_node_shows_its_attributes_weights_and_neighbours(path):
    conv, act = cli_json("inspect", path, "--select", "index=0", "--select", "name~1")["nodes"]
    assert conv["attributes"] == {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
    assert conv["defaults"] == {"auto_pad": "NOTSET", "group": 1}
    x, w, b = conv["inputs"]
    assert (x["source"], w["source"], w["shape"]) == ("input", "weight", [4, 3, 3, 3])
    assert w["max"] == random_array(4, 3, 3, 3).max()
    assert b["values"] == [0, 1, 2, 3]
    assert act["inputs"][0]["producer"] == "/layer1/conv"
    assert act["outputs"][0]["consumers"] == ["/layer2/conv", "#3"]
    assert "to /layer2/conv, #3" in cli("inspect", path, "--select", "index=1").stdout


def test_no_match_gets_a_hint(path):
    assert 'the nearest op is "Conv"' in cli("inspect", path, "--select", "op=conv").stderr
