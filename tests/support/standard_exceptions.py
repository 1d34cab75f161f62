"""The standard's cases whose expected files the simulator does not reproduce, and why.

Such a case must fail, so that the list cannot go stale, and is held to `holds` instead: where the
file is at fault, that is the right answer from another source.
docs/reference/operators.md is made from this.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from support.helpers import ONNX_TEST_DATA, run_ort
from support.standard_cases import TOLERANCE, assert_similar


class Outcome(NamedTuple):
    model: onnx.ModelProto
    inputs: list
    expected: list
    actual: list | str

    def feeds(self):
        names = [value.name for value in self.model.graph.input]
        return dict(zip(names, self.inputs, strict=True))


class Exemption(NamedTuple):
    release: str
    names: str  # a regular expression, without "test_"
    reason: str
    holds: Callable[[Outcome], None]


def is_refused(outcome):
    assert re.search("has no operator|decodes only", outcome.actual)


def has_the_types_and_shapes(outcome):
    for actual, expected in zip(outcome.actual, outcome.expected, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)


def equals_the_reference_evaluator(outcome, new_ops=None):
    results = ReferenceEvaluator(outcome.model, new_ops=new_ops).run(None, outcome.feeds())
    assert_similar(outcome.actual, results, TOLERANCE["rtol"], atol=0)


def equals_numpy_in_float64(outcome):
    signal = outcome.inputs[0].astype(np.float64)
    result = np.fft.ifft(signal[..., 0] + 1j * signal[..., 1], axis=1)
    exact = np.stack([result.real, result.imag], -1).astype(np.float32)
    assert_similar(outcome.actual, [exact], **TOLERANCE)


def equals_onnx_runtime(outcome):
    results = list(run_ort(outcome.model, outcome.feeds()).values())
    assert_similar(outcome.actual, results, **TOLERANCE)


def agrees_where_in_range(outcome):
    limits = ml_dtypes.iinfo(outcome.expected[0].dtype)
    defined = (outcome.inputs[0] >= int(limits.min)) & (outcome.inputs[0] <= int(limits.max))
    assert defined.any()
    assert_similar(outcome.actual[0][defined], outcome.expected[0][defined], **TOLERANCE)


class Softmax(OpRun):
    """Rounded once, where the reference rounds each step to float16."""

    def _run(self, x, axis=-1):
        powers = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
        return ((powers / powers.sum(axis, keepdims=True)).astype(x.dtype),)


EXCEPTIONS = [
    Exemption(
        "1.21",
        "bernoulli.*|training_dropout(_default)?(_mask)?",
        "The expected values are one draw of NumPy's generator. Types and shapes are checked.",
        has_the_types_and_shapes,
    ),
    Exemption(
        "1.21",
        "image_decoder_decode_(bmp|jpeg2k|pnm|tiff|webp)_rgb",
        "ImageDecoder reads only PNG and JPEG.",
        is_refused,
    ),
    Exemption(
        "1.21", "gradient_of_.*", "Gradient, a training operator, is not implemented.", is_refused
    ),
    Exemption(
        "1.21",
        "adam_multiple",
        "The file was computed with an epsilon of 0.01 that the node does not carry. "
        "The simulator equals `onnx.reference` on the node as it is.",
        equals_the_reference_evaluator,
    ),
    Exemption(
        "1.21",
        "dft_inverse(_opset19)?",
        "The file holds float32 error: 1.9e-7 where the result is zero, with a tolerance of 1e-7. "
        "The simulator equals NumPy's transform in float64.",
        equals_numpy_in_float64,
    ),
    Exemption(
        "1.21",
        "resize_downsample_scales_(linear|cubic)_align_corners",
        "The file divides by a fractional output length, so its corners are not aligned; later "
        "releases correct it. The simulator equals ONNX Runtime.",
        equals_onnx_runtime,
    ),
    Exemption(
        "1.21",
        "qlinearmatmul_[23]D_int8_float(16|32)",
        "The file wraps results that the specification saturates; later releases correct it. "
        "The simulator equals the newer `onnx.reference`.",
        equals_the_reference_evaluator,
    ),
    Exemption(
        "1.21",
        "attention_(3d_with_past_and_present|4d_with)_qk_matmul_softcap",
        "The file caps the scores after the mask is added, not before; later releases correct it. "
        "The simulator equals the newer `onnx.reference`.",
        equals_the_reference_evaluator,
    ),
    Exemption(
        "newer",
        "cast_FLOAT(16)?_to_U?INT[24]",
        "The specification leaves a cast of a number out of range undefined. "
        "All elements in range agree.",
        agrees_where_in_range,
    ),
    Exemption(
        "newer",
        "logsoftmax_small_log_probability_.*_expanded(_ver18)?",
        "The file is that of the whole operator, but the expanded graph rounds its sum to 1 "
        "before its logarithm. The simulator equals `onnx.reference` on that graph.",
        equals_the_reference_evaluator,
    ),
    Exemption(
        "newer",
        "attention_4d_causal_fp16_expanded",
        "The file holds the error of a Softmax computed step by step in float16. The simulator "
        "equals `onnx.reference` with a Softmax that rounds once.",
        lambda outcome: equals_the_reference_evaluator(outcome, [Softmax]),
    ),
]


def exception_for(case):
    release = "1.21" if case.is_relative_to(ONNX_TEST_DATA) else "newer"
    name = case.name.removeprefix("test_")
    matching = (e for e in EXCEPTIONS if e.release == release and re.fullmatch(e.names, name))
    return next(matching, None)
