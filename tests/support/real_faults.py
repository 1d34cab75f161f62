"""The real faults from public bug reports, which lie in tests/cases."""

from support.helpers import OLD_ORT, ROOT

CASES = ROOT / "tests/cases"


def cases(*prefixes):
    return [p.name for p in sorted(CASES.iterdir()) if p.is_dir() and p.name.startswith(prefixes)]


def arguments(name, library=OLD_ORT):
    folder = CASES / name
    against = {"trf": "reference.onnx", "exp": "expected.npz"}.get(name[:3])
    words = ["check", folder / "model.onnx", "-i", folder / "inputs.npz", "--ort-library", library]
    return words + (["--against", folder / against] if against else [])
