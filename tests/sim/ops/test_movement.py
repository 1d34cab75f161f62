"""Shape, movement and indexing operators, against NumPy and ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

from support.operators import Case, assert_gives, assert_like_ort

TYPES = [np.float32, np.float16, np.int64, np.uint8, np.bool_, np.complex64, object, ml_dtypes.int4]
MOST, LEAST = 2**63 - 1, -(2**63)
ROUNDS = 12


def tensor(rng, dtype=np.float32, shape=None, least_rank=1, least_size=0):
    if shape is None:
        sizes = [least_size, 1, 2, 3, 4, 5]
        shape = rng.choice(sizes, rng.integers(least_rank, 5), p=[0.05, 0.15, *[0.2] * 4])
    numbers = np.asarray(rng.integers(0, 8 if dtype is ml_dtypes.int4 else 200, tuple(shape)))
    if dtype is object:
        return numbers.astype(str).astype(object)
    return np.asarray(numbers % 2 if dtype is np.bool_ else numbers).astype(dtype)


def some_axis(rng, x):
    return int(rng.integers(-x.ndim, x.ndim))


def some_axes(rng, rank):
    axes = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    return axes - rank * rng.integers(0, 2, len(axes))


def moved(rng, dtype):
    x = tensor(rng, dtype)
    axis, perm = some_axis(rng, x), rng.permutation(x.ndim).tolist()
    yield Case("Transpose", [x], perm=perm), x.transpose(perm)
    yield Case("Transpose", [x]), x.T
    repeats = rng.integers(0, 4, x.ndim)
    yield Case("Tile", [x, repeats]), np.tile(x, repeats)
    shape = np.array([2, *(3 if size == 1 else 1 for size in x.shape)])
    yield Case("Expand", [x, shape]), np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))
    cuts = np.sort(rng.integers(0, x.shape[axis] + 1, 2))
    parts = np.split(x, cuts, axis)
    yield Case("Split", [x, [p.shape[axis] for p in parts]], outputs=3, axis=axis), parts
    yield Case("Concat", parts[::-1], axis=axis), np.concatenate(parts[::-1], axis)
    added = some_axes(rng, x.ndim + 2)[:2]
    added = np.array([0, -1]) if len(added) < 2 else added
    yield Case("Unsqueeze", [x, added]), np.expand_dims(x, tuple(added))
    yield Case("Squeeze", [np.expand_dims(x, tuple(added)), added]), x
    yield Case("Squeeze", [x]), x.squeeze()
    rows, columns = np.prod(x.shape[:axis], dtype=int), np.prod(x.shape[axis:], dtype=int)
    yield Case("Flatten", [x], axis=axis), x.reshape(rows, columns)
    yield Case("Shape", [x], start=axis, end=9), np.array(x.shape[axis:], np.int64)
    if x.size:
        yield Case("Reshape", [x, [0, -1, 1]]), x.reshape(len(x), -1, 1)


def picked(rng, dtype):
    x = tensor(rng, dtype, least_size=1)
    axis = some_axis(rng, x)
    size = x.shape[axis]
    indices = np.asarray(rng.integers(-size, size, tuple(rng.integers(0, 4, rng.integers(0, 3)))))
    taken = np.asarray(np.take(x, indices, axis), x.dtype)
    yield Case("Gather", [x, indices.astype(np.int32)], axis=axis), taken
    shape = list(x.shape)
    shape[axis] = 6
    indices = rng.integers(-size, size, shape)
    yield Case("GatherElements", [x, indices], axis=axis), np.take_along_axis(x, indices, axis)
    depth = rng.integers(1, x.ndim + 1)
    tuples = np.stack([rng.integers(-n, n, (2, 3)) for n in x.shape[:depth]], -1)
    yield Case("GatherND", [x, tuples]), x[tuple(np.moveaxis(tuples, -1, 0))]
    mask = rng.random(rng.integers(1, size + 1)) < 0.6
    yield Case("Compress", [x, mask], axis=axis), np.compress(mask, x, axis)
    yield Case("Compress", [x, mask]), np.compress(mask, x)
    rows = rng.permutation(len(x))[:2]
    updates, expected = tensor(rng, dtype, x[rows].shape), x.copy()
    expected[rows] = updates
    yield Case("ScatterND", [x, rows[:, None] - len(x), updates]), expected
    indices = np.take(np.argsort(rng.random(x.shape), axis), [0], axis)
    updates, expected = tensor(rng, dtype, indices.shape), x.copy()
    np.put_along_axis(expected, indices, updates, axis)
    yield Case("ScatterElements", [x, indices, updates], axis=axis), expected


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("family", [moved, picked])
def test_as_numpy(family, dtype):
    rng = np.random.default_rng(TYPES.index(dtype))
    pairs = [pair for _ in range(ROUNDS // 2) for pair in family(rng, dtype)]
    if dtype is ml_dtypes.int4:
        takes_int4 = ("Transpose", "Unsqueeze", "Squeeze", "Flatten", "Shape", "Reshape")
        pairs = [pair for pair in pairs if pair[0].op_type in takes_int4]
        pairs.append((Case("Identity", [x := tensor(rng, dtype)]), x))
    assert_gives(pairs)


def test_large_transposes():
    rng = np.random.default_rng(1)
    shapes = [((167, 131), [1, 0]), ((2, 45, 3, 70), [0, 2, 3, 1]), ((33, 2, 300), [2, 1, 0])]
    xs = [(tensor(rng, dtype, shape), perm) for shape, perm in shapes for dtype in TYPES[:4]]
    assert_gives((Case("Transpose", [x], perm=perm), x.transpose(perm)) for x, perm in xs)


def test_slices():
    rng = np.random.default_rng(2)
    pairs = []
    for _ in range(150):
        x = tensor(rng)
        axes = some_axes(rng, x.ndim)
        starts, ends = rng.choice([LEAST, MOST, *range(-6, 7)], (2, len(axes)))
        steps = rng.choice([LEAST, MOST, -2, -1, -1, 1, 1, 1, 2, 3], len(axes))
        index = [slice(None)] * x.ndim
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            # Going backwards, the specification clamps the start to 0, where NumPy gives nothing.
            index[axis] = slice(max(int(start), -x.shape[axis]), int(end), int(step))
        pairs.append((Case("Slice", [x, starts, ends, axes, steps]), x[tuple(index)]))
    assert_gives(pairs)


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads_crop_first_and_may_exceed_the_size(mode):
    rng = np.random.default_rng(3)
    pairs = []
    for dtype in [np.float32, np.int64, np.uint8] * ROUNDS:
        x = tensor(rng, dtype, least_size=3)
        axes = some_axes(rng, x.ndim)
        pads = np.zeros((x.ndim, 2), int)
        pads[axes] = [rng.integers(-1 if x.shape[axis] > 2 else 0, 8, 2) for axis in axes]
        crops = np.maximum(-pads, 0)
        kept = x[tuple(slice(a, n - b) for (a, b), n in zip(crops, x.shape, strict=True))]
        value = {"constant_values": 7} if mode == "constant" else {}
        case = Case("Pad", [x, pads[axes].T.ravel(), dtype(7), axes], mode=mode)
        pairs.append((case, np.pad(kept, np.maximum(pads, 0), mode, **value)))
    assert_gives(pairs)


def test_attributes_of_old_opsets():
    x = tensor(np.random.default_rng(4), shape=(2, 1, 6))
    assert_like_ort(
        [
            Case("Slice", [x], 9, starts=[-1, 1], ends=[9, -1], axes=[0, 2]),
            Case("Pad", [x], 9, pads=[0, 1, -1, 1, 0, 2], value=0.1),
            Case("Split", [x], 9, outputs=2, axis=2, split=[1, 5]),
            Case("Split", [x], 9, outputs=3, axis=2),
            Case("Squeeze", [x], 9, axes=[1]),
            Case("Unsqueeze", [x], 9, axes=[4, 0]),
            Case("Flatten", [x], 9, axis=3),
            Case("TopK", [x], 9, outputs=2, k=2),
            Case("Scatter", [x, [[[3, 0]]], -x[:1, :, :2]], 9, axis=2),
        ]
    )


def test_as_onnx_runtime():
    rng = np.random.default_rng(5)
    cases = []
    for _ in range(ROUNDS):
        x = tensor(rng, least_rank=2, least_size=1)
        axis, axes, block = some_axis(rng, x), some_axes(rng, x.ndim), int(rng.integers(1, 4))
        image = tensor(rng, shape=(2, 2 * block**2, 2 * block, 3 * block))
        time_axis = int(rng.integers(2))
        lengths = rng.integers(1, x.shape[time_axis] + 1, x.shape[1 - time_axis])
        tuples = rng.integers(-x.shape[1], x.shape[1], (len(x), 3, 1))
        cases += [
            Case("DepthToSpace", [image], blocksize=block, mode=rng.choice(["DCR", "CRD"])),
            Case("SpaceToDepth", [image], blocksize=block),
            Case("Trilu", [x, rng.integers(-6, 7)], upper=int(rng.integers(2))),
            Case("CenterCropPad", [x, rng.integers(1, 8, len(axes))], axes=axes.tolist()),
            Case("ReverseSequence", [x, lengths], time_axis=time_axis, batch_axis=1 - time_axis),
            Case("GatherND", [x, tuples], batch_dims=1),
            Case("NonZero", [x % 3]),
            Case("OneHot", [x.astype(int) % 11 - 5, [4], np.float32([2, 5])], axis=axis),
            Case("EyeLike", [x.reshape(len(x), -1)], k=int(rng.integers(-4, 5)), dtype=7),
            Case("Split", [tensor(rng, shape=(7, 2))], outputs=3, num_outputs=3),
            Case("Range", [*rng.integers(-20, 20, 2), rng.choice([-3, -1, 1, 4])]),
        ]
        indices = rng.integers(-x.shape[axis], x.shape[axis], [max(n - 1, 1) for n in x.shape])
        rows = rng.integers(0, len(x), (4, 1))
        for reduction in ("add", "mul", "max", "min"):
            data = (x % 5).astype(rng.choice([np.float32, np.int32]))
            few = tensor(rng, data.dtype, indices.shape) % 7
            many = tensor(rng, data.dtype, (4, *x.shape[1:])) % 7
            cases += [
                Case("ScatterElements", [data, indices, few], axis=axis, reduction=reduction),
                Case("ScatterND", [data, rows, many], reduction=reduction),
            ]
    assert_like_ort(cases)


def test_range_counts_in_the_declared_type():
    # In float32, 0.3 / 0.1 rounds to 3; the same numbers give 3.00000007 in float64.
    assert np.float32(0.3) / np.float32(0.1) == 3
    assert_gives(
        [
            (Case("Range", np.float32([0, 0.3, 0.1])), np.float32([0, 0.1, 0.2])),
            (Case("Range", [LEAST, MOST, MOST]), np.array([LEAST, -1, MOST - 1])),
            (Case("Range", [MOST, LEAST, LEAST]), np.array([MOST, -1])),
            (Case("Range", np.int16([-30000, 30000, 25000])), np.int16([-30000, -5000, 20000])),
        ]
    )


X = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("Gather", [X, [2]]), "index 2 is out of range"),
        (Case("Gather", [X, [LEAST]]), "out of range"),
        (Case("Gather", [X[:0], [0]]), "out of range"),
        (Case("GatherElements", [X, [[0, 0, 0, 0]]]), "do not fit"),
        (Case("GatherND", [X, [[0, 3]]]), "index 3 is out of range"),
        (Case("ScatterND", [X, [[0]], X]), "updates has shape [2,3]"),
        (Case("ScatterElements", [X, [[-3]], X[:1, :1]]), "index -3 is out of range"),
        (Case("TensorScatter", [X, X[:, :2], [0, MOST]], 24, axis=1), "leaves the cache"),
        (Case("Reshape", [X, [4, -1]]), "cannot become [4,-1]"),
        (Case("Reshape", [X, [-1, -1]]), "cannot become"),
        (Case("Squeeze", [X, [1]]), "cannot be squeezed"),
        (Case("Unsqueeze", [X, [1, -3]]), "listed twice"),
        (Case("Slice", [X, [0], [1], [0], [0]]), "step"),
        (Case("Split", [X, [MOST, MOST]], outputs=2), "do not add up"),
        (Case("Pad", [X, [0, MOST, 0, MOST]]), "do not fit"),
        (Case("Pad", [X[:0], [1, 0, 0, 0]], mode="wrap"), "no elements are left"),
        (Case("Tile", [X, [MOST, 1]]), "cannot be repeated"),
        (Case("Expand", [X, [3, 3]]), "do not broadcast"),
        (Case("Range", [0, 1, 0]), "delta is 0"),
        (Case("TopK", [X, [4]], outputs=2), "k is 4"),
        (Case("ReverseSequence", [X, [1, 1, 3]]), "length 3 is out of range"),
    ],
    ids=lambda value: getattr(value, "op_type", ""),
)
def test_impossible_calls_get_one_clear_line(case, message):
    assert message in case.error()
