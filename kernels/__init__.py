"""Operations on large arrays. An array's location picks the CPU or the CUDA back end."""

from gramstream.kernels.matrices import combine, gram, gram_column, gram_shift
from gramstream.kernels.monomials import monomial_count
from gramstream.kernels.polynomials import polynomial, veronese, veronese_gram
from gramstream.kernels.subspaces import assign, scatter, subspace_distances
from gramstream.kernels.window import GramWindow

__all__ = [
    "GramWindow",
    "assign",
    "combine",
    "gram",
    "gram_column",
    "gram_shift",
    "monomial_count",
    "polynomial",
    "scatter",
    "subspace_distances",
    "veronese",
    "veronese_gram",
]
