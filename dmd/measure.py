"""The geometry of a whole array: one Gram pass, and a second where the first cannot see enough."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from gramstream.dmd.factor import RESOLVED
from gramstream.dmd.geometry import (
    CoordinateGeometry,
    Geometry,
    GramGeometry,
    coordinate_floor,
    coordinates_of,
)
from gramstream.dmd.linalg import adjoint, spans
from gramstream.kernels import launch
from gramstream.kernels.dtypes import double_type, sum_type
from gramstream.kernels.places import Array, place_of, to_host
from gramstream.kernels.ring import Rows

#: The second pass amplifies no direction by more than this; the first saw nothing weaker.
GAIN = 1e7
#: Bytes of turned rows that are held at a time, on the host and on a GPU.
CHUNK_BYTES = {"cpu": 1 << 23, "cuda": 1 << 28}


def turned_gram(rows: Array, turn: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
    """Return the Gram matrix of ``turn @ rows`` under ``weights`` for the columns, on the host."""
    place, (count, width) = place_of(rows), rows.shape
    scale = None if weights is None else place.put(np.ascontiguousarray(weights, float))
    if turn is None:
        dtype = sum_type(rows.dtype) if weights is None else double_type(rows.dtype)
        out, whole = place.empty((count, count), dtype), Rows.of(rows)
        launch.products(place, whole, whole, out.T, weights=scale)
        return to_host(out).astype(double_type(dtype))
    dtype = double_type(rows.dtype, turn.dtype)
    step = max(CHUNK_BYTES[place.name] // (count * dtype.itemsize), 1024)
    turned, out = place.empty((count, min(step, width)), dtype), place.empty((count, count), dtype)
    total = np.zeros((count, count), dtype)
    for start in range(0, width, step):
        columns = slice(start, start + step)
        chunk = Rows.of(turned[:, : min(step, width - start)])
        launch.combine(place, turn, Rows.of(rows[:, columns]), chunk.array)
        launch.products(
            place, chunk, chunk, out.T, weights=None if scale is None else scale[columns]
        )
        total += to_host(out)
    return total


def measure(
    gram_of: Callable[[np.ndarray | None], np.ndarray],
    channels: int,
    rounding: float,
    rank: int | None,
    center: bool = False,
) -> Geometry:
    """Return a geometry that is precise in its ``rank`` leading directions.

    ``gram_of(turn)`` makes one pass of `turned_gram`. Turned to the first pass's eigenvectors
    and scaled, the data are nearly orthonormal, so their Gram matrix loses nothing to squaring.
    """
    gram = gram_of(None)
    first = GramGeometry(gram, channels, rounding)
    seen = first.centered() if center else first
    energy = gram.trace().real
    needed = min(len(gram) - center, rank or len(gram))
    if not energy or spans(seen.gram, needed, RESOLVED * energy):
        return seen
    squares, vectors = np.linalg.eigh(gram)
    sizes = np.sqrt(np.maximum(squares, squares[-1] / GAIN**2))
    turned = GramGeometry(gram_of((vectors / sizes).T), channels)
    coordinates = any_coordinates(turned) @ adjoint(vectors * sizes)
    floor = coordinate_floor(energy**0.5, rounding)
    if squares[0] <= 4 * first.cut**2:  # some may be round-off
        left, values, _ = np.linalg.svd(coordinates, full_matrices=False)
        coordinates = adjoint(left[:, values > floor]) @ coordinates
    geometry = CoordinateGeometry(coordinates, channels, floor)
    return geometry.centered() if center else geometry


def any_coordinates(geometry: Geometry) -> np.ndarray:
    """Return the vectors' coordinates in whichever orthonormal basis is quickest to find."""
    if isinstance(geometry, CoordinateGeometry):
        return geometry.coordinates
    gram, least = geometry.gram, len(geometry) * geometry.cut**2
    upper, pivots, rank, _ = lapack.get_lapack_funcs("pstrf", [gram])(gram, least)
    if rank < len(gram) or gram.diagonal().real.max() <= least:
        return coordinates_of(geometry)
    return np.triu(upper)[:, np.argsort(pivots)]
