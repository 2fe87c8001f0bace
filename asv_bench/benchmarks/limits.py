"""What each kernel must read, write and compute, and how close it comes to the machine's limit.

The limit is the longer of two times: that of moving the bytes, and that of the arithmetic.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gramstream import kernels
from gramstream.dmd import BackgroundSubtractor
from gramstream.kernels import indexing, monomial_count, regression, sampling, textures
from gramstream.kernels.background import layout
from gramstream.kernels.background.scene import Scene
from gramstream.kernels.dtypes import STORED, double_type, sum_type
from gramstream.kernels.places import HOST

from .common import EMULATED, Row, cupy, gpu_seconds, seconds

BYTES = 1 << 28  # that a case moves on the CPU, well beyond the caches


class Work(NamedTuple):
    """A call, and what it cannot do without."""

    call: Callable
    read: float
    written: float
    #: Float64 multiply-adds. One in float32 counts a half, and one of bytes a quarter.
    operations: float = 0


class Rates(NamedTuple):
    """Bytes read, bytes written and float64 multiply-adds, each in a second."""

    read: float
    written: float
    operations: float

    def share(self, work, taken):
        """Return the least time for ``work``, in percent of the seconds ``taken``."""
        memory = work.read / self.read + work.written / self.written
        return 100 * max(memory, work.operations / self.operations) / taken


def _filled(place, shape, dtype, order="C"):
    values = np.random.default_rng(0).integers(1, 256, 100_003).astype(dtype)
    return place.put(np.resize(values, math.prod(shape)).reshape(shape, order=order))


def _window(place, size, dtype, order):
    return _filled(place, (80, size // (1280 * np.dtype(dtype).itemsize) * 16), dtype, order)


def products(place, size, dtype, count=1, order="C"):
    X = _window(place, size, dtype, order)
    other, out = (
        _filled(place, (count, X.shape[1]), dtype),
        place.empty((80, count), sum_type(X.dtype)),
    )
    each = {"f": 1, "c": 4}.get(X.dtype.kind, X.itemsize / 4)
    read = X.nbytes + other.nbytes
    return Work(lambda: kernels.gram(X, other, out=out), read, 0, each * count * X.size)


def gram(place, size):
    X, out = _window(place, size // 4, "float64", "C"), place.empty((80, 80), float)
    return Work(lambda: kernels.gram(X, out=out), X.nbytes, 0, 81 / 2 * X.size)


def shift(place, size):
    G = _filled(place, (math.isqrt(size // 8),) * 2, float)
    column = _filled(place, G.shape[:1], float)
    return Work(lambda: kernels.gram_shift(G, column), G.nbytes, G.nbytes)


def combine(place, size, dtype, count=1, order="C"):
    """Several sums are modes: conjugate pairs, one a column of the result."""
    X = _window(place, size // (1 + count // (2 * np.dtype(dtype).itemsize)), dtype, order)
    weights = np.random.default_rng(0).random((count, 80))
    if count > 1:
        weights = weights + 1j * weights[::-1]
        weights[1::2] = weights[::2].conj()
    out = place.empty((X.shape[1], count), double_type(weights.dtype)).T
    return Work(lambda: kernels.combine(weights, X, out=out), X.nbytes, out.nbytes, count * X.size)


def transpose(place, size):
    X = _window(place, size // 2, "float32", "F")
    out = place.empty(X.shape, X.dtype)
    return Work(lambda: place.copy(X, out), X.nbytes, out.nbytes)


def _points(place, count, dimension=5):
    return place.put(np.random.default_rng(0).standard_normal((count, dimension)))


def veronese(place, size, order):
    X = _points(place, size // 320)
    out = place.empty((len(X), 35), float) if order == "C" else place.empty((35, len(X)), float).T
    return Work(lambda: kernels.veronese(X, 3, out=out), X.nbytes, out.nbytes, out.size)


def veronese_gram(place, size, dimension, degree):
    moments, side = monomial_count(dimension, 2 * degree), monomial_count(dimension, degree)
    X, out = _points(place, 2 * size // moments, dimension), place.empty((side, side), float)
    call = functools.partial(kernels.veronese_gram, X, degree, out=out)
    return Work(call, X.nbytes, out.nbytes, len(X) * (moments + side))


def polynomial(place, size):
    X = _points(place, size // 88)
    out = place.empty(X.shape[:1], float), place.empty(X.shape, float)
    call = functools.partial(kernels.polynomial, X, np.ones(35), 3, out=out)
    return Work(call, X.nbytes, 48 * len(X), 95 * len(X))


def assign(place, size):
    X, bases = _points(place, size // 53), [np.eye(5)[:, i : i + 3] for i in range(3)]
    out = tuple(place.empty(X.shape[:1], dtype) for dtype in (np.int32, float, bool))
    return Work(lambda: kernels.assign(X, bases, out=out), X.nbytes, 13 * len(X), 51 * len(X))


def _labels(place, count):
    return place.put(np.random.default_rng(0).integers(0, 3, count, np.int32))


def scatter(place, size):
    X, out = _points(place, size // 44), place.empty((3, 6, 6), float)
    labels = _labels(place, len(X))
    return Work(lambda: kernels.scatter(X, labels, 3, out=out), 44 * len(X), 0, 21 * len(X))


def sample(place, size):
    X = _points(place, size // 40)
    return Work(lambda: sampling.sample_rows(X, 1000, sampling.magnitude(X)), 2 * X.nbytes, 0)


def rename(place, size):
    labels = _labels(place, size // 8)
    return Work(lambda: indexing.rename(labels, np.arange(3)), labels.nbytes, labels.nbytes)


def switching(place, size, labelled):
    """Three modes of three regressors."""
    signals, taps = _points(place, 2, size // 64), np.array([[0, 1], [0, 2], [1, 1], [0, 0]])
    rows = regression.Rows(signals, taps, np.tile([1.0, 0.0], (4, 1)), place.empty((0,), bool), 2)
    modes, count = regression.Modes(np.eye(3), np.ones(3), np.ones(3) / 3, 0.02), size // 64 - 2
    if not labelled:
        return Work(lambda: regression.mode_sums(rows, modes), signals.nbytes, 0, 90 * count)
    out = place.empty((count,), np.int32), place.empty((count,), bool)
    call = functools.partial(regression.label_modes, rows, modes, *out)
    return Work(call, signals.nbytes, 5 * count, 30 * count)


def _frames(place, size, count, dtype="float32", tail=()):
    height = size // (count * 1920 * np.dtype(dtype).itemsize * math.prod(tail))
    return _filled(place, (count, height, 1920, *tail), dtype)


def cell_means(place, size):
    frames = _frames(place, size, 8, "uint8", (3,))
    out = textures.cell_means(place, frames, 8)
    return Work(lambda: textures.cell_means(place, frames, 8, out), frames.nbytes, out.nbytes)


def change_energy(place, size):
    ring = _frames(place, size, textures.N_LAGS)
    out = place.empty((textures.N_FILTERS, *textures.grid_shape(ring.shape[1:], 8)), np.float32)
    call = functools.partial(textures.change_energy, place, ring, 4, 8, out)
    return Work(call, ring.nbytes, out.nbytes, 20 * ring[0].size)


def local_contrast(place, size):
    frames = _frames(place, size // 2, 4)
    out = textures.local_contrast(place, frames)
    call = functools.partial(textures.local_contrast, place, frames, out)
    return Work(call, frames.nbytes, out.nbytes, 38 * out.size)


def shifted_gradients(place, size):
    frames = _frames(place, size // 4, 4)
    out, shifts = place.empty((3, *frames.shape), np.float32), np.full((4, 2), 0.3)
    call = functools.partial(textures.shifted_gradients, place, frames, shifts, 1, out)
    return Work(call, frames.nbytes, out.nbytes, 10 * frames.size)


def paint_labels(place, size):
    out = place.empty((size // (4 * 4 * 1920), 1920), np.int32)
    scores = np.random.default_rng(0).random((3, *textures.grid_shape(out.shape, 8)), np.float32)
    call = functools.partial(textures.paint_labels, place, scores, np.arange(3), 8, out)
    return Work(call, scores.nbytes, out.nbytes, 3 * out.size)


@functools.cache
def _model(shape):
    """Return the arrays of a background model that has settled, and its next frame."""
    rng, subtractor = np.random.default_rng(0), BackgroundSubtractor(window=32, device="cpu")
    scene, noise = rng.integers(50, 200, shape, np.uint8), rng.integers(0, 4, (3, *shape), np.uint8)
    for t in range(48):
        subtractor.apply(scene + noise[t % 3])
    scene[100:300, 100:300] //= 2
    return subtractor._scene.saved(), scene


def background(place, size, stage):
    """A colour frame of 1080p, whatever the ``size``; or of 720p under a stand-in."""
    saved, host = _model((720, 1280, 3) if EMULATED else (1080, 1920, 3))
    scene, frame = Scene(place, host.shape, np.uint8, 32, None), place.put(host)
    scene.restore(saved)
    pixels, mask = host.size // 3, place.empty(host.shape[:2], np.uint8)
    if stage == "mask":
        # The frame, plate and noise come in, the mask and a copy of the frame go out, and a
        # share of the plate and noise is learned.
        call = functools.partial(scene.subtract, frame, BackgroundSubtractor(), mask)
        return Work(call, 15 * pixels, (4 + 12 / layout.TURNS) * pixels)
    if stage == "fit":
        basis = np.random.default_rng(0).standard_normal((32, 8))
        terms, steps = (basis, np.linalg.pinv(basis), basis, basis), scene.state.steps
        scene.fit(*terms[:2], basis[:, : scene.terms], basis)

        def refit():
            scene.fitted_at = 0
            scene.lagged()
            scene.fit(*terms)

        return Work(refit, steps.nbytes, 0, (33 / 8 + 5 * 8) * steps.size)
    if stage == "levels":
        deep, out = place.put(host.astype(np.float32)), place.empty(host.shape, np.uint8)

        def quantize():
            scene.kernels.quantize(place, deep, scene.kernels.extremes(place, deep), out)

        return Work(quantize, 2 * deep.nbytes, out.nbytes)
    out = place.empty(host.shape, np.uint8)
    return Work(lambda: (scene.background(out), scene.foreground(out)), 10 * pixels, 6 * pixels)


#: For each name, the function of a place and a size in bytes that returns its `Work`.
CASES = {
    name: lambda place, size, make=make, arguments=arguments: make(place, size, *arguments)
    for name, (make, *arguments) in {
        **{f"gram_column, {dtype}": (products, dtype) for dtype in STORED},
        "gram_column, float64, Fortran": (products, "float64", 1, "F"),
        "gram, 8 vectors, uint8": (products, "uint8", 8),
        "gram, 8 vectors, float32": (products, "float32", 8),
        "gram, float64": (gram,),
        "gram_shift": (shift,),
        "combine, float32": (combine, "float32"),
        "combine, float64, Fortran": (combine, "float64", 1, "F"),
        "combine, 10 modes, uint8": (combine, "uint8", 10),
        "copy, Fortran to C": (transpose,),
        "veronese, Fortran": (veronese, "F"),
        "veronese, C": (veronese, "C"),
        "veronese_gram, 5 dimensions": (veronese_gram, 5, 3),
        "veronese_gram, 20 dimensions": (veronese_gram, 20, 2),
        "polynomial": (polynomial,),
        "assign": (assign,),
        "scatter": (scatter,),
        "sample_rows": (sample,),
        "rename": (rename,),
        "mode_sums": (switching, False),
        "label_modes": (switching, True),
        "cell_means": (cell_means,),
        "change_energy": (change_energy,),
        "local_contrast": (local_contrast,),
        "shifted_gradients": (shifted_gradients,),
        "paint_labels": (paint_labels,),
        **{f"background {s}": (background, s) for s in ("mask", "fit", "levels", "pictures")},
    }.items()
}


def cpu_rates():
    """Measure the best of BLAS and a threaded copy. A write costs what a copy adds to a read."""
    source, square = np.ones((4096, BYTES // 32768)), np.ones((1200, 1200))
    target, vector = np.zeros_like(source), source[0].copy()
    copying = seconds(lambda: HOST.copy(source, target), 0.1)
    reading = seconds(lambda: source @ vector, 0.1)
    multiplying = seconds(lambda: square @ square[::-1].copy(), 0.1)
    return Rates(BYTES / reading, BYTES / max(copying - reading, reading), 1200**3 / multiplying)


class Machine:
    def track_rate(self, what):
        return getattr(cpu_rates(), what) / 1e9

    track_rate.params, track_rate.param_names = [Rates._fields], ["rate"]
    track_rate.unit = "billions a second"


class Kernels:
    params, param_names = [list(CASES)], ["kernel"]
    timeout = 300

    def track_share_of_the_limit(self, name):
        work = CASES[name](HOST, BYTES)
        taken = seconds(work.call, 0.1)  # first, since BLAS's threads spin on after a call
        return cpu_rates().share(work, taken)

    track_share_of_the_limit.unit = "%"


def gpu_rows(copy_bandwidth):
    from gramstream.kernels.cuda.queue import Queue

    queue, side = Queue.default(), 8 if EMULATED else 4096
    square = cupy().ones((side, side))
    arithmetic = side**3 / gpu_seconds(lambda: square @ square, 5)
    yield Row("Float64 multiply-adds by cuBLAS", arithmetic / 1e9, "billions a second")
    rates = Rates(copy_bandwidth, copy_bandwidth, arithmetic)
    for name, make in CASES.items():
        work = make(queue, BYTES >> 8 if EMULATED else 2 * BYTES)
        target = 85 if name.startswith("gram_column") else None
        yield Row(name, rates.share(work, gpu_seconds(work.call, 10)), "% of the limit", target)
