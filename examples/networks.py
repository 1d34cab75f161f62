"""What the guide's scripts share: a model from ONNX's text form, with seeded weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx.numpy_helper
import onnx.parser

RANDOM = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1) -> Any:
    return RANDOM.normal(scale=scale, size=shape).astype(np.float32)


def parse(text: str, weights: Mapping[str, Any]) -> Any:
    """Each node is named as its result."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> {text}')
    for node in model.graph.node:
        node.name = node.output[0]
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model
