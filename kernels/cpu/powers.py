"""Powers of eigenvalues over many steps."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel

RUN = 64  # products in a row at most, which bounds their round-off


@kernel
def fill_powers(eigs: Any, steps: Any, origins: Any, out: Any) -> None:
    """Set ``out[k, t]`` to ``eigs[k] ** (steps[t] - origins[k])``, on the principal branch.

    A step as long as the first takes one product, which is ten times faster than an exponential.
    """
    stride = steps[1] - steps[0] if len(steps) > 1 else 0.0
    for k in range(len(eigs)):
        decay, angle = np.log(abs(eigs[k])), np.arctan2(eigs[k].imag, eigs[k].real)
        ratio, value, left = _exp(decay * stride, angle * stride), 0j, 0
        for t in range(len(steps)):
            step = steps[t] - origins[k]
            if left and abs(steps[t] - steps[t - 1] - stride) <= 4e-16 * abs(steps[t]):
                value, left = value * ratio, left - 1
            elif eigs[k] == 0:
                value = 1.0 + 0j if step == 0 else 0j
            else:
                value = _exp(decay * step, angle * step)
                left = RUN if abs(decay) * (abs(step) + RUN * abs(stride)) < 700 else 0
            out[k, t] = value


@kernel
def _exp(real: float, imaginary: float) -> complex:
    if real < -708:  # subnormal numbers would slow every later product
        return 0j
    size = np.exp(real)
    return complex(size * np.cos(imaginary), size * np.sin(imaginary))
