"""PyTorch modules that export wrongly, each in one known place, and some that export rightly."""

from dataclasses import dataclass, field

import pytest
import torch
from torch import nn
from torch.nn import functional

TORCHSCRIPT = {"dynamo": False}
each_exporter = pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])


def trap_kinds(report):
    return [trap["kind"] for trap in report.to_dict()["traps"]]


def notes(report):
    return "\n".join(note["detail"] for note in report.to_dict()["notes"])


def named(report):
    return [culprit.module for culprit in report.culprits]


class Forward(nn.Module):
    """Forward(lambda self, x: self.a(x) + 1, a=nn.ReLU()), in eval mode."""

    def __new__(cls, forward=None, **children):
        return super().__new__(type("Custom", (cls,), {"forward": forward}) if forward else cls)

    def __init__(self, forward, **children):
        super().__init__()
        for name, child in children.items():
            setattr(self, name, child)
        self.eval()


@dataclass
class Fault:
    module: nn.Module
    args: tuple
    where: str  # the module to be named
    op: str  # among the culprit's operators
    line: str  # part of the line of source
    options: dict = field(default_factory=lambda: dict(TORCHSCRIPT))
    trap: str | None = None


class Around(nn.Module):
    """Innocent layers before and after a block, which is one level down."""

    def __init__(self, block):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 3, padding=1)
        self.body = nn.Sequential(nn.ReLU(inplace=True), block, nn.Conv2d(4, 4, 1), nn.Tanh())
        self.head = nn.Conv2d(4, 2, 1)

    def forward(self, x):
        return self.head(self.body(self.stem(x)))


def image(batch=2, size=10):
    return torch.randn(batch, 3, size, size)


class StandInPool(nn.Module):
    """The usual way round an adaptive pool that the exporter refuses."""

    def forward(self, x):
        if torch.onnx.is_in_onnx_export():
            return functional.avg_pool2d(x, 5, 1)
        return functional.adaptive_avg_pool2d(x, 6)


class Bucket(nn.Module):
    def forward(self, offsets):
        return torch.floor_divide(offsets, 4)


class Relative(nn.Module):
    def __init__(self):
        super().__init__()
        self.bucket = Bucket()
        self.project = nn.Linear(6, 3)

    def forward(self, x, offsets):
        return self.project(x + self.bucket(offsets).float())


class Pool(nn.Module):
    def forward(self, rows, index):
        return torch.zeros(8, 4).index_add(0, index, rows)


class Messages(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(3, 4)
        self.pool = Pool()
        self.decode = nn.Linear(4, 2)

    def forward(self, x, index):
        return self.decode(self.pool(self.encode(x), index))


class WritesThroughView(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = nn.Conv2d(4, 4, 1)
        self.b = nn.Conv2d(4, 4, 1)

    def forward(self, x):
        y = self.a(x)
        y.view(-1).add_(1.5)
        return self.b(y)


class BatchMean(nn.Module):
    def forward(self, x):
        return x - x.sum(0, keepdim=True) / int(x.shape[0])


def bilinear_of_older_exporters(x, output_size, align_corners, scale_factors):
    """The translation that PyTorch 2.10 used, which reads a corner where one pixel is left."""
    from onnxscript import opset18 as op

    sizes = op.Constant(value_ints=[*x.shape[:2], *output_size])
    mode = "pytorch_half_pixel"
    return op.Resize(x, None, None, sizes, mode="linear", coordinate_transformation_mode=mode)


class Phase(nn.Module):
    def forward(self, x):
        return torch.atan2(x, x.flip(1) - 0.25)  # pi where x is 0, but exported as -pi


def in_training(block):
    module = Around(block)
    module.stays_in_training = True
    return module


def _faults():
    batch = {**TORCHSCRIPT, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    offsets = torch.tensor([[1, 5, 7, 10, 2, 3]])
    rows = torch.randn(5, 3)
    older = {torch.ops.aten.upsample_bilinear2d.vec: bilinear_of_older_exporters}
    inner = "self.body(self.stem(x))"
    return {
        "adaptive_pool": Fault(
            Around(StandInPool()), (image(),), "body.1", "AveragePool", "adaptive_avg_pool2d"
        ),
        "floor_divide": Fault(
            Relative(), (torch.randn(1, 6), offsets - 6), "bucket", "Div", "floor_divide"
        ),
        "floor_divide_hidden": Fault(
            *(Relative(), (torch.randn(1, 6), offsets), "bucket", "Div", "floor_divide"),
            trap="negative integers",
        ),
        "index_add": Fault(
            Messages(), (rows, torch.tensor([0, 2, 2, 5, 0])), "pool", "Scatter", "index_add"
        ),
        "index_add_hidden": Fault(
            *(Messages(), (rows, torch.tensor([0, 2, 3, 5, 1])), "pool", "Scatter", "index_add"),
            trap="repeated integers",
        ),
        "write_through_view": Fault(
            Around(WritesThroughView()), (image(),), "body.1", "Conv", "add_(1.5)"
        ),
        "resize_opset10": Fault(
            Around(nn.Upsample(scale_factor=2, mode="bilinear")),
            *((image(),), "body.1", "Resize", inner, {**TORCHSCRIPT, "opset_version": 10}),
        ),
        "resize_to_one_pixel": Fault(
            Around(nn.Upsample(size=1, mode="bilinear")),
            *((image(),), "body.1", "Resize", inner, {"custom_translation_table": older}),
        ),
        "sum_pool": Fault(
            Around(nn.AvgPool2d(2, divisor_override=1)),
            (image(),),
            "body.1",
            "AveragePool",
            inner,
            {},
        ),
        "atan2_of_zero": Fault(Around(Phase()), (image(),), "body.1", "Atan", "atan2", {}),
        "softplus_threshold": Fault(
            Around(nn.Softplus(threshold=0.5)), (image(),), "body.1", "Softplus", inner
        ),
        "frozen_batch": Fault(
            Around(BatchMean()),
            (image(),),
            "body.1",
            "Div",
            "int(x.shape[0])",
            batch,
            "frozen size",
        ),
        "training_batch_norm": Fault(
            in_training(nn.BatchNorm2d(4)),
            *((image(),), "body.1", "BatchNormalization", inner),
            trap="training mode",
        ),
        "training_folded_batch_norm": Fault(
            in_training(nn.Sequential(nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4))),
            *((image(),), "body.1.1", "Conv", inner),
            trap="training mode",
        ),
        "training_dropout": Fault(
            in_training(nn.Dropout()), (image(),), "body.1", "Conv", inner, trap="training mode"
        ),
    }


torch.manual_seed(0)
FAULTS = _faults()
for _fault in FAULTS.values():
    _fault.module.train(hasattr(_fault.module, "stays_in_training"))


class Detector(nn.Module):
    """Two scales, a shared head, boxes decoded in place, the best scores, and suppression."""

    def __init__(self):
        super().__init__()
        self.low = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.SiLU(inplace=True))
        self.high = nn.Sequential(nn.Conv2d(8, 8, 3, 2, 1), nn.GroupNorm(2, 8), nn.SiLU())
        self.head = nn.Conv2d(8, 4 + 3, 3, padding=1)

    def decode(self, features, stride):
        raw = self.head(features).permute(0, 2, 3, 1).sigmoid()
        rows, columns = torch.meshgrid(*map(torch.arange, raw.shape[1:3]), indexing="ij")
        raw[..., :2] = (raw[..., :2] * 2 - 0.5 + torch.stack([columns, rows], -1)) * stride
        raw[..., 2:4] = (raw[..., 2:4] * 2) ** 2 * stride * 3
        return raw.flatten(1, 2)

    def forward(self, images):
        from torchvision.ops import nms

        low = self.low(images)
        high = self.high(low)
        low = low + functional.interpolate(high, scale_factor=2.0)
        found = torch.cat([self.decode(low, 2), self.decode(high, 4)], 1)[0]
        scores, labels = found[:, 4:].max(1)
        scores, best = scores.topk(40)
        centres, sizes = found[best, :2], found[best, 2:4]
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1).clamp(0, 32)
        kept = nms(boxes, scores, 0.4)
        return [{"boxes": boxes[kept], "scores": scores[kept], "labels": labels[best][kept]}]
