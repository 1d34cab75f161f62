"""`decode` and `eval --task text` on SmolLM2-135M, beside ONNX Runtime's own binding."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import ONNXPROBE, ROOT, Command, measure, print_comparison

# isort: split
# This lies in tests/, which `common` puts on the path.
from support import zoo

STEPS = 32
TOKENS = "504,3575,282,4649,314"
GENERATE = """
import sys, numpy as np, onnxruntime
for path in sys.argv[3:]:
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_inputs() if "past" in port.name]
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in names)]
    past, ids = [np.zeros((1, 3, 0, 64), "f4")] * len(names), np.array([eval(sys.argv[1])])
    for _ in range(int(sys.argv[2]) + 1):
        mask = np.ones((1, past[0].shape[2] + ids.shape[1]), np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, **dict(zip(names, past))}
        logits, *past = session.run(wanted, feed)
        ids = logits[:, -1:].argmax(-1)
"""

low, full = (zoo.decoder(f"smollm2_{form}") / "model.onnx" for form in ("int4", "fp32"))
decode: Command = [ONNXPROBE, "decode", "--tokens", TOKENS, "--steps", str(STEPS)]
for name, model in (("int4", low), ("fp32", full)):
    ours = measure([*decode, model, "--against", full], repeat=1)
    peer = measure([sys.executable, "-c", GENERATE, TOKENS, str(STEPS), model, full])
    print_comparison(f"decode {name} against fp32", ours, "generating on both", peer)
    print(f"  {ours.seconds / peer.seconds:.1f} times as long")
small = measure(
    [*decode, full, "--against", full, "--steps", "2", "--max-memory", "600M"], repeat=0
)
print(f"two files of 515 MiB with --max-memory 600M: a peak of {small.peak_mib:.0f} MiB")

with tempfile.TemporaryDirectory() as folder:
    text = Path(folder, "text.txt")
    text.write_text(((ROOT / "README.md").read_text() * 10)[:14000])
    evaluate: Command = [ONNXPROBE, "eval", low, "--against", full, "--data", text]
    report = json.loads(subprocess.check_output([*evaluate, "--max-kl", "9", "--json"]))
    seconds = report["seconds"]
    print(
        f"eval of {report['metrics']['tokens']} tokens: {seconds['total']:.3g} s,"
        f" {seconds['inference'] / seconds['total']:.0%} of it in the runtime's calls"
    )
