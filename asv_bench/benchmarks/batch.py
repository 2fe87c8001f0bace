"""Batch DMD beside PyDMD, odd shapes included."""

import warnings

import numpy as np

from gramstream.dmd import DMD

from .common import requires, requires_data, speedup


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
    return requires("pydmd")


class BesidePyDMD:
    params = [
        ["300000x60 C", "300000x60 F", "300000x60 clean", "2001x501 C", "100x200000 C", "400x15 C"]
    ]
    param_names = ["data"]

    def setup(self, case):
        shape, kind = case.split()
        self.X = flow(
            *map(int, shape.split("x")), 0 if kind == "clean" else 0.01, "F" if kind == "F" else "C"
        )

    def time_fit_with_modes(self, _):
        return DMD(10).fit(self.X).modes

    def peakmem_fit_with_modes(self, _):
        return DMD(10).fit(self.X).modes

    def track_speedup(self, case):
        peer = quiet_pydmd().DMD(svd_rank=10, exact=True)
        return speedup(lambda: self.time_fit_with_modes(case), lambda: peer.fit(self.X).modes, 1)

    track_speedup.unit = "ratio"


class Cylinder:
    def setup(self):
        self.X, self.pydmd = cylinder(), quiet_pydmd()

    def track_eigenvalue_gap_to_pydmd(self):
        theirs = self.pydmd.DMD(svd_rank=20).fit(self.X).eigs
        return np.abs(np.subtract.outer(DMD(20).fit(self.X).eigs, theirs)).min(axis=0).max()

    def track_optimized_speedup_over_bopdmd(self):
        X, times = self.X, 0.1 * np.arange(self.X.shape[1])
        return speedup(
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
