"""Points every test, and every process that it starts, at this checkout and its build."""

import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_TELEMETRY_DISABLED"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
pytest.register_assert_rewrite("support")
# A background job starts with these ignored, and would hand that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

from support import helpers  # noqa: E402 (the libraries that it imports read the variables above)

os.environ["ONNXPROBE_LIBRARY"] = str(helpers.BUILD / "libonnxprobe.so")
os.environ["ONNXPROBE_ORT_LIBRARY"] = str(helpers.NEW_ORT)
os.environ["PYTHONPATH"] = str(helpers.ROOT / "python")
sys.path.insert(0, os.environ["PYTHONPATH"])


@pytest.fixture(params=[helpers.NEW_ORT, helpers.OLD_ORT], ids=["ort-newest", "ort-1.24.2"])
def ort_library(request):
    """Runs a test on each runtime: pass it as --ort-library."""
    return request.param


@pytest.fixture
def check(tmp_path):
    """check(model, inputs, against=, recording=, ...) writes the files and returns the report."""

    def run(model, inputs=None, *flags, status=0, **files):
        words = ["check", helpers.save(tmp_path / "model.onnx", model), *flags]
        for flag, content in {"input": inputs, **files}.items():
            if content is not None:
                name = f"{flag}.npz" if isinstance(content, dict) else "reference.onnx"
                words += [f"--{flag}", helpers.save(tmp_path / name, content)]
        return helpers.cli_json(*words, status=status)

    return run


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The build after `cmake --install`: its .prefix, and the .flags that compile against it."""
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", helpers.BUILD, "--prefix", prefix], check=True)
    package = next(prefix.rglob("onnxprobe.pc"))
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", package], text=True)
    return SimpleNamespace(
        prefix=prefix, flags=[*flags.split(), f"-Wl,-rpath,{package.parents[1]}"]
    )
