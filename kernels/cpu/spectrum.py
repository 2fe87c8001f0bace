"""The common cases of DMD on a small Gram matrix, as compiled calls.

After a pass over a large window nothing of the interpreter is left in cache, and a hundred small
NumPy calls then cost as much as the pass. `gramstream.dmd.decomposition` has every other case.

Snapshots are evenly spaced, and known by their Gram matrix, or by a *factor* ``Z`` of it with
``G = ZZᴴ``. A *mixture* is a projected mode, as weights on all of them but the
last; the same weights on all but the first give the exact mode.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.eigen import leading_eigenpairs, transposed
from gramstream.kernels.cpu.jit import brief, inline, kernel
from gramstream.kernels.cpu.lapack import LOWER, NO, VECTORS, dgeev, posv, potrf, times, zgeev
from gramstream.kernels.cpu.roots import paired, roots

#: Below this modulus an exact mode is mostly round-off, and the projected one stands in.
ZERO_EIGENVALUE = 1e-5
#: Normal equations are singular where a pivot keeps less than this share of its diagonal entry.
SINGULAR = 1e-10


@inline
def _is_real(array: Any) -> bool:
    return array.itemsize == 8


@brief
def traces(gram: Any) -> Any:
    """Return the squared norms of all the snapshots, all but the last, and all the steps."""
    before = steps = 0.0
    for i in range(len(gram) - 1):
        before += gram[i, i].real
        steps += (gram[i, i] + gram[i + 1, i + 1] - 2 * gram[i, i + 1]).real
    return before + gram[-1, -1].real, before, steps


@brief
def factor_traces(factor: Any) -> Any:
    """Return the squared norms of all the snapshots, and of all the steps."""
    energy = steps = 0.0
    for i in range(len(factor)):
        for j in range(factor.shape[1]):
            value, step = factor[i, j], factor[i, j] - factor[max(i - 1, 0), j]
            energy += (value * value.conjugate()).real
            steps += (step * step.conjugate()).real
    return energy, steps


@inline
def _eigenpairs(matrix: Any) -> Any:
    """Return the eigenvalues and, as columns, the unit eigenvectors; none on failure."""
    n, matrix = len(matrix), transposed(matrix)
    eigs, rows = np.empty(n, np.complex128), np.empty((n, n), np.complex128)
    real, imag, packed, work = np.empty(2 * n), np.empty(n), np.empty((n, n)), np.empty(80 * n)
    if not _is_real(matrix):
        failed = zgeev(NO, VECTORS, n, matrix, n, eigs, rows, n, rows, n, work, 40 * n, real)
    else:
        failed = dgeev(NO, VECTORS, n, matrix, n, real, imag, packed, n, packed, n, work, 80 * n)
        for k in range(0 if failed else n):
            eigs[k], sign = complex(real[k], imag[k]), int(np.sign(imag[k]))
            first = k - (sign < 0)  # a pair is stored as its real part, then its imaginary part
            for i in range(n):
                rows[k, i] = complex(packed[first, i], sign * packed[first + abs(sign), i])
    return eigs[: 0 if failed else n], transposed(rows)


@kernel
def leading_modes(gram: Any, channels: int, most: int, floor: float) -> Any:
    """Return ``λ``, the mixtures and ``σ``, for up to ``most`` of the ``σ² > floor``."""
    vectors_too = np.bool_(True)  # for a literal, numba would compile the callee a second time
    values, scaled = leading_eigenpairs(gram, len(gram) - 1, channels, most, floor, vectors_too)
    if not len(values):
        return np.empty(0, np.complex128), np.empty((0, 0), np.complex128), values
    for k in range(len(values)):
        values[k] = np.sqrt(values[k])
        for i in range(len(scaled)):
            scaled[i, k] *= 1 / values[k]
    eigs, vectors = _eigenpairs(times(scaled, times(gram[:-1, 1:], scaled, False), True))
    return eigs, times(scaled, vectors, False), values


@inline
def _solve(matrix: Any, rows: Any, floor: float) -> bool:
    """Replace each row ``b`` by ``matrix⁻¹ b``, unless an eigenvalue is below twice ``floor``."""
    n, lowered = len(matrix), transposed(matrix)
    for i in range(n):
        lowered[i, i] -= 2 * floor
    if floor and potrf(LOWER, n, lowered, n):
        return False
    return not posv(LOWER, n, rows.size // n, transposed(matrix), n, rows, n)


@brief
def whole_basis(factor: Any, floor: float) -> Any:
    """Return the weights of an orthonormal basis of all the channels, or none.

    That takes no SVD, but only serves where every ``σ²`` is clearly above ``floor``.
    """
    before = factor[:-1]
    products, energy = times(before, before, True), 0.0
    inverse = np.zeros(products.shape, factor.dtype)
    for i in range(len(products)):
        energy, inverse[i, i] = energy + products[i, i].real, 1
    solved = _solve(products, inverse, max(floor, 1e-13 * energy))
    return times(before, transposed(inverse), False)[: len(before) * solved]


@kernel
def factor_modes(factor: Any, basis: Any) -> Any:
    """Return ``λ`` and the mixtures, in a nearly orthonormal ``basis`` given as weights."""
    if not basis.size:
        return np.empty(0, np.complex128), np.empty((0, 0), np.complex128)
    left, right = times(factor[:-1], basis, True), times(factor[1:], basis, True)
    # Round-off tilts the weak directions towards the strong, which would then leak into them.
    columns = transposed(times(left, right, True))
    solved = _solve(times(left, left, True), columns, 0.0)
    eigs, vectors = _eigenpairs(transposed(columns))
    return eigs[: len(eigs) * solved], times(basis, vectors, False)


@kernel
def companion_modes(gram: Any, floor: float) -> Any:
    """Return ``λ`` and the mixtures if every ``σ²`` is clearly above ``floor``; or else none.

    The last snapshot is then nearest to one sum of the others. The eigenvalues are the roots of
    the polynomial with that sum's weights, and a mixture is its quotient by ``z - λ``.
    """
    n, eigs = len(gram) - 1, np.empty(0, np.complex128)
    polynomial = np.empty(n + 1, gram.dtype)
    for i in range(n + 1):
        polynomial[i] = -gram[i, n] if i < n else 1
    if _solve(gram[:n, :n], polynomial[:n], floor):
        eigs = paired(roots(polynomial)) if _is_real(gram) else roots(polynomial)
    mixtures = np.empty((len(eigs), n), np.complex128)
    for k in range(len(eigs)):  # divide from the end that shrinks the errors
        quotient, value = mixtures[k], 0j
        growing = abs(eigs[k]) > 1
        factor = 1 / eigs[k] if growing else eigs[k]
        for i in range(n):  # a growing mode's comes out times -λ
            value = value * factor + polynomial[i if growing else n - i]
            quotient[i if growing else n - 1 - i] = value
    return eigs, transposed(mixtures)


@inline
def _waves(eigs: Any, length: int, real: bool) -> Any:
    """Return each mode's course in time as a column, scaled to 1 where it is largest."""
    waves = np.zeros((length, len(eigs)), np.complex128)
    for k in range(len(eigs)):
        if real and eigs[k].imag < 0:
            for t in range(length):
                waves[t, k] = waves[t, k - 1].conjugate()
            continue
        growing, value = abs(eigs[k]) > 1, 1.0 + 0j
        factor = 1 / eigs[k] if growing else eigs[k]
        for t in range(length):
            waves[length - 1 - t if growing else t, k] = value
            value *= factor
            if abs(value.real) + abs(value.imag) < 1e-140:  # subnormal products are slow
                break
    return waves


@kernel
def window_amplitudes(gram: Any, factored: bool, eigs: Any, mixtures: Any, exact: bool) -> Any:
    """Fit the modes to all the snapshots, and return what `arrange` gives.

    The result is None if there is no mode, an exact one has a zero eigenvalue, or two are nearly
    the same. ``gram`` is a factor if ``factored``; with delays, it is that of the single snapshots.
    """
    length, rank = len(gram), len(eigs)
    waves = _waves(eigs, length, _is_real(gram))
    for k in range(rank):
        if waves[0, k] == 0 or (exact and not abs(eigs[k]) > ZERO_EIGENVALUE):
            return None
    if not rank:
        return None

    first, last = int(exact), int(exact) + len(mixtures)
    if factored:
        modes = times(gram[first:last], mixtures, True)
        with_data, normal = times(gram, modes, False), times(modes, modes, True)
    else:
        with_data = times(gram[:, first:last], mixtures, False)
        normal = times(mixtures, with_data[first:last], True)
    in_time = times(waves, waves, True)
    amplitudes, norms, diagonal = np.zeros(rank, np.complex128), np.empty(rank), np.empty(rank)
    for t in range(length):
        for k in range(rank):
            amplitudes[k] += (with_data[t, k] * waves[t, k]).conjugate()
    for k in range(rank):
        norms[k], diagonal[k] = normal[k, k].real, (normal[k, k] * in_time[k, k]).real
        for j in range(rank):
            normal[k, j] = (normal[k, j] * in_time[k, j]).conjugate()  # which LAPACK transposes
    failed = posv(LOWER, rank, 1, normal, rank, amplitudes, rank)
    for k in range(rank):
        if failed or not normal[k, k].real ** 2 > SINGULAR * diagonal[k]:
            return None
        amplitudes[k] *= waves[0, k]
        if _is_real(gram) and eigs[k].imag <= 0:  # exact conjugates halve the work of `combine`
            mirror = k - (eigs[k].imag < 0)
            mean = (amplitudes[mirror] + amplitudes[k].conjugate()) * 0.5
            amplitudes[k], amplitudes[mirror], norms[k] = mean.conjugate(), mean, norms[mirror]
    return arrange(eigs, amplitudes, norms, _is_real(gram))


@brief
def arrange(eigs: Any, amplitudes: Any, squared_norms: Any, real: bool) -> Any:
    """Return the modes' order by falling amplitude, and their eigenvalues, amplitudes and factors.

    A factor gives its mode unit norm and the amplitude's phase. Modes of no norm are dropped.
    """
    sizes, order, kept = np.empty(len(eigs)), np.empty(len(eigs), np.int64), 0
    for k in range(len(eigs)):
        sizes[k] = abs(amplitudes[k]) * np.sqrt(max(squared_norms[k], 0.0))
        if real and eigs[k].imag < 0:  # round-off must not decide the order within a pair
            sizes[k] = sizes[k - 1]
        if squared_norms[k] > 0:
            position = kept
            while position and sizes[order[position - 1]] < sizes[k]:
                order[position], position = order[position - 1], position - 1
            order[position], kept = k, kept + 1
    table = np.empty((3, kept), np.complex128)
    for position in range(kept):
        k = order[position]
        amplitude, size = amplitudes[k], abs(amplitudes[k])
        phase = complex(amplitude.real / size, amplitude.imag / size) if size else 1.0 + 0j
        table[0, position], table[1, position] = eigs[k], sizes[k]
        table[2, position] = phase * squared_norms[k] ** -0.5
    return order[:kept], table[0], table[1:2], table[2]
