"""Known answers on measured flows."""

import numpy as np
import pytest

from gramstream.dmd import DMD, StreamingDMD, track


@pytest.fixture
def cylinder(data):
    with np.load(data / "flow/cylinder_re100.npz") as file:
        return np.vstack([file["u"], file["v"]]).astype(float)


@pytest.fixture
def wake(data):
    """Nine channels, 0.1 apart in time. The limit cycle holds from column 1,500 on."""
    return np.loadtxt(data / "flow/vonKarman_a.dat")[:, 1:].T


def nearest(fit, angular):
    return np.abs(2 * np.pi * fit.frequency - angular).min()


@pytest.mark.filterwarnings("ignore")
def test_the_cylinder_agrees_with_pydmd(cylinder, distance):
    pydmd = pytest.importorskip("pydmd")
    fit = DMD(20, 0.1).fit(cylinder)
    assert distance(fit.eigs, pydmd.DMD(svd_rank=20).fit(cylinder).eigs) < 1e-7
    assert max(nearest(fit, 0.954), nearest(fit, 1.908)) < 1e-3
    for size in (30, 50, 80, 120):
        for start, spectrum in enumerate(StreamingDMD(size, 11).scan(cylinder, 1)):
            if start % 40 == 0:
                theirs = pydmd.DMD(svd_rank=11).fit(cylinder[:, start : start + size])
                assert distance(spectrum.eigs, theirs.eigs) < 1e-7


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_cylinder_gets_no_delays(cylinder, dtype):
    for X in cylinder.astype(dtype), cylinder[:2668].astype(dtype):
        assert {DMD(rank).fit(X).delays_used for rank in (None, "auto", 2, 10, 20)} == {1}
        for size in 12, 20, 40, 100:
            assert list(StreamingDMD(size, 11).scan(X, 1))[-1].delays_used == 1


def test_pydmds_sample(data, distance):
    fit = DMD().fit(np.load(data / "flow/pydmd_input_sample.npy"))
    assert distance(fit.eigs, [-0.809016994 + 0.587785252j, -0.473868662 + 0.880595532j]) < 1e-9


@pytest.mark.parametrize("length", [100, 200, 1500])
@pytest.mark.parametrize("rank", [None, "auto"])
def test_the_clean_wake_has_nine_harmonic_modes(wake, rank, length):
    fit = DMD(rank, 0.1).fit(wake[:, 1500 : 1500 + length])
    assert len(fit.eigs) == 9
    assert max(nearest(fit, 1.125 * k) / max(k, 1) for k in range(5)) < 1e-3


@pytest.mark.parametrize("seed", range(5))
def test_the_noisy_wake_neither_decays_nor_drifts(wake, seed):
    X = wake[:, 1500:2000]
    noise = 0.1 * np.sqrt(np.mean(X**2)) * np.random.default_rng(seed).standard_normal((9, 200))
    fit = DMD(9, 0.1).fit(X[:, :200] + noise)
    assert abs(fit.growth_rate[np.argmin(np.abs(2 * np.pi * fit.frequency - 1.125))]) < 0.002
    assert np.linalg.norm(
        fit.forecast(0.1 * np.arange(200, 500)) - X[:, 200:]
    ) < 0.06 * np.linalg.norm(X[:, 200:])


def test_the_wake_with_dropped_samples(wake, rng):
    kept = np.flatnonzero(rng.random(1500) > 0.05)
    assert nearest(DMD(9).fit(wake[:, 1500 + kept], times=0.1 * kept), 1.125) < 1e-3


@pytest.mark.parametrize("proportional", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_the_shedding_mode_is_one_track(wake, seed, proportional):
    # Noise of a fixed size buries the mode, which grows from 5e-5, until about time 40.
    X = wake[:, :1000] if proportional else wake[:, 400:1400]
    size = np.sqrt(np.mean(X**2, axis=0 if proportional else None))
    X = X + 0.01 * size * np.random.default_rng(seed).standard_normal(X.shape)
    tracks = track(StreamingDMD(100, 9, 0.1).scan(X, 1))
    shedding = np.nanargmin(np.abs(2 * np.pi * tracks.frequency[-1] - 1.125))
    assert not np.isnan(tracks.eigs[:, shedding]).any()
    initial = np.median(tracks.growth_rate[:100, shedding])
    assert initial == pytest.approx(0.151, abs=0.005 if proportional else 0.01)
