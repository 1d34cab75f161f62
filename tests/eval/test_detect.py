"""`eval` on detectors. pycocotools gives the expected mAP."""

import contextlib
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import onnxprobe
from support.helpers import cli_json, save
from support.playback import half, playback, write_images

IMAGES, CLASSES, ROWS, SIDE = 12, 5, 120, 64
IDS = [1, 2, 4, 7, 9]  # of COCO's categories, which have gaps
SIZES = [(48, 64), (128, 96), (64, 64)] * 4


def scenes(seed=0, copies=3, jitter=0.3):
    """For each image: four objects in a grid, and rows that find each several times over."""
    rng = np.random.default_rng(seed)
    centres = np.array([[16, 20], [48, 20], [16, 44], [48, 44]]) + rng.uniform(
        -3, 3, (IMAGES, 4, 2)
    )
    objects = np.concatenate([centres, rng.uniform(10, 18, (IMAGES, 4, 2))], -1)
    classes = rng.integers(0, CLASSES, (IMAGES, 4))
    boxes = np.concatenate(
        [rng.uniform(8, 56, (IMAGES, ROWS, 2)), rng.uniform(4, 16, (IMAGES, ROWS, 2))], -1
    )
    scores = rng.uniform(1e-5, 9e-4, (IMAGES, ROWS, CLASSES))
    for image, thing, copy in np.ndindex(IMAGES, 4, copies):
        row = 10 * thing + copy
        boxes[image, row] = objects[image, thing] + rng.normal(0, jitter, 4)
        scores[image, row, classes[image, thing]] = rng.uniform(0.5, 0.95)
    return objects, classes, boxes.astype("f4"), scores.astype("f4")


def corners(boxes):
    return np.concatenate(
        [boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2], -1
    )


def logit(scores):
    return np.log(np.maximum(scores, 1e-9) / (1 - scores))


def best_rows(boxes, scores, count=20):
    order = np.argsort(-scores.max(-1), axis=1, kind="stable")[:, :count, None]
    boxes, scores = (np.take_along_axis(part, order, 1) for part in (corners(boxes), scores))
    return boxes, scores.max(-1), scores.argmax(-1)


def finished(boxes, scores):
    boxes, scores, labels = best_rows(boxes, scores)
    kept = scores > 0.05
    parts = {"boxes": boxes, "labels": labels, "scores": scores}
    return {
        name: [row[k] for row, k in zip(part, kept, strict=True)] for name, part in parts.items()
    }


def six_columns(boxes, scores):
    boxes, scores, labels = best_rows(boxes, scores)
    return {"y": np.concatenate([boxes, scores[..., None], labels[..., None].astype("f4")], -1)}


def yolov5(boxes, scores):
    objectness = scores.max(-1, keepdims=True)
    return {"y": np.concatenate([boxes, objectness, scores / np.maximum(objectness, 1e-9)], -1)}


def yolov8(boxes, scores):
    return {"y": np.concatenate([boxes, scores], -1).transpose(0, 2, 1)}


def detr(boxes, scores):
    nothing = 1 - scores.sum(-1, keepdims=True)
    logits = np.log(np.maximum(np.concatenate([scores, nothing], -1), 1e-9)) + 3
    return {"logits": logits, "pred_boxes": boxes / SIDE}


# Each form of outputs, with its head and how many rows find each object.
FORMS = {
    "yolov8": (yolov8, "yolov8", 3),
    "yolov8 in fractions": (lambda b, s: yolov8(b / SIDE, s), "yolov8", 3),
    "yolov5": (yolov5, "yolov5", 3),
    "detr": (detr, "detr", 1),
    "rt-detr": (lambda b, s: {"a": logit(s), "b": b / SIDE}, "detr-sigmoid", 1),
    "two tables": (lambda b, s: {"a": corners(b), "b": s.transpose(0, 2, 1)}, "scores", 3),
    "torchvision": (finished, "rows", 1),
    "yolov10": (six_columns, "rows", 1),
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("detect") / "images", SIZES)


def evaluate(ours, theirs, images, labels=None, **options):
    models = [playback(outputs) for outputs in (ours, theirs)]
    return onnxprobe.evaluate(
        models[0], images, labels, models[1], engine="sim", **options
    ).to_dict()


@pytest.mark.parametrize("form", FORMS)
def test_float16_in_another_order_passes(images, form):
    make, head, copies = FORMS[form]
    _, _, boxes, scores = scenes(copies=copies)
    report = evaluate(
        make(half(boxes)[:, ::-1], half(scores)[:, ::-1]), make(boxes, scores), images
    )
    assert (report["task"], report["verdict"], report["agreement"]) == ("detect", "pass", 1)
    metrics = report["metrics"]
    assert (metrics["head"], metrics["boxes"], metrics["matched"]) == (head, 4 * IMAGES, 4 * IMAGES)
    assert metrics["map50"] is None


DAMAGE = {
    "no scores": lambda b, s: (b, 0 * s),
    "small scores": lambda b, s: (b, s / 8),
    "lower scores": lambda b, s: (b, s * 0.7),
    "other classes": lambda b, s: (b, np.roll(s, 1, -1)),
    "one class lost": lambda b, s: (b, s * np.array([1, 1, 0, 1, 1], "f4")),
    "shifted": lambda b, s: (b + np.array([2, 2, 0, 0], "f4"), s),
    "x for y": lambda b, s: (b[..., [1, 0, 3, 2]], s),
    "ghosts": lambda b, s: (
        b,
        s + 0.6 * (np.arange(ROWS * CLASSES).reshape(ROWS, -1) == 500).astype("f4"),
    ),
    "nan": lambda b, s: (b * np.float32("nan"), s),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("form", FORMS)
def test_a_ruined_detector_fails(images, form, damage):
    make, _, copies = FORMS[form]
    _, _, boxes, scores = scenes(copies=copies)
    report = evaluate(make(*DAMAGE[damage](boxes, scores)), make(boxes, scores), images)
    assert (report["task"], report["verdict"]) == ("detect", "fail")


def test_zero_scores_hide_behind_the_coordinates_in_no_task(images):
    _, _, boxes, scores = scenes()
    pair = yolov8(boxes, 0 * scores), yolov8(boxes, scores)
    report = evaluate(*pair, images)
    assert report["distance"]["relative_max"] < 0.01
    assert (report["verdict"], report["metrics"]["matched"], report["loss"]) == ("fail", 0, 1)
    assert evaluate(*pair, images, task="values")["verdict"] == "fail"


def test_a_threshold_or_a_suppression_may_go_either_way(images):
    _, _, boxes, scores = scenes()
    other = scores.copy()
    scores[:, 100, 0], other[:, 100, 0] = 0.251, 0.249
    boxes[:, 100:104] = [[32, 32, 4, 4], [30, 5, 10, 6], [31.7, 5, 10, 6], [33.4, 5, 10, 6]]
    scores[:, 101:104, 1], other[:, 101:104, 1] = [0.6, 0.599, 0.598], [0.599, 0.6, 0.598]
    report = evaluate(yolov8(boxes, other), yolov8(boxes, scores), images)
    assert (report["verdict"], report["metrics"]["matched"]) == ("pass", 7 * IMAGES)


def test_a_lost_suppression_fails(images):
    _, _, boxes, scores = scenes()
    alone = scores * (np.arange(ROWS)[:, None] % 10 == 0)
    report = evaluate(finished(boxes, scores), finished(boxes, alone), images)
    assert (report["verdict"], report["metrics"]["extra"]) == ("fail", 8 * IMAGES)


def test_images_without_a_box_show_nothing(images):
    _, _, boxes, scores = scenes()
    quiet = yolov8(boxes, scores / 100)
    assert evaluate(yolov8(boxes, 0 * scores), quiet, images)["verdict"] == "incomplete"
    assert evaluate(quiet, quiet, images)["verdict"] == "pass"
    assert evaluate(yolov8(boxes, 0 * scores), quiet, images, min_score=0.004)["verdict"] == "fail"


def test_ruined_keypoints_are_not_passed(images):
    _, _, boxes, scores = scenes()
    good, bad = (yolov8(boxes, np.concatenate([scores, boxes * k], -1)) for k in (1, 3))
    assert evaluate(good, good, images)["verdict"] == "pass"
    assert evaluate(bad, good, images)["verdict"] == "incomplete"


def in_image(boxes, size, letterbox):
    """From corners in the model's input to x, y, width and height in the image."""
    scale = np.array([SIDE / size[1], SIDE / size[0]])
    scale = np.full(2, scale.min()) if letterbox else scale
    margin = (SIDE - scale * size[::-1]) // 2
    points = (boxes.astype(float).reshape(-1, 2, 2) - margin) / scale
    return np.concatenate([points[:, 0], points[:, 1] - points[:, 0]], -1)


def coco_labels(objects, classes, letterbox=False, crowds=False):
    annotations = [
        {"image_id": 100 - i, "category_id": IDS[c], "bbox": list(box), "area": box[2] * box[3]}
        for i in range(IMAGES)
        for box, c in zip(
            in_image(corners(objects[i]), SIZES[i], letterbox), classes[i], strict=True
        )
    ]
    for number, annotation in enumerate(annotations, 1):
        annotation |= {"id": number, "iscrowd": int(crowds and number % 7 == 0)}
    return {
        "info": {},
        "images": [{"id": 100 - i, "file_name": f"{i}.png"} for i in range(IMAGES)],
        "annotations": annotations,
        "categories": [{"id": i, "name": f"thing {i}"} for i in reversed(IDS)],
    }


def cocoeval(labels, boxes, scores, letterbox):
    results = []
    for i in range(IMAGES):
        rows, classes = np.nonzero(scores[i] >= 0.001)
        found, ranks = corners(boxes[i].astype(float))[rows], scores[i, rows, classes].astype(float)
        sized = in_image(found, (SIDE, SIDE), letterbox=False)
        clash = (mask.iou(sized, sized, [0] * len(sized)) > 0.7) & (classes[:, None] == classes)
        kept = []
        for k in np.argsort(-ranks, kind="stable"):
            if len(kept) < 300 and not clash[k, kept].any():
                kept.append(k)
        results += [
            {
                "image_id": 100 - i,
                "category_id": IDS[classes[k]],
                "bbox": list(box),
                "score": ranks[k],
            }
            for k, box in zip(kept, in_image(found[kept], SIZES[i], letterbox), strict=True)
        ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = labels
        truth.createIndex()
        judge = COCOeval(truth, truth.loadRes(results), "bbox")
        judge.evaluate(), judge.accumulate(), judge.summarize()
    return {"map": judge.stats[0], "map50": judge.stats[1]}


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("seed", range(4))
def test_map_is_that_of_pycocotools(images, tmp_path, seed):
    objects, classes, boxes, scores = scenes(seed, jitter=1.5)
    rng, letterbox = np.random.default_rng(seed), seed % 2 == 1
    # Many false boxes, and scores in steps, as int8 has them, so that ties are common.
    noisy = np.round(np.minimum(scores + rng.random(scores.shape) ** 9, 1) * 31).astype("f4") / 31
    labels = coco_labels(objects, classes, letterbox, crowds=seed > 1)
    path = write_json(tmp_path / "instances.json", labels)
    report = evaluate(
        yolov8(boxes, noisy), yolov8(boxes, scores), images, path, letterbox=letterbox
    )
    for side, found in [("candidate", noisy), ("reference", scores)]:
        expected = cocoeval(labels, boxes, found, letterbox)
        assert 0.02 < expected["map"] < expected["map50"]
        assert {key: report[side][key] for key in expected} == pytest.approx(expected, abs=1e-12)
    assert report["metrics"]["map50"] == report["candidate"]["map50"]
    assert report["verdict"] == "fail"


YOLO_LINES = {
    "plain": "{c} {x} {y} {w} {h}\n",
    "windows": "\r\n{c}\t{x}\t{y}\t{w}\t{h} \r\n",
    "commas": "{c}.0,{x},{y},{w},{h},0.9\n",
    "polygon": "{c} {l} {t} {r} {t} {x} {b}\n",
}


@pytest.mark.parametrize("form", YOLO_LINES)
def test_yolo_labels_give_the_same(tmp_path, form):
    objects, classes, boxes, scores = scenes(jitter=1.5)
    images = write_images(tmp_path / "images/val", SIZES)
    (folder := tmp_path / "labels/val").mkdir(parents=True)
    for i in range(IMAGES):
        values = np.concatenate([objects[i], corners(objects[i])], -1) / SIDE
        lines = [
            YOLO_LINES[form].format(c=c, **dict(zip("xywhltrb", row, strict=True)))
            for c, row in zip(classes[i], values, strict=True)
        ]
        (folder / f"{i}.txt").write_bytes("".join(lines).encode("utf-8-sig" if i % 2 else "utf-8"))
    expected = cocoeval(coco_labels(objects, classes), boxes, scores, letterbox=False)
    for labels in (folder, None):
        report = evaluate(*[yolov8(boxes, scores)] * 2, images, labels)
        assert (report["verdict"], report["metrics"]["map"]) == (
            "pass",
            pytest.approx(expected["map"]),
        )
    (folder / "3.txt").write_text("0 0.5 0.5 0.1 0.1\n0 120 80 30 30\n")
    with pytest.raises(onnxprobe.Error, match=r"3\.txt: line 2 .* fractions"):
        evaluate(*[yolov8(boxes, scores)] * 2, images)


def test_map_does_not_pardon_scores_on_another_scale(images, tmp_path):
    objects, classes, boxes, scores = scenes()
    labels = write_json(tmp_path / "instances.json", coco_labels(objects, classes))
    report = evaluate(yolov8(boxes, scores / 8), yolov8(boxes, scores), images, labels)
    assert (report["verdict"], report["loss"]) == ("fail", 0)


def test_categories_that_are_numbered_otherwise(images, tmp_path):
    objects, classes, boxes, scores = scenes(copies=1)
    labels = write_json(tmp_path / "instances.json", coco_labels(objects, classes))
    pair = finished(boxes, scores * np.array([0, 1, 1, 1, 1], "f4")), finished(boxes, scores)
    report = evaluate(*pair, images, labels)
    assert (report["verdict"], report["numbering"]["flag"]) == ("incomplete", "--categories order")
    assert evaluate(*pair, images, labels, categories="order")["verdict"] == "fail"
    (tmp_path / "classes.txt").write_text("".join(f"thing {i}\n" for i in IDS))
    assert (
        evaluate(*pair, images, labels, classes=tmp_path / "classes.txt")["reference"]["map50"]
        > 0.99
    )


def test_parts_give_the_same_report(images, tmp_path):
    objects, classes, boxes, scores = scenes(jitter=1.5)
    labels = write_json(tmp_path / "instances.json", coco_labels(objects, classes))
    pair = yolov8(*DAMAGE["one class lost"](boxes, scores)), yolov8(boxes, scores)
    options = {"pictures": True, "batch": 2}
    alone = evaluate(*pair, images, labels, **options)
    with ThreadPoolExecutor(2) as executor:
        spread = evaluate(*pair, images, labels, executor=executor, parts=3, **options)
    assert spread | {"seconds": 0} == alone | {"seconds": 0}
    assert [p["missed"] for p in alone["pictures"]] == sorted(
        (f["missed"] for f in alone["flipped"]), reverse=True
    )[:6]


def test_the_command_on_the_runtime(images, tmp_path):
    _, _, boxes, scores = scenes()
    model = save(tmp_path / "m.onnx", playback(yolov8(boxes, scores)))
    assert cli_json("eval", model, "--data", images)["metrics"]["matched"] == 4 * IMAGES
    other = save(tmp_path / "other.onnx", playback({"y": scores[:, 0]}))
    assert (
        "--task detect needs"
        in cli_json("eval", other, "--data", images, "--task", "detect", status=2)["error"]
    )
