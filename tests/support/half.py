"""Judging a model of mixed precision without onnxprobe."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator


def run_numpy(model, inputs):
    """The outputs from ONNX's reference implementation, which computes float16 in float16."""
    model = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, dict(inputs))


def relative_error(outputs, right):
    pairs = zip(outputs, right, strict=True)
    errors = [np.linalg.norm(a.astype("f8") - b) / np.linalg.norm(b.astype("f8")) for a, b in pairs]
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


def element_types(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {v.name: v.type.tensor_type.elem_type for v in [*graph.input, *graph.output]}
    types |= {v.name: v.type.tensor_type.elem_type for v in graph.value_info}
    return types | {t.name: t.data_type for t in graph.initializer}


def float32_nodes(model):
    """Those of the main graph that read or give float32, but for Casts, constants and shapes."""
    types = element_types(model)
    return [
        n.name
        for n in model.graph.node
        if n.op_type not in ("Cast", "Constant", "ConstantOfShape", "Shape", "Size")
        and any(types.get(name) == onnx.TensorProto.FLOAT for name in [*n.input, *n.output])
    ]


def redundant_casts(model):
    """Casts that change nothing, repeat or undo another, or have no reader."""
    types, graph = element_types(model), model.graph
    casts = [n for n in graph.node if n.op_type == "Cast"]
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16)
    results = {n.output[0] for n in casts if types[n.output[0]] in floats}
    read = {name for n in graph.node for name in n.input} | {v.name for v in graph.output}
    jobs = [(n.input[0], types[n.output[0]]) for n in casts]
    return [
        n.name
        for n, job in zip(casts, jobs, strict=True)
        if job[1] in floats
        and (
            types[job[0]] == job[1]
            or job[0] in results
            or n.output[0] not in read
            or jobs.count(job) > 1
        )
    ]
