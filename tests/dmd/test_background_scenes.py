"""What BackgroundSubtractor makes of light, objects and time."""

import numpy as np
import pytest
from scipy import ndimage

from gramstream.dmd import BackgroundSubtractor

Y, X = np.mgrid[:96, :128, :1][:2]
PATCH = np.s_[13:37, 50:74]
NOISE = np.random.default_rng(0).normal(0, 2, (96 + 200, 128, 3)).astype(np.float32)


def texture(seed):
    rng = np.random.default_rng(seed)
    colour = ndimage.gaussian_filter(rng.standard_normal((96, 128, 3)), (8, 8, 0))
    return (
        120 + 400 * colour + 40 * ndimage.gaussian_filter(rng.standard_normal(Y.shape), (1, 1, 0))
    )


ROOM, YARD, WALL = texture(1), texture(2), np.full((96, 128, 3), 120.0)


def painted(scene, colour, where=PATCH):
    scene = scene.copy()
    scene[where] = colour
    return scene


def watch(scene, count, **options):
    """Return each frame's masks, and the truth of a red square that crosses ``scene(t)``."""
    subtractor, rng = BackgroundSubtractor(**options), np.random.default_rng(0)
    masks, truths = np.zeros((2, count, 96, 128), bool)
    for t in range(count):
        left = 2 * t % 180 - 24
        truths[t, 62:86, max(left, 0) : max(left + 24, 0)] = True
        frame = painted(scene(t), (240, 60, 60), truths[t]) + NOISE[rng.integers(200) :][:96]
        masks[t] = subtractor.apply(np.clip(frame, 0, 255).astype(np.uint8))
    return masks, truths


def f_measure(masks, truths):
    return 2 * (masks & truths).sum() / (masks.sum() + truths.sum())


def flicker(t):
    return 0.8 + 0.2 * np.sin(t + 0.1 * Y)


# Each scene, and the frame from which its masks have to be right.
SCENES = {
    "plain": (lambda t: ROOM, 0),
    "an object as bright as a blank wall": (lambda t: WALL, 0),
    "cut": (lambda t: ROOM if t < 100 else YARD, 115),
    "lights on": (lambda t: ROOM * (0.4 if t < 100 else 1), 100),
    "uneven lights on": (lambda t: ROOM * (0.3 + X / 256 if t < 100 else 1), 115),
    "a pool of light": (lambda t: ROOM * (1 + (t > 99) * np.exp(-(X**2 + Y**2) / 2000) / 2), 160),
    "dawn": (lambda t: ROOM * (0.5 + t / 400), 0),
    "black frames": (lambda t: ROOM * (not 100 <= t < 130), 150),
    "one black frame": (lambda t: ROOM * (t != 100), 101),
    "black start": (lambda t: ROOM * (t > 60), 90),
    "an object leaves at once": (lambda t: painted(ROOM, (30, 200, 30)) if t < 3 else ROOM, 30),
    "an object leaves late": (lambda t: painted(ROOM, (30, 200, 30)) if t < 100 else ROOM, 130),
    "an object leaves a wall": (lambda t: painted(WALL, 20) if t < 100 else WALL, 130),
    "a shadow": (lambda t: ROOM * (1 - (t > 50) * np.exp(-(X**2 + Y**2) / 2000) / 3), 0),
    "rolling bands": (lambda t: ROOM * flicker(t), 50),
    "flicker begins": (lambda t: ROOM * (flicker(t) if t > 60 else 1), 180),
    "flicker ends": (lambda t: ROOM * (flicker(t) if t < 60 else 1), 180),
    "a light pulses": (lambda t: painted(ROOM, 130 + 110 * np.sin(0.7 * t)), 50),
    **{
        f"a light blinks every {period}": (
            lambda t, period=period: (
                painted(ROOM, (255, 240, 40)) if t % period < period / 2 else ROOM
            ),
            90,
        )
        for period in (2, 7, 12.7, 30)
    },
}


@pytest.mark.parametrize("name", SCENES)
def test_only_the_moving_object_is_foreground(name):
    scene, settled = SCENES[name]
    masks, truths = watch(scene, settled + 100)
    assert f_measure(masks[settled:], truths[settled:]) > 0.9


@pytest.mark.parametrize("name", ["a light pulses", "a light blinks every 7"])
def test_lights_need_the_periodic_modes(name):
    masks, _ = watch(SCENES[name][0], 150, periodic=False)
    assert masks[50:, :50].sum() > 5000
    assert watch(SCENES[name][0], 150)[0][50:, :50].sum() < 500


def test_an_object_at_rest_stays_until_patience_ends():
    masks, _ = watch(lambda t: painted(ROOM, (30, 200, 30)) if t >= 10 else ROOM, 330, patience=300)
    assert masks[10:310, 15:35, 52:72].all()
    assert not masks[315:, :50].any()


def test_the_modes_run_on_under_an_object_at_rest():
    masks, truths = watch(
        lambda t: (painted(ROOM, (30, 200, 30)) if 80 <= t < 400 else ROOM) * flicker(t), 440
    )
    assert masks[80:400, 15:35, 52:72].mean() > 0.99
    assert f_measure(masks[400:], truths[400:]) > 0.9


def test_dark_objects_are_found_in_grey():
    subtractor = BackgroundSubtractor()
    subtractor.apply(WALL[..., 0])
    assert subtractor.apply(painted(WALL, 85)[..., 0])[15:35, 52:72].all()


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize(
    ("scene", "level"), [(WALL, 70), (WALL, 85), (WALL + X / 2, 80), (ROOM[..., :1] + 0 * WALL, 45)]
)
@pytest.mark.parametrize("shape", [np.hypot(Y - 45, X - 61) < 19, abs(X - 50) < 13])
def test_plain_dark_objects_are_no_shadows(scene, level, shape, noise):
    subtractor, shape = BackgroundSubtractor(), shape[..., 0]
    for t in range(12):
        truth = np.roll(shape, 3 * t, 1) & (t > 8)
        frame = painted(scene, level, truth) + noise * NOISE[t : t + 96]
        mask = subtractor.apply(frame.astype(np.uint8)) > 0
        assert f_measure(mask, truth) > 0.93 if t > 8 else not mask.any()


@pytest.mark.parametrize("cause", ["soft", "textured", "cast"])
def test_shadows_stay_background(cause):
    scene, subtractor = ROOM if cause == "textured" else WALL, BackgroundSubtractor()
    shade = painted(np.ones(Y.shape), 0.6)
    frame = scene * (ndimage.gaussian_filter(shade, (2, 2, 0)) if cause == "soft" else shade)
    if cause == "cast":
        frame[37:70, 46:78] = 250
    for _ in range(10):
        subtractor.apply(scene.astype(np.uint8))
    assert not subtractor.apply(frame.astype(np.uint8))[19:30, 56:68].any()


def test_small_objects_keep_their_outline():
    subtractor, truth = BackgroundSubtractor(), painted(0 * Y[..., 0], 1, np.s_[41:49, 21:29]) > 0
    for _ in range(10):
        subtractor.apply(WALL.astype(np.uint8))
    assert f_measure(subtractor.apply(painted(WALL, 220, truth).astype(np.uint8)) > 0, truth) > 0.9


def test_a_dim_scene_keeps_its_objects():
    subtractor = BackgroundSubtractor()
    for t in range(30):
        mask = subtractor.apply(painted(WALL / 4, 30 + 8 * (t == 29)).astype(np.uint8))
    assert mask[15:35, 52:72].all()


def test_shake_is_cancelled(rng):
    subtractor, scene = BackgroundSubtractor(), np.clip(ROOM, 0, 255).astype(np.uint8)
    for t in range(60):
        down, across = rng.integers(0, 5, 2)
        view = np.s_[down : down + 90, across : across + 120]
        truth = painted(np.zeros((96, 128), bool), t >= 20)[view]
        mask = subtractor.apply(painted(scene[view], (240, 60, 60), truth)) > 0
        assert mask[ndimage.binary_erosion(truth, iterations=2)].all()
        assert not mask[~ndimage.binary_dilation(truth, iterations=2)].any()
        assert np.median(np.abs(subtractor.background - scene[view].astype(int))) <= 1


def test_an_object_on_a_blank_wall_is_not_taken_for_shake():
    subtractor = BackgroundSubtractor()
    for t in range(30):
        subtractor.apply(painted(WALL, YARD[:24, :24], np.s_[30:54, t : t + 24]))
        assert not subtractor._scene.state.status[:2].any()


def test_a_frozen_feed_resumes():
    subtractor = BackgroundSubtractor()
    frames = [np.clip(ROOM + NOISE[t : t + 96], 0, 255).astype(np.uint8) for t in range(40)]
    for frame in [*frames, *[frames[-1]] * 600, *frames]:
        assert not subtractor.apply(frame).any()
    assert subtractor.apply(painted(frames[0], 250))[15:35, 52:72].all()


def test_fifty_thousand_frames_do_not_drift(rng):
    scene, noise = ROOM[:24, :32].astype(np.float32), NOISE[:, :32] + np.float32(0.5)
    subtractor, errors = BackgroundSubtractor(window=32, shake=0), []
    lights = np.float32(0.8 + 0.2 * np.sin(0.9 * np.arange(50_000)))
    for t, start in enumerate(rng.integers(200, size=len(lights))):
        clean = scene * lights[t]
        passing = t % 500 >= 480
        frame = painted(clean, 250, np.s_[4:18, 8:22]) if passing else clean
        mask = subtractor.apply((frame + noise[start : start + 24]).astype(np.uint8))
        if t % 500 in (400, 499):
            assert mask[6:16, 10:20].all() if passing else not mask.any()
        if t % 500 == 400:
            errors.append(np.abs(subtractor.background - clean).mean())
    assert max(errors) < 2.5
    assert np.mean(errors[-20:]) < np.mean(errors[:20]) + 0.3
    np.testing.assert_allclose(subtractor.frequency[0], 0.9 / (2 * np.pi), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "bands", "least"),
    [("hall", 0, 0.93), ("fall", 0, 0.92), ("highway1", 0, 0.85), ("caviar1", 0.2, 0.88)],
)
def test_labelled_clips(name, bands, least, data):
    from gramstream.cli.frames import open_frames

    truth = np.load(data / "video" / f"{name}_truth.npz")["truth"]
    subtractor, rows = BackgroundSubtractor(), np.arange(truth.shape[1])[:, None]
    masks = np.zeros(truth.shape, bool)
    for t, frame in enumerate(open_frames(data / "video" / f"{name}.mp4", colour=True)):
        if bands:
            light = np.float32(1 - bands + bands * np.sin(2 * t + 0.08 * rows))
            frame = (frame.reshape(len(rows), -1) * light).astype(np.uint8).reshape(frame.shape)
        masks[t] = subtractor.apply(frame)
    known = (truth == 255) | (truth <= 50)
    assert f_measure((masks & known)[50:], truth[50:] == 255) > least
