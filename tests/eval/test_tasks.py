"""`eval` on masks, strings and plain values, against scikit-learn and a plain edit distance."""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.ndimage import zoom
from sklearn.metrics import jaccard_score

import onnxprobe
from support.helpers import make_model, node, random_array
from support.playback import half, playback, softmax, write_images

COUNT = 32


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("tasks"), [(32, 48)] * COUNT)


def evaluate(ours, theirs, images, labels=None, name="y", **options):
    models = [playback({name: y}, (32, 48)) for y in (ours, theirs)]
    return onnxprobe.evaluate(
        models[0], images, labels, models[1], engine="sim", **options
    ).to_dict()


def blobs(classes=6, seed=0):
    return 8 * zoom(random_array(COUNT, classes, 4, 6, seed=seed), (1, 1, 8, 8), order=1)


MASKS = {
    "logits": lambda z: z,
    "channels last": lambda z: z.transpose(0, 2, 3, 1),
    "probabilities": lambda z: softmax(z, 1),
    "numbers": lambda z: z.argmax(1),
}


@pytest.mark.parametrize("form", MASKS)
def test_iou_is_that_of_scikit_learn(images, form):
    good = blobs()
    bad = good + blobs(seed=1) / 5
    report = evaluate(MASKS[form](bad), MASKS[form](good), images)
    expected = jaccard_score(good.argmax(1).ravel(), bad.argmax(1).ravel(), average=None)
    assert (report["task"], report["verdict"]) == ("segment", "fail")
    assert [c["iou"] for c in report["metrics"]["classes"]] == pytest.approx(expected, abs=1e-12)
    assert report["metrics"]["iou"] == pytest.approx(expected.mean(), abs=1e-12)
    assert evaluate(MASKS[form](half(good)), MASKS[form](good), images)["verdict"] == "pass"


def test_a_lone_mask_is_judged_without_its_background(images):
    good, bad = (1 / (1 + np.exp(edge - 2 * blobs(1))) for edge in (20, 22))
    report = evaluate(bad, good, images)
    expected = jaccard_score(good.ravel() > 0.5, bad.ravel() > 0.5)
    assert (report["task"], report["verdict"]) == ("segment", "fail")
    assert report["metrics"]["iou"] == pytest.approx(expected)
    assert ((good > 0.5) == (bad > 0.5)).mean() > 0.99
    assert evaluate(half(good), good, images)["verdict"] == "pass"
    assert evaluate(good * np.float32("nan"), good, images)["verdict"] == "fail"
    assert evaluate(0 * good, good / 100, images)["verdict"] == "incomplete"


def test_one_class_of_many_is_not_lost_in_the_mean(images):
    good = np.random.default_rng(0).integers(0, 250, (COUNT, 32, 48))
    report = evaluate(np.where(good == 17, 18, good), good, images)
    assert (report["verdict"], report["loss"] < 0.01) == ("fail", True)


def test_a_class_that_never_wins_is_still_looked_at(images):
    good = blobs()
    good[:, 2] = -40
    bad = good.copy()
    bad[:, 2] = -400
    report = evaluate(bad, good, images)
    assert (report["verdict"], report["metrics"]["iou"]) == ("incomplete", 1)


@pytest.mark.parametrize(
    "y",
    [
        blobs(3),
        np.maximum(blobs(8), 0),
        1 / (1 + np.exp(blobs(1) / 8)),
        blobs(16)[:, :, ::4, ::4],
        random_array(COUNT, 20, 48),
        1 / (1 + np.exp(random_array(COUNT, 40, 9))),
    ],
    ids=["picture", "features", "depth", "small map", "tokens", "tags"],
)
def test_other_outputs_stay_values(images, y):
    report = evaluate(1.05 * y, y, images)
    assert (report["task"], report["verdict"]) == ("values", "fail")


ALPHABET = ["a", "b", '"', "1", "é", "字", ",", " "]


def lines(seed=0, blank=0):
    """Logits with a spike for each character between blanks."""
    rng = np.random.default_rng(seed)
    best = rng.integers(1, 9, (COUNT, 24)) * (rng.random((COUNT, 24)) < 0.5)
    logits = 60 * np.eye(9)[best] + rng.normal(0, 6, (COUNT, 24, 9))
    return np.roll(logits, blank, -1).astype("f4")


def decoded(scores, blank=0):
    return [
        tuple(c for c, _ in itertools.groupby(row) if c != blank % 9) for row in scores.argmax(-1)
    ]


@functools.cache
def distance(a, b):
    if not a or not b:
        return len(a) + len(b)
    return min(
        distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
    )


@pytest.mark.parametrize(("form", "blank"), [(softmax, 0), (np.copy, 0), (np.copy, -1)])
def test_cer_is_a_plain_edit_distance(images, form, blank):
    good = lines(blank=blank)
    bad = good + 14 * random_array(*good.shape)
    report = evaluate(form(bad), form(good), images)
    pairs = list(zip(decoded(bad, blank), decoded(good, blank), strict=True))
    assert (report["task"], report["verdict"], report["metrics"]["blank"]) == (
        "ctc",
        "fail",
        blank % 9,
    )
    assert report["metrics"]["cer"] == sum(distance(*p) for p in pairs) / sum(
        len(b) for _, b in pairs
    )
    assert 0 < report["metrics"]["same_strings"] == np.mean([a == b for a, b in pairs]) < 1
    assert report["agreement"] == report["metrics"]["same_strings"]


def test_equal_strings_pass_whatever_the_values(images):
    good = lines()
    report = evaluate(good + random_array(*good.shape), good, images)
    assert report["distance"]["relative_median"] > 0.01
    assert (report["verdict"], report["metrics"]["same_strings"], report["metrics"]["cer"]) == (
        "pass",
        1,
        0,
    )
    assert evaluate(good * np.float32("nan"), good, images)["verdict"] == "fail"


@pytest.mark.parametrize(("lead", "verdict"), [(0.1, "pass"), (5, "fail")])
def test_only_a_near_tie_pardons_another_string(images, lead, verdict):
    good, bad = lines(), lines()
    good[0, 4:7], bad[0, 4:7] = 0, 0
    good[0, 5, 1:3], bad[0, 5, 1:3] = [60 + lead, 60], [60, 60 + lead]
    report = evaluate(bad, good, images)
    assert (report["verdict"], report["metrics"]["same_strings"]) == (verdict, 31 / 32)


@pytest.mark.parametrize("letters", [ALPHABET, ALPHABET[:-1], ["<blank>", *ALPHABET]])
def test_strings_against_their_labels(images, tmp_path, letters):
    good = lines()
    bad = good + 14 * random_array(*good.shape)
    ours, truth = (
        ["".join(ALPHABET[c - 1] for c in s).strip() for s in decoded(y)] for y in (bad, good)
    )
    (tmp_path / "dict.txt").write_bytes("\r\n".join(letters).encode("utf-8-sig"))
    quoted = [text.replace('"', '""') for text in truth]
    (tmp_path / "gt.txt").write_text(
        "".join(f'{i}.png\t"{text}"\n' for i, text in enumerate(quoted))
    )
    report = evaluate(bad, good, images, tmp_path / "gt.txt", classes=tmp_path / "dict.txt")
    assert (report["verdict"], report["reference"]["top1"], report["reference"]["cer"]) == (
        "fail",
        1,
        0,
    )
    assert report["candidate"]["cer"] == sum(map(distance, ours, truth)) / sum(map(len, truth))
    first = report["flipped"][0]
    assert first["candidate"]["text"].strip() == ours[first["index"]]


def values(ours, theirs, **options):
    """Both sides' outputs travel in the data, side by side."""
    x = np.stack([ours, theirs], 1).astype("f4")
    shapes = {"x": ["n", *x.shape[1:]]}, {"y": ["n", *x.shape[2:]]}
    pair = [
        make_model([node("Gather", "x k", "y", axis=1)], *shapes, {"k": np.int64(k)})
        for k in (0, 1)
    ]
    return onnxprobe.evaluate(
        pair[0], x, None, pair[1], engine="sim", task="values", **options
    ).to_dict()


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((20, 5), 1), ((1, 6, 50), 1), ((4, 50, 6), 2), ((2, 6, 9, 9), 1), ((2, 9, 9, 6), 3)],
)
@pytest.mark.parametrize("factor", [0, 1.05])
def test_large_numbers_hide_no_small_ones(shape, axis, factor):
    good = 1000 * random_array(*shape)
    good.swapaxes(0, axis)[4] /= 3000
    bad = good.copy()
    bad.swapaxes(0, axis)[4] *= factor
    report = values(bad, good)
    assert report["distance"]["relative_max"] < 0.01
    assert (report["verdict"], report["agreement"] < 0.5) == ("fail", True)
    expected = {
        "output": "y",
        "axis": axis,
        "index": 4,
        "error": pytest.approx(abs(1 - factor), 1e-4),
    }
    assert report["metrics"]["worst_slice"] == expected
    assert values(half(good), good)["verdict"] == "pass"


@pytest.mark.parametrize("samples", [1, 3, 40])
@pytest.mark.parametrize("kind", ["embedding", "rectified", "dark rows"])
def test_what_is_small_by_chance_raises_no_alarm(kind, samples):
    shape = {"embedding": (768,), "rectified": (64, 7, 7), "dark rows": (3, 16, 16)}[kind]
    exact = random_array(samples, *shape)
    if kind == "rectified":
        exact -= np.linspace(0, 4, 64)[:, None, None]
    if kind == "dark rows":
        exact[:, :, :4] *= 1e-3
    noisy = exact + 1e-3 * random_array(*exact.shape, seed=1)
    floor = 0 if kind == "rectified" else -np.inf
    assert values(np.maximum(noisy, floor), np.maximum(exact, floor))["verdict"] == "pass"


def test_parts_give_the_same_report(images):
    small = random_array(COUNT, 5) * np.array([1e3, 1, 1, 1, 1], "f4")
    jobs = [
        lambda **o: values(small * np.array([1, 1, 1.1, 1, 1]), small, **o),
        lambda **o: evaluate(blobs() + blobs(seed=1) / 5, blobs(), images, pictures=True, **o),
        lambda **o: evaluate(lines(1), lines(), images, pictures=True, **o),
    ]
    with ThreadPoolExecutor(2) as executor:
        for job in jobs:
            spread = job(executor=executor, parts=3, batch=4)
            assert spread | {"seconds": 0} == job(batch=4) | {"seconds": 0}
