"""Batch DMD against the reference, PyDMD and known answers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream import reference
from gramstream.dmd import DMD, separate

EIGS = [0.99 * np.exp(0.3j), 1.01 * np.exp(1.1j), 0.9 * np.exp(2j)]
#: Many channels, a few, and a long record: the three routes to the small matrices.
SHAPES = [(53, 31), (8, 41), (7, 701)]


def assert_matches(fit, expected, tolerance=1e-9):
    for name, value in expected._asdict().items():
        slack = 1e-7 if name == "residuals" else tolerance * np.abs(value).max()
        assert_allclose(getattr(fit, name), value, rtol=0, atol=slack, err_msg=name)


@pytest.mark.parametrize(("channels", "length"), SHAPES)
@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"exact": False},
        {"amplitude_method": "first"},
        {"amplitude_method": "fast"},
        {"amplitude_method": "fast", "exact": False},
        {"delays": 3},
        {"delays": 2, "amplitude_method": "first"},
        {"center": True},
        {"center": True, "weights": True, "delays": 2},
    ],
    ids=str,
)
def test_matches_the_reference(waves, rng, channels, length, real, options):
    X = waves(np.array(EIGS) / np.abs(EIGS) ** 0.95, channels, length, real, noise=0.05)
    options, rank = {"delays": 1} | options, 6 if real else 3
    if "weights" in options:
        options["weights"] = 10 ** rng.uniform(-1, 1, channels)
    assert_matches(DMD(rank, **options).fit(X), reference.dmd(X, rank, **options))


@pytest.mark.parametrize("dtype", ["uint8", "float64", "complex128"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_both_back_ends_take_both_orders(waves, move, host, dtype, order):
    X = np.asarray(128 + 12 * waves(EIGS, 64, 16, dtype[0] != "c", noise=0.1), dtype, order)
    fit, expected = DMD(4, delays=1).fit(move(X)), reference.dmd(X, 4)
    assert type(fit.modes) is type(move(X))
    assert_allclose(fit.eigs, expected.eigs, atol=1e-10)
    assert_allclose(host(fit.modes), expected.modes, atol=1e-9)
    assert_allclose(host(fit.reconstructed_data), expected.reconstructed_data, atol=1e-7)


def test_a_long_record_on_both_back_ends(waves, move, host, distance):
    X = waves([np.exp(0.3j), np.exp(1j)], 2, 900)
    fit = DMD(delays=3).fit(move(X))
    assert distance(fit.eigs, [np.exp(0.3j), np.exp(1j)], True) < 1e-12
    assert_allclose(host(fit.reconstructed_data), X, atol=1e-9)


@pytest.mark.gpu
def test_host_data_on_the_gpu_give_host_results(waves):
    X = waves(EIGS, 64, 16)
    assert_allclose(DMD(device="cuda").fit(X).modes, DMD(device="cpu").fit(X).modes, atol=1e-9)


@pytest.mark.parametrize(("channels", "length"), [(500, 40), (8, 40), (8, 900)])
@pytest.mark.parametrize("real", [True, False])
def test_finds_a_mode_ten_orders_weaker(waves, distance, channels, length, real):
    eigs = np.exp([0.4j, 1.3j])
    fit = DMD().fit(waves(eigs, channels, length, real, sizes=[1, 1e-10]))
    assert distance(fit.eigs, eigs, real) < 1e-4
    assert 1e-11 < fit.amplitudes[-1] / fit.amplitudes[0] < 1e-9


def test_results_are_consistent(waves):
    X, dt = waves(EIGS), 0.05
    fit = DMD(dt=dt).fit(X)
    assert_allclose(np.linalg.norm(fit.modes, axis=0), 1)
    assert (np.diff(np.abs(fit.amplitudes)) <= 0).all()
    assert_allclose(np.exp((fit.growth_rate + 2j * np.pi * fit.frequency) * dt), fit.eigs)
    assert_allclose(fit.modes @ fit.dynamics, X, atol=1e-11)
    assert_allclose(fit.forecast([dt]), X[:, 1:2], atol=1e-11)
    assert_allclose(fit.forecast(dt), X[:, 1], atol=1e-11)
    assert fit.reconstructed_data.dtype == np.float64
    assert fit.forecast([]).shape == (40, 0)
    fit.eigs[:] = fit.amplitudes[:] = fit.modes[:] = 0
    assert_allclose(fit.reconstructed_data, X, atol=1e-11)
    assert_allclose(fit.modes @ fit.dynamics, X, atol=1e-11)


@pytest.mark.parametrize("length", [30, 700])
@pytest.mark.parametrize("time_axis", [0, 1, 2, -1])
def test_keeps_the_layout(waves, time_axis, length):
    flat = waves(np.exp([0.3j, 1j]), 12, length)
    X = np.moveaxis(flat.reshape(3, 4, -1), 2, time_axis).copy()
    fit = DMD().fit(X, time_axis)
    assert_allclose(fit.reconstructed_data, X, atol=1e-9)
    assert_allclose(fit.modes @ fit.dynamics, flat, atol=1e-9)
    assert fit.forecast(0.5).shape == (3, 4)


def test_a_changed_array_never_gives_wrong_modes(waves):
    small, large = waves(EIGS), waves(EIGS, 40_000)
    fits, expected = [DMD().fit(small), DMD().fit(large)], DMD().fit(small).modes
    small *= 2
    large[5:900] = 0
    assert_array_equal(fits[0].modes, expected)
    with pytest.raises(ValueError, match="changed since fit"):
        _ = fits[1].modes


@pytest.mark.parametrize(("channels", "length"), [(3000, 30), (7, 701)])
@pytest.mark.parametrize("real", [True, False])
def test_pickles_without_the_data(waves, channels, length, real):
    X = waves([np.exp(0.3j)], channels, length, real) + 4
    fit = DMD(center=True).fit(X)
    copy = pickle.loads(pickle.dumps(fit))
    assert_allclose(copy.modes, fit.modes, atol=1e-13)
    assert_allclose(copy.reconstructed_data, X, atol=1e-9)
    assert channels < length or len(pickle.dumps(fit)) < X.nbytes / 2


@pytest.mark.parametrize(("channels", "length"), SHAPES)
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "overflow")]
)
def test_a_bad_value_is_named_and_the_fit_stays(waves, channels, length, value, word):
    X = waves([np.exp(0.3j)], channels, length)
    fit = DMD().fit(X)
    before = fit.eigs
    X[2, -2] = value
    with pytest.raises(ValueError, match=f"snapshot {length - 2} .*{word}"):
        fit.fit(X)
    assert_array_equal(fit.eigs, before)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: DMD(0), ValueError, "rank"),
        (lambda: DMD(0.9), ValueError, "auto"),
        (lambda: DMD(2.5), TypeError, "rank"),
        (lambda: DMD("best"), ValueError, "rank"),
        (lambda: DMD(dt=0), ValueError, "dt"),
        (lambda: DMD(delays=0), ValueError, "delays"),
        (lambda: DMD(method="svd"), ValueError, "method"),
        (lambda: DMD(device="gpu"), ValueError, "device"),
        (lambda: DMD(weights=[-1]), ValueError, "weights"),
        (lambda: DMD().eigs, ValueError, "call fit"),
        (lambda: DMD().fit(np.ones((3, 4, 5))), ValueError, "time_axis"),
        (lambda: DMD().fit(np.ones((3, 4)), 2), ValueError, "time_axis"),
        (lambda: DMD().fit(np.ones((3, 1))), ValueError, "needs 2 snapshots"),
        (lambda: DMD(delays=4).fit(np.ones((3, 4))), ValueError, "needs 5 snapshots"),
        (lambda: DMD().fit(np.ones((0, 4))), ValueError, "empty"),
        (lambda: DMD().fit([np.ones(4), np.ones(4)]), ValueError, "could be snapshots"),
        (lambda: DMD().fit([["a", "b"]]), TypeError, "numbers"),
        (lambda: DMD(weights=[1, 2]).fit(np.ones((3, 4))), ValueError, "weights of shape"),
        (lambda: DMD().fit(np.broadcast_to(1.0, (30_000, 30_000))), ValueError, "limit"),
        (lambda: DMD().fit(np.ones((3, 4))).forecast([np.nan]), ValueError, "finite"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


def moving_square(length=60):
    background = np.add.outer(np.linspace(40, 100, 32), np.linspace(0, 80, 64))
    frames, mask = np.tile(background, (length, 1, 1)), np.zeros((length, 32, 64), bool)
    for t in range(length):
        mask[t, 5 + t // 4 : 11 + t // 4, t % 58 : t % 58 + 6] = True
    frames[mask] = 255
    return frames.astype(np.uint8), background, mask


@pytest.mark.parametrize("rank", [None, 10])
def test_separates_a_square_from_a_gradient(move, host, rank):
    frames, background, mask = moving_square()
    low_rank, sparse = map(host, separate(move(frames), 0, rank=rank))
    assert_allclose(low_rank + sparse, frames, atol=1e-10)
    assert np.abs(low_rank - background)[:, ~mask.any(axis=0)].max() < 2
    assert_array_equal(sparse > 60, mask)


def test_separate_matches_the_reference():
    X = moving_square()[0].reshape(60, -1).T
    assert_allclose(separate(X, rank=9, threshold=0.01), reference.separate(X, 9, 0.01), atol=1e-8)
