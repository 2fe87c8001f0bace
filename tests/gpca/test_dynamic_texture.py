"""DynamicTexture on simulated systems."""

import pickle

import numpy as np
import pytest
from scipy import linalg
from sklearn.exceptions import NotFittedError

from gramstream.gpca.dynamic_texture import DynamicTexture
from gramstream.gpca.plot_video import plot_dynamic_texture
from gramstream.reference import video as plain

PAIRS = np.array([0.99 * np.exp(0.3j), 0.9 * np.exp(1.1j)])


def simulate(rng, count, shape, pairs=PAIRS, noise=0.0):
    blocks = [[[v.real, -v.imag], [v.imag, v.real]] for v in pairs]
    transition, states = linalg.block_diag(*blocks, 0.7), [np.ones(2 * len(pairs) + 1)]
    for _ in range(count - 1):
        states.append(transition @ states[-1] + noise * rng.standard_normal(len(transition)))
    return np.tensordot(states, rng.standard_normal((len(transition), *shape)), 1)


def assert_spectrum(texture, tolerance):
    expected = np.sort_complex([*PAIRS, *PAIRS.conj(), 0.7])
    np.testing.assert_allclose(np.sort_complex(texture.eigenvalues_), expected, atol=tolerance)


@pytest.mark.parametrize(("count", "shape"), [(40, (6, 9)), (70, (6,))])
def test_recovers_and_continues_a_system(move, host, rng, count, shape):
    frames = 100 + simulate(rng, count + 20, shape)
    texture = DynamicTexture(5).fit(move(frames[:count]))
    assert_spectrum(texture, 1e-10)
    np.testing.assert_allclose(host(texture.synthesize(20)), frames[count:], atol=1e-8)
    copy = pickle.loads(pickle.dumps(texture))
    np.testing.assert_allclose(copy.synthesize(20), frames[count:], atol=1e-8)


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e7)])
@pytest.mark.parametrize("shape", [(200,), (20,)])
def test_units_do_not_matter_and_round_off_is_left_out(rng, scale, offset, shape):
    texture = DynamicTexture(12).fit(offset + scale * simulate(rng, 50, shape))
    assert texture.order_ == 5
    assert_spectrum(texture, 1e-7)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(8, 5, 3), (11,)])
def test_matches_the_reference(rng, dtype, shape):
    frames = (128 + 5 * simulate(rng, 60, shape, noise=0.3)).clip(0, 255).astype(dtype)
    texture, (transition, basis, states) = (
        DynamicTexture(4).fit(frames),
        plain.dynamic_texture(frames, 4),
    )
    signs = np.sign((states * texture.states_).sum(axis=0))
    np.testing.assert_allclose(texture.states_, states * signs, atol=1e-8)
    np.testing.assert_allclose(texture.transition_, transition * np.outer(signs, signs), atol=1e-9)
    np.testing.assert_allclose(texture.components_.reshape(4, -1).T, basis * signs, atol=1e-9)
    np.testing.assert_allclose(texture.mean_, frames.mean(axis=0, dtype=float))
    shares = states.var(axis=0) / frames.var(axis=0, dtype=float).sum()
    np.testing.assert_allclose(texture.explained_variance_ratio_, shares)


def test_synthesis_has_the_statistics_of_the_clip_and_repeats(rng):
    frames = simulate(rng, 5000, (9,), noise=1)
    texture = DynamicTexture(5).fit(frames)
    new = texture.synthesize(20000)
    assert_spectrum(texture, 0.03)
    np.testing.assert_allclose(new.std(axis=0), frames.std(axis=0), rtol=0.15)
    np.testing.assert_array_equal(new[:9], texture.synthesize(20000)[:9])
    assert not np.allclose(new[:9], texture.synthesize(9, random_state=1))


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("kind", ["growing", "ramp", "parabola", "steady"])
def test_synthesis_stays_bounded(rng, kind, noise):
    t = np.arange(50)[:, None] / 50
    frames = {
        "growing": simulate(rng, 50, (8,), [1.05 * np.exp(0.4j)]),
        "ramp": t * rng.standard_normal(8),
        "parabola": t**2 * rng.standard_normal(8) + t,
        "steady": np.sin(20 * t + np.arange(8)),
    }[kind] + noise * rng.standard_normal((50, 8))
    assert abs(DynamicTexture(4).fit(frames).synthesize(20000)).max() < 20 * abs(frames).max()


@pytest.mark.parametrize("seed", range(5))
def test_synthesis_keeps_the_contrast_with_nearly_as_many_states_as_frames(seed):
    frames = np.random.default_rng(seed).standard_normal((40, 60))
    frames[20] = frames[8] + 1e-3 * frames[20]  # one state, with two futures
    assert DynamicTexture(38).fit(frames).synthesize(200).std() < 2 * frames.std()


@pytest.mark.parametrize("level", [0, 0.3])
def test_a_still_clip_has_no_states(level):
    texture = DynamicTexture(3).fit(np.full((9, 4, 5), level))
    assert texture.order_ == 0
    np.testing.assert_allclose(texture.synthesize(2), np.full((2, 4, 5), level))


def test_refusals_keep_the_last_fit(rng):
    texture = DynamicTexture(5)
    with pytest.raises(NotFittedError):
        texture.synthesize(1)
    expected = texture.fit(simulate(rng, 30, (8,))).synthesize(3)
    for frames, error, message in [
        (np.ones((6, 8)), ValueError, "at least 7 frames"),
        (np.full((9, 8), np.nan), ValueError, "NaN"),
        (iter(np.ones((9, 8))), TypeError, "more than once"),
        (np.ones(9), ValueError, "shape"),
        (np.ones((9, 8), complex), TypeError, "real"),
        (np.broadcast_to(np.uint8(1), (9000, 9000)), ValueError, "limited to 8192"),
    ]:
        with pytest.raises(error, match=message):
            texture.fit(frames)
    np.testing.assert_array_equal(texture.synthesize(3), expected)
    assert len(plot_dynamic_texture(texture).collections[0].get_offsets()) == 5
