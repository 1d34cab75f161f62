"""Trained models in float32, each with an input of the kind that it was trained on."""

import shutil
import subprocess
import sys
from importlib.metadata import distribution, version
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw, ImageFont

from support import zoo
from support.helpers import CACHE, save
from support.quantising import lower

OCR = {
    "ocr_detector": ("det", (160, 96)),
    "ocr_recogniser": ("rec", (192, 48)),
    "ocr_direction": ("cls", (192, 48)),
}
LANGUAGE = ("flan-t5-small", "t5-small", "distilgpt2")
# With the forms that suit each.
FORMS = {
    "ocr_detector": ("float16", "QDQ"),
    "ocr_recogniser": ("float16", "dynamic", "int4"),
    "ocr_direction": ("float16", "QDQ"),
    "trained_resnet18": ("float16", "QDQ"),
    "minilm": ("float16", "dynamic", "int4"),
    "whisper_encoder": ("float16", "dynamic", "int4"),
    "flan-t5-small": ("float16", "dynamic", "int4"),
    "t5-small": ("float16", "int4"),
    "distilgpt2": ("float16", "dynamic"),
    "smollm2": ("dynamic", "int4"),
}


def exported(name, script="trained_exports.py"):
    """The folder that one of the scripts here has filled."""
    kind = script.removesuffix("_exports.py")
    folder = CACHE / f"{kind}/torch{version('torch')}-transformers{version('transformers')}/{name}"
    if not folder.exists():
        unfinished = Path(f"{folder}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        subprocess.run(
            [sys.executable, Path(__file__).with_name(script), name, unfinished], check=True
        )
        unfinished.rename(folder)
    return folder


def _ocr(name):
    kind, size = OCR[name]
    image = Image.new("RGB", size, (235, 230, 220))
    ImageDraw.Draw(image).text((6, 8), "invoice 4711", "black", ImageFont.load_default(24))
    pixels = np.asarray(image).transpose(2, 0, 1)[None] / 127.5 - 1
    folder = Path(distribution("rapidocr").locate_file("rapidocr/models"))
    return next(folder.glob(f"*_{kind}_*.onnx")), {"x": pixels.astype("f4")}


def _smollm2():
    path = zoo.decoder("smollm2_fp32") / "model.onnx"
    tokens = np.array([[504, 4782, 8739, 511, 3163, 28, 284, 411]])
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    names = [port.name for port in onnx.load(path, load_external_data=False).graph.input]
    return path, {name: inputs.get(name, np.zeros((1, 3, 0, 64), "f4")) for name in names}


def get(name):
    """The model's path and its inputs."""
    if name in OCR:
        return _ocr(name)
    if name == "smollm2":
        return _smollm2()
    if name in zoo.LARGE:
        network = zoo.get(name)
        return network.model, dict(np.load(network.inputs))
    folder = exported(name, "language_exports.py" if name in LANGUAGE else "trained_exports.py")
    return folder / "model.onnx", dict(np.load(folder / "inputs.npz"))


def lowered(name, form, folder):
    """The path of that model in that form, from ONNX Runtime's converters."""
    path, inputs = get(name)
    products = {"op_types_to_quantize": ["MatMul", "Gemm"]} if form == "dynamic" else {}
    return save(folder / f"{form}.onnx", lower(onnx.load(path), inputs, folder, form, **products))
