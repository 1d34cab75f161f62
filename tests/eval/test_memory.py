"""Ten times the images take no more memory, but for a record of each sample."""

import json
import os
import subprocess

import numpy as np
import pytest

from support.helpers import COMMAND, random_array, save
from support.playback import playback, softmax, write_images

FEW, KINDS = 60, 4
RECORD_BYTES = 2048  # each output below is 25 times that or more


def yolo():
    head = np.zeros((KINDS, 84, 400), "f4")
    head[:, :4] = np.random.default_rng(0).uniform(10, 50, (KINDS, 4, 400))
    head[:, 4:9, :5] = 0.9 * np.eye(5)
    return head


OUTPUTS = {
    "classes": lambda: random_array(KINDS, 20_000),
    "values": lambda: random_array(KINDS, 8, 64, 64),
    "segment": lambda: random_array(KINDS, 8, 64, 64),
    "ctc": lambda: softmax(9 * random_array(KINDS, 40, 500)),
    "detect": yolo,
}


def peak_bytes(root, task, count):
    kinds = write_images(root / "kinds", [(64, 64)] * KINDS)
    for name in ("images", "labels"):
        (root / f"{count}/{name}").mkdir(parents=True)
    for i in range(count):
        os.link(kinds / f"{i % KINDS}.png", root / f"{count}/images/{i}.png")
        if task == "detect":
            (root / f"{count}/labels/{i}.txt").write_text("0 0.5 0.5 0.4 0.4\n")
    model, data = root / "model.onnx", root / f"{count}/images"
    words = [COMMAND, "eval", model, "--against", model, "--data", data, "--task", task]
    flags = ["--engine", "sim", "--threads", "1", "--batch", "1", "--json"]
    done = subprocess.run(
        ["time", "-qf%M", "-o", root / "peak", *words, *flags], capture_output=True
    )
    assert json.loads(done.stdout)["samples"] == count
    return int((root / "peak").read_text()) << 10


@pytest.mark.parametrize("task", OUTPUTS)
def test_no_output_is_kept(tmp_path, task):
    save(tmp_path / "model.onnx", playback({"y": OUTPUTS[task]()}))
    few, many = (peak_bytes(tmp_path, task, count) for count in (FEW, 10 * FEW))
    assert many - few < 9 * FEW * RECORD_BYTES + (1 << 20)
