"""The search for the mixture of subspaces with the shortest description.

Vanishing polynomials give the first models. Subspaces are then added, grown from neighbourhoods
of points, and removed, for as long as that shortens the description.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gramstream.gpca.subspaces.algebra import hyperplane_distances, quantile, unit_rows
from gramstream.gpca.subspaces.mixture import Components, Mixture, Model
from gramstream.kernels.cpu.students import rival
from gramstream.kernels.monomials import monomial_count

#: Subspaces that are found at most when their number is not given.
MAX_FOUND = 32
MAX_MONOMIALS = 700  # of a polynomial that starts the search
SEEDS = 24  # neighbourhoods tried for each new subspace
STEPS = 25  # of refitting after each change
GAIN = 2e-3  # nats a point that a change must save


def search(mixture: Mixture, n: int | None, groups: np.ndarray | None = None) -> Model:
    """Return the best model found, of ``n`` subspaces if given; ``groups`` is one more start."""
    best = mixture.polish(mixture.start(np.empty((0, mixture.size))), 5)
    starts = [mixture.polish(mixture.start(guess), STEPS) for guess in _starts(mixture, n, groups)]
    best = min([best, *(_settle(mixture, start, n) for start in starts)], key=_length)
    failures = 0
    for attempt in range(3 * (n or MAX_FOUND) + 4):
        grown = _grow(mixture, best, n, attempt)
        if grown.length < best.length - GAIN * mixture.size:
            best, failures = grown, 0
            continue
        failures += 1
        if failures >= _patience(best, n):
            break
    if mixture.dims and n and best.parts.thin.sum() < n:
        # A large given dimension can swallow small subspaces, which a free search keeps apart.
        free = search(Mixture(mixture.points, mixture.affine, None, mixture.floor), n, groups)
        best = min(best, _settle(mixture, mixture.start(free.shares[:-1]), n), key=_length)
    if n is None and best.parts.thin.any():
        best = mixture.replace(best, best.parts.pick(best.parts.thin))
    if best.n < (n or 1):
        while best.n < (n or 1):  # the data hold fewer subspaces than were asked for
            added = _candidates(mixture, best, best.n, any_kind=True).pick([0])
            best = mixture.polish(mixture.replace(best, best.parts.join(added)), 3)
        # Or the noise is so heavy that none pays its toll, and an unpruned start fits better.
        whole = [best, *(start for start in starts if start.n == n)]
        best = max(whole, key=lambda fit: fit.density.sum() - mixture.prices[fit.parts.free].sum())
    return mixture.polish(best, STEPS, 1e-4)


def _length(model: Model) -> float:
    return model.length


def _patience(model: Model, n: int | None) -> int:
    """Return the attempts that must fail in a row: more where a subspace could still hide."""
    if not model.parts.thin.all() or model.n < (n or 1):
        return 5
    if model.shares[-1].mean() < 0.002:
        return 1
    return 2 if n else 5


def _starts(mixture: Mixture, n: int | None, groups: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield first guesses, as rows of memberships."""
    if groups is not None:
        yield 1.0 * (groups == np.arange(groups.max() + 1)[:, None])
    yield np.ones((1, mixture.size))
    points = mixture.points
    points = unit_rows(
        np.column_stack([points, np.ones(len(points))]) if mixture.affine else points
    )
    most = min(MAX_MONOMIALS, mixture.size)
    degrees = [
        d for d in range(2, min(n or 5, 12) + 1) if monomial_count(points.shape[1], d) <= most
    ]
    for degree in [n] if n in degrees else degrees[-4:]:
        squares = hyperplane_distances(points, degree)
        least = squares.min(axis=0)
        yield 1.0 * ((squares == least) & (least <= quantile(least, 0.7)))


def _grow(mixture: Mixture, model: Model, n: int | None, attempt: int) -> Model:
    """Return the best model with one more subspace, or with one exchanged."""
    candidates = _candidates(mixture, model, attempt)
    if not len(candidates.dims):
        return model
    return _settle(mixture, mixture.replace(model, model.parts.join(candidates.pick([0]))), n)


def _candidates(mixture: Mixture, model: Model, attempt: int, any_kind: bool = False) -> Components:
    """Return subspaces that would shorten ``model``'s description, the most useful first.

    Each starts as a neighbourhood, and takes the points that it explains better than the model.
    """
    shares = _neighbourhoods(mixture, model, attempt)
    trust, noise = np.ones(shares.shape), mixture.noise(model) if model.parts.thin.all() else 0.0
    for step in range(9):
        parts = mixture.fit(shares, trust, noise)
        mixture.log_densities(parts, shares, trust)
        priors = np.minimum(np.maximum(parts.counts / mixture.size, 1e-6 if step else 0.05), 0.9)
        gains = rival(shares, model.density, priors) - mixture.prices[parts.free]
        if step in (2, 5):  # go on with the better half
            order = np.argsort(-gains, kind="stable")[: -(-len(gains) // 2)]
            shares, trust = shares[order], trust[order]
    order = np.argsort(-gains, kind="stable")
    hopeful = gains[order] > -mixture.prices[parts.free[order]] / 2
    return parts.pick(order if any_kind else order[hopeful])


def _neighbourhoods(mixture: Mixture, model: Model, attempt: int) -> np.ndarray:
    """Return memberships of neighbourhoods of several sizes, spread evenly over the groups."""
    groups, points = model.shares.argmax(axis=0), mixture.points
    odds = 1 / np.maximum(np.bincount(groups), 8)[groups]
    odds[groups == model.n] *= max(model.n, 1)  # half the seeds go to the outliers
    order = np.argsort(groups, kind="stable")
    count = SEEDS if mixture.rank <= 32 else SEEDS // 2
    marks = (np.arange(count) + (0.5 + 0.618034 * attempt) % 1) / count
    seeds = order[np.searchsorted(odds[order].cumsum() / odds.sum(), marks).clip(0, len(odds) - 1)]
    if mixture.affine:
        distances = np.einsum("ij,ij->i", points, points) - 2 * points[seeds] @ points.T
    else:
        directions = unit_rows(points)
        distances = -np.abs(directions[seeds] @ directions.T)
    # On a clean line all directions are equal, and rounding must not choose among them.
    distances = distances + 1e-13 * np.arange(len(points))
    distances[groups[seeds, None] != groups] += 1e3
    largest = max(mixture.dims or [min(mixture.rank - 1, 12)])
    sizes = (largest + 2) * np.array([1, 2, 4])[(np.arange(count) + attempt) % 3]
    sizes = np.minimum(np.maximum(sizes, 6), np.bincount(groups)[groups[seeds]].clip(2))
    sizes = sizes.clip(1, len(points))
    ranked = np.sort(np.partition(distances, sizes.max() - 1)[:, : sizes.max()])
    return 1.0 * (distances <= ranked[np.arange(count), sizes - 1, None])


def _settle(mixture: Mixture, model: Model, n: int | None) -> Model:
    """Refit, and remove the subspaces that are surplus, repeated or not worth their price."""
    while True:
        model = mixture.polish(model, STEPS)
        if not model.n:
            return model
        parts = model.parts
        useless = _repeated(parts) | (parts.counts < parts.dims + mixture.affine + 0.5)
        if useless.any():
            drop = np.flatnonzero(useless)[parts.counts[useless].argmin()]
            model = _without(mixture, model, drop)
            continue
        # What the points would lose if each subspace went and the others stayed as they are.
        losses = -np.log1p(-model.shares[:-1].clip(0, 1 - 1e-15)).sum(axis=1) - parts.counts
        order = np.argsort(losses - mixture.prices[parts.free], kind="stable")
        if model.n > (n or MAX_FOUND):
            trials = [mixture.polish(_without(mixture, model, k), 3) for k in order[:4]]
            model = min(trials, key=_length)
            continue
        smaller = mixture.polish(_without(mixture, model, order[0]), 2)
        if smaller.length >= model.length:
            return model
        model = smaller


def _without(mixture: Mixture, model: Model, index: int) -> Model:
    return mixture.replace(model, model.parts.pick(np.arange(model.n) != index))


def _repeated(parts: Components) -> np.ndarray:
    """Flag the subspaces that lie within the noise of another, as uneven densities make them."""
    count = len(parts.dims)
    flags = np.zeros(count, bool)
    for k in np.flatnonzero(parts.thin):
        normals = parts.axes[k, parts.dims[k] :]
        across = ((parts.axes @ normals.T) ** 2).sum(axis=2)
        squares = (across * parts.variances).sum(axis=1)
        squares += (((parts.means - parts.means[k]) @ normals.T) ** 2).sum(axis=1)
        inside = squares < 2 * parts.variances[k, parts.dims[k] :].sum()
        flags |= inside & (np.arange(count) != k)
    return flags
