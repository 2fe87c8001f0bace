"""The snapshots as the decomposition sees them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from gramstream.dmd.clock import Clock
from gramstream.dmd.geometry import Geometry, coordinates_of
from gramstream.dmd.linalg import adjoint, embed
from gramstream.dmd.operator import Pairs

#: Snapshots in each stretch that the noise level and the delays are judged on.
SAMPLE = 600


def sample_starts(length: int) -> list[int]:
    """Return where up to five stretches start, spread over ``length`` snapshots."""
    return (
        np.linspace(0, max(length - SAMPLE, 0), min(-(-length // SAMPLE), 5)).astype(int).tolist()
    )


class History(Protocol):
    """Snapshots in time. A vector of a snapshot's length is held as a column of *weights*."""

    clock: Clock
    #: The inner product of weights.
    geometry: Geometry

    def samples(self) -> Iterator[Window]:
        """Yield the stretches at `sample_starts`."""

    def pairs(self, delays: int) -> Pairs:
        """Return the pairs of delayed snapshots."""

    def correlate(
        self, waves: Callable[[np.ndarray], np.ndarray], trajectory: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of ``XEᴴ``, and ``EEᴴ``, for the rows ``E = waves(steps)``."""

    def principal(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the weights of the leading left singular vectors ``U``, and ``UᴴX``."""


class Window:
    """A `History` known by its geometry, whose weights combine the snapshots themselves."""

    def __init__(self, geometry: Geometry, clock: Clock | None = None) -> None:
        self.geometry = geometry
        self.clock = Clock.regular(len(geometry)) if clock is None else clock

    def samples(self) -> Iterator[Window]:
        if len(self.clock) <= SAMPLE:
            yield self
            return
        for start in sample_starts(len(self.clock)):
            part = slice(start, start + SAMPLE)
            yield Window(self.geometry.stacked([part]), self.clock.part(start, part.stop))

    def pairs(self, delays: int) -> Pairs:
        parts, before, after, starts = self.clock.columns(delays)
        geometry = self.geometry.stacked(parts) if delays > 1 else self.geometry
        lift = functools.partial(embed, index=parts[0], length=len(self.clock))
        return Pairs(geometry, before, after, lift, starts.searchsorted)

    def correlate(
        self, waves: Callable[[np.ndarray], np.ndarray], trajectory: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = waves(self.clock.steps[trajectory])
        columns = adjoint(rows)
        return embed(columns, trajectory, len(self.clock)), rows @ columns

    def principal(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        coordinates = coordinates_of(self.geometry, rank)
        return adjoint(coordinates) / np.linalg.norm(coordinates, axis=1) ** 2, coordinates
