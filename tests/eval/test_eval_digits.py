"""A CNN that PyTorch trains on scikit-learn's digits, saved as image files."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

import onnxprobe
from support.helpers import cli_json

pytestmark = pytest.mark.slow
NORMALISE = ["--resize", "16x16", "--mean", "0.3", "--std", "0.4"]


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """The folder, PyTorch's accuracies on its test images, and training images for calibration."""
    import torch
    from sklearn.datasets import load_digits
    from torch import nn
    from torchvision import datasets, transforms

    root = tmp_path_factory.mktemp("digits")
    images, labels = load_digits(return_X_y=True)
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = root / ("train" if i < 1200 else "test") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((image.reshape(8, 8) * 255 / 16).astype(np.uint8)).save(folder / f"{i}.png")
    prepare = transforms.Compose(
        [
            transforms.Grayscale(),
            transforms.Resize((16, 16)),
            transforms.ToTensor(),
            transforms.Normalize(0.3, 0.4),
        ]
    )

    def load(part):
        x, y = zip(*datasets.ImageFolder(root / part, prepare), strict=True)
        return torch.stack(x), torch.tensor(y)

    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(256, 10)),
    )
    x, y = load("train")
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(6):
        for batch in torch.randperm(len(y)).split(50):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimiser.step()
    names = {
        "input_names": ["x"],
        "output_names": ["y"],
        "dynamic_axes": {"x": {0: "n"}, "y": {0: "n"}},
    }
    torch.onnx.export(network.eval(), (x[:2],), root / "float.onnx", dynamo=False, **names)
    test_x, test_y = load("test")
    hits = network(test_x).topk(5).indices == test_y[:, None]
    expected = [int(hits[:, :k].sum()) / len(test_y) for k in (1, 5)]
    assert expected[0] > 0.9
    return root, expected, x.numpy()


@pytest.mark.parametrize("engine", ["ort", "sim"])
def test_accuracy_is_pytorchs(digits, engine):
    root, expected, _ = digits
    report = cli_json(
        "eval", root / "float.onnx", "--data", root / "test", *NORMALISE, "--engine", engine
    )
    assert report["samples"] == 597
    for side in ("candidate", "reference"):
        assert [report[side]["top1"], report[side]["top5"]] == expected


def test_int8_passes_and_a_damaged_model_fails(digits):
    from onnxruntime import quantization

    root, _, train = digits

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": train[start::12]} for start in range(4)])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_static(
        root / "float.onnx", root / "int8.onnx", Calibration(), reduce_range=True
    )
    flags = ["--against", root / "float.onnx", "--data", root / "test", *NORMALISE]
    report = cli_json("eval", root / "int8.onnx", *flags)
    assert report["verdict"] == "pass"
    assert report["distance"]["relative_median"] > 1e-3

    model = onnx.load(root / "float.onnx")
    kernel = next(t for t in model.graph.initializer if list(t.dims) == [16, 8, 3, 3])
    kernel.raw_data = numpy_helper.to_array(kernel).swapaxes(2, 3).tobytes()
    onnx.save(model, root / "damaged.onnx")
    report = cli_json("eval", root / "damaged.onnx", *flags, status=1)
    assert report["difference"]["high"] < -0.01


def test_the_preset_is_torchvisions(tmp_path):
    from torchvision.models import ResNet18_Weights

    for size in [(375, 500), (500, 333), (97, 641)]:
        pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "a.jpg")
        expected = ResNet18_Weights.DEFAULT.transforms()(Image.open(tmp_path / "a.jpg"))
        ours = onnxprobe.load_image(tmp_path / "a.jpg", preset="imagenet")
        np.testing.assert_allclose(ours[0], expected.numpy(), atol=1e-6)
