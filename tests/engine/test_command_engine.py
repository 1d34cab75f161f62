"""--engine command:..., and what check makes of a runtime that is slow, or shows little."""

import time
from pathlib import Path

import numpy as np
import pytest

from support.engines import board_adapter, board_command, chain, culprits
from support.helpers import (
    COMMAND,
    cli,
    cli_error,
    cli_json,
    parse_model,
    random_array,
    run_ort,
    save,
)


@pytest.fixture
def board(tmp_path):
    """board(model, flaw=...) gives check's report and the number of runs.

    As an adapter with costly runs, which spares the tests starting Python for each.
    """
    adapter = tmp_path / "costly.py"
    source = Path(board_adapter()[0].partition(":")[2]).read_text()
    adapter.write_text(source + "\ndef describe(options): return {'costly': True}\n")

    def run(model, *flags, status, command=False, **flaws):
        log = tmp_path / "log"
        log.write_text("")
        engine = [*board_adapter(log=log, **flaws), f"--engine=python:{adapter}"]
        engine = board_command(log=log, **flaws) if command else engine
        path = save(tmp_path / "m.onnx", model)
        report = cli_json("check", path, *engine, *flags, status=status)
        return report, len(log.read_text().splitlines())

    return run


def own_command(folder, first=":"):
    """onnxprobe itself as the board, after the shell line `first`. It counts its runs in `log`."""
    (folder / "run.sh").write_text(f'echo >> log\n{first}\n"$4" run "$1" -i "$2" -o "$3"\n')
    return "--engine", f"command:sh run.sh {{model}} {{inputs}} {{outputs}} '{COMMAND}'"


def test_a_right_command_is_run_twice(tmp_path):
    path = save(tmp_path / "m.onnx", chain(200))
    report = cli_json("check", path, *own_command(tmp_path), cwd=tmp_path)
    assert (report["verdict"], report["coverage"]["checked"]) == ("match", 200)
    assert len((tmp_path / "log").read_text()) == 2


def test_one_wrong_node_of_200_takes_at_most_five_runs(board):
    report, runs = board(chain(200), status=1, command=True, wrong="n117")
    assert culprits(report) == [(["n117"], "runtime")]
    assert runs <= 5


def test_many_wrong_nodes_take_no_more(board):
    names = [f"n{at}" for at in (0, 1, 50, 51, 52, 120, 199)]
    report, runs = board(chain(200), status=1, wrong=",".join(names))
    assert sorted(culprits(report)) == sorted(([name], "runtime") for name in names)
    assert runs <= 6


@pytest.mark.parametrize(
    ("first", "count"), [(0, 2), (60, 2), (99, 2), (133, 3), (150, 5), (198, 2)]
)
def test_a_fault_that_vanishes_when_exposed_takes_at_most_25(board, first, count):
    names = [f"n{at}" for at in range(first, first + count)]
    report, runs = board(chain(200), status=1, fused=",".join(names))
    assert culprits(report) == [(names, "optimizer")]
    assert runs <= 25


def test_a_fusion_that_exposing_does_not_stop_is_not_blamed_on_its_last_node(board):
    report, runs = board(chain(200), status=1, greedy="n60,n61")
    assert culprits(report) == [(["n60", "n61"], "optimizer")]
    assert runs <= 25


def test_a_fault_that_only_exposing_causes_is_a_note(board):
    report, _ = board(chain(40), status=0, exposed="n20")
    assert ["n20"] in [note["nodes"] for note in report["notes"]]


@pytest.mark.parametrize("limit", [{"most": 1}, {"shows": 1}, {"shows": 30}])
def test_a_runtime_that_hides_inner_tensors_is_bisected(board, limit):
    report, runs = board(chain(200), status=0, **limit)
    assert any("out of sight" in note["detail"] for note in report["notes"])
    assert runs <= 3
    report, runs = board(chain(200), status=1, wrong="n117", **limit)
    assert culprits(report) == [(["n117"], "runtime")]
    assert runs <= 25


@pytest.mark.parametrize("wrong", ["n5", ""])
def test_a_command_with_a_model_of_its_own_is_judged_by_its_outputs(tmp_path, wrong):
    path = save(tmp_path / "m.onnx", chain(12))
    report = cli_json("check", path, *board_command(path, wrong=wrong), status=int(bool(wrong)))
    assert [wrong in nodes for nodes, _ in culprits(report)] == [True] * bool(wrong)
    assert any("out of sight" in note["detail"] for note in report["notes"])


def test_fixed_sizes_are_given_to_a_runtime_that_turns_out_to_need_them(board):
    report, runs = board(chain(200, ("batch", 16)), status=1, static=1, wrong="n117")
    assert culprits(report) == [(["n117"], "runtime")]
    assert runs <= 5


def test_a_refused_operator_is_unchecked_and_the_rest_is_judged(board):
    model = chain(200, odd={50: "Sin", 90: "Sin", 170: "Sin"})
    report, runs = board(model, status=2, refuse="Sin")
    assert report["verdict"] == "incomplete"
    assert [entry["node"] for entry in report["coverage"]["unchecked"]] == ["n50", "n90", "n170"]
    assert runs <= 16
    report, _ = board(model, status=1, refuse="Sin", wrong="n117")
    assert culprits(report) == [(["n117"], "runtime")]


@pytest.mark.parametrize(
    ("deed", "said"),
    [("kill -SEGV $$", "SIGSEGV"), ("exit 134", "SIGABRT"), ("sleep 600", "--timeout")],
)
def test_a_crash_or_a_hang_is_put_down_to_its_node(tmp_path, deed, said):
    path = save(tmp_path / "m.onnx", chain(3, odd={0: "Sin"}))
    engine = own_command(tmp_path, f'if grep -q Sin "$1"; then {deed}; fi')
    report = cli_json("check", path, *engine, "--timeout", 2, status=1, cwd=tmp_path)
    assert culprits(report) == [(["n0"], "runtime")]
    assert said in report["culprits"][0]["detail"]


def test_a_command_that_is_killed_once_is_run_again(tmp_path):
    engine = own_command(tmp_path, '[ "$(wc -l < log)" != 2 ] || kill -KILL $$')
    result = cli("check", save(tmp_path / "m.onnx", chain(3)), *engine, "--json", cwd=tmp_path)
    assert result.json["verdict"] == "match"
    assert "SIGKILL" in result.stderr


def test_a_raw_dump_gets_its_types_and_shapes_back(board):
    model = parse_model(
        "g (float[2,3,4] x) => (int64[2,1,4] y) { a = Tanh(x) y = ArgMax<axis=1>(a) }"
    )
    report, _ = board(model, status=0, command=True, flat=1)
    assert report["outputs"][0]["shape"] == [2, 1, 4]


def test_no_shell_sees_a_name_from_the_model(tmp_path):
    model = chain(2)
    name = model.graph.input[0].name = model.graph.node[0].input[0] = "$(touch made); {outputs}/x"
    x = {name: random_array(2, 16)}
    (tmp_path / "a b").mkdir()
    files = save(tmp_path / "m.onnx", model), "-i", save(tmp_path / "x.npz", x), "-o", "y.npy"
    cli("run", *files, *board_command(), cwd=tmp_path, env={"TMPDIR": tmp_path / "a b"})
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), run_ort(model, x)["t2"], atol=1e-6)
    assert not (tmp_path / "made").exists()
    assert list((tmp_path / "a b").iterdir()) == []


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo no route to the board >&2; exit 3", ["exit status 3", "no route to the board"]),
        ("seq 1000; echo all done", ["wrote nothing", "1000 | all done"]),
        ("echo junk > $2; echo saved", ["cannot be read", "saved"]),
        ("cp $1 $2", ["none of the model's outputs", '"t200"']),
        ("echo flashing; sleep 600", ["--timeout of 1 s", "flashing"]),
    ],
)
def test_a_broken_command_is_one_error_after_a_few_runs(tmp_path, script, said):
    (tmp_path / "run.sh").write_text(f"echo >> log\nshift\n{script}\n")
    engine = "command:sh run.sh {model} {inputs} {outputs}"
    path = save(tmp_path / "m.onnx", chain(200))
    message = cli_error("check", path, "--engine", engine, "--timeout", 1, cwd=tmp_path)
    assert [words for words in said if words not in message] == []
    assert len((tmp_path / "log").read_text()) <= 3


def test_what_a_late_command_started_ends_with_it(tmp_path):
    engine = "command:sh -c 'sleep 600 & echo $! > child; wait' {outputs}"
    path = save(tmp_path / "m.onnx", chain(1))
    cli_error("run", path, "--engine", engine, "--timeout", 1, cwd=tmp_path)
    state = Path(f"/proc/{(tmp_path / 'child').read_text().strip()}/stat")
    deadline = time.monotonic() + 60
    while state.exists() and " Z " not in state.read_text():
        assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["command:./nothing.sh {outputs}"], "cannot start ./nothing.sh"),
        (["command:true {model}"], "needs {outputs}"),
        (["command:true {model} > {outputs}"], "no shell"),
        (["command:true '{outputs}"], "not closed"),
        (["command:"], "command:WORDS"),
        (["command:true {outputs}", "--engine-option", "host=a"], "no {host}"),
        (["command:true {outputs}", "--ort-provider", "CUDA"], "for ONNX Runtime"),
        (["ort", "--engine-option", "a=1"], "--ort-config"),
    ],
)
def test_a_command_that_cannot_be_meant_is_refused(tmp_path, flags, said):
    assert said in cli_error("run", save(tmp_path / "m.onnx", chain(1)), "--engine", *flags)
