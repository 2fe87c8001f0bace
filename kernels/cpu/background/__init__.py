"""CPU kernels of the background model. The CUDA package has the same launchers."""

from gramstream.kernels.cpu.background.align import align
from gramstream.kernels.cpu.background.compare import compare
from gramstream.kernels.cpu.background.decide import decide
from gramstream.kernels.cpu.background.frames import cut_out, emit, extremes, quantize, render
from gramstream.kernels.cpu.background.learn import learn
from gramstream.kernels.cpu.background.light import correlate, fit
from gramstream.kernels.cpu.background.load import load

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
