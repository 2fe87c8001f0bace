"""Labelled clips under several conditions, and the subtractors that are scored on them."""

import numpy as np

from gramstream.dmd import BackgroundSubtractor

from .common import requires, requires_data

CLIPS = ("caviar1", "fall", "hall", "highway", "highway1", "office", "pedestrians")
CONDITIONS = ("ordinary", "bands", "lamp", "shake")
METHODS = ("gramstream", "gramstream, static", "MOG2", "KNN")
FIRST_SCORED = 50


def labelled(name):
    """Return a clip's frames, decoded as they are drawn, paired with their labels."""
    from gramstream.cli.frames import open_frames

    folder = requires_data() / "video"
    truth = np.load(folder / f"{name}_truth.npz")["truth"]
    return zip(open_frames(folder / f"{name}.mp4", colour=True), truth, strict=True)


def under(condition, pairs, angle):
    """Yield the pairs under flicker of ``angle`` radians a frame, or shaken by up to 2 pixels."""
    cv2, rng, lamp = requires("cv2"), np.random.default_rng(0), None
    for t, (frame, truth) in enumerate(pairs):
        height, width = truth.shape
        if condition == "shake":
            down, across = rng.integers(0, 5, 2)
            frame, truth = (
                cv2.copyMakeBorder(image, 2, 2, 2, 2, cv2.BORDER_REPLICATE)[down:, across:]
                for image in (frame, truth)
            )
            frame, truth = frame[:height, :width], truth[:height, :width]
        elif condition != "ordinary":
            y, x = np.ogrid[:height, : 3 * width]
            if lamp is None:
                lamp = np.exp(-4 * ((y / height - 0.4) ** 2 + (x // 3 / width - 0.6) ** 2))
                lamp = lamp.astype(np.float32) if condition == "lamp" else np.float32(1)
            wave = np.sin(angle * t + (0.08 * y if condition == "bands" else 0))
            gain = np.float32(0.2 * wave) * lamp + np.float32(0.8)
            frame = (frame.reshape(height, -1) * gain).astype(np.uint8).reshape(frame.shape)
        yield frame, truth


def subtractor(method):
    """Return a function from a frame to its mask. OpenCV's get a median and a closing."""
    if method.startswith("gramstream"):
        return BackgroundSubtractor(periodic=method == "gramstream", device="cpu").apply
    cv2 = requires("cv2")
    model, square = getattr(cv2, f"createBackgroundSubtractor{method}")(), np.ones((5, 5), np.uint8)

    def apply(frame):
        _, objects = cv2.threshold(model.apply(frame), 200, 255, cv2.THRESH_BINARY)
        return cv2.morphologyEx(cv2.medianBlur(objects, 5), cv2.MORPH_CLOSE, square)

    return apply


def f_measure(apply, pairs):
    """Return one F-measure of all frames; 255 is an object, 0 and 50 are not, others unknown."""
    hits = total = 0
    for t, (frame, truth) in enumerate(pairs):
        mask = apply(frame) > 0
        if t >= FIRST_SCORED:
            objects = truth == 255
            hits += np.count_nonzero(mask & objects)
            total += np.count_nonzero(objects) + np.count_nonzero(mask & (objects | (truth <= 50)))
    return 2 * hits / total


def scores(method, condition):
    """Return each clip's F-measure. Flicker runs from 0.4 to 2 radians a frame over the clips."""
    return [
        f_measure(subtractor(method), under(condition, labelled(name), angle))
        for name, angle in zip(CLIPS, np.linspace(0.4, 2, len(CLIPS)), strict=True)
    ]


def street(height, width, count, flicker=False):
    """Return generated colour frames: texture, sensor noise, and five objects that cross it."""
    from scipy import ndimage

    rng, rows = np.random.default_rng(0), np.arange(height)[:, None, None] / height
    coarse = rng.uniform(50, 200, (height // 8 + 1, width // 8 + 1, 3)).astype(np.float32)
    scene = ndimage.uniform_filter(coarse.repeat(8, 0).repeat(8, 1)[:height, :width], (5, 5, 0))
    noise = 2 * rng.standard_normal((height + count, width, 3), np.float32)
    frames, size = [], height // 7
    for t in range(count):
        frame = scene + noise[t : t + height]
        for k, colour in enumerate(
            [(230, 40, 40), (20, 20, 30), (240, 240, 230), (30, 60, 220), 250]
        ):
            left = int((t / count + 0.37 * k) % 1 * (width + size)) - size
            frame[(k + 1) * size : (k + 2) * size, max(left, 0) : left + size] = colour
        if flicker:  # whole periods, so that the frames can loop
            frame *= 0.8 + 0.2 * np.sin(2 * np.pi * (count // 7) * t / count + 19 * rows)
        frames.append(np.clip(frame, 0, 255).astype(np.uint8))
    return frames


if __name__ == "__main__":
    for method in METHODS:
        print(method, {name: f"{np.mean(scores(method, name)):.3f}" for name in CONDITIONS})
