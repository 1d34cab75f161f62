"""Findings of `conform`, held against implementations that share no code with onnxprobe.

The runtime is called through its adapter alone, and NumPy compares. A finding is confirmed when
some implementation gives the reproducer's outputs, and the runtime is ten times as far from it.
"""

import importlib
import multiprocessing
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

FAILED = None


def read_case(folder):
    def read(role):
        paths = sorted(Path(folder).glob(f"test_data_set_0/{role}_*.pb"))
        tensors = map(onnx.load_tensor, paths)
        return {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors}

    return f"{folder}/model.onnx", read("input"), read("output")


def on_onnx_runtime(path, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def on_the_reference(path, inputs):
    return ReferenceEvaluator(path).run(None, inputs)


def on_the_reference_in_float64(path, inputs):
    def widened(array):
        return array.astype("f8") if array.dtype.kind == "f" else array

    model = onnx.load(path)
    for tensor in model.graph.initializer:
        array = widened(onnx.numpy_helper.to_array(tensor))
        tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))
    node = model.graph.node[0]
    if node.op_type == "GroupNormalization":  # its function body would go back to float32
        node.attribute.append(onnx.helper.make_attribute("stash_type", onnx.TensorProto.DOUBLE))
    return on_the_reference(model, {name: widened(x) for name, x in inputs.items()})


IMPLEMENTATIONS = {
    "ONNX Runtime": on_onnx_runtime,
    "onnx.reference": on_the_reference,
    "onnx.reference in float64": on_the_reference_in_float64,
}


def apart(function, *arguments):
    """Its result in a process of its own: FAILED for an exception, "crashed" for a crash."""
    receiver, sender = multiprocessing.Pipe(False)

    def work():
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(1, 2)
        try:
            sender.send([np.array(each) for each in function(*arguments)])
        except Exception:
            sender.send(FAILED)

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(60) else "crashed"
    except EOFError:
        return "crashed"
    finally:
        process.kill()
        process.join()


def distance(got, right, flat=False):
    """The largest error of any element, as a share of its right value or of a hundredth of the
    largest. Integers are equal or infinitely far apart."""
    worst = 0.0
    for a, b in zip(got, right, strict=False):
        if a.size != b.size or (not flat and b.ndim and a.shape != b.shape):
            return np.inf
        a, b = a.ravel(), b.ravel()
        if b.dtype.kind != "f":
            worst = max(worst, 0 if a.tolist() == b.tolist() else np.inf)
            continue
        a, b, floor = a.astype("f8"), b.astype("f8"), np.abs(b[np.isfinite(b)]).max(initial=0) / 100
        with np.errstate(all="ignore"):
            errors = (np.abs(a - b) / np.maximum(np.abs(b), floor))[a != b]
        worst = max(worst, np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max(initial=0))
    return worst if len(got) == len(right) else np.inf


def runtime_of(engine, options):
    if engine == "ort":
        return lambda path, inputs, names: on_onnx_runtime(path, inputs)
    adapter = importlib.import_module(f"onnxprobe.adapters.{engine}")

    def run(path, inputs, names):
        results = adapter.load(path, options)(inputs)
        return results if isinstance(results, list) else [results[name] for name in names]

    return run


def confirm(finding, engine, options):
    """The name of an implementation that confirms it, or None."""
    path, inputs, outputs = read_case(finding["reproducer"])
    right = list(outputs.values())
    got = apart(runtime_of(engine, options), path, inputs, list(outputs))
    if got is FAILED or isinstance(got, str) != (finding["kind"] == "crashed"):
        return None
    near = 1e-1 if right[0].dtype == np.float16 else 1e-2
    for name, implementation in IMPLEMENTATIONS.items():
        second = apart(implementation, path, inputs)
        if not isinstance(second, list) or (ours := distance(right, second)) > near:
            continue
        if isinstance(got, str) or distance(got, second, flat=engine == "ncnn") > 10 * ours:
            return name
    return None


def faults(report):
    """Each (operator, finding) that is no refusal."""
    pairs = ((op["op"], finding) for op in report["operators"] for finding in op["findings"])
    return [(op, finding) for op, finding in pairs if finding["kind"] != "refused"]
