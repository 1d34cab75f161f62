"""If, Loop, Scan, sequences and optionals."""

import numpy as np
import pytest

import onnxprobe
from support.helpers import random_array
from support.operators import Case, from_text, strings

LOOP = """g (int64 trips, bool go, float[2] x) => (float[2] last, float[N,2] all) {{
    last, all = Loop({trips}, {go}, x) <body = b (int64 i, bool c, float[2] s)
            => (bool more, float[2] next, float[2] seen) {{
        next = Add(s, x)
        seen = Neg(next)
        two = Constant<value = int64 {{2}}>()
        more = Less(i, two)
    }}>
}}"""
X = np.array([1, -3], np.float32)


def loop(trips, go):
    text = LOOP.format(trips='""' if trips is None else "trips", go='""' if go is None else "go")
    return from_text(text, trips=np.array(trips or 0), go=np.array(bool(go)), x=X)


@pytest.mark.parametrize(
    ("trips", "go", "made"),
    [(2, True, 2), (9, True, 3), (None, True, 3), (9, False, 0), (0, True, 0), (-1, True, 0)],
)
def test_loop_ends_at_its_count_or_condition(trips, go, made):
    seen = -np.arange(2, made + 2, dtype=np.float32)[:, None] * X
    loop(trips, go).gives((made + 1) * X, seen).agrees_with_ort().passes_check()


def test_loop_with_only_a_count_ignores_the_body_condition():
    assert loop(5, None).simulate()[1].shape == (5, 2)


def test_endless_loop_is_refused_at_once():
    with pytest.raises(onnxprobe.Error, match="more than 100000000 trips"):
        loop(2**62, None).simulate()


def test_loop_grows_a_sequence_under_a_branch():
    text = """g (int64 n, float[1] x) => (float[N] y) {
        empty = SequenceEmpty<dtype = 1>()
        go = Constant<value = bool {1}>()
        items = Loop(n, go, empty) <body = b (int64 i, bool c, seq(float[1]) s)
                => (bool d, seq(float[1]) t) {
            d = Identity(c)
            two = Constant<value = int64 {2}>()
            early = Less(i, two)
            f = Cast<to = 1>(i)
            item = If(early) <then_branch = a () => (float[1] p) { p = Mul(x, f) },
                              else_branch = e () => (float[1] q) { q = Sub(x, f) }>
            t = SequenceInsert(s, item)
        }>
        y = ConcatFromSequence<axis = 0>(items)
    }"""
    case = from_text(text, n=np.array(4), x=np.array([10], np.float32))
    case.gives(np.array([0.0, 10, 8, 7])).passes_check()


def test_scan_output_that_changes_shape_is_refused():
    text = """g (int64 n) => (int64[N,M] y) {
        y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, int64[K] r) {
            d = Identity(c)
            one = Constant<value = int64 {1}>()
            zero = Constant<value = int64 {0}>()
            r = Range(zero, i, one)
        }>
    }"""
    with pytest.raises(onnxprobe.Error, match=r"shape \[1\], which does not fit"):
        from_text(text, n=np.array(3)).simulate()


@pytest.mark.parametrize("seed", range(8))
def test_scan_axes_and_directions(seed):
    rng = np.random.default_rng(seed)
    (axis, out_axis), (backwards, out_backwards) = rng.integers(-3, 3, 2), rng.integers(0, 2, 2)
    text = f"""g (float[3,3] s, float[3,3,3] x) => (float[3,3] last, float[3,3,3] all) {{
        last, all = Scan(s, x) <num_scan_inputs = 1,
            scan_input_axes = [{axis}], scan_input_directions = [{backwards}],
            scan_output_axes = [{out_axis}], scan_output_directions = [{out_backwards}],
            body = b (float[3,3] a, float[3,3] v) => (float[3,3] sum, float[3,3] copy) {{
                sum = Add(a, v)
                copy = Identity(sum)
            }}>
    }}"""
    start, x = random_array(3, 3, seed=seed), random_array(3, 3, 3, seed=seed + 9)
    sums = start + np.moveaxis(x, axis, 0)[:: 1 - 2 * backwards].cumsum(0)
    case = from_text(text, s=start, x=x)
    case.gives(sums[-1], np.moveaxis(sums[:: 1 - 2 * out_backwards], 0, out_axis)).passes_check()


def test_scan_of_opset_8_has_a_batch_and_lengths():
    text = """g (int64[2] n, float[2,1] s, float[2,3,1] x) => (float[2,1] last, float[2,3,1] all) {
        last, all = Scan(n, s, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[1] a, float[1] v) => (float[1] sum, float[1] copy) {
                sum = Add(a, v)
                copy = Identity(sum)
            }>
    }"""
    x = np.array([[1, 2, 4], [8, 16, 32]], np.float32)[..., None]
    case = from_text(text, opset=8, n=np.array([3, 2]), s=np.zeros((2, 1), np.float32), x=x)
    case.gives(np.array([[7.0], [24]]), np.array([[4.0, 6, 7], [16, 24, 0]])[..., None])
    case.agrees_with_ort()


@pytest.mark.parametrize("split", [None, 2, 9, [1, 0, 4]])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_split_to_sequence(split, keepdims):
    x = random_array(2, 5, 3)
    if split is None:
        pieces = np.split(x, 5, 1) if keepdims else list(x.swapaxes(0, 1))
    else:
        pieces = np.split(x, [1, 1] if isinstance(split, list) else range(split, 5, split), 1)
    Case("SplitToSequence", [x, split], opset=17, axis=-2, keepdims=keepdims).gives(pieces)


def test_strings_survive_being_split_and_joined():
    text = """g (string[3] x, int64 at) => (string[2] y) {
        parts = SplitToSequence(x)
        fewer = SequenceErase(parts, at)
        y = ConcatFromSequence<axis = 0>(fewer)
    }"""
    case = from_text(text, x=strings("a", "bé", ""), at=np.array(-3))
    case.gives(strings("bé", "")).passes_check()
    case.feeds["at"] = np.array(3)
    with pytest.raises(onnxprobe.Error, match="position 3 is outside a sequence of 3"):
        case.simulate()


def test_empty_optional():
    text = """g (optional(float[2]) x) => (bool has, float[2] y) {
        has = OptionalHasElement(x)
        y = OptionalGetElement(x)
    }"""
    from_text(text, x=X).gives(np.array(True), X)
    with pytest.raises(onnxprobe.Error, match="the optional is empty"):
        from_text(text, x=None).simulate()
