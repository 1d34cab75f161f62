"""Writes pyramid.onnx, inputs.npz and pytorch.npz, for the example in docs/guide/patching.md.

The network pools a feature map into 1, 2, 3 and 6 bins, and fuses the result with three finer maps.
ONNX has no adaptive pool, so the export has the usual stand-in, a pool with a fixed kernel. That is
wrong where the bins do not divide the map's size.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

BINS = (1, 2, 3, 6)
WIDTH = 8


def fixed_pool(x: Any, bins: int) -> Any:
    stride = [int(size) // bins for size in x.shape[2:]]
    kernel = [int(size) - (bins - 1) * step for size, step in zip(x.shape[2:], stride, strict=True)]
    return functional.avg_pool2d(x, kernel, stride)


def resize(x: Any, like: Any) -> Any:
    return functional.interpolate(x, like.shape[2:], mode="bilinear", align_corners=False)


class Pyramid(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.pool: Callable[[Any, int], Any] = functional.adaptive_avg_pool2d
        self.branches = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 1) for _ in BINS)
        self.join = nn.Conv2d(WIDTH * (len(BINS) + 1), WIDTH, 3, padding=1)
        self.head = nn.Conv2d(WIDTH, 5, 1)

    def forward(self, c2: Any, c3: Any, c4: Any, c5: Any) -> Any:
        pooled = [
            resize(conv(self.pool(c5, bins)).relu(), c5)
            for conv, bins in zip(self.branches, BINS, strict=True)
        ]
        x = self.join(torch.cat([c5, *pooled], 1)).relu()
        for finer in (c4, c3, c2):
            x = finer + resize(x, finer)
        return self.head(x)


def main() -> None:
    torch.manual_seed(0)
    network = Pyramid().eval()
    inputs = {f"c{k}": torch.randn(1, WIDTH, 20 << (5 - k), 19 << (5 - k)) for k in (2, 3, 4, 5)}
    np.savez("inputs.npz", **{name: x.numpy() for name, x in inputs.items()})
    np.savez("pytorch.npz", scores=network(*inputs.values()).detach().numpy())
    network.pool = fixed_pool
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        "pyramid.onnx",
        input_names=list(inputs),
        output_names=["scores"],
    )


if __name__ == "__main__":
    main()
