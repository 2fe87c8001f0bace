"""Everything in `gramstream.gpca` beside its peer, and at ten times the size.

Each case makes data of some size, and returns our call and the peer's.
"""

import itertools
import tracemalloc
import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits

from gramstream import gpca
from gramstream.gpca.datasets import make_subspaces, make_tracks
from gramstream.reference import motion, subspaces, switching, video

from . import common
from . import switching_scenes as scenes
from .textures import farneback, streaming, two_textures


def _points(count, dimension, n):
    dims = [1 + (dimension - 2 - k) % min(dimension - 1, 4) for k in range(n)]
    return make_subspaces(dimension, dims, count // n, seed=count)


def fit_kmeans(count, dimension, n):
    from sklearn.cluster import KMeans

    X = _points(count, dimension, n)[0]
    return lambda: gpca.GPCA(n).fit(X), lambda: KMeans(n, n_init=1, random_state=0).fit(X)


def fit_mixture(count, dimension, n):
    """Gaussians with full covariances are scikit-learn's nearest thing to subspaces."""
    from sklearn.mixture import GaussianMixture

    X = _points(count, dimension, n)[0]
    return lambda: gpca.GPCA(n).fit(X), lambda: GaussianMixture(n, random_state=0).fit_predict(X)


def predict(count, dimension, n):
    X = _points(max(count, 500), dimension, n)[0]
    model, X = gpca.GPCA(n).fit(X[:2000]), X[:count]
    return lambda: model.predict(X), lambda: subspaces.assign(X, model.bases_)


def transform(count, dimension, n):
    X = _points(max(count, 500), dimension, n)[0]
    model, X = gpca.GPCA(n).fit(X[:2000]), X[:count]
    return lambda: model.transform(X), lambda: subspaces.subspace_distances(X, model.bases_)


def clustering_error(count, n):
    from sklearn.metrics.cluster import contingency_matrix

    a, b = np.random.default_rng(0).integers(n, size=(2, count))
    return (
        lambda: gpca.clustering_error(a, b),
        lambda: linear_sum_assignment(contingency_matrix(a, b), maximize=True),
    )


def segment_motion(count, frames, n):
    tracks = make_tracks([count // n] * n, frames)[0]
    return lambda: gpca.segment_motion(tracks, n), lambda: motion.segment_motion(tracks, n)


def partial_fit(count, dimension, n):
    dims = [min(dimension - 1, 1 + dimension // 3)] * n
    start, steps = scenes.swaying(count, dims, dimension)
    tracker, (ours, theirs) = gpca.DynamicGPCA(n), itertools.tee(steps)
    for _ in range(8 + 600 // count):
        tracker.partial_fit(next(ours))
    peer = switching.track_subspaces(theirs, start)
    return lambda: tracker.partial_fit(next(ours)), lambda: next(peer)


def arx_fit(count, order, n):
    u, y = scenes.switched_system(count, n, order, order, count)[:2]
    model = gpca.SwitchedARX(n, order, order)
    return lambda: model.fit(u, y), lambda: switching.switched_arx(u, y, n, order, order)


def _fitted(count, order, n):
    u, y, _, _, modes = scenes.switched_system(count, n, order, order, max(count, 2000))
    model = gpca.SwitchedARX(n, order, order).fit(u[:2000], y[:2000])
    return model, u[:count], y[:count], modes[:count]


def arx_predict(count, order, n):
    model, u, y, _ = _fitted(count, order, n)
    modes = np.hstack([model.a_, model.c_]), model.noise_, np.ones(n), 1e-9
    return (
        lambda: model.predict(u, y),
        lambda: switching.label_modes(switching.arx_rows(u, y, order, order), *modes),
    )


def arx_simulate(count, order, n):
    model, u, y, modes = _fitted(count, order, n)
    return (
        lambda: model.simulate(u, y[:order], modes),
        lambda: switching.simulate_arx(model.a_, model.c_, model.offset_, u, y[:order], modes),
    )


def texture_fit(*shape):
    from sklearn.decomposition import PCA

    frames = two_textures(*shape)

    def peer():
        states = PCA(7).fit_transform(frames.reshape(len(frames), -1).astype(np.float32))
        return np.linalg.lstsq(states[:-1], states[1:])

    return lambda: gpca.DynamicTexture(7).fit(frames), peer


def synthesize(count, *shape):
    frames, rng = two_textures(30, *shape), np.random.default_rng(0)
    model, (A, C, states) = gpca.DynamicTexture(7).fit(frames), video.dynamic_texture(frames, 7)
    mean = frames.mean(axis=0).ravel()

    def peer():
        noises = rng.multivariate_normal(np.zeros(7), model.noise_covariance_, count)
        path = itertools.accumulate(noises, lambda z, v: A @ z + v, initial=states[-1])
        return np.array(list(path))[1:] @ C.T + mean

    return lambda: model.synthesize(count), peer


def segment_textures(*shape):
    frames = two_textures(*shape)
    return lambda: gpca.segment_textures(frames, 2), lambda: video.segment_textures(frames, 2)


def segmenter(*shape):
    frames = two_textures(24, *shape)
    return streaming(frames), lambda: video.segment_textures(frames[:5], 2)


def texture_flow(*shape):
    common.requires("cv2")
    frames = two_textures(*shape)
    return lambda: gpca.texture_flow(frames), lambda: farneback(frames)


def segment_shots(*shape):
    frames, cv2 = two_textures(*shape), common.requires("cv2")

    def peer():
        counts = [cv2.calcHist([frame], [0], None, [64], [0, 256]) for frame in frames]
        return [cv2.compareHist(*pair, cv2.HISTCMP_CORREL) for pair in itertools.pairwise(counts)]

    return lambda: gpca.segment_shots(frames), peer


POINTS = [(3, 2, 1), (90, 2, 2), (700, 7, 4), (3001, 30, 8), (50_001, 12, 3), (1_000_003, 3, 2)]
RECORDS = [(61, 1, 2), (701, 3, 1), (4001, 2, 3), (30_011, 3, 4)]
CLIPS = [(11, 37, 53), (601, 61, 83), (41, 243, 427), (96, 480, 640), (25, 719, 1279)]
SIZES = {
    fit_kmeans: POINTS,
    fit_mixture: POINTS,
    predict: POINTS,
    transform: POINTS,
    clustering_error: [(3, 2), (5001, 8), (10_000_019, 5)],
    segment_motion: [(50, 9, 2), (333, 41, 3), (1201, 17, 5)],
    partial_fit: [(3, 2, 1), (31, 4, 2), (777, 9, 5), (3001, 30, 8), (300_007, 6, 3)],
    arx_fit: RECORDS,
    arx_predict: RECORDS,
    arx_simulate: RECORDS,
    texture_fit: CLIPS,
    synthesize: CLIPS,
    segment_textures: [(11, 37, 53), (6, 61, 83)],
    segmenter: [(37, 53), (61, 83)],
    texture_flow: CLIPS[:4],
    segment_shots: CLIPS,
}
USUAL = {
    fit_kmeans: (1_000_000, 5, 3),
    predict: (1_000_000, 5, 3),
    clustering_error: (1_000_000, 5),
    segment_motion: (3000, 30, 3),
    partial_fit: (100_000, 3, 3),
    arx_fit: (100_000, 2, 3),
    arx_simulate: (100_000, 2, 3),
    texture_fit: (100, 120, 160),
    synthesize: (100, 120, 160),
    segment_textures: (100, 120, 160),
    texture_flow: (100, 120, 160),
    segment_shots: (300, 120, 160),
}


def _case(name):
    function, *size = name.split()
    return globals()[function], [*map(int, size)]


def _name(case, size):
    return " ".join([case.__name__, *map(str, size)])


class BesidePeer:
    params = [[_name(case, size) for case, sizes in SIZES.items() for size in sizes]]
    param_names, unit, timeout = ["case"], "times faster", 300

    def setup(self, name):
        case, size = _case(name)
        self.calls = case(*size)

    def track_speedup(self, name):
        """Threads slow some peers down on small data, so the peer has the better of two tries."""
        ours, peer = self.calls
        with warnings.catch_warnings(action="ignore"):
            taken = common.seconds(ours)
            with threadpool_limits(1):
                alone = common.seconds(peer)
            return min(alone, common.seconds(peer)) / taken


class TenTimesTheSize:
    """The first size is multiplied: points, tracks, samples or frames."""

    params = [[_name(*item) for item in USUAL.items()]]
    param_names, unit, timeout = ["case"], "ratio", 300

    def setup(self, name):
        case, (first, *rest) = _case(name)
        self.calls = [case(size, *rest)[0] for size in (first, 10 * first)]

    def track_time(self, name):
        return common.seconds(self.calls[1]) / common.seconds(self.calls[0])

    def track_peak_memory(self, name):
        peaks = []
        for call in self.calls:
            call()
            tracemalloc.start()
            call()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        return peaks[1] / peaks[0]
