"""Writing pictures, without a screen."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from gramstream.kernels.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float, title: str = "", **margins: float) -> Figure:
    """Return a figure of a size in inches. ``title`` is shown as typed, never as TeX.

    ``margins`` are those of ``subplots_adjust``. Without any they are fitted, in a second drawing.
    """
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout=None if margins else "constrained")
    if margins:
        figure.subplots_adjust(**margins)
    if title:
        figure.suptitle(title, parse_math=False)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    """Write ``figure``, whole or not at all."""
    with replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:] or "png", dpi=110)
