"""Real networks, exported from PyTorch once and then kept under .cache/zoo.

    network = zoo.get("resnet50")
    cli("check", network.model, "-i", network.inputs, "--against", network.outputs)
    cli("decode", zoo.decoder("smollm2_int4"))

In tests/, `python -m support.zoo [NAME[:EXPORTER]]...` fills the cache. PyTorch is imported only
there, in a process of its own; the networks themselves are in zoo_modules.py.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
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
# Language models: where they are published, and the genai builder's precision or Optimum's task.
DECODERS = {
    "smollm2_fp32": ("HuggingFaceTB/SmolLM2-135M-Instruct", "fp32"),
    "smollm2_int4": ("HuggingFaceTB/SmolLM2-135M-Instruct", "int4"),
    "distilgpt2": ("distilbert/distilgpt2", "text-generation-with-past"),
    "flan_t5_small": ("google/flan-t5-small", "text2text-generation-with-past"),
    "whisper_tiny": ("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
}
OPTIMUM = Path(__file__).resolve().parents[2] / ".deps/optimum"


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


def _make_once(folder, write):
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if folder.exists():
            return
        unfinished = Path(f"{folder}.unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        write(unfinished)
        unfinished.rename(folder)
        print(f"zoo: wrote {folder}", flush=True)


def _fill(name, exporter="dynamo"):
    def write(folder):
        from support import zoo_modules

        zoo_modules.write(name, exporter, _files(folder))

    _make_once(_folder(name, exporter), write)


def _export_decoder(name, folder):
    from huggingface_hub import snapshot_download

    published, kind = DECODERS[name]
    source = snapshot_download(published, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    environment = dict(os.environ)
    if kind in ("fp32", "int4"):
        builder = Path(find_spec("onnxruntime_genai").origin).parent / "models/builder.py"
        words = [
            builder,
            "-i",
            source,
            "-o",
            folder,
            "-p",
            kind,
            "-e",
            "cpu",
            "-c",
            folder / "work",
        ]
        words += ["--extra_options", "hf_token=false", "hf_remote=false"]
    else:
        environment["PYTHONPATH"] = str(OPTIMUM)
        words = ["-m", "optimum.exporters.onnx", "-m", source, "--task", kind, folder]
    subprocess.run([sys.executable, *words], check=True, env=environment)


def decoder(name):
    """The folder that its exporter wrote, with its config and its tokenizer.json."""
    folder = CACHE / f"{REVISION}-torch{version('torch')}" / name
    _make_once(folder, lambda unfinished: _export_decoder(name, unfinished))
    return folder


if __name__ == "__main__":
    for wanted in sys.argv[1:] or [*SMALL, *LARGE, *DECODERS]:
        if wanted in DECODERS:
            decoder(wanted)
        else:
            _fill(*wanted.split(":"))
