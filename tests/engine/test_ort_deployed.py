"""ONNX Runtime with the settings, operators and providers that it is deployed with."""

import pytest

from support.helpers import OLD_ORT, ROOT, cli_error, cli_json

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
