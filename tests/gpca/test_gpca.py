import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.utils.estimator_checks import check_estimator

from gramstream.gpca.datasets import make_lit_surfaces, make_subspaces
from gramstream.gpca.estimator import GPCA
from gramstream.gpca.metrics import clustering_error
from gramstream.gpca.subspaces import algebra
from gramstream.kernels import blocks
from gramstream.reference import polynomials, subspaces

CASES = {
    "planes": (3, [2, 2, 2], {}),
    "a plane and two lines": (3, [2, 1, 1], {}),
    "clean": (4, [2, 1, 3], {"noise": 0}),
    "one subspace": (4, [2], {}),
    "one clean subspace": (4, [2], {"noise": 0}),
    "hyperplanes": (8, [7, 7, 7], {"sizes": 300}),
    "outliers": (5, [4, 3, 2], {"outliers": 0.2}),
    "affine": (3, [2, 2, 1], {"affine": True}),
    "affine with outliers": (6, [2, 3], {"affine": True, "outliers": 0.2}),
    "unequal": (5, [3, 2, 2], {"sizes": [1500, 60, 15]}),
    "too small for the sample": (5, [4, 3, 2], {"sizes": [100_000, 2000, 80]}),
    "more dimensions than points": (600, [3, 4, 5], {"sizes": 50, "outliers": 0.2}),
    "many": (50, [4] * 8, {"sizes": 60, "noise": 0.05}),
    "dependent": (9, [6] * 5, {"sizes": 100}),
}


def worst_angle(model, bases):
    def angle(a, b):
        return subspace_angles(a, b).max() if a.shape == b.shape else np.inf

    return max(min(angle(basis, found) for found in model.bases_) for basis in bases)


@pytest.mark.parametrize("given", ["nothing", "count", "dims"])
@pytest.mark.parametrize("case", CASES)
def test_finds_the_subspaces(case, given):
    dimension, dims, options = CASES[case]
    X, truth, bases = make_subspaces(dimension, dims, **options)
    known = {"nothing": {}, "count": {"n_subspaces": len(dims)}, "dims": {"dims": dims}}[given]
    model = GPCA(**known, affine=options.get("affine", False)).fit(X)
    assert model.n_subspaces_ == len(dims)
    assert list(model.dims_) == dims if given == "dims" else sorted(model.dims_) == sorted(dims)
    assert worst_angle(model, bases) <= 7 * options.get("noise", 0.01) + 1e-10
    assert clustering_error(truth, model.labels_) < 0.03
    assert model.outliers_[truth >= 0].mean() < 0.005
    assert model.outliers_[truth < 0].sum() >= 0.85 * np.sum(truth < 0)


def test_heavy_noise_with_known_dimensions(rng):
    truth, bases = np.arange(1500) % 3, [np.delete(np.eye(3), k, axis=1) for k in range(3)]
    X = rng.standard_normal((1500, 3)) * (1 - np.eye(3)[truth]) + rng.normal(0, 0.3, (1500, 3))
    best = clustering_error(truth, subspaces.assign(X, bases)[0])
    assert clustering_error(truth, GPCA(3, 2).fit_predict(X)) < best + 0.03


@pytest.mark.parametrize(
    ("dimension", "change"),
    [
        (6, lambda X, noise, truth: X + noise * np.geomspace(0.003, 0.03, 6)),
        (60, lambda X, noise, truth: X + noise * np.geomspace(0.002, 0.02, 60)),
        (10, lambda X, noise, truth: X + noise * np.c_[[0.01, 0.1, 0.001]][truth]),
        (6, lambda X, noise, truth: (X + 0.01 * noise)[:, [*range(6), *[0] * 8]]),
        (100, lambda X, noise, truth: X * np.exp(noise[::-1, :1]) + 0.003 * noise),
    ],
    ids=["columns", "many columns", "groups", "copied column", "dim and bright points"],
)
def test_uneven_noise(rng, dimension, change):
    X, truth, _ = make_subspaces(dimension, [4, 3, 2], 120, noise=0)
    model = GPCA().fit(change(X, rng.standard_normal(X.shape), truth))
    assert sorted(model.dims_) == [2, 3, 4]
    assert clustering_error(truth, model.labels_) < 0.02


def test_coarse_integers():
    X = make_subspaces(6, [3, 2], 700)[0]
    assert sorted(GPCA().fit(np.rint(4 * X).astype(np.int8)).dims_) == [2, 3]


def test_attributes_agree():
    X = make_subspaces(4, [3, 1], [100, 300], affine=True, outliers=0.1)[0]
    model = GPCA(affine=True).fit(X)
    assert model.dims_.tolist() == [1, 3]
    for basis, normals in zip(model.bases_, model.normals_, strict=True):
        both = np.hstack([basis, normals])
        assert_allclose(both.T @ both, np.eye(4), atol=1e-14)
    distances = subspaces.subspace_distances(X, model.bases_, model.offsets_)
    assert_allclose(model.transform(X), distances, atol=1e-14)
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.outliers_, (distances > model.limits_).all(axis=1))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.labels_)


@pytest.mark.parametrize("size", [150, 4000])
@pytest.mark.parametrize("affine", [False, True])
def test_labels_ignore_unit_and_row_order(rng, size, affine):
    X = make_subspaces(4, [3, 2, 2], size, noise=0.05, outliers=0.1, affine=affine)[0]
    labels, order = GPCA(affine=affine).fit_predict(X), rng.permutation(len(X))
    for scale in (3.7e-30, 1.3e40):
        assert_array_equal(GPCA(affine=affine).fit_predict(scale * X[order]), labels[order])


def test_duplicate_columns_and_zero_or_repeated_rows():
    X, truth, _ = make_subspaces(3, [2, 2, 1])
    awkward = np.vstack([X, np.zeros((300, 3)), X[[0] * 300]])[:, [0, 1, 2, 2, 0]]
    model = GPCA().fit(awkward)
    assert sorted(model.dims_) == [1, 2, 2]
    assert clustering_error(truth, model.labels_[: len(X)]) < 0.03
    assert not model.outliers_.any()


def test_a_far_origin_and_a_gross_outlier():
    X, truth, _ = make_subspaces(3, [2, 1], 3000, affine=True)
    model = GPCA(affine=True).fit(np.vstack([X + 1e5, [[1e12, 3, -1e11]]]))
    assert sorted(model.dims_) == [1, 2]
    assert clustering_error(truth, model.labels_[:-1]) < 0.01
    assert model.outliers_[-1]


@pytest.mark.parametrize("n", [1, 2, 5])
def test_any_count_that_is_asked_for_is_returned(rng, n):
    for X in (make_subspaces(3, [2, 1, 1], 40, noise=0)[0], rng.random((30, 4)), np.eye(12)):
        model = GPCA(n).fit(X)
        assert len(model.bases_) == n
        assert np.isfinite(model.transform(X)).all()


@pytest.mark.parametrize("affine", [False, True])
@pytest.mark.parametrize("dims", [[2, 2, 2], [2, 1, 1], [1, 1]])
def test_differentiation_is_exact_without_noise(dims, affine):
    X, truth, bases = make_subspaces(3, dims, noise=0, affine=affine)
    model = GPCA(len(dims), affine=affine, method="differentiation").fit(X)
    assert clustering_error(truth, model.labels_) == 0
    assert worst_angle(model, bases) < 1e-9


@pytest.mark.parametrize("method", ["differentiation", "spectral"])
def test_textbook_methods_under_noise(method):
    X, truth, _ = make_subspaces(4, [3, 3], noise=0.005)
    model = GPCA(2, 3, method=method).fit(X)
    assert model.method_ == method
    assert clustering_error(truth, model.labels_) < 0.03


def test_gradient_gram_matches_the_jacobians(rng):
    X = rng.standard_normal((30, 4))
    J = polynomials.jacobian(X, 3).reshape(-1, 20)
    assert_allclose(
        algebra.gradient_gram(polynomials.veronese_gram(X, 2), 4, 3), J.T @ J, atol=1e-11
    )


def test_images_under_changing_light():
    images, truth = make_lit_surfaces()
    model = GPCA(3).fit(images.reshape(len(images), -1))
    assert clustering_error(truth, model.labels_) < 0.02


def test_yale_faces(data, rng):
    with np.load(data / "faces" / "yaleb_subjects_1_to_10.npz") as file:
        pixels, subject = file["images"].reshape(640, -1), file["subject"]
    errors = []
    for first in range(10):
        rows = rng.permutation(np.flatnonzero(np.isin((subject + first) % 10, (0, 1, 3))))
        model = GPCA(3).fit(pixels[rows])
        errors.append(clustering_error(subject[rows], model.labels_))
        assert model.method_ == "affinity"
    assert np.mean(errors) < 0.02


def test_scikit_learn_checks():
    blobs = {"check_clustering": "blobs are not subspaces"}
    results = check_estimator(GPCA(), expected_failed_checks=blobs, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.fixture(scope="module")
def large():
    X = make_subspaces(4, [3, 2], 3000, outliers=0.1)[0]
    return X, GPCA().fit(X)


def assert_same(model, expected, host):
    assert_array_equal(host(model.labels_), expected.labels_)
    assert_array_equal(host(model.outliers_), expected.outliers_)
    assert_allclose(np.hstack(model.bases_), np.hstack(expected.bases_), atol=1e-10)


def test_results_stay_with_the_array(large, move, host, device):
    X, expected = large
    model = GPCA().fit(move(X))
    assert type(model.labels_) is type(move(X))
    assert_same(model, expected, host)
    assert_allclose(host(model.transform(move(X))), expected.transform(X), atol=1e-10)
    assert_same(GPCA(device=device).fit(X), expected, np.asarray)


@pytest.mark.parametrize("kind", ["memmap", "h5py", "zarr"])
def test_stored_arrays_are_read_in_blocks(large, kind, tmp_path, monkeypatch, request):
    X, expected = large
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 50_000)
    if kind == "memmap":
        stored = np.memmap(tmp_path / "x", float, "w+", shape=X.shape)
    elif kind == "h5py":
        file = pytest.importorskip("h5py").File(tmp_path / "x", "w")
        request.addfinalizer(file.close)
        stored = file.create_dataset("x", X.shape, float)
    else:
        stored = pytest.importorskip("zarr").zeros(X.shape, chunks=(700, 2), dtype=float)
    stored[:], steps = X, []
    assert_same(
        GPCA().fit(stored, progress=lambda done, _: steps.append(done)), expected, np.asarray
    )
    assert min(steps) < len(X) / 3


def test_dask_labels_are_lazy(large):
    array = pytest.importorskip("dask.array")
    X, expected = large
    model = GPCA().fit(array.from_array(X, (1100, 3)))
    assert isinstance(model.labels_, array.Array)
    assert_same(model, expected, np.asarray)


def test_tables_keep_their_column_names(large):
    table = pytest.importorskip("pandas").DataFrame(large[0], columns=["a", "b", "c", "chunks"])
    model = GPCA().fit(table)
    assert_same(model, large[1], np.asarray)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table.iloc[:, ::-1])


@pytest.mark.parametrize(
    ("options", "change", "error", "words"),
    [
        ({}, lambda X: np.where(X > 1, np.nan, X), ValueError, "NaN"),
        ({}, lambda X: np.where(X > 1, np.inf, X), ValueError, "infinity"),
        ({}, lambda X: np.ma.masked_greater(X, 1), ValueError, "masked"),
        ({}, lambda X: 1e200 * X, ValueError, "rescale"),
        ({}, lambda X: 0 * X, ValueError, "2 distinct nonzero points"),
        ({"dims": [2, 2]}, lambda X: X[:5], ValueError, "at least 6 distinct"),
        ({"dims": 3}, np.array, ValueError, "from 1 to 2"),
        ({"dims": [1, 0]}, np.array, ValueError, "at least 1"),
        ({"dims": [1, 1], "n_subspaces": 3}, np.array, ValueError, "each of 3"),
        ({"n_subspaces": 2.0}, np.array, TypeError, "integer"),
        ({"n_subspaces": 10**9}, np.array, ValueError, "limit of 64"),
        ({"affine": "no"}, np.array, TypeError, "True or False"),
        ({"method": "best"}, np.array, ValueError, "one of"),
        ({"method": "spectral"}, np.array, ValueError, "needs n_subspaces"),
        (
            {"method": "spectral", "n_subspaces": 4},
            lambda X: X[:9],
            ValueError,
            "needs 14 distinct",
        ),
    ],
)
def test_refusals_leave_the_fit(options, change, error, words):
    X = make_subspaces(3, [2, 1], 60)[0]
    model = GPCA(2).fit(X)
    labels = model.labels_
    with pytest.raises(error, match=words):
        model.set_params(**{"n_subspaces": None} | options).fit(change(X))
    assert_array_equal(model.predict(X), labels)


def test_clustering_error_skips_outliers_and_counts_refusals():
    assert clustering_error([0, 0, 1, 1, -1], [5, 5, -1, 2, 5]) == 0.25
    assert clustering_error([0, 0], [-1, -1]) == 1
    assert clustering_error([10**12, 10**12, -7, 3, 3], np.uint8([99, 0, 0, 0, 0])) == 0.25
    assert clustering_error(list("aabb"), [1, 1, 0, 1]) == 0.25
