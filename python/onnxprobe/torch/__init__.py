"""PyTorch's side of onnxprobe. Needs the extra: pip install "onnxprobe[torch]"."""

from ._simulated import SimulatedModule as SimulatedModule
from ._verify import verify as verify
