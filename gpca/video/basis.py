"""The mean and the principal images of a clip, and the clip's coordinates in them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from gramstream.kernels import launch
from gramstream.kernels.dtypes import rounding, sum_type
from gramstream.kernels.places import Array, to_host
from gramstream.kernels.ring import Rows

MAX_GRAM = 8192  # frames, or else values in a frame
_RESOLUTION = 1e-7  # singular values that a Gram matrix can tell from zero, relative to the largest


def principal_images(place: Any, data: Array, most: int) -> tuple[Array, np.ndarray, np.ndarray]:
    """Return images, states and shares of variance for ``(time, values)`` data in ``place``.

    ``images[0]`` is the mean and the rest, up to ``most``, are orthonormal, so that ``data`` is
    about ``images[0] + states @ images[1:]``.

    A large mean rounds detail out of the Gram matrix, so that only gives a first guess. The guess
    is then refined against the frames themselves, where the mean cancels before any squaring.
    """
    count, size = data.shape
    if min(count, size) > MAX_GRAM:
        raise ValueError(f"frames of over {MAX_GRAM} values are limited to {MAX_GRAM} in number")
    mixtures, energy, variance = _first_guess(place, data, min(most, size))
    rough = _mix(place, mixtures, data)
    values, vectors = np.linalg.eigh(_products(place, rough, rough))
    precision = max(rounding(data.dtype), count * np.finfo(np.float64).eps)
    kept = values > max(_RESOLUTION**2 * values[-1], precision**2 * energy)
    whitening = (vectors[:, kept] / np.sqrt(values[kept])).T[::-1]
    states = (whitening @ _products(place, rough, data)).T
    states -= states.mean(axis=0)
    signs = np.where(states[abs(states).argmax(axis=0), range(len(whitening))] < 0, -1, 1)
    weights = np.vstack([np.full(count, 1 / count), signs[:, None] * whitening @ mixtures])
    variances = (states**2).sum(axis=0)
    return _mix(place, weights, data), signs * states, variances / max(variance, variances.sum())


def _first_guess(place: Any, data: Array, most: int) -> tuple[np.ndarray, float, float]:
    """Return orthonormal, zero-sum mixtures of frames, and the energy with and without the mean."""
    count, size = data.shape
    gram = _products(place, data, data) if count <= size else _products(place, data.T, data.T)
    energy = gram.trace()
    if not np.isfinite(energy):
        raise ValueError("frames hold NaN, infinity or values whose squares overflow float64")
    if count <= size:
        gram -= gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
    else:
        mean = to_host(_mix(place, np.full((1, count), 1 / count), data))
        gram -= count * mean.T @ mean
    vectors = linalg.eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1))[1]
    if count > size:
        vectors = to_host(_mix(place, vectors.T, data.T)).T
    basis = np.linalg.qr(np.column_stack([np.ones(count), vectors[:, ::-1]]))[0]
    return basis[:, 1:].T, energy, gram.trace()


def _mix(place: Any, weights: np.ndarray, rows: Array) -> Array:
    out = place.empty((len(weights), rows.shape[1]), np.float64)
    launch.combine(place, weights, Rows.of(rows), out)
    return out


def _products(place: Any, vectors: Array, rows: Array) -> np.ndarray:
    """Return ``vectors @ rows.T`` on the host."""
    out = place.empty((len(vectors), len(rows)), sum_type(vectors.dtype, rows.dtype))
    operand = Rows.of(rows)
    launch.products(place, operand, operand if vectors is rows else Rows.of(vectors), out)
    return to_host(out).astype(np.float64)
