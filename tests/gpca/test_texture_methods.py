"""The two named methods, on textures that meet their assumptions."""

import pickle

import numpy as np
import pytest

from gramstream.gpca.texture_segmenter import TextureSegmenter
from gramstream.gpca.textures import segment_textures

RIGHT = np.arange(24) + np.zeros((16, 1)) >= 10


def right(labels):
    return max((labels == RIGHT).mean(), (labels != RIGHT).mean())


@pytest.fixture
def switched(rng):
    """Changes that follow d[t] = a d[t-1] exactly, with a = 0.97 or -0.97."""
    changes = (
        rng.standard_normal(RIGHT.shape) * np.where(RIGHT, 0.97, -0.97) ** np.c_[:30][..., None]
    )
    return changes.cumsum(axis=0)


def test_gpca_separates_trajectories_in_two_subspaces(rng):
    textures = np.einsum(
        "ktr,kryx->ktyx", rng.normal(size=(2, 30, 3)), rng.normal(size=(2, 3, 16, 24))
    )
    assert right(segment_textures(50 + np.where(RIGHT, *textures), 2, method="gpca")) == 1


def test_the_recursion_finds_the_polynomial_and_the_regions(move, host, switched):
    segmenter = TextureSegmenter(2, method="recursive")
    labels = [host(segmenter.apply(move(frame))) for frame in switched.astype(np.float32)]
    assert right(labels[-1]) > 0.95
    np.testing.assert_allclose(segmenter._model["coefficients"], [-(0.97**2), 0, 1], atol=0.01)


def test_the_recursion_in_batch_and_from_a_checkpoint(switched):
    assert right(segment_textures(switched, 2, method="recursive")) > 0.95
    segmenter = TextureSegmenter(2, method="recursive")
    for frame in switched[:6]:
        segmenter.apply(frame)
    copy = pickle.loads(pickle.dumps(segmenter))
    for frame in switched[6:]:
        np.testing.assert_array_equal(copy.apply(frame), segmenter.apply(frame))


@pytest.mark.parametrize("method", ["gpca", "recursive"])
def test_still_short_and_spoilt_clips(method, switched):
    assert len(np.unique(segment_textures(np.ones((6, 8, 8)), 2, method=method))) == 1
    assert not segment_textures(switched, 1, method=method).any()
    with pytest.raises(ValueError, match="at least 5 frames"):
        segment_textures(switched[:4], 2, method=method)
    switched[7, 3, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        segment_textures(switched, 2, method=method)


def test_the_recursion_needs_a_count():
    with pytest.raises(ValueError, match="needs n_textures"):
        TextureSegmenter(method="recursive")
