"""Background subtraction: accuracy and speed beside OpenCV's MOG2."""

import itertools
import statistics
import time

import numpy as np

from gramstream.dmd import BackgroundSubtractor

from . import background_scenes as scenes
from .common import (
    EMULATED,
    Row,
    gpu_seconds,
    peak_bytes,
    requires,
    requires_data,
    requires_gpu,
    to_gpu,
)

LOOP = 80  # frames; longer than the window, so that objects do not recur within it
DEEP = ("float32", "uint16")


class Accuracy:
    """``python -m benchmarks.background_scenes`` scores the peers too."""

    params = [scenes.CONDITIONS]
    param_names = ["condition"]

    def setup(self, condition):
        requires_data()

    def track_mean_f_measure(self, condition):
        return statistics.mean(scenes.scores("gramstream", condition))

    track_mean_f_measure.unit = "F-measure"


def footage(size, variant):
    """Return generated frames, or a labelled clip's at this size."""
    width, height = map(int, size.split("x"))
    if variant == "highway":
        pairs = itertools.islice(scenes.labelled("highway"), 700, 700 + LOOP)
        return [requires("cv2").resize(frame, (width, height)) for frame, _ in pairs]
    frames = scenes.street(height, width, LOOP, variant == "flicker")
    if variant in ("grey", "uint16"):
        frames = [frame[..., 1].copy() for frame in frames]
    return [frame.astype(variant) for frame in frames] if variant in DEEP else frames


def mean_seconds(apply, frames):
    """Return the mean time a frame, so that the fits every 16 frames count."""
    start = time.perf_counter()
    for frame in frames:
        apply(frame)
    return (time.perf_counter() - start) / len(frames)


class Speed:
    """MOG2's time, without any clean-up, over ours. The two take turns, and settle first."""

    params = [
        [
            *("33x24", "83x61", "160x120", "320x240", "647x483", "1280x720", "1920x1080"),
            *("3840x2160 grey", "320x240 highway", "1280x720 highway", "320x240 flicker"),
            *(f"647x483 {variant}" for variant in ("grey", *DEEP, "flicker", "background")),
        ]
    ]
    param_names = ["frames"]

    def track_times_mog2(self, case):
        size, _, variant = case.partition(" ")
        frames, subtractor = footage(size, variant), BackgroundSubtractor(device="cpu")
        peer = requires("cv2").createBackgroundSubtractorMOG2()

        def theirs(frame):
            return peer.apply(frame), variant == "background" and peer.getBackgroundImage()

        def ours(frame):
            return subtractor.apply(frame), variant == "background" and subtractor.background

        parts = [frames[start : start + 16] for start in range(0, LOOP, 16)]
        parts *= 2 if frames[0].size < 4e6 else 1
        ratios = [mean_seconds(theirs, part) / mean_seconds(ours, part) for part in parts]
        return statistics.median(ratios[len(ratios) // 2 :])

    track_times_mog2.unit = "ratio"


class Growth:
    params = [[60, 600]]
    param_names = ["frames"]

    def setup(self, frames):
        self.frames = scenes.street(720, 1280, 60) * (frames // 60)
        mean_seconds(BackgroundSubtractor(device="cpu").apply, self.frames[:20])

    def track_seconds_a_frame(self, _):
        return mean_seconds(BackgroundSubtractor(device="cpu").apply, self.frames)

    def track_peak_memory(self, _):
        return peak_bytes(lambda: self.track_seconds_a_frame(_))

    track_seconds_a_frame.unit, track_peak_memory.unit = "seconds", "bytes"


def gpu_rate(flicker):
    """Return the 4K frames a second of a settled model, with frames and masks on the device."""
    height, width, count = (48, 64, 21) if EMULATED else (2160, 3840, LOOP)
    frames = [to_gpu(frame) for frame in scenes.street(height, width, count, flicker)]
    subtractor, mask = BackgroundSubtractor(), to_gpu(np.zeros((height, width), np.uint8))
    for frame in frames:
        subtractor.apply(frame, out=mask)
    coming = itertools.cycle(frames)
    return 1 / gpu_seconds(lambda: subtractor.apply(next(coming), out=mask), LOOP)


class Gpu:
    params = [False, True]
    param_names = ["flicker"]
    timeout = 600

    def setup(self, flicker):
        requires_gpu()

    def track_4k_frames_a_second(self, flicker):
        return gpu_rate(flicker)

    track_4k_frames_a_second.unit = "frames a second"


def gpu_rows(copy_bytes_a_second):
    yield Row("Background subtraction, colour 4K", gpu_rate(False), "frames/s", 1000)
    yield Row("Background subtraction, colour 4K, flickering", gpu_rate(True), "frames/s", 1000)
