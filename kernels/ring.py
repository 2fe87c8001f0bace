"""The operands of the Gram kernels: rows of a ring buffer, in time order."""

from __future__ import annotations

from typing import Any, NamedTuple


class Rows(NamedTuple):
    """``length`` rows of the 2-D ``array`` from row ``first`` on, wrapping at its end."""

    array: Any
    first: int
    length: int

    @classmethod
    def of(cls, array: Any) -> Rows:
        """Return all the rows of ``array``."""
        return cls(array, 0, array.shape[0])

    def pieces(self) -> list[tuple[slice, Any]]:
        """Return the one or two unbroken runs of rows, each with its positions among them all."""
        head = min(self.length, self.array.shape[0] - self.first)
        pieces = [(slice(0, head), self.array[self.first : self.first + head])]
        if head < self.length:
            pieces.append((slice(head, self.length), self.array[: self.length - head]))
        return pieces
