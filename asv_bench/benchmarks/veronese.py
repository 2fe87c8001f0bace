"""The kernels of GPCA, beside scikit-learn, the reference, CuPy and memory bandwidth."""

import itertools

import numpy as np

from gramstream import kernels, reference
from gramstream.kernels import monomial_count

from .common import EMULATED, Row, cupy, gpu_seconds, requires_gpu, speedup, to_gpu


def points(dimension, degree, dtype, values):
    """Return points whose embedding has about that many ``values``."""
    length = values // monomial_count(dimension, degree)
    return np.random.default_rng(0).standard_normal((length, dimension)).astype(dtype)


class BesideScikitLearn:
    """``PolynomialFeatures`` in its faster order; both sides allocate their result."""

    params = [[3, 5, 10], [2, 3, 5], ["float64", "float32"]]
    param_names = ["dimension", "degree", "type"]

    def setup(self, dimension, degree, dtype):
        from sklearn.preprocessing import PolynomialFeatures

        self.X = points(dimension, degree, dtype, 10**7)
        features = PolynomialFeatures((degree, degree), include_bias=False, order="F")
        self.embed = features.fit(self.X).transform

    def track_veronese(self, _, degree, dtype):
        return speedup(lambda: kernels.veronese(self.X, degree), lambda: self.embed(self.X))

    def track_veronese_gram(self, _, degree, dtype):
        """For float32 points the peer sums in single precision, and the kernel in double."""
        return speedup(
            lambda: kernels.veronese_gram(self.X, degree), lambda: (V := self.embed(self.X)).T @ V
        )

    track_veronese.unit = track_veronese_gram.unit = "ratio"


class BackEnds:
    params = [["cuda", "cpu", "reference"], ["veronese_gram", "polynomial", "assign", "scatter"]]
    param_names = ["back end", "kernel"]

    def setup(self, device, kernel):
        rng, self.wait = np.random.default_rng(0), lambda: None
        X, labels = rng.standard_normal((200_000, 5)), rng.integers(0, 3, 200_000, np.int32)
        if device == "cuda":
            requires_gpu()
            from gramstream.kernels.cuda.toolkit import cuda

            X, labels, self.wait = cuda.to_device(X), cuda.to_device(labels), cuda.synchronize
        self.function = getattr(reference if device == "reference" else kernels, kernel)
        self.arguments = {
            "veronese_gram": (X, 3),
            "polynomial": (X, rng.standard_normal(35), 3),
            "assign": (X, [np.linalg.qr(rng.standard_normal((5, d)))[0] for d in (2, 3, 4)]),
            "scatter": (X, labels, 3),
        }[kernel]
        self.time_kernel()

    def time_kernel(self, *_):
        self.function(*self.arguments)
        self.wait()

    def peakmem_kernel(self, *_):
        self.time_kernel()


def array_gram(xp, X, degree):
    """Embed with whole-array products, each monomial from a lower one, and multiply."""
    columns = xp.ascontiguousarray(X.T)
    lower, starts = columns, list(range(len(columns)))
    for _ in range(degree - 1):
        edges = [0, *itertools.accumulate(len(lower) - start for start in starts)]
        higher = xp.empty((edges[-1], len(X)), X.dtype)
        for d, start in enumerate(starts):
            xp.multiply(lower[start:], columns[d], out=higher[edges[d] : edges[d + 1]])
        lower, starts = higher, edges[:-1]
    return lower @ lower.T


def gpu_rows(copy_bandwidth):
    shapes = [(5, 3)] if EMULATED else [(3, 2), (5, 3), (5, 5), (10, 3)]
    for (dimension, degree), dtype in itertools.product(shapes, ("float32", "float64")):
        yield from _embedding_rows(dimension, degree, dtype, copy_bandwidth)
    yield from _subspace_rows(copy_bandwidth)


def _embedding_rows(dimension, degree, dtype, copy_bandwidth):
    host = points(dimension, degree, dtype, 10**4 if EMULATED else 2 * 10**8)
    X, count = to_gpu(host), monomial_count(dimension, degree)
    case = f"dimension {dimension}, degree {degree}, {dtype}"
    for order in "CF":
        out = to_gpu(np.zeros((len(host), count), dtype, order))
        seconds = gpu_seconds(lambda out=out: kernels.veronese(X, degree, out=out))
        share = 100 * (host.nbytes + out.nbytes) / seconds / copy_bandwidth
        yield Row(f"veronese, {case}, order {order}", share, "% of copy", 80)
    out, xp = to_gpu(np.zeros((count, count))), cupy()
    ours = gpu_seconds(lambda: kernels.veronese_gram(X, degree, out=out))
    peer_points = xp.asarray(host)
    theirs = gpu_seconds(lambda: array_gram(xp, peer_points, degree))
    yield Row(f"veronese_gram, {case}", theirs / ours, "x CuPy", 5)


def _subspace_rows(copy_bandwidth):
    host = points(5, 1, "float64", 10**4 if EMULATED else 10**8)
    X, bases = to_gpu(host), [np.eye(5)[:, i : i + 3] for i in range(3)]
    found = tuple(to_gpu(np.zeros(len(host), dtype)) for dtype in (np.int32, float, bool))
    slopes, scatters = (found[1], to_gpu(host)), to_gpu(np.zeros((3, 6, 6)))
    for name, arrays, function in [
        ("polynomial", slopes, lambda: kernels.polynomial(X, np.ones(35), 3, out=slopes)),
        ("assign", found, lambda: kernels.assign(X, bases, out=found)),
        ("scatter", found[:1], lambda: kernels.scatter(X, found[0], 3, out=scatters)),
    ]:
        speed = sum(array.nbytes for array in (X, *arrays)) / gpu_seconds(function)
        yield Row(f"{name}, dimension 5, float64", 100 * speed / copy_bandwidth, "% of copy")
