"""Generated inputs, and matching the given ones."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.helpers import cli, cli_error, make_model, node, parse_model, random_array, save


@pytest.fixture
def fed(tmp_path):
    """What a run of the model on ONNX Runtime was fed, by name."""

    def run(model, *flags, weights=None):
        model = parse_model(model, weights) if isinstance(model, str) else model
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        cli("run", save(tmp_path / "m.onnx", model), "-o", f"{folder}/", *flags)
        tensors = [onnx.load_tensor(path) for path in sorted(folder.glob("input_*.pb"))]
        return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}

    return run


def taking(**inputs):
    nodes = [node("Identity", name, f"y{name}") for name in inputs]
    return make_model(nodes, inputs, {f"y{name}": spec for name, spec in inputs.items()})


def shapes(tensors):
    return {name: tensor.shape for name, tensor in tensors.items()}


def test_values_are_seeded_and_of_both_signs(fed, tmp_path):
    model = taking(a=[2000], b=[2000], n=(np.int32, [200]), flag=(np.bool_, [200]))
    first, again, other = fed(model), fed(model, "--engine", "sim"), fed(model, "--seed", 1)
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first["a"], other["a"])
    assert abs(np.corrcoef(first["a"], first["b"])[0, 1]) < 0.1
    assert abs(first["a"].mean()) < 0.1
    assert abs(first["a"].std() - 1) < 0.1
    assert first["n"].min() < 0 < first["n"].max()
    assert 0.3 < first["flag"].mean() < 0.7
    with_a_given = fed(model, "-i", f"a={save(tmp_path / 'a.npy', first['b'])}")
    assert np.array_equal(with_a_given["b"], first["b"])


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("i = Identity(ids)", range(7)),
        ("c = Cast<to=6>(ids) r = Reshape(c, flat) i = Unsqueeze(r, zero)", range(7)),
        ("t = Transpose(ids) i = Slice(t, zero, two)", range(7)),
        ("i = Add(ids, two)", range(5)),
        ("i = Sub(ids, two)", range(2, 9)),
        ("i = Identity(ids) small = Gather<axis=1>(table, ids)", range(3)),
    ],
)
def test_indices_cover_their_table_and_stay_inside_it(fed, path, allowed):
    weights = {"table": random_array(7, 3), "flat": [-1], "zero": [0], "two": [2]}
    text = f"g (int64[4,64] ids) => (float[] y) {{ {path} y = Gather(table, i) }}"
    assert set(fed(text, weights=weights)["ids"].ravel()) == set(allowed)


def test_indices_are_followed_into_branches_functions_and_quantised_tables(fed):
    text = """<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
        g (int64[64] a, int64[64] b, int64[64] c, float[N,2] x, bool go) => (float[] y) {
            table = DequantizeLinear(packed, scale)
            looked = local.Lookup(table, a)
            rows = Gather(x, c)
            y = If(go) <then_branch = t () => (float[] r) { r = Gather<axis=1>(table, b) },
                        else_branch = e () => (float[] s) { s = Identity(looked) }>
        }
        <domain: "local", opset_import: ["" : 17]> Lookup (t, i) => (o) { o = Gather(t, i) }"""
    weights = {"packed": np.ones((5, 3), np.int8), "scale": np.float32(1)}
    inputs = fed(text, "--dim", "N=4", weights=weights)
    assert [set(inputs[name]) for name in "abc"] == [set(range(n)) for n in (5, 3, 4)]


def test_a_text_model_gets_masks_types_and_positions(fed):
    spec = (np.int64, ["batch", "sequence"])
    model = taking(input_ids=spec, attention_mask=spec, token_type_ids=spec, position_ids=spec)
    inputs = fed(model, "--dim", "batch=3")
    mask = inputs["attention_mask"]
    assert set(shapes(inputs).values()) == {(3, 16)}
    assert set(mask.ravel()) == set(inputs["token_type_ids"].ravel()) == {0, 1}
    assert mask[:, 0].all()
    assert (np.diff(mask) <= 0).all()
    assert (inputs["position_ids"] == np.arange(16)).all()
    assert inputs["input_ids"].min() >= 0


def test_a_mask_is_known_by_its_use_too(fed):
    text = "g (int64[2,16] m) => (float[] y) { f = Cast<to=1>(m) y = Sub(one, f) }"
    assert set(fed(text, weights={"one": np.float32(1)})["m"].ravel()) == {0, 1}


def decoder(total):
    past = ["batch", 4, "past_sequence_length", 8]
    ids = (np.int64, ["batch", "sequence_length"])
    mask = (np.int64, ["batch", total])
    return taking(input_ids=ids, attention_mask=mask, position_ids=ids, **{"past.0.key": past})


@pytest.mark.parametrize(
    "total",
    ["past_sequence_length + 1", "past_sequence_length + sequence_length", "total_length", None],
)
@pytest.mark.parametrize("steer", ["", "past", "sequence", "mask"])
def test_a_mask_covers_the_past_and_the_new_tokens(fed, tmp_path, total, steer):
    flags = {
        "": [],
        "past": ["--dim", "past_sequence_length=6"],
        "sequence": ["--shape", "input_ids=2,5"],
        "mask": ["-i", save(tmp_path / "in.npz", {"attention_mask": np.ones((2, 9), np.int64)})],
    }[steer]
    inputs = fed(decoder(total), *flags)
    batch, new = inputs["input_ids"].shape
    past = inputs["past.0.key"].shape[2]
    assert inputs["attention_mask"].shape == (batch, past + new)
    assert inputs["past.0.key"].shape[0] == batch
    assert inputs["position_ids"][0].tolist() == list(range(past, past + new))
    assert min(past, new) > 0
    assert {"": True, "past": past == 6, "sequence": new == 5, "mask": past + new == 9}[steer]
    if total == "past_sequence_length + 1" and steer != "sequence":
        assert new == 1


def test_free_dimensions_get_sizes_that_suit_them(fed):
    pictures = taking(
        nchw=[None, 3, None, None],
        nhwc=["unk__1", "unk__2", "unk__3", 3],
        latent=["n", 4, "h", "w"],
    )
    assert shapes(fed(pictures)) == {
        "nchw": (1, 3, 224, 224),
        "nhwc": (1, 224, 224, 3),
        "latent": (1, 4, 32, 32),
    }
    halves = taking(a=["2*s0", 3], b=["(s0//2) + 1", "floor(s1/2)"])
    assert shapes(fed(halves, "--shape", "a=12,3", "--dim", "s1=9"))["b"] == (4, 4)


def test_weights_decide_the_sizes_that_they_leave_no_choice_about(fed):
    text = """g (float[b,c,h,w] image, float[b,k] x) => (float[] y, float[] z) {
        p = Conv<strides=[8,8]>(image, patch) r = Reshape(p, shape)
        t = Transpose<perm=[0,2,1]>(r) y = Add(t, positions) z = MatMul(x, m) }"""
    weights = {"patch": random_array(6, 2, 8, 8), "positions": random_array(1, 25, 6)}
    weights |= {"shape": [0, 6, -1], "m": random_array(11, 2)}
    assert shapes(fed(text, weights=weights)) == {"image": (1, 2, 40, 40), "x": (1, 11)}


def test_audio_gets_a_rate_and_lengths(fed):
    inputs = fed(taking(audio=["b", "n"], lengths=(np.int64, ["b"])), "--dim", "b=4")
    assert inputs["audio"].shape == (4, 16000)
    assert inputs["lengths"].max() == 16000
    assert inputs["lengths"].min() > 0
    voice = fed(taking(input=[None, None], state=[2, None, 128], sr=(np.int64, [])))
    assert (voice["sr"], voice["input"].shape, voice["state"].shape) == (
        16000,
        (1, 512),
        (2, 1, 128),
    )


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("float[6,4] x, int64[3] s", "y = Reshape(x, s)"),
        ("float[3,1] x, int64[2] s", "y = Expand(x, s)"),
        ("float[1,2,4,4] x, float[4] s", 'y = Resize(x, "", s)'),
        ("float[1,2,4,4] x, int64[4] s", 'y = Resize(x, "", "", s)'),
        ("float[2,2] x, int64[1] k", "y, i = TopK(x, k)"),
        (
            "float[9,9] x, int64[2] a, int64[2] b, int64[2] c, int64[2] d",
            "y = Slice(x, a, b, c, d)",
        ),
        ("float[3,3] x, int64[2] r, int64[4] p", "t = Tile(x, r) y = Pad(t, p)"),
        ("float[7] x, int64[3] s", "y, u, v = Split(x, s)"),
        ("float a, float b, float c", "y = Range(a, b, c)"),
        ("int32[99] a, int32[99] b", "q = Div(a, b) y = Cast<to=1>(q)"),
        ("float[99] a, float[99] b", "l = Log(a) c = Acos(b) y = Add(l, c)"),
        ("float[5,3] x, int64[4,2] i", "y = GatherND(x, i)"),
        ("float[4,3] x, int64[4] t", 'y = SoftmaxCrossEntropyLoss<reduction="none">(x, t)'),
        (
            "float[5,2,3] x, float[1,4,3] w, float[1,4,4] r, int32[2] n",
            'y = RNN<hidden_size=4>(x, w, r, "", n)',
        ),
    ],
)
def test_operands_get_values_that_their_operator_takes(tmp_path, inputs, body):
    path = save(tmp_path / "m.onnx", parse_model(f"g ({inputs}) => (float[] y) {{ {body} }}"))
    assert cli("run", path).stderr == ""


def test_scattered_indices_do_not_repeat(fed):
    text = "g (float[8] x, int64[8] i, float[8] u) => (float[8] y) { y = ScatterElements(x, i, u) }"
    assert sorted(fed(text)["i"]) == list(range(8))


def test_a_range_sets_the_values(fed):
    model = taking(x=[500], n=(np.int8, [500]))
    inputs = fed(model, "--range", "x=-3:-2.5", "--range", "n=125:999")
    assert -3 <= inputs["x"].min() < -2.95
    assert -2.55 < inputs["x"].max() <= -2.5
    assert set(inputs["n"]) == {125, 126, 127}


PAIR = {"a": ["batch", 3], "b/c:0": (np.int32, ["batch", "k"])}


def test_given_inputs_go_by_name_or_position_and_fix_the_symbols(fed, tmp_path):
    a, b = random_array(5, 3), np.arange(10, dtype=np.int32).reshape(5, 2)
    (tmp_path / "dump").mkdir()
    save(tmp_path / "dump/b_c_0.npy", b)
    first, second = save(tmp_path / "a=1.npy", a), save(tmp_path / "b.npy", b)
    a.tofile(tmp_path / "a.bin")
    for flags in (
        ["-i", first, "-i", second],
        ["-i", f"b/c:0={second}", "-i", f"a={first}"],
        ["-i", tmp_path / "dump", "-i", first],
        ["-i", save(tmp_path / "both.npz", {"arr_0": a, "arr_1": b})],
        ["-i", tmp_path / "a.bin", "-i", second],
    ):
        np.testing.assert_equal(fed(taking(**PAIR), *flags), {"a": a, "b/c:0": b})
    assert fed(taking(**PAIR), "-i", tmp_path / "a.bin")["b/c:0"].shape[0] == 5


def test_another_type_is_converted_with_a_note(tmp_path):
    given = {"a": np.full((1, 3), 0.1), "b/c:0": np.int64([[7, -7]])}
    path = save(tmp_path / "m.onnx", taking(**PAIR))
    result = cli("run", path, "-i", save(tmp_path / "in.npz", given), "-o", tmp_path / "out.npz")
    assert 'input "a" is given as float64, and was converted to float32' in result.stderr
    out = np.load(tmp_path / "out.npz")
    assert out["ya"].tobytes() == np.float32([0.1] * 3).tobytes()
    assert out["yb/c:0"].tobytes() == np.int32([7, -7]).tobytes()


LISTING = 'the model takes "a" float32[batch,3], "b/c:0" int32[batch,k]'


@pytest.mark.parametrize(
    ("given", "flags", "message"),
    [
        ({"z": [1.0]}, [], f'there is no input "z"; {LISTING}'),
        ({"a": np.ones((2, 4))}, [], f'input "a" has the wrong shape [2,4]; {LISTING}'),
        ({"a": np.ones(3)}, [], "wrong shape [3]"),
        ({f"arr_{i}": np.ones((1, 3)) for i in range(3)}, [], "too many inputs"),
        ({"b/c:0": [[2**40]]}, [], "cannot hold 1099511627776"),
        ({"b/c:0": [[0.5]]}, [], "cannot hold 0.5"),
        ({"a": [[1e300, 0, 0]]}, [], "cannot hold"),
        ({"a": [[2**24 + 1, 0, 0]]}, [], "cannot hold 16777217"),
        ({"a": [["x", "y", "z"]]}, [], "given as string"),
        ({"a": np.ones((2, 3))}, ["--dim", "batch=3"], "--dim says batch=3"),
        ({"a": np.ones((2, 3))}, ["--shape", "a=1,3"], "--shape says [1,3]"),
        ({}, ["--shape", "a=1,4"], "wrong shape [1,4]"),
        ({}, ["--shape", "1,3"], "NAME="),
        ({}, ["--shape", "a=1,,3"], "--shape takes"),
        ({}, ["--shape", "a=-1,3"], "--shape takes"),
        ({}, ["--dim", "bach=2"], 'they have "batch", "k"'),
        ({}, ["--dim", "batch=1099511627776"], 'input "a"'),
        ({}, ["--range", "a=2:1"], "--range takes"),
        ({}, ["--range", "b/c:0=0.2:0.8"], "holds no int32"),
        ({}, ["-i", "z=missing.npy"], 'there is no input "z"'),
        ({}, ["-i", "a=missing.npy"], "missing.npy"),
    ],
)
def test_a_wrong_input_is_one_clear_line(tmp_path, given, flags, message):
    inputs = ["-i", save(tmp_path / "in.npz", given)] if given else []
    assert message in cli_error("run", save(tmp_path / "m.onnx", taking(**PAIR)), *inputs, *flags)


def test_an_input_without_a_shape_needs_one(fed, tmp_path):
    assert "--shape" in cli_error("run", save(tmp_path / "m.onnx", taking(x=None)))
    assert fed(taking(x=None), "--shape", "2x5")["x"].shape == (2, 5)
