"""`conform` on runtimes that are right, on one with a planted fault, and on real ones."""

import pytest

import onnxprobe
from support import second_opinion
from support.engines import FLOAT32
from support.helpers import cli, cli_error, cli_json

FLAWED = """
import onnx
import onnxruntime

def load(path, options):
    model = onnx.load(path)
    for node in model.graph.node:
        kept = [a for a in node.attribute if a.name != "count_include_pad"]
        del node.attribute[:]
        node.attribute.extend(kept)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda inputs: session.run(None, inputs)
"""


def test_an_attribute_that_a_runtime_ignores_is_named(tmp_path):
    (tmp_path / "flawed.py").write_text(FLAWED)
    words = ["conform", "--engine", f"python:{tmp_path}/flawed.py", "--op"]
    report = cli_json(*words, "AveragePool,Relu", "--html", tmp_path / "page.html", status=1)
    pool, relu = report["operators"]
    assert (relu["op"], relu["wrong"], relu["cases"] > 0) == ("Relu", 0, True)
    assert "count_include_pad" in str([finding["ignores"] for finding in pool["findings"]])
    assert "ignores count_include_pad=1" in cli(*words, "AveragePool", status=1).stdout


def test_a_seed_repeats_and_python_gives_the_same_report():
    report = cli_json("conform", "--op", "Softmax", "--seed", 5)
    assert report["operators"] == onnxprobe.conform(op=["Softmax"], seed=5).to_dict()["operators"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [(["--op", "Resise"], "did you mean Resize"), (["--engine", "sim"], "is the referee")],
)
def test_a_slip_is_named(flags, said):
    assert said in cli_error("conform", *flags)


def unconfirmed(report, engine, options):
    found = second_opinion.faults(report)
    return [(op, f["summary"]) for op, f in found if not second_opinion.confirm(f, engine, options)]


@pytest.mark.filterwarnings("ignore")
def test_each_finding_on_onnx_runtime_has_a_second_opinion(tmp_path):
    report = cli_json("conform", "--reproducer", tmp_path, status=1)
    assert report["cases"] > 1000
    assert unconfirmed(report, "ort", {}) == []


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_known_faults_of_openvino_are_found_and_confirmed(tmp_path):
    operators = ["Resize", "MaxPool", "AveragePool", "Add", "Sub", "Mul", "Div"]
    flags = ["--op", ",".join(operators), "--reproducer", tmp_path]
    report = cli_json("conform", *FLOAT32["openvino"], *flags, status=1)
    wrong = {op["op"] for op in report["operators"] if op["wrong"]}
    assert wrong > set(operators[:3])
    assert unconfirmed(report, "openvino", {"INFERENCE_PRECISION_HINT": "f32"}) == []
