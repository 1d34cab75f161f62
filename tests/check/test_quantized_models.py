"""Whole networks, as ONNX Runtime's quantisers and optimisers leave them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from support import zoo
from support.helpers import cli_json
from support.quantising import Calibration
from support.reports import culprits


def static(form):
    def rewrite(network, path):
        quantization.quantize_static(
            network.model,
            path,
            Calibration(dict(np.load(network.inputs))),
            quant_format=form,
            per_channel=True,
            # Full-range weights overflow the runtime's 16-bit pair sums on CPUs without VNNI.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    return rewrite


qdq = static(quantization.QuantFormat.QDQ)
operators = static(quantization.QuantFormat.QOperator)


def dynamic(network, path):
    quantization.quantize_dynamic(network.model, path, weight_type=quantization.QuantType.QUInt8)


def four_bits(network, path):
    quantizer = MatMulNBitsQuantizer(
        onnx.load(network.model),
        block_size=16,
        accuracy_level=4,
        op_types_to_quantize=("MatMul", "Gather"),
    )
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def extended(network, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(network.model, options, ["CPUExecutionProvider"])


def transformer(network, path):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(network.model), "bert", opt_level=0).save_model_to_file(str(path))


@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
@pytest.mark.parametrize(
    ("name", "rewrites", "holds"),
    [
        ("tiny_cnn", [qdq], "QuantizeLinear"),
        ("tiny_cnn", [operators], "QLinearConv"),
        ("tiny_cnn", [dynamic], "ConvInteger"),
        ("tiny_cnn", [extended], "FusedConv"),
        ("tiny_bert", [qdq], "QuantizeLinear"),
        ("tiny_bert", [operators], "QLinearMatMul"),
        ("tiny_bert", [dynamic], "MatMulInteger"),
        ("tiny_bert", [dynamic, extended], "DynamicQuantizeMatMul"),
        ("tiny_bert", [four_bits], "MatMulNBits"),
        ("tiny_bert", [extended], "BiasGelu"),
        ("tiny_bert", [transformer], "SkipLayerNormalization"),
        pytest.param("minilm", [transformer], "Attention", marks=pytest.mark.slow),
    ],
)
def test_every_node_is_checked_and_none_is_accused(tmp_path, ort_library, name, rewrites, holds):
    network = zoo.get(name, "torchscript")
    for step, rewrite in enumerate(rewrites):
        rewrite(network, tmp_path / f"{step}.onnx")
        network = network._replace(model=tmp_path / f"{step}.onnx")
    assert holds in {node.op_type for node in onnx.load(network.model).graph.node}
    report = cli_json(
        "check", network.model, "-i", network.inputs, "--ort-library", ort_library, status=None
    )
    assert (report["culprits"], report["coverage"]["unchecked"]) == ([], [])
    assert report["verdict"] == "match"


@pytest.mark.parametrize("reduce_range", [True, False], ids=["7-bit", "8-bit"])
def test_only_full_range_weights_saturate_without_vnni(tmp_path, haswell, reduce_range):
    network, path = zoo.get("tiny_bert", "torchscript"), tmp_path / "int8.onnx"
    options = {"op_types_to_quantize": ["MatMul", "Gemm"], "reduce_range": reduce_range}
    quantization.quantize_dynamic(network.model, path, **options)
    words = ["check", path, "-i", network.inputs, "--against", network.model]
    assert cli_json(*words, "--engine", "sim")["verdict"] == "match"

    report = cli_json(*words, status=0 if reduce_range else 1)
    assert report["blame"] == ([] if reduce_range else ["runtime"])
    products = {n.name for n in onnx.load(path).graph.node if n.op_type == "MatMulInteger"}
    assert all(set(nodes) <= products for nodes in culprits(report))
