"""Live background subtraction."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from gramstream.dmd.background_modes import FIRST_FIT, PeriodicModes
from gramstream.kernels.background.levels import Levels
from gramstream.kernels.background.scene import Scene
from gramstream.kernels.checkpoint import Checkpointed
from gramstream.kernels.checks import integer, positive
from gramstream.kernels.places import (
    HOST,
    Array,
    Device,
    as_array,
    as_out,
    check_device,
    choose_place,
    output,
    place_of,
)
from gramstream.kernels.threads import uninterrupted

LONGEST_WINDOW = 256
LARGEST_SHAKE = 32
MOST_PATIENCE = 10_000_000  # counts are exact in float32
BYTES_A_PIXEL = 60  # that the kernels read and write for a frame
OPTIONS = ("threshold", "shadows", "patience", "periodic", "window", "shake", "levels", "device")


class BackgroundSubtractor(Checkpointed):
    """Finds the foreground of a fixed camera's video, one frame at a time.

    The background is a streaming DMD model: a static mode at full resolution, times the periodic
    modes that flicker and blinking lights give on a grid of cells. Time a frame is linear in its
    pixels. Memory is about 30 bytes an 8-bit pixel plus 10 MB, however long the video.

    Parameters
    ----------
    threshold : float
        Scales every threshold. Lower values find fainter objects, and more noise.
    shadows : bool, optional
        Count as background what only darkens it, down to about 40% of its brightness, unless it
        is even and sharply outlined. By default only in colour, where a tint reveals objects.
    patience : int
        Frames after which an object that stays in one place joins the background.
    periodic : bool
        Model periodic light. Without it the background is the static mode alone.
    window : int
        Frames in the DMD's window, from 16 to 256. Periods up to half of it are found.
    shake : int, optional
        Pixels of camera shake to cancel, up to 32; by default 4 to 8, with the frame's size.
    levels : (float, float), optional
        The values of black and white. By default 0, and the first of 1, 255 or a power of two
        that holds the frames so far; or a narrow range around deep data such as thermal images.
    device : {"auto", "cpu", "cuda"}
        ``"auto"`` keeps device frames on their GPU, and sends large host ones to a GPU.

    Examples
    --------
    >>> subtractor = BackgroundSubtractor()
    >>> frame = np.full((48, 64, 3), 90, np.uint8)
    >>> int(subtractor.apply(frame).max())
    0
    >>> frame[10:30, 20:40] = 200
    >>> mask = subtractor.apply(frame)
    >>> int(mask[20, 30]), int(mask[40, 10]), int(subtractor.background[20, 30, 0])
    (255, 0, 90)
    """

    def __init__(
        self,
        *,
        threshold: float = 1.0,
        shadows: bool | None = None,
        patience: int = 1800,
        periodic: bool = True,
        window: int = 64,
        shake: int | None = None,
        levels: Levels | None = None,
        device: Device = "auto",
    ) -> None:
        self.threshold = positive(threshold, "threshold")
        if not 0.01 <= self.threshold <= 100:
            raise ValueError(f"threshold must be from 0.01 to 100, not {threshold}")
        self.shadows = None if shadows is None else _flag(shadows, "shadows")
        self.periodic = _flag(periodic, "periodic")
        self.patience = _within(patience, "patience", 1, MOST_PATIENCE)
        self.window = _within(window, "window", FIRST_FIT, LONGEST_WINDOW)
        self.shake = None if shake is None else _within(shake, "shake", 0, LARGEST_SHAKE)
        self.levels = None if levels is None else _levels(levels)
        check_device(device)
        self.device = device
        self.reset()

    def reset(self) -> None:
        """Forget the background, and the frames' shape and type."""
        self._scene: Scene | None = None
        self._shape: tuple[int, ...] = ()
        self._modes = PeriodicModes()

    def apply(self, frame: Any, out: Any = None) -> Any:
        """Return the ``(height, width)`` uint8 mask of a frame: 255 on objects, and else 0.

        ``frame`` is ``(height, width)``, or has one or three channels last, in any order of
        colours. A device frame gives a device mask. ``out`` is a C-ordered array to fill instead
        of a new one. A refused frame leaves the model as it was.
        """
        frame, target = as_array(frame, "frame"), as_out(out)
        scene = self._scene_for(frame)
        if target is not None:
            _check_out(target, frame)
        with uninterrupted():
            ready = scene.take(frame if frame.ndim == 3 else frame[:, :, None], self.levels)
            self._scene, self._shape, place = scene, frame.shape, scene.place
            direct = target is not None and isinstance(target, np.ndarray) == (place is HOST)
            mask = place.put(target) if direct else place.result(frame.shape[:2], np.uint8)
            scene.subtract(ready, self, mask)
            if self.periodic:
                self._modes.update(scene)
        if target is None:
            return place.export(mask)
        if not direct:
            place_of(target).copy(mask, target)
        elif place is not HOST:
            target.queue.wait_for(place)
        return out

    @property
    def count(self) -> int:
        """The number of frames taken in."""
        return 0 if self._scene is None else self._scene.count

    @property
    def background(self) -> Any:
        """The last frame without its objects, lit as that frame was, in its shape and type."""
        return self._picture(Scene.background)

    @property
    def foreground(self) -> Any:
        """The last frame where its mask is set, and zero elsewhere."""
        return self._picture(Scene.foreground)

    @property
    def frequency(self) -> np.ndarray:
        """The cycles a frame of the periodic modes, strongest first; empty if there are none."""
        return self._modes.angles / (2 * np.pi)

    @property
    def levels_used(self) -> Levels:
        """The values that stood for black and white in the last frame."""
        return self._started().levels

    def _started(self) -> Scene:
        if self._scene is None:
            raise ValueError("there is no result before the first frame; call apply")
        return self._scene

    def _picture(self, draw: Any) -> Any:
        scene = self._started()
        picture = scene.place.result(self._shape, scene.frame.dtype)
        draw(scene, picture.reshape(scene.shape))
        return scene.place.export(picture)

    def _scene_for(self, frame: Array) -> Scene:
        """Return the scene that ``frame`` fits, which is new for the first."""
        if self._scene is None:
            _check_first(frame, self.levels)
            work = BYTES_A_PIXEL * frame.shape[0] * frame.shape[1]
            return self._new_scene(choose_place(self.device, frame, work), frame.shape, frame.dtype)
        if frame.shape != self._shape:
            raise ValueError(
                f"the frame size changed from {self._shape} to {frame.shape} at frame "
                f"{self.count}; call reset() to start again"
            )
        if frame.dtype != self._scene.dtype:
            raise TypeError(f"the frames' type changed from {self._scene.dtype} to {frame.dtype}")
        return self._scene

    def _new_scene(self, place: Any, shape: tuple[int, ...], dtype: Any) -> Scene:
        return Scene(place, (*shape, 1)[:3], dtype, self.window, self.shake)

    def _state(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in OPTIONS}
        if (scene := self._scene) is not None:
            state |= {"scene": scene.saved(), "shape": self._shape, "dtype": scene.dtype.str}
            state |= {"angles": self._modes.angles, "grace": self._modes.grace}
            if self.device == "auto":  # resume on the same back end where there is one
                state["resume"] = {"device": scene.place.name}
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        BackgroundSubtractor.__init__(self, **{name: state[name] for name in OPTIONS})
        if "scene" in state:
            place = choose_place(state.get("resume", state)["device"], None)
            self._shape = tuple(state["shape"])
            self._scene = self._new_scene(place, self._shape, state["dtype"])
            self._scene.restore(state["scene"])
            self._modes.angles, self._modes.grace = state["angles"], state["grace"]


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _within(value: Any, name: str, least: int, most: int) -> int:
    if integer(value, name, least) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value}")
    return int(value)


def _levels(levels: Any) -> Levels:
    if np.shape(levels) != (2,) or not all(isinstance(level, numbers.Real) for level in levels):
        raise TypeError(f"levels must be two numbers, black and white, not {levels!r}")
    black, white = map(float, levels)
    if not 0 < white - black < math.inf:
        raise ValueError(f"levels must be finite, with black below white, not {levels!r}")
    return black, white


def _check_first(frame: Array, levels: Levels | None) -> None:
    if frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,)) or not frame.size:
        raise ValueError(
            "a frame must be (height, width), or (height, width, channels) with 1 or 3 channels, "
            f"not {frame.shape}"
        )
    if frame.dtype.kind not in "uif":
        raise TypeError(f"a frame must hold integers or real numbers, not {frame.dtype}")
    if levels and frame.dtype.kind != "f":
        limits = np.iinfo(frame.dtype)
        if levels[0] < limits.min or levels[1] > limits.max:
            raise ValueError(f"levels {levels} lie outside the range of {frame.dtype}")


def _check_out(out: Array, frame: Array) -> None:
    output(place_of(frame), out, frame.shape[:2], np.uint8)
    if not (out.flags.c_contiguous if isinstance(out, np.ndarray) else out.contiguous):
        raise ValueError("out must be C-ordered and contiguous")
