"""The linear map that takes each snapshot to the next, on the leading singular vectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gramstream.dmd.geometry import Geometry
from gramstream.dmd.linalg import Index, eigenpairs, embed, product, solve_normal
from gramstream.kernels.cpu.spectrum import ZERO_EIGENVALUE


class Pairs(NamedTuple):
    """Snapshots, of which each in ``before`` is followed by its match in ``after``."""

    geometry: Geometry
    before: Index
    after: Index


@dataclass
class Operator:
    """With ``X₁ = UΣVᴴ`` and ``P = VΣ⁻¹``, the eigenpairs of ``UᴴX₂P``.

    Vectors are held as weights on the snapshots of ``pairs``.
    """

    pairs: Pairs
    singular_values: np.ndarray
    scaled: np.ndarray  # P
    eigs: np.ndarray
    vectors: np.ndarray
    exact: bool = True

    @classmethod
    def fit(cls, pairs: Pairs, rank: int | None, exact: bool, total: bool) -> Operator:
        """Return the least-squares operator, or with ``total`` the total-least-squares one.

        That first projects both sides on their joint leading right singular vectors, which
        removes the bias that noise in ``X₁`` causes.
        """
        geometry, before, after = pairs
        values, vectors = geometry.stacked([before]).svd(rank)
        if total and len(values):
            joint = geometry.stacked([before, after]).svd(len(values))[1]
            values, turn = geometry.combined(embed(joint, before, len(geometry))).svd()
            vectors = joint @ turn
        scaled = vectors / values
        matrix = geometry.project(*(embed(scaled, side, len(geometry)) for side in (before, after)))
        return cls(pairs, values, scaled, *eigenpairs(matrix), exact)

    @property
    def _geometry(self) -> Geometry:
        return self.pairs.geometry

    @property
    def _basis(self) -> np.ndarray:
        """``U``."""
        return embed(self.scaled, self.pairs.before, len(self._geometry))

    @property
    def _image(self) -> np.ndarray:
        """Where the map takes ``U``."""
        return embed(self.scaled, self.pairs.after, len(self._geometry))

    @property
    def _exact(self) -> np.ndarray:
        return np.abs(self.eigs) > (ZERO_EIGENVALUE if self.exact else np.inf)

    @property
    def weights(self) -> np.ndarray:
        """The modes, not yet scaled."""
        exact, weights = self._exact, product(self._image, self.vectors)
        return weights if exact.all() else np.where(exact, weights, self._basis @ self.vectors)

    def residuals(self) -> np.ndarray:
        """Return ``‖Au - λu‖`` for each projected unit mode ``u``, measured on the data."""
        misses = self._image @ self.vectors - self._basis @ self.vectors * self.eigs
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
        amplitudes = np.linalg.lstsq(self.vectors, coordinates, rcond=1e-13)[0]
        return amplitudes / np.where(self._exact, self.eigs, 1)

    def _one(self, snapshot: int) -> np.ndarray:
        return np.eye(len(self._geometry), 1, -snapshot)
