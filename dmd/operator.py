"""The linear map that takes each snapshot to the next, on the leading singular vectors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gramstream.dmd.geometry import Geometry
from gramstream.dmd.linalg import Index, eigenpairs, embed, product, solve_normal

#: Below this modulus an exact mode is mostly round-off, and the projected one stands in.
ZERO_EIGENVALUE = 1e-5


class Pairs(NamedTuple):
    """Snapshots, of which each in ``before`` is followed by its match in ``after``."""

    geometry: Geometry
    before: Index
    after: Index


class Operator:
    """With ``X₁ = UΣVᴴ`` and ``P = VΣ⁻¹``, the matrix ``UᴴX₂P`` and its eigenpairs.

    Vectors are held as weights on the snapshots of ``pairs``. With ``total``, both sides are
    first projected on their joint leading right singular vectors, which removes the bias that
    noise in ``X₁`` causes (total least squares).
    """

    def __init__(
        self, pairs: Pairs, rank: int | None, exact: bool = True, total: bool = False
    ) -> None:
        self._geometry, before, after = pairs
        geometry = self._geometry
        self.singular_values, vectors = geometry.stacked([before]).svd(rank)
        if total and len(self.singular_values):
            joint = geometry.stacked([before, after]).svd(len(self.singular_values))[1]
            projected = embed(joint, before, len(geometry))
            self.singular_values, turn = geometry.combined(projected).svd()
            vectors = joint @ turn
        scaled = vectors / self.singular_values
        self._basis = embed(scaled, before, len(geometry))  # U
        self._image = embed(scaled, after, len(geometry))  # where the map takes U
        self.eigs, self._vectors = eigenpairs(geometry.project(self._basis, self._image))
        self._exact = np.abs(self.eigs) > (ZERO_EIGENVALUE if exact else np.inf)
        #: The modes, not yet scaled.
        self.weights = product(self._image, self._vectors)
        if not self._exact.all():
            self.weights = np.where(self._exact, self.weights, self._basis @ self._vectors)

    def residuals(self) -> np.ndarray:
        """Return ``‖Au - λu‖`` for each projected unit mode ``u``, measured on the data."""
        misses = self._image @ self._vectors - self._basis @ self._vectors * self.eigs
        return np.sqrt(np.maximum(self._geometry.inner(misses, misses).diagonal().real, 0))

    def residuals_at(self, eigs: np.ndarray) -> np.ndarray:
        """Return the least ``‖Au - λu‖`` over unit vectors of the basis, for other eigenvalues."""
        misses = (self._image - eig * self._basis for eig in eigs)
        least = [np.linalg.eigvalsh(self._geometry.inner(miss, miss))[0] for miss in misses]
        return np.sqrt(np.maximum(least, 0))

    def first_amplitudes(self, snapshot: int) -> np.ndarray:
        """Return ``Φ⁺x`` for one of the snapshots."""
        weights, inner = self.weights, self._geometry.inner
        right = inner(weights, self._one(snapshot))[:, 0]
        return solve_normal(inner(weights, weights), right, lambda: self.fast_amplitudes(snapshot))

    def fast_amplitudes(self, snapshot: int) -> np.ndarray:
        """Return ``(WΛ)⁻¹Uᴴx``; a projected mode needs no division by its eigenvalue."""
        coordinates = self._geometry.project(self._basis, self._one(snapshot))[:, 0]
        amplitudes = np.linalg.lstsq(self._vectors, coordinates, rcond=1e-10)[0]
        return amplitudes / np.where(self._exact, self.eigs, 1)

    def _one(self, snapshot: int) -> np.ndarray:
        return np.eye(len(self._geometry), 1, -snapshot)
