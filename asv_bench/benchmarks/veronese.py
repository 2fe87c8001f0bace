"""The kernels of GPCA, beside scikit-learn, the reference, CuPy and memory bandwidth."""

import itertools

import numpy as np

from gramstream import kernels
from gramstream.kernels import monomial_count, monomials

from .common import EMULATED, Row, cupy, gpu_seconds, speedup, to_gpu
from .matrices import _BackEnds


def points(dimension, degree, dtype, values):
    """Return points whose embedding has about that many ``values``."""
    length = values // monomial_count(dimension, degree)
    return np.random.default_rng(0).standard_normal((length, dimension)).astype(dtype)


class BesideScikitLearn:
    """``PolynomialFeatures`` in its faster order, then BLAS; both sides allocate their results.

    For float32 points the peer sums in single precision, and the kernels in double.
    """

    params = [
        ["2 1 1e7", "2 8 1e7", "5 3 1e7", "10 2 1e7", "10 5 4e6", "30 2 5e6"],
        ["float64", "float32"],
    ]
    param_names = ["dimension, degree and monomials in all", "type"]
    unit = "ratio"

    def setup(self, case, dtype):
        dimension, self.degree, values = (int(float(word)) for word in case.split())
        self.X = points(dimension, self.degree, dtype, values)

    def embedding(self, degree):
        from sklearn.preprocessing import PolynomialFeatures

        features = PolynomialFeatures((degree, degree), include_bias=not degree, order="F")
        return features.fit(self.X).transform

    def track_veronese(self, *_):
        X, embed = self.X, self.embedding(self.degree)
        return speedup(lambda: kernels.veronese(X, self.degree), lambda: embed(X), 1)

    def track_veronese_gram(self, *_):
        X, embed = self.X, self.embedding(self.degree)
        return speedup(
            lambda: kernels.veronese_gram(X, self.degree), lambda: (V := embed(X)).T @ V, 1
        )

    def track_polynomial(self, *_):
        """The peer is given the derivatives' coefficients, and finds values by Euler's identity."""
        X, degree, embed = self.X, self.degree, self.embedding(self.degree - 1)
        c = np.ones(monomial_count(X.shape[1], degree))
        slopes = monomials.multipliers(X.shape[1], degree, False).astype(X.dtype)
        return speedup(
            lambda: kernels.polynomial(X, c, degree),
            lambda: np.einsum("ij,ij->i", embed(X) @ slopes, X) / degree,
            1,
        )


class BackEnds(_BackEnds):
    params = [_BackEnds.params[0], ["veronese", "veronese_gram", "polynomial", "assign", "scatter"]]

    def arguments(self, kernel):
        rng = np.random.default_rng(0)
        return rng.standard_normal((50_000, 5)), *{
            "polynomial": (rng.standard_normal(35), 3),
            "assign": ([np.linalg.qr(rng.standard_normal((5, d)))[0] for d in (2, 3, 4)],),
            "scatter": (rng.integers(0, 3, 50_000, np.int32), 3),
        }.get(kernel, (3,))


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
