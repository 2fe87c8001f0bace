"""Timing and skips that the benchmarks share. Import peers and PyAV only where they are used."""

import importlib
import math
import os
import statistics
import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

from gramstream.kernels.places import cuda_problem

#: Under a stand-in for the GPU, scripts run on small sizes and report no time.
EMULATED = any(os.environ.get(name, "0") != "0" for name in ("CUDAEMU", "NUMBA_ENABLE_CUDASIM"))


class Row(NamedTuple):
    """A line of the GPU report. Topics yield these from ``gpu_rows(copy_bytes_a_second)``."""

    work: str
    value: float
    unit: str
    target: float | None = None


def requires_gpu():
    """Skip the benchmark unless there is a real GPU."""
    if EMULATED or cuda_problem():
        raise NotImplementedError("needs a GPU")


def requires_data():
    """Return the folder of evaluation data, or skip the benchmark."""
    if not os.environ.get("GRAMSTREAM_DATA"):
        raise NotImplementedError("needs GRAMSTREAM_DATA")
    return Path(os.environ["GRAMSTREAM_DATA"])


def requires(name):
    """Return the module ``name``, or skip the benchmark."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise NotImplementedError(f"needs {name}") from error


def seconds(function, least=0.2, calls=3):
    """Return the warm median time of ``function``, over ``least`` seconds and ``calls`` calls."""
    function()
    times = []
    while len(times) < calls or sum(times) < least:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def speedup(ours, peer, rounds=3):
    """Return the peer's time over ours, as the median of rounds that take turns."""
    ratios = []
    for _ in range(rounds):
        theirs = seconds(peer)
        time.sleep(0.15)  # the peer's BLAS threads spin on after its last call
        ratios.append(theirs / seconds(ours))
    return statistics.median(ratios)


def peak_bytes(function):
    """Return the most memory that ``function`` holds at a time, in arrays and Python objects."""
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def gpu_seconds(function, calls=50):
    """Return the time a call of ``function`` adds to a busy GPU; NaN under a stand-in."""
    from gramstream.kernels.cuda.toolkit import cuda

    def burst():
        for _ in range(1 if EMULATED else calls):
            function()
        cuda.synchronize()

    if EMULATED:
        burst()
        return math.nan
    return seconds(burst) / calls


def cupy():
    """Return CuPy for a baseline. NumPy stands in under emulation, to exercise the script."""
    return requires("numpy" if EMULATED else "cupy")


def to_gpu(array):
    """Return a copy on the GPU, as a CuPy array where CuPy can run."""
    from gramstream.kernels.cuda.toolkit import cuda

    return cuda.to_device(array) if EMULATED else cupy().asarray(array)
