"""Compiles for what this machine cannot run: aarch64, and the real CUDA libraries."""

import re
import subprocess

from support.gpu import nvidia_file
from support.helpers import BUILD, ROOT

FLAGS = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Wno-missing-field-initializers"]
FLAGS += ["-Werror", "-fopenmp-simd", f"-I{ROOT}/src", f"-I{ROOT}/include"]


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_kernels_build_for_aarch64(tmp_path):
    sources = sorted(ROOT.glob("src/sim/kernels/*.c"))
    linked = tmp_path / "kernels.o"
    output_of("aarch64-linux-gnu-gcc", *FLAGS, "-O2", "-r", "-o", linked, *sources)
    symbols = output_of("aarch64-linux-gnu-nm", linked)
    assert re.search(r" [DR] kernels_portable$", symbols, re.MULTILINE)
    assert re.search(r" [DR] kernels_neon$", symbols, re.MULTILINE)
    assert "avx" not in symbols


def test_the_cuda_back_end_builds_against_the_real_headers(tmp_path):
    headers = ["-DOXP_CUDA_HEADERS", "-isystem", nvidia_file("include/cublas_v2.h").parent]
    headers += [f"-I{BUILD}/generated"]
    sources = sorted(ROOT.glob("src/sim/device/*.c"))
    output_of("cc", *FLAGS, *headers, "-r", "-o", tmp_path / "device.o", *sources)


def test_the_real_cublas_exports_what_is_looked_up():
    declared = (ROOT / "src/sim/device/cuda_api.h").read_text()
    wanted = set(re.findall(r", (cublas[A-Z]\w+),\s*(?:\\\s*)?\(", declared))
    exports = output_of("nm", "-D", "--defined-only", nvidia_file("lib/libcublas.so.*"))
    assert "cublasDgemmStridedBatched" in wanted
    assert wanted <= set(re.findall(r" T (\w+)", exports))
