"""GPCA's passes over all the points. Each is a map or a sum of kernels over `Blocks`."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from gramstream.gpca.subspaces.algebra import row_keys
from gramstream.gpca.subspaces.sample import Arrangement, Options, fit_sample
from gramstream.kernels.blocks import Blocks
from gramstream.kernels.places import Array, place_of, to_host
from gramstream.kernels.points import as_points
from gramstream.kernels.sampling import Sample, magnitude, sample_rows
from gramstream.kernels.subspaces import Assignment, Flats, all_distances, nearest, scatter

#: Dimensions up to which the sample's subspaces are refitted to all the points.
MAX_REFIT_DIMENSION = 256
#: Rows of the sample below which a group is sampled again, from all the points.
MIN_GROUP = 20
REFITS = 5  # at most
#: Squared distances stay finite and normal for data of this size and of its inverse.
MAX_MAGNITUDE = 1e120


def fit(blocks: Blocks, options: Options) -> Arrangement:
    """Return the subspaces of a sample, refitted to all the points."""
    length, dimension = blocks.shape
    scale = max(blocks.sum(_magnitudes))
    if 0 < scale < 1 / MAX_MAGNITUDE:
        raise ValueError(f"X has no value above {scale:.0e}, so its squares underflow; rescale it")
    size = max(2000 if dimension <= 500 else 1200, 25 * _needed(options))
    if length <= size:
        rows = _distinct(np.asarray(blocks.take(np.arange(length)), np.float64), options)
        return fit_sample(rows, options)
    rows = _distinct(blocks.sum(functools.partial(_sample, size, scale, None)).rows, options)
    arrangement = fit_sample(rows, options)
    if arrangement.route != "mixture":
        return arrangement
    # A group too small to show in the sample stands out among the points that it leaves over.
    closest, _, far = _assigned(arrangement, rows)
    sizes = np.bincount(closest[~far], minlength=len(arrangement.bases))
    trusted = arrangement._replace(limits=arrangement.limits * (sizes >= MIN_GROUP))
    rest = blocks.sum(functools.partial(_sample, size // 2, scale, trusted)).rows
    if len(rest) >= max(MIN_GROUP, 4 * far.sum()):
        arrangement = fit_sample(_distinct(np.concatenate([rows, rest]), options), options)
    for _ in range(REFITS if dimension <= MAX_REFIT_DIMENSION else 0):
        scatters = blocks.sum(functools.partial(_scatters, arrangement))
        before = _assigned(arrangement, rows)
        arrangement = _refitted(arrangement, scatters, options.affine)
        moves = np.abs(_assigned(arrangement, rows).distances - before.distances)
        if np.all(before.outliers | (moves <= arrangement.limits[before.labels] / 5)):
            break  # no subspace moved by more than its noise
    return arrangement


def labels(blocks: Blocks, arrangement: Arrangement, check: bool) -> Any:
    """Return each point's nearest subspace; ``check`` refuses blocks that are not finite."""
    return blocks.map(functools.partial(_field, "labels", arrangement, check), (), np.int32)


def outliers(blocks: Blocks, arrangement: Arrangement) -> Any:
    """Flag the points that are beyond every subspace's limit."""
    return blocks.map(functools.partial(_field, "outliers", arrangement, False), (), np.bool_)


def distances(blocks: Blocks, arrangement: Arrangement) -> Any:
    """Return each point's distance from each subspace."""
    single = blocks.dtype.kind == "f" and blocks.dtype.itemsize <= 4
    function = functools.partial(_distances, arrangement)
    return blocks.map(function, (len(arrangement.bases),), np.float32 if single else np.float64)


def _needed(options: Options) -> int:
    """Return the fewest points that overdetermine the subspaces."""
    dims = options.dims or [1]
    return sum(d + 1 + options.affine for d in dims) * ((options.n or 1) // len(dims))


def _distinct(rows: np.ndarray, options: Options) -> np.ndarray:
    """Return the rows that say something about the subspaces, in an order of their own."""
    given, needed = len(rows), _needed(options)
    if not options.affine:
        rows = rows[rows.any(axis=1)]
    rows = rows[np.unique(row_keys(rows), return_index=True)[1]]
    if len(rows) < needed:
        raise ValueError(
            f"{options.n or 1} subspace(s) need at least {needed} distinct"
            f"{'' if options.affine else ' nonzero'} points, "
            f"but X has {len(rows)} among {given} sample(s) that differ"
        )
    return rows


def _refitted(arrangement: Arrangement, scatters: np.ndarray, affine: bool) -> Arrangement:
    bases, offsets = list(arrangement.bases), arrangement.offsets.copy()
    for k, matrix in enumerate(scatters):
        count, d = matrix[-1, -1], bases[k].shape[1]
        if count > d + affine:
            mean = matrix[-1, :-1] / count * affine
            axes = np.linalg.eigh(matrix[:-1, :-1] / count - np.outer(mean, mean))[1]
            bases[k], offsets[k] = axes[:, : -d - 1 : -1], offsets[k] + mean
    return arrangement._replace(bases=bases, offsets=offsets)


def _magnitudes(block: Array) -> list[float]:
    """Return the block's magnitude in a list, so that the sum over blocks lists them all."""
    largest = magnitude(block)
    if not math.isfinite(largest):
        fault = "NaN" if math.isnan(largest) else "infinity"
        raise ValueError(
            f"X contains {fault}, and GPCA needs finite values; remove those points "
            "(for tracks with gaps, use segment_motion)"
        )
    if largest > MAX_MAGNITUDE:
        raise ValueError(f"X holds {largest:.0e}, whose square may overflow; rescale it")
    return [largest]


def _assigned(arrangement: Arrangement, block: Array) -> Assignment:
    """Return `assign`'s results as arrays of the block's place, not yet in the caller's type."""
    return nearest(*as_points(block), Flats.of(*arrangement[:3]))


def _sample(size: int, scale: float, beyond: Arrangement | None, block: Array) -> Sample:
    flags = None if beyond is None else _assigned(beyond, block).outliers
    return sample_rows(block, size, scale, only=flags)


def _scatters(arrangement: Arrangement, block: Array) -> np.ndarray:
    found, (count, dimension) = _assigned(arrangement, block), arrangement.offsets.shape
    out = place_of(block).empty((count, dimension + 1, dimension + 1), np.float64)
    scatter(block, found.labels, count, offsets=arrangement.offsets, skip=found.outliers, out=out)
    return to_host(out)


def _field(name: str, arrangement: Arrangement, check: bool, block: Array) -> Array:
    if check:
        _magnitudes(block)
    return getattr(_assigned(arrangement, block), name)


def _distances(arrangement: Arrangement, block: Array) -> Array:
    _magnitudes(block)
    return all_distances(*as_points(block), Flats.of(*arrangement[:3]))
