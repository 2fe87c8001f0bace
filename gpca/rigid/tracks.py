"""Broken tracks: runs of frames that many tracks span, and Gaussian models of what is missing."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from gramstream.gpca.subspaces.algebra import principal_axes

MAX_WINDOWS = 64
COVERAGE = 0.95  # of the tracks, after which no more windows are added
MIN_SEEN = 0.4  # of a window's frames, for a track's gaps to be filled
MIN_FRAMES = 4  # in a window, if the tracks allow it


class Window(NamedTuple):
    """The ``tracks`` that span ``frames``, as rows of coordinates and in their principal axes."""

    frames: slice
    tracks: np.ndarray
    rows: np.ndarray
    scores: np.ndarray  # on the leading axes of the uncentred rows
    energies: np.ndarray  # of all axes

    @property
    def weight(self) -> float:
        """Motions part with time, so long windows count for much more."""
        return float(self.rows.shape[1]) ** 3

    def alone(self) -> Window:
        """Return this window with its tracks numbered as if there were no others."""
        return self._replace(tracks=np.arange(len(self.tracks)))

    def noise(self, n: int) -> float:
        """Return the variance along the first axis that ``n`` rigid motions cannot explain."""
        level = self.energies[min(4 * n, len(self.energies) - 1)]
        return float(max(level, 1e-12 * self.energies[0])) / len(self.rows)


def windows(tracks: np.ndarray, n: int) -> list[Window]:
    """Return windows that between them hold nearly all ``tracks``, which show ``n`` motions."""
    seen = ~np.isnan(tracks[..., 0])
    found = []
    for frames, members in _spans(seen, 15 * n):
        rows = _filled(tracks[members, frames], 4 * n + 2)
        energies, axes = principal_axes(rows)
        found.append(Window(frames, members, rows, rows @ axes[:, : max(4 * n + 4, 16)], energies))
    return found


def _spans(seen: np.ndarray, least: int) -> list[tuple[slice, np.ndarray]]:
    """Return runs of frames, and the tracks that span each: ``least`` of them where possible."""
    if seen.all():
        return [(slice(0, seen.shape[1]), np.arange(len(seen)))]
    starts, first = np.unique(seen.argmax(axis=1), return_inverse=True)
    stops, last = np.unique(seen.shape[1] - seen[:, ::-1].argmax(axis=1), return_inverse=True)
    spans: list[tuple[slice, np.ndarray]] = []

    def spanning(chosen: np.ndarray) -> np.ndarray:
        """Count the ``chosen`` tracks that last from each start to each stop."""
        cells = first[chosen] * len(stops) + last[chosen]
        counts = np.bincount(cells, minlength=len(starts) * len(stops)).reshape(len(starts), -1)
        return counts.cumsum(axis=0)[:, ::-1].cumsum(axis=1)[:, ::-1]

    def add_best(gains: np.ndarray) -> np.ndarray:
        a, b = np.unravel_index(gains.argmax(), gains.shape)
        frames, inside = slice(starts[a], stops[b]), (first <= a) & (last >= b)
        members = np.flatnonzero(inside & (seen[:, frames].mean(axis=1) >= MIN_SEEN))
        if len(members) >= least / 3:
            spans.append((frames, members))
        return inside

    new, lengths = np.ones(len(seen), bool), stops - starts[:, None]
    counts = spanning(new)
    fitting = lengths >= (MIN_FRAMES if np.any(counts[lengths >= MIN_FRAMES] >= least / 3) else 2)
    lengths = lengths * (fitting & (counts >= least / 3)) * np.minimum(counts / least, 1) ** 6
    for _ in range(MAX_WINDOWS):  # take the most observations of tracks that no window has yet
        gains = spanning(new) * lengths
        if not gains.any() or new.mean() < 1 - COVERAGE:
            break
        new &= ~add_best(gains)
    # Motions keep their identity through shared tracks, so neighbours with few get a bridge.
    in_order = sorted(spans, key=lambda span: span[0].start + span[0].stop)
    for (_, before), (_, after) in itertools.pairwise(in_order):
        gains = np.minimum(spanning(before), spanning(after)) * lengths
        if gains.any() and 3 * len(np.intersect1d(before, after)) < max(len(before), len(after)):
            add_best(gains)
    return spans


def _filled(tracks: np.ndarray, rank: int) -> np.ndarray:
    """Return tracks as rows, with their gaps filled from the others' principal axes."""
    seen, tracks = ~np.isnan(tracks), tracks.copy()
    for i in np.flatnonzero(~seen.all(axis=(1, 2))):
        times = np.flatnonzero(seen[i, :, 0])
        for c in range(2):
            tracks[i, :, c] = np.interp(np.arange(tracks.shape[1]), times, tracks[i, times, c])
    rows, seen = tracks.reshape(len(tracks), -1), seen.reshape(len(tracks), -1)
    broken = ~seen.all(axis=1)
    for _ in range(12 if broken.any() else 0):
        guesses = Gaussian.of(rows, rank).condition(rows[broken], seen[broken])[0]
        rows[broken] = np.where(seen[broken], rows[broken], guesses)
    return rows


class Gaussian(NamedTuple):
    """Rows as ``mean + loadings @ z + noise``."""

    mean: np.ndarray
    loadings: np.ndarray
    noise: float

    @classmethod
    def of(cls, rows: np.ndarray, rank: int, noise: float | None = None) -> Gaussian:
        """Fit ``rank`` axes; the noise is by default the variance along the next."""
        mean = rows.mean(axis=0)
        energies, axes = principal_axes((rows - mean) / np.sqrt(len(rows)))
        rank = min(rank, len(energies) - (noise is None))
        if noise is None:
            noise = energies[rank] + 1e-12 * energies[0] + 1e-100
        return cls(mean, axes[:, :rank] * np.sqrt(energies[:rank]), noise)

    def condition(self, rows: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected rows given their ``seen`` entries, and how unlikely those are."""
        size, rank = self.loadings.shape
        packed = np.packbits(seen, axis=1)
        keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}")[:, 0]
        _, examples, pattern = np.unique(keys, return_index=True, return_inverse=True)
        outer = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(size, -1)
        precisions = (seen[examples] @ outer).reshape(-1, rank, rank) + self.noise * np.eye(rank)
        centred = np.where(seen, rows - self.mean, 0)
        z = np.einsum("nij,nj->ni", np.linalg.inv(precisions)[pattern], centred @ self.loadings)
        expected = z @ self.loadings.T
        squares = ((centred - expected * seen) ** 2).sum(axis=1) / self.noise + (z * z).sum(axis=1)
        volumes = np.linalg.slogdet(precisions)[1][pattern]
        return self.mean + expected, volumes + student_cost(squares, seen.sum(axis=1))


def student_cost(squares: np.ndarray, dimension: np.ndarray | int) -> np.ndarray:
    """Return twice the negative log density of a Student distribution, at whitened ``squares``."""
    return (dimension + 5) * np.log1p(squares / 5)


def place(tracks: np.ndarray, found: list[Window], labels: np.ndarray, n: int) -> np.ndarray:
    """Label other ``tracks`` by the window that saw most of each, or -1 if none saw two frames."""
    counts = np.array([np.sum(~np.isnan(tracks[:, w.frames, 0]), axis=1) for w in found])
    result, best = np.full(len(tracks), -1), counts.argmax(axis=0)
    for index, window in enumerate(found):
        chosen = np.flatnonzero((best == index) & (counts[index] >= 2))
        if not len(chosen):
            continue
        known = labels[window.tracks]
        present = np.unique(known)
        models = [Gaussian.of(window.rows[known == k], 12, window.noise(n)) for k in present]
        for part in np.array_split(chosen, len(chosen) // 4096 + 1):
            rows = tracks[part, window.frames].reshape(len(part), -1)
            costs = [model.condition(rows, ~np.isnan(rows))[1] for model in models]
            result[part] = present[np.argmin(costs, axis=0)]
    return result
