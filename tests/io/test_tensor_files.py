"""Tensor files, held against NumPy, onnx, safetensors and Polygraphy."""

import os
import zipfile

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

from onnxprobe import Error
from support.tensor_files import (
    BROKEN,
    CONTAINERS,
    GOOD,
    INPUT,
    NUMBER_TYPES,
    NUMPY_TYPES,
    OUTPUT,
    npy_bytes,
    npy_with_header,
    read,
    sample,
    write,
)


def read_one(path):
    [(_, value)] = read(path)
    return value


def refusal(path, role=INPUT):
    with pytest.raises(Error) as caught:
        read(path, role)
    assert str(caught.value).startswith(str(path))
    return str(caught.value)


def assert_same(actual, expected):
    if isinstance(expected, list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_same(list(actual.values()), list(expected.values()))
    elif isinstance(expected, np.ndarray):
        assert actual.shape == expected.shape
        assert expected.dtype.kind in "OSU" or actual.dtype.name == expected.dtype.name
        assert actual.tolist() == expected.tolist()
    else:
        assert actual == expected


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    return path


@pytest.mark.parametrize("number", NUMBER_TYPES, ids=TensorProto.DataType.Name)
def test_every_type_in_every_form_of_pb(tmp_path, number):
    for shape in [(3, 5), (), (0, 2)]:
        array = sample(helper.tensor_dtype_to_np_dtype(number), shape)
        typed = helper.make_tensor("t", number, shape, array)
        assert not typed.raw_data
        for proto in (typed, numpy_helper.from_array(array, "t")):
            expected = {"t": numpy_helper.to_array(proto)}
            assert_same(dict(read(put(tmp_path / "t.pb", proto))), expected)
        written = onnx.load_tensor(write(tmp_path / "ours.pb", {"t": array}))
        assert written == numpy_helper.from_array(array, "t")


@pytest.mark.parametrize("number", NUMBER_TYPES, ids=TensorProto.DataType.Name)
def test_every_type_survives_npz(tmp_path, number):
    array = sample(helper.tensor_dtype_to_np_dtype(number))
    path = write(tmp_path / "t.npz", {"t": array})
    assert_same(read_one(path), array)
    loaded = np.load(path)["t"]
    assert_same(loaded.view(loaded.dtype.names[0]) if loaded.dtype.names else loaded, array)


@pytest.mark.parametrize("code", [*NUMPY_TYPES, "U"])
def test_npy_in_any_order_and_version(tmp_path, code):
    array = sample("f4" if code == "U" else code, (2, 3, 4)).astype(code)
    swapped = array.astype(array.dtype.newbyteorder(">"))
    for form in (array, swapped, np.asfortranarray(array), np.asfortranarray(swapped)):
        for version in [(1, 0), (2, 0), (3, 0)]:
            assert_same(read_one(put(tmp_path / "a.NPY", npy_bytes(form, version=version))), array)


@pytest.mark.parametrize("shape", [(), (0,), (7,), (2, 0, 3), (1,) * 20])
def test_written_npy_is_what_numpy_loads(tmp_path, shape):
    array = sample("f4", shape)
    assert_same(np.load(write(tmp_path / "a.npy", array)), array)
    assert_same(read_one(put(tmp_path / "b.npy", npy_bytes(array))), array)


def test_headers_from_other_writers(tmp_path):
    header = '{"shape":(2L,1L) , "fortran_order":False,"descr":"=i2"}'
    path = put(tmp_path / "a.npy", npy_with_header(header, b"\1\0\2\0"))
    assert_same(read_one(path), np.array([[1], [2]], np.int16))


def test_ml_dtypes_as_numpy_saves_them(tmp_path):
    for dtype in (ml_dtypes.bfloat16, ml_dtypes.float8_e5m2):
        assert_same(read_one(put(tmp_path / "a.npy", npy_bytes(sample(dtype)))), sample(dtype))
    array = sample(ml_dtypes.int4)
    assert "array.view" in refusal(put(tmp_path / "b.npy", npy_bytes(array)))
    advised = array.view([(array.dtype.name, "u1")])
    assert_same(read_one(put(tmp_path / "c.npy", npy_bytes(advised))), array)


def test_strings(tmp_path):
    text = np.array([["", "a\0b"], ["猫", "é🙂Ā"]])
    assert_same(read_one(put(tmp_path / "a.npy", npy_bytes(text))), text)
    assert_same(np.load(write(tmp_path / "b.npy", text)), text)
    assert_same(numpy_helper.to_array(onnx.load_tensor(write(tmp_path / "c.pb", text))), text)
    raw = np.array([b"\xff", b"ab"])
    assert_same(np.load(write(tmp_path / "d.npy", raw)), raw)
    assert read_one(tmp_path / "d.npy").tolist() == ["\udcff", "ab"]
    with pytest.raises(Error, match="NUL"):
        write(tmp_path / "e.npy", np.array(["a\0"], object))


@pytest.mark.parametrize("savez", [np.savez, np.savez_compressed])
def test_npz_by_name_and_by_position(tmp_path, savez):
    named = {"/layer1/Conv_output_0": sample("f4"), "输入:0": sample("i8"), "z": sample("?", (0,))}
    savez(tmp_path / "a.npz", **named)
    assert_same(dict(read(tmp_path / "a.npz")), named)
    arrays = [np.array([i]) for i in range(12)]
    savez(tmp_path / "b.npz", *arrays, mask=sample("?"))
    names, values = zip(*read(tmp_path / "b.npz"), strict=True)
    assert names == ("",) * 12 + ("mask",)
    assert_same(values, [*arrays, sample("?")])


def test_npz_past_the_limit_of_plain_zip(tmp_path):
    one = np.ones(1, np.uint8)
    path = write(tmp_path / "many.npz", {f"t{i}": one for i in range(66000)})
    with np.load(path) as theirs:
        assert len(theirs.files) == 66000
        assert_same(theirs["t65999"], one)
    assert len(read(path)) == 66000


def test_stored_members_are_mapped(tmp_path):
    path = write(tmp_path / "a.npz", {"odd name": sample("f4", (100, 100))})
    array = read_one(path)
    with open("/proc/self/maps") as maps:
        [span] = [line.split()[0] for line in maps if str(path) in line]
    low, high = (int(address, 16) for address in span.split("-"))
    assert low <= array.ctypes.data < high
    assert array.ctypes.data % 64 == 0
    assert zipfile.ZipFile(path).testzip() is None


NAMES = ["../../up", "/abs/path", 'q"\\\n', "a.npy", "猫", "x[0]", "a/"]


@pytest.mark.parametrize("target", ["a.npz", "a.safetensors", "a.json", "folder/"])
@pytest.mark.parametrize("role", [INPUT, OUTPUT])
def test_names_survive_or_are_refused(tmp_path, target, role):
    values = {name: np.array([i]) for i, name in enumerate(NAMES)}
    path = f"{tmp_path}/{target}"
    assert_same(dict(read(write(path, values, role), role)), values)
    for name, holders in [("\udcff", ("a.npz", "folder/")), ("a\0b", ("folder/",))]:
        if target in holders:
            assert read(write(path, {name: sample("f4")}, role), role)[0][0] == name
        else:
            before = read(path, role)
            with pytest.raises(Error, match="write a folder instead"):
                write(path, {"fine": sample("f4"), name: sample("f4")}, role)
            assert_same(dict(read(path, role)), dict(before))
    assert os.listdir(tmp_path) == [target.rstrip("/")]


@pytest.mark.parametrize("target", ["a.npz", "a.json"])
def test_containers_in_archives(tmp_path, target):
    assert_same(dict(read(write(tmp_path / target, CONTAINERS))), CONTAINERS)


def test_containers_in_pb(tmp_path):
    sequence, words = CONTAINERS["sequence"], {"cat": np.int64(1), "狗": np.int64(2)}
    path = put(tmp_path / "s.pb", numpy_helper.from_list(sequence, "s"))
    assert_same(dict(read(path)), {"s": sequence})
    assert read_one(put(tmp_path / "m.pb", numpy_helper.from_dict(words, "m"))) == words

    write(tmp_path / "ours", CONTAINERS)
    contents = [(tmp_path / f"ours/input_{i}.pb").read_bytes() for i in range(5)]
    assert_same(numpy_helper.to_list(onnx.SequenceProto.FromString(contents[0])), sequence)
    assert numpy_helper.to_list(onnx.SequenceProto.FromString(contents[1])) == []
    assert numpy_helper.to_list(onnx.SequenceProto.FromString(contents[2])) == CONTAINERS["maps"]
    assert numpy_helper.to_dict(onnx.MapProto.FromString(contents[3])) == {
        b"cat": 1,
        "狗".encode(): 2,
    }
    assert numpy_helper.to_optional(onnx.OptionalProto.FromString(contents[4])) is None


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize("dtype", ["f4", "i8", "c16", ml_dtypes.int4, object])
def test_sparse_tensors(tmp_path, indices, dtype):
    values, zero = (["a", "bc"], "") if dtype is object else ([3, -2], 0)
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.array(values, dtype)),
        numpy_helper.from_array(np.array(indices)),
        [2, 3],
    )
    proto = onnx.SequenceProto(name="s", elem_type=2, sparse_tensor_values=[sparse])
    dense = np.array([[zero, values[0], zero], [zero, zero, values[1]]], dtype)
    assert_same(read_one(put(tmp_path / "s.pb", proto)), [dense])


def test_safetensors(tmp_path):
    codes = [*NUMPY_TYPES[:-1], "bfloat16", "float8_e4m3fn", "float8_e5m2"]
    values = {f"t{i}": sample(code) for i, code in enumerate(codes)}
    values |= {"scalar": sample("f4", ()), "empty": sample("f8", (0, 3))}
    safetensors.numpy.save_file(values, tmp_path / "a.safetensors", metadata={"format": "np"})
    theirs = dict(read(tmp_path / "a.safetensors"))
    assert_same({name: theirs[name] for name in values}, values)

    ours = write(tmp_path / "b.safetensors", values)
    assert_same(dict(read(ours)), values)
    assert dict(safetensors.deserialize(ours.read_bytes())) == dict(
        safetensors.deserialize((tmp_path / "a.safetensors").read_bytes())
    )
    with pytest.raises(Error, match="safetensors cannot hold int4"):
        write(tmp_path / "c.safetensors", sample(ml_dtypes.int4))


def test_polygraphy(tmp_path):
    from polygraphy.comparator import RunResults
    from polygraphy.json import load_json, save_json

    values = {f"t{size}": sample("u1", (size,)) for size in (0, 1, 2, 3, 40000)}
    save_json([values, {"later": sample("f4")}], str(tmp_path / "in.json"))
    assert_same(dict(read(tmp_path / "in.json")), values)
    results = RunResults()
    results.add([values], runner_name="theirs")
    results.save(str(tmp_path / "out.json"))
    assert_same(dict(read(tmp_path / "out.json", OUTPUT)), values)
    (tmp_path / "run").mkdir()
    results.save(str(tmp_path / "run/000000.json"))
    assert_same(dict(read(tmp_path / "run", OUTPUT)), values)

    assert_same(load_json(str(write(tmp_path / "a.json", values))), [values])
    [iteration] = RunResults.load(str(write(tmp_path / "b.json", values, OUTPUT)))["onnxprobe"]
    assert_same({name: iteration[name] for name in iteration.keys()}, values)  # noqa: SIM118


def test_test_data_folders(tmp_path):
    folder = tmp_path / "test_data_set_0"
    inputs = {f"x{i}": np.array([i]) for i in range(11)}
    write(folder, inputs)
    write(folder, {"y": sample("f4")}, OUTPUT)
    assert onnx.load_tensor(folder / "input_10.pb").name == "x10"
    assert_same(dict(read(tmp_path)), inputs)
    assert_same(dict(read(folder, OUTPUT)), {"y": sample("f4")})
    write(folder, [sample("i4"), sample("i2")])
    assert sorted(os.listdir(folder)) == ["input_0.pb", "input_1.pb", "output_0.pb"]
    (folder / "input_0.pb").unlink()
    assert "holds input_1.pb but no input_0.pb" in refusal(folder)
    (folder / "output_0.pb").unlink()
    assert "no output_0.pb" in refusal(folder, OUTPUT)


def test_folders_of_arrays(tmp_path):
    for name in ("layer10.npy", "layer2.NPY", "block/1/out.0.npy", "._layer2.npy"):
        put(tmp_path / name, npy_bytes(sample("f4")))
    put(tmp_path / "layer10.bin", b"the same tensor again")
    put(tmp_path / "layer3.raw", b"\1\2\3")
    put(tmp_path / "notes.txt", b"dumped on Tuesday")
    (tmp_path / "block/circle").symlink_to(tmp_path)
    found = dict(read(tmp_path))
    assert list(found) == ["block/1/out.0", "layer2", "layer3", "layer10"]
    assert found["layer3"].tolist() == [1, 2, 3]


def test_content_wins_over_the_ending(tmp_path):
    array = sample("f4")
    for true in (".npy", ".npz", ".safetensors", ".json", ".pb"):
        content = write(tmp_path / f"true{true}", {"x": array}).read_bytes()
        lies = {".pb": ["", ".dat"], ".json": ["", ".npz"]}.get(true, ["", ".npz", ".pb", ".bin"])
        for lie in lies:
            assert_same(read_one(put(tmp_path / f"lie{lie}", content)), array)
    for raw in (b'{"a', b"PK\3\4 and so on", b"\xff\xd8\xff\0", b"\x80\x02\0."):
        assert read_one(put(tmp_path / "a.bin", raw)).tobytes() == raw
    assert write(tmp_path / "b.raw", array).read_bytes() == array.tobytes()


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_gets_its_cause(tmp_path, name):
    content, cause = BROKEN[name]
    path = put(tmp_path / name, content)
    with pytest.raises(Error, match=f"^{path}: .*({cause})"):
        read(path)


@pytest.mark.parametrize("ending", [".npy", ".npz", ".pb", ".safetensors", ".json"])
def test_no_truncated_file_is_read(tmp_path, ending):
    content = write(tmp_path / f"whole{ending}", {"x": sample("f4")}).read_bytes()
    for size in range(len(content.rstrip(b"\n"))):
        refusal(put(tmp_path / f"cut{ending}", content[:size]))


def test_a_failed_write_leaves_things_as_they_were(tmp_path):
    old = put(tmp_path / "a.npy", GOOD)
    with pytest.raises(Error, match="holds one tensor"):
        write(old, [sample("f4"), sample("f4")])
    with pytest.raises(Error, match="names no format"):
        write(tmp_path / "a.txt", sample("f4"))
    assert old.read_bytes() == GOOD
    assert os.listdir(tmp_path) == ["a.npy"]
