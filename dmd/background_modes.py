"""The periodic modes of a video's background, from the Gram matrices of its tiles.

Snapshots are the steps of the cells' log brightness. In logs, flicker is the same on every surface;
in steps, the static mode drops out, and an object that arrives and stays is a single outlier.
"""

from __future__ import annotations

import numpy as np

from gramstream.dmd.decomposition import Decomposition
from gramstream.dmd.geometry import GramGeometry
from gramstream.kernels.background.layout import LANES, LOG_UNIT
from gramstream.kernels.background.scene import Scene
from gramstream.kernels.threads import serial_blas

FIRST_FIT = 16  # steps in the window at the first fit, and between fits once it is full
LEAST_RECURRENCE = 0.55  # the autocorrelation at which a tile starts to count
QUIET = LANES * (0.002 * LOG_UNIT) ** 2  # the energy of a tile's step that is too small to matter
LONGEST_GRACE = 8  # fits that a frequency can outlast unseen, as when its light is hidden


def recurring_gram(lagged: np.ndarray, ages: np.ndarray) -> np.ndarray | None:
    """Return the Gram matrix, in time order, of the tiles that repeat themselves; None if none do.

    Each tile is scaled by how well it repeats, so a small light is not lost amid large objects.
    """
    held = len(ages)
    lags = np.arange(held // 2 + 1)
    inside = ages[:, None] + lags < held
    means = np.einsum("tsl,sl->tl", lagged[:, :, : len(lags)], inside / (held - lags))
    energy = means[:, 0] + QUIET
    correlation = means / energy[:, None]
    # Slow motion correlates too, but never comes back after falling off.
    fallen = np.minimum.accumulate(correlation, axis=1) < 0.1
    recurrence = np.minimum((correlation * fallen).max(axis=1), 1)
    weights = np.maximum(recurrence - LEAST_RECURRENCE, 0) / (1.02 - recurrence) / energy
    if not weights.any():
        return None
    by_time = np.einsum("t,tsl->sl", weights, lagged)[np.argsort(-ages)]
    times = np.arange(held)
    return by_time[np.maximum.outer(times, times), abs(times[:, None] - times)]


def steady_angles(gram: np.ndarray) -> np.ndarray:
    """Return the radians a frame of the DMD modes that neither grow nor fade, strongest first.

    Time delays take half the window: flicker is a standing wave, and a blink has many harmonics.
    """
    held, delays = len(gram), len(gram) // 2
    geometry = GramGeometry(gram)
    shifts = [slice(k, k + held - delays) for k in range(delays)]
    squares = geometry.stacked(shifts).singular_values() ** 2
    noise = np.clip(4 * np.median(squares), 1e-3 * squares[0], 0.05 * squares[0])
    dmd = Decomposition(geometry, int(np.count_nonzero(squares > noise)), delays)
    eigs, angles = dmd.eigs, np.abs(np.angle(dmd.eigs))
    steady = (np.abs(np.abs(eigs) - 1) < 1 / held) & (angles > 2 * np.pi / held)
    kept = steady & (eigs.imag >= 0)
    return angles[kept][~_from_clipping(angles[kept], np.abs(dmd.amplitudes[kept]))]


def _from_clipping(angles: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
    """Tell which modes are the weak odd harmonics that clipping gives to a strong wave."""
    orders = np.arange(3, 16, 2)[:, None, None]
    harmonics = np.abs(np.angle(np.exp(1j * orders * angles)))
    near = np.abs(harmonics - angles[:, None]) < 0.02 + 0.003 * orders
    return (near & (orders * amplitudes[:, None] < 1.4 * amplitudes)).any(axis=(0, 2))


def waves(angles: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return each mode's cosine, then each one's sine, with a row for each time."""
    phases = np.outer(times, angles)
    return np.hstack([np.cos(phases), np.sin(phases)])


class PeriodicModes:
    """The frequencies of a `Scene`'s periodic modes, in radians a frame."""

    def __init__(self) -> None:
        self.angles = np.zeros(0)
        #: For each angle, the fits that it may still miss.
        self.grace = np.zeros(0, int)

    def update(self, scene: Scene) -> None:
        """Fit the scene's modes again, if that is due after its last frame."""
        steps = scene.count - 1
        interval = FIRST_FIT // 2 if steps < scene.window else FIRST_FIT
        if steps >= FIRST_FIT and scene.count - scene.fitted_at >= interval:
            self._fit(scene)

    @serial_blas
    def _fit(self, scene: Scene) -> None:
        lagged, ages = scene.lagged()
        gram = recurring_gram(lagged, ages)
        old = _steps(self.angles, scene.count - scene.fitted_at - 1 - ages)
        self._merge(np.zeros(0) if gram is None else steady_angles(gram), len(ages))
        basis = _steps(self.angles, -1 - ages)
        inverse = np.linalg.pinv(basis, rtol=0.02)
        scene.fit(basis, inverse, old, waves(self.angles, np.arange(FIRST_FIT)))

    def _merge(self, found: np.ndarray, held: int) -> None:
        """Take the angles found, and keep earlier ones for as many fits as have found them."""
        same = np.abs(found[:, None] - self.angles) < np.pi / held
        confirmed = np.minimum((same * self.grace).max(axis=1, initial=0) + 1, LONGEST_GRACE)
        unseen = ~same.any(axis=0) & (self.grace > 0)
        most = held // 4  # two terms each, and two steps for each term
        self.angles = np.concatenate([found, self.angles[unseen]])[:most]
        self.grace = np.concatenate([confirmed, self.grace[unseen] - 1])[:most]


def _steps(angles: np.ndarray, times: np.ndarray) -> np.ndarray:
    return waves(angles, times) - waves(angles, times - 1)
