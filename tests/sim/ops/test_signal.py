"""Fourier transforms, windows and the mel filter bank."""

import numpy as np
import pytest
import scipy.fft

import onnxprobe
from support.helpers import random_array
from support.operators import Case


def joined(parts):
    parts = parts.astype(np.float64)
    return parts[..., 0] if parts.shape[-1] == 1 else parts[..., 0] + 1j * parts[..., 1]


def parted(numbers):
    return np.stack([numbers.real, numbers.imag] if np.iscomplexobj(numbers) else [numbers], -1)


@pytest.mark.parametrize("seed", range(32))
def test_dft_against_numpy(seed):
    rng = np.random.default_rng(seed)
    inverse, onesided, padded = seed & 1, seed >> 1 & 1, seed >> 2 & 1
    shape = rng.integers(2, 12, rng.integers(1, 4))
    parts = 1 + inverse if onesided else rng.integers(1, 3)
    x = random_array(*shape, parts, seed=seed, dtype=np.float64)
    axis, length = int(rng.integers(len(shape))), int(rng.integers(1, 20)) if padded else None
    transform = [[np.fft.fft, np.fft.ifft], [np.fft.rfft, np.fft.irfft]][onesided][inverse]
    flags = {"inverse": inverse, "onesided": onesided}
    if seed < 16:
        case = Case("DFT", [x, length], opset=17, axis=axis, **flags)
    else:
        case = Case("DFT", [x, length, axis - x.ndim], opset=20, **flags)
    case.gives(parted(transform(joined(x), length, axis)), tolerance=1e-13)


def test_long_prime_length_keeps_its_digits():
    x = random_array(1, 200003, 2, dtype=np.float64)
    Case("DFT", [x], opset=17).gives(parted(np.fft.fft(joined(x))), tolerance=1e-11)


@pytest.mark.parametrize("length", [7, 64, 4096])
@pytest.mark.parametrize("inverse", [0, 1])
def test_dft_bound(length, inverse):
    case = Case("DFT", [random_array(2, length, 2)], opset=17, inverse=inverse)
    case.passes_check().assert_bounds_are_tight()


def test_onnx_runtime_loses_digits_at_lengths_that_are_no_power_of_two():
    """A real fault: at Whisper's 400 samples it is over 100 times worse than SciPy in float32."""
    x = random_array(2, 400, 2)
    case, exact = Case("DFT", [x], opset=17), parted(np.fft.fft(joined(x)))
    stable = parted(scipy.fft.fft(joined(x).astype(np.complex64)))
    (runtime,) = case.on_ort().values()
    assert abs(runtime - exact).max() > 100 * abs(stable - exact).max()
    assert case.accepts(stable)
    assert case.check()["blame"] == ["runtime"]


@pytest.mark.parametrize(("length", "hop", "parts"), [(16, 5, 1), (400, 160, 1), (30, 30, 2)])
def test_stft(length, hop, parts):
    x, window = random_array(2, 900, parts), np.hanning(length).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(joined(x), length, 1)[:, ::hop]
    spectrum = (np.fft.rfft if parts == 1 else np.fft.fft)(frames * window)
    case = Case("STFT", [x, hop, window], opset=17, onesided=int(parts == 1))
    case.gives(parted(spectrum)).assert_bounds_are_tight()
    if length == 16:
        case.passes_check()


@pytest.mark.parametrize("periodic", [0, 1])
@pytest.mark.parametrize(
    ("op", "reference"),
    [
        ("HannWindow", np.hanning),
        ("BlackmanWindow", np.blackman),
        ("HammingWindow", lambda n: (4 + 42 * np.hanning(n)) / 46),
    ],
)
def test_windows(op, reference, periodic):
    case = Case(op, [400], opset=17, periodic=periodic)
    case.gives(
        reference(400 + periodic)[:400], tolerance=1e-7
    ).passes_check().assert_bounds_are_tight()


def test_hamming_window_changes_its_coefficients_at_opset_29():
    Case("HammingWindow", [9], periodic=0, opset=29).gives(np.hamming(9), tolerance=1e-7)


@pytest.mark.parametrize(
    ("bands", "length", "low", "high"), [(80, 400, 0, 8000), (23, 512, 20, 7600)]
)
def test_mel_weight_matrix(bands, length, low, high):
    case = Case(
        "MelWeightMatrix", [bands, length, 16000, np.float32(low), np.float32(high)], opset=17
    )
    case.agrees_with_ort().passes_check().assert_bounds_are_tight()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (Case("DFT", [random_array(1, 4, 3)], opset=17), "last axis of 1"),
        (Case("DFT", [random_array(1, 4, 1), 0], opset=17), "dft_length is 0"),
        (Case("DFT", [random_array(1, 4, 1)], opset=17, axis=-1), "cannot be transformed"),
        (Case("STFT", [random_array(1, 4, 1), 0, None, 2], opset=17), "frame_step is 0"),
        (Case("STFT", [random_array(1, 4, 1), 1, None, 5], opset=17), "the signal only 4"),
    ],
)
def test_wrong_operands_are_named(case, message):
    with pytest.raises(onnxprobe.Error, match=message):
        case.simulate()
