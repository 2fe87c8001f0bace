"""segment_shots on generated edits and on real footage."""

import numpy as np
import pytest
from scipy import ndimage

from gramstream.cli.frames import open_frames
from gramstream.gpca.plot_video import plot_shots
from gramstream.gpca.shots import segment_shots, shot_novelty
from gramstream.reference import video as plain


def film(rng, lengths, speed=1):
    """Shots that each pan over a scene of their own."""
    frames = []
    for length in lengths:
        scene = ndimage.gaussian_filter(rng.standard_normal((37, 50 + speed * length)), 2)
        frames += [scene[:, speed * t : speed * t + 50] for t in range(length)]
    noise = rng.standard_normal((len(frames), 37, 50))
    return (120 + 200 * np.array(frames) + noise).clip(0, 255).astype(np.uint8)


def test_novelty_matches_the_reference(move, rng):
    frames = film(rng, [7, 9]).repeat(2, axis=1).repeat(2, axis=2)
    np.testing.assert_allclose(shot_novelty(move(frames)), plain.shot_novelty(frames, 2), 1e-5)


@pytest.mark.parametrize(
    "lengths", [[1], [2], [1, 1], [3, 3], [1, 30, 1], [20, 7, 7, 20], [250, 6, 300, 9], [256, 20]]
)
def test_cuts_are_exact(rng, lengths):
    frames, starts = film(rng, lengths), np.cumsum([0, *lengths[:-1]])
    np.testing.assert_array_equal(segment_shots(frames), starts)
    np.testing.assert_array_equal(shot_novelty(iter(frames)), shot_novelty(frames))


@pytest.mark.parametrize("seed", range(8))
def test_random_edits(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(8, 40, 6)
    frames = film(rng, lengths) * 10.0 ** rng.integers(-20, 20)
    np.testing.assert_array_equal(segment_shots(frames), np.cumsum([0, *lengths[:-1]]))


def test_flashes_exposure_repeats_and_fast_motion_are_not_cuts(rng):
    frames = film(rng, [60], speed=0)
    frames[10], frames[20:22], frames[40:] = 255, 0, frames[40:] // 2
    fast = film(rng, [40], speed=6)
    for clip in frames, fast, fast.repeat(3, axis=0), rng.random((99, 20, 20)), 0 * frames:
        np.testing.assert_array_equal(segment_shots(clip), [0])


def test_black_is_a_shot_of_its_own(rng):
    frames = film(rng, [20, 20, 20])
    frames[20:40] = 0
    np.testing.assert_array_equal(starts := segment_shots(frames), [0, 20, 40])
    marks = plot_shots(shot_novelty(frames), starts).lines[1]
    np.testing.assert_array_equal(marks.get_xdata(), [20, 40])


def test_refusals():
    frames = np.ones((300, 4, 4))
    frames[270, 3, 3] = np.nan
    with pytest.raises(ValueError, match="frame 270 holds NaN"):
        segment_shots(frames)
    with pytest.raises(ValueError, match="no frames"):
        segment_shots(frames[:0])
    with pytest.raises(ValueError, match="threshold"):
        segment_shots(frames, threshold=0)


def test_real_cuts(data):
    frames = open_frames(data / "shots" / "bikes.mp4", colour=True)
    np.testing.assert_array_equal(segment_shots(frames), [0, 30, 76, 137, 187, 242])


def test_fixed_cameras_have_no_cuts(data):
    with np.load(data / "textures" / "textures.npz") as textures:
        clips = [open_frames(path, colour=False) for path in (data / "video").glob("*.mp4")]
        for clip in *clips, *textures.values():
            np.testing.assert_array_equal(segment_shots(clip), [0])
