"""Checks of the Gram kernels, in every stored type."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramstream import kernels, reference
from gramstream.cli.checks import Case
from gramstream.kernels.dtypes import STORED


def cases() -> Iterator[Case]:
    for dtype in STORED:
        yield from _cases_of(dtype)


def _cases_of(dtype: np.dtype) -> Iterator[Case]:
    rng, shape = np.random.default_rng(0), (13, 9008)
    if dtype.kind in "ui":
        X = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    else:
        imaginary = 1j * rng.standard_normal(shape) if dtype.kind == "c" else 0
        X = (rng.standard_normal(shape) + imaginary).astype(dtype)
    tolerance, weights = 0 if dtype.kind in "ui" else 1e-13, rng.standard_normal((3, len(X)))
    G = reference.gram(X)

    def slide(move: Any) -> Any:
        window = kernels.GramWindow(5, "cpu" if isinstance(move(X[0]), np.ndarray) else "cuda")
        window.extend(move(X[:-1]))
        window.push(move(X[-1]))
        return window.gram

    yield Case(
        f"gram_column {dtype}",
        lambda move: kernels.gram_column(move(X), move(X[2])),
        G[:, 2],
        tolerance,
    )
    yield Case(f"gram {dtype}", lambda move: kernels.gram(move(X)), G, tolerance)
    yield Case(
        f"gram_shift {dtype}",
        lambda move: kernels.gram_shift(move(G), move(G[0])),
        reference.gram_shift(G, G[0]),
        0,
    )
    yield Case(
        f"combine {dtype}",
        lambda move: kernels.combine(weights, move(X)),
        reference.combine(weights, X),
    )
    yield Case(f"GramWindow {dtype}", slide, G[-5:, -5:], tolerance)
