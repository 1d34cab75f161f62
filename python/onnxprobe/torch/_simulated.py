"""The simulator as a torch.nn.Module."""

from typing import Any

import numpy as np
import torch

from .._gpu import GpuArray
from .._model import ModelLike, load
from .._run import Simulator


def to_torch(value: Any, device: torch.device) -> Any:
    """Copies, since a torch tensor cannot be read-only. Strings and maps stay as they are."""
    if isinstance(value, (list, tuple)):
        return type(value)(to_torch(item, device) for item in value)
    if not isinstance(value, np.ndarray) or value.dtype.kind == "O":
        return value
    name = value.dtype.name
    if name == "bfloat16" or (name.startswith("float8") and hasattr(torch, name)):
        bits = value.view(f"int{8 * value.itemsize}")
        return torch.from_numpy(bits.copy()).view(getattr(torch, name)).to(device)
    return torch.from_numpy(value.copy()).to(device)


class _TorchMemory:
    """PyTorch's tensors on one GPU, for the simulator to read and write where they lie."""

    _TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)

    def __init__(self, device: torch.device) -> None:
        self._device = device

    @staticmethod
    def _array(tensor: torch.Tensor) -> GpuArray:
        name = str(tensor.dtype).removeprefix("torch.")
        return GpuArray(tensor, name, tuple(tensor.shape), tensor.data_ptr())

    def lend(self, value: object) -> "GpuArray | None":
        if not isinstance(value, torch.Tensor):
            return None
        if value.device != self._device or value.dtype not in self._TYPES:
            return None
        return self._array(value.detach().resolve_neg().contiguous())

    def allocate(self, type_name: str, shape: tuple[int, ...]) -> GpuArray:
        return self._array(torch.empty(shape, dtype=getattr(torch, type_name), device=self._device))

    def wait(self) -> None:
        torch.cuda.current_stream(self._device).synchronize()


class SimulatedModule(torch.nn.Module):
    """An ONNX model in the place of the module that it came from, for inference only.

    It takes and returns torch tensors as onnxprobe.Simulator does arrays. After .cuda() or
    .to(device) the simulator computes on that device, and the outputs lie there.
    """

    def __init__(self, model: ModelLike, **options: Any) -> None:
        super().__init__()
        self._model = load(model)
        self._options = options
        self._simulators = {"cpu": Simulator(self._model, **options)}
        # Follows .to(), and serves loops that ask for next(module.parameters()).device.
        self.device_marker = torch.nn.Parameter(torch.empty(0), requires_grad=False)
        self.eval()

    def forward(self, /, *inputs: Any, **named: Any) -> Any:
        device = self.device_marker.device
        place = str(device).removesuffix(":0")
        if place not in self._simulators:
            self._simulators[place] = Simulator(self._model, **{**self._options, "device": place})
        memory = _TorchMemory(device) if device.type == "cuda" else None
        return to_torch(self._simulators[place]._call(memory, *inputs, **named), device)
