"""Reading and writing tensor files through the library, sample values, and broken files."""

import io
import json
import os
import pickle
import struct
import zipfile
from ctypes import c_char_p, c_int, c_void_p

import numpy as np
from onnx import TensorProto

from onnxprobe import _native, _tensors
from support.helpers import make_model, node

INPUT, OUTPUT = 0, 1
_read = _native.declare_checked("oxp_tensors_read", c_void_p, c_char_p, c_int)
_write = _native.declare_checked("oxp_tensors_write", c_void_p, c_char_p, c_int)

NUMBER_TYPES = [
    number for number in TensorProto.DataType.values() if number not in (0, TensorProto.STRING)
]
NUMPY_TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]


def read(path, role=INPUT):
    tensors = _native.Handle(_tensors.free_tensors)
    _read(tensors.out, os.fsencode(path), role)
    return _tensors.from_tensors(tensors)


def write(path, values, role=INPUT):
    _write(_tensors.to_tensors(values), os.fsencode(path), role)
    return path


def sample(dtype, shape=(3, 5)):
    dtype = np.dtype(dtype)
    values = np.random.default_rng(1).uniform(0.3, 1, shape) * 100
    if dtype.kind == "c":
        values = values + 1j / values
    elif dtype.kind == "b":
        values = values > 60
    elif dtype.itemsize == 1:
        values = values % 7 - (0 if dtype.name.startswith(("u", "float8_e8")) else 3)
    with np.errstate(invalid="ignore"):  # the narrowest integers wrap
        return np.asarray(values).astype(dtype)


def npy_bytes(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


def npy_with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + data


CONTAINERS = {
    "sequence": [sample("f4"), sample("f4", (2,))],
    "empty": [],
    "maps": [{1: 0.5, -7: 0.25}, {3: 1.0}],
    "words": {"cat": 1, "狗": 2},
    "nothing": None,
}


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def safetensors_with(data=b"", **entry):
    header = json.dumps({"x": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **entry}})
    return struct.pack("<Q", len(header)) + header.encode() + data


def header_for(descr, shape):
    return npy_with_header(str({"descr": descr, "fortran_order": False, "shape": shape}))


def inflated_claim():
    content = zipped({"x.npy": GOOD}, zipfile.ZIP_DEFLATED)
    at = content.index(b"PK\1\2") + 24
    return content[:at] + struct.pack("<I", 2**32 - 2) + content[at + 4 :]


GOOD = npy_bytes(sample("f4", (20, 20)))
BROKEN = {
    "empty.npy": (b"", "empty"),
    "short.npy": (GOOD[:-1], "needs 1600 bytes, and 1599"),
    "head.npy": (GOOD[:40], "cut short"),
    "twice.npy": (GOOD + GOOD, "several arrays"),
    "text.npy": (b"1 2 3\n", "not a NumPy array"),
    "objects.npy": (npy_bytes(np.array([{}])), "never loaded"),
    "dates.npy": (header_for("<M8[s]", (1,)), "no type like"),
    "records.npy": (header_for([("a", "<i4"), ("b", "<i4")], (1,)), "records"),
    "overflow.npy": (header_for("<f4", (2**40, 2**40)), "large|more than|elements"),
    "no_width.npy": (header_for("<U0", (2**39,)), "too large"),
    "negative.npy": (header_for("<f4", (-1,)), "damaged"),
    "rank.npy": (header_for("<f4", (1,) * 33), "more than 32 dimensions"),
    "lfs.npz": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
    "page.bin": (b"\n<!DOCTYPE html><html></html>", "HTML"),
    "pickle.npz": (pickle.dumps({"x": 1}), "pickle"),
    "weights.bin": (zipped({"model/data.pkl": b"."}), "PyTorch checkpoint"),
    "short.npz": (zipped({"x.npy": GOOD})[:-30], "cut short"),
    "bit.npz": (flipped(zipped({"x.npy": GOOD}), 500), "checksum"),
    "packed_bit.npz": (flipped(zipped({"x.npy": GOOD}, zipfile.ZIP_DEFLATED), 500), "damaged"),
    "claim.npz": (inflated_claim(), "damaged"),
    "other.npz": (zipped({"notes.txt": b"hello"}), "notes.txt.*not a NumPy array"),
    "short.safetensors": (safetensors_with(b"1234"), "cut short"),
    "size.safetensors": (safetensors_with(b"12345678", shape=[3]), "needs 12"),
    "offsets.safetensors": (safetensors_with(data_offsets=[8, 0]), "damaged"),
    "torch.json": (b'[{"x": {"tensor": "", "polygraphy_class": "Tensor"}}]', "pickled"),
    "plain.json": (b'{"x": [1, 2]}', "Polygraphy"),
    "short.json": (b'[{"x": {"array": "k05', "cut short"),
    "raw.pb": (TensorProto(dims=[3], data_type=1, raw_data=b"1234"), "4 bytes.*needs 12"),
    "typed.pb": (TensorProto(dims=[2**39], data_type=7, int64_data=[1]), "holds 1 values"),
    "type.pb": (TensorProto(dims=[1], data_type=99), "99"),
    "model.pb": (make_model([node("Relu", "x", "y")], {"x": [1]}, {"y": [1]}), "an ONNX model"),
    "words.dat": (b"some words\n", "format is not known"),
}
