"""Automatic delays and rank, across lengths, channels, gaps and late starts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramstream.dmd import DMD, StreamingDMD, StreamingSVD

TONES = np.array([0.3, 1.4])


def standing(channels, t, tones=TONES):
    """Every tone has the same shape, so only delays tell them apart."""
    return np.outer(np.cos(np.arange(channels)), np.cos(np.outer(tones, t) + 1).sum(axis=0))


@pytest.mark.parametrize("length", [200, 601, 1300])
@pytest.mark.parametrize("channels", [1, 150, 300])
@pytest.mark.parametrize(("noise", "dropped"), [(0, 0), (0, 0.3), (0.1, 0), (0.03, 0.1)])
def test_standing_waves_of_any_size(rng, distance, length, channels, noise, dropped):
    t = np.flatnonzero(rng.random(length) >= dropped)
    X = standing(channels, t) + noise * rng.standard_normal((channels, len(t)))
    assert distance(DMD(4).fit(X, times=t).eigs, np.exp(1j * TONES), True) < 1e-9 + noise / 10


def test_a_weak_standing_wave_on_a_travelling_one(waves, distance):
    X = waves([np.exp(1j)], 50, 40) + 1e-3 * standing(50, np.arange(40), [0.4])
    assert distance(DMD().fit(X).eigs, np.exp([1j, 0.4j]), True) < 1e-9


@pytest.mark.parametrize("length", [3, 4, 6])
def test_many_short_trajectories(distance, length):
    runs = [standing(20, np.arange(length) + 7 * start, [0.7]) for start in range(30)]
    assert distance(DMD().fit(runs).eigs, [np.exp(0.7j)], True) < 1e-9


@pytest.mark.parametrize("size", [5, 6, 7])
def test_tiny_windows(distance, waves, size):
    spectrum = next(StreamingDMD(size).scan(standing(50, np.arange(size), [0.7]), 1))
    assert distance(spectrum.eigs, [np.exp(0.7j)], True) < 1e-9
    X = waves(np.exp(1j * TONES), length=size + 1)
    assert len(DMD("auto").fit(X).eigs) == 4
    assert len(next(StreamingSVD(size + 1, "auto").scan(X, 1)).singular_values) == 4


def test_a_stream_with_many_gaps(rng, distance):
    stream, errors = StreamingDMD(50), []
    for sample in standing(1, np.arange(500))[0]:
        if rng.random() < 0.1:
            stream.skip()
        elif stream.update(sample).ready:
            errors.append(distance(stream.eigs, np.exp(1j * TONES), True))
    assert max(errors) < 1e-7


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_batch_that_starts_quiet(rng, noise):
    t = np.arange(3000)
    fit = DMD(2).fit(np.cos(0.7 * t) * (t > 700) + noise * rng.standard_normal(3000))
    assert_allclose(np.angle(fit.eigs), [0.7, -0.7], atol=1e-3)


def test_noise_that_starts_late_is_still_cut(waves, rng):
    X = waves([np.exp(0.3j)], 20, 2000)
    X[:, 600:] += 0.1 * rng.standard_normal((20, 1400))
    assert len(DMD("auto", delays=1).fit(X).eigs) == 2


def test_a_stream_that_starts_with_junk(rng, distance):
    X = standing(300, np.arange(120), [0.7])
    X[:, :5] = rng.standard_normal((300, 5))
    assert distance(list(StreamingDMD(40).scan(X, 1))[-1].eigs, [np.exp(0.7j)], True) < 1e-9


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("length", [150, 2000])
def test_delays_bring_no_noise_modes(rng, distance, channels, length):
    X = standing(channels, np.arange(length)) + 0.05 * rng.standard_normal((channels, length))
    assert distance(DMD().fit(X).eigs, np.exp(1j * TONES), True) < 1e-3


@pytest.mark.parametrize(("length", "period"), [(3000, 600), (20_000, 6000)])
@pytest.mark.parametrize(("channels", "noise"), [(1, 1e-4), (1, 0.1), (3, 0.01)])
def test_slow_signals_in_long_noisy_records(rng, distance, length, period, channels, noise):
    tones = np.array([1, 2.3]) * 2 * np.pi / period
    clean = standing(channels, np.arange(length), tones)
    fit = DMD().fit(clean + noise * rng.standard_normal(clean.shape))
    assert distance(fit.eigs, np.exp(1j * tones), True) < 0.02 * tones[0]
    assert np.abs(fit.reconstructed_data - clean).max() < 0.01 + noise
    assert fit.residuals.shape == (4,)


def test_times_may_jitter_or_count_months(rng):
    y, t = np.cos(0.7 * np.arange(90)), np.arange(90)
    assert DMD().fit(y, times=t + rng.uniform(-0.1, 0.1, 90)).dt == pytest.approx(1, abs=0.003)
    assert DMD().fit(y, times=np.datetime64("2000-01") + t).dt == 1


@pytest.mark.parametrize("seed", range(12))
def test_faint_noise_gives_no_modes(seed):
    rng, t = np.random.default_rng(seed), np.arange(130)
    x = sum(np.sin(angle * t + rng.uniform(0, 7)) for angle in (0.4, 1.1, 2.0))
    x += 10.0 ** -(3 + seed % 4 / 2) * rng.standard_normal(130)
    assert len(next(StreamingDMD(130).scan(x)).eigs) == 6
