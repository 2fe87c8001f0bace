"""Streaming DMD at rank 10, eigenvalues included, beside `baselines.RingDMD`."""

import itertools

import numpy as np

from gramstream import reference
from gramstream.dmd import StreamingDMD, StreamingSVD

from .baselines import RingDMD
from .common import (
    EMULATED,
    Row,
    cupy,
    gpu_seconds,
    peak_bytes,
    requires_gpu,
    seconds,
    speedup,
    to_gpu,
)

SIZES = {"240p": (240, 320), "720p": (720, 1280), "1080p": (1080, 1920), "4K": (2160, 3840)}
RANK = 10
BURST = 48  # frames in a timed scan


def frames(shape, dtype, count):
    """Return distinct noisy frames, as overlapping views of one buffer."""
    size, stride = np.prod(shape), 4096
    noise = np.random.default_rng(0).integers(0, 256, size + count * stride, np.uint8).astype(dtype)
    return [noise[i * stride : i * stride + size].reshape(shape) for i in range(count)]


def filled(stream, source, window):
    """Return ``stream`` with every row of its ring written."""
    head = itertools.islice(source, window + 32)
    for _ in stream.scan(head) if hasattr(stream, "scan") else map(stream.update, head):
        pass
    return stream


def update_speedup(kind, result, shape, dtype, window, rank):
    """Return the ratio for an update and a result. The baseline keeps 32-bit types."""
    held = frames(shape, dtype, window + 33)

    def step(stream):
        filled(stream, source := itertools.cycle(held), window)
        return lambda: getattr(stream.update(next(source)), result)

    peer = RingDMD(window, rank, np.result_type(dtype, np.float32))
    return speedup(step(kind(window, rank, device="cpu")), step(peer))


class _Stream:
    timeout = 900

    def prepare(self, shape, window, dtype, device="cpu"):
        self.source = itertools.cycle(frames(shape, dtype, window + 33))
        self.stream = filled(StreamingDMD(window, RANK, device=device), self.source, window)

    def baseline(self, window, dtype):
        peer = RingDMD(window, RANK, np.float64 if dtype == "float64" else np.float32)
        return filled(peer, self.source, window)

    def update(self):
        return self.stream.update(next(self.source)).eigs

    def scan(self):
        return [
            spectrum.eigs for spectrum in self.stream.scan(itertools.islice(self.source, BURST))
        ]


class BesideNumPy(_Stream):
    params = [
        ["720p 40", "720p 120", "1080p 80", "4K 40", "4K 120"],
        ["uint8", "float32", "float64"],
    ]
    param_names = ["size and window", "type"]

    def setup(self, case, dtype):
        size, window = case.split()
        if case == "4K 120" and dtype == "float64":
            raise NotImplementedError("needs 18 GB")
        self.prepare(SIZES[size], int(window), dtype)
        self.peer = self.baseline(int(window), dtype)

    def peer_update(self):
        return self.peer.update(next(self.source)).eigs

    def track_update_speedup(self, *_):
        return speedup(self.update, self.peer_update)

    def track_scan_speedup(self, *_):
        return BURST * speedup(self.scan, self.peer_update)

    track_update_speedup.unit = track_scan_speedup.unit = "ratio"


class OddShapes:
    """Points, window, rank and type that nothing was tuned to."""

    params = [
        [
            "3 3 2 float64",
            "10000019 3 2 float32",
            "1001 20 19 float64",
            "100003 60 59 uint8",
            "100003 60 10 complex64",
            "100003 60 10 complex128",
            "500009 33 10 uint16",
            "20011 1000 10 float32",
            "3 1000 3 float64",
            "51 23 10 float64",
            "5003 47 10 int16",
            "30011 301 300 float32",
        ]
    ]
    param_names = ["case"]

    def track_update_speedup(self, case):
        *sizes, dtype = case.split()
        points, window, rank = map(int, sizes)
        return update_speedup(StreamingDMD, "eigs", (points,), dtype, window, rank)

    track_update_speedup.unit = "ratio"


class ResultsEveryFrame:
    """Other results than eigenvalues, at window 80."""

    params = [["modes", "singular_values", "left_vectors"], ["240p", "720p"], ["uint8", "float64"]]
    param_names = ["result", "size", "type"]

    def track_speedup(self, result, size, dtype):
        kind = StreamingDMD if result == "modes" else StreamingSVD
        return update_speedup(kind, result, SIZES[size], dtype, 80, RANK)

    track_speedup.unit = "ratio"


class BackEnds(_Stream):
    params = [["cuda", "cpu", "reference"]]
    param_names = ["back end"]

    def setup(self, device):
        if device == "cuda":
            requires_gpu()
        self.prepare(SIZES["240p"], 40, "uint8", "cuda" if device == "cuda" else "cpu")
        self.held = np.array([next(self.source).ravel() for _ in range(40)]).T

    def time_update(self, device):
        reference.dmd(self.held, RANK) if device == "reference" else self.update()

    def peakmem_update(self, device):
        self.time_update(device)

    def track_eigenvalue_error(self, device):
        """Against the true eigenvalues of three waves in float64."""
        t, x = np.ogrid[:40, :5000]
        angles = np.array([0.3, 0.7, 1.3])
        X = sum(np.sin(angle * t + 0.01 * (k + 1) * x) / 10**k for k, angle in enumerate(angles))
        if device == "reference":
            eigs = reference.dmd(X.T, 6).eigs
        else:
            eigs = next(StreamingDMD(40, 6, device=device).scan(X, 0)).eigs
        return np.abs(eigs[:, None] - np.exp(1j * angles)).min(axis=0).max()

    track_eigenvalue_error.unit = "error"


class Memory:
    params = [[40, 120], ["uint8", "float64"]]
    param_names = ["window", "type"]

    def track_frames_beyond_the_window_and_a_tenth(self, window, dtype):
        source = frames(SIZES["720p"], dtype, window + 40)
        filled(StreamingDMD(2, device="cpu"), source, 2)  # compile first
        stream = StreamingDMD(window, RANK, device="cpu")
        peak = peak_bytes(lambda: [spectrum.eigs for spectrum in stream.scan(source)])
        return peak / source[0].nbytes - 1.1 * window

    track_frames_beyond_the_window_and_a_tenth.unit = "frames"


class Growth:
    """Ten times the points, the window or the frames, over 100,003 bytes, 30 and 200."""

    params = [["points", "window", "frames"]]
    param_names = ["ten times the"]

    def scan(self, **grown):
        points, window, count = ({"points": 100_003, "window": 30, "frames": 200} | grown).values()
        source = itertools.cycle(frames((points,), "uint8", window + 33))
        stream = StreamingDMD(window, RANK, device="cpu")
        for spectrum in stream.scan(itertools.islice(source, window + count)):
            _ = spectrum.eigs

    def ratio(self, measure, name):
        grown = {name: {"points": 1_000_030, "window": 300, "frames": 2000}[name]}
        self.scan()
        return measure(lambda: self.scan(**grown)) / measure(self.scan)

    def track_time(self, name):
        return self.ratio(seconds, name)

    def track_peak_memory(self, name):
        return self.ratio(peak_bytes, name)

    track_time.unit = track_peak_memory.unit = "ratio"


def gpu_rows(copy_bandwidth):
    shape, window = ((48, 64), 12) if EMULATED else (SIZES["1080p"], 80)
    on_host = frames(shape, "uint8", window + 33)
    for where, held in ("on the device", list(map(to_gpu, on_host))), ("with the upload", on_host):
        source = itertools.cycle(held)
        stream = filled(StreamingDMD(window, RANK, device="cuda"), source, window)
        # NumPy, standing in for CuPy, cannot read device frames.
        peer_source = itertools.cycle(on_host) if EMULATED else source
        peer = filled(RingDMD(window, RANK, xp=cupy()), peer_source, window)
        ours = gpu_seconds(lambda s=stream, frames=source: s.update(next(frames)).eigs)
        theirs = gpu_seconds(lambda s=peer, frames=peer_source: s.update(next(frames)).eigs)
        yield Row(f"update, uint8 1080p, window 80, {where}", theirs / ours, "× CuPy", 2)
        burst = gpu_seconds(lambda s=stream, frames=held: [x.eigs for x in s.scan(frames)], 2)
        target = 10_000 if held is not on_host else None
        yield Row(f"scan, the same, {where}", len(held) / burst, "windows/s", target)
