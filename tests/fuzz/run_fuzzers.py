"""Runs the libFuzzer targets of a build. `make fuzz` builds them and calls this.

By default each target makes a short seeded pass from fresh seeds. With --seconds it runs that long
from a random seed, and keeps its corpus for the next time. An input that fails is saved under
BUILD/findings; pass it to BUILD/fuzz_NAME to see the fault again.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import conftest  # noqa: F401 (it points the package at the build)
from fuzz import fuzz_seeds

SHORT_RUNS = 20000
FEWER_RUNS = {"jobs": 5000}


def prepare(build, name, options):
    corpus = build / ("corpus" if options.seconds else "seeds") / name
    if not options.seconds:
        shutil.rmtree(corpus, ignore_errors=True)
    seeds = [*fuzz_seeds.SOURCES[name]()]
    if name == "simulator" and options.seconds:
        seeds += fuzz_seeds.operator_tests()
    fuzz_seeds.write_seeds(corpus, seeds)
    return corpus


def fuzz(build, corpus, seconds):
    name = corpus.name
    short = [f"-runs={FEWER_RUNS.get(name, SHORT_RUNS)}", "-seed=1"]
    length = [f"-max_total_time={seconds}"] if seconds else short
    flags = [f"-max_len={fuzz_seeds.LARGEST}", "-timeout=60", "-print_final_stats=1"]
    flags.append(f"-artifact_prefix={build}/findings/{name}-")
    command = [build / f"fuzz_{name}", corpus, *length, *flags]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
    if done.returncode:
        print(f"{name}: FAILED\n{done.stderr[-6000:]}", flush=True)
    else:
        runs = re.search(r"number_of_executed_units: (\d+)", done.stderr)[1]
        edges = re.findall(r" cov: (\d+)", done.stderr)[-1]
        print(f"{name}: {runs} inputs, {edges} edges, no fault", flush=True)
    return done.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", default=list(fuzz_seeds.SOURCES))
    parser.add_argument("--seconds", type=int, default=0, help="for each target")
    options = parser.parse_intermixed_args()
    (options.build / "findings").mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passes = [
            pool.submit(fuzz, options.build, prepare(options.build, name, options), options.seconds)
            for name in options.targets
        ]
    return 0 if all(each.result() for each in passes) else 1


if __name__ == "__main__":
    sys.exit(main())
