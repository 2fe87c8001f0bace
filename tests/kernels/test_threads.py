"""Threads, forks and Ctrl-C."""

import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

from gramstream import reference
from gramstream.dmd import DMD, StreamingDMD
from gramstream.kernels import GramWindow, launch
from gramstream.kernels.threads import SPAN_WORK, map_spans


def test_spans_cover_the_range_in_order_even_when_nested():
    def inner(start, stop):
        return np.concatenate(
            map_spans(lambda i, j: start + np.arange(i, j), stop - start, 9 * SPAN_WORK)
        )

    assert_array_equal(np.concatenate(map_spans(inner, 1003, 7 * SPAN_WORK, 8)), np.arange(1003))


def test_an_error_in_any_span_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_spans(lambda start, stop: 1 // (100 - stop), 100, 20 * SPAN_WORK)


def test_separate_objects_work_from_threads_and_leave_no_trace(rng):
    X = rng.integers(0, 256, (90, 60_000), np.uint8)

    def work(_):
        eigs = [spectrum.eigs for spectrum in StreamingDMD(64, 4, device="cpu").scan(X, 0)]
        return np.append(eigs, DMD(4).fit(X, 0).eigs)

    expected = work(None)
    with threadpool_limits(2):
        before = threadpool_info(), list(warnings.filters), signal.getsignal(signal.SIGINT)
        with ThreadPoolExecutor(4) as pool:
            for result in pool.map(work, range(8)):
                assert_array_equal(result, expected)
        assert (threadpool_info(), warnings.filters, signal.getsignal(signal.SIGINT)) == before


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_worker_processes_after_the_parent_has_run(python, start):
    source = f"""
        import multiprocessing, numpy as np
        from gramstream.dmd import DMD

        def work(seed):
            return DMD(3).fit(np.random.default_rng(seed).random((100_000, 20))).eigs.tolist()

        if __name__ == "__main__":
            expected = [work(0), work(1)]
            with multiprocessing.get_context("{start}").Pool(2) as pool:
                print(pool.map(work, [0, 1]) == expected)
    """
    assert python(source, NUMBA_THREADING_LAYER="workqueue").split() == ["True"]


@pytest.mark.parametrize("step", ["products", "shift"])
@pytest.mark.parametrize("count", [1, 50])
def test_ctrl_c_leaves_a_window_consistent(rng, monkeypatch, step, count):
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("only the main thread gets signals")
    X, window = rng.integers(0, 256, (9 + count, 20_000), np.uint8), GramWindow(6)
    window.extend(X[:9])
    original = getattr(launch, step)

    def interrupted(*args, **kwargs):
        original(*args, **kwargs)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(launch, step, interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        window.extend(X[9:])
    signal.signal(signal.SIGINT, before)
    assert_array_equal(window.snapshots, X[-6:])
    assert_array_equal(window.gram, reference.gram(X[-6:]))
