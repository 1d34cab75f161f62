"""Sampling, regions and boxes against PyTorch, torchvision and ONNX Runtime."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional
from torchvision import ops

from support.operators import Batch, floats, named_in, pick

PADDINGS = ["zeros", "border", "reflection"]
both_precisions = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def judge(batch, dtype):
    """In float64 the values must be PyTorch's; in float32 its results must just fit the bounds."""
    if dtype == np.float64:
        batch.assert_expected(1e-11)
    else:
        batch.assert_bounds_are_tight(outputs=batch.expected)


def call(function, *arrays, **options):
    tensors = [None if x is None else torch.from_numpy(x) for x in arrays]
    return function(*tensors, **options).numpy()


def random_boxes(rng, count, size, dtype=np.float32):
    corners = rng.uniform(-0.1 * size, 0.7 * size, (count, 2))
    return np.hstack([corners, corners + rng.uniform(0.2, 0.6 * size, (count, 2))]).astype(dtype)


def grid_batch(dtype):
    rng, batch = np.random.default_rng(0), Batch(20)
    modes = [("linear", 2), ("linear", 3), ("nearest", 2), ("nearest", 3), ("cubic", 2)]
    for (mode, rank), padding, corners, _ in itertools.product(modes, PADDINGS, [0, 1], range(2)):
        x = floats(rng, 2, 3, *rng.integers(1 + corners, 9, rank), dtype=dtype)
        grid = 1.3 * floats(rng, 2, *[5] * rank, rank, dtype=dtype)
        options = {"padding_mode": padding, "align_corners": bool(corners)}
        name = mode if mode == "nearest" else f"bi{mode}"
        wanted = call(functional.grid_sample, x, grid, mode=name, **options)
        batch.add("GridSample", [x, grid], wanted, mode=mode, **options)
    return batch


@both_precisions
def test_grid_sample(dtype):
    judge(grid_batch(dtype), dtype)


def test_runtime_passes_grid_sample(ort_library):
    grid_batch(np.float32).assert_runtime_passes(ort_library)


@both_precisions
def test_affine_grid_and_col2im(dtype):
    rng, batch = np.random.default_rng(1), Batch(20)
    for rank, corners, _ in itertools.product([2, 3], [False, True], range(3)):
        theta = floats(rng, 2, rank, rank + 1, dtype=dtype)
        size = [2, 1, *rng.integers(2, 7, rank).tolist()]
        wanted = call(functional.affine_grid, theta, size=size, align_corners=corners)
        batch.add("AffineGrid", [theta, np.array(size)], wanted, align_corners=corners)
    for _ in range(12):
        image, kernel = rng.integers(7, 12, 2).tolist(), rng.integers(1, 4, 2).tolist()
        dilation, pad, stride = (rng.integers(low, 3, 2).tolist() for low in (1, 0, 1))
        options = {"kernel_size": kernel, "dilation": dilation, "padding": pad, "stride": stride}
        x = call(functional.unfold, floats(rng, 2, 3, *image, dtype=dtype), **options)
        x = floats(rng, *x.shape, dtype=dtype)
        wanted = call(functional.fold, x, output_size=image, **options)
        inputs = [x, np.array(image), np.array(kernel)]
        batch.add("Col2Im", inputs, wanted, dilations=dilation, pads=pad * 2, strides=stride)
    judge(batch, dtype)


@both_precisions
def test_deform_conv(dtype):
    rng, batch = np.random.default_rng(2), Batch(19)
    for groups, offset_groups, _ in itertools.product([1, 2], [1, 2, 4], range(2)):
        x = floats(rng, 2, 4, 8, 9, dtype=dtype)
        w = floats(rng, 6, 4 // groups, *rng.integers(1, 4, 2), dtype=dtype)
        dilation, pad, stride = (rng.integers(low, 3, 2).tolist() for low in (1, 0, 1))
        options = {"dilation": dilation, "padding": pad, "stride": stride}
        size = call(functional.conv2d, x, w, groups=groups, **options).shape[2:]
        taps = offset_groups * w.shape[2] * w.shape[3]
        offset = 2 * floats(rng, 2, 2 * taps, *size, dtype=dtype)
        bias = pick(rng, None, floats(rng, 6, dtype=dtype))
        mask = floats(rng, 2, taps, *size, dtype=dtype)
        wanted = call(ops.deform_conv2d, x, offset, w, bias, mask=torch.from_numpy(mask), **options)
        window = {"dilations": dilation, "pads": pad * 2, "strides": stride}
        inputs = [x, w, offset, bias, mask]
        batch.add("DeformConv", inputs, wanted, group=groups, offset_group=offset_groups, **window)
    judge(batch, dtype)


def region_batch(dtype, modes):
    rng, batch = np.random.default_rng(3), Batch(16)
    for mode, aligned, ratio, scale in itertools.product(modes, [0, 1], [0, 1, 3], [1.0, 0.25]):
        x = floats(rng, 2, 3, 14, 17, dtype=dtype)
        boxes, images = random_boxes(rng, 6, 16 / scale, dtype), rng.integers(0, 2, 6)
        rois = np.hstack([images[:, None].astype(dtype), boxes])
        options = {"spatial_scale": scale, "sampling_ratio": ratio}
        batch.add(
            "RoiAlign",
            [x, boxes, images],
            call(ops.roi_align, x, rois, output_size=(3, 4), aligned=bool(aligned), **options),
            mode=mode,
            output_height=3,
            output_width=4,
            coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
            **options,
        )
        if dtype == np.float32:
            wanted = call(ops.roi_pool, x, rois, output_size=(7, 3), spatial_scale=scale)
            batch.add("MaxRoiPool", [x, rois], wanted, pooled_shape=[7, 3], spatial_scale=scale)
    return batch


@both_precisions
def test_regions(dtype):
    judge(region_batch(dtype, ["avg"]), dtype)


def test_runtime_passes_regions(ort_library):
    region_batch(np.float32, ["avg", "max"]).assert_runtime_passes(ort_library)


def test_non_max_suppression(ort_library):
    rng, batch = np.random.default_rng(4), Batch(11)
    for centred, overlap, most in itertools.product([0, 1], [0, 0.3, 0.7], [3, 100]):
        boxes, scores = random_boxes(rng, 60, 20), rng.random((1, 2, 60), np.float32)
        rows = []
        for label, own in enumerate(scores[0]):
            kept = call(ops.nms, boxes, own, iou_threshold=overlap)
            rows += [[0, label, k] for k in kept[own[kept] > 0.2][:most]]
        if centred:
            boxes = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])
        inputs = [boxes[None], scores, np.array([most]), np.float32([overlap]), np.float32([0.2])]
        batch.add("NonMaxSuppression", inputs, np.array(rows), center_point_box=centred)
    batch.assert_expected()
    batch.assert_runtime_passes(ort_library)
    batch.assert_bounds_are_tight(outputs=batch.expected)


@pytest.mark.parametrize(("threshold", "verdict"), [(1 / 3, "match"), (0.34, "mismatch")])
def test_an_overlap_at_the_threshold_may_go_either_way(threshold, verdict):
    batch = Batch(11)
    boxes, scores = np.float32([[[0, 0, 1, 2], [0, 1, 1, 3]]]), np.float32([[[0.9, 0.8]]])
    (y,) = batch.add("NonMaxSuppression", [boxes, scores, np.array([9]), np.float32([threshold])])
    assert len(batch.outputs()[y]) == 2
    report = batch.check(recorded={y: np.array([[0, 0, 0]])})
    assert report["verdict"] == verdict
    assert named_in(report["notes"] + report["culprits"]) == {"NonMaxSuppression_0"}
