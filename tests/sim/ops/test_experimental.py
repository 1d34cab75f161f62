"""The operators that the standard dropped at opset 10, and MeanVarianceNormalization before 9."""

import itertools

import numpy as np
import pytest

from support.helpers import cli_json, save
from support.operators import Batch, Case, floats


@pytest.fixture
def batch():
    rng, made = np.random.default_rng(0), Batch(7)
    x = 3 * floats(rng, 2, 3, 9, 11) + 1
    made.add("Affine", [x], 0.25 * x - 2, alpha=0.25, beta=-2.0)
    made.add("Affine", [x], x)
    made.add("Scale", [x], 1.5 * x, scale=1.5)
    made.add("ScaledTanh", [x], 1.75 * np.tanh(x / 2), alpha=1.75, beta=0.5)
    bias = np.float32([-1, 0.5, 3])
    made.add("ImageScaler", [x], x / 4 + bias[:, None, None], scale=0.25, bias=bias.tolist())
    made.add("Crop", [x], x[..., 2:-4, 1:-3], border=[1, 2, 3, 4])
    made.add("Crop", [x], x[..., 2:7, 1:7], border=[1, 2, 0, 0], scale=[5, 6])
    for across, divided in itertools.product([0, 1], repeat=2):
        over = {"axis": (0, 1, 2, 3) if across else (0, 2, 3), "keepdims": True}
        y = (x - x.mean(**over)) / (x.std(**over) if divided else 1)
        made.add(
            "MeanVarianceNormalization", [x], y, across_channels=across, normalize_variance=divided
        )
    return made


def test_against_numpy(batch):
    batch.assert_expected(1e-5)


def test_runtime_passes(batch, ort_library):
    batch.assert_runtime_passes(ort_library)


def test_bounds_are_tight(batch):
    batch.assert_bounds_are_tight(1e-4)


@pytest.mark.parametrize(("opset", "flagged"), [(7, 0), (9, 0), (10, 1)])
def test_they_are_valid_until_opset_10(tmp_path, opset, flagged):
    model = Case("Affine", [np.float32([1])], opset).model
    assert len(cli_json("inspect", save(tmp_path / "m.onnx", model))["problems"]) == flagged


@pytest.mark.parametrize(
    ("op_type", "attributes", "message"),
    [
        ("Crop", {}, "border needs 4"),
        ("Crop", {"border": [3, 0, 2, 0]}, "border does not fit"),
        ("Crop", {"border": [0, 2**63 - 1, 0, 2**63 - 1]}, "border does not fit"),
        ("Crop", {"border": [1, 1, 0, 0], "scale": [4, 1]}, "scale does not fit"),
        ("ImageScaler", {"bias": [1.0]}, "there are 3 channels"),
        ("ScaledTanh", {"alpha": 1.0}, "must be given"),
    ],
)
def test_bad_input_is_named(op_type, attributes, message):
    assert message in Case(op_type, [np.ones((1, 3, 4, 4), "f4")], 7, **attributes).error()
