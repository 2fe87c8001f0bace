"""DynamicGPCA on random moving subspaces, and against the reference."""

import pickle
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from gramstream.gpca.dynamic import DynamicGPCA
from gramstream.gpca.plot_dynamic import plot_turning
from gramstream.reference import polynomials, subspaces
from gramstream.reference import switching as plain

SCENES = Path(__file__).parents[2] / "asv_bench/benchmarks/switching_scenes.py"
scenes = SimpleNamespace(**runpy.run_path(str(SCENES)))
Moving = scenes.MovingSubspaces


def follow(tracker, scene, count, steps, shares=None, outliers=0.0, unit=1.0):
    """Take steps, and return the labels of the true subspaces that have points, and their error."""
    for _ in range(steps):
        X = scene.step(count, shares)[0]
        strays = scene.rng.random(count) < outliers
        X[strays] = scene.rng.normal(size=X[strays].shape)
        tracker.partial_fit(unit * X)
    true = [basis for k, basis in enumerate(scene.bases) if shares is None or shares[k]]
    assert tracker.n_subspaces_ >= len(true)
    order, angles = scenes.angles(tracker.bases_, true)
    return tracker.ids_[order].tolist(), angles.max()


@pytest.mark.parametrize(
    ("seed", "n", "options", "degrees"),
    [
        (0, 3, {}, 0.5),
        (1, None, {}, 0.5),
        (2, 2, {"dims": (2, 2)}, 0.5),
        (3, None, {"noise": 0}, 1e-5),
        (0, None, {"speed": 0.1, "noise": 0.001}, 0.1),
        (5, 3, {"noise": 0.1}, 3),
        (6, None, {"dims": (1, 2, 3), "dimension": 5}, 0.5),
        (7, None, {"dims": (4, 4, 6), "dimension": 40}, 1.2),
    ],
)
def test_every_step_is_close_and_labels_stay(seed, n, options, degrees):
    tracker, scene, unit = DynamicGPCA(n), Moving(seed, **options), 10.0 ** (9 * seed - 30)
    labels, errors = zip(
        *(follow(tracker, scene, 200, 1, unit=unit) for _ in range(70)), strict=True
    )
    assert max(errors) < degrees
    assert all(each == labels[0] for each in labels)
    assert tracker.n_subspaces_ == len(scene.bases)


@pytest.mark.parametrize(("seed", "options"), [(0, {}), (1, {"dims": (1, 2), "dimension": 4})])
def test_one_point_a_step(seed, options):
    tracker, scene = DynamicGPCA(), Moving(seed, **options)
    labels = follow(tracker, scene, 1, 300)[0]
    later = [follow(tracker, scene, 1, 20) for _ in range(10)]
    assert all(each == labels for each, _ in later)
    assert np.median([error for _, error in later]) < 1.5


def test_still_subspaces_are_averaged_over_time():
    tracker, scene = DynamicGPCA(), Moving(0, speed=0, noise=0.03)
    assert follow(tracker, scene, 60, 200)[1] < 0.12  # one step alone gives about 0.7°


def test_many_points_on_both_back_ends(move, host):
    tracker, scene = DynamicGPCA(), Moving(2)
    start, steps = scene.bases, [scene.step(20_000)[0] for _ in range(3)]
    for X, expected in zip(steps, plain.track_subspaces(steps, start), strict=True):
        tracker.partial_fit(move(X))
        assert scenes.angles(tracker.bases_, expected)[1].max() < (0.02 if X is steps[-1] else 0.1)
    labels, _, far = subspaces.assign(X, tracker.bases_, None, tracker.limits_)
    assert type(tracker.labels_) is type(move(X))
    assert_array_equal(host(tracker.labels_), labels)
    assert_array_equal(host(tracker.outliers_), far)
    distances = subspaces.subspace_distances(X, tracker.bases_)
    assert_allclose(host(tracker.transform(move(X))), distances, atol=1e-13)
    for basis, normals in zip(tracker.bases_, tracker.normals_, strict=True):
        frame = np.hstack([basis, normals])
        assert_allclose(frame.T @ frame, np.eye(3), atol=1e-13)


@pytest.mark.parametrize(
    ("seed", "share", "outliers", "options"),
    [
        (0, 1, 0, {}),
        (1, 1, 0.15, {}),
        (2, 0.08, 0, {}),
        (3, 0.5, 0.05, {"dims": (3, 2, 1), "dimension": 6}),
    ],
)
def test_subspaces_appear_and_disappear(seed, share, outliers, options):
    tracker, scene = DynamicGPCA(), Moving(seed, **options)
    first = follow(tracker, scene, 200, 15, [1, 1, 0], outliers)[0]
    assert tracker.n_subspaces_ == 2
    labels, error = follow(tracker, scene, 200, 5, [1, 1, share], outliers)
    assert (labels, tracker.n_subspaces_) == ([*first, 2], 3)
    assert error < 1
    assert follow(tracker, scene, 200, 10, [0, 1, share], outliers)[0] == labels[1:]
    assert tracker.n_subspaces_ == 2
    assert_array_equal(tracker.predict([scene.bases[2].sum(axis=1)]), [2])
    assert set(tracker.labels_) == set(labels[1:])


def test_a_faint_subspace_among_outliers():
    tracker, scene = DynamicGPCA(), Moving(0)
    follow(tracker, scene, 200, 20, [1, 1, 0], 0.1)
    assert follow(tracker, scene, 200, 8, [1, 1, 0.1], 0.1)[1] < 2


def test_a_faint_subspace_among_many_points():
    tracker, scene = DynamicGPCA(), Moving(0)
    follow(tracker, scene, 50_000, 2, [1, 1, 0])
    assert follow(tracker, scene, 50_000, 3, [1000, 1000, 2])[1] < 2


def test_a_subspace_that_returns_has_its_old_label():
    tracker, scene = DynamicGPCA(), Moving(0, speed=0.002)
    labels = follow(tracker, scene, 200, 5)[0]
    follow(tracker, scene, 200, 15, [0, 1, 1])
    assert tracker.n_subspaces_ == 2
    assert follow(tracker, scene, 200, 2)[0] == labels


def test_with_a_number_a_newcomer_takes_the_free_label():
    tracker, scene = DynamicGPCA(2), Moving(1)
    labels = follow(tracker, scene, 200, 5, [1, 1, 0])[0]
    assert follow(tracker, scene, 200, 15, [0, 1, 0])[0] == labels[1:]
    assert tracker.n_subspaces_ == 2
    assert follow(tracker, scene, 200, 3, [0, 1, 1])[0] == labels[::-1]


@pytest.mark.parametrize("radians", [0.05, 0.4])
def test_labels_survive_a_jump(radians):
    tracker, scene = DynamicGPCA(), Moving(3, speed=0)
    labels = follow(tracker, scene, 200, 20)[0]
    scene.bases = [
        turn @ b for turn, b in zip(Moving(4, speed=radians).turns, scene.bases, strict=True)
    ]
    found, error = follow(tracker, scene, 200, 1)
    assert (found, tracker.n_subspaces_) == (labels, 3)
    assert error < 0.5


def planes(rng, *angles):
    """Return 100 points on each plane through the first axis."""
    frames = [[[1, 0, 0], [0, np.cos(angle), np.sin(angle)]] for angle in angles]
    X = np.vstack([rng.normal(size=(100, 2)) @ frame for frame in frames])
    return X + rng.normal(0, 0.01, X.shape)


def test_labels_survive_a_crossing(rng):
    tracker = DynamicGPCA()
    labels = [tracker.partial_fit(planes(rng, t, -t)).labels_ for t in np.arange(-0.4, 0.4, 0.01)]
    assert np.mean(labels[0] == labels[-1]) > 0.9
    assert tracker.n_subspaces_ == 2


def test_a_subspace_may_split(rng):
    tracker = DynamicGPCA()
    counts = [
        tracker.partial_fit(planes(rng, t, -t)).n_subspaces_ for t in np.arange(0, 0.2, 0.004)
    ]
    assert (counts[0], counts[-1]) == (1, 2)
    assert tracker.limits_.max() < 0.1


def test_no_subspaces_in_noise_and_memory_stays(rng):
    tracker, sizes = DynamicGPCA(), []
    for _ in range(12):
        sizes.append(len(pickle.dumps(tracker.partial_fit(rng.normal(size=(200, 3))))))
    assert tracker.n_subspaces_ == 0
    assert (tracker.labels_ == -1).all()
    assert max(sizes) < sizes[3] + 100
    with pytest.raises(NotFittedError):
        tracker.predict([[1, 2, 3]])


def test_points_may_change_their_size(rng):
    tracker, basis = DynamicGPCA(1), np.linalg.qr(rng.normal(size=(5, 4)))[0]
    for count, size in zip([40, 1, 3, 1, 40] * 3, 10.0 ** rng.integers(-6, 7, 15), strict=True):
        tracker.partial_fit(size * rng.normal(size=(count, 4)) @ basis.T)
    assert scenes.angle(tracker.bases_[0], basis) < 1e-3


@pytest.mark.parametrize("seed", range(6))
def test_one_huge_point_does_not_break_the_search(seed):
    tracker, scene = DynamicGPCA(), Moving(seed, (2, 3), 6)
    for step in range(4):
        X = scene.step(100)[0]
        X[0] *= 1e30 if step == 0 else 1
        tracker.partial_fit(X)
    assert all(np.isfinite(basis).all() for basis in tracker.bases_)
    assert tracker.labels_.shape == (100,)


def test_empty_steps_coast():
    tracker, scene = DynamicGPCA(), Moving(0)
    follow(tracker, scene, 200, 20)
    assert follow(tracker, scene, 0, 10)[1] < 1  # standing still would cost up to 6°
    assert tracker.labels_.shape == (0,)
    assert tracker.partial_fit(np.zeros((5, 3))).partial_fit(scene.step(1)[0][0]).n_subspaces_ == 3


def test_gradient_method_is_the_recursion(rng, move):
    steps = [planes(rng, 0.3, -0.5) for _ in range(150)]
    tracker = DynamicGPCA(2, method="gradient")
    for X in steps:
        tracker.partial_fit(move(X))
    zeros = np.hstack(tracker.bases_).T
    assert abs(polynomials.veronese(zeros, 2) @ plain.gradient_recursion(steps, 2)).max() < 0.01
    slopes = sorted(-normal[1, 0] / normal[2, 0] for normal in tracker.normals_)
    assert_allclose(slopes, np.tan([-0.5, 0.3]), atol=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"n_subspaces": 3, "dims": 2}, {"n_subspaces": 3, "method": "gradient"}]
)
def test_checkpoints_resume_bit_for_bit(tmp_path, options):
    scene, tracker = Moving(0), DynamicGPCA(**options)
    steps = [scene.step(100, [t < 3 or t > 12, 1, 1])[0] for t in range(16)]
    for X in steps[:12]:
        tracker.partial_fit(X)
    tracker.save(tmp_path / "tracker.npz")
    copies = DynamicGPCA.load(tmp_path / "tracker.npz"), pickle.loads(pickle.dumps(tracker))
    for each in (tracker, *copies):
        for X in steps[12:]:
            each.partial_fit(X)
        assert_array_equal(each.bases_, tracker.bases_)
        assert_array_equal(each.labels_, tracker.labels_)


@pytest.mark.parametrize(
    ("X", "words"),
    [
        (np.full((4, 3), np.nan), "NaN"),
        ([[1, np.inf, 0]], "infinity"),
        (np.ones((4, 2)), "2 dimensions"),
        (np.ones((4, 3, 1)), "shape"),
        (np.full((4, 3), 1e200), "rescale"),
        (np.full((4, 3), 1j), "real"),
        ("text", "numbers"),
    ],
)
def test_refusals_leave_the_state(rng, X, words):
    tracker = DynamicGPCA().partial_fit(planes(rng, 0))
    before = pickle.dumps(tracker)
    with pytest.raises((ValueError, TypeError), match=words):
        tracker.partial_fit(X)
    assert pickle.dumps(tracker) == before


@pytest.mark.parametrize(
    "options",
    [{"n_subspaces": 0}, {"n_subspaces": 99}, {"dims": 3}, {"method": "gradient"}, {"mu": 0}],
)
def test_bad_options(rng, options):
    with pytest.raises(ValueError, match=r"must|limit|needs"):
        DynamicGPCA(**options).partial_fit(planes(rng, 0))


def test_plot_shows_angles_while_subspaces_live():
    pytest.importorskip("matplotlib")
    x, y = np.eye(2)[:, :1], np.eye(2)[:, 1:]
    lines = plot_turning([{0: x}, {0: y, 3: x}]).lines
    assert_allclose([line.get_ydata() for line in lines], [[0, 90], [np.nan, 0]])
