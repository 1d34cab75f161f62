"""No job writes over what it reads, believes a file that changed, or leaves a file behind."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import onnxprobe
from onnxprobe._model import as_model
from support.helpers import COMMAND, cli, cli_json, parse_model, random_array, save

X = random_array(2, 64)


def layer(seed=0, width=64, op="Relu"):
    text = f"g (float[2,64] x) => (float[2,{width}] y) {{ h = MatMul(x, w) y = {op}(h) }}"
    return parse_model(text, {"w": random_array(64, width, seed=seed)})


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("model.onnx", layer(op="Sigmoid"))
    save("original.onnx", layer())
    save("renamed", layer())
    save("in.npz", {"x": X})
    save("w.npy", random_array(64, 64))
    os.symlink("in.npz", "link.npz")
    os.link("in.npz", "twin.npz")
    cli("run", "original.onnx", "-i", "in.npz", "-o", "case/")
    os.mkdir("arrays")
    save("arrays/x.npy", X)
    os.mkdir("reference")
    save("reference/model.onnx", layer())
    cli("run", "original.onnx", "-o", "reference/test_data_set_0/")
    return contents(".")


@pytest.mark.parametrize(
    "command",
    [
        "run model.onnx -i in.npz -o in.npz",
        "run model.onnx -i x=in.npz -o ./link.npz",
        "run model.onnx -i link.npz -o twin.npz",
        "run model.onnx -i arrays -o arrays",
        "run model.onnx -i arrays -o arrays/x.npy",
        "run model.onnx -i case/input_0.pb -o case",
        "trace model.onnx -i case -o case",
        "trace model.onnx -i arrays -o arrays/",
        "trace model.onnx -i in.npz -o in.npz",
        "trace model.onnx -i in.npz --write-shapes in.npz",
        "trace model.onnx -i case --html case/input_0.pb",
        "extract model.onnx --to h -o model.onnx",
        "edit model.onnx --set-weight w=w.npy -o w.npy",
        "edit renamed --prune --verify-against original.onnx -o original.onnx",
        "check --html original.onnx model.onnx",
        "check --html renamed model.onnx",
        "diff model.onnx original.onnx --html renamed",
        "plot model.onnx --format dot -o original.onnx",
    ],
)
def test_what_a_job_reads_and_any_model_outlive_it(files, command):
    assert cli_json(*command.split(), status=2)["error"]
    assert contents(".") == files


@pytest.mark.parametrize(
    "command",
    [
        "model.onnx --against original.onnx --reproducer .",
        "model.onnx --against reference/model.onnx --reproducer reference",
        "model.onnx --against original.onnx -i reference --reproducer reference",
        "model.onnx --against original.onnx --reproducer in.npz/below",
    ],
)
def test_a_reproducer_that_cannot_be_written_costs_no_file_and_not_the_report(files, command):
    report = cli_json("check", *command.split(), status=1)
    assert report["verdict"] == "mismatch"
    assert report["reproducer_error"]
    assert not report["culprits"][0].get("reproducer")
    assert contents(".") == files


def test_a_reproducer_replaces_an_earlier_one_and_no_other_model(files):
    os.rename("model.onnx", "wrong.onnx")
    kept = save(Path("model.onnx"), layer(seed=5)).read_bytes()
    words = ["check", "wrong.onnx", "--against", "original.onnx", "--reproducer"]
    assert cli_json(*words, ".", status=1)["reproducer_error"]
    assert Path("model.onnx").read_bytes() == kept
    for _ in range(2):
        assert "reproducer_error" not in cli_json(*words, "bug", status=1)


def test_run_still_completes_the_test_case_that_it_read(files):
    cli("run", "model.onnx", "-i", "case", "-o", "case")
    assert Path("case/input_0.pb").read_bytes() == files[Path("case/input_0.pb")]
    assert cli_json("check", "model.onnx", "--against", "case")["verdict"] == "match"


def test_a_report_remembers_what_its_job_read(files):
    report = onnxprobe.check("model.onnx", inputs="in.npz")
    with pytest.raises(onnxprobe.Error, match="is read by this job"):
        report.save_html("in.npz")
    assert contents(".") == files


@pytest.mark.parametrize("external", [False, True])
def test_an_edit_through_a_link_leaves_the_shared_blobs(tmp_path, external):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(layer(), snapshot / "model.onnx", save_as_external_data=external, location="data")
    for number, path in enumerate(sorted(snapshot.iterdir())):
        path.rename(blobs / str(number))
        path.symlink_to(f"../blobs/{number}")
    before, model = contents(blobs), snapshot / "model.onnx"
    cli("edit", model, "-o", model, "--select", "op=Relu", "--set-op", "Sigmoid")
    assert contents(blobs) == before
    assert not model.is_symlink()
    expected = save(tmp_path / "expected.onnx", layer(op="Sigmoid"))
    assert cli_json("check", model, "--against", expected)["verdict"] == "match"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def open_files(process):
    with contextlib.suppress(OSError):
        return [os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    return []


ENDLESS = """g (float[2] x) => (float[2] y) {
    n = Constant<value = int64 {90000000}>()
    y = Loop(n, , x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] b) {
        d = Identity(c)
        b = Sin(a)
    }>
}"""


@pytest.mark.parametrize("name", ["all.npz", "all.safetensors", "."])
def test_a_kill_leaves_no_temporary_file(tmp_path, name):
    model, out = save(tmp_path / "m.onnx", parse_model(ENDLESS)), tmp_path / "out"
    out.mkdir()
    try:
        os.close(os.open(out, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    with subprocess.Popen([COMMAND, "run", model, "--engine", "sim", "-o", out / name]) as job:
        try:
            wait_until(lambda: any(out.iterdir()) or str(out) in " ".join(open_files(job)))
        finally:
            job.kill()
    assert list(out.iterdir()) == []


def has_ended(process_id):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{process_id}/stat").read_text().rpartition(") ")[2][0] == "Z"
    return True


def test_a_kill_leaves_no_dot(tmp_path):
    dot, told = tmp_path / "dot", tmp_path / "id"
    dot.write_text(f"#!/bin/sh\nsleep 0.2\necho $$ > {told}\nexec sleep 100\n")
    dot.chmod(0o755)
    words = [COMMAND, "plot", save(tmp_path / "m.onnx", layer()), "-o", tmp_path / "m.svg"]
    with subprocess.Popen(words, env=os.environ | {"PATH": f"{tmp_path}:/usr/bin:/bin"}) as job:
        child = int(wait_until(lambda: told.exists() and told.read_text()))
        job.kill()
    try:
        wait_until(lambda: has_ended(child))
    finally:
        if not has_ended(child):
            os.kill(child, signal.SIGKILL)


def export(path, model, external=False):
    """In place, as exporters do, and a second later."""
    data = Path(path).with_name("data")
    if data.exists():
        data.write_bytes(b"")
    onnx.save(model, path, save_as_external_data=external, location=data.name)
    for file in Path(path).parent.iterdir():
        os.utime(file, ns=(0, file.stat().st_mtime_ns + 10**9))


@pytest.mark.parametrize("external", [False, True])
def test_a_loaded_model_keeps_its_content_when_its_file_is_exported_again(tmp_path, external):
    path = tmp_path / "m.onnx"
    export(path, layer(), external)
    old, expected = onnxprobe.load(path), np.maximum(X @ random_array(64, 64), 0)
    weight = old.tensor("w").value
    export(path, layer(seed=1), external)
    assert onnxprobe.check(path, against=old).verdict == "mismatch"
    assert not onnxprobe.diff(path, old).ok
    np.testing.assert_array_equal(weight, random_array(64, 64))
    old.save(tmp_path / "old.onnx")
    for model in (old, tmp_path / "old.onnx"):
        np.testing.assert_allclose(onnxprobe.run(model, X)["y"], expected, atol=1e-4)


def in_own_python(program, *arguments):
    done = subprocess.run([sys.executable, "-c", "import sys\n" + program, *arguments], text=True)
    return done.returncode


def test_a_shorter_export_does_not_kill_python(tmp_path):
    program = """import onnxprobe, shutil
old = onnxprobe.load(sys.argv[1])
shutil.copyfile(sys.argv[2], sys.argv[1])
sys.exit(onnxprobe.diff(sys.argv[1], old).ok or old.tensor("w").value.shape != (64, 4096))"""
    large, small = save(tmp_path / "a.onnx", layer(width=4096)), save(tmp_path / "b.onnx", layer())
    assert in_own_python(program, large, small) == 0


@pytest.mark.parametrize("then_moved", [False, True])
@pytest.mark.parametrize("width", [64, 1], ids=["same size", "shorter"])
def test_a_model_that_stays_mapped_refuses_every_job_after_a_change(tmp_path, width, then_moved):
    path, other = save(tmp_path / "m.onnx", layer()), layer()
    old = onnxprobe.Model(as_model(path))
    weight = old.tensor("w")
    export(path, layer(seed=1, width=width))
    if then_moved:
        path.rename(tmp_path / "elsewhere.onnx")
    for job in (
        lambda: onnxprobe.check(other, against=old),
        lambda: onnxprobe.check(old),
        lambda: onnxprobe.diff(other, old),
        lambda: onnxprobe.inspect(old),
        lambda: onnxprobe.run(old, X),
        lambda: onnxprobe.trace(old),
        lambda: onnxprobe.plot(old),
        lambda: onnxprobe.evaluate(old, X, against=other),
        lambda: old.select("op=Relu"),
        lambda: old.save(tmp_path / "copy.onnx"),
        lambda: weight.value,
    ):
        with pytest.raises(onnxprobe.Error, match="was changed after it was loaded"):
            job()


def test_a_file_that_is_cut_short_during_a_job_gives_an_error(tmp_path):
    program = """import onnxprobe, os
def cut(*_):
    os.truncate(sys.argv[1], 0)
try:
    onnxprobe.check(sys.argv[1], against=sys.argv[1], engine="sim", progress=cut)
except onnxprobe.Error as error:
    sys.exit("was changed" not in str(error))
sys.exit(1)"""
    assert in_own_python(program, save(tmp_path / "m.onnx", layer(width=4096))) == 0


def test_a_bus_error_that_is_not_ours_still_ends_the_program(tmp_path):
    program = """import onnxprobe, mmap, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
onnxprobe.inspect(sys.argv[1])
with open(sys.argv[1], "r+b") as file:
    view = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
    view[0]"""
    assert in_own_python(program, save(tmp_path / "m.onnx", layer())) == -signal.SIGBUS
