"""Operations on large arrays. An array's location picks the CPU or the CUDA back end."""

from gramstream.kernels.matrices import combine, gram, gram_column, gram_shift
from gramstream.kernels.window import GramWindow

__all__ = ["GramWindow", "combine", "gram", "gram_column", "gram_shift"]
