"""Inputs that trouble DMD come out right by default, in a batch and in a stream."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramstream.dmd import DMD, StreamingDMD


class Fit:
    def __init__(self, streaming):
        self.streaming = streaming

    def __call__(self, X, **options):
        """Return a fit of (space, time) data; reconstructions have time last."""
        if not self.streaming:
            return DMD(**options).fit(X)
        stream = StreamingDMD(X.shape[-1], **options)
        list(stream.scan(X, -1))
        return stream


@pytest.fixture(params=["batch", "stream"])
def fit(request):
    return Fit(request.param == "stream")


@pytest.mark.parametrize("amplitudes", ["window", "first", "fast"])
@pytest.mark.parametrize("eigs", [[-0.9, 0.8], [0, 1], [0, -1, 0.5, np.exp(1j)]], ids=str)
def test_negative_and_zero_eigenvalues(fit, waves, distance, eigs, amplitudes):
    X = waves(eigs)
    result = fit(X, amplitude_method=amplitudes)
    assert result.delays_used == 1
    assert distance(result.eigs, eigs, True) < 1e-12
    assert_allclose(np.linalg.norm(result.modes, axis=0), 1)
    assert_allclose(result.reconstructed_data, X, atol=1e-11)
    assert np.isfinite(result.forecast([0.5, 2.25])).all()
    assert not np.isnan(result.growth_rate).any()


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("channels", [1, 5000])
def test_constant_frames_are_one_mode(fit, rng, dtype, channels):
    X = np.tile(rng.uniform(1, 255, (channels, 1)), 25).astype(dtype)
    result = fit(X)
    assert_allclose(result.eigs, [1], atol=1e-13)
    assert_allclose(result.reconstructed_data, X.astype(complex), rtol=1e-11)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rank": 3},
        {"rank": "auto"},
        {"method": "tls"},
        {"method": "optimized"},
        {"center": True},
        {"amplitude_method": "fast"},
        {"amplitude_method": "first"},
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(50, 12), (12,), (2, 700)])
@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_black_frames_give_empty_results(fit, shape, dtype, options):
    shape = (*shape[:-1], 12) if fit.streaming else shape
    result = fit(np.zeros(shape, dtype), **options)
    assert result.eigs.shape == result.amplitudes.shape == result.residuals.shape == (0,)
    assert result.modes.shape == (np.prod(shape[:-1], dtype=int), 0)
    assert_allclose(result.reconstructed_data, np.zeros(shape), strict=True)


@pytest.mark.parametrize("lit", [slice(1), slice(5), slice(5, None), slice(-1, None), slice(6, 7)])
def test_frames_that_go_black_stay_finite(fit, rng, lit):
    X = np.zeros((30, 14))
    X[:, lit] = rng.random((30, 14))[:, lit]
    result = fit(X)
    assert np.isfinite(result.reconstructed_data).all()
    assert_allclose(np.linalg.norm(result.modes, axis=0), 1, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "error"), [("float16", 1e-3), ("float32", 1e-7), ("float64", 1e-12)]
)
def test_round_off_is_never_a_mode(fit, waves, distance, dtype, error):
    eigs = np.exp([0.3j, 1.2j])
    assert distance(fit(waves(eigs, 3000).astype(dtype), rank=20).eigs, eigs, True) < error


@pytest.mark.parametrize("length", [24, 200])
def test_one_channel(fit, distance, length):
    def signal(t):
        return 0.99**t * np.sin(0.4 * t) + 0.5 * np.cos(1.7 * t) + 2

    result = fit(signal(np.arange(length)))
    assert distance(result.eigs, [0.99 * np.exp(0.4j), np.exp(1.7j), 1], True) < 1e-9
    assert result.modes.shape == (1, 5)
    times = np.array([0.5, 7.25, length + 30.5])
    assert_allclose(result.forecast(times), signal(times), atol=1e-8)


@pytest.mark.parametrize(("noise", "error"), [(0, 1e-10), (0.05, 2e-3)])
@pytest.mark.parametrize("channels", [2, 30, 2000])
def test_standing_waves(fit, rng, distance, channels, noise, error):
    t, shapes = np.arange(60), np.linalg.qr(rng.standard_normal((channels, 2)))[0] * channels**0.5
    X = shapes @ [np.sin(0.2 * t), np.cos(1.3 * t + 1)] + noise * rng.standard_normal(
        (channels, 60)
    )
    result = fit(X, rank=4)
    assert result.delays_used > 1
    assert distance(result.eigs, np.exp([0.2j, 1.3j]), True) < error
    assert result.modes.shape == (channels, 4)
    assert np.abs(result.reconstructed_data - X).max() < 1e-9 + 6 * noise


@pytest.mark.parametrize("mean", [0, 5])
@pytest.mark.parametrize("channels", [1, 4, 30, 500])
def test_white_noise_gets_no_delays(fit, rng, channels, mean):
    assert {fit(mean + rng.standard_normal((channels, 60))).delays_used for _ in range(5)} == {1}


@pytest.mark.parametrize("noise", [0, 0.1])
def test_travelling_waves_get_no_delays(fit, waves, noise):
    assert fit(waves(np.exp([0.3j, 1j]), 500, 50, noise=noise)).delays_used == 1


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("offset", [1e3, 1e6, 1e9])
@pytest.mark.parametrize("channels", [1, 2000])
def test_a_large_offset(fit, waves, distance, channels, offset, real):
    eigs = [0.98 * np.exp(0.3j), np.exp(1.1j)]
    X = waves(eigs, channels, real=real) + offset
    result = fit(X)
    assert distance(result.eigs, [*eigs, 1], real) < (1e-12 + 1e-15 * offset) * (
        1 if channels > 1 else 100
    )
    assert_allclose(result.reconstructed_data, X, rtol=1e-12, atol=1e-4)


@pytest.mark.parametrize("offset", [1, 30, 1e3, 2e3, 1e6])
def test_an_offset_at_a_rank_below_the_datas(fit, distance, offset):
    x, t = np.ogrid[:200, :21]
    X = sum(np.cos(2 * np.pi * k * (x / 200 - t / 20)) / k**0.5 for k in (1, 2, 3))
    eigs = np.exp(0.1j * np.pi * np.arange(3))
    assert distance(fit(X + offset, rank=5).eigs, eigs, True) < min(1e-12 + 1e-15 * offset**2, 1e-8)


def test_a_faint_signal_in_bright_integers(fit, distance):
    X = np.full((100_000, 24), 60_000, np.uint16)
    X[0] += np.tile([0, 1], 12).astype(np.uint16)
    assert distance(fit(X).eigs, [1, -1]) < 1e-6


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
@pytest.mark.parametrize("channels", [1, 40])
def test_units_do_not_matter(fit, waves, distance, dtype, unit, channels):
    eigs = [0.99 * np.exp(0.3j), np.exp(1.1j)]
    X = (waves(eigs, channels) * unit).astype(dtype)
    result = fit(X)
    assert distance(result.eigs, eigs, True) < 100 * np.finfo(dtype).eps
    assert_allclose(result.reconstructed_data / unit, X / unit, atol=1e4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("channels", [1, 50])
@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("length", [30, 31, 200])
def test_trends(fit, rng, channels, degree, length):
    t = np.arange(length + 10)
    X = rng.standard_normal((channels, degree + 1)) @ (t / length) ** np.arange(degree + 1)[:, None]
    assert_allclose(fit(X[:, :length]).forecast(t), X, atol=1e-4 if degree == 1 else 5e-3)


def test_steep_growth_does_not_overflow(waves):
    X = waves([3.0], 5, 300) * 1e-100
    assert_allclose(DMD().fit(X).reconstructed_data, X, rtol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_random_systems_are_recovered(fit, distance, seed):
    rng = np.random.default_rng(seed)
    count, channels, length = rng.integers(1, 5), rng.choice([1, 2, 5, 300]), rng.integers(40, 90)
    eigs = rng.uniform(0.97, 1.02, count) * np.exp(
        1j * rng.choice(np.arange(0.3, 3, 0.3), count, False)
    )
    shapes = rng.standard_normal((channels, count, 2)) @ [1, 1j * rng.integers(2)]
    X = (shapes @ eigs[:, None] ** np.arange(length)).real * 10 ** rng.uniform(-9, 9)
    result = fit(X)
    assert distance(result.eigs, eigs, True) < 1e-8
    assert_allclose(result.reconstructed_data, X, atol=1e-7 * np.abs(X).max())
