"""Exports a module that PyTorch's exporter gets wrong; with "mended", one that it gets right."""

import sys
from typing import Any

import torch
from torch import nn

from onnxprobe.torch import verify


class SumPool(nn.Module):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return nn.functional.avg_pool2d(x, 2, divisor_override=1)


class ScaledPool(nn.Module):  # type: ignore[misc]
    def forward(self, x: Any) -> Any:
        return 4 * nn.functional.avg_pool2d(x, 2)


def network(pool: Any) -> Any:
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), pool, nn.Conv2d(8, 2, 1)).eval()


model, images = network(SumPool()), torch.randn(2, 3, 16, 16)
if "mended" in sys.argv:
    verify(network(ScaledPool()), images, "mended.onnx", output_names=["counts"])
    print(verify(model, images, exported="mended.onnx"))
else:
    print(verify(model, images, "model.onnx", output_names=["counts"]))
