"""The pixel stages of background subtraction.

Images are ``(3, H, W)`` or ``(H, W)`` in 8-bit levels, and fields have one value for each square
cell of pixels. Ratios of levels add a pedestal of 4 to both.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from scipy import ndimage


def _spread(field: np.ndarray, cell: int) -> np.ndarray:
    return np.kron(field, np.ones((cell, cell)))


def _interpolate(field: np.ndarray, cell: int) -> np.ndarray:
    zoom = (*[1] * (field.ndim - 2), cell, cell)
    return ndimage.zoom(field.astype(float), zoom, order=1, mode="nearest", grid_mode=True)


def _gradient(image: np.ndarray) -> np.ndarray:
    rim = np.pad(image, 1, mode="edge")
    return abs(rim[1:-1, 2:] - rim[1:-1, :-2]) + abs(rim[2:, 1:-1] - rim[:-2, 1:-1])


def _relit(level: Any, gain: Any) -> Any:
    return (level + 4) * gain - 4


def cell_means(image: np.ndarray, cell: int) -> np.ndarray:
    """Return the mean of each cell."""
    *lead, height, width = image.shape
    return image.reshape(*lead, height // cell, cell, width // cell, cell).mean(axis=(-3, -1))


def shift(frame: np.ndarray, plate: np.ndarray, shake: int) -> tuple[int, int]:
    """Return where the origin of one channel of the plate lies in that channel of the frame."""
    frame, margin, moves = frame.astype(int), shake + 1, range(-shake, shake + 1)
    i, j = np.mgrid[:20, :20]
    y = margin + (20 * i + 7 * j % 20) * (frame.shape[0] - 2 * margin) // 400
    x = margin + (20 * j + 7 * i % 20) * (frame.shape[1] - 2 * margin) // 400

    def slopes(image: np.ndarray, v: np.ndarray, u: np.ndarray) -> np.ndarray:
        return np.floor([image[v, u + 1] - image[v, u - 1], image[v + 1, u] - image[v - 1, u]])

    costs = {}
    for down, across in itertools.product(moves, moves):
        errors = abs(slopes(frame, y + down, x + across) - slopes(plate, y, x)).sum(axis=0)
        costs[down, across] = np.minimum(errors, 32).reshape(4, 5, 4, 5).sum(axis=(1, 3))
    best, still = min(costs, key=lambda move: costs[move].sum()), costs[0, 0]
    nearest = min(costs[move].sum() for move in costs if max(map(abs, move)) == 1)
    better, worse = (
        8 * (still - costs[best]) > still + 100,
        8 * (costs[best] - still) > costs[best] + 100,
    )
    return best if better.sum() - worse.sum() > 4 and 8 * nearest < 9 * still.sum() else (0, 0)


def shifted(image: np.ndarray, offset: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Return the part of ``shape`` that starts at ``offset``, repeating the image's edges."""
    rows = np.clip(np.arange(shape[0]) + offset[0], 0, image.shape[-2] - 1)
    columns = np.clip(np.arange(shape[1]) + offset[1], 0, image.shape[-1] - 1)
    return image[..., rows[:, None], columns]


def forecast(plate: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Return the plate under the cells' gains."""
    return np.minimum(_relit(plate, _interpolate(gains, plate.shape[1] // gains.shape[1])), 255)


def solid_runs(
    pixels: np.ndarray,
    plate: np.ndarray,
    gains: np.ndarray,
    brightness: np.ndarray,
    exposure: float,
) -> np.ndarray:
    """Return the cells in or beside a run along a row that is darkened, but by no shadow.

    ``brightness`` holds the cells' means in the frame, and in the plate.
    """
    (values, levels), solid = brightness, np.zeros(gains.shape, bool)
    cell, length = plate.shape[1] // len(gains), gains.shape[1]

    def ends_sharply(i: int, j: int, way: int, gain: float) -> bool:
        last, y = j * cell + (cell - 1) * (way > 0), i * cell + cell // 2
        x = np.clip(last + way * np.r_[-1, -1 : cell + 3], 0, length * cell - 1)
        change = (pixels[:, y, x] - np.minimum(_relit(plate[:, y, x], gain), 255)).sum(axis=0)
        sharp = abs(change[2:-1] - change[:-3]).max() > 0.8 * abs(change[0] - change[-1])
        return not 0 <= j + way < length or (sharp and abs(change[-1]) < 0.3 * abs(change[0]))

    for i, row in enumerate(values):
        starts = [0]
        for j, value in enumerate(row):
            starts += [j] if abs(value - row[starts[-1]]) > 0.04 * row[starts[-1]] else []
        for a, b in itertools.pairwise([*starts, length]):
            under, gain = levels[i, a:b], exposure * gains[i, b - 1]
            if (row[a:b] < _relit(under, 0.92 * exposure)).any():
                hides = b - a > 2 and under.min() < 0.9 * under.max()
                outlined = ends_sharply(i, a, -1, gain) and ends_sharply(i, b - 1, 1, gain)
                solid[i, a:b] = hides or outlined
    return ndimage.binary_dilation(solid, np.ones((3, 3)))


def compare(
    pixels: np.ndarray,
    expected: np.ndarray,
    noise: np.ndarray,
    slack: np.ndarray,
    threshold: float,
    shadow: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the evidence from 0 to 1, and the errors in brightness, colour and edges.

    ``shadow`` is the most evidence that darkening can give in each cell.
    """
    light, base = pixels.mean(axis=0), expected.mean(axis=0)
    ratio = (light + 4) / (base + 4)
    tint = abs(pixels - light - np.minimum(ratio, 1) * (expected - base)).sum(axis=0) / 2
    errors = np.stack([abs(light - base), tint, _gradient(light - base)])
    floor = np.minimum(1.5 + 0.06 * base, 8)
    usual = np.stack(
        [
            floor + 0.04 * base + 3 * noise[0],
            0.625 * floor + 0.05 * errors[0] + 3 * noise[1],
            floor + 3.5 * np.maximum(noise[2], 1.5 * noise[0]),
        ]
    )
    bars = threshold * usual + _spread(slack, len(light) // len(slack))
    bright, colour, edge = np.maximum(errors / bars - 0.5, 0)
    shadow = _spread(shadow, len(light) // len(shadow))
    most = np.where(ratio < 1, shadow + 8 * np.maximum(0.45 - ratio, 0), 1)
    total = (
        np.where(most < 1, np.minimum(bright, most), bright)
        + 0.6 * colour
        + 0.5 * np.minimum(edge, 1)
    )
    return np.where(total > 3, 1, np.minimum(total, 1) * 254 / 255), errors


def decide(evidence: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """Return the boolean mask, given the share of each cell that the last one covered."""
    cell = len(evidence) // len(cover)
    context = ndimage.uniform_filter(cell_means(evidence, cell), 5, mode="nearest")
    near = ndimage.uniform_filter(evidence, 5, mode="nearest") + 4 / 25 * (evidence == 1)
    rough = 0.7 * near + _interpolate(0.3 * context + 0.1 * cover, cell) > 0.6
    return ndimage.binary_closing(np.pad(rough, 8), np.ones((9, 9)))[8:-8, 8:-8]


def ghost_scores(
    pixels: np.ndarray,
    plate: np.ndarray,
    mask: np.ndarray,
    gains: np.ndarray,
    lit: np.ndarray,
    last: np.ndarray,
) -> np.ndarray:
    """Return each covered cell's score, from -1 for an object to 1 for a ghost.

    ``lit`` is the cells' brightness over the plate's, and ``last`` holds the last frame's scores.
    """
    cell = len(mask) // len(last)
    covered, half, square = cell_means(mask, cell) > 0, cell // 2, np.ones((3, 3))
    totals = ndimage.convolve(last * covered, square, mode="constant")
    weights = 1.002 * ndimage.convolve(covered * 1.0, square, mode="constant")
    for i, j in np.argwhere(covered):
        starts = np.arange(4) * cell // 4 - half
        pairs = [((half, half), (start, start + cell)) for start in starts]
        votes, agreement, energy = [], 0.0, 0.0
        for rows, columns in pairs + [pair[::-1] for pair in pairs]:
            y, x = i * cell + np.array(rows), j * cell + np.array(columns)
            if min(*y, *x) < 0 or max(y) >= mask.shape[0] or max(x) >= mask.shape[1]:
                continue
            seen = np.diff(pixels[:, y, x].astype(float))
            expected = np.diff(np.minimum(_relit(plate[:, y, x], gains[:, i, j, None]), 255))
            agreement += 2 * np.sum(seen * expected * lit[i, j])
            energy += np.sum(seen**2 + (expected * lit[i, j]) ** 2)
            if mask[y, x].sum() == 1:
                in_frame, in_plate = abs(seen).sum(), abs(expected).sum()
                votes.append((in_plate - in_frame) / (in_plate + in_frame + 20))
        if not votes and abs(lit[i, j] - 1) > 0.15 and agreement > 0.9 * energy + 50:
            votes = [1.0] * 4
        totals[i, j] += sum(votes) / 4
        weights[i, j] += len(votes) / 4
    return np.where(covered, totals / np.maximum(weights, 1), 0)


def learn(
    seen: tuple[np.ndarray, np.ndarray],
    model: tuple[np.ndarray, np.ndarray],
    gains: np.ndarray,
    exposure: float,
    rates: np.ndarray,
    renew: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``model``, a plate and its noise, after the pixels and errors ``seen``.

    ``rates`` holds a field for each of the two. Cells in ``renew`` start again from the pixels.
    """
    (pixels, errors), (plate, noise) = seen, model
    cell, plate, reach = plate.shape[1] // len(renew), _relit(plate, exposure), 4 + 3 * noise
    step = np.clip(pixels - forecast(plate, gains), -reach[0], reach[0])
    gain, fresh = _interpolate(gains, cell), _spread(renew, cell) > 0
    plate = plate + _spread(rates[0], cell) * step / gain
    noise = noise + _spread(rates[1], cell) * (np.minimum(errors, reach) - noise)
    plate = np.where(fresh, _relit(pixels.astype(float), 1 / gain), plate)
    noise = np.where(fresh, 3 + 0.4 * _gradient(pixels.mean(axis=0)), noise)
    return np.clip(plate, 0, 512), np.minimum(noise, 256)
