"""Trained language models whose activations float16 cannot hold: language_exports.py NAME FOLDER.

It writes model.onnx, and inputs.npz and other_inputs.npz, each with two padded sentences. Opset 14
has no LayerNormalization, so the norms are spelled out, as in many published files.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers

NAMES = {
    "flan-t5-small": "google/flan-t5-small",
    "t5-small": "google-t5/t5-small",
    "distilgpt2": "distilbert/distilgpt2",
}
TEXTS = {
    "inputs": [
        "Translate to German: the river rose all night, and by morning the bridge was under water.",
        "Is a tomato a fruit?",
    ],
    "other_inputs": [
        "Summarize: the committee met on Tuesday and agreed to postpone the vote until the spring.",
        "What is 17 plus 25?",
    ],
}


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens, mask, decoder_tokens=None):
        more = {} if decoder_tokens is None else {"decoder_input_ids": decoder_tokens}
        return self.model(tokens, attention_mask=mask, use_cache=False, **more).logits


@torch.no_grad()
def export(name, folder):
    two_sided = "t5" in name
    kind = transformers.AutoModelForSeq2SeqLM if two_sided else transformers.AutoModelForCausalLM
    model = kind.from_pretrained(NAMES[name], attn_implementation="eager", dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAMES[name])
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    for file, texts in TEXTS.items():
        batch = tokenizer(
            texts, padding="max_length", max_length=16, truncation=True, return_tensors="pt"
        )
        inputs = {"input_ids": batch.input_ids, "attention_mask": batch.attention_mask}
        if two_sided:
            start = torch.zeros(2, 1, dtype=torch.int64)
            inputs["decoder_input_ids"] = torch.cat([start, batch.input_ids[:, :5]], 1)
        np.savez(folder / f"{file}.npz", **inputs)
    torch.onnx.export(
        Logits(model).eval(),
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=["logits"],
        opset_version=14,
        dynamo=False,
    )


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
