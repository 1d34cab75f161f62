"""Elementwise operators and casts, against NumPy, Python's integers and ONNX Runtime."""

import math

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from support.operators import Case, assert_close, assert_gives, assert_like_ort

FLOATS = [np.float16, np.float32, np.float64]
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, np.inf, -np.inf, np.nan]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def draw(rng, shape, dtype):
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    return np.asarray(rng.standard_normal(shape) * 3).astype(dtype)


def broadcastable(rng, count):
    """Shapes of any rank up to 5; now and then one is empty, or has rows longer than a stretch."""
    whole = rng.choice([0, 1, 2, 3, 5], rng.integers(0, 6), p=[0.04, 0.16, 0.3, 0.3, 0.2])
    if len(whole) == 2:
        whole[-1] = 1500
    shapes = [whole[rng.integers(0, len(whole) + 1) // 2 :] for _ in range(count)]
    return [tuple(np.where(rng.random(len(shape)) < 0.3, 1, shape)) for shape in shapes]


def edges(dtype):
    limits = np.iinfo(dtype)
    values = {limits.min, limits.min + 1, -7, -2, -1, 0, 1, 2, 7, limits.max - 1, limits.max}
    return np.array(sorted(v for v in values if v >= limits.min), dtype)


def by_python(function, a, b):
    """In unbounded integers, wrapped at the end."""
    exact = [[function(int(x), int(y)) % 2**64 for y in b] for x in a]
    return np.array(exact, np.uint64).astype(a.dtype)


BINARY = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Max": np.maximum,
    "Min": np.minimum,
    "Equal": np.equal,
    "Less": np.less,
    "Greater": np.greater,
    "LessOrEqual": np.less_equal,
    "GreaterOrEqual": np.greater_equal,
}
BITWISE = {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor}


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_binary_operators_broadcast_and_round_as_numpy(dtype):
    rng = np.random.default_rng(1)
    functions = BINARY | ({"Div": np.divide} if dtype in FLOATS else BITWISE)
    pairs = []
    for op_type, function in [*functions.items()] * 3:
        a, b = (draw(rng, shape, dtype) for shape in broadcastable(rng, 2))
        pairs.append((Case(op_type, [a, b]), function(a, b)))
    assert_gives(pairs)


def test_variadic_operators_and_where_broadcast():
    rng = np.random.default_rng(2)
    pairs = []
    for count in [1, 2, 3, 5] * 4:
        xs = [draw(rng, shape, np.float64) for shape in broadcastable(rng, count)]
        stacked = np.stack(np.broadcast_arrays(*xs))
        for op_type in ("Sum", "Mean", "Max", "Min"):
            pairs.append((Case(op_type, xs), getattr(stacked, op_type.lower())(axis=0)))
        c, a, b = (draw(rng, shape, np.int64) for shape in broadcastable(rng, 3))
        pairs.append((Case("Where", [c > 0, a, b]), np.where(c > 0, a, b)))
    words = np.array(["a", "", "bc"], object)
    pairs.append((Case("Equal", [words[:, None], words]), np.eye(3, dtype=bool)))
    chosen = np.array(["a", "a", "bc"], object)
    pairs.append((Case("Where", [[True, False, True], words, words[:1]]), chosen))
    assert_gives(pairs, atol=1e-14)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_and_shifts_at_the_edges(dtype):
    def truncated(x, y):
        return y and abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    bits = np.iinfo(dtype).bits
    a = edges(dtype)
    by = np.concatenate([a, np.array([bits - 1, bits], dtype)])
    expected = [
        ("Div", {}, truncated),
        ("Mod", {}, lambda x, y: y and x % y),
        ("Mod", {"fmod": 1}, lambda x, y: y and x - truncated(x, y) * y),
        ("BitShift", {"direction": "LEFT"}, lambda x, y: x << y if 0 <= y < bits else 0),
        ("BitShift", {"direction": "RIGHT"}, lambda x, y: x >> (y if 0 <= y < bits else bits)),
    ]
    pairs = [
        (Case(op_type, [a[:, None], by], opset=28, **attributes), by_python(function, a, by))
        for op_type, attributes, function in expected
    ]
    pairs += [
        (Case("Abs", [a], opset=28), np.abs(a)),
        (Case("Sign", [a], opset=28), np.sign(a)),
        (Case("BitwiseNot", [a], opset=28), ~a),
        (Case("Clip", [a, a[1], a[-2]], opset=28), np.clip(a, a[1], a[-2])),
    ]
    assert_gives(pairs)


def test_integer_powers_are_exact():
    bases, exponents = (
        np.array([-3, -1, 0, 1, 3, 2**31 + 1]),
        np.array([0, 1, 2, 39, 64, 2**62 + 1]),
    )
    expected = by_python(lambda x, y: pow(x, y, 2**64), bases, exponents)
    assert_gives(
        [
            (Case("Pow", [bases[:, None], exponents]), expected),
            (Case("Pow", [[-1, 1, 2, -1], [-3, -3, -1, -2]]), np.array([-1, 1, 0, 1])),
            (Case("Pow", [[3, 10], np.float32([39, 0.5])]), np.array([3**39, 3])),
            (Case("Pow", [np.float32([-2, 4]), [3, -1]]), np.float32([-8, 0.25])),
        ]
    )


def softplus(x):
    return np.logaddexp(x, 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


UNARY = {
    **{name: getattr(np, name.lower()) for name in ("Abs", "Ceil", "Floor", "Round", "Sign")},
    **{name: getattr(np, name.lower()) for name in ("Exp", "Expm1", "Log", "Log1p", "Sqrt")},
    **{name: getattr(np, name.lower()) for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan")},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Erf": np.vectorize(math.erf),
    "Gelu": lambda x: x * np.vectorize(math.erfc)(-x / math.sqrt(2)) / 2,
    "Sigmoid": sigmoid,
    "Swish": lambda x: x * sigmoid(x),
    "Softplus": softplus,
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "Softsign": lambda x: x / (1 + abs(x)),
    "Relu": lambda x: np.maximum(x, 0),
    "Elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float16, 0), (np.float32, 0), (np.float64, 1e-11)])
def test_functions_are_rounded_once_from_float64(dtype, rtol):
    rng = np.random.default_rng(3)
    sizes = np.repeat([1e-9, 1e-3, 1, 10, 200], 300)
    x = np.concatenate([SPECIAL, rng.standard_normal(sizes.size) * sizes]).astype(dtype)
    pairs = [
        (Case(op_type, [x], opset=29), function(x.astype(np.float64)).astype(dtype))
        for op_type, function in UNARY.items()
    ]
    assert_gives(pairs, rtol, atol=np.finfo(dtype).smallest_subnormal * 1000 * (rtol > 0))


def test_floating_remainders():
    a = np.array([*SPECIAL, 7.25, -7.25, 1e30], np.float32)
    assert_gives(
        [
            (Case("Mod", [a[:, None], a], opset=28, fmod=1), np.fmod(a[:, None], a)),
            (Case("Mod", [a[:, None], a], opset=28), np.mod(a[:, None], a)),
        ]
    )


@pytest.mark.parametrize("opset", [10, 22])
def test_parameters_of_activations(opset):
    rng = np.random.default_rng(4)
    x = draw(rng, (3, 4, 50), np.float32)
    cases = [
        Case("LeakyRelu", [x], opset, alpha=-0.3),
        Case("Elu", [x], opset, alpha=0.4),
        Case("Selu", [x], opset),
        Case("Selu", [x], opset, alpha=0.5, gamma=3.0),
        Case("HardSigmoid", [x], opset, alpha=-0.4, beta=0.1),
        Case("ThresholdedRelu", [x], opset, alpha=-0.7),
        Case("Shrink", [x], opset, lambd=1.2, bias=-0.4),
        Case("PRelu", [x, draw(rng, (4, 1), np.float32)], opset),
    ]
    low, high = np.float32(-1), np.float32(2)
    if opset < 11:
        cases += [Case("Clip", [x], opset, min=-1.0), Case("Clip", [x], opset, min=0.1, max=2.0)]
    else:
        cases += [Case("Clip", [x, *ends], opset) for ends in ([low], [None, high], [high, low])]
        cases += [Case("Celu", [x], opset, alpha=2.5), Case("Gelu", [x], opset, approximate="tanh")]
    assert_like_ort(cases, 1e-5, 1e-6)


def test_broadcasting_before_opset_7_follows_the_axis():
    a, b = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4), np.float32([1, 2, 3])
    assert_gives(
        [
            (Case("Sub", [a, b], opset=6, broadcast=1, axis=1), a - b[:, None]),
            (Case("Mul", [a, a[0]], opset=6, broadcast=1), a * a[0]),
            (Case("PRelu", [a, b], opset=6), np.where(a < 0, a * b[:, None], a)),
        ]
    )


def cast(x, dtype, opset=25, **attributes):
    return Case("Cast", [x], opset, to=type_number(dtype), **attributes)


def test_casts_between_plain_types():
    rng = np.random.default_rng(5)
    pairs = []
    for source in FLOATS + INTEGERS:
        for target in [*FLOATS, *INTEGERS, np.bool_]:
            x = draw(rng, 40, source)
            if source in FLOATS:
                x = abs(x) if np.dtype(target).kind == "u" else x
            pairs.append((cast(x, target), x.astype(target)))
    assert_gives(pairs)


def test_large_integers_are_rounded_once():
    """Through a double, the first would become a tie and go down to even."""
    x = np.array([2**60 + 2**36 + 1, 2**60 + 2**36, -(2**60) - 2**36 - 1])
    assert_gives(
        [
            (cast(x, np.float32), np.float32([2**60 + 2**37, 2**60, -(2**60) - 2**37])),
            (cast(np.float64([2**63 + 2048]), np.uint64), np.uint64([2**63 + 2048])),
        ]
    )


@pytest.mark.parametrize(
    "name",
    [
        "bfloat16",
        "float8_e4m3fn",
        "float8_e4m3fnuz",
        "float8_e5m2",
        "float8_e5m2fnuz",
        "float4_e2m1fn",
    ],
)
def test_every_float16_to_a_narrow_type(name):
    dtype = getattr(ml_dtypes, name)
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    x = x[~np.isnan(x)]
    largest = np.inf if name == "bfloat16" else float(ml_dtypes.finfo(dtype).max)
    assert_gives(
        [
            (cast(x, dtype, saturate=0), x.astype(dtype)),
            (cast(x, dtype), np.clip(x, -largest, largest).astype(dtype)),
        ]
    )


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("up", [1, 2, 2, 2, 0.5]), ("down", [1, 1, 1, 1, 0.25]), ("nearest", [1, 1, 2, 2, 0.25])],
)
def test_rounding_to_powers_of_two(mode, expected):
    x, dtype = np.float32([1, 1.25, 1.5, 1.75, 0.3, 0, np.inf]), ml_dtypes.float8_e8m0fnu
    assert_gives(
        [
            (cast(x, dtype, round_mode=mode), np.array([*expected, 2.0**-127, 2.0**127], dtype)),
            (
                cast(x, dtype, round_mode=mode, saturate=0),
                np.array([*expected, np.nan, np.nan], dtype),
            ),
        ]
    )


def test_strings_and_numbers():
    def text(*items):
        return np.array(items, object)

    reals = text("3.14", "1E8", "-inf", "+INF", "nAn")
    assert_gives(
        [
            (cast(reals, np.float32), np.float32([3.14, 1e8, -np.inf, np.inf, np.nan])),
            (
                cast(text("9007199254740993", "-4", "100.5"), np.int64),
                np.array([2**53 + 1, -4, 100]),
            ),
            (cast(text(str(2**64 - 1)), np.uint64), np.uint64([2**64 - 1])),
            (cast(np.uint64([2**64 - 1]), object), text(str(2**64 - 1))),
            (cast(np.float32([0.1, 314.15926, -np.inf]), object), text("0.1", "314.15927", "-INF")),
        ]
    )
    assert '"Hello" is not a number' in cast(text("Hello"), np.float32).error()


def test_bit_cast_keeps_the_payload_of_a_nan():
    bits = np.uint32([0x7F800001, 0xFFC12345, 0x3F800000])
    [floats] = Case("BitCast", [bits], opset=26, to=TensorProto.FLOAT).outputs_of_command().values()
    assert_close([floats.view(np.uint32)], [bits])


def test_mismatched_operands_are_refused():
    a = np.zeros((2, 3), np.float32)
    assert "[2,3] and [2]" in Case("Add", [a, a[:, 0]]).error()
    assert "int32" in Case("Mul", [a, a.astype(np.int32)]).error()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_16_bit_float_widens_and_rounds(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    y = np.random.default_rng(6).permutation(x)
    exact = x.astype(np.float32), y.astype(np.float32)
    assert_gives(
        [
            (cast(x, np.float32), exact[0]),
            (Case("Add", [x, y], 25), (exact[0] + exact[1]).astype(dtype)),
            (Case("Div", [x, dtype(4)], 25), (exact[0] / 4).astype(dtype)),
        ]
    )
