"""Seeded calls of products, convolutions and pooling, with PyTorch's float64 results."""

from functools import cache
from math import prod

import numpy as np
import torch
from torch.nn import functional

from support.operators import Batch, Case

OPSET = 22


def call(op_type, inputs, expected, attributes=(), runtime_agrees=True):
    """`runtime_agrees` is False where ONNX Runtime refuses it, or leaves the specification."""
    case = Case(op_type, inputs, OPSET, expected=expected, **dict(attributes))
    case.runtime_agrees = runtime_agrees
    return case


def batch_of(cases, dtype=np.float64):
    """With the float64 inputs in that type. The expected results stay as they are."""
    batch = Batch(OPSET)
    for case in cases:
        inputs = [x.astype(dtype) if x.dtype == np.float64 else x for x in case.inputs]
        batch.add(case.op_type, inputs, case.expected, **case.attributes)
    return batch


def values(rng, *shape):
    """Distinct, and exact in float32."""
    return np.asarray(rng.standard_normal(shape), np.float32).astype(np.float64)


def sizes(rng, count, low, high):
    return rng.integers(low, high + 1, count).tolist()


def broadcast_part(rng, shape):
    kept = shape[rng.integers(len(shape) + 1) :]
    return [size if rng.random() < 0.6 else 1 for size in kept]


def matmul(rng):
    batch = sizes(rng, rng.integers(4), 1, 3)
    m, n, k = rng.choice([0, 1, 1, 2, 7, 9, 25, 49, 270], 3).tolist()
    a = values(rng, *([k] if rng.random() < 0.15 else [*broadcast_part(rng, batch), m, k]))
    b = values(rng, *([k] if rng.random() < 0.15 else [*broadcast_part(rng, batch), k, n]))
    return call("MatMul", [a, b], [a @ b], runtime_agrees=k > 0)


def gemm(rng):
    m, n, k = rng.choice([1, 1, 2, 7, 9, 25, 49, 270], 3).tolist()
    trans_a, trans_b = sizes(rng, 2, 0, 1)
    alpha, beta = rng.choice([1.0, 1.0, 1.0, -0.75, 0.0], 2).tolist()
    a, b, c = values(rng, m, k), values(rng, k, n), values(rng, *broadcast_part(rng, [m, n]))
    inputs = [a.T.copy() if trans_a else a, b.T.copy() if trans_b else b, c][: rng.integers(2, 4)]
    expected = alpha * (a @ b) + (beta * c if len(inputs) == 3 else 0)
    attributes = {"transA": trans_a, "transB": trans_b, "alpha": alpha, "beta": beta}
    return call("Gemm", inputs, [expected], attributes)


def einsum(rng):
    size_of = dict(zip("aBcde", sizes(rng, 5, 1, 4), strict=True))
    batch = sizes(rng, rng.integers(1, 3), 1, 3) if rng.random() < 0.3 else []
    dots = "..." if batch else ""
    terms = ["".join(rng.choice(list(size_of), n)) for n in sizes(rng, rng.integers(1, 4), 0, 3)]
    inputs = [
        values(rng, *(b if rng.random() < 0.7 else 1 for b in batch), *map(size_of.get, term))
        for term in terms
    ]
    equation = ", ".join(dots + term for term in terms)
    if rng.random() < 0.7 or not equation:
        used = rng.permutation(sorted(set("".join(terms)))).tolist()
        equation += " -> " + "".join(used[: rng.integers(len(used) + 1)]) + dots
    expected = np.einsum(equation.replace(" ", ""), *inputs)
    # ONNX Runtime takes no capital letter in an implicit output.
    runtime_agrees = "->" in equation or "B" not in equation
    return call("Einsum", inputs, [expected], {"equation": equation}, runtime_agrees)


class Window:
    """Random attributes of a sliding window, an input size that fits, and the padding meant."""

    def __init__(self, rng, dilate=True):
        self.rank = rank = int(rng.choice([1, 2, 2, 2, 3]))
        self.kernel = sizes(rng, rank, 1, 4 if rank < 3 else 3)
        self.strides = sizes(rng, rank, 1, 3)
        self.dilations = sizes(rng, rank, 1, 2 if dilate and rng.random() < 0.4 else 1)
        self.extent = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]
        self.size = [e + int(rng.integers([70, 14, 4][rank - 1])) for e in self.extent]
        self.mode = str(rng.choice(["NOTSET"] * 4 + ["VALID", "SAME_UPPER", "SAME_LOWER"]))
        self.attributes = {"kernel_shape": self.kernel, "strides": self.strides}
        self.attributes |= {"dilations": self.dilations, "auto_pad": self.mode}
        self.before, self.after = [0] * rank, [0] * rank
        self.dilated = self.extent != self.kernel
        self.same = self.mode.startswith("SAME")
        self.totals = [
            (-(-n // s) - 1) * s + e - n
            for n, s, e in zip(self.size, self.strides, self.extent, strict=True)
        ]
        if self.mode == "NOTSET":
            self.before = [int(rng.integers(k)) for k in self.kernel]
            self.after = [int(rng.integers(k)) for k in self.kernel]
            self.attributes["pads"] = self.before + self.after
        elif self.same:
            self.split(self.totals)
        # ONNX Runtime leaves the dilation out of SAME padding, or refuses it. Where the formula
        # gives a negative padding, it moves the windows, or refuses that too.
        self.runtime_agrees = not (self.same and (max(self.dilations) > 1 or min(self.totals) < 0))

    def split(self, totals):
        self.before = [
            max(t, 0) // 2 if self.mode == "SAME_UPPER" else (max(t, 0) + 1) // 2 for t in totals
        ]
        self.after = [max(t, 0) - b for t, b in zip(totals, self.before, strict=True)]

    def pad(self, x, value=0.0):
        widths = [(0, 0), (0, 0), *zip(self.before, self.after, strict=True)]
        return torch.from_numpy(np.pad(x, widths, constant_values=value))

    def call(self, name, *arguments, **options):
        return getattr(functional, name.format(f"{self.rank}d"))(*arguments, **options)


def channels(rng):
    """Groups, and the inputs and outputs of each: often depthwise."""
    if rng.random() < 0.35:
        return int(rng.integers(1, 7)), 1, int(rng.integers(1, 3))
    return int(rng.choice([1, 1, 2, 3])), int(rng.choice([1, 2, 5, 33])), int(rng.integers(1, 12))


def conv(rng):
    window = Window(rng)
    groups, ins, outs = channels(rng)
    x = values(rng, rng.integers(1, 3), groups * ins, *window.size)
    rest = [values(rng, groups * outs, ins, *window.kernel), values(rng, groups * outs)]
    rest = rest[: rng.integers(1, 3)]
    options = {"stride": window.strides, "dilation": window.dilations, "groups": groups}
    y = window.call("conv{}", window.pad(x), *map(torch.from_numpy, rest), **options)
    attributes = window.attributes | {"group": groups}
    return call("Conv", [x, *rest], [y], attributes, window.runtime_agrees)


def conv_transpose(rng):
    window = Window(rng)
    groups, ins, outs = channels(rng)
    x = values(rng, rng.integers(1, 3), groups * ins, *(n // 2 + 2 for n in window.size))
    w, bias = values(rng, groups * ins, outs, *window.kernel), values(rng, groups * outs)
    extra = [int(rng.integers(s)) for s in window.strides]
    options = {"stride": window.strides, "dilation": window.dilations, "groups": groups}
    tensors = map(torch.from_numpy, (x, w))
    full = window.call("conv_transpose{}", *tensors, output_padding=extra, **options).numpy()
    attributes = window.attributes | {"group": groups, "output_padding": extra}

    whole = np.array(full.shape[2:])
    shape = whole - window.before - window.after
    if window.same:
        shape = np.multiply(x.shape[2:], window.strides)
        window.split((whole - shape).tolist())
    elif window.mode == "NOTSET" and rng.random() < 0.4:
        del attributes["pads"]
        attributes["output_shape"] = shape.tolist()
        window.split((whole - shape).tolist())
    full = np.pad(full, [(0, 0), (0, 0)] + [(0, 3)] * window.rank)
    y = full[(..., *(slice(b, b + n) for b, n in zip(window.before, shape, strict=True)))]
    inputs = [x, w, bias][: rng.integers(2, 4)]
    y = y + bias.reshape(-1, *[1] * window.rank) if len(inputs) == 3 else y
    return call("ConvTranspose", inputs, [y], attributes, bool((shape <= whole).all()))


def pooling(rng, dilate):
    """A window, an input, PyTorch's options, and the slices that drop windows in the padding."""
    window = Window(rng, dilate)
    ceil_mode = window.mode == "NOTSET" and rng.random() < 0.5
    window.attributes["ceil_mode"] = int(ceil_mode)
    options = {"kernel_size": window.kernel, "stride": window.strides, "ceil_mode": ceil_mode}
    starts = zip(window.size, window.before, window.strides, strict=True)
    inside = (..., *(slice(-(-(n + b) // s)) for n, b, s in starts))
    return window, values(rng, *sizes(rng, 2, 1, 3), *window.size), options, inside


def max_pool(rng):
    window, x, options, inside = pooling(rng, dilate=True)
    y = window.call("max_pool{}", window.pad(x, -np.inf), dilation=window.dilations, **options)
    expected = [y[inside].numpy()]
    if rng.random() < 0.5:
        order = window.attributes["storage_order"] = int(rng.integers(2))
        flat = (x.transpose(0, 1, *range(x.ndim - 1, 1, -1)) if order else x).ravel()
        by_value = np.argsort(flat)
        expected.append(by_value[np.searchsorted(flat[by_value], expected[0])])
    return call("MaxPool", [x], expected, window.attributes, window.runtime_agrees)


def window_sums(window, padded, options, inside):
    """Sums by convolution, since PyTorch's average pooling has no dilation."""
    if options["ceil_mode"]:
        padded = functional.pad(padded, [n for s in window.strides[::-1] for n in (0, s - 1)])
    count = padded.shape[1]
    ones = torch.ones(count, 1, *window.kernel, dtype=torch.float64)
    return window.call("conv{}", padded, ones, None, window.strides, 0, window.dilations, count)[
        inside
    ]


def average_pool(rng):
    window, x, options, inside = pooling(rng, dilate=True)
    include = window.attributes["count_include_pad"] = int(rng.integers(2))
    counted = window.pad(np.ones_like(x), include)
    if window.dilated:
        y = window_sums(window, window.pad(x), options, inside)
        y /= window_sums(window, counted, options, inside)
    else:
        y = window.call("avg_pool{}", window.pad(x), **options)[inside]
        y /= window.call("avg_pool{}", counted, **options)[inside]
    return call("AveragePool", [x], [y], window.attributes, window.runtime_agrees)


def lp_pool(rng):
    window, x, options, inside = pooling(rng, dilate=True)
    p = window.attributes["p"] = int(rng.integers(1, 5))
    y = window_sums(window, window.pad(abs(x) ** p), options, inside) ** (1 / p)
    return call("LpPool", [x], [y], window.attributes, window.runtime_agrees)


def global_pool(rng):
    x = values(rng, *sizes(rng, rng.integers(3, 6), 1, 9))
    over = {"axis": tuple(range(2, x.ndim)), "keepdims": True}
    return [
        call("GlobalMaxPool", [x], [x.max(**over)]),
        call("GlobalAveragePool", [x], [x.mean(**over)]),
        call("GlobalLpPool", [x], [(abs(x) ** 3).sum(**over) ** (1 / 3)], {"p": 3}, False),
    ][rng.integers(3)]


def max_unpool(rng):
    window, x, _, _ = pooling(rng, dilate=False)
    options = {"kernel_size": window.kernel, "stride": window.strides}
    y, places = window.call("max_pool{}", torch.from_numpy(x), return_indices=True, **options)
    planes = np.arange(prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * window.rank)
    indices = places.numpy() + planes * prod(window.size)
    expected = np.zeros_like(x)
    expected.flat[indices.ravel()] = y.numpy().ravel()
    attributes = {"kernel_shape": window.kernel, "strides": window.strides}
    return call("MaxUnpool", [y.numpy(), indices, np.array(x.shape)], [expected], attributes)


FAMILIES = [
    matmul,
    gemm,
    einsum,
    conv,
    conv_transpose,
    max_pool,
    average_pool,
    lp_pool,
    global_pool,
    max_unpool,
]


@cache
def cases_of(family):
    rng = np.random.default_rng(FAMILIES.index(family))
    return [family(rng) for _ in range(150)]
