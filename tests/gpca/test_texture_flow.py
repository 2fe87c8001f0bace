"""texture_flow on textures moved along known paths."""

import numpy as np
import pytest
from scipy import ndimage, signal

from gramstream.gpca.flow import texture_flow
from gramstream.gpca.plot_video import plot_flow
from gramstream.reference.video import brightness_flow


def texture(rng, count, shape, grain=1.5):
    """A linear system's output, with no still part."""
    states = signal.lfilter([1], [1, -1.2, 0.8], rng.standard_normal((count, 4)), axis=0)
    images = ndimage.gaussian_filter(rng.standard_normal((4, *shape)), (0, grain, grain))
    return np.tensordot(states, images, 1)


def moved(frames, flow):
    path = np.vstack([[0, 0], flow]).cumsum(axis=0)
    path -= path.mean(axis=0)
    edge = int(abs(path).max()) + 2
    pairs = zip(frames, path, strict=False)
    return np.array(
        [ndimage.shift(f, p[::-1], np.float32)[edge:-edge, edge:-edge] for f, p in pairs]
    )


def error(found, flow):
    return np.hypot(*(found - flow).T).mean()


def test_a_shaking_camera_beats_brightness_constancy(rng):
    flow = rng.normal([0.3, -0.2], 0.4, (23, 2))
    frames = moved(texture(rng, 24, (70, 85)), flow)
    assert error(texture_flow(frames), flow) < min(0.06, error(brightness_flow(frames), flow) / 4)


def test_the_back_ends_agree(move, rng):
    frames = moved(1 + texture(rng, 1, (30, 33)).repeat(6, axis=0), np.full((5, 2), 0.4))
    found = texture_flow(move(frames))
    np.testing.assert_allclose(found, texture_flow(frames, device="cpu"), atol=1e-4)
    np.testing.assert_allclose(found, 0.4, atol=0.06)


@pytest.mark.parametrize("count", [2, 3, 48, 49, 97])
def test_a_rigid_scene_of_any_length(rng, count):
    flow = 0.7 * np.sin(np.arange(count - 1)[:, None] / 3 + [1, 2.5])
    frames = moved(texture(rng, 1, (50, 60)).repeat(count, axis=0), flow)
    assert abs(texture_flow(iter(frames)) - flow).max() < 0.08


def test_a_fast_camera_on_large_frames(rng):
    flow = np.tile([9.0, -5.0], (7, 1))
    frames = moved(texture(rng, 1, (560, 720), 3).repeat(8, axis=0), flow)
    assert error(texture_flow(frames), flow) < 0.1


def test_waves_that_travel_are_not_camera_motion(rng):
    water = ndimage.gaussian_filter(rng.standard_normal((64, 260)), 2)
    frames = np.array([water[:, 3 * t : 3 * t + 80] for t in range(30)])
    frames += 0.7 * ndimage.gaussian_filter(rng.standard_normal((64, 80)), 1)
    assert error(brightness_flow(frames), 0) > 0.4
    assert error(texture_flow(frames), 0) < 0.1


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_units_do_not_matter(rng, scale):
    frames = moved(texture(rng, 12, (40, 40)), np.full((11, 2), 0.2))
    np.testing.assert_allclose(texture_flow(scale * frames), texture_flow(frames), atol=1e-3)


def test_blank_frames_do_not_move():
    flow = texture_flow(np.ones((5, 16, 16)))
    np.testing.assert_array_equal(flow, np.zeros((4, 2)))
    assert len(plot_flow(flow).lines) == 2


def test_refusals(rng):
    frames = rng.random((6, 20, 20))
    with pytest.raises(ValueError, match="at least 2 frames"):
        texture_flow(frames[:1])
    with pytest.raises(ValueError, match="16 pixels"):
        texture_flow(frames[:, :15])
    frames[3, 0, 19] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        texture_flow(frames)


def test_real_textures_halve_the_error_of_brightness_constancy(data):
    flow = np.tile([0.35, -0.2], (39, 1))
    with np.load(data / "textures" / "textures.npz") as clips:
        for clip in clips.values():
            frames = moved(clip, flow)
            assert error(texture_flow(frames), flow) < error(brightness_flow(frames), flow) / 2


def test_a_fast_pan_over_frames_that_do_not_resemble_their_neighbours(rng):
    scenes = np.tensordot(rng.standard_normal((20, 3)), rng.standard_normal((3, 70, 120)), 1)
    frames = [scene[t : t + 50, 40 - 2 * t : 110 - 2 * t] for t, scene in enumerate(scenes)]
    assert error(texture_flow(frames), [2, -1]) < 0.05
