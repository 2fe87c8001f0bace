"""Checks of the kernels behind textures, flow and shots."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gramstream.cli.checks import Case
from gramstream.kernels import textures
from gramstream.kernels.places import as_array, place_of, to_host
from gramstream.reference import textures as plain


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    colour = rng.integers(0, 256, (2, 21, 35, 3), np.uint8)
    frames, shifts = rng.random((5, 21, 35), np.float32), rng.uniform(-4, 4, (5, 2))
    scores = rng.random((3, 7, 12))

    def energy(place: Any, ring: Any) -> Any:
        out = place.empty((textures.N_FILTERS, 7, 12), np.float32)
        textures.change_energy(place, ring, 4, 3, out)
        return out

    def paint(place: Any, _: Any) -> Any:
        out = place.empty((21, 35), np.int32)
        textures.paint_labels(place, scores, np.arange(3), 3, out)
        return out

    def gradients(place: Any, source: Any) -> Any:
        out = place.empty((3, 5, 11, 18), np.float32)
        textures.shifted_gradients(place, source, shifts, 2, out)
        return out

    def means(place: Any, source: Any) -> Any:
        return textures.cell_means(place, source, 4)

    yield _case("cell_means", means, colour, plain.cell_means(colour, 4))
    yield _case("change_energy", energy, frames, plain.change_energy(frames, 3))
    yield _case("paint_labels", paint, frames, plain.paint_labels(scores, 3, (21, 35)))
    yield _case("local_contrast", textures.local_contrast, frames, plain.local_contrast(frames))
    expected = plain.shifted_gradients(frames, shifts, 2, (11, 18))
    yield _case("shifted_gradients", gradients, frames, expected)


def _case(name: str, work: Callable[[Any, Any], Any], frames: np.ndarray, expected: Any) -> Case:
    def run(move: Any) -> np.ndarray:
        moved = as_array(move(frames), "frames")
        return to_host(work(place_of(moved), moved))

    return Case(name, run, expected, 2e-6)
