"""False matches, false alarms and vague outcomes of `check --against`, on seeded pairs of files.

The pairs and their truth come from tests/support/campaign.
"""

import argparse
import json
import shutil
import tempfile
from collections import Counter, defaultdict
from itertools import islice, product
from pathlib import Path

from common import ONNXPROBE

# isort: split
# These lie in tests/, which `common` puts on the path.
from support.campaign import trials
from support.campaign.networks import NETWORKS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
parser.add_argument("--suites", nargs="+", choices=trials.SUITES, default=trials.SUITES)
parser.add_argument("--most", type=int, default=16, help="trials of a suite, a network and a seed")
parser.add_argument("--command", type=Path, default=ONNXPROBE, help="another build to measure")
parser.add_argument("--keep", type=Path, help="a folder for the files of each trial that fails")
options = parser.parse_args()

grades: dict[str, Counter[str]] = defaultdict(Counter)
for seed, network in product(options.seeds, options.networks):
    bench = trials.Bench(network, seed)
    for suite in options.suites:
        for trial in islice(bench.trials(suite), options.most):
            with tempfile.TemporaryDirectory() as folder:
                report = trials.ask(trial, Path(folder), options.command.absolute())
                grade = trials.grade(trial, report)
                grades[suite if trial.reached else f"{suite}, not reached"][grade] += 1
                if grade == trials.RIGHT:
                    continue
                print(f"{trial.name}: {grade}", flush=True)
                if options.keep:
                    truth = {"grade": grade, "guilty": sorted(trial.guilty), "loss": trial.loss}
                    Path(folder, "truth.json").write_text(json.dumps(truth))
                    shutil.copytree(folder, options.keep / trial.name, dirs_exist_ok=True)

columns = [trials.RIGHT, trials.FALSE_MATCH, trials.FALSE_ALARM, trials.ERROR]
print(f"\n{'':28}{'trials':>7}" + "".join(f"{title:>13}" for title in columns) + "  vague")
for title, counts in [*sorted(grades.items()), ("all", sum(grades.values(), Counter[str]()))]:
    vague = ", ".join(f"{count} {name}" for name, count in counts.items() if name not in columns)
    figures = "".join(f"{counts[name]:13}" for name in columns)
    print(f"{title:28}{counts.total():7}{figures}  {vague or 0}")
