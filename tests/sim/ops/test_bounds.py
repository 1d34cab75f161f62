"""The plain operators' bounds, through `check`: they pass right results, and no wrong ones."""

import numpy as np
import pytest
from onnx import TensorProto

from support.helpers import OLD_ORT, random_array
from support.operators import Batch, Case, culprits, named_in

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SHAPE = (2, 6, 4, 96)
OPSET = 23

FUNCTIONS = """Abs Ceil Floor Round Sign Neg Reciprocal Sqrt Exp Log Sin Tanh Sigmoid Relu
    Softmax LogSoftmax""".split()  # noqa: SIM905
# ONNX Runtime has no float64 kernel for these.
NARROW_FUNCTIONS = """Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh Erf Gelu Elu Selu LeakyRelu
    HardSigmoid HardSwish Softplus Softsign Mish ThresholdedRelu Shrink Hardmax""".split()  # noqa: SIM905
REDUCTIONS = "Sum Mean Max Min L1 L2 SumSquare LogSum LogSumExp".split()  # noqa: SIM905


def ordinary(rng, shape):
    return rng.uniform(0.3, 0.9, shape)


def centred(rng, shape):
    x = rng.standard_normal(shape)
    return x - x.mean(-1, keepdims=True)


def offset(rng, shape):
    return rng.standard_normal(shape) + 30


def saturating(rng, shape):
    return rng.uniform(-110, 110, shape) * rng.choice([0.15, 1], shape)


def tiny(rng, shape):
    return rng.standard_normal(shape) * 1e-6


def huge(rng, shape):
    return rng.standard_normal(shape) * 1e4


def any_size(rng, shape):
    return rng.choice([-1, 1], shape) * 10 ** rng.uniform(-44, 38, shape)


def masked(rng, shape):
    return rng.standard_normal(shape) + rng.choice([0, -1e9], shape)


def special(rng, shape):
    rare = rng.choice([np.nan, np.inf, -np.inf, 0, -0.0], shape)
    return np.where(rng.random(shape) < 0.01, rare, rng.standard_normal(shape))


def floating_cases(spread, dtype):
    rng = np.random.default_rng(0)

    def values(*shape):
        return spread(rng, shape or SHAPE).astype(dtype)

    def weights(*shape):
        return rng.uniform(0.5, 2, shape).astype(dtype)

    def case(op_type, inputs, **attributes):
        return Case(op_type, inputs, OPSET, **attributes)

    x, narrow = values(), dtype != np.float64
    cases = [case(op_type, [x]) for op_type in FUNCTIONS + NARROW_FUNCTIONS * narrow]
    cases += [case(op_type, [x, values()]) for op_type in ("Add", "Mul", "Div", "Max", "Min")]
    cases += [case(f"Reduce{name}", [x, [axis]]) for name in REDUCTIONS for axis in (1, 3)]
    rows = rng.integers(0, 2, (5, 1))
    cases += [
        case("Sub", [x, 3 * weights(96)]),
        case("Mod", [x, weights(96)], fmod=1),
        case("Pow", [abs(x), weights(96) * 2]),
        case("Pow", [x, dtype(3)]),
        case("Sum", [x, values(), values(96)]),
        case("Clip", [x, dtype(-1), dtype(6)]),
        case("Softmax", [x], axis=1),
        case("CumSum", [x, -1]),
        case("ArgMax", [x], axis=-1),
        case("TopK", [x, [7]], outputs=2),
        case("LpNormalization", [x], p=1),
        case("LpNormalization", [x], axis=1),
        case("LayerNormalization", [x, weights(96), weights(96)], outputs=3),
        case("BatchNormalization", [x, weights(6), weights(6), values(6) / 4, weights(6)]),
        case("RMSNormalization", [x, weights(96)]),
        case("Softmax", [values(1, 50000)]),
        case("LogSoftmax", [values(1, 50000)]),
        case("CumSum", [values(5000), 0]),
    ]
    cases += [case("Cast", [x], to=to) for to in (1, 3, 6, 7, 9, 10, 11, 13)]
    if dtype != np.float16:
        cases.append(case("ScatterND", [x, rows, values(5, *SHAPE[1:])], reduction="add"))
        cases.append(case("Range", [dtype(0.3), dtype(90), dtype(0.7)]))
    if dtype == np.float32:
        statistics = [weights(6) for _ in range(4)]
        cases.append(case("BatchNormalization", [x, *statistics], outputs=3, training_mode=1))
        cases += [case("Celu", [x], alpha=2.0), case("MeanVarianceNormalization", [x])]
    if narrow:
        cases += [
            case("Gelu", [x], approximate="tanh"),
            case("PRelu", [x, weights(96)]),
            case("Mean", [x, values(), values(96)]),
            case("ReduceProd", [x, [1]]),
            case("InstanceNormalization", [x, weights(6), weights(6)]),
            case("GroupNormalization", [x, weights(6), weights(6)], num_groups=2),
            case("LRN", [x], size=3),
            case("Det", [values(40, 3, 3)]),
        ]
    return cases


SPREADS = [ordinary, centred, offset, saturating, tiny, huge, any_size, masked, special]


def real_faults(spread, dtype, old):
    """Where ONNX Runtime is wrong indeed."""
    faults = set()
    # It slides its window by subtraction, which cancels, and gives NaN after a large value.
    if spread in (huge, any_size, masked, special):
        faults.add("LRN")
    # These take the variance as E[x^2] - E[x]^2.
    if spread is offset and dtype == np.float32:
        faults |= {"GroupNormalization", "LayerNormalization"} if old else {"GroupNormalization"}
    # Erf(NaN) gives 1, and PRelu of an infinity NaN.
    if old and spread is special:
        faults |= {"Erf", "PRelu"}
    if old and dtype == np.float16 and spread in (any_size, masked):
        faults.add("PRelu")
    return faults


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64])
@pytest.mark.parametrize("spread", SPREADS)
def test_no_false_alarm(spread, dtype, ort_library):
    old = ort_library == OLD_ORT
    left_out = real_faults(spread, dtype, old) | ({"LpNormalization"} if old else set())
    cases = [case for case in floating_cases(spread, dtype) if case.op_type not in left_out]
    # Some of these values do leave the range of float16, and that is rightly blamed on the type.
    batch = Batch.of(cases)
    report = batch.check("--ort-library", ort_library)
    found = report["culprits"]
    assert report["verdict"] == ("mismatch" if found else "match")
    assert batch.cases_in([f for f in found if f["blame"] != "precision"]) == []
    for case in batch.cases_in(found):
        assert dtype == np.float16 or case.attributes.get("to") == TensorProto.FLOAT16, case
        assert not all(np.isfinite(y).all() for y in case.simulate()), case


def test_a_nan_from_values_that_nothing_rounded_is_no_fault_of_float16():
    assert culprits([Case("Sqrt", [np.float16([-1, 4])])]) == []


def test_the_faults_of_the_old_runtime_are_found():
    cases = [
        Case("Erf", [np.float32([np.nan] * 16)]),
        Case("PRelu", [np.float32([-np.inf] * 16), np.float32([0.5])]),
        Case("LRN", [np.float32([1e9, 1, 1, 1, 1]).reshape(1, 5, 1, 1)], size=3),
    ]
    assert culprits(cases, OLD_ORT) == cases


@pytest.mark.parametrize(("dtype", "factor"), [(np.float32, 1.001), (np.float16, 1.02)])
def test_a_small_error_in_ordinary_values_is_a_fault(dtype, factor):
    cases = floating_cases(ordinary, dtype)
    values = iter(Batch.of(cases).simulate())
    right = [[next(values) for _ in case.wanted] for case in cases]
    wrong = [[ys[0] * np.asarray(factor, ys[0].dtype), *ys[1:]] for ys in right]
    changed = [
        case
        for case, ys, zs in zip(cases, right, wrong, strict=True)
        if not np.array_equal(ys[0], zs[0], equal_nan=True)
    ]
    assert len(changed) > 70
    assert culprits(cases, results=right) == []
    assert culprits(cases, results=wrong) == changed


def test_a_mask_hides_no_fault_in_softmax():
    scores = random_array(8, 64)
    mask = np.where(np.arange(64) < 40, 0, -1e9).astype(np.float32)
    for op_type in ("Softmax", "LogSoftmax"):
        case = Case(op_type, [scores + mask])
        slightly_hot = Case(op_type, [scores * np.float32(1.001) + mask]).simulate()
        assert culprits([case], results=[slightly_hot]) == [case]


@pytest.mark.parametrize("mean", [1e3, 1e4])
def test_only_the_unstable_layer_normalization_is_a_fault(mean):
    x = random_array(16, 256) + np.float32(mean)
    case = Case("LayerNormalization", [x, np.ones(256, np.float32)])
    centre = x.mean(-1, keepdims=True)
    two_passes = ((x - centre) ** 2).mean(-1, keepdims=True)
    one_pass = (x * x).mean(-1, keepdims=True) - centre * centre
    stable, unstable = ((x - centre) / np.sqrt(abs(v) + 1e-5) for v in (two_passes, one_pass))
    assert culprits([case], results=[[stable]]) == []
    assert culprits([case], results=[[unstable]]) == [case]


def test_batch_normalization_may_be_folded():
    gain, bias, mean = random_array(3, 8) * np.float32([[1], [1], [1000]])
    x, variance = random_array(50, 8, seed=1) + mean, np.full(8, 0.5, np.float32)
    a = gain / np.sqrt(variance + np.float32(1e-5))
    case = Case("BatchNormalization", [x, gain, bias, mean, variance])
    assert culprits([case], results=[[x * a + (bias - mean * a)]]) == []


NAN = np.float32([np.nan, 1, 2])
TIED = np.float32([5, 1, 5, 3])


def test_an_omitted_limit_may_or_may_not_clip_infinity():
    case = Case("Clip", [np.float32([np.inf]), np.float32(0)])
    for result, faulty in [(np.inf, []), (np.finfo(np.float32).max, []), (0, [case])]:
        assert culprits([case], results=[[np.float32([result])]]) == faulty


# Each has a result that the specification leaves open, and one that it does not.
@pytest.mark.parametrize(
    ("case", "allowed", "wrong"),
    [
        (Case("Relu", [NAN]), [[0, 1, 2]], [[0, 1, 3]]),
        (Case("Max", [NAN, np.float32(1.5)]), [[1.5, 1.5, 2]], [[1.5, 1, 2]]),
        (Case("ArgMax", [NAN]), [[2]], [[3]]),
        (Case("Div", [[7, -7], [0, 2]]), [[-1, -3]], [[-1, -4]]),
        (Case("Cast", [np.float32([300, 2.9])], to=2), [[255, 2]], [[255, 3]]),
        (Case("Cast", [[1 + 2.0**-11 + 2.0**-40]], to=10), [[1]], [[1.02]]),
        (Case("TopK", [TIED, [3]], outputs=2), [[5, 5, 3], [2, 0, 3]], [[5, 5, 3], [2, 0, 1]]),
        (
            Case("TopK", [TIED, [3]], outputs=2, sorted=0),
            [[3, 5, 5], [3, 0, 2]],
            [[1, 5, 5], [1, 0, 2]],
        ),
        (Case("ScatterND", [TIED, [[1], [1]], NAN[1:]]), [[5, 1, 5, 3]], [[5, 1, 5, 2]]),
        (Case("Range", np.float32([0, 0.3, 0.1])), [[0, 0.1, 0.2, 0.3]], [[0, 0.1, 0.25]]),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_what_is_left_open_is_a_note(case, allowed, wrong):
    types = [y.dtype for y in case.simulate()]
    allowed, wrong = ([*map(np.array, outputs, types)] for outputs in (allowed, wrong))
    report = case.check(recorded=allowed)
    assert (report["verdict"], named_in(report["notes"])) == ("match", {f"{case.op_type}_0"})
    assert culprits([case], results=[wrong]) == [case]


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "ReduceMean"])
def test_a_running_sum_of_equal_terms_passes_but_a_larger_error_does_not(op_type):
    flat = np.full((1, 1, 96, 96), 0.7, np.float32)
    running = np.cumsum(flat, dtype=np.float32)[-1] / np.float32(flat.size)
    drift, case = running - flat.flat[0], Case(op_type, [flat])
    assert abs(drift) > 400 * 2**-24
    for result, guilty in (running, []), (running + drift, [case]):
        assert culprits([case], results=[[np.full((1, 1, 1, 1), result)]]) == guilty
