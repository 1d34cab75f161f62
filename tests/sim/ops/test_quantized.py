"""Quantisation, and the operators on quantised values, against NumPy and ONNX Runtime."""

import itertools

import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from support.helpers import NEW_ORT, OLD_ORT
from support.operators import MICROSOFT, Batch, Case, codes, floats, named_in, pick

# Without VNNI, ONNX Runtime adds pairs of 8-bit products in 16 bits; weights this small are safe.
WEIGHT_LIMIT = 63


def steps(rng, *shape, size=0.05):
    return (size * rng.uniform(0.5, 1.5, shape)).astype(np.float32)


def triple(rng, dtype, *shape, each=(), limit=None):
    return [
        codes(rng, dtype, *shape, limit=limit),
        steps(rng, *each),
        codes(rng, dtype, *each, limit=40),
    ]


def target(rng, dtype, size):
    return [steps(rng, size=size), np.array(128 if dtype == np.uint8 else 3, dtype)]


def linear_batch():
    rng, batch = np.random.default_rng(0), Batch(21)
    for dtype, axis, size in itertools.product(
        [np.uint8, np.int8, np.int16, np.uint16], [0, 1, -1], [None, 0, 2, 3]
    ):
        x, shape = 4 * floats(rng, 5, 4, 70), [5, 4, 70]
        shape[axis] = -(-shape[axis] // (size or 1))
        shape = [] if size is None else shape if size else [shape[axis]]
        scale, zero = steps(rng, *shape), codes(rng, dtype, *shape, limit=100)
        spread = [scale, zero.astype(np.float32)]
        if size:
            spread = [p.repeat(size, axis).take(range(x.shape[axis]), axis) for p in spread]
        elif shape:
            spread = [np.moveaxis(p[:, None, None], 0, axis) for p in spread]
        limits = np.iinfo(dtype)
        y = np.clip(np.rint(x / spread[0]) + spread[1], limits.min, limits.max).astype(dtype)
        options = {"axis": axis, "block_size": size or 0}
        batch.add("QuantizeLinear", [x, scale, zero], y, **options)
        batch.add("DequantizeLinear", [y, scale, zero], (y - spread[1]) * spread[0], **options)
    return batch


def test_quantize_and_dequantize():
    batch = linear_batch()
    batch.assert_expected()
    batch.assert_bounds_are_tight(1e-5, batch.expected)


def test_runtime_passes_quantize_and_dequantize(ort_library):
    batch, rng = linear_batch(), np.random.default_rng(1)
    for x in [floats(rng, 300), np.abs(floats(rng, 9)), np.float32([-1, 0.3, 1]), np.zeros(3, "f")]:
        batch.add("DynamicQuantizeLinear", [x], outputs=3)
    for op_type, x in [
        ("QuantizeLinear", floats(rng, 2, 3)),
        ("DequantizeLinear", codes(rng, "i2", 2, 3)),
    ]:
        batch.add(op_type, [x, steps(rng, 3), codes(rng, "i2", 3)], axis=1, domain=MICROSOFT)
    batch.assert_runtime_passes(ort_library)


def assert_only_the_old_runtime_fails(batch):
    batch.assert_expected()
    batch.assert_runtime_passes(NEW_ORT)
    report = batch.check_runtime(OLD_ORT)
    assert (report["blame"], named_in(report["culprits"])) == (["runtime"], {batch.nodes[0].name})


def test_old_runtime_truncates_float16_where_it_should_round():
    batch = Batch(21)
    x = np.float16([0.2, 0.8, 1.7, -2.9])
    batch.add("QuantizeLinear", [x, np.float16(1), np.int8(0)], np.int8([0, 1, 2, -3]))
    assert_only_the_old_runtime_fails(batch)


def test_old_runtimes_int8_softmax_wraps_a_certainty_to_zero():
    batch = Batch(17, MICROSOFT)
    inputs = [
        np.int8([[100, -100]]),
        np.float32(0.1),
        np.int8(0),
        np.float32(1 / 256),
        np.int8(-128),
    ]
    batch.add("QLinearSoftmax", inputs, np.int8([[127, -128]]), axis=-1, opset=13)
    assert_only_the_old_runtime_fails(batch)


def test_the_quotient_is_a_float32():
    x, scale = np.float32([0.25, 0.35, 0.45, 0.55, 0.65, 0.75]), np.float32(0.1)
    wanted = np.rint(x / scale)
    assert (wanted != np.rint(x.astype(np.float64) / scale)).any()
    batch = Batch(13)
    batch.add("QuantizeLinear", [x, scale], wanted.astype(np.uint8))
    batch.assert_expected()


@pytest.mark.parametrize(("x", "verdict"), [(2.5, "match"), (2.4999, "mismatch")])
def test_a_step_may_flip_only_at_a_tie(x, verdict):
    batch = Batch(13)
    (y,) = batch.add("QuantizeLinear", [np.float32([x]), np.float32(1)])
    report = batch.check(recorded={y: np.uint8([3])})
    assert report["verdict"] == verdict
    assert named_in(report["notes"] + report["culprits"]) == {"QuantizeLinear_0"}


def add_products(batch, rng, left, right):
    for each, shape in itertools.product([(), (6,)], [(5, 33), (2, 5, 33)]):
        a, b = triple(rng, left, *shape), triple(rng, right, 33, 6, each=each, limit=WEIGHT_LIMIT)
        bias = pick(rng, None, floats(rng, 6))
        batch.add("MatMulInteger", [a[0], b[0], a[2], b[2]], domain="")
        batch.add("QLinearMatMul", a + b + target(rng, left, 2), domain="")
        batch.add("MatMulIntegerToFloat", [a[0], b[0], a[1], b[1], a[2], b[2], bias])
        batch.add("DynamicQuantizeMatMul", [floats(rng, *shape), *b, bias])
    for flip_a, flip_b, quantised in itertools.product([0, 1], repeat=3):
        a = triple(rng, left, *((33, 5) if flip_a else (5, 33)))
        b = triple(rng, right, *((6, 33) if flip_b else (33, 6)), each=(6,), limit=WEIGHT_LIMIT)
        c = codes(rng, np.int32, *pick(rng, (6,), (5, 6), (5, 1)), limit=9000)
        inputs = [*a, *b, c, *(target(rng, left, 2) if quantised else [])]
        batch.add("QGemm", inputs, transA=flip_a, transB=flip_b, alpha=0.7)


def add_convolutions(batch, rng, left, right):
    for rank, group, each in itertools.product([1, 2, 3], [1, 4], [(), (8,)]):
        x = triple(rng, left, 2, 4, *[7] * rank)
        w = triple(rng, right, 8, 4 // group, *[3] * rank, each=each, limit=WEIGHT_LIMIT)
        w[2] = np.full_like(w[2], 5)
        options = {
            "group": group,
            "pads": rng.integers(0, 3, 2 * rank).tolist(),
            "strides": rng.integers(1, 3, rank).tolist(),
            "dilations": rng.integers(1, 3, rank).tolist(),
        }
        rest = [*w, *target(rng, left, 2), codes(rng, np.int32, 8, limit=9000)]
        batch.add("QLinearConv", x + rest, domain="", **options)
        batch.add(
            "QLinearConv",
            [np.moveaxis(x[0], 1, -1).copy(), *x[1:], *rest],
            channels_last=1,
            **options,
        )
        if left == right == np.uint8 and not each:
            batch.add("ConvInteger", [x[0], w[0], x[2], w[2]], domain="", **options)


def add_qlinear(batch, rng, dtype):
    for shape in [(2, 4, 9, 9), (4, 1, 9), ()]:
        a, b = triple(rng, dtype, 2, 4, 9, 9), triple(rng, dtype, *shape)
        batch.add("QLinearAdd", b + a + target(rng, dtype, 0.1))
        batch.add("QLinearMul", a + b + target(rng, dtype, 0.5))
        batch.add("QLinearWhere", [rng.random((9, 1)) < 0.5, *a, *b, *target(rng, dtype, 0.1)])
    unit = [np.float32(1 / 256), np.array(np.iinfo(dtype).min, dtype)]
    batch.add("QLinearSigmoid", a + unit)
    batch.add("QLinearLeakyRelu", a + target(rng, dtype, 0.1), alpha=0.2)
    for axis, opset in itertools.product([1, -1], [11, 13]):
        batch.add("QLinearSoftmax", [a[0], np.float32(0.01), a[2], *unit], axis=axis, opset=opset)
        batch.add(
            "QLinearConcat", target(rng, dtype, 0.1) + a + triple(rng, dtype, 2, 4, 9, 9), axis=axis
        )
    for last, padded in itertools.product([0, 1], repeat=2):
        inputs = a + target(rng, dtype, 0.05)
        window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
        batch.add(
            "QLinearAveragePool", inputs, channels_last=last, count_include_pad=padded, **window
        )
        batch.add("QLinearGlobalAveragePool", inputs, channels_last=last)


def operator_batch():
    rng, batch = np.random.default_rng(2), Batch(17, MICROSOFT)
    for left, right in [(np.uint8, np.uint8), (np.uint8, np.int8), (np.int8, np.int8)]:
        add_products(batch, rng, left, right)
        add_convolutions(batch, rng, left, right)
    add_qlinear(batch, rng, np.uint8)
    add_qlinear(batch, rng, np.int8)
    return batch


def test_runtime_passes_operators(ort_library):
    operator_batch().assert_runtime_passes(ort_library)


def test_operator_bounds_are_tight():
    operator_batch().assert_bounds_are_tight(error=1e-4)


def test_zero_points_for_each_row_and_column():
    rng, batch = np.random.default_rng(3), Batch(17)
    a, b = codes(rng, np.uint8, 2, 4, 4), codes(rng, np.int8, 2, 4, 4)
    rows, columns = codes(rng, np.uint8, 2, 4, 1), codes(rng, np.int8, 2, 1, 4)
    wanted = (a.astype(np.int32) - rows) @ (b.astype(np.int32) - columns)
    batch.add("MatMulInteger", [a, b, rows, columns], wanted)
    batch.add("MatMulInteger", [a[0], b[0], rows[0, :, 0], columns[0, 0]], wanted[0])
    batch.assert_expected()


def packed_weight(rng, k, n, bits, size, zeros, dtype=np.float32):
    blocks = -(-k // size)
    weight = [
        codes(rng, np.uint8, n, blocks, size * bits // 8),
        steps(rng, n, blocks).astype(dtype),
    ]
    if zeros == "packed":
        return [*weight, codes(rng, np.uint8, n, -(-blocks * bits // 8))]
    return [*weight, rng.uniform(0, 2**bits, (n, blocks)).astype(dtype) if zeros else None]


def nbits_batch(level, dtype=np.float32):
    rng, batch = np.random.default_rng(4), Batch(21, MICROSOFT)
    kinds = [(4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed")]
    kinds += [(2, None)] if dtype == np.float32 else []
    for (bits, zeros), (k, size) in itertools.product(kinds, [(48, 16), (100, 32), (2048, 128)]):
        n = 150 if k > 100 else 7
        inputs = [
            floats(rng, 2, 3, k, dtype=dtype),
            *packed_weight(rng, k, n, bits, size, zeros, dtype),
        ]
        bias = pick(rng, [], [None, floats(rng, n, dtype=dtype)])
        batch.add(
            "MatMulNBits", inputs + bias, K=k, N=n, bits=bits, block_size=size, accuracy_level=level
        )
    return batch


@pytest.mark.parametrize(
    ("level", "dtype"), [(0, np.float32), (4, np.float32), (0, np.float16), (4, np.float16)]
)
def test_runtime_passes_matmul_nbits(ort_library, level, dtype):
    nbits_batch(level, dtype).assert_runtime_passes(ort_library)


@pytest.mark.parametrize(("level", "error"), [(0, 1e-3), (4, 0.1)])
def test_matmul_nbits_bounds_follow_the_accuracy_level(level, error):
    nbits_batch(level).assert_bounds_are_tight(error=error)


def test_int8_arithmetic_that_was_not_asked_for_is_a_fault():
    coarse = nbits_batch(4)
    report = nbits_batch(0).check(recorded=coarse.on_ort())
    assert "MatMulNBits_0" in named_in(report["culprits"])


def test_gather_block_quantized(ort_library):
    rng, batch = np.random.default_rng(5), Batch(21, MICROSOFT)
    for bits, zeros in itertools.product([4, 8], [False, True]):
        inputs = [
            codes(rng, np.uint8, 9, 64 * bits // 8),
            np.array([[0, -1], [4, 4]]),
            steps(rng, 9, 4),
        ]
        inputs += [codes(rng, np.uint8, 9, 4 * bits // 8)] if zeros else []
        batch.add("GatherBlockQuantized", inputs, bits=bits, block_size=16)
    batch.assert_runtime_passes(ort_library)


def test_packed_formats_are_the_references():
    rng, batch = np.random.default_rng(6), Batch(29)
    for name, kind in GGUF_FORMATS.items():
        elements, size = GGUF_BLOCK_SIZES[kind]
        if not name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
            batch.add(
                "DequantizePacked",
                [codes(rng, np.uint8, 8 * size)],
                format=name,
                shape=[4, 2 * elements],
            )
    batch.expect_reference()
    batch.assert_expected()


@pytest.mark.parametrize(
    ("op_type", "inputs", "options", "message"),
    [
        (
            "QLinearSigmoid",
            [np.uint8([1]), np.float32(1), None, np.float32(1)],
            {"fast": 1},
            "attribute fast",
        ),
        ("QLinearSigmoid", [np.uint8([1]), np.float32(1)], {}, "input 3 is missing"),
        (
            "QLinearSigmoid",
            [np.float32([1]), np.float32(1), None, np.float32(1)],
            {},
            "cannot be float32",
        ),
        (
            "DequantizeLinear",
            [np.uint8([[1, 2]]), np.float32([1, 2, 3])],
            {},
            "does not fit axis 1",
        ),
        (
            "MatMulNBits",
            [np.zeros((1, 16), "f"), np.zeros(7, np.uint8), np.float32([1])],
            {"K": 16, "N": 1, "block_size": 16},
            "B has 7 values, but needs 8",
        ),
    ],
)
def test_bad_input_is_named(op_type, inputs, options, message):
    batch = Batch(21, MICROSOFT)
    batch.add(op_type, inputs, **options)
    assert message in batch.error()


def bnb4_weight(rng, k, n, size):
    return [codes(rng, np.uint8, (n * k + 1) // 2), steps(rng, -(-n * k // size))]


def test_matmul_bnb4(ort_library):
    rng, batch = np.random.default_rng(7), Batch(21, MICROSOFT)
    for kind, (k, n, size) in itertools.product([0, 1], [(33, 7, 16), (2048, 150, 64)]):
        inputs = [floats(rng, 2, 3, k), *bnb4_weight(rng, k, n, size)]
        batch.add("MatMulBnb4", inputs, K=k, N=n, block_size=size, quant_type=kind)
    batch.assert_runtime_passes(ort_library).assert_bounds_are_tight()


def test_matmul_bnb4_without_the_transpose():
    """ONNX Runtime's CPU kernel gets this wrong, so it only unpacks the weight here."""
    rng, options = np.random.default_rng(8), {"K": 33, "N": 7, "block_size": 16, "quant_type": 1}
    a, weight = floats(rng, 4, 7), bnb4_weight(rng, 33, 7, 16)
    unpacking = Case("MatMulBnb4", [np.eye(33, dtype="f4"), *weight], domain=MICROSOFT, **options)
    (transposed,) = unpacking.on_ort().values()
    case = Case("MatMulBnb4", [a, *weight], domain=MICROSOFT, transB=0, **options)
    case.gives(a @ transposed.T, tolerance=1e-6).assert_bounds_are_tight(1e-4)


@pytest.mark.parametrize("kind", [0, 1], ids=["FP4", "NF4"])
def test_the_tables_of_bnb4_are_the_runtimes_to_the_bit(kind):
    inputs = [np.ones((1, 1), "f4"), (np.arange(8) * 34 + 1).astype(np.uint8), np.float32([1])]
    case = Case("MatMulBnb4", inputs, domain=MICROSOFT, K=1, N=16, block_size=16, quant_type=kind)
    assert len(np.unique(case.agrees_with_ort(tolerance=0).simulate()[0])) >= 15


def test_quantized_embeddings(ort_library):
    rng, batch = np.random.default_rng(8), Batch(21, MICROSOFT)
    for dtype, segments, masked in itertools.product(
        [np.uint8, np.int8], [False, True], [False, True]
    ):
        parts = [triple(rng, dtype, *shape) for shape in [(30, 16), (9, 16), (2, 16), (16,), (16,)]]
        parts[2] = parts[2] if segments else [None] * 3
        tables, scales, zeros = zip(*parts, strict=True)
        ids, kinds = (rng.integers(0, n, (2, 6), np.int32) for n in (30, 2))
        mask = np.int32([[1] * 6, [1] * 4 + [0] * 2]) if masked else None
        inputs = [ids, kinds if segments else None, *tables, mask, *scales, *zeros]
        batch.add("QEmbedLayerNormalization", inputs, outputs=2, epsilon=1e-5)
    batch.assert_runtime_passes(ort_library).assert_bounds_are_tight(1e-4)
