"""ONNX Runtime with the settings, operators and providers that it is deployed with."""

from importlib.util import find_spec
from pathlib import Path

import pytest

from support.helpers import OLD_ORT, ROOT, cli_error, cli_json, make_model, node, save
from support.reports import unchecked

CASE = ROOT / "tests/cases/opt_pad_maxpool"
FAULTY = ["check", CASE / "model.onnx", "-i", CASE / "inputs.npz", "--ort-library", OLD_ORT]
PASSES = "optimization.disable_specified_optimizers"


@pytest.mark.parametrize(
    "entries",
    [
        [f"{PASSES}=Pad_Fusion"],
        [f"{PASSES} = Pad_Fusion", f"{PASSES}=ConvBNFusion"],
        ["graph_optimization_level=ORT_DISABLE_ALL"],
    ],
)
def test_a_printed_cure_can_be_checked_again(entries):
    flags = [word for entry in entries for word in ("--ort-config", entry)]
    assert cli_json(*FAULTY, *flags)["verdict"] == "match"


def test_an_entry_that_is_no_cure_leaves_the_fault_and_its_pass():
    report = cli_json(*FAULTY, "--ort-config", f"{PASSES}=ConvBNFusion", status=1)
    assert report["culprits"][0]["passes"] == ["Pad_Fusion"]


@pytest.mark.parametrize("entry", ["nonsense", "=1", "graph_optimization_level=fast"])
def test_a_malformed_entry_is_refused(entry):
    assert "--ort-config" in cli_error(*FAULTY, "--ort-config", entry)


def test_custom_operators_are_unchecked_and_the_rest_is_judged(tmp_path):
    library = next(
        Path(find_spec("onnxruntime_extensions").origin).parent.glob("_extensions_pydll*.so")
    )
    split = node("NegPos", "r", ["n", "p"], "split", domain="ai.onnx.contrib")
    nodes = [node("Tanh", "x", "r"), split, node("Sub", ["p", "n"], "y")]
    model = make_model(nodes, {"x": [2, 16]}, {"y": [2, 16]}, domains={split.domain: 1})
    words = ["check", save(tmp_path / "m.onnx", model), "--ort-custom-ops"]
    report = cli_json(*words, library, status=2)
    assert (unchecked(report), report["coverage"]["checked"]) == (["split"], 2)
    assert "absent.so" in cli_error(*words, tmp_path / "absent.so")


def test_a_library_that_is_no_plugin_is_named():
    assert "libonnxruntime" in cli_error(*FAULTY[:4], "--ort-plugin", OLD_ORT)
