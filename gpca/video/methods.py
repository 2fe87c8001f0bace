"""Vidal's two ways to segment dynamic textures, as subspaces and as switched AR models."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.gpca.subspaces import recursion
from gramstream.gpca.subspaces.algebra import complement, unit_rows
from gramstream.gpca.video.basis import principal_images
from gramstream.gpca.video.energy import MIN_SIDE, EnergyMeter, check_length
from gramstream.gpca.video.frames import each_frame
from gramstream.kernels import launch
from gramstream.kernels.places import Device, choose_place, to_host
from gramstream.kernels.polynomials import polynomial
from gramstream.kernels.ring import Rows
from gramstream.kernels.subspaces import subspace_distances
from gramstream.kernels.textures import N_LAGS, cell_means

_STATES = 4  # that each texture is expected to need
_ORDER = 1  # of the AR models of the changes between frames
_SAMPLE = 1024  # pixels whose models are clustered


def cluster_trajectories(frames: Any, n_textures: int, device: Device) -> Any:
    """Label pixels by `GPCA` on their trajectories, projected onto the principal components."""
    from gramstream.gpca.estimator import GPCA  # scikit-learn is slow to import

    greys = []
    for frame in each_frame(frames, MIN_SIDE):
        place: Any = choose_place(device, frame)
        greys.append(cell_means(place, place.put(frame)[None], 1))
    check_length(len(greys))
    clip = place.empty((len(greys), *frame.shape[:2]), np.float32)
    for t in range(len(clip)):
        place.copy(greys.pop(0), clip[t : t + 1])
    most = min(_STATES * n_textures, len(clip) - 1)
    points = to_host(principal_images(place, clip.reshape((len(clip), -1)), most)[0])[1:].T
    labels = np.zeros(len(points), np.int32)
    if points.shape[1] > 1:
        labels = GPCA(n_textures, device=device).fit(points).labels_
    out = place.result(frame.shape[:2], np.int32)
    place.copy(labels.reshape(out.shape), out)
    return place.export(out)


def identify_step(
    meter: EnergyMeter, scale: float, n_textures: int, model: dict[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Take one step of the polynomial identifier on the newest frame, whose change is ``scale``.

    A pixel's last changes lie on the hyperplane of its texture's AR model. Return the new
    ``model``, and each cell's mean distance from each hyperplane.
    """
    place, shape = meter.place, meter.ring.shape[1:]
    frames = Rows(meter.ring.reshape((N_LAGS, -1)), (meter.count + 1) % N_LAGS, N_LAGS)
    lags = place.empty((_ORDER + 1, frames.array.shape[1]), np.float64)
    changes = np.diff(np.eye(N_LAGS), axis=0)[-len(lags) :]
    launch.combine(place, changes / (scale or 1), frames, lags)

    coefficients = model.get("coefficients", recursion.first_coefficients(len(lags), n_textures))
    coefficients = recursion.gradient_step(
        coefficients, recursion.embedded_gram(lags.T, n_textures)
    )
    sample = to_host(lags.T[:: max(lags.shape[1] // _SAMPLE, 1)])
    first = np.eye(len(lags))[-1] + np.linspace(-0.5, 0.5, n_textures)[:, None]
    normals = _recentre(
        model.get("normals", first), polynomial(sample, coefficients, n_textures)[1]
    )

    bases = [complement(normal[:, None]) for normal in normals]
    distances = place.empty((n_textures, lags.shape[1]), np.float64)
    subspace_distances(lags.T, bases, out=distances.T)
    misfit = to_host(cell_means(place, distances.reshape((n_textures, *shape)), meter.cell))
    return {"coefficients": coefficients, "normals": normals}, misfit


def _recentre(normals: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """Move each normal to the main axis of the gradients nearest to it."""
    directions, normals = unit_rows(gradients), unit_rows(normals)
    nearest = abs(directions @ normals.T).argmax(axis=1)
    groups = [np.vstack([normal, directions[nearest == k]]) for k, normal in enumerate(normals)]
    return np.array([np.linalg.eigh(group.T @ group)[1][:, -1] for group in groups])
