"""The stand-in for CUDA in tests/sim/cuda, or with ONNXPROBE_TEST_GPU a real GPU."""

import ctypes
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from support.helpers import BUILD, ROOT

STAND_IN = BUILD / "fake_cuda/libcuda.so.1"
FAKE = {
    "LD_LIBRARY_PATH": str(STAND_IN.parent),
    "ONNXPROBE_CUBLAS_LIBRARY": str(STAND_IN),
    "ONNXPROBE_NVRTC_LIBRARY": str(STAND_IN),
}
GPU = {} if os.environ.get("ONNXPROBE_TEST_GPU") else FAKE


def nvidia_file(name):
    """From NVIDIA's own packages, which PyTorch brings in."""
    folders = find_spec("nvidia").submodule_search_locations
    return next(path for folder in folders for path in Path(folder).glob(f"cu*/{name}"))


def in_process(script, env=GPU):
    """Runs Python in a process of its own, since a library path counts only at the start."""
    paths = {"PYTHONPATH": f"{ROOT}/python:{ROOT}/tests"}
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | env | paths)


class _Counts(ctypes.Structure):
    """As in fake_cuda.h."""

    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            *("allocated", "uploaded", "downloaded", "allocations", "uploads", "downloads"),
            *("launches", "contexts", "handles", "modules", "depth"),
        )
    )


def stand_in():
    return ctypes.CDLL(STAND_IN)


def counts():
    """What the stand-in has done in this process."""
    now = stand_in().fake_cuda_now
    now.restype = _Counts
    return now()
