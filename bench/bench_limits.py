"""What the jobs that could run away cost at their limits (docs/reference/limits.md)."""

import signal
import subprocess
import tempfile
import time
from pathlib import Path

from common import ONNXPROBE, Command, measure
from support.helpers import make_model, node, parse_model, save
from support.model_files import calling

LARGE_PRODUCT = """g (float[1] x) => (float[8000,8000] y) {
    shape = Constant<value_ints = [8000, 8000]>()
    square = Expand(x, shape)
    y = MatMul(square, square)
}"""


def unfolded_plot(folder: Path) -> None:
    nodes = [node("Relu", f"t{i}", f"t{i + 1}") for i in range(10000)]
    model = save(folder / "chain.onnx", make_model(nodes, {"t0": [2]}, {"t10000": [2]}))
    cost = measure([ONNXPROBE, "plot", model, "--unfold", "-o", folder / "m.svg"], statuses=(2,))
    print(f"plot --unfold of 10,000 nodes: refused in {cost.seconds:.2g} s")


def expansion(folder: Path) -> None:
    """Each of 14 functions calls the next twice, and the first calls the second thrice."""
    model = folder / "functions.onnx"
    model.write_bytes(calling([[1, 1, 1]] + [[k + 1, k + 1] for k in range(1, 14)] + [[]]))
    cost = measure([ONNXPROBE, "inspect", model])
    size = model.stat().st_size
    print(f"inspect of {size} bytes that expand to just under the limit: {cost.peak_mib:.0f} MiB")


def interruption(folder: Path) -> None:
    model = save(folder / "product.onnx", parse_model(LARGE_PRODUCT))
    command: Command = [ONNXPROBE, "run", model, "--engine", "sim"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        time.sleep(3)
        sent = time.perf_counter()
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT, "the product was over before the signal"
    print(f"Ctrl-C in a product of 8,000 cubed: ends in {time.perf_counter() - sent:.2g} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for job in (unfolded_plot, expansion, interruption):
            job(Path(name))
