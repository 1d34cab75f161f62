"""`decode` on small decoders: right ones, and ones with a planted fault."""

import json

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import onnxprobe
from support.helpers import cli, cli_error, cli_json, run_ort, save
from support.quantising import lower
from support.small_decoders import (
    CACHE,
    HEAD,
    HEADS,
    TABLE,
    decoder,
    encoder,
    merged,
    rename,
    write_split,
)

# The property that each breaks, a node to be named, and what else the decoder needs for it.
FAULTS = {
    "positions ignore the past": ("cache", "positions", {}),
    "mask in the wrong corner": ("cache", "queries", {}),
    "swapped cache outputs": ("cache", "present.1.key", {}),
    "keys cached before rotation": ("cache", "present.1.key", {}),
    "a frozen length": ("cache", "1.q_split", {}),
    "sees the next token": ("cache", "0.softmax", {}),
    "mask ignored": ("padding", "0.softmax", {}),
    "positions count the padding": ("padding", "counts", {"learned": True}),
    "mean over the batch": ("batch", "batch_mean", {}),
    "window lost on a past": ("long", "behind_without_past", {"window": 40}),
    "another rotary base": ("reference", "angles", {}),
    "no window": ("reference", "seen", {"window": 40}),
}
FORMS = ("float16", "dynamic", "int4")


@pytest.fixture
def decode(tmp_path):
    def run(model, *flags, against=None, status=0):
        if isinstance(model, onnx.ModelProto):
            model = save(tmp_path / "model.onnx", model)
        more = ["--against", save(tmp_path / "reference.onnx", against)] if against else []
        return cli_json("decode", model, *more, *flags, status=status)

    return run


def holds(report):
    return {entry["name"]: entry["holds"] for entry in report["properties"]}


def broken(report):
    return [name for name, value in holds(report).items() if value is False]


def lowered(model, form, folder):
    products = {"op_types_to_quantize": ["MatMul"]} if form == "dynamic" else {}
    return lower(model, None, folder, form, **products)


def greedy(model, tokens, count):
    """By whole passes on ONNX Runtime's binding."""
    tokens = list(tokens)
    for _ in range(count):
        ids = np.array([tokens])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        inputs |= {f"past_key_values.{p}": np.zeros((1, HEADS, 0, HEAD), "f4") for p in CACHE}
        tokens.append(int(run_ort(model, inputs)["logits"][0, -1].argmax()))
    return tokens[-count:]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [{}, {"learned": True}, {"window": 40}, {"window": 5}], ids=str)
def test_a_right_decoder_has_every_property(decode, kind, seed):
    report = decode(decoder(seed=seed, **kind), "--seed", seed, against=decoder(seed=seed, **kind))
    assert holds(report) == dict.fromkeys(("cache", "padding", "batch", "long", "reference"), True)
    assert (report["verdict"], report["culprits"]) == ("match", [])


@pytest.mark.parametrize("engine", ["ort", "sim"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_breaks_its_property_at_its_node(decode, fault, engine):
    name, node, kind = FAULTS[fault]
    against = decoder(**kind) if name == "reference" else None
    report = decode(decoder(fault, **kind), "--engine", engine, against=against, status=1)
    [culprit] = report["culprits"]
    assert broken(report) == [name]
    assert (culprit["property"], culprit["blame"]) == (name, "model")
    assert node in culprit["nodes"]


@pytest.mark.parametrize("fault", [None, "no window"])
def test_a_decoder_of_one_token_is_held_against_the_reference_past_its_window(decode, fault):
    model = decoder(fault, window=40)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1
    assert holds(decode(model, status=2))["cache"] is None
    report = decode(model, against=decoder(window=40), status=int(bool(fault)))
    assert broken(report) == ["reference"] * bool(fault)


def test_a_length_that_the_reference_cannot_run_is_not_said_to_be_compared(decode):
    model, short = (decoder(window=40, learned=True) for _ in range(2))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1
    table = next(weight for weight in short.graph.initializer if weight.name == "table")
    table.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(table)[:30], "table"))
    report = decode(model, "--steps", 8, against=short)
    assert "at 46, 96, 32 tokens it ran, but was not compared" in str(report["notes"])
    assert "held against the reference at 30 tokens" in str(report["properties"])


@pytest.mark.parametrize(
    ("fault", "step"), [("positions ignore the past", 1), ("sees the next token", 0)]
)
def test_the_first_step_that_differs_is_named(decode, fault, step):
    assert decode(decoder(fault), status=1)["culprits"][0]["step"] == step


@pytest.mark.parametrize("form", FORMS)
def test_rounding_breaks_no_property(decode, tmp_path, form):
    report = decode(lowered(decoder(), form, tmp_path), "--steps", 40, against=decoder())
    assert set(holds(report).values()) == {True}
    assert {step["flip"] for step in report["steps"]} <= {None, "tie", "quantisation"}
    assert form != "int4" or "quantisation" in {step["flip"] for step in report["steps"]}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fault", FAULTS)
def test_rounding_hides_no_fault(decode, tmp_path, fault, form):
    name, _, kind = FAULTS[fault]
    against = decoder(**kind) if name == "reference" else None
    report = decode(lowered(decoder(fault, **kind), form, tmp_path), against=against, status=1)
    assert broken(report) == [name]
    assert report["blame"] == ["model"]


def test_both_texts_are_each_sides_own_and_a_flip_by_a_fault_is_called_one(decode):
    wrong = decoder("another rotary base")
    report = decode(wrong, "--tokens", "5,9,2,70,33,8", "--steps", 30, against=decoder(), status=1)
    assert report["generated"]["tokens"] == greedy(wrong, [5, 9, 2, 70, 33, 8], 31)
    assert report["reference_generated"]["tokens"] == greedy(decoder(), [5, 9, 2, 70, 33, 8], 31)
    assert {step["flip"] for step in report["steps"]} == {None, "fault"}


def test_a_flip_between_two_equal_tokens_is_a_tie(decode):
    def with_twins(nudge):
        model = decoder()
        [weight] = [w for w in model.graph.initializer if w.name == "logits.weight"]
        values = np.repeat(onnx.numpy_helper.to_array(weight)[:, ::2], 2, axis=1)
        values[:, 1::2] *= np.float32(1 + nudge)
        weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
        return model

    report = decode(with_twins(4e-7), against=with_twins(-4e-7))
    assert "tie" in {step["flip"] for step in report["steps"]} <= {None, "tie"}


def test_a_runtime_that_loses_the_past_is_blamed(decode, tmp_path):
    adapter = tmp_path / "forgetful.py"
    adapter.write_text(
        "import onnxruntime\n"
        "def load(path, options):\n"
        "    session = onnxruntime.InferenceSession(path)\n"
        "    names = [output.name for output in session.get_outputs()]\n"
        "    def run(inputs):\n"
        "        fed = {k: v * ('.1.value' not in k) for k, v in inputs.items()}\n"
        "        return dict(zip(names, session.run(None, fed)))\n"
        "    return run\n"
    )
    report = decode(decoder(), "--engine", f"python:{adapter}", "--steps", 3, status=1)
    assert "cache" in broken(report)
    assert report["blame"] == ["runtime"]


def test_the_branches_of_a_merged_file(decode):
    assert decode(merged())["verdict"] == "match"
    [culprit] = decode(merged("positions ignore the past"), status=1)["culprits"]
    assert "then_branch/positions" in culprit["nodes"]


@pytest.mark.parametrize("crosses", [False, True])
def test_a_folder_of_right_files(decode, tmp_path, crosses):
    report = decode(write_split(tmp_path / "export", crosses=crosses))
    assert set(holds(report).values()) == {True}
    assert len(report["files"]) == 2 + crosses


@pytest.mark.parametrize(
    ("faults", "file", "node"),
    [
        ({"later": "another rotary base"}, "decoder_with_past_model.onnx", "angles"),
        ({"later": "positions ignore the past"}, "decoder_with_past_model.onnx", "positions"),
        ({"first": "swapped encoder outputs"}, "decoder_model.onnx", "present.1.encoder.key"),
    ],
)
def test_the_file_at_fault_is_named(decode, tmp_path, faults, file, node):
    folder = write_split(tmp_path / "export", crosses=True, **faults)
    [culprit] = decode(folder, status=1)["culprits"]
    assert culprit["file"] == str(folder / file)
    assert node in culprit["nodes"]


def test_an_encoder_of_another_width_fails_its_hand_over(decode, tmp_path):
    folder = write_split(tmp_path / "export", crosses=True)
    save(folder / "encoder_model.onnx", encoder(24))
    assert decode(folder, status=1)["culprits"][0]["file"] == str(folder / "encoder_model.onnx")


def test_a_table_shorter_than_the_config_promises(decode, tmp_path):
    assert holds(decode(decoder(learned=True)))["long"]
    (tmp_path / "config.json").write_text(json.dumps({"max_position_embeddings": 2 * TABLE}))
    report = decode(decoder(learned=True), status=1)
    assert (broken(report), report["culprits"][0]["nodes"]) == (["long"], ["placed"])


def test_ports_whose_names_say_nothing(decode, tmp_path):
    names = {"input_ids": "a", "attention_mask": "b", "logits": "c"}
    names |= {f"past_key_values.{port}": f"i{n}" for n, port in enumerate(CACHE)}
    names |= {f"present.{port}": f"o{n}" for n, port in enumerate(CACHE)}
    path = save(tmp_path / "model.onnx", rename(decoder(), names))
    message = cli_error("decode", path)
    assert all(part in message for part in ('"b"', "--port", 'tokens "a"', "4 outputs fed back"))
    assert decode(path, "--port", "mask=b")["verdict"] == "match"
    crossed = ("--cache", "i0=o1", "--cache", "i1=o0")
    assert broken(decode(path, "--port", "mask=b", *crossed, status=1)) == ["cache"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--tokens", "1,2,900"], "900"),
        (["--tokens", "1,two"], '"two"'),
        (["--text", "hello"], "tokenizer.json"),
        (["--port", "colour=input_ids"], "colour"),
        (["--cache", "old*=new*"], "old*"),
        (["--steps", "0"], "--steps"),
    ],
)
def test_bad_flags_name_their_cause(tmp_path, flags, cause):
    assert cause in cli_error("decode", save(tmp_path / "model.onnx", decoder()), *flags)


def test_what_is_no_decoder_is_refused(tmp_path):
    assert "holds no .onnx file" in cli_error("decode", tmp_path)
    assert "logits" in cli_error("decode", save(tmp_path / "model.onnx", encoder()))


def test_python_takes_a_model_in_memory_or_a_folder(tmp_path):
    report = onnxprobe.decode(decoder("mask ignored"), decoder(), tokens=[4, 5, 6], steps=2)
    assert (report.verdict, report.properties["padding"]) == ("mismatch", False)
    assert onnxprobe.decode(write_split(tmp_path / "export")).ok


def test_the_text_names_the_property_the_step_and_the_node(tmp_path):
    path = save(tmp_path / "model.onnx", decoder("positions ignore the past"))
    text = cli("decode", path, status=1).stdout
    assert all(part in text for part in ("MISMATCH", "cache    broken", "step 1", "positions ->"))
