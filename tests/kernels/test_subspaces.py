import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream.kernels.sampling import magnitude, sample_rows
from gramstream.kernels.subspaces import assign, scatter, subspace_distances
from gramstream.reference import subspaces as reference


@pytest.mark.parametrize(
    ("length", "dimension", "dims"),
    [(1, 1, [0]), (517, 3, [1, 2, 2]), (300, 5, [0, 4, 3]), (70, 61, [3, 9, 60]), (9, 2, [2])],
)
def test_distances_match_the_reference(rng, move, host, length, dimension, dims):
    X, offsets = rng.standard_normal((length, dimension)), rng.random((len(dims), dimension))
    bases = [np.linalg.qr(rng.standard_normal((dimension, dimension)))[0][:, :d] for d in dims]
    limits = rng.random(len(dims))
    expected = reference.subspace_distances(X, bases, offsets)
    assert_allclose(host(subspace_distances(move(X), bases, offsets)), expected, 1e-13, 1e-14)
    found = assign(move(X), bases, offsets, limits)
    for actual, plain in zip(found, reference.assign(X, bases, offsets, limits), strict=True):
        assert_allclose(host(actual), plain, 1e-13, 1e-14)


def test_points_on_a_subspace_are_at_rounding_distance(rng):
    basis = np.linalg.qr(rng.standard_normal((12, 2)))[0]
    assert assign(rng.standard_normal((99, 2)) @ basis.T, [basis]).distances.max() < 1e-14


def test_ties_go_first_and_nan_is_an_outlier(move, host):
    axes = [np.eye(2)[:, :1], np.eye(2)[:, 1:]]
    found = assign(move(np.array([[0, 0], [np.nan, 1], [0, 1]])), axes)
    assert host(found.labels).tolist() == [0, 0, 1]
    assert host(found.outliers).tolist() == [False, True, False]


@pytest.mark.parametrize(("length", "dimension"), [(1, 1), (9001, 3), (700, 5)])
def test_scatter_matches_the_reference(rng, move, host, length, dimension):
    X, weights = rng.standard_normal((length, dimension)), rng.random(length)
    labels, offsets = rng.integers(-1, 5, length, np.int32), rng.random((4, dimension))
    skip = rng.random(length) < 0.2
    X[skip] = np.nan
    actual = scatter(move(X), move(labels), 4, move(weights), offsets=offsets, skip=move(skip))
    expected = reference.scatter(X, np.where(skip, -1, labels), 4, weights, offsets)
    assert_allclose(host(actual), expected, 1e-13, 1e-12)


@pytest.mark.parametrize("shape", [(200_001, 4), (300, 150)])
def test_many_spans_and_dimensions(rng, shape):
    X, bases = rng.standard_normal(shape), [np.eye(shape[1])[:, i : i + 2] for i in range(3)]
    labels = assign(X, bases).labels
    assert_array_equal(labels, reference.assign(X, bases)[0])
    assert_allclose(scatter(X, labels, 3), reference.scatter(X, labels, 3), 1e-12, 1e-10)


def test_sample_ignores_order_unit_blocks_and_back_end(rng, move):
    X = rng.standard_normal((3000, 4))
    expected = sample_rows(X, 100, np.abs(X).max())
    assert len(np.unique(expected.rows, axis=0)) == 100
    Y = rng.permutation(np.concatenate([X, X[:500]])) * 0.037
    scale = magnitude(move(Y))
    assert scale == np.abs(Y).max()
    sample = sample_rows(move(Y[:1234]), 100, scale) + sample_rows(move(Y[1234:]), 100, scale)
    assert_array_equal(sample.rows, expected.rows * 0.037)


def test_sample_is_uniform_over_the_flagged_rows(rng):
    X = np.column_stack([np.arange(200_000.0), np.zeros(200_000)])
    rows = sample_rows(X, 2000, magnitude(X), only=X[:, 0] < 100_000).rows[:, 0]
    counts = np.bincount((rows // 10_000).astype(int))
    assert len(counts) == 10
    assert np.abs(counts - 200).max() < 55


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_magnitude_shows_faults(move, fault):
    X = np.ones((300, 4))
    X[170, 1] = fault
    assert_array_equal(magnitude(move(X)), abs(fault))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda X: assign(X, []), ValueError, "at least one"),
        (lambda X: assign(X, [np.ones((3, 1))]), ValueError, "orthonormal"),
        (lambda X: assign(X, [np.eye(2)]), ValueError, r"bases\[0\] must be real with shape"),
        (lambda X: assign(X, [np.eye(3)], np.ones(3)), ValueError, "offsets"),
        (lambda X: assign(X, [np.eye(3)], limits=[-1]), ValueError, "negative"),
        (lambda X: scatter(X, np.zeros(4), 2), TypeError, "labels"),
        (lambda X: scatter(X, [0, 0], 2), ValueError, "one a point"),
        (lambda X: scatter(X, [0] * 4, 0), ValueError, "n_groups"),
        (lambda X: scatter(np.ones((1, 5000)), [0], 1), ValueError, "project the points"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call(np.ones((4, 3)))
