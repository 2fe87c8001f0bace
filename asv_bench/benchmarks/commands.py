"""The commands from start to exit, beside the plain scripts in `command_peers`."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .background_scenes import street
from .batch import flow
from .common import requires

#: A command's arguments and its peer. ``{}`` is "small" or "large", which holds ten times as much.
VIDEO = {
    "dmd": ("dmd {}.mp4", "dmd"),
    "background": ("background {}.mp4", "background"),
    "mask": ("background {}.mp4 --view mask", "mask"),
    "shots": ("shots {}.mp4", "shots"),
    "textures": ("textures {}.mp4", "textures"),
}
CASES = VIDEO | {
    "dmd of images": ("dmd {}", "dmd"),
    "dmd of .npy": ("dmd {}.npy", "dmd"),
    "batch of .npy": ("dmd {}.npy --batch", "batch"),
    "batch of .mat": ("dmd {}.mat --batch", "batch"),
    "cluster": ("cluster {}_points.npy -n 3", "cluster"),
}
WITHOUT_INPUT = ("--help", "demo", "validate")
SIZES = {"small": 1, "large": 10}
COMMAND, PEER = ["-m", "gramstream.cli"], [Path(__file__).with_name("command_peers.py")]
#: Runs a process from a small parent, since a child's peak memory starts at its parent's.
WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Run(NamedTuple):
    seconds: float
    busy: float  # seconds, over all cores
    peak: float  # bytes


def run(*arguments):
    start = time.perf_counter()
    used = subprocess.check_output([sys.executable, "-Sc", WATCH, sys.executable, *arguments])
    return Run(time.perf_counter() - start, *map(float, used.split()))


def write_inputs():
    """Write 120 and 1,200 frames of 360p, 20,000 and 200,000 x 100, and as many 3-D points."""
    av, cv2, rng = requires("av"), requires("cv2"), np.random.default_rng(0)
    frames = street(360, 640, 120)
    for name, times in SIZES.items():
        with av.open(f"{name}.mp4", "w") as file:
            stream = file.add_stream("libx264", 25, {"preset": "veryfast"}, width=640, height=360)
            stream.cctx.thread_type = "FRAME"  # one slice a frame, as most encoders write
            for frame in frames * times:
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
            file.mux(stream.encode())
        os.mkdir(name)
        for t, frame in enumerate(frames * times):
            cv2.imwrite(f"{name}/{t:04}.jpg", frame)
        np.save(f"{name}.npy", X := flow(20_000 * times, 100))
        requires("scipy.io").savemat(f"{name}.mat", {"X": X})
        points = rng.standard_normal((3, 20_000 * times // 3, 2)) @ rng.standard_normal((3, 2, 3))
        np.save(f"{name}_points.npy", rng.permutation(rng.normal(points, 0.01).reshape(-1, 3)))


def compare(case):
    """Return our run and the peer's, for each size."""
    template, peer = CASES[case]
    run(*COMMAND, *template.format("small").split())  # fills the kernels' cache
    lines = {size: template.format(size).split() for size in SIZES}
    return {size: (run(*COMMAND, *line), run(*PEER, peer, line[1])) for size, line in lines.items()}


def growth(small, large):
    """Return what the larger input adds to a run, which leaves start-up out."""
    return Run(*np.subtract(large, small))


class Commands:
    """Each process is run once, for all the figures."""

    timeout = 1200

    def setup_cache(self):
        requires("pydmd")
        write_inputs()
        runs = {case: compare(case) for case in CASES}
        runs["decode"] = growth(*(run(*PEER, "decode", f"{size}.mp4") for size in SIZES))
        return runs | {line: min(run(*COMMAND, line) for _ in range(2)) for line in WITHOUT_INPUT}

    def track_speedup(self, runs, case, size):
        ours, peer = runs[case][size]
        return peer.seconds / ours.seconds

    def track_seconds(self, runs, case, size):
        return runs[case][size][0].seconds

    def track_peak_memory(self, runs, case, size):
        return runs[case][size][0].peak

    def track_busy_cores(self, runs, case):
        added = growth(*(ours for ours, _ in runs[case].values()))
        return added.busy / added.seconds

    def track_time_over_decoding(self, runs, case):
        return growth(*(ours for ours, _ in runs[case].values())).seconds / runs["decode"].seconds

    def track_seconds_without_input(self, runs, line):
        return runs[line].seconds

    for method in track_speedup, track_seconds, track_peak_memory:
        method.params, method.param_names = [list(CASES), list(SIZES)], ["command", "input"]
    for method in track_busy_cores, track_time_over_decoding:
        method.params, method.param_names = [list(VIDEO)], ["command"]
    del method
    track_seconds_without_input.params = [list(WITHOUT_INPUT)]
    track_seconds_without_input.param_names = ["command"]
    track_speedup.unit = track_time_over_decoding.unit = "ratio"
    track_seconds.unit = track_seconds_without_input.unit = "seconds"
    track_peak_memory.unit, track_busy_cores.unit = "bytes", "cores"
