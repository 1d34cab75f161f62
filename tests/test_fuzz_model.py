"""A short seeded pass of libFuzzer over the model layer and the editor, under ASan and UBSan.

For a long one, set ONNXPROBE_FUZZ_SECONDS.
"""

import os
import subprocess

import pytest

import test_model_files
from edit_cases import network
from helpers import ROOT, parse_model
from test_edit import LOOP
from test_edit_python import START
from test_validate import INVALID


def seeds():
    yield from (network(), network("n"))
    yield from map(parse_model, (LOOP, START, test_model_files.FUNCTIONS))
    for call, weights in INVALID.values():
        small = {name: array for name, array in weights.items() if array.size < 300}
        yield parse_model(f"g (float[1,3,8,8] x) => (float y) {{ y = {call} }}", small)
    for change in test_model_files.FORMS.values():
        model = test_model_files.dense_layer()
        change(model)
        yield model


@pytest.mark.slow
def test_fuzz_model(tmp_path):
    layers = ("base", "tensor", "model", "edit")
    sources = [source for layer in layers for source in (ROOT / "src" / layer).glob("*.c")]
    flags = ["-O1", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{ROOT}/include"]
    flags += ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    target, corpus = tmp_path / "fuzz_model", tmp_path / "corpus"
    build = ["clang", *flags, ROOT / "tests/fuzz/fuzz_model.c", *sources, "-lxxhash", "-o", target]
    subprocess.run(build, check=True)
    corpus.mkdir()
    for number, model in enumerate(seeds()):
        (corpus / str(number)).write_bytes(model.SerializeToString())
    seconds = os.environ.get("ONNXPROBE_FUZZ_SECONDS")
    length = f"-max_total_time={seconds}" if seconds else "-runs=20000"
    # A sparse tensor may ask for zeros that are never touched.
    limits = ["-timeout=10", "-malloc_limit_mb=100000"]
    subprocess.run([target, corpus, "-seed=1", length, *limits], cwd=tmp_path, check=True)
