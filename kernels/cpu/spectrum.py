"""The common case of DMD on a small Gram matrix, in one compiled call.

After a pass over a large window nothing of the interpreter is left in cache, and a hundred small
NumPy calls then cost as much as the pass. `gramstream.dmd.decomposition` has every other case.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.eigen import leading_eigenpairs, times_transposed
from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.lapack import dgeev, ref, zposv

#: Below this modulus an exact mode is mostly round-off, and the projected one stands in.
ZERO_EIGENVALUE = 1e-5
#: Normal equations are singular where a pivot keeps less than this share of its diagonal entry.
SINGULAR = 1e-10
_NO, _YES, _LOWER = ord("N"), ord("V"), ord("L")


@inline
def _times(a: Any, b: Any) -> Any:
    """Return ``a @ b`` for a complex ``a``."""
    result = np.zeros((len(a), b.shape[1]), np.complex128)
    for i in range(len(a)):
        target = result[i]
        for k in range(len(b)):
            factor, row = a[i, k], b[k]
            for j in range(len(row)):
                target[j] += factor * row[j]
    return result


@inline
def _eigenpairs(transposed: Any) -> Any:
    """Return the eigenvalues and, as rows, the unit eigenvectors; all zeros on failure."""
    size = len(transposed)
    real, imaginary, packed = np.empty(size), np.empty(size), np.empty((size, size))
    work, status, n = np.empty(40 * size), np.zeros(1, np.int32), ref(size)
    dgeev(
        ref(_NO), ref(_YES), n, transposed.ctypes, n, real.ctypes, imaginary.ctypes,
        packed.ctypes, n, packed.ctypes, n, work.ctypes, ref(len(work)), status.ctypes,
    )  # fmt: skip
    eigs, vectors = np.zeros(size, np.complex128), np.zeros((size, size), np.complex128)
    for k in range(0 if status[0] else size):
        eigs[k], sign = complex(real[k], imaginary[k]), int(np.sign(imaginary[k]))
        first = k - (sign < 0)  # a pair is stored as its real part, then its imaginary part
        for i in range(size):
            vectors[k, i] = complex(packed[first, i], sign * packed[first + abs(sign), i])
    return eigs, vectors


@kernel
def arrange(eigs: Any, amplitudes: Any, squared_norms: Any, real: bool) -> Any:
    """Return the modes' order by falling amplitude, their factors, and those amplitudes.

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
    factors, sorted_sizes = np.empty(kept, np.complex128), np.empty(kept, np.complex128)
    for position in range(kept):
        k = order[position]
        angle = np.arctan2(amplitudes[k].imag, amplitudes[k].real)
        factors[position] = complex(np.cos(angle), np.sin(angle)) * squared_norms[k] ** -0.5
        sorted_sizes[position] = sizes[k]
    return order[:kept], factors, sorted_sizes


@kernel
def plain_dmd(gram: Any, channels: int, most: int, floor: float) -> Any:
    """Return the exact DMD of evenly spaced real snapshots, with amplitudes over the window.

    The result is ``σ``, ``(VΣ⁻¹)ᵀ``, ``λ``, ``Wᵀ`` and what `arrange` gives; or None, if there is
    no mode, one has a zero eigenvalue, or two are nearly the same.
    """
    length = len(gram)
    values, scaled = leading_eigenpairs(gram, length - 1, channels, most, floor)
    rank = len(values)
    if not rank:
        return None
    for k in range(rank):
        values[k] = np.sqrt(values[k])
        for i in range(length - 1):
            scaled[k, i] /= values[k]
    image = times_transposed(scaled, gram, 1)  # YᵀX, for Y = X₂VΣ⁻¹
    operator, transposed = times_transposed(scaled, image, 0), np.empty((rank, rank))
    for i in range(rank):
        for j in range(rank):
            transposed[i, j] = operator[j, i]
    eigs, vectors = _eigenpairs(transposed)

    # Each mode's course in time, scaled to 1 where it is largest.
    waves = np.empty((rank, length), np.complex128)
    for k in range(rank):
        if not abs(eigs[k]) > ZERO_EIGENVALUE:
            return None
        growing, value = abs(eigs[k]) > 1, 1.0 + 0j
        factor = 1 / eigs[k] if growing else eigs[k]
        for t in range(length):
            waves[k, length - 1 - t if growing else t] = value
            value = value * factor if abs(value.real) + abs(value.imag) > 1e-140 else 0j

    with_data = _times(vectors, image)
    with_image = _times(vectors, times_transposed(scaled, image, 1))
    normal, norms = np.empty((rank, rank), np.complex128), np.empty(rank)
    amplitudes, diagonal = np.zeros(rank, np.complex128), np.empty(rank)
    for k in range(rank):
        for t in range(length):
            amplitudes[k] += (with_data[k, t] * waves[k, t]).conjugate()
        for j in range(rank - 1, k - 1, -1):
            in_space = in_time = 0j
            for i in range(rank):
                in_space += vectors[j, i].conjugate() * with_image[k, i]
            for t in range(length):
                in_time += waves[j, t].conjugate() * waves[k, t]
            normal[k, j], norms[k] = in_space * in_time, in_space.real
        diagonal[k] = normal[k, k].real
    n, status = ref(rank), np.zeros(1, np.int32)
    zposv(ref(_LOWER), n, ref(1), normal.ctypes, n, amplitudes.ctypes, n, status.ctypes)
    for k in range(rank):
        if status[0] or not normal[k, k].real ** 2 > SINGULAR * diagonal[k] or waves[k, 0] == 0:
            return None
        amplitudes[k] *= waves[k, 0]
    order, factors, sizes = arrange(eigs, amplitudes, norms, True)
    return values, scaled, eigs, vectors, order, factors, sizes
