"""The inputs that `check`, `run` and `trace` make for language models."""

import numpy as np
import pytest

from support.helpers import cli_error, cli_json, run_ort, save
from support.small_decoders import CACHE, HEAD, HEADS, decoder, write_tokenizer

TOKENS = [5, 9, 2, 70, 33, 8]


@pytest.fixture
def model(tmp_path):
    return save(tmp_path / "model.onnx", decoder())


def whole_pass(tokens):
    ids = np.array([tokens])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    inputs |= {f"past_key_values.{port}": np.zeros((1, HEADS, 0, HEAD), "f4") for port in CACHE}
    return run_ort(decoder(), inputs)["logits"]


def origins(report):
    return {entry["name"]: entry["origin"] for entry in report["inputs"]}


@pytest.mark.parametrize("past", [0, 4])
def test_a_past_comes_from_a_prefill_of_the_tokens_before(model, tmp_path, past):
    flags = "--tokens", str(TOKENS), "--dim", f"past={past}", "-o", tmp_path / "out.npz"
    report = cli_json("run", model, *flags)
    logits = np.load(tmp_path / "out.npz")["logits"]
    np.testing.assert_allclose(logits, whole_pass(TOKENS)[:, past:], atol=1e-4)
    assert origins(report)["input_ids"] == "text"
    assert origins(report)["past_key_values.0.key"] == ("prefill" if past else "generated")


@pytest.mark.parametrize("command", ["check", "run", "trace"])
def test_no_flag_is_needed(model, command):
    assert origins(cli_json(command, model))["past_key_values.1.value"] == "prefill"


def test_a_fault_that_needs_a_past_shows_in_check(model, tmp_path):
    wrong = save(tmp_path / "wrong.onnx", decoder("positions ignore the past"))
    assert cli_json("check", wrong, "--against", model, status=1)["blame"] == ["model"]


def test_a_text_goes_through_the_tokenizer_beside_the_model(model, tmp_path):
    write_tokenizer(tmp_path)
    cli_json("run", model, "--text", "w5 w9 w2", "-o", tmp_path / "out.npz")
    logits = np.load(tmp_path / "out.npz")["logits"]
    np.testing.assert_allclose(logits, whole_pass([5, 9, 2]), atol=1e-4)
    assert cli_json("decode", model, "--text", "w5 w9")["prompt"] == {
        "tokens": [5, 9],
        "text": "w5 w9",
    }


def test_a_tokenizer_that_cannot_be_read_is_named(model, tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    assert "tokenizer.json" in cli_error("run", model, "--text", "w5")
