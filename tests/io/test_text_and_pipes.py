"""Tensors as text, raw files of the wrong type, and files that come through a pipe."""

import io
import os
import subprocess
import sys
import threading

import numpy as np
import onnx
import onnx.external_data_helper
import pytest
from PIL import Image

from support.helpers import (
    COMMAND,
    cli,
    cli_error,
    cli_json,
    make_model,
    node,
    random_array,
    run_ort,
    save,
)

X = np.array([[0.5, -1.25, 3], [1e-3, 0.0625, -250]], "f4")


def identity(path, shape, dtype=np.float32):
    return save(
        path / "m.onnx",
        make_model([node("Identity", "x", "y")], {"x": (dtype, shape)}, {"y": (dtype, shape)}),
    )


def fed(folder, shape, content, *flags, name="x.txt", dtype=np.float32):
    (folder / name).write_bytes(content)
    result = cli(
        "run",
        identity(folder, shape, dtype),
        "-i",
        folder / name,
        "--engine",
        "sim",
        "-o",
        folder / "y.npy",
        *flags,
    )
    return np.load(folder / "y.npy"), result.stderr


TEXTS = {
    "a line each": "0.5\n-1.25\n3\n1e-3\n0.0625\n-250\n",
    "spaces": "  0.500000 -1.250000  3.000000\n\n0.001000\t0.062500 -250.000000",
    "csv": "Input of May\n\na,b,c\n0.5,-1.25,3,\n,,\n.001,6.25E-02,-250.\n",
    "decimal commas": "0,5;-1,25;3\n0,001;0,0625;\u2212250\n",
    "decimal commas alone": "0,5\n-1,25\n3\n0,001\n0,0625\n-250\n",
    "quoted": '"0,5","-1,25","3"\n"0,001","0,0625","-250"\n',
    "printed": "# shape: 2 3\n[[0.5, -1.25, 3.],\n [0.001, 0.0625, -250.]]\n",
    "c": "{0.5f, -1.25f, +3.0f, 0.001f, 0.0625f, -250.0f,};\n",
}


@pytest.mark.parametrize("form", TEXTS)
@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16")]
)
def test_numbers_as_people_save_them(tmp_path, form, ending, encoding):
    y, warnings = fed(tmp_path, ["n", 3], TEXTS[form].replace("\n", ending).encode(encoding))
    assert (y.tolist(), warnings) == (X.tolist(), "")


def test_the_model_gives_the_type_and_the_shape(tmp_path):
    ids, _ = fed(tmp_path, ["n", "length"], b"101,7\n5,102\n0,0\n", dtype=np.int64)
    assert (ids.dtype, ids.tolist()) == (np.int64, [[101, 7], [5, 102], [0, 0]])
    assert fed(tmp_path, ["n", "length"], b"1\n2\n3\n", name="x.dat")[0].shape == (1, 3)
    assert fed(tmp_path, ["a", "b", "c"], b"1 2 3 4", "--shape", "2,1,2")[0].shape == (2, 1, 2)


@pytest.mark.parametrize(
    ("content", "shape", "cause"),
    [
        ("1 2 3 4 5", [2, 3], "holds 5 numbers, but the shape [2,3] needs 6"),
        ("1 2\n3 4\n5 6", [2, 3], "3 rows of 2"),
        ("1.0 2\n3 ... 4", ["n"], 'line 2: "..." is not a number'),
        ("(2.5),1.0\n3,4", ["n"], 'line 1: "(2.5)" is not a number'),
        ("n/a,1.0\n3.0,4.0", ["n", 2], 'line 1: "n/a" is not a number'),
        ("1.0,,3", ["n"], "line 1 has an empty cell"),
        ("1,5\n2,5", ["n"], "line 1: the comma may be a decimal sign"),
        ("1 2 3 4", ["a", "b", "c"], "need a --shape"),
        ("1e60", [1], "float32 cannot"),
        ("\n# nothing\n", ["n"], "holds no number"),
    ],
)
def test_unclear_text_is_refused(tmp_path, content, shape, cause):
    (tmp_path / "x.csv").write_text(content)
    assert cause in cli_error(
        "run", identity(tmp_path, shape), "-i", tmp_path / "x.csv", "--engine", "sim"
    )


def layers(fault=1.0, outputs="y"):
    nodes = [
        node("Conv", "x w", "a"),
        node("Tanh", "a", "b"),
        node("Mul", "b k", "c"),
        node("Conv", "c v", "y"),
    ]
    weights = {
        "w": random_array(6, 3, 3, 3) / 4,
        "k": np.float32(1.7 * fault),
        "v": random_array(4, 6, 1, 1, seed=1),
    }
    return make_model(nodes, {"x": [1, 3, 10, 10]}, dict.fromkeys(outputs), weights)


@pytest.mark.parametrize("form", ["%.18e", "%.9g", "%f", "%g", "%.4f"])
@pytest.mark.parametrize(("fault", "status"), [(1, 0), (1.01, 1)])
def test_a_dump_of_text_files(tmp_path, form, fault, status):
    x = random_array(1, 3, 10, 10, seed=2)
    (dump := tmp_path / "dump").mkdir()
    (dump / "log.txt").write_text("started\nfinished\n")
    for name, tensor in run_ort(layers(fault, "abcy"), {"x": x}).items():
        np.savetxt(dump / f"{name}.txt", tensor.ravel(), form)
    command = ["check", save(tmp_path / "m.onnx", layers()), "-i", save(tmp_path / "x.npy", x)]
    report = cli_json(*command, "--recording", dump, status=status)
    assert [culprit["nodes"] for culprit in report["culprits"]] == [["Mul_c"]] * status
    assert report["coverage"]["checked"] == 4
    cli(*command, "--against", dump / "y.txt", status=status)


def chain(faulty=None):
    nodes, weights, last = [], {}, "x"
    for i in range(30):
        nodes += [
            node("Conv", [last, f"w{i}"], f"/{i}/c", pads=[1] * 4),
            node(("Relu", "Tanh")[i % 2], f"/{i}/c", last := f"/{i}/a"),
        ]
        weights[f"w{i}"] = (
            random_array(6, 6, 3, 3, seed=i) / 5 * np.float32(1.001 if i == faulty else 1)
        )
    return nodes, weights, last


@pytest.mark.parametrize("form", ["as it is", "channels last", "float16", "with its input"])
@pytest.mark.parametrize("faulty", [None, 17])
def test_six_decimals_through_many_layers(tmp_path, form, faulty):
    nodes, weights, last = chain()
    model = save(tmp_path / "m.onnx", make_model(nodes, {"x": [1, 6, 8, 8]}, {last: None}, weights))
    tensors = {"x": random_array(1, 6, 8, 8)}
    (dump := tmp_path / "dump").mkdir()
    nodes, weights, _ = chain(faulty)
    if form == "float16":
        weights["w17"] *= np.float32(1.05 if faulty else 1)
    for step in nodes:
        [name], source = step.output, step.input[0]
        alone = make_model(
            [step], {source: [1, 6, 8, 8]}, {name: None}, {w: weights[w] for w in step.input[1:]}
        )
        y = run_ort(alone, {source: tensors[source]})[name]
        tensors[name] = y = y.astype("f2").astype("f4") if form == "float16" else y
        y = y.transpose(0, 2, 3, 1) if form == "channels last" else y
        np.savetxt(dump / f"{name.replace('/', '_')}.txt", y.ravel(), "%f")
    flags = ["-i", save(tmp_path / "x.npy", tensors["x"])]
    if form == "with its input":
        np.savetxt(dump / "x.txt", tensors["x"].ravel(), "%f")
        flags = []
    report = cli_json("check", model, "--recording", dump, *flags, status=int(bool(faulty)))
    assert [culprit["nodes"] for culprit in report["culprits"]] == [["Conv_/17/c"]] * bool(faulty)


@pytest.mark.parametrize(
    ("saved", "taken", "shape", "likely"),
    [
        ("f8", "f4", ["n", 48], "float64"),
        ("f8", "f4", ["n"], "float64"),
        ("i4", "f4", [1, 48], "int32"),
        ("f4", "i4", [1, 48], "float32"),
        ("f4", "f2", ["n", 48], "float32"),
        ("i8", "i4", ["n", 48], "int64"),
        ("f4", "u1", ["n", 48], "float32"),
    ],
)
def test_a_raw_file_of_another_type(tmp_path, saved, taken, shape, likely):
    x = (np.abs(20 * np.random.default_rng(0).standard_normal(48)) + 1).astype(saved)
    _, warnings = fed(tmp_path, shape, x.tobytes(), name="x.bin", dtype=np.dtype(taken))
    assert f" {likely};" in warnings


def test_a_raw_file_of_the_right_type_gets_no_warning(tmp_path):
    mask = np.where(np.arange(96) % 2, np.finfo("f4").min, random_array(96)).astype("f4")
    assert fed(tmp_path, ["n", 96], mask.tobytes(), name="x.bin")[1] == ""
    assert fed(tmp_path, ["n", 48], mask.tobytes(), "--shape", "2,48", name="x.bin")[1] == ""


@pytest.mark.slow
def test_the_printed_line_converts_a_pytorch_file(tmp_path):
    import torch

    torch.save(torch.tensor(X, requires_grad=True), path := tmp_path / "it's.pt")
    model = identity(tmp_path, ["n", 3])
    line = cli_error("run", model, "-i", path).partition("convert it with: python")[2]
    subprocess.run(f"{sys.executable}{line}", shell=True, check=True)
    cli("run", model, "-i", f"{path}.npz", "--engine", "sim", "-o", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == X.tolist()


def piped(content, *arguments):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)],
        input=content,
        capture_output=True,
        check=False,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("form", ["PNG", "BMP", "npy", "text"])
def test_inputs_from_standard_input_and_outputs_to_standard_output(tmp_path, form):
    pixels, file = np.arange(75, dtype="u1").reshape(5, 5, 3), io.BytesIO()
    if form == "npy":
        np.save(file, pixels)
    elif form == "text":
        np.savetxt(file, pixels.ravel(), "%d")
    else:
        Image.fromarray(pixels).save(file, form)
    model = identity(tmp_path, [5, 5, 3], np.uint8)
    done = piped(file.getvalue(), "run", model, "-i", "x=-", "-o", "-", "--engine", "sim", "--json")
    assert np.load(io.BytesIO(done.stdout))["y"].tolist() == pixels.tolist()
    assert b'"command": "run"' in done.stderr


def test_models_through_pipes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = layers().SerializeToString()
    assert b"MATCH" in piped(model, "check", "-").stdout
    part = piped(model, "extract", "-", "--to", "b", "-o", "-").stdout
    assert [n.op_type for n in onnx.load_from_string(part).graph.node] == ["Conv", "Tanh"]
    assert piped(model, "plot", "-", "-o", "-").stdout.startswith(b"digraph")
    assert piped(model, "check", "-", "--html", "-").stdout.startswith(b"<!DOCTYPE html>")
    assert os.listdir() == []
    assert "only one file can be -" in cli_error("check", "-", "--against", "-", input=model)


def test_a_reference_from_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(
        target=pipe.write_bytes, args=[layers(1.1).SerializeToString()], daemon=True
    ).start()
    report = cli_json("check", save(tmp_path / "m.onnx", layers()), "--against", pipe, status=1)
    assert report["culprits"][0]["nodes"] == ["Mul_c"]


@pytest.mark.parametrize("location", ["sub\\w.data", "..\\w.data"])
def test_external_data_with_a_backslash(tmp_path, location):
    (tmp_path / "model/sub").mkdir(parents=True)
    model, path = layers(), tmp_path / "model/m.onnx"
    weight = model.graph.initializer[0]
    (path.parent / location.replace("\\", "/")).write_bytes(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, location)
    weight.ClearField("raw_data")
    save(path, model)
    if location.startswith(".."):
        assert "outside the model's folder" in cli_error("run", path)
        return
    whole = save(tmp_path / "whole.onnx", layers())
    assert cli_json("check", path, "--against", whole)["verdict"] == "match"
    cli("edit", path, "--rename", "y=z", "-o", tmp_path / "copy.onnx")
    assert cli_json("check", tmp_path / "copy.onnx", "--against", whole)["verdict"] == "match"
