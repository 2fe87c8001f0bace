"""GramWindow against the reference, on both back ends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gramstream import reference
from gramstream.kernels import GramWindow

pytestmark = pytest.mark.usefixtures("any_storage")


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "complex128"])
@pytest.mark.parametrize(("size", "shape"), [(1, (3,)), (5, ()), (9, (71, 59)), (3, (70_001,))])
def test_any_mix_of_push_and_extend(rng, device, dtype, size, shape):
    if device == "cuda" and shape == (70_001,):
        pytest.skip("only the CPU treats long snapshots differently")
    window, expected = GramWindow(size, device), reference.GramWindow(size)
    for count in 1, 3, 1, 60, 1, 8, 0, 4:
        xs = (rng.uniform(0, 255, (count, *shape, 2)) @ [1, 1j if dtype[0] == "c" else 0]).astype(
            dtype
        )
        window.push(xs[0]) if count == 1 else window.extend(xs)
        expected.extend(xs)
        assert_array_equal(window.snapshots, expected.snapshots, strict=True)
        assert_allclose(
            window.gram, expected.gram, rtol=0 if "int" in dtype else 1e-13, strict=True
        )
    weights = rng.standard_normal((3, size))
    assert_allclose(window.combine(weights), expected.combine(weights), atol=1e-11)
    assert_allclose(window.combine(weights[0]), expected.combine(weights[0]), atol=1e-11)


def test_device_snapshots_give_device_results(rng, move, host):
    X, window = rng.integers(0, 256, (9, 5, 7), np.uint8), GramWindow(4)
    window.extend(move(X[:5]))
    window.extend([move(x) for x in X[5:8]])
    window.push(move(np.asfortranarray(X[8])))
    assert type(window.gram) is type(window.snapshots) is type(move(X))
    assert_array_equal(host(window.snapshots), X[5:])
    assert_array_equal(host(window.gram), reference.gram(X[5:].reshape(4, -1)))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_drift_after_100_000_updates(rng, dtype):
    window = GramWindow(8, "cpu", steps=True)
    X = (rng.standard_normal((100_000, 24)) * 10.0 ** rng.integers(-6, 6, (100_000, 1))).astype(
        dtype
    )
    for number, x in enumerate(X):
        window.push(x)
        if number % 5 == 0:
            window.recent(1)  # a small window would otherwise start afresh at the end
    expected = reference.gram(X[-8:])
    assert_allclose(window.gram, expected, rtol=0, atol=1e-14 * expected.max())


@pytest.mark.parametrize(("count", "bad"), [(1, 0), (3, 1), (50, 2), (50, 49)])
def test_a_refused_block_changes_nothing(rng, device, count, bad):
    window, X = GramWindow(6, device), rng.random((count + 7, 16), np.float32)
    window.extend(X[:7])
    before = window.gram, window.snapshots
    X[7 + bad, 3] = np.nan
    with pytest.raises(ValueError, match=f"snapshot {7 + bad} holds NaN"):
        window.extend(X[7:])
    assert_array_equal(window.gram, before[0])
    assert_array_equal(window.snapshots, before[1])
    window.push(X[0])
    assert_allclose(window.gram, reference.gram(X[[2, 3, 4, 5, 6, 0]]), rtol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_long_snapshots_are_checked_as_they_are_staged(rng, dtype):
    X, window = rng.random((4, 600_001)).astype(dtype), GramWindow(3, "cpu")
    X[1, -1] = np.inf
    window.stage(X[0:1])
    with pytest.raises(ValueError, match="snapshot 1 holds infinity"):
        window.stage(X[1:2])
    window.stage(X[2:3])
    assert window.commit() == 2
    assert_array_equal(window.snapshots, X[[0, 2]])


@pytest.mark.parametrize("dtype", ["uint16", "float32", "complex128"])
def test_a_gram_matrix_does_not_depend_on_when_it_was_read(rng, dtype):
    X = (rng.uniform(0, 6e4, (200, 37, 2)) @ [1, 1j if dtype[0] == "c" else 0]).astype(dtype)
    weights = None if dtype == "uint16" else rng.random(37)
    eager, idle = (GramWindow(7, "cpu", weights=weights, steps=True) for _ in range(2))
    for number, x in enumerate(X):
        eager.push(x)
        idle.push(x)
        expected = eager.recent(len(eager))
        if number in (3, 5, 11, 18, 50, 89, 199):
            assert_array_equal(idle.gram, expected[0])
            assert_array_equal(idle.recent(len(idle))[-1, 1:], expected[-1, 1:])


def test_results_are_copies_and_reset_forgets():
    window = GramWindow(2)
    window.push([1.0, 2.0])
    window.gram[:] = window.snapshots[:] = 0
    assert_array_equal(window.gram, [[5]])
    window.reset()
    assert len(window) == len(window.gram) == 0
    window.push(np.ones(3, np.uint8))
    assert_array_equal(window.gram, [[3]])


def test_refusals():
    with pytest.raises(ValueError, match="at least 1"):
        GramWindow(0)
    with pytest.raises(ValueError, match="empty"):
        GramWindow(2).push([])
    with pytest.raises(ValueError, match="empty"):
        GramWindow(2).combine([])
    with pytest.raises(ValueError, match="shape changed"):
        GramWindow(2).extend([np.ones(2), np.ones(3)])


def test_a_window_too_large_is_refused_with_its_size(device):
    with pytest.raises(ValueError, match=r"need 10,03\d\.\d GB"):
        GramWindow(10_000, device).push(np.broadcast_to(np.uint8(0), (10**9,)))


def test_cuda_without_a_gpu_says_what_is_missing(python):
    source = """
        from gramstream.kernels import GramWindow
        try:
            GramWindow(2, "cuda")
        except ValueError as error:
            print(error)
    """
    message = python(source, CUDA_VISIBLE_DEVICES="")
    assert "driver" in message or "device" in message.partition("used:")[2].lower()
