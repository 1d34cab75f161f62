"""The ONNX standard's own test cases: where they lie, how to read them and how they are judged."""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from helpers import CACHE, ONNX_TEST_DATA

REBUILT = CACHE / f"onnx-{onnx.__version__}-node-cases"
RTOL, ATOL = 1e-3, 1e-7
BFLOAT16_RTOL = 2**-6

DRAWS = "The expected values are one draw of NumPy's generator."
IMAGES = "ImageDecoder is not implemented."
GRADIENTS = "Gradient, a training operator, is not implemented."

# A case here must fail, so that the list cannot go stale. docs/operators.md is made from it.
EXCEPTIONS = {
    DRAWS: [
        "test_bernoulli",
        "test_bernoulli_double",
        "test_bernoulli_double_expanded",
        "test_bernoulli_expanded",
        "test_bernoulli_seed",
        "test_bernoulli_seed_expanded",
        "test_training_dropout",
        "test_training_dropout_default",
        "test_training_dropout_default_mask",
        "test_training_dropout_mask",
    ],
    IMAGES: [
        "test_image_decoder_decode_bmp_rgb",
        "test_image_decoder_decode_jpeg2k_rgb",
        "test_image_decoder_decode_jpeg_bgr",
        "test_image_decoder_decode_jpeg_grayscale",
        "test_image_decoder_decode_jpeg_rgb",
        "test_image_decoder_decode_png_rgb",
        "test_image_decoder_decode_pnm_rgb",
        "test_image_decoder_decode_tiff_rgb",
        "test_image_decoder_decode_webp_rgb",
    ],
    GRADIENTS: ["test_gradient_of_add", "test_gradient_of_add_and_mul"],
}
REASON_OF = {name: reason for reason, names in EXCEPTIONS.items() for name in names}


def shipped_cases(*kinds):
    if not ONNX_TEST_DATA.is_dir():
        raise FileNotFoundError(f"{ONNX_TEST_DATA} is missing; run `make setup`")
    return [case for kind in kinds for case in sorted((ONNX_TEST_DATA / kind).iterdir())]


def newer_cases():
    """The installed onnx's node cases that onnx 1.21 lacks, or has for an older opset."""
    if not REBUILT.is_dir():
        # Another process, because collecting reseeds NumPy and holds every case in memory.
        subprocess.run([sys.executable, __file__], check=True)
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


def assert_similar(actual, expected):
    """As the standard's runner judges, except that integers must be equal."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert isinstance(actual, list)
        assert len(actual) == len(expected), f"{len(actual)} values for {len(expected)}"
        for item, expected_item in zip(actual, expected, strict=True):
            assert_similar(item, expected_item)
    else:
        found, wanted = (actual.dtype, actual.shape), (expected.dtype, expected.shape)
        assert found == wanted, f"{found} should be {wanted}"
        if "float" not in expected.dtype.name and expected.dtype.kind != "c":
            np.testing.assert_array_equal(actual, expected)
            return
        rtol = BFLOAT16_RTOL if expected.dtype.name == "bfloat16" else RTOL
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(actual.astype(wide), expected.astype(wide), rtol, ATOL)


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
