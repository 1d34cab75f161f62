"""The first inputs of each fuzz target, all made from the cases of our other tests."""

import collections
import io
import itertools
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image

from onnxprobe import Error
from support import model_files
from support import tensor_files as tensors
from support.edit_cases import LOOP, START, network
from support.helpers import ROOT, parse_model
from support.invalid_nodes import INVALID
from support.standard_cases import newer_cases, shipped_cases

LARGEST = 16384
MOST_FORMS = 40
NOT_STANDARD = ["AdaptiveAveragePool<output_size = [3, 3]>(x)", 'Upsample<mode = "bilinear">(x, s)']


def small_models():
    yield from (network(), network("n"))
    yield from map(parse_model, (LOOP, START, model_files.FUNCTIONS))
    for call, weights in INVALID.values():
        small = {name: array for name, array in weights.items() if array.size < 300}
        yield parse_model(f"g (float[1,3,8,8] x) => (float y) {{ y = {call} }}", small)
    for change in model_files.FORMS.values():
        layer = model_files.dense_layer()
        change(layer)
        yield layer


def is_data(tensor):
    """Such an input is generated, so that a mutation can change its shape alone."""
    return len(tensor.dims) > 1 and tensor.data_type not in (6, 7, 8, 9)


def self_contained(case):
    """A case of the standard, with the inputs that steer its operator as weights."""
    whole = onnx.load(case / "model.onnx", load_external_data=False)
    graph = whole.graph
    for position, value in reversed(list(enumerate(graph.input))):
        path = case / f"test_data_set_0/input_{position}.pb"
        if value.type.HasField("tensor_type") and path.exists():
            tensor = onnx.load_tensor(path)
            if not is_data(tensor):
                tensor.name = value.name
                graph.initializer.append(tensor)
                del graph.input[position]
    return whole


def alone(call, tensors_by_name, opsets):
    """One node of a test's model, as a model."""
    graph = helper.make_graph([call], "", [], [onnx.ValueInfoProto(name=call.output[0])])
    for name in dict.fromkeys(filter(None, call.input)):
        tensor = tensors_by_name[name]
        if isinstance(tensor, onnx.ValueInfoProto):
            graph.input.append(tensor)
        elif is_data(tensor):
            graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        else:
            graph.initializer.append(tensor)
    return onnx.ModelProto(ir_version=10, graph=graph, opset_import=opsets)


def form_of(call, known):
    """What sets a node apart from others of its operator."""
    operands = [known[name] for name in call.input if name]
    types = [getattr(x, "data_type", None) or x.type.tensor_type.elem_type for x in operands]
    return str(
        (types, [(a.name, a.s[:20], a.i if "type" in a.name else 0) for a in call.attribute])
    )


def operator_tests():
    """Runs the operators' tests, for the nodes of the models that they make."""
    by_operator = collections.defaultdict(dict)
    serialise = onnx.ModelProto.SerializeToString

    def keep_nodes(whole, **options):
        known = {value.name: value for value in (*whole.graph.input, *whole.graph.initializer)}
        for call in whole.graph.node:
            if call.output and all(name in known for name in call.input if name):
                forms, form = by_operator[call.op_type], form_of(call, known)
                if form not in forms and len(forms) < MOST_FORMS:
                    seed = serialise(alone(call, known, whole.opset_import))
                    if len(seed) <= LARGEST:
                        forms[form] = seed
        return serialise(whole, **options)

    with mock.patch.object(onnx.ModelProto, "SerializeToString", keep_nodes):
        pytest.main(["-q", "-m", "not slow", *map(str, ROOT.glob("tests/sim/ops/test_*.py"))])
    return [seed for forms in by_operator.values() for seed in forms.values()]


def simulator():
    yield from small_models()
    for call in NOT_STANDARD:
        yield parse_model(
            f"g (float[1,2,5,7] x) => (float y) {{ y = {call} }}",
            {"s": np.float32([1, 1, 2, 2])},
            9,
        )
    for case in [*shipped_cases("node", "pytorch-operator", "simple"), *newer_cases()]:
        if "expanded" not in case.name:
            yield self_contained(case)


def model():
    yield from small_models()
    yield from model_files.BROKEN.values()
    yield from itertools.islice(simulator(), 0, None, 7)


def jobs():
    def message(*payloads):
        return b"".join(model_files.field(i, text) for i, text in enumerate(payloads, 1))

    for each in [*small_models(), *itertools.islice(simulator(), 0, None, 9)]:
        yield message(*[each.SerializeToString()] * 2)
    for path in sorted(ROOT.glob("tests/cases/*/model.onnx")):
        other = path.with_name("reference.onnx")
        yield message(path.read_bytes(), (other if other.exists() else path).read_bytes())
    early = "g (float[8,8] x) => (float[8,8] y) { y = LayerNormalization<epsilon = %.1f>(x, x) }"
    nameless, other = (parse_model(early % epsilon, opset=13) for epsilon in (1, 2))
    nameless.graph.node[0].attribute.add()
    yield message(nameless.SerializeToString(), other.SerializeToString())
    open_sizes = parse_model("g (float[n,3,h,2] x) => (float y) { y = Relu(x) }")
    options = b"x=2,3,4,2", b"n=2", b"x=-1:0.5", b"7", b"0.5,0.4,0.3", b"4x2"
    yield message(*[open_sizes.SerializeToString()] * 2, *options)


def tensor_files(ending):
    yield from (content for name, (content, _) in tensors.BROKEN.items() if name.endswith(ending))
    values = [tensors.sample(code, (2, 3)) for code in (*tensors.NUMPY_TYPES, "bfloat16", "int4")]
    values += [np.array(["a", "狗"]), *tensors.CONTAINERS.values()]
    with tempfile.TemporaryDirectory() as folder:
        for value in values:
            try:
                yield tensors.write(Path(folder, f"x{ending}"), {"x": value}).read_bytes()
            except Error:  # not every format holds every value
                continue


def npy():
    yield from tensor_files(".npy")
    for code, version in itertools.product((">f4", ">c8", ">U2", "S3"), ((1, 0), (2, 0), (3, 0))):
        yield tensors.npy_bytes(np.ones((2, 3, 2), code, order="F"), version=version)


def npz():
    yield from tensor_files(".npz")
    file = io.BytesIO()
    np.savez_compressed(file, np.arange(9), x=np.ones(3))
    yield file.getvalue()


def pb():
    yield from tensor_files(".pb")
    for number in tensors.NUMBER_TYPES:
        array = tensors.sample(helper.tensor_dtype_to_np_dtype(number), (3,))
        yield helper.make_tensor("typed", number, array.shape, array)
    for indices in ([1, 5], [[0, 1], [1, 2]]):
        parts = (numpy_helper.from_array(np.array(part)) for part in ([3.0, -2.0], indices))
        sparse = helper.make_sparse_tensor(*parts, [2, 3])
        yield onnx.SequenceProto(elem_type=2, sparse_tensor_values=[sparse])


def image():
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8))
    forms = [("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")]
    forms += [("JPEG", mode) for mode in ("L", "RGB", "CMYK")]
    forms += [(kind, mode) for kind in ("BMP", "TIFF", "PPM") for mode in ("1", "L", "RGB")]
    forms += [("WEBP", "RGB"), ("WEBP", "RGBA"), ("TIFF", "P"), ("TIFF", "I;16"), ("BMP", "RGBA")]
    yield from (b"P2 # a\n2 1\n1023\n5 1000\n", b"P1 2 2 0110")
    for number, (kind, mode) in enumerate(forms):
        exif, file = Image.Exif(), io.BytesIO()
        exif.endian, exif[0x112] = "<>"[number % 2], number % 8 + 1
        source = noise.convert("L") if mode == "I;16" else noise
        source.convert(mode).save(file, kind, exif=exif, progressive=number % 2)
        yield from (file.getvalue(), exif.tobytes().removeprefix(b"Exif\0\0"))


def lists():
    texts = ['title\r\nid,file,label\r\n0,"a"".png",3\r\n1,b.png,\uff13\n', "3\n+4.0\n"]
    texts += ["# all\nb.png big cat\n'x''y.png'\tdog\n\n", "a.png;1,00\nb.png;2\n"]
    texts += ["n01440764 tench, Tinca tinca\nn01443537 goldfish\n", "{0: 'tench',\n 1: 'é'}"]
    texts += ['{"id2label": {"0": "a", "2": ["n", "b"]}}', '{"a.png": 1, "b.png": {"label": [2]}}']
    texts += ['{"file": "a.png", "label": 1}\n{"file": "b.png"}\n', '[["a.png", true], {"id": 1}]']
    texts += ["f,a,b\na.png,1,0\nb.png,0,1\n", "pear,1\nfig,0\n", "names:\n  0: a\n  1: b\nnc: 2\n"]
    return (text.encode(code) for text in texts for code in ("utf-8", "utf-8-sig", "utf-16"))


def boxes():
    yield b"0 0.5 0.5 0.2 0.1\r\n3 0.1 0.1 0.9 0.1 0.5 0.8\n"
    yield b"""{"images": [{"id": 1, "file_name": "a/b.png"}, {"id": "x", "file_name": "c.png"}],
        "categories": [{"id": 3, "name": "cat"}, {"id": 1, "name": "dog"}],
        "annotations": [{"image_id": 1, "category_id": 3, "bbox": [1, 2.5, "3", 4]}]}"""


def numbers():
    yield from (b"x\n1.5e-3\n-2\nnan\n0.25f # c\n", b"0,5;1,05\r\n2;3\r\n", b'[[1, 0],\n ["0", 1]]')


def text():
    selectors = ["op=Conv,attr.group=1", "index!=5", "name~drop|conv[12]", "op=conv", "input=x*"]
    formulas = ["past_sequence_length + 1", "2*(s0//2)", "floor(h/2 - 1/2) + Max(1, w % 3)"]
    return map(str.encode, [*selectors, "output=y?", *formulas, "[3,3]", "0.5", '"6"', "a,b"])


SOURCES = {
    "safetensors": lambda: tensor_files(".safetensors"),
    "polygraphy": lambda: tensor_files(".json"),
    **{make.__name__: make for make in (jobs, model, simulator, npy, npz, pb, image, lists, text)},
    "boxes": boxes,
    "numbers": numbers,
}


def write_seeds(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        content = seed if isinstance(seed, bytes) else seed.SerializeToString()
        if len(content) <= LARGEST:
            (folder / f"seed-{number}").write_bytes(content)
