"""Slow, obvious float64 NumPy versions, which share no code with what they check."""

from gramstream.reference import background, background_light
from gramstream.reference.decompositions import dmd, separate, svd
from gramstream.reference.matrices import GramWindow, combine, gram, gram_column, gram_shift
from gramstream.reference.motion import segment_motion
from gramstream.reference.polynomials import polynomial, veronese, veronese_gram
from gramstream.reference.subspaces import assign, scatter, subspace_distances

__all__ = [
    "GramWindow",
    "assign",
    "background",
    "background_light",
    "combine",
    "dmd",
    "gram",
    "gram_column",
    "gram_shift",
    "polynomial",
    "scatter",
    "segment_motion",
    "separate",
    "subspace_distances",
    "svd",
    "veronese",
    "veronese_gram",
]
