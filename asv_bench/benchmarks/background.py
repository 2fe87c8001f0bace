"""Background subtraction: accuracy and speed beside OpenCV's MOG2 and KNN."""

import itertools
import statistics
import time

import numpy as np

from gramstream.dmd import BackgroundSubtractor

from . import background_scenes as scenes
from .common import EMULATED, Row, gpu_seconds, requires, requires_data, requires_gpu, to_gpu

SIZES = {"240p": (240, 320), "720p": (720, 1280), "1080p": (1080, 1920)}
LOOP = 80  # frames; longer than the window, so that objects do not recur within it


class Accuracy:
    params = [scenes.METHODS, scenes.CONDITIONS]
    param_names = ["method", "condition"]
    timeout = 600

    def setup(self, method, condition):
        requires_data()
        scenes.subtractor(method)

    def track_mean_f_measure(self, method, condition):
        return statistics.mean(scenes.scores(method, condition))

    track_mean_f_measure.unit = "F-measure"


def footage(content, size):
    height, width = SIZES[size]
    if content != "highway":
        return scenes.street(height, width, LOOP, flicker=content == "flicker")
    cv2, pairs = requires("cv2"), itertools.islice(scenes.labelled("highway"), 700, 700 + LOOP)
    return [cv2.resize(frame, (width, height)) for frame, _ in pairs]


def mean_seconds(apply, frames):
    """Return the mean time a frame, so that the fits every 16 frames count."""
    start = time.perf_counter()
    for frame in frames:
        apply(frame)
    return (time.perf_counter() - start) / len(frames)


def ratio(frames, peer):
    """Return the peer's time, without any clean-up, over ours. The two take turns."""
    theirs = getattr(requires("cv2"), f"createBackgroundSubtractor{peer}")().apply
    ours, ratios = BackgroundSubtractor(device="cpu").apply, []
    for _ in range(2):
        for start in range(0, LOOP, 16):
            part = frames[start : start + 16]
            ratios.append(mean_seconds(theirs, part) / mean_seconds(ours, part))
    return statistics.median(ratios[len(ratios) // 2 :])


class Speed:
    params = [["highway", "street", "flicker"], list(SIZES)]
    param_names = ["content", "size"]
    timeout = 300

    def setup(self, content, size):
        self.frames = footage(content, size)

    def track_times_mog2(self, content, size):
        return ratio(self.frames, "MOG2")

    def track_times_knn(self, content, size):
        return ratio(self.frames, "KNN")

    def track_frames_a_second(self, content, size):
        apply = BackgroundSubtractor(device="cpu").apply
        mean_seconds(apply, self.frames)
        return 1 / mean_seconds(apply, self.frames)

    track_times_mog2.unit = track_times_knn.unit = "times"
    track_frames_a_second.unit = "frames a second"


class Memory:
    params = [100, 1000]
    param_names = ["frames"]
    timeout = 300

    def peakmem_1080p(self, frames):
        subtractor, scene = BackgroundSubtractor(device="cpu"), scenes.street(1080, 1920, 4)
        for t in range(frames):
            subtractor.apply(scene[t % len(scene)])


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
