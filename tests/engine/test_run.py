"""`run` on ONNX Runtime, against that runtime's own Python binding."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import onnxprobe
from support.helpers import (
    NEW_ORT,
    OLD_ORT,
    ONNX_TEST_DATA,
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

X = {"x": random_array(2, 40)}
WEIGHTS = {"w": random_array(40, 40, seed=1), "v": random_array(40, 40, seed=2)}


def network():
    nodes = [node("MatMul", "x w", "a"), node("Tanh", "a", "b"), node("MatMul", "b v", "y")]
    return make_model(nodes, {"x": ["batch", 40]}, {"y": ["batch", 40]}, WEIGHTS)


def outputs_of(path, inputs, *flags):
    folder = path.parent
    cli("run", path, "-i", save(folder / "in.npz", inputs), "-o", folder / "out.npz", *flags)
    return dict(np.load(folder / "out.npz"))


def assert_runs_like_the_network(path, library):
    (result,) = outputs_of(path, {"arr_0": X["x"]}, "--ort-library", library).values()
    np.testing.assert_allclose(result, run_ort(network(), X)["y"], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("level", ["none", "all"])
def test_outputs_are_bit_for_bit_those_of_the_binding(tmp_path, level):
    nodes = [
        node("Conv", "x w", "c", pads=[1, 1, 1, 1]),
        node("BatchNormalization", "c s b m s", "n"),
        node("Relu", "n", "y"),
    ]
    weights = {name: np.abs(random_array(16, seed=i)) + 0.1 for i, name in enumerate("sbm")}
    x = {"x": random_array(1, 16, 20, 20)}
    model = make_model(nodes, x, {"y": None}, {"w": random_array(16, 16, 3, 3), **weights})
    result = outputs_of(save(tmp_path / "m.onnx", model), x, "--ort-level", level, "--threads", 1)
    assert np.array_equal(result["y"], run_ort(model, x, optimise=level == "all")["y"])
    assert not np.array_equal(result["y"], run_ort(model, x, optimise=level != "all")["y"])


def listed_as_inputs(model):
    model.graph.input.extend(helper.make_tensor_value_info(name, 1, [40, 40]) for name in WEIGHTS)


@pytest.mark.parametrize("spelling", ["名字".encode(), b"\xff\xfe<a> ", b"a\0b\0c\0"])
def test_names_of_any_bytes(tmp_path, ort_library, spelling):
    nodes = [node("MatMul", "QQQQQQx w", "a"), node("Tanh", "a", "b", name="QQQQQQ")]
    nodes.append(node("MatMul", "b v", "QQQQQQy"))
    model = make_model(nodes, {"QQQQQQx": [2, 40]}, {"QQQQQQy": [2, 40]}, WEIGHTS)
    path, result = tmp_path / "m.onnx", tmp_path / "y.npy"
    path.write_bytes(model.SerializeToString().replace(b"QQQQQQ", spelling))
    x = save(tmp_path / "x.npy", X["x"])
    for command, flags in (("run", []), ("trace", ["--select", "index=2"])):
        cli_json(command, path, "-i", x, "-o", result, "--ort-library", ort_library, *flags)
        np.testing.assert_allclose(np.load(result), run_ort(network(), X)["y"], atol=1e-5)


def test_a_model_from_bytes_and_one_whose_file_was_replaced(tmp_path, ort_library):
    path = save(tmp_path / "m.onnx", network())
    models = [onnxprobe.load(path), path.read_bytes()]
    other = network()
    other.graph.initializer[0].raw_data = bytes(6400)
    save(tmp_path / "other.onnx", other).replace(path)
    for model in models:
        result = onnxprobe.trace(model, X, ort_library=ort_library)
        np.testing.assert_allclose(result["y"], run_ort(network(), X)["y"], atol=1e-5)


def test_a_weight_that_is_also_an_input_can_be_overridden(tmp_path, ort_library):
    model = network()
    listed_as_inputs(model)
    inputs = {**X, "w": WEIGHTS["v"]}
    result = outputs_of(save(tmp_path / "m.onnx", model), inputs, "--ort-library", ort_library)
    np.testing.assert_allclose(result["y"], run_ort(model, inputs)["y"], atol=1e-5)


def test_a_newer_ir_version_runs_with_a_warning(tmp_path, ort_library):
    model = network()
    model.ir_version = 99
    path = save(tmp_path / "m.onnx", model)
    assert_runs_like_the_network(path, ort_library)
    assert "IR version 99" in cli("run", path, "--ort-library", ort_library).stderr


def test_the_deployed_session_believes_a_stale_value_info_as_the_binding_does(tmp_path):
    model = parse_model(
        "g (float[N,3] x) => (int64[2] s) <float[1,3] t> { t = Tanh(x) s = Shape(t) }"
    )
    x = {"x": random_array(4, 3)}
    path = save(tmp_path / "m.onnx", model)
    assert outputs_of(path, x)["s"].tolist() == run_ort(model, x, True)["s"].tolist() == [1, 3]
    assert outputs_of(path, x, "--ort-level", "none")["s"].tolist() == [4, 3]


TYPES = [np.float16, np.float64, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32]
TYPES += [np.int64, np.uint64, np.bool_, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
TYPES += [ml_dtypes.float8_e5m2, ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]


@pytest.mark.parametrize("count", [0, 5, 20001])
@pytest.mark.parametrize(
    ("library", "types"),
    [(OLD_ORT, TYPES), (NEW_ORT, [*TYPES, ml_dtypes.float8_e8m0fnu])],
    ids=["ort-1.24.2", "ort-newest"],
)
def test_every_element_type_crosses_both_ways(library, types, count):
    nodes, inputs = [], {}
    pattern = np.arange(count) % 3 % 2 + 0.0
    for index, kind in enumerate(types):
        inputs[f"x{index}"] = (pattern + (kind is ml_dtypes.float8_e8m0fnu)).astype(kind)
        number = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        nodes.append(node("Cast", f"x{index}", f"wide{index}", to=onnx.TensorProto.FLOAT))
        nodes.append(node("Cast", f"wide{index}", f"y{index}", to=number))
    outputs = {f"y{index}": x for index, x in enumerate(inputs.values())}
    model = make_model(nodes, inputs, outputs, opset=25)
    result = onnxprobe.trace(model, inputs, ort_library=library)
    for index, x in enumerate(inputs.values()):
        assert result[f"y{index}"].dtype == x.dtype
        assert np.array_equal(result[f"wide{index}"], x.astype(np.float32))
        assert np.array_equal(result[f"y{index}"], x)


def test_strings_maps_and_empty_sequences_cross(tmp_path, ort_library):
    model = parse_model("""<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 2]>
        g (string[3] s, float[2,2] p, seq(int64[N]) none) => (string[3] t) {
            t = Identity(s)
            maps = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(p)
            length = SequenceLength(none)
            empty = SequenceEmpty<dtype = 7>()
        }""")
    words = np.array(["", "a\0b", "名" * 3000], dtype=object)
    inputs = {"s": words, "p": np.float32([[1, 2], [3, 4]]), "none": []}
    result = onnxprobe.trace(model, inputs, ort_library=ort_library)
    assert result["t"].tolist() == words.tolist()
    assert result["maps"] == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]
    assert result["length"] == 0
    assert result["empty"] == []


CONTAINER_CASES = ["identity_opt", "loop16_seq_none", "loop13_seq", "if_opt"]
CONTAINER_CASES += ["optional_has_element_empty_optional_input", "sequence_map_add_2_sequences"]


@pytest.mark.parametrize("engine", ["ort", "sim"])
@pytest.mark.parametrize("case", CONTAINER_CASES)
def test_a_test_data_folder_goes_in_and_comes_out(tmp_path, engine, case):
    folder = ONNX_TEST_DATA / f"node/test_{case}"
    model, data = folder / "model.onnx", folder / "test_data_set_0"
    cli("run", model, "-i", data, "-o", f"{tmp_path}/out/", "--engine", engine)
    graph = onnx.load(model).graph

    def read(path, declared):
        kind = declared.type.WhichOneof("value").removesuffix("_type")
        proto = getattr(onnx, f"{kind.title()}Proto").FromString(path.read_bytes())
        return getattr(
            numpy_helper, {"tensor": "to_array", "sequence": "to_list"}.get(kind, "to_optional")
        )(proto)

    for role, values in (("input", graph.input), ("output", graph.output)):
        for index, declared in enumerate(values):
            name = f"{role}_{index}.pb"
            np.testing.assert_equal(
                read(tmp_path / "out" / name, declared), read(data / name, declared)
            )


@pytest.mark.parametrize("engine", ["ort", "sim"])
def test_the_report_and_its_latency(tmp_path, engine):
    path = save(tmp_path / "m.onnx", network())
    flags = ["-i", save(tmp_path / "in.npz", X), "--engine", engine, "--repeat", 7]
    report = cli_json("run", path, *flags)
    y = run_ort(network(), X)["y"]
    (output,) = report["outputs"]
    assert (output["name"], output["dtype"], output["shape"]) == ("y", "float32", [2, 40])
    assert output["mean"] == pytest.approx(y.mean(), abs=1e-5)
    latency = report["latency"]
    assert latency["runs"] == 7
    assert 0 < latency["min"] <= latency["median"] <= latency["p90"] <= latency["max"]
    assert "latency over 7 more runs" in cli("run", path, *flags).stdout


@pytest.mark.parametrize(
    ("body", "warning"),
    [("y = Sub(x, x)", "is constant"), ("n = Neg(x) a = Min(x, n) y = Log(a)", "is not finite")],
)
def test_outputs_that_prove_little_get_a_warning(tmp_path, body, warning):
    path = save(tmp_path / "m.onnx", parse_model(f"g (float[8] x) => (float[8] y) {{ {body} }}"))
    assert f'output "y" {warning}' in cli("run", path).stderr
    assert cli("run", save(path, network())).stderr == ""


def test_a_refusal_is_one_line_without_the_runtimes_source_code(tmp_path, ort_library):
    model = parse_model("g (float[N] x, float[M] z) => (float[N] y) { [adder] y = Add(x, z) }")
    path = save(tmp_path / "m.onnx", model)
    message = cli_error("run", path, "--dim", "N=2", "--dim", "M=3", "--ort-library", ort_library)
    assert message.startswith(f"{path}: ONNX Runtime 1.")
    assert "adder" in message
    assert "2 by 3" in message
    assert "::" not in message
    assert ".h:" not in message


def test_the_output_never_replaces_the_model(tmp_path):
    path = save(tmp_path / "model.pb", network())
    assert "is read by this job" in cli_error("run", path, "-o", path)
    assert onnx.load(path, "protobuf") == network()


def test_a_session_takes_changing_sizes_and_names_a_missing_input():
    simulator = onnxprobe.Simulator(network())
    for rows in (1, 5):
        x = random_array(rows, 40)
        np.testing.assert_allclose(simulator(x), run_ort(network(), {"x": x})["y"], atol=1e-4)
    with pytest.raises(onnxprobe.Error, match='"x"'):
        simulator()
