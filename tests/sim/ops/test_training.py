"""The losses and the optimizers."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from scipy.special import log_softmax

import onnxprobe
from support.helpers import random_array
from support.operators import Case


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("op", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
def test_losses(op, seed):
    rng = np.random.default_rng(seed)
    x = 4 * random_array(6, 5, *rng.integers(1, 4, seed % 4), seed=seed)
    labels = rng.choice([-100, 0, 1, 2, 3, 4], x[:, 0].shape)
    weights = rng.uniform(0.5, 2, 5).astype(np.float32) if seed % 2 else None
    reduction = ("none", "sum", "mean")[seed % 3]

    log_p = x if op.startswith("Negative") else log_softmax(x.astype(np.float64), 1)
    shares = (labels >= 0) * (1 if weights is None else weights[labels.clip(0)])
    each = -np.take_along_axis(log_p, labels.clip(0)[:, None], 1)[:, 0] * shares
    expected = {"none": each, "sum": each.sum(), "mean": each.sum() / shares.sum()}[reduction]
    inputs = [x, labels] + ([] if weights is None else [weights])
    case = Case(op, inputs, opset=17, reduction=reduction, ignore_index=-100)
    case.gives(expected).assert_bounds_are_tight()
    if seed < 6:
        case.passes_check()


def test_label_outside_the_classes_is_refused():
    with pytest.raises(onnxprobe.Error, match="label 3 is not one of 3 classes"):
        Case("SoftmaxCrossEntropyLoss", [random_array(2, 3), [0, 3]], opset=17).simulate()


@pytest.mark.parametrize(
    ("op", "histories", "attributes"),
    [
        ("Adagrad", 1, {"decay_factor": 0.1, "epsilon": 1e-3}),
        ("Adam", 2, {"alpha": 0.8, "beta": 0.95, "norm_coefficient_post": 0.01}),
        ("Momentum", 1, {"alpha": 0.9, "beta": 0.5, "mode": "standard"}),
    ],
)
@pytest.mark.parametrize("step", [0, 3])
def test_optimizers(op, histories, attributes, step):
    tensors = [abs(random_array(3, 4, seed=n)) for n in range(2 + histories)]
    case = Case(
        op,
        [np.float32(0.1), step, *tensors],
        opset=17,
        outputs=1 + histories,
        domain="ai.onnx.preview.training",
        norm_coefficient=0.02,
        **attributes,
    )
    case.gives(*ReferenceEvaluator(case.model).run(None, case.feeds)).assert_bounds_are_tight()
