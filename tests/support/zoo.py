"""Real networks, exported from PyTorch once and then kept under .cache/zoo.

    network = zoo.get("resnet50")
    cli("check", network.model, "-i", network.inputs, "--against", network.outputs)

In tests/, `python -m support.zoo [NAME[:EXPORTER]]...` fills the cache. PyTorch is imported only
there, in a process of its own; the networks themselves are in zoo_modules.py.
"""

import fcntl
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

# Raise it when a network changes, so that no stale export is used.
REVISION = 1
CACHE = Path(__file__).resolve().parents[2] / ".cache/zoo"
EXPORTERS = ("dynamo", "torchscript")
SMALL = ("tiny_cnn", "tiny_bert", "four_inputs")
LARGE = (
    "resnet18",
    "resnet50",
    "mobilenet_v3_small",
    "mobilenet_v3_large",
    "trained_resnet18",
    "minilm",
    "vit_b_16",
)
COMPACT = (
    "compact_resnet",
    "compact_mobilenet",
    "compact_efficientnet",
    "compact_shufflenet",
    "compact_densenet",
    "compact_convnext",
    "compact_vit",
    "compact_swin",
    "compact_unet",
    "compact_gpt2",
    "compact_llama",
)


class Network(NamedTuple):
    """Paths to read and never to write: the model in one file, and two .npz files."""

    model: Path
    inputs: Path
    outputs: Path


def _folder(name, exporter):
    if name not in SMALL + LARGE + COMPACT or exporter not in EXPORTERS:
        raise ValueError(f"the zoo has no {name} from {exporter}")
    origin = "published" if name == "minilm" else exporter
    return CACHE / f"{REVISION}-torch{version('torch')}" / f"{name}-{origin}"


def _files(folder):
    return Network(folder / "model.onnx", folder / "inputs.npz", folder / "outputs.npz")


def get(name, exporter="dynamo"):
    folder = _folder(name, exporter)
    if not folder.exists():
        subprocess.run(
            [sys.executable, "-m", __name__, f"{name}:{exporter}"],
            check=True,
            cwd=Path(__file__).parents[1],
        )
    return _files(folder)


def _fill(name, exporter="dynamo"):
    folder = _folder(name, exporter)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            return
        from support import zoo_modules

        unfinished = Path(f"{folder}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        zoo_modules.write(name, exporter, _files(unfinished))
        unfinished.rename(folder)
        print(f"zoo: wrote {folder}", flush=True)


if __name__ == "__main__":
    for wanted in sys.argv[1:] or SMALL + LARGE:
        _fill(*wanted.split(":"))
