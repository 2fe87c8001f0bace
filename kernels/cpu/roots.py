"""All the roots of a polynomial at once, in ``O(n²)`` a step, by the Ehrlich-Aberth iteration."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline

STEPS = 80
EPS = float(np.finfo(np.float64).eps)


@inline
def _evaluate(coefficients: Any, lanes: Any) -> None:
    """Run Horner's rule at many points at once, on the reversed polynomial where one is far.

    The rows of ``lanes`` are the points' parts, modulus and farness; then the parts of the
    values and of the slopes, and the sums of the terms' moduli, which start as zeros.
    """
    x, y, modulus, far = lanes[0], lanes[1], lanes[2], lanes[3]
    real, imag, slope_real, slope_imag, bound = lanes[4], lanes[5], lanes[6], lanes[7], lanes[8]
    for j in range(len(coefficients)):
        low, high = coefficients[j], coefficients[len(coefficients) - 1 - j]
        low_size, high_size = abs(low.real) + abs(low.imag), abs(high.real) + abs(high.imag)
        for k in range(len(x)):
            a, b, c, d, outside = real[k], imag[k], slope_real[k], slope_imag[k], far[k] > 0
            slope_real[k], slope_imag[k] = c * x[k] - d * y[k] + a, c * y[k] + d * x[k] + b
            real[k] = a * x[k] - b * y[k] + (low.real if outside else high.real)
            imag[k] = a * y[k] + b * x[k] + (low.imag if outside else high.imag)
            bound[k] = bound[k] * modulus[k] + (low_size if outside else high_size)


@inline
def _inverse(z: complex) -> complex:
    return z.conjugate() * (1 / (z.real * z.real + z.imag * z.imag))


@inline
def roots(coefficients: Any) -> Any:
    """Return the roots of ``Σ coefficients[j] zʲ``, or none if they do not all settle.

    The last coefficient is 1. A root has settled once the value there is round-off.
    """
    degree = len(coefficients) - 1
    x, y, moving = np.empty(degree), np.empty(degree), np.empty(degree, np.int64)
    radius = max(abs(coefficients[0]) ** (1 / degree), 0.1)
    for k in range(degree):
        angle = (2 * np.pi * k + 1) / degree  # no start is the mirror image of another
        x[k], y[k], moving[k] = radius * np.cos(angle), radius * np.sin(angle), k
    count = degree
    for _ in range(STEPS):
        lanes = np.zeros((9, (count + 3) // 4 * 4))
        for lane in range(count):
            z = complex(x[moving[lane]], y[moving[lane]])
            square = z.real * z.real + z.imag * z.imag
            z = _inverse(z) if square > 1 else z  # powers of a far point would overflow
            lanes[0, lane], lanes[1, lane], lanes[3, lane] = z.real, z.imag, square - 1
            lanes[2, lane] = np.sqrt(min(square, 1 / square))
        _evaluate(coefficients, lanes)
        unsettled = 0
        for lane in range(count):
            k, value = moving[lane], complex(lanes[4, lane], lanes[5, lane])
            slope = complex(lanes[6, lane], lanes[7, lane])
            if lanes[3, lane] > 0:
                point = complex(lanes[0, lane], lanes[1, lane])
                slope = point * (degree * value - point * slope)
            pull_x = pull_y = 0.0
            for j in range(degree):
                dx, dy = x[k] - x[j], y[k] - y[j]
                weight = 1 / (dx * dx + dy * dy + 1e-300)  # a root does not repel itself
                pull_x, pull_y = pull_x + dx * weight, pull_y - dy * weight
            step = value * _inverse(slope - value * complex(pull_x, pull_y))
            x[k], y[k] = x[k] - step.real, y[k] - step.imag
            if not abs(value.real) + abs(value.imag) <= 4 * degree * EPS * lanes[8, lane]:
                moving[unsettled], unsettled = k, unsettled + 1
        count = unsettled
        if not count:
            break
    found = np.empty(0 if count else degree, np.complex128)
    for k in range(len(found)):
        found[k] = complex(x[k], y[k])
    return found


@inline
def paired(values: Any) -> Any:
    """Return a real polynomial's roots as LAPACK orders eigenvalues; none, if that is unclear.

    Each is then real, or has a positive imaginary part and is followed by its exact conjugate.
    """
    mirror = np.zeros(len(values), np.int64)
    for k in range(len(values)):
        least = np.inf
        for j in range(len(values)):
            gap = values[j] - values[k].conjugate()
            if gap.real**2 + gap.imag**2 < least:
                least, mirror[k] = gap.real**2 + gap.imag**2, j
    result, count = np.empty(len(values), np.complex128), 0
    for k in range(len(values)):
        if mirror[mirror[k]] != k:
            return result[:0]
        mean = (values[k] + values[mirror[k]].conjugate()) * 0.5
        if mirror[k] >= k:
            result[count], count = complex(mean.real, abs(mean.imag)), count + 1
        if mirror[k] > k:
            result[count], count = result[count - 1].conjugate(), count + 1
    return result
