"""What the end-to-end tests share: running the command, and building small models."""

import json
import os
import subprocess
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ONNXPROBE_BUILD", ROOT / "build")).resolve()
COMMAND = BUILD / "onnxprobe"
CACHE = ROOT / ".cache"

# For PYTHONPATH, in a child process.
OLD_ORT_PACKAGES = ROOT / ".deps/ort-1.24.2"
OLD_ONNX_PACKAGES = ROOT / ".deps/onnx-1.21"

ONNX_TEST_DATA = OLD_ONNX_PACKAGES / "onnx/backend/test/data"
OLD_ORT = OLD_ORT_PACKAGES / "onnxruntime/capi/libonnxruntime.so.1.24.2"
NEW_ORT = next(Path(find_spec("onnxruntime").origin).parent.glob("capi/libonnxruntime.so.*"))


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        report = json.loads(self.stdout, parse_constant=_refuse_constant)
        assert report["schema"] == 1
        assert self.status != 2 or report["error"]
        return report


def cli(*arguments, status=0, env=None, timeout=300, **run_options):
    """Runs the command and asserts its exit status; with None, only that it is 0, 1 or 2.

    `env` is added to the environment. Both streams must be valid UTF-8.
    """
    words = [word if isinstance(word, bytes) else str(word) for word in arguments]
    done = subprocess.run(
        [COMMAND, *words],
        capture_output=True,
        check=False,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        timeout=timeout,
        **run_options,
    )
    result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert result.status in ((0, 1, 2) if status is None else (status,)), (
        f"onnxprobe {words} exited with {result.status}\n{result.stdout[:4000]}\n{result.stderr}"
    )
    return result


def cli_json(*arguments, **options):
    """The command's --json report."""
    return cli(*arguments, "--json", **options).json


def cli_error(*arguments, **options):
    """The message of a run that must exit 2 with one error line and nothing on standard output."""
    result = cli(*arguments, status=2, **options)
    lines = [line for line in result.stderr.splitlines() if ": warning: " not in line]
    assert result.stdout == ""
    assert len(lines) == 1, result.stderr
    assert lines[0].startswith("onnxprobe: error: ")
    return lines[0].removeprefix("onnxprobe: error: ")


def node(op_type, inputs, outputs, name=None, **attributes):
    """node("Add", "x y", "sum"). Unless it is given a name, it is named after its first output."""
    inputs, outputs = (v.split() if isinstance(v, str) else list(v) for v in (inputs, outputs))
    name = f"{op_type}_{outputs[0]}" if name is None else name
    return helper.make_node(op_type, inputs, outputs, name=name, **attributes)


def value_info(name, spec):
    """`spec` is an array, (dtype, shape), or a float32 shape; a shape may be None."""
    if isinstance(spec, (np.ndarray, np.generic)):
        dtype, shape = spec.dtype, spec.shape
    elif isinstance(spec, tuple) and len(spec) == 2 and isinstance(spec[0], (type, np.dtype)):
        dtype, shape = spec
    else:
        dtype, shape = np.float32, spec
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def make_model(nodes, inputs, outputs, weights=None, opset=17, domains=None, **model_fields):
    """`inputs` and `outputs` map names to what value_info takes; `weights` maps names to arrays.

    make_model([node("Relu", "x", "y")], {"x": ["batch", 3]}, {"y": None})
    """
    graph = helper.make_graph(
        nodes,
        "test",
        [value_info(name, spec) for name, spec in inputs.items()],
        [value_info(name, spec) for name, spec in outputs.items()],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid(*entry) for entry in {"": opset, **(domains or {})}.items()]
    # The oldest version that will do, so that both runtimes load the model.
    model_fields.setdefault("ir_version", max(8, helper.find_min_ir_version_for(opsets, True)))
    return helper.make_model(graph, opset_imports=opsets, **model_fields)


def parse_model(text, weights=None, opset=17):
    """From ONNX's text form: "g (float[N,3] x) => (float[N,3] y) { y = Relu(x) }"."""
    version = max(8, helper.find_min_ir_version_for([helper.make_opsetid("", opset)]))
    header = f'<ir_version: {version}, opset_import: ["" : {opset}]>\n'
    model = onnx.parser.parse_model(text if text.lstrip().startswith("<") else header + text)
    for name, array in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def save(path, content):
    """Writes a model, a dict of arrays (.npz) or an array (.npy), and returns the path."""
    if isinstance(content, onnx.ModelProto):
        Path(path).write_bytes(content.SerializeToString())
    elif isinstance(content, dict):
        np.savez(path, **content)
    else:
        np.save(path, content)
    return path


def random_array(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def run_ort(model, inputs, optimise=False):
    """The outputs by name, from ONNX Runtime's own Python binding. Takes a path or a model."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, dict(inputs)), strict=True))
