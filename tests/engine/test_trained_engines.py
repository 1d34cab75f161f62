"""Trained models on other runtimes, with their default settings."""

import pytest

from support import second_opinion, trained
from support.helpers import cli_json, save

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("engine", ["openvino", "opencv", "mnn", "ncnn"])
@pytest.mark.parametrize("name", [*trained.OCR, "trained_resnet18"])
def test_they_match_or_each_culprit_is_confirmed(tmp_path, name, engine):
    model, inputs = trained.get(name)
    flags = ["-i", save(tmp_path / "x.npz", inputs), "--reproducer", tmp_path / "out"]
    report = cli_json("check", model, "--engine", engine, *flags, status=None)
    if engine in ("openvino", "opencv") or not report["culprits"]:
        assert report["verdict"] == "match", report["culprits"]
    for found in report["culprits"]:
        finding = {"kind": "wrong", "reproducer": found["reproducer"]["folder"]}
        assert second_opinion.confirm(finding, engine, {}), found["detail"]
