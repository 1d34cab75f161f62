"""ONNX Runtime on another CPU than this machine's.

The runtime picks its kernels by the CPU. Above all, with AVX2 or AVX-512 and without VNNI, it adds
pairs of uint8 x int8 products in 16 bits, which saturate. So a test that expects right results
takes weights of 7 bits (reduce_range) or unsigned ones, and a test of the saturation takes the
fixture `haswell`. `pytest --cpu Haswell` runs any test there. Neither reaches `run_ort`.
"""

import platform
import shlex

import pytest

from support.helpers import BUILD

IS_X86 = platform.machine() == "x86_64"
only_on_x86 = pytest.mark.skipif(not IS_X86, reason="needs an x86-64 build")


def worker_on(model, folder):
    """A script for ONNXPROBE_WORKER. `qemu-x86_64 -cpu help` lists the models."""
    if not IS_X86:
        pytest.skip("needs an x86-64 build")
    # Without check=off, QEMU warns of each feature of the model that it does not emulate.
    words = ["qemu-x86_64", "-cpu", f"{model},check=off", str(BUILD / "onnxprobe-worker")]
    script = folder / f"worker-on-{model}"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    script.chmod(0o755)
    return str(script)
