"""Reductions, rankings, softmax and normalisations, against NumPy and ONNX Runtime."""

import numpy as np
import pytest

from support.helpers import random_array
from support.operators import Batch, Case, assert_gives, assert_like_ort

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REDUCERS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceMax": lambda x, **how: np.max(x, initial=-np.inf, **how),
    "ReduceMin": lambda x, **how: np.min(x, initial=np.inf, **how),
    "ReduceL1": lambda x, **how: np.sum(abs(x), **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceLogSum": lambda x, **how: np.log(np.sum(x, **how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}


def some_shape(rng, least_rank=1, least_size=1):
    sizes = [least_size, 1, 2, 3, 5, 9]
    return tuple(rng.choice(sizes, rng.integers(least_rank, 5), p=[0.06, 0.14, *[0.2] * 4]))


def some_axes(rng, rank):
    axes = rng.permutation(rank)[: rng.integers(0, rank + 1)]
    return axes - rank * rng.integers(0, 2, len(axes))


@pytest.mark.parametrize("opset", [11, 18])
def test_reductions_as_numpy(opset):
    rng = np.random.default_rng(opset)
    pairs = []
    for op_type, function in [*REDUCERS.items()] * 12:
        x = np.asarray(rng.standard_normal(some_shape(rng, 0, 0)) + 0.5)
        axes, keep = some_axes(rng, x.ndim), int(rng.integers(2))
        noop = int(rng.integers(2)) if opset >= 18 else None
        inputs, listed = ([x, axes], None) if opset >= 18 else ([x], axes.tolist() or None)
        case = Case(op_type, inputs, opset, axes=listed, keepdims=keep, noop_with_empty_axes=noop)
        axis = tuple(axes) if len(axes) or noop else None
        pairs.append((case, function(x, axis=axis, keepdims=bool(keep))))
    assert_gives(pairs, 1e-11, 1e-13)


def test_integers_never_pass_through_a_double():
    big = np.array([2**62 + 1, 2**53 + 1, -3])
    unsigned = np.uint64([2**64 - 1, 2**64 - 2, 5])
    cases = [
        ("ReduceSum", big, 2**62 + 2**53 - 1),
        ("ReduceL1", big, 2**62 + 2**53 + 5),
        ("ReduceMean", big, (2**62 + 2**53 - 1) // 3),
        ("ReduceMean", np.int32([-3, -4]), -3),
        ("ReduceProd", big[1:], -3 * (2**53 + 1)),
        ("ReduceSumSquare", np.array([2**31 + 1, 2]), (2**31 + 1) ** 2 + 4),
        ("ReduceSum", np.int32([2**31 - 1, 1]), -(2**31)),
        ("ReduceMax", unsigned, 2**64 - 1),
        ("ReduceMin", unsigned, 5),
        ("ReduceMax", np.int8([]), -128),
        ("ReduceMin", np.array([True, False]), False),
    ]
    pairs = [(Case(op_type, [x]), np.array([y], x.dtype)) for op_type, x, y in cases]
    pairs += [
        (Case("CumSum", [big, 0]), np.cumsum(big)),
        (Case("ArgMax", [unsigned[::-1]]), np.array([2])),
        (Case("TopK", [unsigned, [2]], outputs=2), [unsigned[:2], np.array([0, 1])]),
    ]
    assert_gives(pairs)


def test_running_sums_and_products():
    rng = np.random.default_rng(1)
    pairs = []
    for dtype in [np.float64, np.int32] * 10:
        x = (rng.standard_normal(some_shape(rng, 1, 0)) * 30).astype(dtype)
        axis, reverse, exclusive = rng.integers(-x.ndim, x.ndim), *rng.integers(0, 2, 2).tolist()
        for op_type, function in (("CumSum", np.add), ("CumProd", np.multiply)):
            lanes = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
            led = np.concatenate([np.full((1, *lanes.shape[1:]), function.identity), lanes])
            totals = function.accumulate(led.astype(dtype), dtype=dtype)
            y = (totals[:-1] if exclusive else totals[1:])[:: -1 if reverse else 1]
            case = Case(op_type, [x, axis], 29, reverse=reverse, exclusive=exclusive)
            pairs.append((case, np.moveaxis(y, 0, axis)))
        if dtype is np.float64:
            case = Case("LogCumSumExp", [x * 30], 29, axis=int(axis))
            pairs.append((case, np.logaddexp.accumulate(x * 30, axis)))
    assert_gives(pairs, 1e-13)


def test_rankings_break_ties_as_specified():
    rng = np.random.default_rng(2)
    pairs = []
    for dtype in [np.float32, np.int64, np.int8] * 10:
        shape = list(some_shape(rng))
        axis = int(rng.integers(-len(shape), len(shape)))
        size = shape[axis] = rng.choice([1, 4, 150])
        x = rng.integers(-20, 20, shape).astype(dtype)
        k = rng.integers(0, min(size, 9) + 1)
        for op_type, sign in (("ArgMax", -1), ("ArgMin", 1)):
            first = np.argmin(sign * x, axis)
            last = size - 1 - np.argmin(np.flip(sign * x, axis), axis, keepdims=True)
            order = np.take(np.argsort(sign * x, axis, kind="stable"), range(k), axis)
            top = Case("TopK", [x, [k]], outputs=2, axis=axis, largest=int(sign < 0))
            pairs += [
                (Case(op_type, [x], axis=axis, keepdims=0), first),
                (Case(op_type, [x], axis=axis, select_last_index=1), last),
                (top, [np.take_along_axis(x, order, axis), order]),
            ]
    assert_gives(pairs)


def test_unique_as_onnx_runtime():
    rng = np.random.default_rng(3)
    cases = []
    for dtype in [np.float32, np.int64, str] * 8:
        x = rng.integers(-1, 2, rng.integers(1, 5, rng.integers(1, 4))).astype(dtype)
        x = x.astype(object) if dtype is str else x
        axis = int(rng.integers(-x.ndim, x.ndim)) if rng.random() < 0.7 else None
        cases.append(Case("Unique", [x], outputs=4, axis=axis, sorted=int(rng.integers(2))))
    assert_like_ort(cases)


@pytest.mark.parametrize("opset", [9, 11, 13])
def test_softmax_flattens_only_before_opset_13(opset):
    rng = np.random.default_rng(4)
    cases = []
    for op_type in ["Softmax", "LogSoftmax", "Hardmax"] * 8:
        x = rng.standard_normal(some_shape(rng, 2)).astype(np.float32) * 5
        axis = int(rng.integers(-x.ndim * (opset > 10), x.ndim)) if rng.random() < 0.8 else None
        cases.append(Case(op_type, [x], opset, axis=axis))
    assert_like_ort(cases, 1e-5, 1e-6)


def test_log_softmax_keeps_a_tiny_logarithm():
    expected = np.array([0, -40, -np.inf]) - np.exp(-40)
    assert_gives([(Case("LogSoftmax", [[0, -40, -np.inf]]), expected)], 1e-14)


def normalisations(rng, opset):
    def values(*shape):
        return rng.standard_normal(shape).astype(np.float32)

    x = values(2, 6, *rng.integers(2, 6, rng.integers(1, 4))) * 2 + 1
    axis = int(rng.integers(-x.ndim, x.ndim))
    statistics = [values(6), values(6), values(6), abs(values(6))]
    yield Case("BatchNormalization", [x, *statistics], opset, epsilon=0.01)
    yield Case("InstanceNormalization", [x, values(6), values(6)], opset)
    yield Case("LpNormalization", [x], opset, axis=axis, p=int(rng.integers(1, 3)))
    yield Case("LRN", [values(2, 6, 3, 4)], opset, size=int(rng.choice([1, 3, 5])), alpha=0.3)
    if opset < 9:
        each = [values(*x.shape[1:]) for _ in range(4)]
        yield Case("BatchNormalization", [x, *each[:3], abs(each[3])], opset, spatial=0)
        return
    gain, bias = values(*x.shape[axis:]), values(*x.shape[axis:])
    yield Case("BatchNormalization", [x, *statistics], opset, outputs=3, training_mode=1)
    yield Case("GroupNormalization", [x, values(6), values(6)], opset, num_groups=3)
    yield Case("LayerNormalization", [x, gain, bias], opset, outputs=3, axis=axis)
    yield Case("LayerNormalization", [x, values(2, *[1] * (x.ndim - 2), x.shape[-1])], opset)
    yield Case("RMSNormalization", [x, gain], opset, axis=axis, epsilon=0.1)
    yield Case("MeanVarianceNormalization", [x], opset, axes=[0, x.ndim - 1])


@pytest.mark.parametrize("opset", [7, 23])
def test_normalisations_as_onnx_runtime(opset):
    rng = np.random.default_rng(5)
    cases = [case for _ in range(6) for case in normalisations(rng, opset)]
    assert_like_ort(cases, 1e-4, 2e-5)


def test_an_even_lrn_window_reaches_further_up():
    x = random_array(1, 5, 2, dtype=np.float64)
    sums = np.stack([(x[:, max(c - 1, 0) : c + 3] ** 2).sum(1) for c in range(5)], 1)
    assert_gives(
        [(Case("LRN", [x], size=4, alpha=2.0, beta=0.5), x / np.sqrt(1 + sums / 2))], 1e-14
    )


def test_group_normalization_has_a_scale_for_each_group_before_opset_21():
    x, gain = random_array(2, 6, 4, dtype=np.float64), np.array([[2.0], [3.0]])
    groups = x.reshape(2, 2, -1)
    y = (groups - groups.mean(-1, keepdims=True)) / groups.std(-1, keepdims=True) * gain - gain
    inputs = [x, gain[:, 0], -gain[:, 0]]
    case = Case("GroupNormalization", inputs, 18, [np.float64], num_groups=2, epsilon=0.0)
    assert_gives([(case, y.reshape(x.shape))], atol=1e-13)


def test_determinants():
    xs = [random_array(*shape, dtype=np.float64) for shape in ((1, 1), (3, 2, 7, 7), (2, 0, 0))]
    xs += [np.array([[0.0, 2], [3, 1]]), np.zeros((3, 3))]
    assert_gives(((Case("Det", [x]), np.linalg.det(x)) for x in xs), 1e-11)


def test_results_do_not_depend_on_the_threads():
    x, row = random_array(7, 53, 301, dtype=np.float64), random_array(301, dtype=np.float64)
    cases = [Case(op_type, [x]) for op_type in ("Gelu", "Softmax", "ReduceMean", "Transpose")]
    cases += [
        Case("Div", [x, row]),
        Case("LogSoftmax", [x], axis=1),
        Case("ReduceL2", [x, [1]]),
        Case("LayerNormalization", [x, row, row]),
        Case("Concat", [x, x], axis=2),
        Case("TopK", [x, [5]], outputs=2),
    ]
    batch = Batch.of(cases)
    batch.expected = batch.outputs(threads=1)
    batch.assert_expected(outputs=batch.outputs(threads=5))
