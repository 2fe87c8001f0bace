"""Checks of the kernels behind switched ARX systems and moving subspaces."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramstream.cli.checks import Case
from gramstream.kernels import indexing, regression
from gramstream.kernels.places import as_array, place_of
from gramstream.reference import switching as plain


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    signals, skip = rng.standard_normal((2, 2003)), rng.random(2003) < 0.1
    taps, units = np.array([[0, 1], [0, 2], [1, 1], [0, 0]]), np.tile([1.0, 0.0], (4, 1))
    modes = regression.Modes(rng.normal(size=(3, 3)), np.array([0.3, 0.5, 1]), np.ones(3) / 3, 0.02)
    matrix, kept = plain.arx_rows(signals[1], signals[0], 2, 1), ~skip[2:]
    nearest, far = plain.label_modes(matrix, *modes)
    labels, names = rng.integers(0, 3, 2003, np.int32), np.array([2, 5, 11])

    def rows(move: Any) -> regression.Rows:
        values, flags = (as_array(move(array), "signals") for array in (signals, skip))
        return regression.Rows(values, taps, units, flags, 2)

    def sums(move: Any) -> Any:
        return tuple(map(np.asarray, regression.mode_sums(rows(move), modes)))

    def label(move: Any) -> Any:
        given = rows(move)
        out = tuple(place_of(given.signals).empty((2001,), dtype) for dtype in (np.int32, bool))
        regression.label_modes(given, modes, *out)
        return out

    def rename(move: Any) -> Any:
        indexing.rename(target := as_array(move(labels), "labels"), names)
        return target

    yield Case(
        "mode_sums", sums, tuple(map(np.asarray, plain.mode_sums(matrix[kept], *modes))), 1e-12
    )
    yield Case("label_modes", label, (np.where(kept, nearest, -1), far & kept), 0)
    yield Case("rename", rename, names[labels], 0)
