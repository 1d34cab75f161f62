"""A short run of the seeded campaign; bench/bench_campaign.py makes a long one on other seeds."""

from itertools import islice

import pytest

from support.campaign import trials
from support.campaign.networks import NETWORKS

WRONG = {trials.FALSE_MATCH, trials.FALSE_ALARM, trials.ERROR}


def wrong_verdicts(chosen, folder):
    assert chosen
    grades = {trial.name: trials.grade(trial, trials.ask(trial, folder)) for trial in chosen}
    return {name: grade for name, grade in grades.items() if grade in WRONG}


@pytest.mark.parametrize("network", NETWORKS)
def test_no_fault_that_an_input_reaches_matches(network, tmp_path):
    faults = trials.Bench(network, 0).trials("faults")
    chosen = list(islice((trial for trial in faults if trial.reached), 2))
    assert wrong_verdicts(chosen, tmp_path) == {}


@pytest.mark.parametrize("network", NETWORKS)
def test_no_honest_rewrite_is_accused(network, tmp_path):
    chosen = list(islice(trials.Bench(network, 0).trials("rewrites"), 3))
    assert wrong_verdicts(chosen, tmp_path) == {}


def test_the_grades():
    bench = trials.Bench("unet", 0)
    faulty = next(t for t in bench.trials("faults") if "rise.corners" in t.name)
    honest = next(bench.trials("rewrites"))

    def naming(*nodes, blame="model"):
        culprits = [{"nodes": [name], "blame": blame} for name in nodes]
        return {"verdict": "mismatch", "blame": [blame], "culprits": culprits}

    assert trials.grade(faulty, {"verdict": "match"}) == trials.FALSE_MATCH
    assert trials.grade(honest, naming("rise.Resize1")) == trials.FALSE_ALARM
    assert trials.grade(honest, {"error": "no such file"}) == trials.ERROR
    assert trials.grade(faulty, naming("rise.Resize1")) == trials.RIGHT
    assert trials.grade(faulty, naming("top.Conv1")) == "wrong node"
    assert trials.grade(faulty, naming("rise.Resize1", "top.Conv1")) == "innocent node too"
    assert trials.grade(faulty, naming("rise.Resize1", blame="runtime")) == "wrong blame"
