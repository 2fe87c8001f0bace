"""The small SVDs and powers that batch fits lean on, beside LAPACK and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream.dmd import DMD, factor
from gramstream.dmd.dataset import Dataset
from gramstream.dmd.linalg import powers
from gramstream.dmd.record import Record

SPECTRA = {
    "low rank": np.r_[np.geomspace(1, 1e-2, 7), np.zeros(33)],
    "one faint direction": np.r_[np.ones(6), 1e-10, np.zeros(33)],
    "graded": np.geomspace(1, 1e-11, 40),
    "noisy": np.r_[np.geomspace(1, 0.1, 7), np.geomspace(1e-3, 1e-4, 33)],
    "zero": np.zeros(40),
}


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("shape", [(40, 91), (91, 40)])
@pytest.mark.parametrize("unit", [1, 1j])
def test_every_direction_above_the_floor_is_found(rng, name, shape, unit):
    draws = (rng.normal(size=(n, 40)) + unit * rng.normal(size=(n, 40)) for n in shape)
    left, right = (np.linalg.qr(draw)[0] for draw in draws)
    matrix, expected = left * SPECTRA[name] @ right.conj().T, SPECTRA[name][SPECTRA[name] > 1e-12]
    assert_allclose(factor.singular_values(matrix, 1e-12), expected, rtol=1e-6, atol=1e-15)
    for rank in 3, 7, 10, None:
        values, vectors = factor.svd(matrix, rank, 1e-12)
        assert_allclose(values, expected[:rank], rtol=0, atol=1e-14)
        assert_allclose(vectors.conj().T @ vectors, np.eye(len(values)), atol=1e-14)
        assert_allclose(np.linalg.norm(matrix @ vectors, axis=0), values, rtol=0, atol=1e-14)


@pytest.mark.parametrize("kind", ["even", "thirds", "gaps", "scattered"])
def test_powers_keep_their_precision_over_long_records(rng, kind):
    steps = np.arange(5000.0) / (3 if kind == "thirds" else 1)
    steps = {"gaps": steps[rng.random(5000) > 0.1], "scattered": rng.uniform(-9, 9, 99)}.get(
        kind, steps
    )
    eigs = np.array([np.exp(0.7j), -1, 0.99j, 1.01, 1e-9, 1e9j])
    origins = steps.max() * (abs(eigs) > 1)
    expected = np.exp(np.log(eigs)[:, None] * (steps - origins[:, None]))
    assert_allclose(powers(eigs, steps, origins), expected, rtol=1e-11, atol=1e-300)


def test_powers_of_zero_and_of_steep_modes():
    steep = powers(np.array([1e9j, 1e9]), np.arange(60), scales=[-1e-300, 0])
    assert_allclose(steep[0], -(1j ** np.arange(60)) * 10.0 ** (9 * np.arange(60) - 300), 1e-12)
    assert not steep[1].any()
    assert_array_equal(powers(np.zeros(1), np.array([-1, 0, 1, 2])), [[0, 1, 0, 0]])


def test_pairs_outlast_later_ones(rng):
    X = rng.standard_normal((3, 9000))
    record = Record(Dataset(X), None, False)
    pairs, _ = record.pairs(2), record.pairs(5)
    first = np.eye(len(pairs.geometry), 1, -pairs.column_of(0))
    assert_array_equal(pairs.lift(first), X[:, :1])


@pytest.mark.parametrize("shape", [(30, 200), (300, 60)])
@pytest.mark.parametrize("rank", [None, 3, 8, 14])
@pytest.mark.parametrize("noise", [0, 1e-11])
def test_an_svd_by_gram_matrices_keeps_weak_directions(rng, shape, rank, noise):
    values = 10.0 ** -np.array([0, 0.1, 1.9, 2.1, 3.9, 4.1, 6, 6.01, 8, 10])
    left, right = (np.linalg.qr(rng.standard_normal((n, 10, 2)) @ [1, 1j])[0] for n in shape)
    matrix = left * values @ right.conj().T + noise / 100 * rng.standard_normal(shape)
    found, vectors = factor.svd(matrix, rank, 1e-11)
    assert_allclose(found, values[:rank], rtol=0, atol=1e-14 + noise / 10)
    assert_allclose(np.linalg.norm(matrix @ vectors, axis=0), found, rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    "options",
    [{"delays": 1}, {"delays": 2, "center": True, "weights": [1, 2, 0, 4]}, {"method": "tls"}],
)
def test_stand_ins_give_what_the_runs_themselves_do(waves, monkeypatch, move, host, options):
    times = np.flatnonzero(np.arange(800) % 50 != 7)
    X = waves(np.exp([0.3j, 1.1j]), 4, 800, noise=0.01)[:, times].copy() + 2
    options = {"rank": 5, "delays": 3} | options
    monkeypatch.setattr("gramstream.dmd.record.FEW_VALUES", 1 << 30)
    expected = DMD(**options).fit(X, times=times)
    monkeypatch.setattr("gramstream.dmd.record.FEW_VALUES", 0)
    monkeypatch.setattr("gramstream.dmd.record.WAVE_CHUNK", 300)
    fit = DMD(**options).fit(move(X), times=times)
    assert_allclose(fit.eigs, expected.eigs, atol=1e-10)
    assert_allclose(host(fit.reconstructed_data), expected.reconstructed_data, atol=1e-7)
