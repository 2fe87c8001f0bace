"""Dynamic textures, their segmentation, camera flow and shots: accuracy, speed and memory."""

import functools
import itertools

import numpy as np

from gramstream.gpca.dynamic_texture import DynamicTexture
from gramstream.gpca.flow import texture_flow
from gramstream.gpca.shots import segment_shots
from gramstream.gpca.texture_segmenter import TextureSegmenter
from gramstream.gpca.textures import segment_textures
from gramstream.reference.video import brightness_flow

from . import common
from . import texture_scenes as scenes


def two_textures(count, height, width):
    shape = count, height, width
    left = np.arange(width) < width // 2
    return np.where(left, scenes.oscillator(0.4, shape), scenes.oscillator(1.2, shape, seed=1))


def streaming(frames, **options):
    """Return a function that feeds the next of ``frames`` to a segmenter that is under way."""
    segmenter, source = TextureSegmenter(**options), itertools.cycle(frames)
    for frame in itertools.islice(source, 8):
        segmenter.apply(frame)
    return lambda: segmenter.apply(next(source))


def farneback(frames):
    """Return the median of OpenCV's dense flow, with the settings of its tutorial."""
    cv2 = common.requires("cv2")
    pairs = itertools.pairwise(frames.clip(0, 255).astype(np.uint8))
    fields = (cv2.calcOpticalFlowFarneback(*pair, None, 0.5, 3, 15, 3, 5, 1.2, 0) for pair in pairs)
    return np.array([np.median(field, axis=(0, 1)) for field in fields])


class StillAccuracy:
    params, param_names = ["energy", "gpca", "recursive"], ["method"]
    unit, timeout = "% of pixels", 600

    def setup(self, method):
        self.clips = scenes.load_clips(common.requires_data())

    def track_right(self, method):
        cases = scenes.composites(self.clips, scenes.STILL_MASKS)
        return 100 * np.mean(
            [scenes.accuracy(segment_textures(f, 2, method=method), mask) for f, mask in cases]
        )


class MovingAccuracy:
    CASES = {
        "two": {"n_textures": 2},
        "any number": {},
        "recursive": {"n_textures": 2, "method": "recursive"},
    }
    params, param_names = list(CASES), ["case"]
    unit, timeout = "% of pixels", 600

    def setup(self, case):
        self.clips = scenes.load_clips(common.requires_data())

    def track_right(self, case):
        scores = []
        for frames, mask in scenes.composites(self.clips, scenes.MOVING_MASKS):
            labels = np.array(list(map(TextureSegmenter(**self.CASES[case]).apply, frames)))
            scores.append(scenes.accuracy(labels[10:], mask[10:]))
        return 100 * np.mean(scores)


class FlowError:
    params = ["boiling_water", "flag2", "flame", "fountain"], ["ours", "brightness", "farneback"]
    param_names = ["clip", "method"]
    unit = "pixels a frame"

    def setup(self, clip, method):
        self.clip = scenes.load_clips(common.requires_data())[clip]
        if method == "farneback":
            common.requires("cv2")

    def track_error(self, clip, method):
        flow = {"ours": texture_flow, "brightness": brightness_flow, "farneback": farneback}[method]
        paths = scenes.camera_paths().values()
        return np.mean([scenes.flow_error(flow(scenes.moved(self.clip, p)), p) for p in paths])


class Speed:
    params, param_names = ["128x96", "640x480", "1920x1080"], ["size"]
    timeout = 300

    def setup(self, size):
        width, height = map(int, size.split("x"))
        self.frames = two_textures(48, height, width)
        self.step = streaming(self.frames, device="cpu")

    def time_segmenter_frame(self, size):
        self.step()

    def time_segment_textures(self, size):
        segment_textures(self.frames, 2, device="cpu")

    def time_flow(self, size):
        texture_flow(self.frames, device="cpu")

    def time_shots(self, size):
        segment_shots(self.frames, device="cpu")

    def time_fit(self, size):
        DynamicTexture(10, device="cpu").fit(self.frames)


class Memory:
    """The peak should not grow with the length of the stream."""

    params, param_names = [100, 1000], ["frames"]

    def setup(self, count):
        self.frames = itertools.islice(itertools.cycle(two_textures(12, 480, 640)), count)

    def peakmem_segmenter(self, count):
        segmenter = TextureSegmenter(device="cpu")
        for frame in self.frames:
            segmenter.apply(frame)

    def peakmem_shots(self, count):
        segment_shots(self.frames, device="cpu")


def gpu_rows(copy_rate):
    """Yield the speed of each kernel as a share of a copy's, and of the segmenter as a whole."""
    from gramstream.kernels import textures
    from gramstream.kernels.places import as_array

    clip = two_textures(*((6, 24, 32) if common.EMULATED else (48, 1080, 1920)))
    frames = as_array(common.to_gpu(clip), "frames")
    place, (count, *shape) = frames.queue, frames.shape
    grey, grid = textures.cell_means(place, frames, 1), textures.grid_shape(shape, 5)
    thumbnails, contrast = (
        textures.cell_means(place, frames, 32),
        textures.local_contrast(place, grey),
    )
    energies = place.empty((textures.N_FILTERS, *grid), np.float32)
    labels, samples = place.empty(shape, np.int32), place.empty((3, *grey.shape), np.float32)
    scores, shifts = np.ones((2, *textures.grid_shape(shape, 25))), np.full((count, 2), 0.3)
    work = {
        "cell_means": (frames.nbytes, frames, 32, thumbnails),
        "change_energy": (5 * grey[0].nbytes, grey[:5], 4, 5, energies),
        "paint_labels": (labels.nbytes, scores, np.arange(2), 25, labels),
        "local_contrast": (2 * grey.nbytes, grey, contrast),
        "shifted_gradients": (4 * grey.nbytes, grey, shifts, 1, samples),
    }
    for name, (size, *args) in work.items():
        seconds = common.gpu_seconds(functools.partial(getattr(textures, name), place, *args))
        yield common.Row(f"{name}, 1080p", 100 * size / seconds / copy_rate, "% of copy rate")
    step = streaming([frames[t] for t in range(count)])
    yield common.Row("TextureSegmenter, 1080p", 1 / common.gpu_seconds(step), "frames/s")
