"""What the small algebra knows of the snapshots: their inner products.

A Gram matrix holds them at the cost of one pass, and resolves directions down to about 1e-7 of
the strongest. Coordinates in an orthonormal basis hold them to the data's own precision.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gramstream.dmd import factor
from gramstream.dmd.factor import RESOLVED
from gramstream.dmd.linalg import EPS, Index, adjoint, leading_eigenpairs, product, spans
from gramstream.kernels.cpu.spectrum import factor_traces, traces
from gramstream.kernels.threads import cached, serial_blas

#: Below this share of the energy, the steps between snapshots show more than the snapshots.
SMALL_STEPS = 0.02


def gram_resolution(size: int) -> float:
    """Return the eigenvalue of a Gram matrix, relative to its trace, that round-off reaches."""
    return max(size, 16) * EPS


def round_off(size: int, rounding: float) -> float:
    """Return `gram_resolution`, or the share that the snapshots' own ``rounding`` reaches."""
    return max(gram_resolution(size), rounding**2)


@dataclass
class GramGeometry:
    """The Gram matrix ``XᴴX`` of snapshots with ``channels`` values each.

    Singular values count as round-off below ``floor``, and below ``rounding * ‖X‖``.
    """

    gram: np.ndarray
    channels: int = 1 << 30
    rounding: float = 0.0
    floor: float = 0.0

    def __len__(self) -> int:
        return len(self.gram)

    @property
    def real(self) -> bool:
        return self.gram.dtype.kind != "c"

    @property
    def matrix(self) -> np.ndarray:
        """What the compiled algebra reads."""
        return np.ascontiguousarray(self.gram)

    def inner(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return ``(Xa)ᴴ(Xb)`` for weights with a row for each snapshot."""
        return adjoint(a) @ product(self.gram, b)

    def squared_norms(self, a: np.ndarray) -> np.ndarray:
        """Return the diagonal of ``inner(a, a)``."""
        return (a.conj() * product(self.gram, a)).real.sum(axis=0)

    def project(self, basis: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return the coordinates of ``Xb`` in the orthonormal ``X @ basis``."""
        return self.inner(basis, b)

    def stacked(self, parts: Sequence[Index]) -> GramGeometry:
        """Return the geometry of ``vstack([X[:, part] for part in parts])``."""
        total = self.gram[parts[0]][:, parts[0]]
        for part in parts[1:]:
            total = total + self.gram[part][:, part]
        count = len(parts)
        return GramGeometry(total, self.channels * count, self.rounding, self.floor * count**0.5)

    def combined(self, weights: np.ndarray) -> GramGeometry:
        """Return the geometry of ``X @ weights``, for orthonormal weights."""
        return GramGeometry(self.inner(weights, weights), self.channels, self.rounding, self.floor)

    def centered(self) -> GramGeometry:
        """Return the geometry of the snapshots less their mean."""
        gram = self.gram - self.gram.mean(axis=0)
        gram -= gram.mean(axis=1, keepdims=True)
        return GramGeometry(gram, self.channels, 0.0, self.cut)

    @property
    def cut(self) -> float:
        """The largest singular value that counts as round-off."""
        return self.cut_at(self.gram.trace().real)

    def cut_at(self, energy: float) -> float:
        """Return `cut` for those of the snapshots whose squared norms add up to ``energy``."""
        return max(math.sqrt(max(round_off(len(self), self.rounding) * energy, 0)), self.floor)

    def singular_values(self) -> np.ndarray:
        """Return the singular values above round-off, well enough to count them."""
        return self.svd_values(None)

    def svd_values(self, rank: int | None) -> np.ndarray:
        """Return the values of `svd` alone."""
        return self._svd(rank, False)[0]

    def svd(self, rank: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return up to ``rank`` singular values above round-off, and their right vectors."""
        return self._svd(rank, True)

    def _svd(self, rank: int | None, vectors_too: bool) -> tuple[np.ndarray, np.ndarray]:
        most = min(len(self), self.channels, len(self) if rank is None else rank)
        squares, vectors = leading_eigenpairs(
            self.gram, self.channels, most, self.cut**2, vectors_too
        )
        return np.sqrt(squares), vectors


@dataclass
class CoordinateGeometry:
    """Coordinates ``R`` with ``X = QR`` for an orthonormal ``Q``; see `GramGeometry`."""

    coordinates: np.ndarray
    channels: int
    floor: float

    def __len__(self) -> int:
        return self.coordinates.shape[1]

    @property
    def real(self) -> bool:
        return self.coordinates.dtype.kind != "c"

    @cached
    def matrix(self) -> np.ndarray:
        return np.ascontiguousarray(adjoint(self.coordinates))

    def inner(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        left = product(self.coordinates, a)
        return adjoint(left) @ (left if b is a else product(self.coordinates, b))

    def squared_norms(self, a: np.ndarray) -> np.ndarray:
        return (np.abs(product(self.coordinates, a)) ** 2).sum(axis=0)

    def project(self, basis: np.ndarray, b: np.ndarray) -> np.ndarray:
        # Round-off tilts the weak directions towards the strong, which would then leak into them.
        left = self.coordinates @ basis
        return np.linalg.solve(adjoint(left) @ left, adjoint(left) @ product(self.coordinates, b))

    def stacked(self, parts: Sequence[Index]) -> CoordinateGeometry:
        rows = np.concatenate([self.coordinates[:, part] for part in parts])
        if len(rows) > 8 * rows.shape[1]:
            rows = np.asarray(np.linalg.qr(rows, "r"))
        return CoordinateGeometry(rows, self.channels * len(parts), self.floor * len(parts) ** 0.5)

    def combined(self, weights: np.ndarray) -> CoordinateGeometry:
        return CoordinateGeometry(self.coordinates @ weights, self.channels, self.floor)

    def for_stacking(self) -> Geometry:
        """Return the Gram matrix, which stacks faster, unless it would hide a direction."""
        gram = GramGeometry(self.matrix @ self.coordinates, self.channels, 0.0, self.floor)
        return gram if gram.cut <= 1.01 * self.floor else self

    def centered(self) -> CoordinateGeometry:
        mean = self.coordinates.mean(axis=1, keepdims=True)
        return CoordinateGeometry(self.coordinates - mean, self.channels, self.floor)

    @property
    def cut(self) -> float:
        return self.floor

    def singular_values(self) -> np.ndarray:
        return factor.singular_values(self.coordinates, self.floor)

    def svd_values(self, rank: int | None) -> np.ndarray:
        values = np.linalg.svd(self.coordinates, compute_uv=False)
        return values[values > self.floor][:rank]

    def svd(self, rank: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        return factor.svd(self.coordinates, rank, self.floor)


Geometry: TypeAlias = GramGeometry | CoordinateGeometry


def coordinates_of(geometry: Geometry, rank: int | None = None) -> np.ndarray:
    """Return ``ΣVᴴ``: the snapshots in the basis of up to ``rank`` left singular vectors."""
    values, vectors = geometry.svd(rank)
    return adjoint(vectors * values)


def coordinate_floor(norm: float, rounding: float) -> float:
    """Return the largest singular value that counts as round-off, in data of this ``norm``.

    Computed data carry more than one rounding: a phase of 1,000 radians is off by 1e-13.
    """
    return norm * max(rounding, 5e-13)


def factor_geometry(factor: np.ndarray, channels: int, rounding: float) -> CoordinateGeometry:
    """Return the geometry for a window's `SmallStorage.factor`.

    Round-off is cut where `window_geometry` cuts it: by the steps' size, if they are small.
    """
    energy, step_energy = factor_traces(factor)
    floor = math.sqrt(gram_resolution(len(factor)) * min(energy, step_energy / SMALL_STEPS))
    floor = max(floor, coordinate_floor(math.sqrt(energy), rounding))
    return CoordinateGeometry(adjoint(factor), channels, floor)


def window_geometry(
    grams: np.ndarray, channels: int, rounding: float, rank: int | None
) -> Geometry:
    """Return a geometry for a window's `Storage.grams` that serves ``rank`` directions.

    Under a large offset, the Gram matrix rounds the signal away. The products with the steps
    between snapshots do not, and for integers they follow exactly from the Gram matrix.
    """
    exact = grams.dtype.kind == "i"
    gram = np.ascontiguousarray(grams[0], float if exact else None)
    if exact or len(grams) > 1:
        energy, _, step_energy = traces(gram)
        needed = min(len(gram), channels, (rank or len(gram)) + 1)
        # Steps are worth their slower algebra only where they are small, and the Gram is short.
        few = channels < len(gram) and step_energy < 1e-4 * energy  # delays will look deeper
        if few or (
            step_energy < SMALL_STEPS * energy and not spans(gram, needed, RESOLVED * energy)
        ):
            with_steps = np.diff(grams[0], axis=1) if exact else grams[1, :, 1:]
            coordinates = _from_steps(gram[0, 0].real, with_steps, exact)
            return CoordinateGeometry(
                coordinates, channels, coordinate_floor(energy**0.5, rounding)
            )
    return GramGeometry(gram, channels, rounding)


@serial_blas
def _from_steps(first_energy: float, with_steps: np.ndarray, exact: bool) -> np.ndarray:
    """Return coordinates from the Gram matrix of the first snapshot and the steps after it."""
    size = len(with_steps)
    upper = np.zeros((size, size), np.result_type(with_steps, float))
    upper[1:, 1:] = np.triu(np.diff(with_steps, axis=0))
    step_energy = upper.diagonal().real.max()
    # Shrink the first snapshot to the steps' size, so that one cut serves both.
    shrink = math.sqrt(step_energy / first_energy) if step_energy > 0 else 1.0
    upper[0, 0], upper[0, 1:] = first_energy * shrink**2, with_steps[0] * shrink
    squares, vectors = np.linalg.eigh(upper, UPLO="U")
    error = squares[-1] if exact else max(squares[-1], step_energy / shrink)
    kept = squares > min(gram_resolution(size) * error, squares[-1] / (2 * size))
    coordinates = adjoint(vectors[:, kept] * np.sqrt(squares[kept]))
    coordinates[:, 0] /= shrink
    return np.cumsum(coordinates, axis=1)
