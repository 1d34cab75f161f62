"""`verify` on Hugging Face's decoders, with their own cache objects."""

import onnx
import pytest
import torch
import transformers

import onnxprobe
from onnxprobe.torch import verify

pytestmark = pytest.mark.filterwarnings("ignore")

LAYERS = 2


def llama(**more):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=96,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=LAYERS,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=128,
        initializer_range=0.2,
        **more,
    )
    return transformers.LlamaForCausalLM(config).eval()


def step(model):
    tokens = torch.randint(0, 96, (2, 7), generator=torch.Generator().manual_seed(1))
    with torch.no_grad():
        past = model(tokens[:, :4], use_cache=True).past_key_values
    return {
        "input_ids": tokens[:, 4:].contiguous(),
        "attention_mask": torch.ones_like(tokens),
        "past_key_values": past,
    }


def dynamic_shapes():
    past = {0: "batch", 2: "past"}
    return {
        "input_ids": {0: "batch", 1: "sequence"},
        "attention_mask": {0: "batch", 1: "total"},
        "past_key_values": [[past, past]] * LAYERS,
    }


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model, path = llama(), tmp_path_factory.mktemp("llama") / "model.onnx"
    call, calls = step(model), []
    model.register_forward_pre_hook(
        lambda _, __, kwargs: (
            None
            if torch.compiler.is_exporting()
            else calls.append(
                (
                    kwargs["input_ids"].shape[1],
                    kwargs["past_key_values"].get_seq_length(),
                    kwargs["attention_mask"],
                )
            )
        ),
        with_kwargs=True,
    )
    names = [f"{layer}.{side}" for layer in range(LAYERS) for side in ("key", "value")]
    report = verify(
        model,
        kwargs=call,
        path=path,
        dynamic_shapes=dynamic_shapes(),
        input_names=["input_ids", "attention_mask", *(f"past_key_values.{n}" for n in names)],
        output_names=["logits", *(f"present.{n}" for n in names)],
        external_data=False,
    )
    return report, path, call, calls, model


def test_a_decoder_with_its_cache_needs_no_wrapper(exported):
    report, path, call, _, model = exported
    assert report.verdict == "match", report
    assert len(report.to_dict()["outputs"]) == 1 + 2 * LAYERS
    assert call["past_key_values"].get_seq_length() == 4
    assert not model._forward_hooks
    assert onnxprobe.decode(path).properties["cache"] is True


def test_every_varied_call_is_one_that_a_decoder_could_get(exported):
    calls = [call for call in exported[3] if isinstance(call[0], int)]
    assert len({length for length, _, _ in calls}) > 1
    assert len({past for _, past, _ in calls}) > 1
    assert not all(mask.all() for _, _, mask in calls)
    for length, past, mask in calls:
        assert mask.shape[1] == past + length
        assert mask[:, past:].all()


def test_a_file_that_takes_all_keys_first_is_fed_by_its_names(exported, tmp_path):
    file = onnx.load(exported[1])
    for ports in (file.graph.input, file.graph.output):
        ordered = sorted(ports, key=lambda port: ("." in port.name, port.name.endswith("value")))
        del ports[:]
        ports.extend(ordered)
    model = llama()
    assert verify(model, kwargs=step(model), exported=file, vary=False).verdict == "match"


def test_a_file_with_another_rotary_base_still_fails(exported):
    model = llama(rope_theta=500.0)
    report = verify(model, kwargs=step(model), exported=exported[1])
    assert report.verdict == "mismatch"
    assert "rotary" in report.culprits[0].module or "self_attn" in report.culprits[0].module


def test_a_cache_that_is_only_returned_becomes_outputs():
    report = verify(llama(), torch.randint(0, 96, (1, 5)), vary=False)
    assert report.verdict == "match"
    assert len(report.to_dict()["outputs"]) == 1 + 2 * LAYERS
