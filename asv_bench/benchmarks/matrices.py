"""The Gram kernels, beside NumPy in the same precision, and on each back end."""

import numpy as np

from gramstream import kernels, reference
from gramstream.kernels.dtypes import double_type
from gramstream.kernels.places import as_array, to_host

from .common import requires_gpu, speedup


def window(rows, columns, dtype, order="C"):
    values = np.random.default_rng(0).integers(0, 256, (rows, columns), np.uint8)
    return values.astype(dtype, order=order)


def wide(array):
    return array.astype(double_type(array.dtype), copy=False)


class BesideNumPy:
    """NumPy's fastest route to the same double-precision result, conversion included."""

    params = [
        [
            "3 3 float64 C",
            "10 1001 float32 F",
            "3 10000019 uint8 C",
            "33 200003 uint16 C",
            "21 300007 int16 F",
            "60 100001 float32 C",
            "1000 3001 float32 F",
            "47 50021 complex64 C",
            "5 1000003 float64 F",
            "60 400009 float64 C",
            "60 400009 float64 F",
            "600 5001 float64 C",
            "60 100001 complex128 C",
        ]
    ]
    param_names = ["rows, columns, type and order"]
    unit = "ratio"

    def setup(self, case):
        rows, columns, *kind = case.split()
        self.X = window(int(rows), int(columns), *kind)

    def track_gram_column(self, _):
        X, x = self.X, self.X[0].copy()
        return speedup(
            lambda: kernels.gram_column(X, x), lambda: (wide(X) @ wide(x).conj()).conj(), 1
        )

    def track_gram(self, _):
        return speedup(lambda: kernels.gram(self.X), lambda: (X := wide(self.X)).conj() @ X.T, 1)

    def track_combine(self, _):
        X = self.X
        weights = np.random.default_rng(1).standard_normal((min(10, len(X)), len(X)))
        return speedup(lambda: kernels.combine(weights, X), lambda: weights @ wide(X), 1)


class _BackEnds:
    """Time, peak memory and error of a kernel, on the ``arguments`` that a subclass gives."""

    params = [["cuda", "cpu", "reference"]]
    param_names = ["back end", "kernel"]
    rounds, number, repeat, warmup_time = 1, 1, (3, 20, 0.3), 0

    def setup(self, device, kernel):
        self.function = getattr(reference if device == "reference" else kernels, kernel)
        self.given, self.wait = self.arguments(kernel), lambda: None
        if device == "cuda":
            requires_gpu()
            from gramstream.kernels.cuda.toolkit import cuda

            self.given = [
                cuda.to_device(a) if getattr(a, "size", 0) > 1e4 else a for a in self.given
            ]
            self.wait = cuda.synchronize
        self.result = self.function(*self.given)

    def time_kernel(self, *_):
        self.function(*self.given)
        self.wait()

    def peakmem_kernel(self, *_):
        self.time_kernel()

    def track_error(self, device, kernel):
        """Return the largest difference from the reference, over its largest entry."""
        expected = getattr(reference, kernel)(*self.arguments(kernel))
        pairs = [(self.result, expected)]
        if isinstance(expected, tuple):
            pairs = zip(self.result, expected, strict=True)
        return max(
            float(
                abs(wide(to_host(as_array(got, "result"))) - plain).max() / (abs(plain).max() or 1)
            )
            for got, plain in pairs
        )

    track_error.unit = "relative error"


class BackEnds(_BackEnds):
    params = [_BackEnds.params[0], ["gram_column", "gram", "gram_shift", "combine"]]

    def arguments(self, kernel):
        X = np.random.default_rng(0).random((40, 1 << 18), np.float32)
        return {
            "gram_column": (X, X[0]),
            "gram": (X,),
            "gram_shift": (wide(X[0].reshape(512, 512)), X[1, :512]),
            "combine": (np.ones(40), X),
        }[kernel]
