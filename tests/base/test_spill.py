"""`check --max-memory` keeps its budget, whatever the size of the weights and of the tensors."""

import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import onnx
import pytest

from support.helpers import COMMAND, cli_json, random_array, run_ort, save
from support.large_models import write_segmenter, write_stack
from support.reports import culprits, noted

BUDGET_MIB = 160
DATA_MIB = 48  # what the system cannot take back
SIZE = (128, 128)  # 4 MiB a tensor, of which a comparison holds twenty or more


@pytest.fixture(autouse=True)
def spill_to_a_disk(monkeypatch):
    monkeypatch.delenv("TMPDIR", raising=False)


def check_within_budget(tmp_path, *words, status=0):
    """The data limit shows that no process needs more, and the peak that none takes more."""
    limit = ["prlimit", f"--data={DATA_MIB << 20}", "time", "-qf%M", "-o", tmp_path / "peak"]
    flags = ["--max-memory", f"{BUDGET_MIB}M", "--threads", "1", "--search-time", "0", "--json"]
    done = subprocess.run([*limit, COMMAND, "check", *words, *flags], capture_output=True)
    assert done.returncode == status, done.stderr
    assert int((tmp_path / "peak").read_text()) < BUDGET_MIB << 10
    return json.loads(done.stdout)


@pytest.mark.parametrize("against", [False, True])
def test_no_process_holds_the_weights(tmp_path, against):
    model = write_stack(tmp_path / "model.onnx", 64, 1024)  # 256 MiB
    report = check_within_budget(tmp_path, model, *["--against", model] * against)
    Path(f"{model}.data").unlink()
    assert (report["verdict"], report["coverage"]["checked"]) == ("match", 5 * 64)


def test_large_tensors(tmp_path):
    report = check_within_budget(tmp_path, write_segmenter(tmp_path / "m.onnx", 256, 256))
    assert (report["verdict"], report["coverage"]["checked"]) == ("match", 4)


def test_a_fault_against_another_model_is_placed(tmp_path):
    right = write_segmenter(tmp_path / "right.onnx", *SIZE)
    wrong = write_segmenter(tmp_path / "wrong.onnx", *SIZE, count_include_pad=1)
    report = check_within_budget(tmp_path, wrong, "--against", right, status=1)
    assert culprits(report) == [["AveragePool_p"]]


def test_one_wrong_element_of_a_recording_is_placed(tmp_path):
    model = write_segmenter(tmp_path / "m.onnx", *SIZE)
    dump = {"x": random_array(1, 64, *SIZE)}
    exposed = onnx.load(model)
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in "crp")
    dump |= run_ort(exposed, dump)
    dump["y"][0, -1, -1, -1] += 0.01
    recording = save(tmp_path / "dump.npz", dump)
    report = check_within_budget(tmp_path, model, "--recording", recording, status=1)
    assert culprits(report) == [["Add_y"]]


def test_a_limit_that_one_node_breaks_is_reported(tmp_path):
    model = write_stack(tmp_path / "model.onnx", 2, 1024)
    kept, broken = (cli_json("check", model, "--max-memory", size) for size in ("1G", "1M"))
    assert (noted(kept), noted(broken)) == ([], [[], []])  # of the windows, and of that node


@pytest.mark.parametrize("folder", ["/dev/shm", "/no/such/folder"])
def test_without_a_disk_the_check_goes_on_and_says_so(tmp_path, monkeypatch, folder):
    monkeypatch.setenv("TMPDIR", folder)
    report = cli_json("check", write_stack(tmp_path / "m.onnx", 2, 128), "--max-memory", "1G")
    assert report["verdict"] == "match"
    assert [folder in note["detail"] for note in report["notes"]] == [True]


@pytest.mark.parametrize("engine", ["sim", "ort"])
def test_a_full_disk_is_an_error_and_no_finding(tmp_path, engine):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    model = write_segmenter(tmp_path / "m.onnx", 16, 16)
    words = [COMMAND, "check", model, "--engine", engine, "--max-memory", "1G"]
    done = subprocess.run(words, capture_output=True, text=True, preexec_fn=limit_files)
    assert done.returncode == 2
    assert "TMPDIR" in done.stderr
    assert not [name for name in os.listdir("/var/tmp") if name.startswith(".onnxprobe")]
