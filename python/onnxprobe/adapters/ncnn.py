"""ncnn on the CPU, through its converter pnnx. The options are pnnx's fp16=0 and optlevel=N, and
the switches of ncnn.Option, such as use_winograd_convolution=0."""

import importlib.util
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ncnn
import numpy as np

CONVERTER_OPTIONS = ("fp16", "optlevel")
# Importing pnnx would import PyTorch, which its program does not need.
package = importlib.util.find_spec("pnnx")
if not package or not package.origin:
    raise ModuleNotFoundError(name="pnnx")
PNNX = Path(package.origin).with_name("pnnx")


def describe(options: dict[str, str]) -> dict[str, Any]:
    if options.get("use_bf16_storage", "0") != "0":
        arithmetic = "bfloat16"
    elif ncnn.cpu_support_arm_asimdhp() and options.get("use_fp16_storage") != "0":
        arithmetic = "float16"
    else:
        arithmetic = "float32" if options.get("fp16") == "0" else "float32,weights=float16"
    switches = [name for name in dir(ncnn.Option) if name.startswith("use_")]
    return {
        "name": f"ncnn {ncnn.__version__}",
        "arithmetic": arithmetic,
        "options": (*CONVERTER_OPTIONS, *switches),
        "costly": True,
        "static_shapes": True,
        "drops_unit_axes": True,
    }


def convert(path: Path, options: dict[str, str]) -> tuple[Any, dict[str, int]]:
    """The network, and the batch axis of each input and output, which only a script tells."""
    flags = [f"{key}={options[key]}" for key in CONVERTER_OPTIONS if key in options]
    if status := subprocess.call([PNNX, path.name, *flags], cwd=path.parent):
        raise RuntimeError(f"pnnx ended with status {status}")
    net = ncnn.Net()
    for key in options.keys() - CONVERTER_OPTIONS:
        setattr(net.opt, key, options[key] != "0")
    stem = path.with_suffix("")
    if net.load_param(f"{stem}.ncnn.param") or net.load_model(f"{stem}.ncnn.bin"):
        raise RuntimeError("it did not load what pnnx wrote")
    script = Path(f"{stem}_ncnn.py").read_text()
    found = re.findall(r"\b((?:in|out)\d+)\.numpy\(.*?batch_index=(\d+)", script)
    return net, {name: int(axis) for name, axis in found}


def load(path: str, options: dict[str, str]) -> Callable[[dict[str, Any]], list[Any]]:
    net, batch_axes = convert(Path(path), options)

    def run(inputs: dict[str, Any]) -> list[Any]:
        results = []
        with net.create_extractor() as extractor:
            for position, array in enumerate(inputs.values()):
                name = f"in{position}"
                array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else "i4")
                extractor.input(name, ncnn.Mat(array, batch_index=batch_axes[name]).clone())
            for name in filter(lambda name: name.startswith("out"), batch_axes):
                status, blob = extractor.extract(name)
                if status or blob.empty():
                    raise RuntimeError(f"computing {name} failed with status {status}")
                results.append(blob.numpy(batch_index=batch_axes[name]).copy())
        return results

    return run
