"""What onnxprobe.torch.verify adds to the export of ResNet-50, with every layer compared.

With --peer, torch.onnx.verification compares the layers of the same export, for up to 150 seconds.
"""

import signal
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import common  # noqa: F401 (points the package at this build)
import zoo_modules
from onnxprobe.torch import verify

PEER_LIMIT = 150


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def measure_verify(module: Any, args: tuple[Any, ...], path: Path, dynamo: bool) -> None:
    """The export is timed inside the call, because its own time varies by more than is added."""
    export, exports = torch.onnx.export, []

    def timed_export(*given: Any, **options: Any) -> None:
        exports.append(seconds(lambda: export(*given, **options)))

    def job(**options: Any) -> None:
        report = verify(module, args, dynamo=dynamo, **options)
        if not report.ok:
            raise RuntimeError(str(report))

    timed_export.__wrapped__ = export  # type: ignore[attr-defined]
    with mock.patch("torch.onnx.export", timed_export):
        whole = seconds(lambda: job(path=path))
    again = statistics.median(seconds(lambda: job(exported=path)) for _ in range(3))
    print(
        f"verify ResNet-50, {'dynamo' if dynamo else 'TorchScript'} exporter:"
        f" the export {exports[0]:.3g} s, and verify adds {whole - exports[0]:.3g} s;"
        f" on the file already exported {again:.3g} s",
        flush=True,
    )


def measure_peer(module: Any, args: tuple[Any, ...]) -> None:
    from torch.onnx.verification import verify_onnx_program

    program = torch.onnx.export(module, args, verbose=False)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(PEER_LIMIT)
    try:
        taken = seconds(lambda: verify_onnx_program(program, args, compare_intermediates=True))
        print(f"torch.onnx.verification on the same layers: {taken:.3g} s")
    except KeyboardInterrupt:
        print(f"torch.onnx.verification had not finished after {PEER_LIMIT} s")
    signal.alarm(0)


def main() -> None:
    warnings.simplefilter("ignore")
    example = zoo_modules.build("resnet50")
    args = tuple(example.inputs.values())
    with tempfile.TemporaryDirectory() as folder:
        for dynamo in False, True:
            measure_verify(example.module, args, Path(folder, f"{dynamo}.onnx"), dynamo)
    if "--peer" in sys.argv:
        measure_peer(example.module, args)


if __name__ == "__main__":
    main()
