"""Streaming SVD and DMD against the reference, and what a stream promises."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream import reference
from gramstream.dmd import StreamingDMD, StreamingSVD, separate

pytestmark = pytest.mark.usefixtures("any_storage")
EIGS = [0.99 * np.exp(0.3j), np.exp(1.1j)]


@pytest.fixture
def frames(waves):
    """A function that returns noisy frames, time first."""

    def make(dtype="float64", length=60):
        X = 128 + 15 * waves(EIGS, 48, length, dtype[0] != "c", noise=0.1)
        return X.T.reshape(length, 6, 8).astype(dtype)

    return make


def columns(frames):
    return frames.reshape(len(frames), -1).T


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64", "complex128"])
def test_update_and_scan_match_the_reference(frames, device, dtype):
    X, options = frames(dtype), {"window": 12, "rank": 3, "dt": 0.5, "delays": 1, "device": device}
    stepped, spectra = StreamingDMD(**options), StreamingDMD(**options).scan(X)
    for t, frame in enumerate(X):
        assert stepped.update(frame).ready == (t >= 11)
        if stepped.ready:
            expected = reference.dmd(columns(X[t - 11 : t + 1]), 3)
            for fit in stepped, next(spectra):
                assert fit.time == 0.5 * t
                assert_allclose(fit.eigs, expected.eigs, atol=1e-10)
                assert_allclose(fit.amplitudes, expected.amplitudes, rtol=1e-9)
                assert_allclose(fit.residuals, expected.residuals, atol=1e-6)
                assert_allclose(fit.modes, expected.modes, atol=1e-9)
                assert_allclose(
                    columns(fit.reconstructed_data), expected.reconstructed_data, rtol=1e-9
                )
    assert stepped.device == device
    assert next(spectra, None) is None


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64", "complex128"])
@pytest.mark.parametrize(("rank", "delays"), [(5, 1), (3, 1), (6, 4), (4, 8)])
def test_few_channels_match_the_reference(frames, rng, dtype, rank, delays):
    X, weights = frames(dtype, 90)[:, 0, :5], rng.uniform(1, 2, 5)
    scanned, updated = (StreamingDMD(30, rank, delays=delays, weights=weights) for _ in range(2))
    spectra = list(scanned.scan(X, 0))
    for stop, x in enumerate(X, 1):
        updated.update(x)
        if stop in (30, 31, 65, 90):
            expected = reference.dmd(
                X[stop - 30 : stop].T * weights[:, None] ** 0.5, rank, delays=delays
            )
            assert_allclose(updated.eigs, spectra[stop - 30].eigs, atol=1e-10)
            assert np.abs(updated.eigs[:, None] - expected.eigs).min(axis=0).max() < 1e-9
            assert_allclose(updated.singular_values, expected.singular_values, rtol=1e-9)
            assert_allclose(updated.amplitudes, np.abs(expected.amplitudes), rtol=1e-6)


def test_results_come_back_in_the_snapshots_type(frames, move, host):
    X, stream = frames("uint8", 14), StreamingDMD(12, 3, delays=1)
    list(stream.scan(move(X[:-1])))
    stream.update(move(X[-1]))
    assert type(stream.modes) is type(stream.forecast([1])) is type(move(X))
    assert type(stream.eigs) is np.ndarray
    assert_allclose(host(stream.modes), reference.dmd(columns(X[2:]), 3).modes, atol=1e-9)


@pytest.mark.parametrize("dtype", ["uint8", "complex128"])
@pytest.mark.parametrize("weighted", [False, True])
def test_svd_matches_the_reference(frames, rng, device, dtype, weighted):
    X, weights = frames(dtype, 30), 10 ** rng.uniform(-2, 2, (6, 8)) if weighted else None
    svd = StreamingSVD(9, 5, weights=weights, center=weighted, device=device)
    assert len(list(svd.scan(X))) == 22
    flat = weights.ravel() if weighted else None
    U, s, V = reference.svd(columns(X[-9:]), 5, weights=flat, center=weighted)
    signs = np.sum(V.conj() * svd.right_vectors, axis=0)
    assert_allclose(svd.singular_values, s, rtol=1e-9)
    assert_allclose(svd.right_vectors, V * signs, atol=1e-9)
    assert_allclose(svd.left_vectors, U * signs, atol=1e-8)
    assert svd.mean is None if not weighted else np.allclose(svd.mean, X[-9:].mean(axis=0))


@pytest.mark.parametrize("size", [40, 41, 300])
def test_svd_with_equal_singular_values(size):
    svd = StreamingSVD(size, 7)
    list(svd.scan(3 * np.eye(size), 0))
    assert_allclose(svd.singular_values, 3)
    assert_allclose(svd.left_vectors.T @ svd.left_vectors, np.eye(7), atol=1e-12)


def test_a_window_of_n_gives_at_most_n_minus_one_modes(rng):
    for size in 2, 3, 7:
        assert len(next(StreamingDMD(size).scan(rng.random((9, 50)), 0)).eigs) == size - 1


def test_scan_keeps_the_layout_and_never_guesses(frames):
    X = columns(frames())
    with pytest.raises(ValueError, match="time_axis"):
        StreamingDMD(10).scan(X)
    spectrum = next(StreamingDMD(10, 5).scan(X, time_axis=1))
    assert_allclose(spectrum.forecast([0, 1]), X[:, :2], atol=7.5)  # five times the noise


def test_large_results_leave_with_their_snapshots(frames):
    X, stream = frames(), StreamingDMD(10, 3, delays=1)
    spectra = list(stream.scan(X))
    assert_allclose(spectra[0].eigs, reference.dmd(columns(X[:10]), 3).eigs, atol=1e-10)
    assert spectra[-1].modes.shape == (48, 3)
    stream.update(X[0])
    for spectrum in (
        spectra[0],
        spectra[-2],
        spectra[-1],
        pickle.loads(pickle.dumps(stream.spectrum)),
    ):
        for large in "modes", "reconstructed_data":
            with pytest.raises(ValueError, match="left the window"):
                getattr(spectrum, large)


def test_leaving_scan_early_loses_nothing(frames):
    X, stream = frames(), StreamingDMD(10, 3, delays=1)
    source = iter(X)
    for spectrum in stream.scan(source):
        if spectrum.time == 12:
            break
    assert_allclose(spectrum.modes, reference.dmd(columns(X[3:13]), 3).modes, atol=1e-9)
    list(stream.scan(source))
    assert stream.count == 60
    assert_allclose(stream.eigs, reference.dmd(columns(X[-10:]), 3).eigs, atol=1e-10)


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_source_may_reuse_its_buffer_and_fail(frames, device, error):
    X, stream = frames(length=17), StreamingDMD(10, 3, delays=1, device=device)

    def camera():
        buffer = np.empty_like(X[0])
        for frame in X:
            buffer[...] = frame
            yield buffer
        raise error

    with pytest.raises(error):
        list(stream.scan(camera()))
    assert_allclose(stream.eigs, reference.dmd(columns(X[-10:]), 3).eigs, atol=1e-10)


@pytest.mark.parametrize("wrap", [np.asarray, iter])
def test_scan_yields_all_before_a_bad_snapshot(frames, device, wrap):
    X, stream, times = frames(), StreamingDMD(10, 3, device=device), []
    X[20, 1, 1] = np.nan
    source = wrap(X)
    with pytest.raises(ValueError, match=r"snapshot 20 holds NaN.*skip\(\)"):
        times.extend(spectrum.time for spectrum in stream.scan(source))
    assert times == list(range(9, 20))
    assert stream.count == 20
    assert wrap is not iter or len(list(source)) == 39


def test_a_refused_snapshot_changes_nothing(frames, device):
    X, streams = frames(length=14), [StreamingDMD(10, 3, device=device) for _ in range(2)]
    with pytest.raises(ValueError, match="NaN"):
        streams[0].update(np.full(3, np.nan))  # not even the first fixes the shape
    for frame in X:
        for stream in streams:
            stream.update(frame)
        for bad, error, words in [
            (frame * np.inf, ValueError, "infinity"),
            (frame * 1e200, ValueError, "overflow"),
            (frame.T, ValueError, r"shape changed from \(6, 8\) to \(8, 6\)"),
            (frame.astype(np.float32), TypeError, "type changed from float64 to float32"),
            (None, TypeError, "numbers"),
        ]:
            with pytest.raises(error, match=words):
                streams[0].update(bad)
    assert_array_equal(streams[0].eigs, streams[1].eigs)
    assert_array_equal(streams[0].modes, streams[1].modes)


def test_refusals():
    with pytest.raises(ValueError, match="1 of 5 snapshots"):
        _ = StreamingDMD(5).update(1.0).eigs
    with pytest.raises(ValueError, match="window must be at least 2"):
        StreamingDMD(1)
    with pytest.raises(ValueError, match="needs 6 snapshots"):
        StreamingDMD(5, delays=5)
    with pytest.raises(ValueError, match=r"need 1,000,0\d\d\.\d GB"):
        StreamingDMD(10**6, device="cpu").update(np.broadcast_to(np.uint8(0), (10**9,)))


def test_delays_are_decided_once_whatever_was_read(rng):
    t = np.arange(60)
    X = np.vstack(
        [np.zeros((45, 20)), np.outer(np.cos(0.4 * t), rng.random(20)), rng.random((40, 20))]
    )
    stepped = StreamingDMD(30)
    for frame in X:
        stepped.update(frame)
    counts = [spectrum.delays_used for spectrum in StreamingDMD(30).scan(X, 0)]
    assert set(counts[:45]) == {1}
    assert set(counts[45:]) == {stepped.delays_used}
    assert stepped.delays_used > 1


def test_reset_starts_again(frames):
    stream = StreamingDMD(10)
    list(stream.scan(frames("uint8")))
    stream.reset()
    assert not stream.ready
    assert_allclose(next(stream.scan(0.5 ** np.arange(10))).eigs, [0.5])


@pytest.mark.parametrize("standing", [False, True])
def test_separate_is_the_batch_split_of_the_newest_frame(frames, rng, device, standing):
    X = (
        100 + np.multiply.outer(np.sin(np.arange(25)), rng.random((6, 8)))
        if standing
        else frames(length=25)
    )
    stream = StreamingDMD(20, 5, device=device)
    list(stream.scan(X))
    assert (stream.delays_used > 1) == standing
    assert_allclose(stream.separate(), np.array(separate(X[-20:], 0, rank=5))[:, -1], atol=1e-7)
