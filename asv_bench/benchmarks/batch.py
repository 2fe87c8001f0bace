"""Batch DMD beside PyDMD, odd shapes included."""

import timeit
import warnings

import numpy as np
from threadpoolctl import threadpool_limits

from gramstream.dmd import DMD, StreamingDMD, separate, track

from .common import peak_bytes, requires, requires_data, seconds, speedup


def flow(points, snapshots, noise=0.01, order="C"):
    """Return five travelling waves under noise."""
    rng = np.random.default_rng(0)
    waves = np.exp(1j * np.outer(np.linspace(0.2, 2, 5), np.arange(snapshots)))
    X = rng.standard_normal((points, 10)) @ np.vstack([waves.real, waves.imag])
    return np.asarray(X + noise * rng.standard_normal(X.shape) if noise else X, order=order)


def cylinder():
    with np.load(requires_data() / "flow/cylinder_re100.npz") as file:
        return np.vstack([file["u"], file["v"]]).astype(float)


def quiet_pydmd():
    warnings.filterwarnings("ignore", module="pydmd")
    requires("pydmd.preprocessing")
    return requires("pydmd")


def best(function):
    """Return the time of one call if that is long, and else the warm median."""
    once = timeit.timeit(function, number=1)
    return once if once > 0.5 else seconds(function, calls=1)


def fair_speedup(ours, peer):
    """Return the peer's time over ours. It gets one BLAS thread or all, whichever is faster."""
    mine = seconds(ours)
    with threadpool_limits(1):
        serial = best(peer)
    return min(serial, best(peer)) / mine


NOISE = {"clean": 0, "noisy": 0.5}
#: Each variant's options, ours and PyDMD's. Others differ in their data, or in what is read.
OPTIONS = {
    "full rank": ({"rank": None}, {"svd_rank": -1}),
    "auto rank": ({"rank": "auto"}, {"svd_rank": 0}),
    "tls": ({"method": "tls"}, {"tlsq_rank": 10}),
    "delays": ({"delays": 4}, {}),
    "no delays": ({"delays": 1}, {}),
}


def contestants(case):
    """Return our fit with one result, and PyDMD's, which is told the delays that ours chose."""
    shape, _, variant = case.partition(" ")
    points, snapshots = map(int, shape.split("x"))
    X = flow(points, snapshots, NOISE.get(variant, 0.01), "F" if variant == "Fortran" else "C")
    X = X + 1j * np.roll(X, 1, 0) if variant == "complex" else X
    ours, theirs = OPTIONS.get(variant, ({}, {}))
    ours, times, sides = {"rank": 10} | ours, None, (X,)
    pydmd, future = quiet_pydmd(), snapshots + np.arange(7)
    if variant == "weights":
        ours["weights"] = np.linspace(1, 2, points)
        sides = (X * ours["weights"][:, None] ** 0.5,)
    if variant == "gaps":
        times = np.flatnonzero(np.arange(snapshots) % 7 != 5)
        X, paired = X[:, times], np.flatnonzero(np.diff(times) == 1)
        sides = X[:, paired], X[:, paired + 1]
    delays = DMD(**ours).fit(X, times=times).delays_used

    def our_result():
        if variant == "separate":
            return separate(X, rank=10)
        fit = DMD(**ours).fit(X, times=times)
        if variant == "forecast":
            return fit.forecast(future)
        return fit.reconstructed_data if variant == "reconstruction" else fit.modes

    def their_result():
        fit = pydmd.DMD(**{"svd_rank": 10, "exact": True} | theirs)
        if delays > 1:
            fit = pydmd.preprocessing.hankel_preprocessing(fit, delays)
        fit.fit(*sides)
        if variant == "separate":
            still = np.abs(np.log(fit.eigs)) < 1 / snapshots
            return X - (fit.modes[:, still] @ fit.dynamics[still]).real
        if variant == "forecast":
            return fit.modes @ (fit.amplitudes[:, None] * fit.eigs[:, None] ** future)
        return fit.reconstructed_data if variant == "reconstruction" else fit.modes

    return our_result, their_result


class BesidePyDMD:
    params = [
        [
            *("300000x60", "300000x60 Fortran", "10000019x3", "2001x501"),
            *("100x200000", "7x200003 no delays", "40x30011 gaps", "5x9001 noisy", "17x333"),
            *("400x900", "400x900 full rank", "1003x700 full rank", "97x211"),
            *(f"3001x77 {variant}" for variant in ("complex", "weights", "gaps", *OPTIONS)),
            *(f"3001x77 {result}" for result in ("reconstruction", "forecast", "separate")),
            *("400x15", "400x15 clean", "1000x3", "3x3", "3x50", "3x1000 no delays"),
        ]
    ]
    param_names = ["data"]

    def track_speedup(self, case):
        return fair_speedup(*contestants(case))

    track_speedup.unit = "ratio"


class Growth:
    """Usual sizes, and ten times those. Memory is what a fit and its modes add to the data."""

    params = [["100000x60", "1000000x60", "20x100000", "20x1000000", "5000x100", "5000x1000"]]
    param_names = ["data"]

    def setup(self, shape):
        self.X = flow(*map(int, shape.split("x")))

    def track_seconds(self, _):
        return seconds(lambda: DMD(10).fit(self.X).modes)

    def track_peak_memory(self, _):
        return peak_bytes(lambda: DMD(10).fit(self.X).modes)

    track_seconds.unit, track_peak_memory.unit = "seconds", "bytes"


class Tracking:
    """Beside SciPy's assignment of each window's eigenvalues to the last's, which forgets more."""

    params = [[300, 3000]]
    param_names = ["snapshots"]

    def track_speedup(self, snapshots):
        assign = requires("scipy.optimize").linear_sum_assignment
        spectra = list(StreamingDMD(60, 20, delays=1).scan(flow(50, snapshots, 0.5), 1))

        def peer():
            rows = [[spectra[0].eigs]]
            for s in spectra:
                strength = np.linalg.norm(s.dynamics, axis=1)
                values = np.array([s.eigs, s.amplitudes, strength, s.frequency, s.growth_rate])
                rows.append(values[:, assign(abs(rows[-1][0][:, None] - values[0]))[1]])
            return np.array(rows[1:])

        return speedup(lambda: track(spectra), peer, 1)

    track_speedup.unit = "ratio"


class Cylinder:
    def setup(self):
        self.X, self.pydmd = cylinder(), quiet_pydmd()

    def track_eigenvalue_gap_to_pydmd(self):
        theirs = self.pydmd.DMD(svd_rank=20).fit(self.X).eigs
        return np.abs(np.subtract.outer(DMD(20).fit(self.X).eigs, theirs)).min(axis=0).max()

    def track_optimized_speedup_over_bopdmd(self):
        X, times = self.X, 0.1 * np.arange(self.X.shape[1])
        return fair_speedup(
            lambda: DMD(11, 0.1, method="optimized").fit(X).modes,
            lambda: self.pydmd.BOPDMD(svd_rank=11).fit(X, times).modes,
        )

    track_eigenvalue_gap_to_pydmd.unit = "distance"
    track_optimized_speedup_over_bopdmd.unit = "ratio"


class NoisyWake:
    """The wake's limit cycle at rank 9: 200 snapshots under 10% noise, worst of ten draws."""

    def setup(self):
        X = np.loadtxt(requires_data() / "flow/vonKarman_a.dat")[1500:2000, 1:].T
        noise = (
            0.1 * np.sqrt(np.mean(X**2)) * np.random.default_rng(0).standard_normal((10, 9, 200))
        )
        self.fits, self.future = [DMD(9, 0.1).fit(X[:, :200] + draw) for draw in noise], X[:, 200:]

    def track_false_growth(self):
        return max(
            abs(f.growth_rate[np.argmin(abs(2 * np.pi * f.frequency - 1.125))]) for f in self.fits
        )

    def track_forecast_error(self):
        misses = (fit.forecast(0.1 * np.arange(200, 500)) - self.future for fit in self.fits)
        return 100 * max(map(np.linalg.norm, misses)) / np.linalg.norm(self.future)

    track_false_growth.unit = "per unit of time"
    track_forecast_error.unit = "%"
