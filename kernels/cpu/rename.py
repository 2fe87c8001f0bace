"""Labels replaced through a table."""

from __future__ import annotations

import numpy as np

from gramstream.kernels.threads import map_spans


def rename(labels: np.ndarray, names: np.ndarray) -> None:
    """Set ``labels[...] = names[labels]``."""

    def span(start: int, stop: int) -> None:
        labels[start:stop] = names.take(labels[start:stop])

    map_spans(span, len(labels), labels.nbytes)
