"""Nothing is lost: unknown fields, the old files, and external data."""

import os
import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest

import onnxprobe
from support.edit_cases import assert_close, network
from support.helpers import (
    COMMAND,
    ONNX_TEST_DATA,
    cli,
    cli_error,
    cli_json,
    make_model,
    node,
    run_ort,
    save,
)
from support.model_files import EXPECTED, W, X, dense_layer, field, save_external

UNKNOWN = b"\xfa\x07\x05hello"  # field 127


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def assert_runs(path, expected=EXPECTED):
    assert_close(run_ort(path, {"x": X})["y"], expected)


def test_every_model_of_the_standard_is_written_back_byte_for_byte(tmp_path):
    for number, path in enumerate(sorted(ONNX_TEST_DATA.rglob("*.onnx"))):
        out = tmp_path / f"{number}.onnx"
        onnxprobe.load(path).save(out)
        assert out.read_bytes() == path.read_bytes(), path
        out.unlink()


def test_odd_encodings_are_written_back_byte_for_byte(tmp_path):
    model = dense_layer()
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    padded_length = bytes([len(graph) & 127 | 128, len(graph) >> 7 | 128, 128, 0])
    content = UNKNOWN + b"\x3a" + padded_length + graph + model.SerializeToString() + field(6, b"")
    (tmp_path / "m.onnx").write_bytes(content)
    cli("edit", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == content


def test_untouched_and_unknown_fields_survive(tmp_path):
    model = network()
    graph, pool = model.graph, model.graph.node[5]
    for message in (model, graph, pool, pool.attribute[0], graph.initializer[0], graph.input[0]):
        message.doc_string = "kept"
        message.MergeFromString(UNKNOWN)
    model.metadata_props.add(key="author", value="someone")
    pool.metadata_props.add(key="source", value="net.py:12")
    steps = "--select op=MaxPool --set storage_order=1 --rename w=kernel --rename x=image"
    cli("edit", save(tmp_path / "m.onnx", model), "-o", tmp_path / "m.onnx", *steps.split())

    pool.attribute.append(onnx.helper.make_attribute("storage_order", 1))
    graph.initializer[0].name = graph.node[0].input[1] = "kernel"
    graph.input[0].name = graph.node[0].input[0] = "image"
    assert (tmp_path / "m.onnx").read_bytes() == model.SerializeToString()

    kernel = np.ones((4, 3, 3, 3), np.float32)
    kernel.tofile(tmp_path / "kernel.bin")
    steps = ["--select=op=MaxPool", "--set=kernel_shape=4,4", "--set-weight=kernel=kernel.bin"]
    cli("edit", "m.onnx", "-o", "m.onnx", *steps, cwd=tmp_path)
    pool.attribute[0].ints[:] = [4, 4]
    graph.initializer[0].raw_data = kernel.tobytes()
    assert onnx.load(tmp_path / "m.onnx") == model


@pytest.mark.parametrize("options", [{"location": "sub/w.bin"}, {"all_tensors_to_one_file": False}])
def test_external_data_follows_the_model(tmp_path, options):
    path = save_external(tmp_path / "a/m.onnx", **options)
    (tmp_path / "b").mkdir()
    for _ in range(2):
        cli("edit", path, "-o", tmp_path / "b/m.onnx")
        assert files_in(tmp_path / "b") == files_in(tmp_path / "a")


def test_another_models_data_is_never_replaced(tmp_path):
    path = save_external(tmp_path / "a/m.onnx")
    (tmp_path / "b").mkdir()
    others = {"weights.bin": b"another model's", "m.onnx.data": b"and another's"}
    for name, content in others.items():
        (tmp_path / "b" / name).write_bytes(content)
    for _ in range(2):
        cli("edit", path, "-o", tmp_path / "b/m.onnx")
    written = files_in(tmp_path / "b")
    assert written.keys() == {*others, "m.onnx", "m.onnx.2.data"}
    assert others.items() <= written.items()
    assert_runs(tmp_path / "b/m.onnx")

    before = files_in(tmp_path)
    out = tmp_path / "a/out.onnx"
    assert "belongs to" in cli_error("edit", path, "-o", out, "--external-data", "weights.bin")
    assert "must lie in" in cli_error("edit", path, "-o", out, "--external-data", "../w.bin")
    assert "of its own" in cli_error("edit", path, "-o", out, "--external-data", "out.onnx")
    assert "holds the weights" in cli_error("edit", path, "-o", tmp_path / "a/weights.bin")
    assert files_in(tmp_path) == before


def test_an_extracted_part_takes_only_its_own_weights(tmp_path):
    path = save_external(tmp_path / "a/m.onnx")
    (tmp_path / "b").mkdir()
    cli("extract", path, "-o", tmp_path / "b/m.onnx", "--from", "p")
    assert files_in(tmp_path / "b").keys() == {"m.onnx"}
    assert_close(run_ort(tmp_path / "b/m.onnx", {"p": X @ W})["y"], EXPECTED)


def test_weights_move_out_and_are_replaced_in_place(tmp_path):
    (tmp_path / "m").mkdir()
    path = save(tmp_path / "m/m.onnx", dense_layer())
    cli("edit", path, "-o", path, "--external-data", "w.bin")
    assert files_in(path.parent)["w.bin"] == W.tobytes()
    zeros = save(tmp_path / "w.npy", W * 0)
    cli("edit", path, "-o", path, "--external-data", "w.bin", f"--set-weight=w={zeros}")
    assert files_in(path.parent).keys() == {"m.onnx", "w.bin"}
    assert_runs(path, np.maximum(X @ (W * 0) + onnxprobe.load(path).tensor("b").value, 0))


@pytest.mark.parametrize("killed", [False, True], ids=["full disk", "kill"])
@pytest.mark.parametrize("external", [False, True])
def test_a_write_that_fails_leaves_the_old_files_whole(tmp_path, killed, external):
    path = tmp_path / "m.onnx"
    save_external(path) if external else save(path, dense_layer())
    before = files_in(tmp_path)

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    steps = ["--rename", "p=q", *(["--external-data", "weights.bin"] if external else [])]
    command = [COMMAND, "edit", path, "-o", path, *steps]
    done = subprocess.run(command, preexec_fn=limit_files, capture_output=True, check=False)
    assert done.returncode in ((2, -signal.SIGXFSZ) if killed else (2,))
    after = files_in(tmp_path)
    assert before.items() <= after.items()
    assert killed or after == before


@pytest.mark.slow
def test_a_result_over_2_gb_moves_its_weights_out(tmp_path):
    count = 275_000_000
    for name, last in (("a", 1), ("b", 2)):
        array = np.lib.format.open_memmap(tmp_path / f"{name}.npy", "w+", np.float32, (count,))
        array[-1] = last
        del array
    nodes = [node("Gather", "a i", "p"), node("Gather", "b i", "q"), node("Sub", "p q", "y")]
    small = np.zeros(1, np.float32)
    model = make_model(nodes, {"i": (np.int64, [1])}, {"y": [1]}, {"a": small, "b": small})
    steps = [f"--set-weight={name}={tmp_path / name}.npy" for name in "ab"]
    out = tmp_path / "out.onnx"
    try:
        result = cli("edit", save(tmp_path / "m.onnx", model), "-o", out, *steps, "--engine=sim")
        assert "out.onnx.data" in result.stderr
        assert os.path.getsize(out) < 1000
        assert cli_json("inspect", out)["parameter_count"] == 2 * count
        assert run_ort(out, {"i": np.array([-1])})["y"] == [-1]
    finally:
        for path in tmp_path.iterdir():
            path.unlink()
