"""Models that give prepared outputs for numbered images, so that a test sets what `eval` sees."""

import numpy as np
from PIL import Image

from support.helpers import make_model, node


def write_images(folder, sizes, names=None):
    """Image i is all of the grey level i. `sizes` are (height, width)."""
    for number, (height, width) in enumerate(sizes):
        path = folder / (names[number] if names else f"{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (width, height), (number,) * 3).save(path)
    return folder


def playback(outputs, size=(64, 64)):
    """`outputs` maps each name to an array with a row for each image, or to a list of arrays whose
    first axes differ, which come without a batch axis."""
    nodes = [
        node("Slice", "x starts ends", "centre"),
        node("Mul", "centre white", "level"),
        node("Round", "level", "rounded"),
        node("Reshape", "rounded one", "flat"),
        node("Cast", "flat", "number", to=7),
    ]
    centre = np.array([0, 0, size[0] // 2, size[1] // 2])
    weights = {"starts": centre, "ends": centre + 1, "white": np.float32(255), "one": np.array([1])}
    declared = {}
    for name, rows in outputs.items():
        if isinstance(rows, list):
            ends = np.cumsum([len(row) for row in rows])
            weights |= {f"{name}.all": np.concatenate(rows), f"{name}.ends": ends}
            weights[f"{name}.starts"] = np.concatenate([[0], ends[:-1]])
            nodes += [
                node("Gather", f"{name}.starts number", f"{name}.start"),
                node("Gather", f"{name}.ends number", f"{name}.end"),
                node("Slice", f"{name}.all {name}.start {name}.end", name),
            ]
            declared[name] = (rows[0].dtype, ["found", *rows[0].shape[1:]])
        else:
            weights[f"{name}.all"] = rows
            nodes.append(node("Gather", f"{name}.all number", name))
            declared[name] = (rows.dtype, [1, *rows.shape[1:]])
    return make_model(nodes, {"x": [1, 3, *size]}, declared, weights)


def half(array):
    return array.astype(np.float16).astype(np.float32)


def softmax(logits, axis=-1):
    powers = np.exp(logits - logits.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)
