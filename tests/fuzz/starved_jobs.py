"""Every job with failing allocations, under ASan and UBSan. `make test-memory` runs this file.

ONNXPROBE_TRIALS sets how many of a job's allocations fail in turn; a large number means all.
"""

import json
import os
import subprocess

import numpy as np
import pytest

from support.helpers import BUILD, parse_model, random_array, save
from support.model_files import FUNCTIONS, save_external
from support.small_decoders import decoder

TRIALS = os.environ.get("ONNXPROBE_TRIALS", "400")
NETWORK = """g (float[n,2,4,4] x) => (float[n,3] y) {
    [conv] c = Conv<pads = [1,1,1,1]>(x, w)
    [act] r = %s(c)
    p = GlobalAveragePool(r)
    f = Flatten(p)
    l = Loop(trips, , f) <body = b (int64 i, bool go, float[n,3] u) => (bool on, float[n,3] v) {
        on = Identity(go)
        v = MatMul(u, m)
    }>
    y = Softmax(l)
}"""
WEIGHTS = {"w": random_array(3, 2, 3, 3), "m": random_array(3, 3), "trips": np.int64(2)}
SIM = "engine=sim threads=1"

# The outcome of an undisturbed run, and the job.
JOBS = {
    "inspect": (0, "inspect good.onnx select=op~Conv"),
    "inspect functions": (0, "inspect functions.onnx"),
    "run": (0, f"run good.onnx {SIM} input=x.npz output=y.npz"),
    "run external": (0, f"run external.onnx {SIM} output=y.json"),
    "trace": (0, f"trace good.onnx {SIM} output=all.safetensors write-shapes=shapes.onnx"),
    "check equal": (0, f"check good.onnx {SIM} against=good.onnx samples=1"),
    "check faulty": (1, f"check other.onnx {SIM} against=good.onnx input=x.npz"),
    "check pictured": (1, f"check other.onnx {SIM} against=good.onnx input=x.npz pictures"),
    "plot": (0, f"plot good.onnx {SIM} output=graph.dot depth=1"),
    "plot around": (0, "plot functions.onnx no-run around=op=*"),
    "check saved": (1, f"check good.onnx {SIM} against=wrong.npz input=x.npz"),
    "check recording": (1, "check good.onnx threads=1 recording=wrong.npz input=x.npz"),
    "diff equal": (0, "diff other.onnx classic"),
    "diff unrelated": (1, "diff functions.onnx all"),
    "edit": (0, f"edit good.onnx {SIM} output=out.onnx select=name=act remove"),
    "extract": (0, f"extract good.onnx {SIM} output=out.onnx from=c to=f"),
    "diff": (1, "diff good.onnx threads=1"),
    "eval": (0, f"eval good.onnx {SIM} data=x.npz against=other.onnx"),
    "eval text": (1, f"eval decoder.onnx {SIM} data=ids.npy against=forgetful.onnx"),
    "decode": (1, f"decode forgetful.onnx {SIM} tokens=3,4 steps=2"),
    "run prefilled": (0, f"run decoder.onnx {SIM}"),
    "fix": (0, f"fix other.onnx {SIM} against=good.onnx input=x.npz output=out.onnx"),
    "convert": (0, f"convert good.onnx {SIM} to=float16 input=x.npz output=out.onnx"),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_failed_allocation_is_an_error_and_never_another_outcome(tmp_path, name):
    save(tmp_path / "good.onnx", parse_model(NETWORK % "Relu", WEIGHTS))
    save(tmp_path / "other.onnx", parse_model(NETWORK % "Elu", WEIGHTS))
    save(tmp_path / "functions.onnx", parse_model(FUNCTIONS))
    save_external(tmp_path / "external.onnx")
    save(tmp_path / "x.npz", {"x": random_array(2, 2, 4, 4)})
    save(tmp_path / "wrong.npz", {"y": random_array(2, 3)})
    save(tmp_path / "decoder.onnx", decoder())
    save(tmp_path / "forgetful.onnx", decoder("positions ignore the past", seed=1))
    save(tmp_path / "ids.npy", np.arange(6))
    outcome, words = JOBS[name]
    command = [f"{BUILD}-asan/starve", TRIALS, *words.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:6000]
    print(name, done.stdout)
    counts = json.loads(done.stdout)
    assert counts["outcome"] == outcome
    assert counts["errors"] > counts["trials"] / 2
    assert not [path for path in tmp_path.iterdir() if "partial" in path.name]
