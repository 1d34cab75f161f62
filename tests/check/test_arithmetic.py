"""Recordings and saved outputs of chips with cheap arithmetic, written here in NumPy."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest

from support.helpers import cli_error, random_array, run_ort
from support.quantising import quantised
from support.reports import culprits
from support.small_models import named

F32 = np.float32
WEIGHTS = {name: random_array(48, 48, seed=seed) / 5 for seed, name in enumerate("uvw")}
MODEL = named(
    "g (float[16,48] x) => (float[16,48] y) {"
    "a = MatMul(x, u)  s = Sigmoid(a)  b = MatMul(s, v)  r = Relu(b)  y = MatMul(r, w) }",
    WEIGHTS,
)
X = {"x": random_array(16, 48, seed=7)}


def same(a):
    return a


def rounded(dtype):
    return lambda a: a.astype(dtype).astype(F32)


def tf32(a):
    return ((np.ascontiguousarray(a).view(np.uint32) + 0x1000) & 0xFFFFE000).view(F32)


def truncated(a):
    return (np.ascontiguousarray(a).view(np.uint32) & 0xFFFFE000).view(F32)


def symmetric(axis):
    def quantise(w):
        step = np.abs(w).max(axis, keepdims=True) / F32(127)
        return np.round(w / step) * step

    return quantise


def grid_of(a):
    step = F32((max(a.max(), 0) - min(a.min(), 0)) * 1.2 / 255)
    return step, int(np.round(-min(a.min(), 0) * 1.1 / step))


def affine(a):
    step, zero = grid_of(a)
    return ((np.clip(np.round(a / step) + zero, 0, 255) - zero) * step).astype(F32)


def sigmoid(a):
    return 1 / (1 + np.exp(-a))


def half_sums(a, b):
    total = np.float16(0)
    for k in range(a.shape[1]):
        total = (total + np.outer(a[:, k], b[k])).astype(np.float16)
    return total.astype(F32)


def chip(left=same, right=same, store=same, product=np.matmul, logistic=sigmoid, spoil=None):
    """Every tensor. `spoil` maps names to what happens to them before they are stored."""
    made = {}

    def keep(name, value):
        made[name] = store((spoil or {}).get(name, same)(value).astype(F32))
        return made[name]

    s = keep("s", logistic(keep("a", product(left(store(X["x"])), right(WEIGHTS["u"])))))
    r = keep("r", np.maximum(keep("b", product(left(s), right(WEIGHTS["v"]))), 0))
    keep("y", product(left(r), right(WEIGHTS["w"])))
    return made


HALF, BRAIN = rounded(np.float16), rounded(ml_dtypes.bfloat16)
INFERRED = {
    "tf32": ("tf32", {"left": tf32, "right": tf32}),
    "tf32-truncated": ("tf32", {"left": truncated, "right": truncated}),
    "float16-weights": ("weights=float16", {"right": HALF}),
    "bfloat16-operands": ("bfloat16", {"left": BRAIN, "right": BRAIN}),
    "float16-storage": ("float16", {"right": HALF, "store": HALF}),
    "bfloat16-storage": ("bfloat16", {"right": BRAIN, "store": BRAIN}),
    "int8-channels": ("int8", {"right": symmetric(0), "store": affine}),
    "int8-tensor": ("int8", {"right": symmetric(None), "store": affine}),
    "int8-affine-weights": ("int8", {"right": affine, "store": affine}),
}


@pytest.mark.parametrize("name", INFERRED)
def test_an_arithmetic_is_inferred_or_declared(check, name):
    spec, how = INFERRED[name]
    report = check(MODEL, X, recording=chip(**how))
    assert (report["arithmetic"], report["arithmetic_source"]) == (spec, "inferred")
    report = check(MODEL, X, "--arithmetic", spec, recording=chip(**how))
    assert (report["arithmetic"], report["arithmetic_source"]) == (spec, "declared")
    check(MODEL, X, "--arithmetic", spec, against={"y": chip(**how)["y"]})


@pytest.mark.parametrize("name", INFERRED)
def test_a_fault_shows_in_that_arithmetic(check, name):
    spec, how = INFERRED[name]
    factor = {"int8": 1.05, "bfloat16": 1.03, "float16": 1.005}.get(spec, 1.002)
    dump = chip(**how, spoil={"b": lambda b: b * factor})
    report = check(MODEL, X, recording=dump, status=1)
    assert (culprits(report), report["blame"]) == ([["b"]], ["runtime"])


def test_float32_infers_nothing(check):
    report = check(MODEL, X, "--arithmetic", "float32", recording=chip(tf32, tf32), status=1)
    assert (report["arithmetic"], report["blame"]) == (None, ["runtime"])


def test_a_lone_node_in_lower_precision_is_a_culprit(check):
    def lone(w):
        return HALF(w) if w is WEIGHTS["v"] else w

    for dump in (chip(right=lone), chip(spoil={"b": HALF})):
        report = check(MODEL, X, recording=dump, status=1)
        assert (culprits(report), report["blame"]) == ([["b"]], ["precision"])


def test_a_coarse_tensor_does_not_loosen_its_neighbour(check):
    dump = chip(spoil={"y": lambda y: y * 1.002})
    dump["a"] = dump["a"].astype(np.float16)
    assert culprits(check(MODEL, X, recording=dump, status=1)) == [["y"]]
    assert check(MODEL, X, recording=dump | {"y": chip()["y"]})["arithmetic"] is None


UNCONFIRMED = {
    "functions=1e-3": {"logistic": lambda a: sigmoid(a) + 4e-4 * np.sin(9 * a)},
    "float16,sums=float16": {"right": HALF, "store": HALF, "product": half_sums},
}


@pytest.mark.parametrize("spec", UNCONFIRMED)
def test_what_cannot_be_confirmed_must_be_declared(check, spec):
    dump = chip(**UNCONFIRMED[spec])
    report = check(MODEL, X, recording=dump, status=1)
    assert report["blame"] == ["precision"]
    assert report["culprits"][0]["detail"].endswith(f"--arithmetic {spec}")
    check(MODEL, X, "--arithmetic", spec, recording=dump)
    wrong = chip(**UNCONFIRMED[spec], spoil={"s": lambda s: s * 1.01})
    assert culprits(check(MODEL, X, "--arithmetic", spec, recording=wrong, status=1)) == [["s"]]


def test_outputs_alone_show_a_type_and_no_more(check):
    half = chip(right=HALF, store=HALF)["y"]
    assert check(MODEL, X, against={"y": half})["arithmetic"] == "float16"
    assert check(MODEL, X, against={"y": HALF(half * 1.02)}, status=1)["blame"] == ["model"]
    report = check(MODEL, X, against={"y": chip(tf32, tf32)["y"]}, status=1)
    assert (report["blame"], report["arithmetic"]) == (["precision"], None)
    assert check(MODEL, X, against={"y": chip()["y"] * 1.002}, status=1)["blame"] == ["model"]


def test_a_declaration_overrides_the_engine(check):
    plain, declared = check(MODEL, X), check(MODEL, X, "--arithmetic", " FP16, Functions = 25e-5")
    assert (plain["arithmetic"], declared["arithmetic"]) == (None, "float16,functions=25e-5")
    assert declared["sensitivity"]["relative"] > 10 * plain["sensitivity"]["relative"]


@pytest.mark.parametrize(
    "spec", ["float8", "tf32,float16", "sums=int8", "functions=2", "weight=float16", "float16,"]
)
def test_a_wrong_declaration_is_refused(check_words, spec):
    assert spec in cli_error(*check_words(MODEL, X, "--arithmetic", spec))


def integer_dump():
    grids = {}

    def store(a):
        grids[len(grids)] = grid_of(a)
        return affine(a)

    dump = chip(right=symmetric(0), store=store)
    grids = dict(zip(["x", *dump], grids.values(), strict=True))
    integers = {k: (np.round(v / grids[k][0]) + grids[k][1]).astype("u1") for k, v in dump.items()}
    return integers, {k: {"scale": float(s), "zero_point": z} for k, (s, z) in grids.items()}


def test_integers_are_read_by_their_scales(check, check_words, tmp_path):
    dump, scales = integer_dump()
    assert "--scales" in cli_error(*check_words(MODEL, X, recording=dump))
    path = tmp_path / "scales.json"
    path.write_text(json.dumps(scales), encoding="utf-8-sig")
    assert check(MODEL, X, "--scales", path, recording=dump)["arithmetic"] == "int8"
    folder = tmp_path / "raw"
    folder.mkdir()
    for name, integers in dump.items():
        integers.tofile(folder / f"{name}.raw")
    path.write_text(json.dumps({k: v | {"dtype": "uint8"} for k, v in scales.items()}))
    check(MODEL, X, "--scales", path, "--recording", folder)
    scales["y"]["zero_point"] += 3
    path.write_text(json.dumps(scales))
    assert culprits(check(MODEL, X, "--scales", path, recording=dump, status=1)) == [["y"]]
    path.write_text('{"y": {"scale": 0.1, "offset": 3}}')
    assert '"y"' in cli_error(*check_words(MODEL, X, "--scales", path, recording=dump))


def test_scales_come_from_a_quantised_model(check, tmp_path):
    qdq = quantised(MODEL, X, tmp_path, "QDQ")
    onnx.save(qdq, tmp_path / "qdq.onnx")
    names = {f"{name}_QuantizeLinear_Output": name for name in "asry"}
    qdq.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    dump = {names[k]: v for k, v in run_ort(qdq, X).items() if k in names}
    check(MODEL, X, "--scales", tmp_path / "qdq.onnx", recording=dump)


def test_a_range_that_cuts_off_much_is_a_fault_of_precision(check):
    dump = chip(right=symmetric(0), store=affine, spoil={"b": lambda b: np.minimum(b, 0.5)})
    report = check(MODEL, X, recording=dump, status=1)
    assert (culprits(report), report["blame"]) == ([["b"]], ["precision"])


def test_a_fused_kernel_may_ignore_the_steps_that_it_shows(check):
    model = named(
        "g (float[64] x) => (float[64] y)"
        "{ a = Add(x, three)  c = Clip(a, zero, six)  m = Mul(x, c)  y = Div(m, six) }",
        {"three": F32(3), "zero": F32(0), "six": F32(6)},
    )
    x = np.linspace(-3.001, -2.99, 64, dtype=F32)
    c = np.clip(x + 3, 0, 6)
    dump = {"a": x + 3, "c": c, "m": x * c, "y": x * np.clip(x * F32(1 / 6) + F32(0.5), 0, 1)}
    check(model, {"x": x}, recording=dump)
    report = check(model, {"x": x}, recording=dump | {"y": dump["y"] * 1.05}, status=1)
    assert culprits(report) == [["y"]]


def test_a_remainder_may_be_a_difference(check):
    model = named("g (float[64] x, float[64] d) => (float[64] y) { y = Mod<fmod=1>(x, d) }")
    x, d = random_array(64) * 100, np.abs(random_array(64, seed=1)) + F32(0.1)
    check(model, {"x": x, "d": d}, recording={"y": x - np.trunc(x / d) * d})
    check(model, {"x": x, "d": d}, recording={"y": np.mod(x, d)}, status=1)


def test_a_resize_may_clamp_its_coordinates_to_just_inside_the_image(check):
    model = named(
        'g (float[1,1,1,24] x) => (float[1,1,1,100] y) { y = Resize<mode="linear">(x, , , size) }',
        {"size": np.array([1, 1, 1, 100])},
    )
    x = random_array(1, 1, 1, 24)
    x[..., -2:] = 3, 0.01
    places = (np.arange(100) + 0.5) * 0.24 - 0.5

    def resized(last):
        y = np.interp(np.minimum(places, last), np.arange(24), x.ravel())
        return {"y": y.astype(F32).reshape(1, 1, 1, 100)}

    check(model, {"x": x}, recording=resized(np.nextafter(F32(23), F32(0))))
    check(model, {"x": x}, recording=resized(22.999), status=1)
