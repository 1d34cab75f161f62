"""--device cuda, on the stand-in in tests/sim/cuda. `make test-gpu` runs the same on a real GPU."""

import os
import subprocess
import sys

import numpy as np
import pytest

from support import linear_cases
from support.helpers import BUILD, cli_error, cli_json, make_model, node, random_array, save
from support.linear_cases import batch_of, cases_of

FAKE = {
    "LD_LIBRARY_PATH": str(BUILD / "fake_cuda"),
    "ONNXPROBE_CUBLAS_LIBRARY": str(BUILD / "fake_cuda/libcuda.so.1"),
}
GPU = {} if os.environ.get("ONNXPROBE_TEST_GPU") else FAKE
ON_GPU = ("--engine", "sim", "--device", "cuda")


@pytest.fixture
def layer(tmp_path):
    weights = {"w": random_array(1024, 1024)}
    model = make_model([node("MatMul", "x w", "y")], {"x": [2, 1024]}, {"y": None}, weights)
    return save(tmp_path / "layer.onnx", model)


@pytest.mark.parametrize("family", ["matmul", "gemm", "einsum", "conv", "conv_transpose"])
def test_operators_agree_with_pytorch(family):
    batch = batch_of(cases_of(getattr(linear_cases, family)))
    batch.assert_expected(0, 1e-12, batch.outputs_of_command("--device", "cuda", env=GPU))


def test_the_gpu_can_referee_a_check():
    cases = [case for case in cases_of(linear_cases.conv) if case.runtime_agrees]
    report = batch_of(cases, np.float32).check("--device", "cuda", env=GPU)
    assert report["verdict"] == "match"


def test_a_module_moves_to_the_gpu_and_sees_a_changed_input(layer):
    # PyTorch itself cannot run on the stand-in, so there the option takes the place of .cuda().
    moved = ', device="cuda")' if GPU is FAKE else ").cuda()"
    script = f"""
import torch, onnxprobe.torch
on_cpu = onnxprobe.torch.SimulatedModule({str(layer)!r})
on_gpu = onnxprobe.torch.SimulatedModule({str(layer)!r}{moved}
x = torch.randn(2, 1024)
for _ in range(2):
    torch.testing.assert_close(on_gpu(x.mul_(2)).cpu(), on_cpu(x), atol=0, rtol=2e-7)
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | GPU)


def test_the_report_names_the_gpu(layer):
    arguments = ("run", layer, "--engine", "sim", "--device", "cuda:1")
    report = cli_json(*arguments, env=FAKE | {"FAKE_CUDA_DEVICES": 2})
    assert report["engine"] == "the float64 simulator on Fake GPU 1"
    assert "no CUDA GPU has the number 1" in cli_error(*arguments, env=FAKE)


@pytest.mark.parametrize("command", ["run", "trace", "check"])
@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "no CUDA GPU"),
        (FAKE | {"FAKE_CUDA_DEVICES": 0}, "no CUDA GPU: no CUDA-capable device"),
        (FAKE | {"ONNXPROBE_CUBLAS_LIBRARY": "/missing/libcublas.so"}, "/missing/libcublas.so"),
        (FAKE | {"ONNXPROBE_CUBLAS_LIBRARY": "libm.so.6"}, "cuBLAS lacks cublasCreate_v2"),
        (FAKE | {"FAKE_CUDA_FAULT": "float32"}, "failed its self-check"),
        (FAKE | {"FAKE_CUDA_FAULT": "late"}, "cuBLAS could not multiply"),
        (FAKE | {"FAKE_CUDA_MEMORY": 4000000}, "ran out of memory: lower the batch"),
    ],
)
def test_a_failure_is_an_error_and_never_a_fall_back(layer, command, env, words):
    flags = ("--device", "cuda") if command == "check" else ON_GPU
    assert words in cli_error(command, layer, *flags, env=env)


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:x"])
def test_an_unknown_device_is_refused(layer, name):
    assert "cpu, cuda or cuda:N" in cli_error("run", layer, "--engine", "sim", "--device", name)


@pytest.mark.parametrize("command", ["run", "trace"])
def test_a_device_that_would_be_ignored_is_refused(layer, command):
    assert "--ort-provider" in cli_error(command, layer, "--device", "cuda")
