"""`check` of trained models in lower precision, beside the first release on their float32 file.

bench_lowered.py [MODEL]...
"""

import logging
import sys
import tempfile
import warnings
from pathlib import Path

from common import ONNXPROBE, Command, first_release, measure

# isort: split
# These lie in tests/, which `common` puts on the path.
from support import trained
from support.helpers import save

logging.disable()
warnings.simplefilter("ignore")

for name in sys.argv[1:] or trained.FORMS:
    with tempfile.TemporaryDirectory() as folder:
        model, inputs = trained.get(name)
        flags: Command = ["--against", model, "-i", save(Path(folder, "x.npz"), inputs)]
        old = measure([first_release(), "check", model, *flags], repeat=1)
        ratios = []
        for form in trained.FORMS[name]:
            low = trained.lowered(name, form, Path(folder))
            ours = measure([ONNXPROBE, "check", low, *flags], repeat=1, statuses=(0, 1))
            ratios.append(f"{form} {ours.seconds / old.seconds:.1f}")
        print(f"{name}: {old.seconds:.2g} s; times as long: {', '.join(ratios)}", flush=True)
