"""MoE and QMoE, against ONNX Runtime and a plain loop in NumPy."""

import itertools

import numpy as np
import pytest
from scipy.special import expit, softmax

from support.helpers import NEW_ORT
from support.operators import MICROSOFT, Batch, Case, codes, floats, named_in, pick

EXPERTS, HIDDEN, INNER = 5, 64, 96
GPT_OSS = {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 1.5}
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def gelu(x):
    return x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2


def layer(rng, outputs, inputs, dtype=np.float32):
    weight = floats(rng, EXPERTS, outputs, inputs) / inputs**0.5
    return [weight.astype(dtype), pick(rng, None, floats(rng, EXPERTS, outputs, dtype=dtype) / 4)]


def tokens(rng, dtype=np.float32, hidden=HIDDEN):
    x = floats(rng, *pick(rng, (2, 7), (14,), (1, 1)), hidden, dtype=dtype)
    return [x, 2 * floats(rng, x.size // hidden, EXPERTS, dtype=dtype)]


def by_numpy(x, logits, layers, activate, k, normalised):
    def through(layer, expert, values):
        weight, bias = layer
        return weight[expert] @ values + (0 if bias is None else bias[expert])

    y = []
    for token, shares in zip(x.reshape(-1, HIDDEN), softmax(logits, 1), strict=True):
        best = np.argsort(-shares)[:k]
        hidden = {e: activate(*(through(each, e, token) for each in layers[::2])) for e in best}
        total = sum(shares[e] * through(layers[1], e, hidden[e]) for e in best)
        y.append(total / (shares[best].sum() if normalised else 1))
    return np.reshape(y, x.shape)


def swiglu(gate, value):
    gate = np.minimum(gate, 1.5)
    return gate * expit(np.float64(np.float32(1.702)) * gate) * (value.clip(-1.5, 1.5) + 1)


def limited_after(h):
    return np.minimum(h[::2] * expit(h[::2]), 0.5) * h[1::2].clip(-0.5, 0.5)


@pytest.mark.parametrize(
    ("attributes", "layout", "activate"),
    [
        ({"activation_type": "relu"}, "plain", lambda h: np.maximum(h, 0)),
        ({"activation_type": "gelu"}, "plain", gelu),
        ({"activation_type": "identity"}, "plain", lambda h: h),
        ({"activation_type": "silu"}, "apart", lambda gate, value: gate * expit(gate) * value),
        (SWIGLU | GPT_OSS, "fused", lambda h: swiglu(h[::2], h[1::2])),
        (SWIGLU | GPT_OSS | {"swiglu_fusion": 2}, "fused", lambda h: swiglu(*np.split(h, 2))),
        (SWIGLU | GPT_OSS | {"swiglu_fusion": 0}, "apart", swiglu),
        (
            SWIGLU | {"swiglu_limit": 0.5, "swiglu_limit_after_activation": 1},
            "fused",
            limited_after,
        ),
        (SWIGLU | {"activation_type": "geglu"}, "fused", lambda h: gelu(h[::2]) * h[1::2]),
    ],
)
def test_against_numpy(attributes, layout, activate):
    rng, batch = np.random.default_rng(0), Batch(17, MICROSOFT)
    for k, normalised in itertools.product([1, 2, EXPERTS], [0, 1]):
        shapes = [(INNER * (1 + (layout == "fused")), HIDDEN), (HIDDEN, INNER), (INNER, HIDDEN)]
        layers = [layer(rng, *s, np.float64) for s in shapes[: 2 + (layout == "apart")]]
        given = tokens(rng, np.float64)
        y = by_numpy(*given, layers, activate, k, normalised)
        inputs = [*given, *itertools.chain(*layers)]
        batch.add("MoE", inputs, y, k=k, normalize_routing_weights=normalised, **attributes)
    batch.assert_expected(1e-12)


def plain_batch(seed=1):
    rng, batch = np.random.default_rng(seed), Batch(17, MICROSOFT)
    kinds = [{"activation_type": name} for name in ("relu", "gelu", "silu", "identity")]
    for options, k, normalised in itertools.product(
        [*kinds, SWIGLU, SWIGLU | GPT_OSS], [1, 3], [0, 1]
    ):
        up = layer(rng, INNER * (2 if "swiglu_fusion" in options else 1), HIDDEN)
        inputs = [*tokens(rng), *up, *layer(rng, HIDDEN, INNER)]
        batch.add("MoE", inputs, k=k, normalize_routing_weights=normalised, **options)
    return batch


def test_runtime_passes(ort_library):
    plain_batch().assert_runtime_passes(ort_library)


def test_bounds_are_tight():
    plain_batch().assert_bounds_are_tight(5e-4)


def packed_layer(rng, outputs, inputs, bits, size, dtype):
    """The weight, its scales and its bias; and its zero points."""
    line = (EXPERTS, outputs, inputs // size) if size else (EXPERTS, outputs)
    scales = rng.uniform(2, 4, line) / 2**bits / inputs**0.5
    bias = pick(rng, None, floats(rng, EXPERTS, outputs, dtype=dtype) / 4)
    weight = codes(rng, np.uint8, EXPERTS, outputs, inputs * bits // 8)
    return [weight, scales.astype(dtype), bias], codes(
        rng, np.uint8, *line[:-1], -(-line[-1] * bits // 8)
    )


def quantised_batch(forms, dtype=np.float32, seed=2, **attributes):
    rng, batch = np.random.default_rng(seed), Batch(17, MICROSOFT)
    for (bits, size), centred, k in itertools.product(forms, [True, False], [1, 3]):
        up, up_zeros = packed_layer(rng, 2 * INNER, HIDDEN, bits, size, dtype)
        down, down_zeros = packed_layer(rng, HIDDEN, INNER, bits, size, dtype)
        inputs = [*tokens(rng, dtype), *up, *down]
        inputs += [] if centred else [None, None, None, up_zeros, down_zeros]
        options = SWIGLU | GPT_OSS | {"normalize_routing_weights": 1} | attributes
        options |= {"block_size": size} if size else {}
        batch.add(
            "QMoE",
            inputs,
            k=k,
            expert_weight_bits=bits,
            **options,
        )
    return batch


FLOAT_FORMS = [(4, 0), (8, 0), (2, 0), (4, 32), (2, 16)]


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-3), (np.float16, 0.05)])
def test_quantised_experts(dtype, error):
    batch = quantised_batch(FLOAT_FORMS, dtype)
    batch.assert_runtime_passes(NEW_ORT).assert_bounds_are_tight(error)


@pytest.mark.parametrize(("form", "level"), [((8, 32), 0), ((4, 32), 4)])
def test_int8_activations_where_the_definition_allows_them(form, level):
    batch = quantised_batch([form], accuracy_level=level)
    batch.assert_runtime_passes(NEW_ORT).assert_bounds_are_tight(0.15)


def test_the_runtimes_qmoe_normalises_though_it_was_not_asked_to():
    """A real fault: its MoE heeds the attribute."""
    asked, plain = (quantised_batch([(4, 0)], normalize_routing_weights=flag) for flag in (1, 0))
    plain.expected = asked.on_ort()
    plain.assert_expected(outputs=plain.on_ort())
    assert named_in(plain.check()["culprits"]) == set(plain.cases)


@pytest.mark.parametrize("normalised", [0, 1])
def test_other_weights_than_the_routers(normalised):
    rng = np.random.default_rng(3)
    x, logits = floats(rng, 6, HIDDEN), floats(rng, 6, EXPERTS)
    (up, _), (down, _) = (
        packed_layer(rng, *s, 4, 32, np.float32) for s in [(2 * INNER, HIDDEN), (HIDDEN, INNER)]
    )
    inputs = [x, logits, *up, *down, *[None] * 6, rng.uniform(0.2, 1, logits.shape).astype("f4")]
    options = SWIGLU | {"k": 2, "block_size": 32, "normalize_routing_weights": normalised}
    Case("QMoE", inputs, domain=MICROSOFT, **options).agrees_with_ort().assert_bounds_are_tight()


@pytest.mark.parametrize(("gap", "verdict"), [(0, "match"), (1e-3, "mismatch")])
def test_the_other_expert_is_a_note_only_at_a_tie(gap, verdict):
    rng = np.random.default_rng(4)
    x, layers = floats(rng, 2, HIDDEN), [*layer(rng, INNER, HIDDEN), *layer(rng, HIDDEN, INNER)]
    case, other = (
        Case(
            "MoE",
            [x, np.float32([[0, 1, 1 + lead, 0, 0], [3, 0, 0, 0, 0]]), *layers],
            domain=MICROSOFT,
        )
        for lead in (-gap, 1e-3)
    )
    (y,) = other.simulate()
    report = case.check(recorded=[y])
    assert (report["verdict"], named_in(report["notes"] + report["culprits"])) == (
        verdict,
        {"MoE_0"},
    )
    assert not case.accepts(y * np.float32([[1], [1.001]]))


@pytest.mark.parametrize(
    ("attributes", "inner", "message"),
    [
        ({"k": 6}, INNER, "there are 5 experts"),
        ({}, INNER - 1, "does not fit fc2's"),
        (SWIGLU, INNER, "does not fit fc2's"),
        ({"use_sparse_mixer": 1}, INNER, "not implemented"),
        ({"activation_type": "relu2"}, INNER, "not implemented"),
    ],
)
def test_bad_input_is_named(attributes, inner, message):
    rng = np.random.default_rng(5)
    inputs = [*tokens(rng), *layer(rng, INNER, HIDDEN), *layer(rng, HIDDEN, inner)]
    assert message in Case("MoE", inputs, domain=MICROSOFT, **attributes).error()
