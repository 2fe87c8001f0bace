"""Simulated switched systems and moving subspaces, for benchmarks and tests."""

import itertools

import numpy as np
from scipy.linalg import expm
from scipy.optimize import linear_sum_assignment

from gramstream.reference import switching as plain

PATTERNS = ("random", "dwell", "periodic", "unbalanced", "blocks")


def switching(rng, n, length, pattern):
    """Return the mode at each time."""
    if pattern == "dwell":
        return np.repeat(rng.permutation(np.arange(length // 40 + 1) % n), 40)[:length]
    if pattern == "periodic":
        return np.arange(length) % n
    if pattern == "blocks":
        return np.arange(length) * n // length
    shares = np.geomspace(1, 0.06 if pattern == "unbalanced" else 1, n)
    return rng.choice(n, length, p=shares / shares.sum())


def respond(a, c, modes, u, disturbance):
    """Return the output from rest; ``disturbance`` is added to each equation."""
    lag = max(a.shape[1], c.shape[1])
    y, u = [0.0] * lag, [0.0] * lag + u.tolist()
    a, c = a.tolist(), c.tolist()
    for t, (i, total) in enumerate(zip(modes.tolist(), disturbance.tolist(), strict=True), lag):
        total += sum(value * y[t - 1 - j] for j, value in enumerate(a[i]))
        y.append(total + sum(value * u[t - 1 - j] for j, value in enumerate(c[i])))
    return np.array(y[lag:])


def switched_system(seed, n=3, na=2, nc=2, length=4000, noise=0.02, pattern="random"):
    """Return ``u, y, a, c, modes`` of a random system that stays bounded under its switching."""
    rng = np.random.default_rng(seed)
    while True:
        poles = rng.uniform(0.3, 0.9, (n, na)) * np.exp(1j * rng.uniform(0, np.pi, (n, na)))
        poles[:, 1::2] = poles[:, : na - na % 2 : 2].conj()
        if na % 2:
            poles[:, -1] = abs(poles[:, -1]) * rng.choice([-1, 1], n)
        a = np.array([-np.atleast_1d(np.poly(each)).real[1:] for each in poles])
        c = rng.uniform(0.3, 1.5, (n, nc)) * rng.choice([-1, 1], (n, nc))
        both = np.hstack([a, c])
        if (np.linalg.norm(both[:, None] - both, axis=2) + np.eye(n)).min() < 0.3:
            continue
        u, modes = rng.standard_normal(length), switching(rng, n, length, pattern)
        y = respond(a, c, modes, u, noise * rng.standard_normal(length))
        if abs(y).max() < 100:
            return u, y, a, c, modes


def match(found, true):
    """Return the found row for each true row, and the largest error; infinite if shapes differ."""
    if found.shape != true.shape:
        return None, np.inf
    errors = abs(true[:, None] - found).max(axis=2)
    rows, columns = linear_sum_assignment(errors)
    return columns, errors[rows, columns].max()


def coefficient_error(model, a, c, gain=1.0):
    """Return the largest error of ``model``, whose output over input was scaled by ``gain``."""
    if model.a_.shape != a.shape:
        return np.inf
    return match(np.hstack([model.a_, model.c_ / gain]), np.hstack([a, c]))[1]


class MovingSubspaces:
    """Subspaces that each turn ``speed`` radians a step, about axes of their own."""

    def __init__(self, seed, dims=(2, 2, 2), dimension=3, speed=0.01, noise=0.01):
        self.rng, self.noise = np.random.default_rng(seed), noise
        self.bases, self.turns = [], []
        for d in dims:
            basis = self._basis(dimension, d)
            while any(angle(basis, other) < 25 for other in self.bases):
                basis = self._basis(dimension, d)
            spin = self.rng.standard_normal((dimension, dimension))
            spin -= spin.T
            self.bases.append(basis)
            self.turns.append(expm(spin * speed / np.linalg.norm(spin, 2)))

    def _basis(self, dimension, d):
        return np.linalg.qr(self.rng.standard_normal((dimension, d)))[0]

    def step(self, count, shares=None):
        """Turn the subspaces, and return ``count`` points with their labels."""
        self.bases = [turn @ basis for turn, basis in zip(self.turns, self.bases, strict=True)]
        shares = None if shares is None else np.divide(shares, np.sum(shares))
        labels = self.rng.choice(len(self.bases), count, p=shares)
        X = self.noise * self.rng.standard_normal((count, len(self.bases[0])))
        for k, basis in enumerate(self.bases):
            mine = labels == k
            X[mine] += self.rng.standard_normal((mine.sum(), basis.shape[1])) @ basis.T
        return X, labels


def swaying(points, dims=(2, 2, 2), dimension=3, move=np.asarray):
    """Return the first bases of moving subspaces, and endless steps in which they sway."""
    scene = MovingSubspaces(0, dims, dimension)
    start, count = scene.bases, max(min(400_000 // points, 200), 3)
    steps = [move(scene.step(points)[0]) for _ in range(count)]
    return start, itertools.cycle(steps + steps[-2:0:-1])


def angle(a, b):
    """Return the largest angle, in degrees, from the smaller subspace to the larger."""
    a, b = sorted((a, b), key=lambda basis: basis.shape[1])
    return np.degrees(np.arcsin(min(np.linalg.norm(a - b @ (b.T @ a), 2), 1)))


def angles(found, true):
    """Return the found subspace for each true one, and the angles; 90 if dimensions differ."""
    table = np.array([[angle(a, b) if a.shape == b.shape else 90 for b in found] for a in true])
    rows, columns = linear_sum_assignment(table)
    return columns, table[rows, columns]


def pick_and_place_errors(data, model, split=4800):
    """Return root mean square errors of simulating the machine after the samples fitted."""
    with np.load(data / "arx" / "pick_and_place.npz") as record:
        u, y = record["u"], record["y"]
    rows = plain.arx_rows(u[:split], y[:split], 2, 2)
    one = np.linalg.lstsq(np.column_stack([rows[:, :-1], np.ones(len(rows))]), rows[:, -1])[0][None]
    model.fit(u[:split], y[:split])
    u, y = u[split:], y[split:]
    single = plain.simulate_arx(one[:, :2], one[:, 2:4], one[:, 4], u, y[:2], [0] * len(u))
    runs = {
        "one ARX model": single,
        "free run": model.simulate(u, y[:2]),
        "modes given": model.simulate(u, y[:2], model.predict(u, y)),
    }
    return {name: np.sqrt(np.mean((run - y) ** 2)) for name, run in runs.items()}
