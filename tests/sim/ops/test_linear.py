"""Products, convolutions and pooling, against PyTorch, NumPy and ONNX Runtime."""

import numpy as np
import pytest

from support.linear_cases import FAMILIES, batch_of, call, cases_of
from support.operators import named_in

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)


@each_family
def test_float64_agrees_with_pytorch(family):
    batch_of(cases_of(family)).assert_expected(0, 1e-12)


@each_family
def test_float32_is_the_rounded_float64_result(family):
    exact = batch_of(cases_of(family)).outputs()
    for name, got in batch_of(cases_of(family), np.float32).outputs().items():
        np.testing.assert_array_equal(got, exact[name].astype(got.dtype))


@each_family
def test_the_runtime_reads_the_attributes_the_same_way(family):
    cases = [case for case in cases_of(family) if case.runtime_agrees]
    assert len(cases) > 60
    batch = batch_of(cases, np.float32)
    batch.assert_expected(0, 2e-4, batch.on_ort(), same_type=False)


@each_family
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_check_raises_no_false_alarm(family, dtype):
    cases = [case for case in cases_of(family) if case.runtime_agrees]
    batch_of(cases, dtype).passes_check()


def absolute(case):
    """The same call with every term positive."""
    attributes = {k: abs(v) if k in ("alpha", "beta") else v for k, v in case.attributes.items()}
    return call(case.op_type, [np.abs(x) for x in case.inputs], None, attributes)


@each_family
def test_each_element_is_held_to_the_sum_of_its_absolute_terms(family):
    """Two units of that sum pass anywhere. A thousand fail, even in a single element."""
    cases = [case for case in cases_of(family)[:60] if len(case.expected) == 1]
    sizes = batch_of(map(absolute, cases)).outputs()
    exact, batch = batch_of(cases).outputs(), batch_of(cases, np.float32)
    rng = np.random.default_rng(0)

    def blamed(errors):
        recorded = {name: np.float32(y + errors[name] * 2**-24) for name, y in exact.items()}
        return {f"{name}_out0" for name in named_in(batch.check(recorded=recorded)["culprits"])}

    sums = {name for name in exact if "Max" not in name}
    assert blamed({name: 2 * size * (name in sums) for name, size in sizes.items()}) == set()
    single = {name: np.zeros_like(size) for name, size in sizes.items()}
    for name, size in sizes.items():
        if size.any():
            at = rng.choice(np.flatnonzero(size))
            single[name].flat[at] = 1000 * size.flat[at]
    assert blamed(single) == {name for name, size in sizes.items() if size.any()}


def test_open_choices_in_a_window_are_notes_but_a_wrong_maximum_is_a_fault():
    x = np.array([[[1, np.nan, 3, 3, 5, 4]]])
    case = call("MaxPool", [x], [x, np.int64(0)], {"kernel_shape": [2], "strides": [2]})
    batch = batch_of([case], np.float32)
    for values, indices, verdict in [
        ([np.nan, 3, 5], [1, 2, 4], "match"),
        ([1, 3, 5], [0, 3, 4], "match"),
        ([2, 3, 5], [0, 2, 4], "mismatch"),
        ([1, 3, 5], [0, 4, 4], "mismatch"),
        ([1, 3, 4], [0, 2, 4], "mismatch"),
    ]:
        report = batch.check(recorded=[np.float32([[values]]), np.int64([[indices]])])
        assert report["verdict"] == verdict, (values, indices)


def test_results_do_not_depend_on_threads_or_vector_width():
    batch = batch_of(case for family in FAMILIES for case in cases_of(family)[:40])
    alone = batch.outputs(threads=1)
    for threads, tier in ((2, ""), (7, ""), (3, "avx2")):
        env = {"ONNXPROBE_CPU": tier}
        outputs = batch.outputs_of_command("--threads", threads, env=env)
        assert all(outputs[name].tobytes() == alone[name].tobytes() for name in alone)
    portable = batch.outputs_of_command(env={"ONNXPROBE_CPU": "portable"})
    batch.assert_expected(0, 1e-12, portable)


def test_integers_keep_every_bit_and_wrap():
    rng = np.random.default_rng(0)
    cases = []
    for dtype in (np.int32, np.uint32, np.int64, np.uint64):
        limits = np.iinfo(dtype)
        a, b = rng.integers(limits.min, limits.max, (2, 3, 5, 5), dtype)
        scaled = {"transB": 1, "alpha": 3.0, "beta": 2.0}
        cases += [
            call("MatMul", [a, b], [a @ b]),
            call("Gemm", [a[0], b[0], b[1, 0]], [3 * (a[0] @ b[0].T) + 2 * b[1, 0]], scaled),
            call("Einsum", [a, b], [np.einsum("bii,bij->j", a, b)], {"equation": "bii,bij->j"}),
        ]
    x = np.array([[[-128, -7, -9, 127]]], np.int8)
    window = {"kernel_shape": [2], "pads": [1, 0]}
    cases.append(call("MaxPool", [x], [np.array([[[-128, -7, -7, 127]]], np.int8)], window))
    batch_of(cases).assert_expected()


def test_what_the_specification_settles():
    x = np.arange(1.0, 6).reshape(1, 1, 5)
    pairs = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1}
    spike = np.array([[[1, np.nan, 3, 2.0]]])
    five = np.arange(32.0).reshape(1, 1, 2, 2, 2, 2, 2)
    cases = [
        call("MaxPool", [x], [[[[2.0, 4]]]], pairs | {"auto_pad": "VALID"}),
        call("AveragePool", [x], [[[[1.5, 3.5, 5]]]], pairs | {"count_include_pad": 1}),
        call("MaxPool", [spike], [[[[np.nan, 3]]]], pairs),
        call("Conv", [five, five], [np.full([1] * 7, (five**2).sum())]),
        call("Conv", [x[:, :0], np.ones((2, 0, 5)), np.array([7.0, 8])], [[[[7.0], [8]]]]),
        call("Conv", [x[:0], np.ones((2, 1, 3))], [np.zeros((0, 2, 3))]),
        call("Gemm", [x[0], x[0].T.copy(), np.array(np.nan)], [[[55.0]]], {"beta": 0.0}),
    ]
    batch_of(cases).assert_expected()


def test_a_transposed_convolution_too_large_for_one_pass():
    """With stride and kernel equal, it is a Kronecker product for each pair of channels."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1, 6, 128, 128))
    cases = []
    for groups, outs in ((2, 5), (6, 1)):
        w = rng.standard_normal((6, outs, 4, 4))
        grouped = x.reshape(groups, -1, 128, 128), w.reshape(groups, -1, outs, 4, 4)
        y = np.einsum("gchw,gcoij->gohiwj", *grouped).reshape(1, -1, 512, 512)
        cases.append(call("ConvTranspose", [x, w], [y], {"strides": [4, 4], "group": groups}))
    batch_of(cases).assert_expected(0, 1e-13)


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "words"),
    [
        ("Conv", [(1, 2, 5), (4, 2, 3), (3,)], {}, "bias"),
        ("Conv", [(1, 3, 5), (4, 2, 3)], {}, "channels"),
        ("Conv", [(1, 4, 5), (3, 2, 3)], {"group": 2}, "group"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"group": 0}, "group"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"kernel_shape": [2]}, "kernel_shape"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"strides": [0]}, "strides"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"pads": [1]}, "pads"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"pads": [2**62, 2**62]}, "pads"),
        ("Conv", [(1, 2, 5), (4, 2, 3)], {"auto_pad": "SAME"}, "auto_pad"),
        ("Conv", [(1, 2, 1), (4, 2, 3)], {}, "window"),
        ("ConvTranspose", [(1, 2, 5), (2, 4, 3), (2,)], {}, "bias"),
        ("ConvTranspose", [(1, 2, 1), (2, 4, 3)], {"pads": [2, 2]}, "pads"),
        ("MaxPool", [(1, 2, 5)], {"kernel_shape": [2, 2]}, "kernel_shape"),
        ("LpPool", [(1, 2, 5)], {"kernel_shape": [2], "p": 0}, "positive"),
        ("MatMul", [(2, 3), (4, 2)], {}, "[2,3]"),
        ("MatMul", [(2, 2, 3), (3, 3, 2)], {}, "broadcast"),
        ("Gemm", [(2, 3), (3, 4), (3,)], {}, "[3]"),
        ("Einsum", [(2, 3), (4, 2)], {"equation": "ij,jk"}, "size"),
        ("Einsum", [(2, 3)], {"equation": "ij,jk"}, "term"),
        ("Einsum", [(2, 3)], {"equation": "ij->k"}, "output"),
    ],
)
def test_an_invalid_call_is_refused(op, shapes, attributes, words):
    case = call(op, [np.ones(shape) for shape in shapes], [np.zeros(1)], attributes)
    message = batch_of([case], np.float32).error()
    assert f'{op} "{op}_0"' in message
    assert words in message.partition('_0"')[2]
