"""The kernels behind switched ARX systems, against the reference."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream.kernels.cpu.switching import smooth
from gramstream.kernels.indexing import rename
from gramstream.kernels.places import as_array, place_of
from gramstream.kernels.regression import Modes, Rows, label_modes, mode_sums, take_columns
from gramstream.reference import switching as plain


def problem(rng, move, length, na, nc, count):
    signals, skip, lag = rng.normal(size=(2, length)), rng.random(length) < 0.2, max(na, nc)
    taps = [(0, j + 1) for j in range(na)] + [(1, j + 1) for j in range(nc)] + [(0, 0)]
    units = rng.uniform(0.5, 1.5, (len(taps), 2))
    moved = [as_array(move(array), "signals") for array in (signals, skip)]
    scales, priors = rng.uniform(0.2, 1, (2, count))
    modes = Modes(rng.normal(size=(count, na + nc)), scales, priors, 0.01)
    matrix = plain.arx_rows(signals[1], signals[0], na, nc) * units[:, 0] + units[:, 1]
    return Rows(moved[0], np.array(taps), units, moved[1], lag), modes, matrix, ~skip[lag:]


@pytest.mark.parametrize("shape", [(2, 1, 0, 1), (259, 2, 1, 3), (1031, 1, 4, 5)])
def test_sums_and_labels(rng, move, host, shape):
    rows, modes, matrix, kept = problem(rng, move, *shape)
    for found, expected in zip(
        mode_sums(rows, modes), plain.mode_sums(matrix[kept], *modes), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-11, atol=1e-11)
    out = [place_of(rows.signals).empty((len(matrix),), dtype) for dtype in (np.int32, bool)]
    label_modes(rows, modes, *out)
    nearest, far = plain.label_modes(matrix, *modes)
    assert_array_equal(host(out[0]), np.where(kept, nearest, -1))
    assert_array_equal(host(out[1]), far & kept)
    times = np.arange(len(matrix))[::-3]
    assert_allclose(take_columns(rows, times + rows.first), matrix[times].T, atol=1e-15)


def test_sums_over_several_spans_and_chunks(rng, move):
    rows, modes, matrix, kept = problem(rng, move, 250_001, 1, 1, 2)
    for found, expected in zip(
        mode_sums(rows, modes), plain.mode_sums(matrix[kept], *modes), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-10)


def test_huge_residuals_are_outliers_and_stay_finite():
    rows = Rows.of(np.array([[1.0] * 40, [1e100] * 39 + [2.0]]))
    sums = mode_sums(rows, Modes(np.array([[2.0]]), np.array([1e-12]), np.ones(1), 1e-9))
    assert sums.outliers == pytest.approx(39)
    assert np.isfinite(sums.scatters).all()
    assert sums.likelihood == pytest.approx(39 * np.log(1e-9) + np.log(0.39235e12))


def test_smoothing_sums_over_all_paths(rng):
    densities, transitions = rng.random((3, 5)), rng.dirichlet(np.ones(3), 3)
    shares, moves = np.zeros((3, 5)), np.zeros((3, 3))
    for path in map(np.array, itertools.product(range(3), repeat=5)):
        chance = densities[path, range(5)].prod() * transitions[path[:-1], path[1:]].prod() / 3
        shares[path, range(5)] += chance
        np.add.at(moves, (path[:-1], path[1:]), chance)
    total = shares[:, 0].sum()
    expected = shares / total, moves / total, np.log(total)
    for found, wanted in zip(smooth(densities, transitions), expected, strict=True):
        assert_allclose(found, wanted, rtol=1e-12)


def test_rename(rng, move, host):
    labels = rng.integers(0, 3, 1001, np.int32)
    rename(target := as_array(move(labels), "labels"), np.array([7, 0, 4]))
    assert_array_equal(host(target), np.array([7, 0, 4])[labels])


@pytest.mark.gpu
def test_regression_kernels_coalesce_and_do_not_spill(traffic):
    setup = """
        from gramstream.kernels.places import as_array
        from gramstream.kernels.regression import Modes, Rows, label_modes, mode_sums
        def moved(array):
            return as_array(cuda.to_device(array), "array")
        taps, units = np.array([[0, 1], [1, 1], [0, 0]]), np.tile([1.0, 0.0], (3, 1))
        rows = Rows(moved(np.ones((2, 4097))), taps, units, moved(np.zeros(4097, bool)), 1)
        modes = Modes(np.eye(2), np.ones(2), np.ones(2), 0.1)
        out = moved(np.zeros(4096, np.int32)), moved(np.zeros(4096, bool))
    """
    events = traffic(setup, "mode_sums(rows, modes), label_modes(rows, modes, *out)")
    ours = [e for e in events if any(k in e.get("kernel", "") for k in ("weigh_k", "label_k"))]
    assert len(ours) == 2
    assert all(event["local_bytes"] == 0 and event["coalescing"] > 0.7 for event in ours)
