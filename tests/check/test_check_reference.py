"""`check` against another model, at any precision, and against a recording."""

import numpy as np
import onnx
import pytest

from support import faults, zoo
from support.helpers import cli_error, cli_json, parse_model, random_array, run_ort, save
from support.quantising import lowered
from support.reports import culprits, noted
from support.small_models import graph


@pytest.fixture
def against(tmp_path):
    def run(model, reference, *flags, status=1):
        paths = save(tmp_path / "model.onnx", model), save(tmp_path / "reference.onnx", reference)
        return cli_json("check", paths[0], "--against", paths[1], *flags, status=status)

    return run


DENSE = {"w": random_array(16, 16) / 2, "v": random_array(16, 16, seed=1) / 4}
NUMBERS = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}


def test_gelu_in_five_nodes_and_in_one(against):
    def five(erf):
        steps = f"d = Div h root; e = {erf} d; a = Add e one; m = Mul h a; g = Mul m half"
        return graph(f"h = MatMul x w; {steps}; y = MatMul g v", DENSE | NUMBERS)

    one = graph("p = MatMul x w; gelu = Gelu p; y = MatMul gelu v", DENSE)
    assert against(five("Erf"), one, status=0)["notes"] == []
    assert against(one, five("Erf"), status=0)["notes"] == []
    (culprit,) = against(five("Tanh"), one)["culprits"]
    assert (culprit["nodes"], culprit["reference_nodes"]) == (["e"], ["gelu"])
    assert culprits(against(one, five("Tanh"))) == [["gelu"]]


def test_a_wrong_epsilon_inside_a_spelled_out_layer_norm(against):
    weights = DENSE | {"g": random_array(16), "axes": np.array([-1]), "e": np.float32(1e-2)}
    spelled = graph(
        "m = ReduceMean x axes; d = Sub x m; s = Mul d d; q = ReduceMean s axes; a = Add q e;"
        "r = Sqrt a; n = Div d r; t = Mul n g; y = MatMul t v",
        weights,
    )
    assert culprits(
        against(spelled, graph("n = LayerNormalization x g; y = MatMul n v", weights))
    ) == [["a"]]


@pytest.mark.parametrize("trained", [True, False], ids=["trained", "nearly-identity"])
def test_batch_norm_folded_on_one_side(against, trained):
    w, v = random_array(8, 4, 3, 3), random_array(4, 8, 1, 1, seed=1)
    scale, bias, mean, root = (
        trained * random_array(8, seed=s) / 4 + base for s, base in enumerate([1, 0, 0, 1])
    )
    factor = scale / np.sqrt(root**2 + np.float32(1e-5))
    shape = (1, 4, 9, 9)
    folded = graph(
        "c = Conv x w b; r = Relu c; y = Conv r v",
        {"w": w * factor[:, None, None, None], "b": bias - mean * factor, "v": v},
        shape,
    )

    def apart(epsilon):
        weights = {"w": w, "s": scale, "b": bias, "m": mean, "q": root**2, "v": v}
        return graph(
            f"c = Conv x w; n = BatchNormalization c s b m q epsilon={epsilon};"
            "r = Relu n; y = Conv r v",
            weights,
            shape,
        )

    against(folded, apart(1e-5), status=0)
    against(apart(1e-5), folded, status=0)
    (culprit,) = against(apart(1e-3), folded)["culprits"]
    assert culprit["nodes"] == ["n"]
    assert "epsilon=1e-05" in culprit["fix"]


def test_faults_in_parallel_branches_leave_their_join_innocent(against):
    text = "a = MatMul x w; b = MatMul x v; s = Add a b; y = Tanh s"
    report = against(
        graph(text, {name: w * 1.001 for name, w in DENSE.items()}), graph(text, DENSE)
    )
    assert culprits(report) == [["a"], ["b"]]


def test_a_scale_moved_across_many_layers_is_no_fault(against):
    def chain(factor):
        weights = {f"w{i}": random_array(16, 16, seed=i) / 3 for i in range(30)}
        weights["w0"] *= factor
        weights["w29"] /= factor
        layers = [
            f"m{i} = MatMul {f'r{i - 1}' if i else 'x'} w{i}; r{i} = LeakyRelu m{i} alpha=0.5"
            for i in range(30)
        ]
        return graph(";".join([*layers, "y = Neg r29"]), weights)

    assert against(chain(4), chain(1), status=0)["culprits"] == []


def test_a_fault_that_fades_before_the_output_is_named(against):
    def network(activation):
        lines = ["t0 = Identity x"]
        for k in range(12):
            lines += [f"m{k} = MatMul t{k} w", f"a{k} = Add m{k} b"]
            lines += [f"t{k + 1} = {activation if k == 1 else 'Tanh'} a{k}"]
        weights = {"w": DENSE["w"] / 12, "b": random_array(16, seed=2)}
        return graph(";".join([*lines, "y = Neg t12"]), weights)

    report = against(network("Softsign"), network("Tanh"))
    assert report["outputs"][0]["agrees"]
    assert culprits(report) == [["t2"]]


def test_a_roll_that_does_not_roll_is_its_concats_fault(against):
    def network(parts):
        ends = {name: np.array([at]) for name, at in [("zero", 0), ("two", 2), ("end", 4)]}
        return graph(
            "h = MatMul x w; head = Slice h zero two; tail = Slice h two end;"
            f"rolled = Concat {parts} axis=0; t = Tanh rolled; y = MatMul t v",
            DENSE | ends,
        )

    assert culprits(against(network("head tail"), network("tail head"))) == [["rolled"]]


def test_a_wrong_shape_is_the_reshapes_fault(against):
    def model(*middle):
        weights = DENSE | {"s": np.array(middle), "back": np.array([4, 16])}
        return graph(
            "h = Tanh x; r = Reshape h s; t = Transpose r perm=[0,2,1];"
            "b = Reshape t back; y = MatMul b v",
            weights,
        )

    assert culprits(against(model(4, 2, 8), model(4, 8, 2))) == [["r"]]


@pytest.mark.parametrize(
    ("right", "wrong", "fix"),
    [
        ("Sub h x", "Sub x h", "operands swapped"),
        ("Softmax h axis=1", "Softmax h axis=0", "axis=1"),
        ("Transpose h perm=[1,0]", "Transpose h perm=[0,1]", "perm=[1,0]"),
        ("Relu h", "Elu h", None),
        ("Add h one", "Add h half", "half=1"),
        ("Mul h row", "Mul h other", "other"),
    ],
)
def test_a_wrong_step_is_named_and_cured_where_an_edit_can(against, right, wrong, fix):
    weights = (
        DENSE | NUMBERS | {"row": np.ones(16, "f4"), "other": 1 + (np.arange(16) == 3).astype("f4")}
    )
    models = (
        graph(f"h = MatMul x w; n = {step}; y = MatMul n v", weights, (16, 16))
        for step in (wrong, right)
    )
    (culprit,) = against(*models)["culprits"]
    assert culprit["nodes"] == culprit["reference_nodes"] == ["n"]
    assert fix in culprit["fix"] if fix else culprit["fix"] is None


def test_ports_pair_by_position_with_a_note(against):
    ours = parse_model("g (float[40] a, float[40] b) => (float[40] c) { c = Sub(a, b) }")
    theirs = parse_model("g (float[40] p, float[40] q) => (float[40] r) { r = Sub(p, q) }")
    assert noted(against(ours, theirs, status=0)) == [[], []]
    assert noted(against(ours, ours, status=0)) == []


def test_an_output_that_is_only_passed_through_is_compared(against):
    ours = parse_model("g (float[40] x) => (float[40] x) { }")
    against(
        ours, parse_model("g (float[40] x) => (float[40] y) { y = Relu(x) }"), "--engine", "sim"
    )


@pytest.mark.parametrize("holder", ["If", "Loop"])
def test_a_fault_inside_a_body_is_named_there(against, holder):
    def model(op):
        steps = f"p = MatMul(s, w)  a = {op}(p)  n = MatMul(a, v)"
        text = {
            "If": f"s = Neg(x)  y = If(yes) <then_branch = t () => (float[4,16] n) {{ {steps} }},"
            "else_branch = e () => (float[4,16] k) { k = Abs(s) }>",
            "Loop": "y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[4,16] s) =>"
            f"(bool on, float[4,16] n) {{ on = Identity(go)  {steps} }}>",
        }[holder]
        made = parse_model(
            f"g (float[4,16] x) => (float[4,16] y) {{ {text} }}",
            DENSE | {"yes": np.bool_(True), "trips": np.int64(3)},
        )
        for inner in made.graph.node[-1].attribute[0].g.node:
            inner.name = inner.output[0]
        return made

    against(model("Tanh"), model("Tanh"), "--engine", "sim", status=0)
    assert culprits(against(model("Softsign"), model("Tanh"))) == [["a"]]


def test_two_models_share_their_random_draws(against):
    def model(op):
        return graph(f"u = RandomNormalLike x; s = Add x u; y = {op} s")

    for flags in ([], ["--engine", "sim"]):
        against(model("Tanh"), model("Tanh"), *flags, status=0)
        assert culprits(against(model("Relu"), model("Tanh"), *flags)) == [["y"]]


def test_the_fault_shows_only_at_another_size(against):
    right = graph("s = Shape x end=1; n = Cast s to=1; y = Div x n", shape=("N", 40))
    frozen = graph("y = Div x one", NUMBERS, shape=("N", 40))
    assert culprits(against(frozen, right)) == [["y"]]
    report = against(frozen, right, "--samples", 3)
    assert culprits(report) == [["y"]]
    assert 0 not in [sample["sample"] for sample in report["failed_samples"]]


# Planted faults, in networks that the benchmark of them does not use or uses with other seeds.


@pytest.mark.parametrize("name", zoo.SMALL)
def test_the_two_exporters_agree(name):
    one, other = (zoo.get(name, exporter) for exporter in zoo.EXPORTERS)
    for model, reference in [(one, other), (other, one)]:
        report = cli_json("check", model.model, "-i", model.inputs, "--against", reference.model)
        assert report["culprits"] == report["notes"] == []


@pytest.mark.parametrize("name", zoo.SMALL)
def test_planted_faults_are_named(name, tmp_path):
    right, other = (zoo.get(name, exporter) for exporter in zoo.EXPORTERS)
    subject = faults.Subject(right.model, right.inputs)
    chosen = faults.choose(subject, "tests")
    assert len(chosen) >= 6
    for fault in chosen:
        model = faults.planted(subject, [fault])
        dump = save(tmp_path / "dump.npz", faults.all_tensors(model, subject.inputs))
        report = cli_json("check", right.model, "-i", right.inputs, "--recording", dump, status=1)
        assert culprits(report) == [[model.graph.node[fault[1]].name]], fault

        model = faults.scrambled(model, 0)
        path = save(tmp_path / "faulty.onnx", model)
        report = cli_json("check", path, "-i", right.inputs, "--against", other.model, status=1)
        assert faults.named(report, {model.graph.node[fault[1]].name}, 3), fault


# Lower precision.


@pytest.mark.parametrize("form", ["float16", "QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("name", ["tiny_cnn", "tiny_bert"])
def test_an_honest_conversion_passes_and_is_ranked(name, form, tmp_path):
    network = zoo.get(name, "torchscript")
    path = save(tmp_path / "low.onnx", lowered(network, form, tmp_path))
    report = cli_json("check", path, "-i", network.inputs, "--against", network.model)
    ranked = [layer for layer in report["layers"] if layer.get("lower_precision")]
    assert ranked
    assert all(0 < layer["own_error"] < 0.2 and layer.get("effect", 0) < 0.5 for layer in ranked)
    assert max(layer.get("effect", 0) for layer in ranked) > 1e-4


@pytest.mark.parametrize("form", ["float16", "QDQ", "QOperator"])
def test_a_fault_is_still_seen_at_lower_precision(form, tmp_path):
    network = zoo.get("tiny_cnn", "torchscript")
    model = lowered(network, form, tmp_path)
    conv = [n for n in model.graph.node if n.op_type.endswith("Conv")][1]
    next(a for a in conv.attribute if a.name == "pads").ints[:] = [0, 0, 2, 2]
    path = save(tmp_path / "low.onnx", model)
    report = cli_json("check", path, "-i", network.inputs, "--against", network.model, status=1)
    assert faults.named(report, {conv.name}, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "form"),
    [("trained_resnet18", "QDQ"), ("trained_resnet18", "QOperator"), ("minilm", "float16")],
)
def test_an_honest_conversion_of_a_trained_network_passes(name, form, tmp_path):
    network = zoo.get(name)
    path = save(tmp_path / "low.onnx", lowered(network, form, tmp_path))
    cli_json("check", path, "-i", network.inputs, "--against", network.model, "--search-time", 0)


@pytest.mark.slow
def test_seven_bit_weights_cost_minilm_what_the_runtime_shows(tmp_path):
    network = zoo.get("minilm")
    path = save(tmp_path / "low.onnx", lowered(network, "dynamic", tmp_path))
    inputs = dict(np.load(network.inputs))
    right, got = (run_ort(file, inputs)["last_hidden_state"] for file in (network.model, path))
    assert np.linalg.norm(got - right) > 0.4 * np.linalg.norm(right)
    flags = "-i", network.inputs, "--against", network.model, "--search-time", 0
    assert cli_json("check", path, *flags, status=1)["blame"] == ["precision"]


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_quantised_fault_gets_a_reproducer(form, tmp_path):
    network = zoo.get("tiny_cnn", "torchscript")
    model = lowered(network, form, tmp_path)
    conv = [n for n in model.graph.node if n.op_type.endswith("Conv")][1]
    next(a for a in conv.attribute if a.name == "pads").ints[:] = [0, 0, 2, 2]
    flags = "-i", network.inputs, "--against", network.model, "--reproducer", tmp_path / "bug"
    report = cli_json("check", save(tmp_path / "low.onnx", model), *flags, status=1)
    assert [culprit["reproducer"]["confirmed"] for culprit in report["culprits"]] == [True]
    onnx.checker.check_model(tmp_path / "bug/model.onnx", full_check=True)


@pytest.mark.parametrize(("weight_step", "step"), [(0.15, 0.05), (2**-6, 1.1)])
def test_a_fused_range_answers_for_its_own_rounding_only(against, weight_step, step):
    steps = {"fine": 0.04, "weight_step": weight_step, "step": step}
    fused = graph(
        "q = QuantizeLinear x fine zero;"
        "p = QLinearMatMul q fine zero integers weight_step zero step zero;"
        "y = DequantizeLinear p step zero",
        {name: np.float32(value) for name, value in steps.items()}
        | {"zero": np.uint8(128), "integers": np.rint(DENSE["v"] / weight_step + 128).astype("u1")},
    )
    by_range = step > 1
    report = against(fused, graph("y = MatMul x v", DENSE), status=int(by_range))
    assert max(layer.get("own_error", 0) for layer in report["layers"]) > 0.1
    assert culprits(report) == [["p"]] * by_range


def quantised_dense(read_step=0.05, weight_step=2**-6):
    integers = np.rint(DENSE["v"] * 2**6).astype("i1")
    steps = {"step": 0.05, "read": read_step, "fine": weight_step}
    weights = DENSE | {name: np.float32(step) for name, step in steps.items()}
    return graph(
        "h = MatMul x w; q = QuantizeLinear h step zero; d = DequantizeLinear q read zero;"
        "u = DequantizeLinear integers fine zero; p = MatMul d u; y = Tanh p",
        weights | {"zero": np.int8(0), "integers": integers},
    )


@pytest.mark.parametrize(
    ("steps", "named"), [({}, []), ({"read_step": 0.1}, ["d"]), ({"weight_step": 2**-5}, ["p"])]
)
def test_a_wrong_scale_is_no_rounding(against, steps, named):
    original = graph("h = MatMul x w; p = MatMul h v; y = Tanh p", DENSE)
    report = against(quantised_dense(**steps), original, status=len(named))
    assert [nodes[-1] for nodes in culprits(report)] == named


def test_small_weights_of_one_sign_may_all_round_to_zero(against):
    """Their errors add up, where random ones would cancel."""
    weight = np.full((1024, 8), 0.004, "f4")
    weight[:, 0] = np.linspace(-1, 1.27, 1024)
    weight[:, 1:7] += np.rint(random_array(1024, 6) * 30) / 100
    weights = {"w": weight, "q": np.rint(weight * 100).astype("i1"), "step": np.float32(0.01)}
    model, original = (
        graph(f"a = Abs x; {lines}; y = Neg p", weights, shape=(4, 1024))
        for lines in ("u = DequantizeLinear q step; p = MatMul a u", "p = MatMul a w")
    )
    assert against(model, original, "--engine", "sim", status=0)["culprits"] == []


def test_a_weight_that_was_folded_and_then_quantised_passes(against):
    weight, gain = random_array(8, 3, 3, 3), random_array(8, seed=1) + 4
    mean, variance = random_array(8, seed=2), np.full(8, 3, "f4")
    factor = gain / np.sqrt(variance + 1e-5)
    folded = weight * factor[:, None, None, None]
    step = np.float32(np.abs(folded).max() / 127)
    weights = {"w": weight, "g": gain, "m": mean, "v": variance, "b": mean - mean * factor}
    weights |= {"q": np.rint(folded / step).astype("i1"), "step": step}
    original = graph(
        "c = Conv x w; n = BatchNormalization c g m m v; y = Neg n", weights, (1, 3, 8, 8)
    )
    model = graph("u = DequantizeLinear q step; c = Conv x u b; y = Neg c", weights, (1, 3, 8, 8))
    layers = against(model, original, "--engine", "sim", status=0)["layers"]
    assert layers[0]["own_error"] == pytest.approx(step / 12**0.5 / folded.std(), rel=0.3)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_a_fault_smaller_than_the_quantisation_noise_is_named(form, tmp_path):
    network = zoo.get("tiny_bert", "torchscript")
    model = lowered(network, form, tmp_path)
    erf = next(n for n in model.graph.node if n.op_type == "Erf")
    erf.op_type = "Tanh"
    path = save(tmp_path / "low.onnx", model)
    report = cli_json("check", path, "-i", network.inputs, "--against", network.model, status=1)
    assert culprits(report) == [[erf.name]]


def test_an_output_that_underflows_in_float16_is_honest(against):
    factors = np.ones(16, "f4")
    factors[3] = 1e-30
    model = graph(
        "h = Cast x to=10; m = Mul h k; y = Cast m to=1", {"k": factors.astype(np.float16)}
    )
    assert against(model, graph("y = Mul x k", {"k": factors}), status=0)["culprits"] == []


def test_a_fused_quantised_softmax_may_miss_by_a_step(tmp_path):
    steps = {"step": np.float32(0.03), "fine": np.float32(1 / 255), "middle": np.uint8(128)}
    model = graph(
        "q = QuantizeLinear x step middle; d = DequantizeLinear q step middle; s = Softmax d;"
        "r = QuantizeLinear s fine zero; y = DequantizeLinear r fine zero",
        steps | {"zero": np.uint8(0)},
        shape=(64, 8),
    )
    assert cli_json("check", save(tmp_path / "m.onnx", model))["outputs"][0]["max_abs"] < 1.01 / 255


def test_a_range_calibrated_far_too_narrow_is_named(against):
    weights = DENSE | {"step": np.float32(0.002), "zero": np.int8(0)}
    model = graph(
        "h = MatMul x w; q = QuantizeLinear h step zero;"
        "d = DequantizeLinear q step zero; y = MatMul d v",
        weights,
    )
    report = against(model, graph("h = MatMul x w; y = MatMul h v", DENSE))
    assert (report["blame"], culprits(report)) == (["precision"], [["h", "q"]])


def test_an_overflow_that_the_runtime_hides_is_named(tmp_path):
    """On the CPU, ONNX Runtime runs this chain in float32."""
    model = parse_model("g (float16[40] x) => (float16[40] y) { s = Mul(x, x)  y = Sqrt(s) }")
    inputs = save(tmp_path / "in.npz", {"x": np.linspace(1, 400, 40).astype("f2")})
    report = cli_json("check", save(tmp_path / "m.onnx", model), "-i", inputs, status=1)
    assert (report["blame"], culprits(report)) == (["precision"], [["#0"]])


# Recordings, as other runtimes and chips write them.


def mangle(name):
    return name.replace("/", "_").replace(".", "_")


def channels_last(tensor):
    return np.ascontiguousarray(tensor.transpose(0, 2, 3, 1)) if tensor.ndim == 4 else tensor


STYLES = {
    "mangled": lambda i, name, t: (mangle(name), t),
    "numbered": lambda i, name, t: (f"{i:04}_{mangle(name)}", t),
    "port": lambda i, name, t: (f"{name}:0", t),
    "nhwc": lambda i, name, t: (name, channels_last(t)),
    "flat": lambda i, name, t: (name, t.ravel()),
    "flat-nhwc": lambda i, name, t: (name, channels_last(t).ravel()),
    "float16": lambda i, name, t: (name, t.astype("f2")),
    "nameless": lambda i, name, t: (f"layer{i}", t),
    "nameless-nhwc": lambda i, name, t: (f"layer{i}", channels_last(t)),
}


@pytest.fixture(scope="module")
def recorded():
    """The network, its tensors, those of a chip that pads one Conv wrongly, and its name."""
    network = zoo.get("tiny_cnn", "torchscript")
    subject = faults.Subject(network.model, network.inputs)
    index = [i for i, n in enumerate(subject.model.graph.node) if n.op_type == "Conv"][1]
    wrong = faults.all_tensors(
        faults.planted(subject, [(faults.shifted_pad, index)]), subject.inputs
    )
    order = [n.output[0] for n in subject.model.graph.node if n.output[0] in subject.data]
    tensors = [{name: all_of[name] for name in order} for all_of in (subject.tensors, wrong)]
    return network, *tensors, subject.model.graph.node[index].name


@pytest.mark.parametrize("style", STYLES)
def test_dumps_as_they_come(recorded, style, tmp_path):
    network, right, wrong, guilty = recorded
    for tensors, named in [(right, []), (wrong, [[guilty]])]:
        dump = dict(STYLES[style](i, *item) for i, item in enumerate(tensors.items()))
        words = ["-i", network.inputs, "--recording", save(tmp_path / "dump.npz", dump)]
        report = cli_json("check", network.model, *words, status=len(named))
        assert culprits(report) == named
        assert report["coverage"]["unchecked"] == []
        assert report["blame"] == ["runtime"] * len(named)


@pytest.mark.parametrize(("ending", "dtype"), [("npy", "f4"), ("raw", "f4"), ("bin", "f2")])
def test_a_folder_of_files(recorded, ending, dtype, tmp_path):
    network, right, wrong, guilty = recorded
    for tensors, named in [(right, []), (wrong, [[guilty]])]:
        for name, tensor in tensors.items():
            path, data = tmp_path / f"{mangle(name)}.{ending}", channels_last(tensor).astype(dtype)
            np.save(path, data) if ending == "npy" else data.tofile(path)
        report = cli_json(
            "check", network.model, "-i", network.inputs, "--recording", tmp_path, status=len(named)
        )
        assert culprits(report) == named


def test_polygraphys_json(recorded, tmp_path):
    from polygraphy.comparator import IterationResult, RunResults

    network, _, wrong, guilty = recorded
    results = RunResults()
    results.append(("chip", [IterationResult(wrong, runner_name="chip")]))
    results.save(str(tmp_path / "dump.json"))
    words = ["-i", network.inputs, "--recording", tmp_path / "dump.json"]
    assert culprits(cli_json("check", network.model, *words, status=1)) == [[guilty]]


def test_missing_tensors_make_regions_and_strays_are_listed(recorded, tmp_path):
    network, right, wrong, guilty = recorded
    for tensors, status in [(right, 0), (wrong, 1)]:
        dump = {name: t for name, t in tensors.items() if "Conv" not in name}
        dump["scratch"] = random_array(7)
        words = ["-i", network.inputs, "--recording", save(tmp_path / "dump.npz", dump)]
        report = cli_json("check", network.model, *words, status=status)
        assert report["unpaired"] == ["scratch"]
    assert faults.named(report, {guilty}, 2)


def test_what_follows_the_last_recorded_tensor_is_not_checked(recorded, tmp_path):
    network, right, _, _ = recorded
    dump = save(tmp_path / "dump.npz", dict(list(right.items())[:3]))
    report = cli_json("check", network.model, "-i", network.inputs, "--recording", dump, status=2)
    assert (report["verdict"], report["coverage"]["checked"]) == ("incomplete", 3)


def test_a_recordings_inputs(recorded, tmp_path):
    network, right, _, _ = recorded
    assert "-i" in cli_error(
        "check", network.model, "--dim", "batch=2", "--recording", save(tmp_path / "a.npz", right)
    )
    whole = save(tmp_path / "b.npz", right | dict(np.load(network.inputs)))
    assert cli_json("check", network.model, "--recording", whole)["verdict"] == "match"
    stray = save(tmp_path / "c.npz", {"other": random_array(7)})
    assert "paired" in cli_error("check", network.model, "-i", network.inputs, "--recording", stray)


def test_a_recorded_fault_gets_a_reproducer(recorded, tmp_path):
    network, _, wrong, _ = recorded
    words = ["-i", network.inputs, "--recording", save(tmp_path / "dump.npz", wrong)]
    report = cli_json("check", network.model, *words, "--reproducer", tmp_path / "bug", status=1)
    assert report["culprits"][0]["reproducer"]["confirmed"]
    assert [n.op_type for n in onnx.load(tmp_path / "bug/model.onnx").graph.node] == ["Conv"]
