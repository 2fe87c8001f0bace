"""The compiled algebra against the general code, which works on the snapshots themselves."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream.dmd import StreamingDMD
from gramstream.dmd.decomposition import Decomposition
from gramstream.dmd.geometry import CoordinateGeometry, GramGeometry
from gramstream.kernels.cpu.spectrum import companion_modes


def both(X, rank, factored=False, **options):
    gram, coordinates = GramGeometry(X.conj().T @ X, len(X)), CoordinateGeometry(X, len(X), 0.0)
    compiled = Decomposition(coordinates if factored else gram, rank, **options)
    with mock.patch.object(Decomposition, "_fit_compiled", return_value=False):
        return compiled, Decomposition(coordinates, rank, **options)


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("factored", [False, True])
def test_the_compiled_and_the_general_algebra_agree(seed, factored):
    rng = np.random.default_rng(seed)
    shape, parts = (rng.choice([3, 20, 200]), rng.integers(4, 90)), [1, 1j if seed % 3 == 0 else 0]
    X = (rng.standard_normal((*shape, 2)) @ parts).cumsum(axis=1)
    rank = [1, 4, 10, 17, None, None][rng.integers(6)]
    compiled, general = both(X, rank, factored, delays=1 + (seed % 4 == 0), exact=seed % 5 > 0)
    assert compiled._unscaled is None
    for name in "eigs", "singular_values":
        assert_allclose(getattr(compiled, name), getattr(general, name), rtol=1e-9, atol=1e-9)
    assert_allclose(compiled.residuals, general.residuals, atol=1e-6)
    parts = [X @ fit.weights * fit.amplitudes for fit in (compiled, general)]
    assert_allclose(*parts, atol=1e-7 * np.abs(parts[1]).max())


@pytest.mark.parametrize("length", [2, 3, 9, 64, 400])
@pytest.mark.parametrize("last", [1e-6, 1, 1e6])
def test_a_full_rank_window_has_the_companion_matrixs_eigenpairs(rng, length, last):
    X = rng.standard_normal((2 * length, length)) * np.append(np.ones(length - 1), last)
    eigs, mixtures = companion_modes(X.T @ X, 1e-9)
    companion = np.linalg.lstsq(X[:, :-1], X[:, 1:], rcond=None)[0]
    expected = np.linalg.eigvals(companion)
    assert len(eigs) == length - 1
    assert (np.abs(eigs[:, None] / expected - 1).min(axis=0) < 1e-7).all()
    assert_array_equal(eigs[np.arange(len(eigs)) + np.sign(eigs.imag).astype(int)], eigs.conj())
    unit = mixtures / np.linalg.norm(mixtures, axis=0)
    assert_allclose(companion @ unit, unit * eigs, atol=1e-11 * max(last, 1))


def test_a_window_of_lower_rank_or_repeated_roots_still_gets_its_modes(rng):
    X = rng.standard_normal((30, 12))
    X[:, 5] = X[:, 2]
    assert not len(companion_modes(X.T @ X, 1e-9)[0])
    assert len(both(X, None)[0].eigs) == 10
    shifts = both(np.eye(12), None)[0]  # each snapshot is new, so every eigenvalue is zero
    assert len(shifts.eigs) == 11
    assert np.abs(shifts.eigs).max() < 0.1


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize(("window", "exact"), [(9, True), (70, True), (70, False)])
def test_a_block_of_windows_is_solved_like_each_alone(rng, dtype, window, exact):
    parts = [1, 1j if dtype == "complex128" else 0]
    X = (rng.integers(0, 256, (window + 150, 300, 2)) @ parts).astype(dtype)
    X[40 : 40 + window] = X[40]  # the windows around these have too few directions
    options = {"rank": 5, "delays": 1, "exact": exact}

    def results(spectrum):
        return spectrum.eigs, spectrum.amplitudes, spectrum.singular_values, spectrum.modes

    single, routes = StreamingDMD(window, **options), set()
    alone = [results(single) for x in X if single.update(x).ready]
    with mock.patch("gramstream.dmd.streaming.is_plain", return_value=False):
        general = [results(spectrum) for spectrum in StreamingDMD(window, **options).scan(X, 0)]
    for number, spectrum in enumerate(StreamingDMD(window, **options).scan(X, 0)):
        for found, same, close in zip(
            results(spectrum), alone[number], general[number], strict=True
        ):
            assert_array_equal(found, same)
            assert_allclose(found, close, rtol=1e-8, atol=1e-8)
        routes.add(spectrum._plain is None)
    assert routes == {False, True}
