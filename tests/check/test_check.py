"""`check` of a runtime and of saved outputs: the method, the verdicts and the errors."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from support import zoo
from support.cpus import only_on_x86
from support.helpers import (
    OLD_ORT,
    cli,
    cli_error,
    cli_json,
    make_model,
    node,
    parse_model,
    random_array,
    run_ort,
    save,
)
from support.reports import culprits, noted


def assert_clean(report):
    assert report["verdict"] == "match"
    assert report["culprits"] == report["blame"] == []
    assert [note for note in report["notes"] if "--dim" not in note["detail"]] == []
    assert report["coverage"]["checked"] == report["coverage"]["nodes"] > 0
    assert all(output["agrees"] for output in report["outputs"])


# Shortcuts that give a false match.


def test_negated_scores_are_seen_under_a_mask(check):
    inputs = {"q": random_array(16, 8), "k": random_array(8, 16, seed=1)}
    mask = np.triu(np.full((16, 16), -1e9, "f4"), 1)
    model = make_model(
        [node("MatMul", "q k", "s"), node("Add", "s mask", "y")],
        inputs,
        {"y": None},
        {"mask": mask},
    )
    scores = inputs["q"] @ inputs["k"]
    assert_clean(check(model, inputs, against={"y": scores + mask}))
    assert check(model, inputs, against={"y": -scores + mask}, status=1)["blame"] == ["model"]
    report = check(model, inputs, recording={"s": scores, "y": -scores + mask}, status=1)
    assert culprits(report) == [["Add_y"]]


def test_zeroed_scores_are_seen_beside_box_coordinates(check):
    inputs = {"x": random_array(50, 4)}
    nodes = [node("Mul", "x size", "boxes"), node("Sub", "x shift", "t"), node("Sigmoid", "t", "p")]
    nodes.append(node("Concat", "boxes p", "y", axis=1))
    model = make_model(
        nodes, inputs, {"y": None}, {"size": np.float32(64000), "shift": np.float32(5)}
    )
    right = run_ort(model, inputs)["y"]
    assert_clean(check(model, inputs, against={"y": right}))
    right[:, 4:] = 0
    assert check(model, inputs, against={"y": right}, status=1)["verdict"] == "mismatch"


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize("depth", [64, 4096])
def test_an_all_zero_product_fails_in_16_bits(tmp_path, dtype, depth):
    import onnxprobe

    inputs = {
        "a": random_array(8, depth).astype(dtype),
        "b": random_array(depth, 8, seed=1).astype(dtype),
    }
    model = make_model([node("MatMul", "a b", "y")], inputs, {"y": (dtype, [8, 8])})
    right = (inputs["a"].astype("f4") @ inputs["b"].astype("f4")).astype(dtype)
    for link in ("recording", "against"):
        options = {"inputs": inputs, "engine": "sim"}
        assert onnxprobe.check(model, **options, **{link: {"y": right}}).ok
        zeros = onnxprobe.check(model, **options, **{link: {"y": np.zeros_like(right)}})
        assert zeros.to_dict()["verdict"] == "mismatch"


# Shortcuts that give a false alarm.


def test_the_mean_of_centred_data_passes(check):
    x = random_array(4, 4096) + 3
    model = parse_model("""g (float[4,4096] x) => (float[4,1] y) {
        m = ReduceMean<axes=[1]>(x)  c = Sub(x, m)  y = ReduceMean<axes=[1]>(c) }""")
    centred = x - x.mean(1, keepdims=True)
    assert_clean(check(model, {"x": x}, against={"y": centred.mean(1, keepdims=True)}))


def test_a_laplacian_of_a_smooth_image_passes(check):
    image = np.add.outer(np.linspace(100, 200, 64), np.linspace(0, 55, 64)).astype("f4")
    kernel = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], "f4")[None, None] / 3
    inputs = {"x": image[None, None]}
    assert_clean(
        check(make_model([node("Conv", "x w", "y")], inputs, {"y": None}, {"w": kernel}), inputs)
    )


def test_sigmoid_near_minus_14_passes(check):
    inputs = {"x": np.linspace(-18, -10, 999, dtype="f4")}
    assert_clean(check(make_model([node("Sigmoid", "x", "y")], inputs, {"y": None}), inputs))


def test_a_wide_linear_resize_passes(check):
    inputs = {"x": random_array(1, 1, 3, 1024)}
    resize = node("Resize", ["x", "", "", "sizes"], "y", mode="linear")
    assert_clean(
        check(
            make_model([resize], inputs, {"y": None}, {"sizes": np.array([1, 1, 3, 1531])}), inputs
        )
    )


def test_a_scalar_output_passes_on_every_input(tmp_path):
    """One other run's drift is near zero too often to serve as the yardstick."""
    weights = {
        "w": random_array(8, 4, 3, 3),
        "s": random_array(8, 1, 1, seed=1),
        "v": random_array(1, 8, 6, 6, seed=2),
    }
    model = parse_model(
        """g (float[1,4,8,8] x) => (float y) {
        c = Conv(x, w)  m = Mul(c, s)  t = Tanh(m)  p = Mul(t, v)
        y = ReduceSum<keepdims=0>(p) }""",
        weights,
    )
    report = cli_json("check", save(tmp_path / "m.onnx", model), "--samples", 100)
    assert_clean(report)
    assert report["samples"] == 100


def test_sizes_are_computed_in_the_declared_type(check):
    """In float64, Floor(n * 0.7) is one less for n = 10, 20, ..."""
    model = parse_model(
        """g (float[N] x) => (float[M] y) {
        s = Shape(x)  f = Cast<to=1>(s)  m = Mul(f, share)  r = Floor(m)  e = Cast<to=7>(r)
        h = Slice(x, zero, e)  y = Tanh(h) }""",
        {"share": np.float32(0.7), "zero": np.array([0])},
    )
    for size in (10, 11, 30, 90):
        x = random_array(size)
        kept = int(np.floor(np.float32(size) * np.float32(0.7)))
        assert_clean(check(model, {"x": x}, against={"y": np.tanh(x[:kept])}))


def test_rounding_that_ends_in_infinity_is_named(check):
    model = parse_model("g (float[64] x) => (float[64] y) { s = Sigmoid(x)  y = Log(s) }")
    inputs = {"x": np.linspace(-25, 0, 64, dtype="f4")}
    assert np.isinf(run_ort(model, inputs)["y"]).any()
    report = check(model, inputs, status=1)
    assert (report["blame"], culprits(report)) == (["precision"], [["#1"]])
    assert not report["outputs"][0]["agrees"]


def test_ties_that_a_fusion_breaks_otherwise_are_a_note(check):
    """Each channel sums the same numbers in another order, so all 256 scores are tied."""
    rng = np.random.default_rng(0)
    filters = rng.permuted(np.tile(random_array(64), (256, 1)), axis=1).reshape(256, 64, 1, 1)
    weights = {"w": filters, "g": np.full(256, 1.7, "f4"), "k": np.array([256])}
    nodes = [
        node("Conv", ["x", "w"], "c"),
        node("BatchNormalization", ["c", "g", "g", "g", "g"], "n"),
        node("TopK", ["n", "k"], ["values", "y"], axis=1),
    ]
    model = make_model(nodes, {"x": [1, 64, 1, 1]}, {"y": None}, weights)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    report = check(model, {"x": np.ones((1, 64, 1, 1), "f4")})
    assert report["outputs"][0]["max_abs"] > 100
    assert report["notes"]


def test_a_mask_made_by_subtraction_leaves_the_limits_tight(check):
    inputs = {"s": random_array(4, 16), "keep": (np.arange(16) < 11).astype("f4")}
    model = parse_model(
        """g (float[4,16] s, float[16] keep) => (float[4,16] y) {
        d = Sub(one, keep)  m = Mul(d, lowest)  a = Add(s, m)  y = Softmax(a) }""",
        {"one": np.float32(1), "lowest": np.finfo("f4").min},
    )
    right = run_ort(model, inputs)["y"]
    assert_clean(check(model, inputs, against={"y": right}))
    check(model, inputs, against={"y": right * np.float32(1.001)}, status=1)


# What was not checked is never a match.


def unknown_to_the_simulator():
    nodes = [
        node("Relu", "x", "r"),
        node("Inverse", "r", "i", domain="com.microsoft"),
        node("Tanh", "i", "y"),
    ]
    return make_model(nodes, {"x": [8, 8]}, {"y": [8, 8]}, domains={"com.microsoft": 1})


def test_an_operator_that_the_simulator_lacks_makes_it_incomplete(check):
    inputs = {"x": random_array(8, 8) + 4 * np.eye(8, dtype="f4")}
    report = check(unknown_to_the_simulator(), inputs, status=2)
    assert report["verdict"] == "incomplete"
    assert (report["coverage"]["nodes"], report["coverage"]["checked"]) == (3, 2)
    (unchecked,) = report["coverage"]["unchecked"]
    assert unchecked["node"] == "Inverse_i"
    assert check(unknown_to_the_simulator(), inputs, "--allow-unchecked")["verdict"] == "incomplete"
    assert (
        check(unknown_to_the_simulator(), inputs, "--atol", 1, status=2)["verdict"] == "incomplete"
    )


def test_the_simulator_alone_compares_nothing(check):
    report = check(
        parse_model("g (float[40] x) => (float[40] y) { y = Relu(x) }"),
        None,
        "--engine",
        "sim",
        status=2,
    )
    assert (report["verdict"], report["coverage"]["checked"]) == ("incomplete", 0)


def test_an_output_that_was_not_saved_is_not_checked(check):
    x = random_array(40)
    model = parse_model("g (float[40] x) => (float[40] y, float[40] z) { y = Relu(x)  z = Neg(x) }")
    report = check(model, {"x": x}, against={"y": np.maximum(x, 0)}, status=2)
    assert [output["agrees"] for output in report["outputs"]] == [True, False]


def test_limits_that_accept_anything_prove_nothing(check):
    """Sixty rounds of the logistic map turn any rounding into any value."""
    nodes = []
    for i in range(60):
        nodes += [
            node("Sub", f"one x{i}", f"c{i}"),
            node("Mul", f"x{i} c{i}", f"p{i}"),
            node("Mul", f"p{i} rate", f"x{i + 1}"),
        ]
    inputs = {"x0": np.random.default_rng(0).uniform(0.1, 0.9, 200).astype("f4")}
    model = make_model(
        nodes, inputs, {"x60": None}, {"one": np.float32(1), "rate": np.float32(3.9)}
    )
    assert_clean(check(model, inputs))
    report = check(model, inputs, against={"x60": np.full(200, 0.5, "f4")}, status=None)
    assert report["verdict"] != "match"


def test_all_invalid_nodes_are_listed(check):
    weights = {"w": random_array(4, 4, 1, 1), "b": random_array(16)}
    nodes = [node("Conv", "x w b", "c"), node("Relu", "c", "r"), node("Conv", "r w b", "y")]
    report = check(make_model(nodes, {"x": [1, 4, 5, 5]}, {"y": None}, weights), status=1)
    assert culprits(report) == [["Conv_c"], ["Conv_y"]]
    assert report["blame"] == ["model"]


@pytest.mark.parametrize("engine", ["ort", "sim"])
def test_a_wrongly_declared_type_is_the_files_fault(check, engine):
    model = parse_model("g (float[40] x) => (float[1] y) { r = Relu(x)  y = ArgMax(r) }")
    report = check(model, None, "--engine", engine, status=1)
    assert (report["blame"], culprits(report)) == (["model"], [["#1"]])


@only_on_x86  # others do not trap on a division by zero
def test_a_crash_of_the_runtime_is_narrowed_to_its_node(check):
    inputs = {"a": np.arange(40), "b": np.arange(40)}
    nodes = [node("Abs", "a", "p"), node("Mod", "p b", "q"), node("Neg", "q", "y")]
    model = make_model(nodes, inputs, {"y": (np.int64, [40])})
    report = check(model, inputs, "--ort-library", OLD_ORT, status=1)
    assert culprits(report) == [["Mod_q"]]
    assert report["blame"] == ["runtime"]
    assert report["coverage"]["checked"] == 3


def test_a_hang_of_the_runtime_is_narrowed_to_its_node(check):
    """Inverting this matrix takes the runtime many seconds."""
    inverse = node("Inverse", "r", "i", domain="com.microsoft")
    inputs = {"x": random_array(4000, 4000)}
    model = make_model(
        [node("Relu", "x", "r"), inverse], inputs, {"i": None}, domains={"com.microsoft": 1}
    )
    report = check(model, inputs, "--timeout", 0.7, "--threads", 1, status=1)
    assert culprits(report) == [["Inverse_i"]]


# Bodies, functions and random draws.


def test_each_trip_of_a_loop_and_only_the_branch_taken(check):
    model = parse_model(
        """g (float[4,16] x, bool flag) => (float[4,16] y) {
        h = Loop(trips, yes, x) <body = step (int64 i, bool go, float[4,16] s)
            => (bool on, float[4,16] n) {
            on = Identity(go)  p = MatMul(s, w)  n = Tanh(p) }>
        y = If(flag) <then_branch = a () => (float[4,16] t) { t = Exp(h) },
                      else_branch = b () => (float[4,16] e) { m = Neg(h)  e = Abs(m) }> }""",
        {"w": random_array(16, 16) / 4, "trips": np.int64(5), "yes": np.bool_(True)},
    )
    report = check(model, {"x": random_array(4, 16), "flag": np.bool_(True)})
    assert_clean(report)
    assert report["coverage"]["nodes"] == 6
    assert len(report["coverage"]["not_executed"]) == 2
    assert check(model, None, "--samples", 2)["coverage"]["not_executed"] == []


def test_a_local_function_is_checked_inside(check):
    body = [helper.make_node("Tanh", ["a"], ["t"]), helper.make_node("Mul", ["a", "t"], ["b"])]
    function = helper.make_function(
        "mine", "Gate", ["a"], ["b"], body, [helper.make_opsetid("", 17)]
    )
    model = make_model(
        [node("Gate", "x", "y", domain="mine")],
        {"x": [40]},
        {"y": [40]},
        domains={"mine": 1},
        functions=[function],
    )
    report = check(model)
    assert_clean(report)
    assert report["coverage"]["nodes"] == 3


def test_what_follows_a_random_draw_is_judged(check):
    nodes = [
        node("RandomUniformLike", "x", "u", low=2.0, high=3.0),
        node("MatMul", "u x", "p"),
        node("Tanh", "p", "y"),
    ]
    model = make_model(nodes, {"x": [8, 8]}, {"y": [8, 8]})
    assert_clean(check(model))
    report = check(model, {"x": random_array(8, 8)}, against={"y": random_array(8, 8)}, status=2)
    assert report["coverage"]["unchecked"][0]["node"] == "RandomUniformLike_u"


def test_sequences_and_strings_as_outputs(check):
    nodes = [
        node("Tanh", "x", "t"),
        node("SplitToSequence", "t", "s"),
        node("Cast", "k", "text", to=TensorProto.STRING),
    ]
    inputs = {"x": random_array(4, 10), "k": np.arange(5)}
    model = make_model(nodes, inputs, {"text": (object, [5])})
    model.graph.output.append(helper.make_tensor_sequence_value_info("s", TensorProto.FLOAT, None))
    assert_clean(check(model, inputs))


# Samples.


def test_samples_find_a_size_that_tracing_froze(check):
    model = parse_model(
        "g (float[N,40] x) => (float[1,40] y) { y = Reshape(x, shape) }",
        {"shape": np.array([1, 40])},
    )
    assert check(model)["verdict"] == "match"
    report = check(model, None, "--samples", 3, status=1)
    assert culprits(report) == [["#0"]]
    assert report["culprits"][0]["sample"] == report["failed_samples"][0]["sample"] > 0


def test_a_few_generated_numbers_are_not_trusted_to_have_both_signs(check):
    elu, relu = (
        parse_model(f"g (float[N,3] x) => (float[N,3] y) {{ n = Neg(x)  y = {op}(n) }}")
        for op in ("Elu", "Relu")
    )
    for seed in range(8):
        assert culprits(check(elu, None, "--seed", seed, against=relu, status=1)) == [["#1"]]


# Saved outputs and fixed tolerances.


@pytest.fixture
def large_values():
    inputs = {"x": random_array(16, 512)}
    w = random_array(512, 16, seed=1) * 20
    model = make_model([node("MatMul", "x w", "y")], inputs, {"y": None}, {"w": w})
    return model, inputs, (inputs["x"].astype("f8") @ w).astype("f4")


def test_a_tolerance_that_fails_on_rounding_alone_says_so(check, large_values):
    model, inputs, right = large_values
    report = check(model, inputs, "--decimal", 5, against={"y": right}, status=1)
    assert (report["blame"], report["culprits"]) == (["precision"], [])
    assert noted(report) == [[]]
    assert check(model, inputs, "--decimal", 2, against={"y": right})["verdict"] == "match"


@pytest.mark.parametrize(
    ("atol", "rtol"), [(0.5, 0), (0.2, 0), (0.01, 1e-3), (0.31, 1e-5), (0.1, 1)]
)
def test_tolerances_mean_what_numpy_means(check, large_values, atol, rtol):
    model, inputs, right = large_values
    saved = right + np.float32(0.3)
    passes = np.allclose(run_ort(model, inputs)["y"], saved, atol=atol, rtol=rtol)
    report = check(
        model, inputs, "--atol", atol, "--rtol", rtol, against={"y": saved}, status=int(not passes)
    )
    assert report["outputs"][0]["agrees"] == passes
    assert report["outputs"][0]["max_abs"] == pytest.approx(0.3, abs=0.01)


def test_outputs_pair_by_position_with_a_note(check, large_values):
    model, inputs, right = large_values
    assert noted(check(model, inputs, against={"logits": right})) == [[]]
    assert noted(check(model, inputs, against={"y": right})) == []


def test_values_that_are_not_finite_must_match_in_kind_and_place(check):
    x = np.array([-1, 0, 1, np.inf] * 10, "f4")
    model = parse_model("g (float[40] x) => (float[40] y) { y = Log(x) }")
    with np.errstate(all="ignore"):
        right = np.log(x)
    assert check(model, {"x": x}, against={"y": right})["verdict"] == "match"
    for place, value in [(0, 0), (0, -np.inf), (1, np.inf), (1, -1e30), (2, np.nan), (3, np.nan)]:
        wrong = right.copy()
        wrong[place] = value
        check(model, {"x": x}, against={"y": wrong}, status=1)


def test_large_integers_are_compared_exactly(check):
    x = np.arange(40) + 2**62
    model = make_model([node("Neg", "x", "y")], {"x": x}, {"y": x})
    check(model, {"x": x}, against={"y": -x})
    check(model, {"x": x}, against={"y": 1 - x}, status=1)
    check(model, {"x": x}, "--atol", 0, "--rtol", 0, against={"y": 1 - x}, status=1)


def test_one_wrong_convention_in_several_nodes_is_cured_at_once(check):
    def model(mode):
        nodes = []
        for i in range(3):
            nodes.append(
                node(
                    "Resize",
                    [f"t{i}", "", "scales"],
                    f"r{i}",
                    mode="linear",
                    coordinate_transformation_mode=mode,
                )
            )
            nodes.append(node("Tanh", f"r{i}", f"t{i + 1}"))
        return make_model(
            nodes, {"t0": [1, 1, 5, 5]}, {"t3": None}, {"scales": np.array([1, 1, 2, 2], "f4")}
        )

    inputs = {"t0": random_array(1, 1, 5, 5)}
    saved = run_ort(model("align_corners"), inputs)
    report = check(model("half_pixel"), inputs, against=saved, status=1)
    assert culprits(report) == [["Resize_r0", "Resize_r1", "Resize_r2"]]
    assert "coordinate_transformation_mode=align_corners" in report["culprits"][0]["fix"]
    assert (
        culprits(check(model("half_pixel"), inputs, "--search-time", 0, against=saved, status=1))
        == []
    )


def test_a_test_data_folder_brings_its_inputs(tmp_path):
    network = zoo.get("four_inputs")
    cli("run", network.model, "-i", network.inputs, "-o", f"{tmp_path}/case/")
    assert_clean(cli_json("check", network.model, "--against", tmp_path / "case"))


# Errors.


def test_saved_outputs_without_their_inputs_are_no_mismatch():
    network = zoo.get("tiny_cnn")
    assert "-i" in cli_error("check", network.model, "--against", network.outputs)


def test_broken_files_get_one_line(tmp_path):
    whole = zoo.get("tiny_cnn").model.read_bytes()
    (tmp_path / "empty.onnx").write_bytes(b"")
    (tmp_path / "cut.onnx").write_bytes(whole[: len(whole) // 2])
    for name, cause in [("absent", "No such file"), ("empty", "empty"), ("cut", "truncated")]:
        path = tmp_path / f"{name}.onnx"
        for words in ([path], [zoo.get("tiny_cnn").model, "--against", path]):
            message = cli_error("check", *words)
            assert f"{name}.onnx" in message
            assert cause in message.replace(f"{name}.onnx", "")


def test_wrong_inputs_get_one_line(tmp_path):
    model = zoo.get("tiny_cnn").model
    misnamed = save(
        tmp_path / "a.npz", {"image": random_array(1, 3, 32, 32), "other": random_array(2)}
    )
    assert "image" in cli_error("check", model, "-i", misnamed)
    misshapen = save(tmp_path / "b.npz", {"input": random_array(1, 32, 32, 3)})
    assert "[1,32,32,3]" in cli_error("check", model, "-i", misshapen)


def test_a_model_that_the_runtime_refuses_is_an_error(tmp_path):
    model = parse_model(
        "g (double[1,1,8,8] x) => (double[1,1,7,7] y) { y = LpPool<kernel_shape=[2,2]>(x) }"
    )
    assert "LpPool" in cli_error("check", save(tmp_path / "m.onnx", model), "--allow-unchecked")


def test_constant_outputs_get_a_warning(tmp_path):
    model = parse_model("g (float[40] x) => (float[40] y) { y = Sub(x, x) }")
    assert "warning" in cli("check", save(tmp_path / "m.onnx", model)).stderr


# Real networks.


def check_network(name, exporter):
    network = zoo.get(name, exporter)
    assert_clean(cli_json("check", network.model))
    assert_clean(
        cli_json("check", network.model, "-i", network.inputs, "--against", network.outputs)
    )


@pytest.mark.parametrize("exporter", zoo.EXPORTERS)
@pytest.mark.parametrize("name", zoo.SMALL)
def test_small_networks_pass(name, exporter):
    check_network(name, exporter)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["resnet50", "mobilenet_v3_large", "vit_b_16", "minilm", "trained_resnet18"]
)
def test_large_networks_pass(name):
    check_network(name, "dynamo")


@pytest.mark.slow
def test_five_decimals_fail_a_right_resnet50_on_rounding_alone():
    network = zoo.get("resnet50")
    words = ["-i", network.inputs, "--against", network.outputs, "--decimal", 5]
    report = cli_json("check", network.model, *words, status=1)
    assert (report["blame"], report["culprits"]) == (["precision"], [])
