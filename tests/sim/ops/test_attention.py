"""Attention and its relatives against PyTorch, ONNX Runtime and the standard's reference."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

from support.operators import MICROSOFT, Batch, codes, floats, named_in, pick


def angles(rng, *shape, dtype=np.float32):
    turns = rng.uniform(0, 7, shape)
    return [np.cos(turns).astype(dtype), np.sin(turns).astype(dtype)]


def pytorch_batch(dtype):
    rng, batch = np.random.default_rng(0), Batch(23)
    for kv_heads, kind, _ in itertools.product(
        [4, 2, 1], ["none", "causal", "bool", "add"], range(2)
    ):
        queries, keys = rng.integers(2, 20, 2)
        q, k = floats(rng, 2, 4, queries, 16), floats(rng, 2, kv_heads, keys, 16)
        inputs = [q, k, floats(rng, 2, kv_heads, keys, 8)]
        if kind in ("bool", "add"):
            # ONNX Runtime 1.24 refuses a mask for each head when heads share their keys.
            heads = 4 if kv_heads == 4 else 1
            mask = floats(rng, *pick(rng, (), (2, 1), (1, heads), (2, heads)), queries, keys)
            mask[..., 0] = 1
            inputs.append(mask > 0 if kind == "bool" else mask)
        inputs = [x if x.dtype == bool else x.astype(dtype) for x in inputs]
        options = {"is_causal": kind == "causal", "scale": pick(rng, 0.25, 1.0)}
        tensors = map(torch.from_numpy, inputs)
        wanted = functional.scaled_dot_product_attention(*tensors, enable_gqa=True, **options)
        batch.add("Attention", inputs, wanted.numpy(), **options)
    return batch


def test_attention_is_pytorchs():
    pytorch_batch(np.float64).assert_expected(1e-12)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-3), (np.float16, 0.1)])
def test_attention_bounds_are_tight(dtype, error):
    batch = pytorch_batch(dtype)
    batch.assert_bounds_are_tight(error, batch.expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_runtime_passes_attention(ort_library, dtype):
    batch, rng = pytorch_batch(dtype), np.random.default_rng(1)
    for interleaved, turned in itertools.product([0, 1], [0, 4]):
        caches = angles(rng, 20, (turned or 8) // 2, dtype=dtype)
        inputs = [floats(rng, 2, 5, 24, dtype=dtype), *caches, rng.integers(0, 20, (2, 5))]
        options = {"interleaved": interleaved, "rotary_embedding_dim": turned}
        batch.add("RotaryEmbedding", inputs, num_heads=3, **options)
    batch.assert_runtime_passes(ort_library)


@pytest.mark.parametrize("filler", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_a_huge_mask_hides_no_fault_and_raises_no_alarm(filler):
    rng, batch = np.random.default_rng(2), Batch(23)
    q, k, v = (2 * floats(rng, 1, 2, 12, 16) for _ in range(3))
    mask = np.zeros((12, 12), np.float32)
    mask[:, 8:] = mask[11] = filler
    (y,) = batch.add("Attention", [q, k, v, mask])

    def attend(factor):
        scores = torch.from_numpy(factor * q @ k.swapaxes(2, 3) + mask)
        return {y: scores.softmax(-1).numpy() @ v}

    assert batch.check(recorded=attend(0.25))["verdict"] == "match"
    assert batch.check(recorded=attend(0.25025))["verdict"] == "mismatch"


def test_long_sequences_are_cut_into_heads():
    rng, batch = np.random.default_rng(3), Batch(23)
    inputs = [floats(rng, 2, heads, 400, 8) for heads in (4, 2, 2)]
    wanted = functional.scaled_dot_product_attention(
        *map(torch.from_numpy, inputs), enable_gqa=True
    )
    batch.add("Attention", inputs, wanted.numpy())
    batch.assert_bounds_are_tight(outputs=batch.expected)


def test_recurrent_layers_stay_tight_over_many_tokens():
    rng, batch = np.random.default_rng(4), Batch(29)
    for rule, (q_heads, v_heads) in itertools.product(
        ["linear", "gated", "delta", "gated_delta"], [(4, 0), (2, 4)]
    ):
        heads = v_heads or 2
        k = floats(rng, 1, 200, 2, 8)
        k = (k / np.linalg.norm(k, axis=-1, keepdims=True)).reshape(1, 200, 16)
        decay = -0.1 * rng.random((1, 200, heads * pick(rng, 1, 8)), np.float32)
        beta = rng.random((1, 200, pick(rng, 1, heads)), np.float32)
        inputs = [floats(rng, 1, 200, q_heads * 8), k, floats(rng, 1, 200, heads * 6)]
        inputs += [floats(rng, 1, heads, 8, 6), decay if "gated" in rule else None]
        inputs += [beta] if "delta" in rule else []
        options = {"q_num_heads": q_heads, "kv_num_heads": 2, "v_num_heads": v_heads}
        batch.add("LinearAttention", inputs, outputs=3, update_rule=rule, **options)
    for length, dilation, activation in itertools.product([2, 9], [1, 3], ["none", "silu"]):
        inputs = [floats(rng, 2, 3, length), floats(rng, 3, 1, 4), floats(rng, 3)]
        inputs.append(floats(rng, 2, 3, 3 * dilation))
        batch.add(
            "CausalConvWithState", inputs, outputs=2, dilation=dilation, activation=activation
        )
    batch.expect_reference()
    batch.assert_bounds_are_tight(outputs=batch.expected)


def padding_masks(rng, queries, keys):
    lengths = np.int32([keys, keys - 2])
    full = (rng.random((2, queries, keys)) < 0.7).astype(np.int32)
    full[..., 0] = 1
    return [None, lengths, (np.arange(keys) < lengths[:, None]).astype(np.int32), full]


def add_projected(batch, rng):
    for held, causal in itertools.product([0, 3], [0, 1]):
        masks = [*padding_masks(rng, 5, 5 + held), np.int32([5 + held, 4, 0, 0 if causal else 2])]
        for mask in masks:
            x, w, bias = floats(rng, 2, 5, 24), 0.2 * floats(rng, 24, 48), floats(rng, 48)
            past = floats(rng, 2, 2, 2, held, 8) if held else None
            options = {"num_heads": 2, "unidirectional": causal, "outputs": 2 if held else 1}
            added = None if held else floats(rng, pick(rng, 1, 2), pick(rng, 1, 2), 5, 5)
            batch.add("Attention", [x, w, bias, mask, past, added], **options)
            x, w = codes(rng, np.uint8, 2, 5, 24), codes(rng, np.int8, 24, 48, limit=63)
            scales = [np.float32(0.02), np.float32(rng.uniform(0.002, 0.004, 48))]
            zeros = [np.uint8(120), codes(rng, np.int8, 48, limit=3)]
            batch.add("QAttention", [x, w, bias, *scales, mask, *zeros, past], **options)
    inputs = [floats(rng, 2, 5, 24), 0.2 * floats(rng, 24, 44), floats(rng, 44)]
    batch.add("Attention", inputs, num_heads=2, qkv_hidden_sizes=[16, 16, 12], scale=0.3)
    inputs = [floats(rng, 1, 64, 768), 0.04 * floats(rng, 768, 2304), floats(rng, 2304)]
    batch.add("Attention", inputs, num_heads=12)


def add_multi_head(batch, rng):
    for held, causal in itertools.product([0, 3], [0, 1]):
        for mask in padding_masks(rng, 5, 5 + held):
            inputs = [floats(rng, 2, 5, 16) for _ in range(3)]
            inputs += [
                pick(rng, None, floats(rng, 48)),
                mask,
                pick(rng, None, floats(rng, 1, 2, 5, 5 + held)),
            ]
            inputs += [floats(rng, 2, 2, held, 8) for _ in range(2 if held else 0)]
            options = {"num_heads": 2, "unidirectional": causal, "outputs": 3 if held else 1}
            batch.add("MultiHeadAttention", inputs, **options)
    q = floats(rng, 2, 5, 16)
    batch.add("MultiHeadAttention", [q, floats(rng, 2, 7, 16), floats(rng, 2, 7, 6)], num_heads=2)
    batch.add(
        "MultiHeadAttention", [q, floats(rng, 2, 2, 7, 8), floats(rng, 2, 2, 7, 8)], num_heads=2
    )
    inputs = [q, floats(rng, 2, 7, 16), floats(rng, 2, 7, 16), None, padding_masks(rng, 5, 7)[2]]
    batch.add("MultiHeadAttention", inputs, outputs=[1, 1, 1, np.float32], num_heads=2)


def add_grouped(batch, rng):
    # New tokens, the length of the cache's buffer, and each entry's length after the step.
    steps = [
        (6, 0, [6, 6]),
        (6, 0, [6, 4]),
        (1, 7, [8, 8]),
        (1, 12, [8, 5]),
        (3, 12, [9]),
        (3, 4, [7]),
    ]
    settings = [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "scale": 0.4},
        {"local_window_size": 3},
        {"softcap": 2.0},
        {"smooth_softmax": 1},
    ]
    for (tokens, held, lengths), options in itertools.product(steps, settings):
        count, total = len(lengths), max(lengths)
        qkv = [floats(rng, count, tokens, heads * 32) for heads in (4, 2, 2)]
        inputs = pick(rng, qkv, [np.concatenate(qkv, 2), None, None])
        inputs += [floats(rng, count, 2, held, 32) if held else None for _ in range(2)]
        inputs += [np.int32(lengths) - 1, np.int32(total)]
        if "do_rotary" in options:
            positions = np.tile(np.arange(tokens) + 2, (count, 1))
            inputs += [*angles(rng, 16, pick(rng, 8, 16)), pick(rng, None, positions)]
        if "softcap" in options and min(lengths) == total:
            inputs += [None, None, None, floats(rng, 1, 4, tokens, total), floats(rng, 4)]
        batch.add("GroupQueryAttention", inputs, outputs=3, num_heads=4, kv_num_heads=2, **options)


def add_rotary(batch, rng):
    for shape, interleaved, turned in itertools.product([(2, 5, 24), (2, 3, 5, 8)], [0, 1], [0, 4]):
        positions = pick(rng, np.array([3]), rng.integers(0, 20, (2, 5)))
        inputs = [floats(rng, *shape), positions, *angles(rng, 20, (turned or 8) // 2)]
        options = {"num_heads": 3, "rotary_embedding_dim": turned} if turned else {}
        batch.add("RotaryEmbedding", inputs, interleaved=interleaved, **options)


@pytest.fixture(params=[add_projected, add_multi_head, add_grouped, add_rotary])
def microsoft_batch(request):
    batch = Batch(21, MICROSOFT)
    request.param(batch, np.random.default_rng(5))
    return batch


def test_runtime_passes_its_own_operators(microsoft_batch, ort_library):
    microsoft_batch.assert_runtime_passes(ort_library)


def test_bounds_of_the_runtimes_operators_are_tight(microsoft_batch):
    microsoft_batch.assert_bounds_are_tight()


def test_both_texts_of_output_mode_1_are_accepted():
    rng, batch = np.random.default_rng(6), Batch(23)
    q, k, v, mask = (floats(rng, 1, 1, 4, 4) for _ in range(4))
    names = batch.add("Attention", [q, k, v, mask], outputs=[1, 0, 0, 1], qk_matmul_output_mode=1)
    outputs, scores = batch.on_ort(), q @ k.swapaxes(2, 3) / 2
    for shown, guilty in [
        (scores + mask, set()),
        (scores, set()),
        (scores - mask, {"Attention_0"}),
    ]:
        assert named_in(batch.check(recorded={**outputs, names[3]: shown})["culprits"]) == guilty


@pytest.mark.parametrize(
    ("length", "options", "message"),
    [
        (9, {}, "seqlens_k holds 9"),
        (-(2**31), {}, "seqlens_k holds"),
        (1, {"do_rotary": 1}, "needs cos_cache"),
        (1, {"k_quant_type": "PER_TENSOR"}, "not implemented"),
    ],
)
def test_bad_input_is_named(length, options, message):
    batch = Batch(21, MICROSOFT)
    inputs = [np.zeros((1, 2, 8), np.float32)] * 3 + [None, None, np.int32([length]), np.int32(2)]
    batch.add("GroupQueryAttention", inputs, num_heads=1, kv_num_heads=1, **options)
    assert message in batch.error()
