"""RapidOCR's trained detector and recogniser, in float16 and int8, on text that Pillow draws."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw, ImageFont
from sklearn.metrics import jaccard_score

from support.helpers import cli_json, run_ort, save

pytestmark = pytest.mark.slow

MODELS = Path(find_spec("rapidocr").origin).parent / "models"
WORDS = ["quick", "brown", "invoice", "total", "2024", "amount", "London", "paper", "4711", "river"]


def write_text(folder, count, size, rows):
    rng, texts = np.random.default_rng(0), []
    folder.mkdir()
    for i in range(count):
        image = Image.new("RGB", size, tuple(rng.integers(200, 256, 3)))
        for y in rows:
            texts.append(" ".join(rng.choice(WORDS, 2)))
            ImageDraw.Draw(image).text((6, y), texts[-1], "black", ImageFont.load_default(24))
        image.save(folder / f"{i}.png")
    return texts


def narrowed(model, folder, operators):
    """In float16, and in int8 with unsigned weights, which saturate on no CPU."""
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.transformers.float16 import convert_float_to_float16

    half = save(
        folder / "half.onnx", convert_float_to_float16(onnx.load(model), keep_io_types=True)
    )
    quantize_dynamic(model, folder / "int8.onnx", operators, weight_type=QuantType.QUInt8)
    return half, folder / "int8.onnx"


def evaluate(model, reference, data, *flags, status=0):
    flags = ["--data", data, "--mean", 0.5, "--std", 0.5, *flags]
    return cli_json("eval", model, "--against", reference, *flags, status=status)


def test_the_recogniser(tmp_path):
    model, data = MODELS / "PP-OCRv6_rec_small.onnx", tmp_path / "lines"
    texts = write_text(data, 32, (176, 48), [8])
    (tmp_path / "gt.txt").write_text("".join(f"{i}.png\t{text}\n" for i, text in enumerate(texts)))
    half, int8 = narrowed(model, tmp_path, ["MatMul"])
    report = evaluate(half, model, data)
    assert (report["task"], report["metrics"]["same_strings"]) == ("ctc", 1)
    report = evaluate(int8, model, data, "--labels", tmp_path / "gt.txt", "--max-drop", 4)
    assert report["reference"]["top1"] > 0.9
    assert report["distance"]["relative_max"] > 0.01


def test_the_detector(tmp_path):
    model, data = MODELS / "PP-OCRv6_det_small.onnx", tmp_path / "pages"
    write_text(data, 4, (224, 160), [10, 60, 110])
    half, int8 = narrowed(model, tmp_path, ["Conv"])
    report = evaluate(half, model, data)
    assert (report["task"], report["metrics"]["iou"] > 0.99) == ("segment", True)
    pixels = [np.asarray(Image.open(data / f"{i}.png")).transpose(2, 0, 1) for i in range(4)]
    masks = [
        np.ravel(
            [
                [*run_ort(m, {"x": (x[None] / 127.5 - 1).astype("f4")}, True).values()]
                for x in pixels
            ]
        )
        > 0.5
        for m in (model, int8)
    ]
    report = evaluate(int8, model, data, status=1)
    assert 0.8 < report["metrics"]["iou"] == pytest.approx(jaccard_score(*masks), abs=0.02)
