"""How often `check` names a planted fault, and nothing innocent, beside Polygraphy.

    bench_faults.py [--seed N] [ARCHITECTURE]...

Each fault that fits an architecture is planted alone, and then with two others. From a recording
the exact node counts; between two exporters' files with scrambled names, a region of at most three.
"""

import argparse
import json
import random
import subprocess
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import onnxslim
from polygraphy.comparator import IterationResult, SimpleCompareFunc
from polygraphy.logger import G_LOGGER

from common import ONNXPROBE, Command, network

# isort: split
# These lie in tests/, which `common` puts on the path.
from support import faults, zoo
from support.half import relative_error

G_LOGGER.module_severity = G_LOGGER.CRITICAL

Tally = Counter[str | tuple[str, str]]
Files = list[tuple[Path, Path, Path]]


def check(*arguments: str | Path) -> dict[str, Any]:
    done = subprocess.run(
        [ONNXPROBE, "check", *arguments, "--json"], capture_output=True, check=False
    )
    return {"verdict": "error", "culprits": [], **json.loads(done.stdout)}


def polygraphy_flags(subject: faults.Subject, tensors: dict[str, Any]) -> list[str]:
    """The nodes whose results fail its default comparison of all layers, in the graph's order."""
    with np.errstate(all="ignore"):
        outcome = SimpleCompareFunc()(IterationResult(subject.tensors), IterationResult(tensors))
    nodes = subject.model.graph.node
    return [node.name for node in nodes if not outcome.get(node.output[0], True)]


def score(tally: Tally, row: str, found: set[str], guilty: set[str], label: str | None) -> None:
    tally[row, "planted"] += len(guilty)
    tally[row, "named"] += len(found)
    if found != guilty and label:
        print(f"  missed, {row}: {label}", flush=True)


def is_cured(folder: Path, inputs: Path, reference: Path, subject: faults.Subject) -> bool:
    """Whether `fix` writes a file that gives the reference's outputs on ONNX Runtime."""
    fixed = folder / "fixed.onnx"
    flags: Command = ["-i", inputs, "--against", reference, "--engine", "sim", "-o", fixed]
    words: Command = [ONNXPROBE, "fix", folder / "faulty.onnx", *flags]
    if subprocess.run(words, capture_output=True, check=False).returncode:
        return False
    arrays = list(subject.inputs.values())
    sessions = [onnxruntime.InferenceSession(path) for path in (fixed, reference)]
    got, right = (
        s.run(None, {port.name: x for port, x in zip(s.get_inputs(), arrays, strict=True)})
        for s in sessions
    )
    return bool(relative_error(got, right) < 1e-4)


def try_faults(
    tally: Tally, folder: Path, files: Files, subject: faults.Subject, group: list[Any], seed: str
) -> None:
    (right, inputs, _), (other, _, _) = files
    model = faults.planted(subject, group)
    size = "alone" if len(group) == 1 else "three at once"
    label = ", ".join(f"{kind.__name__} in {model.graph.node[at].name}" for kind, at in group)
    label = f"{right.parent.name}: {label}"

    guilty = {model.graph.node[at].name for _, at in group}
    tensors = faults.all_tensors(model, subject.inputs)
    np.savez(folder / "dump.npz", **tensors)
    report = check(right, "-i", inputs, "--recording", folder / "dump.npz")
    score(tally, f"recording, {size}", faults.named(report, guilty, 1), guilty, label)
    flagged = polygraphy_flags(subject, tensors)
    alone = guilty & set(flagged) if set(flagged) <= guilty else set()
    score(tally, f"Polygraphy on it, {size}", alone, guilty, None)
    score(tally, f"its first failure only, {size}", guilty & set(flagged[:1]), guilty, None)

    model = faults.scrambled(model, seed)
    guilty = {model.graph.node[at].name for _, at in group}
    onnx.save(model, folder / "faulty.onnx")
    report = check(folder / "faulty.onnx", "-i", inputs, "--against", other, "--engine", "sim")
    score(tally, f"two exporters, {size}", faults.named(report, guilty, 3), guilty, label)
    cured = is_cured(folder, inputs, other, subject)
    score(tally, f"fix, {size}", guilty if cured else set(), guilty, label)


def right_rewrites(folder: Path, path: Path) -> list[Path]:
    onnx.save(onnxslim.slim(onnx.load(path)), folder / "slim.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    options.log_severity_level = 4
    onnxruntime.InferenceSession(path, options)
    return [folder / "slim.onnx", folder / "optimised.onnx"]


def try_right_pairs(tally: Tally, folder: Path, files: Files, subject: faults.Subject) -> None:
    (right, inputs, _), (other, _, _) = files
    for model in [other, *right_rewrites(folder, right)]:
        report = check(model, "-i", inputs, "--against", right)
        tally["pairs"] += 1
        tally["alarms"] += report["verdict"] != "match"
        if report["verdict"] != "match":
            print(f"  alarm: {model} against {right}", flush=True)
    np.savez(folder / "dump.npz", **subject.tensors)
    tally["pairs"] += 1
    tally["alarms"] += (
        check(right, "-i", inputs, "--recording", folder / "dump.npz")["verdict"] != "match"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=[*zoo.COMPACT, "tiny_bert"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tally: Tally = Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, architecture in enumerate(arguments.architectures):
            seed = f"{arguments.seed} {architecture}"
            files = [network(architecture, exporter) for exporter in zoo.EXPORTERS]
            if (number + arguments.seed) % 2:
                files.reverse()
            subject = faults.Subject(*files[0][:2])
            try_right_pairs(tally, folder, files, subject)
            chosen = faults.choose(subject, seed)
            random.Random(seed).shuffle(chosen)
            triples = [chosen[at : at + 3] for at in range(0, len(chosen) - 2, 3)]
            for group in [[fault] for fault in chosen] + triples:
                try_faults(tally, folder, files, subject, group, seed)
    for row in sorted({key[0] for key in tally if isinstance(key, tuple)}):
        named, planted = tally[row, "named"], tally[row, "planted"]
        print(f"{row}: {named} of {planted} ({named / planted:.1%})")
    print(f"right pairs: {tally['alarms']} alarms in {tally['pairs']}")


if __name__ == "__main__":
    main()
