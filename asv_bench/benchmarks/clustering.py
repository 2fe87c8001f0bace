"""GPCA and motion segmentation: errors on public data, and speed beside k-means and NumPy."""

import itertools

import numpy as np
from scipy.io import loadmat

from gramstream.gpca.datasets import make_subspaces
from gramstream.gpca.estimator import GPCA
from gramstream.gpca.metrics import clustering_error
from gramstream.gpca.motion import segment_motion
from gramstream.reference import motion as reference

from .common import requires_data, speedup


def cut_half(rng, count, frames):
    """End half the tracks at a random frame after the first quarter."""
    stops = np.where(rng.random(count) < 0.5, rng.integers(frames // 4, frames, count), frames)
    return np.arange(frames) < stops[:, None]


def cut_all(rng, count, frames):
    """Keep a random run of 50% to 90% of each track."""
    lengths = rng.integers(frames // 2, frames * 9 // 10, (count, 1))
    times = np.arange(frames) - rng.integers(0, frames - lengths + 1)
    return (times >= 0) & (times < lengths)


def keep_a_third(rng, count, frames):
    """Keep a run of a third of the frames, which the clip's ends may cut in half."""
    length = max(frames // 3, 6)
    times = np.arange(frames) - rng.integers(-length // 2, frames - length // 2, (count, 1))
    return (times >= 0) & (times < length)


def drop_frames(rng, count, frames):
    """Lose a fifth of the observations."""
    return rng.random((count, frames)) >= 0.2


class Hopkins:
    timeout = 300

    def setup(self, *_):
        self.rng, self.sequences = np.random.default_rng(0), []
        for path in sorted((requires_data() / "hopkins").glob("*.mat")):
            file = loadmat(path)
            order = self.rng.permutation(len(file["s"]))
            truth = file["s"].ravel()[order]
            self.sequences.append((file["y"][:2].transpose(1, 2, 0)[order], len(set(truth)), truth))

    def error(self, segment):
        return 100 * np.mean([clustering_error(s, segment(t, n)) for t, n, s in self.sequences])

    def track_error(self):
        return self.error(segment_motion)

    def track_error_spectral(self):
        return self.error(lambda tracks, n: segment_motion(tracks, n, method="spectral"))

    def track_error_with_noise(self):
        return self.error(lambda t, n: segment_motion(self.rng.normal(t, 0.5), n))

    def track_error_broken(self, damage):
        def segment(tracks, n):
            seen = globals()[damage](self.rng, *tracks.shape[:2])
            return segment_motion(np.where(seen[..., None], tracks, np.nan), n)

        return self.error(segment)

    def track_right_counts(self):
        return 100 * np.mean([segment_motion(t).max() + 1 == n for t, n, _ in self.sequences])

    def track_right_counts_short(self):
        right = []
        for tracks, n, _ in self.sequences[::3]:
            seen = keep_a_third(self.rng, *tracks.shape[:2])
            right.append(segment_motion(np.where(seen[..., None], tracks, np.nan)).max() + 1 == n)
        return 100 * np.mean(right)

    def track_speedup(self):
        def over(segment):
            return lambda: [segment(tracks, n) for tracks, n, _ in self.sequences[::9]]

        return speedup(over(segment_motion), over(reference.segment_motion), rounds=1)

    track_error_broken.params = ["cut_half", "cut_all", "keep_a_third", "drop_frames"]
    track_error.unit = track_error_spectral.unit = track_error_with_noise.unit = "%"
    track_error_broken.unit = track_right_counts.unit = track_right_counts_short.unit = "%"
    track_speedup.unit = "ratio"


class Faces:
    """All sets of that many Yale B subjects, as raw pixels."""

    params = [2, 3, 10]
    param_names = ["subjects"]
    timeout = 300

    def setup(self, _):
        with np.load(requires_data() / "faces" / "yaleb_subjects_1_to_10.npz") as file:
            self.subject = file["subject"]
            self.pixels = file["images"].reshape(len(self.subject), -1)

    def track_error(self, n):
        rng, errors = np.random.default_rng(0), []
        for chosen in itertools.combinations(np.unique(self.subject), n):
            rows = rng.permutation(np.flatnonzero(np.isin(self.subject, chosen)))
            labels = GPCA(n).fit_predict(self.pixels[rows])
            errors.append(clustering_error(self.subject[rows], labels))
        return 100 * np.mean(errors)

    track_error.unit = "%"


class ManyPoints:
    """Three subspaces in five dimensions."""

    params = [[10**6, 10**7], [0.0, 0.2]]
    param_names = ["points", "outliers"]
    timeout = 300

    def setup(self, length, outliers):
        size = int(length * (1 - outliers) / 3)
        self.X = make_subspaces(5, [2, 3, 4], size, outliers=outliers)[0]
        GPCA(3).fit(self.X[:5000])

    def time_fit(self, *_):
        GPCA(3).fit(self.X)

    def track_bytes_a_point(self, *_):
        import tracemalloc

        tracemalloc.start()
        GPCA(3).fit(self.X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / len(self.X)

    def track_beside_kmeans(self, *_):
        from sklearn.cluster import KMeans

        return speedup(self.time_fit, lambda: KMeans(3, n_init=1, random_state=0).fit(self.X), 1)

    track_bytes_a_point.unit, track_beside_kmeans.unit = "bytes", "ratio"
