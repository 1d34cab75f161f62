"""Exports trained transformers with their attention caches: trained_exports.py NAME FOLDER.

It writes model.onnx, inputs.npz and PyTorch's outputs.npz.
"""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers.cache_utils import DynamicCache, EncoderDecoderCache


def flatten(cache):
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def unflatten(tensors):
    cache = DynamicCache()
    for layer, pair in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(*pair, layer)
    return cache


def numbered(prefix, tensors):
    return {f"{prefix}.{n // 2}.{('key', 'value')[n % 2]}": t for n, t in enumerate(tensors)}


class Wrapper(torch.nn.Module):
    """Gives a model tensors for arguments and results, in place of cache objects."""

    def __init__(self, model, step):
        super().__init__()
        self.model, self.step = model, step

    def forward(self, *tensors):
        return self.step(self.model, *tensors)


def gpt_step(model, tokens, mask, *past):
    result = model(tokens, attention_mask=mask, past_key_values=unflatten(past), use_cache=True)
    return result.logits, *flatten(result.past_key_values)


def distilgpt2():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    text = "The river rose all night, and by morning the lower bridge was under water"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    past = flatten(model(tokens[:, :-3], use_cache=True).past_key_values)
    inputs = {"tokens": tokens[:, -3:], "mask": torch.ones_like(tokens), **numbered("past", past)}
    return Wrapper(model, gpt_step), inputs, ["logits", *numbered("present", past)], True


def whisper():
    name = "openai/whisper-tiny"
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name).eval()
    seconds = np.arange(48000) / 16000
    sound = np.sin(2 * np.pi * (200 + 150 * seconds) * seconds) * np.sin(9 * seconds) ** 2
    extract = transformers.WhisperFeatureExtractor.from_pretrained(name)
    return model, extract(sound, sampling_rate=16000, return_tensors="pt").input_features


def whisper_encoder():
    model, features = whisper()
    encoder = Wrapper(model.model.encoder, lambda model, x: (model(x).last_hidden_state,))
    return encoder, {"features": features}, ["encoded"], False


def whisper_step(model, tokens, encoded, *past):
    half = len(past) // 2
    cache = EncoderDecoderCache(unflatten(past[:half]), unflatten(past[half:]))
    result = model(decoder_input_ids=tokens, encoder_outputs=(encoded,), past_key_values=cache)
    return result.logits, *flatten(result.past_key_values.self_attention_cache)


def whisper_decoder():
    model, features = whisper()
    start, english, transcribe, no_timestamps = 50258, 50259, 50359, 50363
    prompt = torch.tensor([[start, english, transcribe]])
    first = model(features, decoder_input_ids=prompt, use_cache=True)
    past = flatten(first.past_key_values.self_attention_cache)
    inputs = {
        "tokens": torch.tensor([[no_timestamps]]),
        "encoded": first.encoder_last_hidden_state,
        **numbered("past", past),
        **numbered("cross", flatten(first.past_key_values.cross_attention_cache)),
    }
    return Wrapper(model, whisper_step), inputs, ["logits", *numbered("present", past)], True


@torch.no_grad()
def export(build, folder):
    module, inputs, output_names, dynamo = build()
    arguments = tuple(tensor.contiguous() for tensor in inputs.values())
    outputs = module.eval()(*arguments)
    torch.onnx.export(
        module,
        arguments,
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=output_names,
        opset_version=18,
        dynamo=dynamo,
        external_data=False,
    )
    np.savez(folder / "inputs.npz", **dict(zip(inputs, arguments, strict=True)))
    np.savez(folder / "outputs.npz", **dict(zip(output_names, outputs, strict=True)))


if __name__ == "__main__":
    builders = {f.__name__: f for f in (distilgpt2, whisper_encoder, whisper_decoder)}
    export(builders[sys.argv[1]], Path(sys.argv[2]))
