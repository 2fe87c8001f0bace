"""segment_textures and TextureSegmenter, on generated textures and on composites of real ones."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import ndimage, signal
from sklearn.metrics import adjusted_rand_score

from gramstream.gpca.plot_video import overlay, plot_textures
from gramstream.gpca.texture_segmenter import TextureSegmenter
from gramstream.gpca.textures import segment_textures
from gramstream.reference import video as plain

T, Y, X = np.ogrid[:60, :61, :83]
DISC = ((Y - 30) ** 2 + (X - 45) ** 2 < 20**2)[0]


def scene(truth, angles=(0.4, 1.2, 2.2), shape=(60, 61, 83)):
    """Textures of equal variance and grain, over a still picture that tells nothing."""
    rng, textures = np.random.default_rng(1), []
    for angle in angles:
        noise = ndimage.gaussian_filter(rng.standard_normal(shape), (0, 0.7, 0.7))
        frames = signal.lfilter([1], [1, -1.8 * np.cos(angle), 0.81], noise, axis=0)
        textures.append(frames / frames.std())
    frames = 20 * np.choose(np.asarray(truth, int), textures) + rng.uniform(90, 160, shape[1:])
    return frames.clip(0, 255).astype(np.uint8)


def right(labels, truth):
    agreement = (labels == truth).mean()
    return max(agreement, 1 - agreement)


def run(segmenter, frames):
    return np.array([segmenter.apply(frame) for frame in frames])


@pytest.fixture(scope="module")
def real_pairs(data):
    with np.load(data / "textures" / "textures.npz") as clips:
        centred = [clip - clip.mean(axis=0) for clip in clips.values()]
    return list(itertools.permutations([clip / clip.std(axis=0).mean() for clip in centred], 2))


def test_two_textures_with_the_largest_first(move, host):
    frames = move(scene(DISC)[:30])
    labels = segment_textures(frames, 2)
    assert type(labels) is type(frames)
    assert (host(labels) == DISC).mean() > 0.98


@pytest.mark.parametrize("light", [np.exp(X / 33), np.where(X > 66, 3, 1)])
def test_uneven_light_does_not_draw_the_border(light):
    labels = run(TextureSegmenter(2), light * scene(DISC)[:20])
    assert right(labels[-1], DISC) > 0.95


def test_agrees_with_the_reference():
    frames = scene(DISC)[:14, 10:50, :48]
    assert right(segment_textures(frames, 2), plain.segment_textures(frames, 2)) > 0.93


def test_three_textures_and_a_still_region():
    truth = np.where(DISC, 2, X[0] > 41)
    frames = scene(truth)
    frames[:, :, :12], truth[:, :12] = 100, 3
    assert adjusted_rand_score(segment_textures(frames, 4).ravel(), truth.ravel()) > 0.93


@pytest.mark.parametrize(
    "convert",
    [
        iter,
        np.asfortranarray,
        lambda frames: frames * 1e-12,
        lambda frames: 1e12 * (frames + 1000.0),
        lambda frames: frames.astype(np.uint16) * 257,
        lambda frames: np.stack([frames] * 3, axis=-1),
    ],
)
def test_units_layout_and_colour_do_not_matter(convert):
    frames = scene(DISC)
    assert (segment_textures(convert(frames), 2) == segment_textures(frames, 2)).mean() > 0.999


def test_large_frames_are_reduced_and_labelled_in_full():
    truth = np.tri(401, 603, 100)
    labels = segment_textures(scene(truth, (0.4, 1.2), (12, 401, 603)), 2)
    assert right(labels, truth) > 0.99


@pytest.mark.parametrize("level", [0, 7])
def test_a_still_video_is_one_texture(level):
    frames = np.full((9, 8, 8), level)
    assert not segment_textures(frames, 3).any()
    assert not run(TextureSegmenter(), frames).any()
    assert not run(TextureSegmenter(2), frames).any()


@pytest.mark.parametrize("shape", [(8, 8), (8, 800), (700, 9)])
def test_noise_of_any_shape_gets_labels_in_range(rng, shape):
    frames = rng.random((12, *shape))
    for labels in segment_textures(frames, 12), run(TextureSegmenter(12), frames)[-1]:
        assert labels.shape == shape
        assert 0 <= labels.min() <= labels.max() < 12


@pytest.mark.parametrize(
    ("frames", "options", "error", "message"),
    [
        (np.ones((4, 9, 9)), {}, ValueError, "at least 5 frames"),
        ([], {}, ValueError, "at least 5 frames"),
        (np.ones((9, 9)), {}, ValueError, "time, height, width"),
        (np.ones((9, 9, 4)), {}, ValueError, "8 pixels"),
        (np.ones((9, 3, 9, 9)), {}, ValueError, "channels last"),
        ([np.ones((9, 9)), np.ones((9, 10))], {}, ValueError, "shape changed"),
        (np.full((9, 9, 9), np.inf), {}, ValueError, "frame 0 holds NaN, infinity"),
        (np.ones((9, 9, 9), complex), {}, TypeError, "real"),
        ("clip.mp4", {}, TypeError, "not str"),
        (np.ones((9, 9, 9)), {"n_textures": 0}, ValueError, "at least 1"),
        (np.ones((9, 9, 9)), {"n_textures": 13}, ValueError, "at most 12"),
        (np.ones((9, 9, 9)), {"method": "other"}, ValueError, "method"),
    ],
)
def test_refusals(frames, options, error, message):
    with pytest.raises(error, match=message):
        segment_textures(frames, **{"n_textures": 2} | options)


@pytest.mark.parametrize("n_textures", [2, None])
def test_a_moving_region_keeps_its_label(n_textures):
    truth = (Y - 30) ** 2 + (X - 25 - 0.5 * T) ** 2 < 18**2
    assert right(run(TextureSegmenter(n_textures), scene(truth))[15:], truth[15:]) > 0.93


def test_a_region_appears_and_disappears():
    truth = DISC & (abs(np.arange(100) - 45) <= 15)[:, None, None]
    labels = run(TextureSegmenter(), scene(truth, shape=truth.shape))
    assert not labels[15:30].any()
    assert (labels[42:60] == DISC).mean() > 0.97
    assert not labels[80:].any()


def test_a_label_outlives_a_lower_one():
    time = np.arange(110)[:, None, None]
    truth = np.where((X < 22) & (time < 70), 1, np.where((X > 58) & (time > 35), 2, 0)) + 0 * Y
    labels = run(TextureSegmenter(), scene(truth, shape=truth.shape))[:, 30, [8, 41, 75]]
    assert len(set(labels[65])) == 3
    np.testing.assert_array_equal(labels[-1], labels[65, [1, 1, 2]])


def test_the_back_ends_agree(move, host):
    frames, segmenter = scene(DISC)[:16], TextureSegmenter(2)
    labels = [host(segmenter.apply(move(frame))) for frame in frames]
    frame = move(frames[-1])
    assert type(pickle.loads(pickle.dumps(segmenter)).apply(frame)) is type(frame)
    assert (labels[-1] == run(TextureSegmenter(2, device="cpu"), frames)[-1]).mean() > 0.999


@pytest.mark.parametrize("seen", [0, 2, 11])
def test_a_checkpoint_continues_exactly(device, tmp_path, seen):
    frames, segmenter = scene(DISC)[:16], TextureSegmenter(device=device)
    run(segmenter, frames[:seen])
    segmenter.save(tmp_path / "state.npz")
    copies = TextureSegmenter.load(tmp_path / "state.npz"), pickle.loads(pickle.dumps(segmenter))
    expected = run(segmenter, frames[seen:])
    for copy in copies:
        np.testing.assert_array_equal(run(copy, frames[seen:]), expected)


def test_refused_frames_leave_no_trace_and_memory_is_constant():
    frames, segmenter, sizes = scene(DISC).astype(float), TextureSegmenter(2), []
    expected = run(TextureSegmenter(2), frames)
    for t, frame in enumerate(frames):
        spoilt = frame.copy()
        spoilt[-1, -1] = np.nan
        with pytest.raises(ValueError, match=f"frame {t} holds NaN"):
            segmenter.apply(spoilt)
        np.testing.assert_array_equal(segmenter.apply(frame), expected[t])
        with pytest.raises(ValueError, match="shape changed"):
            segmenter.apply(frame[1:])
        sizes.append(len(pickle.dumps(segmenter)))
    assert sizes[-1] == sizes[20]


def test_real_textures_in_place(real_pairs):
    y, x = np.ogrid[:96, :128]
    masks = x + 0 * y >= 64, (y - 48) ** 2 + (x - 64) ** 2 < 32**2, 4 * y > 3 * x
    cases = itertools.product(real_pairs, masks)
    assert np.mean([right(segment_textures(np.where(m, *p), 2), m) for p, m in cases]) > 0.96


@pytest.mark.parametrize("n_textures", [2, None])
def test_real_textures_under_a_moving_mask(real_pairs, n_textures):
    t, y, x = np.ogrid[:100, :96, :128]
    mask = (y - 48) ** 2 + (x - 34 - 0.6 * t) ** 2 < 28**2
    labels = [run(TextureSegmenter(n_textures), np.where(mask, *pair)) for pair in real_pairs]
    assert np.mean([right(found[10:], mask[10:]) for found in labels]) > 0.88


def test_overlay_tints_by_label():
    picture = overlay(np.full((2, 12), 100, np.uint8), np.arange(12) * np.ones((2, 1), int))
    assert picture.dtype == np.uint8
    assert len(np.unique(picture[0], axis=0)) == 12
    frame = np.arange(-3e4, 3e4, 1e4).astype(np.int16).reshape(1, 6)
    shown = plot_textures(frame, np.zeros((1, 6), int)).images[0].get_array()
    assert (np.diff(shown[0, :, 0].astype(int)) > 0).all()
