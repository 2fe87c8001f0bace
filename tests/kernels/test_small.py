"""The algebra that kernels do on small matrices, against NumPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from gramstream.kernels.cpu import small
from gramstream.kernels.cpu.blur import blur


@numba.njit("void(f8[:, :], f8[:, :], f8[:, :])")
def multiply(out, a, b):
    small.multiply(out, a, b, 2.0, 0.0)
    small.multiply(out, a, b, 1.0, -1.0)


@numba.njit
def exp_and_log(x, y):
    for i in range(len(x)):
        x[i], y[i] = small.exp(x[i]), small.log(y[i])


def test_products_of_views_of_any_shape(rng):
    def view(*shape):
        return rng.normal(size=np.add(shape, 1)).copy(rng.choice(["C", "F"]))[1:, 1:]

    for rows, depth, columns in rng.choice([1, 2, 5, 150], (60, 3)):
        a, b, out = view(rows, depth), view(depth, columns), np.full((rows, columns + 1), np.nan)
        multiply(out[:, 1:], a, b)
        assert_allclose(out[:, 1:], -a @ b, atol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 7, 40])
def test_solve_and_eigh(rng, size):
    system = rng.normal(size=(size, size + 3))
    system[0, 0] *= size == 1  # needs a pivot
    a, b = np.split(system.copy(), [size], axis=1)
    assert_allclose(small.solve(system, size), np.linalg.slogdet(a)[1])
    assert_allclose(a @ system[:, size:], b, atol=1e-11)
    vectors = a + a.T
    values = small.eigh(vectors)
    assert_allclose(vectors.T * values @ vectors, a + a.T, atol=1e-12)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 40), (3, 17, 2)])
@pytest.mark.parametrize("sigma", [0, 0.7, 2.5])
def test_blur(rng, shape, sigma):
    maps = rng.normal(size=shape)
    expected = ndimage.gaussian_filter(maps, sigma, axes=(1, 2), truncate=2.5)
    assert_allclose(blur(maps, sigma), expected, atol=1e-14)


def test_exp_and_log_over_their_range():
    x, y = np.linspace(-700, 700, 10_001), np.geomspace(1e-300, 1e300, 10_001)
    y[::2] = np.linspace(0.5, 2, 5001)
    expected = np.exp(x), np.log(y)
    exp_and_log(x, y)
    assert_allclose([x, y], expected, rtol=2e-14)
