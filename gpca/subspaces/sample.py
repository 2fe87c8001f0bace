"""Fitting subspaces to a bounded sample: the choice of route, and the lift to all dimensions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gramstream.gpca.subspaces import algebra, spectral
from gramstream.gpca.subspaces.algebra import TINY, median, principal_axes, unit_rows
from gramstream.gpca.subspaces.mixture import FLOOR, Mixture
from gramstream.gpca.subspaces.search import MAX_FOUND, search
from gramstream.kernels.monomials import MAX_GRAM_MONOMIALS, checked_count
from gramstream.kernels.subspaces import assign

#: Principal components in which subspaces of unknown dimension are sought, at most.
MAX_RANK = 128
AFFINITY_POINTS = 1000
WIDE_RANK = 20  # from which a spectrum is long enough to show whether it has a noise floor
CLIFF = 10  # a ratio of neighbouring energies below which all is noise, however uneven


class Options(NamedTuple):
    """Checked options. ``dims`` has ``n`` entries, or one if ``n`` is None."""

    n: int | None
    dims: list[int] | None
    affine: bool = False
    method: str = "auto"


class Arrangement(NamedTuple):
    """Subspaces, and the distance from each beyond which a point is not its own."""

    bases: list[np.ndarray]
    offsets: np.ndarray
    limits: np.ndarray
    route: str


class Groups(NamedTuple):
    """``(n, S)`` memberships and weights of the sample's points, and each group's dimension."""

    members: np.ndarray
    weights: np.ndarray
    dims: list[int]
    route: str


def fit_sample(rows: np.ndarray, options: Options) -> Arrangement:
    """Return the subspaces of distinct ``rows``, which are not zero unless ``options.affine``."""
    centre = np.median(rows, axis=0) if options.affine else np.zeros(rows.shape[1])
    lengths = np.linalg.norm(rows - centre, axis=1)
    unit = median(lengths[lengths > 0])
    points = (rows - centre) / unit
    # Far points must not choose the axes, and dim ones count as much as bright ones.
    shrink = 1 / np.maximum(lengths / unit, 1 if options.affine else TINY)
    energies, axes = principal_axes(points * shrink[:, None])
    rank = int(np.sum(energies > FLOOR * energies[0]))
    coordinates = points @ axes[:, :rank]
    if options.method == "auto":
        groups = _automatic(coordinates, energies[:rank], rows / unit, options)
    else:
        groups = _textbook(coordinates, options)
    bases, offsets, limits = [], [], []
    for weights, members, d in zip(groups.weights, groups.members, groups.dims, strict=True):
        used = weights >= 1e-9 * weights.max()
        weights = weights[used] + TINY
        mean = weights / weights.sum() @ points[used] * options.affine
        bases.append(_basis((points[used] - mean) * np.sqrt(weights)[:, None], d))
        offsets.append(centre + unit * mean)
        limits.append(_limit(rows[members if members.any() else used], bases[-1], offsets[-1]))
    found = Arrangement(bases, np.array(offsets), np.array(limits), groups.route)
    return _ordered(found, rows, options)


def _basis(points: np.ndarray, d: int) -> np.ndarray:
    """Return ``d`` orthonormal principal axes, even if the points span fewer."""
    axes = principal_axes(points)[1][:, :d]
    return np.linalg.qr(_widened(axes, d))[0]


def _widened(matrix: np.ndarray, columns: int) -> np.ndarray:
    """Return the matrix with zeros up to at least that many columns."""
    return np.hstack([matrix, np.zeros((len(matrix), max(columns - matrix.shape[1], 0)))])


def _limit(members: np.ndarray, basis: np.ndarray, offset: np.ndarray) -> float:
    """Return the distance five robust deviations above that of the typical member."""
    # This power makes the length of Gaussian noise nearly Gaussian, in any dimension.
    roots = assign(members, [basis], offset[None]).distances ** (2 / 3)
    middle = median(roots)
    limit = (middle + max(5 * 1.48 * median(np.abs(roots - middle)), 0.3 * middle)) ** 1.5
    doubt = 1 + (basis.shape[1] + 10) / len(members)  # few points understate their noise
    rounding = np.sqrt(FLOOR) * np.linalg.norm(members[roots <= middle], axis=1).max()
    return float(max(limit * doubt, rounding))


def _ordered(arrangement: Arrangement, rows: np.ndarray, options: Options) -> Arrangement:
    """Number the subspaces by falling size, within the order of the dimensions that were given."""
    bases, offsets, limits, route = arrangement
    labels = assign(rows, bases, offsets).labels
    firsts = np.argmax(labels == np.arange(len(bases))[:, None], axis=1)
    order = list(np.lexsort([firsts, -np.bincount(labels, minlength=len(bases))]))
    if options.n and options.dims:
        ranked, order = order, []
        for d in options.dims:
            order.append(next(k for k in ranked if k not in order and bases[k].shape[1] == d))
    return Arrangement([bases[k] for k in order], offsets[order], limits[order], route)


def _automatic(
    points: np.ndarray, energies: np.ndarray, rows: np.ndarray, options: Options
) -> Groups:
    n, dims, affine, _ = options
    (size, rank), dimension = points.shape, rows.shape[1]
    guess = None
    if rank >= WIDE_RANK:
        guess = _similar_groups(points, n, affine, energies)
        if _decays(energies) and (groups := _without_floor(points, guess, options)):
            return groups
    kept = max(_working_rank(energies, size), 2 * max(dims or [0]) + 2)
    least = max(dims or [1]) + 1
    points = _widened(points[:, :kept], least)
    model = search(Mixture(points, affine, dims, max(FLOOR, _step(rows) ** 2 / 12)), n, guess)
    weights, found = (model.shares * model.trust)[:-1], model.parts.dims.tolist()
    if model.n == 1 and rank < min(dimension, size - affine) and not dims:
        # Noise would fill every dimension, unless columns repeat; so the span is the subspace.
        variances = model.parts.variances[0]
        distinct = np.unique(rows[:, np.ptp(rows, axis=0) > 0], axis=1).shape[1]
        if rank < distinct or variances[found[0] - 1] < 100 * variances[-1]:
            return Groups(np.ones((1, size), bool), np.ones((1, size)), [rank], "mixture")
    return Groups(model.shares[:-1] > 0.5, weights, found, "mixture")


def _step(rows: np.ndarray) -> float:
    """Return the step to which values are rounded, or zero if most of them differ.

    Rounding puts many points exactly in planes such as ``x = 0``, which are no subspaces of theirs.
    """
    steps = np.diff(np.sort(rows, axis=0), axis=0)
    steps = steps[steps > 0]
    return float(steps.min()) if 0 < len(steps) < rows.size / 4 else 0.0


def _floor_start(energies: np.ndarray, ratio: float = 2.5) -> int:
    """Return the index after the last gap of ``ratio``, leaving out the spectrum's ragged end."""
    head = energies[: len(energies) - max(len(energies) // 5, 3)]
    gaps = np.flatnonzero(head[:-1] > ratio * head[1:])
    return int(gaps[-1]) + 1 if len(gaps) else 0


def _decays(energies: np.ndarray) -> bool:
    """Tell whether the spectrum falls steadily past its last gap, as noise alone would not."""
    energies = energies[energies > FLOOR * energies[0]]
    if _floor_start(energies, CLIFF) > 4:  # all lit images share a mean and three more axes
        return False
    rest = energies[_floor_start(energies) :]
    return len(rest) >= WIDE_RANK // 2 and bool(rest[0] > 15 * median(rest))


def _working_rank(energies: np.ndarray, size: int) -> int:
    """Return how many principal components hold the subspaces, and leave room for the noise."""
    signal = _floor_start(energies) or MAX_RANK
    return min(max(signal + 8, 32), MAX_RANK, max(size // 5, 16))


def _similar_groups(
    points: np.ndarray, n: int | None, affine: bool, energies: np.ndarray
) -> np.ndarray:
    """Return labels by `spectral.shape_affinity`; points that it did not see get -1."""
    seen = slice(None, None, -(-len(points) // max(AFFINITY_POINTS, 4 * (n or 0))))
    some = points[seen, : 4 * MAX_RANK]
    some = unit_rows(np.column_stack([some, np.ones(len(some))]) if affine else some)
    levels, axes = principal_axes(some)
    kept = levels > FLOOR * levels[0]
    if not _decays(energies) and _floor_start(energies):
        kept[_floor_start(energies) + affine :] = False
    vectors, levels = some @ axes[:, kept] / np.sqrt(levels[kept]), levels[kept]

    def embed(groups: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        ranks = [groups * each for each in (5, 7, 9, 12, 16)]
        return spectral.embedding(spectral.shape_affinity(vectors, levels, ranks), count)

    if n is None:  # the widest relative gap in the cuts' costs, which start from 0.1
        costs = 1.1 - embed(max(min(len(some) // 64, 10), 2), MAX_FOUND + 1)[0]
        n = int(np.argmax(costs[1:] / costs[:-1])) + 1
    labels = np.full(len(points), -1)
    labels[seen] = spectral.cut(embed(n, n)[1])
    return labels


def _without_floor(points: np.ndarray, labels: np.ndarray, options: Options) -> Groups | None:
    """Return the labelled groups if their spectra, too, have no floor that a mixture could use."""
    members = labels == np.arange(options.n or labels.max() + 1)[:, None]
    weights, spectra = _spectra(points, members, options.affine)
    if not members.any(axis=1).all():
        return None
    # Unit length magnifies the noise of dim points, which can hide a floor.
    decaying = [
        _decays(energies) and (options.affine or _decays(principal_axes(points[mine])[0]))
        for energies, mine in zip(spectra, members, strict=True)
    ]
    if members[decaying].sum() < members.sum() / 2:
        return None
    # The last dimensions of a small group fit its own points, and no new ones.
    needed = [
        min(np.sum(energies.cumsum() < 0.98 * energies.sum()) + 1, len(energies) // 4 + 1)
        for energies in spectra
    ]
    return Groups(members, weights, _matched(needed, options.dims), "affinity")


def _spectra(
    points: np.ndarray, members: np.ndarray, affine: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return weights that give linear subspaces unit points, and each group's spectrum."""
    weights = members / (1.0 if affine else np.einsum("ij,ij->i", points, points) + 1e-100)
    spectra = []
    for mine in members:
        group = points[mine] if mine.any() else points
        spectra.append(
            principal_axes(group - group.mean(axis=0) if affine else unit_rows(group))[0]
        )
    return weights, spectra


def _matched(needed: list[int], dims: list[int] | None) -> list[int]:
    """Return the ``needed`` dimensions, or the given ones dealt out in the same order."""
    if dims is None:
        return [int(d) for d in needed]
    ranks = np.argsort(np.argsort(needed, kind="stable"))
    return [sorted(dims)[min(rank, len(dims) - 1)] for rank in ranks]


def _textbook(points: np.ndarray, options: Options) -> Groups:
    """Run a named method, after the usual projection onto one more than the largest dimension."""
    n, dims, affine, method = options
    assert n is not None
    least = max(dims or [1]) + 1
    if dims and points.shape[1] > least and method == "spectral":
        projected = points[:, :least]
    else:
        projected = _widened(points, least)
        projected = projected[:, : sum(dims) + n] if dims else projected
    lifted = unit_rows(np.column_stack([projected, np.ones(len(points))]) if affine else projected)
    count = checked_count(lifted.shape[1], n, MAX_GRAM_MONOMIALS)
    if len(points) < count - 1:
        raise ValueError(
            f"method={method!r} needs {count - 1:,} distinct points for a polynomial of degree {n} "
            f'in {lifted.shape[1]} dimensions, not {len(points):,}; use method="auto"'
        )
    if method == "spectral":
        labels = spectral.cut(spectral.embedding(algebra.gradient_affinity(lifted, n), n)[1])
    else:
        bases = algebra.differentiate(lifted, n, dims and [d + affine for d in dims])
        labels = assign(lifted, bases).labels
    members = labels == np.arange(n)[:, None]
    weights, spectra = _spectra(points, members, affine)
    floors = [np.append(e, e[-1]) + 1e-6 * e[0] + TINY for e in spectra]
    needed = [int(np.argmax(floor[:-1] / floor[1:])) + 1 for floor in floors]
    return Groups(members, weights, _matched(needed, dims), method)
