"""Slow, obvious float64 NumPy versions, which share no code with what they check."""

from gramstream.reference.matrices import GramWindow, combine, gram, gram_column, gram_shift

__all__ = ["GramWindow", "combine", "gram", "gram_column", "gram_shift"]
