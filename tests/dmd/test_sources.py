"""Other kinds of array: labelled, masked, stored, lazy, and on a cluster."""

import os
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream.dmd import DMD, StreamingDMD, StreamingSVD, separate
from gramstream.kernels import blocks

EIGS = np.exp([0.3j, 1.1j])
#: Tall, small with few channels, and a long record.
SHAPES = [(120, 25), (6, 40), (6, 700)]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4000)
    monkeypatch.setattr("gramstream.dmd.record.FEW_VALUES", 0)
    monkeypatch.setattr("gramstream.dmd.intake.BLOCK_BYTES", 9000)


@pytest.fixture
def store(request, tmp_path):
    def make(X):
        if request.param == "memmap":
            np.save(tmp_path / "X.npy", X.astype(X.dtype.newbyteorder(">")))
            return np.load(tmp_path / "X.npy", mmap_mode="r")
        if request.param == "h5py":
            file = pytest.importorskip("h5py").File(tmp_path / "X.h5", "w")
            request.addfinalizer(file.close)
            return file.create_dataset("X", data=X)
        if request.param == "zarr":
            chunks = tuple(n // 3 + 1 for n in X.shape)
            return pytest.importorskip("zarr").array(X, chunks=chunks)
        chunks = (
            (X.shape[0] // 3 + 1, *X.shape[1:])
            if request.param == "dask rows"
            else tuple(n // 2 + 1 for n in X.shape)
        )
        return pytest.importorskip("dask.array").from_array(X, chunks)

    return make


STORES = pytest.mark.parametrize(
    "store", ["memmap", "h5py", "zarr", "dask", "dask rows"], indirect=True
)


@STORES
@pytest.mark.parametrize(("channels", "length"), SHAPES)
@pytest.mark.parametrize("time_axis", [0, 2])
def test_a_fit_reads_blocks(store, waves, rng, channels, length, time_axis):
    X = (
        np.moveaxis(waves(EIGS, channels, length, noise=0.01).reshape(-1, 2, length), 2, time_axis)
        + 3
    )
    options = {
        "rank": 4,
        "delays": 2,
        "center": True,
        "weights": rng.uniform(1, 2, (channels // 2, 2)),
    }
    stored, reports = store(X), []
    fit = DMD(**options).fit(stored, time_axis, progress=lambda *done: reports.append(done))
    expected = DMD(**options).fit(X, time_axis)
    assert blocks.is_dask(fit.modes) == blocks.is_dask(fit.forecast([1])) == blocks.is_dask(stored)
    for copy in fit, pickle.loads(pickle.dumps(fit)):
        for name in "eigs", "modes", "reconstructed_data", "mean":
            assert_allclose(getattr(copy, name), getattr(expected, name), atol=1e-9, err_msg=name)
    assert reports[-1][0] == reports[-1][1]
    assert_allclose(separate(stored, time_axis, rank=5), separate(X, time_axis, rank=5), atol=1e-8)


@STORES
def test_a_scan_reads_blocks_and_the_stream_goes_on(store, waves):
    X = waves(EIGS, 30, 160, noise=0.01) + 1e6
    stream, local = StreamingDMD(12, 5), StreamingDMD(12, 5)
    for x in X.T[:3]:
        stream.update(x)
    spectra = zip(stream.scan(store(X[:, 3:-1]), 1), local.scan(X[:, :-1], 1), strict=True)
    for spectrum, expected in spectra:
        assert spectrum.time == expected.time
        assert_allclose(spectrum.eigs, expected.eigs, atol=1e-8)
        if spectrum.time % 70 == 0:
            assert_allclose(spectrum.modes, expected.modes, atol=1e-7)
    assert_allclose(stream.update(X[:, -1]).modes, local.update(X[:, -1]).modes, atol=1e-7)


@pytest.mark.parametrize("store", ["dask"], indirect=True)
def test_a_lazy_scan_stops_at_a_bad_snapshot(store, waves):
    X, stream, times = waves(EIGS, 30, 40), StreamingSVD(10), []
    X[4, 15] = np.inf
    with pytest.raises(ValueError, match="snapshot 15 holds infinity"):
        times.extend(svd.time for svd in stream.scan(store(X), 1))
    assert times == list(range(9, 15))
    assert_allclose(stream.singular_values, np.linalg.svd(X[:, 5:15])[1][:4])


@pytest.mark.parametrize("form", ["one channel", "masked float32"])
def test_a_slow_record_is_averaged_on_the_workers(rng, monkeypatch, form):
    da = pytest.importorskip("dask.array")
    X = np.cos(np.arange(6005)[:, None] * 5e-3) * [1, 2] + rng.normal(0, 0.3, (6005, 2))
    masked = np.ma.MaskedArray(X, np.broadcast_to([False, True], X.shape), np.float32)
    X, options = (X[:, 0], {}) if form == "one channel" else (masked, {"weights": [3, 2]})
    expected, fetched, compute = DMD(**options).fit(X, 0), [], da.Array.compute
    monkeypatch.setattr(da.Array, "compute", lambda a: fetched.append(len(a)) or compute(a))
    averaged, coarsen = [], da.coarsen
    monkeypatch.setattr(da, "coarsen", lambda *a, **k: averaged.append(1) or coarsen(*a, **k))
    fit = DMD(**options).fit(da.from_array(X, 2999, asarray=False), 0)
    assert max(fetched) <= 600
    assert averaged
    assert_allclose(np.angle(fit.eigs[:2]), [5e-3, -5e-3], rtol=0.01)
    assert_allclose(fit.eigs, expected.eigs, atol=1e-8)
    assert_allclose(fit.modes.compute(), expected.modes, atol=1e-6)


def test_labelled_arrays(waves):
    pandas, xarray = pytest.importorskip("pandas"), pytest.importorskip("xarray")
    X = waves(EIGS)
    expected = DMD().fit(X).eigs
    dated = pandas.DataFrame(X.T, pandas.date_range("2020", periods=30))
    named = xarray.DataArray(X.T, dims=("time", "sensor"))
    for given, axis in (pandas.DataFrame(X), None), (dated, 0), (named, "time"), (named.T, None):
        assert_allclose(DMD().fit(given, axis).eigs, expected, atol=1e-12)
    assert_allclose(next(StreamingDMD(30).scan(named, "time")).eigs, expected, atol=1e-12)
    assert len(DMD().fit(dated[0], times=dated.index).eigs) == 4
    with pytest.raises(ValueError, match="not evenly spaced"):
        DMD().fit(dated.drop(dated.index[5]), 0)
    for given in dated, named:
        with pytest.raises(ValueError, match="time_axis"):
            DMD().fit(given)


@pytest.mark.parametrize(("channels", "length"), SHAPES)
@pytest.mark.parametrize("kind", ["batch", "dask", "scan", "update"])
def test_masked_points_are_left_out(waves, channels, length, kind):
    X, land = waves(EIGS, channels, length, noise=0.01), np.arange(channels) % 3 == 1
    X[land] = np.nan
    masked = np.ma.masked_invalid(X)

    def fit(masked):
        if kind == "dask":
            masked = pytest.importorskip("dask.array").from_array(masked, 50)
        if kind in ("batch", "dask"):
            return DMD(4, delays=2).fit(masked)
        stream = StreamingDMD(length, 4, delays=2)
        return (
            next(stream.scan(masked, 1))
            if kind == "scan"
            else list(map(stream.update, masked.T))[-1]
        )

    result, expected = fit(masked), DMD(4, delays=2).fit(X[~land])
    modes = result.modes.compute() if kind == "dask" else result.modes
    assert_array_equal(modes.mask, np.tile(land[:, None], 4))
    assert_allclose(modes[~land], expected.modes, atol=1e-9)
    masked[0, 7] = np.ma.masked
    with pytest.raises(ValueError, match="mask changes over time"):
        fit(masked)


def test_a_tensor_that_requires_gradients_is_refused():
    class Tensor(np.ndarray):
        requires_grad = True

    with pytest.raises(TypeError, match="detach"):
        DMD().fit(np.ones((3, 4)).view(Tensor))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on the data segment")
@pytest.mark.parametrize("shape", [(5_000_000, 60), (100, 3_000_000)])
def test_a_file_larger_than_the_memory_allowed(python, shape):
    source = f"""
        import resource, numpy as np
        from gramstream.dmd import DMD
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 29, 3 << 29))
        X = np.lib.format.open_memmap("X.npy", "w+", float, {shape})  # 2.4 GB, mostly a hole
        t = np.arange(X.shape[1])
        X[0], X[-1] = np.cos(0.5 * t), np.sin(0.5 * t)
        fit = DMD(2).fit(np.load("X.npy", mmap_mode="r"))
        print(np.angle(fit.eigs[0]), np.linalg.norm(fit.modes[[0, -1], 0]))
    """
    assert_allclose(np.array(python(source).split(), float), [0.5, 1], rtol=1e-9)


def test_a_cluster_survives_a_killed_worker(waves, tmp_path, rng):
    distributed, da = pytest.importorskip("distributed"), pytest.importorskip("dask.array")
    from gramstream.gpca import GPCA

    X, flag = waves(EIGS, 4000, 30, noise=0.01), tmp_path / "killed"
    points = np.vstack([rng.standard_normal((900, 2)) @ rng.standard_normal((2, 3)) for _ in "ab"])
    expected, windows = DMD(4).fit(X), [s.eigs for s in StreamingDMD(20, 4).scan(X, 1)]
    subspaces = GPCA(2).fit(points)

    def die_once(block, block_id=None):
        if block_id == (3, 0) and not flag.exists():
            flag.touch()
            os._exit(1)
        return block

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster):
        lazy = da.from_array(X, (700, 11))
        fit = DMD(4).fit(lazy.map_blocks(die_once, meta=X[:0]))
        assert flag.exists()
        assert_allclose(fit.eigs, expected.eigs, atol=1e-12)
        assert_allclose(fit.modes.compute(), expected.modes, atol=1e-10)
        assert_allclose([s.eigs for s in StreamingDMD(20, 4).scan(lazy, 1)], windows, atol=1e-10)
        labels = GPCA(2).fit(da.from_array(points, (500, 2))).labels_
        assert blocks.is_dask(labels)
        assert_array_equal(labels.compute(), subspaces.labels_)
