"""Streaming SVD, streaming and batch DMD, and background subtraction."""

from gramstream.dmd.background import BackgroundSubtractor
from gramstream.dmd.batch import DMD, separate
from gramstream.dmd.streaming import Spectrum, StreamingDMD
from gramstream.dmd.svd import StreamingSVD, WindowSVD
from gramstream.dmd.tracking import Tracks, track

__all__ = [
    "DMD",
    "BackgroundSubtractor",
    "Spectrum",
    "StreamingDMD",
    "StreamingSVD",
    "Tracks",
    "WindowSVD",
    "separate",
    "track",
]
