"""The field's score for a segmentation."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment


def clustering_error(truth: Any, labels: Any) -> float:
    """Return the share of points that are mislabelled under the best matching of the groups.

    Points whose ``truth`` is negative, such as outliers, are left out. A negative label is wrong.

    >>> clustering_error([0, 0, 1, 1], [1, 1, 0, 1])
    0.25
    """
    truth, labels = np.asarray(truth), np.asarray(labels)
    if truth.ndim != 1 or truth.shape != labels.shape:
        raise ValueError(f"need one label a point, not shapes {truth.shape} and {labels.shape}")
    known = truth >= 0
    if not known.any():
        raise ValueError("truth has no point with a group")
    both = known & (labels >= 0)
    rows, columns = (np.unique(names[both], return_inverse=True)[1] for names in (truth, labels))
    table = np.zeros((rows.max(initial=0) + 1, columns.max(initial=0) + 1))
    np.add.at(table, (rows, columns), 1)
    return float(1 - table[linear_sum_assignment(table, maximize=True)].sum() / known.sum())
