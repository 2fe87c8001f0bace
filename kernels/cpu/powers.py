"""Powers of eigenvalues over many steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel

RUN = 64  # products in a row at most, which bounds their round-off


@kernel
def fill_powers(eigs: Any, steps: Any, origins: Any, scales: Any, out: Any) -> None:
    """Set ``out[k, t]`` to ``scales[k] * eigs[k] ** (steps[t] - origins[k])``.

    A step as long as the first takes one product, which is ten times faster than an exponential.
    """
    stride = steps[1] - steps[0] if len(steps) > 1 else 0.0
    for k in range(len(eigs)):
        decay, angle = np.log(abs(eigs[k])), np.arctan2(eigs[k].imag, eigs[k].real)
        ratio, value, left = _exp(decay * stride, angle * stride), 0j, 0
        scale = scales[k]
        size, phase = np.log(abs(scale)), np.arctan2(scale.imag, scale.real)
        for t in range(len(steps)):
            step = steps[t] - origins[k]
            if left and abs(steps[t] - steps[t - 1] - stride) <= 4e-16 * abs(steps[t]):
                value, left = value * ratio, left - 1
            elif eigs[k] == 0 or scale == 0:
                value = scale if step == 0 else 0j
            elif abs(decay * step) < 700:
                value = scale * _exp(decay * step, angle * step)
                left = RUN if abs(decay) * (abs(step) + RUN * abs(stride)) < 700 else 0
            else:  # a steep mode's power overflows while its scale is minute
                value = _exp(decay * step + size, angle * step + phase)
            out[k, t] = value


@inline
def _exp(real: float, imaginary: float) -> complex:
    if real < -708:  # subnormal numbers would slow every later product
        return 0j
    size = np.exp(real)
    return complex(size * np.cos(imaginary), size * np.sin(imaginary))
