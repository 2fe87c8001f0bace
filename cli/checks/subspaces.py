"""Checks of the Veronese, polynomial and subspace kernels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramstream.cli.checks import Case
from gramstream.kernels import polynomials, sampling, subspaces
from gramstream.reference import polynomials as plain_polynomials
from gramstream.reference import subspaces as plain_subspaces


def cases() -> Iterator[Case]:
    yield from _cases_of("float32", 1e-6)
    yield from _cases_of("float64", 1e-13)
    X = np.random.default_rng(0).standard_normal((16_001, 5))
    yield Case(
        "veronese_gram, many points",
        lambda move: polynomials.veronese_gram(move(X), 3),
        plain_polynomials.veronese_gram(X, 3),
    )


def _cases_of(dtype: str, tolerance: float) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    X, weights = rng.standard_normal((2003, 5)).astype(dtype), rng.random(2003)
    coefficients, offsets = rng.standard_normal((35, 2)), rng.standard_normal((3, 5))
    bases = [np.linalg.qr(rng.standard_normal((5, d)))[0] for d in (2, 3, 4)]
    labels = rng.integers(-1, 3, len(X), np.int32)
    nearest, distances, outliers = plain_subspaces.assign(X, bases, offsets, 0.5)

    def assign(move: Any) -> Any:
        return tuple(subspaces.assign(move(X), bases, offsets, [0.5] * 3))

    def sample(move: Any) -> Any:
        few = move(X[np.arange(100) % 3])
        return np.sort(sampling.sample_rows(few, 50, sampling.magnitude(few)).rows, axis=0)

    yield Case(
        f"veronese {dtype}",
        lambda move: polynomials.veronese(move(X), 3, scaled=True),
        plain_polynomials.veronese(X, 3, scaled=True),
        tolerance,
    )
    yield Case(
        f"veronese_gram {dtype}",
        lambda move: polynomials.veronese_gram(move(X), 3, move(weights)),
        plain_polynomials.veronese_gram(X, 3, weights),
    )
    yield Case(
        f"polynomial {dtype}",
        lambda move: polynomials.polynomial(move(X), coefficients, 3),
        plain_polynomials.polynomial(X, coefficients, 3),
        tolerance,
    )
    yield Case(f"assign {dtype}", assign, (nearest, distances, outliers), tolerance)
    yield Case(
        f"scatter {dtype}",
        lambda move: subspaces.scatter(move(X), move(labels), 3, offsets=offsets),
        plain_subspaces.scatter(X, labels, 3, offsets=offsets),
    )
    yield Case(f"sample_rows {dtype}", sample, np.sort(X[:3], axis=0), 0)
