"""Generated signals with known eigenvalues."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment


@pytest.fixture
def waves(rng):
    """A function that returns (space, time) data with these eigenvalues and their conjugates."""

    def make(eigs, channels=40, length=30, real=True, noise=0.0, sizes=1.0):
        eigs = np.asarray(eigs, complex)
        shapes = rng.standard_normal((channels, len(eigs), 2)) @ [1, 1j] * sizes
        X = shapes @ eigs[:, None] ** np.arange(length)
        return (X.real if real else X) + noise * rng.standard_normal(X.shape)

    return make


@pytest.fixture
def distance():
    """A function that returns the largest gap between matched eigenvalues, all of them."""

    def measure(found, expected, conjugates=False):
        expected = np.asarray(expected, complex)
        if conjugates:
            expected = np.append(expected, expected[expected.imag != 0].conj())
        assert len(found) == len(expected), found
        gaps = np.abs(np.subtract.outer(found, expected))
        return gaps[linear_sum_assignment(gaps)].max(initial=0)

    return measure
