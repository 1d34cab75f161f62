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

from support import cpus, helpers  # noqa: E402 (the libraries that they import read the variables above)

os.environ["ONNXPROBE_LIBRARY"] = str(helpers.BUILD / "libonnxprobe.so")
os.environ["ONNXPROBE_ORT_LIBRARY"] = str(helpers.NEW_ORT)
os.environ["PYTHONPATH"] = str(helpers.ROOT / "python")
sys.path.insert(0, os.environ["PYTHONPATH"])


def pytest_addoption(parser):
    parser.addoption("--cpu", help="run onnxprobe's worker on this CPU of QEMU's, such as Haswell")


@pytest.fixture(params=[helpers.NEW_ORT, helpers.OLD_ORT], ids=["ort-newest", "ort-1.24.2"])
def ort_library(request):
    """Runs a test on each runtime: pass it as --ort-library."""
    return request.param


@pytest.fixture(scope="session", autouse=True)
def cpu_of_the_run(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if model := request.config.getoption("--cpu"):
            patch.setenv("ONNXPROBE_WORKER", cpus.worker_on(model, tmp_path_factory.mktemp("cpu")))
        yield


@pytest.fixture
def haswell(monkeypatch, tmp_path_factory):
    """ONNX Runtime, as onnxprobe runs it, finds AVX2 and no VNNI."""
    monkeypatch.setenv(
        "ONNXPROBE_WORKER", cpus.worker_on("Haswell", tmp_path_factory.mktemp("cpu"))
    )


@pytest.fixture
def check_words(tmp_path):
    """check_words(model, inputs, against=, recording=, ...) writes the files of that command."""

    def write(model, inputs=None, *flags, **files):
        words = ["check", helpers.save(tmp_path / "model.onnx", model), *flags]
        for flag, content in {"input": inputs, **files}.items():
            if content is not None:
                name = f"{flag}.npz" if isinstance(content, dict) else "reference.onnx"
                words += [f"--{flag}", helpers.save(tmp_path / name, content)]
        return words

    return write


@pytest.fixture
def check(check_words):
    """check(model, inputs, against=, recording=, ...) writes the files and returns the report."""

    def run(*arguments, status=0, **files):
        return helpers.cli_json(*check_words(*arguments, **files), status=status)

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


@pytest.fixture(scope="session")
def mock_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("mock") / "libmock.so"
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{helpers.ROOT}/src", "-o", library]
    subprocess.run(["cc", *flags, helpers.ROOT / "tests/engine/runtime_mock.c"], check=True)
    return library


@pytest.fixture
def mocked(tmp_path, mock_library):
    """The environment that runs tests/engine/runtime_mock.c, which writes to tmp_path / "notes"."""
    return {
        "ONNXPROBE_ORT_LIBRARY": mock_library,
        "MOCK_OF": helpers.NEW_ORT,
        "MOCK_NOTES": tmp_path / "notes",
        "MOCK_VERSION": "1.30.0",
        "ORT_DISABLE_TELEMETRY": "0",
    }
