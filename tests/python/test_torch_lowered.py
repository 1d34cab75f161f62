"""`verify` on a file that was converted to a lower precision after its export."""

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from onnxprobe.torch import verify
from support.quantising import lower

pytestmark = pytest.mark.filterwarnings("ignore")

TRACED = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}


class Centre(nn.Module):
    def forward(self, x):
        return x - x.sum(0) / int(x.shape[0])


def network(*more):
    torch.manual_seed(0)
    layers = nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 48), nn.Tanh(), nn.Linear(48, 16)
    return nn.Sequential(*layers, *more).eval(), torch.randn(2, 8, 64)


def converted(module, x, folder, form, factor=1):
    torch.onnx.export(module, (x,), folder / "full.onnx", output_names=["y"], **TRACED)
    model = onnx.load(folder / "full.onnx")
    [weight] = [w for w in model.graph.initializer if list(w.dims) == [64, 48]]
    values = onnx.numpy_helper.to_array(weight) * np.float32(factor)
    weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    return lower(model, {"x": x.numpy()}, folder, form)


@pytest.mark.parametrize("form", ["float16", "dynamic", "QDQ", "int4"])
def test_rounding_passes_and_a_weight_3_percent_off_names_its_module(tmp_path, form):
    module, x = network()
    honest = verify(module, x, exported=converted(module, x, tmp_path, form), dynamo=False)
    assert honest.verdict == "match", honest
    assert "also matches with batch = 3" in str(honest)
    wrong = verify(module, x, exported=converted(module, x, tmp_path, form, 1.03))
    assert [(c.module, c.blame) for c in wrong.culprits] == [("2", "model")], wrong


def test_a_size_that_both_exports_froze_still_shows(tmp_path):
    module, x = network(Centre())
    report = verify(module, x, exported=converted(module, x, tmp_path, "int4"), **TRACED)
    assert report.verdict == "mismatch"
    assert report.to_dict()["traps"][0]["kind"] == "frozen size"
