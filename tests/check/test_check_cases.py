"""`check` on real faults from public bug reports (tests/cases)."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest

from support.helpers import NEW_ORT, OLD_ORT, cli, cli_json, run_ort
from support.real_faults import CASES, arguments, cases

BLAME = {"opt_stale_value_info": "model", "trf_fp16_overflow": "precision"}
BLAME |= {"trf_int8_concat_scores": "precision"}
BLAME |= {"krn": "runtime", "opt": "optimizer", "trf": "model", "exp": "model"}
CURES = {
    "exp_adaptive_pool_standin": "output_size=[4,4]",
    "exp_index_add_duplicates": "reduction=add",
    "exp_resize_opset10": "coordinate_transformation_mode=half_pixel",
    "exp_resize_to_one_pixel": "coordinate_transformation_mode=half_pixel",
    "exp_train_mode_batchnorm": "training_mode=1",
    "trf_conv_same_dilation": "auto_pad=SAME_UPPER",
    "opt_pad_maxpool": "optimization.disable_specified_optimizers=Pad_Fusion",
    "opt_pad_maxpool_in_if": "optimization.disable_specified_optimizers=Pad_Fusion",
    "opt_layernorm_fused_unstable": "disable_specified_optimizers=LayerNormFusion",
}


def test_all_cases_are_there():
    assert len(cases("krn", "opt", "trf", "exp")) == 25


@pytest.mark.parametrize("name", cases("krn", "opt", "trf", "exp"))
def test_case(name):
    case = json.loads((CASES / name / "case.json").read_text())
    result = cli(*arguments(name), "--json", status=None)
    report = result.json
    assert report["coverage"]["unchecked"] == []
    named = [set(culprit["nodes"]) for culprit in report["culprits"]]
    if case["ambiguous"] and not named:
        assert result.status == 0
        assert [set(note["nodes"]) for note in report["notes"]] == [set(case["culprit_nodes"])]
        return
    assert (result.status, report["verdict"]) == (1, "mismatch")
    assert report["blame"] == [BLAME.get(name, BLAME[name[:3]])]
    assert not all(output["agrees"] for output in report["outputs"])
    unplaced = name.startswith("exp") and name not in CURES
    assert named == ([] if unplaced else [set(case["culprit_nodes"])])
    if name in CURES:
        assert CURES[name] in report["culprits"][0]["fix"]


def test_a_tie_is_graded_as_harmless():
    assert cli_json(*arguments("opt_qdq_add_tie"))["verdict"] == "match"


@pytest.mark.parametrize("name", cases("krn", "opt"))
def test_the_newest_runtime_is_judged_by_what_it_gives(name):
    """It has fixed some of the faults, and the saved right outputs tell which."""
    folder = CASES / name
    case = json.loads((folder / "case.json").read_text())
    got = run_ort(folder / "model.onnx", dict(np.load(folder / "inputs.npz")), optimise=True)["y"]
    right = np.load(folder / "expected.npz")["y"]
    report = cli_json(*arguments(name, NEW_ORT), status=None)
    named = [set(finding["nodes"]) for finding in report["culprits"] + report["notes"]]
    if got.shape != right.shape or not np.allclose(got, right, atol=0.02, equal_nan=True):
        assert set(case["culprit_nodes"]) in named
    if got.shape == right.shape and np.allclose(got, right, rtol=1e-6, atol=1e-6, equal_nan=True):
        assert report["verdict"] == "match"
    assert all(
        set(culprit["nodes"]) <= set(case["culprit_nodes"]) for culprit in report["culprits"]
    )


def test_the_printed_setting_cures_a_real_session():
    folder = CASES / "opt_pad_maxpool"
    report = cli_json(*arguments("opt_pad_maxpool", NEW_ORT), status=None)
    options = onnxruntime.SessionOptions()
    for culprit in report["culprits"]:
        options.add_session_config_entry(*culprit["fix"].split("="))
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    (got,) = session.run(None, dict(np.load(folder / "inputs.npz")))
    np.testing.assert_allclose(got, np.load(folder / "expected.npz")["y"], atol=1e-5)


def test_unoptimised_the_optimisers_fault_is_gone():
    assert cli_json(*arguments("opt_pad_maxpool"), "--ort-level", "none")["verdict"] == "match"


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("krn_avgpool_ceil", ["AveragePool"]),
        ("opt_pad_maxpool", ["Pad", "MaxPool"]),
        ("opt_pad_maxpool_in_if", ["Pad", "MaxPool"]),
        ("opt_cast_chain", ["Cast", "Cast"]),
        ("opt_stale_value_info", None),
        ("trf_pad_into_maxpool", ["MaxPool"]),
        ("trf_conv_same_dilation", ["Conv"]),
        ("trf_fp16_overflow", None),
        ("trf_int8_concat_scores", None),
        ("exp_resize_to_one_pixel", None),
    ],
)
def test_reproducer(name, operators, tmp_path):
    report = cli_json(*arguments(name), "--reproducer", tmp_path, status=1)
    assert report["culprits"][0]["reproducer"] == {"folder": str(tmp_path), "confirmed": True}
    model = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(model)
    if operators:
        assert [n.op_type for n in model.graph.node if n.op_type != "Constant"] == operators
    data = tmp_path / "test_data_set_0"
    cli(
        "run",
        tmp_path / "model.onnx",
        "-i",
        data,
        "-o",
        tmp_path / "got.npz",
        "--ort-library",
        OLD_ORT,
    )
    (got,) = np.load(tmp_path / "got.npz").values()
    right = onnx.numpy_helper.to_array(onnx.load_tensor(data / "output_0.pb"))
    assert got.shape != right.shape or not np.allclose(got, right, atol=1e-2)
