"""Streams whose time goes to Python and to the small eigenproblems, not to the pass."""

import itertools

import numpy as np

from gramstream.dmd import StreamingDMD

from .baselines import RingDMD
from .common import requires, speedup
from .streaming import filled, frames


class FewChannels:
    """Ten channels. odmd gives eigenvalues and modes together, unsorted and with no amplitudes."""

    params = [["update", "update and eigs", "scan and eigs"], [20, 50, 200]]
    param_names = ["work", "pairs in the window"]

    def track_speedup_over_odmd(self, work, pairs):
        X = np.random.default_rng(0).standard_normal((300, 10))
        peer, stream = requires("odmd").WindowDMD(10, pairs), StreamingDMD(pairs + 1, delays=1)
        peer.initialize(X[:pairs].T, X[1 : pairs + 1].T)
        filled(stream, X, pairs + 1)

        def theirs():
            for before, after in itertools.pairwise(X):
                peer.update(before, after)
                if work != "update":
                    peer.computemodes()

        def ours():
            fits = stream.scan(X[1:], 0) if work[0] == "s" else map(stream.update, X[1:])
            return [work == "update" or fit.eigs for fit in fits]

        return speedup(ours, theirs)

    track_speedup_over_odmd.unit = "ratio"


class Eigenproblems:
    """A scan of 256-byte frames: what is left of the work when a GPU makes the pass."""

    params = [["40 10", "80 10", "120 10", "80 79"]]
    param_names = ["window and rank"]

    def setup(self, case):
        window, rank = map(int, case.split())
        self.frames = np.array(frames((256,), "uint8", 320))
        self.stream = filled(StreamingDMD(window, rank, device="cpu"), self.frames, window)
        self.peer = filled(RingDMD(window, rank), self.frames, window)

    def time_scan_of_320(self, case=None):
        return [spectrum.eigs for spectrum in self.stream.scan(self.frames, 0)]

    def track_speedup(self, case):
        return speedup(
            self.time_scan_of_320, lambda: [self.peer.update(x).eigs for x in self.frames]
        )

    track_speedup.unit = "ratio"
