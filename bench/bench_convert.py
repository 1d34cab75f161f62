"""`convert --to float16` beside ModelOpt's AutoCast and onnxconverter-common's search.

    bench_convert.py [MODEL]...

Every file is judged by ONNX's reference implementation, which computes in NumPy's float16, against
ONNX Runtime on the float32 model: on the input that the tools saw, and on another. `convert` runs
with its defaults, and then with AutoCast's error as its limit. The peers' imports are not timed.
"""

import contextlib
import logging
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxslim

from peers import onnxprobe, timed

# isort: split
from modelopt.onnx.autocast import convert_to_mixed_precision
from onnxconverter_common.auto_mixed_precision import auto_convert_mixed_precision

from support.half import float32_nodes, relative_error, run_numpy
from support.helpers import run_ort
from support.trained import exported

MODELS = ("flan-t5-small", "t5-small", "distilgpt2")


def compare(name: str, out: Path) -> None:
    folder = exported(name, "language_exports.py")
    source, given = folder / "model.onnx", folder / "inputs.npz"
    samples = [dict(np.load(path)) for path in (given, folder / "other_inputs.npz")]
    truths = [list(run_ort(source, inputs).values()) for inputs in samples]

    def show(tool: str, seconds: float) -> float:
        model = onnx.load(out)
        seen, unseen = (
            relative_error(run_numpy(model, inputs), right)
            for inputs, right in zip(samples, truths, strict=True)
        )
        print(
            f"{name}, {tool}: {len(float32_nodes(model))} nodes in float32,"
            f" {out.stat().st_size >> 20} MiB, error {seen:.3g} ({unseen:.3g} on another input),"
            f" {seconds:.1f} CPU seconds",
            flush=True,
        )
        return float(seen)

    def ours(*flags: str) -> None:
        report = onnxprobe("convert", source, "-i", given, "--to", "float16", "-o", out, *flags)
        assert report["written"], report

    def autocast() -> None:
        options = {"calibration_data": str(given), "providers": ["cpu"], "keep_io_types": True}
        onnx.save(convert_to_mixed_precision(str(source), **options), out)

    def is_close(right: list[Any], found: list[Any]) -> bool:
        return bool(relative_error(found, right) <= 0.01)

    # It writes an invalid model where a Cast goes from float32 to float32, so those are removed.
    slim = onnxslim.slim(onnx.load(source))

    def search() -> None:
        onnx.save(auto_convert_mixed_precision(slim, samples[0], is_close, keep_io_types=True), out)

    show("convert", timed(ours)[1])
    error = show("AutoCast", timed(autocast)[1])
    if error < 0.01:
        limit = f"{100 * error:.3g}%"
        show(f"convert --max-error {limit}", timed(lambda: ours("--max-error", limit))[1])
    try:
        seconds = timed(search)[1]
    except Exception as failure:  # the runtime's errors share no base class
        print(f"{name}, onnxconverter-common: failed: {str(failure)[:200]}", flush=True)
    else:
        show("onnxconverter-common", seconds)


def main() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    # onnxconverter-common leaves a file in the working directory.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or MODELS:
            compare(name, Path(folder) / "half.onnx")


if __name__ == "__main__":
    main()
