"""`check` of models that are too large for --max-memory, or too slow for --timeout."""

import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest

from support.helpers import (
    COMMAND,
    cli_error,
    cli_json,
    make_model,
    node,
    random_array,
    run_ort,
    save,
)
from support.large_models import write_stack
from support.real_faults import CASES, spread_out
from support.reports import noted


@pytest.mark.parametrize(
    "name", ["opt_pad_maxpool", "opt_layernorm_fused_unstable", "opt_cast_chain"]
)
def test_a_fusion_across_windows_is_found(tmp_path, name):
    guilty = json.loads((CASES / name / "case.json").read_text())["culprit_nodes"]
    report = cli_json(*spread_out(tmp_path, name), status=1)
    assert [set(culprit["nodes"]) for culprit in report["culprits"]] == [set(guilty)]
    assert report["blame"] == ["optimizer"]
    assert report["coverage"]["unchecked"] == []
    assert noted(report) == [[]]


def test_a_tolerance_on_unoptimised_outputs_does_not_excuse_a_fusion(tmp_path):
    report = cli_json(*spread_out(tmp_path, "opt_pad_maxpool"), "--atol", 1e-3, status=1)
    assert report["blame"] == ["optimizer"]


def test_a_kernel_is_blamed_in_windows_too(tmp_path):
    guilty = json.loads((CASES / "krn_avgpool_ceil/case.json").read_text())["culprit_nodes"]
    report = cli_json(*spread_out(tmp_path, "krn_avgpool_ceil"), status=1)
    assert [culprit["nodes"] for culprit in report["culprits"]] == [guilty]
    assert report["blame"] == ["runtime"]


def test_a_window_of_quantised_nodes_is_looked_into(tmp_path):
    report = cli_json(*spread_out(tmp_path, "opt_qdq_add_tie"))
    case = json.loads((CASES / "opt_qdq_add_tie/case.json").read_text())
    assert set(case["culprit_nodes"]) <= set(noted(report)[0])


@pytest.fixture
def slow_node(tmp_path):
    """Inverting this matrix takes the runtime many seconds."""
    inverse = node("Inverse", "x", "y", domain="com.microsoft")
    model = make_model([inverse], {"x": [4000, 4000]}, {"y": None}, domains={"com.microsoft": 1})
    return save(tmp_path / "model.onnx", model)


def test_a_timeout_that_any_node_could_miss_blames_nothing(slow_node):
    message = cli_error("check", slow_node, "--timeout", 0.05)
    assert "--timeout of 0.05 s, which is too short to tell whether Inverse_y hangs" in message


def test_a_terminal_shows_that_the_runtime_is_waited_for(slow_node):
    ours, theirs = pty.openpty()
    words = [COMMAND, "check", slow_node, "--threads", "1"]
    with subprocess.Popen(words, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"waiting for ONNX Runtime (" not in shown:
            shown += os.read(ours, 4096)  # fails once the command has ended
        process.terminate()
    os.close(ours)
    assert process.returncode == -signal.SIGTERM


@pytest.mark.slow
def test_a_slow_optimiser_is_neither_a_hang_nor_a_match(tmp_path):
    """The optimiser's time grows with the square of this graph, to many times the timeout."""
    model = write_stack(tmp_path / "model.onnx", 10_000, 8)
    inputs = {"x": random_array(8, 8)}
    words = ["check", model, "-i", save(tmp_path / "x.npz", inputs), "--timeout", 1]
    saved = save(tmp_path / "y.npz", run_ort(model, inputs))
    for flags in [], ["--against", saved, "--atol", 1e-3]:
        report = cli_json(*words, *flags, status=2)
        assert (report["verdict"], report["blame"]) == ("incomplete", [])
        assert [entry["node"] for entry in report["coverage"]["unchecked"]] == ["Add_y"]
        assert [] in noted(report)


@pytest.mark.parametrize("flags", [[], ["--max-memory", "1K"]], ids=["whole", "in windows"])
def test_what_the_nodes_give_alone_is_not_blamed_on_the_optimiser(tmp_path, flags):
    """Sigmoid may give 0 near -22, within its bound, and Log then gives -inf. The fused
    BatchNormalization makes the deployed run differ from the one with every node alone."""
    inputs = {"x": random_array(1, 16, 8, 8)}
    ones = np.ones(16, "f4")
    weights = {"w": random_array(16, 16, 1, 1, seed=1), "s": ones / 7, "v": 3 * ones}
    weights["b"] = np.tile(np.float32([-22, 1]), 8)
    nodes = [
        node("Conv", "x w", "c"),
        node("BatchNormalization", "c s b v v", "n"),
        node("Sigmoid", "n", "p"),
        node("Log", "p", "y"),
    ]
    model = make_model(nodes, inputs, {"y": None}, weights)
    assert np.isinf(run_ort(model, inputs)["y"]).any()
    paths = save(tmp_path / "model.onnx", model), "-i", save(tmp_path / "x.npz", inputs)
    report = cli_json("check", *paths, *flags, status=1)
    assert report["blame"] == ["precision"]
    assert [culprit["nodes"] for culprit in report["culprits"]] == [["Log_y"]]
