"""Motion segmentation, from the four dimensions that one rigid body's tracks span."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.gpca.rigid.groups import MIN_TRACKS, chained, merged, misfit, refined
from gramstream.gpca.rigid.tracks import Window, place, windows
from gramstream.gpca.subspaces import algebra, spectral
from gramstream.gpca.subspaces.algebra import row_keys, unit_rows
from gramstream.kernels.checks import integer
from gramstream.kernels.cpu.affinity import AffinityMean
from gramstream.kernels.places import as_array, to_host
from gramstream.kernels.polynomials import polynomial
from gramstream.kernels.threads import serial_blas

MAX_MOTIONS = 10
#: Tracks that are clustered at most; the rest are then given the likeliest motion.
SAMPLE = 1500
NEIGHBOUR = 13  # whose distance sets a track's scale
FLOOR = 1e-4  # of each affinity
#: The share of pairs of tracks that meet in a window, below which windows are also chained.
LINKED = 0.75
GAIN = 0.15  # nats a track and window that one more motion must save, in a chain


@serial_blas
def segment_motion(
    tracks: Any, n_motions: int | None = None, *, method: str = "auto"
) -> np.ndarray:
    """Return the ``(points,)`` number of each track's rigid motion, the largest first.

    ``tracks`` is ``(points, frames, 2)`` in pixels. NaN, or a mask, marks a frame in which a point
    was not observed; no track need be complete. A track gets -1 if it shares fewer than two frames
    with enough others. Without ``n_motions``, their number is estimated, up to 10.
    ``method="spectral"`` is the classical spectral GPCA, for complete tracks and a known number.

    The cost is quadratic in the tracks up to 1,500 of them, and linear beyond.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> cameras = rng.normal(size=(2, 10, 2, 4))  # two bodies, ten frames
    >>> shapes = [np.column_stack([rng.normal(size=(n, 3)), np.ones(n)]) for n in (40, 30)]
    >>> tracks = np.vstack([np.einsum("fij,pj->pfi", *pair) for pair in zip(cameras, shapes)])
    >>> tracks[::2, 7:] = np.nan
    >>> segment_motion(tracks).tolist() == [0] * 40 + [1] * 30
    True
    """
    tracks, n = _checked(tracks, n_motions, method)
    usable = np.flatnonzero(np.sum(~np.isnan(tracks[..., 0]), axis=1) >= 2)
    flat = np.nan_to_num(tracks[usable]).reshape(len(usable), 2 * tracks.shape[1])
    _, distinct, copies = np.unique(row_keys(flat), return_index=True, return_inverse=True)
    needed = MIN_TRACKS * (n or 1)
    if len(distinct) < needed:
        raise ValueError(
            f"{n or 1} motion(s) need at least {needed} distinct tracks of two frames or more, "
            f"but there are {len(distinct)}"
        )
    labels = _segment(tracks[usable[distinct]], n, method)
    sizes = np.bincount(labels[labels >= 0])
    numbers = np.append(np.argsort(np.argsort(-sizes, kind="stable")), -1)
    result = np.full(len(tracks), -1)
    result[usable] = numbers[labels][copies]
    return result


def _checked(tracks: Any, n_motions: Any, method: str) -> tuple[np.ndarray, int | None]:
    if np.ma.isMaskedArray(tracks) and tracks.dtype.kind in "uif":
        tracks = np.ma.filled(tracks.astype(float), np.nan)
    tracks = to_host(as_array(tracks, "tracks"))
    if tracks.dtype.kind == "c":
        raise TypeError(f"tracks must be real, not {tracks.dtype}")
    if tracks.ndim != 3 or tracks.shape[2] != 2 or tracks.shape[1] < 2:
        raise ValueError(
            f"tracks must have shape (points, frames, 2) with frames >= 2, not {tracks.shape}"
        )
    n = None if n_motions is None else integer(n_motions, "n_motions")
    if n is not None and n > MAX_MOTIONS:
        raise ValueError(f"n_motions is {n:,}, above the limit of {MAX_MOTIONS}")
    if method not in ("auto", "spectral"):
        raise ValueError(f'method must be "auto" or "spectral", not {method!r}')
    tracks = np.array(tracks, np.float64, order="C")
    if np.isinf(tracks).any():
        raise ValueError("tracks contain infinity; mark unobserved points with NaN")
    missing = np.isnan(tracks[..., 0] + tracks[..., 1])
    if method == "spectral" and (n is None or missing.any()):
        raise ValueError('method="spectral" needs n_motions, and tracks without NaN')
    tracks[missing] = np.nan
    return tracks / (np.fmax.reduce(np.abs(tracks), None, initial=0) or 1), n


def _segment(tracks: np.ndarray, n: int | None, method: str) -> np.ndarray:
    sample = np.linspace(0, len(tracks) - 1, min(SAMPLE, len(tracks))).astype(int)
    for assumed in [n] if n else [3, 2, 1]:
        if found := windows(tracks[sample], assumed):
            break
    else:
        raise ValueError(f"no two frames are shared by {MIN_TRACKS * assumed} tracks, as is needed")
    # Number the tracks that some window holds from zero.
    held = np.unique(np.concatenate([window.tracks for window in found]))
    found = [window._replace(tracks=np.searchsorted(held, window.tracks)) for window in found]
    if n is None:
        return _segment(tracks, _count(found, len(held)), method)
    if method == "spectral" and n > 1:
        affinity = algebra.gradient_affinity(unit_rows(_whitened(found[0])[:, :5]), n)
        groups = spectral.cut(spectral.embedding(affinity, n)[1])
    else:
        groups = _automatic(found, len(held), n)
    labels = np.full(len(tracks), -1)
    labels[sample[held]] = groups
    rest = labels < 0
    labels[rest] = place(tracks[rest], found, groups, n)
    return labels


def _automatic(found: list[Window], size: int, n: int) -> np.ndarray:
    if n == 1:
        return np.zeros(size, int)
    logs = [_log_affinity(window, n) for window in found]
    affinity = _affinity(found, logs, size)
    groups = _groups(found, affinity, n)
    if _linked(affinity):
        return groups
    # Along a chain of windows, a cut in time can be cheaper than any cut between motions.
    own = [
        _groups([window.alone()], np.exp(log).astype(float), n)
        for window, log in zip(found, logs, strict=True)
    ]
    return chained(found, own, groups, n)


def _linked(affinity: np.ndarray) -> bool:
    return bool(np.mean(affinity > 0) >= LINKED)


def _whitened(window: Window) -> np.ndarray:
    """Return the window's left singular vectors that stand above rounding."""
    energies = window.energies[: window.scores.shape[1]]
    kept = energies > 1e-13 * energies[0]
    return window.scores[:, kept] / np.sqrt(energies[kept])


def _affinity(found: list[Window], logs: list[np.ndarray], size: int) -> np.ndarray:
    """Return the weighted geometric mean over the windows that hold both tracks, or zero."""
    if len(found) == 1:
        return np.exp(logs[0]).astype(float)
    total, weights = np.zeros((2, size, size))
    for window, log in zip(found, logs, strict=True):
        cells = np.ix_(window.tracks, window.tracks)
        total[cells] += window.weight * log
        weights[cells] += window.weight
    return np.where(weights > 0, np.exp(total / weights.clip(1)), 0)


def _log_affinity(window: Window, n: int) -> np.ndarray:
    """Combine fits of several numbers of polynomials, in several dimensions.

    In each, the distance from one track to another is its length along the other's gradients.
    """
    vectors, degree, energies = _whitened(window), min(n, 3), window.energies
    if len(energies) >= 16:  # enough axes to show the noise, which whitening would magnify
        vectors = vectors[:, : max(np.sum(energies > 4 * np.median(energies)), n + 2)]
    mean = AffinityMean(len(vectors), NEIGHBOUR, FLOOR)
    low = min(n, 7) + 2
    for dimension in sorted({min(d, vectors.shape[1]) for d in range(low, low + 5)}):
        points, few = unit_rows(vectors[:, :dimension]), max(2, dimension - 3)
        coefficients = algebra.vanishing_polynomials(points, degree, 3 * few)[1]
        gradients = polynomial(points, coefficients, degree)[1]
        i, j = np.triu_indices(dimension)
        squares = (points[:, i] * points[:, j] * np.where(i == j, 1, 2)).T
        for count in (1, few, 3 * few):
            normals = unit_rows(gradients[:, :count].reshape(len(points), -1))
            normals = normals.reshape(len(points), -1, dimension)
            if count == 1:
                mean.include(np.square(normals[:, 0] @ points.T))
            else:
                mean.include((normals.swapaxes(1, 2) @ normals)[:, i, j] @ squares)
    return mean.logarithm()


def _cuts(affinity: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the costs of the cheapest relaxed cuts, rising from zero, and their vectors."""
    embed = spectral.embedding if affinity.all() else spectral.partial_embedding
    values, vectors = embed(affinity, count)
    return 1 - values, vectors


def _groups(found: list[Window], affinity: np.ndarray, n: int) -> np.ndarray:
    cuts, vectors = _cuts(affinity, n + 1)
    if cuts[n] > 4 * cuts[n - 1]:
        return refined(found, spectral.cut(vectors[:, :n]), n)
    # Without a clear gap, the cut may part one body and join two. So cut once more, and merge.
    return refined(found, merged(found, refined(found, spectral.cut(vectors), n), n), n)


def _count(found: list[Window], size: int) -> int:
    """Count the groups that are joined by little more than the floor, or precede a wide gap."""
    affinity = _affinity(found, [_log_affinity(window, 3) for window in found], size)
    sizes = [len(window.tracks) for window in found]
    cuts = _cuts(affinity, min(MAX_MOTIONS, max(sizes) // MIN_TRACKS) + 1)[0]
    leak = FLOOR / affinity[affinity > 0].mean()
    apart = (cuts[:-1] < 1.75 * leak) | (cuts[1:] > 9 * cuts[:-1])
    n = int(np.flatnonzero(apart).max(initial=0)) + 1
    if _linked(affinity):
        return n
    # Short windows part motions too little to leave a gap, so let the likelihood decide.
    groups, saved = _automatic(found, size, n), 0.0
    while n < min(MAX_MOTIONS, min(sizes) // MIN_TRACKS):
        more = _automatic(found, size, n + 1)
        gain = (misfit(found, groups, n + 1) - misfit(found, more, n + 1)) / sum(sizes)
        if gain < GAIN * max(saved, 1):  # where motions are clear, so are a body's own parts
            break
        groups, n, saved = more, n + 1, saved + gain
    return n
