"""Lower precision, from ONNX Runtime's own converters.

The weights have 7 bits or no sign, so that no CPU saturates on them: see cpus.py.
"""

import numpy as np
import onnx
from onnxruntime import quantization

from support.helpers import save

UINT8 = quantization.QuantType.QUInt8


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, *samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def quantised(model, inputs, folder, form, **options):
    """`form` is "dynamic", "QDQ" or "QOperator". The weights are unsigned."""
    source, path = save(folder / "float.onnx", model), folder / "quantised.onnx"
    return _quantise(source, path, inputs, form, weight_type=UINT8, **options)


def lower(model, inputs, folder, form, **options):
    """In "float16", in "int4", or in a form of `quantised`."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    if form == "float16":
        from onnxruntime.transformers.float16 import convert_float_to_float16

        return convert_float_to_float16(copy, keep_io_types=True)
    if form != "int4":
        return quantised(copy, inputs, folder, form, **options)
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(copy, block_size=32)
    quantiser.process()
    return quantiser.model.model


def lowered(network, form, folder):
    """A network of the zoo in "float16", or in a form of `quantised` with signed weights."""
    if form == "float16":
        return lower(onnx.load(network.model), None, folder, form)
    chosen = ["MatMul", "Gemm"] + ([] if form == "dynamic" else ["Conv", "Relu", "MaxPool"])
    options = {"op_types_to_quantize": chosen, "reduce_range": True}
    return _quantise(
        network.model, folder / "q.onnx", dict(np.load(network.inputs)), form, **options
    )


def _quantise(source, path, inputs, form, **options):
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, **options)
    else:
        options |= {"quant_format": quantization.QuantFormat[form], "activation_type": UINT8}
        quantization.quantize_static(source, path, Calibration(inputs), **options)
    return onnx.load(path)


def float_products(model):
    """How many of a QDQ model's products have an operand that is not quantised, and of how many."""
    producers = {name: node for node in model.graph.node for name in node.output}
    moves = ("Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "MaxPool", "Identity")
    moves += ("Slice", "Split", "Gather", "Pad", "Resize")

    def is_quantised(name):
        node = producers.get(name)
        if node and node.op_type == "Concat":
            return all(map(is_quantised, node.input))
        if node and node.op_type in moves:
            return is_quantised(node.input[0])
        return node is not None and node.op_type == "DequantizeLinear"

    kinds = ("Conv", "ConvTranspose", "MatMul", "Gemm")
    products = [node for node in model.graph.node if node.op_type in kinds]
    return sum(not all(map(is_quantised, node.input[:2])) for node in products), len(products)
