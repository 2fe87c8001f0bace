"""One time step of `DynamicGPCA`: follow the subspaces, and decide which appear and disappear."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramstream.gpca.subspaces.algebra import TINY
from gramstream.gpca.tracking.filters import (
    Filters,
    Moments,
    corrected,
    observed,
    predicted,
)
from gramstream.gpca.tracking.pool import POOL, Pool, Watch
from gramstream.gpca.tracking.search import SPEED, Found, discover
from gramstream.kernels.cpu.support import count_support
from gramstream.kernels.indexing import take_rows
from gramstream.kernels.places import Array, place_of, to_host
from gramstream.kernels.sampling import sample_rows
from gramstream.kernels.subspaces import Flats, nearest, scatter

SAMPLE = 2048  # points of a step that are assigned softly
MAX_TRACKED = 32
MAX_SCATTER_DIMENSION = 256
GRACE = 5  # steps that a subspace outlives its points, at least
MERGED = 40  # steps within an older subspace after which the younger goes
BEYOND_DOUBT = 40.0  # nats that a subspace far thicker than the others must save
GHOSTS = 16  # vanished subspaces that are remembered
#: The sine of the angle within which a subspace inherits the label of one that failed, or vanished.
HEIR, RETURN = 0.6, 0.25

#: What is known about each subspace's support. Rates are shares of the points.
RECORD = np.dtype(
    [
        ("id", np.int32),
        ("usual", float),  # the rate over many steps
        ("recent", float),
        ("deficit", float),  # points that it should have had
        ("starved", np.int64),  # steps with a deficit
        ("hidden", np.int64),  # steps within an older subspace
        ("points", float),  # that it has had
        ("audited", float),  # points when they were last searched for parts
        ("thinnest", float),  # the least noise since then
    ]
)


class Scene(NamedTuple):
    """The state. Subspaces are in the order of their labels."""

    filters: Filters
    records: np.ndarray
    explained: Pool
    unexplained: Pool
    watch: Watch
    ghosts: list[tuple[int, np.ndarray]]
    step: int = 0
    next_id: int = 0

    @classmethod
    def empty(cls, dimension: int) -> Scene:
        pool = Pool(np.zeros((0, dimension)), np.zeros(0, np.int64), np.zeros(0, np.int32))
        return cls(Filters.none(dimension), np.zeros(0, RECORD), pool, pool, Watch(), [])

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Scene:
        """Return the scene whose fields, and those of its parts, are given by name."""
        parts = {"filters": Filters, "explained": Pool, "unexplained": Pool, "watch": Watch}
        return cls(**fields | {name: kind(**fields[name]) for name, kind in parts.items()})

    def pick(self, which: np.ndarray) -> Scene:
        return self._replace(filters=self.filters.pick(which), records=self.records[which])


def advance(
    scene: Scene, X: Array, scale: float, n: int | None, dims: list[int] | None
) -> tuple[Scene, np.ndarray]:
    """Return the state after the points ``X``, whose `magnitude` is ``scale``, and its limits."""
    rows = to_host(X) if len(X) <= SAMPLE else _sampled(X, scene.step)
    if np.count_nonzero(rows) < rows.size:  # the origin lies in every subspace
        rows = rows[rows.any(axis=1)]
    rows = np.asarray(rows, float)
    energy = _energy(rows)
    prior, records, odd = predicted(scene.filters), scene.records.copy(), None
    priors = records["recent"] + 0.05 * records["usual"] + 1e-4
    outliers = min(max(scene.watch.rate, 0.01), 0.5)
    filters, moments, shares = observed(prior, rows, priors, outliers)
    filters.rebase()
    if len(records) and len(X) > SAMPLE:
        filters, odd = _from_all(X, prior, filters, moments, energy, scale)
    within = filters.inside(filters, energy)
    owners, strangers, doubtful = count_support(records, shares, filters.noises, within, energy)
    near = owners >= 0 if strangers else slice(None)
    explained, unexplained = scene.explained, scene.unexplained
    if len(records):
        explained = explained.extended(rows[near], scene.step, owners[near])
    if odd is None:
        odd = rows[owners < 0] if strangers else rows[:0]
    if len(odd):
        unexplained = unexplained.extended(odd, scene.step, np.full(len(odd), -1, np.int32))
    watch = scene.watch.after(len(odd), strangers, len(rows))
    scene = Scene(filters, records, explained, unexplained, watch, *scene[5:])
    if watch.due(2 * max(dims or [min(X.shape[1] - 1, 4)]) + 6):
        scene = _searched(scene, strangers / max(len(rows), 1), n, dims)
    elif doubtful >= 0:
        scene = _audited(scene, doubtful, n, dims)
    if n is None:
        scene = _pruned(scene)
    return scene._replace(step=scene.step + 1), scene.filters.limits(energy)


def _sampled(X: Array, step: int) -> np.ndarray:
    edges = np.linspace(0, len(X), SAMPLE + 1).astype(np.int64)
    return take_rows(X, np.random.default_rng(step).integers(edges[:-1], edges[1:]))


def _from_all(
    X: Array, prior: Filters, filters: Filters, moments: Moments, energy: float, scale: float
) -> tuple[Filters, np.ndarray | None]:
    """Correct ``prior`` by all the points, given the sample's ``filters`` and ``moments``.

    Also return unexplained points, if there are some but the sample holds too few of them.
    """
    place, (length, dimension), count = place_of(X), X.shape, len(prior.dims)
    if dimension > MAX_SCATTER_DIMENSION:
        return filters, None
    labels, _, far = nearest(place, X, Flats.of(filters.columns(), None, filters.limits(energy)))
    sums = place.empty((count, dimension + 1, dimension + 1), np.float64)
    whole = Moments.of(prior.bases, to_host(scatter(X, labels, count, skip=far, out=sums)))
    rest = length - whole.counts.sum()
    rare = sample_rows(X, POOL // 2, scale, far).rows if 8 < rest < length / 32 else None
    # A faint subspace's nearest points are mostly those of the others that cross it.
    fair = whole.counts * SAMPLE / length < 1.25 * moments.counts
    for field, sampled in zip(whole, moments, strict=True):
        field[~fair] = sampled[~fair]
    return corrected(prior, whole)[0].rebase(), rare


def _searched(scene: Scene, rate: float, n: int | None, dims: list[int] | None) -> Scene:
    """Admit the subspaces in the unexplained points, which are that ``rate`` of this step's."""
    pool, watch, first = scene.unexplained, scene.watch, not len(scene.records)
    ages, free = scene.step - pool.steps, np.ones(len(pool.steps), bool)
    energy, latest = _energy(pool.rows), pool.latest(48)
    for found in discover(pool.rows, ages, dims, n if first else None):
        part = found.shares[latest].mean() * max(rate, watch.rate, 1e-6)
        if part > 0 and (grown := _admitted(scene, found, part, n, energy)):
            scene, free = grown, free & (found.shares < 0.5)
    if free.all():
        return scene._replace(watch=watch._replace(waiting=0, failures=watch.failures + 1))
    # Older rows may be a new subspace's too, from before its fitted window.
    free &= ages <= np.median(ages[~free]) * 2
    watch = Watch(rate=watch.rate * free[latest].mean())
    return scene._replace(unexplained=pool.pick(free), watch=watch)


def _audited(scene: Scene, k: int, n: int | None, dims: list[int] | None) -> Scene:
    """Replace subspace ``k`` by thinner or lower ones, if those hold its recent points."""
    records, filters = scene.records.copy(), scene.filters
    pool = scene.explained.pick(scene.explained.owners == records["id"][k])
    records["audited"][k], records["thinnest"][k] = records["points"][k], filters.noises[k]
    scene = scene._replace(records=records)
    if not len(pool.rows):
        return scene
    parts, latest = discover(pool.rows, scene.step - pool.steps, dims, None), pool.latest(60)
    better = [len(p.basis) < filters.dims[k] or p.noise < filters.noises[k] / 3 for p in parts]
    if not parts or not all(better) or sum(p.shares[latest].mean() for p in parts) < 0.8:
        return scene
    parts.sort(key=lambda part: -part.shares.sum())
    rates = [records["usual"][k] * part.shares[latest].mean() for part in parts]
    changed: Scene | None = _entered(scene, parts[0], records["id"][k], rates[0])
    for part, rate in zip(parts[1:], rates[1:], strict=True):
        changed = changed and _admitted(changed, part, rate, n, _energy(pool.rows))
    return changed or scene


def _energy(rows: np.ndarray) -> float:
    return float(np.vdot(rows, rows)) / max(len(rows), 1)


def _sine(a: np.ndarray, b: np.ndarray) -> float:
    """Return the sine of the largest angle between column spaces; one if dimensions differ."""
    return float(np.linalg.norm(a - b @ (b.T @ a), 2)) if a.shape == b.shape else 1.0


def _admitted(
    scene: Scene, found: Found, rate: float, n: int | None, energy: float
) -> Scene | None:
    """Return the scene with ``found`` under a new label or an old one, or None to leave it out."""
    new, records, label = found.filters(), scene.records, scene.next_id
    basis, full = new.columns()[0], len(records) >= (n or MAX_TRACKED)
    sines = np.array([_sine(basis, other) for other in scene.filters.columns()])
    failing = _failing(scene, new)
    if (heirs := failing & (sines < HEIR)).any() or (full and (heirs := failing).any()):
        old = int(np.argmin(sines + 2 * ~heirs))
        label, d = records["id"][old], len(found.basis)
        if not found.state[d:].any():  # what lost it may have been speed
            found.covariance[d:, d:] *= np.clip(sines[old] / SPEED, 1, 6) ** 2
    elif new.inside(scene.filters, energy).any():  # the tails of a known subspace's noise
        return None
    elif found.noise > 16 * scene.filters.noises.max(initial=0) > 0 and found.gain < BEYOND_DOUBT:
        return None  # a slab of outliers
    elif full:
        if records["usual"].min() > rate / 2:
            return None
        label = records["id"][records["usual"].argmin()]
    elif scene.ghosts and (ghost := min((_sine(basis, b), i) for i, b in scene.ghosts))[0] < RETURN:
        label = ghost[1]
    return _entered(scene, found, label, rate)


def _failing(scene: Scene, new: Filters) -> np.ndarray:
    """Flag the subspaces that have next to no points, or only those where they cross ``new``."""
    records, pool, basis = scene.records, scene.explained, new.columns()[0]
    pool = pool.pick(pool.latest(24))
    squares = ((pool.rows - pool.rows @ basis @ basis.T) ** 2).sum(axis=1)
    near = squares < 2 * new.noises[0] * (len(basis) - len(basis.T) + 8)
    mine = pool.owners == records["id"][:, None]
    kept = records["recent"] * (1 - (mine & near).sum(axis=1) / np.maximum(mine.sum(axis=1), 1))
    return np.asarray((kept < 0.2 * records["usual"]) | (records["hidden"] > 0))


def _entered(scene: Scene, found: Found, label: int, rate: float) -> Scene:
    """Return the scene with ``found`` in place of whatever had that label."""
    keep, points = scene.records["id"] != label, found.shares.sum()
    record = label, rate + TINY, rate, 0, 0, 0, points, points, np.inf
    scene = scene._replace(
        filters=scene.filters.pick(keep).join(found.filters()),
        records=np.append(scene.records[keep], np.array([record], RECORD)),
        ghosts=[ghost for ghost in scene.ghosts if ghost[0] != label],
        next_id=max(scene.next_id, int(label) + 1),
    )
    return scene.pick(np.argsort(scene.records["id"]))


def _pruned(scene: Scene) -> Scene:
    records = scene.records
    vanished = (records["deficit"] > 6) & (records["starved"] >= GRACE)
    gone = vanished | (records["hidden"] >= MERGED)
    if not np.count_nonzero(gone):
        return scene
    bases = scene.filters.columns()
    ghosts = [*scene.ghosts, *((int(records["id"][k]), bases[k]) for k in np.flatnonzero(vanished))]
    return scene.pick(~gone)._replace(ghosts=ghosts[-GHOSTS:])
