"""`check` finds the flags with which the other side prepared its image."""

import shlex

import cv2
import numpy as np
import pytest
from PIL import Image

from support.helpers import cli, cli_json, make_model, node, random_array, run_ort, save

SIDE = 28
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def network(fault=1.0, shape=(1, 3, SIDE, SIDE)):
    nodes = [
        node("Conv", "x w1", "a", strides=[2, 2]),
        node("Relu", "a", "b"),
        node("Conv", "b w2", "c", strides=[2, 2]),
        node("Relu", "c", "d"),
        node("GlobalAveragePool", "d", "y"),
    ]
    weights = {"w1": random_array(8, 3, 3, 3) / 4, "w2": random_array(24, 8, 3, 3, seed=1) / 8}
    weights["w2"][::2] *= fault
    return make_model(nodes, {"x": list(shape)}, dict.fromkeys("y"), weights)


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 7, 3), np.uint8)).resize((96, 72))
    pixels = np.asarray(coarse) * [1, 0.8, 0.6] + rng.normal(0, 12, (72, 96, 3))
    path = tmp_path_factory.mktemp("photo") / "photo.png"
    Image.fromarray(pixels.clip(0, 255).astype("u1")).save(path)
    return path


def stretched(image):
    return np.asarray(image.resize((SIDE, SIDE), Image.BILINEAR))


def cropped(image):
    return np.asarray(image.resize((42, 32), Image.BILINEAR))[2:30, 7:35]


def letterboxed(image):
    small = cv2.resize(np.asarray(image), (SIDE, 21))
    return np.pad(small, [(3, 4), (0, 0), (0, 0)], constant_values=114)


def chw(pixels):
    return pixels.transpose(2, 0, 1)


PIPELINES = {
    "--bgr": lambda im: chw(stretched(im)[..., ::-1] / 255),
    "--pixel-range 0:255": lambda im: chw(stretched(im)),
    "--pixel-range=-1:1": lambda im: chw(stretched(im) / 127.5 - 1),
    "--layout reshaped": lambda im: stretched(im).reshape(3, SIDE, SIDE) / 255,
    "--interpolation opencv-area": lambda im: chw(
        cv2.resize(np.asarray(im), (SIDE, SIDE), interpolation=cv2.INTER_AREA) / 255
    ),
    "--resize 32 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225": lambda im: chw(
        (cropped(im) / 255 - MEAN) / STD
    ),
    "--letterbox --interpolation opencv-linear --bgr --pixel-range 0:255": lambda im: chw(
        letterboxed(im)[..., ::-1]
    ),
}


def other_side(folder, x, names, model=None):
    model = model or network()
    model.graph.output.extend(make_model([], {}, dict.fromkeys("abcd")).graph.output)
    x = x[None].astype("f4")
    tensors = run_ort(model, {"x": x}) | {"x": x}
    return save(folder / "other.npz", {name: tensors[name] for name in names})


@pytest.mark.parametrize("flags", PIPELINES)
@pytest.mark.parametrize(
    ("how", "names"), [("--against", "y"), ("--recording", "abcdy"), ("--recording", "xabcdy")]
)
def test_the_flags_that_make_it_match(tmp_path, photo, flags, how, names):
    other = other_side(tmp_path, PIPELINES[flags](Image.open(photo)), names)
    command = [
        "check",
        save(tmp_path / "m.onnx", network()),
        "-i",
        photo,
        how,
        other,
        "--search-time",
        300,
    ]
    report = cli_json(*command, status=1)
    assert (report["blame"], report["culprits"]) == (["preprocessing"], [])
    assert report["preprocessing"]["flags"] == flags
    assert cli_json(*command, *shlex.split(flags))["verdict"] == "match"


def test_flags_that_were_given_wrongly(tmp_path, photo):
    other = other_side(tmp_path, chw(stretched(Image.open(photo)) / 255), "y")
    model = save(tmp_path / "m.onnx", network())
    command = [
        "check",
        model,
        "-i",
        photo,
        "--against",
        other,
        "--preset",
        "imagenet",
        "--search-time",
        300,
    ]
    assert cli_json(*command, status=1)["preprocessing"]["flags"] == ""
    printed = cli(*command, status=1).stdout
    assert "the image's preprocessing" in printed
    assert "the model file" not in printed


def test_an_input_of_open_size(tmp_path, photo):
    other = other_side(tmp_path, chw(letterboxed(Image.open(photo)) / 255), "y")
    model = save(tmp_path / "m.onnx", network(shape=("n", 3, "h", "w")))
    report = cli_json(
        "check",
        model,
        "-i",
        photo,
        "--against",
        other,
        "--resize",
        "28x28",
        "--search-time",
        300,
        status=1,
    )
    assert (
        report["preprocessing"]["flags"]
        == "--resize 28x28 --letterbox --interpolation opencv-linear"
    )


def test_a_recorded_input_gives_any_mean(tmp_path, photo):
    other = other_side(
        tmp_path, chw((stretched(Image.open(photo)) - [90, 101, 77]) / [50, 61, 42]), "xabcdy"
    )
    report = cli_json(
        "check", save(tmp_path / "m.onnx", network()), "-i", photo, "--recording", other, status=1
    )
    words = report["preprocessing"]["flags"].split()
    assert report["preprocessing"]["confirmed"]
    assert [float(n) for n in words[words.index("--mean") + 1].split(",")] == pytest.approx(
        [90, 101, 77]
    )


@pytest.mark.parametrize("flags", [None, "--pixel-range 0:255"])
@pytest.mark.parametrize(
    ("how", "names", "blame"), [("--against", "y", "model"), ("--recording", "xabcdy", "runtime")]
)
def test_a_real_fault_is_not_put_down_to_preprocessing(tmp_path, photo, flags, how, names, blame):
    x = chw(stretched(Image.open(photo))) / (1 if flags else 255)
    other = other_side(tmp_path, x, names, network(fault=1.1))
    model = save(tmp_path / "m.onnx", network())
    report = cli_json("check", model, "-i", photo, how, other, "--search-time", 300, status=1)
    assert report["blame"] == [blame]
    found = report.get("preprocessing", {"flags": None, "confirmed": False})
    assert (found["flags"], found["confirmed"]) == (flags, False)


def test_how_a_recorded_input_differs_from_a_given_tensor(tmp_path):
    x = np.random.default_rng(0).random((3, SIDE, SIDE), "f4")
    other, given = (
        other_side(tmp_path, 255 * x[::-1] - 128, "xabcdy"),
        save(tmp_path / "x.npy", x[None]),
    )
    printed = cli(
        "check", save(tmp_path / "m.onnx", network()), "-i", given, "--recording", other, status=1
    )
    assert "is the given one, with its channels reversed, times 255, plus -128" in " ".join(
        printed.stdout.split()
    )
