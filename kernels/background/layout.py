"""The arrays of a background model.

Pixels are 8-bit levels in three planes, aligned against shake and padded to whole cells. A cell is
a square of pixels that shares its light and its learning rate, and a tile is a square of cells that
shares a Gram matrix.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gramstream.kernels.places import Array, Place

TILE = 8  # cells along a tile's side
LANES = 3 * TILE * TILE  # values in a tile's snapshot
REGIONS = 4  # along each side of the frame; each votes on the camera's shift
SAMPLES = 5  # along each side of a region

PLATE_UNIT = 128  # steps a level; the plate has room above white
NOISE_UNIT = 256
LOG_UNIT = 1024  # steps of the window for a factor of e
LARGEST_STEP = LOG_UNIT // 8  # Gram matrices clip steps here, so that objects cannot drown flicker
MEAN_UNIT = 16  # steps a level in the table of logarithms
PEDESTAL = 4  # levels added before any ratio, so that black has one
BINS = 257  # of log exposure, with 1 in the middle
YOUTH = 32  # frames after a restart in which every pixel learns
TURNS = 8  # after that, rows of cells take turns, and learn this many times as much

# Fields of `State.cells`.
MEAN = 0  # three channels: the frame's mean level
GAIN = 3  # three channels: the periodic modes' factor on the plate
SWING = 6  # three channels: the amplitude of the periodic modes, in log units
MISFIT = 9  # three channels: their mean error over the window
DOUBT = 12  # three channels: their variance
KNOWN = 15  # the swing that the plate was learned under
SLACK = 16  # levels added to thresholds where the modes are too coarse
VALUE = 17  # the frame's brightness, without the periodic modes
LEVEL = 18  # the plate's brightness
ANCHOR = 19  # the value when the cell last moved
STILL = 20  # frames since then
HIDDEN = 21  # frames in a row under the mask
SUPPORT = 22  # frames that confirmed the plate
AGE = 23  # frames since the noise was first guessed
EVIDENCE = 24  # mean evidence, from 0 to 1
COVER = 25  # share under the mask
BAR = 26  # the evidence that a pixel's neighbourhood has to pass
RENEW = 27  # 1 where the frame is to replace the plate
JITTER = 28  # three channels: what the modes miss of a light that switches
GHOST = 31  # two, for even and odd frames: from -1 for an object to 1 for its absence
SOLID = 33  # two, across and down: 1 in or beside darkening that is no shadow
FIELDS = 35

# Entries of `State.status`.
SHIFT = 0  # two: where the model's origin lies in the frame
EXPOSURE = 2  # this frame's factor on the whole plate
UPSET = 3  # frames in a row that mostly disagreed with the plate
CLOCK = 4  # 0 when the frame replaces the whole plate; counts to YOUTH, then cycles through TURNS

# Matrices of `State.design`, each with one column a term: a mode's cosine or sine.
BASIS = 0  # the step of each term, for each slot of the window
INVERSE = 1  # its pseudo-inverse, transposed
CARRY = 2  # takes the last fit's terms, one a row, to this one's
WAVES = 3  # the value of each term, for each frame since the fit


class State(NamedTuple):
    """Every array of the model, for ``(H, W)`` padded pixels, ``(h, w)`` cells and ``T`` tiles."""

    plate: Array  # (3, H, W) uint16: the static mode
    noise: Array  # (3, H, W) uint16: the usual size of each of `errors`
    cells: Array  # (FIELDS, h, w) float32
    status: Array  # (5,) float32
    logs: Array  # (T, LANES) int16: the last log means
    steps: Array  # (T, window, LANES) int16: a ring of their changes
    lagged: Array  # (T, window, window) int32: each slot's products with itself and older ones
    modes: Array  # (T, terms, LANES) float32
    design: Array  # (4, window, terms) float32
    table: Array  # the log of every mean level
    costs: Array  # (REGIONS ** 2, side, side) int32: the mismatch of each shift
    counts: Array  # (BINS + 1,) int32: zeros, for a GPU to count exposures and covered cells in
    pixels: Array  # (3, H, W) uint8
    errors: Array  # (3, H, W) uint8: in brightness, colour and edges
    evidence: Array  # (H, W) uint8
    mask: Array  # (H, W) uint8

    @property
    def cell(self) -> int:
        """Pixels along a cell's side."""
        return int(self.mask.shape[0] // self.cells.shape[1])


#: The arrays that carry over from one frame to the next, or to its results.
LASTING = (
    "plate",
    "noise",
    "cells",
    "status",
    "logs",
    "steps",
    "lagged",
    "modes",
    "design",
    "mask",
)


def cell_size(height: int, width: int) -> int:
    """Return the side of a cell, so that any large frame has about 8,000 of them."""
    return 4 * min(max(1, round(math.sqrt(height * width) / 350)), 64)


def allocate(place: Place, height: int, width: int, window: int, shake: int) -> State:
    """Return the empty model of a frame size."""
    cell = cell_size(height, width)
    grid = -(-height // cell), -(-width // cell)
    plane = grid[0] * cell, grid[1] * cell
    tiles, terms, side = -(-grid[0] // TILE) * -(-grid[1] // TILE), window // 2, 2 * shake + 1
    means = np.arange(255 * MEAN_UNIT + 1) / MEAN_UNIT
    return State(
        plate=place.zeros((3, *plane), np.uint16),
        noise=place.zeros((3, *plane), np.uint16),
        cells=place.zeros((FIELDS, *grid), np.float32),
        status=place.zeros((5,), np.float32),
        logs=place.zeros((tiles, LANES), np.int16),
        steps=place.zeros((tiles, window, LANES), np.int16),
        lagged=place.zeros((tiles, window, window), np.int32),
        modes=place.zeros((tiles, terms, LANES), np.float32),
        design=place.zeros((4, window, terms), np.float32),
        table=place.put(np.rint(LOG_UNIT * np.log(means + PEDESTAL)).astype(np.int16)),
        costs=place.zeros((REGIONS**2, side, side), np.int32),
        counts=place.zeros((BINS + 1,), np.int32),
        pixels=place.zeros((3, *plane), np.uint8),
        errors=place.zeros((3, *plane), np.uint8),
        evidence=place.zeros(plane, np.uint8),
        mask=place.zeros(plane, np.uint8),
    )
