"""A background model in host or GPU memory, and the order of its kernels."""

from __future__ import annotations

import importlib
import math
from typing import Any, Protocol

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.levels import Levels, guess_levels
from gramstream.kernels.background.pixel_rules import SHADOW_EVIDENCE, f32
from gramstream.kernels.dtypes import stored_type
from gramstream.kernels.places import HOST, Array, on_gpu, to_host

_BYTE_LEVELS = (0.0, 255.0)
_NUMBERS = ("count", "fitted_at", "terms", "cramped")
CRAMPED = 32  # frames in an eighth of the guessed levels, after which they are guessed afresh


class Options(Protocol):
    """What `Scene.subtract` reads; see `gramstream.dmd.BackgroundSubtractor`."""

    threshold: float
    shadows: bool | None
    patience: int
    periodic: bool


class Scene:
    """The arrays of a background model for ``(height, width, channels)`` frames.

    Each frame goes through `take` and `subtract`. Now and then, `lagged` and `fit` renew the
    periodic modes. On a GPU, only those two and the range of a frame that is not uint8 wait for it.
    """

    def __init__(
        self, place: Any, shape: tuple[int, ...], dtype: Any, window: int, shake: int | None
    ) -> None:
        height, width, _ = self.shape = shape
        if shake is None:
            shake = min(2 + at.cell_size(height, width) // 2, 8)
        self.place, self.dtype, self.window = place, np.dtype(dtype), window
        self.shake = min(shake, min(height, width) // 8)
        self.kernels: Any = importlib.import_module(f"gramstream.kernels.{place.name}.background")
        self.state = at.allocate(place, height, width, window, self.shake)
        self.frame = place.zeros(shape, stored_type(self.dtype))
        self._dense = place.empty(shape, self.frame.dtype)
        self._bytes = place.empty(shape, np.uint8)
        self.levels = _BYTE_LEVELS
        #: Frames subtracted, the frame of the last fit, and that fit's number of terms.
        self.count = self.fitted_at = self.terms = 0
        #: Frames in a row that used little of the levels, and the levels that would hold them.
        self.cramped, self.snug = 0, _BYTE_LEVELS

    @property
    def held(self) -> int:
        """Steps in the window."""
        return min(self.count - 1, self.window)

    def take(self, frame: Array, levels: Levels | None) -> Array:
        """Return a frame as `subtract` needs it. One that is not finite changes nothing."""
        self._follow(frame)
        if not self._readable(frame):
            self.place.copy(frame, self._dense)
            frame = self._dense
        if self.dtype.kind == "f" or (levels is None and self.dtype != np.uint8):
            low, high = self.kernels.extremes(self.place, frame)
            if not (math.isfinite(low) and math.isfinite(high)):
                raise ValueError(f"frame {self.count} holds NaN or infinity")
            levels = levels or self._guess(low, high)
        self.levels = levels or _BYTE_LEVELS
        return frame

    def subtract(self, frame: Array, options: Options, out: Array) -> None:
        """Set ``out`` to the mask of a frame from `take`, and learn from that frame."""
        kernels, place, state, source = self.kernels, self.place, self.state, frame
        if frame.dtype != np.uint8 or self.levels != _BYTE_LEVELS:
            source = self._bytes
            kernels.quantize(place, frame, self.levels, source)
        if self.shake and self.count:
            kernels.align(place, state, source)
        # The first frame has no step; its slot is the last one to be filled.
        slot = (self.count - 1) % self.window if options.periodic else -1
        waves = state.design[at.WAVES, (self.count - self.fitted_at) % self.window, : self.terms]
        kernels.load(place, state, source, waves, slot, not self.count or self.cramped == CRAMPED)
        shadows = self.shape[2] == 3 if options.shadows is None else options.shadows
        shadow = SHADOW_EVIDENCE if shadows else 1
        kernels.compare(place, state, (f32(options.threshold), f32(shadow)), self.terms > 0)
        kernels.decide(place, state)
        kernels.learn(place, state, self.count % 2, f32(options.patience), self.terms > 0)
        kernels.emit(place, state, frame, self.frame, out)
        self.count += 1

    def lagged(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the tiles' Gram matrices as ``[tile, slot, lag]``, and each slot's age in frames.

        An entry is the product of the step in a slot with the step ``lag`` frames before it, if
        that is still in the window. Only the columns that are new since the last fit are computed.
        """
        newest, new = (self.count - 2) % self.window, min(self.count - self.fitted_at, self.held)
        self.kernels.correlate(self.place, self.state, newest, new)
        ages = (newest - np.arange(self.held)) % self.window
        return self.read(self.state.lagged)[:, : self.held, : self.held], ages

    def fit(
        self, basis: np.ndarray, inverse: np.ndarray, old: np.ndarray, waves: np.ndarray
    ) -> None:
        """Fit every cell's steps by new terms.

        ``basis`` and ``old`` hold the steps of the new and of the last terms, one slot a row, and
        ``inverse`` is the pseudo-inverse of ``basis``. ``waves`` holds the new terms' values from
        the next frame on.
        """
        terms = basis.shape[1]
        if terms or self.terms:
            design = np.zeros(self.state.design.shape, np.float32)
            parts = {at.BASIS: basis, at.INVERSE: inverse.T, at.CARRY: (inverse @ old).T}
            for index, part in (parts | {at.WAVES: waves}).items():
                design[index, : len(part), :terms] = part
            self.place.copy(design, self.state.design)
            self.kernels.fit(self.place, self.state, self.held, terms, self.terms)
        self.terms, self.fitted_at = terms, self.count

    def background(self, out: Array) -> None:
        """Set ``out``, an array like `frame`, to the model's picture of the last frame."""
        black, white = self.levels
        tone = black, (white - black) / 255, 0.0 if out.dtype.kind == "f" else 0.5
        number = f32 if out.dtype == np.uint8 else float  # single precision is twice as fast
        self.kernels.render(self.place, self.state, tuple(map(number, tone)), out)

    def foreground(self, out: Array) -> None:
        """Set ``out``, an array like `frame`, to the last frame under its mask, and else to 0."""
        mask = self.place.empty(self.shape[:2], np.uint8)
        self.kernels.emit(self.place, self.state, self.frame, self._dense, mask)
        self.kernels.cut_out(self.place, self.frame, mask, out)

    def read(self, array: Array) -> np.ndarray:
        """Return one of the model's arrays on the host, after the work that is under way."""
        return to_host(self.place.put(array))

    def saved(self) -> dict[str, Any]:
        """Return copies of all that `restore` needs."""
        arrays = {name: getattr(self.state, name) for name in at.LASTING} | {"frame": self.frame}
        numbers = {name: getattr(self, name) for name in ("levels", "snug", *_NUMBERS)}
        return {name: np.array(self.read(array)) for name, array in arrays.items()} | numbers

    def restore(self, saved: dict[str, Any]) -> None:
        """Continue from what `saved` returned for a scene with the same arguments."""
        for name in (*at.LASTING, "frame"):
            target = self.frame if name == "frame" else getattr(self.state, name)
            if saved[name].shape != target.shape:
                raise ValueError(f"the checkpoint's {name} does not fit its frames and options")
            self.place.copy(saved[name], target)
        for name in _NUMBERS:
            setattr(self, name, saved[name])
        self.levels, self.snug = tuple(saved["levels"]), tuple(saved["snug"])

    def _guess(self, low: float, high: float) -> Levels:
        """Return levels for a frame's range: wider at once, and narrower after a while."""
        run = self.cramped % CRAMPED
        self.snug = guess_levels(low, high, self.dtype, self.snug if run else None)
        cramped = 8 * (self.snug[1] - self.snug[0]) < self.levels[1] - self.levels[0]
        self.cramped = run + 1 if cramped and self.count else 0
        if not self.count or self.cramped == CRAMPED:
            return self.snug
        levels = guess_levels(low, high, self.dtype, self.levels)
        if levels != self.levels:
            self._rescale(levels)
        return levels

    def _rescale(self, levels: Levels) -> None:
        """Express the model in wider levels. This is rare enough to be done on the host."""
        (black, white), span = self.levels, levels[1] - levels[0]
        scale, offset = (white - black) / span, 255 * (black - levels[0]) / span
        state = self.state
        for array, shift in (
            (state.plate, offset * at.PLATE_UNIT + 0.5),
            (state.noise, 0.5),
            (state.cells[at.LEVEL], offset),
            (state.cells[at.ANCHOR], offset),
        ):
            values = self.read(array) * np.float32(scale) + np.float32(shift)
            self.place.copy(values.astype(array.dtype), array)

    def _readable(self, frame: Array) -> bool:
        """Tell whether kernels can read a frame where it is."""
        if frame.dtype != self.frame.dtype or isinstance(frame, np.ndarray) != (self.place is HOST):
            return False
        return bool(frame.flags.carray if self.place is HOST else frame.contiguous)

    def _follow(self, frame: Array) -> None:
        """Move to the stream and the array library of a device frame."""
        if self.place is not HOST and on_gpu(frame):
            frame.queue.wait_for(self.place)
            self.place = frame.queue
