"""Text that Pillow draws, as inputs for RapidOCR's models. Each gives images and labels."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

WORDS = ["quick", "brown", "invoice", "total", "2024", "amount", "London", "paper", "4711", "river"]


def _photograph(rng, size, rows, height):
    """Faint, blurred and noisy, so that the float model is not sure of every sample."""
    paper = rng.integers(150, 256, 3)
    image = Image.new("RGB", size, tuple(paper))
    for y in rows:
        font = ImageFont.load_default(int(rng.integers(*height)))
        ink = tuple(paper - rng.integers(60, 150))
        ImageDraw.Draw(image).text((6, y), " ".join(rng.choice(WORDS, 3)), ink, font)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.2))))
    noisy = np.clip(pixels + rng.normal(0, 4, pixels.shape), 0, 255)
    return (noisy.transpose(2, 0, 1) / 127.5 - 1).astype("f4")


def turned_lines(seed, count=400):
    """The label tells whether the line is upside down."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 2, count)
    lines = [_photograph(rng, (192, 48), [6], (22, 34)) for _ in labels]
    turned = [x[:, ::-1, ::-1] if label else x for x, label in zip(lines, labels, strict=True)]
    return np.stack(turned), labels


def pages(seed, count=64):
    rng = np.random.default_rng(seed)
    return np.stack([_photograph(rng, (160, 96), [12, 54], (14, 22)) for _ in range(count)]), None
