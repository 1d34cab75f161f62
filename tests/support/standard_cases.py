"""The ONNX standard's own test cases: where they lie, how to read them and how they are judged."""

import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from support.helpers import CACHE, ONNX_TEST_DATA, ROOT

REBUILT = CACHE / f"onnx-{onnx.__version__}-cases"
TOLERANCE = {"rtol": 1e-3, "atol": 1e-7}
BFLOAT16_RTOL = 2**-6
MODEL_KINDS = ("pytorch-converted", "pytorch-operator", "simple")


def shipped_cases(*kinds):
    if not ONNX_TEST_DATA.is_dir():
        raise FileNotFoundError(f"{ONNX_TEST_DATA} is missing; run `make setup`")
    return [case for kind in kinds for case in sorted((ONNX_TEST_DATA / kind).iterdir())]


def newer_cases():
    """The installed onnx's node cases that onnx 1.21 lacks, or has for an older opset."""
    if not REBUILT.is_dir():
        # Another process, because collecting reseeds NumPy and holds every case in memory.
        subprocess.run([sys.executable, "-m", __name__], check=True, cwd=ROOT / "tests")
    return sorted(REBUILT.iterdir())


def read_value(path, declared):
    kind = declared.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind == "optional_type":
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def read_values(folder, role, declared):
    count = len(list(folder.glob(f"{role}_*.pb")))
    return [read_value(folder / f"{role}_{n}.pb", declared[n].type) for n in range(count)]


def tolerance_of(case):
    own = case / "tolerance.json"
    return json.loads(own.read_text()) if own.exists() else TOLERANCE


def assert_similar(actual, expected, rtol, atol):
    """As the standard's runner judges, except that integers must be equal."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        assert len(actual) == len(expected), f"{len(actual)} values for {len(expected)}"
        for item, expected_item in zip(actual, expected, strict=True):
            assert_similar(item, expected_item, rtol, atol)
    else:
        found, wanted = (actual.dtype, actual.shape), (expected.dtype, expected.shape)
        assert found == wanted, f"{found} should be {wanted}"
        if "float" not in expected.dtype.name and expected.dtype.kind != "c":
            np.testing.assert_array_equal(actual, expected)
            return
        if expected.dtype.name == "bfloat16":
            rtol = max(rtol, BFLOAT16_RTOL)
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol, atol)


def to_proto(value, declared):
    if isinstance(value, onnx.TensorProto):
        return value
    kind = declared.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.from_list(value, declared.name)
    if kind == "optional_type":
        return numpy_helper.from_optional(value, declared.name)
    return numpy_helper.from_array(np.asarray(value), declared.name)


def is_newer(case):
    old = ONNX_TEST_DATA / "node" / case.name / "model.onnx"
    return not old.exists() or onnx.load(old).opset_import != case.model.opset_import


def write_case(case, folder):
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir(parents=True)
        for role, values, declared in (
            ("input", inputs, graph.input),
            ("output", outputs, graph.output),
        ):
            for n, value in enumerate(values):
                message = to_proto(value, declared[n])
                (data / f"{role}_{n}.pb").write_bytes(message.SerializeToString())
    onnx.save(case.model, folder / "model.onnx")
    (folder / "tolerance.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))


def rebuild():
    from onnx.backend.test.case.node import collect_testcases

    REBUILT.parent.mkdir(exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=REBUILT.parent))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for case in filter(is_newer, collect_testcases()):
            write_case(case, staging / case.name)
    try:
        staging.rename(REBUILT)
    except OSError:  # another test process was first
        shutil.rmtree(staging)


if __name__ == "__main__":
    rebuild()
