"""BackgroundSubtractor's interface: types, shapes, refusals, checkpoints and back ends."""

import pickle
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import ndimage

from gramstream.dmd import BackgroundSubtractor
from gramstream.kernels import threads


def clip(count=40, shape=(45, 67, 3)):
    """Return shaken, flickering frames that a bright square crosses from frame 20 on."""
    rng = np.random.default_rng(0)
    scene = 110 + 200 * ndimage.gaussian_filter(rng.standard_normal(shape), (1.5, 1.5, 0))
    frames = []
    for t in range(count):
        frame = scene * (0.85 + 0.15 * np.sin(1.1 * t))
        if t >= 20:
            frame[15:33, t - 15 : t + 3] = 250
        frames.append(np.roll(frame, rng.integers(-1, 2), 1) + rng.normal(0, 1, shape))
    return np.clip(frames, 0, 255).astype(np.uint8)


def masks_of(frames, **options):
    subtractor = BackgroundSubtractor(**options)
    return np.array([subtractor.apply(frame) for frame in frames])


def test_results_are_a_mask_a_background_and_a_foreground():
    frames, subtractor = clip(), BackgroundSubtractor()
    first = subtractor.apply(frames[0])
    assert (first.shape, first.dtype, first.any()) == ((45, 67), np.uint8, False)
    np.testing.assert_array_equal(subtractor.background, frames[0])
    for frame in frames[1:]:
        mask = subtractor.apply(frame)
        np.testing.assert_array_equal(subtractor.foreground, frame * (mask[..., None] > 0))
    assert set(np.unique(mask)) == {0, 255}
    assert mask[17:31, 27:39].all()
    assert np.median(np.abs(subtractor.background - frame.astype(int))) <= 1
    assert subtractor.background[17:31, 27:39].max() < 220
    assert subtractor.count == 40
    np.testing.assert_allclose(subtractor.frequency[0], 1.1 / (2 * np.pi), atol=1e-3)


def test_results_outlive_the_callers_buffer():
    subtractor, buffer = BackgroundSubtractor(), np.empty((45, 67, 3), np.uint8)
    for frame in clip():
        buffer[:] = frame
        mask = subtractor.apply(buffer)
    expected = frame * (mask[..., None] > 0)
    buffer[:], mask[:] = 0, 0
    np.testing.assert_array_equal(subtractor.foreground, expected)


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("uint16", 257), (">u2", 257), ("float32", 1 / 255), ("float64", 1), ("int64", 1)],
)
def test_other_types_give_the_same_masks(dtype, scale):
    frames = clip()
    frames[:, 0, 0] = 255
    deep, plain = BackgroundSubtractor(), BackgroundSubtractor()
    for frame in frames:
        mask = deep.apply((frame * float(scale)).astype(dtype))
        np.testing.assert_array_equal(mask, plain.apply(frame))
    np.testing.assert_allclose(deep.background / scale, plain.background, atol=0.51)
    np.testing.assert_allclose(deep.foreground / scale, plain.foreground, rtol=1e-6)
    assert deep.levels_used == pytest.approx((0, 255 * scale))


def test_levels_bring_out_a_narrow_range():
    frames = clip()
    thermal = frames.astype(np.uint16) + 30000
    np.testing.assert_array_equal(masks_of(thermal, levels=(30000, 30255)), masks_of(frames))


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [("uint16", 2, 7800), ("uint16", 9, 63000), ("float32", 0.05, 285), ("uint16", 16, 0)],
)
def test_the_range_widens_without_losing_the_background(dtype, scale, offset, rng):
    """Thermal counts, kelvins and dim 12-bit frames, with an object beyond all earlier values."""
    scene, subtractor = rng.uniform(20, 40, (45, 67)), BackgroundSubtractor()
    for t in range(14):
        frame = scene + rng.normal(0, 0.5, scene.shape)
        frame[10:30, 20:40] += 240 * (t > 9)
        frame = (offset + scale * frame).astype(dtype)
        mask = subtractor.apply(frame) > 0
        assert mask[12:28, 22:38].all() == (t > 9)
        assert mask.sum() <= 22 * 22 * (t > 9)
    assert np.abs((subtractor.background - float(offset)) / scale - scene).max() < 3


def test_one_wild_value_does_not_blind_the_model():
    frames = clip()[[0] * 50].astype(np.float32) / 255
    frames[5, 0, 0], frames[45:, 15:33, 20:40] = 1e4, 1
    masks = masks_of(frames)
    assert masks[45:, 17:31, 22:38].all()
    assert not masks[:45, 8:].any()


def test_a_blank_deep_scene_that_flickers_keeps_its_levels(rng):
    subtractor, used = BackgroundSubtractor(), set()
    for t in range(100):
        subtractor.apply(rng.normal(30000 + 9000 * np.sin(t), 50, (20, 30)).astype(np.uint16))
        used |= {subtractor.levels_used} if t > 30 else set()
    assert len(used) == 1


def test_a_version_1_checkpoint_opens():
    """It has seen the first 20 of these frames, with ``window=16``."""
    path = Path(__file__).parents[1] / "kernels" / "checkpoints" / "background_v1.npz"
    subtractor = BackgroundSubtractor.load(path)
    assert (subtractor.count, subtractor.window) == (20, 16)
    np.testing.assert_allclose(subtractor.frequency[0], 1 / (2 * np.pi), atol=1e-3)
    for t in range(20, 25):
        frame = np.full((12, 16), 100 + 20 * np.sin(t), np.uint8)
        assert not subtractor.apply(frame).any()
        np.testing.assert_allclose(subtractor.background, frame, atol=2)
    frame[:, :8] = 250
    assert subtractor.apply(frame)[:, :7].all()


def test_the_range_follows_a_start_in_the_dark():
    frames = clip()
    masks = masks_of(np.concatenate([0 * frames[:5], frames]).astype(np.float32) / 255)
    assert masks[-1, 17:31, 27:39].all()
    assert masks[-1].mean() < 0.2 * 255


def test_layout_and_channel_order_do_not_matter():
    frames = clip()
    expected = masks_of(frames)
    np.testing.assert_array_equal(masks_of(np.asfortranarray(frames)), expected)
    assert (masks_of(frames[..., ::-1]) != expected).mean() < 1e-4
    grey = frames[..., 1]
    np.testing.assert_array_equal(masks_of(grey), masks_of(grey[..., None]))
    np.testing.assert_array_equal(masks_of(grey), masks_of(np.stack([grey] * 3, -1), shadows=False))


@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1, 3), (3, 2, 3), (8, 8), (9, 17, 3)])
def test_tiny_frames_work(shape, rng):
    subtractor = BackgroundSubtractor(window=16)
    for t in range(40):
        frame = rng.integers(0, 20, shape, np.uint8) + np.uint8(100 * (t % 2))
        assert subtractor.apply(frame).shape == shape[:2]
    assert subtractor.background.shape == subtractor.foreground.shape == shape


def test_threads_do_not_change_the_result(monkeypatch):
    frames = clip(shape=(90, 67, 3))
    expected = masks_of(frames)
    monkeypatch.setattr(threads, "SPAN_WORK", 1)
    for count in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", count)
        np.testing.assert_array_equal(masks_of(frames), expected)


@pytest.mark.parametrize("stop", [0, 1, 17, 30])
def test_a_checkpoint_resumes_bit_for_bit(stop, tmp_path):
    frames, subtractor = clip(60), BackgroundSubtractor(window=24, threshold=0.9)
    for frame in frames[:stop]:
        subtractor.apply(frame)
    subtractor.save(tmp_path / "model.npz")
    copies = (
        BackgroundSubtractor.load(tmp_path / "model.npz"),
        pickle.loads(pickle.dumps(subtractor)),
    )
    if stop:
        np.testing.assert_array_equal(copies[0].foreground, subtractor.foreground)
    for frame in frames[stop:]:
        mask = subtractor.apply(frame)
        for copy in copies:
            np.testing.assert_array_equal(copy.apply(frame), mask)
            np.testing.assert_array_equal(copy.background, subtractor.background)


def test_refused_frames_leave_the_model_as_it_was():
    frames, subtractor = clip().astype(np.float32), BackgroundSubtractor()
    for frame, expected in zip(frames, masks_of(frames), strict=True):
        for fault in (np.nan, np.inf, -np.inf):
            spoiled = frame.copy()
            spoiled[-1, -1, -1] = fault
            with pytest.raises(ValueError, match="NaN or infinity"):
                subtractor.apply(spoiled)
        np.testing.assert_array_equal(subtractor.apply(frame), expected)
        with pytest.raises(ValueError, match=r"size changed from \(45, 67, 3\) to \(44, 67, 3\)"):
            subtractor.apply(frame[1:])
        with pytest.raises(TypeError, match="type changed from float32 to uint8"):
            subtractor.apply(frame.astype(np.uint8))
    subtractor.reset()
    assert subtractor.apply(np.zeros((5, 6), np.uint8)).shape == (5, 6)


@pytest.mark.parametrize(
    ("frame", "error", "message"),
    [
        (np.zeros(5), ValueError, "height, width"),
        (np.zeros((3, 20, 20)), ValueError, "1 or 3 channels"),
        (np.zeros((0, 20)), ValueError, "height, width"),
        (np.zeros((5, 5), complex), TypeError, "real numbers"),
        (np.zeros((5, 5), bool), TypeError, "real numbers"),
        (None, TypeError, "numbers"),
    ],
)
def test_bad_frames_are_refused(frame, error, message):
    subtractor = BackgroundSubtractor()
    with pytest.raises(error, match=message):
        subtractor.apply(frame)
    with pytest.raises(ValueError, match="before the first frame"):
        _ = subtractor.background


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("threshold", 0),
        ("threshold", 1e-60),
        ("threshold", np.nan),
        ("shadows", "no"),
        ("periodic", 1),
        ("patience", 0),
        ("window", 15),
        ("window", 10**6),
        ("shake", -1),
        ("shake", 33),
        ("levels", (5, 5)),
        ("levels", (0, np.inf)),
        ("levels", 255),
        ("device", "gpu"),
    ],
)
def test_bad_options_are_refused(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        BackgroundSubtractor(**{name: value})


def test_out_is_checked_and_filled():
    frames, subtractor, out = clip(), BackgroundSubtractor(), np.empty((45, 67), np.uint8)
    for bad in (out[1:], out.astype(int), np.asfortranarray(out)):
        with pytest.raises((TypeError, ValueError), match="out must"):
            subtractor.apply(frames[0], out=bad)
    for frame, expected in zip(frames, masks_of(frames), strict=True):
        assert subtractor.apply(frame, out=out) is out
        np.testing.assert_array_equal(out, expected)


@pytest.mark.gpu
def test_device_frames_give_device_results_like_the_cpus(host, tmp_path):
    from gramstream.kernels.cuda.toolkit import cuda

    frames = clip()
    cpu, gpu = BackgroundSubtractor(window=32, device="cpu"), BackgroundSubtractor(window=32)
    stream = cuda.stream()
    for t, frame in enumerate(frames):
        if t == 30:
            gpu.save(tmp_path / "model.npz")
            gpu = BackgroundSubtractor.load(tmp_path / "model.npz")
        mask = gpu.apply(cuda.to_device(frame, stream=stream if t % 2 else 0))
        assert (host(mask) != cpu.apply(frame)).mean() < 0.005
    assert all(map(cuda.is_cuda_array, (mask, gpu.background, gpu.foreground)))
    assert np.abs(host(gpu.background) - cpu.background.astype(int)).mean() < 0.1
    np.testing.assert_allclose(gpu.frequency, cpu.frequency, atol=1e-5)


@pytest.mark.gpu
def test_host_frames_give_host_results_from_the_gpu():
    frames, out = clip()[20:24, ..., 0].astype(np.float32), np.empty((45, 67), np.uint8)
    subtractor = BackgroundSubtractor(device="cuda")
    for frame, expected in zip(frames, masks_of(frames, device="cpu"), strict=True):
        with pytest.raises(ValueError, match="NaN"):
            subtractor.apply(np.where(frame == frame[7, 9], np.nan, frame))
        assert (subtractor.apply(frame, out=out) != expected).mean() < 0.005
    frame[:20, :20] = 2000  # widens the levels
    mask = subtractor.apply(frame)
    assert isinstance(mask, np.ndarray)
    assert mask[:18, :18].all()
    assert not mask[36:].any()
