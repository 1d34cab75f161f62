"""The PyTorch side of the zoo: `build(name)` gives a module in eval mode and its inputs."""

import shutil
import warnings
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from support import zoo_compact


@dataclass
class Example:
    module: nn.Module
    inputs: dict[str, torch.Tensor]
    output_names: tuple[str, ...] = ("logits",)
    symbolic_axes: dict[int, str] = field(default_factory=dict)  # of every input


def _randomise(module):
    """Fresh layers hold zeros and ones, behind which a wrong bias or scale would hide."""
    for layer in module.modules():
        if isinstance(layer, (nn.BatchNorm2d, nn.LayerNorm)):
            layer.weight.uniform_(0.7, 1.3)
    for parameter in module.parameters():
        if not parameter.any():
            parameter.normal_(std=0.1)


def _calibrated(module, *shape):
    """Gives each BatchNorm the statistics of what it really receives, and the logits unit size."""
    _randomise(module)
    module.eval()
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    logits = module(torch.randn(4 if norms else 1, *shape))
    head = [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]
    head.weight /= (logits - head.bias).std()
    return Example(module, {"input": torch.randn(1, *shape)})


def _torchvision(name):
    import torchvision

    return _calibrated(torchvision.models.get_model(name), 3, 224, 224)


def _trained_resnet18():
    import timm

    coarse = torch.randn(1, 3, 14, 14)
    picture = nn.functional.interpolate(coarse, size=224, mode="bicubic")
    return Example(timm.create_model("resnet18.a1_in1k", pretrained=True), {"input": picture})


class TinyCnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(
            nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False),
            nn.BatchNorm2d(8),
            nn.Hardswish(),
            nn.Conv2d(8, 8, 1),
        )
        self.pool = nn.AdaptiveAvgPool2d(2)
        self.head = nn.Linear(32, 10)

    def forward(self, x):
        x = self.stem(x)
        return self.head(self.pool(torch.relu(x + self.block(x))).flatten(1))


def _tiny_cnn():
    example = _calibrated(TinyCnn(), 3, 32, 32)
    example.inputs = {"input": torch.randn(2, 3, 32, 32)}
    example.symbolic_axes = {0: "batch"}
    return example


class FourInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Conv2d(3, 16, 3, stride=2)
        self.tokens = nn.Embedding(50, 16)
        self.features = nn.Linear(5, 16)
        self.head = nn.Linear(48, 7)

    def forward(self, image, tokens, mask, features):
        weights = mask.unsqueeze(-1).float()
        text = (self.tokens(tokens) * weights).sum(1) / weights.sum(1).clamp(min=1)
        seen = self.image(image).relu().mean((2, 3))
        embedding = torch.cat([seen, text, self.features(features).tanh()], 1)
        return self.head(embedding), embedding


def _padding_mask(length):
    return torch.arange(length) < torch.tensor([[length], [length - 3]])


def _four_inputs():
    inputs = {
        "image": torch.randn(2, 3, 16, 16),
        "tokens": torch.randint(50, (2, 9)),
        "mask": _padding_mask(9),
        "features": torch.randn(2, 5),
    }
    return Example(FourInputs(), inputs, ("logits", "joined"))


class Encoder(nn.Module):
    """A Hugging Face encoder with plain tensors in and out."""

    def __init__(self, bert):
        super().__init__()
        self.bert = bert

    def forward(self, input_ids, attention_mask, token_type_ids):
        return self.bert(
            input_ids=input_ids, attention_mask=attention_mask, token_type_ids=token_type_ids
        ).last_hidden_state


def _tiny_bert():
    from transformers import BertConfig, BertModel

    config = BertConfig(
        vocab_size=100,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=64,
        max_position_embeddings=512,
        initializer_range=0.15,
    )
    bert = BertModel(config, add_pooling_layer=False)
    _randomise(bert)
    inputs = {
        "input_ids": torch.randint(100, (2, 12)),
        "attention_mask": _padding_mask(12).long(),
        "token_type_ids": torch.randint(2, (2, 12)),
    }
    return Example(Encoder(bert), inputs, ("last_hidden_state",), {0: "batch", 1: "sequence"})


def _minilm():
    from transformers import AutoModel, AutoTokenizer

    source = "sentence-transformers/all-MiniLM-L6-v2"
    sentences = ["The converted model still gives the right answer.", "Rounding is not a fault."]
    tokens = AutoTokenizer.from_pretrained(source)(
        sentences, padding=True, return_token_type_ids=True, return_tensors="pt"
    )
    inputs = {name: tokens[name] for name in ("input_ids", "attention_mask", "token_type_ids")}
    return Example(Encoder(AutoModel.from_pretrained(source)), inputs, ("last_hidden_state",))


def _compact(name):
    if name not in ("gpt2", "llama"):
        return _calibrated(zoo_compact.vision(name), 3, 64, 64)
    module = zoo_compact.language(name)
    _randomise(module)
    return Example(module, {"input_ids": torch.randint(100, (2, 12))})


_BUILDERS = {
    "tiny_cnn": _tiny_cnn,
    "tiny_bert": _tiny_bert,
    "four_inputs": _four_inputs,
    "trained_resnet18": _trained_resnet18,
    "minilm": _minilm,
}


def build(name):
    torch.manual_seed(0)
    with torch.no_grad():
        if name.startswith("compact_"):
            example = _compact(name.removeprefix("compact_"))
        else:
            example = _BUILDERS[name]() if name in _BUILDERS else _torchvision(name)
    example.module.eval()
    return example


def _export(example, exporter, path):
    axes = example.symbolic_axes
    if exporter == "dynamo":
        shapes = tuple(axes for _ in example.inputs) if axes else None
        options = {"dynamic_shapes": shapes, "external_data": False, "verbose": False}
    else:
        axes_by_input = dict.fromkeys(example.inputs, axes)
        options = {"dynamo": False, "dynamic_axes": axes_by_input, "opset_version": 17}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            example.module,
            tuple(example.inputs.values()),
            path,
            input_names=list(example.inputs),
            output_names=list(example.output_names),
            **options,
        )


def write(name, exporter, files):
    example = build(name)
    with torch.no_grad():
        results = example.module(*example.inputs.values())
    results = results if isinstance(results, tuple) else (results,)
    np.savez(files.inputs, **example.inputs)
    np.savez(files.outputs, **dict(zip(example.output_names, results, strict=True)))
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), files.model)
    else:
        _export(example, exporter, files.model)
