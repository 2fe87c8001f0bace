"""The linear map that takes each snapshot to the next, on the leading singular vectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gramstream.dmd.geometry import Geometry, GramGeometry
from gramstream.dmd.linalg import Index, eigenpairs, embed, product, solve_normal
from gramstream.kernels.cpu import spectrum
from gramstream.kernels.threads import cached, serial_blas


class Pairs(NamedTuple):
    """Snapshots, of which each in ``before`` is followed by its match in ``after``."""

    geometry: Geometry
    before: Index
    after: Index
    #: Turns weights on these snapshots into the history's weights for the first of their delays.
    lift: Callable[[np.ndarray], np.ndarray]
    #: Gives the place among them of one of the clock's `first_columns`.
    column_of: Callable[[int], Any]


class Modes:
    """Eigenvalues, and the projected modes as ``mixtures``: weights on each pair's first."""

    def __init__(self, pairs: Pairs, eigs: np.ndarray, mixtures: np.ndarray, exact: bool) -> None:
        self.pairs, self.eigs, self.mixtures, self.exact = pairs, eigs, mixtures, exact

    @cached
    @serial_blas
    def singular_values(self) -> np.ndarray:
        """Those that were kept, of the pairs' first snapshots."""
        return self.pairs.geometry.stacked([self.pairs.before]).svd_values(len(self.eigs))

    @property
    def weights(self) -> np.ndarray:
        """The modes as weights on all the snapshots of ``pairs``, not yet scaled."""
        exact, weights = self._exact, self._after(self.mixtures)
        return weights if exact.all() else np.where(exact, weights, self._before(self.mixtures))

    def residuals(self) -> np.ndarray:
        """Return ``‖Au - λu‖`` for each projected unit mode ``u``, measured on the data."""
        modes, squares = self._before(self.mixtures), self.pairs.geometry.squared_norms
        misses = self._after(self.mixtures) - modes * self.eigs
        return np.sqrt(np.maximum(squares(misses) / squares(modes), 0))

    @property
    def _exact(self) -> np.ndarray:
        return np.abs(self.eigs) > (spectrum.ZERO_EIGENVALUE if self.exact else np.inf)

    def _before(self, weights: np.ndarray) -> np.ndarray:
        return embed(weights, self.pairs.before, len(self.pairs.geometry))

    def _after(self, weights: np.ndarray) -> np.ndarray:
        return embed(weights, self.pairs.after, len(self.pairs.geometry))


def compiled_modes(pairs: Pairs, rank: int | None, exact: bool) -> Modes:
    """Return the least-squares modes for pairs that leave no gap, or none.

    Where every direction is kept, the singular values are not needed, and wait until they are read.
    """
    geometry, values = pairs.geometry, None
    count, matrix = len(geometry) - 1, geometry.matrix
    most = min(geometry.channels, count, count if rank is None else rank)
    if isinstance(geometry, GramGeometry):
        floor, eigs = geometry.cut_at(spectrum.traces(matrix)[1]) ** 2, np.empty(0)
        if most == count:
            eigs, mixtures = spectrum.companion_modes(matrix, floor)
        if not len(eigs):
            eigs, mixtures, values = spectrum.leading_modes(matrix, geometry.channels, most, floor)
    else:
        whole = most >= matrix.shape[1] > 0
        basis = spectrum.whole_basis(matrix, geometry.floor**2) if whole else matrix[:0]
        if not len(basis):
            values, vectors = geometry.stacked([pairs.before]).svd(rank)
            basis = np.ascontiguousarray(vectors / values)
        eigs, mixtures = spectrum.factor_modes(matrix, basis)
    modes = Modes(pairs, eigs, mixtures, exact)
    if values is not None:
        modes.singular_values = values
    return modes


class Operator(Modes):
    """With ``X₁ = UΣVᴴ`` and ``P = VΣ⁻¹``, the eigenpairs of ``UᴴX₂P``, for any geometry.

    With ``total`` it is the total-least-squares operator. That first projects both sides on their
    joint leading right singular vectors, which removes the bias that noise in ``X₁`` causes.
    """

    def __init__(self, pairs: Pairs, rank: int | None, exact: bool, total: bool) -> None:
        geometry, self.pairs = pairs.geometry, pairs
        values, vectors = geometry.stacked([pairs.before]).svd(rank)
        if total and len(values):
            joint = geometry.stacked([pairs.before, pairs.after]).svd(len(values))[1]
            values, turn = geometry.combined(self._before(joint)).svd()
            vectors = joint @ turn
        self.singular_values, scaled = values, vectors / values
        self._basis, self._image = self._before(scaled), self._after(scaled)  # U, and AU
        eigs, self._vectors = eigenpairs(geometry.project(self._basis, self._image))
        super().__init__(pairs, eigs, product(scaled, self._vectors), exact)

    def residuals_at(self, eigs: np.ndarray) -> np.ndarray:
        """Return the least ``‖Au - λu‖`` over unit vectors of the basis, for other eigenvalues."""
        misses = (self._image - eig * self._basis for eig in eigs)
        least = [np.linalg.eigvalsh(self.pairs.geometry.inner(miss, miss))[0] for miss in misses]
        return np.sqrt(np.maximum(least, 0))

    def first_amplitudes(self, snapshot: int) -> np.ndarray:
        """Return ``Φ⁺x`` for one of the snapshots."""
        weights, inner = self.weights, self.pairs.geometry.inner
        right = inner(weights, self._one(snapshot))[:, 0]
        return solve_normal(inner(weights, weights), right, lambda: self.fast_amplitudes(snapshot))

    def fast_amplitudes(self, snapshot: int) -> np.ndarray:
        """Return ``(WΛ)⁻¹Uᴴx``; a projected mode needs no division by its eigenvalue."""
        coordinates = self.pairs.geometry.project(self._basis, self._one(snapshot))[:, 0]
        amplitudes = np.linalg.lstsq(self._vectors, coordinates, rcond=1e-13)[0]
        return amplitudes / np.where(self._exact, self.eigs, 1)

    def _one(self, snapshot: int) -> np.ndarray:
        return np.eye(len(self.pairs.geometry), 1, -snapshot)
