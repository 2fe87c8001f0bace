"""Checks of the background model's kernels, each from the state that the ones before it leave."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import ndimage

from gramstream.cli.checks import Case
from gramstream.dmd.background import BackgroundSubtractor
from gramstream.kernels.background import layout as at
from gramstream.kernels.background.scene import Scene
from gramstream.kernels.cpu import background as cpu
from gramstream.kernels.places import HOST, as_array, place_of, to_host
from gramstream.reference import background as pixels_by
from gramstream.reference import background_light as light_by

WINDOW, FRAMES = 32, 43
Stage = Callable[[Any, Any, at.State], Any]


def _clip(shape: tuple[int, int, int], seed: int) -> Iterator[np.ndarray]:
    """Yield frames with rolling bands, a blinking light, an object, and a last one that jumps.

    That one is brighter too, and holds a dark square.
    """
    rng, (height, width, _) = np.random.default_rng(seed), shape
    scene = 100 + 250 * ndimage.gaussian_filter(rng.standard_normal(shape), (1.5, 1.5, 0))
    for t in range(FRAMES + 1):
        frame = scene * (0.8 + 0.15 * np.sin(0.9 * t + 0.05 * np.arange(height)))[:, None, None]
        frame[8:20, 8:20] = 220 if t % 7.3 < 3 else 30
        frame[height // 2 : height // 2 + 14, t % width : t % width + 13] = 240
        if t == FRAMES:
            frame[6:24, -21:-3] = 45
            frame = 1.2 * np.roll(frame, (1, -2), (0, 1))
        yield np.clip(frame + rng.normal(0, 1, shape), 0, 255).astype(np.uint8)


class _Stages:
    """Makes cases, and moves a model on the CPU on by each one's kernels."""

    def __init__(self, scene: Scene) -> None:
        self.state, self.scene = scene.state, scene

    def case(self, name: str, stage: Stage, expect: Callable[[], Any], tolerance: float) -> Case:
        before, expected = at.State(*map(np.array, self.state)), expect()
        stage(cpu, HOST, self.state)

        def run(move: Any) -> Any:
            state = at.State(*(as_array(move(array), "state") for array in before))
            place = place_of(state.plate)
            kernels = importlib.import_module(f"gramstream.kernels.{place.name}.background")
            return stage(kernels, place, state)

        return Case(f"background {name}", run, expected, tolerance)

    def field(self, first: int, count: int | None = None) -> np.ndarray:
        return self.state.cells[first if count is None else slice(first, first + count)].astype(
            float
        )

    def untiled(self, array: Any) -> np.ndarray:
        """Return ``(tiles, n, LANES)`` values in log units as ``(n, 3, h, w)``."""
        (_, rows, columns), count = self.state.cells.shape, array.shape[1]
        tiles = to_host(array).reshape(-(-rows // at.TILE), -1, count, 3, at.TILE, at.TILE)
        whole = tiles.transpose(2, 3, 0, 4, 1, 5).reshape(count, 3, len(tiles) * at.TILE, -1)
        return whole[..., :rows, :columns] / at.LOG_UNIT

    @property
    def model(self) -> tuple[np.ndarray, np.ndarray]:
        return self.state.plate / at.PLATE_UNIT, self.state.noise / at.NOISE_UNIT


def cases(shape: tuple[int, int, int] = (53, 70, 3), seed: int = 0) -> Iterator[Case]:
    *frames, last = _clip(shape, seed)
    subtractor = BackgroundSubtractor(window=WINDOW, device="cpu")
    for frame in frames:
        subtractor.apply(frame)
    assert subtractor._scene is not None
    stages = _Stages(subtractor._scene)
    yield from _loading(stages, last)
    yield from _masking(stages)
    yield from _results(stages, last)
    yield from _fitting(stages)


def _loading(stages: _Stages, frame: np.ndarray) -> Iterator[Case]:
    state, scene, channels = stages.state, stages.scene, np.moveaxis(frame, 2, 0)
    offset = pixels_by.shift(channels[len(channels) // 2], stages.model[0][1], scene.shake)

    def align(kernels: Any, place: Any, state: at.State) -> Any:
        kernels.align(place, state, place.put(frame))
        return state.status[at.SHIFT : at.SHIFT + 2]

    def load(kernels: Any, place: Any, state: at.State) -> Any:
        waves = state.design[at.WAVES, 1, : scene.terms]
        kernels.load(place, state, place.put(frame), waves, (FRAMES - 1) % WINDOW, False)
        step, cells = stages.untiled(state.steps)[(FRAMES - 1) % WINDOW], to_host(state.cells)
        exposure = to_host(state.status)[at.EXPOSURE]
        return state.pixels, cells[at.GAIN : at.GAIN + 3], np.exp(step), exposure

    def loaded() -> Any:
        pixels = pixels_by.shifted(channels, offset, state.mask.shape) * np.ones((3, 1, 1))
        means, modes = pixels_by.cell_means(pixels, state.cell), stages.untiled(state.modes)
        gains = light_by.gains(modes, state.design[at.WAVES, 1])
        exposure = light_by.exposure(np.mean((means + 4) / gains - 4, 0), stages.field(at.LEVEL))
        return pixels, gains, (means + 4) / (stages.field(at.MEAN, 3) + 4), exposure

    yield stages.case("align", align, lambda: np.array(offset), 0)
    yield stages.case("load", load, loaded, 3e-3)  # logs come from a table


def _masking(stages: _Stages) -> Iterator[Case]:
    state, field = stages.state, stages.field
    exposure, gains = float(state.status[at.EXPOSURE]), field(at.GAIN, 3)
    state.cells[at.RENEW, -1, :2] = 1
    due = (int(state.status[at.CLOCK]) + np.arange(state.cells.shape[1]))[:, None] % at.TURNS == 0
    due = at.TURNS * due if state.status[at.CLOCK] >= at.YOUTH else np.ones_like(due, int)
    learning = np.repeat(due[:, 0] > 0, state.cell)

    def compare(kernels: Any, place: Any, state: at.State) -> Any:
        kernels.compare(place, state, (np.float32(0.9), np.float32(0.4)), True)
        errors, solid = 255.0 - to_host(state.errors), state.cells[at.SOLID : at.SOLID + 2]
        return state.evidence, errors[:, learning], solid

    def compared() -> Any:
        expected = pixels_by.forecast(stages.model[0], exposure * gains)
        slack = field(at.SLACK) + 1e9 * field(at.RENEW)
        arrays = state.pixels, stages.model[0], gains[1], field(at.VALUE, 2)
        across = pixels_by.solid_runs(*arrays, exposure)
        pixels, plate, gain, brightness = (array.swapaxes(-1, -2) for array in arrays)
        down = pixels_by.solid_runs(pixels, plate, gain, brightness, exposure).T
        shadow = np.where(across & down, 1, 0.4)
        evidence, errors = pixels_by.compare(
            state.pixels, expected, stages.model[1], slack, 0.9, shadow
        )
        return (
            255 * evidence,
            255 - np.minimum(errors, 255)[:, learning],
            1.0 * np.array([across, down]),
        )

    def decide(kernels: Any, place: Any, state: at.State) -> Any:
        kernels.decide(place, state)
        return state.mask, state.cells[at.COVER]

    def decided() -> Any:
        mask = pixels_by.decide(state.evidence / 255, field(at.COVER))
        return 255 * mask, pixels_by.cell_means(mask, state.cell)

    def learn(kernels: Any, place: Any, state: at.State) -> Any:
        kernels.learn(place, state, 1, np.float32(4), True)
        plate, noise = to_host(state.plate) / at.PLATE_UNIT, to_host(state.noise) / at.NOISE_UNIT
        return plate, noise, state.cells[at.GHOST + 1]

    def learned() -> Any:
        marked, covered = field(at.RENEW) > 0, field(at.COVER) > 0
        lit = (field(at.VALUE) + 4) / (field(at.LEVEL) + 4) / exposure
        images = state.pixels, stages.model[0], state.mask > 0
        scores = pixels_by.ghost_scores(*images, exposure * gains, lit, field(at.GHOST)) * ~marked
        spans = field(at.SUPPORT) + 1, field(at.AGE) + 4
        rates = due * ~covered / np.minimum(spans + np.maximum(due, 1), 50)
        renew = marked | covered & (field(at.HIDDEN) >= 4)  # patience ends before a ghost settles
        seen = state.pixels, state.errors
        return *pixels_by.learn(seen, stages.model, gains, exposure, rates, renew), scores

    yield stages.case("compare", compare, compared, 2.1e-3)  # half a level
    yield stages.case("decide", decide, decided, 1e-6)
    yield stages.case("learn", learn, learned, 2e-4)  # the stored steps


def _results(stages: _Stages, frame: np.ndarray) -> Iterator[Case]:
    state, back = stages.state, -stages.state.status[at.SHIFT : at.SHIFT + 2].astype(int)
    (height, width, channels), deep = frame.shape, (frame / 100 - 1).astype(np.float32)

    def draw(kernels: Any, place: Any, state: at.State) -> Any:
        kept, background, foreground = (place.zeros(frame.shape, np.uint8) for _ in range(3))
        mask = place.empty((height, width), np.uint8)
        kernels.emit(place, state, place.put(frame), kept, mask)
        kernels.cut_out(place, kept, mask, foreground)
        kernels.render(place, state, (0.0, 1.0, 0.5), background)
        return mask, foreground, 255.0 - to_host(background)

    def drawn() -> Any:
        mask = pixels_by.shifted(state.mask[:height, :width], back, frame.shape)
        lit = pixels_by.forecast(stages.model[0], stages.field(at.GAIN, 3))[
            :channels, :height, :width
        ]
        background = np.moveaxis(pixels_by.shifted(np.maximum(lit, 0), back, frame.shape), 0, 2)
        return mask, frame * (mask[..., None] > 0), 255 - background

    def quantize(kernels: Any, place: Any, _: at.State) -> Any:
        out = place.empty(frame.shape, np.uint8)
        kernels.quantize(place, place.put(deep), (-1.0, 1.55), out)
        return out, np.array(kernels.extremes(place, place.put(deep)))

    yield stages.case("results", draw, drawn, 2.5e-3)
    yield stages.case("levels", quantize, lambda: (frame, np.array([deep.min(), deep.max()])), 0)


def _fitting(stages: _Stages) -> Iterator[Case]:
    state, newest, terms = stages.state, (FRAMES - 1) % WINDOW, 8
    order, (later, earlier) = np.roll(np.arange(WINDOW), -newest - 1), np.tril_indices(WINDOW)
    steps, phases = (
        stages.untiled(state.steps),
        np.outer(np.argsort(order), [0.86, 1.72, 2.58, 0.5]),
    )
    basis = np.hstack([np.cos(phases), np.sin(phases)])
    state.design[:] = 0
    state.design[[at.BASIS, at.INVERSE], :, :terms] = basis, np.linalg.pinv(basis).T
    state.design[at.CARRY, :2, :terms] = carry = np.linspace(-1, 1, 2 * terms).reshape(2, terms)

    def correlate(kernels: Any, place: Any, state: at.State) -> Any:
        kernels.correlate(place, state, newest, FRAMES + 1 - stages.scene.fitted_at)
        return to_host(state.lagged)[:, order[later], later - earlier] / at.LOG_UNIT**2

    def fit(kernels: Any, place: Any, state: at.State) -> Any:
        kernels.fit(place, state, WINDOW, terms, 2)
        fields = (state.cells[first : first + 3] for first in (at.DOUBT, at.MISFIT, at.JITTER))
        return stages.untiled(state.modes)[:terms], *fields, state.cells[at.SLACK]

    def fitted() -> Any:
        prior = carry.T @ stages.untiled(state.modes)[:2].reshape(2, -1)
        parts = light_by.fit(
            steps.reshape(WINDOW, -1), basis, prior, stages.field(at.DOUBT, 3).ravel()
        )
        modes, doubt, misfit, jitter = (p.reshape(*p.shape[:-1], *steps.shape[1:]) for p in parts)
        return (
            modes,
            doubt,
            misfit,
            jitter,
            light_by.slack(np.linalg.norm(modes, axis=0), misfit, jitter),
        )

    grams = light_by.tile_grams(steps[order])
    yield stages.case("correlate", correlate, lambda: grams[:, later, earlier], 0)
    yield stages.case("fit", fit, fitted, 1e-4)
