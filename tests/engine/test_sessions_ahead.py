"""A large model's sessions are made while the simulator works, with the verdicts of one at a time.

A single thread makes none ahead.
"""

import os
import signal
import subprocess

import numpy as np
import pytest

from support.helpers import COMMAND, cli, make_model, node, random_array, save

WIDTH, LAYERS = 1500, 10


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """90 MB, for three windows, of which the last has the Sin."""
    nodes = [node("MatMul", f"t{i} w{i}", f"t{i + 1}") for i in range(LAYERS)]
    weights = {f"w{i}": random_array(WIDTH, WIDTH, seed=i) / np.float32(40) for i in range(LAYERS)}
    nodes.append(node("Sin", f"t{LAYERS}", "y"))
    graph = make_model(nodes, {"t0": [2, WIDTH]}, {"y": None}, weights)
    return save(tmp_path_factory.mktemp("large") / "m.onnx", graph)


def both_ways(model, env, *flags, status):
    alone = cli("check", model, "--json", "--threads", 1, *flags, env=env, status=status)
    assert "meanwhile" not in env["MOCK_NOTES"].read_text()
    ahead = cli("check", model, "--json", "--threads", 2, *flags, env=env, status=status)
    assert "made meanwhile=optimised" in env["MOCK_NOTES"].read_text()
    for key in "verdict", "culprits", "notes", "coverage", "error":
        assert ahead.json.get(key) == alone.json.get(key)
    assert "it did not a second time" not in ahead.stderr
    return ahead.json


def test_a_right_model_matches(model, mocked):
    assert both_ways(model, mocked, status=0)["coverage"]["checked"] == LAYERS + 1
    assert "made meanwhile=plain" in mocked["MOCK_NOTES"].read_text()


@pytest.mark.parametrize(
    ("part", "deed", "blame"),
    [
        ("OPTIMISER", "crash", "optimizer"),
        ("OPTIMISER", "refuse", "optimizer"),
        ("LOADER", "crash", "runtime"),
    ],
)
def test_a_failure_is_put_down_to_its_own_node(model, mocked, part, deed, blame):
    (culprit,) = both_ways(model, mocked | {f"MOCK_{part}": deed}, status=1)["culprits"]
    assert (culprit["nodes"], culprit["blame"]) == (["Sin_y"], blame)


def test_a_refusal_is_told_in_the_runtimes_words(model, mocked):
    assert (
        "refused the model"
        in both_ways(model, mocked | {"MOCK_LOADER": "refuse"}, status=2)["error"]
    )


def test_a_session_that_never_comes_ends_at_the_timeout(model, mocked):
    env = mocked | {"MOCK_OPTIMISER": "hang"}
    report = cli("check", model, "--json", "--threads", 2, "--timeout", 4, env=env, status=2).json
    assert (report["verdict"], report["culprits"]) == ("incomplete", [])
    assert "did not finish within --timeout" in str(report["notes"])


def test_an_interrupt_does_not_wait_for_a_session(model, mocked):
    env = os.environ | {name: str(value) for name, value in mocked.items()}
    os.mkfifo(mocked["MOCK_NOTES"])
    command = [COMMAND, "check", model, "--threads", "2"]
    with (
        subprocess.Popen(command, env=env | {"MOCK_OPTIMISER": "hang"}) as process,
        mocked["MOCK_NOTES"].open("r+b", buffering=0) as notes,
    ):
        next(line for line in notes if b"optimised" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
