"""Published language models, as their exporters write them."""

import numpy as np
import pytest

from support import zoo
from support.helpers import cli_json, save

pytestmark = pytest.mark.slow

TEXT = "The river rose all night, and by morning the lower bridge was under water. "


@pytest.mark.parametrize("name", zoo.DECODERS)
def test_it_decodes_with_no_flags(name):
    report = cli_json("decode", zoo.decoder(name))
    states = {entry["name"]: entry["state"] for entry in report["properties"]}
    assert (states["cache"], states["batch"], states["long"]) == ("holds",) * 3
    assert (states["padding"] == "limited") == name.startswith("smollm2")


@pytest.mark.parametrize("name", ["smollm2_fp32", "smollm2_int4", "distilgpt2", "flan_t5_small"])
def test_each_file_passes_check_with_no_flags(name):
    for file in sorted(zoo.decoder(name).glob("*.onnx")):
        assert cli_json("check", file)["verdict"] == "match"


def test_four_bits_flip_tokens_and_are_no_fault():
    sides = zoo.decoder("smollm2_int4"), "--against", zoo.decoder("smollm2_fp32")
    report = cli_json("decode", *sides, "--text", "The capital of France is")
    assert report["reference_generated"]["text"].startswith(" Paris")
    assert {step["flip"] for step in report["steps"]} == {None, "quantisation"}


def test_an_encoder_takes_a_text():
    from huggingface_hub import hf_hub_download

    tokenizer = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    report = cli_json(
        "run", zoo.get("minilm").model, "--text", "hello world", "--tokenizer", tokenizer
    )
    assert {entry["origin"] for entry in report["inputs"]} == {"text"}
    assert report["outputs"][0]["shape"][:2] == [1, 4]


def test_perplexity_and_divergence_are_pytorchs(tmp_path):
    import torch
    import transformers

    published = zoo.DECODERS["smollm2_fp32"][0]
    ids = transformers.AutoTokenizer.from_pretrained(published)(
        TEXT * 2, return_tensors="pt"
    ).input_ids
    module = transformers.AutoModelForCausalLM.from_pretrained(published, dtype=torch.float32)
    full, low = (zoo.decoder(f"smollm2_{form}") / "model.onnx" for form in ("fp32", "int4"))
    cli_json(
        "run",
        low,
        "-i",
        save(tmp_path / "ids.npz", {"input_ids": ids[:, :-1].numpy()}),
        "-o",
        tmp_path / "low.npz",
    )
    with torch.no_grad():
        result = module(ids, labels=ids)
    ours = torch.tensor(np.load(tmp_path / "low.npz")["logits"][0]).double().log_softmax(-1)
    theirs = result.logits[0, :-1].double().log_softmax(-1)
    kl = torch.nn.functional.kl_div(ours, theirs, reduction="batchmean", log_target=True)

    (tmp_path / "text.txt").write_text(TEXT * 2)
    flags = "--against", full, "--data", tmp_path / "text.txt"
    metrics = cli_json("eval", low, *flags, status=1)["metrics"]
    assert metrics["reference_perplexity"] == pytest.approx(result.loss.exp().item(), rel=1e-4)
    assert metrics["kl"] == pytest.approx(kl.item(), rel=1e-4)
