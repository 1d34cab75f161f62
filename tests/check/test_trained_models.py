"""`check` on trained models from several exporters: no alarm, and every executed node checked."""

from importlib.metadata import distribution

import numpy as np
import onnx
import pytest

from support.helpers import cli_json, save
from support.trained import exported

pytestmark = pytest.mark.slow


def assert_fully_checked(model, *arguments):
    report = cli_json("check", model, *arguments, status=None)
    assert report.get("verdict") == "match", report.get("culprits") or report
    coverage = report["coverage"]
    assert coverage["unchecked"] == []
    assert coverage["checked"] == coverage["nodes"] > 0
    return coverage


def vowel(samples, rate):
    seconds = np.arange(samples) / rate
    harmonics = sum(np.sin(2 * np.pi * 140 * n * seconds) / n for n in range(1, 12))
    noise = np.random.default_rng(0).standard_normal(samples)
    return (0.2 * harmonics + 0.01 * noise).astype(np.float32)


@pytest.mark.parametrize(("rate", "samples"), [(16000, 576), (8000, 288)])
def test_silero_vad(tmp_path, rate, samples, ort_library):
    model = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx")
    inputs = {
        "input": vowel(samples, rate)[None],
        "state": np.random.default_rng(1).uniform(-0.5, 0.5, (2, 1, 128)).astype(np.float32),
        "sr": np.array(rate),
    }
    inputs = save(tmp_path / "inputs.npz", inputs)
    coverage = assert_fully_checked(model, "-i", inputs, "--ort-library", ort_library)
    # Nearly all of this model lies inside an If on the sampling rate.
    assert coverage["checked"] > 5 * len(onnx.load(model).graph.node)
    assert coverage["not_executed"]


def test_piper_voice(tmp_path):
    from huggingface_hub import hf_hub_download

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model = hf_hub_download("rhasspy/piper-voices", voice)
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    inputs = {
        "input": phonemes,
        "input_lengths": np.array([phonemes.size]),
        "scales": np.array([0.667, 1, 0.8], np.float32),  # its own noise, speed and noise
    }
    assert_fully_checked(model, "-i", save(tmp_path / "inputs.npz", inputs))


@pytest.mark.parametrize("name", ["distilgpt2", "whisper_encoder", "whisper_decoder"])
def test_transformer(name):
    folder = exported(name)
    assert_fully_checked(
        folder / "model.onnx", "-i", folder / "inputs.npz", "--against", folder / "outputs.npz"
    )
