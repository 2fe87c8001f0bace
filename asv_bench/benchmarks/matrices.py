"""The Gram kernels, beside NumPy in the same precision, and beside memory bandwidth."""

import numpy as np

from gramstream import kernels, reference
from gramstream.kernels.dtypes import STORED, double_type, sum_type

from .common import EMULATED, Row, gpu_seconds, requires_gpu, speedup, to_gpu


def window(rows, columns, dtype, order="C"):
    values = np.random.default_rng(0).integers(0, 256, (rows, columns), np.uint8)
    return values.astype(dtype, order=order)


class BesideNumPy:
    """NumPy's fastest route to the same double-precision result, conversion included."""

    params = [
        ["5x1000003", "60x100001", "600x5001"],
        ["uint8", "float32", "float64", "complex128"],
        ["C", "F"],
    ]
    param_names = ["shape", "type", "order"]

    def setup(self, shape, dtype, order):
        self.X = window(*map(int, shape.split("x")), dtype, order)
        self.x = self.X[0].copy()
        self.weights = np.random.default_rng(1).standard_normal((min(10, len(self.X)), len(self.X)))

    def wide(self, array):
        return array.astype(double_type(array.dtype), copy=False)

    def track_gram_column(self, *_):
        X, x = self.X, self.x
        return speedup(
            lambda: kernels.gram_column(X, x), lambda: (self.wide(X) @ self.wide(x).conj()).conj()
        )

    def track_gram(self, *_):
        return speedup(lambda: kernels.gram(self.X), lambda: (X := self.wide(self.X)).conj() @ X.T)

    def track_combine(self, *_):
        return speedup(
            lambda: kernels.combine(self.weights, self.X), lambda: self.weights @ self.wide(self.X)
        )

    track_gram_column.unit = track_gram.unit = track_combine.unit = "ratio"


class BackEnds:
    params = [["cuda", "cpu", "reference"], ["uint8", "float32"]]
    param_names = ["back end", "type"]

    def setup(self, device, dtype):
        self.X, self.wait = window(40, 1 << 18, dtype), lambda: None
        self.module = reference if device == "reference" else kernels
        if device == "cuda":
            requires_gpu()
            from gramstream.kernels.cuda.toolkit import cuda

            self.X, self.wait = cuda.to_device(self.X), cuda.synchronize
        self.time_gram_column()
        self.time_combine()

    def time_gram_column(self, *_):
        self.module.gram_column(self.X, self.X[0])
        self.wait()

    def time_combine(self, *_):
        self.module.combine(np.ones(40), self.X)
        self.wait()


def gpu_rows(copy_bandwidth):
    for dtype in STORED:
        host = window(80, 4096 if EMULATED else (1 << 23) // dtype.itemsize, dtype)
        X, x, out = to_gpu(host), to_gpu(host[0]), to_gpu(np.zeros(80, sum_type(dtype)))
        seconds = gpu_seconds(lambda X=X, x=x, out=out: kernels.gram_column(X, x, out=out))
        yield Row(
            f"gram_column, {dtype}, 671 MB",
            100 * host.nbytes / seconds / copy_bandwidth,
            "% of copy",
            85,
        )
        if dtype == np.float32:
            weights, out = to_gpu(np.ones(80)), to_gpu(np.zeros(host.shape[1]))
            seconds = gpu_seconds(lambda w=weights, X=X, out=out: kernels.combine(w, X, out=out))
            yield Row(
                "combine, float32, one sum",
                100 * host.nbytes / seconds / copy_bandwidth,
                "% of copy",
            )
