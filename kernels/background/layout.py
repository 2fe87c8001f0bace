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
SAMPLES = 6  # along each side of a region

PLATE_UNIT = 128  # steps a level; the plate has room above white
NOISE_UNIT = 256
LOG_UNIT = 1024  # steps of the window for a factor of e
LARGEST_STEP = 3 * LOG_UNIT  # keeps a tile's products within int32
MEAN_UNIT = 16  # steps a level in the table of logarithms
PEDESTAL = 4  # levels added before any ratio, so that black has one

# Fields of `State.cells`.
MEAN = 0  # three channels: the frame's mean level
GAIN = 3  # three channels: the periodic modes' factor on the plate
SWING = 6  # three channels: the amplitude of the periodic modes, in log units
MISFIT = 9  # three channels: their mean error over the window
KNOWN = 12  # the swing that the plate was learned under
SLACK = 13  # levels added to thresholds where the modes are too coarse
VALUE = 14  # the frame's brightness, without the periodic modes
LEVEL = 15  # the plate's brightness
ANCHOR = 16  # the value when the cell last moved
STILL = 17  # frames since then
HIDDEN = 18  # frames in a row under the mask
SUPPORT = 19  # frames that confirmed the plate
AGE = 20  # frames since the noise was first guessed
EVIDENCE = 21  # mean evidence, from 0 to 1
COVER = 22  # share under the mask
BAR = 23  # the evidence that a pixel's neighbourhood has to pass
RENEW = 24  # 1 where the frame is to replace the plate
GHOST = 25  # two, for even and odd frames: from -1 for an object to 1 for its absence
FIELDS = 27

# Entries of `State.status`.
SHIFT = 0  # two: where the model's origin lies in the frame
EXPOSURE = 2  # this frame's factor on the whole plate
UPSET = 3  # frames in a row that mostly disagreed with the plate
RESTART = 4  # 1 if this frame replaces the whole plate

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
    pixels: Array  # (3, H, W) uint8
    errors: Array  # (3, H, W) uint8: in brightness, colour and edges
    evidence: Array  # (H, W) uint8
    rough: Array  # (H, W) uint8: the mask before closing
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
    """Return the side of a cell, so that any large frame has 4,000 to 15,000 of them."""
    return 4 * max(1, round(math.sqrt(height * width) / 350))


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
        pixels=place.zeros((3, *plane), np.uint8),
        errors=place.zeros((3, *plane), np.uint8),
        evidence=place.zeros(plane, np.uint8),
        rough=place.zeros(plane, np.uint8),
        mask=place.zeros(plane, np.uint8),
    )
