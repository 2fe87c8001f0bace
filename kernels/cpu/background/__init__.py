"""CPU kernels of the background model. The CUDA package has the same launchers."""

from gramstream.kernels.cpu.background.align import align, load
from gramstream.kernels.cpu.background.compare import compare
from gramstream.kernels.cpu.background.decide import decide
from gramstream.kernels.cpu.background.frames import cut_out, emit, extremes, quantize, render
from gramstream.kernels.cpu.background.learn import learn
from gramstream.kernels.cpu.background.light import fit, illuminate, observe

__all__ = [
    "align",
    "compare",
    "cut_out",
    "decide",
    "emit",
    "extremes",
    "fit",
    "illuminate",
    "learn",
    "load",
    "observe",
    "quantize",
    "render",
]
