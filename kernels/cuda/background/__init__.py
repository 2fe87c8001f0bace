"""CUDA kernels of the background model. The CPU package has the same launchers."""

from gramstream.kernels.cuda.background.align import align
from gramstream.kernels.cuda.background.compare import compare
from gramstream.kernels.cuda.background.decide import decide
from gramstream.kernels.cuda.background.frames import cut_out, emit, extremes, quantize, render
from gramstream.kernels.cuda.background.learn import learn
from gramstream.kernels.cuda.background.light import correlate, fit
from gramstream.kernels.cuda.background.load import load

__all__ = [
    "align",
    "compare",
    "correlate",
    "cut_out",
    "decide",
    "emit",
    "extremes",
    "fit",
    "learn",
    "load",
    "quantize",
    "render",
]
