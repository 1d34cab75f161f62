"""Resize and Upsample against PyTorch, ONNX Runtime and the specification's formulas."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

from support.helpers import NEW_ORT
from support.operators import Batch, Case, codes, culprits, floats, named_in, pick

MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def interpolate(x, **options):
    return functional.interpolate(torch.from_numpy(x), **options).numpy()


def by_sizes(x, *sizes):
    return [x, None, None, np.array([*x.shape[: x.ndim - len(sizes)], *sizes])]


def by_scales(x, *scales):
    return [x, None, np.array([1] * (x.ndim - len(scales)) + list(scales), np.float32)]


def test_interpolation_is_pytorchs():
    rng, batch = np.random.default_rng(0), Batch(19)
    modes = [("linear", 1), ("bilinear", 2), ("trilinear", 3), ("bicubic", 2)]
    for (mode, rank), corners, _ in itertools.product(modes, [False, True], range(6)):
        x = floats(rng, 2, 2, *rng.integers(1, 12, rank), dtype=np.float64)
        size = rng.integers(1, 16, rank).tolist()
        batch.add(
            "Resize",
            by_sizes(x, *size),
            interpolate(x, size=size, mode=mode, align_corners=corners),
            mode="cubic" if mode == "bicubic" else "linear",
            coordinate_transformation_mode="align_corners" if corners else "half_pixel",
        )
    for mode, _ in itertools.product(["linear", "cubic"], range(8)):
        x = floats(rng, 1, 2, *rng.integers(8, 40, 2), dtype=np.float64)
        size = rng.integers(2, 20, 2).tolist()
        wanted = interpolate(x, size=size, mode=f"bi{mode}", antialias=True)
        options = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}
        batch.add("Resize", by_sizes(x, *size), wanted, mode=mode, **options)
    batch.assert_expected(1e-12)


def test_nearest_indices_from_sizes_are_exact():
    batch = Batch(13)
    for length, size in itertools.product([1, 7, 26, 49, 14], [1, 3, 21, 46, 64, 98]):
        x, at = np.arange(length) + 2**60, np.arange(size)
        for mapping, rule, index in [
            ("asymmetric", "floor", at * length // size),
            ("asymmetric", "ceil", -(-at * length // size)),
            ("half_pixel", "round_prefer_ceil", (2 * at + 1) * length // (2 * size)),
            ("half_pixel", "round_prefer_floor", ((2 * at + 1) * length - 1) // (2 * size)),
        ]:
            options = {"coordinate_transformation_mode": mapping, "nearest_mode": rule}
            batch.add("Resize", by_sizes(x, size), x[np.minimum(index, length - 1)], **options)
    actual = batch.outputs()
    assert all(np.array_equal(actual[name], y) for name, y in batch.expected.items())


def test_output_size_is_a_float32_product():
    batch = Batch(13)
    (y,) = batch.add("Resize", by_scales(np.zeros(10, np.float32), 0.7))
    assert batch.outputs()[y].shape == (7,)


def test_options_together_are_the_references():
    rng, batch = np.random.default_rng(1), Batch(19)
    for _ in range(60):
        x = floats(rng, *rng.integers(2, 9, 3), dtype=np.float64)
        axes = [int(a) - pick(rng, 0, 3) for a in rng.permutation(3)[: rng.integers(1, 4)]]
        mapping = pick(rng, *MAPPINGS, "tf_crop_and_resize")
        policy = pick(rng, "stretch", "not_larger", "not_smaller")
        if mapping == "half_pixel_symmetric":
            # The reference reads the wrong pixels where rounding leaves a coordinate almost whole.
            policy = "stretch"
        roi = np.concatenate([rng.uniform(-0.2, 0.4, len(axes)), rng.uniform(0.6, 1.2, len(axes))])
        batch.add(
            "Resize",
            [x, roi, None, rng.integers(4, 12, len(axes))],
            axes=axes,
            mode=pick(rng, "linear", "cubic"),
            coordinate_transformation_mode=mapping,
            antialias=pick(rng, 0, 1),
            exclude_outside=0 if "crop" in mapping else pick(rng, 0, 1),
            extrapolation_value=7.0,
            keep_aspect_ratio_policy=policy,
        )
    batch.expect_reference()
    batch.assert_expected(1e-5)


def test_upsample_in_its_spellings():
    x = floats(np.random.default_rng(2), 1, 2, 5, 4, dtype=np.float64)
    twice, sizes = np.float32([1, 1, 2, 2]), np.array([1, 2, 11, 7])
    repeated = x.repeat(2, 2).repeat(2, 3)
    for opset in (7, 9, 17):
        batch = Batch(opset)
        inputs, options = ([x], {"scales": twice.tolist()}) if opset == 7 else ([x, twice], {})
        batch.add("Upsample", inputs, repeated, **options)
        half_pixel = interpolate(x, scale_factor=2, mode="bilinear")
        batch.add("Upsample", inputs, half_pixel, mode="bilinear", **options)
        for corners, given in itertools.product([0, 1], [sizes, sizes[2:]]):
            wanted = interpolate(x, size=(11, 7), mode="bilinear", align_corners=bool(corners))
            batch.add("Upsample", [x, given], wanted, mode="bilinear", align_corners=corners)
        batch.assert_expected(1e-12)


def test_opset_10_has_no_half_pixel_shift():
    batch = Batch(10)
    x = np.float32([0, 4, 8, 12])
    batch.add(
        "Resize", [x, np.float32([2])], np.float32([0, 2, 4, 6, 8, 10, 12, 12]), mode="linear"
    )
    batch.add("Resize", [x, np.float32([0.6])], np.float32([0, 8]))
    batch.assert_expected()


def runtime_batch():
    rng, batch = np.random.default_rng(3), Batch(19)
    for mode, mapping, _ in itertools.product(["nearest", "linear", "cubic"], MAPPINGS, range(5)):
        x = floats(rng, 1, 2, *rng.integers(7, 30, 2))
        scales = rng.choice([0.3, 0.5, 0.7, 1.5, 2, 2.3, 3], 2)
        batch.add(
            "Resize",
            pick(rng, by_sizes(x, *rng.integers(2, 50, 2)), by_scales(x, *scales)),
            mode=mode,
            coordinate_transformation_mode=mapping,
            nearest_mode=pick(rng, *ROUNDINGS),
            exclude_outside=int(mode == "cubic" and pick(rng, False, True)),
        )
    for mode, antialias in itertools.product(["linear", "cubic"], [0, 1]):
        wide = floats(rng, 1, 1, 4, 1000)
        batch.add("Resize", by_sizes(wide, 3, 1024), mode=mode, antialias=antialias)
        batch.add("Resize", by_sizes(wide, 3, 300), mode=mode, antialias=antialias)
    for mode in ["nearest", "linear"]:
        inputs = by_sizes(floats(rng, 1, 2, 9, 30), 7, 14)
        inputs[1] = np.float32([0, 0, 0.1, -0.1, 1, 1, 1, 1.3])
        batch.add("Resize", inputs, mode=mode, coordinate_transformation_mode="tf_crop_and_resize")
    return batch


def test_runtime_passes(ort_library):
    batch, rng = runtime_batch(), np.random.default_rng(4)
    for dtype, mode in itertools.product([np.uint8, np.int8, np.int32], ["nearest", "linear"]):
        batch.add("Resize", by_sizes(codes(rng, dtype, 1, 2, 9, 9, limit=127), 14, 20), mode=mode)
    batch.add(
        "Resize", by_scales(np.float32([[1, np.inf, 3, 4], [1, 2, 3, np.nan]]), 2, 2), mode="linear"
    )
    batch.assert_runtime_passes(ort_library)


def test_bounds_are_tight():
    runtime_batch().assert_bounds_are_tight()


@pytest.mark.parametrize(("length", "size", "verdict"), [(26, 64, "match"), (32, 64, "mismatch")])
def test_the_other_neighbour_is_a_note_only_where_rounding_can_pick_it(length, size, verdict):
    batch = Batch(13)
    x = np.arange(length, dtype=np.float32)
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    (y,) = batch.add("Resize", by_sizes(x, size), **options)
    picked = x[np.arange(size) * length // size]
    picked[32] -= 1
    report = batch.check(recorded={y: picked})
    assert report["verdict"] == verdict
    assert named_in(report["notes" if verdict == "match" else "culprits"]) == {"Resize_0"}


def test_runtimes_float32_index_is_a_note():
    batch = Batch(13)
    x = floats(np.random.default_rng(5), 1, 1, 2, 26)
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    batch.add("Resize", by_sizes(x, 2, 64), **options)
    report = batch.check_runtime(NEW_ORT)
    assert (report["verdict"], named_in(report["notes"])) == ("match", {"Resize_0"})


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([None, np.float32([1, np.nan])], {}, "no usable length"),
        ([None, np.float32([1, 1e30])], {}, "no usable length"),
        ([None, np.float32([2])], {}, "1 scales for 2 axes"),
        ([None, None, np.array([2, -1])], {}, "sizes holds -1"),
        ([None, np.float32([1, 2]), np.array([2, 4])], {}, "both"),
        ([None, None, np.array([2, 4])], {"axes": [1, -1]}, "twice"),
    ],
)
def test_bad_input_is_named(inputs, options, message):
    batch = Batch(19)
    batch.add("Resize", [np.zeros((2, 2), np.float32), *inputs], **options)
    assert message in batch.error()


def test_a_crop_by_scales_may_have_another_size_but_not_other_values():
    inputs = [np.float32([0, 1, 2, 3, 4]), np.float32([0, 0.5]), np.float32([1.2])]
    crop = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    case = Case("Resize", inputs, **crop)
    assert culprits([case], results=[[np.float32([0, 1, 2])]]) == []
    assert culprits([case], results=[[np.linspace(0, 2, 6, dtype=np.float32)]]) == []
    assert culprits([case], results=[[np.float32([0, 1, 9])]]) == [case]
