"""ONNX Runtime's fused operators, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

from support.operators import MICROSOFT, Batch, Case, floats, pick


def add_products(batch, rng):
    for activation, parameters in [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ]:
        inputs = [floats(rng, 2, 4, 7, 7), 0.3 * floats(rng, 6, 2, 3, 3), floats(rng, 6)]
        options = {"activation": activation, "group": 2, "pads": [1, 1, 1, 1]}
        options |= {"activation_params": parameters} if parameters else {}
        batch.add("FusedConv", inputs, **options)
        batch.add("FusedConv", [*inputs, floats(rng, 2, 6, 7, 7)], **options)
    for activation, parameters in [
        ("Relu", {}),
        ("Tanh", {}),
        ("Softplus", {}),
        ("Softsign", {}),
        ("Elu", {"activation_alpha": 0.7}),
        ("ThresholdedRelu", {"activation_alpha": 0.7}),
        ("HardSigmoid", {"activation_alpha": 0.3, "activation_beta": 0.4}),
        ("Selu", {"activation_alpha": 1.5, "activation_gamma": 1.2}),
    ]:
        inputs = [floats(rng, 9, 9), floats(rng, 9, 9), floats(rng, 9)]
        flips = {"transA": pick(rng, 0, 1), "transB": pick(rng, 0, 1)}
        batch.add(
            "FusedGemm", inputs, activation=activation, alpha=0.5, beta=2.0, **flips, **parameters
        )
    for flips in itertools.product([0, 1], repeat=4):
        options = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flips, strict=True))
        batch.add("FusedMatMul", [floats(rng, 3, 3, 3, 3) for _ in range(2)], alpha=0.3, **options)


def add_gelus(batch, rng):
    x, bias = 4 * floats(rng, 3, 40, 50), floats(rng, 50)
    batch.add("Gelu", [x])
    batch.add("BiasGelu", [x, bias])
    batch.add("FastGelu", [x])
    batch.add("FastGelu", [x, bias])
    batch.add("QuickGelu", [x])
    batch.add("QuickGelu", [x], alpha=1.0)


def add_skip_norms(batch, rng, dtype=np.float32):
    for shape, biased in itertools.product([(2, 5, 64), (1, 5, 64), (5, 64)], [False, True]):
        x, skip, gain, beta, bias = (
            floats(rng, *s, dtype=dtype) for s in [(2, 5, 64), shape, (64,), (64,), (64,)]
        )
        options = {"outputs": [1, 0, 0, 1], "epsilon": 1e-3} if biased else {}
        batch.add(
            "SkipLayerNormalization", [x, skip, gain, beta, bias][: 3 + 2 * biased], **options
        )
        batch.add(
            "SkipSimplifiedLayerNormalization", [x, skip, gain, bias][: 3 + biased], **options
        )
    batch.add("SimplifiedLayerNormalization", [x, gain], outputs=2, domain="")
    batch.add("SimplifiedLayerNormalization", [x, x[0]], axis=1, epsilon=0.1, domain="")


def add_half_skip_norms(batch, rng):
    add_skip_norms(batch, rng, np.float16)


def add_embeddings(batch, rng):
    for segments, masked, positioned in itertools.product([False, True], repeat=3):
        ids, kinds, positions = (rng.integers(0, n, (2, 6), np.int32) for n in (30, 2, 9))
        inputs = [ids, kinds if segments else None, floats(rng, 30, 16), floats(rng, 9, 16)]
        inputs += [floats(rng, 2, 16) if segments else None, floats(rng, 16), floats(rng, 16)]
        inputs += [np.int32([[1] * 6, [1] * 4 + [0] * 2]) if masked else None]
        inputs += [positions[: pick(rng, 1, 2)] if positioned else None]
        batch.add("EmbedLayerNormalization", inputs, outputs=3)


@pytest.fixture(
    params=[add_products, add_gelus, add_skip_norms, add_half_skip_norms, add_embeddings]
)
def batch(request):
    made = Batch(17, MICROSOFT)
    request.param(made, np.random.default_rng(0))
    return made


def test_runtime_passes(batch, ort_library):
    batch.assert_runtime_passes(ort_library)


def test_bounds_are_tight(batch):
    half = any(x.dtype == np.float16 for x in batch.feeds.values())
    batch.assert_bounds_are_tight(error=0.02 if half else 1e-4)


def test_an_unknown_activation_is_not_ignored():
    unknown = Batch(17, MICROSOFT)
    unknown.add("FusedGemm", [np.ones((2, 2), np.float32)] * 2, activation="Snake")
    assert "the activation Snake is not implemented" in unknown.error()


@pytest.mark.parametrize("shape", [(8,), (1,), (), (3, 1), (2, 1, 8), (2, 3, 8)])
@pytest.mark.parametrize("axis", [-1, 1])
def test_the_scale_of_a_simplified_layer_normalization_broadcasts(shape, axis):
    rng = np.random.default_rng(1)
    x, gain = floats(rng, 2, 3, 8), floats(rng, *shape)
    y = x / np.sqrt((x * x).mean((2,) if axis == -1 else (1, 2), keepdims=True) + 1e-5) * gain
    case = Case("SimplifiedLayerNormalization", [x, gain], axis=axis)
    report = case.gives(y).assert_bounds_are_tight(1e-4).check()
    assert (report["verdict"], report["notes"]) == ("match", [])
