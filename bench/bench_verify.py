"""What onnxprobe.torch.verify adds to the export of ResNet-50, with every layer compared.

The peer, torch.onnx.verification, compares the layers of the same export, and is stopped after
PEER_LIMIT seconds.
"""

import functools
import logging
import multiprocessing
import os
import signal
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import common  # noqa: F401 (points the package at this build)
from onnxprobe.testing import assert_match
from onnxprobe.torch import verify
from support import zoo_modules

PEER_LIMIT = 100


def seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def processor_seconds() -> float:
    """Of this process and of the runtime's workers."""
    return sum(os.times()[:4])


def resnet50() -> tuple[Any, tuple[Any, ...]]:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    example = zoo_modules.build("resnet50")
    return example.module, tuple(example.inputs.values())


def measure_verify(module: Any, args: tuple[Any, ...], path: Path, dynamo: bool) -> float:
    """The export is timed inside the call, because its own time varies by more than is added."""
    export, exports = torch.onnx.export, []

    @functools.wraps(export)
    def timed_export(*given: Any, **options: Any) -> None:
        exports.append(seconds(lambda: export(*given, **options)))

    def job(**options: Any) -> None:
        assert_match(verify(module, args, dynamo=dynamo, **options))

    with mock.patch("torch.onnx.export", timed_export):
        added = seconds(lambda: job(path=path)) - exports[0]
    started = processor_seconds()
    again = statistics.median(seconds(lambda: job(exported=path)) for _ in range(3))
    print(
        f"verify ResNet-50, {'dynamo' if dynamo else 'TorchScript'} exporter:"
        f" the export {exports[0]:.3g} s, and verify adds {added:.3g} s;"
        f" on the file already exported {again:.3g} s,"
        f" or {(processor_seconds() - started) / 3:.3g} s of processor time",
        flush=True,
    )
    return added


def run_peer(taken: Any) -> None:
    """In a process of its own, which the alarm ends even inside native code."""
    from torch.onnx.verification import verify_onnx_program

    module, args = resnet50()
    program = torch.onnx.export(module, args, verbose=False)
    signal.alarm(PEER_LIMIT)
    taken.value = seconds(lambda: verify_onnx_program(program, args, compare_intermediates=True))


def measure_peer(ours: float) -> None:
    context = multiprocessing.get_context("spawn")
    taken = context.Value("d", PEER_LIMIT, lock=False)
    peer = context.Process(target=run_peer, args=(taken,))
    peer.start()
    peer.join()
    if peer.exitcode not in (0, -signal.SIGALRM):
        raise RuntimeError(f"the peer ended with {peer.exitcode}")
    over = "over " if peer.exitcode else ""
    print(
        f"torch.onnx.verification on the same layers: {over}{taken.value:.3g} s;"
        f" verify is {over}{taken.value / ours:.1f} times as fast"
    )


def main() -> None:
    module, args = resnet50()
    with tempfile.TemporaryDirectory() as folder:
        measure_verify(module, args, Path(folder, "torchscript.onnx"), dynamo=False)
        added = measure_verify(module, args, Path(folder, "dynamo.onnx"), dynamo=True)
    measure_peer(added)


if __name__ == "__main__":
    main()
