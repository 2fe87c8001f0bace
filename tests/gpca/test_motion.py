import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import loadmat

from gramstream.gpca import motion
from gramstream.gpca.datasets import make_tracks
from gramstream.gpca.metrics import clustering_error
from gramstream.gpca.motion import segment_motion
from gramstream.gpca.rigid.tracks import windows
from gramstream.reference import motion as reference


def keep(tracks, starts, stops):
    frames = np.arange(tracks.shape[1])
    seen = (frames >= np.c_[starts]) & (frames < np.c_[stops])
    return np.where(seen[..., None], tracks, np.nan)


def cut_half(tracks, rng):
    count, frames, _ = tracks.shape
    stops = np.where(rng.random(count) < 0.5, rng.integers(frames // 4, frames, count), frames)
    return keep(tracks, np.zeros(count), stops)


def cut_all(tracks, rng):
    count, frames, _ = tracks.shape
    lengths = rng.integers(frames // 2, frames * 9 // 10, count)
    starts = rng.integers(0, frames - lengths + 1)
    return keep(tracks, starts, starts + lengths)


def drop_frames(tracks, rng):
    return np.where(rng.random((*tracks.shape[:2], 1)) < 0.25, np.nan, tracks)


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("sizes", [[90], [200, 40], [100, 70, 50], [80, 70, 60, 50, 40]])
def test_finds_the_motions(sizes, noise):
    tracks, truth = make_tracks(sizes, noise=noise)
    assert_array_equal(segment_motion(tracks, len(sizes)), truth)
    assert_array_equal(segment_motion(tracks), truth)


@pytest.mark.parametrize("sizes", [[15, 12], [71, 60, 33]])
def test_matches_the_reference(sizes):
    tracks, n = make_tracks(sizes, noise=1)[0], len(sizes)
    rows = tracks.reshape(len(tracks), -1)
    if len(tracks) > 100:  # with fewer tracks than monomials, the polynomials are not unique
        affinity = np.exp(motion._log_affinity(*windows(tracks, n), n))
        assert_allclose(affinity, reference.motion_affinity(rows, n), rtol=2e-3)
    assert clustering_error(reference.segment_motion(tracks, n), segment_motion(tracks, n)) == 0


def test_labels_ignore_order_unit_and_copies(rng):
    tracks = cut_half(make_tracks(noise=2)[0], rng)
    order = rng.permutation(np.r_[: len(tracks), :40])
    assert_array_equal(segment_motion(tracks[order] / 640, 3), segment_motion(tracks, 3)[order])


@pytest.mark.parametrize("damage", [cut_half, cut_all, drop_frames])
def test_broken_tracks(rng, damage):
    tracks, truth = make_tracks([150, 100, 80])
    assert clustering_error(truth, segment_motion(damage(tracks, rng), 3)) < 0.01


@pytest.mark.parametrize(("sizes", "n"), [([300, 120, 120], 3), ([250, 150], None), ([200], None)])
def test_tracks_far_shorter_than_the_clip(rng, sizes, n):
    tracks, truth = make_tracks(sizes, 60)
    starts = rng.integers(-10, 50, len(tracks))
    labels = segment_motion(keep(tracks, starts, starts + 20), n)
    assert labels.max() + 1 == len(sizes)
    assert clustering_error(truth, labels) < 0.1


def test_few_broken_tracks_of_unknown_motions():
    tracks = make_tracks([12], 10)[0]
    tracks[0, -1] = np.nan
    assert not segment_motion(tracks).any()


def test_unusable_tracks_get_minus_one():
    tracks, truth = make_tracks([60, 40])
    tracks[0], tracks[1, 1:], tracks[2, :, 0], truth[:3] = np.nan, np.nan, np.nan, -1
    before = tracks.copy()
    assert_array_equal(segment_motion(tracks, 2), truth)
    assert_array_equal(segment_motion(np.ma.masked_invalid(tracks), 2), truth)
    assert_array_equal(tracks, before)


def test_more_tracks_than_the_sample():
    tracks, truth = make_tracks([15_000, 5000], 12)
    assert clustering_error(truth, segment_motion(tracks, 2)) < 1e-3


@pytest.mark.parametrize("frames", [2, 3])
def test_few_frames(frames):
    tracks, truth = make_tracks([100, 80], frames, noise=0.01)
    assert clustering_error(truth, segment_motion(tracks, 2)) < 0.05


@pytest.fixture(scope="module")
def hopkins(data):
    rng, sequences = np.random.default_rng(0), []
    for path in sorted((data / "hopkins").glob("*.mat")):
        file = loadmat(path)
        order = rng.permutation(len(file["s"]))
        sequences.append((file["y"][:2].transpose(1, 2, 0)[order], file["s"].ravel()[order]))
    return sequences


def mean_error(sequences, **options):
    return np.mean(
        [clustering_error(s, segment_motion(t, len(set(s)), **options)) for t, s in sequences]
    )


def test_hopkins(hopkins):
    assert mean_error(hopkins) < 0.002
    assert mean_error(hopkins, method="spectral") == pytest.approx(0.0982, abs=0.0001)


def test_hopkins_cut_short(hopkins, rng):
    some = hopkins[::3]
    assert mean_error([(cut_half(t, rng), s) for t, s in some]) < 0.01


@pytest.mark.parametrize(
    ("change", "options", "error", "words"),
    [
        (lambda t: t.transpose(2, 0, 1), {}, ValueError, r"\(points, frames, 2\)"),
        (lambda t: t[:, :1], {}, ValueError, "frames >= 2"),
        (lambda t: t[:9], {"n_motions": 2}, ValueError, "at least 10 distinct tracks"),
        (lambda t: t[:0], {}, ValueError, "there are 0"),
        (lambda t: t * np.nan, {}, ValueError, "there are 0"),
        (lambda t: t * np.inf, {}, ValueError, "infinity"),
        (lambda t: keep(t[:12], np.r_[:24:2], np.r_[2:26:2]), {}, ValueError, "share"),
        (np.array, {"n_motions": 11}, ValueError, "limit of 10"),
        (np.array, {"n_motions": "2"}, TypeError, "integer"),
        (np.array, {"method": "spectral"}, ValueError, "needs n_motions"),
    ],
)
def test_refusals(change, options, error, words):
    with pytest.raises(error, match=words):
        segment_motion(change(make_tracks([20, 20])[0]), **options)
