"""RNN, GRU and LSTM: their attributes, and a bound that stays useful over long sequences."""

import numpy as np
import pytest

import onnxprobe
from support.operators import MICROSOFT, Case, assert_close
from support.reports import noted, unchecked

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
PARAMETERS = {
    "Sigmoid": 0,
    "Tanh": 0,
    "Relu": 0,
    "Softsign": 0,
    "Softplus": 0,
    "LeakyRelu": 1,
    "Elu": 1,
    "Affine": 2,
    "ScaledTanh": 2,
    "HardSigmoid": 2,
}


def operands(op, rng, steps, batch=2, hidden=5, directions=1, gain=1.0):
    def draw(*shape, size=1.0):
        return (size * rng.standard_normal(shape)).astype(np.float32)

    width, features = GATES[op] * hidden, 7
    values = [
        draw(steps, batch, features),
        draw(directions, width, features, size=features**-0.5),
        draw(directions, width, hidden, size=gain * hidden**-0.5),
        draw(directions, 2 * width, size=0.3),
        None,
        draw(directions, batch, hidden, size=0.5),
    ]
    if op == "LSTM":
        values += [draw(directions, batch, hidden), draw(directions, 3 * hidden, size=0.1)]
    return values


def layer(op, values, **attributes):
    attributes.setdefault("outputs", 3 if op == "LSTM" else 2)
    return Case(op, values, opset=17, hidden_size=values[2].shape[2], **attributes)


def random_attributes(op, rng, directions):
    names = rng.choice(list(PARAMETERS), directions * FUNCTIONS[op]).tolist()
    # ONNX Runtime's RNN reads a parameter for every function, so there the names must agree.
    names = names[:1] * directions if op == "RNN" else names
    attributes = {"activations": names, "clip": float(rng.uniform(0.5, 3))}
    for key, rank in ("activation_alpha", 1), ("activation_beta", 2):
        if count := sum(PARAMETERS[name] >= rank for name in names):
            attributes[key] = rng.uniform(0.2, 0.6, count).tolist()
    return attributes


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("op", GATES)
def test_attributes_against_onnx_runtime(op, seed):
    rng = np.random.default_rng(seed)
    direction = ("forward", "reverse", "bidirectional")[seed % 3]
    directions = 2 if direction == "bidirectional" else 1
    values = operands(op, rng, steps=4, batch=3, directions=directions)
    if seed % 2:
        values[4] = rng.integers(1, 5, 3).astype(np.int32)
    attributes = random_attributes(op, rng, directions) if seed >= 6 else {}
    if flag := {"GRU": "linear_before_reset", "LSTM": "input_forget"}.get(op):
        attributes[flag] = int(rng.integers(2))
    layer(op, values, direction=direction, **attributes).agrees_with_ort().passes_check()


@pytest.mark.parametrize(
    ("op", "order"), [("RNN", [0]), ("GRU", [1, 0, 2]), ("LSTM", [0, 3, 1, 2])]
)
def test_packed_sequences_against_pytorch_in_float64(op, order):
    import torch
    from torch.nn.utils import rnn

    def stacked(name):
        both = [getattr(module, f"{name}_l0{suffix}") for suffix in ("", "_reverse")]
        return torch.stack([torch.cat([w.chunk(len(order))[n] for n in order]) for w in both])

    torch.manual_seed(0)
    module = getattr(torch.nn, op)(7, 5, bidirectional=True).double().requires_grad_(False)
    x, lengths = torch.randn(9, 3, 7, dtype=torch.float64), [9, 4, 1]
    packed, last = module(rnn.pack_padded_sequence(x, lengths))
    y = rnn.pad_packed_sequence(packed)[0].unflatten(2, (2, 5)).transpose(1, 2)

    bias = torch.cat([stacked("bias_ih"), stacked("bias_hh")], 1)
    values = [t.numpy() for t in (x, stacked("weight_ih"), stacked("weight_hh"), bias)]
    flags = {"linear_before_reset": 1} if op == "GRU" else {}
    case = layer(op, [*values, np.int32(lengths)], direction="bidirectional", **flags)
    case.gives(*(t.numpy() for t in (y, *(last if op == "LSTM" else [last]))), tolerance=1e-13)


@pytest.mark.parametrize("op", GATES)
def test_batch_first_is_the_same_layer_transposed(op):
    values = operands(op, np.random.default_rng(1), steps=4, batch=3, directions=2)
    values[4] = np.array([4, 1, 3], np.int32)
    y, *states = layer(op, values, direction="bidirectional").simulate()
    swapped = [v.swapaxes(0, 1) if n in (0, 5, 6) else v for n, v in enumerate(values)]
    results = layer(op, swapped, direction="bidirectional", layout=1).simulate()
    assert_close(
        results, [y.transpose(2, 0, 1, 3), *(s.swapaxes(0, 1) for s in states)], 1e-7, 1e-7
    )


@pytest.mark.parametrize(("op", "gain"), [("RNN", 0.9), ("GRU", 2), ("LSTM", 2)])
def test_bound_holds_and_is_tight_after_500_steps(op, gain):
    values = operands(op, np.random.default_rng(2), steps=500, hidden=48, gain=gain)
    layer(op, values).passes_check().assert_bounds_are_tight()
    layer(op, values, outputs=[False, True]).assert_bounds_are_tight()


def test_cell_that_never_forgets_gathers_error_without_an_alarm():
    values = operands("LSTM", np.random.default_rng(3), steps=1000, hidden=16)[:7]
    values[3][:, 32:48] = 12
    layer("LSTM", values).passes_check().assert_bounds_are_tight()


def test_chaos_raises_no_alarm_and_its_last_state_is_not_passed():
    values = operands("RNN", np.random.default_rng(4), steps=400, hidden=64, gain=4)
    case = layer("RNN", values, outputs=1).passes_check().assert_bounds_are_tight()
    assert noted(case.check()) == [["RNN_0"]]
    report = layer("RNN", values, outputs=[False, True]).check()
    assert report["verdict"] == "incomplete"
    assert unchecked(report) == ["RNN_0"]


def test_float16():
    values = operands("LSTM", np.random.default_rng(5), steps=50, hidden=16)
    case = layer("LSTM", [v if v is None else v.astype(np.float16) for v in values])
    y, *states = case.passes_check().simulate()
    assert not case.accepts(y * np.float16(1.03), *states)


@pytest.mark.parametrize(
    ("slot", "value", "message"),
    [
        (3, np.zeros((1, 5), np.float32), r"B has shape \[1,5\], but must have \[1,30\]"),
        (4, np.array([1, 5], np.int32), "sequence_lens holds 5, but X has 4 steps"),
        (4, np.array([1, -1], np.int32), "sequence_lens holds -1"),
    ],
)
def test_wrong_operands_are_named(slot, value, message):
    values = operands("GRU", np.random.default_rng(6), steps=4)
    values[slot] = value
    with pytest.raises(onnxprobe.Error, match=message):
        layer("GRU", values).simulate()


def quantised_lstm(
    seed, steps, batch, dtype=np.uint8, each=False, hidden=24, directions=1, **options
):
    """Signed weights have 7 bits, so that no CPU saturates on them."""
    rng = np.random.default_rng(seed)
    values = operands("LSTM", rng, steps, batch, hidden, directions)
    parameters = []
    for slot in (1, 2):
        w = values[slot].swapaxes(1, 2)
        scale = np.abs(w).max(1 if each else (1, 2)) / np.float32(63)
        zero = np.full(scale.shape, 100 if dtype == np.uint8 else 0, dtype)
        values[slot] = (np.rint(w / scale.reshape(directions, 1, -1)) + zero.flat[0]).astype(dtype)
        parameters += [scale, zero]
    if seed % 2:
        values[4] = rng.integers(1, steps + 1, batch).astype(np.int32)
    if seed % 3 == 0:
        values[5:] = [None] * 3
    options |= {"direction": "bidirectional"} if directions == 2 else {}
    options.setdefault("outputs", 3)
    return Case(
        "DynamicQuantizeLSTM", values + parameters, domain=MICROSOFT, hidden_size=hidden, **options
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_quantised_lstm_is_emulated_exactly_until_a_tie(seed):
    dtype, each = (np.uint8, np.int8)[seed // 2 % 2], seed >= 6
    case = quantised_lstm(seed, 3, 1, dtype, each, hidden=6, directions=1 + seed // 4 % 2)
    case.agrees_with_ort(2e-6).passes_check().assert_bounds_are_tight(1e-3)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("steps", "batch"), [(300, 1), (40, 6)])
@pytest.mark.parametrize("seed", range(4))
def test_after_that_its_noise_raises_no_alarm_and_hides_no_larger_fault(
    seed, steps, batch, threads
):
    case = quantised_lstm(seed, steps, batch, hidden=64, directions=2)
    case.assert_match(case.check("--threads", threads))
    y, *states = case.simulate()
    y = y.copy()
    y[0, 0] *= np.float32(1.001 if seed % 3 == 0 else 1.05)  # from a state of zeros, it is exact
    assert not case.accepts(y, *states)
    last = quantised_lstm(seed, steps, batch, hidden=64, outputs=[False, True])
    last.passes_check().assert_bounds_are_tight(0.05)
