"""Device arrays of other libraries, and the order of streams."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream import reference
from gramstream.dmd import DMD, BackgroundSubtractor, StreamingDMD
from gramstream.gpca import GPCA
from gramstream.gpca.datasets import make_subspaces
from gramstream.kernels import GramWindow, gram

pytestmark = pytest.mark.gpu


def test_work_follows_the_producers_stream(rng):
    """Nothing here waits on the host, so only stream order gives the right data."""
    from gramstream.kernels.cuda.toolkit import cuda

    X, window = cuda.pinned_array((6, 4096), np.uint8), GramWindow(3)
    X[...] = rng.integers(0, 256, X.shape)
    producer, consumer = cuda.stream(), cuda.stream()
    for stream in None, consumer:
        result = gram(cuda.to_device(X, stream=producer), stream=stream)
        assert_array_equal(result.copy_to_host(), reference.gram(X))
    for x, stream in zip(X, [producer, consumer] * 3, strict=True):
        window.push(cuda.to_device(x, stream=stream))
    assert_array_equal(window.gram.copy_to_host(), reference.gram(X[3:]))


def test_any_object_with_the_array_interface(rng, host):
    from gramstream.kernels.cuda.toolkit import cuda

    X = rng.integers(0, 256, (6, 1040), np.uint8)

    class Foreign:
        array = cuda.to_device(X)
        __cuda_array_interface__ = array.__cuda_array_interface__

    assert_array_equal(host(gram(Foreign())), reference.gram(X))


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_a_mock_librarys_allocator_and_stream_are_used(rng, monkeypatch, name):
    from gramstream.kernels.cuda.toolkit import cuda

    stream, X = cuda.stream(), cuda.pinned_array((6, 4096), np.uint8)
    X[...] = rng.integers(0, 256, X.shape)

    class Array:  # like a tensor, it does not name its stream
        def __init__(self, array):
            self.array = array
            self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"stream": None}

    current = SimpleNamespace(**{"ptr" if name == "cupy" else "cuda_stream": int(stream)})
    streams = dict.fromkeys(["current_stream", "get_current_stream"], lambda device: current)
    module = SimpleNamespace(
        **dict.fromkeys(["ndarray", "Tensor"], Array),
        int64=np.int64,
        empty=lambda shape, dtype, device=None: Array(cuda.device_array(shape, dtype)),
        cuda=SimpleNamespace(Device=lambda device: cuda.gpus[device], **streams),
    )
    monkeypatch.setitem(sys.modules, name, module)
    for other in None, cuda.stream():
        result = gram(Array(cuda.to_device(X, stream=stream)), stream=other)
        on_host = result.array.copy_to_host(cuda.pinned_array((6, 6), np.int64), stream)
        stream.synchronize()
        assert_array_equal(on_host, reference.gram(X))


@pytest.mark.parametrize("shape", [(12, 64), (12,)])
def test_empty_and_single_results_on_the_device(host, shape):
    from gramstream.kernels.cuda.toolkit import cuda

    for level in 0, 1:
        X = cuda.to_device(np.full(shape, level, np.uint8))
        for fit in DMD().fit(X, 0), next(StreamingDMD(12).scan(X, 0)):
            assert fit.modes.shape == (X.size // 12, level)
            assert_allclose(host(fit.forecast(3)), np.full(shape[1:], level), atol=1e-12)


@pytest.fixture(params=["cupy", "torch"])
def library(request):
    """Functions that copy to the GPU and back, and a new stream as a context."""
    module = pytest.importorskip(request.param)
    if request.param == "cupy":
        return module.asarray, module.asnumpy, module.cuda.Stream(non_blocking=True)
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    there = lambda array: module.as_tensor(array, device="cuda")  # noqa: E731
    return there, lambda tensor: tensor.cpu().numpy(), module.cuda.stream(module.cuda.Stream())


def test_results_are_the_callers_kind(rng, library):
    (there, back, stream), X = library, rng.standard_normal((5001, 20))
    expected = DMD(4, delays=1).fit(X)
    with stream:
        data = there(X / 2) * 2
        for fit in DMD(4, delays=1).fit(data), next(StreamingDMD(20, 4, delays=1).scan(data, 1)):
            assert type(fit.modes) is type(data)
            assert_allclose(back(fit.modes), expected.modes, atol=1e-9)
        assert_allclose(back(gram(data.T[:, 1:])), reference.gram(X.T[:, 1:]), atol=1e-9)


def test_masks_and_labels_are_the_callers_kind(rng, library):
    there, back, stream = library
    frames, points = rng.integers(90, 99, (12, 40, 56, 3), np.uint8), make_subspaces(3, [2, 1])[0]
    frames[8:, 10:30, 20:40] = 200, 30, 30
    ours, on_host = BackgroundSubtractor(), BackgroundSubtractor(device="cpu")
    with stream:
        for frame in frames:
            mask, expected = ours.apply(there(frame)), on_host.apply(frame)
        labels = GPCA(2).fit(there(points)).labels_
        assert type(mask) is type(labels) is type(there(points))
        assert_array_equal(back(mask), expected)
        assert_array_equal(back(labels), GPCA(2).fit(points).labels_)
    assert expected.any()


def test_a_reused_buffer_of_halves(rng, library):
    (there, back, stream), X = library, rng.standard_normal((40, 100_003)).astype(np.float16)
    window = GramWindow(9)
    with stream:
        data, buffer = there(X), there(X[0])
        for x in data:
            buffer[...] = x
            window.push(buffer)
        assert_allclose(back(window.gram), reference.gram(X[-9:]), atol=1e-8)


def test_more_than_two_billion_values():
    cupy = pytest.importorskip("cupy")
    X = cupy.ones((3, 2**30 + 16), np.uint8)
    X[2, -1] = 5
    assert_array_equal(gram(X).get() - X.shape[1], [[0, 0, 4], [0, 0, 4], [4, 4, 24]])


def test_a_view_cannot_outgrow_its_memory():
    from gramstream.kernels.cuda.queue import Queue

    with pytest.raises(ValueError, match="cannot reshape"):
        Queue.default().empty((6, 5), np.uint8).reshape((31,))
