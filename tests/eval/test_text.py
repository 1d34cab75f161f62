"""`eval --task text`, against PyTorch's own perplexity and KL divergence."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

import onnxprobe
from support.helpers import cli_error, cli_json, make_model, node, run_ort, save
from support.quantising import lower
from support.small_decoders import CACHE, HEAD, HEADS, TABLE, VOCABULARY, decoder, write_tokenizer

IDS = np.random.default_rng(0).integers(0, VOCABULARY, 150)


@pytest.fixture
def pair(tmp_path):
    low = save(tmp_path / "int4.onnx", lower(decoder(), None, tmp_path, "int4"))
    return low, "--against", save(tmp_path / "full.onnx", decoder())


def log_probabilities(path, windows):
    def logits(ids):
        inputs = {"input_ids": ids[None], "attention_mask": np.ones_like(ids)[None]}
        inputs |= {f"past_key_values.{p}": np.zeros((1, HEADS, 0, HEAD), "f4") for p in CACHE}
        return torch.tensor(run_ort(onnx.load(path), inputs)["logits"][0, :-1])

    return torch.cat([logits(window) for window in windows]).double().log_softmax(-1)


def test_the_figures_are_pytorchs(pair, tmp_path):
    flags = "--data", save(tmp_path / "ids.npy", IDS), "--context", 64
    report = cli_json("eval", *pair, *flags, "--max-kl", 1)
    windows = np.split(IDS, [64, 128])
    ours, theirs = (log_probabilities(path, windows) for path in pair[::2])
    targets = torch.tensor(np.concatenate([window[1:] for window in windows]))
    kl = torch.nn.functional.kl_div(ours, theirs, reduction="none", log_target=True).sum(-1)
    expected = {
        "perplexity": torch.nn.functional.nll_loss(ours, targets).exp(),
        "reference_perplexity": torch.nn.functional.nll_loss(theirs, targets).exp(),
        "kl": kl.mean(),
        "kl_median": kl.quantile(0.5),
        "kl_p99": kl.quantile(0.99),
        "top1_agreement": (ours.argmax(-1) == theirs.argmax(-1)).double().mean(),
    }
    metrics = report["metrics"]
    assert {key: metrics[key] for key in expected} == pytest.approx(
        {key: float(value) for key, value in expected.items()}, rel=1e-4
    )
    assert metrics["partings"][0]["prediction"] == kl.argmax()
    assert (report["task"], report["agreement"]) == ("text", metrics["top1_agreement"])
    assert (
        cli_json("eval", *pair, *flags, "--max-kl", 0.99 * kl.mean().item(), status=1)["verdict"]
        == "fail"
    )


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r", "utf-16")]
)
def test_a_text_is_its_tokens_however_it_was_saved(pair, tmp_path, ending, encoding):
    write_tokenizer(tmp_path)
    text = "".join(f"w{n} " if n else ending for n in IDS)
    assert ending in text
    (tmp_path / "text.txt").write_bytes(text.encode(encoding))
    spelled, counted = (
        cli_json("eval", *pair, "--data", data, "--max-kl", 1)["metrics"]
        for data in (tmp_path / "text.txt", save(tmp_path / "ids.npy", IDS))
    )
    assert (spelled["perplexity"], spelled["kl"]) == (counted["perplexity"], counted["kl"])
    for token in (parting["token"] for parting in spelled["partings"]):
        assert token["text"].strip(" ") == (f"w{token['id']}" if token["id"] else "\n")


def test_a_model_that_gives_only_its_last_logits_is_run_in_steps(tmp_path):
    model = decoder()
    model.graph.node[-1].output[0] = "all"
    model.graph.node.append(node("Gather", "all last", "logits", axis=1))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([-1]), "last"))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1
    metrics = onnxprobe.evaluate(model, IDS[:40], against=decoder()).to_dict()["metrics"]
    assert metrics["tokens"] == 39
    assert metrics["kl"] < 1e-9


def test_windows_end_with_the_table_of_positions():
    report = onnxprobe.evaluate(decoder(learned=True), IDS).to_dict()
    assert (report["verdict"], report["metrics"]["context"]) == ("pass", TABLE)


def test_padding_in_rows_is_left_out():
    ids, mask = IDS[:40].reshape(2, 20), np.ones((2, 20), np.int64)
    mask[0, :5] = 0
    data = {"input_ids": ids, "attention_mask": mask}
    assert (
        onnxprobe.evaluate(decoder(), data, task="text").to_dict()["metrics"]["tokens"] == 14 + 19
    )


def test_a_nan_fails_whatever_is_allowed():
    model = decoder()
    [weight] = [w for w in model.graph.initializer if w.name == "embeddings"]
    values = onnx.numpy_helper.to_array(weight).copy()
    values[IDS[-3]] = np.nan
    weight.CopyFrom(onnx.numpy_helper.from_array(values, weight.name))
    assert (
        onnxprobe.evaluate(model, IDS, against=decoder(), max_kl=100).to_dict()["verdict"] == "fail"
    )


def test_an_executor_gives_the_same_figures(pair):
    job = {"data": IDS, "against": pair[2], "context": 16, "max_kl": 1}
    with ThreadPoolExecutor(2) as executor:
        spread = onnxprobe.evaluate(pair[0], executor=executor, parts=3, **job)
    assert spread.to_dict()["metrics"] == onnxprobe.evaluate(pair[0], **job).to_dict()["metrics"]


def test_other_tasks_take_an_empty_past():
    rows = {"input_ids": IDS[:12].reshape(3, 4), "attention_mask": np.ones((3, 4), np.int64)}
    rows |= {f"past_key_values.{port}": np.zeros((3, HEADS, 0, HEAD), "f4") for port in CACHE}
    assert onnxprobe.evaluate(decoder(), rows, task="values").ok
    assert not onnxprobe.evaluate(decoder(seed=1), rows, against=decoder(), task="values").ok


@pytest.mark.parametrize(
    ("ids", "cause"),
    [([7], "no two tokens"), ([3, 4, VOCABULARY], str(VOCABULARY)), ([0.5, 1.5], "token ids")],
)
def test_bad_data_names_its_cause(pair, tmp_path, ids, cause):
    assert cause in cli_error("eval", *pair, "--data", save(tmp_path / "ids.npy", np.array(ids)))


def test_a_model_without_tokens_is_refused(tmp_path):
    path = save(
        tmp_path / "m.onnx", make_model([node("Relu", "x", "y")], {"x": [1, 3]}, {"y": None})
    )
    data = save(tmp_path / "ids.npy", IDS)
    assert "tokens" in cli_error("eval", path, "--task", "text", "--data", data)


def test_fix_returns_layers_to_float_until_the_divergence_is_small(pair, tmp_path):
    data = "--data", save(tmp_path / "ids.npy", np.tile(IDS, 2)), "--context", 30
    limit = "--max-kl", cli_json("eval", *pair, *data, "--max-kl", 1)["metrics"]["kl"] / 2
    report = cli_json("fix", *pair, *data, *limit, "-o", tmp_path / "fixed.onnx")
    assert report["verdict"] == "fixed"
    assert "MatMulNBits" in {n.op_type for n in onnx.load(tmp_path / "fixed.onnx").graph.node}
    assert cli_json("eval", tmp_path / "fixed.onnx", *pair[1:], *data, *limit)["verdict"] == "pass"
