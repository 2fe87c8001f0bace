"""What ``gramstream validate`` runs. Every module here has ``cases()``, which yields `Case`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    """One kernel on one input, and the reference's answer."""

    name: str
    #: Takes a function that copies a NumPy array to the back end under test.
    run: Callable[[Callable[[np.ndarray], Any]], Any]
    #: An array, or a tuple of them.
    expected: Any
    #: The largest error allowed, relative to the largest expected entry.
    tolerance: float = 1e-13
