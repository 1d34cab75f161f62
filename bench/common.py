"""Whole-process time and peak memory, beside a peer in the same run.

A benchmark is a script bench/bench_NAME.py; `make bench` runs them all.

    ours = measure([ONNXPROBE, "inspect", model])
    peer = measure([*POLYGRAPHY, "inspect", "model", model])
    print_comparison("inspect ResNet-50", ours, "Polygraphy", peer)
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("ONNXPROBE_BUILD", ROOT / "build")).resolve()
ONNXPROBE = BUILD / "onnxprobe"

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_TELEMETRY_DISABLED"] = "1"
os.environ["ONNXPROBE_LIBRARY"] = str(BUILD / "libonnxprobe.so")
os.environ["PYTHONPATH"] = str(ROOT / "python")
sys.path += [str(ROOT / "python"), str(ROOT / "tests")]

Command = list[str | Path]


@dataclass
class Cost:
    seconds: float
    peak_mib: float


def tool(name: str) -> Path:
    """A program of this Python environment."""
    return Path(sys.executable).with_name(name)


# It imports PyTorch wherever that is installed, and makes no use of it here.
POLYGRAPHY: Command = [
    sys.executable,
    "-c",
    "import runpy, sys; sys.modules['torch'] = None; del sys.argv[0]; "
    "runpy.run_path(sys.argv[0], run_name='__main__')",
    tool("polygraphy"),
]


def first_release() -> Path:
    """The command as it was at commit 3cfe719, built from the repository's history."""
    source = ROOT / ".deps/first-release"
    command = source / "build/onnxprobe"
    if not command.exists():
        source.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", "3cfe719"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
        subprocess.run(["make", "build"], cwd=source, check=True, capture_output=True)
    return command


def network(name: str, exporter: str = "dynamo") -> tuple[Path, Path, Path]:
    """The model, the inputs and PyTorch's outputs, from tests/support/zoo.py."""
    from support import zoo

    model, inputs, outputs = zoo.get(name, exporter)
    return model, inputs, outputs


def _family(pid: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parent = Path(f"/proc/{name}/stat").read_text().rpartition(")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(name))
    members = [pid]
    for member in members:
        members += children.get(member, [])
    return members


def _proportional_kib(pid: int) -> int:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def _run(command: Command, statuses: tuple[int, ...], sample: bool) -> Cost:
    """Memory is the larger of the biggest process's peak and the sampled sum over the family.

    The sum counts pages that the processes share, such as mapped weights, once.
    """
    with tempfile.TemporaryFile() as log, tempfile.NamedTemporaryFile("r") as usage:
        # Not wait4: a child's peak starts at the size of the process that started it.
        timed = ["time", "--quiet", "--format=%M", f"--output={usage.name}", *command]
        started = time.perf_counter()
        process = subprocess.Popen(timed, stdout=log, stderr=log)
        ended = threading.Event()
        sums = [0]

        def watch() -> None:
            while sample and not ended.wait(0.005):
                with contextlib.suppress(OSError):  # one of them has just ended
                    sums.append(sum(map(_proportional_kib, _family(process.pid)[1:])))

        watcher = threading.Thread(target=watch)
        watcher.start()
        status = process.wait()
        seconds = time.perf_counter() - started
        ended.set()
        watcher.join()
        if status not in statuses:
            log.seek(0)
            output = log.read().decode(errors="replace")[-2000:]
            raise RuntimeError(f"{command} exited with {status}:\n{output}")
        return Cost(seconds, max(int(usage.read()), *sums) / 1024)


def measure(*commands: Command, repeat: int = 3, statuses: tuple[int, ...] = (0,)) -> Cost:
    """The cost of running the commands one after another: the median time of `repeat` runs.

    Memory comes from one more run before them, which also warms the file cache, because sampling
    it slows a process down. With repeat=0, for jobs of minutes, that run gives the time too.
    """
    first = [_run(command, statuses, sample=True) for command in commands]
    runs = [[_run(command, statuses, sample=False) for command in commands] for _ in range(repeat)]
    seconds = statistics.median(sum(cost.seconds for cost in run) for run in runs or [first])
    return Cost(seconds, max(cost.peak_mib for cost in first))


def print_comparison(job: str, ours: Cost, peer_name: str, peer: Cost) -> None:
    print(
        f"{job}: onnxprobe {ours.seconds:.3g} s, {ours.peak_mib:.0f} MiB;"
        f" {peer_name} {peer.seconds:.3g} s, {peer.peak_mib:.0f} MiB;"
        f" {peer.seconds / ours.seconds:.1f} times as fast,"
        f" in {ours.peak_mib / peer.peak_mib:.2f} of the memory",
        flush=True,
    )
