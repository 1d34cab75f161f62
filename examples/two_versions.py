"""Writes the demo's original.onnx and converted.onnx, which differ in one attribute."""

from pathlib import Path

from demo import write_network

write_network(Path("original.onnx"), counts_padding=True)
write_network(Path("converted.onnx"), counts_padding=False)
