"""The leading eigenpairs of a small Gram matrix, on spectra that trouble such solvers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramstream.kernels.cpu.eigen import leading_eigenpairs

SPECTRA = {
    "random": lambda n, rng: rng.random(n),
    "graded": lambda n, rng: np.geomspace(1, 1e-13, n),
    "noise under an offset": lambda n, rng: np.append(1e9, 1 + rng.random(n - 1)),
    "equal pairs": lambda n, rng: 1 / (1 + np.arange(n) // 2),
    "close pairs": lambda n, rng: 1 / (1 + np.arange(n) // 2) + 0.1 ** rng.uniform(11, 16, n),
    "all equal": lambda n, rng: np.ones(n),
    "rank two": lambda n, rng: np.arange(n) < 2,
}


def check(gram, most):
    size, norm = len(gram), gram.trace().real
    expected = np.linalg.eigvalsh(gram)[::-1][:most]
    values, vectors = leading_eigenpairs(gram, size, size, most, 3e-14 * norm, True)
    assert (expected[len(values) :] < 3.2e-14 * norm).all()
    assert_allclose(values, expected[: len(values)], rtol=0, atol=4e-15 * norm)
    assert_allclose(gram @ vectors, vectors * values, rtol=0, atol=1e-14 * norm)
    assert_allclose(vectors.conj().T @ vectors, np.eye(len(values)), rtol=0, atol=2e-14)


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("unit", [0, 1j])
def test_hard_spectra(rng, name, unit):
    for size in [*range(1, 14), 39, 40, 81, 210]:
        basis = np.linalg.qr(rng.standard_normal((size, size, 2)) @ [1, unit])[0]
        gram = basis * SPECTRA[name](size, rng) @ basis.conj().T * 10.0 ** rng.integers(-60, 60)
        for most in 1, 3, 10, 17, size:
            check(gram, most)


@pytest.mark.parametrize("coupling", [0, 1e-170, 1e-17, 1e-8, 0.3])
def test_matrices_that_nearly_fall_apart(rng, coupling):
    for diagonal in (
        1 + rng.random(41),
        1.0 + np.abs(np.arange(-20, 21)),
        2.0 ** -(np.arange(41) % 2),
    ):
        for offset in 1, 2, 7:
            band = coupling * np.eye(41, k=offset) / 2
            check(np.diag(diagonal) + band + band.T, 9)
