"""A test for your own project: export the module, and fail with onnxprobe's report."""

from pathlib import Path

import torch

from onnxprobe.testing import assert_match
from onnxprobe.torch import verify


def test_export(tmp_path: Path) -> None:
    module = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.GELU()).eval()
    path = tmp_path / "model.onnx"
    assert_match(verify(module, torch.randn(2, 8), path, dynamic_shapes=[{0: "batch"}]))
