"""--device cuda, on the stand-in in tests/sim/cuda. `make test-gpu` runs the same on a real GPU."""

import re

import numpy as np
import pytest

from support import linear_cases, zoo
from support.gpu import FAKE, GPU, STAND_IN, in_process, nvidia_file
from support.helpers import cli_error, cli_json, make_model, node, random_array, save
from support.linear_cases import batch_of, cases_of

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
    in_process(script)


# On the stand-in, tensors in the host's memory pose as PyTorch's on the GPU.
POSING = """
import ctypes, torch
from onnxprobe.torch import _simulated
from support.gpu import counts, stand_in
cuda, context = stand_in(), ctypes.c_void_p()
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxPushCurrent_v2(context)
addresses = {}

class Memory(_simulated._TorchMemory):
    def _array(self, tensor):
        address, size = ctypes.c_uint64(), ctypes.c_size_t(tensor.nbytes)
        assert cuda.cuMemAlloc_v2(ctypes.byref(address), size) == 0
        assert cuda.cuMemcpyHtoD_v2(address, ctypes.c_void_p(tensor.data_ptr()), size) == 0
        addresses[tensor] = address
        return super()._array(tensor)._replace(address=address.value)
    def wait(self):
        pass

def call(simulator, *inputs, **named):
    addresses.clear()
    before = counts()
    outputs = simulator._call(Memory(torch.device("cpu")), *inputs, **named)
    after = counts()
    for tensor, address in addresses.items():
        size = ctypes.c_size_t(tensor.nbytes)
        assert cuda.cuMemcpyDtoH_v2(ctypes.c_void_p(tensor.data_ptr()), address, size) == 0
    uploads = after.uploads - before.uploads - len(addresses)
    return outputs, uploads + after.downloads - before.downloads
"""


def test_tensors_that_lie_on_the_gpu_stay_there(tmp_path):
    nodes = [
        node("MatMul", "x w", "p"),
        node("Gather", "p rows", "q"),
        node("Sub", "q z", "y"),
        node("Cast", "y", "half", to=10),
        node("Shape", "y", "size"),
    ]
    inputs = {"x": [4, 6], "rows": (np.int64, [3]), "z": [3, 5]}
    outputs = {"y": None, "size": (np.int64, None), "half": (np.float16, None)}
    model = save(tmp_path / "m.onnx", make_model(nodes, inputs, outputs, {"w": random_array(6, 5)}))
    in_process(
        POSING
        + f"""
import numpy as np, onnxprobe, pytest
on_cpu, on_gpu = (onnxprobe.Simulator({str(model)!r}, device=name) for name in ("cpu", "cuda"))
x, rows, z = torch.randn(6, 4).T, torch.tensor([3, 0, -2]), torch.randn(3, 5)
expected = on_cpu(x, rows, z)
call(on_gpu, x, rows, z)
for outputs, copies in call(on_gpu, x, rows, z), call(on_gpu, x, z=z, rows=rows):
    assert copies == 0
    assert [type(output) for output in outputs] == [torch.Tensor, np.ndarray, torch.Tensor]
    for got, wanted in zip(outputs, expected):
        np.testing.assert_allclose(np.asarray(got), wanted, 1e-6, strict=True)
with pytest.warns(Warning, match="converted to float32"):
    np.testing.assert_allclose(call(on_gpu, x.double(), rows, z)[0][0], expected[0], 1e-6)
with pytest.raises(onnxprobe.Error, match="wrong shape"):
    call(on_gpu, z, rows, z)
with pytest.raises(onnxprobe.Error, match="no GPU"):
    call(on_cpu, x, rows, z)
""",
        FAKE,
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet50", "vit_b_16", "mobilenet_v3_small"])
def test_a_warm_inference_copies_only_its_input_and_its_output(name):
    network = zoo.get(name)
    in_process(f"""
import numpy as np, onnxprobe
from support.gpu import FAKE, GPU, counts
inputs = dict(np.load({str(network.inputs)!r}))
on_gpu = onnxprobe.Simulator({str(network.model)!r}, device="cuda")
on_gpu(inputs)
before = GPU is FAKE and counts()
got = on_gpu(inputs)
if before:
    now = counts()
    assert (now.uploads - before.uploads, now.downloads - before.downloads) == (len(inputs), 1)
    assert now.uploaded - before.uploaded == sum(x.nbytes for x in inputs.values())
    assert now.downloaded - before.downloaded == got.nbytes
    assert now.allocations - before.allocations < 8
expected = onnxprobe.Simulator({str(network.model)!r})(inputs)
# Each layer is rounded to float32, where another order of adding now and then flips a bit.
np.testing.assert_allclose(got, expected, 0, 1e-5 * abs(expected).max())
""")


@pytest.mark.parametrize("architecture", [80, 90])
def test_the_real_nvrtc_compiles_every_kernel(layer, architecture):
    """The stand-in's driver refuses code that lacks a kernel, or is for another GPU."""
    nvrtc = {"ONNXPROBE_NVRTC_LIBRARY": nvidia_file("lib/libnvrtc.so.*")}
    cli_json("run", layer, *ON_GPU, env=FAKE | nvrtc | {"FAKE_CUDA_ARCHITECTURE": architecture})


def test_a_gpu_that_nvrtc_does_not_know_is_named(layer):
    nvrtc = {"ONNXPROBE_NVRTC_LIBRARY": nvidia_file("lib/libnvrtc.so.*")}
    env = FAKE | nvrtc | {"FAKE_CUDA_ARCHITECTURE": 20}
    assert "could not compile the kernels for sm_20" in cli_error("run", layer, *ON_GPU, env=env)


def test_the_libraries_are_those_that_the_driver_can_run(tmp_path, layer):
    folder = tmp_path / "lib/python3.11/site-packages/nvidia/any/lib"
    folder.mkdir(parents=True)
    for stem in "libcublas", "libnvrtc":
        (folder / f"{stem}.so.12").symlink_to(STAND_IN)
    (folder / "libcublas.so.13").symlink_to(nvidia_file("lib/libcudart.so.*"))
    env = FAKE | {"ONNXPROBE_CUBLAS_LIBRARY": "", "ONNXPROBE_NVRTC_LIBRARY": ""}
    env |= {"VIRTUAL_ENV": tmp_path}
    cli_json("run", layer, *ON_GPU, env=env | {"FAKE_CUDA_VERSION": 12040})
    assert "cuBLAS lacks" in cli_error(
        "run", layer, *ON_GPU, env=env | {"FAKE_CUDA_VERSION": 13000}
    )
    message = cli_error("run", layer, *ON_GPU, env=env | {"FAKE_CUDA_VERSION": 10020})
    assert re.search("cuBLAS was not found .* CUDA 10 and older", message)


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
        (FAKE | {"ONNXPROBE_NVRTC_LIBRARY": "libm.so.6"}, "NVRTC lacks"),
        (FAKE | {"FAKE_CUDA_FAULT": "kernel"}, "failed its self-check"),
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
