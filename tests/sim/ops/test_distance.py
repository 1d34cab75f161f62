"""CDist, against SciPy and ONNX Runtime."""

import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from support.operators import MICROSOFT, Batch, Case, floats


def distances(dtype, offset=0.0):
    """Some rows of A are rows of B, where the runtime's formula cancels entirely."""
    rng, batch = np.random.default_rng(0), Batch(17, MICROSOFT)
    for metric, width in itertools.product(["sqeuclidean", "euclidean"], [1, 5, 700]):
        b = floats(rng, 30, width, dtype=dtype) + dtype(offset)
        a = np.vstack(
            [floats(rng, 9, width, dtype=dtype) + dtype(offset), b[:4], b[:4] * dtype(1.001)]
        )
        batch.add("CDist", [a, b], cdist(a, b, metric).astype(dtype), metric=metric)
    return batch


def test_against_scipy():
    distances(np.float64).assert_expected(1e-13)


@pytest.mark.parametrize("offset", [0, 50])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_runtime_passes(ort_library, dtype, offset):
    distances(dtype, offset).assert_runtime_passes(ort_library)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_bounds_are_tight(dtype, error):
    batch = distances(dtype)
    batch.assert_bounds_are_tight(error, batch.expected)


def test_bad_input_is_named():
    a = np.ones((2, 3), "f4")
    assert "needs the length 3" in Case("CDist", [a, a.T], domain=MICROSOFT).error()
    assert "cosine is not" in Case("CDist", [a, a], domain=MICROSOFT, metric="cosine").error()
