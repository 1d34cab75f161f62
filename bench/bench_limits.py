"""What the jobs that could run away cost at their limits (docs/reference/limits.md)."""

import signal
import subprocess
import tempfile
import time
from pathlib import Path

import onnx

from common import ONNXPROBE, Command, measure
from support.helpers import make_model, node, parse_model, save
from support.large_models import write_stack
from support.model_files import calling

LARGE_PRODUCT = """g (float[1] x) => (float[8000,8000] y) {
    shape = Constant<value_ints = [8000, 8000]>()
    square = Expand(x, shape)
    y = MatMul(square, square)
}"""


def faults_everywhere(folder: Path) -> None:
    for nodes in (1000, 3000, 10000, 30000):
        right = write_stack(folder / "right.onnx", nodes // 5, 8)
        model = onnx.load(right)
        for each in model.graph.node:
            each.op_type = each.op_type.replace("Tanh", "Softsign")
        wrong = save(folder / "wrong.onnx", model)
        check: Command = [ONNXPROBE, "check", wrong, "--against", right, "--search-time", "0"]
        cost = measure(check, repeat=0, statuses=(1,))
        print(f"check --against, a fault in every block of {nodes:,} nodes: {cost.seconds:.3g} s")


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
        for job in (faults_everywhere, unfolded_plot, expansion, interruption):
            job(Path(name))
