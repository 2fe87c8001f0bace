"""Switched ARX systems and moving subspaces: accuracy and time, beside the NumPy reference."""

import functools
import warnings

import numpy as np

from gramstream.gpca.arx import SwitchedARX
from gramstream.gpca.dynamic import DynamicGPCA
from gramstream.gpca.estimator import GPCA
from gramstream.reference import switching as plain

from . import common
from . import switching_scenes as scenes


def random_systems(count, noise):
    """Yield three-mode systems of orders 1 to 3 under every pattern, with a gain for the output."""
    for seed in range(count):
        na, nc = 1 + seed % 3, 1 + seed // 3 % 3
        system = scenes.switched_system(seed, 3, na, nc, 4000, noise, scenes.PATTERNS[seed % 5])
        yield *system[:4], 10.0 ** (seed % 7 - 3)


def identified(method, u, y, a, c, gain):
    """Return the largest error in a coefficient, when the output is in other units."""
    sizes = len(a), a.shape[1], c.shape[1]
    if method == "reference":
        found = plain.switched_arx(u, gain * y, *sizes)[0] / np.repeat([1, gain], sizes[1:])
        return scenes.match(found, np.hstack([a, c]))[1]
    model = SwitchedARX() if method == "nothing given" else SwitchedARX(*sizes)
    with warnings.catch_warnings(action="ignore"):
        if method == "update":
            for block in np.split(np.arange(len(y)), 40):
                model.update(u[block], gain * y[block])
        else:
            model.fit(u, gain * y)
    return scenes.coefficient_error(model, a, c, gain)


class ARXAccuracy:
    params = ["fit", "nothing given", "update", "reference"], [0, 0.02]
    param_names, unit, timeout = ["method", "noise"], "% of 30 systems", 600

    def track_within_tolerance(self, method, noise):
        errors = np.array([identified(method, *each) for each in random_systems(30, noise)])
        return 100 * np.mean(errors < (0.01 if noise else 1e-8))


class PickAndPlace:
    params, param_names = ["one ARX model", "free run", "modes given"], ["simulation"]
    unit = "held-out root mean square error"

    def setup(self, simulation):
        self.data = common.requires_data()

    def track_error(self, simulation):
        model = SwitchedARX(2, 2, 2, offset=True)
        return scenes.pick_and_place_errors(self.data, model)[simulation]


class ARXSpeed:
    params, param_names = [4000, 100_000, 1_000_000], ["samples"]
    timeout = 600

    def setup(self, samples):
        self.u, self.y, *_ = scenes.switched_system(1, length=samples)
        self.fit = functools.partial(SwitchedARX(3, 2, 2).fit, self.u, self.y)
        self.fit()

    def time_fit(self, samples):
        self.fit()

    def peakmem_fit(self, samples):
        self.fit()


class ARXUpdate:
    params, param_names = (["auto", "gradient"], [1, 100, 10_000]), ["method", "block"]
    unit = "times faster"

    def setup(self, method, block):
        self.u, self.y, *_ = scenes.switched_system(1, length=10_000)
        self.model = SwitchedARX(3, 2, 2, method=method).fit(self.u, self.y)
        self.points = (plain.arx_rows(self.u, self.y, 2, 2) * [1, 1, 1, 1, -1])[:, None]

    def time_10_000_samples(self, method, block):
        for start in range(0, 10_000, block):
            self.model.update(self.u[start : start + block], self.y[start : start + block])

    def track_labels_over_reference_recursion(self, method, block):
        """Read the labels of each block, although the peer gives none."""
        u, y = self.u.reshape(-1, block), self.y.reshape(-1, block)
        count = 1000 if method == "gradient" and block == 1 else 10_000

        def ours():
            return [self.model.update(u[i], y[i]).labels_ for i in range(count // block)]

        return common.speedup(ours, lambda: plain.gradient_recursion(self.points[:count], 3), 1)

    def track_over_reference_recursion(self, method, block):
        ours = functools.partial(self.time_10_000_samples, method, block)
        return common.speedup(ours, lambda: plain.gradient_recursion(self.points, 3), 1)


def tracking_errors(method, points, seed):
    """Return the worst plane's error at each of the last 100 steps."""
    scene, length = scenes.MovingSubspaces(seed), 100 + 300 // points
    start, steps = scene.bases, [(scene.step(points)[0], scene.bases) for _ in range(length)]
    if method == "reference":  # which is told where the planes begin
        found = plain.track_subspaces((X for X, _ in steps), start)
    else:
        tracker = DynamicGPCA(3, method=method)
        found = (tracker.partial_fit(X).bases_ for X, _ in steps)
    pairs = list(zip(found, steps, strict=True))[-100:]
    return [scenes.angles(f, true)[1].max() if len(f) == 3 else 90 for f, (_, true) in pairs]


class TrackingAccuracy:
    params, param_names = (["auto", "gradient", "reference"], [1, 10, 200]), ["method", "points"]
    unit, timeout = "degrees", 600

    def setup(self, method, points):
        self.errors = [tracking_errors(method, points, seed) for seed in range(5)]

    def track_median(self, method, points):
        return np.median(self.errors)

    def track_worst(self, method, points):
        return np.max(self.errors)


class Appearance:
    params, param_names = ([1, 0.1], [0, 0.1]), ["share", "outliers"]
    unit, timeout = "steps, at worst", 600

    def track_delay(self, share, outliers):
        return max(self.delay(seed, share, outliers) for seed in range(5))

    @staticmethod
    def delay(seed, share, outliers):
        scene, tracker = scenes.MovingSubspaces(seed), DynamicGPCA()
        for step in range(-19, 50):
            X = scene.step(200, [1, 1, share * (step > 0)])[0]
            X[: int(200 * outliers)] = scene.rng.standard_normal((int(200 * outliers), 3))
            found = tracker.partial_fit(X).bases_
            if step > 0 and len(found) == 3 and scenes.angles(found, scene.bases)[1].max() < 2:
                break
        return step


class TrackingSpeed:
    params, param_names = [200, 20_000, 1_000_000], ["points"]
    unit, timeout = "times faster", 600

    def setup(self, points):
        self.tracker, self.steps = DynamicGPCA(3), scenes.swaying(points)[1]
        for _ in range(4):
            self.time_step(points)

    def time_step(self, points):
        self.tracker.partial_fit(next(self.steps))

    def track_over_reference(self, points):
        start, steps = scenes.swaying(points)
        theirs = plain.track_subspaces(steps, start)
        return common.speedup(lambda: self.time_step(points), lambda: next(theirs), 1)

    def track_over_gpca_at_each_step(self, points):
        X = next(scenes.swaying(points)[1])
        return common.speedup(lambda: self.time_step(points), lambda: GPCA(3).fit(X), 1)


def gpu_rows(copy_bytes_a_second):
    size = 3000 if common.EMULATED else 4_000_000
    tracker, steps = DynamicGPCA(3), scenes.swaying(size, move=common.to_gpu)[1]
    tracker.partial_fit(next(steps))
    step = common.gpu_seconds(lambda: tracker.partial_fit(next(steps)), 10)
    yield common.Row(f"DynamicGPCA, a step of {size:,} points", 1e3 * step, "ms")
    u, y = map(common.to_gpu, scenes.switched_system(1, length=size)[:2])
    fit = common.gpu_seconds(lambda: SwitchedARX(3, 2, 2).fit(u, y), 1)
    yield common.Row(f"SwitchedARX.fit, {size:,} samples", 1e3 * fit, "ms")
