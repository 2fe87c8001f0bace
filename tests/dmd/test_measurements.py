"""Real measurements: noise, rank, dropped samples, tracking and weights, on generated data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramstream import reference
from gramstream.dmd import DMD, StreamingDMD, StreamingSVD, track

EIGS = np.exp([0.2j, 0.7j, 1.9j])


@pytest.mark.parametrize("length", [200, 1500])
@pytest.mark.parametrize("method", ["standard", "tls", "optimized"])
def test_noise_causes_no_false_decay(waves, distance, method, length):
    X = waves(EIGS, 9, length, noise=0.2)
    assert DMD(6, delays=1).fit(X).growth_rate.min() < -0.005
    assert distance(DMD(6, method=method).fit(X).eigs, EIGS, True) < (
        4e-3 if method == "tls" else 1e-3
    )


@pytest.mark.parametrize(("channels", "length"), [(60, 30), (8, 700)])
@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("delays", [1, 2])
def test_tls_matches_the_reference(waves, channels, length, real, delays):
    X, rank = waves(EIGS, channels, length, real, noise=0.1), 6 if real else 3
    fit, expected = (
        DMD(rank, method="tls", delays=delays).fit(X),
        reference.dmd(X, rank, tls=True, delays=delays),
    )
    assert_allclose(fit.eigs, expected.eigs, atol=1e-10)
    assert_allclose(fit.modes, expected.modes, atol=1e-8)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("channels", "length"), [(60, 50), (8, 650)])
def test_the_methods_agree_with_pydmd(waves, distance, channels, length):
    pydmd = pytest.importorskip("pydmd")
    X = waves(EIGS, channels, length, noise=0.1)
    theirs = pydmd.DMD(svd_rank=6, tlsq_rank=6).fit(X)
    assert distance(DMD(6, method="tls").fit(X).eigs, theirs.eigs) < 1e-10
    start = np.log(np.append(EIGS, EIGS.conj()))
    options = {"tol": 1e-14, "eps_stall": 1e-14, "maxiter": 100}
    theirs = pydmd.BOPDMD(svd_rank=6, init_alpha=start, varpro_opts_dict=options).fit(
        X, np.arange(length)
    )
    ours = DMD(6, method="optimized", exact=False).fit(X)
    assert distance(ours.eigs, np.exp(theirs.eigs)) < 1e-7
    assert_allclose(ours.reconstructed_data, theirs.forecast(np.arange(length)).real, atol=1e-4)
    assert (ours.residuals < 0.2).all()


@pytest.mark.parametrize(
    ("channels", "length"), [(1, 200), (3, 120), (9, 200), (9, 2000), (80, 80), (3000, 40)]
)
@pytest.mark.parametrize("noise", [0, 1e-4, 0.1])
def test_automatic_rank_is_the_true_one(waves, distance, channels, length, noise):
    X = waves(EIGS, channels, length, noise=noise)
    assert distance(DMD("auto").fit(X).eigs, EIGS, True) < 1e-9 + noise / 10
    svd = next(StreamingSVD(min(length, 200), "auto").scan(X, 1))
    assert len(svd.singular_values) == min(channels, 6)


@pytest.mark.parametrize("channels", [1, 5, 50, 2000])
def test_white_noise_has_no_automatic_modes(rng, channels):
    assert [len(DMD("auto").fit(rng.standard_normal((channels, 100))).eigs) for _ in range(5)] == [
        0
    ] * 5


@pytest.mark.parametrize(("channels", "length"), [(1, 150), (40, 60), (2, 1500), (7, 900)])
def test_dropped_samples_in_a_batch(waves, rng, distance, channels, length):
    kept = np.flatnonzero(rng.random(length) > 0.05)
    X, times = waves(EIGS, channels, length)[:, kept], 7 + 0.1 * kept
    fit = DMD().fit(X, times=times.round(3))
    assert fit.dt == pytest.approx(0.1)
    assert distance(fit.eigs, EIGS, True) < 1e-8
    assert_allclose(fit.reconstructed_data, X, atol=1e-6)
    assert_allclose(fit.forecast(times - times[0]), X, atol=1e-6)


@pytest.mark.parametrize("length", [80, 800])
@pytest.mark.parametrize("amplitudes", ["window", "first"])
def test_gaps_match_the_reference(waves, rng, length, amplitudes):
    kept = np.flatnonzero((rng.random(length) > 0.1) | (np.arange(length) < 5))
    X, options = (
        waves(EIGS, 7, length, noise=0.01)[:, kept],
        {"delays": 3, "amplitude_method": amplitudes},
    )
    fit, expected = DMD(6, **options).fit(X, times=kept), reference.dmd(X, 6, steps=kept, **options)
    assert_allclose(fit.eigs, expected.eigs, atol=1e-10)
    assert_allclose(fit.reconstructed_data, expected.reconstructed_data, atol=1e-8)


@pytest.mark.parametrize("channels", [2, 40])
@pytest.mark.parametrize("scanned", [False, True])
def test_skip_in_a_stream(waves, rng, distance, channels, scanned):
    X, stream = waves(EIGS, channels, 200).T, StreamingDMD(60, dt=0.1)

    def source():
        for t, snapshot in enumerate(X):
            if t % 23 in (20, 21):
                stream.skip()
            else:
                yield snapshot

    if scanned:
        spectra = list(stream.scan(source()))
    else:
        spectra = [stream.spectrum for x in source() if stream.update(x).ready]
    assert max(distance(spectrum.eigs, EIGS, True) for spectrum in spectra) < 1e-7
    assert stream.time == pytest.approx(19.9)
    assert_allclose(stream.forecast(stream.time - stream.spectrum.start_time), X[-1], atol=1e-6)
    assert len(stream._gaps.marks) < 10


@pytest.mark.parametrize("method", ["standard", "tls", "optimized"])
@pytest.mark.parametrize(
    ("channels", "lengths"), [(30, [9, 20, 14]), (2, [40, 50]), (7, [400, 500])]
)
def test_trajectories_share_modes_but_not_amplitudes(rng, distance, channels, lengths, method):
    shapes = rng.standard_normal((channels, 3, 2)) @ [1, 1j]
    starts = rng.standard_normal((len(lengths), 3, 2)) @ [1, 1j]
    runs = [
        (shapes * b @ EIGS[:, None] ** np.arange(n)).real
        for b, n in zip(starts, lengths, strict=True)
    ]
    fit = DMD(method=method).fit(runs)
    assert distance(fit.eigs, EIGS, True) < 1e-9
    for number, (rebuilt, run) in enumerate(zip(fit.reconstructed_data, runs, strict=True)):
        assert_allclose(rebuilt, run, atol=1e-7)
        assert_allclose(fit.forecast([0, 1], trajectory=number), run[:, :2], atol=1e-7)


def test_dates_count_in_seconds(waves):
    kept = np.delete(np.arange(30), 11)
    times = np.datetime64("2020-01-01") + kept * np.timedelta64(2, "m")
    assert DMD().fit(waves(EIGS)[:, kept], times=times).dt == 120


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ([0, 1, 2], "one value for each"),
        ([0, 2, 1, 3], "increasing"),
        ([0, 1, 2.5, 4], "whole steps"),
        ([0, 2, 4, 6], "in a row"),
    ],
)
def test_bad_times_are_refused(times, words):
    with pytest.raises(ValueError, match=words):
        DMD(dt=1).fit(np.eye(4), times=times)


def test_weights_undo_an_uneven_mesh(waves, rng, device):
    X, repeats = waves(EIGS, 48, 20, noise=0.3) + 1e4, rng.integers(1, 40, 48)
    expected = reference.dmd(X, 5, weights=repeats, center=True)
    options = {"rank": 5, "delays": 1, "center": True, "device": device}
    stream = next(StreamingDMD(20, weights=repeats, **options).scan(X, 1))
    for fit in DMD(weights=repeats, **options).fit(X), stream:
        assert_allclose(fit.eigs, expected.eigs, atol=1e-9)
        assert_allclose(fit.modes, expected.modes, atol=1e-9)
        assert_allclose(fit.reconstructed_data, expected.reconstructed_data, rtol=1e-12)
    assert_allclose(DMD(**options).fit(X.repeat(repeats, 0)).eigs, expected.eigs, atol=1e-9)


def test_tracks_keep_their_identity_when_amplitudes_cross(waves):
    eigs = [0.99 * np.exp(0.3j), 1.01 * np.exp(1j)]
    spectra = list(StreamingDMD(30, 7).scan(waves(eigs, 200, 200, noise=0.01, sizes=[5, 1]), 1))
    assert abs(spectra[0].frequency[0]) < 0.1 < abs(spectra[-1].frequency[0])
    tracks = track(spectra)
    assert_allclose(tracks.time, np.arange(29, 200))
    expected = [eigs[1], eigs[1].conj(), eigs[0], eigs[0].conj()]
    assert_allclose(tracks.eigs[:, :4], np.tile(expected, (171, 1)), atol=2e-3)


def test_tracks_of_nothing():
    assert track([]).eigs.shape == (0, 0)
    assert track(StreamingDMD(5).scan(np.zeros(9))).frequency.shape == (5, 0)
