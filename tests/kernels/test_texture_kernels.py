"""The per-pixel kernels against the reference, on awkward shapes."""

import numpy as np
import pytest

from gramstream.kernels import textures
from gramstream.kernels.places import as_array, place_of, to_host
from gramstream.reference import textures as plain

SHAPES = [(8, 8), (9, 131), (67, 13)]


@pytest.fixture
def placed(move):
    def place(array):
        moved = as_array(move(array), "array")
        return place_of(moved), moved

    return place


@pytest.mark.parametrize("cell", [1, 2, 5, 12, 70])
@pytest.mark.parametrize("shape", [(2, 9, 131), (3, 67, 13, 3)])
def test_cell_means(placed, rng, shape, cell):
    frames = rng.integers(0, 256, shape, np.uint8)
    means = to_host(textures.cell_means(*placed(frames), cell))
    np.testing.assert_allclose(means, plain.cell_means(frames, cell), rtol=3e-7)


def test_cell_means_of_strided_floats_over_several_spans(rng):
    frames = rng.standard_normal((40, 400, 310)).transpose(0, 2, 1)[:, ::-1]
    means = textures.cell_means(place_of(frames), frames, 100)
    np.testing.assert_allclose(means, plain.cell_means(frames, 100), atol=1e-7)


@pytest.mark.parametrize("cell", [2, 3, 5])
@pytest.mark.parametrize("shape", SHAPES)
def test_change_energy(placed, rng, shape, cell):
    frames, newest = rng.random((5, *shape), np.float32), int(rng.integers(5))
    place, ring = placed(np.roll(frames, newest + 1, axis=0))
    out = place.empty((textures.N_FILTERS, *textures.grid_shape(shape, cell)), np.float32)
    textures.change_energy(place, ring, newest, cell, out)
    np.testing.assert_allclose(to_host(out), plain.change_energy(frames, cell), atol=1e-6)


def test_a_border_between_flat_textures_has_no_spatial_energy(rng):
    frames = rng.random((5, 2), np.float32).repeat(6, axis=1)[:, None].repeat(8, axis=1)
    out = np.empty((textures.N_FILTERS, 4, 6), np.float32)
    textures.change_energy(place_of(frames), frames, 4, 2, out)
    assert out[:6].min() > 1e-3
    assert out[6:].max() < 1e-7


@pytest.mark.parametrize("cell", [2, 3, 10])
@pytest.mark.parametrize("shape", SHAPES)
def test_paint_labels(placed, rng, shape, cell):
    place, out = placed(np.full(shape, -1, np.int32))
    scores, labels = rng.random((3, *textures.grid_shape(shape, cell))), np.array([7, 0, 3])
    textures.paint_labels(place, scores, labels, cell, out)
    np.testing.assert_array_equal(to_host(out), labels[plain.paint_labels(scores, cell, shape)])


@pytest.mark.parametrize("shape", SHAPES)
def test_local_contrast(placed, rng, shape):
    frames = rng.random((3, *shape), np.float32)
    frames[1] = 0.3
    contrast = to_host(textures.local_contrast(*placed(frames)))
    np.testing.assert_allclose(contrast, plain.local_contrast(frames), atol=2e-6)
    assert not contrast[1].any()


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_shifted_gradients(placed, rng, shape, stride):
    frames = rng.random((6, *shape), np.float32)
    shifts = np.vstack([rng.uniform(-9, 9, (3, 2)), [[0, 0], [-500, 2], [400.5, 300]]])
    place, source = placed(frames)
    out = place.empty((3, 6, 10, 37), np.float32)
    textures.shifted_gradients(place, source, shifts, stride, out)
    expected = plain.shifted_gradients(frames, shifts, stride, (10, 37))
    np.testing.assert_allclose(to_host(out), expected, atol=1e-6)


@pytest.mark.gpu
def test_a_streamed_frame_is_read_in_single_precision_without_spills_or_allocation(traffic):
    events = traffic(
        """
        from gramstream.gpca.video.energy import EnergyMeter
        from gramstream.kernels.places import as_array
        frame = as_array(cuda.to_device(np.ones((96, 256), np.uint8)), "frame")
        meter = EnergyMeter(frame, "cuda")
        """,
        "meter.measure(frame)",
    )
    launches = [event for event in events if event["event"] == "launch"]
    assert len(launches) == 2
    assert not [event for event in events if event["event"] == "alloc"]
    for launch in launches:
        assert launch["local_bytes"] == launch["f64_instructions"] == 0
        assert launch["coalescing"] > 0.7
