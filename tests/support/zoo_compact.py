"""Narrow versions of well-known architectures, for planting faults in by the hundred."""

import torch
from torch import nn


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(self.stage(a, b) for a, b in [(3, 8), (8, 16), (16, 32)])
        self.up = nn.ModuleList(self.stage(a, b) for a, b in [(32, 16), (16, 8)])
        self.narrow = nn.ModuleList(nn.Conv2d(a, a // 2, 1) for a in (32, 16))
        self.head = nn.Linear(8, 4)

    @staticmethod
    def stage(a, b):
        return nn.Sequential(
            nn.Conv2d(a, b, 3, padding=1),
            nn.InstanceNorm2d(b, affine=True),
            nn.LeakyReLU(0.1),
            nn.Conv2d(b, b, 3, padding=1),
            nn.BatchNorm2d(b),
            nn.ReLU(),
        )

    def forward(self, x):
        skips = []
        for stage in self.down:
            skips.append(stage(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = skips.pop()
        for narrow, stage in zip(self.narrow, self.up, strict=True):
            x = nn.functional.interpolate(narrow(x), scale_factor=2, mode="bilinear")
            x = stage(torch.cat([x, skips.pop()], 1))
        return self.head(x.permute(0, 2, 3, 1))


def vision(name):
    """A module that takes [1, 3, 64, 64]."""
    from torchvision import models
    from torchvision.models.convnext import CNBlockConfig

    builders = {
        "resnet": lambda: models.ResNet(
            models.resnet.Bottleneck, [1, 2, 1, 1], num_classes=10, width_per_group=8
        ),
        "mobilenet": lambda: models.mobilenet_v3_small(num_classes=10),
        "efficientnet": lambda: models.efficientnet_b0(num_classes=10),
        "shufflenet": lambda: models.shufflenet_v2_x0_5(num_classes=10),
        "densenet": lambda: models.DenseNet(8, (2, 3, 2), 16, num_classes=10),
        "convnext": lambda: models.ConvNeXt(
            [CNBlockConfig(24, 48, 2), CNBlockConfig(48, None, 2)], layer_scale=0.5, num_classes=10
        ),
        "vit": lambda: models.VisionTransformer(64, 16, 3, 4, 48, 96, num_classes=10),
        "swin": lambda: models.SwinTransformer([4, 4], 24, [2, 2], [2, 4], [4, 4], num_classes=10),
        "unet": UNet,
    }
    module = builders[name]()
    for layer in module.modules():
        # Transformers start with weights so small that their branches would hardly matter.
        if isinstance(layer, nn.Linear) or (name == "convnext" and isinstance(layer, nn.Conv2d)):
            layer.weight.normal_(std=layer.weight[0].numel() ** -0.5)
    return module


class Decoder(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids):
        mask = torch.ones_like(input_ids)
        return self.model(input_ids=input_ids, attention_mask=mask, use_cache=False).logits


def language(name):
    """A module that takes token ids below 100."""
    import transformers

    common = {"vocab_size": 100, "initializer_range": 0.15, "bos_token_id": 0, "eos_token_id": 0}
    if name == "gpt2":
        config = transformers.GPT2Config(n_embd=32, n_layer=2, n_head=4, n_positions=64, **common)
    else:
        config = transformers.LlamaConfig(
            hidden_size=32,
            intermediate_size=64,
            num_hidden_layers=2,
            num_attention_heads=4,
            num_key_value_heads=2,
            **common,
        )
    return Decoder(transformers.AutoModelForCausalLM.from_config(config))
