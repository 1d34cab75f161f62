"""The real faults from public bug reports, which lie in tests/cases."""

import onnx
from onnx import numpy_helper

from support.helpers import OLD_ORT, ROOT, node, random_array, save, value_info

CASES = ROOT / "tests/cases"


def cases(*prefixes):
    return [p.name for p in sorted(CASES.iterdir()) if p.is_dir() and p.name.startswith(prefixes)]


def arguments(name, library=OLD_ORT):
    folder = CASES / name
    against = {"trf": "reference.onnx", "exp": "expected.npz"}.get(name[:3])
    words = ["check", folder / "model.onnx", "-i", folder / "inputs.npz", "--ort-library", library]
    return words + (["--against", folder / against] if against else [])


def spread_out(tmp_path, name):
    """The words that check a case with a second branch woven in, whose weights between any two of
    the case's nodes are more than --max-memory. So no two of those are in one stretch."""
    model = onnx.load(CASES / name / "model.onnx")
    graph = model.graph
    own = list(graph.node)
    del graph.node[:]
    last = "ballast"
    for at, original in enumerate(own):
        graph.node.append(original)
        for step in range(5):
            weight = random_array(256, 256, seed=5 * at + step) / 16
            graph.initializer.append(numpy_helper.from_array(weight, f"w{at}.{step}"))
            graph.node.append(node("MatMul", [last, f"w{at}.{step}"], [f"b{at}.{step}"]))
            last = f"b{at}.{step}"
    graph.input.append(value_info("ballast", [1, 256]))
    graph.output.append(value_info(last, [1, 256]))
    path = save(tmp_path / "model.onnx", model)
    inputs = CASES / name / "inputs.npz"
    return ["check", path, "-i", inputs, "--ort-library", OLD_ORT, "--max-memory", "1M"]
