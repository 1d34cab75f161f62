"""Which nodes a culprit names, and in what order the culprits come."""

import numpy as np
import pytest

from support.helpers import cli, cli_json, make_model, node, random_array, save, value_info
from support.reports import culprits, noted


def growing_cache(symbol):
    nodes = [
        node("Tanh", "past", "a"),
        node("MatMul", "a w", "b"),
        node("Concat", "b x", "grown", "append", axis=1),
        node("MatMul", "grown w", "c"),
        node("ReduceMean", "c", "y", axes=[1]),
    ]
    inputs = {"x": [1, 1, 8], "past": [1, "length", 8]}
    model = make_model(nodes, inputs, {"y": None}, {"w": random_array(8, 8)})
    model.graph.value_info.append(value_info("grown", [1, symbol, 8]))
    return model


def test_a_symbol_for_two_sizes_is_the_files_fault_and_the_edit_cures_it(check_words, tmp_path):
    words = check_words(growing_cache("length"))
    report = cli_json(*words, status=1)
    assert (report["blame"], culprits(report)) == (["model"], [["append"]])
    cli("edit", words[1], "-o", tmp_path / "cured.onnx", *report["culprits"][0]["remedy"]["edit"])
    assert cli_json("check", tmp_path / "cured.onnx")["notes"] == []


def test_a_symbol_of_its_own_is_no_fault(check):
    assert check(growing_cache("total"))["notes"] == []


def test_a_symbol_for_two_sizes_that_does_no_harm_is_a_note(check):
    model = make_model([node("Concat", "x x", "y", "twice", axis=0)], {"x": ["n"]}, {"y": ["n"]})
    assert noted(check(model)) == [["twice"]]


@pytest.mark.parametrize(("other", "blame"), [("against", "model"), ("recording", "runtime")])
def test_the_only_node_is_named(check, other, blame):
    inputs = {"x": random_array(4, 8)}
    model = make_model([node("Erf", "x", "y", "only")], inputs, {"y": None})
    report = check(model, inputs, status=1, **{other: {"y": np.tanh(inputs["x"])}})
    assert (report["blame"], culprits(report)) == ([blame], [["only"]])


def test_outputs_alone_name_no_node_among_several(check):
    inputs = {"x": random_array(4, 8)}
    model = make_model([node("Erf", "x", "a"), node("Sin", "a", "y")], inputs, {"y": None})
    assert culprits(check(model, inputs, against={"y": np.tanh(inputs["x"])}, status=1)) == []


def test_the_gravest_culprit_comes_first(tmp_path):
    def branches(*factors):
        names = ["slight", "grave", "middling"]
        nodes = [node("MatMul", ["x", f"w_{name}"], [f"y_{name}"], name) for name in names]
        weights = {
            f"w_{name}": random_array(8, 8, seed=seed) * np.float32(factor)
            for seed, (name, factor) in enumerate(zip(names, factors, strict=True))
        }
        return make_model(nodes, {"x": [4, 8]}, {f"y_{name}": None for name in names}, weights)

    wrong = save(tmp_path / "wrong.onnx", branches(1.002, 1.5, 1.03))
    report = cli_json(
        "check", wrong, "--against", save(tmp_path / "right.onnx", branches(1, 1, 1)), status=1
    )
    assert culprits(report) == [["grave"], ["middling"], ["slight"]]
