"""The peak of `check --max-memory 1G`, with its worker, on a model with 2.5 GB of weights."""

import json
import subprocess
import tempfile
from pathlib import Path

from common import ONNXPROBE, Command, measure

# isort: split
# This lies in tests/, which `common` puts on the path.
from support.large_models import write_stack

BLOCKS, WIDTH, LIMIT_MIB = 38, 4096, 1024

with tempfile.TemporaryDirectory() as folder:
    model = write_stack(Path(folder, "model.onnx"), BLOCKS, WIDTH)
    gigabytes = Path(f"{model}.data").stat().st_size / 1e9
    check: Command = [ONNXPROBE, "check", model, "--dim=batch=64", f"--max-memory={LIMIT_MIB}M"]
    report = json.loads(subprocess.check_output([*check, "--json"]))
    cost = measure(check, repeat=1)
print(
    f"check {gigabytes:.2f} GB of weights with --max-memory {LIMIT_MIB}M: {report['verdict']},"
    f" {report['coverage']['checked']} of {report['coverage']['nodes']} nodes checked;"
    f" {cost.seconds:.3g} s, {cost.peak_mib:.0f} MiB, {cost.peak_mib / LIMIT_MIB:.2f} of the limit"
)
